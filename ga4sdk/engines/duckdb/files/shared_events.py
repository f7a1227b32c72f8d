"""The inputs of `export.file_selection`: each file's shard parts, and the number of events that files share."""

import datetime as dt
import json
from collections.abc import Mapping, Sequence

import attrs
import duckdb

from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.files.errors import open_cursor, read_files
from ga4sdk.engines.duckdb.files.formats import FileKind
from ga4sdk.engines.duckdb.files.metadata import FileMetadata
from ga4sdk.engines.duckdb.files.scanner import EVENT_KEY, FileScanner
from ga4sdk.engines.duckdb.files.table_functions import render_date
from ga4sdk.export.file_selection import EventCounts, ExportFile
from ga4sdk.export.shards import ShardPart
from ga4sdk.sql.fingerprint import compute_digest

COUNTS_KEY_SUFFIX = "/event counts"
"""Appended to a file's path, it forms the stored key of a shard's `EventCounts` in the metadata cache."""


def to_export_file(file: ListedFile, metadata: FileMetadata) -> ExportFile:
    """Convert `metadata` to a part for each date in `file`."""
    row_counts = metadata.row_counts
    if not row_counts and file.parsed_name.date:
        row_counts = {file.parsed_name.date: 0}
    stream_ids = frozenset(metadata.stream_ids - {""})
    parts = {
        date: ShardPart(
            file.name,
            file.modified_ns,
            file.size_bytes,
            row_count,
            sample_hashes=tuple(metadata.sample_hashes.get(date, ())),
            stream_ids=stream_ids,
            is_blank=metadata.format.kind == FileKind.JSON and not metadata.row_counts,
        )
        for date, row_count in row_counts.items()
    }
    return ExportFile(file.name, file.parsed_name, parts)


@attrs.frozen
class EventCounter:
    """Counts the events that a shard's files share. The result is cached until one of the files changes."""

    _connection: duckdb.DuckDBPyConnection
    _scanner: FileScanner
    _listing: Mapping[str, tuple[ListedFile, FileMetadata]]
    _cache: dict[str, str]

    def count_events(self, date: dt.date, export_files: Sequence[ExportFile]) -> EventCounts:
        """Return the number of distinct events of `date` in each combination of `export_files`."""
        metadata_by_file = dict(self._listing[export_file.name] for export_file in export_files)
        files = sorted(metadata_by_file, key=lambda file: file.name)
        is_single_copy = len({file.parsed_name.copy_key or file.name for file in files}) == 1
        if is_single_copy and not any(metadata.sample_hashes for metadata in metadata_by_file.values()):
            # The metadata is of version 1, whose release read all these parts. Do not open them until one changes.
            return {}
        key = files[0].path + COUNTS_KEY_SUFFIX
        version = compute_digest(json.dumps([(file.path, file.modified_ns, file.size_bytes) for file in files]))
        cached_version, counts = json.loads(self._cache.get(key, "[null, null]"))
        if cached_version != version:
            with open_cursor(self._connection) as cursor:
                counts = read_files(lambda subset: self._query_counts(cursor, date, subset, metadata_by_file), files)
            self._cache[key] = json.dumps([version, counts], separators=(",", ":"))
        return {frozenset(files[index].name for index in indexes): count for indexes, count in counts}

    def _query_counts(
        self,
        connection: duckdb.DuckDBPyConnection,
        date: dt.date,
        files: Sequence[ListedFile],
        metadata_by_file: Mapping[ListedFile, FileMetadata],
    ) -> list[tuple[list[int], int]]:
        """Return each combination of indexes into `files`, with the number of events that are in exactly those."""
        selects = []
        for file_format in dict.fromkeys(metadata_by_file[file].format for file in files):
            indexes = [index for index, file in enumerate(files) if metadata_by_file[file].format == file_format]
            scan = self._scanner.scan_files(connection, [files[index] for index in indexes], file_format, EVENT_KEY)
            key = ", ".join(scan.build_column(path, type_) for path, type_ in EVENT_KEY.items())
            has_other_dates = any(len(metadata_by_file[file].row_counts) > 1 for file in scan.files)
            condition = f"{scan.build_date(scan.raw_event_date)} = {render_date(date)}" if has_other_dates else "true"
            selects.append(
                f"SELECT hash({key}) AS event, {indexes}[CAST(file_index AS BIGINT) + 1] AS file"
                f" FROM {scan.sql} WHERE {condition}"
            )
        # Lists cannot spill to disk, so each event's files are a bit string.
        rows = connection.execute(
            f"SELECT CAST(files AS VARCHAR), count(*) FROM (SELECT bitstring_agg(file, 0, {len(files) - 1}) AS files"
            f" FROM ({' UNION ALL '.join(selects)}) GROUP BY event) GROUP BY files ORDER BY 1"
        ).fetchall()
        return [([index for index, bit in enumerate(bits) if bit == "1"], count) for bits, count in rows]
