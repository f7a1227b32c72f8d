"""The columns and filters that one table selects from the export, and the query that reads them from a stage."""

import functools
import math
from collections.abc import Mapping

import attrs
import sqlalchemy as sa

from ga4sdk.export.columns import BATCH_COLUMNS, EVENT_ORDER_COLUMNS, get_raw_column
from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.deduplication import (
    build_content_order,
    build_deduplication_query,
    build_tie_condition,
    supports_tie_detection,
)
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.functions import coalesce, micros
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.types import Array, Expression, SqlType, Struct

EVENT_ORDER_NAME = "place"
"""The name of the event order column. It is hashed into stored fingerprints."""
UNTIED_EVENT_ORDER = NamedExpression(EVENT_ORDER_NAME, coalesce(get_raw_column("batch_event_index"), 0))

_EVENT_NAME_SELECTIVITY = 0.05
"""The estimated fraction of the export's rows that have a given event name."""


@attrs.frozen(eq=False, slots=False)
class EventProjection:
    """The columns and filters that one table selects from the export.

    If the column `EVENT_ORDER_NAME` is `UNTIED_EVENT_ORDER`, it becomes an integer that orders the events of one
    timestamp. Aggregating by it is much cheaper than by the batch columns and the id from which it is computed.
    Those must be in `columns` too.

    Attributes:
        columns: Expressions over an event, by column name. They include `date`.
        event_names: The event names to select, or None for all.
        filter_condition: An additional condition on the events.
        unique_by: The column by which the events of one date are deduplicated.
        id_only_breaks_ties: Whether `unique_by` is not stored, so it may be NULL for an event that has no tie.
    """

    columns: Mapping[str, Expression]
    event_names: frozenset[str] | None = None
    filter_condition: Expression | None = None
    unique_by: str | None = None
    id_only_breaks_ties: bool = False

    @property
    def has_event_order(self) -> bool:
        return self.columns.get(EVENT_ORDER_NAME) is UNTIED_EVENT_ORDER

    @property
    def estimated_width(self) -> int:
        """The estimated number of staged values per row of the export."""
        value_count = sum(map(_estimate_value_count, self.column_types.values()))
        if self.event_names is None:
            return value_count
        return math.ceil(value_count * _EVENT_NAME_SELECTIVITY * len(self.event_names))

    @functools.cached_property
    def column_types(self) -> dict[str, SqlType]:
        return {name: require_type(column, name) for name, column in self.columns.items()}


def _estimate_value_count(type_: SqlType) -> int:
    if isinstance(type_, Array):
        return 2 * _estimate_value_count(type_.item)
    return sum(map(_estimate_value_count, type_.fields.values())) if isinstance(type_, Struct) else 1


@attrs.frozen(kw_only=True)
class StagedProjection:
    """An `EventProjection` in terms of the columns of a staging table.

    Attributes:
        columns: The staged column for each column of `projection`.
        conditions: The SQL conditions that select the table's rows, before `filter_column` is applied.
        filter_column: The staged column with the result of the projection's `filter_condition`.
        tied_column: The staged column that is true for rows that may tie in event order, if the scan detects ties.
    """

    dialect: Dialect
    projection: EventProjection
    columns: Mapping[str, str]
    conditions: tuple[str, ...]
    filter_column: str | None
    tied_column: str | None

    @property
    def condition(self) -> str:
        return " AND ".join(self.conditions) or "TRUE"

    def add_condition(self, condition: str | None) -> StagedProjection:
        """Return a copy that also requires `condition`, unless that is None."""
        return attrs.evolve(self, conditions=(*self.conditions, condition)) if condition else self

    def build_query(self, staging_table: str, *, has_duplicates: bool = True) -> str:
        """Build the query of the table's filtered, deduplicated events.

        Pass `has_duplicates=False` to skip deduplication if the staged rows are known to be distinct.
        """
        projection = self.projection
        if projection.has_event_order:
            return self._build_ordered_query(staging_table)
        query = self._build_filtered_query(staging_table)
        if projection.unique_by is None or not has_duplicates:
            return query
        return build_deduplication_query(self.dialect, query, projection.column_types, projection.unique_by, "date")

    def _build_filtered_query(self, staging_table: str) -> str:
        quote = self.dialect.quote_identifier
        columns = ", ".join(f"{staged_name} AS {quote(name)}" for name, staged_name in self.columns.items())
        condition = self.add_condition(self.filter_column).condition
        return f"SELECT {columns} FROM {staging_table} AS _stage WHERE {condition}"

    def _build_ordered_query(self, staging_table: str) -> str:
        """Build the query that computes the event order. Only rows that may tie go through the window function."""
        dialect, unique_by = self.dialect, self.projection.unique_by
        types = {name: type_ for name, type_ in self.projection.column_types.items() if name != EVENT_ORDER_NAME}
        # This order makes the duplicates of an event adjacent, and sorts them by their contents.
        order = build_content_order(dialect, types, dict.fromkeys([*BATCH_COLUMNS, unique_by or "event_id", *types]))
        window = f"OVER (PARTITION BY date, event_timestamp ORDER BY {order})"

        def build_select(event_order: str, condition: str | None) -> str:
            columns = f"{dialect.quote_identifiers(types)}, {event_order} AS {EVENT_ORDER_NAME}"
            query = self.add_condition(condition)._build_filtered_query(staging_table)
            return f"SELECT {columns} FROM ({query}) AS _rows WHERE TRUE"

        tie_condition = self.tied_column or self._build_tie_condition(staging_table)
        tied_query = build_select(f"ROW_NUMBER() {window}", tie_condition)
        if unique_by:
            tied_query += f"\nQUALIFY COALESCE({unique_by} != LAG({unique_by}) {window}, TRUE)"
        if not tie_condition:
            return tied_query
        return f"{build_select(EVENT_ORDER_NAME, f'NOT {tie_condition}')}\nUNION ALL ({tied_query})"

    def _build_tie_condition(self, staging_table: str) -> str | None:
        """Detect ties in the staged rows. The scan cannot do so for a computed timestamp."""
        if not supports_tie_detection(self.dialect):
            return None
        timestamp_column, *batch_columns = (self.columns[name] for name in EVENT_ORDER_COLUMNS)
        timestamp_micros = self.dialect.render(micros(sa.literal_column(timestamp_column)))
        return build_tie_condition([timestamp_micros, *batch_columns], f"SELECT * FROM {staging_table}")
