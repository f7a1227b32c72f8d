"""Discovery of the files that may contain an export's events. No file is opened."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

import attrs

from ga4sdk.errors import ExportError
from ga4sdk.export.file_names import ParsedFileName, parse_file_name
from ga4sdk.export.schema import EXPORT_SCHEMA
from ga4sdk.export.sources import FileExport
from ga4sdk.sql.types import Array, Struct

_WILDCARD_PATTERN = re.compile(r"[*?\[]")
_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")
"""Python decodes the bytes of a path that are not UTF-8 as surrogates."""
_IGNORED_NAME_PATTERN = re.compile(
    r"\.|~\$|_(temporary|delta_log|(common_)?metadata|success)$|(pseudonymous_)?users_\d{8}", re.I
)
_DATA_FILE_PATTERN = re.compile(
    r"(^[^.]*|\.(parquet|parq|pq|json|jsonl|ndjson|avro|gz|gzip|snappy|txt|[ct]sv|xlsx?|zip|tar|tgz|7z|bz2|xz|zst))"
    r"[-_.\d]*$",
    re.I,
)
_SIDECAR_FILE_PATTERN = re.compile(
    r"(\.(tmp|temp|part|partial|filepart|crdownload|download|gstmp|bak|old|crc|md5|sha\d*|lock|done|log|md|html?"
    r"|toml|duckdb|wal|(?-i:[0-9A-Fa-f]{8}))|~|:zone\.identifier)$",
    re.I,
)
_PARTITION_COLUMNS = {name for name, type_ in EXPORT_SCHEMA.fields.items() if not isinstance(type_, Array | Struct)} - {
    "event_date"
}
"""The columns that a Hive partition directory can supply. `parse_file_name` parses `event_date`."""
_NULL_PARTITION_VALUES = ("__HIVE_DEFAULT_PARTITION__", "NULL")
"""The NULL marker of DuckDB, Polars, pyarrow and Spark, and that of older DuckDB releases."""


@attrs.frozen(eq=False)
class ListedFile:
    """A file's state at the time of the listing.

    Attributes:
        path: The absolute path.
        name: The path relative to the export's directory, with forward slashes.
    """

    path: str
    name: str
    modified_ns: int
    size_bytes: int
    parsed_name: ParsedFileName

    @functools.cached_property
    def partition_values(self) -> Mapping[str, str | None]:
        """The URL-decoded value of each export column that a `column=value` directory in `path` supplies.

        The innermost directory has priority. Above the export's directory, only consecutive partition directories
        count, so that an export may be a single partition but is not affected by an unrelated ancestor.
        """
        values: dict[str, str | None] = {}
        for depth, directory in enumerate(reversed(Path(self.path).parent.parts)):
            column, separator, value = directory.partition("=")
            if not separator and depth >= self.name.count("/"):
                break
            if separator and column.lower() in _PARTITION_COLUMNS:
                values.setdefault(column.lower(), None if value in _NULL_PARTITION_VALUES else unquote(value))
        return values

    def has_changed(self) -> bool:
        """Return whether the file was modified or removed after the listing."""
        try:
            stat = Path(self.path).stat()
        except OSError:
            return True
        return (stat.st_mtime_ns, stat.st_size) != (self.modified_ns, self.size_bytes)


def get_export_directory(export: FileExport) -> Path:
    """Return the directory that identifies `export`: its path, a file's parent, or a glob's fixed prefix."""
    return _split_export_path(export.path)[0]


def _split_export_path(export_path: str) -> tuple[Path, str]:
    """Return the export's directory and a glob relative to it. A path that exists is never treated as a glob."""
    path = Path(export_path).absolute()
    if path.is_file():
        return path.parent.resolve(), glob.escape(path.name)
    for prefix in [*reversed(path.parents), path]:
        if _WILDCARD_PATTERN.search(prefix.name) and not prefix.exists():
            return prefix.parent.resolve(), str(path.relative_to(prefix.parent))
    return path.resolve(), ""


def list_files(export: FileExport) -> list[ListedFile]:
    """Return the files of `export`, sorted by name, except those whose name shows that they contain no events."""
    try:
        files = sorted(_iterate_files(export), key=lambda file: file.name)
    except OSError as error:
        raise ExportError(
            f"Cannot read {error.filename}: {error.strerror}. Restore it, or move it out of the export."
        ) from None
    for file in files:
        if _SURROGATE_PATTERN.search(file.path):
            raise ExportError(f"The path {file.path!r} is not UTF-8, so DuckDB cannot open it. Rename it.")
    return files


def _iterate_files(export: FileExport) -> Iterator[ListedFile]:
    directory, pattern = _split_export_path(export.path)
    if not directory.is_dir():
        raise ExportError(
            f"The export {export.path!r} does not exist: there is no {directory}. "
            "Pass a local directory, file or glob that contains the exported events."
        )
    is_single_file, prefix = Path(export.path).is_file(), str(directory).rstrip(os.sep) + os.sep
    for name in set(_expand_pattern(directory, pattern, is_single_file)):
        parsed_name = parse_file_name(f"{directory.name}/{name}")
        if is_single_file or _may_contain_events(name.rpartition("/")[2], parsed_name):
            stat = os.stat(prefix + name)  # noqa: PTH116 (a Path for each file would double the listing's time)
            yield ListedFile(prefix + name, name, stat.st_mtime_ns, stat.st_size, parsed_name)


def _may_contain_events(base_name: str, parsed_name: ParsedFileName) -> bool:
    if _DATA_FILE_PATTERN.search(base_name):
        return True
    return parsed_name.date is not None and not _SIDECAR_FILE_PATTERN.search(base_name)


def _expand_pattern(directory: Path, pattern: str, is_single_file: bool) -> Iterator[str]:
    """Yield the relative names of the files that match `pattern`, and of the files in the directories that match."""
    matches = glob.glob(pattern, root_dir=directory, recursive=True) if pattern else ["."]  # noqa: PTH207
    visited: set[Path] = set()
    for match in map(Path, sorted(matches)):
        if not is_single_file and any(map(_IGNORED_NAME_PATTERN.match, match.parts)):
            continue
        if (directory / match).is_dir():
            yield from _walk_directory(directory / match, "".join(f"{part}/" for part in match.parts), visited)
        else:
            yield match.as_posix()


def _walk_directory(directory: Path, prefix: str, visited: set[Path]) -> Iterator[str]:
    """Yield `prefix` plus the name of each file below `directory`. Follow symlinks, but visit a directory once."""
    if (resolved_directory := directory.resolve()) in visited:
        return
    visited.add(resolved_directory)
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if _IGNORED_NAME_PATTERN.match(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_directory(directory / entry.name, f"{prefix}{entry.name}/", visited)
        elif entry.is_file() or entry.is_symlink():
            yield prefix + entry.name
