"""The metadata cache, change detection and queries of `FileReader`."""

import os
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from ga4sdk.engines.duckdb.files import FileReader
from ga4sdk.errors import ExportError
from ga4sdk.export.schema import COLUMN_TYPES, select_column_types
from ga4sdk.export.sources import FileExport
from tests.engines.duckdb.files.exports import (
    COLUMN_PATHS,
    add_shard_columns,
    fetch_shard_rows,
    make_event,
    make_march_date,
    make_param,
    write_file,
)


@pytest.fixture
def connection():
    return duckdb.connect()


def open_export(connection, path, metadata_cache=()):
    reader = FileReader(connection, dict(metadata_cache))
    return reader, reader.list_shards(FileExport(path))


def test_unchanged_file_is_not_reopened(connection, tmp_path):
    path = write_file(tmp_path / "all.parquet", [make_event(), make_event(day=2)], modified=1000)
    reader, shards = open_export(connection, tmp_path)
    write_file(path, b"x" * path.stat().st_size, modified=1000)
    assert open_export(connection, tmp_path, reader.metadata_cache)[1] == shards


def test_cached_metadata_is_sufficient_for_query(connection, tmp_path):
    write_file(tmp_path / "a.json.gz", [make_event(), make_event(day=2)])
    write_file(tmp_path / "b.parquet", [make_event()])
    reader, shards = open_export(connection, tmp_path, open_export(connection, tmp_path)[0].metadata_cache)
    assert connection.sql(reader.build_query(shards, COLUMN_TYPES)).shape[0] == 3


def test_rewritten_file_invalidates_cached_metadata(connection, tmp_path):
    path = write_file(tmp_path / "all.json", [make_event()], modified=1000)
    reader, _ = open_export(connection, tmp_path)
    write_file(path, [make_event(day=2)], modified=2000)
    assert [shard.date for shard in open_export(connection, tmp_path, reader.metadata_cache)[1]] == [make_march_date(2)]


def test_only_metadata_of_deleted_files_is_evicted(connection, tmp_path):
    existing_path, deleted_path = (
        write_file(tmp_path / "a/all.json", [make_event()]),
        write_file(tmp_path / "b/all.json", [make_event()]),
    )
    reader, _ = open_export(connection, tmp_path)
    deleted_path.unlink()
    reader.list_shards(FileExport(tmp_path / "b"))
    assert list(reader.metadata_cache) == [str(existing_path.resolve())]


@pytest.mark.parametrize(
    "change", [Path.unlink, lambda path: os.utime(path, (5, 5)), lambda path: write_file(path, b"P")]
)
def test_file_changed_after_listing_raises_error(connection, tmp_path, change):
    path = write_file(tmp_path / "events_20260301.parquet", [make_event()])
    reader, shards = open_export(connection, tmp_path)
    reader.validate_unchanged(shards)
    change(path)
    with pytest.raises(ExportError, match=r"events_20260301\.parquet changed while it was being read"):
        reader.validate_unchanged(shards)


@pytest.mark.parametrize("name", ["events.parquet", "events.json"])
def test_file_truncated_after_listing_raises_error(connection, tmp_path, name):
    path = write_file(tmp_path / name, [make_event()])
    reader, shards = open_export(connection, tmp_path)
    write_file(path, path.read_bytes()[:30])
    with pytest.raises(ExportError, match="changed while it was being read"):
        fetch_shard_rows(connection, reader, shards, COLUMN_TYPES)


def test_unrelated_error_is_not_attributed_to_file(connection, tmp_path):
    write_file(tmp_path / "a.parquet", [make_event()])
    write_file(tmp_path / "b.json", [make_event()])
    reader, shards = open_export(connection, tmp_path)
    reader.build_query(shards, COLUMN_TYPES)
    assert reader.diagnose_error(shards, duckdb.InvalidInputException("A hook failed")) is None


def test_error_is_diagnosed_in_aborted_transaction(connection, tmp_path):
    write_file(tmp_path / "a.json", [make_event(event_params=[make_param("n", int_value="x")])])
    reader, shards = open_export(connection.begin(), tmp_path)
    with pytest.raises(ExportError, match=r"a\.json has a bad value"):
        fetch_shard_rows(connection, reader, shards, COLUMN_TYPES)


def test_json_file_of_several_batches_is_parsed_once(connection, tmp_path):
    rows = [make_event("a"), make_event("b", day=2, stream_id=99.0), make_event("c", day=3)]
    path = write_file(tmp_path / "all.json", rows)
    reader, shards = open_export(connection, tmp_path)
    batches = [fetch_shard_rows(connection, reader, shards[:1], select_column_types(COLUMN_PATHS))]
    path.unlink()
    batches += [
        fetch_shard_rows(connection, reader, [shard], select_column_types(COLUMN_PATHS)) for shard in shards[1:]
    ]
    assert batches == [
        add_shard_columns([make_event("a")]),
        add_shard_columns([make_event("b", day=2)]),
        add_shard_columns([make_event("c", day=3)]),
    ]


def test_json_event_order_columns_are_cached(connection, tmp_path):
    paths = [
        write_file(tmp_path / f"events_2026030{day}.json", [make_event(day=day, batch_event_index=day * 10)])
        for day in (1, 2, 3)
    ]
    reader, shards = open_export(connection, tmp_path)
    for path in paths:
        path.unlink()
    query = reader.build_query(shards[1:], select_column_types(["event_timestamp", "batch_event_index"]))
    rows = connection.execute(f"SELECT day(_date), batch_event_index FROM ({query}) ORDER BY 1").fetchall()
    assert rows == [(2, 20), (3, 30)]


def test_standard_parquet_shards_are_one_scan_without_conversion(connection, tmp_path):
    params = [{"key": "k", "value": {"string_value": "", "int_value": 1, "float_value": 1.0, "double_value": 1.0}}]
    for day in (1, 2, 3):
        write_file(tmp_path / f"events_2026030{day}.parquet", [make_event(day=day, event_params=params)])
    reader, shards = open_export(connection, tmp_path)
    query = reader.build_query(shards, select_column_types(COLUMN_PATHS))
    assert (query.count("read_parquet"), "CASE" in query, "lambda" in query) == (1, False, False)


def test_parquet_and_json_do_not_import_pyarrow_or_pandas(tmp_path):
    write_file(tmp_path / "a.parquet", [make_event()])
    write_file(tmp_path / "b.json", [make_event()])
    script = f"""
import sys, duckdb
from ga4sdk.engines.duckdb.files import FileReader
from ga4sdk.export.sources import FileExport
reader = FileReader(duckdb.connect(), {{}})
reader.build_query(reader.list_shards(FileExport({str(tmp_path)!r})), {{}})
print(sorted(sys.modules.keys() & {{"pyarrow", "pandas", "numpy"}}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_stored_metadata_format_is_stable(connection, tmp_path):
    path = write_file(tmp_path / "events_20260301.json.gz", [make_event()], modified=1000)
    reader, _ = open_export(connection, tmp_path)
    sample_hash = make_event()["event_timestamp"] % 2147483647 * 1103515245 % 2147483647
    expected = (
        f'[2,1000000000000,{path.stat().st_size},["json","newline_delimited","gzip"],{{"2026-03-01":1}},["99"],true,[],'
        f'{{"2026-03-01":[{sample_hash}]}}]'
    )
    assert reader.metadata_cache == {str(path.resolve()): expected}
