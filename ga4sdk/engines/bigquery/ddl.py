"""BigQuery DDL for creating, altering, swapping and dropping tables.

BigQuery does not allow DDL in a transaction, so every statement here is idempotent.
"""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from typing import Any

from google.cloud import bigquery

from ga4sdk.engines.bigquery.catalog import Catalog, DestinationDataset
from ga4sdk.engines.interface import (
    AlterTable,
    CreateTable,
    CreateView,
    DdlOperation,
    DropTable,
    SwapTable,
    TableSchema,
)
from ga4sdk.errors import DefinitionError
from ga4sdk.sql.dialects import BIGQUERY

OWNER_LABEL = "ga4sdk"
"""The label key that marks a table as managed by ga4sdk. Only such tables are replaced."""
_MAX_TABLE_DESCRIPTION_LENGTH = 16_384
_MAX_COLUMN_DESCRIPTION_LENGTH = 1024
_RESERVED_OPTIONS = ("description", "labels", "partition_expiration_days", "require_partition_filter")


class SchemaEditor:
    """Translates `DdlOperation`s into statements and metadata updates for the destination dataset."""

    def __init__(self, catalog: Catalog, destination: DestinationDataset) -> None:
        self._catalog, self._destination = catalog, destination

    def build_statements(self, operations: Sequence[DdlOperation]) -> tuple[list[str], list[str]]:
        """Return the statements to run before the transaction, and the DROP statements to run after it.

        A drop is deferred until the ledger no longer references the table, unless another operation recreates it.
        """
        recreated_tables = {operation.table for operation in operations if not isinstance(operation, DropTable)}
        statements: list[str] = []
        deferred_drops: list[DropTable] = []
        for operation in operations:
            if isinstance(operation, DropTable) and operation.table not in recreated_tables:
                deferred_drops.append(operation)
            else:
                statements += self._render_operation(operation)
        deferred_drops += [DropTable(swap.shadow_table) for swap in operations if isinstance(swap, SwapTable)]
        return statements, [statement for drop in deferred_drops for statement in self._render_operation(drop)]

    def update_metadata(self, operation: AlterTable) -> bool:
        """Set all column descriptions and the clustering in one REST call. No DDL statement can change clustering.

        Returns:
            False if the table or a clustering column does not exist yet, so the call must be repeated after the DDL.
        """
        schema, table = operation.schema, self._catalog.find_table(self._destination.qualify_table(operation.table))
        if table is None:
            return False
        fields = {field.name: field.to_api_repr() for field in table.schema}
        for name in fields.keys() & schema.columns.keys():
            fields[name]["description"] = schema.column_descriptions.get(name, "")[:_MAX_COLUMN_DESCRIPTION_LENGTH]
        table.schema = list(fields.values())
        table.clustering_fields = [name for name in schema.cluster_by if name in fields] or None
        self._catalog.update_table(table, ["schema", "clustering_fields"])
        return fields.keys() >= set(schema.cluster_by)

    def _render_operation(self, operation: DdlOperation) -> list[str]:
        table = self._destination.quote_table(operation.table)
        match operation:
            case CreateTable(schema=schema):
                columns = ", ".join(_render_columns(schema))
                return [f"CREATE TABLE IF NOT EXISTS {table} ({columns}){render_table_clauses(schema)}"]
            case AlterTable(schema=schema):
                additions = ", ".join(f"ADD COLUMN IF NOT EXISTS {column}" for column in _render_columns(schema))
                options = _render_options(_get_table_options(schema))
                return [f"ALTER TABLE {table} {additions}", f"ALTER TABLE {table} SET {options}"]
            case SwapTable(shadow_table=shadow_table):
                copy = f"CREATE OR REPLACE TABLE {table} COPY {self._destination.quote_table(shadow_table)}"
                return [copy] if self._can_replace(operation) else [f"DROP TABLE IF EXISTS {table}", copy]
            case CreateView(schema=schema, query=query):
                columns = ", ".join(
                    BIGQUERY.quote_identifier(name) + _render_column_options(schema, name) for name in schema.columns
                )
                options = _render_options(_get_common_options(schema))
                return [f"CREATE OR REPLACE VIEW {table} ({columns}) {options} AS {query}"]
            case DropTable(is_view=is_view):
                return [f"DROP {'VIEW' if is_view else 'TABLE'} IF EXISTS {table}"]

    def _can_replace(self, swap: SwapTable) -> bool:
        """Return whether CREATE OR REPLACE is allowed: both tables need the same partitioning and clustering."""
        tables = self._catalog.find_tables(self._destination.name, [swap.table, swap.shadow_table])
        return len({_get_partitioning_spec(table) for table in tables.values()}) < 2


def _get_partitioning_spec(table: bigquery.Table) -> tuple[object, ...]:
    return table.time_partitioning and table.time_partitioning.field, *(table.clustering_fields or ())


def render_table_clauses(schema: TableSchema) -> str:
    """Render the PARTITION BY, CLUSTER BY and OPTIONS clauses of CREATE TABLE, with a leading space."""
    partitioning = " PARTITION BY date" if schema.is_partitioned else ""
    clustering = f" CLUSTER BY {BIGQUERY.quote_identifiers(schema.cluster_by)}" if schema.cluster_by else ""
    options = {name: value for name, value in _get_table_options(schema).items() if value is not None}
    return f"{partitioning}{clustering} {_render_options(options)}"


def _render_columns(schema: TableSchema) -> list[str]:
    return [
        f"{BIGQUERY.quote_identifier(name)} {BIGQUERY.render_type(sql_type)}{_render_column_options(schema, name)}"
        for name, sql_type in schema.columns.items()
    ]


def _render_column_options(schema: TableSchema, column: str) -> str:
    description = schema.column_descriptions.get(column)
    if not description:
        return ""
    return f" {_render_options({'description': description[:_MAX_COLUMN_DESCRIPTION_LENGTH]})}"


def _get_common_options(schema: TableSchema) -> dict[str, Any]:
    """Return the options that both tables and views have."""
    return {
        "description": schema.description[:_MAX_TABLE_DESCRIPTION_LENGTH],
        "labels": {**schema.labels, OWNER_LABEL: "table"},
    }


def _get_table_options(schema: TableSchema) -> dict[str, Any]:
    for name in schema.options:
        if not re.fullmatch(r"[a-z_]+", str(name).lower()) or name.lower() in _RESERVED_OPTIONS:
            raise DefinitionError(
                f"Each key of table_options must be an option of BigQuery's CREATE TABLE, got {name!r}."
                f" Set {', '.join(_RESERVED_OPTIONS)} on the model itself."
            )
    options = _get_common_options(schema)
    if schema.is_partitioned:
        options["partition_expiration_days"] = schema.partition_expiration_days
        options["require_partition_filter"] = schema.require_partition_filter
    return {**options, **schema.options}


def _render_options(options: Mapping[str, Any]) -> str:
    assignments = ", ".join(f"{name} = {_render_option_value(value)}" for name, value in options.items())
    return f"OPTIONS ({assignments})"


def _render_option_value(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case Mapping():
            pairs = (f"({_render_option_value(key)}, {_render_option_value(item)})" for key, item in value.items())
            return f"[{', '.join(pairs)}]"
        case list() | tuple():
            return f"[{', '.join(map(_render_option_value, value))}]"
        case dt.date():
            return f"TIMESTAMP '{value}'"
        case int() | float():  # Includes bool.
            return str(value).upper()
        case _:
            return BIGQUERY.quote_string(str(value))
