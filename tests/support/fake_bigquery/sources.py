"""The sources that a name in FROM resolves to. Each prunes its blocks, and returns their rows and bytes."""

from collections import Counter, defaultdict
from dataclasses import replace

from tests.support.fake_bigquery.errors import format_legacy_name, require
from tests.support.fake_bigquery.sizes import iter_leaf_paths
from tests.support.googlesql.relations import TABLE_SUFFIX_FIELD, Relation, build_wildcard_union, validate_field_types
from tests.support.googlesql.schema import Field
from tests.support.googlesql.values import encode_rows

_SUMMARY_FIELDS = (
    *(Field(name, "STRING") for name in ("project_id", "dataset_id", "table_id")),
    *(Field(name, "INT64") for name in ("creation_time", "last_modified_time", "row_count", "size_bytes", "type")),
)


class TableSource:
    def __init__(self, table):
        self.table = table
        self.fields = table.fields

    def select_blocks(self, read, evaluate_constant):
        table, column = self.table, self.table.partition_column_index
        condition = read.conditions.get(column)
        if condition is None:
            require(not table.settings.get("requirePartitionFilter"), self._format_missing_filter_error())
            return table.blocks + table.buffered_blocks
        return tuple(
            block
            for block in table.blocks
            if any(condition.evaluate(value, evaluate_constant) for value in table.get_partition_values(block))
        )

    def scan(self, reads, evaluate_constant):
        """Return the rows that remain after pruning for `reads`, and their bytes by table and leaf field."""
        leaves = _find_leaves_by_block(self, reads, evaluate_constant)
        return self.table.to_relation(leaves, _get_column_names(reads)), {
            self.table.name: _sum_leaf_sizes(leaves, leaves)
        }

    def _format_missing_filter_error(self):
        column = self.fields[self.table.partition_column_index or 0].name
        return (
            f"Cannot query over table '{self.table.name}' without a filter over column(s) '{column}' "
            "that can be used for partition elimination"
        )


class WildcardSource:
    def __init__(self, prefix, tables):
        require(tables, f"{format_legacy_name(prefix)}* does not match any table.", "invalid")
        for table in tables:
            require(
                not table.is_view,
                f"Views cannot be queried through prefix. First view {format_legacy_name(table.name)}.",
            )
        newest = max(tables, key=lambda table: table.created)
        for fields in {table.fields for table in tables}:
            validate_field_types(newest.fields, fields)
        self.fields = (*newest.fields, TABLE_SUFFIX_FIELD)
        self._tables = {table.name.removeprefix(prefix): table for table in tables}

    def select_blocks(self, read, evaluate_constant):
        return [
            block
            for table in self._select_tables(read, evaluate_constant).values()
            for block in table.blocks + table.buffered_blocks
        ]

    def scan(self, reads, evaluate_constant):
        leaves = _find_leaves_by_block(self, reads, evaluate_constant)
        tables = {
            suffix: table for read in reads for suffix, table in self._select_tables(read, evaluate_constant).items()
        }
        fields, names = self.fields[:-1], _get_column_names(reads)
        rows = build_wildcard_union(
            fields, {suffix: replace(table, fields=fields).to_relation(names=names) for suffix, table in tables.items()}
        )
        return rows, {
            table.name: _sum_leaf_sizes(table.blocks + table.buffered_blocks, leaves) for table in tables.values()
        }

    def _select_tables(self, read, evaluate_constant):
        condition = read.conditions.get(len(self.fields) - 1)
        return {
            suffix: table
            for suffix, table in self._tables.items()
            if not condition or condition.evaluate(suffix, evaluate_constant)
        }


class SummarySource:
    """The `__TABLES__` meta-table, which is not billed."""

    fields = _SUMMARY_FIELDS

    def __init__(self, tables):
        self._tables = tables

    def scan(self, reads, evaluate_constant):
        names = [field.name for field in self.fields]
        rows = [
            dict(zip(names, _build_summary_row(table, "size_bytes" in _get_column_names(reads)), strict=True))
            for table in self._tables
        ]
        return Relation(self.fields, encode_rows(self.fields, rows)), {}


def _build_summary_row(table, with_size):
    size = table.size if with_size else None  # Measuring every shard is slow.
    return *table.name.rsplit(".", 2), table.created, table.modified, table.row_count, size, 1 + table.is_view


def _get_column_names(reads):
    return {name for read in reads for name in read.columns}


def _find_leaves_by_block(source, reads, evaluate_constant):
    all_leaves, leaves = list(iter_leaf_paths(source.fields)), defaultdict(set)
    for read in reads:
        leaf_names = {
            name for path, name in all_leaves if any(path[:length] in read.paths for length in range(1, len(path) + 1))
        }
        for block in source.select_blocks(read, evaluate_constant):
            leaves[block] |= leaf_names
    return leaves


def _sum_leaf_sizes(blocks, leaves_by_block):
    total = Counter()
    for block in blocks:
        total.update(block.get_leaf_sizes(leaves_by_block[block]))
    return total
