"""Steps, custom models, item list attribution, and the views over events."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, session
from tests.support.once import once_per_engine
from tests.support.tables import filter_by_user, get_values, publish_all, to_date, to_timestamp


def create_selection(list_name, item="A", **arguments):
    return event("select_item", items=[{"item_id": item, "item_list_name": list_name}], **arguments)


def create_purchase(**arguments):
    items = [{"item_id": "A", "item_list_name": "own"}, {"item_id": "B"}]
    return purchase(items=items, params={"position": 7, "item": "x"}, **arguments)


NOON = to_timestamp(1, "12:00")
# By case: the events, and the expected item list within the session and within two days.
ITEM_LIST_CASES = {
    "the last selection": (
        [create_selection("old"), create_selection("new", at=to_timestamp(1, "11:00")), create_purchase(at=NOON)],
        "new",
        "new",
    ),
    "across midnight": (
        [create_selection("home", at=to_timestamp(1, "23:59")), create_purchase(at=to_timestamp(2, "00:01"))],
        "home",
        "home",
    ),
    "another session": ([create_selection("home"), create_purchase(at=to_timestamp(3), session=2)], "own", "home"),
    "outside the window": (
        [create_selection("home"), create_purchase(at=to_timestamp(3, "10:01"), session=2)],
        "own",
        "own",
    ),
    "selected afterwards": ([create_purchase(), create_selection("home", at=NOON)], "own", "own"),
    "another item": ([create_selection("home", item="C"), create_purchase(at=NOON)], "own", "own"),
    "named by the event": (
        [
            event("select_promotion", params={"item_list_name": "top"}, items=[{"item_id": "A"}]),
            create_purchase(at=NOON),
        ],
        "top",
        "top",
    ),
}


@once_per_engine
def attributed_tables(sandbox):
    sandbox.put(row | {"user_pseudo_id": user} for user, (events, *_) in ITEM_LIST_CASES.items() for row in events)
    windows = {"in_session": "session", "in_two_days": 2}
    models = [
        ga4.Event(sandbox.source, "purchase", name=name, item_list_attribution=window)
        for name, window in windows.items()
    ]
    models[0].add_event_params(ga4.Param("position", int), "item")
    ga4.Project(models).publish(sandbox.warehouse, end=to_date(1))
    return publish_all(sandbox, *models)


@pytest.mark.parametrize("case", ITEM_LIST_CASES)
def test_purchased_item_has_list_of_last_selection(attributed_tables, case):
    list_names = [
        get_values(filter_by_user(rows, case)[0]["items"], "item_list_name") for rows in attributed_tables.values()
    ]
    assert list_names == [[name, None] for name in ITEM_LIST_CASES[case][1:]]


class Daily(ga4.Model):
    def __init__(self, events):
        self.events = events

    def query(self, context):
        columns = context.read(self.events).c
        return sa.select(columns.date, sa.func.count().label("events")).group_by(columns.date)


class Visitors(Daily):
    name = "visitors"
    incremental = ga4.ByKey("user_pseudo_id")

    def query(self, context):
        columns = context.read(self.events).c
        return sa.select(columns.user_pseudo_id, sa.func.count().label("events")).group_by(columns.user_pseudo_id)


def test_custom_models_catch_up_with_separately_published_input(sandbox):
    events = ga4.Event(sandbox.source, preset="minimal")
    total = ga4.Model(
        name="total",
        incremental=ga4.Full(),
        query=lambda context: sa.select(sa.func.count(context.read(events).c.date).label("events")),
    )
    models = Daily(events), Visitors(events), total
    sandbox.put(event(), event(user="removed", at=to_timestamp(2)))
    publish_all(sandbox, *models)
    sandbox.publish(
        events, event(at=to_timestamp(2)), event("scroll", at=to_timestamp(2)), event(user="new", at=to_timestamp(3))
    )

    tables = publish_all(sandbox, *models)
    assert get_values(tables["daily"], "events") == [1, 2, 1]
    assert get_values(tables["visitors"], "user_pseudo_id", "events") == [("new", 1), ("u1", 3)]
    assert tables["total"] == [{"events": 4}]


def test_steps_run_in_order_before_columns_are_dropped(sandbox):
    purchases = ga4.Event(sandbox.source, "purchase").drop_columns("revenue")
    purchases.add_step(lambda rows: sa.select(rows, (rows.c.revenue / 2).label("half")))
    purchases.add_step(lambda rows: sa.select(rows).where(rows.c.half > 5))
    [row] = sandbox.publish(purchases, purchase("T1", 30.0), purchase("T2", 10.0))
    assert (row["half"], "revenue" in row) == (15, False)


@once_per_engine
def view_results(sandbox):
    landing = session("/a", at=to_timestamp(1, "23:59"), source="crm", medium="email", params={"topic": "tea"})
    sandbox.put(landing, landing[0], event("scroll"), event(user="guest"), purchase(user=None, session=None))
    sandbox.put(event("login", at=to_timestamp(2, "00:01"), user_id="A"), export_type="intraday")
    events = ga4.Event(sandbox.source, exclude_events="scroll")
    sessions = ga4.Session(sandbox.source, preset="minimal", exclude_events="scroll").add_event_params("topic")
    days = ga4.Days(events, sessions, final_by="export_type")
    tables = publish_all(sandbox, days, ga4.SessionEvents(events, sessions, session_columns="topic"))
    return tables | {"checks": days.check(sandbox.warehouse, select="days")}


def test_days_view_counts_every_export_row(view_results):
    count_names = (
        "rows_read",
        "rows_filtered",
        "rows_deduplicated",
        "events",
        "events_without_session",
        "sessions_seen",
    )
    assert get_values(view_results["days"], *count_names) == [(6, 1, 1, 4, 1, 2), (1, 0, 0, 1, 0, 1)]
    assert get_values(view_results["days"], "export_type", "data_is_final") == [("daily", True), ("intraday", False)]


def test_reconciliation_assertion_passes(view_results):
    assert [(outcome.name, outcome.passed) for outcome in view_results["checks"].outcomes] == [("reconciles", True)]


def test_session_events_include_session_columns(view_results):
    rows = filter_by_user(view_results["session_events"], "u1")
    assert set(get_values(rows, "merged_user_id", "session_source", "session_topic", "data_is_final")) == {
        ("A", "crm", "tea", True)
    }
    assert (sorted(get_values(rows, "event_number")), rows[-1]["event_number"]) == ([1, 2, 3], 3)


def test_merged_user_id_falls_back_to_user_pseudo_id(view_results):
    assert get_values(filter_by_user(view_results["session_events"], "guest"), "merged_user_id") == ["guest"]
    assert get_values(filter_by_user(view_results["session_events"], None), "event_number") == [None]
