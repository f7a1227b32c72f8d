"""Transactions with snapshot isolation and atomic commits."""

from dataclasses import replace

from tests.support.fake_bigquery.errors import format_legacy_name, require


class Transaction:
    """An open transaction.

    Appends never conflict. Nor does a statement that changes no row, because the documentation does not guarantee such
    a conflict.
    """

    def __init__(self, store):
        self.start_time_ms = store.get_time_ms()
        self.tables = dict(store.tables)
        self._store = store
        self._snapshot = dict(store.tables)
        self._written = set()
        self._mutated = set()
        self._partition_changes = 0
        store.open_transactions.add(self)

    def write(self, table, partition_count, mutates):
        limits = self._store.limits
        self._written.add(table.name)
        self._partition_changes += partition_count
        message = f"A transaction can modify at most {limits.tables_per_transaction} tables"
        require(len(self._written) <= limits.tables_per_transaction, message, "resourcesExceeded")
        message = "Too many partition modifications in one transaction"
        require(self._partition_changes <= limits.partitions_per_transaction, message, "resourcesExceeded")
        if mutates:
            self._mutated.add(table.name)
            other_transactions = self._store.open_transactions - {self}
            _require_no_conflict(table.name, not any(table.name in other._mutated for other in other_transactions))
        self._validate_unchanged(table.name)
        self.tables[table.name] = table

    def commit(self):
        for name in self._written:
            self._validate_unchanged(name)
        for name in sorted(self._written):
            self._store.save_table(self._merge_table(name))
        self.close()

    def close(self):
        self._store.open_transactions.discard(self)

    def _validate_unchanged(self, name):
        before, current = self._snapshot[name], self._store.find_table(name)
        _require_no_conflict(name, current and current.created == before.created)
        _require_no_conflict(name, name not in self._mutated or current.mutation_count == before.mutation_count)

    def _merge_table(self, name):
        before, written_blocks, current = (
            set(self._snapshot[name].blocks),
            self.tables[name].blocks,
            self._store.tables[name],
        )
        removed = before.difference(written_blocks)
        blocks = [block for block in current.blocks if block not in removed] + [
            block for block in written_blocks if block not in before
        ]
        return replace(current, blocks=tuple(blocks), mutation_count=current.mutation_count + (name in self._mutated))


def _require_no_conflict(name, condition):
    require(condition, f"Transaction is aborted due to concurrent update against table {format_legacy_name(name)}.")
