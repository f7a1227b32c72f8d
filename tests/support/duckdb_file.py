"""Direct SQL access to a sandbox's DuckDB file."""

import duckdb


def execute_sql(sandbox, statement):
    with duckdb.connect(sandbox.folder / "ga4.duckdb") as connection:
        rows = connection.sql(statement)
        return None if rows is None else rows.to_arrow_table().to_pylist()


def list_table_names(sandbox):
    return {row["table_name"] for row in execute_sql(sandbox, "SELECT table_name FROM duckdb_tables()")}
