"""Downloads of a BigQuery export's shards into temporary tables, through the table-read API, which is not billed."""

from collections.abc import Mapping, Sequence

import attrs
import duckdb

from ga4sdk.export.schema import flatten_path
from ga4sdk.export.shards import Shard
from ga4sdk.export.sources import BigQueryExport, Export
from ga4sdk.sql.dialects import DUCKDB
from ga4sdk.sql.types import DATE, TEXT, SqlType
lazy from ga4sdk.engines.bigquery import catalog
lazy from ga4sdk.engines.bigquery.export_reader import ExportReader
lazy from ga4sdk.engines.bigquery.jobs import JobRunner

_PAGE_VIEW = "_ga4sdk_page"


@attrs.frozen
class _Download:
    """A temporary `table` that holds `shards`. `columns` has the dotted path and the DuckDB type of each column."""

    table: str
    shards: Sequence[Shard]
    columns: set[tuple[str, str]]


class ShardDownloader:
    """Lists and downloads the shards of BigQuery exports for one DuckDB connection."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._readers: dict[Export, ExportReader] = {}
        self._downloads: list[_Download] = []

    def get_origins(self, export: BigQueryExport) -> tuple[str, ...]:
        return (self._get_reader(export).dataset,)

    def list_shards(self, export: BigQueryExport) -> list[Shard]:
        return self._get_reader(export).list_shards()

    def download_shards(self, shards: Sequence[Shard], columns: Mapping[str, SqlType]) -> str:
        """Download `columns` of `shards`, unless this batch already has, and return a SELECT of the rows."""
        column_types = {(path, DUCKDB.render_type(type_)) for path, type_ in columns.items()}
        for download in self._downloads:
            if download.shards == shards and download.columns >= column_types:
                return f"SELECT * FROM temp.{download.table}"
        table = f"_ga4sdk_download_{len(self._downloads)}"
        table_columns = {flatten_path(path): type_ for path, type_ in columns.items()}
        table_columns |= {"_date": DATE, "_export_type": TEXT}
        self._connection.execute(f"CREATE TEMP TABLE {table} AS {DUCKDB.build_empty_query(table_columns)}")
        self._downloads.append(_Download(table, shards, column_types))
        for expressions, page in self._readers[shards[0].export].download_pages(shards, columns):
            self._connection.register(_PAGE_VIEW, page)
            query = f"SELECT {', '.join(expressions)} FROM {_PAGE_VIEW} AS _shard"
            self._connection.execute(f"INSERT INTO temp.{table} {query}")
            self._connection.unregister(_PAGE_VIEW)
        return f"SELECT * FROM temp.{table}"

    def drop_tables(self) -> None:
        """Drop the temporary tables of this batch."""
        while self._downloads:
            self._connection.execute(f"DROP TABLE IF EXISTS temp.{self._downloads.pop().table}")

    def _get_reader(self, export: BigQueryExport) -> ExportReader:
        if export not in self._readers:
            client = export.client or catalog.create_default_client(export.dataset)
            self._readers[export] = ExportReader(export, catalog.Catalog(client), JobRunner(client))
        return self._readers[export]
