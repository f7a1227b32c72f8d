"""The ledger: a table in the warehouse that records the definition and the partitions of each published table.

Every commit increments the ledger's version. A partition entry stores the version at which the partition last
changed, and a derived table's watermark entry stores the version up to which it has processed its inputs. Comparing
the two finds the stale partitions without scanning any data table (see `ga4sdk.incremental.invalidation`).

This module contains the in-memory `Ledger`, the table's schema, and the SQL that reads and writes its entries.
"""

import datetime as dt
import enum
import itertools
import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ga4sdk.engines.interface import (
    LEDGER_TABLE,
    PRIVATE_PREFIX,
    VERSION_ROW_DATE,
    TableSchema,
    TableWrite,
    VersionCheck,
)
from ga4sdk.errors import WarehouseError
from ga4sdk.option_names import format_option
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.types import DATE, INTEGER, TEXT
from ga4sdk.state.table_state import TableState

LEDGER_FORMAT = 2
SHADOW_PREFIX = f"{PRIVATE_PREFIX}_new_"
NO_TABLE = ""
"""The `table_name` of the entries that belong to no table: the version row and file metadata."""


class EntryKind(enum.StrEnum):
    """The values of the ledger's `kind` column. Existing ledgers store these values, so they must not change."""

    VERSION = "head"
    """The single row that holds the ledger's version and format."""
    TABLE_STATE = "table"
    """A table's serialized `TableState`."""
    PARTITION = "day"
    """A written partition. Its state is the loaded shards, a digest of the rows, a checkpoint date, or empty."""
    WATERMARK = "sync"
    """The ledger version up to which a derived table has processed its inputs."""
    KEY_BITMAP = "zones"
    """A bitmap of the key buckets that occur on one input date of a `ByKey(near=...)` table."""
    AFTER_SQL_PENDING = "after"
    """A marker that the table's `after` SQL has not run since its last write."""
    FILE_METADATA = "survey"
    """The cached metadata of one export file."""


type PartitionDate = dt.date | None
"""The date of a partition. None identifies the single partition of an unpartitioned table."""
type PartitionKey = tuple[str, PartitionDate]
"""A property id (a file path for file metadata, otherwise empty) and a partition date."""
UNPARTITIONED_KEY: PartitionKey = ("", None)


class LedgerEntry(NamedTuple):
    """One ledger row: the versions of the commits that last wrote it and that created it, and its payload."""

    version: int
    created_version: int
    state: str = ""


type _EntryChanges = Mapping[tuple[EntryKind, PartitionKey], LedgerEntry | None]
"""One table's uncommitted entries. None marks a removed entry."""


class LedgerChanges(NamedTuple):
    """The uncommitted changes to the ledger.

    Attributes:
        entries: The written and removed entries, by table name.
        cleared_tables: The tables whose stored entries must all be deleted.
        overwritten_tables: The tables for which `entries` replaces or removes at least one stored entry.
    """

    entries: Mapping[str, _EntryChanges]
    cleared_tables: set[str]
    overwritten_tables: set[str]


def get_shadow_name(table_name: str) -> str:
    """Return the name of the shadow table that a rebuild of `table_name` writes to before the swap."""
    return f"{SHADOW_PREFIX}{table_name}"


class Ledger:
    """The ledger's rows in memory. Changes accumulate until `pop_changes` returns them for a commit."""

    def __init__(self, rows: Iterable[Mapping[str, Any]] = ()) -> None:
        self.version = 0
        self.exists = False
        self._entries: dict[str, dict[str, dict[PartitionKey, LedgerEntry]]] = defaultdict(lambda: defaultdict(dict))
        self._changes: dict[str, dict[tuple[EntryKind, PartitionKey], LedgerEntry | None]] = defaultdict(dict)
        self._cleared_tables: set[str] = set()
        self._overwritten_tables: set[str] = set()
        for row in rows:
            if row["kind"] == EntryKind.VERSION:
                self._load_version_row(row)
            else:
                entry = LedgerEntry(row["version"], row["created"], row["state"])
                self._entries[row["table_name"]][row["kind"]][row["key"], row["date"]] = entry
        if self._entries and not self.exists:
            raise WarehouseError(
                f"{LEDGER_TABLE} has entries but no version row (kind = '{EntryKind.VERSION}')."
                f" Restore the table, or drop it and pass {format_option('rebuild', True)}."
            )

    def _load_version_row(self, row: Mapping[str, Any]) -> None:
        stored_format = json.loads(row["state"])["format"]
        if stored_format > LEDGER_FORMAT:
            raise WarehouseError(
                f"This warehouse was written by a newer ga4sdk (ledger format {stored_format};"
                f" this version supports formats up to {LEDGER_FORMAT}). Upgrade ga4sdk."
            )
        self.version, self.exists = row["version"], True

    def get_entries(self, table_name: str, kind: EntryKind) -> Mapping[PartitionKey, LedgerEntry]:
        return self._entries[table_name][kind]

    def get_entry(self, table_name: str, kind: EntryKind) -> LedgerEntry | None:
        """Return the entry of `kind` that applies to the whole table, or None."""
        return self._entries[table_name][kind].get(UNPARTITIONED_KEY)

    def get_partitions(self, table_name: str) -> Mapping[PartitionKey, LedgerEntry]:
        return self.get_entries(table_name, EntryKind.PARTITION)

    def get_dates(self, table_name: str) -> set[PartitionDate]:
        """Return the dates of the table's written partitions, including those with no rows."""
        return {date for _, date in self.get_partitions(table_name)}

    def get_file_metadata(self) -> dict[str, str]:
        """Return the serialized metadata of each export file, by path."""
        return {path: entry.state for (path, _), entry in self.get_entries(NO_TABLE, EntryKind.FILE_METADATA).items()}

    def get_table_state(self, table_name: str) -> TableState | None:
        entry = self.get_entry(table_name, EntryKind.TABLE_STATE)
        return TableState.from_json(entry.state) if entry else None

    def get_table_states(self) -> dict[str, TableState]:
        return {name: table_state for name in list(self._entries) if (table_state := self.get_table_state(name))}

    def put_table_state(self, table_name: str, table_state: TableState) -> None:
        """Store `table_state` with the version of the next commit."""
        self.put_entry(table_name, EntryKind.TABLE_STATE, table_state.to_json(), version=self.version + 1)

    def put_entry(
        self, table_name: str, kind: EntryKind, state: str = "", key: PartitionKey = UNPARTITIONED_KEY, *, version: int
    ) -> None:
        """Insert or replace an entry. A replaced entry keeps its `created_version`."""
        previous = self._entries[table_name][kind].get(key)
        entry = LedgerEntry(version, previous.created_version if previous else version, state)
        self._entries[table_name][kind][key] = self._changes[table_name][kind, key] = entry
        if previous:
            self._overwritten_tables.add(table_name)

    def remove_entry(self, table_name: str, kind: EntryKind, key: PartitionKey = UNPARTITIONED_KEY) -> None:
        del self._entries[table_name][kind][key]
        self._changes[table_name][kind, key] = None
        self._overwritten_tables.add(table_name)

    def clear_table(self, table_name: str) -> None:
        """Remove all entries of `table_name`."""
        if any(self._entries.pop(table_name, {}).values()):
            self._cleared_tables.add(table_name)
        self._changes.pop(table_name, None)

    def promote_shadow_entries(self, table_names: Iterable[str]) -> None:
        """Apply in memory what the committed `build_swap_writes` did in the warehouse."""
        for name in table_names:
            self._entries[name] = self._entries.pop(get_shadow_name(name))

    @property
    def has_changes(self) -> bool:
        return bool(self._changes or self._cleared_tables)

    def increment_version(self) -> VersionCheck:
        """Increment the in-memory version, and return the compare-and-swap that does the same in the warehouse."""
        self.version += 1
        return VersionCheck(self.version - 1, json.dumps({"format": LEDGER_FORMAT, "commit": uuid.uuid4().hex}))

    def pop_changes(self, deferred_tables: Iterable[str] = ()) -> LedgerChanges:
        """Return and reset the uncommitted changes, except those of `deferred_tables`, which commit later."""
        deferred = set(deferred_tables)
        entries = {name: self._changes.pop(name) for name in list(self._changes) if name not in deferred}
        changes = LedgerChanges(entries, self._cleared_tables - deferred, self._overwritten_tables - deferred)
        self._cleared_tables &= deferred
        self._overwritten_tables &= deferred
        return changes


_ENTRY_COLUMNS = {"kind": TEXT, "key": TEXT, "date": DATE, "version": INTEGER, "created": INTEGER, "state": TEXT}
LEDGER_SCHEMA = TableSchema(
    columns={"table_name": TEXT} | _ENTRY_COLUMNS,
    description="The state of the tables that ga4sdk publishes here. Do not modify it: without it they need a rebuild.",
)


def build_ledger_writes(dialect: Dialect, changes: LedgerChanges) -> list[TableWrite]:
    """Return the single delete and insert that stores `changes`, or an empty list if there are none."""
    # Tables that read the same shards have identical entries. Grouping them keeps the SQL short.
    tables_by_entries: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for table_name, table_changes in changes.entries.items():
        for _, entries in itertools.groupby(sorted(table_changes.items(), key=_get_kind), _get_kind):
            tables_by_entries[tuple(entries)].append(table_name)
    deletes = [dialect.build_in_condition("table_name", changes.cleared_tables)] if changes.cleared_tables else []
    inserts = []
    for entry_items, table_names in tables_by_entries.items():
        if changes.overwritten_tables.intersection(table_names):
            deletes.append(_build_entry_filter(dialect, table_names, dict(entry_items)))
        if query := _build_entry_query(dialect, table_names, dict(entry_items)):
            inserts.append(query)
    if not (deletes or inserts):
        return []
    columns = tuple(LEDGER_SCHEMA.columns)
    return [TableWrite(LEDGER_TABLE, " OR ".join(deletes) or None, columns, " UNION ALL ".join(inserts) or None)]


def build_version_row(dialect: Dialect) -> str:
    """Return a query of the only row of a new ledger."""
    row = (NO_TABLE, EntryKind.VERSION.value, "", VERSION_ROW_DATE, 0, 0, json.dumps({"format": LEDGER_FORMAT}))
    return dialect.build_values_query(LEDGER_SCHEMA.columns, [row])


def build_swap_writes(dialect: Dialect, quoted_ledger: str, table_names: Sequence[str]) -> list[TableWrite]:
    """Return the writes that replace the entries of each of `table_names` with those of its shadow table."""
    if not table_names:
        return []
    live_filter = dialect.build_in_condition("table_name", table_names)
    shadow_filter = dialect.build_in_condition("table_name", map(get_shadow_name, table_names))
    renamed_entries = (
        f"SELECT SUBSTR(table_name, {len(SHADOW_PREFIX) + 1}), {dialect.quote_identifiers(_ENTRY_COLUMNS)}"
        f" FROM {quoted_ledger} WHERE {shadow_filter}"
    )
    columns = tuple(LEDGER_SCHEMA.columns)
    return [
        TableWrite(LEDGER_TABLE, live_filter, columns, renamed_entries),
        TableWrite(LEDGER_TABLE, shadow_filter, columns, None),
    ]


def build_loaded_dates_query(dialect: Dialect, quoted_ledger: str, table_names: Iterable[str]) -> str:
    """Return a query of the distinct `property_id` and `date` of the partitions of `table_names`."""
    table_filter = dialect.build_in_condition("table_name", [*table_names] or [LEDGER_TABLE])
    columns = f"NULLIF({dialect.quote_identifier('key')}, '') AS property_id, date"
    return f"SELECT DISTINCT {columns} FROM {quoted_ledger} WHERE kind = '{EntryKind.PARTITION}' AND {table_filter}"


def _get_kind(change: tuple[tuple[EntryKind, PartitionKey], LedgerEntry | None]) -> EntryKind:
    (kind, _), _ = change
    return kind


def _build_entry_filter(dialect: Dialect, table_names: list[str], changes: _EntryChanges) -> str:
    """Return a condition that matches the stored entries of `table_names` that have a key in `changes`."""
    dates_by_key: dict[tuple[EntryKind, str], set[PartitionDate]] = defaultdict(set)
    for kind, (key, date) in changes:
        dates_by_key[kind, key].add(date)
    keys_by_dates: dict[tuple[EntryKind, frozenset[PartitionDate]], list[str]] = defaultdict(list)
    for (kind, key), key_dates in dates_by_key.items():
        keys_by_dates[kind, frozenset(key_dates)].append(key)
    conditions = []
    for (kind, dates), keys in keys_by_dates.items():
        date_filter = "date IS NULL" if None in dates else dialect.build_date_filter(filter(None, dates))
        conditions.append(f"(kind = '{kind}' AND {dialect.build_in_condition('key', keys)} AND {date_filter})")
    return f"({dialect.build_in_condition('table_name', table_names)} AND ({' OR '.join(conditions)}))"


def _build_entry_query(dialect: Dialect, table_names: list[str], changes: _EntryChanges) -> str | None:
    """Return a query of the written entries in `changes` for each of `table_names`, or None if all are removals."""
    rows = [(str(kind), *key, *entry) for (kind, key), entry in changes.items() if entry]
    if not rows:
        return None
    names = dialect.build_values_query({"table_name": TEXT, "n": INTEGER}, [(name, 0) for name in table_names])
    entries = dialect.build_values_query(_ENTRY_COLUMNS, rows)
    return f"SELECT * FROM (SELECT table_name FROM ({names})) AS _tables CROSS JOIN ({entries}) AS _entries"
