"""With fewer Parquet files than threads, the files are split into row ranges."""

import pytest

from ga4sdk.engines.duckdb.files import scanner
from tests.engines.duckdb.files.exports import make_event, read_event_names, write_file


@pytest.mark.parametrize(
    ("row_counts", "thread_count", "expected"),
    [
        ({"a": 100_001}, 2, [(["a"], range(50_000)), (["a"], range(50_000, 100_001))]),
        ({"a": 19_999}, 2, [(["a"], None)]),
        ({"a": 10**6, "b": 10**6}, 2, [(["a", "b"], None)]),
        (
            {"a": 9, "b": 9, "c": 20_000},
            2,
            [(["a", "b"], None), (["c"], range(10_000)), (["c"], range(10_000, 20_000))],
        ),
        ({"a": 10**6}, 1, [(["a"], None)]),
    ],
)
def test_only_remainder_files_are_split(row_counts, thread_count, expected):
    assert scanner.split_files(row_counts, thread_count) == expected


@pytest.mark.parametrize("days", [None, [2]])
def test_split_file_rows_are_read_once(tmp_path, monkeypatch, days):
    monkeypatch.setattr(scanner, "MIN_SPLIT_ROWS", 2)
    rows = [make_event(f"e{number:02}", day=1 + number // 7) for number in range(13)]
    write_file(tmp_path / "all.parquet", rows)
    assert read_event_names(tmp_path, days) == [row["event_name"] for row in rows[7 if days else 0 :]]


def test_file_row_number_column_in_file_loses_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "MIN_SPLIT_ROWS", 2)
    write_file(
        tmp_path / "all.parquet", [make_event(f"e{number}") | {"file_row_number": 100 + number} for number in range(6)]
    )
    assert read_event_names(tmp_path) == [f"e{number}" for number in range(6)]
