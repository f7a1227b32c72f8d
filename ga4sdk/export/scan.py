"""Builds the SQL that reads the export once for many tables.

`build_raw_query` unions the selected shards of all exports. `ExportScan` computes every table's columns from that.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ga4sdk.export.columns import (
    BATCH_COLUMNS,
    DATE_COLUMN,
    EVENT_ORDER_COLUMNS,
    PROPERTY_ID_COLUMN,
    TIED_COLUMN,
    FieldReference,
)
from ga4sdk.export.projection import EventProjection, StagedProjection
from ga4sdk.export.schema import flatten_path, select_column_types
from ga4sdk.export.shards import Shard, ShardSelection
from ga4sdk.export.sources import Export
from ga4sdk.sql.common_subexpressions import RowTags, SubexpressionEliminator
from ga4sdk.sql.deduplication import build_tie_condition, supports_tie_detection
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.types import TEXT, Expression, SqlType

ROW_TAG = "_route"
"""The staged column that lets a table read only its rows: the 1-based index into `ExportScan.event_names`, or 0."""
_TIED_ROWS = "\0tied"
"""A sentinel in a set of event names, which selects the rows that may tie in event order."""

type ColumnTypes = Mapping[str, SqlType]
type ShardQueryBuilder = Callable[[Sequence[Shard], ColumnTypes], str]
"""Builds a SELECT over shards of one export: each column under its flattened path, then `_date` and `_export_type`."""


class ExportScan:
    """One scan of the export that computes `projections`, which are keyed by table name."""

    def __init__(self, dialect: Dialect, projections: Mapping[str, EventProjection]) -> None:
        self.dialect = dialect
        self._expressions = SubexpressionEliminator(dialect)
        self.event_names = sorted(
            {name for projection in projections.values() for name in projection.event_names or ()}
        )
        self._reads_all_events = any(projection.event_names is None for projection in projections.values())
        self.needs_ties = any(map(self._uses_tie_detection, projections.values()))
        self.date_column = self._expressions.add_output("date", DATE_COLUMN, None)
        self.property_id_column = self._expressions.add_output("property_id", PROPERTY_ID_COLUMN, None)
        self._projections = {name: self._add_projection(projection) for name, projection in projections.items()}

    def get_projection(self, table_name: str) -> StagedProjection:
        return self._projections[table_name]

    @property
    def raw_columns(self) -> dict[str, SqlType]:
        """The export's columns that the staging query references."""
        paths = {"event_name", "event_timestamp"}
        paths.update(node.path for node in self._expressions.named_expressions if isinstance(node, FieldReference))
        if self.needs_ties:
            paths.update(EVENT_ORDER_COLUMNS)
        return select_column_types(paths)

    def build_query(self, raw_query: str) -> str:
        """Build the staging query over `raw_query`, which has `raw_columns` and the columns that a reader adds."""
        ctes = [f"_step0 AS ({self._build_tagged_query(raw_query)})"]
        for index, expressions in enumerate(self._expressions.build_projections(self._build_guard)):
            select_list = ",\n  ".join(expressions)
            ctes.append(f"_step{index + 1} AS (SELECT *,\n  {select_list}\nFROM _step{index})")
        columns = ", ".join(self.get_staged_columns(self._projections))
        return f"WITH {',\n'.join(ctes)}\nSELECT {columns} FROM _step{len(ctes) - 1}"

    def get_staged_columns(self, table_names: Iterable[str]) -> list[str]:
        """Return the quoted names of the staged columns that these tables read. `ROW_TAG` is the first."""
        columns = [ROW_TAG, *map(self.dialect.quote_identifier, (self.date_column, self.property_id_column))]
        for table_name in table_names:
            staged = self._projections[table_name]
            columns.extend(filter(None, (*staged.columns.values(), staged.filter_column, staged.tied_column)))
        return list(dict.fromkeys(columns))

    def build_tag_filter(self, event_names: Collection[str]) -> str:
        """Build the condition on `ROW_TAG` that selects the rows with these `event_names`."""
        tags = (str(tag) for tag, name in enumerate(self.event_names, 1) if name in event_names)
        return f"{ROW_TAG} IN ({', '.join(tags)})"

    def _uses_tie_detection(self, projection: EventProjection) -> bool:
        return projection.id_only_breaks_ties and supports_tie_detection(self.dialect)

    def _add_projection(self, projection: EventProjection) -> StagedProjection:
        def add_column(name_hint: str, expression: Expression, row_tags: RowTags) -> str:
            return self.dialect.quote_identifier(self._expressions.add_output(name_hint, expression, row_tags))

        event_names, filter_condition = projection.event_names, projection.filter_condition
        tie_breakers: list[str | None] = []
        if self._uses_tie_detection(projection):
            tie_breakers.append(projection.unique_by)
            # Only the event order makes the batch columns redundant on untied rows. Other tables may store them.
            if projection.has_event_order:
                tie_breakers.extend(BATCH_COLUMNS)
        return StagedProjection(
            dialect=self.dialect,
            projection=projection,
            columns={
                name: add_column(name, column, frozenset([_TIED_ROWS]) if name in tie_breakers else event_names)
                for name, column in projection.columns.items()
            },
            conditions=() if event_names is None else (self.build_tag_filter(event_names),),
            filter_column=None if filter_condition is None else add_column("keep", filter_condition, event_names),
            tied_column=add_column("tied", TIED_COLUMN, None) if tie_breakers else None,
        )

    def _build_tagged_query(self, raw_query: str) -> str:
        literals = [self.dialect.quote_string(name) for name in self.event_names]
        cases = " ".join(f"WHEN {literal} THEN {tag}" for tag, literal in enumerate(literals, 1))
        row_tag = f"CASE event_name {cases} ELSE 0 END" if cases else "0"
        where_clause = "" if self._reads_all_events else f" WHERE event_name IN ({', '.join(literals)})"
        return f"SELECT *, {row_tag} AS {ROW_TAG} FROM (\n{raw_query}\n) AS _raw{where_clause}"

    def _build_guard(self, row_tags: frozenset[str]) -> str | None:
        """Build the condition under which a value for `row_tags` is computed, or return None for all rows."""
        if not self._reads_all_events and row_tags >= set(self.event_names):
            return None
        conditions = []
        if event_names := row_tags - {_TIED_ROWS}:
            conditions.append(self.build_tag_filter(event_names))
        if _TIED_ROWS in row_tags:
            conditions.append("_tied")
        return " OR ".join(conditions)


def build_raw_query(
    dialect: Dialect, scan: ExportScan, selections: Sequence[ShardSelection], build_shard_query: ShardQueryBuilder
) -> str:
    """Build the input of `scan`: the rows of `selections`, which may belong to several exports."""
    by_export: dict[Export, list[ShardSelection]] = defaultdict(list)
    for selection in selections:
        by_export[selection.shard.export].append(selection)

    def build_export_queries(columns: ColumnTypes) -> dict[Export, str]:
        return {export: build_selection_query(columns, group, build_shard_query) for export, group in by_export.items()}

    return union_exports(dialect, scan, build_export_queries)


def union_exports(
    dialect: Dialect, scan: ExportScan, build_export_queries: Callable[[ColumnTypes], Mapping[Export, str]]
) -> str:
    """Union the rows of all exports, and add `_property_id` and, if `scan` needs it, `_tied`.

    `build_export_queries` returns a query for each export, with at least the columns that it is passed.
    """

    def build_union(columns: ColumnTypes) -> str:
        names = dialect.quote_identifiers(_list_reader_columns(columns))
        return "\nUNION ALL ".join(
            f"SELECT {names}, CAST({dialect.render_literal(export.property_id)} AS {dialect.render_type(TEXT)})"
            f" AS _property_id FROM ({query}) AS _export"
            for export, query in build_export_queries(columns).items()
        )

    events_query = build_union(scan.raw_columns)
    if not scan.needs_ties:
        return events_query
    tie_condition = build_tie_condition(EVENT_ORDER_COLUMNS, build_union(select_column_types(EVENT_ORDER_COLUMNS)))
    return f"SELECT *, {tie_condition} AS _tied FROM ({events_query}) AS _exports"


def build_selection_query(
    columns: ColumnTypes, selections: Sequence[ShardSelection], build_shard_query: ShardQueryBuilder
) -> str:
    """Build the query of `columns` over the `selections` of one export."""
    names = ", ".join(_list_reader_columns(columns))
    queries = []
    if single_shards := [selection.shard for selection in selections if not selection.top_up]:
        queries.append(f"SELECT {names} FROM ({build_shard_query(single_shards, columns)}) AS _whole")
    if paired_shards := [shard for selection in selections if selection.top_up for shard in selection.shards]:
        top_up_query = build_top_up_query(build_shard_query(paired_shards, columns))
        queries.append(f"SELECT {names} FROM ({top_up_query}) AS _topped_up")
    return "\nUNION ALL ".join(queries)


def build_top_up_query(shard_query: str) -> str:
    """Filter `shard_query` to each date's daily rows or, if it has none, its fresh rows and any later intraday rows."""
    max_daily, max_fresh = _build_max_timestamp("daily"), _build_max_timestamp("fresh")
    return (
        f"SELECT * FROM ({shard_query}) AS _shards WHERE TRUE\n"
        f"QUALIFY _export_type = 'daily' OR ({max_daily} IS NULL AND (_export_type = 'fresh'"
        f" OR COALESCE(event_timestamp > {max_fresh}, {max_fresh} IS NULL)))"
    )


def _build_max_timestamp(export_type: str) -> str:
    return f"MAX(IF(_export_type = '{export_type}', COALESCE(event_timestamp, 0), NULL)) OVER (PARTITION BY _date)"


def _list_reader_columns(columns: ColumnTypes) -> list[str]:
    return [*map(flatten_path, columns), "_date", "_export_type"]
