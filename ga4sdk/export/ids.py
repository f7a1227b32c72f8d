"""The default ids of events and sessions.

This module is frozen: stored ids depend on its SQL, and stored fingerprints on the names of its expressions.
"""

import functools

import sqlalchemy as sa

from ga4sdk.export.columns import (
    EVENT_ORDER_COLUMNS,
    PROPERTY_ID_COLUMN,
    convert_type,
    get_float_slot,
    get_raw_column,
    get_raw_item_field,
    lookup_entry,
)
from ga4sdk.sql import lists
from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.functions import coalesce, extract, field, try_cast, when
from ga4sdk.sql.hashing import concat_ignoring_nulls, format_exact_float, hash_id, hash_text, serialize_values
from ga4sdk.sql.types import INTEGER, TEXT, Expression

# Server-side tagging sometimes sends the whole cookie: `s1747075570$o5$g1$t1747077281`.
_SESSION_ID_PATTERN = r"^\s*(?:GS[0-9]\.[0-9]\.)?s?([0-9]+)(?:[$.].*)?\s*$"

_EVENT_KEY_COLUMNS = ("stream_id", "user_pseudo_id", "event_name", *EVENT_ORDER_COLUMNS, "ecommerce.transaction_id")
_ITEM_KEY_FIELDS = ("item_id", "item_name", "quantity")


@functools.cache
def build_ga_session_id() -> Expression:
    def read_slots(slots: Expression) -> Expression:
        parsed_string = try_cast(extract(field(slots, "string_value"), _SESSION_ID_PATTERN), INTEGER)
        return coalesce(field(slots, "int_value"), parsed_string, convert_type(get_float_slot(slots), INTEGER))

    return NamedExpression("ga_session_id", lookup_entry("event_params", "ga_session_id", read_slots))


@functools.cache
def build_default_session_id() -> Expression:
    session_id = hash_id(PROPERTY_ID_COLUMN, get_raw_column("user_pseudo_id"), build_ga_session_id())
    return NamedExpression("session_id", session_id)


def restrict_to_sessions(session_id: Expression) -> Expression:
    """Make `session_id`, even a custom one, NULL for an event that has no `user_pseudo_id` or no `ga_session_id`."""
    has_session = sa.and_(get_raw_column("user_pseudo_id").is_not(None), build_ga_session_id().is_not(None))
    return NamedExpression("session", when(has_session, session_id), session_id)


def determines_ga_session_id(session_id: Expression) -> bool:
    """Return whether events with an equal `session_id` are guaranteed to have an equal `ga_session_id`."""
    return includes_default_session_id(session_id) or _includes_component(session_id, build_ga_session_id())


def includes_default_session_id(session_id: Expression) -> bool:
    """Return whether events with an equal `session_id` are guaranteed to be in one session of one client."""
    return _includes_component(session_id, build_default_session_id())


def _includes_component(id_expression: Expression, component: Expression) -> bool:
    """Return whether `id_expression` is `component`, or a `hash_id` with it as a direct or nested operand."""
    if id_expression is component:
        return True
    if isinstance(id_expression, NamedExpression) and id_expression.kind == "hash_id":
        return any(_includes_component(operand, component) for operand in id_expression.fingerprint_operands)
    return False


@functools.cache
def build_default_event_id() -> Expression:
    entries = get_raw_column("event_params")
    serialized_entries = lists.transform(entries, _serialize_parameter)
    parameters = NamedExpression("parameters", lists.concat_sorted_elements(serialized_entries))
    items = NamedExpression("items", lists.concat_elements(lists.transform(get_raw_column("items"), _serialize_item)))
    key_columns = map(get_raw_column, _EVENT_KEY_COLUMNS)
    prefix = serialize_values(PROPERTY_ID_COLUMN, *key_columns, items, lists.array_length(entries))
    return NamedExpression("event_id", hash_text(concat_ignoring_nulls(prefix, parameters)))


def _serialize_parameter(parameter: Expression) -> Expression:
    """Serialize with control characters as delimiters. Length prefixes on an event's 26 or so strings cost double."""
    slots = field(parameter, "value")
    number_strings = sa.cast(field(slots, "int_value"), TEXT), format_exact_float(get_float_slot(slots))
    value = coalesce(field(slots, "string_value"), *number_strings)
    return concat_ignoring_nulls(field(parameter, "key"), "\x1f", value, "\x1e")


def _serialize_item(item: Expression) -> Expression:
    return serialize_values(*(get_raw_item_field(item, name) for name in _ITEM_KEY_FIELDS))
