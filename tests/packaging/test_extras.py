"""Without the extra `farmhash`, only `farm_fingerprint` on DuckDB fails, and before anything is written."""

import subprocess
import sys

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, session


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "farmhash", None)
    sandbox = Sandbox(tmp_path)
    sandbox.put(session("/"))
    return sandbox


def hash_event_column(source):
    return ga4.Event(source).add_columns(hashed=lambda event: ga4.farm_fingerprint(event.name))


def hash_in_step(source):
    return ga4.Session(source).add_step(
        lambda rows: sa.select(rows, ga4.farm_fingerprint(rows.c.user_pseudo_id).label("hashed"))
    )


def hash_in_assertion(source):
    assertion = ga4.never(
        "zero_hash",
        lambda row: ga4.farm_fingerprint(row.user_pseudo_id) == 0,
        "No hash is 0.",
        show=("user_pseudo_id",),
    )
    return ga4.Session(source).add_assertions(assertion)


@pytest.mark.parametrize("create_model", [hash_event_column, hash_in_step, hash_in_assertion])
@pytest.mark.parametrize("method", ["plan", "publish"])
def test_missing_extra_raises_error_before_any_write(sandbox, create_model, method):
    with pytest.raises(ga4.DefinitionError, match=r"Model '\w+'.*pip install 'ga4sdk\[farmhash\]'"):
        getattr(create_model(sandbox.source), method)(sandbox.warehouse)
    assert not sandbox.warehouse.path.exists()


def test_function_name_in_literal_needs_no_extra(sandbox):
    events = ga4.Event(sandbox.source).add_columns(note=lambda event: sa.literal("farm_fingerprint(x)"))
    events.publish(sandbox.warehouse)
    assert set(events.read(sandbox.warehouse)["note"].to_pylist()) == {"farm_fingerprint(x)"}


def test_bigquery_sql_needs_no_extra(sandbox):
    assert "FARM_FINGERPRINT(" in hash_event_column(ga4.BigQueryExport("acme.analytics_1")).sql("bigquery")


def test_call_in_raw_sql_names_extra(sandbox):
    script = """
import sys
sys.modules["farmhash"] = None
import ga4sdk as ga4
call = ga4.raw_sql(duckdb="farm_fingerprint('a')", bigquery="FARM_FINGERPRINT('a')", type=int)
ga4.Event(ga4.FileExport(sys.argv[1])).add_columns(hashed=lambda event: call).publish(ga4.DuckDB(sys.argv[2]))
"""
    command = [sys.executable, "-c", script, sandbox.source.path, sandbox.warehouse.path]
    stderr = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "ga4sdk[farmhash]" in stderr.partition("WarehouseError:")[2]
    assert not sandbox.warehouse.path.exists()
