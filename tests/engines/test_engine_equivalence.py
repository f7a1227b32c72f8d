"""GoogleSQL, executed by ZetaSQL, returns the same rows as DuckDB publishes, including ids."""

import datetime as dt

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.execution import published_tables
from ga4sdk.incremental import invalidation
from ga4sdk.sql.dialects import BIGQUERY
from ga4sdk.state.table_spec import FromExport
from ga4sdk.testing import Sandbox, to_arrow
from tests.support.googlesql import run_query
from tests.support.histories import compute_expected_rows, generate_history
from tests.support.showcase import build_showcase

ROWS = compute_expected_rows(generate_history(7))
CHECKPOINT_LAG = dt.timedelta(3)  # Short enough that the history has a checkpoint.
MODEL_NAMES = list(build_showcase(ga4.FileExport("any")))
# Standalone SQL inlines every input, and ZetaSQL needs many seconds for `sessions`, so these are run table by table.
DOWNSTREAM_MODEL_NAMES = ["rolling", "browsers", "overall", "session_events", "users", "daily_channels", "attribution"]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Return the project's tables by name, including private ones, and a function that reads one."""
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"))
    sandbox.put(ROWS)
    project = ga4.Project(build_showcase(sandbox.export(property_id=123)).values())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(invalidation, "CHECKPOINT_LAG_DAYS", CHECKPOINT_LAG.days)
        patch.setattr(invalidation, "CHECKPOINT_INTERVAL_DAYS", 1)
        project.publish(sandbox.warehouse)
    return get_tables_by_name(project), lambda table: published_tables.read_table(table, sandbox.warehouse, None, None)


@pytest.fixture(scope="module")
def bigquery_tables():
    return get_tables_by_name(ga4.Project(build_showcase(ga4.BigQueryExport("p.analytics_123")).values()))


def get_tables_by_name(project):
    return {table.name: table for output in project.tables() for table in (*output.ancestors.values(), output)}


def sort_rows(rows):
    return sorted(rows, key=lambda row: [str(value) for value in row.values()])


def query_export(table):
    dates = {row["event_date"] for row in ROWS}
    shards = {
        f"p.analytics_123.events_{date}": to_arrow(row for row in ROWS if row["event_date"] == date) for date in dates
    }
    return run_query(published_tables.render_table_sql(table, "bigquery", None, None), shards)


def query_input_tables(table, read_table):
    """Run the GoogleSQL of `table` over its inputs as DuckDB published them."""

    def build_source(table_input):
        name = f"`p.ga4.{table_input.source.name}`"
        if not table_input.aggregate_table:
            return name
        checkpoint_date = max(read_table(table_input.source)["date"].to_pylist()) - CHECKPOINT_LAG
        operator = "<=" if table_input.aggregate_table == table.name else ">"
        return f"(SELECT * FROM {name} WHERE date {operator} DATE '{checkpoint_date}')"

    sources = {table_input.placeholder: build_source(table_input) for table_input in table.inputs}
    input_rows = {f"p.ga4.{input_table.name}": read_table(input_table) for input_table in table.input_tables}
    return run_query(BIGQUERY.render(table.query, sources), input_rows)


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name not in DOWNSTREAM_MODEL_NAMES])
def test_googlesql_returns_published_rows(published, bigquery_tables, name):
    tables, read_table = published
    assert read_table(tables[name]).num_rows
    assert sort_rows(query_export(bigquery_tables[name])) == sort_rows(read_table(tables[name]).to_pylist())


@pytest.mark.parametrize("name", DOWNSTREAM_MODEL_NAMES)
def test_googlesql_returns_published_rows_for_downstream_tables(published, bigquery_tables, name):
    tables, read_table = published
    for table in (table for table in bigquery_tables.values() if table.model_name == name):
        rows = query_export(table) if isinstance(table.strategy, FromExport) else query_input_tables(table, read_table)
        assert rows
        assert sort_rows(rows) == sort_rows(read_table(tables[table.name]).to_pylist()), table.name


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_duckdb_sql_returns_published_rows(published, name):
    tables, read_table = published
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        rows = (
            connection.sql(published_tables.render_table_sql(tables[name], "duckdb", None, None))
            .to_arrow_table()
            .to_pylist()
        )
    assert sort_rows(rows) == sort_rows(read_table(tables[name]).to_pylist())
