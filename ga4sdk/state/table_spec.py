"""`Table`, the immutable specification that the planner and the executor work from, and the incremental strategies."""

import enum
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from ga4sdk.engines.interface import PRIVATE_PREFIX, TableSchema
from ga4sdk.errors import DefinitionError
from ga4sdk.export.projection import EventProjection
from ga4sdk.export.sources import Export
from ga4sdk.external.table import Outside
from ga4sdk.sql.constructs import RawSql
from ga4sdk.sql.fingerprint import compute_fingerprint
from ga4sdk.sql.relations import Query
from ga4sdk.sql.types import DATE, TEXT, Expression

# Placeholder names are hashed into fingerprints and revision names are stored, so these values must not change.
EVENTS_PLACEHOLDER = "_events"
"""The placeholder for a table's projection of the export."""
OWN_ROWS_PLACEHOLDER = "_own_rows"
"""In an assertion, the placeholder for the table under test."""
PARTIAL_AGGREGATES_PLACEHOLDER = "_parts"
"""In `Table.merge_query`, the placeholder for the partial aggregates, which have the table's own schema."""
LOADED_DATES_PLACEHOLDER = "_loaded_days"
"""In an assertion, the placeholder for the export dates that the table has loaded, including those with no rows."""
OPERATOR_REVISION = "SQL operators give the same value on both engines"
"""A revision of every table. It recomputes only the tables whose queries use a corrected operator."""
BATCH_FIELD_REVISION = "batch fields are stored for every event"
"""A revision of the tables that store the batch fields and no event id. BigQuery always stored those fields."""
LOADED_DATES_COLUMNS = {"property_id": TEXT, "date": DATE}

type Key = str | tuple[str, ...] | Callable[[Any], Any]
"""A column name, a tuple of names, or a function from a table's columns to one or more expressions."""


@attrs.frozen(eq=False)
class FromExport:
    """Compute each date's rows from that date's shard only.

    Attributes:
        exports: The exports to read.
        projection: The columns and the filter to apply to their events.
        uses_timezone: Whether the rows depend on the export's time zone.
    """

    exports: tuple[Export, ...]
    projection: EventProjection
    uses_timezone: bool = False


def _normalize_key(key: Key | list[str]) -> Key:
    return tuple(key) if isinstance(key, list) else key


@attrs.frozen
class ByWindow:
    """Compute each date's rows from the input rows of that date, `back` days before it and `ahead` days after it.

    A changed input partition invalidates every partition whose window contains it.

    Attributes:
        back: The number of days before a date that its rows depend on.
        ahead: The number of days after a date that its rows depend on.
        skip_unchanged: Compare each recomputed partition with the stored one, and write it only if it differs. This
            costs one more read of the partition, and is worthwhile if a model with a long window reads this table.
        key: Columns of the table and its inputs, if the rows of one key depend only on the input rows of that key.
            On DuckDB a change then rewrites only the rows of the changed keys, and an input may be filtered to them.
        same_days: With `key`, declares that a key has rows only on the dates on which it occurs in an input that is
            read with `back=0` and `ahead=0`. Other partitions are then not rewritten, on either engine.

    Examples:
        >>> ga4.ByWindow(back=6).back  # For a 7-day moving average.
        6
    """

    back: int = 0
    ahead: int = 0
    skip_unchanged: bool = attrs.field(default=False, kw_only=True)
    key: Key | None = attrs.field(default=None, converter=attrs.converters.optional(_normalize_key), kw_only=True)
    same_days: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen(eq=False)
class ByKey:
    """Compute the rows of each key from the input rows of that key, on all dates.

    A run recomputes only the keys that occur in the changed input partitions.

    Attributes:
        key: Columns of the inputs and of the table. An input that lacks them is read in full.
        near: An input column that is constant within a key and is usually a time in Unix seconds, such as
            `ga_session_id`. With it, the cost of finding a key's rows does not grow with history. Each row of the
            table must then have the `date` of one of its key's input rows.
        reach: The number of days before and after its date range that `sql()` reads. `publish` has no such limit.

    Examples:
        >>> ga4.ByKey(["property_id", "user_pseudo_id"]).key
        ('property_id', 'user_pseudo_id')
    """

    key: Key = attrs.field(converter=_normalize_key)
    near: str | None = attrs.field(default=None, kw_only=True)
    reach: int = attrs.field(default=0, kw_only=True)


@attrs.frozen
class Full:
    """Recompute the whole table whenever an input changes."""


@attrs.frozen
class View:
    """Publish the query as a view. A view stores no rows, so it may depend on the current time."""


type IncrementalStrategy = ByWindow | ByKey | Full | View


class TableKind(enum.StrEnum):
    """The name of each strategy in a stored `TableState`. Existing ledgers store these values."""

    EXPORT = "export"
    WINDOW = "window"
    KEY = "key"
    FULL = "full"
    VIEW = "view"


_KINDS_BY_STRATEGY = {
    FromExport: TableKind.EXPORT,
    ByWindow: TableKind.WINDOW,
    ByKey: TableKind.KEY,
    Full: TableKind.FULL,
    View: TableKind.VIEW,
}


@attrs.frozen(eq=False, slots=False)
class TableInput:
    """One input of a query, with the date window and the key by which the query reads it.

    Attributes:
        source: The input table or external table.
        back: The number of days before each output date that the query reads.
        ahead: The number of days after each output date that the query reads.
        key: The key expressions, if the query needs only the rows of changed keys.
        aggregate_table: For an input of `fold`, the name of the table of its stored aggregates. That table reads the
            dates up to the checkpoint, and any other table reads the later dates.
    """

    source: Table | Outside
    back: int = 0
    ahead: int = 0
    key: tuple[Expression, ...] = ()
    aggregate_table: str = ""

    @property
    def is_same_date_keyed(self) -> bool:
        """Whether each row of a `ByWindow` table depends only on this input's rows with the same key and date."""
        is_partitioned = isinstance(self.source, Table) and self.source.schema.is_partitioned
        return is_partitioned and bool(self.key) and not (self.back or self.ahead)

    @functools.cached_property
    def placeholder(self) -> str:
        """The name of this input in the query. It is hashed into the query's fingerprint."""
        key_hash = compute_fingerprint(*self.key) if self.key else ""
        aggregate_hash = compute_fingerprint(self.aggregate_table) if self.aggregate_table else ""
        return f"{self.source.name}[{-self.back}:{self.ahead}{key_hash}{aggregate_hash}]"


@attrs.frozen(eq=False)
class CompiledAssertion:
    """An assertion whose `query` returns the failing rows. `inputs` are the other tables that it reads."""

    name: str
    description: str
    blocking: bool
    query: Query
    inputs: tuple[TableInput, ...] = ()


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Table:
    """The immutable specification of a table, compiled from a model.

    `tables()` returns these. Pass one to `Context.read` to use it as an input.

    Attributes:
        name: The table's name in the warehouse.
        tags: The tags that `select` matches.
    """

    name: str
    # The model that the table belongs to. A model may have private tables in addition to its public one.
    model_name: str
    schema: TableSchema
    strategy: FromExport | IncrementalStrategy
    # None if the projection of the export is stored unchanged.
    query: Query | None
    inputs: tuple[TableInput, ...] = ()
    # The table's own key expressions, if its rows are replaced by key.
    key: tuple[Expression, ...] = ()
    # For the aggregate table of a `fold`, the query that merges partial aggregates into one row per key.
    merge_query: Query | None = None
    # Fingerprints of everything that determines the rows, by the label that messages show.
    fingerprints: Mapping[str, str]
    # The values that each of `fingerprints` was computed from.
    fingerprint_parts: Mapping[str, tuple[Any, ...]]
    # The revisions of the table's own logic, each with the columns that it added. See `Context.add_revision`.
    revisions: Mapping[str, tuple[str, ...]]
    # Fingerprints that must be equal in all tables of a warehouse that have them.
    shared_fingerprints: Mapping[str, str] = attrs.field(factory=dict)
    # True for a default model that was added because another model depends on it.
    is_implicit: bool = False
    # True if `date` can come from an input that is read in full, so that the table may have dates with no shard.
    has_external_dates: bool = False
    assertions: tuple[CompiledAssertion, ...] = ()
    tags: frozenset[str] = frozenset()
    before_sql: tuple[RawSql, ...] = ()
    after_sql: tuple[RawSql, ...] = ()

    @property
    def is_private(self) -> bool:
        return self.name.startswith(PRIVATE_PREFIX)

    @property
    def kind(self) -> TableKind:
        return _KINDS_BY_STRATEGY[type(self.strategy)]

    @property
    def skips_unchanged(self) -> bool:
        return isinstance(self.strategy, ByWindow) and self.strategy.skip_unchanged

    @functools.cached_property
    def input_tables(self) -> tuple[Table, ...]:
        return tuple(table_input.source for table_input in self.inputs if isinstance(table_input.source, Table))

    @functools.cached_property
    def ancestors(self) -> dict[str, Table]:
        # All direct and transitive input tables, in dependency order.
        return {table.name: table for source in self.input_tables for table in (*source.ancestors.values(), source)}

    @functools.cached_property
    def all_revisions(self) -> dict[str, tuple[str, ...]]:
        # Includes the revisions that added columns to an ancestor, because the query may select those columns.
        revisions = dict(self.revisions)
        for source in self.input_tables:
            for name, columns in source.all_revisions.items():
                if columns:
                    revisions[name] = tuple(sorted({*revisions.get(name, ()), *columns}))
        return revisions

    @property
    def root_tables(self) -> list[Table]:
        # The tables, among this one and its ancestors, that read the export.
        return [table for table in (*self.ancestors.values(), self) if isinstance(table.strategy, FromExport)]

    @property
    def all_inputs(self) -> list[TableInput]:
        return [*self.inputs, *(table_input for assertion in self.assertions for table_input in assertion.inputs)]


def sort_topologically(tables: Iterable[Table]) -> list[Table]:
    """Return `tables` and every table that they or their assertions read, each after its inputs.

    Raises:
        DefinitionError: Two tables have the same name and different definitions.
    """
    sorted_tables: dict[str, Table] = {}

    def visit_table(table: Table) -> None:
        if sorted_tables.get(table.name) is table:
            return
        for table_input in table.all_inputs:
            if isinstance(table_input.source, Table):
                visit_table(table_input.source)
        existing = sorted_tables.setdefault(table.name, table)
        if _get_identity(existing) != _get_identity(table):
            raise DefinitionError(f"Two different tables are named {table.model_name!r}. Give one another `name`.")

    for table in tables:
        visit_table(table)
    return list(sorted_tables.values())


def _get_identity(table: Table) -> tuple[object, ...]:
    exports = table.strategy.exports if isinstance(table.strategy, FromExport) else ()
    return table.fingerprints, list(table.schema.columns), exports
