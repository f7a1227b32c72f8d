"""`WarehouseState`, the planner's input, and `load_state`, which loads it without scanning a data table."""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs

from ga4sdk.engines.interface import Engine, EngineCapabilities, ExternalTableState, StoredTable
from ga4sdk.export.shards import (
    ShardPart,
    ShardSelection,
    add_contents,
    has_contents,
    parse_state,
    select_shards_by_date,
)
from ga4sdk.export.sources import Export
from ga4sdk.external.table import Outside
from ga4sdk.sql.dialects import Dialect
from ga4sdk.state.ledger import EntryKind, Ledger, get_shadow_name
from ga4sdk.state.table_spec import FromExport, Table, TableKind


@attrs.frozen(kw_only=True)
class WarehouseState:
    """The state of a warehouse and its exports at the start of a run.

    Attributes:
        stored_tables: The metadata of the existing tables and shadow tables, by name.
        shard_selections: For each export, the shards to read for each date.
        origins: For each export, the names of its location.
        external_tables: The version and the query of each external table.
        file_metadata: The serialized metadata of each export file, by path, as updated by listing the shards.
    """

    dialect: Dialect
    capabilities: EngineCapabilities
    ledger: Ledger
    stored_tables: Mapping[str, StoredTable]
    shard_selections: Mapping[Export, Sequence[ShardSelection]]
    origins: Mapping[Export, tuple[str, ...]]
    external_tables: Mapping[Outside, ExternalTableState]
    file_metadata: Mapping[str, str]

    def get_origins(self, table: Table) -> dict[str, list[str]]:
        """Return the locations of the exports that `table` reads, by property id."""
        return {export.property_id or "": list(self.origins[export]) for export in get_exports(table)}

    def list_shard_selections(self, table: Table) -> list[ShardSelection]:
        return [selection for export in get_exports(table) for selection in self.shard_selections[export]]


def get_exports(table: Table) -> tuple[Export, ...]:
    """Return the exports that `table` reads directly. A derived table has none."""
    return table.strategy.exports if isinstance(table.strategy, FromExport) else ()


def load_external_states(engine: Engine, tables: Sequence[Table]) -> dict[Outside, ExternalTableState]:
    """Load the state of each external table that `tables` or their assertions read."""
    sources = dict.fromkeys(table_input.source for table in tables for table_input in table.all_inputs)
    return {source: engine.get_external_table_state(source) for source in sources if isinstance(source, Outside)}


def load_state(engine: Engine, tables: Sequence[Table]) -> WarehouseState:
    """Load the ledger entries, table metadata and shard lists that are needed to plan `tables`."""
    ledger = Ledger(engine.read_ledger())
    file_metadata = ledger.get_file_metadata()
    _backfill_row_counts(ledger, file_metadata)
    exports = dict.fromkeys(export for table in tables for export in get_exports(table))
    table_names = [name for table in tables for name in (table.name, get_shadow_name(table.name))]
    return WarehouseState(
        dialect=engine.dialect,
        capabilities=engine.capabilities,
        ledger=ledger,
        shard_selections={
            export: select_shards_by_date(export, engine.list_shards(export, file_metadata)) for export in exports
        },
        origins={export: engine.get_origins(export) for export in exports},
        stored_tables=engine.get_stored_tables(list(dict.fromkeys([*table_names, *ledger.get_table_states()]))),
        external_tables=load_external_states(engine, tables),
        file_metadata=file_metadata,
    )


def _backfill_row_counts(ledger: Ledger, file_metadata: Mapping[str, str]) -> None:
    """Copy row counts from version 1 file metadata to the partition entries that lack them.

    This must run before the shards are listed, which discards that metadata. The entries keep their versions, so no
    table becomes stale. The next commit stores them.
    """
    files: dict[tuple[int, int], list[tuple[str, dict[str, int], list[str]]]] = defaultdict(list)
    for path, metadata in file_metadata.items():
        if metadata.startswith("[1,"):
            _, modified_ns, size_bytes, _, row_counts, stream_ids, *_ = json.loads(metadata)
            files[modified_ns, size_bytes].append((path, row_counts, stream_ids))
    if not files:
        return

    def backfill_part(part: ShardPart, date: dt.date | None) -> ShardPart | None:
        for path, row_counts, stream_ids in files.get((part.modified_ns, part.size_bytes), ()):
            if path.endswith(part.name):
                return attrs.evolve(
                    part, row_count=row_counts.get(str(date), 0), stream_ids=frozenset(stream_ids) - {""}
                )
        return None

    for table_name, table_state in ledger.get_table_states().items():
        if table_state.kind != TableKind.EXPORT:
            continue
        for (property_id, date), entry in list(ledger.get_partitions(table_name).items()):
            if has_contents(entry.state):
                continue
            loaded = parse_state(entry.state)
            parts = [backfilled for part in loaded.parts + loaded.top_up if (backfilled := backfill_part(part, date))]
            if parts:
                state = add_contents(entry.state, parts)
                ledger.put_entry(table_name, EntryKind.PARTITION, state, (property_id, date), version=entry.version)
