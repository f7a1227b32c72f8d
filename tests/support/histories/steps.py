"""The steps of a history, and a reference model of which shards its runs load."""

import datetime as dt
from dataclasses import dataclass

EXPORT_TYPES_BY_PRIORITY = ("daily", "fresh", "intraday")


@dataclass(frozen=True)
class PutShard:
    date: dt.date
    export_type: str
    rows: list

    def __repr__(self):
        return f"PutShard({self.date}, {self.export_type}, {len(self.rows)} rows)"


@dataclass(frozen=True)
class DeleteShard:
    date: dt.date
    export_type: str


@dataclass(frozen=True)
class Run:
    pass


def replay_history(history, sandbox):
    """Apply the steps to `sandbox`. At each `Run`, yield the history up to it, so that the caller can publish."""
    for step_count, step in enumerate(history, 1):
        if isinstance(step, PutShard):
            sandbox.put_shard(step.date, step.rows, step.export_type)
        elif isinstance(step, DeleteShard):
            sandbox.delete(step.date, step.export_type)
        else:
            yield history[:step_count]


def compute_expected_rows(history):
    """Compute the export rows whose rebuild must equal the tables that the runs of `history` published."""
    shards_by_date, loaded_by_date = {}, {}
    for step in history:
        if isinstance(step, PutShard):
            shards_by_date.setdefault(step.date, {})[step.export_type] = step
        elif isinstance(step, DeleteShard):
            del shards_by_date[step.date][step.export_type]
        else:
            for date, shards_by_type in shards_by_date.items():
                if shards_by_type:
                    loaded_by_date[date] = _select_shards(loaded_by_date.get(date), shards_by_type)
    return [row for date in sorted(loaded_by_date) for row in _merge_rows(*loaded_by_date[date])]


def _get_rank(shard):
    return EXPORT_TYPES_BY_PRIORITY.index(shard.export_type)


def _select_shards(loaded, shards_by_type):
    """Return a date's shard and top-up after a run. A lower-priority shard or a deleted top-up keeps `loaded`."""
    shard = min(shards_by_type.values(), key=_get_rank)
    top_up = shards_by_type.get("intraday") if shard.export_type == "fresh" else None
    if loaded and (_get_rank(shard) > _get_rank(loaded[0]) or (shard is loaded[0] and top_up is None)):
        return loaded
    return shard, top_up


def _merge_rows(shard, top_up):
    max_timestamp = max((row["event_timestamp"] for row in shard.rows), default=-1)
    return shard.rows + [row for row in (top_up.rows if top_up else ()) if row["event_timestamp"] > max_timestamp]
