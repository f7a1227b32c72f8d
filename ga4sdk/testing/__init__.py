"""Utilities for testing models with pytest on embedded DuckDB, with no cloud access."""

from ga4sdk.testing.incremental_check import Difference, assert_incremental, awkward_week, replay
from ga4sdk.testing.rows import event, purchase, refund, session
from ga4sdk.testing.sample import write_sample_export
from ga4sdk.testing.sandbox import Sandbox
from ga4sdk.testing.shards import shard_path, to_arrow, write_shard, write_shards

__all__ = [
    "Difference",
    "Sandbox",
    "assert_incremental",
    "awkward_week",
    "event",
    "purchase",
    "refund",
    "replay",
    "session",
    "shard_path",
    "to_arrow",
    "write_sample_export",
    "write_shard",
    "write_shards",
]
