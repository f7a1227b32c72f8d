"""Conversion from a BigQuery table's stored schema to the declared column types.

The export's schema has changed over time, so a shard can lack fields, order them differently or use other types.
"""

import datetime as dt
from collections.abc import Mapping, Sequence

from google.cloud.bigquery import SchemaField

from ga4sdk.sql.dialects import BIGQUERY, Dialect
from ga4sdk.sql.types import Array, SqlType, Struct

_STANDARD_TYPE_NAMES = frozendict(INTEGER="INT64", FLOAT="FLOAT64", BOOLEAN="BOOL")


class IncompatibleFieldError(Exception):
    """A field is an array or struct where a scalar is expected, or the reverse. The argument is the field's name."""


def render_field_type(field: SchemaField) -> str:
    """Render the type of `field` in the format of `Dialect.render_type`."""
    if field.fields:
        subfields = ", ".join(
            f"{BIGQUERY.quote_identifier(subfield.name)} {render_field_type(subfield)}" for subfield in field.fields
        )
        element_type = f"STRUCT<{subfields}>"
    else:
        element_type = str(_STANDARD_TYPE_NAMES.get(field.field_type, field.field_type))
    return f"ARRAY<{element_type}>" if field.mode == "REPEATED" else element_type


def find_field(fields: Sequence[SchemaField], path: str) -> SchemaField | None:
    """Return the field at the dotted, case-insensitive `path`, or None.

    Raises:
        IncompatibleFieldError: `path` continues below a field that is not a struct.
    """
    name, _, subpath = path.partition(".")
    field = next((field for field in fields if field.name.lower() == name.lower()), None)
    if field is None or not subpath:
        return field
    if field.mode == "REPEATED" or not field.fields:
        raise IncompatibleFieldError(field.name)
    return find_field(field.fields, subpath)


def prune_fields(fields: Sequence[SchemaField], columns: Mapping[str, SqlType], prefix: str = "") -> list[SchemaField]:
    """Return the stored `fields` and subfields that `columns` need, in stored order."""
    pruned_fields = []
    for field in fields:
        path = prefix + field.name.lower()
        if struct_fields := _get_struct_fields(columns.get(path)):
            subfields = prune_fields(field.fields, struct_fields)
        else:
            subfields = prune_fields(field.fields, columns, f"{path}.")
        if subfields:
            resource = field.to_api_repr() | {"fields": [subfield.to_api_repr() for subfield in subfields]}
            pruned_fields.append(SchemaField.from_api_repr(resource))
        elif path in columns:
            pruned_fields.append(field)
    return pruned_fields


def build_shard_expressions(
    dialect: Dialect, fields: Sequence[SchemaField], columns: Mapping[str, SqlType], date: dt.date, export_type: str
) -> list[str]:
    """Return an expression over the alias `_shard` for each of `columns`, `date` and `export_type`, in order."""
    expressions = []
    for path, expected_type in columns.items():
        if path == "event_date":
            expressions.append(dialect.quote_string(date.isoformat().replace("-", "")))
        else:
            expressions.append(_convert_value(dialect, f"_shard.{path}", find_field(fields, path), expected_type))
    return [*expressions, dialect.render_literal(date), dialect.quote_string(export_type)]


def _convert_value(dialect: Dialect, expression: str, field: SchemaField | None, expected_type: SqlType) -> str:
    """Return SQL that converts `expression` from the type of `field` to `expected_type`. A missing field is empty."""
    is_array = isinstance(expected_type, Array)
    if field is None:
        return f"CAST({'[]' if is_array else 'NULL'} AS {dialect.render_type(expected_type)})"
    if render_field_type(field) == BIGQUERY.render_type(expected_type):
        return expression
    if is_array != (field.mode == "REPEATED") or bool(_get_struct_fields(expected_type)) != bool(field.fields):
        raise IncompatibleFieldError(field.name)
    if not field.fields:
        cast_function = "SAFE_CAST" if dialect is BIGQUERY else "TRY_CAST"
        return f"{cast_function}({expression} AS {dialect.render_type(expected_type)})"
    if not is_array:
        return _convert_struct(dialect, expression, field, expected_type)
    element = f"_{field.name}"
    struct = _convert_struct(dialect, element, field, expected_type)
    if dialect is BIGQUERY:
        return f"ARRAY(SELECT {struct} FROM UNNEST({expression}) AS {element} WITH OFFSET AS _index ORDER BY _index)"
    return f"list_transform({expression}, lambda {element}: {struct})"


def _convert_struct(dialect: Dialect, expression: str, field: SchemaField, expected_type: SqlType) -> str:
    """Return SQL that rebuilds the struct `expression` by field name, because BigQuery casts structs by position."""
    values = {
        name: _convert_value(dialect, f"{expression}.{name}", find_field(field.fields, name), subfield_type)
        for name, subfield_type in _get_struct_fields(expected_type).items()
    }
    if dialect is BIGQUERY:
        arguments = [sql if sql == f"{expression}.{name}" else f"{sql} AS {name}" for name, sql in values.items()]
        return f"STRUCT({', '.join(arguments)})"
    arguments = [f"{dialect.quote_identifier(name)} := {sql}" for name, sql in values.items()]
    return f"struct_pack({', '.join(arguments)})"


def _get_struct_fields(sql_type: SqlType | None) -> Mapping[str, SqlType]:
    """Return the fields of a struct or an array of structs. Other types have none."""
    element_type = sql_type.item if isinstance(sql_type, Array) else sql_type
    return element_type.fields if isinstance(element_type, Struct) else {}
