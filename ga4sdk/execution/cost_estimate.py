"""Estimates the bytes that an execution plan would bill, by model.

Dry runs measure the reads of existing shards and tables. Constants approximate the reads of rows not yet written.
"""

from collections import Counter
from collections.abc import Collection, Mapping

from ga4sdk.engines.interface import Engine
from ga4sdk.execution.plan import ExecutionPlan
from ga4sdk.export.projection import EventProjection
from ga4sdk.export.scan import build_raw_query
from ga4sdk.external.table import Outside
from ga4sdk.incremental.batch import build_date_filter
from ga4sdk.incremental.from_export import SharedScan, group_shared_scans
from ga4sdk.incremental.invalidation import expand_dates, get_checkpoint_date
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.state.ledger import PartitionDate
from ga4sdk.state.table_spec import ByKey, ByWindow, FromExport, TableInput, View
from ga4sdk.state.warehouse_state import WarehouseState

_READS_PER_SHARD = 2
"""The columns read from a shard are staged, and then read back about once."""
_MIN_BILLED_BYTES = 10 * 2**20
_STATEMENTS_PER_TABLE = 4
_ALL_EVENTS_WEIGHT = 10
"""The assumed ratio of all events to those that a projection with `event_names` selects."""


def estimate_billed_bytes(engine: Engine, state: WarehouseState, plan: ExecutionPlan) -> dict[str, int] | None:
    """Return the estimated bytes of each stale model, or None if `engine` does not bill by bytes."""
    if not engine.capabilities.bills_by_bytes:
        return None
    scan_bytes: Counter[str] = Counter()
    for dates in plan.batches:
        for shared_scan in group_shared_scans(plan.table_plans, set(dates), state):
            scan_bytes.update(_allocate_scan_bytes(engine, shared_scan))
    min_table_bytes = len(plan.batches) * _STATEMENTS_PER_TABLE * _MIN_BILLED_BYTES
    bytes_by_model: Counter[str] = Counter()
    for table_plan in plan.table_plans:
        if table_plan.is_stale and not isinstance(table_plan.table.strategy, View):
            table_bytes = scan_bytes[table_plan.name] + _estimate_input_bytes(engine, state, table_plan)
            bytes_by_model[table_plan.table.model_name] += max(table_bytes, min_table_bytes)
    return dict(bytes_by_model)


def _allocate_scan_bytes(engine: Engine, shared_scan: SharedScan) -> Mapping[str, int]:
    """Divide the bytes of `shared_scan` among its tables, in proportion to the dates and values that each reads."""
    selections, projections = shared_scan.selections, shared_scan.projections
    scan = shared_scan.create_scan(engine.dialect)
    raw_query = build_raw_query(engine.dialect, scan, selections, engine.build_shard_query)
    total_bytes = max(_READS_PER_SHARD * engine.estimate_bytes(raw_query), len(selections) * _MIN_BILLED_BYTES)
    weights = {
        table.name: len(loads) * _get_projection_weight(projections[table.name])
        for table, loads in shared_scan.loads.items()
    }
    return {name: total_bytes * weight // sum(weights.values()) for name, weight in weights.items()}


def _get_projection_weight(projection: EventProjection) -> int:
    return len(projection.columns) * (1 if projection.event_names else _ALL_EVENTS_WEIGHT)


def _estimate_input_bytes(engine: Engine, state: WarehouseState, table_plan: TablePlan) -> int:
    """Return the bytes that a derived table reads from already published rows, such as its lookback window."""
    table = table_plan.table
    if table.query is None or isinstance(table.strategy, FromExport):
        return 0
    sources = (table_input.source for table_input in table.inputs)
    if not any(isinstance(source, Outside) or source.name in state.stored_tables for source in sources):
        return 0
    subqueries = {
        table_input.placeholder: f"({_select_stored_input(engine, state, table_plan, table_input)})"
        for table_input in table.inputs
    }
    return engine.estimate_bytes(engine.dialect.render(table.query, subqueries))


def _select_stored_input(engine: Engine, state: WarehouseState, table_plan: TablePlan, table_input: TableInput) -> str:
    """Return a query of the published rows of `table_input` that `table_plan` reads. A new column is NULL."""
    source, dialect = table_input.source, engine.dialect
    if isinstance(source, Outside):
        return state.external_tables[source].query
    stored_table = state.stored_tables.get(source.name)
    if stored_table is None or (source.schema.is_partitioned and "date" not in stored_table.columns):
        return dialect.build_empty_query(source.schema.columns)
    columns = (
        dialect.quote_identifier(name)
        if stored_table.columns.get(name) == dialect.render_type(type_)
        else dialect.build_null_column(name, type_)
        for name, type_ in source.schema.columns.items()
    )
    condition = build_date_filter(dialect, source, _get_input_dates(state, table_plan, table_input))
    return f"SELECT {', '.join(columns)} FROM {engine.quote_table(source.name)} AS _source WHERE {condition}"


def _get_input_dates(
    state: WarehouseState, table_plan: TablePlan, table_input: TableInput
) -> Collection[PartitionDate]:
    strategy, aggregate_table = table_plan.table.strategy, table_input.aggregate_table
    if isinstance(strategy, ByWindow) or (isinstance(strategy, ByKey) and strategy.near):
        return expand_dates(table_plan.dates, table_input.back, table_input.ahead)
    dates = state.ledger.get_dates(table_input.source.name)
    checkpoint = get_checkpoint_date(state.ledger, aggregate_table) if aggregate_table else None
    if checkpoint is None or table_plan.starts_empty:
        return dates
    # The dates up to the checkpoint are read only to create the aggregate table.
    if aggregate_table == table_plan.name:
        return set()
    return {date for date in dates if date and date > checkpoint}
