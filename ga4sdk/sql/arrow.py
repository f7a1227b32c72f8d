"""Conversion between ga4sdk's column types and Arrow's. Importing this module loads pyarrow."""

from collections.abc import Mapping

import pyarrow as pa
import sqlalchemy as sa

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.types import BOOLEAN, DATE, DATETIME, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMP, Array, SqlType, Struct

# Float precedes Numeric, because it is a subclass of Numeric in some SQLAlchemy releases.
_ARROW_TYPES = (
    (sa.String, pa.string()),
    (sa.Integer, pa.int64()),
    (sa.Float, pa.float64()),
    (sa.Numeric, pa.decimal128(38, 9)),
    (sa.Boolean, pa.bool_()),
    (sa.Date, pa.date32()),
)

_COLUMN_TYPES = (
    (pa.types.is_string, TEXT),
    (pa.types.is_large_string, TEXT),
    (pa.types.is_string_view, TEXT),
    (pa.types.is_integer, INTEGER),
    (pa.types.is_floating, FLOAT),
    (pa.types.is_decimal, DECIMAL),
    (pa.types.is_boolean, BOOLEAN),
    (pa.types.is_date, DATE),
)


def to_arrow_schema(columns: Mapping[str, SqlType]) -> pa.Schema:
    """Convert the column types in `columns` to an Arrow schema."""
    return pa.schema([(name, to_arrow_type(type_)) for name, type_ in columns.items()])


def to_arrow_type(type_: SqlType) -> pa.DataType:
    """Convert the column type `type_` to an Arrow type, or raise DefinitionError if it has none."""
    if isinstance(type_, Struct):
        return pa.struct(to_arrow_schema(type_.fields))
    if isinstance(type_, Array):
        return pa.list_(to_arrow_type(type_.item))
    if isinstance(type_, sa.DateTime):
        return pa.timestamp("us", "UTC" if type_.timezone else None)
    for type_class, arrow_type in _ARROW_TYPES:
        if isinstance(type_, type_class):
            return arrow_type
    raise DefinitionError(f"The type {type_!r} has no Arrow equivalent. Cast the column to a string, number or date.")


def from_arrow_type(type_: pa.DataType) -> SqlType:
    """Convert the Arrow type `type_` to a column type, or raise DefinitionError if it has none."""
    if pa.types.is_struct(type_):
        return Struct({field.name: from_arrow_type(field.type) for field in type_})
    if pa.types.is_list(type_) or pa.types.is_large_list(type_):
        return Array(from_arrow_type(type_.value_type))
    if pa.types.is_dictionary(type_):
        return from_arrow_type(type_.value_type)
    if pa.types.is_timestamp(type_):
        return TIMESTAMP if type_.tz else DATETIME
    for is_type, sql_type in _COLUMN_TYPES:
        if is_type(type_):
            return sql_type
    raise DefinitionError(f"The Arrow type {type_} has no column type. Cast the column to a string, number or date.")
