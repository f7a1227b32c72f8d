"""The row builders: `event`, `session`, `purchase` and `refund`."""

import datetime as dt

import pytest

from ga4sdk.errors import Ga4Error
from ga4sdk.testing import event, purchase, refund, session


def get_params(row):
    return {entry["key"]: entry["value"] for entry in row["event_params"]}


def test_timestamp_is_utc_microseconds():
    row = event(at="1970-01-02 00:00:01.000002")
    assert (row["event_date"], row["event_timestamp"]) == ("19700102", 86_401_000_002)


def test_event_date_uses_offset_of_timestamp():
    row = event(at="1970-01-01 23:00:00-05:00")
    assert (row["event_date"], row["event_timestamp"]) == ("19700101", 28 * 3600 * 10**6)


def test_day_argument_overrides_event_date():
    assert event(at=dt.datetime(2026, 3, 1, 23), day="2026-03-02")["event_date"] == "20260302"


@pytest.mark.parametrize(
    ("value", "slots"),
    [
        ("a", {"string_value": "a"}),
        (1, {"int_value": 1}),
        (1.0, {"double_value": 1.0}),
        (True, {"string_value": "true"}),
        (None, {}),
        ({"float_value": 1.5}, {"float_value": 1.5}),
    ],
)
def test_value_type_selects_slot(value, slots):
    assert get_params(event(params={"x": value}))["x"] == slots


def test_param_pairs_keep_order_and_duplicates():
    row = event(session=None, params=[("b", 1), ("a", 2), ("b", 3)])
    assert [entry["key"] for entry in row["event_params"]] == ["b", "a", "b"]


def test_explicit_param_overrides_shorthand():
    assert event(params={"ga_session_id": "7"})["event_params"] == [
        {"key": "ga_session_id", "value": {"string_value": "7"}}
    ]


def test_user_and_session_are_optional():
    row = event(user=None, session=None)
    assert "user_pseudo_id" not in row
    assert row["event_params"] == []


def test_page_path_is_relative_to_example_site():
    params = get_params(event(page="/a?b=1", referrer="https://t.co/"))
    assert params["page_location"] == {"string_value": "https://www.example.com/a?b=1"}
    assert params["page_referrer"] == {"string_value": "https://t.co/"}


def test_item_params_accept_dict():
    (item,) = event(items=[{"item_id": "A", "item_params": {"size": 3}}])["items"]
    assert item == {"item_id": "A", "item_params": [{"key": "size", "value": {"int_value": 3}}]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"devcie": {}}, "'devcie'. Did you mean 'device'"),
        ({"device": {"web_info": {"browzer": "x"}}}, "'device.web_info.browzer'. Did you mean 'browser'"),
        ({"items": [{"prize": 1}]}, "'items.prize'. Did you mean 'price'"),
        ({"sesion": 1}, "'sesion'. Did you mean 'session'"),
        ({"items": {"item_id": "A"}}, "list of dicts"),
        ({"user": 5}, "user_pseudo_id must be a str, got 5"),
        ({"device": "mobile"}, "device must be a dict, got 'mobile'"),
        ({"params": {"x": [1]}}, "'x' must be a str, int, float or bool"),
        ({"at": "noon"}, "must be a timestamp .* got 'noon'"),
    ],
)
def test_invalid_argument_raises_error(arguments, message):
    with pytest.raises(Ga4Error, match=message):
        event(**arguments)


def test_session_has_start_and_one_page_view_per_minute():
    rows = session("/", "/b", at="1970-01-01 23:59:30")
    assert [(row["event_name"], row["event_date"], row["event_timestamp"] // 10**6) for row in rows] == [
        ("session_start", "19700101", 86_370),
        ("page_view", "19700101", 86_370),
        ("page_view", "19700102", 86_430),
    ]


def test_session_source_is_only_on_landing_page():
    rows = session("/", "/b", source="news", medium="email", user="u2")
    tags = {"manual_source": "news", "manual_medium": "email"}
    assert [row.get("collected_traffic_source") for row in rows] == [tags, tags, None]
    assert {row["user_pseudo_id"] for row in rows} == {"u2"}


def test_purchase_sets_ecommerce_fields_and_params():
    row = purchase("T9", 80, currency="EUR", usd=88.0, params={"coupon": "X"}, ecommerce={"tax_value": 2.0})
    assert row["ecommerce"] == {
        "transaction_id": "T9",
        "purchase_revenue": 80,
        "purchase_revenue_in_usd": 88.0,
        "tax_value": 2.0,
    }
    assert get_params(row).keys() == {"ga_session_id", "transaction_id", "value", "currency", "coupon"}


def test_refund_has_no_amount_by_default():
    assert refund("T9")["ecommerce"] == {"transaction_id": "T9"}
    assert refund("T9", 5.0)["ecommerce"]["refund_value_in_usd"] == 5.0
