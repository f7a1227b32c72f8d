"""Builds the query that fills a staging table from a scan, and the queries that read events and counts from it.

Aggregates can be computed inside the staging query. On an engine that bills by bytes, that avoids writing the columns
of every event and paying to read them back. The statement still references the export once.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import attrs

from ga4sdk.export.projection import StagedProjection
from ga4sdk.export.scan import ROW_TAG, ExportScan

_TABLE_INDEX = "table_index"
_COUNT_COLUMNS = ("read_count", "filtered_count", "duplicate_count", "sessionless_count")
_SCAN_CTE = "_scanned"


@attrs.frozen
class AggregateQuery:
    """A table that aggregates events. `build_query` maps the SQL of its events to a query with these `columns`."""

    build_query: Callable[[str], str]
    columns: Sequence[str]


@attrs.frozen
class _Branch:
    """A UNION ALL branch of the staging query, with its own row tag and its own staged columns."""

    row_tag: int
    query: str
    staged_columns: Mapping[str, str]

    def build_read_query(self, staging_table: str) -> str:
        columns = ", ".join(f"{staged_name} AS {name}" for name, staged_name in self.staged_columns.items())
        return f"SELECT {columns} FROM {staging_table} AS _stage WHERE {ROW_TAG} = {self.row_tag}"


class StagingQuery:
    """The layout of a staging table: the events, then one branch per aggregate and per count of all events.

    `projections` and `aggregates` are keyed by table name. The events of a table in `aggregates` are not staged.
    """

    def __init__(
        self, scan: ExportScan, projections: Mapping[str, StagedProjection], aggregates: Mapping[str, AggregateQuery]
    ) -> None:
        self._scan = scan
        self._event_tag_count = len(scan.event_names)
        self.has_unfiltered_projection = any(staged.projection.event_names is None for staged in projections.values())
        self.table_indexes = {table_name: index for index, table_name in enumerate(projections)}
        self._branches: dict[tuple[str, Literal["aggregate", "counts"]], _Branch] = {}
        for table_name, aggregate in aggregates.items():
            query = aggregate.build_query(projections[table_name].build_query(_SCAN_CTE))
            self._branches[table_name, "aggregate"] = self._create_branch(query, aggregate.columns)
        for table_name, staged in projections.items():
            if aggregates and staged.projection.event_names is None:
                query = _build_count_query({self.table_indexes[table_name]: staged}, _SCAN_CTE)
                self._branches[table_name, "counts"] = self._create_branch(query, (_TABLE_INDEX, *_COUNT_COLUMNS))
        is_event_row = f"{ROW_TAG} <= {self._event_tag_count}" if aggregates else None
        self._projections = {
            table_name: staged.add_condition(is_event_row)
            for table_name, staged in projections.items()
            if table_name not in aggregates
        }

    @property
    def tag_count(self) -> int:
        """The largest value of `ROW_TAG`."""
        return self._event_tag_count + len(self._branches)

    def build_query(self, raw_query: str) -> str:
        """Build the query that fills the staging table from `raw_query`."""
        scan_query = self._scan.build_query(raw_query)
        if not self._branches:
            return scan_query
        _, *event_columns = self._scan.get_staged_columns(self._projections)
        branches = self._branches.values()
        all_columns = [*event_columns, *(name for branch in branches for name in branch.staged_columns.values())]

        def build_select(row_tag: str | int, values: Mapping[str, str], source: str) -> str:
            select_list = ", ".join(f"{values.get(name, 'NULL')} AS {name}" for name in all_columns)
            return f"SELECT {row_tag} AS {ROW_TAG}, {select_list} FROM {source}"

        event_source = f"{_SCAN_CTE} WHERE {self._build_event_filter()}"
        selects = [build_select(ROW_TAG, {name: name for name in event_columns}, event_source)]
        for branch in branches:
            values = {staged_name: name for name, staged_name in branch.staged_columns.items()}
            selects.append(build_select(branch.row_tag, values, f"({branch.query}) AS _part"))
        return f"WITH {_SCAN_CTE} AS ({scan_query})\n" + "\nUNION ALL ".join(selects)

    def build_events_query(self, table_name: str, staging_table: str, *, has_duplicates: bool) -> str:
        return self._projections[table_name].build_query(staging_table, has_duplicates=has_duplicates)

    def build_aggregate_query(self, table_name: str, staging_table: str) -> str:
        return self._branches[table_name, "aggregate"].build_read_query(staging_table)

    def build_count_queries(self, staging_table: str) -> list[str]:
        """Build queries that together return one row for each table that read an event.

        A row has the table's index in `table_indexes`, and its counts of read, filtered, duplicate and sessionless
        events.
        """
        queries = [
            branch.build_read_query(staging_table) for (_, kind), branch in self._branches.items() if kind == "counts"
        ]
        uncounted_projections = {
            self.table_indexes[table_name]: staged
            for table_name, staged in self._projections.items()
            if (table_name, "counts") not in self._branches
        }
        return queries + [_build_count_query(group, staging_table) for group in _group_by_counts(uncounted_projections)]

    def _create_branch(self, query: str, columns: Sequence[str]) -> _Branch:
        row_tag, quote = self.tag_count + 1, self._scan.dialect.quote_identifier
        return _Branch(row_tag, query, {quote(column): quote(f"_part{row_tag}_{column}") for column in columns})

    def _build_event_filter(self) -> str:
        """Build the condition that selects the events of the tables that are not aggregated in the staging query."""
        event_names: set[str] = set()
        for staged in self._projections.values():
            if staged.projection.event_names is None:
                return "TRUE"
            event_names |= staged.projection.event_names
        return self._scan.build_tag_filter(event_names) if self._projections else "FALSE"


def _group_by_counts(projections: Mapping[int, StagedProjection]) -> list[dict[int, StagedProjection]]:
    """Group the projections that one query can count, so that all tables of an `EventFactory` need one pass."""
    groups: list[dict[int, StagedProjection]] = []
    for index, staged in projections.items():
        for group in groups:
            if all(_can_count_together(staged, member) for member in group.values()):
                group[index] = staged
                break
        else:
            groups.append({index: staged})
    return groups


def _can_count_together(left: StagedProjection, right: StagedProjection) -> bool:
    left_names, right_names = left.projection.event_names, right.projection.event_names
    are_disjoint = bool(left_names and right_names and left_names.isdisjoint(right_names))
    return are_disjoint and _build_count_expressions(left) == _build_count_expressions(right)


def _build_count_query(projections: Mapping[int, StagedProjection], staging_table: str) -> str:
    """Build the query of `_TABLE_INDEX` and `_COUNT_COLUMNS` for one group of `projections`, keyed by table index."""
    first = next(iter(projections.values()))
    cases = " ".join(f"WHEN {staged.condition} THEN {index}" for index, staged in projections.items())
    expressions = zip(_build_count_expressions(first), _COUNT_COLUMNS, strict=True)
    counts = ", ".join(f"{expression} AS {name}" for expression, name in expressions)
    condition = " OR ".join(staged.condition for staged in projections.values())
    daily_query = (
        f"SELECT CASE {cases} END AS {_TABLE_INDEX}, {counts} FROM {staging_table} AS _stage"
        f" WHERE {condition} GROUP BY 1, {first.columns['date']}"
    )
    sums = ", ".join(f"SUM({name}) AS {name}" for name in _COUNT_COLUMNS)
    return f"SELECT {_TABLE_INDEX}, {sums} FROM ({daily_query}) AS _daily GROUP BY 1"


def _build_count_expressions(staged: StagedProjection) -> tuple[str, ...]:
    """Build the aggregate over the rows of one date for each of `_COUNT_COLUMNS`."""
    passes_filter = f"{staged.filter_column} IS TRUE" if staged.filter_column else "TRUE"
    duplicate_count, is_sessionless = "0", "FALSE"
    if unique_by := staged.projection.unique_by:
        key = f"CASE WHEN {passes_filter} THEN {staged.columns[unique_by]} END"
        duplicate_count = f"COUNT({key}) - COUNT(DISTINCT {key})"
    if "session_id" in staged.columns:
        is_sessionless = f"{passes_filter} AND {staged.columns['session_id']} IS NULL"
    return (
        "COUNT(*)",
        f"COUNT(CASE WHEN NOT ({passes_filter}) THEN 1 END)",
        duplicate_count,
        f"COUNT(CASE WHEN {is_sessionless} THEN 1 END)",
    )
