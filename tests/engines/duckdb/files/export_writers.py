"""Functions that save one Arrow table per date in each format and directory layout that users have."""

import codecs
import gzip
import json
import os

import fastavro
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tests.engines.duckdb.files.exports import encode_rows, write_file

_AVRO_TYPES = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double", pa.bool_(): "boolean"}


def transform_nested(value, transform):
    """Apply `transform` to every scalar and dict in `value`, bottom-up."""
    if isinstance(value, dict):
        return transform({key: transform_nested(child, transform) for key, child in value.items()})
    return [transform_nested(child, transform) for child in value] if isinstance(value, list) else transform(value)


def quote_numbers(rows):
    return transform_nested(rows, lambda value: json.dumps(value) if isinstance(value, int | float) else value)


def omit_nulls(rows):
    return transform_nested(
        rows,
        lambda value: (
            {key: field for key, field in value.items() if field is not None} if isinstance(value, dict) else value
        ),
    )


def convert_integers_to_floats(rows):
    return transform_nested(rows, lambda value: float(value) if type(value) is int else value)


def reverse_fields(rows):
    return transform_nested(rows, lambda value: dict(reversed(value.items())) if isinstance(value, dict) else value)


def to_avro_type(type_, name):
    """Convert `type_` as BigQuery does: every field except a list is nullable."""
    if pa.types.is_list(type_):
        return {"type": "array", "items": to_avro_type(type_.value_type, name)[1]}
    if not pa.types.is_struct(type_):
        return ["null", _AVRO_TYPES[type_]]
    fields = [{"name": field.name, "type": to_avro_type(field.type, f"{name}.{field.name}")} for field in type_]
    return ["null", {"type": "record", "name": name, "fields": fields}]


def write_avro(path, table, codec="deflate"):
    with path.open("wb") as stream:
        fastavro.writer(stream, to_avro_type(pa.struct(table.schema), "Root")[1], table.to_pylist(), codec=codec)
    return path


def _concatenate_rows(tables_by_date):
    return [row for table in tables_by_date.values() for row in table.to_pylist()]


def _to_data_frame(tables_by_date):
    return pa.concat_tables(tables_by_date.values()).to_pandas()


def write_bigquery_json_parts(directory, tables_by_date):
    for date, table in tables_by_date.items():
        rows = quote_numbers(omit_nulls(table.to_pylist()))
        for part in range(3):
            write_file(directory / f"events_{date}-{part:012}.json.gz", rows[part::3])


def write_windows_json_lines(directory, tables_by_date):
    for (date, table), extension in zip(tables_by_date.items(), ("JSON", "jsonl", "NDJSON"), strict=True):
        lines = encode_rows(table.to_pylist(), "json").replace(b"\n", b"\r\n\r\n")
        write_file(directory / f"EVENTS_{date}.{extension}", codecs.BOM_UTF8 + lines)


def write_console_json_array(directory, tables_by_date):
    write_file(
        directory / "bq-results-20260410-101500-17.json",
        json.dumps(quote_numbers(_concatenate_rows(tables_by_date)), indent=2).encode(),
    )


def write_single_gzip_file(directory, tables_by_date):
    write_file(directory / "all.ndjson.gz", gzip.compress(encode_rows(_concatenate_rows(tables_by_date)[::-1], "json")))


def write_avro_shards(directory, tables_by_date):
    for (date, table), codec in zip(tables_by_date.items(), ("null", "deflate", "snappy"), strict=True):
        write_avro(directory / f"events_{date}.avro", table, codec)


def write_shard_directories_with_unrelated_files(directory, tables_by_date):
    for date, table in tables_by_date.items():
        shard_directory = directory / "März [2026] 100% 'x' *?" / f"events_{date}"
        for unrelated_name in ("_SUCCESS", ".DS_Store", "README.md", "README"):
            write_file(shard_directory / unrelated_name, b"Exported by hand")
        pq.write_table(table.slice(0, 9), shard_directory / "000000000000.PARQUET")
        pq.write_table(table.slice(9), shard_directory / "000000000001.PARQUET")


def write_parquet_with_inferred_types(directory, tables_by_date):
    """Write files with null-typed columns, integers as floats, and fields in reverse order."""
    for date, table in tables_by_date.items():
        pd.DataFrame(reverse_fields(convert_integers_to_floats(table.to_pylist()))).to_parquet(
            directory / f"events_{date}.parquet"
        )


def write_pandas_temporal_types(directory, tables_by_date):
    frame = _to_data_frame(tables_by_date)
    timestamps = pd.to_datetime(frame.event_timestamp, unit="us", utc=True)
    frame.assign(event_date=pd.to_datetime(frame.event_date).dt.date, event_timestamp=timestamps).to_parquet(
        directory / "a.pq"
    )


def write_pandas_date_partitions(directory, tables_by_date):
    _to_data_frame(tables_by_date).to_parquet(directory, partition_cols=["event_date"])


def write_pandas_json_with_integer_dates(directory, tables_by_date):
    frame = _to_data_frame(tables_by_date).astype({"event_date": int})
    frame.to_json(directory / "frame.json", orient="records", lines=True)


def write_newer_copy_in_other_format(directory, tables_by_date):
    for date, table in tables_by_date.items():
        stale_rows = [row | {"event_name": "stale"} for row in table.slice(0, 5).to_pylist()]
        os.utime(write_file(directory / f"events_{date}.json", stale_rows), (1000, 1000))
        pq.write_table(table, directory / f"events_{date}.parquet")


def write_overlapping_files(directory, tables_by_date):
    table = pa.concat_tables(tables_by_date.values())
    pq.write_table(table.slice(0, len(table) * 2 // 3), directory / "first.parquet")
    write_file(directory / "second.json", table.slice(len(table) // 3).to_pylist())


EXPORT_WRITERS = [
    write_bigquery_json_parts,
    write_windows_json_lines,
    write_console_json_array,
    write_single_gzip_file,
    write_avro_shards,
    write_shard_directories_with_unrelated_files,
    write_parquet_with_inferred_types,
    write_pandas_temporal_types,
    write_pandas_date_partitions,
    write_pandas_json_with_integer_dates,
    write_newer_copy_in_other_format,
    write_overlapping_files,
]
