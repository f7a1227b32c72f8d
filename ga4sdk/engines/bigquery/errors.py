"""Translation of the Google client's exceptions into ga4sdk errors that state the cause and the fix."""

import contextlib
from collections.abc import Iterator

from google.api_core.exceptions import GoogleAPIError, RetryError
from google.auth.exceptions import GoogleAuthError, TransportError
from requests import RequestException

from ga4sdk.errors import BudgetError, ConcurrentRunError, Ga4Error, WarehouseError
from ga4sdk.option_names import format_option

# These two are the descriptions of ASSERT statements. `create_error` recognizes them in a failed job's message.
BUDGET_EXCEEDED_MARKER = "ga4sdk: over budget"
CONCURRENT_RUN_MESSAGE = (
    "Another run is publishing to this dataset, or committed first. This batch was not written; run again."
)

SANDBOX_MESSAGE = (
    "A project without billing is a BigQuery sandbox, which rejects INSERT and DELETE and deletes data after 60 days."
    " Enable billing, or publish to ga4.DuckDB(path), which does not need billing."
)
_CREDENTIALS_MESSAGE = (
    "Google credentials are missing or invalid. Run `gcloud auth application-default login`, set"
    " GOOGLE_APPLICATION_CREDENTIALS to a service account's key file, or pass client=bigquery.Client(...)."
)
_MESSAGES_BY_REASON = frozendict(
    accessDenied=(
        "A permission is missing. The account needs roles/bigquery.jobUser on the billing project,"
        " roles/bigquery.dataViewer on the export, and roles/bigquery.dataEditor on the destination dataset"
        " (or on its project, to create the dataset)."
    ),
    billingNotEnabled=SANDBOX_MESSAGE,
    authError=_CREDENTIALS_MESSAGE,
    notFound="A table or dataset does not exist, or is in another location. If it was just replaced, run again.",
    quotaExceeded="A BigQuery quota is exceeded. Committed batches are kept; run again after the quota resets.",
)
_DEFAULT_MESSAGE = "BigQuery rejected a request. The dataset keeps its last committed state."
_TRANSIENT_REASONS = frozenset(
    {
        "backendError",
        "internalError",
        "rateLimitExceeded",
        "jobBackendError",
        "jobInternalError",
        "jobRateLimitExceeded",
    }
)


class BigQueryApiError(WarehouseError):
    """BigQuery rejected a request, or a job failed.

    Attributes:
        reason: BigQuery's error code, such as `"accessDenied"`.
        api_message: BigQuery's original error message.
    """

    def __init__(self, message: str, reason: str = "", api_message: str = "") -> None:
        super().__init__(message)
        self.reason, self.api_message = reason, api_message


class TransientJobError(BigQueryApiError):
    """A job ended with a backend error or a rate limit, so the same SQL can succeed on a retry."""


def create_error(reason: str, api_message: str) -> Ga4Error:
    """Return the ga4sdk error for BigQuery's error code `reason` and its message `api_message`."""
    if reason == "bytesBilledLimitExceeded" or BUDGET_EXCEEDED_MARKER in api_message:
        return BudgetError(api_message)
    if "concurrent update" in api_message or CONCURRENT_RUN_MESSAGE in api_message:
        return ConcurrentRunError(CONCURRENT_RUN_MESSAGE)
    if reason in _TRANSIENT_REASONS:
        message = f"BigQuery reported a transient error. Run again later. BigQuery error: {api_message}"
        return TransientJobError(message, reason, api_message)
    if reason == "resourcesExceeded":
        message = (
            f"A statement exceeded BigQuery's resource limits. Pass {format_option('max_days')} to read fewer dates"
            " per run."
        )
    else:
        message = _MESSAGES_BY_REASON.get(reason, _DEFAULT_MESSAGE)
    return BigQueryApiError(f"{message} BigQuery error: {api_message}", reason, api_message)


@contextlib.contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise the network, authentication and API exceptions of the block as ga4sdk errors."""
    try:
        yield
    except (RetryError, RequestException, TransportError) as error:
        raise WarehouseError(f"BigQuery is unreachable. Run again later; a rerun is always safe. {error}") from error
    except GoogleAuthError as error:
        raise WarehouseError(f"{_CREDENTIALS_MESSAGE} Authentication error: {error}") from error
    except GoogleAPIError as error:
        details: dict[str, str] = next(iter(getattr(error, "errors", ())), {})
        reason = "authError" if getattr(error, "code", None) == 401 else details.get("reason", "")
        raise create_error(reason, details.get("message", str(error))) from error
