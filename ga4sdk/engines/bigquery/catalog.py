"""BigQuery's unbilled REST calls (metadata and table reads), and the destination dataset."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.api_core.exceptions import NotFound
from google.cloud import bigquery
lazy import pyarrow as pa

from ga4sdk.engines.bigquery.errors import SANDBOX_MESSAGE, translate_errors
from ga4sdk.errors import DefinitionError, RefusedError, WarehouseError
from ga4sdk.sql.dialects import BIGQUERY

REQUEST_TIMEOUT = 300.0
"""The timeout of one HTTP request, in seconds. The client has no default timeout, and retries after one."""
_THREAD_COUNT = 8  # The client's connection pool holds 10 connections.
_MILLISECONDS_PER_DAY = 86_400_000
_SANDBOX_EXPIRATION_DAYS = 60


def create_default_client(dataset: str) -> bigquery.Client:
    """Create a client for the project of `dataset`, with Application Default Credentials."""
    try:
        with translate_errors():
            return bigquery.Client(project=dataset.rpartition(".")[0] or None)
    except OSError:
        raise DefinitionError(
            f"Dataset {dataset!r} has no project, and the credentials have no default project."
            f" Use the form 'project.{dataset}'."
        ) from None


class Catalog:
    """A wrapper of the client's unbilled calls. Dataset and table names are fully qualified unless stated otherwise."""

    def __init__(self, client: bigquery.Client) -> None:
        self._client = client

    def qualify_dataset(self, dataset: str) -> str:
        """Return `dataset` as `project.dataset`. The default project is the client's."""
        return dataset if "." in dataset else f"{self._client.project}.{dataset}"

    def find_dataset(self, name: str) -> bigquery.Dataset | None:
        with translate_errors(), contextlib.suppress(NotFound):
            return self._client.get_dataset(_parse_dataset_name(name), timeout=REQUEST_TIMEOUT)
        return None

    def create_dataset(self, name: str, location: str | None) -> bigquery.Dataset:
        dataset = bigquery.Dataset(_parse_dataset_name(name))
        dataset.location = location
        with translate_errors():
            return self._client.create_dataset(dataset, exists_ok=True, timeout=REQUEST_TIMEOUT)

    def drop_empty_dataset(self, name: str) -> None:
        with translate_errors():
            self._client.delete_dataset(_parse_dataset_name(name), not_found_ok=True, timeout=REQUEST_TIMEOUT)

    def list_table_names(self, dataset: str) -> list[str]:
        """Return the unqualified names of the tables and views in `dataset`."""
        with translate_errors():
            tables = self._client.list_tables(_parse_dataset_name(dataset), page_size=1000, timeout=REQUEST_TIMEOUT)
            return [table.table_id for table in tables]

    def find_table(self, name: str) -> bigquery.Table | None:
        with translate_errors(), contextlib.suppress(NotFound):
            return self._client.get_table(_parse_table_name(name), timeout=REQUEST_TIMEOUT)
        return None

    def find_tables(self, dataset: str, names: Iterable[str]) -> dict[str, bigquery.Table]:
        """Return the metadata of the tables in `names` that exist in `dataset`, by unqualified name."""
        tables = _map_concurrently(self.find_table, [f"{dataset}.{name}" for name in names])
        return {table.table_id: table for table in tables if table}

    def update_table(self, table: bigquery.Table, properties: Sequence[str]) -> None:
        with translate_errors():
            self._client.update_table(table, properties, timeout=REQUEST_TIMEOUT)

    def drop_tables(self, names: Sequence[str]) -> None:
        def drop_table(name: str) -> None:
            self._client.delete_table(_parse_table_name(name), not_found_ok=True, timeout=REQUEST_TIMEOUT)

        with translate_errors():
            _map_concurrently(drop_table, names)

    def read_rows(self, table: bigquery.Table) -> list[dict[str, Any]]:
        names = [field.name for field in table.schema]
        with translate_errors():
            rows = self._client.list_rows(table, timeout=REQUEST_TIMEOUT)
            return [dict(zip(names, row, strict=True)) for row in rows]

    def read_pages(self, table: bigquery.Table, fields: Sequence[bigquery.SchemaField]) -> Iterator[pa.RecordBatch]:
        """Yield `fields` of `table`, page by page. `fields` must be in schema order, which the response uses."""
        with translate_errors():
            rows = self._client.list_rows(table, selected_fields=fields, timeout=REQUEST_TIMEOUT)
            # The client requests whole top-level columns. Request only the nested fields that are needed.
            rows.extra_params["selectedFields"] = ",".join(_iter_field_paths(table.schema, fields))
            yield from rows.to_arrow_iterable()


def _iter_field_paths(
    schema: Sequence[bigquery.SchemaField], selected_fields: Sequence[bigquery.SchemaField]
) -> Iterator[str]:
    """Yield the shortest dotted paths that select `selected_fields` from `schema`."""
    stored_fields = {field.name: field for field in schema}
    for field in selected_fields:
        if field == stored_fields[field.name]:
            yield field.name
        else:
            for path in _iter_field_paths(stored_fields[field.name].fields, field.fields):
                yield f"{field.name}.{path}"


def _map_concurrently[T](function: Callable[[str], T], names: Sequence[str]) -> list[T]:
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        return list(pool.map(function, names))


def _parse_dataset_name(name: str) -> bigquery.DatasetReference:
    return bigquery.DatasetReference(*name.rsplit(".", 1))


def _parse_table_name(name: str) -> bigquery.TableReference:
    dataset, table = name.rsplit(".", 1)
    return bigquery.TableReference(_parse_dataset_name(dataset), table)


class DestinationDataset:
    """The dataset that tables are published to. It is created and validated just before the first write."""

    def __init__(self, catalog: Catalog, dataset: str, location: str | None) -> None:
        self._catalog, self.name = catalog, catalog.qualify_dataset(dataset)
        self._metadata = catalog.find_dataset(self.name)
        self.location: str | None = self._metadata.location if self._metadata else location
        if self._metadata and location and location.lower() != self._metadata.location.lower():
            raise WarehouseError(
                f"Dataset {self.name} is in location {self.location}, but location={location!r} was passed. A dataset's"
                " location cannot change. Omit location, or use a new dataset."
            )

    @property
    def exists(self) -> bool:
        return self._metadata is not None

    def qualify_table(self, name: str) -> str:
        """Return the table `name` as `project.dataset.table`, for REST calls."""
        return f"{self.name}.{name}"

    def quote_table(self, name: str) -> str:
        """Return the qualified and quoted name of the table `name`, for SQL."""
        return BIGQUERY.quote_identifier(self.qualify_table(name))

    def require_same_location(self, source: str, location: str) -> None:
        """Raise `WarehouseError` unless the dataset is in `location`, the location of `source`.

        A job reads and writes in one location. A new dataset without a location takes that of its first source.
        """
        self.location = self.location or location
        if self.location.lower() != location.lower():
            raise WarehouseError(
                f"{source} is in {location} and {self.name} is in {self.location}, but a BigQuery job reads and writes"
                f" in one location. Publish to a dataset in {location}. If location is omitted, a new dataset is"
                " created there."
            )

    def ensure_writable(self) -> None:
        """Create the dataset if it does not exist. Raise `RefusedError` if BigQuery would expire its data."""
        if self._metadata is None:
            dataset = self._catalog.create_dataset(self.name, self.location)
            if _get_default_expiration_days(dataset):  # Only a sandbox project sets this on a new dataset.
                self._catalog.drop_empty_dataset(self.name)
                raise RefusedError(f"Nothing was published to {self.name}. {SANDBOX_MESSAGE}")
            self._metadata = dataset
        if blockers := self.get_write_blockers():
            raise RefusedError(blockers[0])

    def get_write_blockers(self) -> tuple[str, ...]:
        """Return the reasons why `ensure_writable` would raise for an existing dataset."""
        days = _get_default_expiration_days(self._metadata) if self._metadata else 0
        if not days:
            return ()
        message = (
            f"Dataset {self.name} has a default expiration of {days:g} days, so BigQuery would delete published"
            " partitions and their ledger entries. Remove it with `ALTER SCHEMA"
            f" `{self.name}` SET OPTIONS (default_table_expiration_days = NULL, default_partition_expiration_days"
            " = NULL)`, and set partition_expiration_days on the models that should expire."
        )
        if days == _SANDBOX_EXPIRATION_DAYS:
            message += f" {SANDBOX_MESSAGE}"
        return (message,)


def _get_default_expiration_days(dataset: bigquery.Dataset) -> float:
    milliseconds = dataset.default_partition_expiration_ms or dataset.default_table_expiration_ms or 0
    return float(milliseconds) / _MILLISECONDS_PER_DAY
