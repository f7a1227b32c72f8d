"""Converts Python values to and from ZetaSQL's protobufs. Each converter is built once per field."""

import datetime as dt
import functools
import json
from decimal import Context, Decimal

from zetasql.wasi._pb2.zetasql.local_service.local_service_pb2 import TableData

from tests.support.googlesql.runtime import SqlError

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_DECIMAL_CONTEXT = Context(prec=80)


def encode_rows(fields, rows):
    encoders = [(field.name, _get_encoder(field)) for field in fields]
    data = TableData()
    for row in rows:
        _encode_fields(encoders, data.row.add().cell, row)
    return list(data.row)


def decode_rows(fields, rows):
    decoders = [(field.name, get_decoder(field)) for field in fields]
    return [_decode_fields(decoders, row.cell) for row in rows]


def _encode_fields(encoders, targets, mapping):
    for name, encode in encoders:
        target, value = targets.add(), mapping.get(name)
        if value is not None:
            encode(target, value)


def _decode_fields(decoders, values):
    return {name: decode(value) for (name, decode), value in zip(decoders, values, strict=True)}


@functools.cache
def _get_encoder(column):
    encode = _build_element_encoder(column)

    def encode_array(target, values):
        target.array_value.SetInParent()
        for value in values:
            element = target.array_value.element.add()
            if value is not None:
                encode(element, value)

    return encode_array if column.repeated else encode


def _build_element_encoder(column):
    if column.type == "STRUCT":
        encoders = [(subfield.name, _get_encoder(subfield)) for subfield in column.fields]
        return lambda target, value: _encode_fields(encoders, target.struct_value.field, value)
    if column.type == "TIMESTAMP":
        return lambda target, value: target.timestamp_value.FromDatetime(value)
    if column.type == "DATETIME":
        return _encode_datetime
    proto_field, encode, _ = _SCALAR_CODECS[column.type]
    return lambda target, value: setattr(target, proto_field, encode(value))


@functools.cache
def get_decoder(column):
    decode = _build_element_decoder(column)

    def decode_array(value):
        elements = value.array_value.element
        if not all(element.WhichOneof("value") for element in elements):
            raise SqlError(f"Array cannot have a null element; error in writing field {column.name}")
        return [decode(element) for element in elements]

    return decode_array if column.repeated else lambda value: decode(value) if value.WhichOneof("value") else None


def _build_element_decoder(column):
    if column.type == "STRUCT":
        decoders = [(subfield.name, get_decoder(subfield)) for subfield in column.fields]
        return lambda value: _decode_fields(decoders, value.struct_value.field)
    proto_field, _, decode = _SCALAR_CODECS[column.type]
    return lambda value: decode(getattr(value, proto_field))


def _encode_datetime(target, value):
    date_bits = value.year << 9 | value.month << 5 | value.day
    target.datetime_value.bit_field_datetime_seconds = date_bits << 17 | _pack_seconds(value)
    target.datetime_value.nanos = value.microsecond * 1000


def _decode_datetime(value):
    bits = value.bit_field_datetime_seconds
    return dt.datetime(bits >> 26, bits >> 22 & 15, bits >> 17 & 31, *_unpack_seconds(bits), value.nanos // 1000)


def _pack_seconds(time):
    return time.hour << 12 | time.minute << 6 | time.second


def _unpack_seconds(bits):
    return bits >> 12 & 31, bits >> 6 & 63, bits & 63


def _build_decimal_codec(proto_field, scale, width):
    def encode(value):
        return int(Decimal(value).scaleb(scale, _DECIMAL_CONTEXT)).to_bytes(width, "little", signed=True)

    return (
        proto_field,
        encode,
        lambda raw: Decimal(int.from_bytes(raw, "little", signed=True)).scaleb(-scale, _DECIMAL_CONTEXT),
    )


_SCALAR_CODECS = {
    "INT64": ("int64_value", int, int),
    "FLOAT64": ("double_value", float, float),
    "BOOL": ("bool_value", bool, bool),
    "STRING": ("string_value", str, str),
    "BYTES": ("bytes_value", bytes, bytes),
    "JSON": ("json_value", json.dumps, json.loads),
    "NUMERIC": _build_decimal_codec("numeric_value", 9, 16),
    "BIGNUMERIC": _build_decimal_codec("bignumeric_value", 38, 32),
    "DATE": ("date_value", lambda date: (date - _EPOCH.date()).days, lambda days: _EPOCH.date() + dt.timedelta(days)),
    "TIME": (
        "time_value",
        lambda time: _pack_seconds(time) << 30 | time.microsecond * 1000,
        lambda bits: dt.time(*_unpack_seconds(bits >> 30), bits % 2**30 // 1000),
    ),
    "TIMESTAMP": ("timestamp_value", None, lambda timestamp: timestamp.ToDatetime(dt.UTC)),
    "DATETIME": ("datetime_value", None, _decode_datetime),
}
