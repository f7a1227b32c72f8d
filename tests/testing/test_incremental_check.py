"""`replay` and `assert_incremental`."""

import datetime as dt

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import assert_incremental, replay, session


class Visits(ga4.SessionModel):
    """Incorrect: numbers a user's sessions over all dates, but reads only the dates that it writes."""

    def query(self, context):
        columns = self.read_sessions(context).c
        window_sql = "row_number() OVER (PARTITION BY {0} ORDER BY {1})"  # The scope analysis does not inspect raw SQL.
        number = ga4.raw_sql(columns.user_pseudo_id, columns.session_start, duckdb=window_sql, type=int)
        return sa.select(columns.date, columns.user_pseudo_id, number.label("visit"))


class NextVisit(ga4.SessionModel):
    """Incorrect: reads later dates, but declares a window of earlier dates."""

    incremental = ga4.ByWindow(back=30)

    def query(self, context):
        columns = self.read_sessions(context).c
        next_date = sa.func.lead(columns.date).over(partition_by=columns.user_pseudo_id, order_by=columns.session_start)
        return sa.select(columns.date, columns.user_pseudo_id, next_date.label("next_visit"))


def test_replay_reports_differing_rows():
    (difference,) = replay(Visits, *(session(at=f"2026-03-0{day} 10:00", session=day) for day in (1, 2, 3, 4)))
    row_key = {"date": dt.date(2026, 3, 3), "user_pseudo_id": "u1"}
    assert (difference.table, difference.after) == ("visits", "daily runs in which 2026-03-02 was missed")
    assert (difference.only_incremental, difference.only_rebuilt) == (
        [row_key | {"visit": 1}],
        [row_key | {"visit": 2}],
    )


def test_default_rows_detect_wrong_window_direction():
    with pytest.raises(
        AssertionError, match=r"(?s)Only in the rebuilt table:.*user_pseudo_id=regular, next_visit=2026"
    ):
        assert_incremental(NextVisit)


def test_by_key_model_has_no_differences():
    assert replay(lambda source: [Visits(source, incremental=ga4.ByKey("user_pseudo_id"))]) == []


def test_too_few_dates_raise_error():
    with pytest.raises(ga4.DefinitionError, match="at least 3 dates, got 1"):
        replay(Visits, session())


def test_non_callable_factory_raises_error():
    with pytest.raises(ga4.DefinitionError, match="lambda source"):
        replay(Visits(ga4.FileExport("any")))


def test_model_on_other_export_raises_error():
    with pytest.raises(ga4.DefinitionError, match="visits does not read the export"):
        replay(lambda source: Visits(ga4.FileExport("elsewhere")))


def test_default_rows_detect_join_across_dates():
    def create_orders_model(source):
        sessions, orders = ga4.Session(source), ga4.Transaction(source)

        def query(context):
            session_rows, order_rows = context.read(sessions), context.read(orders)
            same_session = ga4.raw_sql(
                order_rows.c.session_id, session_rows.c.session_id, duckdb="{0} = {1}", type=bool
            )
            select = sa.select(order_rows.c.date, order_rows.c.transaction_id, session_rows.c.channel)
            return select.join_from(order_rows, session_rows, same_session)

        return ga4.Model(name="orders", query=query)

    (difference,) = replay(create_orders_model)
    assert [row["transaction_id"] for row in difference.only_rebuilt] == ["B"]
