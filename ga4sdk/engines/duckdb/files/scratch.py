"""Scratch directories. They hold unscrubbed events, so a later run removes those of a process that was killed.

Each directory in the system's temporary directory holds an exclusive SQLite lock. The operating system releases it
when the process ends, on every platform, and SQLite also honours it among the threads of one process.
"""

import contextlib
import shutil
import sqlite3
import tempfile
import weakref
from pathlib import Path

import duckdb

_DIRECTORY_PREFIX = "ga4sdk-scratch-"


class ScratchDirectory:
    """A private directory, `path`, that exists until `remove` is called or this object is collected."""

    def __init__(self) -> None:
        root = Path(tempfile.mkdtemp(prefix=_DIRECTORY_PREFIX))
        self.remove = weakref.finalize(self, _remove_directory, root, _acquire_lock(root))
        self.path = root / "data"
        self.path.mkdir()  # Only after the lock is held: other runs ignore a directory without it.


def remove_abandoned_directories() -> None:
    """Remove the scratch directories whose lock no process holds."""
    with contextlib.suppress(OSError):  # There is no usable temporary directory.
        for data_directory in Path(tempfile.gettempdir()).glob(f"{_DIRECTORY_PREFIX}*/data"):
            with contextlib.suppress(sqlite3.Error):  # It is in use, or belongs to another user.
                _remove_directory(data_directory.parent, _acquire_lock(data_directory.parent))


def remove_abandoned_files(
    connection: duckdb.DuckDBPyConnection, staging_directory: Path, spill_directory: Path | None
) -> None:
    """Remove a killed run's files next to the database. `connection` must hold the writer lock.

    Args:
        connection: Used to check whether this process has spilled already.
        staging_directory: The directory of `StagingStore`.
        spill_directory: DuckDB's `temp_directory`, or None if another connection may be using it.
    """
    shutil.rmtree(staging_directory, ignore_errors=True)
    spill_files = list(spill_directory.glob("duckdb_temp_*")) if spill_directory else []
    if spill_directory and spill_files:
        [(spilled_bytes,)] = connection.execute("SELECT sum(temporary_storage_bytes) FROM duckdb_memory()").fetchall()
        with contextlib.suppress(OSError):  # The directory holds other files too.
            if not spilled_bytes:
                for path in spill_files:
                    path.unlink()
            spill_directory.rmdir()


def _acquire_lock(root: Path) -> sqlite3.Connection:
    lock = sqlite3.connect(root / "lock", timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock


def _remove_directory(root: Path, lock: sqlite3.Connection) -> None:
    lock.close()
    shutil.rmtree(root, ignore_errors=True)
