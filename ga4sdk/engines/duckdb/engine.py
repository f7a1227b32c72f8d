"""The implementation of `Engine` on one DuckDB connection."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
lazy import pyarrow as pa

from ga4sdk.engines.duckdb import external_tables
from ga4sdk.engines.duckdb.ddl import MANAGED_MARKER, build_ddl_statements, quote_table
from ga4sdk.engines.duckdb.downloads import ShardDownloader
from ga4sdk.engines.duckdb.files import FileReader, get_export_directory
from ga4sdk.engines.duckdb.session_settings import validate_macros
from ga4sdk.engines.duckdb.staging import StagingStore
from ga4sdk.engines.duckdb.storage import overwrite_free_blocks, to_disk_full_error
from ga4sdk.engines.duckdb.udfs import get_missing_functions, register_functions
from ga4sdk.engines.interface import (
    LEDGER_TABLE,
    BlockingAssertion,
    Commit,
    Engine,
    EngineCapabilities,
    ExternalTableState,
    RowCounts,
    SizeEstimate,
    StoredTable,
    TableSchema,
    TableWrite,
)
from ga4sdk.errors import AssertionFailedError, ConcurrentRunError, DefinitionError, Ga4Error, WarehouseError
from ga4sdk.export.shards import Shard
from ga4sdk.export.sources import BigQueryExport, Export, FileExport
from ga4sdk.external.table import Outside
from ga4sdk.sql.dialects import DUCKDB
from ga4sdk.sql.types import SqlType

_RELATIVE_ORIGIN_PREFIX = "beside the database: "
"""Origins are stored in the ledger and compared as text, so this value must not change."""
_MAIN_SCHEMA_FILTER = "database_name = current_database() AND schema_name = 'main'"
_CONFLICT_MESSAGE = "Another run committed to this database first. This batch was not committed; run again."


class DuckDBEngine(Engine):
    """Executes batches on `connection`.

    Args:
        connection: An open connection whose current database is the warehouse.
        path: The database file.
        staging_directory: The `directory` of `StagingStore`.
    """

    dialect = DUCKDB
    capabilities = EngineCapabilities(
        shards_per_batch=400, rows_per_batch=1_200_000, tables_per_commit=10_000, bills_by_bytes=False
    )

    def __init__(self, connection: duckdb.DuckDBPyConnection, path: Path, staging_directory: Path | None) -> None:
        self._connection = connection
        self._path = path
        self._file_reader = FileReader(connection, {})
        self._downloader = ShardDownloader(connection)
        self._batch_file_shards: list[Shard] = []
        self._staging_store = StagingStore(connection, self._run_statement, staging_directory)
        self._pending_ledger_ddl: list[str] = []
        self._has_validated_macros = False

    def validate_macros(self) -> None:
        """Validate once, before rows are computed. Listing macros takes 20 ms, so a run with no work skips it."""
        if not self._has_validated_macros:
            with self._translate_errors():
                validate_macros(self._connection)
            self._has_validated_macros = True

    def quote_table(self, name: str) -> str:
        return quote_table(name)

    def get_missing_functions(self) -> Mapping[str, str]:
        return get_missing_functions()

    def get_stored_tables(self, names: Sequence[str]) -> dict[str, StoredTable]:
        condition = f"{_MAIN_SCHEMA_FILTER} AND {DUCKDB.build_in_condition('name', names)}"
        column_rows = self.fetch_rows(
            "SELECT name, column_name, data_type FROM (SELECT *, lower(table_name) AS name FROM duckdb_columns())"
            f" WHERE {condition}"
        )
        columns: dict[str, dict[str, str]] = defaultdict(dict)
        for name, column, type_ in column_rows:
            columns[name][column] = _normalize_type_name(type_)
        table_rows = self.fetch_rows(
            "SELECT name, comment, is_view, is_empty FROM ("
            "SELECT database_name, schema_name, lower(table_name) AS name, comment, false AS is_view,"
            " estimated_size = 0 AS is_empty FROM duckdb_tables()"
            " UNION ALL SELECT database_name, schema_name, lower(view_name), comment, true, false FROM duckdb_views()"
            f") WHERE {condition}"
        )
        return {
            name: StoredTable((comment or "").endswith(MANAGED_MARKER), columns[name], is_view, is_empty)
            for name, comment, is_view, is_empty in table_rows
        }

    def read_ledger(self) -> list[dict[str, Any]]:
        exists_query = f"SELECT 1 FROM duckdb_tables() WHERE {_MAIN_SCHEMA_FILTER} AND table_name = '{LEDGER_TABLE}'"
        if not self.fetch_rows(exists_query):
            return []
        rows = self.fetch_rows(f"SELECT * FROM {quote_table(LEDGER_TABLE)}")
        names = [column[0] for column in self._connection.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def create_ledger(self, schema: TableSchema, version_row_query: str) -> None:
        table, comment = quote_table(LEDGER_TABLE), f"{schema.description} {MANAGED_MARKER}"
        self._pending_ledger_ddl = [
            f"CREATE TABLE IF NOT EXISTS {table} AS {version_row_query}",
            f"COMMENT ON TABLE {table} IS {DUCKDB.quote_string(comment)}",
        ]

    def get_origins(self, export: Export) -> tuple[str, ...]:
        """Return a file export's absolute path, and its path relative to the database, so both can move together."""
        if isinstance(export, BigQueryExport):
            return self._downloader.get_origins(export)
        directory = get_export_directory(_require_file_export(export))
        try:
            relative_path = os.path.relpath(directory, self._path.resolve().parent)
        except ValueError:  # The paths are on different Windows drives.
            return (str(directory),)
        return str(directory), _RELATIVE_ORIGIN_PREFIX + relative_path

    def list_shards(self, export: Export, metadata_cache: dict[str, str]) -> list[Shard]:
        if isinstance(export, BigQueryExport):
            return self._downloader.list_shards(export)
        self._file_reader.metadata_cache = metadata_cache
        with self._translate_errors():
            return self._file_reader.list_shards(_require_file_export(export))

    def build_shard_query(self, shards: Sequence[Shard], columns: Mapping[str, SqlType]) -> str:
        with self._translate_errors():
            if isinstance(shards[0].export, BigQueryExport):
                return self._downloader.download_shards(shards, columns)
            self._batch_file_shards += shards
            return self._file_reader.build_query(shards, columns)

    def get_external_table_state(self, external_table: Outside) -> ExternalTableState:
        return external_tables.get_state(self._connection, external_table)

    def stage_query(self, query: str, size_estimate: SizeEstimate | None = None) -> str:
        self.validate_macros()
        return self._staging_store.stage_query(query, size_estimate)

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._translate_errors():
            return self._send_statement(query).fetchall()

    def fetch_arrow(self, query: str) -> pa.Table:
        with self._translate_errors():
            register_functions(self._connection, query)
            return self._connection.sql(query).to_arrow_table()

    def execute(self, statement: str) -> None:
        self._run_statement(statement)

    def commit(self, commit: Commit) -> dict[str, RowCounts]:
        self.validate_macros()
        self._file_reader.validate_unchanged(self._batch_file_shards)
        self._batch_file_shards = []
        row_counts = {}
        with self._translate_errors(), self._open_transaction():
            for statement in self._pending_ledger_ddl:
                self._send_statement(statement)
            version_update = commit.version_check.build_statement(DUCKDB, quote_table(LEDGER_TABLE))
            if self._send_statement(version_update).fetchall() != [(1,)]:
                raise ConcurrentRunError(_CONFLICT_MESSAGE)
            for ddl_operation in commit.ddl_operations:
                for statement in build_ddl_statements(ddl_operation):
                    self._send_statement(statement)
            for operation in commit.operations:
                if isinstance(operation, BlockingAssertion):
                    self._check_assertion(operation)
                else:
                    row_counts[operation.table] = self._apply_write(operation)
        self._pending_ledger_ddl = []
        return row_counts

    def overwrite_free_space(self) -> None:
        with self._translate_errors():
            overwrite_free_blocks(self._connection, self._path)

    def end_batch(self) -> None:
        self._batch_file_shards = []
        self._staging_store.drop_results()
        with contextlib.suppress(duckdb.Error):  # After a fatal error, the temporary tables no longer exist.
            self._downloader.drop_tables()

    def close(self) -> None:
        """Remove the scratch files of the exports that were read."""
        self._file_reader.close()

    def _apply_write(self, write: TableWrite) -> RowCounts:
        table = quote_table(write.table)
        inserted_count = deleted_count = 0
        if write.delete_predicate:
            statement = f"DELETE FROM {table} WHERE {write.delete_predicate}"
            [(deleted_count,)] = self._send_statement(statement).fetchall()
        if write.insert_query:
            statement = f"INSERT INTO {table} ({DUCKDB.quote_identifiers(write.columns)}) {write.insert_query}"
            [(inserted_count,)] = self._send_statement(statement).fetchall()
        return RowCounts(inserted_count, deleted_count)

    def _check_assertion(self, assertion: BlockingAssertion) -> None:
        sample_query = f"SELECT to_json(_failing) FROM ({assertion.query}) AS _failing LIMIT 3"
        if sample_rows := self._send_statement(sample_query).fetchall():
            raise AssertionFailedError(assertion.format_failure([row for (row,) in sample_rows]))

    def _run_statement(self, statement: str) -> None:
        with self._translate_errors():
            self._send_statement(statement)

    def _send_statement(self, statement: str) -> duckdb.DuckDBPyConnection:
        """Execute `statement` without translating its errors."""
        register_functions(self._connection, statement)
        return self._connection.execute(statement)

    @contextlib.contextmanager
    def _open_transaction(self) -> Iterator[None]:
        self._connection.begin()
        try:
            yield
            self._connection.commit()
        except BaseException:
            with contextlib.suppress(duckdb.Error):
                self._connection.rollback()
            raise

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            raise self._to_user_error(error) from error

    def _to_user_error(self, error: duckdb.Error) -> Ga4Error:
        if disk_full_error := to_disk_full_error(error):
            return disk_full_error
        if self._batch_file_shards and (file_error := self._file_reader.diagnose_error(self._batch_file_shards, error)):
            return file_error
        if isinstance(error, duckdb.TransactionException) and "conflict" in str(error).lower():
            return ConcurrentRunError(_CONFLICT_MESSAGE)
        if isinstance(error, duckdb.OutOfMemoryException):
            return WarehouseError(f"DuckDB ran out of memory. Increase DuckDB(memory_limit=...). DuckDB error: {error}")
        return WarehouseError(f"A DuckDB statement failed, and {self._path} keeps its last committed state: {error}")


def _require_file_export(export: Export) -> FileExport:
    if not isinstance(export, FileExport):
        raise DefinitionError(f"{export!r} cannot be published to DuckDB. Use a FileExport or a BigQueryExport.")
    return export


def _normalize_type_name(type_name: str) -> str:
    """Quote every struct field name in `type_name`, as `DUCKDB.render_type` does. DuckDB quotes only some."""
    return re.sub(r"(STRUCT\(|, )(\w+) ", r'\1"\2" ', type_name)
