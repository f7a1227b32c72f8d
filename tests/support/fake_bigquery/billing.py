"""A model of billed bytes, following BigQuery's documented on-demand pricing rules."""

import math
from collections import Counter
from dataclasses import dataclass, field

MIB = 1024 * 1024
_MINIMUM_BYTES_PER_TABLE = 10 * MIB


@dataclass
class Bill:
    """The cost of one statement.

    `read` holds the bytes read (the documentation's q), by table and leaf field. `rewritten_bytes` holds the bytes
    rewritten (its t), by table. Each shard that a wildcard matches counts as a table. `clustered_delete_bytes` is the
    part that would be free if a DELETE of whole partitions were free on clustered tables too, which the documentation
    leaves unspecified.
    """

    read: dict[str, Counter] = field(default_factory=dict)
    rewritten_bytes: dict[str, int] = field(default_factory=dict)
    clustered_delete_bytes: int = 0

    @property
    def bytes_by_table(self):
        sizes = Counter({name: leaves.total() for name, leaves in self.read.items()})
        sizes.update(self.rewritten_bytes)
        return sizes

    @property
    def bytes_processed(self):
        """The bytes processed, without the per-table minimum."""
        return self.bytes_by_table.total()

    @property
    def bytes_billed(self):
        """The bytes billed: at least 10 MiB per table, rounded up to whole MiB, or 0 if no bytes are processed."""
        total = (
            sum(max(size, _MINIMUM_BYTES_PER_TABLE) for size in self.bytes_by_table.values())
            if self.bytes_processed
            else 0
        )
        return math.ceil(total / MIB) * MIB
