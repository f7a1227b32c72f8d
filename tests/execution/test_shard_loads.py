"""Shard selection, and the effect of changed or deleted shards on published dates."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, purchase
from tests.support.tables import get_values, to_date, to_timestamp


def create_event_model(source):
    return ga4.Event(source, preset="minimal").add_columns(export_type=lambda event: event.export_type)


def test_each_date_uses_highest_priority_shard(sandbox):
    sandbox.put(event("daily", at=to_timestamp(1)), event("daily", at=to_timestamp(4)))
    sandbox.put(event("fresh", at=to_timestamp(1)), event("fresh", at=to_timestamp(2)), export_type="fresh")
    older, newer = event("older", at=to_timestamp(2, "09:00")), event("newer", at=to_timestamp(2, "11:00"))
    sandbox.put(
        event("intraday", at=to_timestamp(1, "11:00")),
        older,
        newer,
        event("alone", at=to_timestamp(3)),
        export_type="intraday",
    )
    events = create_event_model(sandbox.source)

    assert get_values(sandbox.publish(events), "date", "event_name", "export_type") == [
        (to_date(1), "daily", "daily"),
        (to_date(2), "fresh", "fresh"),
        (to_date(2), "newer", "intraday"),
        (to_date(3), "alone", "intraday"),
        (to_date(4), "daily", "daily"),
    ]
    assert events.plan(sandbox.warehouse).is_empty


def test_daily_shard_permanently_replaces_intraday_rows(sandbox):
    events = create_event_model(sandbox.source)
    sandbox.put(event("early"), export_type="intraday")
    assert get_values(sandbox.publish(events), "event_name") == ["early"]
    assert get_values(sandbox.publish(events, event("final")), "event_name") == ["final"]

    sandbox.delete(to_date(1))
    result = events.publish(sandbox.warehouse)
    assert get_values(sandbox.rows(events), "event_name") == ["final"]
    assert result.notes == ("Kept as published, because its daily shard is gone: 2026-03-01.",)


def test_run_loads_missed_and_rewritten_dates_and_keeps_expired_date(sandbox):
    events = create_event_model(sandbox.source)
    unchanged_event = event("kept", at=to_timestamp(2))
    sandbox.publish(
        events,
        event("expired"),
        unchanged_event,
        event("removed", at=to_timestamp(2, "11:00")),
        event("same", at=to_timestamp(3)),
    )
    sandbox.delete(to_date(1))
    sandbox.put(
        unchanged_event,
        event("added", at=to_timestamp(2, "12:00")),
        *(event("missed", at=to_timestamp(number)) for number in range(4, 9)),
    )

    assert events.publish(sandbox.warehouse).days == (to_date(2), *map(to_date, range(4, 9)))
    assert get_values(sandbox.rows(events), "event_name") == ["expired", "kept", "added", "same", *["missed"] * 5]


def test_row_count_decrease_is_reported(sandbox):
    events = create_event_model(sandbox.source)
    sandbox.publish(events, event("kept"), event("removed"), event(at=to_timestamp(2)))
    sandbox.put(event("kept"), event(at=to_timestamp(2)), event("added", at=to_timestamp(2)))

    expected_notes = ("The export's row count for 2026-03-01 dropped: from 2 to 1 rows.",)
    assert events.plan(sandbox.warehouse).notes == expected_notes
    assert events.publish(sandbox.warehouse).notes == expected_notes
    assert events.publish(sandbox.warehouse).notes == ()


def test_empty_export_raises_error_and_later_run_succeeds(sandbox):
    events = create_event_model(sandbox.source)
    with pytest.raises(ga4.ExportError, match=r"holds no .* shards.* run again"):
        events.publish(sandbox.warehouse)
    assert len(sandbox.publish(events, event())) == 1


def test_restricted_export_settings_keep_published_dates(sandbox):
    sandbox.put(event("intraday", at=to_timestamp(3)), export_type="intraday")
    sandbox.publish(create_event_model(sandbox.source), event("first"), event("second", at=to_timestamp(2)))
    sandbox.put(event("ignored", at=to_timestamp(5)), export_type="intraday")
    restricted = create_event_model(sandbox.export(first_day=to_date(2), export_types="daily"))

    rows = sandbox.publish(restricted, event("ignored"), event("fourth", at=to_timestamp(4)))
    assert get_values(rows, "event_name") == ["first", "second", "intraday", "fourth"]


@pytest.mark.parametrize("run_count", [1, 2])
def test_missing_columns_of_older_shards_are_typed_nulls(sandbox, run_count):
    events = ga4.Event(sandbox.source).add_item_params(ga4.Param("margin", float))
    missing_columns = ["items.item_params", "collected_traffic_source", "batch_page_id", "privacy_info"]
    sandbox.put(purchase(items=[{"item_id": "A"}]), without=missing_columns)
    if run_count == 2:
        events.publish(sandbox.warehouse)
    item = {"item_id": "B", "item_params": {"margin": 0.5}}
    rows = sandbox.publish(
        events, purchase(at=to_timestamp(2), items=[item], collected_traffic_source={"manual_source": "crm"})
    )

    assert [(row["source"], row["items"][0]["margin"]) for row in rows] == [(None, None), ("crm", 0.5)]


def test_empty_shard_deletes_rows_of_its_date(sandbox):
    events = create_event_model(sandbox.source)
    sandbox.publish(events, event(), event(at=to_timestamp(2)))
    sandbox.put_shard(to_date(1), [])
    assert get_values(sandbox.publish(events), "date") == [to_date(2)]
