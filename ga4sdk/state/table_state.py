"""`TableState`, the definition of a published table as the ledger stores it, and its comparison with a new one."""

import datetime as dt
import json
from typing import Any, Self

import attrs

from ga4sdk.engines.interface import TableSchema
from ga4sdk.sql.fingerprint import compute_digest
from ga4sdk.sql.types import render_bigquery_type
from ga4sdk.state.table_spec import OPERATOR_REVISION, FromExport, Table, TableKind

FINGERPRINT_FORMAT = 2

_JSON_KEYS = {
    "model_name": "owner",
    "kind": "kind",
    "is_partitioned": "dated",
    "fingerprints": "definition",
    "columns": "columns",
    "shared_fingerprints": "shared",
    "metadata_hash": "look",
    "retired_columns": "retired",
    "origins": "origins",
    "timezones": "timezones",
    "definition_changes": "changes",
    "revisions": "revisions",
    "upgrades": "upgrades",
    "fingerprint_format": "fingerprint_format",
}
"""The ledger's JSON key for each field of `TableState`. Existing ledgers store these keys, so they must not change."""
_FIELD_NAMES = {json_key: field_name for field_name, json_key in _JSON_KEYS.items()}


@attrs.frozen(kw_only=True)
class TableState:
    """The definition of a published table.

    Attributes:
        kind: The `TableKind` value of its strategy.
        columns: BigQuery type names by column name, including `retired_columns`.
        metadata_hash: A hash of the descriptions and table options, which affect no row.
        retired_columns: The columns that a `change_from` run removed from the model but that earlier dates still use.
        origins: The locations of each property's export, by property id.
        timezones: The time zone of each property, if the rows depend on it.
        definition_changes: One item per `change_from` run: the date (`from`), the differences (`what`) and the
            ledger `version`.
        revisions: The applied revisions of ga4sdk's own logic, each with the columns that it changed.
        upgrades: One item per run that applied revisions to stored rows: `revisions`, `from` and the ledger `version`.
        fingerprint_format: The ledger format whose algorithm computed `fingerprints`.
    """

    model_name: str
    kind: str
    is_partitioned: bool
    fingerprints: dict[str, str]
    columns: dict[str, str]
    shared_fingerprints: dict[str, str]
    metadata_hash: str
    retired_columns: list[str] = attrs.field(factory=list)
    origins: dict[str, list[str]] = attrs.field(factory=dict)
    timezones: dict[str, str] = attrs.field(factory=dict)
    definition_changes: list[dict[str, Any]] = attrs.field(factory=list)
    revisions: dict[str, list[str]] = attrs.field(factory=dict)
    upgrades: list[dict[str, Any]] = attrs.field(factory=list)
    fingerprint_format: int = 1

    @classmethod
    def from_table(cls, table: Table, origins: dict[str, list[str]]) -> Self:
        """Return the state that a first build of `table` from the exports at `origins` would store."""
        return cls(
            model_name=table.model_name,
            kind=table.kind.value,
            is_partitioned=table.schema.is_partitioned,
            fingerprints=dict(table.fingerprints),
            columns={name: render_bigquery_type(type_) for name, type_ in table.schema.columns.items()},
            shared_fingerprints=dict(table.shared_fingerprints),
            metadata_hash=compute_metadata_hash(table.schema),
            origins=origins,
            timezones=_get_timezones(table),
            revisions={name: list(columns) for name, columns in table.all_revisions.items()},
            fingerprint_format=FINGERPRINT_FORMAT,
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**{_FIELD_NAMES[json_key]: value for json_key, value in json.loads(text).items()})

    def to_json(self) -> str:
        values = {_JSON_KEYS[field_name]: value for field_name, value in attrs.asdict(self).items()}
        return json.dumps(values, separators=(",", ":"))

    @property
    def active_columns(self) -> dict[str, str]:
        """The `columns` that are not retired."""
        return {name: type_ for name, type_ in self.columns.items() if name not in self.retired_columns}

    def list_differences(self, expected: TableState) -> list[str]:
        """Return the user's edits in `expected` that change the rows, such as "column score added"."""
        differences = self._compare_columns(expected)
        if (self.kind, self.is_partitioned) == (expected.kind, expected.is_partitioned):
            differences = _compare_values(self.fingerprints, expected.fingerprints) | differences
        else:
            differences["incremental strategy"] = "changed"
        if any(self.timezones.get(property_id, zone) != zone for property_id, zone in expected.timezones.items()):
            differences["timezone"] = "changed"
        if self.find_renamed_properties(expected.origins):
            differences["property_id"] = "changed"
        # A change of the window or of an internal column (`__` in its name) is usually the effect of another edit.
        causes = {label: change for label, change in differences.items() if "__" not in label and label != "window"}
        return [f"{label} {change}" for label, change in (causes or differences).items()]

    def _compare_columns(self, expected: TableState) -> dict[str, str]:
        """Compare the active columns with those of `expected`, ignoring the columns that a pending revision changes."""
        pending_revisions = self.get_pending_revisions(expected)
        revised = {name for names in pending_revisions.values() for name in names}
        if OPERATOR_REVISION in pending_revisions:  # A corrected operator may have a new result type.
            revised |= self.columns.keys() & expected.columns.keys()

        def label_columns(columns: dict[str, str]) -> dict[str, str]:
            return {f"column {name}": type_ for name, type_ in columns.items() if name not in revised}

        return _compare_values(label_columns(self.active_columns), label_columns(expected.columns))

    def get_pending_revisions(self, expected: TableState) -> dict[str, list[str]]:
        """Return the revisions of `expected` that the stored rows lack."""
        return {name: columns for name, columns in expected.revisions.items() if name not in self.revisions}

    def find_renamed_properties(self, expected_origins: dict[str, list[str]]) -> dict[str, str]:
        """Map the old to the new `property_id` of each export that has the same location in `expected_origins`."""
        return {
            old_id: new_id
            for old_id in self.origins.keys() - expected_origins.keys()
            for new_id in expected_origins.keys() - self.origins.keys()
            if set(self.origins[old_id]) & set(expected_origins[new_id])
        }

    def is_compatible_with(self, expected: TableState) -> bool:
        """Return whether one table can hold both the stored rows and rows of the `expected` definition."""
        has_same_types = all(self.columns.get(name, type_) == type_ for name, type_ in expected.columns.items())
        has_same_strategy = (self.kind, self.is_partitioned) == (expected.kind, expected.is_partitioned)
        adds_private_input = (self.kind, expected.kind) == (TableKind.EXPORT, TableKind.WINDOW)
        return (
            has_same_types
            and (has_same_strategy or adds_private_input)
            and not self.find_renamed_properties(expected.origins)
        )

    def merge_expected(self, expected: TableState, definition_change: dict[str, Any] | None = None) -> TableState:
        """Return `expected`, extended with the history of the rows that remain and with `definition_change`."""
        definition_changes = list(self.definition_changes)
        if definition_change:
            definition_changes.append(definition_change)
        return attrs.evolve(
            expected,
            columns=self.columns | expected.columns,
            retired_columns=[name for name in self.columns if name not in expected.columns],
            origins=self.origins | expected.origins,
            timezones=self.timezones | expected.timezones,
            definition_changes=definition_changes,
            revisions=self.revisions,
            upgrades=self.upgrades,
        )

    def get_reload_reason(self, date: dt.date, version: int) -> str | None:
        """Return why `date`, written at ledger `version`, must be reloaded for a change or an upgrade, or None."""
        for reason, changes in {"definition changed": self.definition_changes, "upgrade": self.upgrades}.items():
            if any(version < change["version"] and date.isoformat() >= change["from"] for change in changes):
                return reason
        return None


def compute_metadata_hash(schema: TableSchema) -> str:
    """Hash everything in `schema` except its columns.

    Existing ledgers store this hash. Renaming or adding a key would make the next run alter every published table.
    """
    metadata = {
        "dated": schema.is_partitioned,
        "description": schema.description,
        "column_descriptions": schema.column_descriptions,
        "cluster_by": schema.cluster_by,
        "labels": schema.labels,
        "partition_expiration_days": schema.partition_expiration_days,
        "require_partition_filter": schema.require_partition_filter,
        "options": schema.options,
    }
    return compute_digest(json.dumps(metadata, sort_keys=True, default=str))


def _get_timezones(table: Table) -> dict[str, str]:
    if not (isinstance(table.strategy, FromExport) and table.strategy.uses_timezone):
        return {}
    return {export.property_id or "": export.timezone for export in table.strategy.exports}


def _compare_values(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """Map each label whose value differs to "added", "removed" or "changed"."""
    differences = {}
    for label in new | old:
        if label not in old:
            differences[label] = "added"
        elif label not in new:
            differences[label] = "removed"
        elif old[label] != new[label]:
            differences[label] = "changed"
    return differences
