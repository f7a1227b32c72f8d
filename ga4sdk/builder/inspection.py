"""`inspect_export`: lists the dates of an export, and profiles its events and parameters."""

import datetime as dt
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import attrs

from ga4sdk.engines.defaults import get_default_warehouse
from ga4sdk.engines.interface import Engine, Warehouse
from ga4sdk.errors import ExportError
from ga4sdk.execution.display import Printable, ResultTable, format_bytes, format_count
from ga4sdk.execution.export_profile import EVENTS_CATEGORY, ITEMS_CATEGORY, profile_export
from ga4sdk.execution.plan import RunOptions
from ga4sdk.execution.status import find_missing_dates
from ga4sdk.export.dates import DateLike, format_date_ranges
from ga4sdk.export.shards import ShardSelection, select_shards_by_date
from ga4sdk.export.sources import EXPORT_TYPES, Export

_DEFAULT_DATE_COUNT = 7
_MAX_LISTED_EVENTS = 2
_COLLECTION_TITLES = {
    "event_params": "Event parameters",
    "user_properties": "User properties",
    "item_params": "Item parameters",
}


@attrs.frozen(kw_only=True)
class KeyProfile:
    """The profile of an event parameter, user property or item parameter that has at least one value.

    Attributes:
        entries: The key's collection: `event_params`, `user_properties` or `item_params`.
        name: The key.
        type: `text`, `integer` or `float`: the type that represents all observed values without loss.
        kinds: The number of values by kind: `text`, `digits` (an integer sent as text), `integer` and `float`.
        fill_rate: The fraction of events, or of their items, that have the key, among the event names in `events`.
        events: The same fraction for each event name that has the key.
    """

    entries: str
    name: str
    type: str
    kinds: Mapping[str, int]
    fill_rate: float
    events: Mapping[str, float]


@attrs.frozen(kw_only=True, repr=False)
class Inspection(Printable):
    """The result of `inspect_export`.

    Attributes:
        location: The export's path or dataset.
        days: The export's dates, grouped by the highest-priority export type that each has.
        gaps: The dates without a shard between the first date and the last.
        bytes: The total size of the selected shards.
        days_read: The dates on which `events` and `keys` were counted.
        events: The number of events by name, most frequent first.
        keys: The profile of each key, most frequent first.
        bytes_billed: The bytes billed, or None on an engine that does not bill.
    """

    location: str
    days: Mapping[str, tuple[dt.date, ...]]
    gaps: tuple[dt.date, ...]
    bytes: int
    days_read: tuple[dt.date, ...]
    events: Mapping[str, int]
    keys: tuple[KeyProfile, ...]
    bytes_billed: int | None

    def to_result_tables(self) -> list[ResultTable]:
        key_tables = (self._build_key_table(collection) for collection in _COLLECTION_TITLES)
        return [self._build_shard_table(), self._build_event_table(), *(table for table in key_tables if table.rows)]

    def describe_key_events(self, key: KeyProfile) -> str:
        """Summarize the names of the events that have `key`."""
        names = list(key.events)
        if len(names) <= _MAX_LISTED_EVENTS:
            return ", ".join(names)
        return "all events" if len(names) == len(self.events) else f"{names[0]} and {len(names) - 1} more"

    def _build_shard_table(self) -> ResultTable:
        date_count = sum(map(len, self.days.values()))
        title = f"{self.location}: {format_count(date_count, 'day')}, {format_bytes(self.bytes)}"
        rows = [[export_type, len(dates), format_date_ranges(dates)] for export_type, dates in self.days.items()]
        note = f"Missing: {format_date_ranges(self.gaps, max_ranges=20)}." if self.gaps else "No day is missing."
        return ResultTable(title, ["shards", "days", "range"], rows, [note])

    def _build_event_table(self) -> ResultTable:
        event_count = sum(self.events.values())
        title = f"{format_count(event_count, 'event')} on {format_date_ranges(self.days_read)}"
        rows = [[name, count, format_percentage(count / event_count)] for name, count in self.events.items()]
        return ResultTable(title, ["event", "count", "share"], rows)

    def _build_key_table(self, collection: str) -> ResultTable:
        rows = [
            [key.name, _format_key_types(key), format_percentage(key.fill_rate), self.describe_key_events(key)]
            for key in self.keys
            if key.entries == collection
        ]
        return ResultTable(_COLLECTION_TITLES[collection], ["name", "type", "filled", "on"], rows)


class _ProfileRow(NamedTuple):
    """A row of `profile_export`. `category` is a key collection, or the category of the event or item totals."""

    category: str
    event_name: str
    key: str | None
    kind: str | None
    occurrence_count: int


def inspect_export(
    export: Export, warehouse: Warehouse | None = None, *, start: DateLike | None = None, end: DateLike | None = None
) -> Inspection:
    """List all dates of an export, and count the events and parameters in a date range. Writes nothing.

    Args:
        export: The export to inspect.
        warehouse: The warehouse whose engine and budget are used. The default is that of `publish`.
        start: The first date to profile. With neither `start` nor `end`, the newest seven dates are profiled.
        end: The last date to profile.

    Returns:
        The dates, event counts and key profiles. Print it for a summary.

    Raises:
        ExportError: The export is unreadable, or has no shard in the range.
        BudgetError: The profile would exceed `max_bytes_billed`.

    Examples:
        >>> inspection = inspect_export(ga4.FileExport("exports"))
        >>> len(inspection.days_read), "page_view" in inspection.events
        (3, True)
    """
    options = RunOptions(frozenset(), start, end)
    with (warehouse or get_default_warehouse([export])).connect(write=False) as engine:
        location = engine.get_origins(export)[0]
        selections = select_shards_by_date(export, engine.list_shards(export, {}))
        profiled_selections = _filter_selections(location, selections, options)
        rows = _fetch_profile_rows(engine, profiled_selections)
    dates_by_type = {
        export_type: tuple(selection.date for selection in selections if selection.shard.export_type == export_type)
        for export_type in EXPORT_TYPES
    }
    distinct_parts = {part for selection in selections for part in selection.parts}
    return Inspection(
        location=location,
        days={export_type: dates for export_type, dates in dates_by_type.items() if dates},
        gaps=find_missing_dates([selection.date for selection in selections]),
        bytes=sum(part.size_bytes for part in distinct_parts),
        days_read=tuple(selection.date for selection in profiled_selections),
        events=_count_by_event_name(rows, EVENTS_CATEGORY),
        keys=_build_key_profiles(rows),
        bytes_billed=engine.bytes_billed,
    )


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a percentage that is 0% or 100% only if it is exactly that."""
    if 0 < fraction < 0.01:
        return "<1%"
    if 0.99 < fraction < 1:
        return ">99%"
    return f"{fraction:.0%}"


def _format_key_types(key: KeyProfile) -> str:
    other_types = sorted({"text" if kind == "digits" else kind for kind in key.kinds} - {key.type})
    return f"{key.type} (also {', '.join(other_types)})" if other_types else key.type


def _filter_selections(
    location: str, selections: Sequence[ShardSelection], options: RunOptions
) -> Sequence[ShardSelection]:
    """Return the `selections` in the date range of `options`, or the newest ones if it has no range."""
    if not selections:
        raise ExportError(f"The export at {location} has no shards. A shard is named like events_20260301.")
    if not options.has_range:
        return selections[-_DEFAULT_DATE_COUNT:]
    in_range = [selection for selection in selections if options.is_in_range(selection.date)]
    if not in_range:
        available_dates = format_date_ranges(selection.date for selection in selections)
        raise ExportError(f"The export has no day in that range. It holds {available_dates}.")
    return in_range


def _fetch_profile_rows(engine: Engine, selections: Sequence[ShardSelection]) -> list[_ProfileRow]:
    return [
        _ProfileRow(category, event_name or "", key, kind, count)
        for batch in itertools.batched(selections, engine.capabilities.shards_per_batch, strict=False)
        for category, event_name, key, kind, count in profile_export(engine, batch)
    ]


def _count_by_event_name(rows: Sequence[_ProfileRow], category: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row in rows:
        if row.category == category and row.occurrence_count:
            counts[row.event_name] += row.occurrence_count
    return _sort_by_count(counts)


def _build_key_profiles(rows: Sequence[_ProfileRow]) -> tuple[KeyProfile, ...]:
    kind_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    event_counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        if row.key and row.kind:
            kind_counts[row.category, row.key][row.kind] += row.occurrence_count
            event_counts[row.category, row.key][row.event_name] += row.occurrence_count
    event_totals, item_totals = _count_by_event_name(rows, EVENTS_CATEGORY), _count_by_event_name(rows, ITEMS_CATEGORY)
    profiles = []
    for collection, name in sorted(kind_counts, key=lambda key: (-kind_counts[key].total(), key)):
        totals = item_totals if collection == "item_params" else event_totals
        profiles.append(
            _build_key_profile(collection, name, kind_counts[collection, name], event_counts[collection, name], totals)
        )
    return tuple(profiles)


def _build_key_profile(
    collection: str, name: str, kind_counts: Counter[str], event_counts: Counter[str], totals: Mapping[str, int]
) -> KeyProfile:
    """Build the profile of one key. `totals` is the number of events, or of their items, by event name."""
    # A key that repeats within one event could otherwise have a fill rate above 1.
    counts = {event_name: min(count, totals[event_name]) for event_name, count in _sort_by_count(event_counts).items()}
    return KeyProfile(
        entries=collection,
        name=name,
        type=_infer_key_type(kind_counts),
        kinds=_sort_by_count(kind_counts),
        fill_rate=sum(counts.values()) / sum(totals[event_name] for event_name in counts),
        events={event_name: count / totals[event_name] for event_name, count in counts.items()},
    )


def _infer_key_type(kind_counts: Mapping[str, int]) -> str:
    if "text" in kind_counts or kind_counts.keys() == {"digits"}:
        return "text"
    return "float" if "float" in kind_counts else "integer"


def _sort_by_count(counts: Mapping[str, int]) -> dict[str, int]:
    """Sort `counts` by descending count, then by name."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
