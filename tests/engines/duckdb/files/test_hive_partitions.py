"""Export columns that exist only in the names of Hive partition directories."""

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ga4sdk as ga4
from tests.engines.duckdb.files.exports import (
    COLUMN_PATHS,
    add_shard_columns,
    get_error_message,
    make_event,
    read_export,
    write_file,
)

ROWS = [
    make_event("a", platform="WEB", stream_id="1", is_active_user=True, batch_page_id=1),
    make_event("b c/é+%20='", platform=None, stream_id="02", is_active_user=False, batch_page_id=-2),
    make_event("c", day=2, platform="IOS", user_pseudo_id=None, is_active_user=None, batch_page_id=None),
]
PATHS = [*COLUMN_PATHS, "platform", "is_active_user", "batch_page_id"]


def write_with_duckdb(table, directory, columns, file_format="parquet"):
    with duckdb.connect() as connection:
        connection.register("events", table)
        connection.execute(f"COPY events TO '{directory}' (FORMAT {file_format}, PARTITION_BY ({', '.join(columns)}))")


def write_json_with_duckdb(table, directory, columns):
    write_with_duckdb(table, directory, columns, "json")


def write_with_pyarrow(table, directory, columns):
    pq.write_to_dataset(table, directory, partition_cols=columns)


def write_with_polars(table, directory, columns):
    pl.from_arrow(table).write_parquet(directory, partition_by=columns)


@pytest.mark.parametrize("write", [write_with_duckdb, write_json_with_duckdb, write_with_pyarrow, write_with_polars])
@pytest.mark.parametrize(
    "columns",
    [
        ["platform"],
        ["event_date", "event_name"],
        ["stream_id", "event_date", "user_pseudo_id"],
        ["is_active_user", "batch_page_id"],
    ],
    ids="-".join,
)
def test_partition_columns_are_read_from_path(tmp_path, write, columns):
    write(pa.Table.from_pylist(ROWS), tmp_path / "export", columns)
    assert read_export(tmp_path / "export", PATHS) == add_shard_columns(ROWS)


@pytest.mark.parametrize(
    ("directory", "export_path", "expected"),
    [
        ("platform=NULL", ".", None),
        ("platform=%5F_HIVE_DEFAULT_PARTITION__", ".", "__HIVE_DEFAULT_PARTITION__"),
        ("PLATFORM=WEB/events_20260301", ".", "WEB"),
        ("platform=WEB/platform=IOS", ".", "IOS"),
        ("platform=WEB/hour=1", "platform=WEB/hour=1", "WEB"),
        ("platform=WEB/export", "platform=WEB/export", None),
    ],
)
def test_partition_directory_is_parsed(tmp_path, directory, export_path, expected):
    write_file(tmp_path / directory / "0.parquet", [make_event()])
    assert [row["platform"] for row in read_export(tmp_path / export_path, PATHS)] == [expected]


def test_invalid_partition_value_raises_error_with_column_name(tmp_path):
    write_file(tmp_path / "batch_page_id=1" / "0.parquet", [make_event("a")])
    path = write_file(tmp_path / "batch_page_id=x" / "0.parquet", [make_event("b")])
    assert f'{path} has a bad value: batch_page_id is "x"' in get_error_message(tmp_path, PATHS)


def test_file_outside_partition_directory_needs_required_column(tmp_path):
    row = {name: value for name, value in make_event().items() if name != "event_name"}
    write_file(tmp_path / "event_name=a" / "0.parquet", [row])
    path = write_file(tmp_path / "other.parquet", [row])
    assert get_error_message(tmp_path).startswith(f"{path} is a flattened or reshaped table")


@pytest.mark.parametrize("write", [write_with_duckdb, write_json_with_duckdb])
def test_events_that_differ_only_by_partition_are_not_duplicates(tmp_path, write):
    rows = [make_event(name, stream_id=stream_id, platform="WEB") for name in ("a", "b") for stream_id in ("1", "2")]
    write(pa.Table.from_pylist(rows), tmp_path / "export", ["event_date", "platform", "stream_id", "event_name"])
    events, warehouse = ga4.Event(ga4.FileExport(tmp_path / "export")), ga4.DuckDB(tmp_path / "ga4.duckdb")
    assert events.publish(warehouse).notes == ()
    columns = ["event_name", "stream_id", "platform"]
    published_rows = events.read(warehouse).select(columns).to_pylist()
    assert sorted(published_rows, key=repr) == [{name: row[name] for name in columns} for row in rows]
