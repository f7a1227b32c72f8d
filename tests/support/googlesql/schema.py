"""BigQuery's fields, and their conversion from Arrow's types and to and from ZetaSQL's."""

import functools
from dataclasses import dataclass, field, replace

import pyarrow as pa
from zetasql.wasi._pb2.zetasql.public import type_pb2

from tests.support.googlesql.runtime import SqlError

_TYPE_KINDS = {
    name: type_pb2.TypeKind.Value("TYPE_" + name.replace("FLOAT64", "DOUBLE"))
    for name in (
        *("INT64", "FLOAT64", "BOOL", "STRING", "BYTES", "NUMERIC", "BIGNUMERIC", "JSON", "STRUCT"),
        *("DATE", "TIME", "DATETIME", "TIMESTAMP"),
    )
}
_TYPE_NAMES = {kind: name for name, kind in _TYPE_KINDS.items()}
_ARROW_TYPE_PREDICATES = {
    "INT64": pa.types.is_integer,
    "FLOAT64": pa.types.is_floating,
    "BOOL": pa.types.is_boolean,
    "STRING": lambda arrow_type: arrow_type in (pa.string(), pa.large_string(), pa.string_view()),
    "BYTES": lambda arrow_type: arrow_type in (pa.binary(), pa.large_binary()),
    "NUMERIC": pa.types.is_decimal128,
    "BIGNUMERIC": pa.types.is_decimal256,
    "DATE": pa.types.is_date,
    "TIME": pa.types.is_time,
    "TIMESTAMP": lambda arrow_type: pa.types.is_timestamp(arrow_type) and arrow_type.tz,
    "DATETIME": pa.types.is_timestamp,
}


@dataclass(frozen=True)
class Field:
    """A column or a nested field. Two fields are equal when their names and types are."""

    name: str
    type: str
    repeated: bool = False
    fields: tuple[Field, ...] = ()
    required: bool = field(default=False, compare=False)
    description: str | None = field(default=None, compare=False)


def find_field(fields, name):
    return next((candidate for candidate in fields if candidate.name.lower() == name.lower()), None)


def fields_from_arrow(arrow_fields):
    return tuple(_field_from_arrow(arrow_field.name, arrow_field.type) for arrow_field in arrow_fields)


def _field_from_arrow(name, arrow_type):
    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        return replace(_field_from_arrow(name, arrow_type.value_type), repeated=True)
    if pa.types.is_struct(arrow_type):
        return Field(name, "STRUCT", fields=fields_from_arrow(arrow_type))
    for type_name, is_type in _ARROW_TYPE_PREDICATES.items():
        if is_type(arrow_type):
            return Field(name, type_name)
    raise TypeError(
        f"{name} has the Arrow type {arrow_type}, which has no BigQuery type. Create the table with an explicit schema."
    )


def field_from_proto(name, proto):
    if proto.type_kind == type_pb2.TYPE_ARRAY:
        return replace(field_from_proto(name, proto.array_type.element_type), repeated=True)
    if proto.type_kind not in _TYPE_NAMES:
        raise SqlError(f"Column {name} has the unsupported type {type_pb2.TypeKind.Name(proto.type_kind)}")
    subfields = enumerate(proto.struct_type.field, 1)
    fields = tuple(
        field_from_proto(subfield.field_name or f"_field_{number}", subfield.field_type)
        for number, subfield in subfields
    )
    return Field(name, _TYPE_NAMES[proto.type_kind], fields=fields)


@functools.cache
def to_type_proto(column):
    element = type_pb2.TypeProto(type_kind=_TYPE_KINDS[column.type])
    if column.type == "STRUCT":
        element.struct_type.SetInParent()
    for subfield in column.fields:
        element.struct_type.field.add(field_name=subfield.name, field_type=to_type_proto(subfield))
    if column.repeated:
        return type_pb2.TypeProto(type_kind=type_pb2.TYPE_ARRAY, array_type={"element_type": element})
    return element
