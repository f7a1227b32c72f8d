"""Immutable tables. A write creates a new table that shares the unchanged blocks, so snapshots are cheap."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass, field, replace

import pyarrow as pa

from tests.support.fake_bigquery.blocks import ArrowBlock, Block, normalize_cells
from tests.support.googlesql.relations import Relation
from tests.support.googlesql.values import get_decoder

DAY_MS = 86_400_000
OUT_OF_RANGE = "__UNPARTITIONED__"


@dataclass(frozen=True, eq=False)
class Table:
    """A table or a view. `settings` holds the writable parts of its REST resource. Times are in milliseconds.

    The released test archives store the field names `name`, `fields`, `settings`, `created` and `modified`.
    """

    name: str
    fields: tuple
    settings: dict = field(default_factory=dict)
    blocks: tuple = ()
    created: int = 0
    modified: int = 0
    mutation_count: int = 0
    buffered_blocks: tuple = ()

    @property
    def is_view(self):
        return "view" in self.settings

    @property
    def partition_column_index(self):
        """The index of the partition column, or None."""
        name = (self.settings.get("timePartitioning") or self.settings.get("rangePartitioning") or {}).get("field")
        return name and [field.name.lower() for field in self.fields].index(name.lower())

    @property
    def row_count(self):
        return sum(block.row_count for block in self.blocks)

    @property
    def size(self):
        return sum(block.size for block in self.blocks)

    def to_relation(self, blocks=None, names=None):
        blocks = self.blocks + self.buffered_blocks if blocks is None else blocks
        return Relation(self.fields, [row for block in blocks for row in block.read_rows(self.fields, names)])

    def build_blocks(self, rows):
        """Normalize `rows` for storage, and return one block for each partition."""
        for index, column in enumerate(self.fields):
            normalize_cells(column, (row.cell[index] for row in rows))
        partitions, get_partition = defaultdict(list), self._build_partitioner()
        for row in rows:
            partitions[get_partition(row)].append(row)
        return tuple(Block(key, Relation(self.fields, partition_rows)) for key, partition_rows in partitions.items())

    def arrow_blocks(self, arrow_table):
        """Return one block for each partition of `arrow_table`, which must have this table's fields."""
        column, row_indexes = self.partition_column_index, defaultdict(list)
        values = [None] * len(arrow_table) if column is None else arrow_table[column].to_pylist()
        for index, value in enumerate(values):
            row_indexes[self._get_partition(value)].append(index)
        return tuple(
            ArrowBlock(key, self.fields, arrow_table.take(pa.array(rows))) for key, rows in row_indexes.items()
        )

    def get_partition_values(self, block):
        """Return values of the partition column that represent the partition of `block`, for pruning."""
        if block.partition != OUT_OF_RANGE:
            return [block.partition]
        partition_range = self._get_partition_range()
        rows = block.read_rows([self.fields[self.partition_column_index]])
        return {partition_range.start - 1, partition_range.stop, *(row.cell[0].int64_value for row in rows)}

    def drop_expired_partitions(self, now):
        expiration_ms = self.settings.get("timePartitioning", {}).get("expirationMs")
        if not expiration_ms:
            return self
        oldest = dt.date(1970, 1, 1) + dt.timedelta((now - int(expiration_ms)) // DAY_MS)
        live_blocks = tuple(block for block in self.blocks if block.partition is None or block.partition >= oldest)
        return self if len(live_blocks) == len(self.blocks) else replace(self, blocks=live_blocks)

    def _build_partitioner(self):
        index = self.partition_column_index
        if index is None:
            return lambda row: None
        read = get_decoder(self.fields[index])
        return lambda row: self._get_partition(read(row.cell[index]))

    def _get_partition(self, value):
        partition_range = self._get_partition_range()
        return value if partition_range is None or value is None or value in partition_range else OUT_OF_RANGE

    def _get_partition_range(self):
        partition_range = self.settings.get("rangePartitioning", {}).get("range")
        return partition_range and range(int(partition_range["start"]), int(partition_range["end"]))
