"""`FileReader`, which lists a file export's shards and builds the SQL that reads them."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import attrs
import duckdb

from ga4sdk.engines.duckdb.connection import is_open_database
from ga4sdk.engines.duckdb.files.discovery import ListedFile, list_files
from ga4sdk.engines.duckdb.files.errors import (
    NON_FILE_ERRORS,
    attribute_errors_to,
    build_changed_file_error,
    build_file_error,
    open_cursor,
    read_files,
)
from ga4sdk.engines.duckdb.files.formats import NON_EXPORT_CAUSES, FileFormat, FileKind
from ga4sdk.engines.duckdb.files.metadata import FileMetadata, MetadataCollector
from ga4sdk.engines.duckdb.files.scanner import FileScanner, split_files
from ga4sdk.engines.duckdb.files.scratch import remove_abandoned_directories
from ga4sdk.engines.duckdb.files.shared_events import COUNTS_KEY_SUFFIX, EventCounter, to_export_file
from ga4sdk.engines.duckdb.files.table_functions import FileScan, build_file_date, render_date
from ga4sdk.errors import ExportError
from ga4sdk.export.file_selection import select_shards
from ga4sdk.export.schema import flatten_path
from ga4sdk.export.shards import Shard, ShardPart
from ga4sdk.export.sources import EXPORT_TYPES, Export, FileExport
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string
from ga4sdk.sql.types import SqlType, render_duckdb_type

type _MetadataByFile = Mapping[ListedFile, FileMetadata]


@attrs.frozen
class _ScanSpec:
    """The parameters that the files of one scan share.

    Attributes:
        dates: The dates to select, or None if each file has a single date and needs no filter.
        row_range: The row numbers to select in each file, or None for all rows.
    """

    columns: Mapping[str, SqlType] = attrs.field(eq=False)
    format: FileFormat
    export_type: str
    dates: frozenset[dt.date] | None
    row_range: range | None = None


class FileReader:
    """Reads file exports on one connection.

    Args:
        connection: The connection on which the caller executes the queries.
        metadata_cache: The `metadata_cache` of an earlier reader, which avoids opening the unchanged files.
        is_standalone: Whether the queries must be valid after this reader is closed, without its scratch files.
    """

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, metadata_cache: Mapping[str, str], *, is_standalone: bool = False
    ) -> None:
        self.metadata_cache = dict(metadata_cache)
        self._is_standalone = is_standalone
        self._connection = connection
        self._scanner = FileScanner()
        self._listings: dict[Export, dict[str, tuple[ListedFile, FileMetadata]]] = defaultdict(dict)
        self._requested_columns: Mapping[str, SqlType] = {}

    def list_shards(self, export: FileExport) -> list[Shard]:
        """Return the shards of `export` in order of date, and update `metadata_cache`.

        Raises:
            ExportError: If `export.path` does not exist, or a file is unreadable.
        """
        remove_abandoned_directories()
        files = list_files(export)
        self._evict_deleted_files({file.path for file in files})
        listing, non_export_files = {}, {}
        for file, metadata in self._load_metadata(_filter_by_name(export, files)).items():
            if metadata.format.kind in NON_EXPORT_CAUSES:
                non_export_files[file] = metadata
            else:
                listing[file.name] = (file, metadata)
        self._listings[export] = listing
        counter = EventCounter(self._connection, self._scanner, listing, self.metadata_cache)
        shards = select_shards(export, [to_export_file(*entry) for entry in listing.values()], counter.count_events)
        _validate_skipped_files(export, non_export_files, shards)
        if Path(export.path).is_file():  # The user selected one part, so the others are not missing.
            return [attrs.evolve(shard, has_gap=False) for shard in shards]
        return shards

    def close(self) -> None:
        """Remove the scratch files. No query of this reader is valid afterwards."""
        self._scanner.close()

    def build_query(self, shards: Sequence[Shard], columns: Mapping[str, SqlType]) -> str:
        """Return a SELECT of `shards`: `columns` under their flattened names, then `_date` and `_export_type`."""
        self._requested_columns = {**self._requested_columns, **columns}
        try:
            selects = [
                self._build_checked_select(*split)
                for spec, files in self._plan_scans(shards, columns).items()
                for split in self._split_scan(spec, files)
            ]
        except duckdb.Error as error:
            raise self.diagnose_error(shards, error) or error from None
        return " UNION ALL ".join(selects) or _build_empty_query(columns)

    def validate_unchanged(self, shards: Sequence[Shard]) -> None:
        """Raise `ExportError` if a file of `shards` has changed since it was listed."""
        for file in dict.fromkeys(self._get_listing_entry(shard, part)[0] for shard in shards for part in shard.parts):
            if file.has_changed():
                raise build_changed_file_error(file)

    def diagnose_error(self, shards: Sequence[Shard], error: duckdb.Error) -> ExportError | None:
        """Return the error of the file that made a query of `shards` fail, or None if every file is readable."""
        if isinstance(error, NON_FILE_ERRORS):
            return None
        try:
            self.validate_unchanged(shards)
            self._validate_readable(shards)
        except ExportError as file_error:
            return file_error
        return None

    def _evict_deleted_files(self, listed_paths: set[str]) -> None:
        for key in list(self.metadata_cache):
            path = key.removesuffix(COUNTS_KEY_SUFFIX)
            if path not in listed_paths and not Path(path).exists():
                del self.metadata_cache[key]

    def _load_metadata(self, files: Sequence[ListedFile]) -> _MetadataByFile:
        """Return the cached metadata of `files`, and collect and cache that of the new and changed ones."""
        metadata_by_file = {}
        for file in files:
            if metadata := FileMetadata.from_json(file, self.metadata_cache.get(file.path, "")):
                metadata_by_file[file] = metadata
        if uncached_files := [file for file in files if file not in metadata_by_file]:
            with open_cursor(self._connection) as cursor:
                collector = MetadataCollector(cursor, self._scanner)
                new_metadata = collector.collect_metadata(_exclude_open_databases(cursor, uncached_files))
            self.metadata_cache |= {file.path: metadata.to_json(file) for file, metadata in new_metadata.items()}
            metadata_by_file |= new_metadata
        return metadata_by_file

    def _get_listing_entry(self, shard: Shard, part: ShardPart) -> tuple[ListedFile, FileMetadata]:
        return self._listings[shard.export][part.name]

    def _plan_scans(
        self, shards: Sequence[Shard], columns: Mapping[str, SqlType]
    ) -> Mapping[_ScanSpec, _MetadataByFile]:
        """Group the files of `shards` into the fewest scans that read exactly the shards' rows."""
        scans: dict[_ScanSpec, dict[ListedFile, FileMetadata]] = defaultdict(dict)
        for export_type in EXPORT_TYPES:
            group = [shard for shard in shards if shard.export_type == export_type]
            dates = frozenset(shard.date for shard in group)
            selected_parts = {(part.name, shard.date) for shard in group for part in shard.parts}
            files = dict(self._get_listing_entry(shard, part) for shard in group for part in shard.parts)
            for file, metadata in files.items():
                if not metadata.row_counts:
                    continue
                excluded_dates = {date for date in metadata.row_counts if (file.name, date) not in selected_parts}
                selected_dates = dates - excluded_dates if len(metadata.row_counts) > 1 else None
                scans[_ScanSpec(columns, metadata.format, export_type, selected_dates)][file] = metadata
        return scans

    def _split_scan(self, spec: _ScanSpec, files: _MetadataByFile) -> list[tuple[_ScanSpec, _MetadataByFile]]:
        """Split a Parquet or Avro scan into row ranges, so that it uses every thread."""
        if self._is_standalone or spec.format.kind == FileKind.JSON:
            return [(spec, files)]
        [(thread_count,)] = self._connection.execute("SELECT current_setting('threads')").fetchall()
        row_counts = {file: sum(metadata.row_counts.values()) for file, metadata in files.items()}
        return [
            (attrs.evolve(spec, row_range=row_range), {file: files[file] for file in subset})
            for subset, row_range in split_files(row_counts, thread_count)
        ]

    def _build_checked_select(self, spec: _ScanSpec, files: _MetadataByFile) -> str:
        """Call `_build_select`, and attribute a failure to the file that causes it."""
        if self._is_standalone and spec.format.kind == FileKind.AVRO:
            raise ExportError(
                f"Standalone DuckDB SQL cannot read the Avro file {next(iter(files)).path}. Use publish instead."
            )
        with open_cursor(self._connection) as cursor:
            return read_files(
                lambda subset: self._build_select(cursor, spec, {file: files[file] for file in subset}), list(files)
            )

    def _scan_files(self, connection: duckdb.DuckDBPyConnection, spec: _ScanSpec, files: _MetadataByFile) -> FileScan:
        has_later_dates = spec.dates and any(max(metadata.row_counts) > max(spec.dates) for metadata in files.values())
        should_cache = bool(has_later_dates) and not self._is_standalone
        return self._scanner.scan_files(connection, list(files), spec.format, spec.columns, should_cache=should_cache)

    def _build_select(self, connection: duckdb.DuckDBPyConnection, spec: _ScanSpec, files: _MetadataByFile) -> str:
        scan = self._scan_files(connection, spec, files)
        date_sql, condition = _build_date_and_filter(scan, spec.dates, files)
        if spec.row_range and "file_row_number" in scan.columns:
            # The file's column shadows DuckDB's virtual column, so the first split reads all rows.
            condition += f" AND {spec.row_range.start == 0}"
        elif spec.row_range:
            condition += f" AND file_row_number >= {spec.row_range.start} AND file_row_number < {spec.row_range.stop}"
        expressions = {}
        for path, type_ in spec.columns.items():
            expression = f"strftime({date_sql}, '%Y%m%d')" if path == "event_date" else scan.build_column(path, type_)
            expressions[flatten_path(path)] = expression
        return f"SELECT {_build_select_list(expressions, date_sql, spec.export_type)} FROM {scan.sql} WHERE {condition}"

    def _validate_readable(self, shards: Sequence[Shard]) -> None:
        """Read every requested column of each file separately, and raise `ExportError` for the first failure."""
        with open_cursor(self._connection) as cursor:
            for spec, files in self._plan_scans(shards, self._requested_columns).items():
                for file, metadata in files.items():
                    with attribute_errors_to(file):
                        select = self._build_select(cursor, spec, {file: metadata})
                        cursor.execute(f"SELECT max(hash(COLUMNS(*))) FROM ({select})").fetchall()


def _build_date_and_filter(scan: FileScan, dates: frozenset[dt.date] | None, files: _MetadataByFile) -> tuple[str, str]:
    """Return an expression for each row's date, and a condition that selects `dates`."""
    if dates is None:
        return build_file_date(min(metadata.row_counts) for metadata in files.values()), "true"
    if all(metadata.has_standard_dates for metadata in files.values()):
        # A filter on the unconverted column lets DuckDB skip the Parquet row groups of other dates.
        literals = sorted(f"'{date:%Y%m%d}'" for date in dates)
        condition = f"event_date BETWEEN {literals[0]} AND {literals[-1]} AND event_date IN ({', '.join(literals)})"
        return "CAST(strptime(event_date, '%Y%m%d') AS DATE)", condition
    date_sql = scan.build_date(scan.raw_event_date)
    return date_sql, f"{date_sql} IN ({', '.join(map(render_date, sorted(dates)))})"


def _build_select_list(expressions: Mapping[str, str], date_sql: str, export_type: str) -> str:
    columns = {**expressions, "_date": date_sql, "_export_type": quote_duckdb_string(export_type)}
    return ", ".join(f"{expression} AS {quote_duckdb_identifier(name)}" for name, expression in columns.items())


def _build_empty_query(columns: Mapping[str, SqlType]) -> str:
    nulls = {flatten_path(path): f"CAST(NULL AS {render_duckdb_type(type_)})" for path, type_ in columns.items()}
    return f"SELECT {_build_select_list(nulls, render_date(None), '')} WHERE false"


def _filter_by_name(export: FileExport, files: Sequence[ListedFile]) -> list[ListedFile]:
    """Exclude other export types, dates before `export.first_day`, and backups if there are dated shards."""
    has_shards = any(file.parsed_name.date and not file.parsed_name.is_backup for file in files)
    return [
        file
        for file in files
        if file.parsed_name.export_type in export.export_types
        and (file.parsed_name.date or dt.date.max) >= (export.first_day or dt.date.min)
        and not (has_shards and file.parsed_name.is_backup)
    ]


def _exclude_open_databases(connection: duckdb.DuckDBPyConnection, files: Iterable[ListedFile]) -> list[ListedFile]:
    """Exclude the databases that this process has open, because opening and closing one would release its lock."""
    rows = connection.execute("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
    attached_paths = [Path(path) for (path,) in rows if Path(path).is_file()]
    return [file for file in files if not is_open_database(Path(file.path), attached_paths)]


def _validate_skipped_files(export: FileExport, non_export_files: _MetadataByFile, shards: Sequence[Shard]) -> None:
    """Raise for a file without events that is named as a missing shard, or is evidently the intended input."""
    shard_keys = {(shard.date, shard.export_type) for shard in shards}
    for file, metadata in non_export_files.items():
        kind, name = metadata.format.kind, file.parsed_name
        is_missing_shard = (
            kind != FileKind.PUBLISHED_TABLE and name.copy_key and (name.date, name.export_type) not in shard_keys
        )
        is_only_input = not shards and (kind in (FileKind.GA4_REPORT, FileKind.ARCHIVE) or Path(export.path).is_file())
        if is_missing_shard or is_only_input:
            raise build_file_error(file, NON_EXPORT_CAUSES[kind])
