"""Converts export rows to Arrow tables, and writes them as Parquet shards."""

import datetime as dt
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.export.dates import DateLike, to_date
from ga4sdk.export.schema import EXPORT_SCHEMA
from ga4sdk.paths import to_local_path
from ga4sdk.sql.arrow import to_arrow_schema
from ga4sdk.sql.types import Array, SqlType, Struct
from ga4sdk.testing.rows import Row, validate_row

_SHARD_PREFIXES = {"daily": "events", "fresh": "events_fresh", "intraday": "events_intraday"}
_NANOS_PER_MILLISECOND = 1_000_000


def to_arrow(rows: Iterable[Row], without: Iterable[str] = ()) -> pa.Table:
    """Convert export rows to an Arrow table.

    Args:
        rows: The export rows.
        without: The dotted paths of fields to omit, such as `items.item_params`, to simulate an older schema.

    Returns:
        A table in the export's schema. Fields that a row lacks are NULL.

    Raises:
        DefinitionError: If a row does not match the schema, or `without` has an unknown path or empties a struct.
    """
    schema = to_arrow_schema(_prune_fields(EXPORT_SCHEMA, _validate_paths(without), ""))
    return pa.Table.from_pylist([validate_row(row) for row in rows], schema)


def write_shards(
    folder: str | os.PathLike[str], rows: Iterable[Row], export_type: str = "daily", without: Iterable[str] = ()
) -> list[Path]:
    """Write one Parquet shard for each `event_date` in `rows`, replacing any existing shard of that date and type.

    Args:
        folder: The output directory. It is created if it does not exist.
        rows: The export rows.
        export_type: `daily`, `fresh` or `intraday`.
        without: The dotted paths of fields to omit, as for `to_arrow`.

    Returns:
        The paths of the shards, in date order.

    Raises:
        DefinitionError: If a row does not match the export's schema, or another argument is invalid.

    Examples:
        >>> from ga4sdk.testing import event, write_shards
        >>> [path.name for path in write_shards("shards", [event(), event(at="2026-03-02")], "intraday")]
        ['events_intraday_20260301.parquet', 'events_intraday_20260302.parquet']
    """
    rows_by_date, omitted_paths = group_by_date(rows), _validate_paths(without)
    return [write_shard(folder, date, rows_by_date[date], export_type, omitted_paths) for date in sorted(rows_by_date)]


def write_shard(
    folder: str | os.PathLike[str],
    day: DateLike,
    rows: Iterable[Row],
    export_type: str = "daily",
    without: Iterable[str] = (),
) -> Path:
    """Write one Parquet shard. Its modification time is always later than that of the shard that it replaces.

    Args:
        folder: The output directory. It is created if it does not exist.
        day: The shard's date.
        rows: The export rows. There may be none.
        export_type: `daily`, `fresh` or `intraday`.
        without: The dotted paths of fields to omit, as for `to_arrow`.

    Returns:
        The shard's path.

    Raises:
        DefinitionError: If a row does not match the export's schema, or another argument is invalid.
    """
    path, table = shard_path(folder, day, export_type), to_arrow(rows, without)
    # The file system's timestamp resolution is too low to distinguish two writes in quick succession.
    modified_ns = max(time.time_ns(), path.stat().st_mtime_ns + _NANOS_PER_MILLISECOND if path.exists() else 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, store_schema=False)
    os.utime(path, ns=(modified_ns, modified_ns))
    return path


def shard_path(folder: str | os.PathLike[str], day: DateLike, export_type: str = "daily") -> Path:
    """Build the path to which `write_shard` writes.

    Args:
        folder: The export's directory.
        day: The shard's date.
        export_type: `daily`, `fresh` or `intraday`.

    Returns:
        A path such as `folder/events_20260301.parquet`. The file need not exist.

    Raises:
        DefinitionError: If `folder` is a URL, or `day` or `export_type` is invalid.
    """
    if export_type not in _SHARD_PREFIXES:
        raise DefinitionError(f"export_type cannot be {export_type!r}. {suggest_name(export_type, _SHARD_PREFIXES)}")
    directory = to_local_path(folder, "The output directory")
    return directory / f"{_SHARD_PREFIXES[export_type]}_{to_date(day):%Y%m%d}.parquet"


def group_by_date(rows: Iterable[Row | Iterable[Row]]) -> dict[dt.date, list[Row]]:
    """Validate `rows`, whose elements are rows or lists of rows, and group them by `event_date`."""
    rows_by_date = defaultdict(list)
    for element in rows:
        for row in [element] if isinstance(element, dict) else element:
            rows_by_date[to_date(validate_row(row).get("event_date", ""))].append(row)
    return dict(rows_by_date)


def _validate_paths(paths: Iterable[str]) -> set[str]:
    path_set = {paths} if isinstance(paths, str) else set(paths)
    valid_paths = set(_list_paths(EXPORT_SCHEMA, ""))
    if unknown_paths := sorted(path_set - valid_paths):
        suggestion = suggest_name(unknown_paths[0], valid_paths)
        raise DefinitionError(f"`without` has {unknown_paths[0]!r}, which is not a field of the export. {suggestion}")
    return path_set


def _list_paths(type_: SqlType, prefix: str) -> Iterator[str]:
    if isinstance(type_, Array):
        yield from _list_paths(type_.item, prefix)
    elif isinstance(type_, Struct):
        for name, field_type in type_.fields.items():
            yield prefix + name
            yield from _list_paths(field_type, f"{prefix}{name}.")


def _prune_fields(struct_type: Struct, omitted_paths: set[str], prefix: str) -> dict[str, SqlType]:
    fields = {name: type_ for name, type_ in struct_type.fields.items() if prefix + name not in omitted_paths}
    if not fields:
        raise DefinitionError(
            f"`without` omits every field of {prefix[:-1] or 'the export'}. Omit the whole struct instead."
        )
    return {name: _prune_type(type_, omitted_paths, f"{prefix}{name}.") for name, type_ in fields.items()}


def _prune_type(type_: SqlType, omitted_paths: set[str], prefix: str) -> SqlType:
    if isinstance(type_, Array):
        return Array(_prune_type(type_.item, omitted_paths, prefix))
    return Struct(_prune_fields(type_, omitted_paths, prefix)) if isinstance(type_, Struct) else type_
