"""Decides an event's traffic source.

A *touch* is the source, medium, campaign, term, content and click id of one event. `build_event_touch` evaluates a list
of `Rule`s in order, and takes all five fields from the first valid match: fields of different rules are never mixed.
The `source_medium_rules` hook returns that list. By default its order is:

1. The user's rules, from `add_source_medium_rules`.
2. A paid click id (`PAID_CLICK_SOURCES`), if the URL has no `utm_source` and rules 3 and 4 give no source, or give the
   medium `organic` or `referral`. It precedes them because GA4 often reports an ad click as organic or as a referral.
3. The `collected_traffic_source.manual_*` columns.
4. The event parameters `source`, `medium`, `campaign`, `term` and `content`.
5. The `utm_*` parameters of the page's URL.

Rules 2 to 5 come from `build_default_rules`. Rules 3 to 5 match if their source, medium or campaign is set. A match is
invalid, and evaluation continues with the next rule, if it is `(direct)` / `(none)` or `(not set)`, or is a referral
from the page's own site or from a host in `referral_exclusions`. An event with no valid match has no touch.

A session takes the touch of its first event that has one. If none has, it takes the touch of its landing page's
referrer (`build_referrer_touch`), and otherwise it is direct. `ga4sdk.models.session_traffic` applies those steps, and
`ga4sdk.traffic.channels` maps the result to a channel.
"""

from collections.abc import Sequence
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.export import urls
from ga4sdk.export.event_row import EventRow
from ga4sdk.sql.constructs import NamedExpression, to_expression
from ga4sdk.sql.functions import (
    coalesce,
    contains,
    extract,
    field,
    is_true,
    lower,
    matches,
    penultimate_part,
    struct,
    trim,
    typed_null,
    when,
)
from ga4sdk.sql.types import TEXT, Expression
from ga4sdk.traffic.channels import DIRECT, NO_MEDIUM, NOT_SET, build_site_category
from ga4sdk.traffic.domains import REGISTRABLE_DOMAIN_PATTERN, build_hosts_pattern
from ga4sdk.traffic.sites import SiteCategories

TOUCH_FIELDS = ("source", "medium", "campaign", "term", "content")
_CAMPAIGN_FIELDS = ("campaign", "term", "content")
_PLACEHOLDER_CAMPAIGNS = (DIRECT, NO_MEDIUM, NOT_SET, "(organic)", "(referral)", "(not provided)")

PAID_CLICK_SOURCES = {
    "gclid": ("google", "cpc"),
    "gbraid": ("google", "cpc"),
    "wbraid": ("google", "cpc"),
    "msclkid": ("bing", "cpc"),
    "ttclid": ("tiktok", "cpc"),
    "li_fat_id": ("linkedin", "cpc"),
    "dclid": ("google", "display"),
}
"""The source and medium of each type of paid click id, in order of precedence."""
_COLLECTED_CLICK_TYPES = ("gclid", "dclid", "srsltid")
_COLLECTED_COLUMNS = {
    "source": "collected_traffic_source.manual_source",
    "medium": "collected_traffic_source.manual_medium",
    "campaign": "collected_traffic_source.manual_campaign_name",
    "term": "collected_traffic_source.manual_term",
    "content": "collected_traffic_source.manual_content",
}


@attrs.frozen(eq=False)
class Rule:
    """A traffic source rule: an event on which `condition` is true gets this touch, unless an earlier rule matches.

    Each field is an expression or a literal, and defaults to NULL.

    Attributes:
        condition: A boolean expression over the event.
        source: The touch's source. It is trimmed and lower-cased.
        medium: The touch's medium. It is trimmed and lower-cased.
        campaign: The touch's campaign.
        term: The touch's term.
        content: The touch's content.

    Examples:
        >>> def build_flyer_rule(event):
        ...     return ga4.Rule(event.page_path == "/flyer", source="flyer", medium="print")
        >>> sessions = ga4.Session(ga4.FileExport("exports")).add_source_medium_rules(build_flyer_rule)
    """

    condition: Any
    source: Any = attrs.field(default=None, kw_only=True)
    medium: Any = attrs.field(default=None, kw_only=True)
    campaign: Any = attrs.field(default=None, kw_only=True)
    term: Any = attrs.field(default=None, kw_only=True)
    content: Any = attrs.field(default=None, kw_only=True)

    # Internal: the condition and the fields, in the order in which they are hashed into fingerprints.
    @property
    def expressions(self) -> tuple[Any, ...]:
        return attrs.astuple(self, recurse=False)


def build_event_touch(event: EventRow, rules: Sequence[Rule], exclusions: Sequence[str]) -> dict[str, Expression]:
    """Build the touch of `event` from the first of `rules` that matches and is valid.

    Args:
        event: The event's row.
        rules: The rules in order of precedence.
        exclusions: The hosts whose referrals are invalid.

    Returns:
        Expressions for `TOUCH_FIELDS`, `click_id`, `click_id_type` and `rule`, the index of the selected rule. All of
        them are NULL for an event with no touch.
    """
    rules = [_normalize_rule(rule) for rule in rules or [Rule(False)]]
    conditions = [when(rule.condition, _is_valid_touch(rule, event.page_location, exclusions)) for rule in rules]
    rule_index = NamedExpression(
        "touch rule", sa.case(*((condition, index) for index, condition in enumerate(conditions)))
    )
    touch: dict[str, Expression] = {}
    for name in TOUCH_FIELDS:
        values_by_index = {index: getattr(rule, name) for index, rule in enumerate(rules)}
        touch[name] = NamedExpression(name, sa.case(values_by_index, value=rule_index))
    click_fields = {
        "click_id": coalesce(*(build_click_id(event, click_type) for click_type in PAID_CLICK_SOURCES)),
        "click_id_type": _build_paid_click_type(event),
    }
    for name, value in click_fields.items():
        touch[name] = NamedExpression(name, when(rule_index.is_not(None), value))
    return touch | {"rule": rule_index}


def build_default_rules(event: EventRow) -> list[Rule]:
    """Build the built-in rules in order of precedence: paid click id, collected columns, parameters, `utm_*`."""
    collected_rule = _build_tag_rule(
        "collected", {name: event.column(_COLLECTED_COLUMNS[name]) for name in TOUCH_FIELDS}
    )
    parameter_rule = _build_tag_rule("parameter", {name: event.param(name) for name in TOUCH_FIELDS})
    utm_rule = _build_tag_rule("utm", {name: event.url_param(f"utm_{name}") for name in TOUCH_FIELDS})
    paid_click_rule = _build_paid_click_rule(event, [collected_rule, parameter_rule], utm_rule)
    return [paid_click_rule, collected_rule, parameter_rule, utm_rule]


def _build_tag_rule(origin: str, fields: dict[str, Expression]) -> Rule:
    """Build a rule that matches if the source, medium or campaign in `fields` is set. `origin` is fingerprinted."""
    named_fields = {name: NamedExpression(f"{origin} {name}", value) for name, value in fields.items()}
    is_tagged = is_true(sa.or_(*(_is_set(named_fields[name]) for name in ("source", "medium", "campaign"))))
    return Rule(NamedExpression(f"has {origin} touch", is_tagged), **named_fields)


def _build_paid_click_rule(event: EventRow, reported_rules: Sequence[Rule], utm_rule: Rule) -> Rule:
    """Build the rule for an event with a paid click id and no manual tag.

    Args:
        event: The event's row.
        reported_rules: The rules for the source that GA4 reported, which this rule overrides if it is absent,
            organic or a referral.
        utm_rule: The rule for the URL's `utm_*`. It and `reported_rules` supply the campaign, term and content.
    """
    click_type = _build_paid_click_type(event)

    def build_reported_field(name: str) -> Expression:
        return coalesce(lower(sa.case(*((rule.condition, getattr(rule, name)) for rule in reported_rules))), "")

    def build_campaign_field(name: str) -> Expression:
        values = [getattr(rule, name) for rule in (*reported_rules, utm_rule)]
        real_values = (when(lower(value).not_in(["", *_PLACEHOLDER_CAMPAIGNS]), value) for value in values)
        return NamedExpression(f"click {name}", when(click_type.is_not(None), coalesce(*real_values)))

    is_overridable = sa.or_(
        build_reported_field("source").in_(["", DIRECT, NOT_SET]),
        build_reported_field("medium").in_(["organic", "referral"]),
    )
    condition = when(click_type.is_not(None), sa.and_(is_overridable, event.url_param("utm_source").is_(None)), False)
    sources = {name: source for name, (source, _) in PAID_CLICK_SOURCES.items()}
    mediums = {name: medium for name, (_, medium) in PAID_CLICK_SOURCES.items()}
    return Rule(
        NamedExpression("paid click", condition),
        source=NamedExpression("click source", sa.case(sources, value=click_type)),
        medium=NamedExpression("click medium", sa.case(mediums, value=click_type)),
        **{name: build_campaign_field(name) for name in _CAMPAIGN_FIELDS},
    )


def build_click_id(event: EventRow, click_type: str) -> Expression:
    """Read the click id `click_type` from `collected_traffic_source`, else the event parameter, else the page's URL."""
    candidates = []
    if click_type in _COLLECTED_CLICK_TYPES:
        candidates.append(event.column(f"collected_traffic_source.{click_type}"))
    candidates.append(event.param(click_type))
    set_values = [when(_is_set(candidate), candidate) for candidate in candidates]
    return NamedExpression(click_type, coalesce(*set_values, event.url_param(click_type)))


def _build_paid_click_type(event: EventRow) -> Expression:
    """Return the first key of `PAID_CLICK_SOURCES` for which `event` has a click id, or NULL."""
    cases = ((build_click_id(event, click_type).is_not(None), click_type) for click_type in PAID_CLICK_SOURCES)
    return NamedExpression("click type", sa.case(*cases))


def _is_set(text: Expression) -> Expression:
    return text.not_in(["", NOT_SET])


def _normalize_rule(rule: Rule) -> Rule:
    return Rule(rule.condition, **{name: _normalize_field(name, getattr(rule, name)) for name in TOUCH_FIELDS})


def _normalize_field(name: str, value: Any) -> Expression:
    """Convert a rule's field to a string. A source or medium is also trimmed, lower-cased, and NULL if empty."""
    if value is None:
        return typed_null(TEXT)
    text = to_expression(value)
    if text.type is not TEXT:
        text = sa.cast(text, TEXT)
    if name in _CAMPAIGN_FIELDS:
        return text
    return NamedExpression(f"rule {name}", sa.func.nullif(lower(trim(text)), "", type_=TEXT))


def _is_valid_touch(rule: Rule, page_url: Expression, exclusions: Sequence[str]) -> Expression:
    """Test that the normalized `rule` is not direct, not empty, and not an internal or excluded referral."""
    has_no_medium = coalesce(rule.medium, NO_MEDIUM).in_([NO_MEDIUM, NOT_SET])
    has_no_campaign = coalesce(rule.campaign, "").in_(["", *_PLACEHOLDER_CAMPAIGNS])
    has_no_source = sa.or_(rule.source == DIRECT, sa.and_(coalesce(rule.source, NOT_SET) == NOT_SET, has_no_campaign))
    referral_host = NamedExpression(
        "source host",
        when(rule.medium == "referral", coalesce(urls.extract_host(rule.source), extract(rule.source, "^([^/:]+)"))),
    )
    return sa.case(
        (referral_host.is_not(None), ~_is_internal_or_excluded(referral_host, page_url, exclusions)),
        else_=~is_true(sa.and_(has_no_medium, has_no_source)),
    )


def _is_internal_or_excluded(host: Expression, page_url: Expression, exclusions: Sequence[str]) -> Expression:
    """Test whether `host` is in `exclusions` or has the same registrable domain as `page_url`.

    Extracting a registrable domain is slow, so cheaper tests decide the common cases first.
    """
    page_host = urls.extract_host(page_url)
    return sa.case(
        (matches(host, build_hosts_pattern(exclusions)), True),
        (~contains(lower(page_url), coalesce(penultimate_part(host, "."), host)), False),
        (host == page_host, True),
        else_=is_true(extract(host, REGISTRABLE_DOMAIN_PATTERN) == extract(page_host, REGISTRABLE_DOMAIN_PATTERN)),
    )


def build_referrer_host(page_url: Expression, referrer_url: Expression, exclusions: Sequence[str]) -> Expression:
    """Return the host of `referrer_url`, or NULL if it is in `exclusions` or on the same site as `page_url`."""
    host = urls.extract_host(referrer_url)
    return when(~_is_internal_or_excluded(host, page_url, exclusions), host)


def build_referrer_touch(host: Expression, sites: SiteCategories) -> Expression:
    """Build the touch struct of a visit from `host`: organic if `sites` lists it as a search engine, else referral."""
    # An Android app's referrer is its package name, such as com.google.android.googlequicksearchbox.
    app_vendor = extract(host, r"^com\.([^.]+)\.")
    search_engine = coalesce(app_vendor, extract(extract(host, REGISTRABLE_DOMAIN_PATTERN), r"^([^.]+)"))
    null_fields = {name: typed_null(TEXT) for name in (*_CAMPAIGN_FIELDS, "click_id", "click_id_type")}
    return when(
        build_site_category(host, sites) == "search",
        struct(source=search_engine, medium="organic", **null_fields),
        struct(source=extract(host, r"^(?:www\.)?(.*)"), medium="referral", **null_fields),
    )


def build_inherited_touch(touch: Expression) -> Expression:
    """Reduce the struct `touch` to the fields that later sessions inherit: source, medium and campaign."""
    return when(touch.is_not(None), struct(**{name: field(touch, name) for name in ("source", "medium", "campaign")}))
