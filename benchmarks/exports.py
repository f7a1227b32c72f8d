"""The exports that the benchmarks read. Each is generated on first use, and kept."""

import datetime as dt
from pathlib import Path

from benchmarks.timing import run_in_new_process

REAL_WEEK = Path(__file__).resolve().parents[2] / "shared" / "data" / "store-week"

# The seeds differ from 0, which is the one that was used for tuning.
_EXPORT_OPTIONS = {
    "1M": [{"days": 10, "events_per_day": 100_000, "seed": 1}],
    "10M": [{"days": 100, "events_per_day": 100_000, "seed": 1}],
    "large": [
        {"days": 7, "events_per_day": 1_000_000, "seed": 2},
        {"first_day": dt.date(2026, 3, 8), "days": 1, "events_per_day": 3_400_000, "seed": 2},
    ],
    "40 days": [{"only_days": range(360, 400), "events_per_day": 10_000, "seed": 3}],
    "400 days": [{"days": 400, "events_per_day": 10_000, "seed": 3}],
    "small site": [{"days": 1096, "events_per_day": 2_000, "seed": 4}],
    "app": [{"days": 10, "events_per_day": 100_000, "platform": "app", "seed": 5}],
    "60 parameters": [{"days": 10, "events_per_day": 20_000, "custom_params": 60, "seed": 6}],
}


def list_shards(cache_directory, name):
    """The export's files, oldest first. There are none for the real week unless it is beside the checkout."""
    if name == "real week":
        return sorted(REAL_WEEK.glob("*.parquet"))
    directory = Path(cache_directory, name.replace(" ", "-"))
    if not directory.exists():
        run_in_new_process(_generate_export, directory.with_suffix(".unfinished"), _EXPORT_OPTIONS[name]).rename(
            directory
        )
    return sorted(directory.resolve().glob("*.parquet"))


def _generate_export(directory, shapes):
    from ga4sdk.testing import write_sample_export

    for shape in shapes:
        write_sample_export(directory, **shape)
    return directory
