"""Executes an `ExecutionPlan`, with one transaction per batch.

For each batch, `Executor._execute_batch` does the following:

1. It stages one scan of the batch's shards, and builds each table's `TableChange` in dependency order. This step
   writes no changed row to a published table.
2. `Executor._commit_batch` commits the batch. The deletes, the inserts, the blocking assertions and the ledger
   entries that describe them succeed or fail together.

After the last batch, `_finalize_run` swaps in the shadow tables, creates the views, drops unused private tables and
runs the users' `after` SQL.

Every commit goes through `LedgerWriter.commit`, the only caller of `Engine.commit`. The transactions themselves are
implemented in `DuckDBEngine.commit` (engines/duckdb/engine.py) and `Committer.commit` (engines/bigquery/commit.py).
"""

import datetime as dt
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import attrs

from ga4sdk.engines.interface import (
    LEDGER_TABLE,
    PRIVATE_PREFIX,
    AlterTable,
    BlockingAssertion,
    Commit,
    CreateTable,
    CreateView,
    DdlOperation,
    DropTable,
    Engine,
    RowCounts,
    SwapTable,
    TableWrite,
)
from ga4sdk.errors import RefusedError
from ga4sdk.execution.plan import ExecutionPlan
from ga4sdk.execution.published_tables import build_assertion_query, build_published_input, build_published_query
from ga4sdk.incremental.batch import Batch
from ga4sdk.incremental.by_key import build_key_change
from ga4sdk.incremental.by_partition import build_full_refresh_change, build_window_change
from ga4sdk.incremental.fold import build_fold_change
from ga4sdk.incremental.from_export import EventCounts, group_shared_scans, stage_export_changes
from ga4sdk.incremental.invalidation import find_pending_changes, serialize_input_versions
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.sql.constructs import RawSql
from ga4sdk.state.ledger import (
    LEDGER_SCHEMA,
    NO_TABLE,
    UNPARTITIONED_KEY,
    EntryKind,
    Ledger,
    build_ledger_writes,
    build_swap_writes,
    build_version_row,
)
from ga4sdk.state.table_spec import ByKey, ByWindow, Full, View
from ga4sdk.state.warehouse_state import WarehouseState

_UNFINISHED_SWAP_LABEL = "an unfinished swap"
"""The stored fingerprint label that invalidates a table's state while its shadow table is swapped in."""
_SCRUBBING_LABEL = "scrub_query_parameters"
"""The fingerprint label of the setting that removes personal data from URLs."""


@attrs.frozen
class Progress:
    """The argument of the `progress` callback, which is called before each batch and at the end of the run.

    Attributes:
        days_done: The number of export dates that are committed.
        days_total: The number of export dates that the run reads.
        days: The dates of the next batch. Empty at the end of the run.
    """

    days_done: int
    days_total: int
    days: tuple[dt.date, ...]


@attrs.define
class RunStatistics:
    """The counters of a run. The dictionaries are keyed by table name."""

    rows_read: int = 0
    event_counts: dict[str, EventCounts] = attrs.field(factory=lambda: defaultdict(EventCounts))
    row_counts: dict[str, RowCounts] = attrs.field(factory=lambda: defaultdict(RowCounts))
    written_dates: dict[str, set[dt.date]] = attrs.field(factory=lambda: defaultdict(set))


class Executor:
    """Executes one `plan`, which must have been built from `state`."""

    def __init__(self, engine: Engine, state: WarehouseState, plan: ExecutionPlan) -> None:
        self._engine, self._state, self._ledger, self._plan = engine, state, state.ledger, plan
        self._table_plans = {
            table_plan.name: table_plan
            for table_plan in plan.table_plans
            if not isinstance(table_plan.table.strategy, View)
        }
        self._writer = LedgerWriter(engine, state)
        self._statistics = RunStatistics()

    def execute_plan(self, progress: Callable[[Progress], None]) -> RunStatistics:
        """Commit each batch and finalize the run, calling `progress` before each batch and at the end.

        Raises:
            RefusedError: The plan has blockers. Nothing is written.
        """
        if self._plan.blockers:
            raise RefusedError("Nothing was published.\n" + "\n".join(self._plan.blockers))
        stale_tables = [table_plan.table for table_plan in self._plan.table_plans if table_plan.is_stale]
        self._writer.execute_statements(statement for table in stale_tables for statement in table.before_sql)
        self._update_file_metadata()
        completed_count, total_count = 0, len(self._plan.dates)
        for dates in self._plan.batches:
            progress(Progress(completed_count, total_count, dates))
            try:
                self._execute_batch(dates)
            finally:
                self._engine.end_batch()
            completed_count += len(dates)
        _finalize_run(self._writer, self._plan, list(self._table_plans.values()))
        progress(Progress(completed_count, total_count, ()))
        return self._statistics

    def _execute_batch(self, dates: Sequence[dt.date]) -> None:
        """Build the change of every table for the export's `dates`, and commit them."""
        version = self._ledger.version + 1
        table_plans = list(self._table_plans.values())
        ddl_operations = self._writer.prepare_tables(table_plans)
        batch = Batch(self._engine, self._state, self._table_plans)
        for shared_scan in group_shared_scans(table_plans, set(dates), self._state):
            event_count, counts_by_table = stage_export_changes(batch, shared_scan)
            self._statistics.rows_read += event_count
            for name, counts in counts_by_table.items():
                self._statistics.event_counts[name] += counts
        for table_plan in table_plans:
            if isinstance(table_plan.table.strategy, ByWindow | ByKey | Full):
                self._add_derived_change(batch, table_plan)
        self._commit_batch(batch, ddl_operations, version)
        self._table_plans = {table_plan.name: _plan_next_batch(table_plan) for table_plan in table_plans}

    def _commit_batch(self, batch: Batch, ddl_operations: list[DdlOperation], version: int) -> None:
        """Commit the changes of `batch` together with their ledger entries, which get `version`.

        This is one transaction, unless more than `tables_per_commit` tables change. The tables are then committed in
        groups, in dependency order, and each group's transaction contains only its own ledger entries.
        """
        changed_plans = [table_plan for table_plan in self._table_plans.values() if table_plan.name in batch.changes]
        # Build the SQL first, because it depends on the ledger's partitions before this batch.
        operations = {table_plan.target_name: self._build_operations(batch, table_plan) for table_plan in changed_plans}
        self._put_ledger_entries(batch, changed_plans, version)
        target_names = tuple(table_plan.target_name for table_plan in self._table_plans.values())
        group_size = self._engine.capabilities.tables_per_commit
        groups = [target_names]
        if len(operations) > group_size:
            groups = list(itertools.batched(target_names, group_size, strict=False))
        for index, group in enumerate(groups):
            row_counts = self._writer.commit(
                ddl_operations if index == 0 else [],
                [operation for name in group for operation in operations.get(name, ())],
                deferred_tables=[name for later_group in groups[index + 1 :] for name in later_group],
            )
            for table_plan in changed_plans:
                self._statistics.row_counts[table_plan.name] += row_counts.get(table_plan.target_name, RowCounts())
        for table_plan in changed_plans:
            self._statistics.written_dates[table_plan.name].update(filter(None, batch.changes[table_plan.name].dates))

    def _add_derived_change(self, batch: Batch, table_plan: TablePlan) -> None:
        """Add the change that the table's strategy builds, and its new watermark, to `batch`."""
        table = table_plan.table
        pending_changes = find_pending_changes(table, self._state, batch.get_target_name, table_plan=table_plan)
        is_stale = (
            batch.get_change_from(table) is not None
            or not pending_changes.is_empty
            or any(source.name in batch.changes for source in table.input_tables)
        )
        if isinstance(table.strategy, ByWindow):
            change = build_window_change(batch, table, pending_changes)
        elif not is_stale:
            change = None
        elif isinstance(table.strategy, Full):
            change = build_full_refresh_change(batch, table)
        elif table.merge_query is not None:
            change = build_fold_change(batch, table, pending_changes)
        else:
            change = build_key_change(batch, table, pending_changes)
        if change:
            batch.changes[table.name] = change
        if is_stale:
            input_versions = serialize_input_versions(table, self._state, batch.get_target_name)
            batch.extra_entries.append((table, EntryKind.WATERMARK, UNPARTITIONED_KEY, input_versions))

    def _build_operations(self, batch: Batch, table_plan: TablePlan) -> list[TableWrite | BlockingAssertion]:
        """Return the table's write, followed by its blocking assertions over the written partitions."""
        table, change = table_plan.table, batch.changes[table_plan.name]
        operations: list[TableWrite | BlockingAssertion] = [
            TableWrite(
                table_plan.target_name, change.delete_condition, tuple(table.schema.columns), change.insert_query
            )
        ]
        for assertion in table.assertions:
            if not assertion.blocking:
                continue
            subqueries = {
                table_input.placeholder: batch.render_assertion_input(table_input) for table_input in assertion.inputs
            }
            written_rows = batch.select_written_rows(table, change.dates)
            query = build_assertion_query(
                self._engine, table, assertion, written_rows, subqueries, batch.get_target_name
            )
            message = f"The blocking assertion {assertion.name!r} failed on {table.model_name}."
            if assertion.description:
                message += f" Expected: {assertion.description}"
            operations.append(BlockingAssertion(message, query))
        return operations

    def _put_ledger_entries(self, batch: Batch, changed_plans: Iterable[TablePlan], version: int) -> None:
        """Add the entries of `batch` to the in-memory ledger, for the commit that follows."""
        for table_plan in changed_plans:
            for key, state in batch.changes[table_plan.name].partition_states.items():
                self._ledger.put_entry(table_plan.target_name, EntryKind.PARTITION, state, key, version=version)
            if table_plan.table.after_sql:
                self._ledger.put_entry(table_plan.target_name, EntryKind.AFTER_SQL_PENDING, version=version)
        for table, kind, key, state in batch.extra_entries:
            self._ledger.put_entry(batch.get_target_name(table), kind, state, key, version=version)

    def _update_file_metadata(self) -> None:
        """Replace the ledger's cached file metadata with that of this run's listing, for the next commit."""
        stored_metadata = self._ledger.get_file_metadata()
        for path in stored_metadata.keys() - self._state.file_metadata.keys():
            self._ledger.remove_entry(NO_TABLE, EntryKind.FILE_METADATA, (path, None))
        for path, metadata in self._state.file_metadata.items():
            if stored_metadata.get(path) != metadata:
                self._ledger.put_entry(NO_TABLE, EntryKind.FILE_METADATA, metadata, (path, None), version=0)


def _plan_next_batch(table_plan: TablePlan) -> TablePlan:
    """Return `table_plan` for the batches after the first, which has created or altered the table."""
    return attrs.evolve(
        table_plan, starts_empty=False, action="rebuild" if table_plan.action == "rebuild" else "update"
    )


@attrs.frozen
class LedgerWriter:
    """Writes to the warehouse, and commits the ledger's changes in the same transaction as the rows."""

    engine: Engine
    state: WarehouseState
    _cloned_targets: set[str] = attrs.field(factory=set, init=False)

    @property
    def ledger(self) -> Ledger:
        return self.state.ledger

    def commit(
        self,
        ddl_operations: Sequence[DdlOperation] = (),
        operations: Sequence[TableWrite | BlockingAssertion] = (),
        deferred_tables: Iterable[str] = (),
    ) -> dict[str, RowCounts]:
        """Commit the ledger's changes and then `operations` in one transaction that increments the ledger version.

        Args:
            ddl_operations: The schema changes that `operations` need.
            operations: The writes and blocking assertions, in execution order.
            deferred_tables: The tables whose ledger changes belong to a later commit.

        Returns:
            The row counts of each written table.

        Raises:
            ConcurrentRunError: Another run has committed since the ledger was loaded.
            AssertionFailedError: A blocking assertion returned rows.
        """
        if not self.ledger.exists:
            self.engine.create_ledger(LEDGER_SCHEMA, build_version_row(self.engine.dialect))
            self.ledger.exists = True
        ledger_writes = build_ledger_writes(self.engine.dialect, self.ledger.pop_changes(deferred_tables))
        return self.engine.commit(
            Commit(self.ledger.increment_version(), ddl_operations, [*ledger_writes, *operations])
        )

    def prepare_tables(self, table_plans: Sequence[TablePlan]) -> list[DdlOperation]:
        """Update the table states in the ledger, and return the DDL that makes the tables match them."""
        for table_plan in table_plans:
            if table_plan.clone_source and table_plan.target_name not in self._cloned_targets:
                self._clone_table(table_plan, table_plan.clone_source)
        return [operation for table_plan in table_plans for operation in self._prepare_table(table_plan)]

    def _clone_table(self, table_plan: TablePlan, source_name: str) -> None:
        """Copy `source_name` to the target in a separate commit, so that the first batch reads ordinary stored rows."""
        target_name, table = table_plan.target_name, table_plan.table
        self._cloned_targets.add(target_name)
        ddl_operations = self._prepare_table(attrs.evolve(table_plan, starts_empty=True))
        for key, entry in self.ledger.get_partitions(source_name).items():
            self.ledger.put_entry(target_name, EntryKind.PARTITION, entry.state, key, version=entry.version)
        query = build_published_query(self.engine, attrs.evolve(table, name=source_name))
        self.commit(ddl_operations, [TableWrite(target_name, None, tuple(table.schema.columns), query)])

    def _prepare_table(self, table_plan: TablePlan) -> list[DdlOperation]:
        target_name, expected = table_plan.target_name, table_plan.table_state
        if table_plan.starts_empty:
            self.ledger.clear_table(target_name)
        stored = self.ledger.get_table_state(target_name)
        if stored != expected:
            self.ledger.put_table_state(target_name, expected)
        ddl_operations: list[DdlOperation] = []
        if stored is None:
            if stored_table := self.state.stored_tables.get(target_name):
                ddl_operations.append(DropTable(target_name, stored_table.is_view))
            ddl_operations.append(CreateTable(target_name, table_plan.table.schema))
        elif (stored.columns, stored.metadata_hash) != (expected.columns, expected.metadata_hash):
            ddl_operations.append(AlterTable(target_name, table_plan.table.schema))
        return ddl_operations

    def execute_statements(self, statements: Iterable[RawSql]) -> None:
        """Execute the users' `statements` outside a transaction. A statement that several tables share runs once."""
        sql_by_id = {id(statement): statement.get_sql(self.engine.dialect.engine) for statement in statements}
        for sql in sql_by_id.values():
            self.engine.execute(sql)


def _finalize_run(writer: LedgerWriter, plan: ExecutionPlan, table_plans: Sequence[TablePlan]) -> None:
    """Swap in the shadow tables, create the views, drop unused tables and run the `after` SQL.

    `table_plans` are the plans of the stored tables, as updated by the last batch.
    """
    rebuilds = [table_plan for table_plan in table_plans if table_plan.action == "rebuild"]
    if rebuilds and plan.deferred_dates:
        return
    if rebuilds:
        _invalidate_fingerprints(writer, rebuilds)
    ddl_operations = writer.prepare_tables(table_plans)
    ddl_operations += [SwapTable(rebuild.target_name, rebuild.name, rebuild.table.schema) for rebuild in rebuilds]
    ddl_operations += _remove_unused_tables(writer, plan)
    for table_plan in plan.table_plans:
        if isinstance(table_plan.table.strategy, View) and table_plan.action == "create":
            ddl_operations += _prepare_view(writer, table_plan)
    if ddl_operations or writer.ledger.has_changes:
        rebuilt_names = [rebuild.name for rebuild in rebuilds]
        swap_writes = build_swap_writes(writer.engine.dialect, writer.engine.quote_table(LEDGER_TABLE), rebuilt_names)
        writer.commit(ddl_operations, swap_writes)
        writer.ledger.promote_shadow_entries(rebuilt_names)
    if any(_replaces_unscrubbed_rows(writer.state, table_plan) for table_plan in plan.table_plans):
        writer.engine.overwrite_free_space()
    _run_after_sql(writer, plan)


def _invalidate_fingerprints(writer: LedgerWriter, rebuilds: Sequence[TablePlan]) -> None:
    """Commit an invalid fingerprint for each table of `rebuilds`.

    BigQuery swaps tables outside the transaction. An interrupted swap must not leave new rows with a valid old state.
    """
    for rebuild in rebuilds:
        if table_state := writer.ledger.get_table_state(rebuild.name):
            fingerprints = table_state.fingerprints | {_UNFINISHED_SWAP_LABEL: ""}
            writer.ledger.put_table_state(rebuild.name, attrs.evolve(table_state, fingerprints=fingerprints))
    writer.commit()


def _remove_unused_tables(writer: LedgerWriter, plan: ExecutionPlan) -> list[DdlOperation]:
    """Clear the entries of the private and shadow tables that the run's models no longer use, and return drops."""
    model_names = {table_plan.table.model_name for table_plan in plan.table_plans}
    used_names = {name for table_plan in plan.table_plans for name in (table_plan.name, table_plan.target_name)}
    drops: list[DdlOperation] = []
    for name, table_state in writer.ledger.get_table_states().items():
        if table_state.model_name in model_names and name.startswith(PRIVATE_PREFIX) and name not in used_names:
            writer.ledger.clear_table(name)
            stored_table = writer.state.stored_tables.get(name)
            if stored_table and stored_table.is_managed:
                drops.append(DropTable(name))
    return drops


def _prepare_view(writer: LedgerWriter, table_plan: TablePlan) -> list[DdlOperation]:
    """Store the view's state in the ledger, and return the DDL that creates it."""
    table, engine, ledger = table_plan.table, writer.engine, writer.ledger
    assert table.query is not None
    subqueries = {
        table_input.placeholder: build_published_input(engine, table_input, writer.state.external_tables)
        for table_input in table.inputs
    }
    ledger.clear_table(table.name)
    ledger.put_table_state(table.name, table_plan.table_state)
    if table.after_sql:
        ledger.put_entry(table.name, EntryKind.AFTER_SQL_PENDING, version=ledger.version + 1)
    create_view = CreateView(table.name, table.schema, engine.dialect.render(table.query, subqueries))
    stored_table = writer.state.stored_tables.get(table.name)
    if stored_table and not stored_table.is_view:
        return [DropTable(table.name), create_view]
    return [create_view]


def _replaces_unscrubbed_rows(state: WarehouseState, table_plan: TablePlan) -> bool:
    """Return whether `table_plan` redefines a stored table that scrubs, whose earlier rows may hold personal data."""
    is_scrubbed = any(table_plan.table.fingerprint_parts.get(_SCRUBBING_LABEL, ()))
    return is_scrubbed and table_plan.action in ("rebuild", "change") and table_plan.name in state.stored_tables


def _run_after_sql(writer: LedgerWriter, plan: ExecutionPlan) -> None:
    """Run the pending `after` SQL. Its ledger marker is removed only afterwards, so the next run retries a failure."""
    tables = [
        table_plan.table
        for table_plan in plan.table_plans
        if writer.ledger.get_entry(table_plan.name, EntryKind.AFTER_SQL_PENDING)
    ]
    if not tables:
        return
    writer.execute_statements(statement for table in tables for statement in table.after_sql)
    for table in tables:
        writer.ledger.remove_entry(table.name, EntryKind.AFTER_SQL_PENDING)
    writer.commit()
