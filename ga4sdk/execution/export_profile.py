"""Counts the events, parameters and user properties of some shards, in one read-only query."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.engines.interface import Engine
from ga4sdk.export import schema
from ga4sdk.export.columns import get_float_slot
from ga4sdk.export.scan import build_selection_query
from ga4sdk.export.shards import ShardSelection
from ga4sdk.sql import lists
from ga4sdk.sql.functions import field, matches, struct, typed_null
from ga4sdk.sql.relations import Query, Rows, create_placeholder, explode, select
from ga4sdk.sql.types import TEXT, Expression

EVENTS_CATEGORY, ITEMS_CATEGORY = "events", "items"
_RAW_COLUMNS = schema.select_column_types(
    ["event_name", "event_timestamp", "event_params", "user_properties", "items.item_params"]
)


def profile_export(engine: Engine, selections: Sequence[ShardSelection]) -> list[tuple[Any, ...]]:
    """Return rows of (category, event name, key, value type, count) for the `selections` of one export.

    The category is `events`, `items`, `event_params`, `user_properties` or `item_params`. The key and the value type
    are None for the first two.
    """
    try:
        raw = build_selection_query(_RAW_COLUMNS, selections, engine.build_shard_query)
        counts = _select_counts(_select_value_types(create_placeholder("raw", _RAW_COLUMNS)).subquery())
        return engine.fetch_rows(engine.dialect.render(counts, {"raw": f"({raw})"}))
    finally:
        engine.end_batch()


def _select_value_types(raw: Rows) -> Query:
    """Select the events of `raw`, with entries parameter reduced to its key and value type."""

    def classify_item(item: Expression) -> Expression:
        return struct(item_params=_classify_entries(field(item, "item_params")))

    value_types = {name: _classify_entries(raw.c[name]) for name in ("event_params", "user_properties")}
    return select(
        {
            "event_name": raw.c.event_name,
            **value_types,
            ITEMS_CATEGORY: lists.transform(raw.c[ITEMS_CATEGORY], classify_item),
        }
    )


def _classify_entries(entries: Expression) -> Expression:
    def classify_entry(entry: Expression) -> Expression:
        slots = field(entry, "value")
        text = field(slots, "string_value")
        value_type = sa.case(
            (matches(text, "^-?[0-9]+$"), "digits"),
            (text.is_not(None), "text"),
            (field(slots, "int_value").is_not(None), "integer"),
            (get_float_slot(slots).is_not(None), "float"),
        )
        return struct(key=field(entry, "key"), kind=value_type)

    return lists.transform(entries, classify_entry)


def _select_counts(events: Rows) -> Query:
    items = explode(sa.select(events.c.event_name, events.c[ITEMS_CATEGORY]), ITEMS_CATEGORY, "item")
    item_params = select({"event_name": items.c.event_name, "item_params": field(items.c.item, "item_params")})
    return sa.union_all(
        _count_rows(EVENTS_CATEGORY, events),
        _count_rows(ITEMS_CATEGORY, items),
        _count_entries("event_params", events),
        _count_entries("user_properties", events),
        _count_entries("item_params", item_params.subquery()),
    )


def _count_rows(category: str, rows: Rows) -> sa.Select[Any]:
    columns = {"category": category, "event_name": rows.c.event_name, "key": typed_null(TEXT), "kind": typed_null(TEXT)}
    return select(columns | {"row_count": sa.func.count()}).group_by(rows.c.event_name)


def _count_entries(category: str, rows: Rows) -> sa.Select[Any]:
    entries = explode(sa.select(rows.c.event_name, rows.c[category]), category, "entry").c
    columns = {
        "event_name": entries.event_name,
        "key": field(entries.entry, "key"),
        "kind": field(entries.entry, "kind"),
    }
    grouped_columns = select(columns).subquery().c
    return select({"category": category, **dict(grouped_columns.items()), "row_count": sa.func.count()}).group_by(
        *grouped_columns
    )
