"""Assigns export files to shards, and decides whether a shard may replace the published one. It opens no file.

docs/files.md states the rules. A file's name gives its date, export type and part number. Only its events can show
that it is a copy of another file, because modification times change with every download.

A file is an "own" file of a shard if its name has the shard's date. A "part set" is the files of one copy of a shard.
"""

import datetime as dt
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import attrs

from ga4sdk.export.file_names import ParsedFileName, parse_file_name
from ga4sdk.export.shards import SAMPLE_SIZE, Shard, ShardPart, SkippedPart
from ga4sdk.export.sources import EXPORT_TYPES, Export

# Reasons to keep the published version of a date.
LOST_PARTS = "some of its files are gone"
MISSING_PARTS = "its part numbers have a gap"
EMPTY_FILE = "a file that replaces its rows is empty"
NO_OWN_SHARD = "it has only a few rows, in files that are not named for it"
INCOMPLETE_REASONS = (LOST_PARTS, MISSING_PARTS, EMPTY_FILE, NO_OWN_SHARD)

# Reasons to skip a file.
DUPLICATE = "duplicates of files that are read"
OTHER_VERSION = "smaller or older versions of files that are read"
STALE = "parts of an earlier export that had more parts"

type EventCounts = Mapping[frozenset[str], int]
"""Maps a set of file names to the number of distinct events that occur in exactly those files."""
type CountEvents = Callable[[dt.date, Sequence[ExportFile]], EventCounts]
type _ShardKey = tuple[dt.date, str]


@attrs.frozen(eq=False)
class ExportFile:
    """A file of events. `parts` has an entry for each date of its rows or, if it has none, for its name's date."""

    name: str
    parsed_name: ParsedFileName
    parts: Mapping[dt.date, ShardPart]

    @property
    def own_part(self) -> ShardPart:
        assert self.parsed_name.date
        return self.parts[self.parsed_name.date]


class _EventIndex:
    """Counts the events that files share. The cost of a call depends only on the files that are passed."""

    def __init__(self, counts: EventCounts) -> None:
        self.counts = counts
        self._groups: dict[str, set[frozenset[str]]] = defaultdict(set)
        for names in counts:
            for name in names:
                self._groups[name].add(names)

    def count_events(self, files: Iterable[ExportFile]) -> int:
        return sum(self.counts[names] for names in self._collect_groups(files))

    def count_shared(self, files: Iterable[ExportFile], others: Iterable[ExportFile]) -> int:
        other_names = {file.name for file in others}
        return sum(self.counts[names] for names in self._collect_groups(files) if not names.isdisjoint(other_names))

    def is_contained(self, files: Collection[ExportFile], others: Iterable[ExportFile]) -> bool:
        return self.count_shared(files, others) == self.count_events(files)

    def is_overlapping(self, files: Iterable[ExportFile]) -> bool:
        """Return whether one of `files` shares an event with any other file."""
        return any(len(names) > 1 for names in self._collect_groups(files))

    def _collect_groups(self, files: Iterable[ExportFile]) -> set[frozenset[str]]:
        return {names for file in files for names in self._groups[file.name]}


def select_shards(export: Export, files: Sequence[ExportFile], count_events: CountEvents) -> list[Shard]:
    """Assign `files` to shards, in order of date. `count_events` is called only for a shard with several files."""
    files_by_shard: dict[_ShardKey, list[ExportFile]] = defaultdict(list)
    for file in files:
        if file.parsed_name.date and file.parsed_name.date in file.parts:
            files_by_shard[file.parsed_name.date, file.parsed_name.export_type].append(file)
    shards = {key: _select_own_files(export, key, own_files, count_events) for key, own_files in files_by_shard.items()}
    skipped_names = {skipped.name for shard in shards.values() for skipped in shard.skipped_parts}
    read_files = [file for file in files if file.name not in skipped_names]
    for has_named_date in (False, True):
        added_parts: dict[_ShardKey, list[ShardPart]] = defaultdict(list)
        for file in (file for file in read_files if bool(file.parsed_name.date) == has_named_date):
            for date in file.parts.keys() - {file.parsed_name.date}:
                for export_type in _get_target_types(export, file, date, shards):
                    added_parts[date, export_type].append(file.parts[date])
        for key, parts in added_parts.items():
            shard = shards.get(key) or Shard(export, *key, ())
            has_gap = shard.has_gap and sum(part.row_count for part in parts) <= shard.row_count
            shards[key] = attrs.evolve(shard, parts=_sort_parts([*shard.parts, *parts]), has_gap=has_gap)
    dates_with_rows = {shard.date for shard in shards.values() if shard.row_count}
    return [
        shard
        for _, shard in sorted(shards.items())
        # A download starts as a zero-byte file, and a failed one leaves an empty gzip stream.
        if shard.date >= (export.first_day or dt.date.min)
        and any(part.size_bytes for part in shard.parts)
        and not (shard.date in dates_with_rows and all(part.is_blank for part in shard.parts))
    ]


def _sort_parts(parts: Iterable[ShardPart]) -> tuple[ShardPart, ...]:
    return tuple(sorted(parts, key=lambda part: part.name))


def _get_target_types(export: Export, file: ExportFile, date: dt.date, shards: Mapping[_ShardKey, Shard]) -> list[str]:
    """Return the types of the shards that receive the rows of `date` from `file`, which is not named for that date."""
    own_type = file.parsed_name.export_type
    same_or_lower_types = EXPORT_TYPES[EXPORT_TYPES.index(own_type) :]
    existing_types = [name for name in same_or_lower_types if (date, name) in shards and name in export.export_types]
    if file.parsed_name.date is None:
        larger_types = [
            name for name in existing_types if shards[date, name].row_count > 2 * file.parts[date].row_count
        ]
        return larger_types if larger_types and own_type not in existing_types else [own_type]
    own_row_count = file.own_part.row_count if file.parsed_name.date in file.parts else 0
    is_mostly_own = 2 * own_row_count > sum(part.row_count for part in file.parts.values())
    return existing_types or [export.export_types[-1] if is_mostly_own else own_type]


def _select_own_files(export: Export, key: _ShardKey, files: list[ExportFile], count_events: CountEvents) -> Shard:
    """Build a shard from the `files` that are named for it, without stale parts and copies."""
    part_sets: dict[str, list[ExportFile]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.parsed_name.part_number):
        part_sets[file.parsed_name.copy_key or file.name].append(file)
    files_with_rows = [file for file in files if file.own_part.row_count]
    events = _EventIndex(count_events(key[0], files_with_rows) if len(files_with_rows) > 1 else {})
    current_sets = [_drop_stale_parts(part_set, events) for part_set in part_sets.values()]
    read_sets = _drop_copies(current_sets, events)
    current_files, read_files = set(itertools.chain(*current_sets)), set(itertools.chain(*read_sets))
    part_numbers = {file.parsed_name.part_number for file in read_files if file.parsed_name.is_bigquery_part}
    set_indexes = {file.name: index for index, part_set in enumerate(read_sets) for file in part_set}

    def get_skip_reason(file: ExportFile) -> str:
        if file not in current_files:
            return STALE
        return DUPLICATE if events.is_contained([file], read_files) else OTHER_VERSION

    def count_extra_copies(names: frozenset[str]) -> int:
        return max(len({set_indexes[name] for name in names if name in set_indexes}) - 1, 0)

    return Shard(
        export,
        *key,
        _sort_parts(file.own_part for file in read_files),
        skipped_parts=tuple(SkippedPart(file.name, get_skip_reason(file)) for file in files if file not in read_files),
        has_gap=_has_gap(read_sets[0]) and len(part_numbers) <= max(part_numbers),
        repeated_row_count=sum(count * count_extra_copies(names) for names, count in events.counts.items()),
    )


def _has_gap(part_set: Sequence[ExportFile]) -> bool:
    """Return whether `part_set` lacks a part number. Only BigQuery is known to count from 0 and to skip none."""
    return part_set[-1].parsed_name.is_bigquery_part and part_set[-1].parsed_name.part_number >= len(part_set)


def _drop_stale_parts(part_set: list[ExportFile], events: _EventIndex) -> list[ExportFile]:
    """Drop the last parts if half of their events are in the earlier ones. The parts of one export are disjoint."""
    for index, file in enumerate(part_set):
        head, tail = part_set[:index], part_set[index:]
        if (
            events.is_overlapping([file])
            and _may_be_stale(head, tail, events)
            and all(2 * events.count_shared(files, head) >= events.count_events(files) for files in ([file], tail))
            # Parts with exactly the same events contain duplicate rows, which deduplication removes.
            and events.count_shared(head, tail) < events.count_events(part_set)
        ):
            return head
    return part_set


def _may_be_stale(head: list[ExportFile], tail: list[ExportFile], events: _EventIndex) -> bool:
    """Return whether `tail` can be the remainder of an earlier export, of which `head` is the complete replacement.

    Successive downloads of a date also overlap. Their suffix is a time instead of an index, or the later one is larger,
    or they count from 1 and the last is the newest. Writers of parts count from 0.
    """
    name = tail[0].parsed_name
    if not head:
        return False
    if name.is_bigquery_part:
        return True
    is_next_index = name.part_number <= len(head) + 1
    is_newer = max(file.own_part.modified_ns for file in tail) > min(file.own_part.modified_ns for file in head)
    is_later_download = head[0].parsed_name.part_number > 0 and is_newer
    return is_next_index and not is_later_download and events.count_events(tail) <= events.count_events(head)


def _drop_copies(part_sets: list[list[ExportFile]], events: _EventIndex) -> list[list[ExportFile]]:
    """Return the sets to read, largest first. Of equal copies, the most recently modified is read."""

    def get_rank(part_set: list[ExportFile]) -> tuple[int, bool, tuple[int, str]]:
        newest = max((file.own_part.modified_ns, file.name) for file in part_set)
        event_count = events.count_events(part_set) or sum(file.own_part.row_count for file in part_set)
        return event_count, not _has_gap(part_set), newest

    read_sets = sorted(part_sets, key=get_rank, reverse=True)
    overlapping_sets = [part_set for part_set in read_sets if events.is_overlapping(part_set)]
    complete_sets = [
        part_set for part_set in overlapping_sets if part_set[0].parsed_name.copy_key and not _has_gap(part_set)
    ]
    single_file_sets = [part_set for part_set in read_sets if part_set[0].parsed_name.is_whole_shard]
    version_pairs = [
        *(
            pair
            for pair in itertools.combinations(complete_sets, 2)
            if _is_other_version(*pair, overlapping_sets, events)
        ),
        *(pair for pair in itertools.combinations(single_file_sets, 2) if _is_older_file(*pair)),
    ]
    for larger_set, part_set in version_pairs:
        if larger_set in read_sets and part_set in read_sets:
            read_sets.remove(part_set)
    # Sets with a gap are dropped first, then the smallest, so that what remains is as complete as possible.
    for part_set in sorted(overlapping_sets, key=_has_gap)[::-1]:
        others = [other for other in read_sets if other is not part_set]
        if events.is_contained(part_set, itertools.chain(*others)):
            read_sets = others
    return read_sets


def _is_other_version(
    larger_set: list[ExportFile], part_set: list[ExportFile], all_sets: list[list[ExportFile]], events: _EventIndex
) -> bool:
    """Return whether `part_set` has half of the events of `larger_set`, and neither is a slice of the date.

    A third set that overlaps only one of the two shows that the other is a slice, such as one hour's directory.
    """
    return 2 * events.count_shared(part_set, larger_set) >= events.count_events(larger_set) and all(
        bool(events.count_shared(other, larger_set)) == bool(events.count_shared(other, part_set)) for other in all_sets
    )


def _is_older_file(larger_set: list[ExportFile], part_set: list[ExportFile]) -> bool:
    """Return whether two whole shards are in one directory and have the same timestamps, and `part_set` is older."""
    part, larger_part = part_set[0].own_part, larger_set[0].own_part
    return (
        bool(part.row_count)
        and part.modified_ns < larger_part.modified_ns
        and _get_directory(part) == _get_directory(larger_part)
        and part.stream_ids <= larger_part.stream_ids
        and not lacks_events([larger_part], [part])
    )


def get_reason_to_keep(shard: Shard, published: Sequence[ShardPart], *, is_same_type: bool = True) -> str | None:
    """Return why `shard` must not replace the `published` parts of its date, or None if it may.

    Args:
        shard: The date's current shard.
        published: The parts that the date was loaded from.
        is_same_type: False if `shard` has a higher-priority export type, so its files and events may differ.
    """
    published_row_count = sum(part.row_count for part in published)
    own_parts = [part for part in shard.parts if parse_file_name(part.name).date == shard.date]
    blank_names = {part.name for part in shard.parts if part.is_blank}
    if len(blank_names) == len(shard.parts) and published_row_count:
        return EMPTY_FILE
    if not own_parts and 2 * shard.row_count < published_row_count:
        return NO_OWN_SHARD
    if not is_same_type:
        return MISSING_PARTS if shard.has_gap else None
    has_enough_rows = _get_minimum_row_count(shard) >= sum(
        part.row_count for part in published if not _is_spillover(part, shard.date, own_parts)
    )
    names = {part.name for part in shard.parts}
    names |= {skipped.name for skipped in shard.skipped_parts if has_enough_rows or skipped.reason != OTHER_VERSION}
    lost_parts = [part for part in published if part.name not in names or (part.name in blank_names and part.row_count)]
    if {(part.name, part.size_bytes) for part in own_parts} - {(part.name, part.size_bytes) for part in published}:
        lost_parts = [part for part in lost_parts if not _is_spillover(part, shard.date, own_parts)]
    if not lost_parts:
        return MISSING_PARTS if shard.has_gap and shard.row_count < published_row_count else None
    if _are_renamed(shard, published, lost_parts) or (
        has_enough_rows and _contains_events(shard, published, lost_parts)
    ):
        return None
    if not shard.has_gap and _is_reexport(own_parts, published, lost_parts):
        return None
    return EMPTY_FILE if any(part.name in blank_names for part in lost_parts) else LOST_PARTS


def _is_spillover(part: ShardPart, date: dt.date, own_parts: Sequence[ShardPart]) -> bool:
    """Return whether `part` is a few rows in another date's file, whose loss must not block the date's own shard."""
    is_of_other_date = parse_file_name(part.name).date not in (None, date)
    return is_of_other_date and part.row_count <= sum(own_part.row_count for own_part in own_parts)


def _get_minimum_row_count(shard: Shard) -> int:
    """Return a lower bound of the rows in `shard` without duplicates. Only its own files' events were compared."""
    other_parts = [part for part in shard.parts if parse_file_name(part.name).date != shard.date]
    row_counts = [part.row_count for part in other_parts]
    hashes = [value for part in other_parts for value in set(part.sample_hashes)]
    other_row_count = sum(row_counts) if len(hashes) == len(set(hashes)) else max(row_counts)
    return max(shard.row_count - sum(row_counts) - shard.repeated_row_count, other_row_count)


def _are_renamed(shard: Shard, published: Sequence[ShardPart], lost_parts: Sequence[ShardPart]) -> bool:
    """Return whether each of `lost_parts` is in `shard` under a new name."""
    previous_names = {part.name for part in published}
    new_parts = [part for part in shard.parts if part.name not in previous_names]

    def is_same_file(lost_part: ShardPart, part: ShardPart) -> bool:
        if lost_part.sample_hashes and part.sample_hashes:
            return _get_contents(lost_part) == _get_contents(part)
        return (lost_part.modified_ns, lost_part.size_bytes) == (part.modified_ns, part.size_bytes)

    return all(any(is_same_file(lost_part, part) for part in new_parts) for lost_part in lost_parts)


def _get_contents(part: ShardPart) -> tuple[object, ...]:
    return part.size_bytes, part.row_count, part.sample_hashes, part.stream_ids


def _contains_events(shard: Shard, published: Sequence[ShardPart], lost_parts: Sequence[ShardPart]) -> bool:
    """Return whether `shard` has the streams and the sampled events of `lost_parts`, as after a conversion."""
    stream_ids = collect_stream_ids(shard.parts)
    has_row_counts = all(part.has_row_count for part in published)
    return (
        (has_row_counts or sum(part.size_bytes for part in shard.parts) >= sum(part.size_bytes for part in published))
        and not any(part.stream_ids and stream_ids and part.stream_ids.isdisjoint(stream_ids) for part in lost_parts)
        and not any(lacks_events(shard.parts, [part]) for part in lost_parts)
    )


def _is_reexport(
    own_parts: Sequence[ShardPart], published: Sequence[ShardPart], lost_parts: Sequence[ShardPart]
) -> bool:
    """Return whether `own_parts` are a new export of the whole date, which may have fewer rows and fewer files."""
    parts = [part for part in own_parts if not part.is_blank]
    if not parts or any(part in published for part in parts):
        return False
    published_by_name = {part.name: part for part in published}
    if all(part.name in published_by_name for part in parts):
        # Touching, copying or compressing a file does not change its row count.
        previous_parts = [published_by_name[part.name] for part in parts]
        if all(part.has_row_count for part in previous_parts):
            return sum(part.row_count for part in parts) != sum(part.row_count for part in previous_parts)
        return sum(part.size_bytes for part in parts) != sum(part.size_bytes for part in previous_parts)
    [part, *others] = parts
    lost_stream_ids = collect_stream_ids(lost_parts)
    return (
        not others
        and parse_file_name(part.name).is_whole_shard
        and part.modified_ns > max(lost_part.modified_ns for lost_part in lost_parts)
        and all(_get_directory(lost_part) == _get_directory(part) for lost_part in lost_parts)
        and not (lost_stream_ids and part.stream_ids and part.stream_ids.isdisjoint(lost_stream_ids))
        and not lacks_events(lost_parts, [part])
    )


def _get_directory(part: ShardPart) -> str:
    return part.name.rpartition("/")[0]


def collect_stream_ids(parts: Iterable[ShardPart]) -> frozenset[str]:
    """Return the ids of the data streams that `parts` are known to contain."""
    return frozenset[str]().union(*(part.stream_ids for part in parts))


def lacks_events(parts: Collection[ShardPart], others: Collection[ShardPart]) -> bool:
    """Return whether the samples prove that `parts` lack most of the events of `others`.

    A sample contains a part's smallest hashes, so it proves the absence only of a hash below its largest.
    """
    if any(not part.sample_hashes and (part.row_count or not part.has_row_count) for part in parts):
        return False
    hashes = {value for part in parts for value in part.sample_hashes}
    limits = [max(part.sample_hashes) for part in parts if len(part.sample_hashes) == SAMPLE_SIZE]
    limit = min(limits, default=float("inf"))
    expected = {value for part in others for value in part.sample_hashes}
    return sum(value < limit for value in expected - hashes) > len(expected & hashes)
