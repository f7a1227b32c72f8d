"""Query cost is linear when many events share a key. It is measured in DuckDB's operator row counts, not in time."""

import datetime as dt
import json

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, event, purchase, refund

START = dt.datetime(2026, 3, 1)
ITEMS = [{"item_id": "A", "item_list_name": "Offers", "price": 5.0}]


def generate_shared_transaction_id(index):
    arguments = {"user": f"u{index}", "at": START + dt.timedelta(seconds=index)}
    return [purchase("same", 5.0, items=ITEMS, **arguments), refund("same", 1.0, **arguments)]


def generate_shared_client(index):
    time = START + dt.timedelta(seconds=10 * index)
    return [
        event("select_item", items=ITEMS, session=index + 1, at=time, user_id="known" if index % 2 else None),
        event(page=f"/?gclid={index}", session=index + 1, at=time + dt.timedelta(seconds=1)),
        purchase(f"T{index}", 5.0, items=ITEMS, session=index + 1, at=time + dt.timedelta(seconds=2)),
    ]


def generate_shared_session(index):
    time = START + dt.timedelta(seconds=index)
    return [event(at=time), event("scroll", at=time, params={"engagement_time_msec": 1})]


def count_operator_rows(node):
    if isinstance(node, list):
        return sum(map(count_operator_rows, node))
    if not isinstance(node, dict):
        return 0
    return node.get("intermediate_rows", 0) + sum(map(count_operator_rows, node.values()))


def measure_operator_rows(directory, create_model, generate_events, size):
    sandbox = Sandbox(directory)
    sandbox.put(*map(generate_events, range(size)))
    with duckdb.connect() as connection:
        query = create_model(sandbox.source).sql("duckdb")
        [(_, profile)] = connection.execute(f"EXPLAIN (ANALYZE, FORMAT json) {query}").fetchall()
    return count_operator_rows(json.loads(profile))


@pytest.mark.parametrize(
    ("create_model", "generate_events"),
    [
        pytest.param(ga4.Transaction, generate_shared_transaction_id, id="refunds"),
        pytest.param(lambda source: ga4.Attribution(source, max_touches=5), generate_shared_client, id="attribution"),
        pytest.param(lambda source: ga4.Session(source, stitch=True), generate_shared_client, id="stitching"),
        pytest.param(lambda source: ga4.Items(source, item_list_attribution=1), generate_shared_client, id="lists"),
        pytest.param(ga4.PageViews, generate_shared_session, id="page_views"),
    ],
)
def test_operator_rows_grow_linearly(tmp_path, create_model, generate_events):
    small, large = (
        measure_operator_rows(tmp_path / str(size), create_model, generate_events, size) for size in (100, 400)
    )
    assert 3 * small < large < 4.5 * small


def test_distinct_totals_add_no_distinct_aggregate_on_duckdb(tmp_path):
    """DuckDB's cost is superlinear in the number of DISTINCT aggregates of one SELECT."""
    sandbox = Sandbox(tmp_path)
    sandbox.put(event())

    def count_distinct_aggregates(total_count):
        totals = (ga4.Distinct(f"p{index}") for index in range(total_count))
        return ga4.Session(sandbox.source).add_totals(*totals).sql("duckdb").count("(DISTINCT ")

    assert count_distinct_aggregates(5) == count_distinct_aggregates(1)
