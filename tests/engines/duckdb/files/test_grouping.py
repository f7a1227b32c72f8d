"""How files and their rows are assigned to shards."""

import random

import duckdb
import pytest

from ga4sdk.engines.duckdb.files import FileReader
from ga4sdk.export.sources import FileExport
from tests.engines.duckdb.files.exports import (
    list_shard_parts,
    make_event,
    make_march_date,
    read_event_names,
    read_export,
    write_file,
)


@pytest.mark.parametrize(
    ("name", "export_type"),
    [
        ("events_20260301.json", "daily"),
        ("analytics_1.events_intraday_20260301-000000000000.json", "intraday"),
        ("events_fresh_20260301/000000000000.json", "fresh"),
        ("events_intraday.json", "intraday"),
        ("bq-results-20260415-101500-1776248100000.json", "daily"),
    ],
)
def test_export_type_comes_from_name_and_date_from_rows(tmp_path, name, export_type):
    write_file(tmp_path / name, [make_event()])
    assert [(row["_date"], row["_export_type"]) for row in read_export(tmp_path)] == [(make_march_date(1), export_type)]


@pytest.mark.parametrize(
    "parts",
    [
        ["events_20260301-000000000000.json.gz", "events_20260301-000000000001.json.gz"],
        ["events_20260301000000000000.parquet", "events_20260301000000000001.parquet"],
        ["events_20260301/part-0.parquet", "events_20260301/part-1.parquet"],
        ["events_20260301/0-a.parquet", "events_20260301/0-b.parquet"],
        ["events_20260301-000.json", "events_20260301-001.parquet"],
        ["events_20260301_am.json", "events_20260301_pm.json"],
        ["all.json", "events_20260301.parquet"],
        ["events_20260301.parquet", "old-site.json"],
    ],
)
def test_parts_and_overlapping_files_are_all_read(tmp_path, parts):
    write_file(tmp_path / parts[0], [make_event("a")], modified=2000)
    write_file(tmp_path / parts[1], [make_event("b")], modified=1000)
    assert list_shard_parts(tmp_path) == {(1, "daily"): parts}
    assert read_event_names(tmp_path) == ["a", "b"]


@pytest.mark.parametrize("is_newer", [True, False])
@pytest.mark.parametrize(
    "copy_names",
    [
        ["events_20260301.json"],
        ["events_20260301 (1).parquet"],
        ["again/events_20260301.parquet"],
        ["events_20260301-000000000000.parquet", "events_20260301-000000000001.parquet"],
        ["events_20260301/000000000000.json", "events_20260301/000000000001.json"],
    ],
)
def test_newer_of_two_equal_copies_is_read(tmp_path, copy_names, is_newer):
    write_file(tmp_path / "events_20260301.parquet", [make_event()], modified=2000)
    for name in copy_names:
        write_file(tmp_path / name, [make_event()], modified=3000 if is_newer else 1000)
    assert list_shard_parts(tmp_path) == {(1, "daily"): copy_names if is_newer else ["events_20260301.parquet"]}


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("events_20260301.json", []),
        ("events_20260301-000000000001.json", [make_event("new")]),
        ("app/events_20260301.parquet", [make_event("new", stream_id="5")]),
    ],
)
def test_empty_file_single_part_or_other_stream_replaces_nothing(tmp_path, name, rows):
    write_file(tmp_path / "events_20260301.parquet", [make_event("kept")], modified=1000)
    write_file(tmp_path / name, rows, modified=2000)
    assert read_event_names(tmp_path) == ["kept"] + ["new"] * len(rows)


def test_superseded_copy_adds_no_rows_to_other_dates(tmp_path):
    write_file(tmp_path / "events_20260301.json", [make_event("old"), make_event("old", day=2)], modified=1000)
    write_file(tmp_path / "events_20260301.parquet", [make_event("new")], modified=2000)
    assert read_event_names(tmp_path) == ["new"]


@pytest.mark.parametrize("name", ["events_20260301.parquet", "events_20260301.json.gz"])
def test_dated_file_without_rows_is_empty_shard(tmp_path, name):
    write_file(tmp_path / name, [])
    assert list_shard_parts(tmp_path) == {(1, "daily"): [name]}
    assert read_export(tmp_path) == []


@pytest.mark.parametrize(("prefix", "export_type"), [("events", "daily"), ("events_intraday", "intraday")])
def test_rows_of_other_date_join_its_shard(tmp_path, prefix, export_type):
    write_file(tmp_path / "events_20260301.parquet", [make_event("a"), make_event("stray", day=2)], modified=2000)
    write_file(tmp_path / f"{prefix}_20260302.parquet", [make_event("b", day=2)], modified=1000)
    assert list(list_shard_parts(tmp_path)) == [(1, "daily"), (2, export_type)]
    assert (read_event_names(tmp_path, days=[1]), read_event_names(tmp_path, days=[2])) == (["a"], ["b", "stray"])


def test_few_rows_of_other_date_form_intraday_shard(tmp_path):
    write_file(tmp_path / "events_20260302.json", [make_event("stray"), make_event(day=2), make_event(day=2)])
    assert list(list_shard_parts(tmp_path)) == [(1, "intraday"), (2, "daily")]


def test_file_named_for_download_date_gives_daily_shards(tmp_path):
    write_file(tmp_path / "events_20260309.json", [make_event(), make_event(day=2)])
    assert list(list_shard_parts(tmp_path)) == [(1, "daily"), (2, "daily")]


def test_part_row_count_excludes_other_dates(tmp_path):
    write_file(tmp_path / "all.parquet", [make_event(), make_event(day=2), make_event(day=2, stream_id="5")])
    shards = FileReader(duckdb.connect(), {}).list_shards(FileExport(tmp_path))
    assert [shard.parts[0].row_count for shard in shards] == [1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_randomly_distributed_rows_are_read_once(tmp_path, seed):
    rng = random.Random(seed)
    files = ["events_20260301.json", "events_20260302.parquet", "events_20260304-1.json.gz", "a.parquet", "b/c.json"]
    rows = [(rng.randint(1, 5), f"e{number:02}", rng.choice(files)) for number in range(15)]
    for file in files:
        write_file(
            tmp_path / file, [make_event(name, day) for day, name, assigned_file in rows if assigned_file == file]
        )
    days = rng.sample(range(1, 6), 3)
    assert read_event_names(tmp_path, days) == [name for day, name, _ in sorted(rows) if day in days]
