"""The warehouse that is used when the caller passes none."""

from collections.abc import Sequence

from ga4sdk.engines.bigquery.warehouse import BigQuery
from ga4sdk.engines.duckdb.warehouse import DuckDB
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import DefinitionError
from ga4sdk.export.sources import BigQueryExport, Export


def get_default_warehouse(exports: Sequence[Export]) -> Warehouse:
    """Return `DuckDB()` for file exports, or the dataset `<dataset>_ga4sdk` for exports in one BigQuery dataset.

    Raises:
        DefinitionError: If `exports` includes a BigQuery dataset and any other location.
    """
    bigquery_exports = [export for export in exports if isinstance(export, BigQueryExport)]
    if not bigquery_exports:
        return DuckDB()
    first_export = bigquery_exports[0]
    if len(bigquery_exports) < len(exports) or len({export.dataset for export in bigquery_exports}) > 1:
        raise DefinitionError(
            f"There is no default warehouse, because the exports are in {first_export.dataset} and in other locations."
            " Pass a warehouse: ga4.BigQuery(dataset) or ga4.DuckDB(path)."
        )
    return BigQuery(f"{first_export.dataset}_ga4sdk", first_export.client)
