"""Decides which shards a table reads, by comparing the export's current shards with the ledger's partition entries.

A new, late or rewritten shard is detected in `plan_shard_loads`. `ga4sdk.incremental.invalidation` explains how it
then invalidates the dates of derived tables. `LoadHistory` finds the published dates that a rebuild would lose.

All decisions and notes are based on metadata only, so `plan` and `publish` report the same.
"""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

import attrs

from ga4sdk.export.dates import format_date_ranges
from ga4sdk.export.file_selection import INCOMPLETE_REASONS, MISSING_PARTS, get_reason_to_keep
from ga4sdk.export.shards import Shard, ShardPart, ShardSelection, parse_state
from ga4sdk.export.sources import EXPORT_TYPES
from ga4sdk.incremental.table_plan import ShardLoad, get_partition_key
from ga4sdk.option_names import format_option
from ga4sdk.state.ledger import SHADOW_PREFIX, LedgerEntry, PartitionDate, PartitionKey, get_shadow_name
from ga4sdk.state.table_spec import FromExport, Table, TableKind
from ga4sdk.state.table_state import TableState
from ga4sdk.state.warehouse_state import WarehouseState


def plan_shard_loads(
    selections: Iterable[ShardSelection],
    loaded: Mapping[PartitionKey, LedgerEntry],
    get_reload_reason: Callable[[dt.date, LedgerEntry], str | None],
    *,
    published: Container[PartitionKey] = (),
    accepts_fewer_rows: bool = False,
) -> tuple[list[ShardLoad], dict[PartitionKey, str]]:
    """Return the loads, and the reason for each partition that is skipped although its shard is new or changed.

    Args:
        selections: The export's current shards, with one item per property and date.
        loaded: The table's partition entries.
        get_reload_reason: Returns the reason to read an unchanged date, or None.
        published: The partitions that the table's model has. A table that starts empty must not omit them.
        accepts_fewer_rows: Also read an incomplete shard, unless its export type differs from the loaded one.
    """
    loads, skip_reasons = [], {}
    for selection in selections:
        key, export_type = get_partition_key(selection), selection.shard.export_type
        entry = loaded.get(key)
        if entry is None:
            if selection.shard.has_gap and key not in published and not accepts_fewer_rows:
                skip_reasons[key] = MISSING_PARTS
            else:
                loads.append(ShardLoad(selection, "new"))
        elif selection.matches_state(entry.state):
            if reason := ("streaming" if selection.is_streaming else get_reload_reason(selection.date, entry)):
                loads.append(ShardLoad(selection, reason))
        else:
            loaded_type, reason = get_loaded_export_type(entry), get_skip_reason(selection, entry)
            is_same_type = loaded_type == export_type
            if reason and not (accepts_fewer_rows and is_same_type):
                skip_reasons[key] = reason
            else:
                loads.append(ShardLoad(selection, "changed" if is_same_type else f"{loaded_type} became {export_type}"))
    return loads, skip_reasons


def get_loaded_export_type(entry: LedgerEntry) -> str:
    """Return the export type of the shard that the partition `entry` was loaded from."""
    return str(json.loads(entry.state)["type"])


def get_skip_reason(selection: ShardSelection, entry: LedgerEntry) -> str | None:
    """Return the reason not to replace `entry` with `selection`, or None if the replacement is safe.

    The reason is a lower-priority export type, or missing parts.
    """
    if selection.matches_state(entry.state):
        return None
    loaded, shard = parse_state(entry.state), selection.shard
    if EXPORT_TYPES.index(shard.export_type) > EXPORT_TYPES.index(loaded.export_type):
        return f"its {loaded.export_type} shard is gone"
    is_same_type = shard.export_type == loaded.export_type
    if not (is_same_type and loaded.top_up and set(loaded.parts) == set(shard.parts)):
        return get_reason_to_keep(shard, loaded.parts, is_same_type=is_same_type)
    if selection.top_up is None:
        return "its intraday shard is gone"
    return get_reason_to_keep(selection.top_up, loaded.top_up)


def describe_shards(
    selections: Iterable[ShardSelection],
    loads: Iterable[ShardLoad],
    skip_reasons: Mapping[PartitionKey, str],
    published: Mapping[PartitionKey, LedgerEntry],
) -> tuple[str, ...]:
    """Return the notes on one table's `selections`, of which `loads` are read and those in `skip_reasons` are not."""
    notes = [*_describe_skipped_files(selections), *_describe_replacements(loads, published)]
    if unpublished_dates := {date for _, date in skip_reasons.keys() - published.keys() if date}:
        notes.append(f"Not published yet, because {MISSING_PARTS}: {format_date_ranges(unpublished_dates)}.")
    if any(reason in INCOMPLETE_REASONS for reason in skip_reasons.values()):
        notes.append(f"Restore the files of an incomplete date or, to read it as it is, {_format_override_advice()}.")
    return tuple(notes)


def _format_override_advice() -> str:
    date_range = f"{format_option('start')}, {format_option('end')}"
    return f"publish that date with {date_range} and {format_option('drop_missing_days', True)}"


def _describe_skipped_files(selections: Iterable[ShardSelection]) -> list[str]:
    """Return one note for each reason to skip a file, with the names of all such files."""
    names_by_reason: dict[str, set[str]] = defaultdict(set)
    for selection in selections:
        for shard in selection.shards:
            for part in shard.skipped_parts:
                names_by_reason[part.reason].add(part.name)
    return [f"Skipped as {reason}: {', '.join(sorted(names_by_reason[reason]))}." for reason in sorted(names_by_reason)]


def _describe_replacements(loads: Iterable[ShardLoad], published: Mapping[PartitionKey, LedgerEntry]) -> Iterator[str]:
    """Yield a note for each of `loads` that has fewer rows than its `published` entry, or may include a stale part."""
    for load in loads:
        entry, selection = published.get(load.partition_key), load.selection
        if entry is None or selection.matches_state(entry.state):
            continue
        previous = parse_state(entry.state)
        property_id, date = load.partition_key
        partition = f"{date} of property {property_id}" if property_id else str(date)
        decrease = _describe_decrease(previous.parts, selection.shard)
        if not decrease and selection.top_up:
            decrease = _describe_decrease(previous.top_up, selection.top_up)
        if decrease:
            yield f"The export's row count for {partition} dropped: {decrease}."
        if names := _find_unchanged_last_parts(previous.parts, selection.shard.parts):
            yield (
                f"The first files of {partition} were rewritten, but not {', '.join(names)}. All are read."
                f" If those are left from an earlier export, delete them, and {_format_override_advice()}."
            )


def _describe_decrease(previous_parts: Sequence[ShardPart], shard: Shard) -> str | None:
    """Describe the decrease in rows from `previous_parts` to `shard`, or in bytes if the old row count is unknown."""
    if shard.is_streaming:  # Table metadata omits the rows in a streaming buffer.
        return None
    if all(part.has_row_count for part in previous_parts):
        before, after, unit = sum(part.row_count for part in previous_parts), shard.row_count, "rows"
    else:
        before = sum(part.size_bytes for part in previous_parts)
        after, unit = sum(part.size_bytes for part in shard.parts), "bytes"
    return f"from {before:,} to {after:,} {unit}" if after < before else None


def _find_unchanged_last_parts(previous_parts: Sequence[ShardPart], parts: Sequence[ShardPart]) -> list[str]:
    """Return the names of the last `parts` if only they are unchanged. Their events do not show if they are stale."""
    if [part.name for part in previous_parts] != [part.name for part in parts]:
        return []
    is_unchanged = [before == after for before, after in zip(previous_parts, parts, strict=True)]
    if is_unchanged[0] or is_unchanged != sorted(is_unchanged):
        return []
    return [part.name for part, unchanged in zip(parts, is_unchanged, strict=True) if unchanged and part.row_count]


@attrs.frozen
class LoadHistory:
    """Looks up which export partitions each model has loaded in earlier runs."""

    _state: WarehouseState
    _table_states: Mapping[str, TableState]

    def get_loaded_partitions(self, table: Table) -> Mapping[PartitionKey, LedgerEntry]:
        """Return the partitions that `table` has loaded or, if the table is new, that its model has loaded."""
        names = self.list_export_tables(table.model_name)
        if not names:
            return {}
        return self._state.ledger.get_partitions(table.name if table.name in names else names[0])

    def find_unavailable_dates(self, table: Table, *, is_resuming: bool) -> set[dt.date]:
        """Return the loaded dates of `table` that the export no longer holds in full.

        If `is_resuming`, the dates that an interrupted rebuild has already written to the shadow table are excluded.
        """
        if not isinstance(table.strategy, FromExport):
            return set()
        rebuilt = self._state.ledger.get_partitions(get_shadow_name(table.name)) if is_resuming else {}
        available = {get_partition_key(selection): selection for selection in self._state.list_shard_selections(table)}
        table_state = self._table_states.get(table.name)
        renamed_ids = table_state.find_renamed_properties(self._state.get_origins(table)) if table_state else {}
        unavailable_dates = set()
        for (property_id, date), entry in self.get_loaded_partitions(table).items():
            key = renamed_ids.get(property_id, property_id), date
            if date and key not in rebuilt and (key not in available or get_skip_reason(available[key], entry)):
                unavailable_dates.add(date)
        return unavailable_dates

    def get_published_dates(self, table: Table) -> set[dt.date]:
        """Return the dates of the derived `table` that some table has loaded from an export."""
        ledger = self._state.ledger
        export_dates = {date for name in self._list_all_export_tables() for date in ledger.get_dates(name)}
        return {date for date in ledger.get_dates(table.name) & export_dates if date}

    def get_former_input_dates(self, table: Table) -> set[PartitionDate]:
        """Return the dates of the export tables of the public `table`'s model that it no longer depends on."""
        former_names = (name for name in self.list_export_tables(table.name) if name not in table.ancestors)
        return {date for name in former_names for date in self._state.ledger.get_dates(name)}

    def list_export_tables(self, model_name: str) -> list[str]:
        """Return the names of the published tables of `model_name` that read the export."""
        return [name for name in self._list_all_export_tables() if self._table_states[name].model_name == model_name]

    def _list_all_export_tables(self) -> list[str]:
        return [
            name
            for name, table_state in self._table_states.items()
            if table_state.kind == TableKind.EXPORT and not name.startswith(SHADOW_PREFIX)
        ]
