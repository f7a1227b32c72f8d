"""DuckDB's statements for each `DdlOperation`. They run inside the commit's transaction."""

from ga4sdk.engines.interface import (
    AlterTable,
    CreateTable,
    CreateView,
    DdlOperation,
    DropTable,
    SwapTable,
    TableSchema,
)
from ga4sdk.sql.dialects import DUCKDB

MANAGED_MARKER = "Published by ga4sdk."
"""The stored suffix of a table's comment that allows ga4sdk to replace the table."""


def quote_table(name: str) -> str:
    """Return the qualified, quoted SQL name of the table `name`."""
    return f"main.{DUCKDB.quote_identifier(name)}"


def build_ddl_statements(operation: DdlOperation) -> list[str]:
    """Return the statements that apply `operation`, in order."""
    table = quote_table(operation.table)
    match operation:
        case CreateTable(schema=schema):
            columns = ", ".join(_build_column_definitions(schema))
            return [f"CREATE TABLE {table} ({columns})", _build_comment_script("TABLE", table, schema)]
        case AlterTable(schema=schema):
            statements = [
                f"ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {column}" for column in _build_column_definitions(schema)
            ]
            return [*statements, _build_comment_script("TABLE", table, schema)]
        case SwapTable(shadow_table=shadow_table):
            return [
                f"DROP TABLE IF EXISTS {table}",
                f"ALTER TABLE {quote_table(shadow_table)} RENAME TO {DUCKDB.quote_identifier(operation.table)}",
            ]
        case CreateView(schema=schema, query=query):
            return [f"CREATE OR REPLACE VIEW {table} AS {query}", _build_comment_script("VIEW", table, schema)]
        case DropTable(is_view=is_view):
            return [f"DROP {'VIEW' if is_view else 'TABLE'} IF EXISTS {table}"]


def _build_column_definitions(schema: TableSchema) -> list[str]:
    return [f"{DUCKDB.quote_identifier(name)} {DUCKDB.render_type(type_)}" for name, type_ in schema.columns.items()]


def _build_comment_script(object_type: str, table: str, schema: TableSchema) -> str:
    comments = {f"{object_type} {table}": f"{schema.description} {MANAGED_MARKER}".lstrip()}
    for name, description in schema.column_descriptions.items():
        comments[f"COLUMN {table}.{DUCKDB.quote_identifier(name)}"] = description
    # A comment must be a single literal, which cannot contain a NUL character.
    return "; ".join(
        f"COMMENT ON {target} IS {DUCKDB.quote_string(comment.replace('\0', ''))}"
        for target, comment in comments.items()
    )
