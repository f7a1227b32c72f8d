"""Columnar row storage. Serialized cells take a twentieth of the memory, and a scan decodes only its columns."""

import functools

from zetasql.wasi._pb2.zetasql.local_service.local_service_pb2 import TableData

from tests.support.fake_bigquery.errors import require
from tests.support.fake_bigquery.sizes import compute_arrow_leaf_sizes, compute_leaf_sizes
from tests.support.googlesql.relations import Relation
from tests.support.googlesql.values import encode_rows

_NULL_CELL = TableData.Row(cell=[{}]).SerializeToString()


class Block:
    """Rows that were written together into one partition."""

    def __init__(self, partition, relation):
        self.partition = partition
        self.row_count = len(relation.rows)
        self._fields = relation.fields
        self._columns = list(zip(*(_split_cells(row.SerializeToString()) for row in relation.rows), strict=True))
        self._sizes = {}

    def read_rows(self, fields, names=None):
        """Return the rows with the schema `fields`. Columns outside the lower-case `names`, if given, are NULL."""
        columns = [
            self._read_column(field) if names is None or field.name.lower() in names else None for field in fields
        ]
        nulls = [_NULL_CELL] * self.row_count
        return [
            TableData.Row.FromString(b"".join(row)) for row in zip(*(cells or nulls for cells in columns), strict=True)
        ]

    def get_leaf_sizes(self, leaves=None):
        """Return the bytes of each leaf field in `leaves` (dotted names), or of all leaf fields if it is None."""
        column_names = leaves and {leaf.partition(".")[0] for leaf in leaves}
        columns = [
            self._get_column_sizes(index)
            for name, index in self._indexes_by_name.items()
            if leaves is None or name in column_names
        ]
        return {leaf: size for column in columns for leaf, size in column.items() if leaves is None or leaf in leaves}

    @functools.cached_property
    def size(self):
        return sum(self.get_leaf_sizes().values())

    @functools.cached_property
    def _indexes_by_name(self):
        return {field.name.lower(): index for index, field in enumerate(self._fields)}

    def _read_column(self, field):
        index = self._indexes_by_name.get(field.name.lower())
        if index is None:
            return None
        stored, cells = self._fields[index], self._get_cells(index)
        if stored.fields == field.fields:
            return cells
        relation = Relation((stored,), [TableData.Row.FromString(cell) for cell in cells])
        return [row.SerializeToString() for row in relation.project_fields((field,)).rows]

    def _get_cells(self, index):
        return self._columns[index]

    def _get_column_sizes(self, index):
        if index not in self._sizes:
            cells = TableData.Row.FromString(b"".join(self._columns[index])).cell
            self._sizes[index] = compute_leaf_sizes(self._fields[index], cells)
        return self._sizes[index]


class ArrowBlock(Block):
    """Rows that a test inserted as an Arrow table. Each column is converted on its first read."""

    def __init__(self, partition, fields, arrow_table):
        self.partition, self.row_count = partition, arrow_table.num_rows
        self._fields, self._arrow = fields, arrow_table
        self._columns, self._sizes = {}, {}

    def _get_cells(self, index):
        if index not in self._columns:
            field = self._fields[index]
            rows = encode_rows([field], self._arrow.select([field.name]).to_pylist())
            normalize_cells(field, (row.cell[0] for row in rows))
            self._columns[index] = [row.SerializeToString() for row in rows]
        return self._columns[index]

    def _get_column_sizes(self, index):
        if index not in self._sizes:
            field = self._fields[index]
            self._sizes[index] = compute_arrow_leaf_sizes(field, self._arrow[field.name])
        return self._sizes[index]


def _split_cells(row):
    """Yield the serialized cells of `row`. Protobuf encodes each as a tag, a varint length and the value."""
    start = 0
    while start < len(row):
        end, length, shift = start + 1, 0, 0
        while row[end] & 0x80:
            length, end, shift = length | (row[end] & 0x7F) << shift, end + 1, shift + 7
        end += 1 + (length | row[end] << shift)
        yield row[start:end]
        start = end


def normalize_cells(column, cells):
    """Replace NULL arrays in `cells` with empty ones. Raise `ApiError` for a NULL element or required field."""
    if not _has_constraints(column):
        return
    if column.repeated:
        values = [element for cell in cells for element in _get_elements(cell)]
        message = f"Array cannot have a null element; error in writing field {column.name}"
    else:
        values, message = list(cells), f"Required field {column.name} cannot be null"
    non_null_values = [value for value in values if value.WhichOneof("value")]
    require(len(non_null_values) == len(values) or not (column.repeated or column.required), message)
    for index, subfield in enumerate(column.fields):
        normalize_cells(subfield, (value.struct_value.field[index] for value in non_null_values))


def _get_elements(cell):
    cell.array_value.SetInParent()
    return cell.array_value.element


def _has_constraints(column):
    return column.repeated or column.required or any(map(_has_constraints, column.fields))
