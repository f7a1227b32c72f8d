"""Expressions for the export's raw columns, and typed lookups of its parameters.

The expressions are cached, so every use shares one object. Their names are hashed into stored fingerprints.
"""

import functools

import sqlalchemy as sa

from ga4sdk.errors import DefinitionError, UnknownNameError, suggest_name
from ga4sdk.export.schema import COLUMN_TYPES, ITEM_TYPE, VALUE_SLOTS, flatten_path
from ga4sdk.sql import lists
from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.functions import coalesce, extract, field, lower, null_if_not_finite, trim, try_cast, when
from ga4sdk.sql.hashing import format_float
from ga4sdk.sql.macros import Macro
from ga4sdk.sql.types import (
    BOOLEAN,
    DATE,
    FLOAT,
    INTEGER,
    TEXT,
    Array,
    Expression,
    SqlType,
    Struct,
    render_bigquery_type,
)

# The columns that a reader adds to those of the export.
DATE_COLUMN = NamedExpression("date", sa.column("_date", DATE))
PROPERTY_ID_COLUMN = NamedExpression("property_id", sa.column("_property_id", TEXT))
EXPORT_TYPE_COLUMN = NamedExpression("export_type", sa.column("_export_type", TEXT))
TIED_COLUMN = NamedExpression("tied", sa.column("_tied", BOOLEAN))
"""False only if `event_timestamp` and `batch_event_index` determine the event's order, so it has no duplicate."""

BATCH_COLUMNS = ("batch_page_id", "batch_ordering_id", "batch_event_index")
EVENT_ORDER_COLUMNS = ("event_timestamp", *BATCH_COLUMNS)
"""The sort key of events. The event id breaks any remaining tie."""

# The engines' casts disagree on which strings are integers (`0x1f`, `1_000`, `1.5`), so these patterns decide.
_INTEGER_PATTERN = r"^\s*([+-]?[0-9]+)(?:\.0*)?\s*$"
_FLOAT_PATTERN = r"^\s*([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*$"


class FieldReference(NamedExpression):
    """A reference to the export's field at `path`. A scan reads only the fields that are referenced."""

    inherit_cache = False

    def __init__(self, path: str, body: Expression) -> None:
        super().__init__(path, body, inline=True)
        self.path = path


@functools.cache
def get_raw_column(path: str) -> Expression:
    """Return the export's column at the dotted `path`, or raise UnknownNameError."""
    if path not in COLUMN_TYPES:
        scalar_paths = [name for name, type_ in COLUMN_TYPES.items() if not isinstance(type_, Array)]
        related_paths = [name for name in scalar_paths if name.endswith(f".{path}") or name.startswith(f"{path}.")]
        suggestion = suggest_name(path, related_paths or scalar_paths)
        raise UnknownNameError(f"The export has no column {path!r}. {suggestion}")
    return FieldReference(path, sa.column(flatten_path(path), COLUMN_TYPES[path]))


def get_raw_item_field(item: Expression, name: str) -> Expression:
    """Return the field `name` of an element of `items`, or raise UnknownNameError."""
    if name not in ITEM_TYPE.fields:
        raise UnknownNameError(f"An item has no field {name!r}. {suggest_name(name, ITEM_TYPE.fields)}")
    return FieldReference(f"items.{name}", field(item, name))


def lookup_entry(column_name: str, key: str, read_slots: lists.ElementFunction) -> Expression:
    """Apply `read_slots` to the value of the first entry with `key` in `event_params` or `user_properties`."""
    position = NamedExpression(f"{key} position", lists.find_key_position(_build_key_index(column_name), key))
    return lists.lookup_value(get_raw_column(column_name), key, position, read_slots)


@functools.cache
def lookup_typed_entry(column_name: str, key: str, type_: SqlType) -> Expression:
    """Look up `key` as `lookup_entry` does, and convert its value to `type_`."""
    value = lookup_entry(column_name, key, build_slot_reader(type_))
    return NamedExpression(key, value, column_name, render_bigquery_type(type_))


@functools.cache
def _build_key_index(column_name: str) -> Expression:
    return NamedExpression(f"{column_name} keys", lists.build_key_index(get_raw_column(column_name)))


@functools.cache
def build_slot_reader(type_: SqlType) -> Macro:
    """Build a macro that reads a parameter's value as `type_`, from whichever of its four slots is set."""
    if type_ not in (TEXT, INTEGER, FLOAT, BOOLEAN):
        raise DefinitionError(f"A parameter cannot be read as {type_!r}. Use str, int, float or bool.")
    return Macro("slots", Struct(VALUE_SLOTS), lambda slots: _read_slots(slots, type_))


def get_float_slot(slots: Expression) -> Expression:
    return coalesce(field(slots, "double_value"), field(slots, "float_value"))


def _read_slots(slots: Expression, type_: SqlType) -> Expression:
    if type_ is BOOLEAN:
        return convert_type(_read_slots(slots, TEXT), BOOLEAN)
    string_slot, int_slot, float_slot = field(slots, "string_value"), field(slots, "int_value"), get_float_slot(slots)
    if type_ is FLOAT:
        return null_if_not_finite(coalesce(float_slot, sa.cast(int_slot, FLOAT), _parse_float(string_slot)))
    ordered_slots = (int_slot, string_slot, float_slot) if type_ is INTEGER else (string_slot, int_slot, float_slot)
    return coalesce(*(convert_type(slot, type_) for slot in ordered_slots))


def _parse_float(text: Expression) -> Expression:
    return try_cast(extract(text, _FLOAT_PATTERN), FLOAT)


def convert_type(value: Expression, target_type: SqlType, source_type: SqlType | None = None) -> Expression:
    """Convert `value` to `target_type`. A value that the type cannot represent, such as 9.5 as an integer, is NULL."""
    source_type = source_type or value.type
    if target_type is FLOAT and source_type in (FLOAT, TEXT):
        return null_if_not_finite(value if source_type is FLOAT else _parse_float(value))
    if source_type is target_type:
        return value
    if target_type is TEXT and source_type is FLOAT:
        return format_float(value)
    if target_type is INTEGER and source_type is TEXT:
        return try_cast(extract(value, _INTEGER_PATTERN), INTEGER)
    if target_type is INTEGER and source_type is FLOAT:
        return when(value == sa.func.floor(value), try_cast(value, INTEGER))
    if target_type is BOOLEAN:
        literals = {"true": True, "1": True, "false": False, "0": False}
        return sa.case(literals, value=lower(trim(convert_type(value, TEXT, source_type))))
    if target_type is FLOAT and source_type is BOOLEAN:
        return sa.cast(sa.cast(value, INTEGER), FLOAT)
    return try_cast(value, target_type) if source_type is TEXT else sa.cast(value, target_type)
