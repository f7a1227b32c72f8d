"""The scripts in examples/, run on a few events."""

import runpy
from pathlib import Path

import duckdb
import pytest

from ga4sdk.testing import event, purchase, session, write_shards

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def example_export(tmp_path, monkeypatch):
    """Write an export in the working directory, and pass its path as the script's argument."""
    purchase_row = purchase("A", 30.0, at="2026-03-02 10:00", session=2, items=[{"item_params": {"margin": 4}}])
    rating_row = event("video_rated", params={"stars": "5"}, user_properties={"plan": "pro"})
    write_shards(tmp_path / "exports", [*session("/?ref=partner"), rating_row, purchase_row])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["example", "exports"])


def run_example(file_name):
    runpy.run_path(str(EXAMPLES / file_name), run_name="__main__")


def fetch_rows(sql):
    with duckdb.connect("ga4.duckdb") as connection:
        return connection.sql(sql).fetchall()


def test_subclass_example_attributes_revenue_to_partner():
    run_example("subclass.py")
    rows = fetch_rows("SELECT channel, revenue_marketing FROM attribution ORDER BY touch_number")
    assert rows == [("Partners", 30), ("Direct", 0)]


def test_publishing_example_writes_tables_and_parquet():
    run_example("publishing_script.py")
    assert fetch_rows("SELECT sessions, revenue, plan FROM users") == [(2, 30, "pro")]
    assert fetch_rows("SELECT sum(sessions) FROM 'daily_channels/*.parquet'") == [(2,)]


def test_event_factory_example_creates_typed_tables():
    run_example("event_factory.py")
    assert fetch_rows("SELECT stars, plan FROM video_rated") == [(5, "pro")]
    assert fetch_rows("SELECT items[1].margin FROM purchase") == [(4,)]
