"""Item list attribution: an item's cart and purchase events inherit the list in which it was last selected."""

import math
from typing import Any

import sqlalchemy as sa

from ga4sdk.base_tables.ecommerce import LIST_FIELD_NAMES, PROMOTION_FIELD_NAMES, build_item_key, stated
from ga4sdk.base_tables.orders import build_identity_columns
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.context import Context
from ga4sdk.builder.converters import RequirementError
from ga4sdk.builder.enrichment import rewrite_items, unpack_item_fields
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.model import Model
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.models.asof_join import get_window_date_count
from ga4sdk.sql.aggregates import last_before
from ga4sdk.sql.functions import coalesce, days_between, field, seconds_between, struct, when
from ga4sdk.sql.relations import Query, Rows, explode, first_of_each, select
from ga4sdk.sql.types import Expression
from ga4sdk.state.table_spec import ByKey, ByWindow, IncrementalStrategy, Table

ATTRIBUTED_EVENTS = (
    "view_item",
    "add_to_wishlist",
    "add_to_cart",
    "view_cart",
    "remove_from_cart",
    "begin_checkout",
    "add_shipping_info",
    "add_payment_info",
    "purchase",
)
_SELECTION_EVENTS = ("select_item", "select_promotion")

_VERSION = 1
_MAX_WINDOW_DAYS = 366
_SECONDS_PER_DAY = 86_400
_ITEM_ROW_KEY = ("date", "event_id", "position")
_ATTRIBUTED_FIELDS = (*LIST_FIELD_NAMES, *PROMOTION_FIELD_NAMES)
_IDENTIFYING_FIELDS = tuple(name for name in _ATTRIBUTED_FIELDS if name != "item_list_index")
_IS_SELECTION_COLUMN = "selects"  # A stored column name.


def attribution_window(value: Any) -> str | float:
    """Validate an `item_list_attribution` setting. Pass it to `setting` as the converter.

    Args:
        value: `"session"`, or a number of days that is greater than 0 and at most 366.

    Returns:
        `"session"`, or the number of days as a float.

    Raises:
        ValueError: `value` is neither.
    """
    if value == "session":
        return "session"
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= _MAX_WINDOW_DAYS:
        return float(value)
    raise RequirementError(f"'session' or a positive number of days up to {_MAX_WINDOW_DAYS}, such as 7 or 0.5")


def apply_item_list_attribution(events: Rows, builder: Builder, window: str | float, context: Context) -> Query:
    """Return `events` with each item's list and promotion fields replaced by those of its last selection, if any."""
    selections = read_item_selections(builder, window, context)

    def join_selections(items: Rows) -> tuple[Rows, dict[str, Expression]]:
        item_fields = unpack_item_fields(items.c.item)
        is_same_item = sa.and_(*(items.c[name] == selections.c[name] for name in _ITEM_ROW_KEY))
        has_selection = selections.c.event_id.is_not(None)
        values = {name: when(has_selection, selections.c[name], item_fields.get(name)) for name in _ATTRIBUTED_FIELDS}
        return items.outerjoin(selections, is_same_item), values

    return rewrite_items(events, join_selections)


def read_item_selections(builder: Builder, window: str | float, context: Context) -> Rows:
    """Return the list and promotion of each item's last selection, keyed by `date`, `event_id` and `position`."""
    projection = ProjectionBuilder(builder, context._create_private_context("item_events"))
    item_events = _build_item_events_table(projection, getattr(builder, "event_name", None))
    incremental: IncrementalStrategy
    if isinstance(window, str):
        incremental = ByKey("session_id", near=projection.near_column, reach=1)
    else:
        incremental = ByWindow(back=get_window_date_count(math.ceil(window)))

    def select_selections(context: Context) -> Query:
        context.depends_on("item_list_attribution", window)
        return _select_last_selections(context.read(item_events), window)

    model = Model(query=select_selections, incremental=incremental, version=_VERSION)
    return context.read(context.private("item_lists", model))


def _build_item_record(event: EventRow, item: ItemRow) -> Expression:
    """Return the item's key, list and promotion. An event parameter is the default for all of the event's items."""
    values = {name: stated(item.column(name)) for name in _ATTRIBUTED_FIELDS}
    values |= {name: coalesce(values[name], stated(event.param(name))) for name in _IDENTIFYING_FIELDS}
    return struct(key=build_item_key(item), **values)


def _build_item_events_table(projection: ProjectionBuilder, event_name: str | None) -> Table:
    event = projection.event
    columns = build_identity_columns(projection) | {
        _IS_SELECTION_COLUMN: event.name.in_(_SELECTION_EVENTS),
        "items": event.items(lambda item: _build_item_record(event, item)),
    }
    attributed_events = (event_name,) if event_name else ATTRIBUTED_EVENTS
    return projection.build_table(
        columns,
        version=_VERSION,
        event_names=(*_SELECTION_EVENTS, *attributed_events),
        query=lambda events: sa.select(events).where(events.c.user_pseudo_id.is_not(None)),
    )


def _select_last_selections(events: Rows, window: str | float) -> Query:
    """For each item of an attributed event, select the last selection of the same product within `window`."""
    scope_columns = ["session_id"] if isinstance(window, str) else ["property_id", "user_pseudo_id"]
    row = explode(sa.select(events).where(events.c[scope_columns[-1]].is_not(None)), "items", "item").c
    is_selection = row[_IS_SELECTION_COLUMN]
    values = {name: field(row.item, name) for name in _ATTRIBUTED_FIELDS}
    has_list_or_promotion = coalesce(*(values[name] for name in _IDENTIFYING_FIELDS)).is_not(None)
    last_selection = last_before(
        when(sa.and_(is_selection, has_list_or_promotion), struct(date=row.date, at=row.event_timestamp, **values)),
        partition_by=[*(row[name] for name in scope_columns), field(row.item, "key")],
        # If the timestamp and the batch fields are equal, the selection sorts first.
        order_by=[
            row.date,
            *(row[name] for name in EVENT_ORDER_COLUMNS),
            is_selection.desc(),
            row.event_id,
            row.position,
        ],
    )
    key_names = (*_ITEM_ROW_KEY, "session_id")
    columns: dict[str, Expression] = {name: row[name] for name in (*key_names, "event_timestamp", _IS_SELECTION_COLUMN)}
    match = select(columns | {"selection": last_selection}).where(field(row.item, "key").is_not(None)).subquery().c

    conditions = [~match[_IS_SELECTION_COLUMN], match.selection.is_not(None)]
    if not isinstance(window, str):
        conditions += [
            seconds_between(field(match.selection, "at"), match.event_timestamp) <= window * _SECONDS_PER_DAY,
            days_between(field(match.selection, "date"), match.date) <= get_window_date_count(math.ceil(window)),
        ]
    columns = {name: match[name] for name in key_names}
    columns |= {name: field(match.selection, name) for name in _ATTRIBUTED_FIELDS}
    return first_of_each(select(columns).where(*conditions).subquery(), _ITEM_ROW_KEY)
