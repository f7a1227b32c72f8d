"""The history generator and its reference model of shard selection."""

import datetime as dt
from collections import Counter

import pyarrow.parquet as pq
import pytest

from ga4sdk.testing import Sandbox, event
from tests.support import oracle
from tests.support.histories import DeleteShard, PutShard, Run, compute_expected_rows, generate_history, replay_history
from tests.support.oracle.events import get_event_order

DATE = dt.date(2026, 3, 1)


def build_put_step(export_type, *hours):
    return PutShard(DATE, export_type, [event(f"{export_type} {hour}", at=f"{DATE} {hour}:00") for hour in hours])


TOP_UP_HISTORY = [build_put_step("fresh", 11), build_put_step("intraday", 10, 11, 12), Run()]


@pytest.mark.parametrize(
    ("history", "expected_names"),
    [
        ([build_put_step("daily", 10), Run(), build_put_step("daily", 11)], ["daily 10"]),
        ([build_put_step("intraday", 10), Run(), build_put_step("daily", 11), Run()], ["daily 11"]),
        (
            [build_put_step("daily", 10), Run(), DeleteShard(DATE, "daily"), build_put_step("intraday", 11), Run()],
            ["daily 10"],
        ),
        (
            [build_put_step("daily", 10), DeleteShard(DATE, "daily"), build_put_step("intraday", 11), Run()],
            ["intraday 11"],
        ),
        (TOP_UP_HISTORY, ["fresh 11", "intraday 12"]),
        ([*TOP_UP_HISTORY, DeleteShard(DATE, "intraday"), Run()], ["fresh 11", "intraday 12"]),
        (
            [*TOP_UP_HISTORY, DeleteShard(DATE, "fresh"), build_put_step("intraday", 13), Run()],
            ["fresh 11", "intraday 12"],
        ),
        ([*TOP_UP_HISTORY, DeleteShard(DATE, "intraday"), build_put_step("fresh", 10), Run()], ["fresh 10"]),
    ],
)
def test_expected_rows_come_from_last_highest_priority_shard(history, expected_names):
    assert [row["event_name"] for row in compute_expected_rows(history)] == expected_names


def test_history_is_deterministic_for_seed():
    assert repr(compute_expected_rows(generate_history(3))) == repr(compute_expected_rows(generate_history(3)))


def test_every_run_has_shard(tmp_path):
    sandbox = Sandbox(tmp_path)
    file_counts = [len(pq.ParquetDataset(tmp_path).files) for _ in replay_history(generate_history(0), sandbox)]
    assert file_counts and min(file_counts) > 0


def test_distinct_events_have_distinct_order():
    for seed in range(20):
        events = oracle.deduplicate_events(compute_expected_rows(generate_history(seed)))
        assert len(set(map(get_event_order, events))) == len(events)


def detect_edge_cases(rows):
    sessions, transactions = oracle.compute_sessions(rows), oracle.compute_transactions(rows)
    ids = [row["transaction_id"] for row in transactions if row["transaction_id"]]
    return {
        "duplicate": len(oracle.deduplicate_events(rows)) < len(rows),
        "session id reused after weeks": any(row["duration_seconds"] > 20 * 86_400 for row in sessions.values()),
        "lookback boundary": sessions != oracle.compute_sessions(rows, 30 - 1e-10),
        "mixed currencies": any(row["revenue"] is None for row in sessions.values()),
        "id shared by users": len(set(ids)) < len(ids),
        "full refund": any(row["net_revenue"] == 0 for row in transactions),
        "partial refund": any(0 < row["refund_value"] < row["revenue"] for row in transactions),
        "unmatched refund": bool(oracle.find_unmatched_refunds(rows)),
        "no user": any(row["user_pseudo_id"] is None for row in transactions),
    }


def test_histories_cover_each_edge_case_twice():
    counts = Counter()
    for seed in range(20):
        counts.update(detect_edge_cases(compute_expected_rows(generate_history(seed))))
    assert min(counts.values()) > 1, counts
