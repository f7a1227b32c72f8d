"""The columns of `sessions`: their descriptions, the values staged from each event, and the aggregates over those."""

from collections.abc import Callable, Sequence

import attrs
import sqlalchemy as sa

from ga4sdk.base_tables import aggregates
from ga4sdk.base_tables.aggregates import (
    EVENT_ORDER_COLUMN,
    MergeableAggregate,
    OrderedAggregate,
    RowExpression,
    build_event_time,
)
from ga4sdk.base_tables.dimensions import COMMON_DESCRIPTIONS, VIEW_EVENTS, page_or_screen
from ga4sdk.base_tables.totals import Total
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.fields import Field
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.projection import UNTIED_EVENT_ORDER
from ga4sdk.sql import lists
from ga4sdk.sql.functions import coalesce, field, is_true, struct, when
from ga4sdk.sql.relations import Columns
from ga4sdk.sql.types import INTEGER, Expression
from ga4sdk.traffic.touches import build_inherited_touch, build_referrer_host

# The column groups that the presets combine. Each maps column names, in table order, to their descriptions.
CORE_COLUMNS = {
    "date": "The date of the session's first event, in the property's time zone.",
    "session_id": "The session's id. Unique in this table, and the same in every table.",
    **{name: COMMON_DESCRIPTIONS[name] for name in ("property_id", "user_pseudo_id", "ga_session_id")},
    "session_number": "The session's sequence number for its user_pseudo_id, starting at 1.",
    "user_id": "The last non-NULL user_id in the session.",
    "session_start": "The timestamp of the first event, in UTC.",
    "session_end": "The timestamp of the last event, in UTC.",
    "duration_seconds": "The number of seconds from session_start to session_end.",
    "engagement_time_msec": "The sum of the events' engagement time, in milliseconds.",
    "is_engaged": "Whether GA4 flagged any event of the session as engaged.",
    "events": "The number of events, after deduplication.",
    "page_views": "The number of page_view and screen_view events.",
    "landing_page": "The URL of the first page view, else of the first event with a page. In an app, the screen.",
}
PAGE_COLUMNS = {
    "landing_page_host": "The host of landing_page.",
    "landing_page_path": "The path of landing_page.",
    "exit_page": "The URL of the last page view, else of the last event with a page. In an app, the screen.",
    "referrer": "The page_referrer of the landing page.",
}
TOUCH_COLUMNS = {
    "source": "The source of the session's first touch in lower case, or (direct).",
    "medium": "The medium of the session's first touch in lower case, or (none).",
    **{name: COMMON_DESCRIPTIONS[name] for name in ("campaign", "term", "content", "gclid")},
    "channel": "The channel of the session's first touch.",
}
CLICK_COLUMNS = {
    "click_id": "The paid click id of the session's first touch, from any ad network.",
    "click_id_type": "The name of the parameter that held click_id, such as gclid or msclkid.",
}
LAST_NON_DIRECT_COLUMNS = {
    f"last_non_direct_{name}": (
        f"The session's {name} or, for a direct session, the {name} of the user_pseudo_id's last touch within"
        " lookback_days."
    )
    for name in ("source", "medium", "campaign", "channel")
}
PURCHASE_COLUMNS = {
    "purchases": "The number of transactions whose first purchase event is in this session.",
    "revenue": "The revenue of those transactions, in their currency. NULL if their currencies differ.",
    "revenue_usd": "The revenue of those transactions, in US dollars.",
    "currency": "The currency of revenue. NULL if the transactions' currencies differ.",
}

INTERMEDIATE_COLUMNS = (
    "first_touch",
    "last_touch",
    "counted_touch",
    "referrer_touch",
    "referring_host",
    "site_category",
    "has_engaged_event",
    "first_currency",
    "last_currency",
    "first_day",
    "days",
    "position",
)
"""The names that private tables and subqueries use, which an added column therefore cannot have."""

# Staged column names.
_INPUT_SUFFIX = "__in"
_IGNORE_REFERRER_COLUMN = "ignored"

_NON_VIEW_TIME_OFFSET = 2**60  # Exceeds any timestamp in microseconds, so that views take priority over other events.


@attrs.define
class SessionColumns:
    """The definition of the session_days table.

    Attributes:
        staged: The expressions to stage from each event, by column name.
        aggregates: The aggregates over the staged columns.
        post_aggregation: By column name, a function that replaces the column in each row of partial aggregates. It is
            for values that are too slow to compute for each event.
    """

    staged: dict[str, Expression] = attrs.field(factory=dict)
    aggregates: list[MergeableAggregate] = attrs.field(factory=list)
    post_aggregation: dict[str, Callable[[Columns], Expression]] = attrs.field(factory=dict)

    def add_columns(self, *new_aggregates: MergeableAggregate, **staged: Expression) -> None:
        """Add aggregates, and the staged columns that they read."""
        self.staged |= staged
        self.aggregates += new_aggregates

    def stage_input(self, name: str, value: Expression) -> RowExpression:
        """Stage the input of the user's column `name` under a name that no built-in has, and return its getter."""
        self.staged[name + _INPUT_SUFFIX] = value
        return _create_getter(name + _INPUT_SUFFIX)


def build_session_columns(
    projection: ProjectionBuilder, fields: Sequence[Field], totals: Sequence[Total], *, has_touches: bool
) -> SessionColumns:
    """Return the built-in staged columns and aggregates, followed by those of `fields` and `totals`."""
    columns = SessionColumns()
    _add_key_columns(columns, projection)
    _add_activity_columns(columns, projection)
    _add_page_columns(columns, projection)
    if has_touches:
        _add_referrer_host_column(columns, projection)
        _add_touch_columns(columns, projection)
    for added_field in fields:
        _add_field_column(columns, added_field, projection.build_column(added_field))
    for total in totals:
        _add_total_column(columns, total, projection)
    return columns


def _create_getter(name: str) -> RowExpression:
    return lambda events: events[name]


def _add_key_columns(columns: SessionColumns, projection: ProjectionBuilder) -> None:
    event = projection.event
    columns.add_columns(
        *(aggregates.create_min(name, _create_getter(name)) for name in ("user_pseudo_id", "ga_session_id")),
        OrderedAggregate("session_number", _create_getter("session_number")),
        aggregates.create_min("session_start", _create_getter("event_timestamp")),
        aggregates.create_max("session_end", _create_getter("event_timestamp")),
        OrderedAggregate("user_id", _create_getter("user_id"), last=True),
        date=event.date,
        property_id=event.property_id,
        session_id=projection.session_id,
        event_id=projection.event_id,
        event_timestamp=event.timestamp,
        **{EVENT_ORDER_COLUMN: UNTIED_EVENT_ORDER},
        ga_session_id=event.ga_session_id,
        session_number=event.param("ga_session_number", int),
        **{name: event.column(name) for name in ("user_pseudo_id", "user_id", *EVENT_ORDER_COLUMNS[1:])},
    )


def _add_activity_columns(columns: SessionColumns, projection: ProjectionBuilder) -> None:
    event = projection.event
    columns.add_columns(
        aggregates.create_count("events", lambda events: sa.true()),
        aggregates.create_count("page_views", _create_getter("is_view")),
        aggregates.create_integer_sum("engagement_time_msec", _create_getter("engagement_time_msec")),
        aggregates.create_logical_or("has_engaged_event", _create_getter("is_engaged")),
        is_view=is_true(event.name.in_(VIEW_EVENTS)),
        engagement_time_msec=event.param("engagement_time_msec", int),
        is_engaged=event.param("session_engaged") == "1",
    )


def _build_landing_sort_time(events: Columns) -> Expression:
    return build_event_time(events) + when(events.is_view, 0, _NON_VIEW_TIME_OFFSET)


def _build_exit_sort_time(events: Columns) -> Expression:
    return build_event_time(events) - when(events.is_view, 0, _NON_VIEW_TIME_OFFSET)


def _create_landing_event_aggregate(name: str, staged_name: str, default: object) -> OrderedAggregate:
    """Return an aggregate that selects `staged_name` from the landing page's event.

    `default` replaces NULL on every event that has a page, so that the aggregate cannot skip to a later event.
    """
    return OrderedAggregate(
        name,
        lambda events: when(events.page.is_not(None), coalesce(events[staged_name], default)),
        build_sort_time=_build_landing_sort_time,
        same_event_as="landing_page",
    )


def _add_page_columns(columns: SessionColumns, projection: ProjectionBuilder) -> None:
    referrer = _create_landing_event_aggregate("referrer", "referrer", "")
    columns.add_columns(
        OrderedAggregate("landing_page", _create_getter("page"), build_sort_time=_build_landing_sort_time),
        OrderedAggregate("exit_page", _create_getter("page"), last=True, build_sort_time=_build_exit_sort_time),
        attrs.evolve(referrer, finalize=lambda url: when(url != "", url)),
        page=page_or_screen(projection.event),
        referrer=projection.event.param("page_referrer"),
    )


def _add_referrer_host_column(columns: SessionColumns, projection: ProjectionBuilder) -> None:
    """Add `referring_host`: the host of the landing page's referrer, or "" if that is not a traffic source.

    The aggregate first selects the landing event's `ignore_referrer` flag. The host then replaces the flag once per
    session and date, and only where there is no touch, because a touch takes priority over the referrer.
    """

    def build_external_host(partial: Columns) -> Expression:
        ignores_referrer = partial.referring_host
        uses_referrer = sa.and_(partial.first_touch.is_(None), partial.referrer != "", ~ignores_referrer)
        host = build_referrer_host(partial.landing_page, partial.referrer, projection.builder.referral_exclusions)
        return when(partial.landing_page.is_not(None), coalesce(when(uses_referrer, host), ""))

    columns.add_columns(
        _create_landing_event_aggregate("referring_host", _IGNORE_REFERRER_COLUMN, False),
        **{_IGNORE_REFERRER_COLUMN: projection.event.param("ignore_referrer", bool)},
    )
    columns.post_aggregation["referring_host"] = build_external_host


def _add_touch_columns(columns: SessionColumns, projection: ProjectionBuilder) -> None:
    """Add `first_touch` and `last_touch`. At equal timestamps, a click id with no campaign has the lower priority."""

    def build_penalty(events: Columns) -> Expression:
        is_click_id_only = sa.and_(
            field(events.touch, "click_id").is_not(None), field(events.touch, "campaign").is_(None)
        )
        return sa.cast(when(is_click_id_only, 1, 0), INTEGER)

    touch = projection.touch
    touch_fields = {name: expression for name, expression in touch.items() if name != "rule"}
    columns.add_columns(
        OrderedAggregate(
            "first_touch",
            _create_getter("touch"),
            build_sort_time=lambda events: build_event_time(events) * 2 + build_penalty(events),
        ),
        OrderedAggregate(
            "last_touch",
            lambda events: build_inherited_touch(events.touch),
            last=True,
            build_sort_time=lambda events: build_event_time(events) * 2 - build_penalty(events),
        ),
        touch=when(touch["rule"].is_not(None), struct(**touch_fields)),
    )


def _add_field_column(columns: SessionColumns, added_field: Field, value: Expression) -> None:
    """Aggregate `value` by the field's `pick`. An item field's array is first reduced to one value per event."""
    name, pick = added_field.name, added_field.pick
    if added_field.on_items and pick in ("min", "max"):
        value = lists.aggregate_elements(value, pick, lambda element: element)
    elif added_field.on_items:
        value = lists.find_element(
            value, lambda element: element.is_not(None), lambda element: element, last=pick == "last"
        )
    get_input = columns.stage_input(name, value.is_not(None) if pick == "present" else value)
    factories = {"present": aggregates.create_logical_or, "min": aggregates.create_min, "max": aggregates.create_max}
    if pick in factories:
        columns.add_columns(factories[pick](name, get_input))
    else:
        columns.add_columns(OrderedAggregate(name, get_input, last=pick == "last"))


def _add_total_column(columns: SessionColumns, total: Total, projection: ProjectionBuilder) -> None:
    total_field = total._to_field()
    name, value = total_field.name, total_field.build_expression(projection.event)
    projection.context.depends_on(f"column {name}", type(total).__name__, value)
    columns.add_columns(total._create_aggregate(name, columns.stage_input(name, value), value.type))
