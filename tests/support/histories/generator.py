"""Generates random histories in which shards are created, rewritten and deleted between runs."""

import datetime as dt
import random

from tests.support.histories.steps import DeleteShard, PutShard, Run
from tests.support.histories.traffic import generate_traffic
from tests.support.oracle.events import get_session_key

FIRST_DATE = dt.date(2026, 3, 1)
# Adjacent dates give sessions that cross midnight. Clusters 30 days apart reach the boundary of the lookback window.
DATE_OFFSETS = (0, 1, 30, 31, 2, 29, 32, 60, 3, 61, 95, 15)


def generate_history(seed, date_count=7, step_count=24):
    """Generate at least `step_count` steps on `date_count` dates. The last step is a run, and every run has a shard."""
    rng = random.Random(seed)
    offsets = [*DATE_OFFSETS, *(offset for offset in range(date_count) if offset not in DATE_OFFSETS)][:date_count]
    dates = [FIRST_DATE + dt.timedelta(offset) for offset in sorted(offsets)]
    builder = _HistoryBuilder(rng, generate_traffic(rng, dates))
    while len(builder.history) < step_count or builder.pending_dates:
        builder.apply_random_change()
        builder.add_run(probability=0.55)
    builder.add_run(probability=1)
    return builder.history


class _HistoryBuilder:
    def __init__(self, rng, rows_by_date):
        self.rng = rng
        self.rows_by_date = rows_by_date
        self.pending_dates = list(rows_by_date)
        self.exported_dates = []
        self.shard_keys = set()
        self.history = []

    def apply_random_change(self):
        if self.pending_dates and (not self.exported_dates or self.rng.random() < 0.5):
            self.export_pending_date()
            return
        weights = {
            self.finalize_date: 3,
            self.rewrite_shard: 4,
            self.expire_shard: 2,
            self.replace_daily_with_intraday: 1,
            self.add_fresh_shard: 1,
            self.delete_fresh_or_top_up: 2,
        }
        [apply_change] = self.rng.choices(list(weights), list(weights.values()))
        apply_change()

    def add_run(self, probability):
        if self.rng.random() < probability and self.history[-2:] != [Run(), Run()]:
            self.history.append(Run())

    def export_pending_date(self):
        date = self.pending_dates.pop(self.rng.randrange(len(self.pending_dates)) if self.rng.random() < 0.3 else 0)
        self.exported_dates.append(date)
        for export_type in self.rng.choices((["daily"], ["intraday"], ["intraday", "fresh"]), (5, 3, 2))[0]:
            self.put_shard(date, export_type)

    def finalize_date(self):
        provisional_dates = [date for date in self.exported_dates if (date, "daily") not in self.shard_keys]
        date = self.rng.choice(provisional_dates or self.exported_dates)
        self.put_shard(date, "daily")
        if self.rng.random() < 0.7:
            self.delete_shard(date, "intraday")

    def rewrite_shard(self):
        self.put_shard(*self.rng.choice(sorted(self.shard_keys)))

    def expire_shard(self):
        self.delete_shard(*self.rng.choice(sorted(self.shard_keys)))

    def replace_daily_with_intraday(self):
        date = self.select_date("daily")
        self.add_run(probability=0.8)
        self.put_shard(date, "intraday")
        self.delete_shard(date, "daily")

    def add_fresh_shard(self):
        self.put_shard(self.select_date("intraday"), "fresh")

    def delete_fresh_or_top_up(self):
        self.delete_shard(self.select_date("fresh"), self.rng.choice(("fresh", "intraday")))

    def select_date(self, export_type):
        """Select a date that has a shard of `export_type`, or any exported date if there is none."""
        dates = [date for date, shard_type in sorted(self.shard_keys) if shard_type == export_type]
        return self.rng.choice(dates or self.exported_dates)

    def put_shard(self, date, export_type):
        self.shard_keys.add((date, export_type))
        self.history.append(PutShard(date, export_type, _sample_rows(self.rng, self.rows_by_date[date], export_type)))

    def delete_shard(self, date, export_type):
        if (date, export_type) in self.shard_keys and len(self.shard_keys) > 1:
            self.shard_keys.remove((date, export_type))
            self.history.append(DeleteShard(date, export_type))


def _sample_rows(rng, rows, export_type):
    """Sample one version of a shard. Each version omits different rows, so a rewrite both adds and removes rows."""
    fraction = {"daily": 1, "fresh": rng.uniform(0.3, 0.8), "intraday": rng.uniform(0.7, 1)}[export_type]
    is_omitted = _select_omission_predicate(rng, rows)
    sample = [row for row in rows[: round(len(rows) * fraction)] if not is_omitted(row) and rng.random() < 0.92]
    sample += [_shuffle_params(rng, row) for row in sample if rng.random() < 0.1]
    return rng.sample(sample, len(sample))


def _select_omission_predicate(rng, rows):
    session_key = get_session_key(rng.choice(rows))
    predicates = (
        lambda row: False,
        lambda row: get_session_key(row) == session_key,
        lambda row: row["event_name"] == "purchase",
        lambda row: True,
    )
    return rng.choices(predicates, (68, 18, 12, 2))[0]


def _shuffle_params(rng, row):
    """Return a duplicate of `row`. The sort is stable, so the first value of a repeated key stays first."""
    sort_keys = {entry["key"]: rng.random() for entry in row["event_params"]}
    return row | {"event_params": sorted(row["event_params"], key=lambda entry: sort_keys[entry["key"]])}
