"""Detection of a file's format from its first bytes, because an extension is often missing or wrong."""

import codecs
import enum
import gzip
import io
import json
import re
from pathlib import Path

import attrs

from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.files.errors import (
    MAX_JSON_ROW_BYTES,
    NO_USER_COLUMN,
    REQUIRED_COLUMNS,
    ROW_TOO_LONG,
    UnreadableFileError,
    has_event_columns,
    validate_export_columns,
)
from ga4sdk.export.schema import VALUE_SLOTS

_HEAD_BYTES = 2**15
_JSON_KEY_PATTERN = re.compile(r'"([\w. ]+)"\s*:')
_FIRST_PARAMETER_PATTERN = re.compile(r'"(event_params|user_properties|item_params)"\s*:\s*\[\s*(?=\{)')
_USER_KEY_PATTERN = re.compile(r'"user_pseudo_id"\s*:|"analytics_storage"\s*:\s*"No"')
_REPORT_PATTERN = re.compile(
    r"^\"?# ?-{10}|^\"?# Start date|[,;\t]\"?(Event count|Sessions|(Total|Active) users)\b", re.M
)


class FileKind(enum.StrEnum):
    """The kind of a file's contents. The values are stored in the file metadata, and must not change."""

    PARQUET = "parquet"
    AVRO = "avro"
    JSON = "json"
    UNRELATED = "unrelated"
    GA4_REPORT = "report"
    ARCHIVE = "packed"
    PUBLISHED_TABLE = "output"


NON_EXPORT_CAUSES = {
    FileKind.UNRELATED: "is not a GA4 event export: it has no event_date or event_timestamp column",
    FileKind.GA4_REPORT: "is a report from the GA4 interface, which contains totals and no events",
    FileKind.ARCHIVE: "is an archive or a workbook, which is not read. Extract it if it contains exported files",
    FileKind.PUBLISHED_TABLE: "is a table that write_parquet wrote, not a GA4 event export",
}
"""The `cause` for `build_file_error` of each kind of file that is not an export."""


@attrs.frozen
class FileFormat:
    """The parameters for reading a file. Files with equal formats can share one scan.

    Attributes:
        layout: For JSON, the `format` argument of DuckDB's `read_json`. Otherwise a digest of the schema.
        compression: For JSON, the `compression` argument of `read_json`.
    """

    kind: FileKind
    layout: str = ""
    compression: str = "uncompressed"


def detect_format(file: ListedFile) -> FileFormat:
    """Return the format of `file`, without the `layout` of a Parquet or Avro file.

    Raises:
        UnreadableFileError: If `file` is corrupt, or contains events in an unsupported format or structure.
    """
    with Path(file.path).open("rb") as stream:
        magic = stream.read(4)
    extensions = set(file.name.lower().rpartition("/")[2].split(".")[1:])
    if extensions & {"zip", "tar", "tgz", "7z", "bz2", "xz", "xls", "xlsx"}:
        return FileFormat(FileKind.ARCHIVE)
    if magic == b"Obj\x01":
        return FileFormat(FileKind.AVRO)
    if magic == b"PAR1":
        return FileFormat(FileKind.PARQUET)
    if binary_extensions := extensions & {"parquet", "avro"}:
        raise UnreadableFileError(
            f"is empty, corrupt or compressed as a whole: it lacks the {min(binary_extensions)} magic bytes"
        )
    if "zst" in extensions:
        return FileFormat(FileKind.ARCHIVE)
    return _detect_text_format(file, extensions, "gzip" if magic.startswith(b"\x1f\x8b") else "uncompressed")


def _open_file(file: ListedFile, compression: str) -> io.BufferedIOBase:
    return gzip.open(file.path) if compression == "gzip" else Path(file.path).open("rb")


def _read_head(file: ListedFile, compression: str, size_bytes: int) -> str:
    with _open_file(file, compression) as stream:
        head = stream.read(size_bytes)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        words = re.findall(r"\w+", head.replace(b"\0", b"").decode("latin-1"))
        if has_event_columns(words):
            raise UnreadableFileError("is in UTF-16, and only UTF-8 is supported. Save it as UTF-8")
    return head.decode("utf-8-sig", "replace").lstrip()


def _read_tail(file: ListedFile, compression: str) -> bytes:
    """Return the last bytes of `file`. Reading gzip to the end also verifies its checksum, which DuckDB does not."""
    tail = b""
    with _open_file(file, compression) as stream:
        if compression != "gzip":
            stream.seek(max(0, file.size_bytes - _HEAD_BYTES))
        while chunk := stream.read(2**20):
            tail = chunk.rstrip() or tail
    return tail


def _detect_text_format(file: ListedFile, extensions: set[str], compression: str) -> FileFormat:
    head = _read_head(file, compression, _HEAD_BYTES)
    has_json_extension = bool(extensions & {"json", "jsonl", "ndjson"})
    if head.startswith(("{", "[")) or (has_json_extension and not head):
        return _detect_json_format(file, head, compression)
    if has_json_extension:
        raise UnreadableFileError(f"is corrupt or not JSON: it starts with {head[:40]!r}")
    if extensions & {"csv", "tsv"} or file.parsed_name.copy_key:
        return _detect_csv_format(head)
    return FileFormat(FileKind.UNRELATED)


def _detect_csv_format(head: str) -> FileFormat:
    if re.search(r"(?<![a-z])event[_ ](timestamp|params)", head, re.I):
        raise UnreadableFileError(
            "is a CSV table, which cannot represent the export's nested event_params and items, "
            "and in which a spreadsheet rounds timestamps and ids"
        )
    return FileFormat(FileKind.GA4_REPORT if _REPORT_PATTERN.search(head) else FileKind.UNRELATED)


def _detect_json_format(file: ListedFile, head: str, compression: str) -> FileFormat:
    columns = {*_JSON_KEY_PATTERN.findall(head), *file.partition_values}
    if not columns.issuperset(REQUIRED_COLUMNS):  # The first rows may be long.
        head = _read_head(file, compression, MAX_JSON_ROW_BYTES)
        _validate_first_row_complete(head)
    if head.strip("[] \t\r\n"):
        keys = set(_JSON_KEY_PATTERN.findall(head))
        if not has_event_columns(keys):
            is_report = bool(keys & {"dimensionHeaders", "metricHeaders"})
            return FileFormat(FileKind.GA4_REPORT if is_report else FileKind.UNRELATED)
        validate_export_columns([*keys, *file.partition_values])
        _validate_parameter_fields(head)
    tail = _read_tail(file, compression)
    if head.startswith("["):
        if not tail.endswith(b"]"):  # DuckDB accepts an array that is truncated after a comma.
            raise UnreadableFileError("is truncated or still being written: its JSON array is never closed")
        return FileFormat(FileKind.JSON, "array", compression)
    return FileFormat(FileKind.JSON, "unstructured" if re.match(r"\{\s*\n", head) else "newline_delimited", compression)


def _validate_first_row_complete(head: str) -> None:
    """Raise if `head` ends within its first row, whose missing columns would be reported as a reshaped table."""
    if "{" in head and "}" not in head:
        if len(head.encode()) > MAX_JSON_ROW_BYTES // 2:
            raise UnreadableFileError(ROW_TOO_LONG)
        raise UnreadableFileError("is truncated or still being written: it ends within a row")


def _validate_parameter_fields(head: str) -> None:
    """Raise if a list of parameters in `head` has other fields. Read by name, its values would all be NULL."""
    decoder = json.JSONDecoder()
    for match in _FIRST_PARAMETER_PATTERN.finditer(head):
        try:
            entry, _ = decoder.raw_decode(head, match.end())
        except ValueError, RecursionError:  # `head` ends within the entry, or DuckDB reports the syntax error later.
            continue
        if entry.keys() - {"key", "value"} and not entry.keys() >= {"key", "value"}:
            raise UnreadableFileError(
                f"is a reshaped table: the entries of {match[1]} are not a key and a value, but {', '.join(entry):.200}"
            )
        slots = entry.get("value")
        if isinstance(slots, dict) and slots.keys() - {"set_timestamp_micros"} and slots.keys().isdisjoint(VALUE_SLOTS):
            raise UnreadableFileError(
                f"is a reshaped table: the values of {match[1]} have the fields {', '.join(slots):.200},"
                f" not {', '.join(VALUE_SLOTS)}"
            )


def validate_user_key(file: ListedFile, file_format: FileFormat) -> None:
    """Raise if `file`, whose rows all lack a user_pseudo_id, has neither that key nor events without consent."""
    if "user_pseudo_id" in file.partition_values:
        return
    if not _USER_KEY_PATTERN.search(_read_head(file, file_format.compression, _HEAD_BYTES)):
        raise UnreadableFileError(NO_USER_COLUMN)
