"""Execution of query jobs, with retries and enforcement of `max_bytes_billed` across all jobs of a call.

BigQuery does not document whether a job's `maximum_bytes_billed` applies to a whole script or to each statement. So a
script gets half of the remaining budget as its limit, and an ASSERT stops it before the next statement once it has
billed more than the other half. Under either interpretation the total stays within the budget.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from google.api_core.exceptions import Conflict, Forbidden, GoogleAPICallError, NotFound
from google.api_core.retry import Retry
from google.cloud import bigquery
from google.cloud.bigquery.table import RowIterator

from ga4sdk.engines.bigquery.catalog import REQUEST_TIMEOUT
from ga4sdk.engines.bigquery.errors import BUDGET_EXCEEDED_MARKER, TransientJobError, create_error, translate_errors
from ga4sdk.errors import BudgetError, WarehouseError
from ga4sdk.option_names import format_option

MAX_SCRIPT_LENGTH = 1_000_000
_MAX_ATTEMPTS = 7


class UnbilledStatement(str):
    """A statement that bills no bytes, and so needs no budget check."""


def run_with_retry[T](attempt: Callable[[], T]) -> T:
    """Call `attempt`, and again after each `TransientJobError`, with exponential backoff and jitter.

    The limit is a number of attempts, not a timeout, so that a job that fails after a long run is retried too. The
    delays total 90 seconds on average; BigQuery limits a table's updates per 10 seconds.
    """
    attempt_numbers = itertools.count(1)

    def should_retry(error: Exception) -> bool:
        return isinstance(error, TransientJobError) and next(attempt_numbers) < _MAX_ATTEMPTS

    return Retry(should_retry, initial=4, maximum=60, multiplier=2, timeout=None)(attempt)()


class JobRunner:
    """Runs query jobs and totals their billed bytes. A job name has the form `project.job_id`."""

    def __init__(
        self, client: bigquery.Client, labels: Mapping[str, str] | None = None, max_bytes_billed: int | None = None
    ) -> None:
        self._client = client
        self._labels = {"ga4sdk": "job", **(labels or {})}
        self.max_bytes_billed = max_bytes_billed
        self.bytes_billed = 0

    def generate_job_name(self) -> str:
        return f"{self._client.project}.ga4sdk_{uuid.uuid4().hex}"

    def run_script(self, statements: Sequence[str], location: str | None, job_name: str | None = None) -> RowIterator:
        """Run `statements` as one job and return its last result.

        A failed job is not retried here, because only the caller knows whether the statements are idempotent.

        Raises:
            BudgetError: The script could exceed `max_bytes_billed`.
            WarehouseError: The script is too long, or the job failed.
        """
        script, byte_limit = self._build_script(statements)
        if len(script) > MAX_SCRIPT_LENGTH:
            raise WarehouseError(
                f"A batch needs {len(script):,} characters of SQL, but the limit on BigQuery is {MAX_SCRIPT_LENGTH:,}."
                f" Pass {format_option('max_days')} to read fewer dates per run, or publish fewer tables or properties"
                " together."
            )
        config = bigquery.QueryJobConfig(labels=self._labels)
        if byte_limit:
            config.maximum_bytes_billed = byte_limit
        try:
            with translate_errors():
                job = self._start_job(script, config, location, job_name or self.generate_job_name())
                return self._wait_for_result(job)
        except BudgetError as error:
            raise self._create_budget_error(str(error)) from None

    def fetch_rows(
        self, statements: Sequence[str], location: str | None, job_name: str | None = None
    ) -> list[tuple[Any, ...]]:
        """Run `statements` like `run_script`, and download the last result."""
        rows = self.run_script(statements, location, job_name)
        with translate_errors():
            return [tuple(row) for row in rows]

    def estimate_bytes(self, query: str, location: str | None) -> int:
        """Return the bytes that `query` would process, from an unbilled dry run."""
        config = bigquery.QueryJobConfig(dry_run=True, use_query_cache=False)
        with translate_errors():
            return self._start_job(query, config, location, self.generate_job_name()).total_bytes_processed or 0

    def is_running(self, job_name: str, location: str | None) -> bool | None:
        """Return whether the job is pending or running, or None if access is denied because another account owns it."""
        with translate_errors():
            try:
                return bool(self._get_job(job_name, location).state != "DONE")
            except NotFound:
                return False
            except Forbidden:
                return None

    def _build_script(self, statements: Sequence[str]) -> tuple[str, int | None]:
        """Return the script for `statements`, with budget checks, and the job's `maximum_bytes_billed`."""
        if self.max_bytes_billed is None:
            return ";\n".join(statements), None
        remaining_bytes = max(self.max_bytes_billed - self.bytes_billed, 1)  # A limit of 0 means no limit.
        billed_statement_count = sum(not isinstance(statement, UnbilledStatement) for statement in statements)
        if billed_statement_count < 2:
            return ";\n".join(statements), remaining_bytes
        threshold = remaining_bytes // 2
        return ";\n".join(_insert_budget_checks(statements, threshold)), remaining_bytes - threshold

    def _start_job(
        self, script: str, config: bigquery.QueryJobConfig, location: str | None, job_name: str
    ) -> bigquery.QueryJob:
        job_id = job_name.rpartition(".")[2]
        try:
            return self._client.query(
                script, config, job_id, location=location, timeout=REQUEST_TIMEOUT, job_retry=None
            )
        except Conflict:  # The response was lost and the client retried the request, so the job already exists.
            return self._get_job(job_name, location)

    def _get_job(self, job_name: str, location: str | None) -> bigquery.QueryJob:
        project, job_id = job_name.rsplit(".", 1)
        job = self._client.get_job(job_id, project, location)
        assert isinstance(job, bigquery.QueryJob)
        return job

    def _wait_for_result(self, job: bigquery.QueryJob) -> RowIterator:
        try:
            return job.result(job_retry=None)
        except KeyboardInterrupt:
            job.cancel(timeout=10, retry=None)
            raise
        except GoogleAPICallError:
            # The error can come from the results request, before the billed bytes were loaded. `done` reloads the job.
            if job.done() and job.error_result:
                raise create_error(job.error_result.get("reason", ""), job.error_result.get("message", "")) from None
            raise
        finally:
            self.bytes_billed += job.total_bytes_billed or 0

    def _create_budget_error(self, api_message: str) -> BudgetError:
        message = (
            f"Continuing could exceed max_bytes_billed ({self.max_bytes_billed or 0:,} bytes); {self.bytes_billed:,}"
            " bytes are billed so far. Committed batches are kept. Run again to resume, increase max_bytes_billed, or"
            f" pass {format_option('max_days')} to read fewer dates per run."
        )
        if BUDGET_EXCEEDED_MARKER not in api_message:
            message += f" BigQuery error: {api_message}"
        return BudgetError(message)


def _insert_budget_checks(statements: Sequence[str], max_bytes: int) -> Iterator[str]:
    """Yield `statements`, with an ASSERT on `max_bytes` before each billed statement except the first."""
    has_billed = False
    for statement in statements:
        if not isinstance(statement, UnbilledStatement):
            if has_billed:
                yield f"ASSERT @@script.bytes_billed <= {max_bytes} AS '{BUDGET_EXCEEDED_MARKER}'"
            has_billed = True
        yield statement
