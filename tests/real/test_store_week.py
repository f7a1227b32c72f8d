"""One week of Google's public store sample produces its known metrics, and the same sessions as the oracle."""

import itertools
import json
from collections import defaultdict
from pathlib import Path
from unittest.mock import ANY

import duckdb
import pyarrow.compute as pc
import pytest

import ga4sdk as ga4
from tests.support import oracle
from tests.support.oracle import touches
from tests.support.tables import select_keys

WEEK_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "store-week"
pytestmark = pytest.mark.skipif(not WEEK_DIRECTORY.exists(), reason="The store sample is not available.")

# Selects the fields that the oracle uses. No row is a duplicate, so each gets a unique batch_event_index.
RAW_ROWS_SQL = """
SELECT to_json(list(json_merge_patch('{}', json_object(
    'event_date', event_date, 'event_timestamp', event_timestamp, 'event_name', event_name, 'user_id', user_id,
    'user_pseudo_id', user_pseudo_id, 'stream_id', stream_id::VARCHAR, 'platform', platform,
    'device', {category: device.category, language: device.language}, 'geo', {country: geo.country},
    'ecommerce', IF(event_name = 'purchase', ecommerce, NULL), 'event_value_in_usd', event_value_in_usd,
    'batch_event_index', file_row_number,
    'event_params',
    [{key: p.key, value: json_merge_patch('{}', to_json(p.value))} FOR p IN event_params IF p.key IN $keys]
)))) FROM read_parquet($files, file_row_number = true) GROUP BY user_pseudo_id
"""
PAGE_KEYS, TOUCH_KEYS = ("page_location", "page_referrer"), ("source", "medium", "campaign", "term", "gclid")
OTHER_KEYS = "ga_session_id ga_session_number session_engaged engagement_time_msec transaction_id value currency"


def publish_models(directory, warehouse):
    source = ga4.FileExport(directory)
    models = [ga4.Session(source), ga4.Transaction(source), ga4.Event(source, "purchase")]
    result = ga4.Project(models).publish(warehouse)
    return result, {model.name: model for model in models}


def read_tables(models, warehouse):
    keys = {name: "session_id" if name == "sessions" else "event_id" for name in models}
    return {name: model.read(warehouse).sort_by(keys[name]) for name, model in models.items()}


@pytest.fixture(scope="module")
def full_build(tmp_path_factory):
    warehouse = ga4.DuckDB(tmp_path_factory.mktemp("week") / "ga4.duckdb")
    result, models = publish_models(WEEK_DIRECTORY, warehouse)
    return read_tables(models, warehouse) | {"result": result}


def sum_column(table, column):
    return pc.sum(table[column]).as_py()


def test_all_events_are_read_without_duplicates(full_build):
    counts = full_build["result"]["sessions"]
    assert (counts.rows_read, counts.rows_deduplicated) == (245_209, 0)
    assert sum_column(full_build["sessions"], "events") == 245_209


def test_session_metrics_match_known_values(full_build):
    sessions = full_build["sessions"]
    assert (len(sessions), len(sessions["user_pseudo_id"].unique())) == (26_331, 22_847)
    sums = [sum_column(sessions, column) for column in ("is_engaged", "page_views", "engagement_time_msec")]
    assert sums == [24_899, 85_636, 1_228_365_026]
    assert pc.sum(pc.not_equal(pc.day(sessions["session_start"]), pc.day(sessions["session_end"]))).as_py() == 43


def test_purchase_metrics_match_in_every_table(full_build):
    transactions, sessions = full_build["transactions"], full_build["sessions"]
    assert len(full_build["purchase"]) == 144
    assert (len(transactions), sum_column(transactions, "revenue_usd")) == (142, 7_944)
    assert (sum_column(sessions, "purchases"), sum_column(sessions, "revenue_usd")) == (142, 7_944)


def test_daily_runs_with_expiring_shards_equal_full_build(full_build, tmp_path):
    warehouse, directory = ga4.DuckDB(tmp_path / "ga4.duckdb"), tmp_path / "export"
    directory.mkdir()
    for shard in sorted(WEEK_DIRECTORY.iterdir()):
        (directory / shard.name).symlink_to(shard)
        result, models = publish_models(directory, warehouse)
        (directory / shard.name).unlink()
        assert len(result.days) == 1
    assert all(rows.equals(full_build[name]) for name, rows in read_tables(models, warehouse).items())


def read_rows_by_user():
    arguments = {"keys": [*PAGE_KEYS, *TOUCH_KEYS, *OTHER_KEYS.split()], "files": f"{WEEK_DIRECTORY}/*.parquet"}
    with duckdb.connect() as connection:
        return (json.loads(text) for (text,) in connection.execute(RAW_ROWS_SQL, arguments).fetchall())


def is_unsupported_by_oracle(rows):
    """The oracle has no `event_id` to order simultaneous pages or touches, and requires a touch to have a source."""
    values_by_timestamp = defaultdict(set)
    for row in rows:
        params = {param["key"]: param["value"].get("string_value") for param in row["event_params"]}
        if params.get("medium") and not params.get("source"):
            return True
        for keys in (PAGE_KEYS, TOUCH_KEYS):
            values = tuple(map(params.get, keys))
            if any(values):
                values_by_timestamp[row["event_timestamp"], keys].add(values)
    return any(len(values) > 1 for values in values_by_timestamp.values())


def test_sessions_match_oracle(full_build, monkeypatch):
    monkeypatch.setattr(touches, "CHANNELS", defaultdict(lambda: ANY, touches.CHANNELS))
    actual = {(row["user_pseudo_id"], row["ga_session_id"]): row for row in full_build["sessions"].to_pylist()}
    for rows in itertools.filterfalse(is_unsupported_by_oracle, read_rows_by_user()):
        for key, expected in oracle.compute_sessions(rows).items():
            assert select_keys(actual.pop(key), expected) == expected
    assert len(actual) < 100
