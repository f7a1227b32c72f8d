"""Malformed and extreme values neither fail a run nor affect other rows."""

import math

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, event, purchase, refund, shard_path, write_shards

INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)
CAMPAIGN_BY_URL = {
    "https://a.example/?utm_source=s&utm_campaign=100%": "100%",
    "https://a.example/?utm_source=s&utm_campaign=%E6%97": "%E6%97",
    "https://a.example/?utm_source=s&utm_campaign=%zz%4": "%zz%4",
    "https://a.example/?utm_source=s&utm_campaign=%ED%A0%80": "%ED%A0%80",
    "https://a.example/?&&=&utm_source=s&utm_campaign=%C3%A9=%2525#?utm_campaign=b": "é=%25",
    "http://[::1/?utm_source=s&utm_campaign=a": "a",
    "://": None,
    "https://": None,
    "?": None,
    "not a url \x00\n": None,
    "https://a.example/" + "%" * 50_000: None,
}


def publish_rows(sandbox, *rows):
    """Publish `rows`, and return the sessions and the transactions, each keyed by user."""
    models = ga4.Session(sandbox.source), ga4.Transaction(sandbox.source)
    sandbox.put(*rows)
    ga4.Project(models).publish(sandbox.warehouse)
    return [{row["user_pseudo_id"]: row for row in model.read(sandbox.warehouse).to_pylist()} for model in models]


def test_malformed_urls_are_stored_unchanged(sandbox):
    rows = [event(user=f"u{index:02}", page=url, referrer=url) for index, url in enumerate(CAMPAIGN_BY_URL)]
    sessions = sandbox.publish(ga4.Session(sandbox.source).add_query_parameters("utm_campaign"), rows)
    assert {row["landing_page"]: row["utm_campaign"] for row in sessions} == CAMPAIGN_BY_URL


def test_non_finite_and_huge_amounts_count_as_missing(sandbox):
    amounts = {"nan": math.nan, "infinite": math.inf, "negative infinite": -math.inf, "huge": 1e300}
    rows = [purchase(f"{user} valid", 10.0, user=user) for user in amounts]
    rows += [
        make_order(user, amount, user=user, at="2026-03-01 11:00", items=[{"price": amount, "quantity": INT64_MAX}] * 2)
        for user, amount in amounts.items()
        for make_order in (purchase, refund)
    ]
    sessions, _ = publish_rows(sandbox, rows)
    assert {user: (row["purchases"], row["revenue"]) for user, row in sessions.items()} == dict.fromkeys(
        amounts, (2, 10)
    )


def test_int64_limits_do_not_overflow(sandbox):
    def make_extreme_event(number, at):
        params = dict.fromkeys(["engagement_time_msec", "ga_session_number"], number)
        return event(user=str(number), session=number, at=at, params=params, batch_page_id=number)

    rows = [
        make_extreme_event(number, at)
        for number in (INT64_MAX, INT64_MIN)
        for at in ("2026-03-01 23:58", "2026-03-01 23:59", "2026-03-02")
    ]
    sessions, _ = publish_rows(sandbox, rows, event(params={"engagement_time_msec": 5}))
    assert {row["ga_session_id"]: row["events"] for row in sessions.values()} == {INT64_MAX: 3, INT64_MIN: 3, 1: 1}
    assert sessions["u1"]["engagement_time_msec"] == 5


def test_out_of_range_timestamps_lose_no_event(sandbox):
    timestamps = [
        0,
        -1,
        INT64_MAX,
        INT64_MIN,
        INT64_MIN + 1,
        253402300799999999,
        253402300800000000,
        -62135596800000000,
    ]
    single_event_sessions = [
        purchase(str(timestamp), user=str(timestamp)) | {"event_timestamp": timestamp} for timestamp in timestamps
    ]
    multi_event_session = [event(user="all") | {"event_timestamp": timestamp} for timestamp in timestamps]
    sessions, transactions = publish_rows(
        sandbox, single_event_sessions, multi_event_session, event(), event(at="2026-03-01 10:01")
    )
    assert {user: row["events"] for user, row in sessions.items()} == {"u1": 2, "all": 8} | {
        str(timestamp): 1 for timestamp in timestamps
    }
    assert (sessions["u1"]["duration_seconds"], len(transactions)) == (60, len(timestamps))


def test_session_of_million_events_is_one_row(tmp_path):
    sandbox = Sandbox(tmp_path)
    [template_path] = write_shards(tmp_path / "template", [event(page="/", params={"engagement_time_msec": 2})])
    query = (
        "SELECT template.* REPLACE (event_timestamp + 1000 * range AS event_timestamp)"
        f" FROM '{template_path}' AS template, range(1000000)"
    )
    sessions = ga4.Session(sandbox.source)
    duckdb.connect().execute(f"COPY ({query}) TO '{shard_path(tmp_path / 'export', '2026-03-01')}'")
    [row] = sandbox.publish(sessions)
    assert (row["events"], row["page_views"], row["engagement_time_msec"]) == (10**6, 10**6, 2 * 10**6)
    assert row["duration_seconds"] == pytest.approx(999.999, abs=1)
