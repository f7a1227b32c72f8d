"""`Batch`, the uncommitted changes of one transaction, and the SQL helpers that the strategies share.

A set of keys is staged as a table of hashes in the column `_key`. A hash collision only recomputes an extra key.
"""

import datetime as dt
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import attrs

from ga4sdk.engines.interface import Engine
from ga4sdk.external.table import Outside
from ga4sdk.incremental.invalidation import get_checkpoint_date
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.hashing import engine_hash
from ga4sdk.sql.types import Expression
from ga4sdk.state.ledger import EntryKind, PartitionDate, PartitionKey
from ga4sdk.state.table_spec import ByKey, Table, TableInput
from ga4sdk.state.warehouse_state import WarehouseState


def build_key_hash_column(dialect: Dialect, key: Sequence[Expression]) -> str:
    """Return the select-list item `_key`, the hash of `key`."""
    return f"{dialect.render(engine_hash(*key))} AS _key"


def build_key_filter(dialect: Dialect, key: Sequence[Expression], key_table: str) -> str:
    """Return a condition, never NULL, that the hash of a row's `key` is in `key_table`."""
    return f"{dialect.render(engine_hash(*key))} IN (SELECT _key FROM {key_table})"


def build_date_filter(dialect: Dialect, table: Table, dates: Iterable[PartitionDate]) -> str:
    """Return a condition that selects the partitions `dates`, or all rows if `table` is unpartitioned."""
    return dialect.build_date_filter(filter(None, dates)) if table.schema.is_partitioned else "TRUE"


def render_partition_date(table: Table) -> str:
    """Return the SQL for a row's partition date, which is NULL if `table` is unpartitioned."""
    return "date" if table.schema.is_partitioned else "CAST(NULL AS DATE)"


def build_select(dialect: Dialect, table: Table, source: str, condition: str) -> str:
    """Return a query of the columns of `table` from the rows of `source` that meet `condition`."""
    return f"SELECT {dialect.quote_identifiers(table.schema.columns)} FROM {source} AS _source WHERE {condition}"


@attrs.frozen(kw_only=True)
class TableChange:
    """The delete and the insert that a batch applies to one table.

    Attributes:
        partition_states: The new ledger state of each changed partition.
        insert_query: A query of the rows to insert, or None.
        delete_condition: A condition on the stored rows to delete, or None.
        replaced_dates: The dates whose stored rows are all deleted.
    """

    partition_states: Mapping[PartitionKey, str]
    insert_query: str | None
    delete_condition: str | None
    replaced_dates: frozenset[PartitionDate] = frozenset()

    @property
    def dates(self) -> set[PartitionDate]:
        return {date for _, date in self.partition_states}


_NO_CHANGE = TableChange(partition_states={}, insert_query=None, delete_condition=None)


class Batch:
    """Collects the changes of one transaction, and builds queries that read tables as they will be after it.

    Most tables are computed inside the transaction, from inputs that it has already written. If a table's rows
    determine which of its partitions change, those rows and their inputs are needed before the transaction starts.
    Such tables are precomputed: their new rows are staged, and are read in a union with the stored rows that remain.

    Attributes:
        table_plans: The plan of each stored table, by name.
        changes: The change of each table that has one so far, by name.
        extra_entries: Ledger entries, other than partition entries, to commit with the changes.
        checkpoint_dates: The new checkpoint date of each aggregate table that this batch has processed.
    """

    def __init__(self, engine: Engine, state: WarehouseState, table_plans: Mapping[str, TablePlan]) -> None:
        self.engine, self.state, self.table_plans = engine, state, table_plans
        self.dialect, self.ledger = engine.dialect, state.ledger
        self.changes: dict[str, TableChange] = {}
        self.extra_entries: list[tuple[Table, EntryKind, PartitionKey, str]] = []
        self.checkpoint_dates: dict[str, dt.date] = {}
        self._precomputed_names = {
            name
            for table_plan in table_plans.values()
            if _has_row_dependent_dates(table_plan.table)
            for name in (table_plan.name, *table_plan.table.ancestors)
        }

    def get_target_name(self, table: Table) -> str:
        return self.table_plans[table.name].target_name

    def is_precomputed(self, table: Table) -> bool:
        return table.name in self._precomputed_names

    def get_stored_dates(self, table: Table) -> set[PartitionDate]:
        return self.ledger.get_dates(self.get_target_name(table))

    def get_changed_dates(self, table: Table) -> set[PartitionDate]:
        return self.changes.get(table.name, _NO_CHANGE).dates

    def get_dates(self, table: Table) -> set[PartitionDate]:
        """Return the dates that `table` has after this batch."""
        return self.get_stored_dates(table) | self.get_changed_dates(table)

    def get_input_dates(self, table: Table, table_input: TableInput) -> set[PartitionDate]:
        """Return the dates that `table` reads from `table_input`: all or, for a `fold`, one side of the checkpoint."""
        assert isinstance(table_input.source, Table)
        dates, aggregate_table = self.get_dates(table_input.source), table_input.aggregate_table
        if not aggregate_table:
            return dates
        checkpoint = self.checkpoint_dates.get(aggregate_table)
        if checkpoint is None:
            checkpoint = get_checkpoint_date(self.ledger, self.table_plans[aggregate_table].target_name)
        aggregated_dates: set[PartitionDate] = {date for date in dates if date and checkpoint and date <= checkpoint}
        return aggregated_dates if table.name == aggregate_table else dates - aggregated_dates

    def get_change_from(self, table: Table) -> dt.date | None:
        """Return the date from which this batch applies a new definition to `table`, or None."""
        table_plan = self.table_plans[table.name]
        return table_plan.change_from if table_plan.action == "change" else None

    def build_partition_change(
        self, table: Table, partition_states: Mapping[PartitionKey, str], insert_query: str | None
    ) -> TableChange:
        """Return the change that replaces all rows on the dates of `partition_states` with `insert_query`."""
        dates = frozenset(date for _, date in partition_states)
        stored_dates = dates & self.get_stored_dates(table)
        return TableChange(
            partition_states=partition_states,
            insert_query=insert_query,
            delete_condition=build_date_filter(self.dialect, table, stored_dates) if stored_dates else None,
            replaced_dates=dates,
        )

    def stage_rows(self, table: Table, query: str) -> str:
        """Stage the result of `query`, and return a query of the columns of `table` from the staged rows."""
        return build_select(self.dialect, table, self.engine.stage_query(query), "TRUE")

    def stage_if_precomputed(self, table: Table, query: str) -> str:
        return self.stage_rows(table, query) if self.is_precomputed(table) else query

    def select_stored_rows(self, table: Table, condition: str) -> str:
        """Return a query of the rows before this batch. A column that the batch adds is selected as NULL."""
        target_name = self.get_target_name(table)
        stored_table = self.state.stored_tables.get(target_name)
        added_columns: set[str] = set()
        if stored_table and self.get_change_from(table):
            added_columns = table.schema.columns.keys() - stored_table.columns.keys()
        columns = (
            self.dialect.build_null_column(name, type_)
            if name in added_columns
            else self.dialect.quote_identifier(name)
            for name, type_ in table.schema.columns.items()
        )
        return f"SELECT {', '.join(columns)} FROM {self.engine.quote_table(target_name)} AS _source WHERE {condition}"

    def select_pending_rows(self, table: Table, dates: Collection[PartitionDate]) -> str:
        """Return a query of the rows that the precomputed `table` will have on `dates` after the commit."""
        change = self.changes.get(table.name, _NO_CHANGE)
        queries = []
        if stored_dates := self.get_stored_dates(table).intersection(dates) - change.replaced_dates:
            condition = build_date_filter(self.dialect, table, stored_dates)
            if change.delete_condition and stored_dates & change.dates:
                condition += f" AND NOT ({change.delete_condition})"
            queries.append(self.select_stored_rows(table, condition))
        if change.insert_query and (changed_dates := change.dates.intersection(dates)):
            condition = build_date_filter(self.dialect, table, changed_dates)
            queries.append(build_select(self.dialect, table, f"({change.insert_query})", condition))
        return " UNION ALL ".join(queries) or self.dialect.build_empty_query(table.schema.columns)

    def select_changed_rows(self, table: Table, dates: Collection[PartitionDate]) -> list[str]:
        """Return queries of the inserted and of the deleted rows of the precomputed `table` on `dates`."""
        change = self.changes[table.name]
        date_filter = "TRUE" if change.dates <= set(dates) else build_date_filter(self.dialect, table, dates)
        queries = []
        if change.insert_query:
            queries.append(build_select(self.dialect, table, f"({change.insert_query})", date_filter))
        if change.delete_condition:
            queries.append(self.select_stored_rows(table, f"{date_filter} AND ({change.delete_condition})"))
        return queries

    def select_written_rows(self, table: Table, dates: Collection[PartitionDate]) -> str:
        """Return a query of the rows on `dates`, for a statement that follows the transaction's write to `table`."""
        condition = build_date_filter(self.dialect, table, self.get_dates(table).intersection(dates))
        return build_select(self.dialect, table, self.engine.quote_table(self.get_target_name(table)), condition)

    def render_input(
        self, table: Table, table_input: TableInput, dates: Collection[PartitionDate] | None = None
    ) -> str:
        """Return the subquery for `table_input` in the query of `table`: its rows on `dates`, or all of its rows."""
        select_rows = self.select_pending_rows if self.is_precomputed(table) else self.select_written_rows
        return self._render_subquery(table_input, dates, select_rows)

    def render_assertion_input(self, table_input: TableInput) -> str:
        """Return the subquery for `table_input` in a blocking assertion: all of its rows after the write."""
        return self._render_subquery(table_input, None, self.select_written_rows)

    def _render_subquery(
        self,
        table_input: TableInput,
        dates: Collection[PartitionDate] | None,
        select_rows: Callable[[Table, Collection[PartitionDate]], str],
    ) -> str:
        source = table_input.source
        if isinstance(source, Outside):
            return f"({self.state.external_tables[source].query})"
        if dates is None or not source.schema.is_partitioned:
            dates = self.get_dates(source)
        return f"({select_rows(source, dates)})"

    def render_query(self, table: Table, subqueries: Mapping[str, str]) -> str:
        """Render the query of `table`, replacing each placeholder with its item in `subqueries`."""
        assert table.query is not None
        return self.dialect.render(table.query, subqueries)


def _has_row_dependent_dates(table: Table) -> bool:
    """Return whether the rows of `table` must be computed to know which of its partitions change."""
    has_dates_from_table = table.has_external_dates and not all(
        source.schema.is_partitioned for source in table.input_tables
    )
    return isinstance(table.strategy, ByKey) or table.skips_unchanged or has_dates_from_table
