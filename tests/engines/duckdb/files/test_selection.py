"""Which files make up a date, and when they replace its published rows."""

import gzip
import json
import os
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ga4sdk as ga4
from ga4sdk.engines.interface import LEDGER_TABLE
from tests.engines.duckdb.files.exports import MARCH_1_MICROS, make_event, make_march_date, write_file
from tests.engines.duckdb.files.published import EventPublisher

ACCEPT_INCOMPLETE_OPTIONS = {"start": make_march_date(1), "end": make_march_date(1), "drop_missing_days": True}


def make_events(start, stop, day=1, **fields):
    """Return events with distinct names and timestamps."""
    midnight = MARCH_1_MICROS + (day - 1) * 86_400_000_000
    return [
        make_event(f"d{day}e{index:03}", day, event_timestamp=midnight + index * 1_000_003, **fields)
        for index in range(start, stop)
    ]


def get_event_names(rows):
    return sorted(row["event_name"] for row in rows)


def write_parts(publisher, parts, extension="parquet", modified=None):
    return [
        write_file(publisher.export / f"events_20260301-{number:012}.{extension}", rows, modified)
        for number, rows in enumerate(parts)
    ]


def publish_and_get_notes(publisher):
    """Publish, and return the notes as one string. The plan must have the same notes."""
    planned_notes = publisher.events.plan(publisher.warehouse).notes
    assert publisher.publish().notes == planned_notes
    return " ".join(planned_notes)


@pytest.fixture
def publisher(tmp_path):
    return EventPublisher(tmp_path)


ROWS = make_events(0, 30)
PART_ROWS = [ROWS[:10], ROWS[10:20], ROWS[20:]]


def test_hive_subdirectories_are_all_read(publisher):
    rows = pa.Table.from_pylist([row | {"hour": index} for index, row in enumerate(ROWS[:24])])
    duckdb.connect().from_arrow(rows).write_parquet(str(publisher.export), partition_by=["event_date", "hour"])
    assert (publish_and_get_notes(publisher), publisher.read_event_names()) == ("", get_event_names(ROWS[:24]))


@pytest.mark.parametrize(
    "names",
    [
        [f"event_date=20260301/{prefix}7e1f9b2a4c6e8f3a1b2c3d4e5f60-0.parquet" for prefix in ("5d1c", "a0c4", "e0b9")],
        [f"hour={hour}/event_date=20260301/data_0.parquet" for hour in range(3)],
        [f"{country}/events_20260301.parquet" for country in ("de", "fr", "us")],
        [f"events_20260301/part-0000{number}-9b2a4c6e-c000.snappy.parquet" for number in (0, 2, 7)],
        [f"events_20260301-{number}.json" for number in (1, 2, 3)],
    ],
)
def test_files_without_shared_events_are_all_read(publisher, names):
    for name, rows in zip(names, PART_ROWS, strict=True):
        write_file(publisher.export / name, rows)
    assert (publish_and_get_notes(publisher), publisher.read_event_names()) == ("", get_event_names(ROWS))


@pytest.mark.parametrize(
    ("first", "second", "settings"),
    [
        ("events_intraday_20260301", "events_intraday_20260302", {}),
        ("events_20260301", "events_20260302", {"export_types": "daily"}),
        ("events_20260301", "bq-results-1", {}),
        ("events_intraday_20260301", "bq-results-1", {}),
        ("latest", "latest", {}),
    ],
)
def test_row_outside_own_shard_does_not_replace_date(publisher, first, second, settings):
    publisher.events = ga4.Event(ga4.FileExport(publisher.export, **settings), preset="minimal")
    path = write_file(publisher.export / f"{first}.parquet", ROWS[:10])
    publisher.publish()
    path.unlink()
    write_file(publisher.export / f"{second}.parquet", make_events(0, 10, day=2) + ROWS[20:21])
    assert "not named for it: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS[:10] + make_events(0, 10, day=2))


def test_row_in_undated_file_does_not_hide_intraday_shard(publisher):
    write_file(publisher.export / "events_intraday_20260301.parquet", ROWS[:10])
    write_file(publisher.export / "bq-results-1.json", ROWS[10:11])
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(ROWS[:11])


def test_row_in_other_dates_file_is_kept_after_file_is_deleted(publisher):
    write_file(publisher.export / "events_20260301.parquet", ROWS[:10])
    path = write_file(publisher.export / "events_20260302.parquet", make_events(0, 5, day=2) + ROWS[29:])
    publisher.publish()
    path.unlink()
    assert "some of its files are gone: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS[:10] + ROWS[29:] + make_events(0, 5, day=2))


def test_own_shard_replaces_row_from_deleted_file_of_other_date(publisher):
    path = write_file(publisher.export / "events_intraday_20260302.parquet", make_events(0, 5, day=2) + ROWS[29:])
    publisher.publish()
    path.unlink()
    write_file(publisher.export / "events_intraday_20260301.parquet", ROWS[:10])
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(ROWS[:10] + make_events(0, 5, day=2))


@pytest.mark.parametrize("lost_index", [0, 1, 2])
def test_touched_parts_do_not_replace_date_that_lost_a_part(publisher, lost_index):
    paths = write_parts(publisher, PART_ROWS, modified=1000)
    publisher.publish()
    paths.pop(lost_index).unlink()
    for path in paths:
        os.utime(path)
    assert "some of its files are gone: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS)


@pytest.mark.parametrize("name", ["events_20260301-{:012}.parquet", "event_date=20260301/{}ab-0.parquet", "{}.json"])
def test_next_part_does_not_replace_archived_part(publisher, name):
    path = write_file(publisher.export / name.format(0), ROWS[:10], modified=1000)
    publisher.publish()
    path.unlink()
    write_file(publisher.export / name.format(1), ROWS[10:])
    assert "some of its files are gone: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS[:10])


def test_new_date_with_gap_waits_for_missing_part(publisher):
    first_path, *_ = write_parts(publisher, PART_ROWS)
    first_path.unlink()
    assert "Not published yet, because its part numbers have a gap: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == []
    write_file(first_path, PART_ROWS[0])
    assert (publish_and_get_notes(publisher), publisher.read_event_names()) == ("", get_event_names(ROWS))


def test_incomplete_date_is_read_on_request_and_survives_rebuild(publisher):
    first_path, *_ = write_parts(publisher, PART_ROWS)
    publisher.publish()
    first_path.unlink()
    assert "dropped: from 30 to 20 rows" in str(
        publisher.events.publish(publisher.warehouse, **ACCEPT_INCOMPLETE_OPTIONS)
    )
    publisher.events.publish(publisher.warehouse, rebuild=True)
    assert publisher.read_event_names() == get_event_names(ROWS[10:])


@pytest.mark.parametrize("name", ["events_20260301.json.gz", "events_intraday_20260301.json.gz"])
def test_empty_gzip_does_not_replace_date(publisher, name):
    path = write_file(publisher.export / name, ROWS[:10])
    publisher.publish()
    path.unlink()
    write_file(publisher.export / "events_20260301.json.gz", gzip.compress(b""))
    assert "is empty: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS[:10])


def test_empty_gzip_part_does_not_replace_its_rows(publisher):
    paths = write_parts(publisher, PART_ROWS, "json.gz")
    publisher.publish()
    write_file(paths[1], gzip.compress(b""))
    assert "is empty: 2026-03-01" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS)


@pytest.mark.parametrize("is_published", [True, False])
@pytest.mark.parametrize(
    ("name", "rows", "reason"),
    [
        ("events_20260301-000000000000.json", ROWS[:5], "duplicates"),
        ("events_20260301 (1).parquet", ROWS[1:], "duplicates"),
        ("events_20260301.json", ROWS[2:] + make_events(50, 51), "smaller or older versions"),
    ],
)
def test_newer_smaller_copy_is_skipped_and_reported(publisher, name, rows, reason, is_published):
    write_file(publisher.export / "events_20260301.parquet", ROWS, modified=1000)
    if is_published:
        publisher.publish()
    write_file(publisher.export / name, rows)
    assert publish_and_get_notes(publisher) == f"Skipped as {reason} of files that are read: {name}."
    assert publisher.read_event_names() == get_event_names(ROWS)


def test_smaller_copy_replaces_deleted_copy_and_drop_is_reported(publisher):
    path = write_file(publisher.export / "events_20260301.parquet", ROWS, modified=1000)
    publisher.publish()
    path.unlink()
    write_file(publisher.export / "events_20260301.json", ROWS[1:])
    assert publish_and_get_notes(publisher) == "The export's row count for 2026-03-01 dropped: from 30 to 29 rows."
    assert publisher.read_event_names() == get_event_names(ROWS[1:])


@pytest.mark.parametrize("is_published", [True, False])
def test_stale_last_part_is_skipped_and_reported(publisher, is_published):
    *_, stale_path = write_parts(publisher, PART_ROWS, modified=1000)
    if is_published:
        publisher.publish()
    write_parts(publisher, [ROWS[:15], ROWS[15:29]])
    assert f"earlier export that had more parts: {stale_path.name}." in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS[:29])
    os.utime(stale_path)
    assert publisher.publish().days == ()
    stale_path.unlink()
    assert (publish_and_get_notes(publisher), publisher.read_event_names()) == ("", get_event_names(ROWS[:29]))


@pytest.mark.parametrize(
    ("suffixes", "later_rows"),
    [(("1200", "1800"), ROWS), (("1772400000", "1772600000"), ROWS[10:]), (("1", "2"), ROWS), (("1", "2"), ROWS[10:])],
    ids=["time of day", "Unix time", "counter", "counter with half overlap"],
)
def test_later_download_with_numeric_suffix_is_not_a_stale_part(publisher, suffixes, later_rows):
    for suffix, rows in zip(suffixes, (ROWS[:20], later_rows), strict=True):
        write_file(publisher.export / f"events_20260301_{suffix}.parquet", rows)
        publisher.publish()
    assert publisher.read_event_names() == get_event_names(ROWS)


def test_export_in_fewer_parts_replaces_date(publisher):
    *_, last_path = write_parts(publisher, PART_ROWS, modified=1000)
    publisher.publish()
    last_path.unlink()
    write_parts(publisher, [ROWS[:15], ROWS[15:29]])
    assert "from 30 to 29 rows" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS[:29])


def test_unchanged_last_parts_without_shared_events_are_read_and_reported(publisher):
    *_, last_path = write_parts(publisher, PART_ROWS, modified=1000)
    publisher.publish()
    write_parts(publisher, [ROWS[:12], ROWS[12:20]])
    assert f"were rewritten, but not {last_path.name}" in publish_and_get_notes(publisher)
    assert publisher.read_event_names() == get_event_names(ROWS)


def test_run_without_change_opens_no_file(publisher):
    paths = [
        *write_parts(publisher, PART_ROWS, modified=1000),
        write_file(publisher.export / "events_20260301.json", ROWS[:9], 1000),
    ]
    notes = publisher.publish().notes
    for path in paths:
        write_file(path, b"x" * path.stat().st_size, modified=1000)
    result = publisher.publish()
    assert (result.days, result.notes) == ((), notes)


def publish_file(publisher, name, **options):
    return ga4.Event(ga4.FileExport(publisher.export / name), preset="minimal").publish(publisher.warehouse, **options)


@pytest.mark.parametrize(
    "other_rows",
    [make_events(0, 3, stream_id="222"), make_events(0, 3, day=2, stream_id="222"), make_events(50, 90)],
    ids=["other stream", "other stream and date", "other events"],
)
@pytest.mark.parametrize("suffix", [".parquet", "*"])
def test_other_export_in_same_directory_raises_error(publisher, other_rows, suffix):
    write_file(publisher.export / "site_a.parquet", ROWS)
    write_file(publisher.export / "site_b.parquet", other_rows)
    publish_file(publisher, f"site_a{suffix}")
    with pytest.raises(ga4.RefusedError, match=r"came from the export at .*site_a\.parquet, and .*site_b"):
        publish_file(publisher, f"site_b{suffix}")
    assert publisher.read_event_names() == get_event_names(ROWS)


def test_path_may_name_next_file_of_same_export(publisher):
    for day in (1, 2):
        write_file(publisher.export / f"download_{day}.json", make_events(0, 5, day))
        publish_file(publisher, f"download_{day}.json")
    assert publisher.read_event_names() == get_event_names(make_events(0, 5) + make_events(0, 5, day=2))


def test_two_exports_in_one_directory_do_not_share_a_scan(publisher):
    models = []
    for name, rows in {"site_a": ROWS[:10], "site_b": ROWS[10:]}.items():
        models.append(
            ga4.Event(ga4.FileExport(write_file(publisher.export / f"{name}.parquet", rows)), preset="minimal")
        )
        models[-1].name = name
    ga4.Project(models).publish(publisher.warehouse)
    assert [model.read(publisher.warehouse).num_rows for model in models] == [10, 20]


def test_output_below_export_is_not_read(publisher):
    path = write_file(publisher.export / "events_20260301.parquet", ROWS)
    publisher.events = ga4.Event(ga4.FileExport(publisher.export))
    publisher.publish()
    [output_path] = publisher.events.write_parquet(publisher.export / "out", publisher.warehouse)
    assert pq.read_metadata(output_path).num_rows == 30
    assert publisher.publish().days == ()
    path.unlink()
    assert (publish_and_get_notes(publisher), publisher.read_event_names()) == ("", get_event_names(ROWS))


def downgrade_ledger(publisher):
    """Rewrite the ledger's date entries and file metadata in the format of file metadata version 1."""
    with duckdb.connect(publisher.warehouse.path) as connection:
        entries = connection.sql(
            f"SELECT DISTINCT kind, key, state FROM {LEDGER_TABLE} WHERE kind IN ('day', 'survey')"
        )
        for kind, key, state in entries.fetchall():
            fields = json.loads(state)
            if kind == "survey" and not Path(key).is_file():
                connection.execute(f"DELETE FROM {LEDGER_TABLE} WHERE key = ?", [key])
                continue
            old_fields = [1, *fields[1:8]] if kind == "survey" else {"type": fields["type"], "parts": fields["parts"]}
            old_state = json.dumps(old_fields, separators=(",", ":"))
            connection.execute(f"UPDATE {LEDGER_TABLE} SET state = ? WHERE state = ?", [old_state, state])


def test_old_ledger_entry_is_not_read_again(publisher):
    paths = write_parts(publisher, PART_ROWS, modified=1000)
    publisher.publish()
    downgrade_ledger(publisher)
    for path in paths:
        write_file(path, b"x" * path.stat().st_size, modified=1000)
    assert [publisher.publish().days for _ in range(2)] == [(), ()]


def test_old_ledger_entry_keeps_row_count_after_its_file_is_deleted(publisher):
    paths = write_parts(publisher, PART_ROWS, modified=1000)
    publisher.publish()
    downgrade_ledger(publisher)
    paths.pop().unlink()
    for path in paths:
        os.utime(path)
    assert all("some of its files are gone" in publish_and_get_notes(publisher) for _ in range(2))
    write_parts(publisher, [ROWS[:15], ROWS[15:29]])
    assert "from 30 to 29 rows" in publish_and_get_notes(publisher)
