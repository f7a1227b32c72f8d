"""Fixtures that run a test on DuckDB and on ZetaSQL, the analyzer and reference evaluator of BigQuery's SQL."""

import duckdb
import pytest
import sqlalchemy as sa

from ga4sdk.engines.duckdb.udfs import register_functions
from ga4sdk.sql.dialects import get_dialect
from ga4sdk.sql.relations import select
from tests.support.googlesql import run_query


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


@pytest.fixture(params=["duckdb", "bigquery"])
def fetch_rows(request, connection):
    """Return a function that runs a query on the engine, and returns its rows as tuples."""

    def run_on_duckdb(sql):
        register_functions(connection, sql)
        return connection.sql(sql).to_arrow_table().to_pylist()

    run_sql = run_on_duckdb if request.param == "duckdb" else run_query
    return lambda query: [tuple(row.values()) for row in run_sql(get_dialect(request.param).render(query))]


@pytest.fixture
def evaluate_expression(fetch_rows):
    """Return a function that computes the value of a scalar expression on the engine."""
    return lambda expression: fetch_rows(select({"result": expression}))[0][0]


@pytest.fixture
def orders():
    rows = [(1, "a", 0.1), (2, "a", 0.2), (3, "b", None), (4, None, 0.4), (5, "a", None)]
    typed_rows = (
        {"id": id_, "shop": sa.cast(shop, sa.String), "amount": sa.cast(amount, sa.Double)}
        for id_, shop, amount in rows
    )
    return sa.union_all(*map(select, typed_rows)).subquery()
