"""The columns of `sessions`. Each user is one test case, and the first date is loaded in a separate run."""

import pytest

import ga4sdk as ga4
from ga4sdk.functions import when
from ga4sdk.testing import event, purchase, session
from ga4sdk.testing.rows import SITE_URL
from tests.support.once import once_per_engine
from tests.support.tables import filter_by_user, get_values, select_keys, to_date, to_timestamp

LATER = to_timestamp(1, "10:05")
CASES = {
    "spans midnight": (
        [event(at=to_timestamp(1, "23:58"), page="/a"), event(at=to_timestamp(2, "00:02"), page="/b")],
        {
            "date": to_date(1),
            "events": 2,
            "duration_seconds": 240,
            "landing_page_path": "/a",
            "exit_page": f"{SITE_URL}b",
        },
    ),
    "resumes after weeks": (
        [event(), event(at=to_timestamp(40), user_id="A")],
        {"date": to_date(1), "events": 2, "user_id": "A"},
    ),
    "two session_start events": (
        [event("session_start"), event("session_start", at=LATER)],
        {"events": 2, "page_views": 0},
    ),
    "no session_start event": ([event()], {"events": 1, "is_engaged": False, "purchases": 0, "revenue": 0}),
    "signs in": ([event(), event(at=LATER, user_id="A")], {"user_id": "A"}),
    "changes account": (
        [event(user_id="B"), event(at=LATER, user_id="A"), event(at=to_timestamp(1, "10:09"))],
        {"user_id": "A"},
    ),
    "session_engaged as string": ([event(params={"session_engaged": "1"})], {"is_engaged": True}),
    "session_engaged as integer": ([event(params={"session_engaged": 1}), event(at=LATER)], {"is_engaged": True}),
    "not engaged": ([event(params={"session_engaged": "0"})], {"is_engaged": False}),
    "duplicate rows": (
        [*[event(params={"engagement_time_msec": 5})] * 2, event("scroll", params={"engagement_time_msec": 7})],
        {"events": 2, "page_views": 1, "engagement_time_msec": 12},
    ),
    "views have priority": (
        [
            event("scroll", page="/x"),
            event(at=LATER, page="/a", referrer="/r"),
            event("click", at=to_timestamp(1, "11:00"), page="/y"),
        ],
        {"landing_page": f"{SITE_URL}a", "exit_page": f"{SITE_URL}a", "referrer": f"{SITE_URL}r"},
    ),
    "no view": ([event("scroll", page="/x")], {"landing_page_host": "www.example.com", "exit_page": f"{SITE_URL}x"}),
    "batch order": (
        [event(page="/b", batch_event_index=2), event(page="/a", batch_event_index=1)],
        {"landing_page": f"{SITE_URL}a", "exit_page": f"{SITE_URL}b"},
    ),
    "app": (
        [
            event("screen_view", params={"firebase_screen": "Home"}, platform="IOS"),
            event("screen_view", params={"firebase_screen_class": "Cart"}, at=LATER),
        ],
        {"landing_page": "Home", "exit_page": "Cart", "page_views": 2, "platform": "IOS", "landing_page_host": None},
    ),
    "first non-null value": (
        [
            event(),
            event(at=LATER, geo={"country": "Peru", "city": "Lima"}),
            event(at=to_timestamp(2), geo={"country": "Chad"}),
        ],
        {"country": "Peru", "city": "Lima"},
    ),
    "pick modes": (
        [
            event(params={"score": n}, at=at)
            for n, at in [(None, to_timestamp(1)), (5, LATER), (9, to_timestamp(1, "11:00")), (2, to_timestamp(2))]
        ]
        + [event(params={"score": 3}, at=to_timestamp(2, "11:00")), event(at=to_timestamp(2, "12:00"))],
        {"score_first": 5, "score_last": 3, "score_min": 2, "score_max": 9, "score_present": True},
    ),
    "all values null": (
        [event()],
        {"score_first": None, "score_present": False, "has_login": False, "distinct_item_id": 0, "total_value": 0},
    ),
    "totals": (
        [
            event("add_to_cart", params={"value": 0.1}, items=[{"item_id": "A", "quantity": 2}, {"item_id": "B"}]),
            event("add_to_cart", params={"value": 0.2}, items=[{"item_id": "A", "quantity": 3}], at=to_timestamp(2)),
            event("login", params={"value": 7}, at=LATER),
        ],
        {
            "add_to_cart_or_login_count": 3,
            "has_login": True,
            "high_value_events": 1,
            "distinct_item_id": 2,
            "total_value": 0.3,
            "total_quantity": 5,
            "last_item": "A",
            "key_events": 1,
        },
    ),
    "two currencies": (
        [purchase("T1", 10.0), purchase("T2", 100.0, currency="SEK", usd=9.0, at=LATER)],
        {"purchases": 2, "revenue": None, "revenue_usd": 19},
    ),
}


def create_sessions(source):
    sessions = ga4.Session(source, preset="extended", key_events="login")
    picks = ("first", "last", "min", "max", "present")
    sessions.add_event_params(*(ga4.Param("score", int, pick=pick, rename=f"score_{pick}") for pick in picks))
    return sessions.add_item_columns(ga4.Param("item_id", pick="last", rename="last_item")).add_totals(
        ga4.Count(["add_to_cart", "login"]),
        ga4.HasEvent("login"),
        ga4.Count(where=lambda event: event.param("value", float) > 1, name="high_value_events"),
        ga4.Distinct("items.item_id"),
        ga4.Sum("value", events="add_to_cart"),
        ga4.Sum("items.quantity"),
    )


@once_per_engine
def rows(sandbox):
    sessions = create_sessions(sandbox.source)
    sandbox.put(
        (row | {"user_pseudo_id": user} for user, (events, _) in CASES.items() for row in events),
        event(user=None),
        event(user="no session", session=None),
    )
    sessions.publish(sandbox.warehouse, end=to_date(1))
    return sandbox.publish(sessions)


@pytest.mark.parametrize("case", CASES)
def test_session_columns_match_expected(rows, case):
    expected = CASES[case][1]
    assert [select_keys(row, expected) for row in filter_by_user(rows, case)] == [expected]


def test_events_without_user_or_session_are_excluded(rows):
    assert sorted(get_values(rows, "user_pseudo_id")) == sorted(CASES)


class CustomSession(ga4.Session):
    def get_unique_id(self, event):
        return ga4.hash_id(event.column("stream_id"), super().get_unique_id(event))

    def channel(self, touch):
        return when(touch.source == "crm", "Own", super().channel(touch))

    def is_engaged(self, session):
        return super().is_engaged(session) | (session.page_views >= 2)


def test_hooks_can_override_and_call_defaults(sandbox):
    rows = sandbox.publish(
        CustomSession(sandbox.source),
        session("/a", "/b", source="crm", medium="email"),
        session(at=to_timestamp(1, "11:00"), stream_id="2"),
        session(at=to_timestamp(1, "12:00"), session=2, source="bing", medium="cpc", params={"session_engaged": 1}),
    )
    assert get_values(rows, "channel", "last_non_direct_channel", "is_engaged") == [
        ("Own", "Own", True),
        ("Direct", "Own", False),
        ("Paid Search", "Paid Search", True),
    ]


def test_stitching_prefers_earlier_value_over_later(sandbox):
    sessions = ga4.Session(sandbox.source, preset="minimal", stitch=["plan"]).add_user_properties("plan")
    arguments_by_day = {20: {"user_id": "A", "user_properties": {"plan": "gold"}}, 22: {"user_id": "B"}}
    sandbox.put(
        event(at=to_timestamp(n), session=n, **arguments_by_day.get(n, {})) for n in (9, 10, 20, 21, 22, 112, 113)
    )
    sessions.publish(sandbox.warehouse, end=to_date(10))

    assert get_values(sandbox.publish(sessions), "user_id", "stitched_user_id", "stitched_plan") == [
        (None, None, None),
        (None, "A", "gold"),
        ("A", "A", "gold"),
        (None, "A", "gold"),
        ("B", "B", "gold"),
        (None, "B", None),
        (None, None, None),
    ]


def test_timestamp_param_ties_use_batch_order_and_deduplicate(sandbox):
    def create_view(page, time, sent_at, batch_page_id, batch_event_index):
        batch_fields = {"batch_page_id": batch_page_id, "batch_event_index": batch_event_index}
        return event(page=page, at=f"2026-03-01 {time}", params={"sent_at": sent_at}, **batch_fields)

    base_time_ms = 1_772_355_600_000
    first, second = (
        create_view("/first", "10:02", base_time_ms, 1, 5),
        create_view("/second", "10:01", base_time_ms, 2, 0),
    )
    last = create_view("/last", "10:00", base_time_ms + 1000, 0, 0)
    (row,) = sandbox.publish(ga4.Session(sandbox.source, timestamp_param="sent_at"), second, last, first, second)
    assert (row["landing_page_path"], row["exit_page"][-5:], row["events"]) == ("/first", "/last", 3)
