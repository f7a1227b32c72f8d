"""Serialization of schemas, rows and pages in the REST API's JSON format."""

import base64
import datetime as dt
import json

from tests.support.fake_bigquery.errors import require
from tests.support.googlesql.relations import Relation
from tests.support.googlesql.schema import Field

_LEGACY_TYPES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN", "STRUCT": "RECORD"}
_STANDARD_TYPES = {legacy: standard for standard, legacy in _LEGACY_TYPES.items()}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_SPECIAL_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_SERIALIZERS = {
    "BOOL": json.dumps,
    "JSON": json.dumps,
    "FLOAT64": lambda number: _SPECIAL_FLOATS.get(repr(number), repr(number)),
    "BYTES": lambda raw: base64.b64encode(raw).decode(),
    "NUMERIC": "{:f}".format,
    "BIGNUMERIC": "{:f}".format,
    "DATETIME": dt.datetime.isoformat,
    "TIMESTAMP": lambda time: str((time - _EPOCH) // dt.timedelta(microseconds=1)),  # The client asks for integers.
}


def serialize_schema(fields):
    return {"fields": [_serialize_field(field) for field in fields]}


def _serialize_field(field):
    return {
        "name": field.name,
        "type": _LEGACY_TYPES.get(field.type, field.type),
        "mode": "REPEATED" if field.repeated else "REQUIRED" if field.required else "NULLABLE",
        **({"description": field.description} if field.description else {}),
        **(serialize_schema(field.fields) if field.fields else {}),
    }


def parse_schema(schema):
    return tuple(
        Field(
            field["name"],
            _STANDARD_TYPES.get(field["type"], field["type"]),
            repeated=field.get("mode") == "REPEATED",
            required=field.get("mode") == "REQUIRED",
            fields=parse_schema(field),
            description=field.get("description"),
        )
        for field in schema.get("fields", ())
    )


def select_fields(fields, names):
    """Return the fields in `names`. Like BigQuery, use the table's order and not the requested order."""
    subfield_names = {}
    for name in names:
        head, _, rest = name.strip().lower().partition(".")
        subfield_names.setdefault(head, []).append(rest)
    unknown = set(subfield_names) - {field.name.lower() for field in fields}
    require(not unknown, f"Selected non-existent field: {', '.join(unknown)}", "invalid")
    return tuple(
        _select_subfields(field, subfield_names[field.name.lower()])
        for field in fields
        if field.name.lower() in subfield_names
    )


def _select_subfields(field, names):
    return field if "" in names else Field(field.name, field.type, field.repeated, select_fields(field.fields, names))


def paginate(items, parameters, page_size):
    """Return the items of one page, and the next page's token or None."""
    start = int(parameters.get("pageToken") or parameters.get("startIndex") or 0)
    end = start + min(int(parameters.get("maxResults", page_size)), page_size)
    return items[start:end], str(end) if end < len(items) else None


def serialize_row_page(relation, fields, parameters, page_size):
    rows, token = paginate(relation.rows, parameters, page_size)
    cells = [_serialize_record(fields, row) for row in Relation(relation.fields, rows).to_dicts()]
    return {"totalRows": str(len(relation.rows)), "rows": cells or None, "pageToken": token}


def _serialize_record(fields, values):
    return {"f": [{"v": _serialize_cell(field, values[field.name])} for field in fields]}


def _serialize_cell(field, value):
    return (
        [{"v": _serialize_element(field, element)} for element in value]
        if field.repeated
        else _serialize_element(field, value)
    )


def _serialize_element(field, value):
    if value is None:
        return None
    return _serialize_record(field.fields, value) if field.fields else _SERIALIZERS.get(field.type, str)(value)
