"""Shards, their parts, the selection of shards for a date, and the JSON state that the ledger stores for it."""

import datetime as dt
import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from ga4sdk.export.sources import EXPORT_TYPES, Export

SAMPLE_SIZE = 8

# The keys of a state. States are stored and compared as text, so the keys, their order and the separators are fixed.
_TYPE_KEY = "type"
_PARTS_KEY = "parts"
_TOP_UP_KEY = "top_up"
_STREAMING_KEY = "streaming"
_CONTENTS_KEY = "contents"
_SEPARATORS = (",", ":")
_CONTENTS_PREFIX = f',"{_CONTENTS_KEY}":'
"""Starts the last member of a state, which describes the parts. It is not compared, because older states lack it."""


@attrs.frozen
class ShardPart:
    """A file or a BigQuery table that contains some or all rows of a shard.

    Attributes:
        name: The table's name, or the file's path relative to the export's directory.
        modified_ns: The modification time, in nanoseconds since 1970.
        size_bytes: The size of the file or table.
        row_count: The number of the shard's rows in it, excluding any streaming buffer.
        has_row_count: False if the part was parsed from a state that does not record `row_count`.
        sample_hashes: The `SAMPLE_SIZE` smallest hashes of those rows' timestamps. Empty if they are unknown.
        stream_ids: The ids of the file's data streams. Empty if they are unknown.
        is_blank: Whether it has neither rows nor a schema, like the output of a failed command.
    """

    name: str
    modified_ns: int
    size_bytes: int
    row_count: int = attrs.field(default=0, eq=False)
    has_row_count: bool = attrs.field(default=True, eq=False, kw_only=True)
    sample_hashes: tuple[int, ...] = attrs.field(default=(), eq=False, kw_only=True)
    stream_ids: frozenset[str] = attrs.field(default=frozenset(), eq=False, kw_only=True)
    is_blank: bool = attrs.field(default=False, eq=False, kw_only=True)


@attrs.frozen
class SkippedPart:
    """A file that is named for a shard but is not read. `reason` completes the sentence "Skipped as ..."."""

    name: str
    reason: str


@attrs.frozen
class Shard:
    """The rows of one export for one date and one export type.

    Attributes:
        is_streaming: Whether it has a streaming buffer. Such a shard always counts as changed.
        has_gap: Whether its part numbers show that a file is missing.
        repeated_row_count: The number of rows in the files named for it that duplicate a row of another such file.
    """

    export: Export
    date: dt.date
    export_type: str
    parts: tuple[ShardPart, ...]
    is_streaming: bool = False
    skipped_parts: tuple[SkippedPart, ...] = attrs.field(default=(), eq=False, kw_only=True)
    has_gap: bool = attrs.field(default=False, eq=False, kw_only=True)
    repeated_row_count: int = attrs.field(default=0, eq=False, kw_only=True)

    @property
    def row_count(self) -> int:
        return sum(part.row_count for part in self.parts)

    @property
    def part_versions(self) -> list[list[Any]]:
        """The name, modification time and size of each part, as a state stores them."""
        return sorted([part.name, part.modified_ns, part.size_bytes] for part in self.parts)


@attrs.frozen
class ShardSelection:
    """The input for one property and date: `shard`, plus the rows of `top_up` that are later than its last row."""

    shard: Shard
    top_up: Shard | None = None

    @property
    def date(self) -> dt.date:
        return self.shard.date

    @property
    def shards(self) -> tuple[Shard, ...]:
        return (self.shard, self.top_up) if self.top_up else (self.shard,)

    @property
    def parts(self) -> tuple[ShardPart, ...]:
        return tuple(part for shard in self.shards for part in shard.parts)

    @property
    def is_streaming(self) -> bool:
        return any(shard.is_streaming for shard in self.shards)

    @functools.cached_property
    def state(self) -> str:
        """The JSON that the ledger stores for this selection."""
        return add_contents(self._version, self.parts)

    def matches_state(self, state: str) -> bool:
        """Return whether the ledger's `state` records the same versions of the same parts."""
        return state == self._version or state.startswith(self._version[:-1] + _CONTENTS_PREFIX)

    @functools.cached_property
    def _version(self) -> str:
        """The state without its contents."""
        fields: dict[str, Any] = {_TYPE_KEY: self.shard.export_type, _PARTS_KEY: self.shard.part_versions}
        if self.top_up:
            fields[_TOP_UP_KEY] = self.top_up.part_versions
        if self.is_streaming:
            fields[_STREAMING_KEY] = True
        return json.dumps(fields, separators=_SEPARATORS)


@attrs.frozen
class LoadedSelection:
    """A `ShardSelection` as parsed from the ledger."""

    export_type: str
    parts: tuple[ShardPart, ...]
    top_up: tuple[ShardPart, ...]


def has_contents(state: str) -> bool:
    return _CONTENTS_PREFIX in state


def add_contents(state: str, parts: Sequence[ShardPart]) -> str:
    """Append the row counts, sample hashes and stream ids of `parts` to a `state` that has no contents."""
    contents = {part.name: [part.row_count, part.sample_hashes, sorted(part.stream_ids)] for part in parts}
    return f"{state[:-1]}{_CONTENTS_PREFIX}{json.dumps(contents, separators=_SEPARATORS)}}}"


def parse_state(state: str) -> LoadedSelection:
    """Parse the `state` of a ledger entry of a table that reads the export."""
    fields = json.loads(state)
    contents = fields.get(_CONTENTS_KEY, {})

    def parse_part(name: str, modified_ns: int, size_bytes: int) -> ShardPart:
        if name not in contents:
            return ShardPart(name, modified_ns, size_bytes, has_row_count=False)
        row_count, hashes, stream_ids = contents[name]
        return ShardPart(
            name, modified_ns, size_bytes, row_count, sample_hashes=tuple(hashes), stream_ids=frozenset(stream_ids)
        )

    def parse_parts(key: str) -> tuple[ShardPart, ...]:
        return tuple(parse_part(*version) for version in fields.get(key, ()))

    return LoadedSelection(fields[_TYPE_KEY], parse_parts(_PARTS_KEY), parse_parts(_TOP_UP_KEY))


def select_shards_by_date(export: Export, shards: Iterable[Shard]) -> list[ShardSelection]:
    """Select each date's daily shard, else its fresh shard with an intraday top-up, else its intraday shard.

    The result is sorted by date, and respects the `export_types` and `first_day` of `export`.
    """
    shards_by_date: dict[dt.date, dict[str, Shard]] = defaultdict(dict)
    for shard in shards:
        if shard.export_type in export.export_types and shard.date >= (export.first_day or dt.date.min):
            shards_by_date[shard.date][shard.export_type] = shard
    return [_select_by_priority(shards_by_date[date]) for date in sorted(shards_by_date)]


def _select_by_priority(shards_by_type: dict[str, Shard]) -> ShardSelection:
    shard = shards_by_type[min(shards_by_type, key=EXPORT_TYPES.index)]
    return ShardSelection(shard, shards_by_type.get("intraday") if shard.export_type == "fresh" else None)
