"""Scripting features that the engine uses, and the equivalence of the fake server's optimizations."""

import datetime as dt

import pyarrow as pa
import pytest

from tests.engines.bigquery.helpers import build_page_view, create_page_view_model
from tests.support.bigquery_sandbox import FakeBigQuerySandbox
from tests.support.fake_bigquery import FakeBigQuery
from tests.support.fake_bigquery.errors import ApiError


def test_row_count_variable_holds_previous_statement_count(fake_bigquery):
    fake_bigquery.put_table("p.d.t", pa.table({"n": [1, 2, 3]}))
    script = (
        "DECLARE a, b INT64; DELETE FROM `p.d.t` WHERE n > 1; SET a = @@row_count; SET b = @@row_count; SELECT a, b"
    )
    assert fake_bigquery.execute(script) == [{"a": 2, "b": None}]


def test_script_can_assert_on_bytes_billed(fake_bigquery):
    fake_bigquery.put_table("p.d.t", pa.table({"n": [1]}))
    script = "SELECT n FROM `p.d.t`; ASSERT @@script.bytes_billed <= {} AS 'limit'"
    assert fake_bigquery.execute(script.format(10 * 2**20)) == [{"n": 1}]
    with pytest.raises(ApiError, match="limit"):
        fake_bigquery.execute(script.format(10 * 2**20 - 1))


def test_cached_analysis_prunes_by_current_literals(fake_bigquery):
    rows = pa.table({"date": [dt.date(2026, 3, n) for n in (1, 2, 2)]})
    fake_bigquery.put_table("p.d.t", rows, timePartitioning={"type": "DAY", "field": "date"})
    for number in (1, 2):
        job = fake_bigquery.client().query(f"SELECT date FROM `p.d.t` WHERE date = DATE '2026-03-0{number}'")
        assert ([row.date.day for row in job], job.total_bytes_processed) == ([number] * number, 8 * number)


def test_split_shard_union_returns_same_rows(sandbox, tmp_path):
    rows = [build_page_view(1, "u1"), build_page_view(2, "u2")]
    with FakeBigQuery(split_subqueries=True) as fake_bigquery:
        split_sandbox = FakeBigQuerySandbox(tmp_path, fake_bigquery)
        assert (
            split_sandbox.publish(create_page_view_model(split_sandbox), rows)
            == sandbox.publish(create_page_view_model(sandbox), rows)
            != []
        )
