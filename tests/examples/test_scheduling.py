import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import duckdb
import functions_framework
import pytest

import ga4sdk as ga4
from ga4sdk.config import load_project
from ga4sdk.testing import Sandbox, session

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "scheduling"
LOAD_COMPLETED_ENTRY = (EXAMPLE_DIRECTORY / "export_arrived.json").read_text()
CONFIG = '[export]\npath = "export"\n[tables.sessions]\nassertions = { timeliness = false }\n'


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """Return a file-based project with one unpublished shard, and set GA4SDK_PROJECT to it."""
    sandbox = Sandbox(tmp_path)
    sandbox.put(session(at="2026-03-01 10:00"))
    (tmp_path / "ga4sdk.toml").write_text(CONFIG)
    monkeypatch.setenv("GA4SDK_PROJECT", str(tmp_path))
    return sandbox


@pytest.fixture
def post_message(sandbox, capsys, monkeypatch):
    """Return a function that posts a message like Eventarc, and returns the HTTP status and the log entry."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "main", None)
    monkeypatch.setenv("FUNCTION_SIGNATURE_TYPE", "cloudevent")
    client = functions_framework.create_app("on_export", str(EXAMPLE_DIRECTORY / "main.py"), "cloudevent").test_client()
    headers = {"ce-id": "1", "ce-specversion": "1.0", "ce-type": "google.cloud.pubsub.topic.v1.messagePublished"}

    def post_text(text):
        body = {"message": {"data": base64.b64encode(text.encode()).decode()}}
        response = client.post("/", json=body, headers=headers | {"ce-source": "topics/ga4-export"})
        return response.status_code, json.loads(capsys.readouterr().out)

    return post_text


def run_job():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(["sh", EXAMPLE_DIRECTORY / "run.sh"], env=os.environ | {"PATH": path}, check=False).returncode


def count_sessions(sandbox):
    return len(sandbox.rows(ga4.Session(sandbox.source)))


def test_example_config_loads_bigquery_project():
    project = load_project(EXAMPLE_DIRECTORY)
    assert [table.name for table in project.tables()] == ["sessions", "transactions"]
    assert project.warehouse == ga4.BigQuery("acme-shop.ga4", max_bytes_billed="50 GB")


def test_job_publishes_and_exits_with_0(sandbox):
    assert (run_job(), count_sessions(sandbox)) == (0, 1)


def test_job_exits_with_1_on_assertion_failure(sandbox):
    sandbox.put(session(at="2026-03-03 10:00", session=2))
    assert (run_job(), count_sessions(sandbox)) == (1, 2)


def test_load_message_publishes_and_logs_success(sandbox, post_message):
    status, entry = post_message(LOAD_COMPLETED_ENTRY)
    assert (status, entry["severity"], entry["ga4sdk_status"]) == (200, "INFO", "succeeded")
    assert (entry["shard"], entry["days"], count_sessions(sandbox)) == ("events_20260301", ["2026-03-01"], 1)


def test_duplicate_message_reads_no_shard(post_message):
    post_message(LOAD_COMPLETED_ENTRY)
    assert post_message(LOAD_COMPLETED_ENTRY)[1]["days"] == []


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(LOAD_COMPLETED_ENTRY.replace("events_2026", "events_intraday_2026"), id="intraday"),
        pytest.param(LOAD_COMPLETED_ENTRY.replace('"error": {}', '"error": {"code": 8}'), id="failed load"),
        "{}",
        "hello",
    ],
)
def test_unrelated_message_is_acknowledged_without_run(sandbox, post_message, text):
    status, entry = post_message(text)
    assert (status, entry["ga4sdk_status"]) == (200, "ignored")
    assert not sandbox.warehouse.path.exists()


def test_failed_assertion_is_logged_by_name(sandbox, post_message):
    sandbox.put(session(at="2026-03-03 10:00", session=2))
    status, entry = post_message(LOAD_COMPLETED_ENTRY)
    assert (status, entry["severity"], entry["ga4sdk_status"]) == (200, "ERROR", "assertions_failed")
    assert "sessions.no_missing_days" in entry["message"]


def test_error_is_logged_and_not_retried(sandbox, post_message):
    (sandbox.folder / "ga4sdk.toml").write_text(CONFIG + "lookback_dais = 3\n")
    status, entry = post_message(LOAD_COMPLETED_ENTRY)
    assert (status, entry["severity"], entry["ga4sdk_status"]) == (200, "ERROR", "failed")
    assert "lookback_days" in entry["message"]


def test_locked_warehouse_triggers_redelivery(sandbox, post_message):
    duckdb.connect(sandbox.warehouse.path).close()
    with duckdb.connect(sandbox.warehouse.path, read_only=True):
        status, entry = post_message(LOAD_COMPLETED_ENTRY)
    assert (status, entry["ga4sdk_status"]) == (500, "busy")
