"""In-memory state: the datasets and tables of all projects, the clock and the caller's permissions."""

import re
import threading
import time
from dataclasses import replace

from tests.support.fake_bigquery.errors import format_legacy_name, require
from tests.support.fake_bigquery.tables import DAY_MS
from tests.support.fake_bigquery.validation import validate_metadata, validate_table

_SANDBOX_EXPIRATION_MS = 60 * DAY_MS
_DEFAULT_EXPIRATION_KEYS = ("defaultTableExpirationMs", "defaultPartitionExpirationMs")


def get_dataset_name(table_name):
    return table_name.rpartition(".")[0]


class Store:
    def __init__(self, limits, is_sandbox, has_tables_summary, split_subqueries):
        self.split_subqueries = split_subqueries
        self.limits = limits
        self.is_sandbox = is_sandbox
        self.has_tables_summary = has_tables_summary
        self.lock = threading.RLock()
        self.datasets = {}
        self.tables = {}
        self.denied_permissions = set()
        self.open_transactions = set()
        self.clock_offset_ms = 0
        self._last_timestamp = 0

    def get_time_ms(self):
        return max(time.time_ns() // 1_000_000 + self.clock_offset_ms, self._last_timestamp)

    def generate_timestamp(self):
        """Return a unique, increasing modification time in milliseconds."""
        self._last_timestamp = max(self.get_time_ms(), self._last_timestamp + 1)
        return self._last_timestamp

    def require_permission(self, permission, name):
        kind = ("Project", "Dataset", "Table")[min(name.count("."), 2)]
        is_denied = any(
            permission == denied_permission and f"{name}.".startswith(scope)
            for denied_permission, scope in self.denied_permissions
        )
        message = f"Permission {permission} denied on {kind.lower()} {format_legacy_name(name)} (or it may not exist)."
        require(not is_denied, f"Access Denied: {kind} {format_legacy_name(name)}: {message}", "accessDenied")

    def get_dataset(self, name):
        require(name in self.datasets, f"Not found: Dataset {format_legacy_name(name)}", "notFound")
        return self.datasets[name]

    def save_dataset(self, name, settings):
        require(re.fullmatch(r"\w{1,1024}", name.rpartition(".")[2], re.ASCII), f"Invalid dataset ID {name}", "invalid")
        validate_metadata(settings)
        timestamp = str(self.generate_timestamp())
        settings = {"location": "US", "creationTime": timestamp, **settings, "lastModifiedTime": timestamp}
        for key in _DEFAULT_EXPIRATION_KEYS if self.is_sandbox else ():
            settings[key] = str(min(int(settings.get(key, _SANDBOX_EXPIRATION_MS)), _SANDBOX_EXPIRATION_MS))
        self.datasets[name] = settings

    def find_table(self, name, snapshot=None):
        """Return the table from `snapshot` (default: the current state), or None if it is missing or has expired."""
        table, now = (self.tables if snapshot is None else snapshot).get(name), self.get_time_ms()
        if table is None or int(table.settings.get("expirationTime", now + 1)) <= now:
            return None
        return table.drop_expired_partitions(now)

    def get_table(self, name, snapshot=None):
        self.get_dataset(get_dataset_name(name))
        table = self.find_table(name, snapshot)
        require(table, f"Not found: Table {format_legacy_name(name)}", "notFound")
        return table

    def list_tables(self, prefix):
        return list(filter(None, (self.find_table(name) for name in sorted(self.tables) if name.startswith(prefix))))

    def create_table(self, table):
        timestamp = self.generate_timestamp()
        return self.alter_table(
            replace(table, created=timestamp, settings=self._apply_default_expiration(table, timestamp))
        )

    def alter_table(self, table):
        validate_table(table, self.limits)
        return self.save_table(table)

    def save_table(self, table):
        self.tables[table.name] = replace(table, modified=self.generate_timestamp())
        return self.tables[table.name]

    def _apply_default_expiration(self, table, now):
        """Return the settings of `table` with the dataset's defaults. The partition default takes precedence."""
        table_expiration_ms, partition_expiration_ms = map(
            self.get_dataset(get_dataset_name(table.name)).get, _DEFAULT_EXPIRATION_KEYS
        )
        settings = dict(table.settings)
        if partition_expiration_ms and "timePartitioning" in settings:
            settings["timePartitioning"] = {"expirationMs": partition_expiration_ms, **settings["timePartitioning"]}
        elif table_expiration_ms:
            settings.setdefault("expirationTime", str(now + int(table_expiration_ms)))
        return settings
