"""Input changes that must invalidate the rows of a derived table."""

import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event
from tests.support.tables import filter_by_user, get_values, to_date, to_timestamp


def create_event_model(sandbox):
    return ga4.Event(sandbox.source, preset="minimal")


def test_identical_changes_in_two_rows_change_partition_digest(sandbox):
    source = create_event_model(sandbox)

    def build_query(context):
        columns = context.read(source).c
        return sa.select(columns.date, columns.user_pseudo_id, columns.user_id)

    model = ga4.Model(name="people", query=build_query, incremental=ga4.ByWindow(skip_unchanged=True))
    sandbox.publish(model, [event(user=user, user_id="old") for user in "ab"])
    assert (
        get_values(sandbox.publish(model, [event(user=user, user_id="new") for user in "ab"]), "user_id") == ["new"] * 2
    )


def test_one_input_can_be_read_with_two_keys(sandbox):
    source = create_event_model(sandbox)

    def build_query(context):
        inputs = {key: context.read(source, key=key) for key in ("user_pseudo_id", "user_id")}
        ids = sa.union_all(*(sa.select(rows.c[key].label("id")) for key, rows in inputs.items())).subquery()
        return sa.select(ids.c.id, sa.func.count().label("row_count")).group_by(ids.c.id)

    model = ga4.Model(name="ids", query=build_query, incremental=ga4.ByKey("id"))
    sandbox.publish(model, event(at=to_timestamp(1), user="a", user_id="P"))
    rows = sandbox.publish(model, event(at=to_timestamp(2), user="b", user_id="P"))
    assert sorted((row["id"], row["row_count"]) for row in rows) == [("P", 2), ("a", 1), ("b", 1)]


def test_stored_array_omits_null_elements(sandbox):
    model = create_event_model(sandbox).add_columns(ids=lambda row: row.items(lambda item: item.column("item_id")))
    assert get_values(sandbox.publish(model, event(items=[{"item_name": "x"}, {"item_id": "A"}])), "ids") == [["A"]]


def test_changed_touch_invalidates_only_dates_with_same_client(sandbox):
    sessions = ga4.Session(sandbox.source)
    other_events = [event(at=to_timestamp(number), user="bob", session=number) for number in (2, 3, 4)]
    sandbox.publish(
        sessions, *other_events, *(event(at=to_timestamp(number), user="ann", session=number) for number in (1, 3))
    )
    sandbox.put(event(at=to_timestamp(5), user="ann", session=1, page="/?gclid=1"))
    assert sessions.publish(sandbox.warehouse)["sessions"].days == (to_date(1), to_date(3), to_date(5))
    assert get_values(filter_by_user(sandbox.rows(sessions), "ann"), "last_non_direct_source") == ["google", "google"]
