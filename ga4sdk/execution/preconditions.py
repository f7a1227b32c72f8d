"""Checks that raise before a run writes anything.

They reject a table that ga4sdk does not manage, a different export, ids that would no longer join, and a function
that the engine lacks. Unlike the `blockers` of a plan, they make `plan` raise too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ga4sdk.engines.interface import LEDGER_TABLE, PRIVATE_PREFIX, Engine
from ga4sdk.errors import DefinitionError, ExportError, RefusedError
from ga4sdk.execution.plan import RunOptions
from ga4sdk.execution.shard_loads import LoadHistory
from ga4sdk.export.file_selection import collect_stream_ids, lacks_events
from ga4sdk.export.shards import parse_state
from ga4sdk.export.sources import FileExport
from ga4sdk.incremental.table_plan import get_partition_key
from ga4sdk.option_names import format_option
from ga4sdk.sql.constructs import DialectExpression
from ga4sdk.state.ledger import LedgerEntry, PartitionKey, get_shadow_name
from ga4sdk.state.table_spec import FromExport, Table
from ga4sdk.state.table_state import TableState
from ga4sdk.state.warehouse_state import WarehouseState, get_exports

_OTHER_EXPORT_ADVICE = "Otherwise publish to another warehouse, or give the model another `name`."


def validate_preconditions(tables: Sequence[Table], state: WarehouseState, options: RunOptions) -> None:
    """Check that `tables` can be published to the warehouse of `state`.

    Raises:
        RefusedError: Publishing would overwrite or mix data.
        ExportError: The export of a new model has no shards.
    """
    table_states = state.ledger.get_table_states()
    history = LoadHistory(state, table_states)
    for table in tables:
        _validate_table_is_managed(table, state, options)
        if not get_exports(table):
            continue
        model_states = [
            stored for stored in table_states.values() if stored.model_name == table.model_name and stored.origins
        ]
        for stored in model_states:
            _validate_same_export(table, stored, state, options)
        if not model_states:
            _validate_export_has_shards(table, state)
        elif not options.moved:
            _validate_same_files(table, history.get_loaded_partitions(table), state)
    _validate_shared_fingerprints(tables, table_states, state)
    _validate_implicit_models(tables, table_states, state)


def _validate_implicit_models(
    tables: Sequence[Table], table_states: dict[str, TableState], state: WarehouseState
) -> None:
    """Raise if a default model, added as a dependency, would replace a published model with another definition."""
    implicit_names = {table.name for table in tables if table.is_implicit}
    for table in tables:
        if table.model_name not in implicit_names or table.name not in table_states:
            continue
        expected = TableState.from_table(table, state.get_origins(table))
        if differences := table_states[table.name].list_differences(expected):
            raise RefusedError(
                f"{table.model_name!r} was published with a custom definition, and the default one would replace it"
                f" ({'; '.join(differences)}). Pass your own model instead of the export, as in ga4.Users(sessions)."
            )


def _validate_table_is_managed(table: Table, state: WarehouseState, options: RunOptions) -> None:
    """Raise if the name of `table` belongs to a table that ga4sdk did not create, or that the ledger lacks."""
    for name in (table.name, get_shadow_name(table.name)):
        if name in state.stored_tables and not state.stored_tables[name].is_managed:
            raise RefusedError(
                f"The table {name!r} exists, and ga4sdk did not create it, so it is not overwritten."
                " Give the model another `name`, or rename or drop that table."
            )
    stored_table = state.stored_tables.get(table.name)
    has_rows = stored_table is not None and not stored_table.is_view and not stored_table.is_empty
    if has_rows and not state.ledger.get_table_state(table.name) and options.rebuild is not True:
        raise RefusedError(
            f"The table {table.model_name!r} has rows but no entry in {LEDGER_TABLE}: the ledger was dropped or"
            f" modified. Restore it, or pass {format_option('rebuild', True)} to rebuild the table from the export's"
            " current shards."
        )


def _validate_same_export(table: Table, stored: TableState, state: WarehouseState, options: RunOptions) -> None:
    """Raise if `table` reads exports at other locations than those in `stored`."""
    expected_origins = state.get_origins(table)
    # A property may be added to the stored ones, but must not replace all of them.
    keeps_property = expected_origins.keys() & stored.origins.keys() or stored.find_renamed_properties(expected_origins)
    for property_id, locations in expected_origins.items():
        stored_locations = stored.origins.get(property_id)
        if stored_locations is not None and not options.moved and set(locations).isdisjoint(stored_locations):
            raise RefusedError(
                f"The table {table.model_name!r} came from the export at {stored_locations[0]}, not {locations[0]}."
                f" If it is the same export and has only moved, pass {format_option('moved', True)} once."
                f" {_OTHER_EXPORT_ADVICE}"
            )
        if not keeps_property:
            stored_exports = ", ".join(_format_origin(*origin) for origin in stored.origins.items())
            raise RefusedError(
                f"The table {table.model_name!r} came from the export at {stored_exports},"
                f" not {_format_origin(property_id, locations)}."
                f" To keep both properties in one table, pass both exports as a list. {_OTHER_EXPORT_ADVICE}"
            )


def _format_origin(property_id: str, locations: Sequence[str]) -> str:
    return f"{locations[0]} (property {property_id or 'not given'})"


def _validate_same_files(table: Table, loaded: Mapping[PartitionKey, LedgerEntry], state: WarehouseState) -> None:
    """Raise if a file path or a glob selects another site's files from the directory that `loaded` came from.

    The origin is only the directory, because one export's path may name a new file on each run.
    """
    for export in get_exports(table):
        selections = state.shard_selections[export]
        if not isinstance(export, FileExport) or not selections or Path(export.path).is_dir():
            continue
        loaded_states = {key: entry.state for key, entry in loaded.items() if key[0] == (export.property_id or "")}
        if not loaded_states or any(
            selection.matches_state(loaded_states.get(get_partition_key(selection), "")) for selection in selections
        ):
            continue
        loaded_parts = {key: parse_state(loaded_state).parts for key, loaded_state in loaded_states.items()}
        old_parts = [part for parts in loaded_parts.values() for part in parts]
        new_parts = [part for selection in selections for part in selection.parts]
        if {part.name for part in old_parts} & {part.name for part in new_parts}:
            continue
        old_streams, new_streams = collect_stream_ids(old_parts), collect_stream_ids(new_parts)
        largest = max(selections, key=lambda selection: selection.shard.row_count)
        same_date_parts = loaded_parts.get(get_partition_key(largest), ())
        if old_streams and new_streams and old_streams.isdisjoint(new_streams):
            mismatch = f"stream_id {', '.join(sorted(new_streams))}, not {', '.join(sorted(old_streams))}"
        elif lacks_events(largest.parts, same_date_parts) and lacks_events(same_date_parts, largest.parts):
            mismatch = f"other events for {largest.date}"
        else:
            continue
        old_path = Path(state.origins[export][0], old_parts[0].name)
        raise RefusedError(
            f"The table {table.model_name!r} came from the export at {old_path}, and {export.path} has {mismatch}."
            " If both belong to one property, pass their directory as the path, or pass"
            f" {format_option('moved', True)} once. {_OTHER_EXPORT_ADVICE}"
        )


def _validate_export_has_shards(table: Table, state: WarehouseState) -> None:
    if state.list_shard_selections(table):
        return
    export = get_exports(table)[0]
    date_range = f" from {export.first_day} on" if export.first_day else ""
    raise ExportError(
        f"The export at {state.origins[export][0]} holds no {' or '.join(export.export_types)} shards{date_range}."
        " They are named like events_20260301. Nothing was written; run again when the first one has arrived."
    )


def _validate_shared_fingerprints(
    tables: Sequence[Table], table_states: dict[str, TableState], state: WarehouseState
) -> None:
    """Raise if one of `tables` defines an id differently from another table of the run or of the warehouse."""
    model_names = {table.model_name for table in tables}
    planned = [(table.model_name, table.shared_fingerprints) for table in tables]
    published = [
        (name, stored.shared_fingerprints)
        for name, stored in table_states.items()
        if stored.model_name not in model_names and name in state.stored_tables and not name.startswith(PRIVATE_PREFIX)
    ]
    first_by_label: dict[str, tuple[str, str]] = {}
    for name, fingerprints in planned + published:
        for label, fingerprint in fingerprints.items():
            if label not in first_by_label and name not in model_names:
                continue
            first_name, expected = first_by_label.setdefault(label, (name, fingerprint))
            if fingerprint != expected:
                raise RefusedError(
                    f"The {label} of {first_name!r} differs from that of {name!r}, so the two would not join."
                    f" Publish them in one Project, with the one Session that defines it, or drop {name!r}."
                )


def validate_functions(engine: Engine, tables: Iterable[Table]) -> None:
    """Raise `DefinitionError` if a table or one of its assertions calls a function that `engine` lacks."""
    missing_functions = engine.get_missing_functions()
    if not missing_functions:
        return
    visited: dict[int, Any] = {}  # Holds each node, so that its id is not reused.
    for table in tables:
        pending = list(_iterate_expressions(table))
        while pending:
            node = pending.pop()
            if node is None or id(node) in visited:
                continue
            visited[id(node)] = node
            if isinstance(node, DialectExpression) and node.kind in missing_functions:
                raise DefinitionError(f"Model {table.model_name!r}: {missing_functions[node.kind]}")
            pending.extend(node.get_children())


def _iterate_expressions(table: Table) -> Iterator[Any]:
    if isinstance(table.strategy, FromExport):
        yield from table.strategy.projection.columns.values()
        yield table.strategy.projection.filter_condition
    yield from (table.query, table.merge_query, *table.key)
    yield from (assertion.query for assertion in table.assertions)
