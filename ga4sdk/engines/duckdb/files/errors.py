"""Errors for unreadable export files, and the attribution of a multi-file failure to the file that caused it."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import duckdb

from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.session_settings import apply_session_settings
from ga4sdk.engines.duckdb.storage import to_disk_full_error
from ga4sdk.errors import ExportError
from ga4sdk.export.schema import COLUMN_TYPES

MAX_JSON_ROW_BYTES = 16 * 2**20
ROW_TOO_LONG = f"has a row of more than {MAX_JSON_ROW_BYTES >> 20} MiB, which is the limit for one JSON row"
NO_USER_COLUMN = "is a reshaped table: it has no column named user_pseudo_id, so its events would be in no session"
BAD_VALUE_PREFIX = "bad value: "
"""The prefix of the errors that the SQL of `schema_conversion` raises."""

REQUIRED_COLUMNS = ("event_timestamp", "event_name", "event_params")
_EVENT_MARKER_COLUMNS = {"event_date", "event_timestamp"}
_RECORD_BY_FLATTENED_NAME = {
    path.replace(".", separator): path.split(".")[0] for path in COLUMN_TYPES if "." in path for separator in "._"
}
_EXPORT_INSTRUCTIONS = (
    "Export the events_YYYYMMDD tables from BigQuery unchanged, as Parquet, JSON or Avro: "
    "bq extract --destination_format=PARQUET analytics_123.events_20260301 'gs://bucket/events_20260301-*.parquet'"
)


class UnreadableFileError(Exception):
    """An error in a file, raised where its path is not known. The message is a `cause` for `build_file_error`."""


NON_FILE_ERRORS = (duckdb.InterruptException, duckdb.OutOfMemoryException, duckdb.FatalException)
"""The errors that no file's contents cause."""
_FILE_ERRORS = (
    UnreadableFileError,
    duckdb.Error,
    UnicodeDecodeError,  # DuckDB's message about a corrupt file can quote bytes that are not UTF-8.
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    OSError,
)


def build_file_error(file: ListedFile, cause: str) -> ExportError:
    """Return the error for `file`. `cause` is the predicate of a sentence whose subject is the file's path."""
    if file.has_changed():
        return build_changed_file_error(file)
    return ExportError(f"{file.path} {cause}. {_EXPORT_INSTRUCTIONS}")


def build_changed_file_error(file: ListedFile) -> ExportError:
    return ExportError(
        f"{file.path} changed while it was being read, or is still being written. "
        "Nothing from it was published. Run again once it is complete."
    )


def _describe_cause(error: Exception) -> str:
    """Convert a reader's `error` to a `cause` for `build_file_error`."""
    if isinstance(error, UnreadableFileError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be opened: {error.strerror}"
    detail = re.sub(r'^[\w ]+ Error: | in file ".*?"(?=,)|\n(\nLINE|Try ).*', "", str(error), flags=re.S)
    detail = " ".join(detail.split())[:300].rstrip(". ")
    if detail.startswith(BAD_VALUE_PREFIX):
        return f"has a {detail}"
    if "maximum_object_size" in detail:
        return ROW_TOO_LONG
    if detail.startswith("JSON transform error"):
        return f"has a value that does not fit its column, or is a reshaped table ({detail})"
    return f"is truncated, corrupt or still being written ({detail})"


def has_event_columns(columns: Iterable[str]) -> bool:
    """Return whether `columns` includes `event_date` or `event_timestamp`, in any case and with any separator."""
    return any(re.sub(r"\W", "_", name.lower()) in _EVENT_MARKER_COLUMNS for name in columns)


def validate_export_columns(columns: Iterable[str]) -> None:
    """Raise `UnreadableFileError` if `columns` has a flattened record or lacks one of `REQUIRED_COLUMNS`."""
    names = set(columns)
    for name in sorted(names):
        record = _RECORD_BY_FLATTENED_NAME.get(name.replace("__", "_"), name.split(".")[0])
        if record not in names and (record in COLUMN_TYPES or record in _RECORD_BY_FLATTENED_NAME.values()):
            raise UnreadableFileError(
                f"is a flattened table: it has the column {name!r} instead of the nested {record}"
            )
    if missing_names := [name for name in REQUIRED_COLUMNS if name not in names]:
        raise UnreadableFileError(
            f"is a flattened or reshaped table: it has no column named {' or '.join(missing_names)}"
        )


@contextmanager
def attribute_errors_to(file: ListedFile) -> Iterator[None]:
    """Convert a read failure in the block to an `ExportError` that names `file`."""
    try:
        yield
    except NON_FILE_ERRORS:
        raise
    except _FILE_ERRORS as error:
        raise to_disk_full_error(error) or build_file_error(file, _describe_cause(error)) from None


def read_files[T](read: Callable[[Sequence[ListedFile]], T], files: Sequence[ListedFile]) -> T:
    """Return `read(files)`. If that fails, retry each file alone and raise an `ExportError` for the first failure."""
    if len(files) == 1:
        with attribute_errors_to(files[0]):
            return read(files)
    try:
        return read(files)
    except NON_FILE_ERRORS:
        raise
    except _FILE_ERRORS:
        for file in files:
            read_files(read, [file])
        raise


def open_cursor(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Return a cursor with its own transaction, so that a failure on it or on `connection` does not abort the other."""
    return apply_session_settings(connection.cursor())
