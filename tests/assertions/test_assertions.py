"""Tests of blocking and non-blocking assertions."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, refund
from tests.support.once import once_per_engine
from tests.support.tables import get_values, to_date, to_timestamp

NO_TEST_EVENTS = ga4.Assertion("no_tests", lambda rows: sa.select(rows.c.event_name).where(rows.c.event_name == "test"))


@once_per_engine
def check_result(sandbox):
    sandbox.put(event("test"), purchase(None, at=to_timestamp(2)), event(user=None, at=to_timestamp(5)))
    events = ga4.Event(sandbox.source, preset="minimal", assertions={"user_ids_present": True}).add_assertions(
        NO_TEST_EVENTS
    )
    purchases = ga4.Event(sandbox.source, "purchase", assertions={"no_missing_days": False})
    project = ga4.Project([events, purchases])
    project.publish(sandbox.warehouse)
    return project.check(sandbox.warehouse)


@pytest.mark.parametrize(
    ("table", "name", "column", "expected"),
    [
        ("events", "no_tests", "event_name", "test"),
        ("events", "user_ids_present", "date", to_date(5)),
        ("events", "no_missing_days", "first_missing", to_date(3)),
        ("events", "no_missing_days", "last_missing", to_date(4)),
        ("events", "timeliness", "newest_day", to_date(5)),
        ("purchase", "timeliness", "newest_day", to_date(5)),
        ("purchase", "transaction_ids_present", "date", to_date(2)),
    ],
)
def test_check_reports_failing_rows(check_result, table, name, column, expected):
    [failure] = [outcome for outcome in check_result.failures if (outcome.table, outcome.name) == (table, name)]
    assert get_values(failure.sample, column) == [expected]


def test_only_enabled_assertions_run(check_result):
    names = {outcome.name for outcome in check_result.outcomes if outcome.table == "purchase"}
    assert names == {"unique_event_id", "required_columns", "timeliness", "transaction_ids_present"}


def test_shared_failure_is_printed_once(check_result):
    assert str(check_result).count("timeliness failed") == 1
    assert "events, purchase: timeliness failed" in str(check_result)


def test_blocking_failure_prevents_commit_of_all_tables(sandbox):
    views = ga4.Event(sandbox.source, "page_view", preset="minimal")
    events = ga4.Event(sandbox.source, preset="minimal", assertions={"no_tests": "blocking"}).add_assertions(
        NO_TEST_EVENTS
    )
    project = ga4.Project([views, events])
    sandbox.put(event())
    project.publish(sandbox.warehouse)
    sandbox.put(event("test", at=to_timestamp(2)), event(at=to_timestamp(2)))

    with pytest.raises(ga4.AssertionFailedError, match=r"'no_tests' failed on events"):
        project.publish(sandbox.warehouse)
    assert get_values(sandbox.rows(views), "date") == [to_date(1)]

    sandbox.put(event(at=to_timestamp(2)))
    project.publish(sandbox.warehouse)
    assert get_values(sandbox.rows(views), "date") == [to_date(1), to_date(2)]


def test_blocking_assertion_reads_all_dates_of_other_tables(sandbox):
    transactions = ga4.Transaction(sandbox.source, totals_by=None, assertions={"refunds_matched": "blocking"})
    sandbox.publish(transactions, purchase("T1", 80.0), refund("T1", 30.0, at=to_timestamp(2), session=2))
    sandbox.put(
        refund("T1", 30.0, at=to_timestamp(2), session=2), purchase("T2", 5.0, at=to_timestamp(2), user="other")
    )
    assert get_values(sandbox.publish(transactions), "net_revenue") == [50, 5]
