"""Invalidation: how a late or rewritten shard makes the dates of derived tables stale, including later dates.

Suppose that the shard of March 3 arrives after March 1 to 10 were published, and `sessions` has `lookback_days=2`.

1. The planner compares each date's shards with the ledger's partition entry (`execution.shard_loads.plan_shard_loads`).
   They differ for March 3, so every table that reads the export replaces that partition.
2. Each derived table collects the changed dates of its inputs. Those of the current run come from the inputs' plans,
   or from the `Batch` during execution. Those of earlier runs that did not include the table come from
   `find_pending_changes`: they are the partitions with a higher ledger version than the table's watermark.
3. For a `ByWindow` table, `find_invalidated_dates` inverts each input's window. A date reads the input from `back`
   days before it to `ahead` days after it, so a changed date invalidates the `back` days after it and the `ahead`
   days before it. Here `back=2`, and March 3, 4 and 5 are stale.
4. The dates that a table rewrites are the changed dates for the tables that read it, so steps 2 and 3 repeat in
   dependency order. The commit stores the new partition versions and watermarks together with the rows.

`by_partition` may then reduce the stale dates to those with changed keys or changed rows. The other strategies use
the same changed dates differently: `ByKey` recomputes the keys that occur on them (`by_key`), and `Full` recomputes
everything. A `fold` stores aggregates up to the checkpoint date that this module computes, so only a change on or
before that date invalidates them (`fold`).
"""

import datetime as dt
import json
from collections.abc import Callable, Iterable, Mapping

import attrs

from ga4sdk.external.table import Outside
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.sql.dialects import group_consecutive_dates
from ga4sdk.state.ledger import EntryKind, Ledger, PartitionDate, PartitionKey
from ga4sdk.state.table_spec import Table, TableInput
from ga4sdk.state.warehouse_state import WarehouseState

CHECKPOINT_LAG_DAYS = 35
"""The minimum age of a checkpoint. Google rewrites a shard for days, and a session id can recur for weeks."""
CHECKPOINT_INTERVAL_DAYS = 7
"""The step by which a checkpoint advances. BigQuery bills every update of an aggregate table for the whole table."""
EXTERNAL_DATES_KEY: PartitionKey = ("external_dates", None)
"""The key of the watermark entry which records that a table includes the dates that only its external inputs have."""


def find_invalidated_dates(
    inputs: Iterable[TableInput], changed_dates: Mapping[str, Iterable[PartitionDate]], covered_dates: set[dt.date]
) -> set[dt.date]:
    """Return the `covered_dates` whose window over one of `inputs` contains a changed date.

    Args:
        inputs: The inputs of a `ByWindow` table.
        changed_dates: The changed dates of each input, by table name. None, the date of an unpartitioned input,
            invalidates all dates.
        covered_dates: The dates that the table has partitions for.
    """
    invalidated_dates: set[dt.date] = set()
    for table_input in inputs:
        dates = set(changed_dates.get(table_input.source.name, ()))
        if None in dates:
            invalidated_dates |= covered_dates
        else:
            # The window is inverted: a table that reads `back` days is stale for `back` days after a change.
            invalidated_dates |= expand_dates(dates, back=table_input.ahead, ahead=table_input.back)
    return invalidated_dates & covered_dates


def expand_dates(dates: Iterable[PartitionDate], back: int, ahead: int) -> set[dt.date]:
    """Return `dates` with the `back` days before and the `ahead` days after each. None is ignored.

    Examples:
        >>> sorted(date.day for date in expand_dates([dt.date(2026, 3, 3)], back=0, ahead=2))
        [3, 4, 5]
    """
    expanded_dates: set[dt.date] = set()
    for first, last in group_consecutive_dates(filter(None, dates)):
        first_ordinal = max(first.toordinal() - back, 1)
        last_ordinal = min(last.toordinal() + ahead, dt.date.max.toordinal())
        expanded_dates.update(map(dt.date.fromordinal, range(first_ordinal, last_ordinal + 1)))
    return expanded_dates


def get_covered_dates(table: Table, get_dates: Callable[[Table], Iterable[PartitionDate]]) -> set[dt.date]:
    """Return the dates that a `ByWindow` table covers: those of its inputs, and the external dates that it has."""
    sources = [*table.root_tables, *table.input_tables]
    if table.has_external_dates:
        sources.append(table)
    return {date for source in sources for date in get_dates(source) if date}


@attrs.frozen
class PendingChanges:
    """The input changes after a table's watermark, committed by earlier runs that did not include the table.

    Attributes:
        needs_full_refresh: The table is new, or an input was replaced as a whole.
        dates: The changed dates of each input, by table name.
        has_replaced_rows: Some of those partitions existed at the watermark, and their previous rows are deleted.
        lacks_external_dates: The table was written by a release that omitted the dates with no shard.
    """

    needs_full_refresh: bool
    dates: Mapping[str, frozenset[PartitionDate]] = attrs.field(factory=dict)
    has_replaced_rows: bool = False
    lacks_external_dates: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.needs_full_refresh or self.lacks_external_dates or any(self.dates.values()))


def find_pending_changes(
    table: Table, state: WarehouseState, get_target_name: Callable[[Table], str], *, table_plan: TablePlan | None = None
) -> PendingChanges:
    """Return the committed changes of the inputs of `table` that are newer than its watermark.

    Args:
        table: A derived table.
        state: Provides the ledger and the versions of external tables.
        get_target_name: Returns the name under which the ledger has a table's entries in this run.
        table_plan: The plan of `table`. If its action is `change`, a new input does not invalidate earlier dates.
    """
    ledger, target_name = state.ledger, get_target_name(table)
    watermark = ledger.get_entry(target_name, EntryKind.WATERMARK)
    is_change = table_plan is not None and table_plan.action == "change"
    if watermark is None:
        no_dates: dict[str, frozenset[PartitionDate]] = {source.name: frozenset() for source in table.input_tables}
        return PendingChanges(needs_full_refresh=not is_change, dates=no_dates)
    stored_versions = json.loads(watermark.state)
    current_versions = json.loads(serialize_input_versions(table, state, get_target_name))
    if table_plan and table_plan.is_upgrade and is_change:
        common_inputs = stored_versions.keys() & current_versions.keys()
        has_replaced_input = any(stored_versions[name] != current_versions[name] for name in common_inputs)
    else:
        has_replaced_input = stored_versions != current_versions and not is_change
    if has_replaced_input:
        return PendingChanges(needs_full_refresh=True)
    changed_dates, has_replaced_rows = {}, False
    for source in table.input_tables:
        partitions = ledger.get_partitions(get_target_name(source))
        newer = {key: entry for key, entry in partitions.items() if entry.version > watermark.version}
        changed_dates[source.name] = frozenset(date for _, date in newer)
        has_replaced_rows |= any(entry.created_version <= watermark.version for entry in newer.values())
    includes_external_dates = EXTERNAL_DATES_KEY in ledger.get_entries(target_name, EntryKind.WATERMARK)
    return PendingChanges(
        needs_full_refresh=False,
        dates=changed_dates,
        has_replaced_rows=has_replaced_rows,
        lacks_external_dates=table.has_external_dates and not includes_external_dates,
    )


def serialize_input_versions(table: Table, state: WarehouseState, get_target_name: Callable[[Table], str]) -> str:
    """Return the payload of the watermark of `table`: for each input, a version that changes if it is replaced."""

    def get_version(source: Table | Outside) -> str | int | None:
        if isinstance(source, Outside):
            return state.external_tables[source].version
        entry = state.ledger.get_entry(get_target_name(source), EntryKind.TABLE_STATE)
        return entry.created_version if entry else None

    versions = {table_input.source.name: get_version(table_input.source) for table_input in table.inputs}
    return json.dumps(versions, sort_keys=True)


def compute_checkpoint_date(dates: Iterable[PartitionDate]) -> dt.date:
    """Return the last date that the aggregate table of a `fold` should include, if its input has `dates`."""
    newest_ordinal = max(filter(None, dates), default=dt.date.min).toordinal()
    interval_count = (newest_ordinal - CHECKPOINT_LAG_DAYS) // CHECKPOINT_INTERVAL_DAYS
    return dt.date.fromordinal(max(interval_count * CHECKPOINT_INTERVAL_DAYS, 1))


def get_checkpoint_date(ledger: Ledger, aggregate_table: str) -> dt.date | None:
    """Return the last date that `aggregate_table` includes, which is the state of its single partition entry."""
    entry = ledger.get_entry(aggregate_table, EntryKind.PARTITION)
    return dt.date.fromisoformat(entry.state) if entry and entry.state else None
