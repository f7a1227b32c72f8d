"""The portable column types, which both engines support, and their names in each engine's SQL."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql.operators import OperatorClass
from sqlalchemy.types import TypeEngine

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.identifiers import quote_bigquery_identifier, quote_duckdb_identifier

type SqlType = TypeEngine[Any]
type Expression = sa.ColumnElement[Any]
"""A SQLAlchemy column expression, which has one value per row. Hooks receive and return these."""

TEXT: SqlType = sa.String()
INTEGER: SqlType = sa.BigInteger()
FLOAT: SqlType = sa.Double()
DECIMAL: SqlType = sa.Numeric(38, 9)
BOOLEAN: SqlType = sa.Boolean()
DATE: SqlType = sa.Date()
TIMESTAMP: SqlType = sa.DateTime(timezone=True)
DATETIME: SqlType = sa.DateTime()


class Struct(TypeEngine[Any]):
    """The type of a record with named `fields`."""

    operator_classes = OperatorClass.BASE

    def __init__(self, fields: dict[str, SqlType]) -> None:
        self.fields = fields


class Array(TypeEngine[Any]):
    """The type of a list whose elements have the type `item`."""

    operator_classes = OperatorClass.BASE

    def __init__(self, item: SqlType) -> None:
        self.item = item


# Each scalar type's name on DuckDB and on BigQuery.
_TYPE_NAMES = {
    TEXT: ("VARCHAR", "STRING"),
    INTEGER: ("BIGINT", "INT64"),
    FLOAT: ("DOUBLE", "FLOAT64"),
    DECIMAL: ("DECIMAL(38,9)", "NUMERIC"),
    BOOLEAN: ("BOOLEAN", "BOOL"),
    DATE: ("DATE", "DATE"),
    TIMESTAMP: ("TIMESTAMP WITH TIME ZONE", "TIMESTAMP"),
    DATETIME: ("TIMESTAMP", "DATETIME"),
}
_PORTABLE_TYPES = (
    (sa.String, TEXT),
    (sa.Integer, INTEGER),
    (sa.Float, FLOAT),
    (sa.Numeric, DECIMAL),
    (sa.Boolean, BOOLEAN),
    (sa.Date, DATE),
)


def to_portable_type(type_: SqlType) -> SqlType:
    """Return the portable type for the SQLAlchemy type `type_`, or raise DefinitionError if there is none."""
    if isinstance(type_, Struct | Array):
        return type_
    if isinstance(type_, sa.ARRAY):
        return Array(to_portable_type(type_.item_type))
    if isinstance(type_, sa.DateTime):
        return TIMESTAMP if type_.timezone else DATETIME
    for type_class, portable_type in _PORTABLE_TYPES:
        if isinstance(type_, type_class):
            return portable_type
    raise DefinitionError(
        f"The type {type_!r} is not supported on both engines. Add a cast, such as sa.cast(expression, sa.String)."
    )


def render_duckdb_type(type_: SqlType) -> str:
    if isinstance(type_, Array):
        return f"{render_duckdb_type(type_.item)}[]"
    if isinstance(type_, Struct):
        fields = (
            f"{quote_duckdb_identifier(name)} {render_duckdb_type(field_type)}"
            for name, field_type in type_.fields.items()
        )
        return f"STRUCT({', '.join(fields)})"
    return _TYPE_NAMES[to_portable_type(type_)][0]


def render_bigquery_type(type_: SqlType) -> str:
    if isinstance(type_, Array):
        return f"ARRAY<{render_bigquery_type(type_.item)}>"
    if isinstance(type_, Struct):
        fields = (
            f"{quote_bigquery_identifier(name)} {render_bigquery_type(field_type)}"
            for name, field_type in type_.fields.items()
        )
        return f"STRUCT<{', '.join(fields)}>"
    return _TYPE_NAMES[to_portable_type(type_)][1]
