"""Listing and reading of the shards of a BigQuery export, for both engines.

Shards are listed from metadata and read by name. A wildcard query would fail if one unrelated table matched it.
"""

import contextlib
import datetime as dt
import functools
import re
from collections.abc import Iterator, Mapping, Sequence

import attrs
from google.cloud import bigquery
lazy import pyarrow as pa

from ga4sdk.engines.bigquery.catalog import Catalog
from ga4sdk.engines.bigquery.errors import BigQueryApiError
from ga4sdk.engines.bigquery.jobs import JobRunner, run_with_retry
from ga4sdk.engines.bigquery.schema import IncompatibleFieldError, build_shard_expressions, find_field, prune_fields
from ga4sdk.errors import BudgetError, ExportError
from ga4sdk.export.schema import flatten_path
from ga4sdk.export.shards import Shard, ShardPart, select_shards_by_date
from ga4sdk.export.sources import BigQueryExport
from ga4sdk.sql.dialects import BIGQUERY, DUCKDB, Dialect
from ga4sdk.sql.types import SqlType

_SHARD_NAME_PATTERN = re.compile(r"events_(?:(fresh|intraday)_)?([0-9]{8})")
_NANOSECONDS_PER_MILLISECOND = 1_000_000
_MAX_STREAMING_SHARDS = 8
"""How many of the latest non-daily shards are checked for a streaming buffer.

Google streams only into the last three dates. Rows streamed into older shards are detected when they leave the buffer.
"""


class ExportReader:
    """Reads one `BigQueryExport`, and caches its table metadata."""

    def __init__(self, export: BigQueryExport, catalog: Catalog, jobs: JobRunner) -> None:
        self._export, self._catalog, self._jobs = export, catalog, jobs
        self.dataset = catalog.qualify_dataset(export.dataset)
        self._table_cache: dict[str, bigquery.Table] = {}

    @functools.cached_property
    def location(self) -> str:
        """The location of the export's dataset."""
        dataset = self._catalog.find_dataset(self.dataset)
        if dataset is None:
            raise ExportError(
                f"There is no dataset {self.dataset}. Google creates analytics_<property id> in the project that the"
                " property is linked to, about one day after the link is set up."
            )
        return str(dataset.location)

    def list_shards(self) -> list[Shard]:
        """List the shards that the export's settings include, and flag those that have a streaming buffer."""
        shards = []
        for part in self._list_parts():
            if date_and_type := self._parse_shard_name(part.name):
                shards.append(Shard(self._export, *date_and_type, (part,)))
        non_daily_names = [
            shard.parts[0].name
            for selection in select_shards_by_date(self._export, shards)
            for shard in selection.shards
            if shard.export_type != "daily"
        ]
        recent_tables = self._load_tables(non_daily_names[-_MAX_STREAMING_SHARDS:])
        streaming_names = {name for name, table in recent_tables.items() if table.streaming_buffer}
        return [attrs.evolve(shard, is_streaming=shard.parts[0].name in streaming_names) for shard in shards]

    def build_shard_query(self, shards: Sequence[Shard], columns: Mapping[str, SqlType]) -> str:
        """Return a UNION ALL of `columns` from `shards`, as `Engine.build_shard_query` specifies."""
        names = [*map(flatten_path, columns), "_date", "_export_type"]
        selects: list[str] = []
        for shard, table in self._iter_shard_tables(shards):
            expressions = self._build_expressions(BIGQUERY, shard, table, columns)
            if not selects:  # A union takes its column names from its first SELECT.
                expressions = [f"{sql} AS {name}" for sql, name in zip(expressions, names, strict=True)]
            quoted_table = BIGQUERY.quote_identifier(self._qualify_shard(shard))
            selects.append(f"SELECT {', '.join(expressions)} FROM {quoted_table} AS _shard")
        return "\nUNION ALL ".join(selects)

    def download_pages(
        self, shards: Sequence[Shard], columns: Mapping[str, SqlType]
    ) -> Iterator[tuple[list[str], pa.RecordBatch]]:
        """Yield each page of rows of `shards`, after the DuckDB expressions that give `build_shard_query`'s columns."""
        for shard, table in self._iter_shard_tables(shards):
            expressions = self._build_expressions(DUCKDB, shard, table, columns)
            for page in self._catalog.read_pages(table, prune_fields(table.schema, columns)):
                yield expressions, page

    def _list_parts(self) -> list[ShardPart]:
        """List the dataset's tables with one unbilled query of `__TABLES__`, or else with one REST call per shard.

        The fallback exists because Google no longer documents `__TABLES__`, and a query needs permission to run jobs.
        """
        summary_table = BIGQUERY.quote_identifier(f"{self.dataset}.__TABLES__")
        # Type 2 is a view.
        query = f"SELECT table_id, last_modified_time, size_bytes, row_count FROM {summary_table} WHERE type != 2"
        with contextlib.suppress(BigQueryApiError, BudgetError):
            rows = run_with_retry(lambda: self._jobs.fetch_rows([query], self.location))
            return [
                ShardPart(name, modified_ms * _NANOSECONDS_PER_MILLISECOND, size_bytes, row_count)
                for name, modified_ms, size_bytes, row_count in rows
            ]
        names = [name for name in self._catalog.list_table_names(self.dataset) if self._parse_shard_name(name)]
        return [_to_shard_part(table) for table in self._load_tables(names).values() if "VIEW" not in table.table_type]

    def _parse_shard_name(self, name: str) -> tuple[dt.date, str] | None:
        """Return the date and export type of the table `name`, or None if it is not an included shard."""
        match = _SHARD_NAME_PATTERN.fullmatch(name)
        if not match:
            return None
        try:
            date = dt.date.fromisoformat(match[2])
        except ValueError:
            return None
        export_type = match[1] or "daily"
        if export_type not in self._export.export_types or date < (self._export.first_day or dt.date.min):
            return None
        return date, export_type

    def _load_tables(self, names: Sequence[str]) -> dict[str, bigquery.Table]:
        """Return the metadata of the tables in `names` that exist, from the cache where possible."""
        uncached_names = [name for name in names if name not in self._table_cache]
        self._table_cache |= self._catalog.find_tables(self.dataset, uncached_names)
        return {name: self._table_cache[name] for name in names if name in self._table_cache}

    def _iter_shard_tables(self, shards: Sequence[Shard]) -> Iterator[tuple[Shard, bigquery.Table]]:
        tables = self._load_tables([shard.parts[0].name for shard in shards])
        for shard in shards:
            if shard.parts[0].name not in tables:
                raise ExportError(f"Shard {self._qualify_shard(shard)} was deleted during this run. Run again.")
            yield shard, tables[shard.parts[0].name]

    def _build_expressions(
        self, dialect: Dialect, shard: Shard, table: bigquery.Table, columns: Mapping[str, SqlType]
    ) -> list[str]:
        try:
            for name in ("event_name", "event_timestamp"):
                if not find_field(table.schema, name):
                    raise IncompatibleFieldError(name)
            return build_shard_expressions(dialect, table.schema, columns, shard.date, shard.export_type)
        except IncompatibleFieldError as error:
            raise ExportError(
                f"Table {self._qualify_shard(shard)} has a shard's name, but its field {error} is missing or does not"
                " match GA4's export schema. Restore or rename the table, or set first_day to a later date."
            ) from None

    def _qualify_shard(self, shard: Shard) -> str:
        return f"{self.dataset}.{shard.parts[0].name}"


def _to_shard_part(table: bigquery.Table) -> ShardPart:
    modified_ns = int(table.to_api_repr()["lastModifiedTime"]) * _NANOSECONDS_PER_MILLISECOND
    return ShardPart(table.table_id, modified_ns, table.num_bytes or 0, table.num_rows or 0)
