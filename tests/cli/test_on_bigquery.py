"""The commands on the fake BigQuery server, whose bytes are modelled."""

import contextlib
import datetime as dt
from pathlib import Path

import pytest

from ga4sdk.testing import purchase, to_arrow
from tests.support.fake_bigquery import FakeBigQuery

pytestmark = pytest.mark.bigquery

EXPORT, TABLES = "p.analytics_123", "p.analytics_123_ga4sdk"
CONFIG = f"""
[export]
dataset = "{EXPORT}"
[tables.sessions]
preset = "minimal"
skip = ["source_medium"]
[tables.purchase]
event_name = "purchase"
"""


@pytest.fixture
def fake_bigquery(monkeypatch, shop_rows):
    with FakeBigQuery() as server:
        client = server.client()
        monkeypatch.setattr(
            "ga4sdk.engines.bigquery.catalog.create_default_client", lambda _: contextlib.nullcontext(client)
        )
        for day in {row["event_date"] for row in shop_rows}:
            server.put_table(f"{EXPORT}.events_{day}", to_arrow([r for r in shop_rows if r["event_date"] == day]))
        yield server


@pytest.fixture
def published(run, fake_bigquery):
    Path("ga4sdk.toml").write_text(CONFIG)
    run("publish")
    fake_bigquery.clear_history()
    return fake_bigquery


def test_inspect_reports_cost_without_creating_tables(run, fake_bigquery):
    result = run.get_json("inspect", EXPORT)["exports"][0]
    assert result["events"] == {"page_view": 3, "quiz": 3, "session_start": 3, "purchase": 1}
    assert result["bytes_billed"] == fake_bigquery.bytes_billed > 0
    assert {statement.statement_type for statement in fake_bigquery.statements} == {"SELECT"}


def test_init_writes_datasets_and_budget(run, fake_bigquery):
    assert "Billed: " in run("init", EXPORT, "--max-bytes-billed", "2 GB").stdout
    assert f'dataset = "{TABLES}"\nmax_bytes_billed = "2 GB"' in Path("ga4sdk.toml").read_text()


def test_plan_estimates_and_bills_nothing(run, fake_bigquery):
    Path("ga4sdk.toml").write_text(CONFIG)
    assert "Estimated: " in run("plan").stdout
    assert fake_bigquery.bytes_billed == 0


def test_status_is_free_and_check_reports_cost(run, published):
    assert (run.get_json("status")["is_current"], published.bytes_billed) == (True, 0)
    assert run.get_json("check", code=1)["bytes_billed"] == published.bytes_billed > 0


def test_verify_detects_changed_row_without_writing(run, published):
    published.execute(f"UPDATE `{TABLES}.sessions` SET events = 99 WHERE ga_session_id = 2")
    before = published.table_names(TABLES), published.rows(f"{TABLES}._ga4sdk_ledger")
    result = run.get_json("verify", "--start", "2026-03-02", "--end", "2026-03-02", code=1)
    assert [(t["table"], t["rows"], t["missing"]) for t in result["tables"]] == [("sessions", 1, 1), ("purchase", 1, 0)]
    assert result["bytes_billed"] == published.bytes_billed
    assert (published.table_names(TABLES), published.rows(f"{TABLES}._ga4sdk_ledger")) == before


def test_verify_skips_expired_partitions(run, fake_bigquery):
    today = dt.datetime.now(dt.UTC).date()
    fake_bigquery.put_table(f"{EXPORT}.events_{today:%Y%m%d}", to_arrow([purchase(at=f"{today} 00:00:00")]))
    Path("ga4sdk.toml").write_text(CONFIG)
    run("publish", "-s", "purchase")
    Path("ga4sdk.toml").write_text(f"{CONFIG}partition_expiration_days = 2")
    run("publish", "-s", "purchase")
    result = run.get_json("verify", "-s", "purchase", "--start", "2026-03-01")
    assert (result["days"], len(result["past_retention"])) == ([str(today)], 3)


def test_billed_commands_enforce_budget(run, published):
    for command in (
        ["publish", "--rebuild"],
        ["check"],
        ["inspect"],
        ["verify"],
        ["report"],
        ["init", EXPORT, "-o", "x"],
    ):
        assert run.get_json(*command, "--max-bytes-billed", "1 kB", code=2)["error"] == "BudgetError", command
    assert published.bytes_billed == 0


def test_dataform_declarations_name_dataset(run, published):
    paths = run.get_json("declare", "dataform")["paths"]
    assert "analytics_123_ga4sdk" in Path(paths[0]).read_text()
