"""Writes the sample export as Parquet shards."""

import datetime as dt
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.export.dates import DateLike, to_date
from ga4sdk.paths import to_local_path
from ga4sdk.testing.sample.arrays import ARROW_SCHEMA
from ga4sdk.testing.sample.columns import build_record_batch
from ga4sdk.testing.sample.keyed_random import KeyedRandom
from ga4sdk.testing.sample.simulation import (
    compute_max_new_users,
    estimate_events_per_user,
    simulate_events,
    simulate_visits,
)

_PLATFORMS = ("web", "app")
_USERS_PER_ROW_GROUP = 8000  # About 130,000 events, which bounds memory use.


def write_sample_export(
    folder: str | os.PathLike[str],
    *,
    days: int = 10,
    events_per_day: int = 10_000,
    first_day: DateLike = "2026-03-01",
    seed: int = 0,
    platform: Literal["web", "app"] = "web",
    custom_params: int = 0,
    only_days: Iterable[DateLike | int] | None = None,
) -> list[Path]:
    """Write the daily shards of a fictional online store as `events_YYYYMMDD.parquet`.

    A shard's rows do not depend on which other dates are written, so a date can be added later. The store has traffic
    before `first_day`, so the first shards include returning users and refunds of earlier orders. Its time zone is UTC.

    Args:
        folder: The output directory. It is created if it does not exist. Shards of the same dates are overwritten.
        days: The number of consecutive dates, starting at `first_day`.
        events_per_day: The mean number of events per date, over a week.
        first_day: The first date.
        seed: The random seed. The same seed gives the same events, and another seed gives other users.
        platform: `"web"` for a website, or `"app"` for an iOS and Android app.
        custom_params: The number of extra parameters on each event, named `custom_1`, `custom_2` and so on.
        only_days: The dates to write instead of all `days`, as dates or as offsets from `first_day`.

    Returns:
        The paths of the shards.

    Raises:
        DefinitionError: If a count is out of range, a date is invalid, `platform` is unknown or `folder` is a URL.

    Examples:
        >>> from ga4sdk.testing import write_sample_export
        >>> [path.name for path in write_sample_export("sample", days=2, events_per_day=100)]
        ['events_20260301.parquet', 'events_20260302.parquet']
    """
    if platform not in _PLATFORMS:
        raise DefinitionError(f"Unknown platform {platform!r}. {suggest_name(platform, _PLATFORMS)}")
    _validate_count("days", days, minimum=1)
    _validate_count("events_per_day", events_per_day, minimum=1)
    _validate_count("custom_params", custom_params, minimum=0)
    generator = _SampleGenerator(events_per_day, seed, platform == "app", custom_params)
    dates = [_resolve_date(value, to_date(first_day)) for value in (range(days) if only_days is None else only_days)]
    output_directory = to_local_path(folder, "The output directory")
    output_directory.mkdir(parents=True, exist_ok=True)
    return [
        _write_parquet(output_directory / f"events_{date:%Y%m%d}.parquet", generator.generate_row_groups(date))
        for date in dates
    ]


@attrs.frozen
class _SampleGenerator:
    events_per_day: int
    seed: int
    is_app: bool
    custom_param_count: int

    def generate_row_groups(self, date: dt.date) -> Iterator[pa.RecordBatch]:
        epoch_day = (date - dt.date(1970, 1, 1)).days
        root_random = KeyedRandom.from_seed(self.seed)
        rng = np.random.default_rng(root_random.derive_children(epoch_day).keys)
        mean_new_users = self.events_per_day / estimate_events_per_user(self.is_app)
        user_indexes = range(compute_max_new_users(mean_new_users))
        for start in user_indexes[::_USERS_PER_ROW_GROUP]:
            group_indexes = user_indexes[start : start + _USERS_PER_ROW_GROUP]
            visits = simulate_visits(epoch_day, group_indexes, mean_new_users, root_random)
            if events := simulate_events(epoch_day, visits, self.is_app, rng):
                yield build_record_batch(events, date, self.custom_param_count, rng)


def _validate_count(parameter: str, value: int, minimum: int) -> None:
    if not isinstance(value, int) or value < minimum:
        raise DefinitionError(f"{parameter} must be an int of at least {minimum}, got {value!r}.")


def _resolve_date(date_or_offset: DateLike | int, first_date: dt.date) -> dt.date:
    return first_date + dt.timedelta(date_or_offset) if isinstance(date_or_offset, int) else to_date(date_or_offset)


def _write_parquet(path: Path, row_groups: Iterable[pa.RecordBatch]) -> Path:
    """Write `path` atomically, so that an interrupted call leaves no partial shard."""
    temporary_path = path.with_name(".unfinished")
    with pq.ParquetWriter(temporary_path, ARROW_SCHEMA, compression="snappy", store_schema=False) as writer:
        for row_group in row_groups:
            writer.write_batch(row_group)
    return temporary_path.replace(path)
