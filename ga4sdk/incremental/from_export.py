"""Builds the changes of the tables that read the export, from one shared scan of a batch's shards.

`split_into_batches` limits the size of that scan. Each batch is one transaction.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from ga4sdk.engines.interface import EngineCapabilities, SizeEstimate
from ga4sdk.export.projection import EventProjection, StagedProjection
from ga4sdk.export.scan import ExportScan, build_raw_query
from ga4sdk.export.shards import ShardSelection
from ga4sdk.export.sources import Export, FileExport
from ga4sdk.export.staging import AggregateQuery, StagingQuery
from ga4sdk.incremental.batch import Batch, TableChange
from ga4sdk.incremental.table_plan import ShardLoad, TablePlan
from ga4sdk.sql.dialects import Dialect
from ga4sdk.state.table_spec import EVENTS_PLACEHOLDER, FromExport, Table
from ga4sdk.state.warehouse_state import WarehouseState, get_exports

_REFERENCE_ROW_WIDTH = 100
"""`rows_per_batch` assumes this many staged values per row. Wider rows count proportionally more."""
_MAX_INLINE_AGGREGATES = 3
"""Each aggregate in the staging query may make BigQuery repeat the scan, and makes the query harder to plan."""


def split_into_batches(
    selections_by_date: Mapping[dt.date, Collection[ShardSelection]], capabilities: EngineCapabilities, row_width: int
) -> tuple[tuple[dt.date, ...], ...]:
    """Split the dates into consecutive batches within the shard and row limits of `capabilities`.

    `row_width` is the estimated number of staged values per event.
    """
    batches: list[list[dt.date]] = []
    shard_count, row_count = 0, 0.0
    for date, selections in selections_by_date.items():
        date_row_count = _count_rows(selections) * max(1, row_width / _REFERENCE_ROW_WIDTH)
        shard_count += len(selections)
        row_count += date_row_count
        max_row_count = capabilities.rows_per_batch
        if batches and len(batches[-1]) == 1:
            max_row_count *= 2  # One thread reads one file, so a batch should have at least two dates.
        if not batches or shard_count > capabilities.shards_per_batch or row_count > max_row_count:
            batches.append([])
            shard_count, row_count = len(selections), date_row_count
        batches[-1].append(date)
    return tuple(map(tuple, batches))


def _count_rows(selections: Collection[ShardSelection]) -> int:
    return sum(part.row_count for part in {part for selection in selections for part in selection.parts})


@attrs.frozen
class EventCounts:
    """The number of events that a table read, and of those that it excluded, by cause."""

    read: int = 0
    filtered: int = 0
    deduplicated: int = 0
    without_session: int = 0

    def __add__(self, other: EventCounts) -> EventCounts:
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return EventCounts(*(left + right for left, right in pairs))


@attrs.frozen
class SharedScan:
    """The tables that share one scan of the export, with the shards that each of them loads."""

    loads: Mapping[Table, Sequence[ShardLoad]]

    @property
    def selections(self) -> list[ShardSelection]:
        """The shards to scan, with one item per property and date."""
        return list({load.partition_key: load.selection for loads in self.loads.values() for load in loads}.values())

    @property
    def projections(self) -> dict[str, EventProjection]:
        return {table.name: table.strategy.projection for table in self.loads if isinstance(table.strategy, FromExport)}

    def create_scan(self, dialect: Dialect) -> ExportScan:
        return ExportScan(dialect, self.projections)

    def build_staged_projections(self, scan: ExportScan) -> dict[str, StagedProjection]:
        """Return each table's projection of `scan`, filtered to the table's partitions if the scan reads others too."""
        staged_projections, partition_count = {}, len(self.selections)
        for table, loads in self.loads.items():
            condition = None
            if len(loads) != partition_count:
                condition = _build_partition_filter(scan.dialect, loads, scan.date_column, scan.property_id_column)
            staged_projections[table.name] = scan.get_projection(table.name).add_condition(condition)
        return staged_projections


def group_shared_scans(
    table_plans: Iterable[TablePlan], dates: Collection[dt.date], state: WarehouseState
) -> list[SharedScan]:
    """Group the loads on `dates` into scans. Tables share one unless they read different shards for a partition."""
    groups: list[tuple[dict[str, object], dict[Table, list[ShardLoad]]]] = []
    for table_plan in table_plans:
        loads = [load for load in table_plan.loads if load.selection.date in dates]
        if not loads:
            continue
        sources: dict[str, object] = {
            export.property_id or "": (state.origins[export], export.export_types, _get_file_pattern(export))
            for export in get_exports(table_plan.table)
        }
        for group_sources, group_loads in groups:
            if all(group_sources.get(property_id, source) == source for property_id, source in sources.items()):
                group_sources.update(sources)
                group_loads[table_plan.table] = loads
                break
        else:
            groups.append((sources, {table_plan.table: loads}))
    return [SharedScan(group_loads) for _, group_loads in groups]


def _get_file_pattern(export: Export) -> str | None:
    """Return the file path or glob that distinguishes two exports in one directory, which have the same origin."""
    return export.path if isinstance(export, FileExport) and not Path(export.path).is_dir() else None


def stage_export_changes(batch: Batch, shared_scan: SharedScan) -> tuple[int, dict[str, EventCounts]]:
    """Stage `shared_scan` and add the change of each of its tables to `batch`.

    Returns:
        The number of events read, and the event counts of each table.
    """
    scan, selections = shared_scan.create_scan(batch.dialect), shared_scan.selections
    aggregates = _select_inline_aggregates(batch, shared_scan)
    staging_query = StagingQuery(scan, shared_scan.build_staged_projections(scan), aggregates)
    raw_query = build_raw_query(batch.dialect, scan, selections, batch.engine.build_shard_query)
    size_estimate = SizeEstimate(
        row_count=_count_rows(selections),
        values_per_row=sum(projection.estimated_width for projection in shared_scan.projections.values()),
        max_row_tag=staging_query.tag_count,
    )
    staging_table = batch.engine.stage_query(staging_query.build_query(raw_query), size_estimate)
    event_count, counts_by_table = _fetch_event_counts(batch, staging_query, staging_table)
    for table, loads in shared_scan.loads.items():
        insert_query: str | None
        if table.name in aggregates:
            insert_query = staging_query.build_aggregate_query(table.name, staging_table)
        else:
            insert_query = _build_insert_query(batch, table, staging_query, staging_table, counts_by_table[table.name])
        batch.changes[table.name] = _build_change(batch, table, loads, insert_query)
    return event_count, counts_by_table


def _select_inline_aggregates(batch: Batch, shared_scan: SharedScan) -> dict[str, AggregateQuery]:
    """Return the table queries to compute inside the staging query. On DuckDB, reading the staged rows is faster."""
    if not batch.engine.capabilities.bills_by_bytes:
        return {}

    def create_aggregate(table: Table) -> AggregateQuery:
        return AggregateQuery(
            lambda events: batch.render_query(table, {EVENTS_PLACEHOLDER: f"({events})"}), list(table.schema.columns)
        )

    projections = shared_scan.projections
    tables = [
        table for table in shared_scan.loads if table.query is not None and projections[table.name].event_names is None
    ]
    return {table.name: create_aggregate(table) for table in tables[:_MAX_INLINE_AGGREGATES]}


def _fetch_event_counts(
    batch: Batch, staging_query: StagingQuery, staging_table: str
) -> tuple[int, dict[str, EventCounts]]:
    queries = list(staging_query.build_count_queries(staging_table))
    if not staging_query.has_unfiltered_projection:
        queries.append(f"SELECT -1, COUNT(*), 0, 0, 0 FROM {staging_table}")
    rows = batch.engine.fetch_rows(" UNION ALL ".join(queries))
    counts_by_index = {index: EventCounts(*map(int, counts)) for index, *counts in rows}
    event_count = max((counts.read for counts in counts_by_index.values()), default=0)
    indexes = staging_query.table_indexes
    return event_count, {name: counts_by_index.get(index, EventCounts()) for name, index in indexes.items()}


def _build_insert_query(
    batch: Batch, table: Table, staging_query: StagingQuery, staging_table: str, counts: EventCounts
) -> str | None:
    """Return a query of the new rows of `table` over its staged events, or None if there are none."""
    assert isinstance(table.strategy, FromExport)
    events = staging_query.build_events_query(table.name, staging_table, has_duplicates=counts.deduplicated > 0)
    if table.query is not None:
        return batch.stage_if_precomputed(table, batch.render_query(table, {EVENTS_PLACEHOLDER: f"({events})"}))
    if counts.read == counts.filtered:
        return None
    # Staging a few named events once is cheaper than filtering the staging table on each read, unless that is billed.
    if table.strategy.projection.event_names and not batch.engine.capabilities.bills_by_bytes:
        return batch.stage_if_precomputed(table, events)
    return events


def _build_change(batch: Batch, table: Table, loads: Sequence[ShardLoad], insert_query: str | None) -> TableChange:
    partition_states = {load.partition_key: load.selection.state for load in loads}
    change = batch.build_partition_change(table, partition_states, insert_query)
    stored_partitions = batch.ledger.get_partitions(batch.get_target_name(table))
    shared_dates = {date for _, date in stored_partitions.keys() - partition_states.keys()} & change.dates
    if not shared_dates:
        return change
    # The rows of other properties on these dates must remain, because their shards may have expired.
    reloads = [load for load in loads if load.partition_key in stored_partitions]
    return attrs.evolve(
        change,
        delete_condition=_build_partition_filter(batch.dialect, reloads, "date", "property_id") if reloads else None,
        replaced_dates=change.replaced_dates - shared_dates,
    )


def _build_partition_filter(
    dialect: Dialect, loads: Sequence[ShardLoad], date_column: str, property_column: str
) -> str:
    """Return a condition that a row's property and date are those of one of `loads`."""
    dates_by_property: dict[str, set[dt.date]] = defaultdict(set)
    for load in loads:
        property_id, _ = load.partition_key
        dates_by_property[property_id].add(load.selection.date)
    conditions = (
        f"{dialect.build_in_condition(property_column, [property_id])}"
        f" AND {dialect.build_date_filter(dates, date_column)}"
        for property_id, dates in dates_by_property.items()
    )
    date_filter = dialect.build_date_filter((load.selection.date for load in loads), date_column)
    return f"{date_filter} AND ({' OR '.join(conditions)})"
