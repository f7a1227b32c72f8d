"""The database file's storage: its format version, free blocks and write-ahead log, and disk-full errors."""

import logging
import re
from pathlib import Path

import duckdb

from ga4sdk.errors import DefinitionError, WarehouseError

_logger = logging.getLogger("ga4sdk")
_FILLER_TABLE = "main._ga4sdk_filler"
_DISK_FULL_PATTERN = re.compile(
    r"No space left on device|File too large|quota exceeded|not enough space on the disk", re.I
)


def to_disk_full_error(error: Exception) -> WarehouseError | None:
    """Convert `error` if its message reports a full disk, else return None. DuckDB has no exception type for it."""
    if not _DISK_FULL_PATTERN.search(str(error)):
        return None
    return WarehouseError(
        "The disk is full. Free some space and run again: the committed batches are intact, and the next run resumes"
        f" after them. The write failed with: {error}"
    )


def parse_storage_version(value: str | None) -> str | None:
    """Normalize a DuckDB version such as `1.5` to DuckDB's own format, `v1.5.0`."""
    if value is None:
        return None
    match = re.fullmatch(r"v?(\d+\.\d+)(\.\d+)?", value) if isinstance(value, str) else None
    if not match:
        raise DefinitionError(f"storage_version must be a DuckDB version as a string, such as '1.5', got {value!r}.")
    return f"v{match[1]}{match[2] or '.0'}"


def validate_storage_version(connection: duckdb.DuckDBPyConnection, path: Path, storage_version: str) -> None:
    """Raise if DuckDB `storage_version` cannot open the file. A file's format cannot be lowered in place."""
    query = "SELECT tags FROM duckdb_databases() WHERE database_name = current_database()"
    [(tags,)] = connection.execute(query).fetchall()
    file_version = tags["storage_version"]
    if _split_version(file_version) > _split_version(storage_version):
        raise WarehouseError(
            f"storage_version is {storage_version!r}, but {path} already has the format of DuckDB {file_version}."
            f" Convert it in DuckDB, then replace it with the copy: ATTACH '{path}' AS old;"
            f" ATTACH 'copy.duckdb' AS new (STORAGE_VERSION '{storage_version}'); COPY FROM DATABASE old TO new;"
        )


def _split_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def overwrite_free_blocks(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Fill the file's free blocks with a table, then drop it. A dropped table's bytes stay until they are reused."""
    run_checkpoint(connection, path)
    size_query = "SELECT free_blocks * block_size FROM pragma_database_size() WHERE database_name = current_database()"
    [(free_bytes,)] = connection.execute(size_query).fetchall()
    connection.execute(f"CREATE OR REPLACE TABLE {_FILLER_TABLE} (filler UBIGINT USING COMPRESSION uncompressed)")
    connection.execute(f"INSERT INTO {_FILLER_TABLE} SELECT hash(range) FROM range({free_bytes // 8})")
    run_checkpoint(connection, path)
    connection.execute(f"DROP TABLE {_FILLER_TABLE}")


def run_checkpoint(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Move committed rows from the write-ahead log into the file, as closing the last connection would."""
    try:
        connection.execute("CHECKPOINT")
    except duckdb.TransactionException:
        # FORCE CHECKPOINT would wait forever for a transaction that the calling thread itself has open.
        _logger.warning(
            "The rows are committed, but some are only in %s.wal: another connection in this process has an open"
            " transaction or a partly fetched result. Before you copy the file, close that connection, or finish"
            " its transaction and run CHECKPOINT.",
            path,
        )
    except duckdb.Error as error:
        message = f"The rows are committed to {path}.wal, but the checkpoint into {path} failed: {error}"
        raise to_disk_full_error(error) or WarehouseError(message) from None
