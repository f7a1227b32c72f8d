"""Temporary storage for a batch's staged results. The fastest format to write and read depends on the row count."""

import contextlib
import math
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import duckdb

from ga4sdk.engines.duckdb.files.table_functions import build_parquet_scan
from ga4sdk.engines.interface import SizeEstimate
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string

_SCRATCH_DATABASE_PREFIX = "_ga4sdk_scratch"
_TEMP_TABLE_ROW_GROUP_SIZE = 122_880
_MIN_SCRATCH_DATABASE_ROWS = 16_384
"""For fewer rows, attaching a database costs more than it saves."""
_ROW_GROUPS_PER_THREAD = 6
_VECTOR_SIZE, _MAX_VECTORS_PER_ROW_GROUP = 2048, 16
_BYTES_PER_ROW, _BYTES_PER_VALUE = 480, 3
"""Fitted to the measured sizes above which Parquet is faster than a table that spills."""
_BYTES_PER_THREAD = 325_000_000
_PARQUET_OPTIONS = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 1024, WRITE_BLOOM_FILTER false"
_LOSSY_TYPE_PATTERN = re.compile(r"\b(?:U?HUGEINT|BIGNUM|INTERVAL|TIME WITH TIME ZONE)\b")
"""Types that lose precision in Parquet, and are therefore written as text."""


class StagingStore:
    """Stages results in temporary tables, except for an export scan that is too small or too large for one.

    Args:
        connection: The engine's connection.
        run_statement: Executes a statement on `connection`, and translates its errors.
        directory: The directory for scratch files. None if `connection` is read-only or shares its instance: scratch
            files require changes to instance-wide settings.
    """

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, run_statement: Callable[[str], None], directory: Path | None
    ) -> None:
        self._connection = connection
        self._run_statement = run_statement
        self._directory = directory
        self._result_count = 0
        self._cleanup_statements: list[str] = []
        self.drop_results()  # Remove the files of a killed run.

    def stage_query(self, query: str, size_estimate: SizeEstimate | None) -> str:
        """Materialize `query`, and return a table expression that reads the result."""
        name = f"_ga4sdk_stage_{self._result_count}"
        self._result_count += 1
        if size_estimate and self._directory:
            thread_count, memory_bytes = self._get_resource_limits()
            row_count = size_estimate.row_count
            max_rows_in_memory = memory_bytes / (_BYTES_PER_ROW + _BYTES_PER_VALUE * size_estimate.values_per_row)
            if row_count > max_rows_in_memory:
                rows_per_thread = max_rows_in_memory / self._limit_threads(thread_count, memory_bytes)
                return self._stage_in_parquet(name, query, _compute_row_group_size(rows_per_thread, min_vectors=1))
            max_scratch_rows = min(thread_count * _TEMP_TABLE_ROW_GROUP_SIZE, max_rows_in_memory / 3)
            if thread_count > 1 and _MIN_SCRATCH_DATABASE_ROWS <= row_count < max_scratch_rows:
                row_group_size = _compute_row_group_size(row_count / thread_count, min_vectors=4)
                return self._stage_in_scratch_database(name, query, row_group_size)
        self._run_statement(f"CREATE TEMP TABLE {name} AS {query}")
        self._cleanup_statements.append(f"DROP TABLE temp.{name}")
        return f"temp.{name}"

    def drop_results(self) -> None:
        """Drop every staged result, remove the scratch files and restore the thread count."""
        statements, self._cleanup_statements = self._cleanup_statements, []
        self._result_count = 0
        with contextlib.suppress(duckdb.Error):  # After a fatal error, the temporary tables no longer exist.
            for statement in reversed(statements):
                self._connection.execute(statement)
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)

    def _get_resource_limits(self) -> tuple[int, float]:
        """Return the thread count and the memory limit in bytes. DuckDB cannot parse its own value for no limit."""
        self._run_statement(
            "SELECT current_setting('threads'), TRY(parse_formatted_bytes(current_setting('memory_limit')))"
        )
        [(thread_count, memory_bytes)] = self._connection.fetchall()
        return thread_count, memory_bytes or math.inf

    def _limit_threads(self, thread_count: int, memory_bytes: float) -> int:
        """Reduce the thread count until the batch ends, and return it. Each thread holds unspillable row groups."""
        reduced_count = min(thread_count, max(round(memory_bytes / _BYTES_PER_THREAD), 1))
        self._run_statement(f"SET threads = {reduced_count}")
        self._cleanup_statements.append(f"SET threads = {thread_count}")
        return reduced_count

    def _stage_in_scratch_database(self, name: str, query: str, row_group_size: int) -> str:
        """Stage `query` in small row groups, because a row group is DuckDB's unit of parallelism.

        Only a file-backed database can set `row_group_size`. The rows stay in memory.
        """
        database = f"{_SCRATCH_DATABASE_PREFIX}{name}"
        file = quote_duckdb_string(self._prepare_scratch_path(f"{name}.duckdb"))
        self._run_statement(
            f"ATTACH {file} AS {database} (ROW_GROUP_SIZE {row_group_size}, RECOVERY_MODE no_wal_writes)"
        )
        self._cleanup_statements += [f"DETACH {database}", f"DROP TABLE IF EXISTS {database}.{name}"]
        self._run_statement(f"SET enable_optimistic_write = false; CREATE TABLE {database}.{name} AS {query}")
        self._run_statement("RESET enable_optimistic_write")
        return f"{database}.{name}"

    def _stage_in_parquet(self, name: str, query: str, row_group_size: int) -> str:
        """Stage `query` in a Parquet file. A table would spill at five times the size, and again on each read."""
        types = self._describe_types(query)
        text_types = {
            column: _LOSSY_TYPE_PATTERN.sub("VARCHAR", type_)
            for column, type_ in types.items()
            if _LOSSY_TYPE_PATTERN.search(type_)
        }
        file = self._prepare_scratch_path(f"{name}.parquet")
        self._run_statement(
            f"COPY {_cast_columns(f'({query})', text_types)} TO {quote_duckdb_string(file)}"
            f" ({_PARQUET_OPTIONS}, ROW_GROUP_SIZE {row_group_size})"
        )
        scan = build_parquet_scan([file])
        stored_types = self._describe_types(f"FROM {scan}")  # Parquet has no tuples, enums or fixed-size arrays.
        return _cast_columns(scan, {column: type_ for column, type_ in types.items() if type_ != stored_types[column]})

    def _describe_types(self, query: str) -> dict[str, str]:
        self._run_statement(f"DESCRIBE {query}")
        return {column: type_ for column, type_, *_ in self._connection.fetchall()}

    def _prepare_scratch_path(self, file_name: str) -> str:
        assert self._directory
        with contextlib.suppress(OSError):  # The subsequent write fails and reports the cause.
            self._directory.mkdir(exist_ok=True)
        return str(self._directory / file_name)


def _compute_row_group_size(rows_per_thread: float, min_vectors: int) -> int:
    """Return a size that gives each thread several row groups, which balances the load and keeps buffers small."""
    vector_count = int(rows_per_thread / _ROW_GROUPS_PER_THREAD / _VECTOR_SIZE)
    return _VECTOR_SIZE * min(max(vector_count, min_vectors), _MAX_VECTORS_PER_ROW_GROUP)


def _cast_columns(source: str, types: Mapping[str, str]) -> str:
    """Return the table expression `source` with the columns in `types` cast."""
    if not types:
        return source
    casts = ", ".join(
        f"CAST({quote_duckdb_identifier(name)} AS {type_}) AS {quote_duckdb_identifier(name)}"
        for name, type_ in types.items()
    )
    return f"(SELECT * REPLACE ({casts}) FROM {source})"
