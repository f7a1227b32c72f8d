"""Every supported file format and value representation gives the same rows."""

import codecs
import datetime as dt
import gzip
import json
import math
import sys

import duckdb
import pandas as pd
import pytest

from ga4sdk.engines.duckdb.files import FileReader
from ga4sdk.export.schema import COLUMN_TYPES, flatten_path
from ga4sdk.export.sources import FileExport
from ga4sdk.sql.types import render_duckdb_type
from ga4sdk.testing import to_arrow
from tests.engines.duckdb.files.export_writers import (
    convert_integers_to_floats,
    omit_nulls,
    quote_numbers,
    reverse_fields,
    write_avro,
)
from tests.engines.duckdb.files.exports import (
    COLUMN_PATHS,
    add_shard_columns,
    encode_rows,
    get_error_message,
    make_event,
    make_march_date,
    make_param,
    read_export,
    write_file,
)

ROWS = [make_event("a"), make_event("b", day=2, user_pseudo_id=None, event_params=[])]
JSON_LINES = encode_rows(ROWS, "json")
QUOTED_ROWS, FLOAT_ROWS, SPARSE_ROWS, REVERSED_ROWS = (
    quote_numbers(ROWS),
    convert_integers_to_floats(ROWS),
    omit_nulls(ROWS),
    reverse_fields(ROWS),
)
JSON_VARIANTS = {
    "lines": JSON_LINES,
    "gzip": gzip.compress(JSON_LINES),
    "windows": codecs.BOM_UTF8 + b"\r\n" + JSON_LINES.replace(b"\n", b"\r\n\r\n"),
    "no last newline": JSON_LINES.strip(),
    "quoted numbers": encode_rows(QUOTED_ROWS, "json"),
    "array": json.dumps(ROWS).encode(),
    "console array": json.dumps(QUOTED_ROWS, indent=2).encode(),
    "array with a byte-order mark": codecs.BOM_UTF8 + json.dumps(ROWS).encode(),
    "gzipped array": gzip.compress(json.dumps(ROWS).encode()),
    "indented rows": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
}


@pytest.mark.parametrize("variant", JSON_VARIANTS)
@pytest.mark.parametrize("name", ["events.JSONL", "events.json.gz"])
def test_json_variants_give_same_rows(tmp_path, name, variant):
    assert read_export(write_file(tmp_path / name, JSON_VARIANTS[variant])) == add_shard_columns(ROWS)


@pytest.mark.parametrize("name", ["events.parquet", "events.ndjson"])
@pytest.mark.parametrize("rows", [ROWS, FLOAT_ROWS, SPARSE_ROWS, REVERSED_ROWS, QUOTED_ROWS])
def test_fields_are_read_by_name_as_declared_types(tmp_path, name, rows):
    assert read_export(write_file(tmp_path / name, rows)) == add_shard_columns(ROWS)


@pytest.mark.parametrize("name", ["events.parquet", "events.json"])
def test_missing_column_has_declared_type(tmp_path, name):
    write_file(
        tmp_path / name, [make_event(items=[{"quantity": 1}], device=None, user_properties=[], geo={"city": None})]
    )
    connection = duckdb.connect()
    reader = FileReader(connection, {})
    result = connection.sql(reader.build_query(reader.list_shards(FileExport(tmp_path)), COLUMN_TYPES))
    expected_types = {
        flatten_path(path): connection.sqltype(render_duckdb_type(type_)) for path, type_ in COLUMN_TYPES.items()
    }
    assert dict(zip(result.columns, result.types, strict=True)) == expected_types | {
        "_date": "DATE",
        "_export_type": "VARCHAR",
    }


def test_shards_with_different_schemas_are_read_together(tmp_path):
    old_event = make_event(items=[{"price": 2.5, "item_id": "x"}], device={"category": "mobile"})
    new_event = make_event(
        day=2, items=[{"item_id": "y", "coupon": "c", "price": 1.0}], device={"web_info": {"hostname": "h"}}
    )
    write_file(tmp_path / "events_20260301.parquet", [old_event])
    write_file(tmp_path / "events_20260302.parquet", [new_event])
    rows = read_export(tmp_path, ["items.item_id", "items.coupon", "device.web_info.hostname"])
    assert [
        (row["items"][0]["item_id"], row["items"][0]["coupon"], row["device__web_info__hostname"]) for row in rows
    ] == [
        ("x", None, None),
        ("y", "c", "h"),
    ]


@pytest.mark.parametrize("name", ["events.parquet", "events.json"])
@pytest.mark.parametrize("stream_id", [2100450278, 2100450278.0])
def test_numeric_id_is_converted_to_text(tmp_path, name, stream_id):
    rows = read_export(
        write_file(tmp_path / name, [make_event("a", stream_id=stream_id), make_event("b", stream_id=None)])
    )
    assert [row["stream_id"] for row in rows] == ["2100450278", None]


@pytest.mark.parametrize(
    "event_date", ["2026-03-01", "2026/03/01", 20260301, 20260301.0, make_march_date(1), dt.datetime(2026, 3, 1)]
)
def test_event_date_accepts_text_number_and_date(tmp_path, event_date):
    assert read_export(
        write_file(tmp_path / "events.parquet", [make_event(event_date=event_date)])
    ) == add_shard_columns([make_event()])


def test_int64_limits_are_exact(tmp_path):
    params = [make_param("a", int_value=2**63 - 1), make_param("b", int_value=-(2**63))]
    assert (
        read_export(write_file(tmp_path / "events.json", [make_event(event_params=params)]))[0]["event_params"]
        == params
    )


def test_non_finite_amounts_are_read(tmp_path):
    path = write_file(
        tmp_path / "e.json", [make_event("a", event_value_in_usd="NaN"), make_event("b", event_value_in_usd="Infinity")]
    )
    first, second = (row["event_value_in_usd"] for row in read_export(path, ["event_value_in_usd"]))
    assert math.isnan(first) and second == math.inf


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_parquet(path),
        lambda frame, path: frame.to_parquet(path, partition_cols=["event_date"]),
        lambda frame, path: frame.assign(event_date=pd.to_datetime(frame.event_date)).to_parquet(path),
        lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso", date_unit="us"),
    ],
)
def test_pandas_output_gives_same_rows(tmp_path, write):
    frame = pd.read_parquet(write_file(tmp_path / "clean.parquet", ROWS))
    write(frame.assign(event_timestamp=pd.to_datetime(frame.event_timestamp, unit="us", utc=True)), tmp_path / "saved")
    assert read_export(tmp_path / "saved") == add_shard_columns(ROWS)


def test_event_date_accepts_epoch_milliseconds(tmp_path):
    assert read_export(
        write_file(tmp_path / "events.json", [make_event(event_date=1_772_323_200_000)])
    ) == add_shard_columns([make_event()])


def write_avro_export(directory, rows=ROWS, codec="deflate"):
    table = to_arrow(rows).select(COLUMN_PATHS)
    return write_avro(directory / "events.avro", table, codec)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_avro_gives_same_rows(tmp_path, codec):
    assert read_export(write_avro_export(tmp_path, codec=codec)) == add_shard_columns(ROWS)


@pytest.mark.parametrize("removed_bytes", [5, 16, 30, 400])
def test_truncated_avro_raises_error(tmp_path, removed_bytes):
    path = write_avro_export(tmp_path)
    assert ".avro is truncated" in get_error_message(write_file(path, path.read_bytes()[:-removed_bytes]))


def test_avro_without_extra_raises_error_with_install_command(tmp_path, monkeypatch):
    path = write_avro_export(tmp_path)
    monkeypatch.setitem(sys.modules, "polars", None)
    assert "pip install 'ga4sdk[avro]'" in get_error_message(path)


def test_avro_is_read_across_chunk_boundaries(tmp_path):
    rows = [
        make_event(f"{number:02}", event_params=[make_param("long", "x" * 2**17 * number)]) for number in (1, 2, 20, 21)
    ]
    assert read_export(write_avro_export(tmp_path, rows, "null")) == add_shard_columns(rows)


def test_empty_avro_is_read(tmp_path):
    assert read_export(write_avro_export(tmp_path, [])) == []


def test_corrupt_avro_raises_error(tmp_path):
    path = write_avro_export(tmp_path, codec="snappy")
    valid_bytes = path.read_bytes()
    assert "corrupt" in get_error_message(write_file(path, valid_bytes[:-40] + b"\xff" * 8 + valid_bytes[-32:]))
