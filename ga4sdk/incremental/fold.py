"""Builds the change of the aggregate table of a `fold`, which has one row per key for the dates up to a checkpoint."""

import datetime as dt

import attrs

from ga4sdk.incremental.batch import Batch, TableChange, build_key_filter, build_key_hash_column
from ga4sdk.incremental.by_key import build_key_change
from ga4sdk.incremental.invalidation import PendingChanges, compute_checkpoint_date, get_checkpoint_date
from ga4sdk.state.ledger import UNPARTITIONED_KEY, PartitionDate
from ga4sdk.state.table_spec import PARTIAL_AGGREGATES_PLACEHOLDER, Table


def build_fold_change(batch: Batch, table: Table, pending_changes: PendingChanges) -> TableChange | None:
    """Return the change that advances the checkpoint of `table` and applies input changes before it, or None."""
    [source] = (
        table_input.source
        for table_input in table.inputs
        if table_input.aggregate_table and isinstance(table_input.source, Table)
    )
    old_checkpoint = get_checkpoint_date(batch.ledger, batch.get_target_name(table))
    new_checkpoint = batch.checkpoint_dates[table.name] = compute_checkpoint_date(batch.get_dates(source))
    change: TableChange | None
    if old_checkpoint == new_checkpoint:
        change = build_key_change(batch, table, pending_changes)
    elif (
        old_checkpoint
        and old_checkpoint < new_checkpoint
        and _is_checkpoint_valid(batch, table, source, pending_changes, old_checkpoint)
    ):
        dates = batch.get_dates(source)
        change = _merge_dates(
            batch, table, {date for date in dates if date and old_checkpoint < date <= new_checkpoint}
        )
    else:
        change = build_key_change(batch, table, PendingChanges(needs_full_refresh=True))
    if change is None:
        return None
    return attrs.evolve(change, partition_states={UNPARTITIONED_KEY: new_checkpoint.isoformat()})


def _is_checkpoint_valid(
    batch: Batch, table: Table, source: Table, pending_changes: PendingChanges, checkpoint: dt.date
) -> bool:
    """Return whether the stored rows of `table` are still the aggregates of `source` up to `checkpoint`."""
    if pending_changes.needs_full_refresh or batch.get_change_from(table):
        return False
    changed_dates = {
        input_table.name: batch.get_changed_dates(input_table) | pending_changes.dates.get(input_table.name, set())
        for input_table in table.input_tables
    }
    has_aggregated_changes = any(date and date <= checkpoint for date in changed_dates.pop(source.name))
    return not (has_aggregated_changes or any(changed_dates.values()))


def _merge_dates(batch: Batch, table: Table, dates: set[PartitionDate]) -> TableChange:
    """Return the change that merges the aggregates of the input's `dates` into the stored aggregates."""
    assert table.merge_query is not None
    dialect = batch.dialect
    subqueries = {
        table_input.placeholder: batch.render_input(table, table_input, dates if table_input.aggregate_table else None)
        for table_input in table.inputs
    }
    new_aggregates = batch.stage_rows(table, batch.render_query(table, subqueries))
    key_table = f"(SELECT {build_key_hash_column(dialect, table.key)} FROM ({new_aggregates}) AS _added) AS _keys"
    key_filter = build_key_filter(dialect, table.key, key_table)
    partial_aggregates = f"({batch.select_stored_rows(table, key_filter)} UNION ALL {new_aggregates})"
    merged = dialect.render(table.merge_query, {PARTIAL_AGGREGATES_PLACEHOLDER: partial_aggregates})
    return TableChange(partition_states={}, insert_query=batch.stage_rows(table, merged), delete_condition=key_filter)
