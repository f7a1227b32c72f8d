"""Listing and reading of a BigQuery export's shards, on both engines."""

import pyarrow as pa
import pytest

import ga4sdk as ga4
from ga4sdk.testing import purchase, to_arrow
from tests.engines.bigquery.helpers import build_page_view, create_page_view_model, get_date, read_user_ids
from tests.support.bigquery_sandbox import FakeBigQuerySandbox
from tests.support.fake_bigquery import FakeBigQuery
from tests.support.fake_bigquery.validation import Limits


@pytest.fixture(params=["bigquery", "duckdb"])
def engine_sandbox(request, sandbox, tmp_path):
    if request.param == "duckdb":
        sandbox.warehouse = ga4.DuckDB(tmp_path / "ga4.duckdb")
    return sandbox


def reverse_fields(arrow_type):
    if pa.types.is_list(arrow_type):
        return pa.list_(reverse_fields(arrow_type.value_type))
    return (
        pa.struct([(field.name, reverse_fields(field.type)) for field in arrow_type][::-1])
        if pa.types.is_struct(arrow_type)
        else arrow_type
    )


def test_non_shard_tables_and_views_are_ignored(engine_sandbox, fake_bigquery):
    engine_sandbox.put(build_page_view(1))
    for name in ("events_backup", "events_20260302_copy", "events_20261399", "users_20260301"):
        engine_sandbox.put_table(f"{engine_sandbox.source.dataset}.{name}", pa.table({"event_name": [1]}))
    fake_bigquery.create_view(engine_sandbox.get_shard_table(get_date(3)))
    assert [row["date"] for row in engine_sandbox.publish(create_page_view_model(engine_sandbox))] == [get_date(1)]


def test_shard_with_invalid_schema_raises_export_error(engine_sandbox):
    engine_sandbox.put_table(engine_sandbox.get_shard_table(get_date(1)), pa.table({"note": ["x"]}))
    with pytest.raises(ga4.ExportError, match=r"events_20260301.*event_name"):
        create_page_view_model(engine_sandbox).publish(engine_sandbox.warehouse)


def test_missing_reordered_and_retyped_fields_are_normalized(engine_sandbox):
    item = {"item_id": "a", "item_name": "b", "price": 2.0, "quantity": 3}
    first, old, reordered = (purchase(at=f"{get_date(n)}T12:00:00", items=[item], stream_id="77") for n in (1, 2, 3))
    engine_sandbox.put(first)
    old_shard = to_arrow([old], ["items.item_params", "collected_traffic_source", "event_params.value.float_value"])
    index = old_shard.schema.get_field_index("stream_id")
    engine_sandbox.put_table(
        engine_sandbox.get_shard_table(get_date(2)), old_shard.set_column(index, "stream_id", pa.array([77]))
    )
    schema = pa.schema(reverse_fields(pa.struct(to_arrow([]).schema)))
    engine_sandbox.put_table(engine_sandbox.get_shard_table(get_date(3)), pa.Table.from_pylist([reordered], schema))

    rows = engine_sandbox.publish(ga4.Event(engine_sandbox.source))
    values = [{name: row[name] for name in ("items", "stream_id", "session_id", "event_params")} for row in rows]
    assert values == [values[0]] * 3
    assert (values[0]["stream_id"], values[0]["items"][0]["item_name"]) == ("77", "b")


def test_shard_with_streaming_buffer_is_read_on_every_run(engine_sandbox, fake_bigquery):
    engine_sandbox.put_shard(get_date(1), [], "intraday")
    for names in (["u1"], ["u1", "u2"]):
        fake_bigquery.set_streaming_buffer(
            engine_sandbox.get_shard_table(get_date(1), "intraday"),
            to_arrow([build_page_view(1, name) for name in names]),
        )
        assert (
            sorted(row["user_pseudo_id"] for row in engine_sandbox.publish(create_page_view_model(engine_sandbox)))
            == names
        )


def test_missing_export_dataset_raises_export_error(engine_sandbox):
    with pytest.raises(ga4.ExportError, match=r"no dataset p\.analytics_9"):
        ga4.Session(ga4.BigQueryExport("analytics_9", client=engine_sandbox.client)).publish(engine_sandbox.warehouse)


@pytest.mark.parametrize("export_type", ["daily", "intraday"])
def test_idle_run_makes_no_per_shard_request_and_bills_nothing(sandbox, fake_bigquery, export_type):
    sandbox.put(map(build_page_view, range(1, 31)), export_type=export_type)
    create_page_view_model(sandbox).publish(sandbox.warehouse)
    fake_bigquery.clear_history()

    assert create_page_view_model(sandbox).publish(sandbox.warehouse).bytes_billed == fake_bigquery.bytes_processed == 0
    assert len(fake_bigquery.calls) < 25
    assert [statement.statement_type for statement in fake_bigquery.statements] == ["SELECT"]


def test_shard_listing_falls_back_to_paged_rest_calls(tmp_path):
    with FakeBigQuery(has_tables_summary=False, limits=Limits(page_size=2)) as fake_bigquery:
        sandbox = FakeBigQuerySandbox(tmp_path, fake_bigquery)
        sandbox.publish(create_page_view_model(sandbox), map(build_page_view, range(1, 6)))
        fake_bigquery.create_view(sandbox.get_shard_table(get_date(9)))
        sandbox.put(build_page_view(2, "u2"))

        assert create_page_view_model(sandbox).publish(sandbox.warehouse).days == (get_date(2),)
        assert read_user_ids(sandbox) == ["u1"] * 4 + ["u2"]


def test_only_required_fields_are_billed(sandbox, fake_bigquery):
    sandbox.publish(ga4.Session(sandbox.source), purchase(items=[{"item_id": "a", "item_brand": "b"}]))
    (leaves,) = [
        read
        for statement in fake_bigquery.statements
        for name, read in statement.bill.read.items()
        if "events_2" in name
    ]
    assert "event_params.key" in leaves
    assert not {"items.item_brand", "geo.city", "user_properties.key", "event_date"} & leaves.keys()


def test_next_run_recovers_from_shard_deleted_during_run(sandbox, fake_bigquery):
    sandbox.put(build_page_view(1), build_page_view(2, "u2"))
    fake_bigquery.faults.before_job(
        lambda: fake_bigquery.drop_table(sandbox.get_shard_table(get_date(1))), "CREATE TABLE"
    )
    with pytest.raises(ga4.WarehouseError, match="run again"):
        create_page_view_model(sandbox).publish(sandbox.warehouse)
    assert [row["user_pseudo_id"] for row in sandbox.publish(create_page_view_model(sandbox))] == ["u2"]


def test_duckdb_downloads_only_required_fields_of_changed_shard(sandbox, fake_bigquery, tmp_path):
    sandbox.warehouse = ga4.DuckDB(tmp_path / "ga4.duckdb")
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1), build_page_view(2))
    fake_bigquery.clear_history()

    assert [
        row["user_pseudo_id"] for row in sandbox.publish(create_page_view_model(sandbox), build_page_view(2, "u2"))
    ] == ["u1", "u2"]
    (download,) = [call for call in fake_bigquery.calls if call.name == "tabledata.list"]
    assert download.resource == sandbox.get_shard_table(get_date(2))
    assert "publisher" not in download.request.parameters["selectedFields"]
    assert fake_bigquery.bytes_billed == 0


def test_duckdb_downloads_once_without_job_permission(sandbox, fake_bigquery, tmp_path):
    sandbox.warehouse, fake_bigquery.limits.page_size = ga4.DuckDB(tmp_path / "ga4.duckdb"), 2
    fake_bigquery.deny_permission("bigquery.jobs.create")
    assert len(sandbox.publish(create_page_view_model(sandbox), [build_page_view(1, f"u{n}") for n in range(5)])) == 5

    fake_bigquery.allow_all_permissions()
    assert create_page_view_model(sandbox).plan(sandbox.warehouse).is_empty
