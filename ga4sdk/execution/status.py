"""Builds the result of `status` from the ledger and the shard lists, without scanning a data table."""

import datetime as dt
from collections.abc import Iterable, Sequence

import attrs

from ga4sdk.execution.definition_history import describe_definition_history
from ga4sdk.execution.display import Printable, ResultTable, format_count
from ga4sdk.execution.plan import ExecutionPlan
from ga4sdk.execution.results import Plan, PlannedTable, format_blocker
from ga4sdk.execution.shard_loads import get_loaded_export_type
from ga4sdk.export.dates import format_date_ranges
from ga4sdk.incremental.table_plan import get_partition_key
from ga4sdk.state.table_spec import Table
from ga4sdk.state.warehouse_state import WarehouseState

_UP_TO_DATE = "up to date"
_STATES_BY_ACTION = {
    "none": _UP_TO_DATE,
    "create": "not published",
    "update": "behind",
    "change": "behind",
    "rebuild": "needs a rebuild",
}


@attrs.frozen(kw_only=True)
class TableStatus:
    """The status of one table.

    Attributes:
        name: The name of the table.
        state: `up to date`, `behind`, `needs a rebuild` or `not published`.
        reasons: Why a published table is not up to date.
        days: The export dates that it has loaded.
        gaps: The dates that a property lacks between its first and last loaded date.
        provisional: The loaded dates that came from an intraday or fresh shard.
        expired: The loaded dates that the export no longer holds.
        changed_from: The `change_from` dates that were applied to it, as ISO strings.
    """

    name: str
    state: str
    reasons: tuple[str, ...]
    days: tuple[dt.date, ...]
    gaps: tuple[dt.date, ...]
    provisional: tuple[dt.date, ...]
    expired: tuple[dt.date, ...]
    changed_from: tuple[str, ...]


@attrs.frozen(repr=False)
class Status(Printable):
    """The result of `status`.

    Attributes:
        tables: The status of each public table, in dependency order.
        notes: Warnings about skipped shards, dates with an earlier definition, and what blocks `publish`.
    """

    tables: tuple[TableStatus, ...]
    notes: tuple[str, ...]

    @property
    def is_current(self) -> bool:
        """Whether every table is up to date."""
        return all(table.state == _UP_TO_DATE for table in self.tables)

    def to_result_tables(self) -> list[ResultTable]:
        title, header = "Everything is up to date", ["table", "state", "days", "newest"]
        rows = [[table.name, table.state, len(table.days), max(table.days, default=None)] for table in self.tables]
        if not self.is_current:
            stale_count = sum(table.state != _UP_TO_DATE for table in self.tables)
            title = f"Waiting for publish: {stale_count} of {format_count(len(self.tables), 'table')}"
            header.append("why")
            for row, table in zip(rows, self.tables, strict=True):
                row.append("; ".join(table.reasons))
        return [ResultTable(title, header, rows, self._list_all_notes())]

    def _list_all_notes(self) -> list[str]:
        tables = self.tables
        dates_by_label = {
            "Published": {date for table in tables for date in table.days},
            "Missing": {date for table in tables for date in table.gaps},
            "Provisional, until the daily shard arrives": {date for table in tables for date in table.provisional},
            "Kept, though no longer in the export": {date for table in tables for date in table.expired},
        }
        notes = [f"{label}: {format_date_ranges(dates)}." for label, dates in dates_by_label.items() if dates]
        notes += [
            f"{table.name} has a new definition from {date} on." for table in tables for date in table.changed_from
        ]
        return [*notes, *self.notes]


def build_status(tables: Sequence[Table], state: WarehouseState, execution_plan: ExecutionPlan) -> Status:
    """Return the status of `tables`. `execution_plan` is their plan for a run with default options."""
    plan = Plan.from_execution_plan(execution_plan)
    tables_by_name = {table.name: table for table in tables}
    statuses = tuple(_build_table_status(tables_by_name[planned.name], planned, state) for planned in plan.tables)
    notes = dict.fromkeys([*plan.notes, *describe_definition_history(execution_plan.table_plans, state.ledger)])
    return Status(statuses, (*notes, *map(format_blocker, plan.obstacles)))


def _build_table_status(table: Table, planned: PlannedTable, state: WarehouseState) -> TableStatus:
    ledger = state.ledger
    root_tables = table.root_tables if ledger.get_table_state(table.name) else []
    loaded = {key: entry for root in root_tables for key, entry in ledger.get_partitions(root.name).items()}
    available = {
        get_partition_key(selection) for root in root_tables for selection in state.list_shard_selections(root)
    }
    model_states = [stored for stored in ledger.get_table_states().values() if stored.model_name == table.name]
    missing_dates: set[dt.date] = set()
    for property_id in {property_id for property_id, _ in loaded}:
        missing_dates.update(find_missing_dates([date for key, date in loaded if key == property_id and date]))
    return TableStatus(
        name=table.name,
        state=_STATES_BY_ACTION[planned.action],
        reasons=() if planned.action in ("none", "create") else planned.reasons,
        days=_sort_dates(date for _, date in loaded),
        gaps=_sort_dates(missing_dates),
        provisional=_sort_dates(
            date for (_, date), entry in loaded.items() if get_loaded_export_type(entry) != "daily"
        ),
        expired=_sort_dates(date for _, date in loaded.keys() - available),
        changed_from=tuple(sorted({change["from"] for stored in model_states for change in stored.definition_changes})),
    )


def list_dates_between(first: dt.date, last: dt.date) -> list[dt.date]:
    """Return the dates from `first` to `last`, inclusive."""
    return [first + dt.timedelta(offset) for offset in range((last - first).days + 1)]


def find_missing_dates(dates: Sequence[dt.date]) -> tuple[dt.date, ...]:
    """Return the dates between the first and the last of `dates` that are not in `dates`."""
    return _sort_dates(set(list_dates_between(min(dates), max(dates))) - set(dates)) if dates else ()


def _sort_dates(dates: Iterable[dt.date | None]) -> tuple[dt.date, ...]:
    """Return the distinct `dates` in ascending order, without None."""
    return tuple(sorted({date for date in dates if date}))
