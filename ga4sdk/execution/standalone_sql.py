"""Renders a table as one self-contained SELECT over the export, with a CTE for each scan and each table."""

import datetime as dt
from collections import defaultdict

import attrs

from ga4sdk.engines.standalone_sources import build_export_query, build_external_table_query
from ga4sdk.export.scan import ExportScan, union_exports
from ga4sdk.export.sources import Export
from ga4sdk.external.table import Outside
from ga4sdk.incremental.batch import build_select
from ga4sdk.sql.dialects import Dialect
from ga4sdk.state.table_spec import EVENTS_PLACEHOLDER, ByKey, FromExport, Table, TableInput


@attrs.frozen
class _DateRange:
    """The dates from `start` to `end`, inclusive. `date.min` and `date.max` mean unbounded."""

    start: dt.date
    end: dt.date

    def expand_by(self, back: int, ahead: int) -> _DateRange:
        start = max(self.start.toordinal() - back, 1)
        end = min(self.end.toordinal() + ahead, dt.date.max.toordinal())
        return _DateRange(dt.date.fromordinal(start), dt.date.fromordinal(end))

    def __or__(self, other: _DateRange) -> _DateRange:
        return _DateRange(min(self.start, other.start), max(self.end, other.end))


def build_standalone_sql(dialect: Dialect, table: Table, start: dt.date | None, end: dt.date | None) -> str:
    """Return a query that computes the rows of `table` from `start` to `end` without reading a published table."""
    tables = [*table.ancestors.values(), table]
    date_ranges = _compute_date_ranges(tables, _DateRange(start or dt.date.min, end or dt.date.max))
    ctes, event_queries = _build_scan_ctes(dialect, table.root_tables, date_ranges)
    for cte_table in tables:
        subqueries = {
            table_input.placeholder: _render_input(dialect, cte_table, table_input) for table_input in cte_table.inputs
        }
        if cte_table.query is None:
            query = event_queries[cte_table.name]
        else:
            subqueries[EVENTS_PLACEHOLDER] = f"({event_queries.get(cte_table.name)})"
            query = dialect.render(cte_table.query, subqueries)
        ctes[_get_cte_name(dialect, cte_table)] = query
    condition = "TRUE"
    if "date" in table.schema.columns and (start or end):
        date_range = date_ranges[table.name]
        condition = f"date BETWEEN DATE '{date_range.start}' AND DATE '{date_range.end}'"
    with_clause = ",\n\n".join(f"{name} AS (\n{query}\n)" for name, query in ctes.items())
    return f"WITH {with_clause}\n\n{build_select(dialect, table, _get_cte_name(dialect, table), condition)}"


def _compute_date_ranges(tables: list[Table], output_range: _DateRange) -> dict[str, _DateRange]:
    """Return the dates of each of `tables` that are needed to compute `output_range` of the last one."""
    date_ranges = {tables[-1].name: output_range}
    for table in reversed(tables):
        reach = table.strategy.reach if isinstance(table.strategy, ByKey) else 0
        for table_input in table.inputs:
            input_range = date_ranges[table.name].expand_by(table_input.back + reach, table_input.ahead + reach)
            date_ranges[table_input.source.name] = input_range | date_ranges.get(table_input.source.name, input_range)
    return date_ranges


def _build_scan_ctes(
    dialect: Dialect, root_tables: list[Table], date_ranges: dict[str, _DateRange]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the CTEs that scan the exports, and the query of each root table's events, both by name."""
    strategies_by_exports: dict[tuple[Export, ...], dict[str, FromExport]] = defaultdict(dict)
    for table in root_tables:
        assert isinstance(table.strategy, FromExport)
        strategies_by_exports[table.strategy.exports][table.name] = table.strategy
    ctes: dict[str, str] = {}
    event_queries: dict[str, str] = {}
    for index, (exports, strategies) in enumerate(strategies_by_exports.items(), 1):
        scan = ExportScan(dialect, {name: strategy.projection for name, strategy in strategies.items()})
        start = min(date_ranges[name].start for name in strategies)
        end = max(date_ranges[name].end for name in strategies)
        cte_name = f"_export_{index}"
        ctes[cte_name] = _build_scan_query(scan, exports, start, end)
        event_queries |= {name: scan.get_projection(name).build_query(cte_name) for name in strategies}
    return ctes, event_queries


def _build_scan_query(scan: ExportScan, exports: tuple[Export, ...], start: dt.date, end: dt.date) -> str:
    queries = {export: build_export_query(scan.dialect, export, scan.raw_columns, start, end) for export in exports}
    return scan.build_query(union_exports(scan.dialect, scan, lambda _: queries))


def _render_input(dialect: Dialect, table: Table, table_input: TableInput) -> str:
    source = table_input.source
    if isinstance(source, Outside):
        return f"({build_external_table_query(dialect, source)})"
    cte_name = _get_cte_name(dialect, source)
    if table_input.aggregate_table == table.name:
        return f"(SELECT * FROM {cte_name} WHERE FALSE)"  # There is no checkpoint, so the aggregate table is empty.
    return cte_name


def _get_cte_name(dialect: Dialect, table: Table) -> str:
    return dialect.quote_identifier(f"{table.name}_rows")
