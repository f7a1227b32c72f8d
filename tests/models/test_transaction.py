"""The rows of `transactions`. Each user is one test case, and the first date is loaded in a separate run."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, refund, session
from tests.support.once import once_per_engine
from tests.support.tables import filter_by_user, get_values, publish_all, select_keys, to_date, to_timestamp

LATER = to_timestamp(1, "11:00")
ITEMS = [
    {"item_id": "A", "item_variant": "S", "price": 10.0, "price_in_usd": 11.0, "quantity": 3},
    {"item_id": "A", "item_variant": "L", "price": 15.0, "price_in_usd": 16.0, "quantity": 2},
    {"item_name": "Bag", "item_revenue": 20.0, "item_revenue_in_usd": 22.0, "quantity": 4},
]


def create_refunded_purchase(transaction_id, *items, **arguments):
    return [
        purchase(transaction_id, 80.0, usd=87.0, currency="EUR", items=ITEMS),
        refund(transaction_id, items=items, currency=None, at=to_timestamp(4), **arguments),
    ]


CASES = {
    "duplicate purchase": (
        [purchase("A", items=ITEMS), purchase("A", items=ITEMS, at=to_timestamp(91), session=2)],
        [{"date": to_date(1), "item_quantity": 9, "unique_items": 2, "item_revenue": 80}],
    ),
    "same id as another user": ([purchase("A", 5.0)], [{"revenue": 5}]),
    "equal timestamps": ([purchase("B", 5.0), purchase("C", 5.0)], [{"revenue": 5}] * 2),
    "no ids": (
        [
            purchase(transaction_id, at=to_timestamp(1, f"1{n}:00"))
            for n, transaction_id in enumerate(["(not set)", "(not set)", "", " "])
        ],
        [{"transaction_id": None}] * 4,
    ),
    "id in the parameter": ([purchase("D", ecommerce={"transaction_id": "(not set)"})], [{"transaction_id": "D"}]),
    "NaN revenue": ([purchase("E", 7.0, ecommerce={"purchase_revenue": float("nan")})], [{"revenue": 7}]),
    "in an app": (
        [event("in_app_purchase", params={"value": 2.0, "currency": "EUR"}, event_value_in_usd=2.2)],
        [{"revenue": 2, "revenue_usd": 2.2, "currency": "EUR"}],
    ),
    "refunded twice": (
        [purchase("F", 80.0), refund("F", 30.0, at=to_timestamp(4)), refund("F", 20.0, at=to_timestamp(41))],
        [{"date": to_date(1), "refund_value": 50, "net_revenue": 30, "net_revenue_usd": 30}],
    ),
    "refunded in full": (
        [purchase("G", 80.0), refund("G", at=to_timestamp(4))],
        [{"refund_value": 80, "net_revenue": 0}],
    ),
    "refunded in another currency": (
        [purchase("H", 80.0), refund("H", 90.0, currency="SEK", usd=9.0, at=to_timestamp(4))],
        [{"refund_value": None, "net_revenue": None, "net_revenue_usd": 71}],
    ),
    "earliest buyer": ([purchase("I", 80.0)], [{"refund_value": 1}]),
    "later buyer": ([purchase("I", 80.0, at=LATER), refund("I", 2.0, at=to_timestamp(4))], [{"refund_value": 2}]),
    "refund by another user": (
        [refund("I", 1.0, at=to_timestamp(4)), refund("unmatched", 3.0, at=to_timestamp(4))],
        [],
    ),
    "priced refund item": (
        create_refunded_purchase("J", {"item_id": "A", "price": 9.0, "quantity": 2}),
        [{"refund_value": 18}],
    ),
    "unpriced refund items": (
        create_refunded_purchase("K", {"item_id": "A", "quantity": 2}, {"item_name": "Bag"}),
        [{"refund_value": 25, "refund_value_usd": 27.5, "net_revenue": 55}],
    ),
    "refund of a variant": (
        create_refunded_purchase("L", {"item_id": "A", "item_variant": "L"}),
        [{"refund_value": 15}],
    ),
    "partly priced refund items": (
        create_refunded_purchase(
            "M", {"item_id": "A", "price": 1.0}, {"item_name": "Bag", "quantity": 2}, {"item_id": "unknown"}
        ),
        [{"refund_value": 11}],
    ),
    "refund with amount and items": (
        create_refunded_purchase("N", {"item_id": "A"}, amount=4.0),
        [{"refund_value": 4}],
    ),
    "attributed": (
        [*session(source="crm", medium="email"), purchase("O", at=to_timestamp(2), session=2)],
        [{"channel": "Direct", "last_non_direct_source": "crm"}],
    ),
    "running totals": (
        [
            purchase("P", 0.1),
            purchase("Q", 0.2, at=to_timestamp(2)),
            purchase("R", 9.0, currency="SEK", usd=1.0, at=to_timestamp(3)),
        ],
        [
            {"user_purchase_number": 1, "user_revenue_to_date": 0.1},
            {"user_purchase_number": 2, "user_revenue_to_date": 0.3},
            {"user_purchase_number": 3, "user_revenue_to_date": None, "user_revenue_usd_to_date": 1.3},
        ],
    ),
    None: (
        [purchase("S", session=None), purchase("S", session=None, at=to_timestamp(2))],
        [{"date": to_date(1), "session_id": None, "channel": None, "user_purchase_number": None}],
    ),
}


@once_per_engine
def tables(sandbox):
    sandbox.put(row | {"user_pseudo_id": user} for user, (events, _) in CASES.items() for row in events)
    sessions, transactions = ga4.Session(sandbox.source), ga4.Transaction(sandbox.source)
    ga4.Project([sessions, transactions]).publish(sandbox.warehouse, end=to_date(1))
    published = publish_all(sandbox, sessions, transactions)
    return published | {
        "failures": {failure.name: failure for failure in transactions.check(sandbox.warehouse).failures}
    }


@pytest.mark.parametrize("case", CASES)
def test_transaction_columns_match_expected(tables, case):
    rows, expected = filter_by_user(tables["transactions"], case), CASES[case][1]
    assert [select_keys(row, columns) for row, columns in zip(rows, expected, strict=True)] == expected


def test_duplicate_purchase_does_not_duplicate_items(tables):
    assert get_values(filter_by_user(tables["transactions"], "duplicate purchase")[0]["items"], "quantity") == [3, 2, 4]


def test_duplicate_purchase_is_not_counted_in_later_session(tables):
    assert get_values(filter_by_user(tables["sessions"], "duplicate purchase"), "purchases", "revenue") == [
        (1, 100),
        (0, 0),
    ]


def test_session_totals_equal_transaction_totals(tables):
    in_sessions = [row for row in tables["transactions"] if row["session_id"] is not None]
    assert sum(get_values(tables["sessions"], "purchases")) == len(in_sessions)
    assert sum(get_values(tables["sessions"], "revenue_usd")) == pytest.approx(
        sum(get_values(in_sessions, "revenue_usd"))
    )


def test_assertions_report_unmatched_refunds_and_missing_ids(tables):
    assert get_values(tables["failures"]["refunds_matched"].sample, "transaction_id") == ["unmatched"]
    assert tables["failures"]["transaction_ids_present"].failing_rows == 4


def test_standalone_model_supports_attribution_skip_and_totals_by(sandbox):
    transactions = ga4.Transaction(sandbox.source, skip="transaction_deduplication", totals_by="user_id")
    rows = sandbox.publish(
        transactions,
        session(source="crm", medium="email"),
        purchase(user_id="A", at=LATER),
        purchase(user_id="A", at=to_timestamp(2), session=2),
        purchase("T2", user_id="A", at=to_timestamp(3), user="phone"),
    )
    assert get_values(rows, "user_purchase_number", "last_non_direct_source") == [
        (1, "crm"),
        (2, "crm"),
        (3, "(direct)"),
    ]
