"""Helpers that write small exports in each format and read them with `FileReader`."""

import datetime as dt
import gzip
import json
import os

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ga4sdk.engines.duckdb.files import FileReader
from ga4sdk.errors import ExportError
from ga4sdk.export.schema import select_column_types
from ga4sdk.export.sources import FileExport

MARCH_1_MICROS = 1_772_323_200_000_000
COLUMN_PATHS = ("event_date", "event_timestamp", "event_name", "event_params", "user_pseudo_id", "stream_id")


def make_march_date(day):
    return dt.date(2026, 3, day)


def make_param(key, string_value=None, int_value=None, double_value=None):
    slots = {"string_value": string_value, "int_value": int_value, "float_value": None, "double_value": double_value}
    return {"key": key, "value": slots}


def make_event(name="page_view", day=1, **fields):
    return {
        "event_date": f"202603{day:02}",
        "event_timestamp": MARCH_1_MICROS + (day - 1) * 86_400_000_000 + 123_456,
        "event_name": name,
        "event_params": [
            make_param("ga_session_id", int_value=7),
            make_param("title", "é <a>"),
            make_param("v", double_value=1.5),
        ],
        "user_pseudo_id": "123.4560",
        "stream_id": "99",
    } | fields


def write_file(path, rows, modified=None):
    """Write `rows` in the format of the extension of `path`, or unchanged if they are bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(rows if isinstance(rows, bytes) else encode_rows(rows, path.name.lower()))
    if modified:
        os.utime(path, (modified, modified))
    return path


def encode_rows(rows, name):
    if name.endswith(".gz"):
        return gzip.compress(encode_rows(rows, name.removesuffix(".gz")))
    if name.endswith(".parquet"):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(rows or [make_event()]).slice(0, len(rows)), sink)
        return sink.getvalue().to_pybytes()
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def list_shard_parts(path, **settings):
    """Return the part names of each shard, by its day of the month and its export type."""
    shards = FileReader(duckdb.connect(), {}).list_shards(FileExport(path, **settings))
    return {(shard.date.day, shard.export_type): [part.name for part in shard.parts] for shard in shards}


def read_export(path, paths=COLUMN_PATHS, days=None):
    """Return the export's rows as the engine reads them, sorted by date and event name."""
    connection = duckdb.connect()
    reader = FileReader(connection, {})
    shards = [shard for shard in reader.list_shards(FileExport(path)) if days is None or shard.date.day in days]
    return fetch_shard_rows(connection, reader, shards, select_column_types({"event_name", *paths}))


def fetch_shard_rows(connection, reader, shards, columns):
    query = reader.build_query(shards, columns)
    try:
        result = connection.execute(f"FROM ({query}) ORDER BY _date, event_name, _export_type")
        return [dict(zip([column[0] for column in result.description], row, strict=True)) for row in result.fetchall()]
    except duckdb.Error as error:
        raise reader.diagnose_error(shards, error) or error from None


def read_event_names(path, days=None):
    return [row["event_name"] for row in read_export(path, days=days)]


def add_shard_columns(rows):
    """Return the expected result of `read_export` for the well-formed `rows` of a daily export."""
    return [row | {"_date": dt.date.fromisoformat(row["event_date"]), "_export_type": "daily"} for row in rows]


def get_error_message(path, paths=COLUMN_PATHS):
    with pytest.raises(ExportError) as raised:
        read_export(path, paths)
    return str(raised.value)
