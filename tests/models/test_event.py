"""The rows and columns of event tables. Each user is one test case."""

import datetime as dt

import pytest

import ga4sdk as ga4
from ga4sdk.functions import lower
from ga4sdk.testing import event, purchase
from tests.support.once import once_per_engine
from tests.support.tables import filter_by_user, get_values, publish_all, to_date, to_timestamp

ITEM_A, ITEM_B = {"item_id": "A", "quantity": 1}, {"item_id": "B", "quantity": 1}
DEDUPLICATION_CASES = {
    "identical rows": ([{}, {}, {}], 1),
    "parameters in another order": ([{"params": {"a": 1, "b": 2}}, {"params": {"b": 2, "a": 1}}], 1),
    "a field that is not part of the id": ([{"geo": {"city": "Oslo"}}, {"geo": {"city": "Bern"}}], 1),
    "batch_event_index": ([{"batch_event_index": 1}, {"batch_event_index": 2}], 2),
    "batch_page_id": ([{"batch_page_id": 1}, {"batch_page_id": 2}], 2),
    "batch_ordering_id": ([{"batch_ordering_id": 1}, {"batch_ordering_id": 2}], 2),
    "stream": ([{"stream_id": "1"}, {"stream_id": "2"}], 2),
    "a custom parameter": ([{"params": {"hit_id": "x"}}, {"params": {"hit_id": "y"}}], 2),
    "parameters with equal concatenation": ([{"params": {"a": "bc"}}, {"params": {"ab": "c"}}], 2),
    "items": ([{"items": [ITEM_A]}, {"items": [ITEM_B]}], 2),
    "quantities": ([{"items": [ITEM_A]}, {"items": [ITEM_A | {"quantity": 2}]}], 2),
}
FULL_EVENT = event(
    "view_item",
    user="full",
    at="2026-03-01 23:30",
    day=to_date(2),
    page="https://Shop.example.com/a/b?q=caf%C3%A9+au+lait&gclid=G#top",
    params=[("page-view", "first"), ("page-view", "second"), ("2fa", 1), ("select", "s"), ("größe", 9.5), ("rest", 7)],
    user_properties={"plan": " Gold ", "email": "a@example.com", "age": 30},
    items=[{"item_id": "A", "price": 4.0, "item_params": {"margin": "0.5", "colour": "red"}}],
    device={"category": "mobile"},
    privacy_info={"analytics_storage": "Yes"},
)


@once_per_engine
def tables(sandbox):
    sandbox.put(
        (
            event(user=user, **arguments)
            for user, (duplicates, _) in DEDUPLICATION_CASES.items()
            for arguments in duplicates
        ),
        purchase("T1", user="two orders"),
        purchase("T2", user="two orders"),
        purchase("T3", user=None, session=None),
        event("add_to_cart", user="slots", params={"value": 10}),
        event("add_to_cart", user="slots", params={"value": 9.5}, at=to_timestamp(1, "11:00")),
        event("add_to_cart", user="slots", params={"value": "8"}, at=to_timestamp(1, "12:00")),
        event(user="ids", session=1747075570),
        event(user="ids", session="1747075570", at=to_timestamp(1, "11:00")),
        event(user="ids", session="s1747075570$o5$g1$t1747077281", at=to_timestamp(1, "12:00")),
        event("select", user="custom", params={"email": "x"}, items=[ITEM_A | {"item_params": {"margin": 2}}]),
        event("screen_view", user="app", platform="IOS", params={"firebase_screen": "Home"}),
        FULL_EVENT,
    )
    source = sandbox.export(timezone="Europe/Paris")
    events = ga4.Event(source, exclude_params="email").drop_columns("metro").add_query_parameters("q")
    events.add_event_params("page-view", ga4.Param("2fa", bool), "select", ga4.Param("größe", int))
    events.add_user_properties(ga4.Param("plan", clean=lambda text: lower(text), rename="tier"))
    events.add_item_params(ga4.Param("margin", float)).add_item_columns(twice=lambda item: item.column("price") * 2)
    factory = ga4.EventFactory(source).add_item_params(ga4.Param("margin", float))
    named_events = [factory.create_add_to_cart(), factory.create_purchase(), factory.create("select")]
    return publish_all(sandbox, events, *named_events, factory.create_screen_view())


@pytest.mark.parametrize("case", DEDUPLICATION_CASES)
def test_deduplication_keeps_distinct_events(tables, case):
    assert len(filter_by_user(tables["events"], case)) == DEDUPLICATION_CASES[case][1]


def test_simultaneous_purchases_with_different_ids_are_distinct(tables):
    assert sorted(get_values(filter_by_user(tables["purchase"], "two orders"), "transaction_id")) == ["T1", "T2"]


def test_event_without_user_has_null_session_id(tables):
    [row] = filter_by_user(tables["purchase"], None)
    assert row["event_id"] is not None
    assert row["session_id"] is None


def test_numeric_parameter_is_read_from_any_value_field(tables):
    assert get_values(tables["add_to_cart"], "value") == [10.0, 9.5, 8.0]


def test_ga_session_id_is_parsed_from_string_and_cookie(tables):
    rows = filter_by_user(tables["events"], "ids")
    assert get_values(rows, "ga_session_id") == [1747075570] * 3
    assert len(set(get_values(rows, "session_id"))) == 1


def test_ids_are_equal_across_tables(tables):
    assert set(get_values(tables["purchase"], "event_id", "session_id")) < set(
        get_values(tables["events"], "event_id", "session_id")
    )


@pytest.mark.parametrize(
    ("column", "expected"),
    {
        "date": to_date(2),
        "event_timestamp": dt.datetime(2026, 3, 1, 23, 30, tzinfo=dt.UTC),
        "event_datetime": dt.datetime(2026, 3, 2, 0, 30),
        "export_type": "daily",
        "page_host": "shop.example.com",
        "page_path": "/a/b",
        "page_query": "q=caf%C3%A9+au+lait&gclid=G",
        "q": "café au lait",
        "source": "google",
        "medium": "cpc",
        "gclid": "G",
        "device_category": "mobile",
        "analytics_storage": "Yes",
        "page_view": "first",
        "_2fa": True,
        "select": "s",
        "grosse": None,
        "tier": " gold ",
    }.items(),
)
def test_events_table_has_normalized_and_promoted_columns(tables, column, expected):
    assert get_values(filter_by_user(tables["events"], "full"), column) == [expected]


def test_arrays_omit_promoted_and_excluded_keys(tables):
    [row] = filter_by_user(tables["events"], "full")
    assert [(entry["key"], entry["value"]["int_value"]) for entry in row["event_params"]] == [("rest", 7)]
    assert get_values(row["user_properties"], "key") == ["age"]
    assert get_values(row["items"][0]["item_params"], "key") == ["colour"]
    assert "metro" not in row


def test_items_include_added_parameters_and_computed_fields(tables):
    assert get_values(filter_by_user(tables["events"], "full")[0]["items"], "item_id", "margin", "twice") == [
        ("A", 0.5, 8.0)
    ]


def test_factory_item_fields_apply_to_custom_events(tables):
    assert get_values(tables["select"][0]["items"], "item_id", "margin") == [("A", 2.0)]


def test_app_event_has_typed_parameters(tables):
    assert get_values(tables["screen_view"], "firebase_screen") == ["Home"]


@once_per_engine
def filtered_tables(sandbox):
    sandbox.put(
        event(user="shop", page="https://shop.example.com/"),
        event(user="staging", page="https://a.Staging.example.com:8080/"),
        event("screen_view", user="app"),
        event(user="debug", page="/", params={"debug_mode": 1}),
        event("scroll", user="bot", page="/", device={"web_info": {"browser": "Headless"}}),
    )
    settings = {
        "included": {"include_events": ["scroll", "screen_view"]},
        "excluded": {"exclude_events": "page_view"},
        "hosts": {"include_hostnames": "https://SHOP.example.com/"},
        "other_hosts": {"exclude_hostnames": "*.staging.example.com"},
        "live": {"exclude_debug": True},
        "people": {"is_bot": lambda event: event.column("device.web_info.browser") == "Headless"},
    }
    models = [
        ga4.Event(sandbox.source, name=name, preset="minimal", **arguments) for name, arguments in settings.items()
    ]
    custom = ga4.Event(sandbox.source, name="custom", preset="minimal").add_filter(lambda event: event.page_path == "/")
    sessions = ga4.Session(sandbox.source, preset="minimal", exclude_debug=True, exclude_events="scroll")
    return publish_all(sandbox, *models, custom, sessions)


@pytest.mark.parametrize(
    ("table", "users"),
    {
        "included": "app bot",
        "excluded": "app bot",
        "hosts": "app shop",
        "other_hosts": "app bot debug shop",
        "live": "app bot shop staging",
        "people": "app debug shop staging",
        "custom": "bot debug shop staging",
        "sessions": "app shop staging",
    }.items(),
)
def test_filter_keeps_expected_events(filtered_tables, table, users):
    assert sorted(get_values(filtered_tables[table], "user_pseudo_id")) == users.split()


@once_per_engine
def customized_tables(sandbox):
    sent_at_ms = int(dt.datetime(2026, 3, 1, 9, tzinfo=dt.UTC).timestamp() * 1000)
    hits = [
        event(params={"hit": "a", "sent_at": sent_at_ms}),
        *[event(params={"hit": "a"}, at=to_timestamp(1, "11:00"))] * 2,
    ]
    sandbox.put(hits, event(params={"hit": "b", "sent_at": "soon"}, at=to_timestamp(1, "12:00")))

    def create_model(name, **settings):
        return ga4.Event(sandbox.source, name=name, preset="minimal", **settings)

    timed, duplicates = (
        create_model("timed", timestamp_param="sent_at"),
        create_model("duplicates", skip="deduplication"),
    )
    return publish_all(sandbox, timed, duplicates, create_model("hits", get_unique_id=lambda event: event.param("hit")))


def test_timestamp_param_overrides_timestamp_when_valid(customized_tables):
    assert [timestamp.hour for timestamp in get_values(customized_tables["timed"], "event_timestamp")] == [9, 11, 12]


def test_skip_deduplication_keeps_duplicates(customized_tables):
    assert len(customized_tables["duplicates"]) == 4


def test_get_unique_id_hook_defines_duplicates(customized_tables):
    assert get_values(customized_tables["hits"], "event_id") == ["a", "b"]
