"""Migrates the stored table states before planning, so that an upgrade of ga4sdk is not reported as a user's edit.

A stored fingerprint is replaced by the current one if the model, as it is defined now, had that fingerprint in the
version that stored it. Any fingerprint that still differs afterwards is the user's change.
"""

from collections.abc import Sequence

import attrs

from ga4sdk.sql.fingerprint import FingerprintCompiler
from ga4sdk.sql.types import render_bigquery_type
from ga4sdk.state.ledger import Ledger, get_shadow_name
from ga4sdk.state.migrations.format_1 import Format1Compiler, has_corrected_operator
from ga4sdk.state.table_spec import OPERATOR_REVISION, Table
from ga4sdk.state.table_state import FINGERPRINT_FORMAT, TableState


def migrate_table_states(ledger: Ledger, tables: Sequence[Table]) -> None:
    """Update the table states of `tables` in `ledger`. The changes are written with the run's first commit."""
    stored_states = ledger.get_table_states()
    table_states = dict(stored_states)
    for table in tables:
        for name in table_states.keys() & {table.name, get_shadow_name(table.name)}:
            table_states[name] = _migrate_table_state(table_states[name], table)
    shared_fingerprints = _map_shared_fingerprints(tables) if any(map(_is_outdated, table_states.values())) else {}
    for name, table_state in table_states.items():
        shared = {
            label: shared_fingerprints.get(fingerprint, fingerprint)
            for label, fingerprint in table_state.shared_fingerprints.items()
        }
        if (migrated := attrs.evolve(table_state, shared_fingerprints=shared)) != stored_states[name]:
            ledger.put_table_state(name, migrated)


def _is_outdated(table_state: TableState) -> bool:
    return table_state.fingerprint_format != FINGERPRINT_FORMAT


def _map_shared_fingerprints(tables: Sequence[Table]) -> dict[str, str]:
    """Return the current fingerprint of each format 1 session id, which tables outside the run also store."""
    return {
        Format1Compiler().compute_fingerprint(*table.fingerprint_parts[label]): table.fingerprints[label]
        for table in tables
        for label in table.shared_fingerprints.keys() & table.fingerprints.keys()
    }


def _migrate_table_state(table_state: TableState, table: Table) -> TableState:
    """Return `table_state` with the current fingerprint for each label that the user has not edited."""
    pending_columns = (columns for name, columns in table.all_revisions.items() if name not in table_state.revisions)
    added_columns = {column for columns in pending_columns for column in columns}
    is_revised = bool(table.revisions.keys() - table_state.revisions.keys() - {OPERATOR_REVISION})
    if not (_is_outdated(table_state) or added_columns or is_revised):
        return table_state
    fingerprints = dict(table_state.fingerprints)
    if is_revised and "query" in fingerprints.keys() & table.fingerprints.keys():
        # A subclass's query contains the revised one. The upgrade recomputes the table and reports the other dates.
        fingerprints["query"] = table.fingerprints["query"]
    for label in fingerprints.keys() & table.fingerprints.keys():
        compiler = (
            Format1Compiler(table.inputs, added_columns)
            if _is_outdated(table_state)
            else FingerprintCompiler(added_columns)
        )
        if fingerprints[label] == compiler.compute_fingerprint(*table.fingerprint_parts[label]):
            fingerprints[label] = table.fingerprints[label]
    if not _is_outdated(table_state):
        return attrs.evolve(table_state, fingerprints=fingerprints)
    parts = [table.query, *(part for parts in table.fingerprint_parts.values() for part in parts)]
    has_new_type = any(
        table_state.columns.get(name) not in (None, render_bigquery_type(type_))
        for name, type_ in table.schema.columns.items()
    )
    is_affected = has_corrected_operator(parts) or (has_new_type and fingerprints == table.fingerprints)
    return attrs.evolve(
        table_state,
        fingerprints=fingerprints,
        # The user may revert an edit later, and the format 1 fingerprint must then still be recognized.
        fingerprint_format=FINGERPRINT_FORMAT if fingerprints == table.fingerprints else table_state.fingerprint_format,
        revisions={} if is_affected else {OPERATOR_REVISION: []},
    )
