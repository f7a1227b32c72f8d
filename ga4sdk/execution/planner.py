"""The planner: a pure function from tables, a `WarehouseState` and `RunOptions` to an `ExecutionPlan`.

For each table, in dependency order, `actions` selects the action. Then `shard_loads` selects the shards to read or,
for a derived table, `ga4sdk.incremental.invalidation` finds the stale dates.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import attrs

from ga4sdk.execution.actions import REQUESTED_REASON, ActionSelector
from ga4sdk.execution.blockers import PlanBlockers, ResolvingOptions
from ga4sdk.execution.definition_history import describe_upgrades
from ga4sdk.execution.plan import ExecutionPlan, RunOptions
from ga4sdk.execution.preconditions import validate_preconditions
from ga4sdk.execution.retention import RetentionPolicy
from ga4sdk.execution.shard_loads import LoadHistory, describe_shards, plan_shard_loads
from ga4sdk.export.dates import format_date_ranges
from ga4sdk.export.shards import ShardSelection
from ga4sdk.incremental.from_export import split_into_batches
from ga4sdk.incremental.invalidation import find_invalidated_dates, find_pending_changes, get_covered_dates
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.option_names import format_option
from ga4sdk.state.ledger import LedgerEntry, PartitionDate
from ga4sdk.state.table_spec import ByWindow, FromExport, Table, View
from ga4sdk.state.warehouse_state import WarehouseState


def build_execution_plan(tables: Sequence[Table], state: WarehouseState, options: RunOptions) -> ExecutionPlan:
    """Return the plan that brings `tables`, which must be in dependency order, up to date.

    Raises:
        RefusedError: A precondition fails. See `validate_preconditions`.
        ExportError: The export of a new model has no shards.
    """
    validate_preconditions(tables, state, options)
    table_plans, blockers = _plan_tables(tables, state, options)
    selections_by_date = _group_selections_by_date(table_plans)
    all_dates = tuple(selections_by_date)
    dates = all_dates[: options.max_days]
    batches = split_into_batches(
        {date: selections_by_date[date] for date in dates}, state.capabilities, _estimate_row_width(table_plans)
    )
    if not batches and any(table_plan.is_stale for table_plan in table_plans):
        batches = ((),)  # Derived tables need a batch even if no shard is read.
    upgrades = [table_plan for table_plan in table_plans if table_plan.is_upgrade]
    return ExecutionPlan(
        table_plans=table_plans,
        batches=batches,
        deferred_dates=all_dates[len(dates) :],
        blockers=blockers.format_messages(_find_advice(tables, state, options)) if blockers else (),
        notes=(*_describe_ignored_range(table_plans, options), *describe_upgrades(upgrades, state.ledger)),
    )


def _plan_tables(
    tables: Sequence[Table], state: WarehouseState, options: RunOptions
) -> tuple[tuple[TablePlan, ...], PlanBlockers]:
    planner = _TablePlanner(state, options, RetentionPolicy(tables, state))
    return tuple(map(planner.plan_table, tables)), planner.blockers


def _find_advice(tables: Sequence[Table], state: WarehouseState, options: RunOptions) -> str:
    """Plan the run again with each option that might resolve its blockers, and advise only those that do."""
    rebuild = options.rebuild or "changed"
    _, rebuild_blockers = _plan_tables(tables, state, attrs.evolve(options, rebuild=rebuild, change_from=None))
    published_dates = (date for table in tables for date in state.ledger.get_dates(table.name) if date)
    change_from = max(rebuild_blockers.lost_dates or published_dates, default=dt.date.min) + dt.timedelta(1)
    table_plans, change_blockers = _plan_tables(
        tables, state, attrs.evolve(options, rebuild=False, change_from=change_from)
    )
    has_change = any(table_plan.action == "change" and not table_plan.is_upgrade for table_plan in table_plans)
    resolving_options = ResolvingOptions(
        can_rebuild_changed=not rebuild_blockers,
        change_from=change_from if has_change and not change_blockers else None,
        lossy_rebuild=rebuild,
    )
    return resolving_options.format_advice(has_lost_dates=bool(rebuild_blockers.lost_dates))


def _describe_ignored_range(table_plans: Iterable[TablePlan], options: RunOptions) -> list[str]:
    """Return a note for each model that is rebuilt on dates outside `start` and `end`."""
    dates_by_model: dict[str, set[dt.date]] = defaultdict(set)
    reasons_by_model: dict[str, str] = {}
    for table_plan in table_plans:
        out_of_range = {date for date in table_plan.dates if not options.is_in_range(date)}
        if table_plan.action == "rebuild" and out_of_range:
            dates_by_model[table_plan.table.model_name] |= out_of_range
            reasons_by_model.setdefault(table_plan.table.model_name, "; ".join(table_plan.reasons))
    return [
        f"{format_option('start')} and {format_option('end')} do not limit a rebuild."
        f" {model_name} is rebuilt ({reasons_by_model[model_name]}), also on {format_date_ranges(dates)}."
        for model_name, dates in dates_by_model.items()
    ]


def _group_selections_by_date(table_plans: Iterable[TablePlan]) -> dict[dt.date, set[ShardSelection]]:
    """Return the shards that `table_plans` load, by ascending date."""
    selections: dict[dt.date, set[ShardSelection]] = defaultdict(set)
    for table_plan in table_plans:
        for load in table_plan.loads:
            selections[load.selection.date].add(load.selection)
    return {date: selections[date] for date in sorted(selections)}


def _estimate_row_width(table_plans: Iterable[TablePlan]) -> int:
    """Return the estimated number of values that the scan stages for each event."""
    strategies = (table_plan.table.strategy for table_plan in table_plans if table_plan.loads)
    return sum(strategy.projection.estimated_width for strategy in strategies if isinstance(strategy, FromExport))


class _TablePlanner:
    """Plans one table at a time. Each table must be planned after its inputs."""

    def __init__(self, state: WarehouseState, options: RunOptions, retention: RetentionPolicy) -> None:
        self.state, self.options, self.ledger, self.retention = state, options, state.ledger, retention
        table_states = state.ledger.get_table_states()
        self.history, self.blockers = LoadHistory(state, table_states), PlanBlockers()
        self.action_selector = ActionSelector(state, options, table_states, self.history, self.blockers)
        self.table_plans: dict[str, TablePlan] = {}

    def plan_table(self, table: Table) -> TablePlan:
        input_plans = [self.table_plans[source.name] for source in table.input_tables]
        self.table_plans[table.name] = table_plan = self.action_selector.select_action(table, input_plans)
        if isinstance(table.strategy, FromExport):
            self._block_data_loss(table_plan, self._find_unreadable_dates(table_plan))
            table_plan = self._add_shard_loads(table_plan)
        elif not isinstance(table.strategy, View):
            self._block_data_loss(table_plan, self._find_uncovered_dates(table_plan))
            table_plan = self._add_stale_dates(self._rebuild_if_orphaned(table_plan))
        if table_plan.action != "update":
            table_plan = attrs.evolve(table_plan, is_stale=True)
        self.table_plans[table.name] = table_plan
        return table_plan

    def _block_data_loss(self, table_plan: TablePlan, lost_dates: set[dt.date]) -> None:
        lost_dates = self.retention.filter_retained_dates(table_plan.table, lost_dates)
        if lost_dates and (table_plan.action == "change" or not self.options.drop_missing_days):
            self.blockers.add_unavailable_dates(table_plan.table, table_plan.reasons, lost_dates)

    def _find_unreadable_dates(self, table_plan: TablePlan) -> set[dt.date]:
        """Return the published dates that must be reloaded but that the export no longer holds in full."""
        if table_plan.action == "update" or table_plan.clone_source or table_plan.is_upgrade:
            return set()
        is_rebuild = table_plan.action == "rebuild"
        is_resuming = is_rebuild and not table_plan.starts_empty
        dates = self.history.find_unavailable_dates(table_plan.table, is_resuming=is_resuming)
        if is_rebuild or self.options.change_from is None:
            return dates
        return {date for date in dates if date >= self.options.change_from}

    def _find_uncovered_dates(self, table_plan: TablePlan) -> set[dt.date]:
        """Return the published dates of a rebuilt derived table that its current inputs cannot reproduce."""
        table = table_plan.table
        if table_plan.action != "rebuild" or any(map(self.blockers.has_data_loss, table.root_tables)):
            return set()
        former_dates = self.history.get_former_input_dates(table)
        dates = {date for root in table.root_tables for date in former_dates - self._get_planned_dates(root) if date}
        if isinstance(table.strategy, ByWindow):
            dates |= self.history.get_published_dates(table) - get_covered_dates(table, self._get_planned_dates)
        return dates | self.retention.find_dates_with_expired_inputs(table)

    def _rebuild_if_orphaned(self, table_plan: TablePlan) -> TablePlan:
        """Plan a rebuild if an input was rebuilt without some dates, whose rows an update would leave outdated."""
        table = table_plan.table
        is_plain_update = table_plan.action == "update" and not table_plan.table_state.definition_changes
        if not (is_plain_update and isinstance(table.strategy, ByWindow)):
            return table_plan
        stored_dates = {date for date in self.ledger.get_dates(table.name) if date}
        orphaned_dates = stored_dates - get_covered_dates(table, self._get_planned_dates)
        if not orphaned_dates or not find_pending_changes(table, self.state, self._get_target_name).needs_full_refresh:
            return table_plan
        if not self.options.drop_missing_days:
            self.blockers.add_orphaned_dates(table, orphaned_dates)
        return attrs.evolve(table_plan, action="rebuild", starts_empty=True, reasons=("an input lost dates",))

    def _add_shard_loads(self, table_plan: TablePlan) -> TablePlan:
        """Return the plan of a table that reads the export, with its loads and dates."""

        def get_reload_reason(date: dt.date, entry: LedgerEntry) -> str | None:
            if reason := table_plan.table_state.get_reload_reason(date, entry.version):
                return reason
            return REQUESTED_REASON if self.options.has_range and table_plan.action != "rebuild" else None

        loaded = self.ledger.get_partitions(table_plan.initial_table_name) if table_plan.initial_table_name else {}
        published = {**self.history.get_loaded_partitions(table_plan.table), **loaded}
        selections = self._list_candidate_selections(table_plan)
        loads, skip_reasons = plan_shard_loads(
            selections,
            loaded,
            get_reload_reason,
            published=published,
            accepts_fewer_rows=self.options.drop_missing_days and self.options.has_range,
        )
        return attrs.evolve(
            table_plan,
            loads=tuple(loads),
            dates=frozenset(load.selection.date for load in loads),
            is_stale=bool(loads),
            skip_reasons={key: reason for key, reason in skip_reasons.items() if key in loaded},
            shard_notes=describe_shards(selections, loads, skip_reasons, published),
        )

    def _list_candidate_selections(self, table_plan: TablePlan) -> list[ShardSelection]:
        """Return the shards that are within the run's date range and the table's retention period.

        The range never excludes a date that the model of a created or rebuilt table has already published.
        """
        table = table_plan.table
        required_dates: set[PartitionDate] = set()
        if table_plan.action in ("create", "rebuild"):
            required_dates = {date for _, date in self.history.get_loaded_partitions(table)}
        first_date = self.retention.get_first_date(table)
        return [
            selection
            for selection in self.state.list_shard_selections(table)
            if selection.date >= first_date
            and (self.options.is_in_range(selection.date) or selection.date in required_dates)
        ]

    def _add_stale_dates(self, table_plan: TablePlan) -> TablePlan:
        """Return the plan of a derived table, with the dates that the changes of its inputs invalidate."""
        table = table_plan.table
        pending_changes = find_pending_changes(table, self.state, self._get_target_name, table_plan=table_plan)
        changed_dates = {
            source.name: self._get_changed_dates(source).union(pending_changes.dates.get(source.name, ()))
            for source in table.input_tables
            if table_plan.action != "change" or not self.table_plans[source.name].is_new
        }
        if table_plan.starts_empty or pending_changes.needs_full_refresh:
            dates = get_covered_dates(table, self._get_planned_dates)
        else:
            dates = self._find_stale_dates(table_plan, changed_dates)
        has_replaced_input = pending_changes.needs_full_refresh and table_plan.action == "update"
        return attrs.evolve(
            table_plan,
            dates=frozenset(dates),
            is_stale=not pending_changes.is_empty or any(changed_dates.values()),
            reasons=("an input was replaced",) if has_replaced_input else table_plan.reasons,
        )

    def _find_stale_dates(self, table_plan: TablePlan, changed_dates: Mapping[str, set[PartitionDate]]) -> set[dt.date]:
        """Return the dates that are redefined, or invalidated by the `changed_dates` of each input."""
        covered_dates = get_covered_dates(table_plan.table, self._get_planned_dates)
        change_from = table_plan.change_from if table_plan.action == "change" else None
        redefined_dates = {date for date in covered_dates if change_from and date >= change_from}
        return find_invalidated_dates(table_plan.table.inputs, changed_dates, covered_dates) | redefined_dates

    def _get_target_name(self, table: Table) -> str:
        return self.table_plans[table.name].target_name

    def _get_changed_dates(self, table: Table) -> set[PartitionDate]:
        """Return the partitions of `table` that the run writes."""
        table_plan = self.table_plans[table.name]
        if table.schema.is_partitioned:
            return {*table_plan.dates}
        return {None} if table_plan.is_stale else set()

    def _get_planned_dates(self, table: Table) -> set[PartitionDate]:
        """Return the partitions that `table` has after the run."""
        table_plan = self.table_plans[table.name]
        initial_dates = self.ledger.get_dates(table_plan.initial_table_name) if table_plan.initial_table_name else ()
        return {*table_plan.dates, *initial_dates}
