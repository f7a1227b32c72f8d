"""The incremental strategies, which compute each table's `TableChange` for one batch.

- `invalidation`: which dates a late or rewritten shard makes stale. Start here.
- `from_export`: tables that read shards.
- `by_partition`: `ByWindow` and `Full` tables.
- `by_key`: `ByKey` tables.
- `fold`: the aggregate tables of `fold`.
- `batch`: the uncommitted changes of one batch, and queries that read through them.
- `table_plan`: the planner's decision for one table.
"""
