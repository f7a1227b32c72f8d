"""Small random histories of shard changes and runs, and the export rows that each history must publish."""

from tests.support.histories.generator import generate_history
from tests.support.histories.steps import DeleteShard, PutShard, Run, compute_expected_rows, replay_history

__all__ = ["DeleteShard", "PutShard", "Run", "compute_expected_rows", "generate_history", "replay_history"]
