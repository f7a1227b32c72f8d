"""Builds the change of a `ByWindow` table, which replaces its stale partitions, and of a `Full` table.

`invalidation` determines the stale dates. `ByWindow(key=...)` then restricts the write to the changed keys. Without
that, one recurring session id would rewrite its whole partition and every partition within the lookback after it.
"""

from collections.abc import Sequence

import attrs
import sqlalchemy as sa

from ga4sdk.incremental.batch import (
    Batch,
    TableChange,
    build_date_filter,
    build_key_filter,
    build_key_hash_column,
    build_select,
)
from ga4sdk.incremental.invalidation import (
    EXTERNAL_DATES_KEY,
    PendingChanges,
    expand_dates,
    find_invalidated_dates,
    get_covered_dates,
)
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.hashing import sum_row_hashes
from ga4sdk.sql.types import Expression
from ga4sdk.state.ledger import UNPARTITIONED_KEY, EntryKind, PartitionDate, PartitionKey
from ga4sdk.state.table_spec import ByWindow, Table, TableInput


@attrs.frozen
class KeyFilter:
    """Restricts the write on `dates` to the rows whose key is in the staged `key_table`."""

    dates: frozenset[PartitionDate]
    key_table: str

    def build_condition(self, dialect: Dialect, key: Sequence[Expression]) -> str:
        """Return a condition that selects, from the rows of the stale dates, those that are replaced."""
        date_filter = dialect.build_date_filter(filter(None, self.dates))
        return f"(NOT {date_filter} OR {build_key_filter(dialect, key, self.key_table)})"


def build_full_refresh_change(batch: Batch, table: Table) -> TableChange:
    """Return the change that replaces all rows of `table`."""
    subqueries = {table_input.placeholder: batch.render_input(table, table_input) for table_input in table.inputs}
    query = batch.stage_if_precomputed(table, batch.render_query(table, subqueries))
    return batch.build_partition_change(table, {UNPARTITIONED_KEY: ""}, query)


def build_window_change(batch: Batch, table: Table, pending_changes: PendingChanges) -> TableChange | None:
    """Return the change that recomputes the stale partitions of `table`, or None if no row changes."""
    stale_dates = _find_stale_dates(batch, table, pending_changes) | _find_external_dates(batch, table, pending_changes)
    dates, key_filter = _restrict_to_changed_keys(batch, table, pending_changes, stale_dates)
    if not dates:
        return None
    subqueries = {
        table_input.placeholder: _render_window_input(batch, table, table_input, dates, key_filter)
        for table_input in table.inputs
    }
    query = _filter_rows(batch, table, batch.render_query(table, subqueries), dates, key_filter)
    query = batch.stage_if_precomputed(table, query)
    if table.skips_unchanged:
        digests = _find_changed_digests(batch, table, query, dates)
        if not digests:
            return None
        changed_rows = _filter_rows(batch, table, query, {date for _, date in digests})
        return batch.build_partition_change(table, digests, changed_rows)
    change = batch.build_partition_change(table, {("", date): "" for date in sorted(filter(None, dates))}, query)
    if key_filter is None:
        return change
    return attrs.evolve(
        change,
        delete_condition=f"{change.delete_condition} AND {key_filter.build_condition(batch.dialect, table.key)}",
        replaced_dates=change.replaced_dates - key_filter.dates,
    )


def _find_stale_dates(batch: Batch, table: Table, pending_changes: PendingChanges) -> set[PartitionDate]:
    """Return the dates of `table` that are invalidated by an input, redefined, or not written yet."""
    covered_dates = get_covered_dates(table, batch.get_dates)
    if pending_changes.needs_full_refresh:
        return {*covered_dates}
    change_from = batch.get_change_from(table)
    # All partitions of an input that a `change_from` run adds are new, but they must not invalidate earlier dates.
    changed_dates = {
        source.name: batch.get_changed_dates(source) | pending_changes.dates[source.name]
        for source in table.input_tables
        if not (change_from and batch.table_plans[source.name].is_new)
    }
    invalidated_dates = find_invalidated_dates(table.inputs, changed_dates, covered_dates)
    redefined_dates = {date for date in covered_dates if change_from and date >= change_from}
    return {*invalidated_dates, *redefined_dates, *(covered_dates - batch.get_stored_dates(table))}


def _find_external_dates(batch: Batch, table: Table, pending_changes: PendingChanges) -> set[PartitionDate]:
    """Return the unwritten dates on which the query has rows although its partitioned inputs have none."""
    has_changed_input = any(
        batch.get_changed_dates(source) or pending_changes.dates.get(source.name)
        for source in table.input_tables
        if not source.schema.is_partitioned
    )
    is_stale = (
        pending_changes.needs_full_refresh
        or pending_changes.lacks_external_dates
        or has_changed_input
        or batch.get_change_from(table)
    )
    if not (table.has_external_dates and is_stale):
        return set()

    def render_input(table_input: TableInput) -> str:
        if isinstance(table_input.source, Table) and table_input.source.schema.is_partitioned:
            return f"({batch.dialect.build_empty_query(table_input.source.schema.columns)})"
        return batch.render_input(table, table_input)

    query = batch.render_query(
        table, {table_input.placeholder: render_input(table_input) for table_input in table.inputs}
    )
    rows = batch.engine.fetch_rows(f"SELECT DISTINCT date FROM ({query}) AS _rows WHERE date IS NOT NULL")
    batch.extra_entries.append((table, EntryKind.WATERMARK, EXTERNAL_DATES_KEY, ""))
    return {date for (date,) in rows} - batch.get_stored_dates(table)


def _restrict_to_changed_keys(
    batch: Batch, table: Table, pending_changes: PendingChanges, stale_dates: set[PartitionDate]
) -> tuple[set[PartitionDate], KeyFilter | None]:
    """Return the `stale_dates` that need a write, and a filter for those on which only some keys do."""
    # After a `change_from` run, a partial write could leave rows of two definitions in one partition.
    has_definition_changes = batch.table_plans[table.name].table_state.definition_changes
    if not table.key or table.skips_unchanged or not pending_changes.is_empty or has_definition_changes:
        return stale_dates, None
    changed_inputs = {
        table_input: table_input.source
        for table_input in table.inputs
        if isinstance(table_input.source, Table) and table_input.source.name in batch.changes
    }
    partial_dates = stale_dates & batch.get_stored_dates(table)
    directly_changed_dates: set[PartitionDate] = set()
    for table_input, source in changed_inputs.items():
        partial_dates -= _find_fully_invalidated_dates(batch, table_input, source, stale_dates)
        if table_input.is_same_date_keyed:
            directly_changed_dates |= batch.get_changed_dates(source)
    # If deleting some rows is billed for the whole partition, replacing the partition is cheaper.
    can_write_partially = not batch.engine.capabilities.bills_by_bytes
    if not can_write_partially:
        partial_dates -= directly_changed_dates
    key_queries = [
        query
        for table_input, source in changed_inputs.items()
        for query in _select_changed_keys(batch, table_input, source, partial_dates)
    ]
    if not key_queries:
        return stale_dates, None
    key_table = batch.engine.stage_query(" UNION ALL ".join(dict.fromkeys(key_queries)))
    unaffected_dates = _find_dates_without_keys(batch, table, partial_dates - directly_changed_dates, key_table)
    partial_dates -= unaffected_dates
    key_filter = KeyFilter(frozenset(partial_dates), key_table) if can_write_partially and partial_dates else None
    return stale_dates - unaffected_dates, key_filter


def _find_fully_invalidated_dates(
    batch: Batch, table_input: TableInput, source: Table, stale_dates: set[PartitionDate]
) -> set[PartitionDate]:
    """Return the dates on which the change of `source` affects all keys, or keys that are unknown before the commit."""
    change = batch.changes[source.name]
    if not source.schema.is_partitioned:
        return stale_dates
    if not table_input.key or not batch.is_precomputed(source):
        return {*expand_dates(change.dates, back=table_input.ahead, ahead=table_input.back)}
    return {*change.replaced_dates} if table_input.is_same_date_keyed else set()


def _select_changed_keys(batch: Batch, table_input: TableInput, source: Table, dates: set[PartitionDate]) -> list[str]:
    """Return queries of the keys whose rows in `source` change within the windows of `dates`."""
    source_dates = batch.get_changed_dates(source) & expand_dates(dates, table_input.back, table_input.ahead)
    queries = batch.select_changed_rows(source, source_dates) if source_dates else []
    if not queries:
        return []
    key_column = build_key_hash_column(batch.dialect, table_input.key)
    if not source.skips_unchanged:
        return [f"SELECT {key_column} FROM ({query}) AS _rows" for query in queries]
    # A key whose deleted and inserted rows have the same checksum is unchanged.
    checksums = " UNION ALL ".join(
        f"SELECT {key_column}, {_render_checksum(batch, source)} AS _sum FROM ({query}) AS _rows GROUP BY 1"
        for query in queries
    )
    return [f"SELECT _key FROM ({checksums}) AS _checksums GROUP BY _key, _sum HAVING COUNT(*) = 1"]


def _find_dates_without_keys(
    batch: Batch, table: Table, dates: set[PartitionDate], key_table: str
) -> set[PartitionDate]:
    """With `same_days=True`, return the `dates` on which no same-date input has a key in `key_table`."""
    sources = {
        table_input: table_input.source
        for table_input in table.inputs
        if table_input.is_same_date_keyed and isinstance(table_input.source, Table)
    }
    if not (dates and sources and isinstance(table.strategy, ByWindow) and table.strategy.same_days):
        return set()
    # These inputs are unchanged on `dates`, so there are no deleted rows to check.
    queries = (
        f"SELECT date FROM ({batch.select_pending_rows(source, dates)}) AS _rows"
        f" WHERE {build_key_filter(batch.dialect, table_input.key, key_table)}"
        for table_input, source in sources.items()
    )
    rows = batch.engine.fetch_rows(f"SELECT DISTINCT date FROM ({' UNION ALL '.join(queries)}) AS _matches")
    return dates - {date for (date,) in rows}


def _render_window_input(
    batch: Batch, table: Table, table_input: TableInput, dates: set[PartitionDate], key_filter: KeyFilter | None
) -> str:
    """Return the subquery of the rows of `table_input` that are needed to compute `dates`."""
    subquery = batch.render_input(table, table_input, expand_dates(dates, table_input.back, table_input.ahead))
    if key_filter and table_input.is_same_date_keyed:
        return f"(SELECT * FROM {subquery} AS _rows WHERE {key_filter.build_condition(batch.dialect, table_input.key)})"
    return subquery


def _filter_rows(
    batch: Batch, table: Table, query: str, dates: set[PartitionDate], key_filter: KeyFilter | None = None
) -> str:
    condition = build_date_filter(batch.dialect, table, dates)
    if key_filter:
        condition += f" AND {key_filter.build_condition(batch.dialect, table.key)}"
    return build_select(batch.dialect, table, f"({query})", condition)


def _find_changed_digests(batch: Batch, table: Table, query: str, dates: set[PartitionDate]) -> dict[PartitionKey, str]:
    """Return the digest of each of `dates` whose rows in `query` differ from the stored partition."""
    rows = batch.engine.fetch_rows(
        f"SELECT date, COUNT(*), {_render_checksum(batch, table)} FROM ({query}) AS _rows GROUP BY date"
    )
    digests = {date: f"{row_count}:{checksum}" for date, row_count, checksum in rows}
    partitions = batch.ledger.get_partitions(batch.get_target_name(table))
    stored_digests = {date: entry.state for (_, date), entry in partitions.items()}
    return {
        ("", date): digests.get(date, "")
        for date in sorted(filter(None, dates))
        if stored_digests.get(date) != digests.get(date, "")
    }


def _render_checksum(batch: Batch, table: Table) -> str:
    return batch.dialect.render(sum_row_hashes(*map(sa.column, table.schema.columns)))
