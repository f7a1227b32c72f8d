"""`Publishable`: the `plan`, `publish` and `check` methods of models, event factories and projects."""

import abc
import datetime as dt
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import attrs

from ga4sdk.builder.context import CompilableModel, ModelRegistry
from ga4sdk.builder.converters import to_name_tuple
from ga4sdk.engines.defaults import get_default_warehouse
from ga4sdk.engines.interface import Engine, Warehouse
from ga4sdk.errors import DefinitionError, UnknownNameError, suggest_name
from ga4sdk.execution.cost_estimate import estimate_billed_bytes
from ga4sdk.execution.executor import Executor, Progress
from ga4sdk.execution.plan import ExecutionPlan, RunOptions
from ga4sdk.execution.planner import build_execution_plan
from ga4sdk.execution.preconditions import validate_functions
from ga4sdk.execution.progress import open_progress_reporter
from ga4sdk.execution.published_tables import run_assertions
from ga4sdk.execution.results import Checks, Plan, Result
from ga4sdk.execution.retention import RetentionPolicy
from ga4sdk.export.dates import DateLike
from ga4sdk.state.migrations import migrate_table_states
from ga4sdk.state.table_spec import Table, sort_topologically
from ga4sdk.state.warehouse_state import WarehouseState, get_exports, load_state

TableSelector = str | Iterable[str] | None


class Publishable(abc.ABC):
    """The base class of models, event factories and projects."""

    @abc.abstractmethod
    def members(self) -> Sequence[CompilableModel]:
        """List the models that this object publishes.

        Returns:
            The models, without those that they only read.
        """

    def tables(self, select: TableSelector = None) -> list[Table]:
        """Compile the models. Opens no connection.

        Args:
            select: Table names or tags. They may also match a table that the models only read.

        Returns:
            The immutable specifications of the selected tables, or of all members if `select` is None.

        Raises:
            DefinitionError: A model is invalid, there is no model, or `select` is empty or has an unknown name.
        """
        members = self.members()
        registry = ModelRegistry(members)
        tables = [registry.get_table(model) for model in members]
        if registry.has_stale_search:
            # A Session that is only an input still defines the session id of every table, so compile again.
            registry = ModelRegistry(registry.models)
            tables = [registry.get_table(model) for model in members]
        if not tables:
            raise DefinitionError(f"This {type(self).__name__} has no tables. Add a model or create an event first.")
        public_tables = _list_public_tables(tables)  # Also raises for two tables with the same name.
        return tables if select is None else _select_tables(public_tables, to_name_tuple(select))

    def plan(
        self,
        warehouse: Warehouse | None = None,
        *,
        select: TableSelector = None,
        start: DateLike | None = None,
        end: DateLike | None = None,
        rebuild: bool | Literal["changed"] = False,
        change_from: DateLike | None = None,
        drop_missing_days: bool = False,
        moved: bool = False,
        max_days: int | None = None,
    ) -> Plan:
        """Compute what `publish` would do with the same arguments. Writes nothing.

        Args:
            warehouse: The target warehouse. The default is that of `publish`.
            select: Table names or tags. Only these tables and their inputs are planned.
            start: The first date of a range to read again, even if it is unchanged.
            end: The last date of that range.
            rebuild: True to rebuild the tables, or `"changed"` to rebuild those whose definition changed.
            change_from: The first date to which a changed definition applies.
            drop_missing_days: Whether a rebuild may drop the dates that the export no longer has.
            moved: Whether the export is the previously published one at a new location.
            max_days: The maximum number of dates to read.

        Returns:
            Each table's action, dates and reason, the estimated cost, and the `obstacles` for which `publish` would
            raise.

        Raises:
            DefinitionError: A model or an argument is invalid.
            ExportError: The export is missing or unreadable.
            WarehouseError: The warehouse cannot be opened.

        Examples:
            >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
            >>> plan = sessions.plan()
            >>> plan.is_empty, len(plan.days)
            (False, 3)
        """
        tables = self.tables(select)
        names = frozenset(table.name for table in tables)
        options = RunOptions(names, start, end, rebuild, change_from, drop_missing_days, moved, max_days)
        with self._resolve_warehouse(tables, warehouse).connect(write=False) as engine:
            state, execution_plan, retention = prepare_run(engine, tables, options)
            plan = Plan.from_execution_plan(execution_plan, estimate_billed_bytes(engine, state, execution_plan))
            if not plan.is_empty:
                plan = attrs.evolve(plan, obstacles=(*plan.obstacles, *engine.get_write_blockers()))
        return _exclude_expired_dates(plan, execution_plan, retention)

    def publish(
        self,
        warehouse: Warehouse | None = None,
        *,
        select: TableSelector = None,
        start: DateLike | None = None,
        end: DateLike | None = None,
        rebuild: bool | Literal["changed"] = False,
        change_from: DateLike | None = None,
        drop_missing_days: bool = False,
        moved: bool = False,
        max_days: int | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """Update the tables and their inputs. The first run builds them, and later runs process only what changed.

        Args:
            warehouse: The target warehouse. The default is `ga4.duckdb` for a file export, and a dataset next to a
                BigQuery export.
            select: Table names or tags. Only these tables and their inputs are updated.
            start: The first date of a range. Only that range of the export is read, even if it is unchanged.
            end: The last date of that range.
            rebuild: True rebuilds the tables and swaps them in. `"changed"` rebuilds only those whose definition
                changed, which BigQuery never does without this option.
            change_from: The first date to which a changed definition applies. Earlier dates keep their rows.
            drop_missing_days: Whether a rebuild may drop the dates that the export no longer has.
            moved: Whether the export is the previously published one at a new location.
            max_days: The maximum number of dates to read, oldest first. Later runs continue with the remaining dates.
            progress: A callback that is called before and after each batch. By default, a long run shows a progress
                bar in a terminal.

        Returns:
            The dates that were read, the rows written to each table, the assertion outcomes and the cost.

        Raises:
            DefinitionError: A model or an argument is invalid.
            ExportError: The export is missing or unreadable.
            RefusedError: The run would lose or mix data. The message names the argument that permits it.
            AssertionFailedError: A blocking assertion failed, so its batch was not committed.
            BudgetError: The run would exceed `max_bytes_billed`.
            ConcurrentRunError: Another run has locked the warehouse or committed first.
            WarehouseError: The warehouse cannot be opened, or a statement failed.

        Examples:
            >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
            >>> len(sessions.publish().days)
            3
            >>> len(sessions.publish().days)  # The export has not changed.
            0
        """
        start_time = time.perf_counter()
        tables = self.tables(select)
        names = frozenset(table.name for table in tables)
        options = RunOptions(names, start, end, rebuild, change_from, drop_missing_days, moved, max_days)
        warehouse = self._resolve_warehouse(tables, warehouse)
        with warehouse.connect(write=True) as engine, open_progress_reporter() as report_progress:
            state, execution_plan, retention = prepare_run(engine, tables, options)
            statistics = Executor(engine, state, execution_plan).execute_plan(progress or report_progress)
        elapsed_seconds = time.perf_counter() - start_time
        result = Result.from_execution_plan(execution_plan, statistics, elapsed_seconds, engine.bytes_billed)
        return _exclude_expired_dates(result, execution_plan, retention)

    def check(self, warehouse: Warehouse | None = None, *, select: TableSelector = None) -> Checks:
        """Run every enabled assertion on all rows of the published tables. A failed assertion does not raise.

        Args:
            warehouse: The warehouse that holds the tables. The default is that of `publish`.
            select: Table names or tags. The default is all tables and their inputs.

        Returns:
            The outcome of each assertion, with a sample of the failing rows.

        Raises:
            DefinitionError: A model is invalid, or `select` has an unknown name.
            WarehouseError: The warehouse cannot be opened, or a table is not published.

        Examples:
            >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
            >>> result = sessions.publish()
            >>> {outcome.name: outcome.passed for outcome in sessions.check().outcomes}["unique_session_id"]
            True
        """
        tables = self.tables(select)
        with self._resolve_warehouse(tables, warehouse).connect(write=False) as engine:
            return Checks(tuple(run_assertions(engine, tables if select else _list_public_tables(tables))))

    def _resolve_warehouse(self, tables: Sequence[Table], warehouse: Warehouse | None) -> Warehouse:
        """Return `warehouse`, or if it is None the default for the exports that `tables` read."""
        if warehouse is None:
            exports = [export for table in sort_topologically(tables) for export in get_exports(table)]
            return get_default_warehouse(exports)
        if not isinstance(warehouse, Warehouse):
            raise DefinitionError(f"{warehouse!r} is not a warehouse. Pass ga4.DuckDB(path) or ga4.BigQuery(dataset).")
        return warehouse


def prepare_run(
    engine: Engine, tables: Sequence[Table], options: RunOptions
) -> tuple[WarehouseState, ExecutionPlan, RetentionPolicy]:
    """Load and migrate the warehouse's state in memory, and plan the update of `tables` and their inputs."""
    sorted_tables = sort_topologically(tables)
    state = load_state(engine, sorted_tables)
    migrate_table_states(state.ledger, sorted_tables)
    retention = RetentionPolicy(sorted_tables, state)
    for table in sorted_tables:
        retention.invalidate_expired_partitions(table)
    execution_plan = build_execution_plan(sorted_tables, state, options)
    if not execution_plan.is_empty:
        validate_functions(engine, sorted_tables)
    return state, execution_plan, retention


def _exclude_expired_dates[Report: (Plan, Result)](
    report: Report, execution_plan: ExecutionPlan, retention: RetentionPolicy
) -> Report:
    """Remove from `report` the dates that expire as soon as they are written, and add a note for each such table."""
    first_dates = {plan.name: retention.get_first_date(plan.table) for plan in execution_plan.table_plans}
    tables = []
    notes = list(report.notes)
    for table in report.tables:
        first_date = first_dates[table.name]
        tables.append(attrs.evolve(table, days=tuple(date for date in table.days if date >= first_date)))
        if first_date > dt.date.min and table.action != "none":
            notes.append(f"partition_expiration_days keeps {table.name} only from {first_date} on.")
    return attrs.evolve(report, tables=tuple(tables), notes=tuple(notes))


def _list_public_tables(tables: Sequence[Table]) -> list[Table]:
    """Return `tables` and their inputs in dependency order, without the private tables."""
    return [table for table in sort_topologically(tables) if not table.is_private]


def _select_tables(tables: Sequence[Table], selectors: Sequence[str]) -> list[Table]:
    """Return the `tables` that have a name or tag in `selectors`."""
    if not selectors:
        raise DefinitionError("select is empty. Pass a table name or a tag, or omit it.")
    known_selectors = {selector for table in tables for selector in (table.name, *table.tags)}
    for selector in selectors:
        if selector not in known_selectors:
            suggestion = suggest_name(selector, known_selectors)
            raise UnknownNameError(f"No table has the name or tag {selector!r}. {suggestion}")
    return [table for table in tables if {table.name, *table.tags} & set(selectors)]
