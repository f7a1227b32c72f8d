"""Validation of settings, credentials, permissions and the destination dataset before the first write."""

import contextlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from google.auth.exceptions import RefreshError

import ga4sdk as ga4
from ga4sdk.testing import session, to_arrow
from tests.engines.bigquery.helpers import build_page_view, create_page_view_model, list_tables
from tests.support.bigquery_sandbox import FakeBigQuerySandbox
from tests.support.fake_bigquery import FakeBigQuery


@pytest.fixture
def eu_model(fake_bigquery):
    fake_bigquery.create_dataset("p.analytics_1", "EU")
    fake_bigquery.put_table("p.analytics_1.events_20260301", to_arrow([build_page_view(1)]))
    return ga4.Event(ga4.BigQueryExport("p.analytics_1", client=fake_bigquery.client()), "page_view")


@pytest.mark.parametrize(
    ("value", "expected"),
    [("50 GB", 50 * 10**9), (" 1.5tib", 3 * 2**39), ("200M", 2 * 10**8), (5e9, 5 * 10**9), (None, None)],
)
def test_max_bytes_billed_parses_size_strings(value, expected):
    assert ga4.BigQuery("p.d", max_bytes_billed=value).max_bytes_billed == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_bytes_billed": "1,5 GB"}, "50 GB"),
        ({"max_bytes_billed": 0}, "None for no limit"),
        ({"max_bytes_billed": -1}, "50 GB"),
        ({"max_byte_billed": 1}, "Did you mean 'max_bytes_billed'"),
        ({"job_labels": {"Team": "Web"}}, "lower-case"),
        ({"client": "my-project"}, "bigquery.Client"),
        ({"location": 5}, "'EU'"),
        ({"dataset": "p.d`; DROP"}, "not a BigQuery dataset"),
    ],
)
def test_invalid_setting_raises_in_constructor(settings, message):
    with pytest.raises(ga4.DefinitionError, match=message):
        ga4.BigQuery(**{"dataset": "p.d"} | settings)


def test_constructor_does_not_import_google_client():
    code = "import sys, ga4sdk; ga4sdk.BigQuery('p.d'); ga4sdk.Session; print('google.cloud.bigquery' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_default_dataset_is_created_in_export_location(eu_model, fake_bigquery):
    eu_model.publish()
    assert fake_bigquery.client().get_dataset("p.analytics_1_ga4sdk").location == "EU"
    assert eu_model.read()["property_id"].to_pylist() == ["1"]


def test_multiple_exports_have_no_default_warehouse():
    with pytest.raises(ga4.DefinitionError, match="Pass a warehouse"):
        ga4.Session([ga4.BigQueryExport("p.analytics_1"), ga4.BigQueryExport("p.analytics_2")]).plan()


def test_plan_makes_no_write_request(eu_model, fake_bigquery):
    eu_model.plan()
    assert {call.request.method for call in fake_bigquery.calls if not call.name.startswith("jobs")} == {"GET"}
    assert {statement.statement_type for statement in fake_bigquery.statements} == {"SELECT"}


@pytest.mark.parametrize(("dataset", "location"), [("p.american", None), ("p.new", "US"), ("p.american", "EU")])
def test_location_mismatch_raises_error(eu_model, fake_bigquery, dataset, location):
    fake_bigquery.create_dataset("p.american", "US")
    with pytest.raises(ga4.WarehouseError, match=r"US.*EU|EU.*US"):
        eu_model.publish(ga4.BigQuery(dataset, fake_bigquery.client(), location=location))
    assert not fake_bigquery.jobs


def test_missing_credentials_error_includes_login_command():
    with pytest.raises(ga4.WarehouseError, match="gcloud auth application-default login"):
        ga4.Session(ga4.BigQueryExport("p.analytics_1")).publish()


def test_expired_credentials_error_includes_login_command(sandbox, monkeypatch):
    def raise_refresh_error(*args, **options):
        raise RefreshError("Reauthentication is needed.")

    model = create_page_view_model(sandbox)
    monkeypatch.setattr("requests.Session.request", raise_refresh_error)
    with pytest.raises(ga4.WarehouseError, match="gcloud auth"):
        model.publish(sandbox.warehouse)


@pytest.mark.parametrize("permission", ["jobs.create", "tables.getData", "tables.create", "datasets.create"])
def test_permission_error_lists_required_roles(sandbox, fake_bigquery, permission):
    sandbox.put(build_page_view(1))
    fake_bigquery.deny_permission(f"bigquery.{permission}")
    with pytest.raises(ga4.WarehouseError, match=rf"roles/bigquery.dataEditor.*{permission}"):
        create_page_view_model(sandbox).publish(sandbox.warehouse)
    assert list_tables(sandbox) == []


@pytest.mark.parametrize("expiration_setting", ["table_expiration_days", "partition_expiration_days"])
def test_default_dataset_expiration_blocks_publish(sandbox, fake_bigquery, expiration_setting):
    fake_bigquery.create_dataset(sandbox.dataset, **{expiration_setting: 400})
    sandbox.put(build_page_view(1))
    assert "400 days" in create_page_view_model(sandbox).plan(sandbox.warehouse).obstacles[0]
    with pytest.raises(ga4.RefusedError, match="ALTER SCHEMA"):
        create_page_view_model(sandbox).publish(sandbox.warehouse)
    assert list_tables(sandbox) == []


def test_sandbox_project_error_suggests_duckdb_and_drops_dataset(tmp_path):
    with FakeBigQuery(sandbox=True) as fake_bigquery:
        sandbox = FakeBigQuerySandbox(tmp_path, fake_bigquery)
        with pytest.raises(ga4.RefusedError, match=r"Enable billing, or publish to ga4\.DuckDB"):
            sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
        assert fake_bigquery.calls[-1].name == "datasets.delete"

        sandbox.warehouse = ga4.DuckDB(tmp_path / "ga4.duckdb")
        assert len(sandbox.publish(create_page_view_model(sandbox))) == 1


def test_file_export_cannot_be_published_to_bigquery(sandbox, tmp_path):
    with pytest.raises(ga4.DefinitionError, match=r"ga4\.DuckDB"):
        ga4.Session(ga4.FileExport(tmp_path)).publish(sandbox.warehouse)


def test_example_script_plans_and_publishes(fake_bigquery, monkeypatch, capsys):
    fake_bigquery.put_table("p.analytics_1.events_20260301", to_arrow(session("/", "/cart", at="2026-03-01T12:00:00")))
    monkeypatch.setattr(
        "ga4sdk.engines.bigquery.catalog.create_default_client",
        lambda _: contextlib.nullcontext(fake_bigquery.client()),
    )
    example = Path(__file__).parents[3] / "examples" / "publish_to_bigquery.py"
    for flags, expected in (([], "Estimated"), (["--publish"], "Billed")):
        assert fake_bigquery.table_names("p.ga4") == []
        monkeypatch.setattr("sys.argv", [example.name, "p.analytics_1", "p.ga4", *flags])
        runpy.run_path(str(example), run_name="__main__")
        assert expected in capsys.readouterr().out
    assert [row["page_views"] for row in fake_bigquery.rows("p.ga4.sessions")] == [2]
