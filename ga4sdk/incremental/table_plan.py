"""`TablePlan`, the planner's decision for one table, and `ShardLoad`, one planned read of the export."""

import datetime as dt
from collections.abc import Mapping
from typing import Literal

import attrs

from ga4sdk.export.shards import ShardSelection
from ga4sdk.state.ledger import PartitionKey, get_shadow_name
from ga4sdk.state.table_spec import Table
from ga4sdk.state.table_state import TableState

type Action = Literal["create", "update", "change", "rebuild"]


@attrs.frozen
class ShardLoad:
    """The shards of one property and date to read, and the `reason` that `plan` shows."""

    selection: ShardSelection
    reason: str

    @property
    def partition_key(self) -> PartitionKey:
        return get_partition_key(self.selection)


def get_partition_key(selection: ShardSelection) -> PartitionKey:
    return selection.shard.export.property_id or "", selection.date


@attrs.frozen(kw_only=True)
class TablePlan:
    """What a run does to one table.

    Attributes:
        action: `create` a new table, `update` its stale partitions, `change` its definition from `change_from`, or
            `rebuild` it in a shadow table.
        table_state: The definition to store in the ledger.
        reasons: Why the table is changed or rebuilt.
        starts_empty: Whether the first batch creates the target table.
        clone_source: A table of the same model that already has the required rows. The target starts as its copy.
        change_from: For the action `change`, the first date that uses the new definition.
        is_upgrade: Whether the change is a revision of ga4sdk's own logic rather than the user's edit.
        loads: The shards to read, if the table reads the export.
        dates: The dates to write. A `ByKey` table may also write older dates, which depend on the changed keys.
        is_stale: Whether the table needs a write, even if `dates` is empty.
        skip_reasons: For each loaded partition whose new shards are not safe to read, the reason.
        shard_notes: Notes about skipped files, incomplete dates and dates whose row count decreases.
    """

    table: Table
    action: Action
    table_state: TableState
    reasons: tuple[str, ...] = ()
    starts_empty: bool = False
    clone_source: str | None = None
    change_from: dt.date | None = None
    is_upgrade: bool = False
    loads: tuple[ShardLoad, ...] = ()
    dates: frozenset[dt.date] = frozenset()
    is_stale: bool = False
    skip_reasons: Mapping[PartitionKey, str] = attrs.field(factory=dict)
    shard_notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def target_name(self) -> str:
        """The name of the table that the batches write to, which is the shadow table during a rebuild."""
        return get_shadow_name(self.name) if self.action == "rebuild" else self.name

    @property
    def is_new(self) -> bool:
        """Whether the table is created with no rows from an earlier run."""
        return self.action == "create" and self.starts_empty

    @property
    def initial_table_name(self) -> str | None:
        """The name of the table whose partitions the target has before the first batch, or None if it starts empty."""
        return None if self.starts_empty else self.clone_source or self.target_name
