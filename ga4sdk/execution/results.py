"""The return values of `plan`, `publish` and `check`: plain data that renders as tables in a terminal or notebook."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import attrs

from ga4sdk.errors import UnknownNameError, suggest_name
from ga4sdk.execution.actions import INPUT_REBUILT_REASON
from ga4sdk.execution.definition_history import describe_early_changes
from ga4sdk.execution.display import Printable, ResultTable, format_bytes, format_count
from ga4sdk.execution.executor import RunStatistics
from ga4sdk.execution.plan import ExecutionPlan
from ga4sdk.execution.published_tables import Outcome
from ga4sdk.export.dates import format_date_ranges
from ga4sdk.incremental.from_export import EventCounts
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.option_names import format_option
from ga4sdk.state.table_spec import TableKind

DOLLARS_PER_TIB = 6.25
"""BigQuery's on-demand price in the US and EU multi-regions."""


@attrs.frozen(kw_only=True)
class PlannedTable:
    """What `publish` would do to one table.

    Attributes:
        name: The name of the table.
        action: `create`, `update`, `change`, `rebuild` or `none`.
        days: The dates that would be written.
        reasons: Why the table is not up to date.
        estimated_bytes: The estimated billed bytes, including the model's private tables. None on DuckDB.
    """

    name: str
    action: str
    days: tuple[dt.date, ...]
    reasons: tuple[str, ...]
    estimated_bytes: int | None = None


@attrs.frozen(kw_only=True, repr=False)
class Plan(Printable):
    """What `publish` would do. `plan[name]` returns the `PlannedTable` of one table.

    Attributes:
        tables: The public tables, in dependency order.
        days: The export dates that would be read.
        batches: The number of batches, each of which is committed separately.
        notes: Warnings about skipped shards, deferred dates and upgrades.
        obstacles: The reasons why `publish` would raise `RefusedError`. Empty if it would run.
        estimated_bytes: The estimated billed bytes of the run. None on DuckDB.

    Examples:
        >>> events = ga4.Event(ga4.FileExport("exports"), preset="minimal")
        >>> plan = events.plan(ga4.DuckDB("plan_example.duckdb"))
        >>> plan["events"].action, len(plan.days)
        ('create', 3)
    """

    tables: tuple[PlannedTable, ...]
    days: tuple[dt.date, ...]
    batches: int
    notes: tuple[str, ...]
    obstacles: tuple[str, ...]
    estimated_bytes: int | None = None

    @classmethod
    def from_execution_plan(cls, plan: ExecutionPlan, bytes_by_model: Mapping[str, int] | None = None) -> Self:
        tables = [
            PlannedTable(
                name=public_plan.name,
                action=_get_action(public_plan, model_plans),
                days=tuple(sorted(public_plan.dates - set(plan.deferred_dates))),
                reasons=_list_reasons(model_plans),
                estimated_bytes=None if bytes_by_model is None else bytes_by_model.get(public_plan.name, 0),
            )
            for public_plan, model_plans in _group_by_model(plan)
        ]
        return cls(
            tables=tuple(tables),
            days=tuple(plan.dates),
            batches=len(plan.batches),
            notes=_list_notes(plan, {table_plan.name: table_plan.dates for table_plan in plan.table_plans}),
            obstacles=plan.blockers,
            estimated_bytes=None if bytes_by_model is None else sum(bytes_by_model.values()),
        )

    @property
    def is_empty(self) -> bool:
        """Whether every table is up to date."""
        return all(table.action == "none" for table in self.tables)

    def __getitem__(self, name: str) -> PlannedTable:
        return _get_table(self.tables, name)

    def to_result_tables(self) -> list[ResultTable]:
        title = f"Would read {format_count(len(self.days), 'day')} of the export{_format_date_suffix(self.days)}"
        header = ["table", "action", "days", "why"]
        rows = [
            [table.name, table.action, format_date_ranges(table.days), "; ".join(table.reasons)]
            for table in self.tables
        ]
        notes = [*self.notes, *map(format_blocker, self.obstacles)]
        if self.estimated_bytes is not None:
            header += ["bytes", "cost"]
            for row, table in zip(rows, self.tables, strict=True):
                row.extend(format_cost(table.estimated_bytes or 0))
            size, price = format_cost(self.estimated_bytes)
            notes.insert(0, f"Estimated: {size} ({price}).")
        return [ResultTable("Everything is up to date" if self.is_empty else title, header, rows, notes)]


@attrs.frozen(kw_only=True)
class PublishedTable:
    """What `publish` did to one table.

    The table's row count changed by `rows_written` minus `rows_deleted`. Either is None if BigQuery committed but its
    response was lost. The four event counts are None for a model that does not read the export.

    Attributes:
        name: The name of the table.
        action: `create`, `update`, `change`, `rebuild` or `none`.
        days: The dates that were written.
        rows_written: The number of inserted rows. For a table that one run created or rebuilt, its row count.
        rows_deleted: The number of deleted rows.
        rows_read: The number of events that the model read from the export.
        rows_filtered: The number of those events that its filters excluded.
        rows_deduplicated: The number of those events that were dropped as duplicates.
        rows_without_session: The number of those events that have no session id.
    """

    name: str
    action: str
    days: tuple[dt.date, ...]
    rows_written: int | None
    rows_deleted: int | None
    rows_read: int | None = None
    rows_filtered: int | None = None
    rows_deduplicated: int | None = None
    rows_without_session: int | None = None


@attrs.frozen(kw_only=True, repr=False)
class Result(Printable):
    """What `publish` did. `result[name]` returns the `PublishedTable` of one table.

    Attributes:
        tables: The public tables, in dependency order.
        days: The export dates that were read.
        rows_read: The number of events on those dates that at least one table read.
        seconds: The duration of the run.
        notes: Warnings about skipped shards, deferred dates and upgrades.
        bytes_billed: The bytes that BigQuery billed. None on DuckDB.

    Examples:
        >>> events = ga4.Event(ga4.FileExport("exports"), preset="minimal")
        >>> result = events.publish(ga4.DuckDB("result_example.duckdb"))
        >>> len(result.days), result["events"].rows_deleted
        (3, 0)
    """

    tables: tuple[PublishedTable, ...]
    days: tuple[dt.date, ...]
    rows_read: int
    seconds: float
    notes: tuple[str, ...]
    bytes_billed: int | None = None

    @classmethod
    def from_execution_plan(
        cls, plan: ExecutionPlan, statistics: RunStatistics, seconds: float, bytes_billed: int | None
    ) -> Self:
        return cls(
            tables=tuple(
                _build_published_table(public_plan, model_plans, statistics)
                for public_plan, model_plans in _group_by_model(plan)
            ),
            days=tuple(plan.dates),
            rows_read=statistics.rows_read,
            seconds=seconds,
            notes=_list_notes(plan, statistics.written_dates),
            bytes_billed=bytes_billed,
        )

    def __getitem__(self, name: str) -> PublishedTable:
        return _get_table(self.tables, name)

    def to_result_tables(self) -> list[ResultTable]:
        notes = list(self.notes)
        if self.bytes_billed is not None:
            size, price = format_cost(self.bytes_billed)
            notes.insert(0, f"Billed: {size} ({price}).")
        if all(table.action == "none" for table in self.tables):
            return [ResultTable(f"Nothing new: no shard was read ({self.seconds:.1f} s)", [], [], notes)]
        title = (
            f"Read {format_count(self.rows_read, 'event')} of {format_count(len(self.days), 'day')}"
            f"{_format_date_suffix(self.days)} in {self.seconds:.1f} s"
        )
        header = ["table", "action", "days", "written", "deleted", "read", "filtered", "deduplicated", "no session"]
        rows = []
        for table in self.tables:
            name, action, dates, *row_counts = attrs.astuple(table)
            rows.append([name, action, len(dates), *row_counts])
        return [ResultTable(title, header, rows, notes)]


@attrs.frozen(repr=False)
class Checks(Printable):
    """The results of `check`.

    Attributes:
        outcomes: The result of each assertion on each table.
    """

    outcomes: tuple[Outcome, ...]

    @property
    def passed(self) -> bool:
        """Whether every assertion passed."""
        return not self.failures

    @property
    def failures(self) -> list[Outcome]:
        """The outcomes of the failed assertions."""
        return [outcome for outcome in self.outcomes if not outcome.passed]

    def to_result_tables(self) -> list[ResultTable]:
        total = format_count(len(self.outcomes), "assertion")
        title = f"All {total} passed" if self.passed else f"{len(self.failures)} of {total} failed"
        outcomes_by_table: dict[str, list[Outcome]] = defaultdict(list)
        for outcome in self.outcomes:
            outcomes_by_table[outcome.table].append(outcome)
        rows = [
            [
                table_name,
                ", ".join(outcome.name for outcome in outcomes if outcome.passed),
                ", ".join(outcome.name for outcome in outcomes if not outcome.passed),
            ]
            for table_name, outcomes in outcomes_by_table.items()
        ]
        return [ResultTable(title, ["table", "passed", "failed"], rows), *_build_failure_tables(self.failures)]


def estimate_dollars(billed_bytes: int) -> float:
    return billed_bytes / 2**40 * DOLLARS_PER_TIB


def format_cost(billed_bytes: int) -> tuple[str, str]:
    """Return `billed_bytes` as a size and as an on-demand price."""
    dollars = estimate_dollars(billed_bytes)
    return format_bytes(billed_bytes), "under $0.01" if 0 < dollars < 0.005 else f"${dollars:.2f}"


def format_blocker(blocker: str) -> str:
    return f"publish is blocked. {blocker}"


def _group_by_model(plan: ExecutionPlan) -> Iterator[tuple[TablePlan, list[TablePlan]]]:
    """Yield the plan of each model's public table, with the plans of all of the model's tables."""
    for public_plan in plan.table_plans:
        if not public_plan.table.is_private:
            yield public_plan, [other for other in plan.table_plans if other.table.model_name == public_plan.name]


def _get_action(public_plan: TablePlan, model_plans: Sequence[TablePlan]) -> str:
    return public_plan.action if any(table_plan.is_stale for table_plan in model_plans) else "none"


def _list_notes(plan: ExecutionPlan, written_dates: Mapping[str, Collection[dt.date]]) -> tuple[str, ...]:
    skipped_dates: dict[str, set[dt.date]] = defaultdict(set)
    for table_plan in plan.table_plans:
        for (_, date), reason in table_plan.skip_reasons.items():
            if date:
                skipped_dates[reason].add(date)
    notes = [
        f"Kept as published, because {reason}: {format_date_ranges(dates)}." for reason, dates in skipped_dates.items()
    ]
    notes += dict.fromkeys(note for table_plan in plan.table_plans for note in table_plan.shard_notes)
    notes += plan.notes
    notes += describe_early_changes(plan.table_plans, written_dates)
    if plan.deferred_dates:
        notes.append(
            f"Deferred to a later run by {format_option('max_days')}: {format_date_ranges(plan.deferred_dates)}."
        )
        if any(table_plan.action == "rebuild" for table_plan in plan.table_plans):
            notes.append("The rebuilt tables are swapped in when all their dates are loaded.")
    return tuple(notes)


def _list_reasons(model_plans: Sequence[TablePlan]) -> tuple[str, ...]:
    """Return the reasons why the model whose tables have `model_plans` is not up to date."""
    action_reasons = dict.fromkeys(reason for table_plan in model_plans for reason in table_plan.reasons)
    if len(action_reasons) > 1:
        action_reasons.pop(INPUT_REBUILT_REASON, None)
    dates_by_reason: dict[str, set[dt.date]] = defaultdict(set)
    for table_plan in model_plans:
        if not table_plan.starts_empty:
            for load in table_plan.loads:
                dates_by_reason[load.reason].add(load.selection.date)
    reasons = (
        *action_reasons,
        *(f"{reason}: {format_date_ranges(dates)}" for reason, dates in dates_by_reason.items()),
    )
    if reasons or not any(table_plan.is_stale for table_plan in model_plans):
        return reasons
    return ("not published yet" if model_plans[-1].action == "create" else "an input changed",)


def _build_published_table(
    public_plan: TablePlan, model_plans: Sequence[TablePlan], statistics: RunStatistics
) -> PublishedTable:
    row_counts = statistics.row_counts[public_plan.name]
    inserted, deleted = row_counts.inserted, row_counts.deleted
    if public_plan.starts_empty:  # Every deleted row came from an earlier batch of this run.
        inserted = None if inserted is None or deleted is None else inserted - deleted
        deleted = 0
    table = PublishedTable(
        name=public_plan.name,
        action=_get_action(public_plan, model_plans),
        days=tuple(sorted(statistics.written_dates[public_plan.name])),
        rows_written=inserted,
        rows_deleted=deleted,
    )
    export_plan = next((table_plan for table_plan in model_plans if table_plan.table.kind == TableKind.EXPORT), None)
    if export_plan is None:
        return table
    event_counts = statistics.event_counts.get(export_plan.name, EventCounts())
    return attrs.evolve(
        table,
        rows_read=event_counts.read,
        rows_filtered=event_counts.filtered,
        rows_deduplicated=event_counts.deduplicated,
        rows_without_session=event_counts.without_session,
    )


def _build_failure_tables(failures: Sequence[Outcome]) -> list[ResultTable]:
    """Return a sample for each failure. Identical failures on several tables, as for a late export, share one."""
    groups: dict[tuple[Any, ...], list[Outcome]] = defaultdict(list)
    for failure in failures:
        groups[failure.name, failure.description, failure.failing_rows, *sorted(map(repr, failure.sample))].append(
            failure
        )
    return [_build_failure_table([failure.table for failure in group], group[0]) for group in groups.values()]


def _build_failure_table(table_names: Sequence[str], outcome: Outcome) -> ResultTable:
    title = f"{', '.join(table_names)}: {outcome.name} failed on {format_count(outcome.failing_rows, 'row')}."
    if outcome.description:
        title += f" Expected: {outcome.description}"
    return ResultTable(title, list(outcome.sample[0]), [list(row.values()) for row in outcome.sample])


def _get_table[TableT: (PlannedTable, PublishedTable)](tables: Sequence[TableT], name: str) -> TableT:
    tables_by_name = {table.name: table for table in tables}
    if name not in tables_by_name:
        raise UnknownNameError(f"There is no table {name!r} in this run. {suggest_name(name, tables_by_name)}")
    return tables_by_name[name]


def _format_date_suffix(dates: Sequence[dt.date]) -> str:
    return f" ({format_date_ranges(dates)})" if dates else ""
