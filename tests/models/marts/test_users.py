"""The rows of `Users` and `DailyChannels`."""

import datetime as dt
from collections import Counter, defaultdict

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, session
from tests.support import oracle
from tests.support.histories import compute_expected_rows, generate_history
from tests.support.oracle.purchases import sum_amounts
from tests.support.tables import in_daily_session


def test_first_touch_and_last_non_direct_touch(sandbox):
    users = ga4.Users(sandbox.source)
    sandbox.publish(
        users,
        session(**in_daily_session(1)),
        session(**in_daily_session(2), source="letter", medium="email", campaign="spring"),
    )
    (row,) = sandbox.publish(users, session("/?gclid=1", **in_daily_session(20)), session(**in_daily_session(28)))
    assert (row["first_channel"], row["first_campaign"]) == ("Direct", None)
    assert (row["last_source"], row["last_campaign"]) == ("google", None)
    assert (row["sessions"], row["first_date"], row["last_date"]) == (4, dt.date(2026, 3, 1), dt.date(2026, 3, 28))


def test_user_is_deleted_when_rewritten_shard_omits_it(sandbox):
    users = ga4.Users(sandbox.source)
    sandbox.publish(users, session(user="deleted"), session(user="retained"))
    assert [row["user_key"] for row in sandbox.publish(users, session(user="retained"))] == ["retained"]


def test_by_person_merges_clients_and_stitched_sessions(sandbox):
    users = ga4.Users(ga4.Session(sandbox.source, stitch=True), by="person", user_properties="plan")
    sandbox.publish(
        users, session(**in_daily_session(1), user="phone", user_properties={"plan": "free"}), session(user="other")
    )
    rows = sandbox.publish(
        users, *(session(**in_daily_session(2), user=client, user_id="ada") for client in ("phone", "desk"))
    )
    assert {row["user_key"]: (row["sessions"], row["plan"]) for row in rows} == {"ada": (3, "free"), "other": (1, None)}


def test_user_property_is_latest_value_after_out_of_order_shards(sandbox):
    users = ga4.Users(sandbox.source, user_properties=["plan", ga4.Param("score", int)])
    sandbox.publish(
        users, event(**in_daily_session(5), user_properties={"plan": "basic"}), event(**in_daily_session(6))
    )
    (row,) = sandbox.publish(users, event(**in_daily_session(1), user_properties={"plan": "trial", "score": 3}))
    assert (row["plan"], row["score"]) == ("basic", 3)


@pytest.mark.parametrize("model", [ga4.Users, ga4.DailyChannels])
@pytest.mark.parametrize("second_session", [1, 2])
def test_mixed_currencies_sum_only_in_usd(sandbox, model, second_session):
    euro_purchase = purchase("B", 10.0, currency="EUR", usd=11.0, session=second_session)
    (row,) = sandbox.publish(model(sandbox.source), purchase("A", 5.0), euro_purchase, purchase("C", 1.0, session=3))
    assert (row["revenue"], row["currency"], row["revenue_usd"]) == (None, None, 17)


def test_daily_channels_groups_by_last_non_direct_touch(sandbox):
    daily = ga4.DailyChannels(ga4.Session(sandbox.source, key_events="sign_up"), touch="last_non_direct")
    rows = sandbox.publish(daily, session("/?gclid=1", **in_daily_session(1)), event("sign_up", **in_daily_session(2)))
    assert [(row["channel"], row["key_events"]) for row in rows] == [("Paid Search", 0), ("Paid Search", 1)]


@pytest.mark.parametrize("seed", range(2))
def test_totals_match_oracle_sessions(sandbox, seed):
    rows = compute_expected_rows(generate_history(seed))
    users, daily = ga4.Users(sandbox.source), ga4.DailyChannels(sandbox.source)
    sandbox.put(rows)
    ga4.Project([users, daily]).publish(sandbox.warehouse)

    group = ("date", "channel", "source", "medium", "campaign")
    for model, key_columns, session_key_columns in ((users, ["user_key"], ["user_pseudo_id"]), (daily, group, group)):
        expected = defaultdict(list)
        for session_row in oracle.compute_sessions(rows).values():
            expected[tuple(session_row[name] for name in session_key_columns)].append(session_row)
        actual = Counter(
            (
                *(row[name] for name in key_columns),
                row["sessions"],
                row["engaged_sessions"],
                row["purchases"],
                row["revenue_usd"],
            )
            for row in sandbox.rows(model)
        )
        assert actual == Counter((*key, *compute_totals(session_rows)) for key, session_rows in expected.items())


def compute_totals(sessions):
    engaged_count, purchase_count = (sum(row[name] for row in sessions) for name in ("is_engaged", "purchases"))
    return len(sessions), engaged_count, purchase_count, sum_amounts(row["revenue_usd"] for row in sessions)
