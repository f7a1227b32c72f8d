"""Times a first build of `sessions` from each file format, beside DuckDB's own parse of the same files."""

import gzip
import hashlib
import shutil
import tempfile
from pathlib import Path

import duckdb

import ga4sdk as ga4
from benchmarks.timing import measure_call, run_in_new_process
from ga4sdk.export.schema import EXPORT_SCHEMA
from ga4sdk.sql.identifiers import quote_duckdb_string
from ga4sdk.sql.types import render_duckdb_type

FORMATS = ("parquet", "json", "json.gz", "array.json", "avro")
SIZES = (100_000, 1_000_000)
_EVENTS_PER_DAY = 100_000


def benchmark_formats(cache_directory):
    """A first build of `sessions` from each format. DuckDB has no reader of its own for Avro here."""
    yield ["Format", "Events", "Publish, s", "DuckDB's parse, s", "Ratio", "Peak MB"]
    for events in SIZES:
        for format_ in FORMATS:
            files = run_in_new_process(
                _get_export_directory, Path(cache_directory, "formats", str(events)), events, format_
            )
            _warm_file_cache(files)
            publish, parse_cells = run_in_new_process(_measure_publish, files), ["", ""]
            if format_ != "avro":
                parse = run_in_new_process(_measure_parse, files, format_).seconds
                parse_cells = [f"{parse:.1f}", f"{publish.seconds / parse:.1f}"]
            yield [format_, f"{events:,}", f"{publish.seconds:.1f}", *parse_cells, f"{publish.peak_megabytes:,.0f}"]


def _warm_file_cache(files):
    """Read `files` once, so that neither of the two measurements includes disk reads."""
    for path in files.iterdir():
        with path.open("rb") as stream:
            hashlib.file_digest(stream, "sha1")


def _measure_publish(files):
    with tempfile.TemporaryDirectory() as temporary_directory:
        sessions, warehouse = ga4.Session(ga4.FileExport(files)), ga4.DuckDB(Path(temporary_directory, "ga4.duckdb"))
        return measure_call(lambda: sessions.publish(warehouse))


def _measure_parse(files, format_):
    """Every column is decoded against the declared schema, and nothing is stored."""
    paths = quote_duckdb_string(str(files / "*"))
    columns = {name: render_duckdb_type(type_) for name, type_ in EXPORT_SCHEMA.fields.items()}
    layout = "array" if format_ == "array.json" else "newline_delimited"
    as_json = f"read_json({paths}, columns = {columns}, format = '{layout}')"
    source = f"read_parquet({paths})" if format_ == "parquet" else as_json
    return measure_call(lambda: _connect().execute(f"SELECT count(COLUMNS(*)) FROM {source}").fetchall())


def _connect():
    return duckdb.connect().execute("SET enable_progress_bar = false")


def _get_export_directory(directory, events, format_):
    """The directory of the sample shop's daily shards in this format. It is written on first use."""
    from ga4sdk.testing import write_sample_export

    target, unfinished = directory / format_, directory / f"{format_}.unfinished"
    if target.exists():
        return target
    unfinished.mkdir(parents=True, exist_ok=True)
    if format_ == "parquet":
        days = max(1, events // _EVENTS_PER_DAY)
        write_sample_export(unfinished, days=days, events_per_day=events // days)
    else:
        origin, convert = _CONVERSIONS[format_]
        for shard in _get_export_directory(directory, events, origin).iterdir():
            convert(shard, unfinished / f"{shard.stem}.{format_}")
    return unfinished.rename(target)


def _to_json(source, target):
    """As BigQuery writes it: integers are quoted, and NULL fields left out."""
    sparse = r"""replace(regexp_replace(to_json(event), '"\w+":null,?', '', 'g'), ',}', '}')"""
    quoted = rf"""regexp_replace({sparse}, '":(-?\d+)([,}}])', '":"\1"\2', 'g')"""
    rows = f"SELECT {quoted} FROM read_parquet({quote_duckdb_string(str(source))}) AS event"
    _connect().execute(
        f"COPY ({rows}) TO {quote_duckdb_string(str(target))} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')"
    )


def _to_gzip(source, target):
    with source.open("rb") as lines, gzip.open(target, "wb", compresslevel=3) as packed:
        shutil.copyfileobj(lines, packed)


def _to_array(source, target):
    target.write_bytes(b"[" + source.read_bytes().strip().replace(b"\n", b",\n") + b"]")


def _to_avro(source, target):
    import polars as pl

    blocks = pl.read_parquet(source).iter_slices(500)  # Each chunk becomes a block.
    pl.concat(blocks, rechunk=False).write_avro(target, compression="snappy", name="Root")


_CONVERSIONS = {
    "json": ("parquet", _to_json),
    "json.gz": ("json", _to_gzip),
    "array.json": ("json", _to_array),
    "avro": ("parquet", _to_avro),
}
