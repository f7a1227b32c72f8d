"""Rows with their schema, and the union of the tables that a wildcard matches."""

from dataclasses import dataclass

from tests.support.googlesql.runtime import SqlError
from tests.support.googlesql.schema import Field, fields_from_arrow, find_field
from tests.support.googlesql.values import decode_rows, encode_rows

TABLE_SUFFIX_FIELD = Field("_TABLE_SUFFIX", "STRING")


@dataclass(frozen=True)
class Relation:
    """Fields and rows. The rows are ZetaSQL protobufs, so they pass between statements without conversion."""

    fields: tuple[Field, ...]
    rows: list

    @classmethod
    def from_arrow(cls, table):
        fields = fields_from_arrow(table.schema)
        return cls(fields, encode_rows(fields, table.to_pylist()))

    def to_dicts(self):
        return decode_rows(self.fields, self.rows)

    def project_fields(self, fields):
        """Return the rows with the schema `fields`, matched by name. A missing field is NULL."""
        if fields == self.fields:
            return self
        return Relation(fields, encode_rows(fields, self.to_dicts()))


def build_wildcard_union(fields, relations_by_suffix):
    rows = []
    for suffix, relation in relations_by_suffix.items():
        validate_field_types(fields, relation.fields)
        for row in relation.project_fields(fields).rows:
            rows.append(type(row)(cell=[*row.cell, {"string_value": suffix}]))
    return Relation((*fields, TABLE_SUFFIX_FIELD), rows)


def validate_field_types(expected_fields, stored_fields):
    for expected in expected_fields:
        if stored := find_field(stored_fields, expected.name):
            if (stored.type, stored.repeated) != (expected.type, expected.repeated):
                raise SqlError(f"Cannot read field '{expected.name}' of type {stored.type} as {expected.type}")
            validate_field_types(expected.fields, stored.fields)
