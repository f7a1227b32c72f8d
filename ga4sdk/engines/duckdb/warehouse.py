"""The `DuckDB` warehouse: a database file that is open only for the duration of a call."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import attrs
import duckdb

from ga4sdk.engines.duckdb.connection import connect_for_reading, connect_for_writing, is_shared
from ga4sdk.engines.duckdb.ddl import quote_table
from ga4sdk.engines.duckdb.engine import DuckDBEngine
from ga4sdk.engines.duckdb.files.scratch import remove_abandoned_files
from ga4sdk.engines.duckdb.session_settings import apply_session_settings
from ga4sdk.engines.duckdb.storage import parse_storage_version, run_checkpoint, validate_storage_version
from ga4sdk.engines.interface import Engine, Warehouse
from ga4sdk.errors import DefinitionError, WarehouseError
from ga4sdk.paths import to_local_path
from ga4sdk.sql.dialects import DUCKDB
from ga4sdk.sql.identifiers import quote_duckdb_string


def _to_database_path(path: str | os.PathLike[str]) -> Path:
    if str(path) == "" or str(path).startswith((":memory:", "md:")):
        raise DefinitionError(f"DuckDB's path must be a local file, such as 'ga4.duckdb', got {str(path)!r}.")
    return to_local_path(path, "DuckDB's path")


@attrs.frozen
class DuckDB(Warehouse):
    """A warehouse in a DuckDB database file. Each call opens the file, and closes it before it returns.

    If this process already has the file open, as in a notebook, that connection's memory limit and threads apply.

    Attributes:
        path: The database file. The first `publish` creates it.
        memory_limit: The memory that DuckDB may use before it spills to a directory next to the file.
        threads: The number of threads. By default, one for each CPU core.
        storage_version: The oldest DuckDB version that must be able to open the file, such as `"1.5"`. It sets the
            format of a new file, and `publish` rejects an existing file of a newer format. By default, a new file
            has the format of the installed DuckDB.

    Raises:
        DefinitionError: If `path` is not a local file path, or `storage_version` is not a DuckDB version.

    Examples:
        >>> warehouse = ga4.DuckDB("analytics.duckdb", memory_limit="2GB")
        >>> result = ga4.Event(ga4.FileExport("exports"), preset="minimal").publish(warehouse)
        >>> warehouse.path.exists()
        True
    """

    path: Path = attrs.field(default=Path("ga4.duckdb"), converter=_to_database_path)
    memory_limit: str = attrs.field(default="1300MB", kw_only=True)
    threads: int | None = attrs.field(default=None, kw_only=True)
    storage_version: str | None = attrs.field(default=None, converter=parse_storage_version, kw_only=True)
    dialect = DUCKDB

    def quote_table(self, name: str) -> str:
        return quote_table(name)

    @contextlib.contextmanager
    def connect(self, *, write: bool) -> Iterator[Engine]:
        if write:
            connection_context = connect_for_writing(self.path, self.storage_version)
        else:
            connection_context = connect_for_reading(self.path)
        try:
            with connection_context as connection:
                self._prepare_connection(connection, write=write)
                engine = self._create_engine(connection, write=write)
                with contextlib.closing(engine):
                    yield engine
                if write and is_shared(connection):
                    run_checkpoint(connection, self.path)
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's error for Ctrl-C.
                raise KeyboardInterrupt from None
            raise

    def _create_engine(self, connection: duckdb.DuckDBPyConnection, *, write: bool) -> DuckDBEngine:
        is_exclusive, file = not is_shared(connection), self.path.resolve()
        staging_directory = file.with_name(f".{file.name}.staged")
        if write:
            remove_abandoned_files(connection, staging_directory, Path(f"{file}.tmp") if is_exclusive else None)
        engine = DuckDBEngine(connection, self.path, staging_directory if write and is_exclusive else None)
        if is_exclusive:
            for setting, value in self._get_global_settings().items():
                engine.execute(f"SET {setting} = {quote_duckdb_string(value)}")
        else:
            engine.validate_macros()
        return engine

    def _prepare_connection(self, connection: duckdb.DuckDBPyConnection, *, write: bool) -> None:
        try:
            apply_session_settings(connection)
            if write and self.storage_version:
                validate_storage_version(connection, self.path, self.storage_version)
        except duckdb.InterruptException:
            raise KeyboardInterrupt from None
        except duckdb.Error as error:
            raise WarehouseError(
                f"The connection to {self.path} cannot be configured. Close this process's other connections to it."
                f" DuckDB error: {error}"
            ) from None

    def _get_global_settings(self) -> dict[str, str]:
        """Return the instance-wide settings, which are applied only if no other connection shares the instance."""
        settings = {
            "autoinstall_known_extensions": "false",
            "preserve_insertion_order": "false",
            # A checkpoint during a batch would compress the staged rows just before they are dropped.
            "checkpoint_threshold": "1GB",
            "memory_limit": self.memory_limit,
        }
        if self.threads:
            settings["threads"] = str(self.threads)
        return settings
