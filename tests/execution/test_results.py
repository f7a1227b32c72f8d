"""The notes, advice and row counts that a run reports are consistent with the tables."""

import re

import pytest

import ga4sdk as ga4
from ga4sdk.builder.verification import status, verify
from ga4sdk.testing import event
from tests.support.tables import get_values, to_date, to_timestamp


def create_events(number):
    return [
        event(at=to_timestamp(number), session=number, page="/"),
        event(at=to_timestamp(number, "11:00"), user="developer", session=number, page="http://localhost/"),
    ]


@pytest.fixture
def populated_sandbox(duckdb_sandbox):
    duckdb_sandbox.put(*map(create_events, (1, 2, 3)))
    return duckdb_sandbox


def test_redelivered_date_before_change_from_is_reported(populated_sandbox):
    duckdb_sandbox, warehouse = populated_sandbox, populated_sandbox.warehouse
    ga4.Session(duckdb_sandbox.source).publish(warehouse)
    sessions = ga4.Session(duckdb_sandbox.source, exclude_hostnames=["localhost"])
    assert sessions.publish(warehouse, change_from=to_date(3)).notes == ()
    duckdb_sandbox.put(create_events(2))

    reports = [sessions.plan(warehouse), sessions.publish(warehouse), verify(sessions, warehouse)]

    assert get_values(duckdb_sandbox.rows(sessions), "date") == [to_date(1), to_date(1), to_date(2), to_date(3)]
    note = (
        f"sessions was redefined from {to_date(3)} on."
        f" Earlier dates that are rewritten also use the new definition: {to_date(2)}."
    )
    assert all(note in report.notes for report in [*reports, status(sessions, warehouse)])


def test_rebuild_outside_start_and_end_is_reported(populated_sandbox):
    ga4.Session(populated_sandbox.source).publish(populated_sandbox.warehouse)
    sessions = ga4.Session(populated_sandbox.source, exclude_hostnames=["localhost"])
    for run in (sessions.plan, sessions.publish):
        [note] = run(populated_sandbox.warehouse, start=to_date(3), end=to_date(3)).notes
        assert re.search(r"do not limit a rebuild.*filter added.*2026-03-01.*02", note)


@pytest.mark.parametrize(
    "options", [{"rebuild": 1}, {"rebuild": 0}, {"rebuild": "yes"}, {"drop_missing_days": "no"}, {"max_days": True}]
)
def test_option_of_wrong_type_raises_error(populated_sandbox, options):
    with pytest.raises(ga4.DefinitionError, match=next(iter(options))):
        ga4.Session(populated_sandbox.source).publish(populated_sandbox.warehouse, **options)


def parse_advice(message):
    """Return the keyword arguments of each option that `message` advises."""
    advice = [{"change_from": date} for date in re.findall(r"change_from='([\d-]+)'", message)]
    for rebuild, drop_option in re.findall(r"rebuild=('changed'|True)( and drop_missing_days=True)?", message):
        advice.append({"rebuild": rebuild == "True" or "changed", "drop_missing_days": bool(drop_option)})
    return advice


@pytest.mark.parametrize(
    ("before", "after", "advice_count"),
    [
        ({}, {"item_list_attribution": "session"}, 2),
        ({}, {"item_list_attribution": 7, "exclude_debug": True}, 2),
        ({"event_name": "add_to_cart"}, {"event_name": "add_to_cart", "item_list_attribution": 7}, 1),
        ({}, {"exclude_debug": True}, 2),
        ({"item_list_attribution": "session"}, {"exclude_debug": True}, 1),
    ],
)
def test_every_advised_option_works(populated_sandbox, before, after, advice_count):
    duckdb_sandbox, warehouse = populated_sandbox, populated_sandbox.warehouse
    ga4.Event(duckdb_sandbox.source, **before).publish(warehouse)
    duckdb_sandbox.delete(to_date(1))
    changed = ga4.Event(duckdb_sandbox.source, **after)
    with pytest.raises(ga4.RefusedError) as error:
        changed.publish(warehouse)

    advice = parse_advice(str(error.value))

    assert len(advice) == advice_count
    assert all(changed.plan(warehouse, **options).obstacles == () for options in advice)


def test_item_list_attribution_applies_with_change_from_after_expiry(duckdb_sandbox):
    def create_cart_events(number):
        item = {"item_id": "mug"}
        selection = event(
            "select_item", at=to_timestamp(number), session=number, items=[item | {"item_list_name": "Offers"}]
        )
        return [selection, event("add_to_cart", at=to_timestamp(number, "10:01"), session=number, items=[item])]

    duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source), *map(create_cart_events, (1, 2, 3)))
    duckdb_sandbox.delete(to_date(1))
    carts = ga4.Event(duckdb_sandbox.source, item_list_attribution="session")
    duckdb_sandbox.publish(carts, change_from=to_date(3))

    rows = duckdb_sandbox.publish(carts, create_cart_events(4))

    list_names = [row["items"][0]["item_list_name"] for row in rows if row["event_name"] == "add_to_cart"]
    assert list_names == [None, None, "Offers", "Offers"]
    assert carts.plan(duckdb_sandbox.warehouse).is_empty


def test_row_counts_match_table(duckdb_sandbox, daily_batches):
    """Each batch extends the session of the date before, so it rewrites that date."""
    sessions = ga4.Session(duckdb_sandbox.source)
    duckdb_sandbox.put(
        event(at=to_timestamp(number), user=user) for number in (1, 2, 3) for user in ("u1", f"new{number}")
    )
    created = sessions.publish(duckdb_sandbox.warehouse)["sessions"]
    assert (created.rows_written, created.rows_deleted) == (4, 0)

    duckdb_sandbox.put(event(at=to_timestamp(4)), event(at=to_timestamp(4), user="new4"))
    updated = sessions.publish(duckdb_sandbox.warehouse)["sessions"]
    assert updated.rows_written - updated.rows_deleted == 1
    assert len(duckdb_sandbox.rows(sessions)) == 5
