"""Selects each table's action (create, update, change or rebuild) by comparing its definition with the stored one.

An action that needs an option which the user did not pass adds a blocker. An upgrade, which applies a revision of
ga4sdk's own logic, needs no option.
"""

import datetime as dt
from collections.abc import Mapping, Sequence

import attrs

from ga4sdk.execution.blockers import PlanBlockers
from ga4sdk.execution.plan import RunOptions
from ga4sdk.execution.shard_loads import LoadHistory
from ga4sdk.incremental.invalidation import find_pending_changes
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.state.ledger import get_shadow_name
from ga4sdk.state.table_spec import BATCH_FIELD_REVISION, FromExport, Table, TableKind, View
from ga4sdk.state.table_state import TableState
from ga4sdk.state.warehouse_state import WarehouseState

BILLED_DATE_COUNT = 3
"""The number of newest dates that an upgrade recomputes on an engine that bills by bytes."""
INPUT_REBUILT_REASON = "an input is rebuilt"
REQUESTED_REASON = "requested"
_DROPPED_REASON = "the table was dropped"


@attrs.frozen
class ActionSelector:
    """Selects the actions of one run, and adds the reasons why they are not allowed to `blockers`."""

    _state: WarehouseState
    _options: RunOptions
    _table_states: Mapping[str, TableState]
    _history: LoadHistory
    _blockers: PlanBlockers

    def select_action(self, table: Table, input_plans: Sequence[TablePlan]) -> TablePlan:
        """Return the plan of `table`, without its dates. `input_plans` are the plans of its input tables."""
        table_plan = self._compare_with_stored_state(table, input_plans)
        if table_plan.starts_empty and isinstance(table.strategy, FromExport) and not self._is_rebuild_forced(table):
            return self._add_clone_source(table_plan)
        if self._has_obsolete_shadow_table(table_plan, input_plans):
            return attrs.evolve(table_plan, starts_empty=True)
        return table_plan

    def _compare_with_stored_state(self, table: Table, input_plans: Sequence[TablePlan]) -> TablePlan:
        expected = TableState.from_table(table, self._state.get_origins(table))
        stored = self._table_states.get(table.name)
        if isinstance(table.strategy, View):
            return self._plan_view(table, stored, expected)
        if stored is None or stored.kind == TableKind.VIEW:
            return TablePlan(table=table, action="create", table_state=expected, starts_empty=True)
        drift, differences = self._find_schema_drift(table, stored, expected), stored.list_differences(expected)
        has_rebuilt_input = any(input_plan.action == "rebuild" for input_plan in input_plans)
        if self._options.change_from and differences and not (drift or has_rebuilt_input):
            return self._plan_change(table, stored, expected, differences)
        shadow_state = self._find_resumable_rebuild(table, expected)
        if not (shadow_state or self._options.rebuild):
            self._block_implicit_rebuild(table, drift, differences)
        reasons = (drift, *differences) if drift else tuple(differences)
        if not reasons:
            reasons = self._get_rebuild_reasons(table, has_rebuilt_input, is_resumable=shadow_state is not None)
        if reasons:
            return TablePlan(
                table=table,
                action="rebuild",
                table_state=shadow_state.merge_expected(expected) if shadow_state else expected,
                reasons=reasons,
                starts_empty=shadow_state is None,
            )
        if upgrade_plan := plan_upgrade(table, stored, expected, self._state):
            return upgrade_plan
        table_state = attrs.evolve(stored.merge_expected(expected), revisions=stored.revisions | expected.revisions)
        return TablePlan(table=table, action="update", table_state=table_state)

    def _add_clone_source(self, table_plan: TablePlan) -> TablePlan:
        """Start from a copy of a table of the same model that has the same definition, if there is one.

        The first `add_step` on an event table moves its rows to a private table, which then needs no shard.
        """
        expected = table_plan.table_state
        for name in self._history.list_export_tables(table_plan.table.model_name):
            stored = self._table_states[name]
            if name != table_plan.name and not stored.list_differences(expected) and self._has_columns(name, expected):
                table_state = attrs.evolve(
                    stored.merge_expected(expected), columns=expected.columns, retired_columns=[]
                )
                return attrs.evolve(table_plan, clone_source=name, table_state=table_state, starts_empty=False)
        return table_plan

    def _has_columns(self, table_name: str, expected: TableState) -> bool:
        stored_table = self._state.stored_tables.get(table_name)
        if stored_table is None or not stored_table.is_managed:
            return False
        return expected.columns.keys() <= stored_table.columns.keys()

    def _has_obsolete_shadow_table(self, table_plan: TablePlan, input_plans: Sequence[TablePlan]) -> bool:
        """Return whether an interrupted rebuild filled the shadow table from inputs that were since discarded."""
        if table_plan.action != "rebuild" or not input_plans:
            return False
        target_names = {plan.name: plan.target_name for plan in (*input_plans, table_plan)}
        pending_changes = find_pending_changes(table_plan.table, self._state, lambda table: target_names[table.name])
        has_restarted_input = any(plan.initial_table_name != plan.target_name for plan in input_plans)
        return pending_changes.needs_full_refresh or has_restarted_input

    def _is_rebuild_forced(self, table: Table) -> bool:
        return self._options.rebuild is True and table.model_name in self._options.targets

    def _get_rebuild_reasons(self, table: Table, has_rebuilt_input: bool, *, is_resumable: bool) -> tuple[str, ...]:
        """Return the reason to rebuild `table` although its definition is unchanged, or an empty tuple."""
        if self._is_rebuild_forced(table):
            return (REQUESTED_REASON,)
        if is_resumable and not self._history.find_unavailable_dates(table, is_resuming=True):
            return ("unfinished",)
        return (INPUT_REBUILT_REASON,) if has_rebuilt_input else ()

    def _plan_view(self, table: Table, stored: TableState | None, expected: TableState) -> TablePlan:
        exists = table.name in self._state.stored_tables
        if exists and stored and stored.kind != TableKind.VIEW and not self._options.rebuild:
            self._blockers.add_view_conversion(table)
        is_current = exists and stored == expected
        return TablePlan(table=table, action="update" if is_current else "create", table_state=expected)

    def _plan_change(self, table: Table, stored: TableState, expected: TableState, differences: list[str]) -> TablePlan:
        table_plan = TablePlan(table=table, action="change", table_state=expected, reasons=tuple(differences))
        if not stored.is_compatible_with(expected):
            self._blockers.add_incompatible_change(table, differences)
            return attrs.evolve(table_plan, starts_empty=True)
        change_from = self._options.change_from
        change = {"from": str(change_from), "what": differences, "version": self._state.ledger.version + 1}
        return attrs.evolve(table_plan, table_state=stored.merge_expected(expected, change), change_from=change_from)

    def _find_schema_drift(self, table: Table, stored: TableState, expected: TableState) -> str | None:
        """Describe how the table in the warehouse differs from its `stored` state, or return None."""
        if table.name not in self._state.stored_tables:
            return _DROPPED_REASON
        actual_types = self._state.stored_tables[table.name].columns
        # An interrupted `change_from` run may already have added a column of `expected`.
        added = actual_types.keys() - stored.columns.keys() - expected.columns.keys()
        dropped = stored.columns.keys() - actual_types.keys()
        retyped = {
            name
            for name, type_name in expected.columns.items()
            if stored.columns.get(name) == type_name
            and actual_types.get(name) != self._state.dialect.render_type(table.schema.columns[name])
        }
        altered = added | dropped | retyped
        return f"another client altered its columns {', '.join(sorted(altered))}" if altered else None

    def _find_resumable_rebuild(self, table: Table, expected: TableState) -> TableState | None:
        """Return the state of the shadow table of `table` if it exists and has the `expected` definition."""
        shadow_name = get_shadow_name(table.name)
        shadow_state = self._table_states.get(shadow_name)
        if not shadow_state or shadow_name not in self._state.stored_tables or shadow_state.list_differences(expected):
            return None
        # `list_differences` ignores a column whose type a pending revision changes.
        return shadow_state if shadow_state.is_compatible_with(expected) else None

    def _block_implicit_rebuild(self, table: Table, drift: str | None, differences: list[str]) -> None:
        """Add a blocker if a rebuild that the user did not request would be billed or would discard altered columns."""
        is_billed = self._state.capabilities.bills_by_bytes
        if drift and (drift != _DROPPED_REASON or is_billed):
            self._blockers.add_schema_drift(table, drift)
        elif differences and is_billed:
            self._blockers.add_definition_change(table, differences)


def plan_upgrade(table: Table, stored: TableState, expected: TableState, state: WarehouseState) -> TablePlan | None:
    """Return the plan that applies the revisions that `stored` lacks, or None if none of them affects `table`.

    The table is changed in place from a start date. A date whose shard has expired keeps its rows.
    """
    revisions = [
        name
        for name, columns in stored.get_pending_revisions(expected).items()
        if name in table.revisions
        or any(stored.columns.get(column) != expected.columns.get(column) for column in columns)
    ]
    if state.capabilities.bills_by_bytes and BATCH_FIELD_REVISION in revisions:
        revisions.remove(BATCH_FIELD_REVISION)
    if not revisions:
        return None
    start_date = _get_upgrade_start_date(table, stored, state)
    upgrade = {"revisions": revisions, "from": start_date.isoformat(), "version": state.ledger.version + 1}
    table_state = attrs.evolve(
        stored.merge_expected(expected), revisions=expected.revisions, upgrades=[*stored.upgrades, upgrade]
    )
    reasons = tuple(f"upgrade: {name}" for name in revisions)
    table_plan = TablePlan(
        table=table, action="change", table_state=table_state, reasons=reasons, change_from=start_date, is_upgrade=True
    )
    if stored.is_compatible_with(expected):
        return table_plan
    # A column has a new type. Rows from the export are cast into a shadow table, and derived rows are recomputed.
    if isinstance(table.strategy, FromExport) and expected.columns.keys() <= stored.columns.keys():
        table_state = attrs.evolve(table_state, columns=expected.columns, retired_columns=[])
        return attrs.evolve(table_plan, action="rebuild", table_state=table_state, clone_source=table.name)
    return TablePlan(table=table, action="rebuild", table_state=expected, reasons=reasons, starts_empty=True)


def _get_upgrade_start_date(table: Table, stored: TableState, state: WarehouseState) -> dt.date:
    """Return the first date to recompute. Dates before the user's `change_from` date are never recomputed."""
    lower_bounds = [dt.date.min, *(dt.date.fromisoformat(change["from"]) for change in stored.definition_changes)]
    dates = sorted(filter(None, state.ledger.get_dates(table.name)))
    if state.capabilities.bills_by_bytes and len(dates) > BILLED_DATE_COUNT:
        lower_bounds.append(dates[-BILLED_DATE_COUNT])
    return max(lower_bounds)
