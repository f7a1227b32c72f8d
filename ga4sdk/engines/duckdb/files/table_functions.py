"""Calls of DuckDB's `read_parquet` and `read_json` over files of one format, and expressions for their columns."""

import datetime as dt
import glob
import os
from collections.abc import Iterable, Mapping, Sequence

import attrs
import duckdb
from duckdb.sqltypes import VARCHAR, DuckDBPyType

from ga4sdk.engines.duckdb.files.discovery import ListedFile
from ga4sdk.engines.duckdb.files.errors import MAX_JSON_ROW_BYTES
from ga4sdk.engines.duckdb.files.formats import FileFormat
from ga4sdk.engines.duckdb.files.schema_conversion import convert_column, convert_value, parse_event_date
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string
from ga4sdk.sql.types import INTEGER, TEXT, Array, SqlType, Struct, render_duckdb_type

_ID_COLUMNS = ("user_id", "user_pseudo_id", "stream_id")
"""pandas converts these to floats, and only DuckDB's JSON type distinguishes 1.0 from "1.0"."""


@attrs.frozen
class FileScan:
    """A table expression over `files`.

    Attributes:
        sql: The table expression. Its column `file_index` is each row's index into `files`.
        columns: The type of each column, by its lower-case name.
    """

    files: Sequence[ListedFile]
    sql: str
    columns: Mapping[str, DuckDBPyType]

    def build_column(self, path: str, declared_type: SqlType) -> str:
        """Return an expression for the export column at the dotted `path`, converted to `declared_type`.

        Where a row has no value, the value of its file's Hive partition directory is used.
        """
        column = convert_column(path, declared_type, self.columns)
        values = [file.partition_values.get(path) for file in self.files]
        if all(value is None for value in values):
            return column
        literals = ", ".join("NULL" if value is None else quote_duckdb_string(value) for value in values)
        partition_value = f"[{literals}][CAST(file_index AS BIGINT) + 1]"
        return f"coalesce({column}, {convert_value(partition_value, VARCHAR, declared_type, path)})"

    @property
    def raw_event_date(self) -> str:
        """An expression for `event_date` as the files store it."""
        return "event_date" if "event_date" in self.columns else "NULL"

    def build_date(self, event_date: str) -> str:
        """Return the DATE of the expression `event_date`, or the date in the file's path where it is NULL."""
        path_date = build_file_date(file.parsed_name.date for file in self.files)
        return f"CASE WHEN {event_date} IS NULL THEN {path_date} ELSE {parse_event_date(event_date)} END"


def render_date(date: dt.date | None) -> str:
    return f"DATE '{date}'" if date else "CAST(NULL AS DATE)"


def build_file_date(dates: Iterable[dt.date | None]) -> str:
    """Return an expression for the element of `dates` at each row's `file_index`."""
    elements = ",".join(str(date or "NULL") for date in dates)
    return f"CAST('[{elements}]' AS DATE[])[CAST(file_index AS BIGINT) + 1]"


def build_path_list(paths: Iterable[str]) -> str:
    """Return a list literal that matches exactly `paths`."""
    return "[" + ", ".join(quote_duckdb_string(_escape_glob(path)) for path in paths) + "]"


def _escape_glob(path: str) -> str:
    """Escape `path`, which DuckDB treats as a glob. One with a backslash matches nothing, and is then used verbatim."""
    return path if "\\" in path and os.sep != "\\" else glob.escape(path)


def build_parquet_scan(paths: Iterable[str]) -> str:
    return f"read_parquet({build_path_list(paths)}, hive_partitioning = false)"


def scan_parquet(connection: duckdb.DuckDBPyConnection, files: Sequence[ListedFile], paths: Sequence[str]) -> FileScan:
    """Return a scan of the Parquet files at `paths`, which have one schema and contain the rows of `files`."""
    relation = connection.sql(f"FROM {build_parquet_scan(paths[:1])}")
    columns = dict(zip(map(str.lower, relation.columns), relation.types, strict=True))
    return FileScan(files, build_parquet_scan(paths), columns)


def scan_json(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[ListedFile],
    file_format: FileFormat,
    columns: Mapping[str, SqlType],
) -> FileScan:
    """Return a scan of the JSON `files` that parses only `event_date` and `columns`."""
    types = {
        name: "JSON" if name in _ID_COLUMNS else render_duckdb_type(_replace_integers_with_text(type_))
        for name, type_ in build_record_type({"event_date": TEXT, **columns}).fields.items()
    }
    declarations = ", ".join(
        f"{quote_duckdb_identifier(name)}: {quote_duckdb_string(type_)}" for name, type_ in types.items()
    )
    sql = (
        f"read_json({build_path_list(file.path for file in files)}, columns = {{{declarations}}}, records = true, "
        f"format = {quote_duckdb_string(file_format.layout)}, "
        f"compression = {quote_duckdb_string(file_format.compression)}, "
        f"maximum_object_size = {MAX_JSON_ROW_BYTES}, hive_partitioning = false)"
    )
    return FileScan(files, sql, {name: connection.sqltype(type_) for name, type_ in types.items()})


def build_record_type(columns: Mapping[str, SqlType]) -> Struct:
    """Return the nested struct whose dotted paths are the keys of `columns`."""
    fields: dict[str, SqlType] = {}
    for name in dict.fromkeys(path.partition(".")[0] for path in columns):
        children = {path.partition(".")[2]: type_ for path, type_ in columns.items() if path.startswith(f"{name}.")}
        fields[name] = build_record_type(children) if children else columns[name]
    return Struct(fields)


def _replace_integers_with_text(type_: SqlType) -> SqlType:
    """Replace INTEGER with TEXT in `type_`, because DuckDB's JSON reader rounds 1.5 to 2 and rejects "1.0"."""
    if isinstance(type_, Array):
        return Array(_replace_integers_with_text(type_.item))
    if isinstance(type_, Struct):
        return Struct({name: _replace_integers_with_text(field) for name, field in type_.fields.items()})
    return TEXT if type_ is INTEGER else type_
