"""Builds the change of a `ByKey` table.

The keys of the inserted and deleted rows of the changed input partitions are staged. A scan of only the key columns
then finds the dates on which those keys occur, and only those dates are read in full.

With `ByKey(near=...)` that scan is pruned too. Each key has a bucket, the day number of its `near` time modulo
`_BUCKET_COUNT`, and the ledger stores a bitmap of the buckets that occur on each input date.
"""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from ga4sdk.errors import DefinitionError
from ga4sdk.incremental.batch import (
    Batch,
    TableChange,
    build_date_filter,
    build_key_filter,
    build_key_hash_column,
    render_partition_date,
)
from ga4sdk.incremental.invalidation import PendingChanges
from ga4sdk.sql.functions import coalesce
from ga4sdk.sql.types import INTEGER
from ga4sdk.state.ledger import EntryKind, PartitionDate
from ga4sdk.state.table_spec import ByKey, Table, TableInput

_BUCKET_COUNT = 1024
"""The number of bits in a key bitmap. Stored bitmaps depend on this value."""
_SECONDS_PER_DAY = 86_400


def build_key_change(batch: Batch, table: Table, pending_changes: PendingChanges) -> TableChange | None:
    """Return the change that recomputes the changed keys of `table`, or all keys if those cannot be determined."""
    builder = _KeyChangeBuilder(batch, table)
    changed_names = {
        source.name
        for source in table.input_tables
        if batch.get_changed_dates(source) or pending_changes.dates.get(source.name)
    }
    if (
        pending_changes.needs_full_refresh
        or pending_changes.has_replaced_rows
        or any(table_input.source.name in changed_names for table_input in table.inputs if not table_input.key)
        or (batch.get_change_from(table) and not table.schema.is_partitioned)
    ):
        return builder.recompute_all_keys()
    return builder.recompute_changed_keys(pending_changes)


class _KeyChangeBuilder:
    def __init__(self, batch: Batch, table: Table) -> None:
        assert isinstance(table.strategy, ByKey)
        self.batch, self.table, self.near_column = batch, table, table.strategy.near
        self.dialect, self.engine = batch.dialect, batch.engine
        self.keyed_inputs = {
            table_input: table_input.source
            for table_input in table.inputs
            if table_input.key and isinstance(table_input.source, Table)
        }

    def recompute_all_keys(self) -> TableChange | None:
        batch, table = self.batch, self.table
        input_dates = {table_input: batch.get_input_dates(table, table_input) for table_input in self.keyed_inputs}
        subqueries = {
            table_input.placeholder: batch.render_input(table, table_input, input_dates.get(table_input))
            for table_input in table.inputs
        }
        if self.near_column:
            bucket_queries = (
                f"SELECT {self._render_bucket_columns()} FROM {subqueries[table_input.placeholder]} AS _rows"
                for table_input in self.keyed_inputs
            )
            self._update_key_bitmaps(f"({' UNION ALL '.join(bucket_queries)})")
        insert_query, new_dates = self._stage_result(subqueries)
        dates = new_dates | batch.get_stored_dates(table)
        if not dates:
            return None
        return batch.build_partition_change(table, {("", date): "" for date in dates}, insert_query)

    def recompute_changed_keys(self, pending_changes: PendingChanges) -> TableChange | None:
        batch, table = self.batch, self.table
        key_queries = [
            query
            for table_input in self.keyed_inputs
            for query in self._select_changed_keys(table_input, pending_changes)
        ]
        if not key_queries:
            return None
        key_table = self.engine.stage_query(f"SELECT DISTINCT * FROM ({' UNION ALL '.join(key_queries)}) AS _changed")
        candidate_dates = self._update_key_bitmaps(key_table) if self.near_column else None
        old_dates, input_dates = self._find_key_dates(key_table, candidate_dates)
        if not old_dates and not any(input_dates.values()):
            return None
        subqueries = {
            table_input.placeholder: batch.render_input(table, table_input)
            for table_input in table.inputs
            if not table_input.key
        }
        for table_input, dates in input_dates.items():
            subquery = batch.render_input(table, table_input, dates)
            input_filter = build_key_filter(self.dialect, table_input.key, key_table)
            subqueries[table_input.placeholder] = f"(SELECT * FROM {subquery} AS _rows WHERE {input_filter})"
        insert_query, new_dates = self._stage_result(subqueries)
        if not old_dates and not new_dates:
            return None
        date_filter = build_date_filter(self.dialect, table, old_dates)
        key_filter = build_key_filter(self.dialect, table.key, key_table)
        return TableChange(
            partition_states={("", date): "" for date in old_dates | new_dates},
            insert_query=insert_query if new_dates else None,
            delete_condition=f"{date_filter} AND {key_filter}" if old_dates else None,
        )

    def _select_changed_keys(self, table_input: TableInput, pending_changes: PendingChanges) -> list[str]:
        """Return queries of the keys in the rows of `table_input` that the table has not processed."""
        batch, source = self.batch, self.keyed_inputs[table_input]
        change_from = batch.get_change_from(self.table)
        source_dates = batch.get_dates(source)
        redefined_dates = {date for date in source_dates if change_from and (date is None or date >= change_from)}
        # Only an aggregate table skips the other side of the checkpoint. A date that was just checkpointed may have
        # lost a key that the aggregate table never contained, and the table that reads both must still recompute it.
        if self.table.merge_query is not None:
            source_dates = batch.get_input_dates(self.table, table_input)
        queries = []
        if pending_dates := (pending_changes.dates.get(source.name, frozenset()) | redefined_dates) & source_dates:
            queries.append(batch.select_pending_rows(source, pending_dates))
        if changed_dates := batch.get_changed_dates(source) & source_dates:
            queries += batch.select_changed_rows(source, changed_dates)
        columns = build_key_hash_column(self.dialect, table_input.key)
        if self.near_column:
            columns += f", {self._render_bucket_columns()}"
        return [f"SELECT {columns} FROM ({query}) AS _rows" for query in queries]

    def _update_key_bitmaps(self, source: str) -> set[PartitionDate]:
        """Add the buckets of the rows in `source` to the bitmaps, and return the dates that have one of them."""
        entries = self.batch.ledger.get_entries(self.batch.get_target_name(self.table), EntryKind.KEY_BITMAP)
        stored_bitmaps = {date: int(entry.state, 16) for (_, date), entry in entries.items()}
        new_bitmaps: dict[PartitionDate, int] = defaultdict(int)
        changed_buckets = 0
        for date, bucket in self.engine.fetch_rows(f"SELECT DISTINCT date, _bucket FROM {source} AS _buckets"):
            new_bitmaps[date] |= 1 << bucket
            changed_buckets |= 1 << bucket
        for date, bitmap in new_bitmaps.items():
            stored_bitmap = stored_bitmaps.get(date, 0)
            if bitmap & ~stored_bitmap:
                self.batch.extra_entries.append(
                    (self.table, EntryKind.KEY_BITMAP, ("", date), f"{bitmap | stored_bitmap:x}")
                )
        return {*new_bitmaps, *(date for date, bitmap in stored_bitmaps.items() if bitmap & changed_buckets)}

    def _find_key_dates(
        self, key_table: str, candidate_dates: set[PartitionDate] | None
    ) -> tuple[set[PartitionDate], dict[TableInput, set[PartitionDate]]]:
        """Return the dates on which the keys in `key_table` occur: in the table itself, and in each keyed input."""
        scans = [
            (source, table_input.key, self.batch.get_input_dates(self.table, table_input))
            for table_input, source in self.keyed_inputs.items()
        ]
        scans.append((self.table, self.table.key, self.batch.get_dates(self.table)))
        queries = []
        for index, (table, key, dates) in enumerate(scans):
            if candidate_dates is not None and table.schema.is_partitioned:
                dates = candidate_dates
            queries.append(
                f"SELECT DISTINCT {index}, {render_partition_date(table)}"
                f" FROM ({self.batch.select_pending_rows(table, dates)}) AS _rows"
                f" WHERE {build_key_filter(self.dialect, key, key_table)}"
            )
        dates_by_scan: list[set[PartitionDate]] = [set() for _ in scans]
        for index, date in self.engine.fetch_rows(" UNION ALL ".join(queries)):
            dates_by_scan[index].add(date)
        *input_dates, table_dates = dates_by_scan
        return table_dates, dict(zip(self.keyed_inputs, input_dates, strict=True))

    def _stage_result(self, subqueries: Mapping[str, str]) -> tuple[str, set[PartitionDate]]:
        """Stage the table's query over `subqueries`, and return a query of the result and the result's dates."""
        query = self.batch.stage_rows(self.table, self.batch.render_query(self.table, subqueries))
        if not self.table.schema.is_partitioned:
            return query, {None}
        dates = {date for (date,) in self.engine.fetch_rows(f"SELECT DISTINCT date FROM ({query}) AS _rows")}
        if None in dates:
            raise DefinitionError(
                f"{self.table.model_name} has rows whose `date` is NULL, but `date` is its partition column."
                " Give every row a date, or rename the column."
            )
        return query, dates

    def _render_bucket_columns(self) -> str:
        near_seconds = coalesce(sa.column(self.near_column or "", INTEGER), 0)
        bucket = sa.func.abs(near_seconds // _SECONDS_PER_DAY, type_=INTEGER) % _BUCKET_COUNT
        return f"date, {self.dialect.render(bucket)} AS _bucket"
