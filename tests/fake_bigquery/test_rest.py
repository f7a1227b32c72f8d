import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from google.api_core.exceptions import BadRequest, Conflict, NotFound, PreconditionFailed
from google.cloud import bigquery

from tests.support.fake_bigquery import FakeBigQuery

ROW = {
    "at": dt.datetime(2026, 3, 1, 1, 2, 3, 4, dt.UTC),
    "amount": Decimal("0.000000001"),
    "items": [{"id": "a", "price": float("inf"), "day": dt.date(2026, 3, 1)}],
    "flag": False,
}
ONE_ROW = pa.table({"n": [1]})


def test_table_rows_are_paginated(fake_bigquery, client):
    fake_bigquery.limits.page_size = 2
    fake_bigquery.put_table("p.d.x", pa.Table.from_pylist([ROW] * 3))
    assert client.list_rows("p.d.x").to_arrow(create_bqstorage_client=False).to_pylist() == [ROW] * 3
    assert [call.name for call in fake_bigquery.calls] == ["tables.get", "tabledata.list", "tabledata.list"]


def test_only_selected_fields_are_downloaded(fake_bigquery, client):
    fake_bigquery.put_table("p.d.x", pa.Table.from_pylist([ROW]))
    rows = client.list_rows("p.d.x", selected_fields=[bigquery.SchemaField("flag", "BOOLEAN")])
    assert [dict(row) for row in rows] == [{"flag": False}]


@pytest.mark.parametrize("method", ["query_and_wait", "query"])
def test_query_results_are_paginated(fake_bigquery, client, method):
    fake_bigquery.limits.page_size = 2
    rows = getattr(client, method)("SELECT n FROM UNNEST([1, 2, 3, 4, 5]) AS n ORDER BY n")
    assert rows.to_arrow(create_bqstorage_client=False)["n"].to_pylist() == [1, 2, 3, 4, 5]


def test_table_list_is_paginated_with_types_and_labels(fake_bigquery, client):
    fake_bigquery.put_table("p.d.a", ONE_ROW, labels={"k": "v"})
    fake_bigquery.create_view("p.d.b")
    tables = [(table.table_id, table.table_type, table.labels) for table in client.list_tables("p.d", page_size=1)]
    assert (tables, len(fake_bigquery.calls)) == ([("a", "TABLE", {"k": "v"}), ("b", "VIEW", {})], 2)


def test_write_updates_modification_time(read_values, client, run_sql):
    before = client.get_table("p.d.t")
    run_sql("DELETE FROM `p.d.t` WHERE n = 1")
    after = client.get_table("p.d.t")
    assert (after.modified > before.modified, after.created, after.num_bytes) == (True, before.created, 63)


def test_streamed_rows_are_queried_but_not_counted(fake_bigquery, client, run_sql):
    fake_bigquery.put_table("p.d.x", ONE_ROW)
    before = client.get_table("p.d.x")
    fake_bigquery.set_streaming_buffer("p.d.x", ONE_ROW)
    after = client.get_table("p.d.x")
    assert (after.modified, after.num_rows, after.streaming_buffer.estimated_rows) == (before.modified, 1, 1)
    assert run_sql("SELECT COUNT(*) FROM `p.d.x`") == [(2,)]


def test_tables_summary_is_unbilled_and_optional(fake_bigquery, read_values, run_sql):
    sql = "SELECT table_id, row_count, type FROM `p.d.__TABLES__`"
    assert (run_sql(sql), fake_bigquery.bytes_billed) == ([("t", 4, 1)], 0)
    with FakeBigQuery(has_tables_summary=False) as other, pytest.raises(NotFound, match="__TABLES__"):
        other.create_dataset("p.d")
        other.client().query_and_wait(sql)


def test_create_patch_and_delete_table(fake_bigquery, client):
    first = client.create_table(bigquery.Table("p.d.x", [bigquery.SchemaField("a", "INTEGER")]))
    with pytest.raises(Conflict):
        client.create_table("p.d.x")
    first.labels, first.schema = {"k": "v"}, [*first.schema, bigquery.SchemaField("b", "STRING")]
    patched = client.update_table(first, ["labels", "schema"])
    assert (patched.labels, len(patched.schema)) == ({"k": "v"}, 2)
    with pytest.raises(PreconditionFailed):
        client.update_table(first, ["labels"])
    client.delete_table("p.d.x")
    assert fake_bigquery.table_names("p.d") == []


def test_patch_cannot_drop_column(read_values, client):
    table = client.get_table("p.d.t")
    table.schema = table.schema[:2]
    with pytest.raises(BadRequest, match="missing in new schema"):
        client.update_table(table, ["schema"])


def test_patch_removes_default_dataset_expiration(fake_bigquery, client):
    fake_bigquery.create_dataset("p.e", "EU", table_expiration_days=1)
    dataset = client.get_dataset("p.e")
    dataset.default_table_expiration_ms = None
    dataset = client.update_dataset(dataset, ["default_table_expiration_ms"])
    assert (dataset.location, dataset.default_table_expiration_ms) == ("EU", None)


def test_child_jobs_report_each_statement_newest_first(read_values, client):
    job = client.query("SELECT SUM(n) FROM `p.d.t`; -- a; comment\nDELETE FROM `p.d.t` WHERE date = '2026-03-01';")
    children = list(client.list_jobs(parent_job=job))
    statistics = [
        (child.statement_type, child.num_dml_affected_rows, child.total_bytes_processed) for child in children
    ]
    assert statistics == [("DELETE", 2, 0), ("SELECT", None, 32)]
    assert [tuple(row) for row in children[1].result()] == [(19,)]


def test_script_returns_result_of_last_select_dml_or_ddl(run_sql):
    assert run_sql("SELECT 1; SELECT 2; ASSERT TRUE") == [(2,)]
    assert run_sql("SELECT 1; DROP TABLE IF EXISTS `p.d.x`") == []


def test_invalid_job_label_is_rejected(client):
    with pytest.raises(BadRequest, match="Label value"):
        client.query("SELECT 1", bigquery.QueryJobConfig(labels={"version": "1.0"}))
