"""The `Engine` implementation for BigQuery: staging, queries, metadata and external tables."""

import contextlib
import datetime as dt
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from google.cloud import bigquery
lazy import pyarrow as pa

from ga4sdk.engines.bigquery.catalog import Catalog, DestinationDataset
from ga4sdk.engines.bigquery.commit import Committer
from ga4sdk.engines.bigquery.ddl import OWNER_LABEL
from ga4sdk.engines.bigquery.errors import translate_errors
from ga4sdk.engines.bigquery.export_reader import ExportReader
from ga4sdk.engines.bigquery.jobs import MAX_SCRIPT_LENGTH, JobRunner, run_with_retry
from ga4sdk.engines.bigquery.schema import find_field, render_field_type
from ga4sdk.engines.interface import (
    PRIVATE_PREFIX,
    Commit,
    Engine,
    EngineCapabilities,
    ExternalTableState,
    RowCounts,
    SizeEstimate,
    StoredTable,
    TableSchema,
)
from ga4sdk.engines.standalone_sources import build_external_table_query
from ga4sdk.errors import BudgetError, DefinitionError, WarehouseError, suggest_name
from ga4sdk.export.scan import ROW_TAG
from ga4sdk.export.shards import Shard
from ga4sdk.export.sources import BigQueryExport, Export
from ga4sdk.external.table import Outside
from ga4sdk.sql.dialects import BIGQUERY
from ga4sdk.sql.fingerprint import compute_digest
from ga4sdk.sql.types import SqlType

_STAGING_OPTIONS = (
    "OPTIONS (expiration_timestamp = TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 1 DAY),"
    f" labels = [('{OWNER_LABEL}', 'stage')])"
)
_MAX_ROWS_PER_BATCH = 100_000_000
_BUDGET_BYTES_PER_ROW = 10_000
"""About 10 times the size of an event, so that a whole batch fits in the budget and every run makes progress."""


class BigQueryEngine(Engine):
    """A connection to one destination dataset. `Engine` documents the methods."""

    dialect = BIGQUERY

    def __init__(self, catalog: Catalog, jobs: JobRunner, destination: DestinationDataset, *, write: bool) -> None:
        self._catalog, self._jobs, self._destination, self._is_writable = catalog, jobs, destination, write
        self._committer = Committer(catalog, jobs, destination)
        self._readers: dict[Export, ExportReader] = {}
        self._staging_tables: list[str] = []
        self._pending_statements: list[str] = []
        rows_per_batch = _MAX_ROWS_PER_BATCH
        if jobs.max_bytes_billed:
            rows_per_batch = min(jobs.max_bytes_billed // _BUDGET_BYTES_PER_ROW, _MAX_ROWS_PER_BATCH)
        self.capabilities = EngineCapabilities(
            shards_per_batch=90,
            rows_per_batch=rows_per_batch,
            tables_per_commit=40,
            bills_by_bytes=True,
            today=dt.datetime.now(dt.UTC).date(),
        )

    @property
    def bytes_billed(self) -> int:
        return self._jobs.bytes_billed

    def quote_table(self, name: str) -> str:
        return self._destination.quote_table(name)

    def get_stored_tables(self, names: Sequence[str]) -> dict[str, StoredTable]:
        if not self._destination.exists:
            return {}
        dataset = self._destination.name
        existing_names = set(self._catalog.list_table_names(dataset)).intersection(names)
        tables = self._catalog.find_tables(dataset, existing_names)
        return {name: _to_stored_table(table) for name, table in tables.items()}

    def read_ledger(self) -> list[dict[str, Any]]:
        return self._committer.read_ledger(write=self._is_writable)

    def create_ledger(self, schema: TableSchema, version_row_query: str) -> None:
        self._committer.create_ledger(schema, version_row_query)

    def get_origins(self, export: Export) -> tuple[str, ...]:
        return (self._get_reader(export).dataset,)

    def list_shards(self, export: Export, metadata_cache: dict[str, str]) -> list[Shard]:
        reader = self._get_reader(export)
        self._destination.require_same_location(f"The export {reader.dataset}", reader.location)
        return reader.list_shards()

    def build_shard_query(self, shards: Sequence[Shard], columns: Mapping[str, SqlType]) -> str:
        return self._get_reader(shards[0].export).build_shard_query(shards, columns)

    def get_external_table_state(self, external_table: Outside) -> ExternalTableState:
        table, query = self._resolve_external_table(external_table)
        version = _get_metadata_version(table) or repr(self.fetch_rows(_build_checksum_query(query)))
        return ExternalTableState(compute_digest(version), query)

    def stage_query(self, query: str, size_estimate: SizeEstimate | None = None) -> str:
        """Queue the creation of a staging table for `query`, and return its quoted name.

        It is a regular table that expires: a temporary table ends with its script, and cannot be partitioned.
        """
        self._destination.ensure_writable()
        name = f"{PRIVATE_PREFIX}_stage_{uuid.uuid4().hex}"
        table, partitioning = self.quote_table(name), ""
        if size_estimate and size_estimate.max_row_tag:
            boundaries = f"GENERATE_ARRAY(0, {size_estimate.max_row_tag + 1}, 1)"
            partitioning = f" PARTITION BY RANGE_BUCKET({ROW_TAG}, {boundaries})"
        self._staging_tables.append(self._destination.qualify_table(name))
        self._pending_statements.append(
            f"CREATE TABLE IF NOT EXISTS {table}{partitioning} {_STAGING_OPTIONS} AS {query}"
        )
        return table

    def get_write_blockers(self) -> tuple[str, ...]:
        return self._destination.get_write_blockers()

    def estimate_bytes(self, query: str) -> int:
        return self._jobs.estimate_bytes(query, self._destination.location)

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        pending_statements = self._pop_pending_statements()
        statements = [*pending_statements, query]
        if pending_statements and sum(map(len, statements)) < MAX_SCRIPT_LENGTH // 2:
            # If the script exceeds its half of the budget, fall back to one job per statement: each can then use the
            # whole remaining budget, and the staging tables that already exist are not created again.
            with contextlib.suppress(BudgetError):
                return self._fetch_with_retry(statements)
        for statement in pending_statements:
            self._fetch_with_retry([statement])
        return self._fetch_with_retry([query])

    def fetch_arrow(self, query: str) -> pa.Table:
        statements = [*self._pop_pending_statements(), query]
        rows = run_with_retry(lambda: self._jobs.run_script(statements, self._destination.location))
        with translate_errors():
            return rows.to_arrow(create_bqstorage_client=False)

    def execute(self, statement: str) -> None:
        """Run a user's `statement` without retries, because it may not be idempotent."""
        self._destination.ensure_writable()
        self._jobs.run_script([statement], self._destination.location)

    def commit(self, commit: Commit) -> dict[str, RowCounts]:
        """Apply `commit` with the protocol that `ga4sdk.engines.bigquery.commit` describes."""
        self._destination.ensure_writable()
        return self._committer.commit(commit, self._pop_pending_statements())

    def overwrite_free_space(self) -> None:
        """Do nothing: BigQuery removes dropped rows itself, after the dataset's time travel and fail-safe periods."""

    def end_batch(self) -> None:
        tables, self._staging_tables, self._pending_statements = self._staging_tables, [], []
        with contextlib.suppress(WarehouseError):  # A staging table that cannot be dropped expires after one day.
            self._catalog.drop_tables(tables)

    def _pop_pending_statements(self) -> list[str]:
        statements, self._pending_statements = self._pending_statements, []
        return statements

    def _fetch_with_retry(self, statements: Sequence[str]) -> list[tuple[Any, ...]]:
        return run_with_retry(lambda: self._jobs.fetch_rows(statements, self._destination.location))

    def _get_reader(self, export: Export) -> ExportReader:
        if not isinstance(export, BigQueryExport):
            raise DefinitionError(
                f"BigQuery cannot read {export!r}. Publish files to ga4.DuckDB(path), or load them into a dataset"
                " and pass that to ga4.BigQueryExport."
            )
        return self._readers.setdefault(export, ExportReader(export, self._catalog, self._jobs))

    def _resolve_external_table(self, external_table: Outside) -> tuple[bigquery.Table, str]:
        """Return the metadata of `external_table`, and a query of its declared columns."""
        build_external_table_query(BIGQUERY, external_table)  # Raises DefinitionError if the location is a file.
        name = _qualify_external_table(external_table.location, self._destination.name)
        table = self._catalog.find_table(name)
        error_prefix = f"Cannot read the external table {external_table.location!r}"
        if table is None:
            raise DefinitionError(f"{error_prefix}: there is no table {name}.")
        self._destination.require_same_location(name, table.location)
        for column in external_table.columns:
            if not find_field(table.schema, column):
                suggestion = suggest_name(column, [field.name for field in table.schema])
                raise DefinitionError(f"{error_prefix}: it has no column {column!r}. {suggestion}")
        return table, build_external_table_query(BIGQUERY, attrs.evolve(external_table, location=name))


def _qualify_external_table(location: str, default_dataset: str) -> str:
    """Return `location` as `project.dataset.table`. Missing qualifiers are taken from `default_dataset`."""
    name = location.strip("` ")
    if name.count(".") == 1:
        name = name.replace(":", ".")  # The legacy form `project:dataset.table`.
    match name.count("."):
        case 0:
            return f"{default_dataset}.{name}"
        case 1:
            return f"{default_dataset.rpartition('.')[0]}.{name}"
        case _:
            return name


def _get_metadata_version(table: bigquery.Table) -> str | None:
    """Return a version from the metadata of `table`, or None if its rows can change without a new modification time."""
    partitions_expire = table.time_partitioning and table.time_partitioning.expiration_ms
    if table.table_type not in ("TABLE", "SNAPSHOT") or table.streaming_buffer or partitions_expire:
        return None
    return f"{table.modified} {table.num_rows}"


def _build_checksum_query(query: str) -> str:
    """Return a query for the row count and checksum of `query`. It uses SUM because duplicate rows cancel in XOR."""
    return f"SELECT COUNT(*), SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING(_row)) AS BIGNUMERIC)) FROM ({query}) AS _row"


def _to_stored_table(table: bigquery.Table) -> StoredTable:
    expiration_ms = table.time_partitioning and table.time_partitioning.expiration_ms
    return StoredTable(
        is_managed=OWNER_LABEL in table.labels,
        columns={field.name: render_field_type(field) for field in table.schema},
        is_view=table.table_type == "VIEW",
        is_empty=not table.num_rows and not table.streaming_buffer,
        partition_expiration_days=dt.timedelta(milliseconds=expiration_ms).days if expiration_ms else None,
    )
