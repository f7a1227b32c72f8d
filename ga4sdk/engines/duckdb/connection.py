"""Connections to a database file that other processes, threads and notebooks may also use.

DuckDB excludes other processes with a POSIX lock, and a process loses that lock when it closes any descriptor of the
file. So no code may open a file that this process holds as a database, and that includes `duckdb.connect(path)`:
unless it has a cached instance for `path`, it reads the first bytes to detect the file's type.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from ga4sdk.engines.duckdb.storage import to_disk_full_error
from ga4sdk.errors import ConcurrentRunError, WarehouseError
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string

_WRITER_LOCK_DATABASE = "_ga4sdk_publishing"
_INITIAL_ROW_GROUP_SIZE, _INCREMENTAL_ROW_GROUP_SIZE = 32_768, 16_384
"""Far below the default, because after each incremental run DuckDB recompresses up to four row groups per table."""
_HEADER_BYTES = 4096
"""The size of a database file is a multiple of this."""


def is_open_database(path: Path, known_databases: Iterable[Path] = ()) -> bool:
    """Return whether any DuckDB instance in this process has the file `path` attached.

    DuckDB compares paths, so a hard link is detected only if it links to one of `known_databases`.
    """
    if not path.is_file() or path.stat().st_size % _HEADER_BYTES:
        return False
    if any(map(path.samefile, known_databases)):
        return True
    with duckdb.connect() as connection:
        try:
            # DuckDB checks its list of open files first, and rejects the unknown option before it opens the file.
            connection.execute(
                f"ATTACH {quote_duckdb_string(str(path.resolve()))} AS probe (TYPE duckdb, ga4sdk_probe true)"
            )
        except duckdb.Error as error:
            return is_handle_conflict(error)
    return False


def is_handle_conflict(error: Exception) -> bool:
    """Return whether `error` says that another DuckDB instance in this process has the file attached."""
    return "file handle conflict" in str(error)


def get_connect_target(path: Path) -> str:
    """Return the argument for `duckdb.connect` that opens `path` as a database and releases no lock.

    The `duckdb:` prefix disables the detection of the file's type, which also opens a Parquet or CSV file as an
    in-memory database. The prefix is part of the instance cache's key, so it is omitted to share a user's instance.
    """
    file = str(path.resolve())
    return file if _has_cached_instance(file) else f"duckdb:{file}"


def _has_cached_instance(file: str) -> bool:
    """Probe DuckDB's instance cache with an invalid configuration.

    A cache hit rejects the configuration as different. A miss rejects its value, before any file is opened.
    """
    try:
        duckdb.connect(file, config={"block_allocator_memory": "100000TB"}).close()
    except duckdb.Error as error:
        return isinstance(error, duckdb.ConnectionException)
    return False


@contextlib.contextmanager
def connect_for_reading(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Connect to the database `path`, or to an empty in-memory database if the file does not exist."""
    with _translate_open_errors(path):
        target = get_connect_target(path) if path.exists() else None
        try:
            connection = duckdb.connect(target, read_only=True) if target else duckdb.connect()
        except duckdb.ConnectionException:  # This process has it open for writing.
            connection = duckdb.connect(get_connect_target(path))
    with connection:
        yield connection


@contextlib.contextmanager
def connect_for_writing(path: Path, storage_version: str | None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Connect to `path` as its only writer. A new file and its new directories are removed if they stay empty."""
    is_new = not path.exists()
    with (
        _create_parent_directories(path),
        _open_database(path, is_new, storage_version if is_new else None) as connection,
        _acquire_writer_lock(connection, path),
    ):
        try:
            yield connection
        finally:
            if is_new:
                _remove_if_unused(connection, path)


def is_shared(connection: duckdb.DuckDBPyConnection) -> bool:
    """Return whether the instance of `connection` has other connections, which share most of its settings."""
    return connection.execute("FROM duckdb_connection_count()").fetchall() != [(1,)]


@contextlib.contextmanager
def _create_parent_directories(path: Path) -> Iterator[None]:
    """Create the missing parents of `path`, and remove them on exit if they are empty."""
    new_directories = [directory for directory in path.parents if not directory.exists()]
    with _translate_open_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # The directory is not empty.
            for directory in new_directories:
                directory.rmdir()


def _open_database(path: Path, is_new: bool, storage_version: str | None) -> duckdb.DuckDBPyConnection:
    row_group_size = _INITIAL_ROW_GROUP_SIZE if is_new else _INCREMENTAL_ROW_GROUP_SIZE
    with _translate_open_errors(path):
        try:
            if connection := _attach_database(path, row_group_size, storage_version):
                return connection
            config: dict[str, Any] = {"storage_compatibility_version": storage_version} if storage_version else {}
            return duckdb.connect(get_connect_target(path), config=config)
        except duckdb.Error as error:
            if is_new and to_disk_full_error(error):  # A file with a partial header could never be opened.
                path.unlink(missing_ok=True)
            raise


def _attach_database(path: Path, row_group_size: int, storage_version: str | None) -> duckdb.DuckDBPyConnection | None:
    """Attach `path` to a new instance, because only ATTACH can set `row_group_size`.

    Return None if ATTACH fails, as it does when a notebook in this process has the file open.
    """
    connection, file = duckdb.connect(), path.resolve()
    options = f"TYPE duckdb, ROW_GROUP_SIZE {row_group_size}"
    if storage_version:
        options += f", STORAGE_VERSION {quote_duckdb_string(storage_version)}"
    try:
        connection.execute(f"ATTACH {quote_duckdb_string(str(file))} ({options})")
        [(name,)] = connection.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        temp_directory = quote_duckdb_string(f"{file}.tmp")
        connection.execute(f"USE {quote_duckdb_identifier(name)}; SET temp_directory = {temp_directory}")
    except duckdb.Error as error:
        connection.close()
        if to_disk_full_error(error):
            raise
        return None
    return connection


@contextlib.contextmanager
def _acquire_writer_lock(connection: duckdb.DuckDBPyConnection, path: Path) -> Iterator[None]:
    """Exclude other threads: only one can attach a database of a given name. The file lock excludes other processes."""
    try:
        connection.execute(f"ATTACH ':memory:' AS {_WRITER_LOCK_DATABASE}")
    except duckdb.Error:
        raise _build_concurrent_access_error(path, "Another thread is publishing to it.") from None
    try:
        if not path.exists():
            raise _build_concurrent_access_error(path, "It was removed while it was open.")
        yield
    finally:
        with contextlib.suppress(duckdb.Error):
            connection.execute(f"DETACH {_WRITER_LOCK_DATABASE}")


def _remove_if_unused(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    with contextlib.suppress(duckdb.Error):
        if not is_shared(connection) and not connection.execute("SHOW ALL TABLES").fetchall():
            # Windows cannot delete an open file. POSIX keeps the lock until after the unlink, so no run can start.
            if os.name == "nt":
                connection.close()
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def _translate_open_errors(path: Path) -> Iterator[None]:
    """Validate `path`, and convert a failure to open it to a `WarehouseError`."""
    if path.is_dir():
        raise WarehouseError(f"DuckDB's path must be a file, such as 'ga4.duckdb', but {path} is a directory.")
    if os.sep != "\\" and "\\" in str(path.resolve()):
        raise WarehouseError(
            f"{path.resolve()} has a backslash, which DuckDB treats as a path separator. Choose another path."
        )
    try:
        yield
    except (duckdb.Error, OSError) as error:
        is_locked = is_handle_conflict(error) or any(text in str(error) for text in ("set lock on", "another process"))
        if is_locked or isinstance(error, duckdb.ConnectionException):
            raise _build_concurrent_access_error(path, f"DuckDB error: {error}") from None
        message = f"{path} cannot be opened as a DuckDB database: {error}"
        raise to_disk_full_error(error) or WarehouseError(message) from None


def _build_concurrent_access_error(path: Path, detail: str) -> ConcurrentRunError:
    return ConcurrentRunError(
        f"{path} is open elsewhere, in another run or a notebook. Close that connection, or wait for that run to end,"
        f" and retry. {detail}"
    )
