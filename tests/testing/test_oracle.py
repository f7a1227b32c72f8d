"""The reference implementation in tests/support/oracle."""

import pytest

from ga4sdk.testing import event, purchase, refund, session
from tests.support import oracle


def test_deduplication_ignores_parameter_order_but_not_batch_fields():
    rows = [event(params={"a": 1, "b": 2}), event(params={"b": 2, "a": 1})]
    assert len(oracle.deduplicate_events([*rows, rows[0] | {"batch_event_index": 1}])) == 2


@pytest.mark.parametrize(
    ("rows", "touch"),
    [
        (session("/?gclid=x", source="google", medium="organic", campaign="(organic)"), ("google", "cpc", None, "x")),
        (session("/?gclid=x&utm_source=partner&utm_medium=display"), ("partner", "display", None, "x")),
        (
            [event("session_start", page="/?gclid=x"), event(page="/?gclid=x", params={"campaign": "spring"})],
            ("google", "cpc", "spring", "x"),
        ),
        (session(referrer="https://www.google.co.uk/"), ("google", "organic", None, None)),
        (session(referrer="https://checkout.example.com/"), ("(direct)", "(none)", None, None)),
        (session(source="paypal.com", medium="referral"), ("(direct)", "(none)", None, None)),
    ],
)
def test_session_source_is_first_touch(rows, touch):
    row = oracle.compute_sessions(rows)["u1", 1]
    assert (row["source"], row["medium"], row["campaign"], row["gclid"]) == touch


@pytest.mark.parametrize(("at", "channel"), [("2026-03-31 10:00", "Email"), ("2026-03-31 10:00:00.000001", "Direct")])
def test_lookback_window_is_inclusive(at, channel):
    rows = session(source="newsletter", medium="email") + session(at=at, session=2)
    assert oracle.compute_sessions(rows)["u1", 2]["last_non_direct_channel"] == channel


def test_duplicate_purchase_adds_no_revenue():
    sessions = oracle.compute_sessions([purchase("T1", 80), purchase("T1", 80, at="2026-05-30", session=2)])
    assert [(row["purchases"], row["revenue"]) for row in sessions.values()] == [(1, 80), (0, 0)]


def test_refund_matches_same_user_then_earliest_purchase():
    rows = [purchase("T1", 80), purchase("T1", 50, user="u2", at="2026-03-02")]
    rows += [refund("T1", 30, at="2026-03-04"), refund("T1", 20, user="u3"), refund("T1", user="u2")]
    assert [row["net_revenue"] for row in oracle.compute_transactions(rows)] == [30, 0]
