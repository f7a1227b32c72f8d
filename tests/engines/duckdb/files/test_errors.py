"""The errors for corrupt, invalid and reshaped export files."""

import gzip
import json

import pytest

from tests.engines.duckdb.files.exports import (
    COLUMN_PATHS,
    MARCH_1_MICROS,
    encode_rows,
    get_error_message,
    make_event,
    make_param,
    read_event_names,
    read_export,
    write_file,
)

ROWS = [make_event(f"e{number}") for number in range(50)]
JSON_LINES = encode_rows(ROWS, "json")
PARQUET_BYTES = encode_rows(ROWS, "a.parquet")


def get_error_among_valid_files(directory, name, contents, paths=COLUMN_PATHS):
    for valid_name in ("events_20260228.json", "events_20260228-1.parquet", "z.json", "z.parquet"):
        write_file(directory / valid_name, [make_event()])
    path = write_file(directory / name, contents)
    message = get_error_message(directory, paths)
    assert message.startswith(f"{path} ") and "bq extract" in message
    return message


CORRUPT_FILES = {
    "events_20260301.parquet": PARQUET_BYTES[:-20],
    "empty.parquet": b"",
    "pages.parquet": PARQUET_BYTES[:200] + b"\xff" * 600 + PARQUET_BYTES[800:],
    "events_20260301.json": JSON_LINES[:-20],
    "first-row.json": JSON_LINES[:40],
    "first-key.json": JSON_LINES[:8],
    "middle.json": JSON_LINES + b"<html>\n" + JSON_LINES,
    "page.json": b"<html>Sign in</html>",
    "events_20260301.json.gz": gzip.compress(JSON_LINES * 9)[:-9],
    "checksum.json.gz": gzip.compress(JSON_LINES * 9, compresslevel=0).replace(b"e49", b"e94"),
    "array.json": json.dumps(ROWS).encode()[:-1],
    "array-at-a-comma.json": json.dumps(ROWS).encode()[:-1] + b",\n",
    "latin-1.json": JSON_LINES.replace(b"\\u00e9", b"\xe9"),
}


@pytest.mark.parametrize("name", CORRUPT_FILES)
def test_corrupt_file_raises_error_with_path(tmp_path, name):
    message = get_error_among_valid_files(tmp_path, name, CORRUPT_FILES[name])
    assert "truncated" in message or "corrupt" in message


@pytest.mark.parametrize("name", ["bad.parquet", "bad.json"])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"event_date": "01/03/2026"}, "event_date is '01/03/2026'"),
        ({"event_date": "20260231"}, "event_date is '20260231'"),
        ({"event_date": None}, "no event_date"),
        ({"event_timestamp": "soon"}, 'event_timestamp is "soon"'),
        ({"event_timestamp": None}, "no event_timestamp"),
        ({"event_timestamp": MARCH_1_MICROS // 1000}, "in milliseconds"),
        ({"event_timestamp": MARCH_1_MICROS * 1000}, "in nanoseconds"),
        ({"event_params": [make_param("n", int_value=1.5)]}, 'int_value is "1.5"'),
        ({"event_params": [make_param("n", int_value=2.0**60)]}, "not an exact integer"),
        ({"event_value_in_usd": "1,50"}, "1,50"),
        ({"is_active_user": "perhaps"}, "perhaps"),
        ({"user_pseudo_id": 123.456}, "may have lost digits"),
        ({"user_pseudo_id": {"a": 1}}, "user_pseudo_id is"),
        ({"event_params": "[]"}, "reshaped"),
        ({"event_params": make_param("unnested")}, "reshaped"),
        ({"event_params": [{"key": "n", "value": "text"}]}, "reshaped"),
        ({"event_params": [{"name": "n", "string_value": "text"}]}, "reshaped"),
        ({"device": "mobile"}, "reshaped"),
        ({"device.category": "mobile"}, "flattened"),
        ({"geo_country": "France"}, "flattened"),
    ],
)
def test_invalid_value_raises_error_with_cause(tmp_path, name, fields, cause):
    paths = [*COLUMN_PATHS, "event_value_in_usd", "is_active_user", "device.category"]
    assert cause in get_error_among_valid_files(tmp_path, name, [make_event(**fields)], paths)


@pytest.mark.parametrize("name", ["flat.parquet", "flat.json"])
def test_file_without_event_params_raises_error(tmp_path, name):
    row = {"event_date": "20260301", "event_timestamp": MARCH_1_MICROS, "event_name": "a", "ga_session_id": 7}
    assert "no column named event_params" in get_error_among_valid_files(tmp_path, name, [row])


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("flat.csv", b"Export\nevent_date;event_timestamp\n20260301;1.77E+15\n", "CSV"),
        ("events_20260305.zip", b"PK\3\4", "archive"),
        ("events_20260305.parquet", [{"campaign": "a"}], "not a GA4 event export"),
        ("wide.json", JSON_LINES.decode().encode("utf-16"), "UTF-16"),
    ],
    ids=["csv", "zip", "other table", "utf-16"],
)
def test_unreadable_event_file_is_not_skipped(tmp_path, name, contents, cause):
    assert cause in get_error_among_valid_files(tmp_path, name, contents)


def test_ga4_report_raises_error(tmp_path):
    write_file(
        tmp_path / "data-export.csv", b"# ----------------------------------------\n# Events\nEvent name,Event count\n"
    )
    assert "data-export.csv is a report from the GA4 interface" in get_error_message(tmp_path)


def test_single_file_without_events_raises_error(tmp_path):
    assert "not a GA4 event export" in get_error_message(write_file(tmp_path / "notes.md", b"Notes"))


def test_outlier_timestamps_are_read(tmp_path):
    rows = [
        make_event("a"),
        make_event("b", event_timestamp=-1),
        make_event("c", event_timestamp=MARCH_1_MICROS * 1000),
    ]
    assert read_event_names(write_file(tmp_path / "events.json", rows)) == ["a", "b", "c"]


@pytest.mark.parametrize("encode", [lambda rows: encode_rows(rows, "json"), lambda rows: json.dumps(rows).encode()])
def test_json_row_size_limit(tmp_path, encode):
    def write_long_row(megabytes):
        long_row = {"user_id": "x" * megabytes * 2**20} | make_event("long")
        return write_file(tmp_path / "events.json", encode([long_row, make_event("short")]))

    assert read_event_names(write_long_row(15)) == ["long", "short"]
    assert "more than 16 MiB" in get_error_message(write_long_row(40))


@pytest.mark.parametrize("name", ["events_20260301.json", "events_20260301.parquet"])
@pytest.mark.parametrize(
    "entry", [{"key": "ga_session_id", "int_value": 7}, {"key": "ga_session_id", "value": {"intValue": 7}}]
)
def test_reshaped_parameters_raise_error_despite_intact_user_properties(tmp_path, name, entry):
    properties = [{"key": "plan", "value": {"string_value": "pro"}}]
    write_file(tmp_path / name, [make_event(event_params=[entry], user_properties=properties)])
    message = get_error_message(tmp_path)
    assert "reshaped table" in message
    assert "event_params" in message


@pytest.mark.parametrize("name", ["events_20260301.json", "events_20260301.json.gz", "events_20260301.parquet"])
def test_file_without_user_pseudo_id_column_raises_error(tmp_path, name):
    write_file(tmp_path / name, [{key: value for key, value in make_event().items() if key != "user_pseudo_id"}])
    assert "no column named user_pseudo_id" in get_error_message(tmp_path)


@pytest.mark.parametrize("has_consent_field", [True, False])
def test_json_that_omits_null_user_pseudo_id_is_read(tmp_path, has_consent_field):
    row = {key: value for key, value in make_event().items() if key != "user_pseudo_id"}
    rows = [row | {"privacy_info": {"analytics_storage": "No"}}] if has_consent_field else [*[row] * 200, make_event()]
    write_file(tmp_path / "events_20260301.json", rows)
    assert len(read_export(tmp_path)) == len(rows)
