"""`status` and `verify`, which compare the published tables with the export."""

import datetime as dt
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ga4sdk.builder.publishing import Publishable, TableSelector, prepare_run
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import WarehouseError
from ga4sdk.execution.definition_history import describe_definition_history
from ga4sdk.execution.display import Printable, ResultTable, format_count
from ga4sdk.execution.plan import RunOptions
from ga4sdk.execution.status import Status, build_status
from ga4sdk.execution.verification import (
    EXPIRED,
    IDENTIFYING_COLUMN_COUNT,
    OLD_DEFINITION,
    PAST_RETENTION,
    PENDING,
    Comparison,
    RebuildVerifier,
)
from ga4sdk.export.dates import DateLike, format_date_ranges
from ga4sdk.option_names import format_option
from ga4sdk.state.table_spec import Table, sort_topologically
from ga4sdk.state.warehouse_state import WarehouseState

_DEFAULT_DATE_COUNT = 7
_MAX_CHANGED_COLUMNS = 4


@attrs.frozen(kw_only=True, repr=False)
class Verification(Printable):
    """The result of `verify`.

    Attributes:
        days: The dates that were compared.
        tables: A comparison for each public table, and for each private table that differs.
        expired: Dates that were skipped because the export no longer has all of their data.
        pending: Dates that were skipped because their shards are new or have changed since the last run.
        old_definition: Dates that were skipped because their rows follow an earlier definition.
        past_retention: Dates that were skipped because they are older than a table's `partition_expiration_days`.
        skipped: The reason for each table that was not compared, by table name.
        notes: Descriptions of the date ranges whose rows follow another definition than the adjacent dates.
        bytes_billed: The bytes billed, or None on an engine that does not bill.
    """

    days: tuple[dt.date, ...]
    tables: tuple[Comparison, ...]
    expired: tuple[dt.date, ...]
    pending: tuple[dt.date, ...]
    old_definition: tuple[dt.date, ...]
    past_retention: tuple[dt.date, ...]
    skipped: Mapping[str, str]
    notes: tuple[str, ...]
    bytes_billed: int | None

    @property
    def differences(self) -> list[Comparison]:
        """The comparisons of the tables that differ from a rebuild."""
        return [comparison for comparison in self.tables if comparison.differs]

    @property
    def passed(self) -> bool:
        """Whether at least one date was compared and no table differs."""
        return bool(self.days) and not self.differences

    def to_result_tables(self) -> list[ResultTable]:
        header = ["table", "rows", "missing", "unexpected"]
        if self.differences:
            header.append("differs on")
        rows = []
        for comparison in self.tables:
            row = [comparison.table, comparison.rows, comparison.missing, comparison.unexpected]
            rows.append([*row, format_date_ranges(comparison.days)] if self.differences else row)
        summary = ResultTable(self._format_title(), header, rows, self._list_notes())
        return [summary, *map(_build_sample_table, self.differences)]

    def _format_title(self) -> str:
        rebuild = f"a rebuild of {format_count(len(self.days), 'day')} ({format_date_ranges(self.days)})"
        if self.differences:
            model_names = dict.fromkeys(comparison.owner for comparison in self.differences)
            return f"Not the same as {rebuild}: {', '.join(model_names)}"
        if not self.days:
            return "Nothing could be compared"
        return f"The other tables equal {rebuild}" if self.skipped else f"The tables equal {rebuild}"

    def _list_notes(self) -> list[str]:
        skipped_dates = {
            "expired from the export": self.expired,
            "new or changed in the export; publish first": self.pending,
            "kept under an earlier definition": self.old_definition,
            "older than partition_expiration_days": self.past_retention,
        }
        notes = [
            f"Not compared: {format_date_ranges(dates)} ({reason})." for reason, dates in skipped_dates.items() if dates
        ]
        notes += [f"Not compared: {name} ({reason})." for name, reason in self.skipped.items()]
        notes += self.notes
        if self.differences:
            notes.append(
                f"To fix them, publish those days again with {format_option('start')} and {format_option('end')},"
                f" or pass {format_option('rebuild', True)}."
            )
        return notes


def _build_sample_table(comparison: Comparison) -> ResultTable:
    """Tabulate the sample's identifying columns, and the columns in which the two versions of a row differ."""
    rows: Sequence[Mapping[str, Any]] = comparison.sample
    side_name, *names = rows[0]
    key_names, value_names = names[:IDENTIFYING_COLUMN_COUNT], names[IDENTIFYING_COLUMN_COUNT:]
    pairs = [
        (left, right)
        for left, right in itertools.pairwise(rows)
        if left[side_name] != right[side_name] and all(left[name] == right[name] for name in key_names)
    ]
    changed_names = [name for name in value_names if any(left[name] != right[name] for left, right in pairs)]
    shown_names = [*key_names, *changed_names[:_MAX_CHANGED_COLUMNS]]
    cells = [[row[name] for name in (side_name, *shown_names)] for row in rows]
    return ResultTable(f"{comparison.table}: some of the rows that differ", ["only", *shown_names], cells)


def status(project: Publishable, warehouse: Warehouse | None = None, *, select: TableSelector = None) -> Status:
    """Report each table's published dates and whether it is up to date. Scans no data and writes nothing.

    Args:
        project: A project, a model or an event factory.
        warehouse: The warehouse that holds the tables. The default is that of `publish`.
        select: Table names or tags. Only these tables and their inputs are reported.

    Returns:
        The status of each table. Print it for a summary.

    Raises:
        DefinitionError: A model is invalid, or `select` has an unknown name.
        ExportError: The export is missing or unreadable.
        WarehouseError: The warehouse cannot be opened.
    """
    tables = sort_topologically(project.tables(select))
    with project._resolve_warehouse(tables, warehouse).connect(write=False) as engine:
        state, execution_plan, _ = prepare_run(engine, tables, RunOptions(frozenset()))
        return build_status(tables, state, execution_plan)


def verify(
    project: Publishable,
    warehouse: Warehouse | None = None,
    *,
    select: TableSelector = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
) -> Verification:
    """Rebuild a date range in temporary tables and compare every row with the published one. Changes no table.

    Args:
        project: A project, a model or an event factory.
        warehouse: The warehouse that holds the tables. The default is that of `publish`.
        select: Table names or tags. Only these tables and their inputs are compared.
        start: The first date. With neither `start` nor `end`, the newest seven dates are compared.
        end: The last date.

    Returns:
        The comparison of each table, and the dates that were skipped. A difference does not raise.

    Raises:
        DefinitionError: A model or an argument is invalid.
        WarehouseError: The warehouse cannot be opened, or no date of the range is published.

    Examples:
        >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
        >>> result = sessions.publish()
        >>> verify(sessions).passed
        True
    """
    tables = sort_topologically(project.tables(select))
    options = RunOptions(frozenset(), start, end)
    with project._resolve_warehouse(tables, warehouse).connect(write=False) as engine:
        state, execution_plan, _ = prepare_run(engine, tables, RunOptions(frozenset()))
        verifier = RebuildVerifier(engine, tables, state, _clamp_to_published_dates(options, tables, state))
        comparisons = verifier.compare_tables() if verifier.compared_dates else []
    return Verification(
        days=tuple(sorted(verifier.compared_dates)),
        tables=tuple(
            comparison for comparison in comparisons if comparison.differs or comparison.table == comparison.owner
        ),
        expired=tuple(sorted(verifier.skipped_dates[EXPIRED])),
        pending=tuple(sorted(verifier.skipped_dates[PENDING])),
        old_definition=tuple(sorted(verifier.skipped_dates[OLD_DEFINITION])),
        past_retention=tuple(sorted(verifier.skipped_dates[PAST_RETENTION])),
        skipped=verifier.skipped_tables,
        notes=tuple(describe_definition_history(execution_plan.table_plans, state.ledger)),
        bytes_billed=engine.bytes_billed,
    )


def _clamp_to_published_dates(options: RunOptions, tables: Sequence[Table], state: WarehouseState) -> RunOptions:
    """Limit the range of `options` to the published dates, or to the newest of them if it has no range."""
    published_dates = {date for table in tables for date in state.ledger.get_dates(table.name) if date}
    if not published_dates:
        raise WarehouseError("These tables are not published in this warehouse, so nothing can be verified yet.")
    start = max(min(published_dates), options.start or dt.date.min)
    end = min(max(published_dates), options.end or dt.date.max)
    if start > end:
        raise WarehouseError(
            f"No day of that range is published. The tables hold {format_date_ranges(published_dates)}."
        )
    if not options.has_range:
        start = max(start, end - dt.timedelta(_DEFAULT_DATE_COUNT - 1))
    return attrs.evolve(options, start=start, end=end)
