"""Each file's format, row counts and streams. The ledger stores them, so an unchanged file is not opened again."""

import datetime as dt
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

import attrs
import duckdb

from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.files.errors import (
    NO_USER_COLUMN,
    UnreadableFileError,
    attribute_errors_to,
    has_event_columns,
    read_files,
    validate_export_columns,
)
from ga4sdk.engines.duckdb.files.formats import (
    NON_EXPORT_CAUSES,
    FileFormat,
    FileKind,
    detect_format,
    validate_user_key,
)
from ga4sdk.engines.duckdb.files.scanner import FileScanner
from ga4sdk.engines.duckdb.files.table_functions import FileScan
from ga4sdk.engines.duckdb.files.truncation import compute_checksums, validate_not_truncated
from ga4sdk.export.schema import PARAMETERS_TYPE
from ga4sdk.export.shards import SAMPLE_SIZE
from ga4sdk.sql.types import INTEGER, TEXT

_STORED_VERSION = 2
_STORED_FIELDS = (
    "version",
    "modified_ns",
    "size_bytes",
    "format",
    "row_counts",
    "stream_ids",
    "has_standard_dates",
    "checksums",
    "sample_hashes",
)
"""The elements of the stored JSON array, in order. Version 1 lacks the last one, and is still read."""
_WRONG_UNITS_PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "nanoseconds": 10**9}


@attrs.define
class FileMetadata:
    """A summary of one file's contents.

    Attributes:
        row_counts: The number of rows for each date.
        stream_ids: The ids of the data streams, with "" for NULL.
        has_standard_dates: Whether every event_date is text such as `20260301`, as in BigQuery's export.
        checksums: For uncompressed JSON lines, the checksums that detect a later truncation.
        sample_hashes: For each date, the value of `ShardPart.sample_hashes`.
    """

    format: FileFormat
    row_counts: dict[dt.date, int] = attrs.field(factory=dict)
    stream_ids: set[str] = attrs.field(factory=set)
    has_standard_dates: bool = True
    checksums: list[int] = attrs.field(factory=list)
    sample_hashes: dict[dt.date, list[int]] = attrs.field(factory=dict)

    def to_json(self, file: ListedFile) -> str:
        """Serialize this metadata with the modification time and size of `file`."""
        stored = {
            "version": _STORED_VERSION,
            "modified_ns": file.modified_ns,
            "size_bytes": file.size_bytes,
            "format": [self.format.kind.value, self.format.layout, self.format.compression],
            "row_counts": {date.isoformat(): count for date, count in sorted(self.row_counts.items())},
            "stream_ids": sorted(self.stream_ids),
            "has_standard_dates": self.has_standard_dates,
            "checksums": self.checksums,
            "sample_hashes": {date.isoformat(): hashes for date, hashes in sorted(self.sample_hashes.items())},
        }
        return json.dumps([stored[name] for name in _STORED_FIELDS], separators=(",", ":"))

    @classmethod
    def from_json(cls, file: ListedFile, text: str) -> Self | None:
        """Deserialize `text`, or return None if its version is unknown or `file` has changed since it was stored.

        Raises:
            ExportError: If `file` is a truncated copy of the version that `text` describes.
        """
        if not text.startswith(("[1,", f"[{_STORED_VERSION},")):
            return None
        stored = dict(zip(_STORED_FIELDS, json.loads(text), strict=False))
        if (stored["modified_ns"], stored["size_bytes"]) != (file.modified_ns, file.size_bytes):
            validate_not_truncated(file, stored["size_bytes"], stored["checksums"])
            return None
        kind, layout, compression = stored["format"]
        return cls(
            format=FileFormat(FileKind(kind), layout, compression),
            row_counts={dt.date.fromisoformat(date): count for date, count in stored["row_counts"].items()},
            stream_ids=set(stored["stream_ids"]),
            has_standard_dates=stored["has_standard_dates"],
            checksums=stored["checksums"],
            sample_hashes={
                dt.date.fromisoformat(date): hashes for date, hashes in stored.get("sample_hashes", {}).items()
            },
        )


class MetadataCollector:
    """Validates files and collects their `FileMetadata`, with one query for each format."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, scanner: FileScanner) -> None:
        self._connection = connection
        self._scanner = scanner

    def collect_metadata(self, files: Sequence[ListedFile]) -> dict[ListedFile, FileMetadata]:
        metadata_by_file: dict[ListedFile, FileMetadata] = {}
        for file_format, group in self._group_by_format(files).items():
            metadata_by_file |= read_files(partial(self._collect_group, file_format), group)
        return metadata_by_file

    def _group_by_format(self, files: Sequence[ListedFile]) -> dict[FileFormat, list[ListedFile]]:
        groups: dict[FileFormat, list[ListedFile]] = defaultdict(list)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for file, file_format in zip(files, pool.map(_detect_format_or_raise, files), strict=True):
                groups[file_format].append(file)
        for kind in (FileKind.PARQUET, FileKind.AVRO):
            if group := groups.pop(FileFormat(kind), None):
                digests = read_files(partial(self._scanner.compute_schema_digests, self._connection, kind=kind), group)
                for file, digest in zip(group, digests, strict=True):
                    groups[FileFormat(kind, digest) if digest else FileFormat(FileKind.PUBLISHED_TABLE)].append(file)
        return groups

    def _collect_group(self, file_format: FileFormat, files: Sequence[ListedFile]) -> dict[ListedFile, FileMetadata]:
        if file_format.kind in NON_EXPORT_CAUSES:
            return dict.fromkeys(files, FileMetadata(file_format))
        scan = self._scanner.scan_key_columns(self._connection, files, file_format)
        if file_format.kind != FileKind.JSON:
            if not has_event_columns(scan.columns):
                return dict.fromkeys(files, FileMetadata(FileFormat(FileKind.UNRELATED)))
            _validate_schema(scan)
        return self._summarize_rows(scan, file_format)

    def _summarize_rows(self, scan: FileScan, file_format: FileFormat) -> dict[ListedFile, FileMetadata]:
        metadata_by_file = {file: FileMetadata(file_format) for file in scan.files}
        is_json_lines = file_format.kind == FileKind.JSON and file_format.layout != "array"
        if is_json_lines and file_format.compression == "uncompressed":
            for file, metadata in metadata_by_file.items():
                metadata.checksums = compute_checksums(file, file.size_bytes)
        rows = self._connection.execute(_build_summary_query(scan, file_format)).fetchall()
        files_with_users = set()
        for file_index, raw_date, date, stream_id, row_count, null_count, hashes, has_users, *timestamp_range in rows:
            _validate_date(raw_date, date)
            _validate_timestamps(date, null_count, timestamp_range)
            file = scan.files[file_index]
            metadata = metadata_by_file[file]
            metadata.row_counts[date] = metadata.row_counts.get(date, 0) + row_count
            metadata.stream_ids.add(stream_id or "")
            metadata.has_standard_dates &= raw_date == f"{date:%Y%m%d}" and str(scan.columns["event_date"]) == "VARCHAR"
            metadata.sample_hashes[date] = sorted([*metadata.sample_hashes.get(date, ()), *hashes])[:SAMPLE_SIZE]
            if has_users:
                files_with_users.add(file)
        for file, metadata in metadata_by_file.items():
            if metadata.row_counts and file not in files_with_users:
                validate_user_key(file, file_format)
        return metadata_by_file


def _detect_format_or_raise(file: ListedFile) -> FileFormat:
    with attribute_errors_to(file):
        return detect_format(file)


def _validate_schema(scan: FileScan) -> None:
    """Raise `UnreadableFileError` if the Parquet or Avro files of `scan` are a flattened or reshaped table."""
    column_sets = {frozenset([*scan.columns, *file.partition_values]) for file in scan.files}
    for columns in column_sets:
        validate_export_columns(columns)
    scan.build_column("event_params", PARAMETERS_TYPE)  # Raises if the type cannot be converted.
    if any("user_pseudo_id" not in columns for columns in column_sets):
        raise UnreadableFileError(NO_USER_COLUMN)


def _build_summary_query(scan: FileScan, file_format: FileFormat) -> str:
    """Return a query with one row for each file, date and stream. Its hash is stored, so it is not DuckDB's `hash`."""
    has_user = "user_pseudo_id IS NOT NULL" if file_format.kind == FileKind.JSON else "true"
    events = (
        f"SELECT file_index, {scan.raw_event_date} AS raw_date, {scan.build_column('stream_id', TEXT)} AS stream, "
        f"{scan.build_column('event_timestamp', INTEGER)} AS micros, {has_user} AS has_user FROM {scan.sql}"
    )
    groups = (
        "SELECT file_index, raw_date, stream, count(*) AS row_count, count(*) - count(micros) AS null_count, "
        f"min(micros % 2147483647 * 1103515245 % 2147483647, {SAMPLE_SIZE}) AS hashes, bool_or(has_user) AS has_users, "
        f"min(micros) AS min_micros, max(micros) AS max_micros FROM ({events}) GROUP BY ALL"
    )
    return (
        f"SELECT file_index, raw_date::VARCHAR, {scan.build_date('raw_date')}, stream, row_count, null_count, hashes, "
        f"has_users, min_micros, max_micros FROM ({groups})"
    )


def _validate_date(raw_date: str | None, date: dt.date | None) -> None:
    if date is None and raw_date is None:
        raise UnreadableFileError("has rows with no event_date, and no date in its path")
    if date is None:
        raise UnreadableFileError(
            f"has a bad value: event_date is {raw_date!r:.60}, which is not a date such as 20260301"
        )


def _validate_timestamps(date: dt.date, null_count: int, timestamp_range: list[int]) -> None:
    """Raise if a row of `date` has no event_timestamp, or if `timestamp_range` is near `date` in another unit."""
    if null_count:
        raise UnreadableFileError(f"has no event_timestamp in {null_count:,} of its rows for {date}")
    epoch_days = (date - dt.date(1970, 1, 1)).days
    for unit, units_per_second in _WRONG_UNITS_PER_SECOND.items():
        if all(abs(timestamp / units_per_second / 86_400 - epoch_days) < 3 for timestamp in timestamp_range):
            raise UnreadableFileError(
                f"has event_timestamp in {unit} ({timestamp_range[0]}), but the export uses microseconds"
            )
