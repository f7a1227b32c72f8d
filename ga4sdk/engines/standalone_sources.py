"""Queries of exports and external tables for standalone SQL, which is generated without a warehouse connection."""

import datetime as dt
from collections.abc import Mapping, Sequence

import attrs
import duckdb

from ga4sdk.engines.duckdb import external_tables
from ga4sdk.engines.duckdb.files import FileReader
from ga4sdk.errors import DefinitionError
from ga4sdk.export.scan import build_selection_query, build_top_up_query
from ga4sdk.export.schema import flatten_path
from ga4sdk.export.shards import select_shards_by_date
from ga4sdk.export.sources import BigQueryExport, Export, FileExport
from ga4sdk.external.table import Outside
from ga4sdk.sql.dialects import BIGQUERY, Dialect
from ga4sdk.sql.types import SqlType

_TABLE_SUFFIX_PREFIXES = {"daily": "", "fresh": "fresh_", "intraday": "intraday_"}


def build_wildcard_query(
    dataset: str, export_types: Sequence[str], columns: Mapping[str, SqlType], start: dt.date, end: dt.date
) -> str:
    """Return a query of the wildcard table `events_*` from `start` to `end`. It assumes the current export schema."""
    start_suffix, end_suffix = (date.isoformat().replace("-", "") for date in (start, end))
    prefixes = [_TABLE_SUFFIX_PREFIXES[export_type] for export_type in export_types]
    ranges = (f"_TABLE_SUFFIX BETWEEN '{prefix}{start_suffix}' AND '{prefix}{end_suffix}'" for prefix in prefixes)
    query = (
        f"SELECT {', '.join(f'_shard.{path} AS {flatten_path(path)}' for path in columns)},\n"
        "  SAFE.PARSE_DATE('%Y%m%d', SUBSTR(_TABLE_SUFFIX, -8)) AS _date,\n"
        "  COALESCE(REGEXP_EXTRACT(_TABLE_SUFFIX, '^[a-z]+'), 'daily') AS _export_type\n"
        f"FROM {BIGQUERY.quote_identifier(f'{dataset}.events_*')} AS _shard\n"
        f"WHERE ({' OR '.join(ranges)})\n  AND REGEXP_CONTAINS(_TABLE_SUFFIX, '^(?:fresh_|intraday_)?[0-9]{{8}}$')"
    )
    return build_top_up_query(query) if len(export_types) > 1 else query


def build_export_query(
    dialect: Dialect, export: Export, columns: Mapping[str, SqlType], start: dt.date, end: dt.date
) -> str:
    """Return a query of the selected shards from `start` to `end`, with the columns of `Engine.build_shard_query`."""
    start = max(start, export.first_day or start)
    if dialect.engine == "bigquery":
        if isinstance(export, BigQueryExport):
            dataset = export.dataset
        else:  # Assume that the files are a copy of the dataset that Google names after the property.
            dataset = f"analytics_{export.property_id or 'PROPERTY_ID'}"
        return build_wildcard_query(dataset, export.export_types, columns, start, end)
    if not isinstance(export, FileExport):
        raise DefinitionError(
            "DuckDB SQL cannot reference a BigQueryExport. Use the dialect 'bigquery', or a FileExport."
        )
    with duckdb.connect() as connection:
        reader = FileReader(connection, {}, is_standalone=True)
        shards = reader.list_shards(attrs.evolve(export, first_day=start))
        selections = [
            selection for selection in select_shards_by_date(export, shards) if start <= selection.date <= end
        ]
        return build_selection_query(columns, selections, reader.build_query) or reader.build_query([], columns)


def build_external_table_query(dialect: Dialect, external_table: Outside) -> str:
    """Return a query of the declared columns of `external_table`, cast to their declared types."""
    if dialect.engine == "duckdb":
        return external_tables.build_query(external_table)
    if external_table.is_file:
        raise DefinitionError(
            f"BigQuery cannot read the file {external_table.location!r}. Load it into a table, and pass that"
            " table's name."
        )
    quote = BIGQUERY.quote_identifier
    columns = (
        f"CAST(_outside.{quote(name)} AS {BIGQUERY.render_type(type_)}) AS {quote(name)}"
        for name, type_ in external_table.columns.items()
    )
    return f"SELECT {', '.join(columns)} FROM {quote(external_table.location)} AS _outside"
