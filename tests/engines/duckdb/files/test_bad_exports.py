"""An invalid export file changes no published row and leaves no output file."""

import gzip

import pytest

import ga4sdk as ga4
from tests.engines.duckdb.files.exports import encode_rows, make_event, make_param, write_file
from tests.engines.duckdb.files.published import EventPublisher

MARCH_1_ROWS = [make_event(f"e{number}") for number in range(6)]
MARCH_2_ROWS = [make_event(f"f{number}", day=2) for number in range(6)]
INVALID_FILES = {
    "truncated.parquet": encode_rows(MARCH_1_ROWS, "a.parquet")[:-20],
    "truncated.json": encode_rows(MARCH_1_ROWS, "json")[:-20],
    "truncated.json.gz": gzip.compress(encode_rows(MARCH_1_ROWS, "json"))[:-9],
    "truncated.avro": b"Obj\x01\x04",
    "fraction.json": [make_event(event_params=[make_param("ga_session_id", int_value=1.5)])],
    "text.parquet": [make_event(event_params=[make_param("ga_session_id", int_value="seven")])],
    "flat.json": [make_event(geo_country="France")],
    "sheet.csv": b"event_date,event_timestamp\n20260301,1.77E+15\n",
}


@pytest.fixture
def publisher(tmp_path):
    return EventPublisher(tmp_path)


def get_event_names(rows):
    return [row["event_name"] for row in rows]


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_raises_error_and_keeps_published_rows(publisher, name):
    write_file(publisher.export / "events_20260301.parquet", MARCH_1_ROWS)
    publisher.publish()
    write_file(publisher.export / "events_20260302.parquet", MARCH_2_ROWS)
    write_file(publisher.export / name, INVALID_FILES[name])
    with pytest.raises(ga4.ExportError, match=name):
        publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS)


@pytest.mark.parametrize("name", [*INVALID_FILES, "README.md", "events_20260301.json", None])
def test_first_run_on_invalid_export_writes_nothing(publisher, tmp_path, name):
    if name:
        write_file(publisher.export / name, INVALID_FILES.get(name, b""))
    with pytest.raises(ga4.ExportError):
        publisher.publish()
    assert [path.name for path in tmp_path.iterdir()] == (["export"] if name else [])


def test_date_with_deleted_part_is_kept_and_reported(publisher):
    parts = [
        write_file(publisher.export / f"events_20260301-{index:012}.json", MARCH_1_ROWS[index::3]) for index in range(3)
    ]
    publisher.publish()
    parts[2].unlink()
    write_file(publisher.export / "events_20260302.json", MARCH_2_ROWS)
    assert "some of its files are gone" in " ".join(publisher.publish().notes)
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS + MARCH_2_ROWS)


@pytest.mark.parametrize("line_count", [0, 1, 5])
def test_published_file_truncated_at_line_break_raises_error(publisher, line_count):
    path = write_file(publisher.export / "events_20260301.json", MARCH_1_ROWS)
    publisher.publish()
    write_file(path, MARCH_1_ROWS[:line_count])
    with pytest.raises(ga4.ExportError, match=r"events_20260301\.json is truncated or still being written"):
        publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS)


def test_newer_truncated_copy_does_not_replace_complete_copy(publisher):
    write_file(publisher.export / "events_20260301.json", MARCH_1_ROWS, modified=1000)
    write_file(publisher.export / "events_20260301 (1).json", MARCH_1_ROWS[:2])
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS)


def test_shortened_file_is_read_after_rename(publisher):
    path = write_file(publisher.export / "events_20260301.json", MARCH_1_ROWS, modified=1000)
    publisher.publish()
    write_file(path, MARCH_1_ROWS[:2]).rename(path.with_suffix(".jsonl"))
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS[:2])


def test_reexported_file_with_fewer_rows_is_read(publisher):
    path = write_file(publisher.export / "events_20260301.json", MARCH_1_ROWS)
    publisher.publish()
    write_file(path, MARCH_1_ROWS[1:])
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS[1:])


def test_partially_written_file_is_reloaded_when_complete(publisher):
    path = write_file(publisher.export / "events_20260301.json", MARCH_1_ROWS[:2], modified=1000)
    publisher.publish()
    write_file(path, MARCH_1_ROWS, modified=1000)
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS)


def test_parts_from_two_runs_form_complete_shard(publisher):
    for number in (1, 0):
        write_file(
            publisher.export / f"events_20260301-{number:012}.json", MARCH_1_ROWS[number::2], modified=1000 + number
        )
        publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS)


def test_zero_byte_daily_file_does_not_replace_intraday_rows(publisher):
    write_file(publisher.export / "events_intraday_20260301.json", MARCH_1_ROWS)
    publisher.publish()
    write_file(publisher.export / "events_20260301.json", b"")
    publisher.publish()
    assert publisher.read_event_names() == get_event_names(MARCH_1_ROWS)
