"""The credit and revenue that `Attribution` assigns to touches."""

import random
from collections import defaultdict
from decimal import Decimal

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, session
from tests.support import oracle
from tests.support.histories import compute_expected_rows, generate_history
from tests.support.tables import get_values, in_daily_session

MODELS = ("first_click", "last_click", "last_non_direct", "linear", "position_based", "time_decay")


def publish_paths(sandbox, *rows, model=None):
    published = sandbox.publish(model or ga4.Attribution(sandbox.source), *rows)
    return sorted(published, key=lambda row: (row["conversion_time"], row["touch_number"]))


def sum_as_decimal(amounts):
    return sum(Decimal(str(amount)) for amount in amounts)


def test_default_models_distribute_credit(sandbox):
    rows = publish_paths(
        sandbox,
        session("/?gclid=1", **in_daily_session(1)),
        session(**in_daily_session(8), referrer="https://www.bing.com/"),
        session(**in_daily_session(15), source="letter", medium="email"),
        session(**in_daily_session(22)),
        purchase("A", 150.0, **in_daily_session(22, "10:05")),
    )
    assert get_values(rows, "channel") == ["Paid Search", "Organic Search", "Email", "Direct"]
    assert {model: get_values(rows, f"revenue_{model}") for model in MODELS} == {
        "first_click": [150, 0, 0, 0],
        "last_click": [0, 0, 0, 150],
        "last_non_direct": [0, 0, 150, 0],
        "linear": [37.5] * 4,
        "position_based": [60, 15, 15, 60],
        "time_decay": [10, 20, 40, 80],
    }
    assert get_values(rows, "credit_position_based") == [0.4, 0.1, 0.1, 0.4]


def test_each_click_before_conversion_counts_once(sandbox):
    pages = ["/?gclid=1", "/shop", "/?gclid=1", "/?msclkid=2", "/?gclid=3", "/", "/?ttclid=4"]
    rows = publish_paths(sandbox, session(*pages, **in_daily_session(1)), purchase(**in_daily_session(1, "10:05")))
    assert [(row["source"], row["touch_time"].minute) for row in rows] == [("google", 0), ("bing", 3), ("google", 4)]


def test_session_is_direct_only_before_first_touch(sandbox):
    purchases = purchase("A", **in_daily_session(1, "10:00:30")), purchase("B", **in_daily_session(1, "10:05"))
    rows = publish_paths(sandbox, session("/", "/?gclid=1"), *purchases)
    assert [(row["transaction_id"], row["channel"], row["touch_time"].minute) for row in rows] == [
        ("A", "Direct", 0),
        ("B", "Paid Search", 1),
    ]


def test_click_id_with_and_without_campaign_is_one_touch(sandbox):
    campaign_params = {"source": "google", "medium": "cpc", "campaign": "brand"}
    clicks = [event("session_start", page="/?gclid=1"), event(page="/?gclid=1", params=campaign_params)]
    rows = publish_paths(
        sandbox,
        clicks,
        event(params=campaign_params, **in_daily_session(1, "10:01")),
        purchase(**in_daily_session(1, "10:05")),
    )
    assert get_values(rows, "campaign") == ["brand"]


def test_lookback_is_measured_in_24_hour_days(sandbox):
    outside_window, inside_window = (
        session(**in_daily_session(1, "09:59", session=99)),
        session("/?gclid=1", **in_daily_session(1)),
    )
    model = ga4.Attribution(sandbox.source, lookback_days=3)
    rows = publish_paths(
        sandbox, outside_window, inside_window, purchase(**in_daily_session(4, session=None)), model=model
    )
    assert [(row["source"], row["days_before"]) for row in rows] == [("google", 3)]


@pytest.mark.parametrize("user", [None, "unknown"])
def test_conversion_without_touch_has_one_direct_row(sandbox, user):
    (row,) = publish_paths(sandbox, session("/?gclid=1", user=None), purchase("A", 7.0, user=user, session=None))
    assert (row["channel"], row["touch_time"], row["session_id"]) == ("Direct", None, None)
    assert {(row[f"credit_{model}"], row[f"revenue_{model}"]) for model in MODELS} == {(1, 7)}


def test_key_events_convert_and_duplicate_purchases_do_not(sandbox):
    model = ga4.Attribution(ga4.Session(sandbox.source, key_events="sign_up"))
    rows = publish_paths(
        sandbox,
        [event("sign_up")] * 2,
        purchase(**in_daily_session(1, "10:01")),
        purchase(**in_daily_session(9)),
        model=model,
    )
    assert [(row["conversion_name"], row["revenue_linear"]) for row in rows] == [("sign_up", None), ("purchase", 100)]


def test_late_shard_adds_touch_to_later_conversion(sandbox):
    publish_paths(sandbox, purchase(**in_daily_session(25)))
    assert get_values(publish_paths(sandbox, session("/?gclid=1", **in_daily_session(1))), "credit_linear") == [
        0.5,
        0.5,
    ]


def test_session_rules_and_channel_hook_apply_to_touches(sandbox):
    sessions = ga4.Session(sandbox.source, channel=lambda touch: sa.func.upper(touch.source))
    sessions.add_source_medium_rules(lambda event: ga4.Rule(event.page_path == "/qr", source="poster", medium="print"))
    rows = publish_paths(
        sandbox, session("/?gclid=1", "/qr"), purchase(**in_daily_session(1, "10:05")), model=ga4.Attribution(sessions)
    )
    assert get_values(rows, "channel") == ["GOOGLE", "POSTER"]


class PaidOnly(ga4.Attribution):
    def weights(self, touch):
        return {"paid": sa.case((touch.medium == "cpc", 3), (touch.is_direct, -1)), "none": 0}


def test_custom_weights_are_normalized(sandbox):
    rows = publish_paths(
        sandbox,
        session("/?gclid=1", **in_daily_session(1)),
        purchase(**in_daily_session(2)),
        model=PaidOnly(sandbox.source),
    )
    assert (get_values(rows, "credit_paid"), get_values(rows, "credit_none")) == ([1, 0], [0.5, 0.5])


def test_changed_half_life_rebuilds_rows(sandbox):
    publish_paths(sandbox, session(**in_daily_session(1)), purchase("A", 30.0, **in_daily_session(2)))
    changed = ga4.Attribution(sandbox.source, half_life_days=1)
    changed.publish(sandbox.warehouse, rebuild="changed")
    rows = publish_paths(sandbox, model=changed)
    assert get_values(rows, "revenue_time_decay") == [10, 20]


def test_split_amounts_sum_exactly(sandbox):
    generator, rows, amounts = random.Random(1), [], {}
    for user, amount in enumerate(
        [0.01, 100.0, 19.99, -3.33, 0.0, 1234.567891, *(generator.randint(1, 10**7) / 100 for _ in range(20))]
    ):
        days = generator.sample(range(1, 9), generator.randint(1, 7))
        rows += [
            *(event(**in_daily_session(day, user=str(user))) for day in days),
            purchase("A", amount, **in_daily_session(9, user=str(user))),
        ]
        amounts[str(user)] = amount
    paths = defaultdict(list)
    for row in publish_paths(sandbox, rows):
        paths[row["user_pseudo_id"]].append(row)
    for model in MODELS:
        assert {sum_as_decimal(get_values(touches, f"credit_{model}")) for touches in paths.values()} == {1}
        totals = {
            user: float(sum_as_decimal(get_values(touches, f"revenue_{model}"))) for user, touches in paths.items()
        }
        assert totals == amounts


def test_large_amount_does_not_overflow(sandbox):
    rows = publish_paths(
        sandbox, event(**in_daily_session(1)), purchase("A", 5e10, currency="IDR", **in_daily_session(2))
    )
    assert get_values(rows, "revenue_linear") == [2.5e10, 2.5e10]


@pytest.mark.parametrize("seed", range(2))
def test_random_history_revenue_is_fully_attributed(sandbox, seed):
    events = compute_expected_rows(generate_history(seed))
    rows, purchases = publish_paths(sandbox, events), oracle.compute_transactions(events)
    revenue = sum_as_decimal(row["revenue_usd"] or 0 for row in purchases)
    for model in MODELS:
        assert sum_as_decimal(get_values(rows, f"credit_{model}")) == len(purchases)
        assert sum_as_decimal(row[f"revenue_usd_{model}"] or 0 for row in rows) == revenue
