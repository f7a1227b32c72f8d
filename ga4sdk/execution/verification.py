"""Recomputes a date range in staging tables and compares it with the published rows. Nothing is committed.

The dates are read from the export again, and every derived table is recomputed. Where a table needs other dates, such
as a lookback window or the start of a session, it reads their stored rows. The range therefore needs no margin, and
the shards of the other dates need not exist.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from ga4sdk.engines.interface import Engine
from ga4sdk.execution.definition_history import find_dates_before_upgrade
from ga4sdk.execution.plan import RunOptions
from ga4sdk.execution.planner import build_execution_plan
from ga4sdk.execution.retention import RetentionPolicy
from ga4sdk.execution.status import list_dates_between
from ga4sdk.incremental.batch import (
    Batch,
    build_date_filter,
    build_key_filter,
    build_key_hash_column,
    build_select,
    render_partition_date,
)
from ga4sdk.incremental.from_export import group_shared_scans, stage_export_changes
from ga4sdk.incremental.invalidation import expand_dates, find_pending_changes, get_covered_dates
from ga4sdk.incremental.table_plan import TablePlan, get_partition_key
from ga4sdk.sql import lists
from ga4sdk.sql.hashing import hash_id, serialize_values
from ga4sdk.sql.relations import create_unbound_columns
from ga4sdk.sql.types import Array, Expression, Struct
from ga4sdk.state.ledger import PartitionDate
from ga4sdk.state.table_spec import ByKey, ByWindow, Table, TableInput, TableKind
from ga4sdk.state.warehouse_state import WarehouseState

SAMPLE_ROW_COUNT = 10
IDENTIFYING_COLUMN_COUNT = 3
"""The number of leading columns that are assumed to identify a row in a sample."""

# The reasons why a date is not compared, which are the keys of `RebuildVerifier.skipped_dates`.
EXPIRED = "expired"
PENDING = "pending"
OLD_DEFINITION = "old definition"
PAST_RETENTION = "past retention"


@attrs.frozen(kw_only=True)
class Comparison:
    """The differences between a table and its rebuild. A changed row counts as one `missing` and one `unexpected`.

    Attributes:
        table: The name of the table.
        owner: The name of its model.
        rows: The number of published rows that were compared.
        missing: The number of rebuilt rows that the published table lacks.
        unexpected: The number of published rows that the rebuild lacks.
        days: The dates on which the two differ.
        sample: Some of the differing rows. The column `_only` is `published` or `rebuilt`.
    """

    table: str
    owner: str
    rows: int = 0
    missing: int = 0
    unexpected: int = 0
    days: tuple[dt.date, ...] = ()
    sample: tuple[Mapping[str, Any], ...] = ()

    @property
    def differs(self) -> bool:
        """Whether any row is missing or unexpected."""
        return bool(self.missing or self.unexpected)

    def __add__(self, other: Comparison) -> Comparison:
        return attrs.evolve(
            self,
            rows=self.rows + other.rows,
            missing=self.missing + other.missing,
            unexpected=self.unexpected + other.unexpected,
            days=self.days + other.days,
            sample=self.sample or other.sample,
        )


def compare_rows(engine: Engine, table: Table, stored_query: str, rebuilt_query: str) -> Comparison:
    """Compare the rows of `stored_query` and `rebuilt_query` as multisets.

    Rows are compared by a 64-bit hash of all columns, including nested fields and every bit of a float.
    """
    dialect, columns = engine.dialect, table.schema.columns
    signed_rows = " UNION ALL ".join(
        f"SELECT {dialect.quote_identifiers(columns)}, {sign} AS _sign FROM ({query}) AS _rows"
        for sign, query in [(1, stored_query), (-1, rebuilt_query)]
    )
    row_hash = dialect.render(
        hash_id(*(_normalize_column(table, column) for column in create_unbound_columns(columns)))
    )
    hashed_rows = (
        f"SELECT *, {render_partition_date(table)} AS _date, {row_hash} AS _hash FROM ({signed_rows}) AS _signed"
    )
    counts_by_hash = (
        "SELECT _date, _hash, SUM(_sign) AS _surplus, SUM(GREATEST(_sign, 0)) AS _stored"
        f" FROM ({hashed_rows}) AS _hashed GROUP BY _date, _hash"
    )
    counts_by_date = engine.fetch_rows(
        "SELECT _date, SUM(_stored), SUM(GREATEST(-_surplus, 0)), SUM(GREATEST(_surplus, 0))"
        f" FROM ({counts_by_hash}) AS _counts GROUP BY _date"
    )
    row_count, missing_count, unexpected_count = (sum(int(row[index]) for row in counts_by_date) for index in (1, 2, 3))
    return Comparison(
        table=table.name,
        owner=table.model_name,
        rows=row_count,
        missing=missing_count,
        unexpected=unexpected_count,
        days=tuple(sorted(date for date, _, missing, unexpected in counts_by_date if date and (missing or unexpected))),
        sample=_fetch_sample(engine, table, hashed_rows) if missing_count or unexpected_count else (),
    )


def _normalize_column(table: Table, column: Expression) -> Expression:
    """Sort `column` if it is an array of scalars in a private table, which stores sets as unordered arrays."""
    is_set = table.is_private and isinstance(column.type, Array) and not isinstance(column.type.item, Struct)
    return lists.concat_sorted_elements(lists.transform(column, serialize_values)) if is_set else column


def _fetch_sample(engine: Engine, table: Table, hashed_rows: str) -> tuple[Mapping[str, Any], ...]:
    """Fetch some differing rows, sorted by the leading columns so that both versions of a changed row are adjacent."""
    dialect, columns = engine.dialect, table.schema.columns
    sort_columns = dialect.quote_identifiers(
        name for name in list(columns)[:IDENTIFYING_COLUMN_COUNT] if not isinstance(columns[name], Array | Struct)
    )
    counted_rows = f"SELECT *, SUM(_sign) OVER (PARTITION BY _date, _hash) AS _surplus FROM ({hashed_rows}) AS _hashed"
    query = (
        f"SELECT IF(_sign = 1, 'published', 'rebuilt') AS _only, {dialect.quote_identifiers(columns)}"
        f" FROM ({counted_rows}) AS _counted WHERE _surplus * _sign > 0"
        f" ORDER BY {sort_columns or '_date'}, _sign DESC, _hash LIMIT {SAMPLE_ROW_COUNT}"
    )
    return tuple(engine.fetch_arrow(query).to_pylist())


class RebuildVerifier:
    """Compares `tables` with a rebuild of the dates from `options.start` to `options.end`.

    Attributes:
        compared_dates: The published dates that can be compared for at least one public table.
        skipped_dates: The dates that cannot be compared, by reason.
        skipped_tables: For each model that cannot be compared, the reason.
    """

    def __init__(self, engine: Engine, tables: Sequence[Table], state: WarehouseState, options: RunOptions) -> None:
        assert options.start and options.end
        self._engine, self._state, self._retention = engine, state, RetentionPolicy(tables, state)
        self._dates = list_dates_between(options.start, options.end)
        self.compared_dates: set[dt.date] = set()
        self.skipped_dates: dict[str, set[dt.date]] = defaultdict(set)
        self.skipped_tables: dict[str, str] = {}
        next_run = build_execution_plan(tables, state, RunOptions(options.targets))
        self._next_run_plans = {table_plan.name: table_plan for table_plan in next_run.table_plans}
        self._plan = build_execution_plan(tables, state, options)
        self._table_plans: dict[str, TablePlan] = {}
        self._comparable_dates: dict[str, set[dt.date]] = {}
        for table_plan in self._plan.table_plans:
            if table_plan.table.kind != TableKind.VIEW:
                self._add_table(table_plan)

    def compare_tables(self) -> list[Comparison]:
        """Rebuild the range in batches, and return one comparison per table."""
        totals: dict[str, Comparison] = {}
        for dates in self._split_dates():
            try:
                for comparison in self._compare_batch(dates):
                    name = comparison.table
                    totals[name] = totals[name] + comparison if name in totals else comparison
            finally:
                self._engine.end_batch()
        return list(totals.values())

    def _add_table(self, table_plan: TablePlan) -> None:
        """Record which dates of the table can be compared, or why the table is skipped."""
        table = table_plan.table
        if reason := self._get_skip_reason(table_plan):
            self.skipped_tables.setdefault(table.model_name, reason)
            return
        self._table_plans[table.name] = table_plan
        self._comparable_dates[table.name] = dates = set(self._dates)
        published_dates = get_covered_dates(table, lambda source: self._state.ledger.get_dates(source.name))
        exclusions = [*self._find_unreadable_dates(table), *self._find_outdated_dates(table_plan, published_dates)]
        for reason, excluded_dates in exclusions:
            self.skipped_dates[reason] |= excluded_dates & dates
            dates -= excluded_dates
        if not table.is_private:
            self.compared_dates |= dates & published_dates

    def _get_skip_reason(self, table_plan: TablePlan) -> str | None:
        table = table_plan.table
        if table_plan.action != "update":
            return f"{'; '.join(table_plan.reasons) or 'it is not published'}; publish first"
        public_ancestors = (source for source in table.ancestors.values() if not source.is_private)
        if any(self._retention.get_first_date(source) > dt.date.min for source in public_ancestors):
            return "an input has partition_expiration_days"
        has_pending_changes = (
            table.kind != TableKind.EXPORT
            and not find_pending_changes(table, self._state, lambda source: source.name).is_empty
        )
        has_skipped_input = any(source.name not in self._table_plans for source in table.input_tables)
        return "an input changed; publish first" if has_pending_changes or has_skipped_input else None

    def _find_unreadable_dates(self, table: Table) -> Iterator[tuple[str, set[dt.date]]]:
        """Yield, with a reason, the dates whose current shards are not those that were published."""
        for root in table.root_tables:
            next_run_plan = self._next_run_plans[root.name]
            available = set(map(get_partition_key, self._state.list_shard_selections(root)))
            expired = self._state.ledger.get_partitions(root.name).keys() - available
            yield EXPIRED, {date for _, date in (*expired, *next_run_plan.skip_reasons) if date}
            yield PENDING, set(next_run_plan.dates)

    def _find_outdated_dates(
        self, table_plan: TablePlan, published_dates: set[dt.date]
    ) -> Iterator[tuple[str, set[dt.date]]]:
        """Yield, with a reason, the dates that have an earlier definition or are past the retention period."""
        tables = (*table_plan.table.ancestors.values(), table_plan.table)
        for change in table_plan.table_state.definition_changes:
            yield OLD_DEFINITION, {date for date in published_dates if date.isoformat() < change["from"]}
        for table in tables:
            for dates in find_dates_before_upgrade(self._next_run_plans[table.name], self._state.ledger).values():
                yield OLD_DEFINITION, dates
        first_date = max(map(self._retention.get_first_date, tables))
        yield PAST_RETENTION, {date for date in published_dates if date <= first_date}

    def _split_dates(self) -> list[set[dt.date]]:
        """Split the date range where `publish` would start a new batch."""
        start_dates = {batch[0] for batch in self._plan.batches[1:]}
        batches: list[set[dt.date]] = [set()]
        for date in self._dates:
            if date in start_dates:
                batches.append(set())
            batches[-1].add(date)
        return batches

    def _compare_batch(self, batch_dates: set[dt.date]) -> Iterator[Comparison]:
        batch = Batch(self._engine, self._state, self._table_plans)
        load_plans = [
            _restrict_loads(table_plan, self._comparable_dates[name] & batch_dates)
            for name, table_plan in self._table_plans.items()
        ]
        for shared_scan in group_shared_scans(load_plans, batch_dates, self._state):
            stage_export_changes(batch, shared_scan)
        is_last_batch = self._dates[-1] in batch_dates
        for name, table_plan in self._table_plans.items():
            table = table_plan.table
            dates: set[PartitionDate] = {*(self._comparable_dates[name] & batch_dates)}
            if not table.schema.is_partitioned:
                dates = {None} if is_last_batch and self.compared_dates else set()
            if not dates:
                continue
            if table.kind != TableKind.EXPORT:
                _stage_rebuild(batch, table, dates)
            rebuilt_query = batch.changes[name].insert_query if name in batch.changes else None
            stored_query = batch.select_stored_rows(table, build_date_filter(batch.dialect, table, dates))
            empty_query = batch.dialect.build_empty_query(table.schema.columns)
            yield compare_rows(self._engine, table, stored_query, rebuilt_query or empty_query)


def _restrict_loads(table_plan: TablePlan, dates: set[dt.date]) -> TablePlan:
    loads = tuple(load for load in table_plan.loads if load.selection.date in dates)
    return TablePlan(table=table_plan.table, action=table_plan.action, table_state=table_plan.table_state, loads=loads)


def _stage_rebuild(batch: Batch, table: Table, dates: set[PartitionDate]) -> None:
    """Recompute `dates` of the derived `table`, and add the staged rows to `batch` as its change."""
    if isinstance(table.strategy, ByWindow):
        dates = dates & get_covered_dates(table, batch.get_dates)
    subqueries = {
        table_input.placeholder: _render_input(batch, table, table_input, dates) for table_input in table.inputs
    }
    query = batch.render_query(table, subqueries)
    query = build_select(batch.dialect, table, f"({query})", build_date_filter(batch.dialect, table, dates))
    partition_states = {("", date): "" for date in dates}
    batch.changes[table.name] = batch.build_partition_change(table, partition_states, batch.stage_rows(table, query))


def _render_input(batch: Batch, table: Table, table_input: TableInput, dates: set[PartitionDate]) -> str:
    """Return the subquery of the rows of `table_input` that are needed to recompute `dates` of `table`."""
    source = table_input.source
    if not isinstance(source, Table):
        return batch.render_input(table, table_input)
    if isinstance(table.strategy, ByWindow) and source.schema.is_partitioned:
        return f"({batch.select_pending_rows(source, expand_dates(dates, table_input.back, table_input.ahead))})"
    subquery = f"({batch.select_pending_rows(source, batch.get_input_dates(table, table_input))})"
    if isinstance(table.strategy, ByKey) and table.strategy.near and table_input.key and table.schema.is_partitioned:
        # Each row of such a table has the date of one of its key's input rows, so other keys have no rows on `dates`.
        key_table = f"({_select_input_keys(batch, table, dates)}) AS _keys"
        return (
            f"(SELECT * FROM {subquery} AS _rows WHERE {build_key_filter(batch.dialect, table_input.key, key_table)})"
        )
    return subquery


def _select_input_keys(batch: Batch, table: Table, dates: set[PartitionDate]) -> str:
    """Return a query of the keys that occur on `dates` in the keyed inputs of `table`."""
    return " UNION ALL ".join(
        f"SELECT {build_key_hash_column(batch.dialect, table_input.key)}"
        f" FROM ({batch.select_pending_rows(table_input.source, dates)}) AS _input"
        for table_input in table.inputs
        if table_input.key and isinstance(table_input.source, Table)
    )
