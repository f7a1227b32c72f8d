"""The commit protocol on BigQuery: each `Commit` is applied exactly once or not at all.

Concurrency control is optimistic. The ledger has one version row (`kind = 'head'`), which a run reads with the rest of
the ledger. Every update of that row is a compare-and-swap: `UPDATE ... WHERE` the version and the lock holder are the
expected ones, then `ASSERT @@row_count = 1`. `Committer.commit` sends one script, as one job:

1. Create the pending staging tables, and the ledger if it is new.
2. If the commit has DDL, acquire the DDL lock by writing the job's name to the version row. DDL cannot be rolled back,
   so a stale run must fail before it runs any. Runs that read the ledger earlier now fail their compare-and-swap, and
   runs that read it later raise `ConcurrentRunError` while the job is running. The lock is held only until the job
   ends, so a crash cannot leave it held.
3. Run the DDL, which is idempotent.
4. In one transaction: increment the version, then run the deletes, inserts and blocking assertions in order. The
   ledger entries are among those writes, so they always match the data. `COMMIT TRANSACTION` is the commit point.
5. Drop the tables that the ledger no longer references. If there are any, the job keeps the DDL lock until it ends.
6. Select the row counts.

A job can report a failure after its commit point, or run twice. After any failure, `Committer._recover` reads the
version row, whose state is unique to each commit, to find out what happened:

- Another writer changed the row: raise `ConcurrentRunError`.
- This commit incremented the version: it succeeded, so repeat the drops and recount the inserted rows.
- Otherwise nothing was committed: raise `AssertionFailedError` with sample rows if a blocking assertion failed, retry
  the script after a transient error, and re-raise any other error.
"""

import contextlib
import datetime as dt
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import attrs

from ga4sdk.engines.bigquery.catalog import Catalog, DestinationDataset
from ga4sdk.engines.bigquery.ddl import SchemaEditor, render_table_clauses
from ga4sdk.engines.bigquery.errors import CONCURRENT_RUN_MESSAGE, BigQueryApiError
from ga4sdk.engines.bigquery.jobs import JobRunner, UnbilledStatement, run_with_retry
from ga4sdk.engines.interface import (
    LEDGER_TABLE,
    VERSION_ROW_DATE,
    AlterTable,
    BlockingAssertion,
    Commit,
    RowCounts,
    TableSchema,
    TableWrite,
    VersionCheck,
)
from ga4sdk.errors import AssertionFailedError, ConcurrentRunError, WarehouseError
from ga4sdk.sql.dialects import BIGQUERY

DDL_LOCK_TIMEOUT = dt.timedelta(minutes=15)
"""How long a DDL lock counts as held if its job belongs to another account, so that its status cannot be read."""

# Stored in the ledger: the version row's kind, and the key of the DDL lock's holder in its JSON state.
_VERSION_ROW_KIND = "head"
_LOCK_HOLDER_KEY = "job"

_ASSERTION_MARKER = "ga4sdk: assertion failed at step "
_BEGIN_TRANSACTION = UnbilledStatement("BEGIN TRANSACTION")


@attrs.frozen
class LedgerVersionRow:
    """The ledger's version row. The defaults represent a ledger that does not exist yet."""

    version: int = 0
    state: Mapping[str, Any] = attrs.field(factory=dict)

    @classmethod
    def from_ledger_rows(cls, rows: Iterable[Mapping[str, Any]]) -> Self:
        for row in rows:
            if row["kind"] == _VERSION_ROW_KIND:
                return cls(row["version"], json.loads(row["state"]))
        return cls()

    @classmethod
    def from_version_check(cls, version_check: VersionCheck, version: int, lock_holder: str) -> Self:
        """Return the row that the commit with `version_check` writes. An empty `lock_holder` releases the DDL lock."""
        state = json.loads(version_check.state)
        if lock_holder:
            state[_LOCK_HOLDER_KEY] = lock_holder
        return cls(version, state)

    @property
    def lock_holder(self) -> str:
        """The name of the job that acquired the DDL lock, or an empty string."""
        return str(self.state.get(_LOCK_HOLDER_KEY, ""))

    def is_written_by(self, version_check: VersionCheck) -> bool:
        """Return whether any attempt of the commit with `version_check` wrote this row."""
        return self == self.from_version_check(version_check, self.version, self.lock_holder)

    def has_same_version_and_lock(self, other: LedgerVersionRow) -> bool:
        return (self.version, self.lock_holder) == (other.version, other.lock_holder)

    def build_compare_and_swap(self, ledger_table: str, new_row: LedgerVersionRow) -> list[str]:
        """Return statements that write `new_row`, and fail unless the stored version and lock holder are this row's."""
        state = BIGQUERY.quote_string(json.dumps(new_row.state))
        update = (
            f"UPDATE {ledger_table} SET version = {new_row.version}, state = {state}"
            f" WHERE date = DATE '{VERSION_ROW_DATE}' AND kind = '{_VERSION_ROW_KIND}' AND version = {self.version}"
            f" AND COALESCE(JSON_VALUE(state, '$.{_LOCK_HOLDER_KEY}'), '') = {BIGQUERY.quote_string(self.lock_holder)}"
        )
        return [update, UnbilledStatement(f"ASSERT @@row_count = 1 AS {BIGQUERY.quote_string(CONCURRENT_RUN_MESSAGE)}")]


class TransactionScript:
    """Renders a commit's writes and blocking assertions as the statements of one transaction.

    A step is one write, or a group of consecutive assertions. A group shares one ASSERT statement, so that its table is
    billed once.
    """

    def __init__(self, operations: Sequence[TableWrite | BlockingAssertion], quote_table: Callable[[str], str]) -> None:
        self._quote_table = quote_table
        self._steps: list[TableWrite | list[BlockingAssertion]] = []
        for operation in operations:
            if isinstance(operation, TableWrite):
                self._steps.append(operation)
            elif self._steps and isinstance(self._steps[-1], list):
                self._steps[-1].append(operation)
            else:
                self._steps.append([operation])
        writes = [step for step in self._steps if isinstance(step, TableWrite) and step.table != LEDGER_TABLE]
        self._insert_queries = {write.table: write.insert_query for write in writes if write.insert_query}
        counter_keys = [(table, "inserted") for table in self._insert_queries]
        counter_keys += [(write.table, "deleted") for write in writes if write.delete_predicate]
        self._counters = {key: f"_ga4sdk_rows_{index}" for index, key in enumerate(counter_keys)}

    @property
    def has_counters(self) -> bool:
        return bool(self._counters)

    def build_statements(
        self, setup: Sequence[str], compare_and_swap: Sequence[str], cleanup: Sequence[str]
    ) -> list[str]:
        """Return the script: `setup`, the transaction that starts with `compare_and_swap`, and `cleanup`.

        Its result is one row with the row count of each INSERT and DELETE. Reading the counts from the child jobs
        would need another IAM role.
        """
        statements = [*setup, _BEGIN_TRANSACTION, *compare_and_swap]
        for index, step in enumerate(self._steps):
            if isinstance(step, TableWrite):
                statements += self._render_counted_write(step)
            else:
                statements.append(_render_assertions(index, step))
        statements += [UnbilledStatement("COMMIT TRANSACTION"), *cleanup]
        if counters := ", ".join(self._counters.values()):
            statements.insert(0, UnbilledStatement(f"DECLARE {counters} INT64"))
            statements.append(UnbilledStatement(f"SELECT {counters}"))
        return statements

    def build_recount_query(self) -> str:
        """Return a query that replaces the lost result of a committed script. Deleted rows cannot be recounted."""
        counts = [f"(SELECT COUNT(*) FROM ({query}))" for query in self._insert_queries.values()]
        return f"SELECT {', '.join([*counts, 'NULL'])}"

    def parse_row_counts(self, result: Sequence[int]) -> dict[str, RowCounts]:
        """Return each table's counts from the `result` of the script or the recount query. A missing count is None."""
        counts: dict[str, dict[str, int | None]] = defaultdict(dict)
        for (table, field), count in itertools.zip_longest(self._counters, result[: len(self._counters)]):
            counts[table][field] = count
        return {table: RowCounts(**fields) for table, fields in counts.items()}

    def find_failed_assertions(self, api_message: str) -> tuple[list[BlockingAssertion], list[str]] | None:
        """Return the group of assertions that `api_message` reports and a sampling script, or None for other errors.

        The script repeats the preceding writes, selects each failing assertion's index with up to 3 of its rows, and
        rolls back. Sampling only after a failure means that a successful run is not billed for whole rows.
        """
        match = re.search(rf"{_ASSERTION_MARKER}(\d+)", api_message)
        if not match:
            return None
        step_index = int(match[1])
        assertions = self._steps[step_index]
        if not isinstance(assertions, list):
            return None
        statements: list[str] = [_BEGIN_TRANSACTION]
        for step in self._steps[:step_index]:
            if isinstance(step, TableWrite):
                statements += self._render_write(step).values()
        sample_query = " UNION ALL ".join(
            f"(SELECT {index}, TO_JSON_STRING(_row) FROM ({assertion.query}) AS _row LIMIT 3)"
            for index, assertion in enumerate(assertions)
        )
        return assertions, [*statements, sample_query, UnbilledStatement("ROLLBACK TRANSACTION")]

    def _render_counted_write(self, write: TableWrite) -> list[str]:
        statements: list[str] = []
        for field, statement in self._render_write(write).items():
            statements.append(statement)
            if counter := self._counters.get((write.table, field)):
                statements.append(UnbilledStatement(f"SET {counter} = @@row_count"))
        return statements

    def _render_write(self, write: TableWrite) -> dict[str, str]:
        """Return the statements of `write`, by the field of `RowCounts` that each one sets."""
        table, statements = self._quote_table(write.table), {}
        if write.delete_predicate:
            statements["deleted"] = f"DELETE FROM {table} WHERE {write.delete_predicate}"
        if write.insert_query:
            columns = BIGQUERY.quote_identifiers(write.columns)
            statements["inserted"] = f"INSERT INTO {table} ({columns}) {write.insert_query}"
        return statements


def _render_assertions(step_index: int, assertions: Sequence[BlockingAssertion]) -> str:
    condition = " AND ".join(f"NOT EXISTS ({assertion.query})" for assertion in assertions)
    return f"ASSERT {condition} AS '{_ASSERTION_MARKER}{step_index}'"


class Committer:
    """Reads the ledger and applies commits, following the protocol in the module's docstring."""

    def __init__(self, catalog: Catalog, jobs: JobRunner, destination: DestinationDataset) -> None:
        self._catalog, self._jobs, self._destination = catalog, jobs, destination
        self._schema_editor = SchemaEditor(catalog, destination)
        self._ledger_table = destination.quote_table(LEDGER_TABLE)
        self._version_row = LedgerVersionRow()
        self._pending_ledger_ddl: list[str] = []

    def read_ledger(self, *, write: bool) -> list[dict[str, Any]]:
        """Return the ledger's rows, and keep its version row for the next compare-and-swap.

        Raises:
            ConcurrentRunError: `write` is true and another job holds the DDL lock.
        """
        rows, modified_at = self._read_ledger_snapshot()
        self._version_row = LedgerVersionRow.from_ledger_rows(rows)
        if write and modified_at and self._is_ddl_lock_held(modified_at):
            raise ConcurrentRunError(CONCURRENT_RUN_MESSAGE)
        return rows

    def create_ledger(self, schema: TableSchema, version_row_query: str) -> None:
        """Create the ledger in the next commit's script.

        The ledger is partitioned by date, so that a commit is billed only for the entries of the dates that it changes.
        """
        clauses = render_table_clauses(attrs.evolve(schema, is_partitioned=True))
        statement = f"CREATE TABLE IF NOT EXISTS {self._ledger_table}{clauses} AS {version_row_query}"
        self._pending_ledger_ddl = [UnbilledStatement(statement)]

    def commit(self, commit: Commit, staging_statements: Sequence[str]) -> dict[str, RowCounts]:
        """Run `staging_statements` and apply `commit` in one job. Return the row counts by table."""
        deferred_updates = []
        for operation in commit.ddl_operations:
            if isinstance(operation, AlterTable) and not self._schema_editor.update_metadata(operation):
                deferred_updates.append(operation)
        transaction = TransactionScript(commit.operations, self._destination.quote_table)
        counts = run_with_retry(lambda: self._attempt_commit(commit, transaction, staging_statements))
        self._pending_ledger_ddl = []
        for operation in deferred_updates:
            self._schema_editor.update_metadata(operation)
        return transaction.parse_row_counts(counts)

    def _is_ddl_lock_held(self, ledger_modified_at: dt.datetime) -> bool:
        if not self._version_row.lock_holder:
            return False
        is_running = self._jobs.is_running(self._version_row.lock_holder, self._destination.location)
        if is_running is None:
            return dt.datetime.now(dt.UTC) - ledger_modified_at < DDL_LOCK_TIMEOUT
        return is_running

    def _read_ledger_snapshot(self) -> tuple[list[dict[str, Any]], dt.datetime | None]:
        """Return the ledger's rows and modification time. The read is paged, so it restarts if a commit overlaps it."""
        name = self._destination.qualify_table(LEDGER_TABLE)
        table = self._catalog.find_table(name) if self._destination.exists else None
        while table:
            rows = self._catalog.read_rows(table)
            table_after_read = self._catalog.find_table(name)
            if table_after_read and table_after_read.modified == table.modified:
                return rows, table.modified
            table = table_after_read
        return [], None

    def _read_version_row(self) -> LedgerVersionRow:
        rows, _ = self._read_ledger_snapshot()
        return LedgerVersionRow.from_ledger_rows(rows)

    def _attempt_commit(
        self, commit: Commit, transaction: TransactionScript, staging_statements: Sequence[str]
    ) -> Sequence[int]:
        """Run the commit's script once, and return its row of counts."""
        job_name, check = self._jobs.generate_job_name(), commit.version_check
        ddl_statements, drop_statements = self._schema_editor.build_statements(commit.ddl_operations)
        cleanup = [UnbilledStatement(statement) for statement in drop_statements]
        setup = [*staging_statements, *self._pending_ledger_ddl]
        expected_row = self._version_row
        if commit.ddl_operations:
            expected_row = LedgerVersionRow.from_version_check(check, check.version, job_name)
            setup += self._version_row.build_compare_and_swap(self._ledger_table, expected_row)
            setup += map(UnbilledStatement, ddl_statements)
        committed_row = LedgerVersionRow.from_version_check(check, check.version + 1, job_name if cleanup else "")
        compare_and_swap = expected_row.build_compare_and_swap(self._ledger_table, committed_row)
        statements = transaction.build_statements(setup, compare_and_swap, cleanup)
        try:
            result = self._jobs.fetch_rows(statements, self._destination.location, job_name)
        except WarehouseError as error:
            return self._recover(error, check, transaction, cleanup)
        self._version_row = committed_row
        return result[0] if transaction.has_counters else ()

    def _recover(
        self, error: WarehouseError, check: VersionCheck, transaction: TransactionScript, cleanup: Sequence[str]
    ) -> Sequence[int]:
        """Return the row of counts if the job committed despite `error`. Otherwise raise the appropriate error."""
        stored_row = self._read_version_row()
        if not stored_row.is_written_by(check) and not stored_row.has_same_version_and_lock(self._version_row):
            raise ConcurrentRunError(CONCURRENT_RUN_MESSAGE) from error
        self._version_row = stored_row
        if stored_row.version > check.version:
            self._retry_cleanup(check, cleanup)
            rows = self._try_fetch_rows([transaction.build_recount_query()]) if transaction.has_counters else []
            return rows[0] if rows else ()
        if isinstance(error, BigQueryApiError) and (failure := transaction.find_failed_assertions(error.api_message)):
            raise AssertionFailedError(self._format_assertion_failure(*failure)) from None
        raise error

    def _retry_cleanup(self, check: VersionCheck, cleanup: Sequence[str]) -> None:
        """Run the DROP statements in `cleanup` in a new job, which first acquires the DDL lock."""
        if not cleanup:
            return
        job_name = self._jobs.generate_job_name()
        locked_row = LedgerVersionRow.from_version_check(check, self._version_row.version, job_name)
        acquire_lock = self._version_row.build_compare_and_swap(self._ledger_table, locked_row)
        self._try_fetch_rows([*acquire_lock, *cleanup], job_name)
        stored_row = self._read_version_row()
        if stored_row.is_written_by(check):
            self._version_row = stored_row

    def _format_assertion_failure(self, assertions: Sequence[BlockingAssertion], sampling_script: Sequence[str]) -> str:
        """Return the first failed assertion's message with sample rows, or all the messages if sampling fails."""
        if samples := self._try_fetch_rows(sampling_script):
            first_index: int = min(index for index, _ in samples)
            return assertions[first_index].format_failure([row for index, row in samples if index == first_index])
        return " Or: ".join(assertion.message for assertion in assertions) + " The batch was not committed."

    def _try_fetch_rows(self, statements: Sequence[str], job_name: str | None = None) -> list[tuple[Any, ...]]:
        """Run best-effort `statements`, whose failure must not replace the commit's outcome. Return [] on failure."""
        with contextlib.suppress(WarehouseError):
            return self._jobs.fetch_rows(statements, self._destination.location, job_name)
        return []
