"""Which files a `FileExport` path selects."""

import pytest

from ga4sdk.engines.duckdb.files import get_export_directory
from ga4sdk.export.sources import FileExport
from tests.engines.duckdb.files.exports import (
    encode_rows,
    get_error_message,
    list_shard_parts,
    make_event,
    make_march_date,
    read_event_names,
    write_file,
)

SHARD = "events_20260301.parquet"


@pytest.mark.parametrize("path", ["a [1]", "a [1]/", f"a [1]/{SHARD}", "a [1]/events_*", "a [1]/**/*.parquet"])
def test_directory_file_and_glob_identify_same_export(tmp_path, path):
    write_file(tmp_path / "a [1]" / SHARD, [make_event()])
    assert get_export_directory(FileExport(f"{tmp_path}/{path}")) == tmp_path.resolve() / "a [1]"
    assert list_shard_parts(f"{tmp_path}/{path}") == {(1, "daily"): [SHARD]}


def test_glob_excludes_unmatched_files(tmp_path):
    write_file(tmp_path / "x" / SHARD, [make_event()])
    write_file(tmp_path / "y" / "events_20260302.parquet", [make_event(day=2)])
    assert list_shard_parts(tmp_path / "x*") == {(1, "daily"): [f"x/{SHARD}"]}


@pytest.mark.parametrize("path", ["missing", "missing/*.json", SHARD])
def test_missing_path_raises_error(tmp_path, path):
    assert "does not exist" in get_error_message(tmp_path / path)


def test_directory_without_shards_lists_nothing(tmp_path):
    write_file(tmp_path / "categories.csv", b"source,category\ngoogle,search\n")
    assert list_shard_parts(tmp_path) == list_shard_parts(tmp_path / "*.json") == {}


@pytest.mark.parametrize(
    "directory", ["it's", 'a"b', "50% (x)", "a*b?[c]", "a\\b", "数据", "a\nb", "event_name=x", "a:b"]
)
@pytest.mark.parametrize("name", [SHARD, "events_20260301.json"])
def test_special_characters_in_path_are_literal(tmp_path, directory, name):
    write_file(tmp_path / directory / name, [make_event("selected")])
    write_file(tmp_path / "axbyc" / name, [make_event("excluded")])
    assert read_event_names(tmp_path / directory) == ["selected"]


def test_non_utf8_path_raises_error(tmp_path):
    write_file(tmp_path / "caf\udce9" / SHARD, [make_event()])
    assert "Rename" in get_error_message(tmp_path).encode().decode()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("_SUCCESS", b""),
        (".DS_Store", b"\0\1"),
        (f"__MACOSX/._{SHARD}", b"\0\5"),
        ("README", b"Columns: event_date, event_timestamp"),
        ("README.txt", b"Columns: event_date, event_timestamp"),
        ("ga4.duckdb", b"\0" * 99),
        ("ga4sdk.toml", b"[export]"),
        ("report.html", b"<p>event_timestamp"),
        ("schema.json", b'[{"name": "event_date", "type": "STRING"}]'),
        ("settings.json", b"{}"),
        ("lookup.csv", b"event_name,label\n"),
        ("report.csv", b"# ----------------\nEvent name,Event count\n"),
        ("costs.parquet", [{"campaign": "a"}]),
        ("download.zip", b"PK\3\4"),
        ("events_20260301.zip", b"PK\3\4"),
        ("users_20260301.parquet", [make_event()]),
        ("pseudonymous_users_20260301/0.parquet", [make_event()]),
        ("events_backup.parquet", [make_event(day=2)]),
        ("events_20260301_old.parquet", [make_event()]),
        ("events_20260302.parquet.crdownload", b"PAR1"),
        ("events_20260302.parquet_.gstmp", b"PAR1"),
        ("events_20260302.parquet.6aF01bC2", b"PAR1"),
        ("events_20260302.json.tmp", b"{"),
    ],
)
def test_unrelated_file_is_skipped(tmp_path, name, contents):
    write_file(tmp_path / SHARD, [make_event()])
    write_file(tmp_path / name, contents)
    assert list_shard_parts(tmp_path) == {(1, "daily"): [SHARD]}


@pytest.mark.parametrize("name", ["EVENTS_20260301.PARQUET", "events_20260301-000000000000", "000000000000", "a.pq"])
def test_format_is_detected_from_contents(tmp_path, name):
    write_file(tmp_path / name, encode_rows([make_event()], SHARD))
    assert read_event_names(tmp_path) == ["page_view"]


def test_symlink_cycle_is_not_followed(tmp_path):
    write_file(tmp_path / SHARD, [make_event()])
    (tmp_path / "cycle").symlink_to(tmp_path)
    assert list_shard_parts(tmp_path) == {(1, "daily"): [SHARD]}


def test_broken_shard_symlink_raises_error(tmp_path):
    (tmp_path / SHARD).symlink_to(tmp_path / "missing")
    assert SHARD in get_error_message(tmp_path)


def test_files_excluded_by_settings_are_not_opened(tmp_path):
    write_file(tmp_path / SHARD, b"corrupt")
    write_file(tmp_path / "events_intraday_20260303.parquet", b"corrupt")
    write_file(tmp_path / "all.json", [make_event(), make_event(day=2)])
    assert list_shard_parts(tmp_path, first_day=make_march_date(2), export_types="daily") == {
        (2, "daily"): ["all.json"]
    }


def test_file_named_for_date_range_is_opened_despite_first_day(tmp_path):
    write_file(tmp_path / "events_20260301_20260302.json", [make_event(), make_event(day=2)])
    assert list(list_shard_parts(tmp_path, first_day=make_march_date(2))) == [(2, "daily")]
