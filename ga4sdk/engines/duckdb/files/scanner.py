"""Scans of export files, with a cache in scratch Parquet files for the formats that are slow to decode."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import duckdb

from ga4sdk.engines.duckdb.files.avro import convert_avro_to_parquet
from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.files.formats import FileFormat, FileKind
from ga4sdk.engines.duckdb.files.scratch import ScratchDirectory
from ga4sdk.engines.duckdb.files.table_functions import (
    FileScan,
    build_path_list,
    build_record_type,
    scan_json,
    scan_parquet,
)
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.schema import select_column_types
from ga4sdk.sql.identifiers import quote_duckdb_string
from ga4sdk.sql.types import SqlType, render_duckdb_type

EVENT_KEY = select_column_types(["stream_id", "user_pseudo_id", "event_name", "event_timestamp"])
"""Identifies an event in two copies of a shard, even if its parameters were edited in one."""
_KEY_COLUMNS = select_column_types([*EVENT_KEY, *EVENT_ORDER_COLUMNS])
"""The columns that file metadata and duplicate detection read."""

MIN_SPLIT_ROWS = 10_000
"""For fewer rows, a separate scan costs more than it saves."""
_MAX_SPLIT_COUNT = 4
"""Skipping rows costs a third as much as decoding them, so more splits gain little."""


def split_files(row_counts: Mapping[ListedFile, int], thread_count: int) -> list[tuple[list[ListedFile], range | None]]:
    """Return groups of Parquet files, each with the range of row numbers to read, or None for all rows.

    DuckDB reads a row group on one thread, and a shard often has only one. So the last files, which would leave
    threads idle, are split into row ranges.
    """
    files = list(row_counts)
    remainder_count = len(files) % thread_count
    boundary = len(files) - remainder_count
    whole_files, last_files = files[:boundary], files[boundary:]
    max_row_count = max((row_counts[file] for file in last_files), default=0)
    split_count = min(thread_count // max(remainder_count, 1), max_row_count // MIN_SPLIT_ROWS, _MAX_SPLIT_COUNT)
    if split_count < 2:
        return [(files, None)]
    splits: list[tuple[list[ListedFile], range | None]] = [(whole_files, None)] if whole_files else []
    offsets = [max_row_count * index // split_count for index in range(split_count + 1)]
    splits.extend((last_files, range(start, stop)) for start, stop in itertools.pairwise(offsets))
    return splits


class FileScanner:
    """Builds `FileScan`s. Decoded Avro and parsed JSON are cached in scratch Parquet files until `close`."""

    def __init__(self) -> None:
        self._avro_cache: dict[tuple[str, int, int], str] = {}
        """The Parquet path for each path, modification time and size."""
        self._json_cache: dict[tuple[ListedFile, str], str] = {}
        """The Parquet path for each file and record type."""
        self._key_column_cache: dict[ListedFile, tuple[str, int]] = {}
        """The Parquet path that holds a JSON file's `_KEY_COLUMNS`, and the value of `_file` for its rows."""
        self._scratch_file_numbers = itertools.count()
        self._scratch_directory: ScratchDirectory | None = None

    def close(self) -> None:
        """Remove the scratch files."""
        if self._scratch_directory:
            self._scratch_directory.remove()

    def scan_files(
        self,
        connection: duckdb.DuckDBPyConnection,
        files: Sequence[ListedFile],
        file_format: FileFormat,
        columns: Mapping[str, SqlType],
        *,
        should_cache: bool = False,
    ) -> FileScan:
        """Return a scan of `columns` in `files`. Pass `should_cache` if later batches will scan them again."""
        if file_format.kind != FileKind.JSON:
            return scan_parquet(connection, files, [self._get_parquet_path(file, file_format.kind) for file in files])
        if columns.keys() <= _KEY_COLUMNS.keys() and all(file in self._key_column_cache for file in files):
            return self._scan_cached_key_columns(connection, files)
        record_type = render_duckdb_type(build_record_type(columns))
        uncached_files = [file for file in files if (file, record_type) not in self._json_cache]
        if uncached_files and not should_cache:
            return scan_json(connection, files, file_format, columns)
        for file in uncached_files:
            source = scan_json(connection, [file], file_format, columns).sql
            self._json_cache[file, record_type] = self._write_scratch_file(connection, f"FROM {source}")
        return scan_parquet(connection, files, [self._json_cache[file, record_type] for file in files])

    def scan_key_columns(
        self, connection: duckdb.DuckDBPyConnection, files: Sequence[ListedFile], file_format: FileFormat
    ) -> FileScan:
        """Return a scan of `_KEY_COLUMNS`. JSON is cached, because parsing a few fields costs as much as many."""
        if file_format.kind == FileKind.JSON:
            first_id = max((file_id + 1 for _, file_id in self._key_column_cache.values()), default=0)
            source = scan_json(connection, files, file_format, _KEY_COLUMNS).sql
            query = f"SELECT *, CAST(file_index AS BIGINT) + {first_id} AS _file FROM {source}"
            path = self._write_scratch_file(connection, query)
            self._key_column_cache |= {file: (path, file_id) for file_id, file in enumerate(files, first_id)}
        return self.scan_files(connection, files, file_format, _KEY_COLUMNS)

    def compute_schema_digests(
        self, connection: duckdb.DuckDBPyConnection, files: Sequence[ListedFile], kind: FileKind
    ) -> list[str]:
        """Return a digest of each Parquet or Avro file's schema, or "" for a file that `write_parquet` wrote."""
        paths = [self._get_parquet_path(file, kind) for file in files]
        path_list = build_path_list(paths)
        digest_rows = connection.execute(
            "SELECT file_name, left(md5(string_agg(concat_ws(' ', name, duckdb_type, num_children) ORDER BY column_id))"
            f", 16) FROM parquet_schema({path_list}) GROUP BY file_name"
        ).fetchall()
        digests = {Path(path): digest for path, digest in digest_rows}
        published_rows = connection.execute(
            f"SELECT file_name FROM parquet_kv_metadata({path_list}) WHERE key = 'writer' AND value = 'ga4sdk'"
        ).fetchall()
        digests |= {Path(path): "" for (path,) in published_rows}
        return [digests[Path(path)] for path in paths]

    def _scan_cached_key_columns(self, connection: duckdb.DuckDBPyConnection, files: Sequence[ListedFile]) -> FileScan:
        entries = [self._key_column_cache[file] for file in files]
        scan = scan_parquet(connection, files, sorted({path for path, _ in entries}))
        indexes = ", ".join(f"({file_id}, {index})" for index, (_, file_id) in enumerate(entries))
        sql = f"(SELECT * FROM {scan.sql} JOIN (VALUES {indexes}) AS _indexes (_file, file_index) USING (_file))"
        return attrs.evolve(scan, sql=sql)

    def _write_scratch_file(self, connection: duckdb.DuckDBPyConnection, query: str) -> str:
        path = self._allocate_scratch_path()
        connection.execute(f"COPY ({query}) TO {quote_duckdb_string(path)} (ROW_GROUP_SIZE 32768)")
        return path

    def _get_parquet_path(self, file: ListedFile, kind: FileKind) -> str:
        """Return the path of `file`, or of its Parquet copy if it is Avro."""
        if kind == FileKind.PARQUET:
            return file.path
        key = (file.path, file.modified_ns, file.size_bytes)
        if key not in self._avro_cache:
            path = self._allocate_scratch_path()
            convert_avro_to_parquet(file.path, Path(path))
            self._avro_cache[key] = path
        return self._avro_cache[key]

    def _allocate_scratch_path(self) -> str:
        self._scratch_directory = self._scratch_directory or ScratchDirectory()
        return str(self._scratch_directory.path / f"{next(self._scratch_file_numbers)}.parquet")
