"""Splitting a run's dates into batches."""

from types import SimpleNamespace

import pytest

from ga4sdk.engines.interface import EngineCapabilities
from ga4sdk.incremental.from_export import split_into_batches
from tests.support.tables import to_date

CAPABILITIES = EngineCapabilities(shards_per_batch=4, rows_per_batch=100, tables_per_commit=9, bills_by_bytes=False)


class FakeShardPart:
    def __init__(self, row_count):
        self.row_count = row_count


@pytest.mark.parametrize(
    ("row_counts", "row_width", "expected_sizes"),
    [
        ([1] * 9, 10, [4, 4, 1]),
        ([30] * 4, 40, [3, 1]),
        ([20] * 4, 300, [2, 2]),
        ([90] * 3, 40, [2, 1]),
        ([500, 1, 1], 40, [1, 2]),
    ],
    ids=["shard limit", "row limit", "wide rows", "at least two dates", "oversized date"],
)
def test_batch_ends_at_first_exceeded_limit(row_counts, row_width, expected_sizes):
    selections = {
        to_date(number): [SimpleNamespace(parts=[FakeShardPart(row_count)])]
        for number, row_count in enumerate(row_counts, 1)
    }
    assert [len(batch) for batch in split_into_batches(selections, CAPABILITIES, row_width)] == expected_sizes
