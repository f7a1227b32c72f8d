"""Isolation of results from the settings and macros of a user's connection to the same database."""

import duckdb

from ga4sdk.errors import WarehouseError

SESSION_SETTINGS = {
    "TimeZone": "UTC",
    "Calendar": "gregorian",
    "default_order": "ASCENDING",
    "default_null_order": "NULLS_LAST",
    "default_collation": "",
    "integer_division": "false",
    "ieee_floating_point_ops": "true",
    "scalar_subquery_error_on_multiple_rows": "true",
    "disable_timestamptz_casts": "false",
    "dialect_compatibility_mode": "NONE",
    "preserve_identifier_case": "preserve_case",
    "binary_as_string": "false",
    "parquet_can_have_nan": "false",
    "validate_external_file_cache": "VALIDATE_ALL",
    "arrow_large_buffer_size": "false",
    "arrow_lossless_conversion": "false",
    "arrow_output_list_view": "false",
    "arrow_output_version": "1.0",
    "errors_as_json": "false",
    "enable_progress_bar": "false",
}
"""A plain SET of most of these applies to every connection of the instance. A session's own value overrides it."""

_SET_SESSION_SQL = "; ".join(f"SET SESSION {name} = '{value}'" for name, value in SESSION_SETTINGS.items())


def apply_session_settings(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Set `SESSION_SETTINGS` on `connection` alone, and return it."""
    return connection.execute(_SET_SESSION_SQL)


def validate_macros(connection: duckdb.DuckDBPyConnection) -> None:
    """Raise if a macro stored in the database has the name of a built-in function, which it would replace."""
    # The query calls no function or operator that a macro could replace.
    functions = connection.execute(
        "SELECT DISTINCT function_name, database_name FROM system.main.duckdb_functions() WHERE schema_name = 'main'"
        " AND database_name IN ('system', system.main.current_database())"
    ).fetchall()
    built_in_names = {name.lower() for name, database in functions if database == "system"}
    for name, database in sorted(functions):
        if database != "system" and name.lower() in built_in_names:
            raise WarehouseError(
                f"The macro {name!r} in the database {database!r} replaces DuckDB's built-in function of that name,"
                f' which can change results. Run DROP MACRO "{name}", and recreate it under another name, in another'
                " schema or as a TEMP macro."
            )
