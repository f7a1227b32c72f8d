"""The interface between the executor and a database engine. BigQuery's restrictions determine its design.

A batch has two phases. First it stages queries and fetches small results, which changes no published table. Then it
passes one `Commit` to `Engine.commit`. A `Commit` is plain data, so that an engine can send it as a single script.
"""

import abc
import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs
lazy import pyarrow as pa

from ga4sdk.export.shards import Shard
from ga4sdk.export.sources import Export
from ga4sdk.external.table import Outside
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.types import SqlType

PRIVATE_PREFIX = "_ga4sdk_"
LEDGER_TABLE = f"{PRIVATE_PREFIX}ledger"
VERSION_ROW_DATE = dt.date(1970, 1, 1)
"""The `date` of the ledger's version row. On BigQuery the row then has its own partition, which is cheap to update."""


@attrs.frozen(kw_only=True)
class TableSchema:
    """A table's columns, partitioning, descriptions and options.

    The field names are hashed into each table's stored metadata hash, so renaming one requires a migration.
    Only BigQuery uses `cluster_by` and the fields after it.

    Attributes:
        is_partitioned: Whether the table is partitioned by its column `date`.
    """

    columns: Mapping[str, SqlType]
    is_partitioned: bool = False
    description: str = ""
    column_descriptions: Mapping[str, str] = attrs.field(factory=dict)
    cluster_by: tuple[str, ...] = ()
    labels: Mapping[str, str] = attrs.field(factory=dict)
    partition_expiration_days: int | None = None
    require_partition_filter: bool = False
    options: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen
class StoredTable:
    """The catalog metadata of an existing table or view.

    Attributes:
        is_managed: Whether ga4sdk created it, and may therefore replace it.
        columns: Each column's type, in the format of `Dialect.render_type`.
    """

    is_managed: bool
    columns: Mapping[str, str]
    is_view: bool = False
    is_empty: bool = False
    partition_expiration_days: int | None = None


@attrs.frozen
class CreateTable:
    """Create `table` with no rows."""

    table: str
    schema: TableSchema


@attrs.frozen
class AlterTable:
    """Add the columns of `schema` that `table` lacks, and update its descriptions and options."""

    table: str
    schema: TableSchema


@attrs.frozen
class SwapTable:
    """Replace `table` with `shadow_table`, which a rebuild has filled."""

    shadow_table: str
    table: str
    schema: TableSchema


@attrs.frozen
class CreateView:
    """Create or replace the view `table`."""

    table: str
    schema: TableSchema
    query: str


@attrs.frozen
class DropTable:
    """Drop the table or view `table` if it exists."""

    table: str
    is_view: bool = False


type DdlOperation = CreateTable | AlterTable | SwapTable | CreateView | DropTable


@attrs.frozen
class TableWrite:
    """Delete the rows that match `delete_predicate`, then insert the result of `insert_query`. Either may be None."""

    table: str
    delete_predicate: str | None
    columns: tuple[str, ...]
    insert_query: str | None


@attrs.frozen
class RowCounts:
    """The number of rows that a `TableWrite` inserted and deleted. A count is None if the response was lost."""

    inserted: int | None = 0
    deleted: int | None = 0

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(_add_counts(self.inserted, other.inserted), _add_counts(self.deleted, other.deleted))


def _add_counts(left: int | None, right: int | None) -> int | None:
    return None if left is None or right is None else left + right


@attrs.frozen
class BlockingAssertion:
    """An assertion inside the transaction: if `query` returns a row, the commit fails with `message`."""

    message: str
    query: str

    def format_failure(self, sample_rows: Sequence[str]) -> str:
        """Return the error message, followed by `sample_rows`, one on each line."""
        return "\n".join([f"{self.message} The batch was not committed. Sample of the failing rows:", *sample_rows])


@attrs.frozen
class VersionCheck:
    """A compare-and-swap on the ledger's version row. It fails if another writer has committed since it was read.

    Attributes:
        version: The expected version, which the commit increments.
        state: The row's new `state`. It is unique to the commit, so it shows whether a commit whose response was
            lost succeeded.
    """

    version: int
    state: str

    def build_statement(self, dialect: Dialect, ledger_table: str) -> str:
        """Return the UPDATE of `ledger_table`. The check passes if it changes exactly one row."""
        assignments = f"version = {self.version + 1}, state = {dialect.quote_string(self.state)}"
        return f"UPDATE {ledger_table} SET {assignments} WHERE kind = 'head' AND version = {self.version}"


@attrs.frozen
class Commit:
    """One transaction.

    An engine without transactional DDL runs `ddl_operations` before the transaction, so they must be idempotent.
    """

    version_check: VersionCheck
    ddl_operations: Sequence[DdlOperation] = ()
    operations: Sequence[TableWrite | BlockingAssertion] = ()


@attrs.frozen(kw_only=True)
class EngineCapabilities:
    """An engine's batch limits and billing model.

    Attributes:
        bills_by_bytes: Whether a query is billed by the bytes that it scans.
        today: The date from which partition expiration is counted, or None if partitions do not expire.
    """

    shards_per_batch: int
    rows_per_batch: int
    tables_per_commit: int
    bills_by_bytes: bool
    today: dt.date | None = None


@attrs.frozen(kw_only=True)
class SizeEstimate:
    """The expected size of a staged scan of the export.

    Attributes:
        row_count: The number of rows in the scanned shards.
        values_per_row: The approximate number of values that are staged for each row.
        max_row_tag: The largest value of the row tag column, by which readers filter the staged rows.
    """

    row_count: int
    values_per_row: int
    max_row_tag: int


@attrs.frozen
class ExternalTableState:
    """An external table's `version`, which changes whenever its rows do, and a `query` of its declared columns."""

    version: str
    query: str


class Engine(abc.ABC):
    """An open connection to a warehouse."""

    dialect: Dialect
    capabilities: EngineCapabilities

    @property
    def bytes_billed(self) -> int | None:
        """The bytes billed since the connection was opened, or None if the engine does not bill."""
        return None

    def get_write_blockers(self) -> tuple[str, ...]:
        """Return a message for each condition that would make a write fail."""
        return ()

    def get_missing_functions(self) -> Mapping[str, str]:
        """Map the name of each portable function that this installation cannot run to an error message."""
        return {}

    def estimate_bytes(self, query: str) -> int:
        """Return the bytes that `query` would be billed for, without per-table minimums. It is not executed."""
        return 0

    @abc.abstractmethod
    def quote_table(self, name: str) -> str:
        """Return the qualified, quoted SQL name of the warehouse's table `name`."""

    @abc.abstractmethod
    def get_stored_tables(self, names: Sequence[str]) -> dict[str, StoredTable]:
        """Return the metadata of each table or view in `names` that exists."""

    @abc.abstractmethod
    def read_ledger(self) -> list[dict[str, Any]]:
        """Return every row of the ledger, or an empty list if the ledger does not exist."""

    @abc.abstractmethod
    def create_ledger(self, schema: TableSchema, version_row_query: str) -> None:
        """Create the ledger from `version_row_query` if it does not exist, no later than the next commit."""

    @abc.abstractmethod
    def get_origins(self, export: Export) -> tuple[str, ...]:
        """Return the identifiers of the location of `export`. Exports that share an identifier are the same."""

    @abc.abstractmethod
    def list_shards(self, export: Export, metadata_cache: dict[str, str]) -> list[Shard]:
        """Return the shards of `export`.

        `metadata_cache` holds the file metadata of earlier listings. It is updated in place, and the caller stores it.
        """

    @abc.abstractmethod
    def build_shard_query(self, shards: Sequence[Shard], columns: Mapping[str, SqlType]) -> str:
        """Return a SELECT of `shards`: `columns` under their flattened names, then `_date` and `_export_type`."""

    @abc.abstractmethod
    def get_external_table_state(self, external_table: Outside) -> ExternalTableState:
        """Return the version of `external_table` and a query of its declared columns."""

    @abc.abstractmethod
    def stage_query(self, query: str, size_estimate: SizeEstimate | None = None) -> str:
        """Materialize `query` until `end_batch`, and return a table expression that reads the result.

        Execution may be deferred until the next fetch or commit. A scan of the export passes `size_estimate`.
        """

    @abc.abstractmethod
    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        """Return the result of `query`, which must be small, as tuples."""

    @abc.abstractmethod
    def fetch_arrow(self, query: str) -> pa.Table:
        """Return the result of `query`, of any size, as an Arrow table."""

    @abc.abstractmethod
    def execute(self, statement: str) -> None:
        """Execute a user-supplied `statement` outside any transaction."""

    @abc.abstractmethod
    def commit(self, commit: Commit) -> dict[str, RowCounts]:
        """Apply `commit` atomically, and return the row counts of each table that it wrote.

        Raises:
            ConcurrentRunError: If `commit.version_check` fails.
            AssertionFailedError: If the query of a `BlockingAssertion` returns a row.
        """

    @abc.abstractmethod
    def end_batch(self) -> None:
        """Drop the staged results."""

    @abc.abstractmethod
    def overwrite_free_space(self) -> None:
        """Overwrite the storage that dropped rows occupied, where the engine exposes it."""


class Warehouse(abc.ABC):
    """The destination of published tables. It is an immutable value that holds no connection between calls."""

    dialect: Dialect

    @abc.abstractmethod
    def quote_table(self, name: str) -> str:
        """Return the qualified, quoted SQL name of the table `name`, without connecting."""

    @abc.abstractmethod
    def connect(self, *, write: bool) -> AbstractContextManager[Engine]:
        """Open a connection. If `write` is False, nothing is created or changed."""
