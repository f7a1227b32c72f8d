"""The reference implementation of touches: the traffic source that an event reports."""

from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.support.oracle.events import get_event_order, get_field, get_first_non_null, get_text_param

TAGS = ("source", "medium", "campaign", "term", "content")
PLACEHOLDERS = {"(organic)", "(referral)", "(direct)", "(not set)", "(none)"}
SOURCE_BY_CLICK_ID = {
    "gclid": ("google", "cpc"),
    "gbraid": ("google", "cpc"),
    "wbraid": ("google", "cpc"),
    "msclkid": ("bing", "cpc"),
    "ttclid": ("tiktok", "cpc"),
    "li_fat_id": ("linkedin", "cpc"),
    "dclid": ("google", "display"),
}

# These three cover only the values in the histories and the sample export.
PAYMENT_SITES = {"paypal.com", "stripe.com"}
SEARCH_ENGINES = {"google.com": "google", "google.co.uk": "google", "bing.com": "bing", "duckduckgo.com": "duckduckgo"}
CHANNELS = {
    ("(direct)", "(none)"): "Direct",
    ("google", "cpc"): "Paid Search",
    ("bing", "cpc"): "Paid Search",
    ("facebook", "cpc"): "Paid Social",
    ("google", "display"): "Display",
    ("partner", "display"): "Display",
    ("adnetwork", "display"): "Display",
    ("foo", "cpc"): "Paid Other",
    ("facebook.com", "referral"): "Organic Social",
    ("l.instagram.com", "referral"): "Organic Social",
    ("reddit.com", "referral"): "Organic Social",
    ("youtube.com", "referral"): "Organic Video",
    ("google", "organic"): "Organic Search",
    ("bing", "organic"): "Organic Search",
    ("duckduckgo", "organic"): "Organic Search",
    ("chatgpt.com", "referral"): "AI Assistant",
    ("claude.ai", "referral"): "AI Assistant",
    ("mail.google.com", "referral"): "Referral",
    ("trails.example.net", "referral"): "Referral",
    ("other.co.uk", "referral"): "Referral",
    ("newsletter", "email"): "Email",
    ("crm", "email"): "Email",
    ("gearguide", "affiliate"): "Affiliates",
    ("newsletter", None): "Unassigned",
}


class Touch(NamedTuple):
    source: str
    medium: str | None
    campaign: str | None = None
    term: str | None = None
    content: str | None = None
    gclid: str | None = None

    @property
    def channel(self):
        return CHANNELS[self.source, self.medium]


DIRECT = Touch("(direct)", "(none)")


def find_first_and_last_touch(events, landing_event):
    """Return the first and last touch of one session's ordered `events`. Both are None if it has no touch."""
    rows_and_touches = [(row, touch) for row in events if (touch := _get_event_touch(row))]
    if not rows_and_touches:
        touch = _get_referrer_touch(landing_event)
        return touch, touch
    return min(rows_and_touches, key=_get_first_touch_sort_key)[1], rows_and_touches[-1][1]


def _get_first_touch_sort_key(row_and_touch):
    row, touch = row_and_touch
    return row["event_timestamp"], touch == _get_click_touch(row) and touch.campaign is None, get_event_order(row)


def _get_event_touch(row):
    return _get_click_touch(row) or get_first_non_null(_get_tagged_touch(row, tags) for tags in _list_tag_sets(row))


def _list_tag_sets(row):
    collected_fields = ("manual_source", "manual_medium", "manual_campaign_name", "manual_term", "manual_content")
    tag_sets = [
        [get_field(row, f"collected_traffic_source.{name}") for name in collected_fields],
        [get_text_param(row, name) for name in TAGS],
        [_get_query_param(row, f"utm_{name}") for name in TAGS],
    ]
    return [Touch(_to_lowercase(source), _to_lowercase(medium), *details) for source, medium, *details in tag_sets]


def _get_click_touch(row):
    source_and_medium = get_first_non_null(
        pair for name, pair in SOURCE_BY_CLICK_ID.items() if _get_click_id(row, name)
    )
    reported_tags = get_first_non_null(tags for tags in _list_tag_sets(row) if any(tags)) or Touch(None, None)
    is_overridable = reported_tags.source in (None, "(direct)") or reported_tags.medium in ("organic", "referral")
    if not source_and_medium or not is_overridable or _get_query_param(row, "utm_source"):
        return None
    details = [
        None if value in PLACEHOLDERS else value
        for value in (reported_tags.campaign, reported_tags.term, reported_tags.content)
    ]
    return Touch(*source_and_medium, *details, _get_click_id(row, "gclid"))


def _get_tagged_touch(row, tags):
    if tags.source in (None, "(direct)") or (tags.medium == "referral" and _is_excluded(tags.source, row)):
        return None
    return tags._replace(gclid=_get_click_id(row, "gclid"))


def _get_referrer_touch(landing_event):
    referrer = get_host(get_text_param(landing_event, "page_referrer"))
    if (
        not referrer
        or get_text_param(landing_event, "ignore_referrer") in ("true", "1")
        or _is_excluded(referrer, landing_event)
    ):
        return None
    source = referrer.removeprefix("www.")
    return Touch(SEARCH_ENGINES[source], "organic") if source in SEARCH_ENGINES else Touch(source, "referral")


def _is_excluded(referrer, row):
    return _get_registrable_domain(referrer) in {
        *PAYMENT_SITES,
        _get_registrable_domain(get_host(get_text_param(row, "page_location")) or ""),
    }


def _get_registrable_domain(name):
    return ".".join(name.split(".")[-3 if name.endswith(".co.uk") else -2 :])


def get_host(url):
    return urlsplit(url or "").hostname


def _get_click_id(row, name):
    return (
        get_field(row, f"collected_traffic_source.{name}") or get_text_param(row, name) or _get_query_param(row, name)
    )


def _get_query_param(row, name):
    return get_first_non_null(parse_qs(urlsplit(get_text_param(row, "page_location") or "").query).get(name, ()))


def _to_lowercase(value):
    return value.lower() if value else None
