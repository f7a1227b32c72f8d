"""The public `BigQuery` warehouse, and the validation of its settings.

Google's client library is slow to import, so it is not loaded until `BigQuery.connect` is called.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

import attrs
lazy from google.cloud.bigquery import Client

from ga4sdk.engines.interface import Engine, Warehouse
from ga4sdk.errors import CheckedKeywords, DefinitionError
from ga4sdk.export.sources import normalize_dataset_name
from ga4sdk.sql.dialects import BIGQUERY
lazy from ga4sdk.engines.bigquery import catalog
lazy from ga4sdk.engines.bigquery.engine import BigQueryEngine
lazy from ga4sdk.engines.bigquery.jobs import JobRunner

_MAX_INT64 = 2**63 - 1


def _parse_byte_count(value: int | float | str | None) -> int | None:
    if value is None:
        return None
    match = re.fullmatch(r"(\d{1,19}(?:\.\d+)?) *(?:([kmgtp])(i?))?b?", str(value).strip().lower())
    if not match or not Decimal(match[1]):
        raise DefinitionError(
            "BigQuery.max_bytes_billed must be a positive size such as '50 GB' or '1.5 TiB', or None for no limit,"
            f" got {value!r}."
        )
    number, unit_prefix, is_binary = match.groups()
    exponent = "kmgtp".index(unit_prefix) + 1 if unit_prefix else 0
    multiplier: int = (1024 if is_binary else 1000) ** exponent
    return min(max(int(Decimal(number) * multiplier), 1), _MAX_INT64)


def _is_valid_label(key: object, value: object) -> bool:
    label = f"{key}={value}"
    return bool(re.fullmatch(r"[^\W\d_][\w-]{0,62}=[\w-]{0,63}", label)) and label == label.lower()


def _normalize_job_labels(labels: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(labels, Mapping) or not all(_is_valid_label(key, value) for key, value in labels.items()):
        raise DefinitionError(
            "BigQuery.job_labels must be a dict whose keys and values have at most 63 lower-case letters, digits, _"
            f" and -, and whose keys start with a letter, got {labels!r}."
        )
    return {key: str(value) for key, value in labels.items()}


def _normalize_location(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]+", str(value).strip()):
        raise DefinitionError(f"BigQuery.location must be a location such as 'EU' or 'europe-west2', got {value!r}.")
    return value and value.strip()


def _validate_client(_instance: object, _attribute: object, client: Client | None) -> None:
    if client is not None and not hasattr(client, "list_rows"):
        raise DefinitionError(
            f"BigQuery.client must be a google.cloud.bigquery.Client or None, got a {type(client).__name__}."
        )


@attrs.frozen
class BigQuery(Warehouse, CheckedKeywords):
    """A warehouse that stores tables in a BigQuery dataset. Creating one makes no request.

    Attributes:
        dataset: The destination, as `project.dataset`. The first `publish` creates it.
        client: A `google.cloud.bigquery.Client`, whose project is billed. By default, a client is created for the
            dataset's project with Application Default Credentials.
        max_bytes_billed: The limit on the total bytes billed by one call, as a number or a string such as `"50 GB"`.
            None disables the limit.
        location: The location in which to create the dataset. Defaults to the export's location.
        job_labels: Labels to add to every job, in addition to the label `ga4sdk`.

    Raises:
        DefinitionError: A setting is unknown or has an invalid value.

    Examples:
        >>> warehouse = ga4.BigQuery("acme.ga4", max_bytes_billed="20 GB", job_labels={"team": "analytics"})
        >>> warehouse.max_bytes_billed
        20000000000
    """

    dataset: str = attrs.field(converter=normalize_dataset_name)
    # The annotation is quoted because attrs evaluates annotations, which would trigger the lazy import.
    client: "Client | None" = attrs.field(default=None, validator=_validate_client, repr=False)  # noqa: UP037
    max_bytes_billed: int | None = attrs.field(default=50 * 10**9, converter=_parse_byte_count, kw_only=True)
    location: str | None = attrs.field(default=None, converter=_normalize_location, kw_only=True)
    job_labels: Mapping[str, str] = attrs.field(factory=dict, converter=_normalize_job_labels, kw_only=True, hash=False)
    dialect = BIGQUERY

    def quote_table(self, name: str) -> str:
        """Return the qualified and quoted SQL name of the table `name`, without connecting."""
        project = f"{self.client.project}." if self.client and "." not in self.dataset else ""
        return BIGQUERY.quote_identifier(f"{project}{self.dataset}.{name}")

    @contextlib.contextmanager
    def connect(self, *, write: bool) -> Iterator[Engine]:
        """Open an engine for the dataset. A default client is closed on exit; a client that was passed stays open.

        Args:
            write: Whether the caller will write. If false, nothing is created or changed.

        Yields:
            The engine, with a new budget of `max_bytes_billed`.

        Raises:
            WarehouseError: The credentials are missing or invalid, or the dataset is not in `location`.
        """
        with contextlib.ExitStack() as stack:
            client = self.client or stack.enter_context(catalog.create_default_client(self.dataset))
            client_catalog = catalog.Catalog(client)
            destination = catalog.DestinationDataset(client_catalog, self.dataset, self.location)
            jobs = JobRunner(client, self.job_labels, self.max_bytes_billed)
            yield BigQueryEngine(client_catalog, jobs, destination, write=write)
