"""Property test: no split, rename, copy, partial deletion or touch of a date's files loses a published row."""

import gzip
import itertools
import json
import os
import random

import pyarrow.parquet as pq
import pytest

from tests.engines.duckdb.files.exports import write_file
from tests.engines.duckdb.files.published import EventPublisher
from tests.engines.duckdb.files.test_selection import get_event_names, make_events

ROWS = make_events(0, 36)
LAYOUTS = [
    "{directory}events_20260301-{number:012}.{extension}",
    "{directory}events_20260301_{next_number}.{extension}",
    "{directory}events_20260301/{number:012}.{extension}",
    "{directory}events_20260301/part-{number:05}-9b2a4c6e-c000.{extension}",
    "{directory}event_date=20260301/hour={number}/data_0.{extension}",
    "{directory}hour={number}/event_date=2026-03-01/0.{extension}",
    "{directory}event_date=20260301/{uuid}-0.{extension}",
    "{directory}region{number}/events_20260301.{extension}",
    "{directory}bq-results-{uuid}.{extension}",
]


class RandomExport:
    """Applies random operations to the files of one date, whose events never change."""

    def __init__(self, directory, seed):
        self._directory, self._random, self._counter = directory, random.Random(seed), itertools.count()

    def write_copy(self, *, is_complete=True):
        rows, part_count = self._random.sample(ROWS, len(ROWS)), self._random.randint(1 if is_complete else 2, 4)
        bounds = [0, *sorted(self._random.sample(range(1, len(rows)), part_count - 1)), len(rows)]
        layout, extension = self._random.choice(LAYOUTS), self._random.choice(["parquet", "json", "json.gz"])
        directory, omitted_number = (
            f"copy{next(self._counter)}/",
            None if is_complete else self._random.randrange(part_count),
        )
        for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
            uuid = self._random.randbytes(16).hex()
            name = layout.format(
                directory=directory, number=number, next_number=number + 1, uuid=uuid, extension=extension
            )
            if number != omitted_number:
                write_file(self._directory / name, rows[start:stop], self._random.randrange(1000, 10**9))

    def write_partial_copy(self):
        self.write_copy(is_complete=False)

    def delete_files(self):
        for path in self._choose_files():
            path.unlink()

    def touch_files(self):
        for path in self._choose_files():
            os.utime(path, (self._random.randrange(1000, 10**9),) * 2)

    def move_files(self):
        directory = self._directory / f"moved{next(self._counter)}"
        for path in self._choose_files():
            target = directory / path.relative_to(self._directory)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)

    def apply_random_operations(self):
        operations = [self.write_copy, self.write_partial_copy, self.delete_files, self.touch_files, self.move_files]
        for operation in self._random.choices(operations, [1, 2, 3, 2, 1], k=self._random.randint(1, 3)):
            operation()

    def list_files(self):
        return sorted(path for path in self._directory.rglob("*") if path.is_file())

    def _choose_files(self):
        return [path for path in self.list_files() if self._random.random() < 0.5]


@pytest.mark.parametrize("seed", range(12))
def test_complete_date_stays_complete(tmp_path, seed):
    publisher = EventPublisher(tmp_path)
    export = RandomExport(publisher.export, seed)
    export.write_copy()
    if seed % 2:
        export.write_partial_copy()
    for _ in range(4):
        result = publisher.publish()
        assert publisher.read_event_names() == get_event_names(ROWS)
        if export.list_files() and count_events_on_disk(export) < len(ROWS):
            assert "Kept as published" in " ".join(result.notes)
        export.apply_random_operations()


def count_events_on_disk(export):
    return len({name for path in export.list_files() for name in read_event_names(path)})


def read_event_names(path):
    if path.suffix == ".parquet":
        return pq.read_table(path, partitioning=None)["event_name"].to_pylist()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        return [json.loads(line)["event_name"] for line in lines]
