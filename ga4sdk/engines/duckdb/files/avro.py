"""Conversion of Avro, for which DuckDB has no built-in reader, to Parquet. Polars decodes a few blocks at a time."""

import io
import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

lazy import polars as pl
lazy import pyarrow.parquet as pq

from ga4sdk.engines.duckdb.files.errors import UnreadableFileError
from ga4sdk.errors import ExportError

_CHUNK_BYTES = 2**21
_MAX_THREADS = 4
_SYNC_MARKER_BYTES = 16
"""A random sync marker, unique to the file, ends its header and each of its blocks."""


def convert_avro_to_parquet(source: str, target: Path) -> None:
    """Write the rows of the Avro file `source` to the Parquet file `target`."""
    if not find_spec("polars"):
        raise ExportError(f"{source} is Avro, which requires the extra 'avro'. Run: pip install 'ga4sdk[avro]'")
    thread_count = min(os.cpu_count() or 1, _MAX_THREADS)
    with Path(source).open("rb") as stream, ThreadPoolExecutor(thread_count) as pool:
        header = _read_header(stream)
        # Polars reads a file with no blocks only if its header names no codec.
        schema = _decode_chunk(header.replace(b"avro.codec", b"avro.other")).schema
        with pq.ParquetWriter(target, schema, write_statistics=["event_date"]) as writer:
            for chunks in itertools.batched(_read_chunks(stream, header), thread_count, strict=False):
                for table in pool.map(_decode_chunk, chunks):
                    writer.write_table(table)


def _read_header(stream: BinaryIO) -> bytes:
    """Read the header: four magic bytes, blocks of metadata keys and values, and the sync marker."""
    stream.seek(4)
    while entry_count := _read_varint(stream):
        if entry_count < 0:  # The block's size in bytes follows.
            _read_varint(stream)
        for _ in range(2 * abs(entry_count)):
            stream.seek(abs(_read_varint(stream)), os.SEEK_CUR)
    header_size = stream.tell() + _SYNC_MARKER_BYTES
    stream.seek(0)
    return stream.read(header_size)


def _read_varint(stream: BinaryIO) -> int:
    """Read a zigzag-encoded variable-length integer."""
    bits = 0
    for shift in range(0, 35, 7):
        if not (byte := stream.read(1)):
            break
        bits |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return (bits >> 1) ^ -(bits & 1)
    raise UnreadableFileError("is truncated or corrupt: its header is incomplete")


def _read_chunks(stream: BinaryIO, header: bytes) -> Iterator[bytes]:
    """Split the blocks of `stream` into small Avro files that each start with `header`."""
    remainder = b""
    while data := stream.read(max(_CHUNK_BYTES, len(remainder))):
        blocks, marker, remainder = (remainder + data).rpartition(header[-_SYNC_MARKER_BYTES:])
        if marker:
            yield header + blocks + marker
    if remainder:
        raise UnreadableFileError("is truncated or still being written: it ends within a block")


def _decode_chunk(chunk: bytes) -> Any:
    """Decode the Avro file `chunk` to an Arrow table."""
    try:
        return pl.read_avro(io.BytesIO(chunk)).to_arrow()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UnreadableFileError(
            f"is truncated, corrupt, or not Avro as BigQuery writes it ({error!s:.200})"
        ) from None
