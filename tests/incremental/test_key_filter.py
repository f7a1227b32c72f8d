"""`ByWindow(key=...)` rewrites only the rows of the changed keys in a stored partition."""

import datetime as dt

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.functions import days_between
from ga4sdk.testing import assert_incremental, event, session
from tests.support.tables import get_values, to_date, to_timestamp

OTHER_SESSIONS = [
    session(at=to_timestamp(number), user=f"u{index}", session=number) for number in (1, 2, 3) for index in range(5)
]
ANN_SESSIONS = [session(at=to_timestamp(number), user="ann", session=number) for number in (1, 2)]
RECURRING_SESSION_EVENT = event(at=to_timestamp(4), user="ann", session=1, page="/?gclid=1")


def publish_recurring_session(duckdb_sandbox, model):
    """Publish a late event of an existing session, and return the number of rows that this run writes."""
    duckdb_sandbox.publish(model, *OTHER_SESSIONS, *ANN_SESSIONS)
    duckdb_sandbox.put(RECURRING_SESSION_EVENT)
    return model.publish(duckdb_sandbox.warehouse)[model.name].rows_written


def test_recurring_session_id_rewrites_only_same_client_sessions(duckdb_sandbox):
    sessions = ga4.Session(duckdb_sandbox.source)
    assert publish_recurring_session(duckdb_sandbox, sessions) == 2
    rows = duckdb_sandbox.rows(sessions)
    ann_rows = [row for row in rows if row["user_pseudo_id"] == "ann"]
    assert get_values(ann_rows, "source", "last_non_direct_source") == [("google", "google"), ("(direct)", "google")]
    assert len(rows) == 17


def test_late_shard_rewrites_only_same_client_sessions(duckdb_sandbox):
    sessions = ga4.Session(duckdb_sandbox.source)
    duckdb_sandbox.publish(sessions, *OTHER_SESSIONS[5:], ANN_SESSIONS[1])
    duckdb_sandbox.put(session("/?gclid=1", at=to_timestamp(1), user="ann", session=1))
    assert sessions.publish(duckdb_sandbox.warehouse)["sessions"].rows_written == 2
    assert get_values(duckdb_sandbox.rows(sessions), "last_non_direct_source").count("google") == 2


def has_max_event_count(sessions):
    return sessions.events == sa.func.max(sessions.events).over(partition_by=sessions.date)


def add_busiest_column(rows, context=None):
    return sa.select(rows, has_max_event_count(rows.c).label("is_busiest"))


class BusiestSession(ga4.Session):
    def query(self, context):
        return add_busiest_column(super().query(context).subquery())


@pytest.mark.parametrize(
    ("create_model", "column"),
    [
        (BusiestSession, "is_busiest"),
        (lambda source: ga4.Session(source).add_step(add_busiest_column), "is_busiest"),
        (lambda source: ga4.Session(source, is_engaged=has_max_event_count), "is_engaged"),
    ],
)
def test_window_function_across_clients_rewrites_whole_partition(duckdb_sandbox, create_model, column):
    sessions = create_model(duckdb_sandbox.source)
    publish_recurring_session(duckdb_sandbox, sessions)
    busiest = [row for row in duckdb_sandbox.rows(sessions) if row["date"] == to_date(1) and row[column]]
    assert get_values(busiest, "user_pseudo_id") == ["ann"]


def test_partition_before_change_from_never_mixes_definitions(duckdb_sandbox):
    duckdb_sandbox.publish(ga4.Session(duckdb_sandbox.source), *OTHER_SESSIONS, *ANN_SESSIONS)
    changed = ga4.Session(duckdb_sandbox.source, is_engaged=lambda sessions: sessions.events > 0)
    duckdb_sandbox.publish(changed, change_from=to_date(3))
    rows = duckdb_sandbox.publish(changed, RECURRING_SESSION_EVENT)
    assert {row["is_engaged"] for row in rows if row["date"] == to_date(1)} == {True}


@pytest.mark.parametrize("same_days", [False, True])
def test_user_model_with_key_equals_full_rebuild(same_days):
    def create_models(source):
        sessions = ga4.Session(source)

        def build_query(context):
            today, before = context.read(sessions, back=0), context.read(sessions)
            same_user = today.c.user_pseudo_id == before.c.user_pseudo_id
            in_window = days_between(before.c.date, today.c.date).between(0, 2)
            key = today.c.date, today.c.user_pseudo_id
            events = sa.func.sum(before.c.events).label("events")
            return sa.select(*key, events).join_from(today, before, same_user & in_window).group_by(*key)

        window = ga4.ByWindow(back=2, key="user_pseudo_id", same_days=same_days)
        recent = ga4.Model(name="recent", query=build_query, incremental=window)
        return [recent, ga4.Users(sessions)]

    assert_incremental(create_models)


def test_key_can_have_rows_on_date_without_input_rows():
    def create_models(source):
        sessions = ga4.Session(source)

        def build_query(context):
            before, today = context.read(sessions), context.read(sessions, back=0)
            has_returned = (today.c.user_pseudo_id == before.c.user_pseudo_id) & (
                days_between(before.c.date, today.c.date) == 1
            )
            next_date = ga4.raw_sql(before.c.date, duckdb="{0} + 1", type=dt.date).label("date")
            columns = next_date, before.c.user_pseudo_id, today.c.date.is_not(None).label("returned")
            return sa.select(*columns).outerjoin_from(before, today, has_returned)

        retention = ga4.Model(
            name="retention", query=build_query, incremental=ga4.ByWindow(back=1, key="user_pseudo_id")
        )
        return [retention, ga4.Users(sessions)]

    assert_incremental(
        create_models, [event(at=to_timestamp(number), user=f"u{number}", session=number) for number in (1, 2, 3, 4)]
    )


def test_missing_key_column_raises_error(duckdb_sandbox):
    def build_query(context):
        return sa.select(context.read(ga4.Session(duckdb_sandbox.source)).c.date)

    with pytest.raises(ga4.DefinitionError, match="'user_id', so its output and at least one input must have"):
        ga4.Model(name="dates", query=build_query, incremental=ga4.ByWindow(key="user_id")).tables()
