"""The private tables behind `sessions`: partial aggregates by session and date, and the merged multi-day sessions."""

from collections.abc import Sequence
from typing import Self

import attrs
import sqlalchemy as sa

from ga4sdk.base_tables import aggregates
from ga4sdk.base_tables.aggregates import MergeableAggregate, SimpleAggregate
from ga4sdk.base_tables.orders import build_purchases_table
from ga4sdk.base_tables.session_columns import SessionColumns
from ga4sdk.builder.context import Context
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.model import Model
from ga4sdk.sql.aggregates import as_decimal, distinct_values, first
from ga4sdk.sql.relations import Query, Rows, explode, select
from ga4sdk.state.table_spec import ByKey, Table

VERSION = 1
_SESSION_DAY_KEY = ("date", "property_id", "session_id")

# Stored table and column names.
_MULTI_DAY_TABLE = "spanning"
_FIRST_DATE_COLUMN = "first_day"
_DATES_COLUMN = "days"

_PURCHASE_AGGREGATES: list[SimpleAggregate] = [
    aggregates.create_count("purchases", lambda purchases: sa.true()),
    aggregates.create_decimal_sum("revenue", lambda purchases: as_decimal(purchases.revenue)),
    aggregates.create_decimal_sum("revenue_usd", lambda purchases: as_decimal(purchases.revenue_usd)),
    aggregates.create_min("first_currency", lambda purchases: purchases.currency),
    aggregates.create_max("last_currency", lambda purchases: purchases.currency),
]


@attrs.define
class SessionTables:
    """A Session's private tables, and the queries that combine them into one row per session.

    Attributes:
        event_aggregates: The aggregates over a session's events.
        session_days: One row of partial aggregates per session and date.
        purchases: The deduplicated purchases that belong to a session. None if the preset has no purchase columns.
        multi_day_sessions: The merged aggregates of each session that has several dates, repeated on each date.
    """

    event_aggregates: Sequence[MergeableAggregate]
    session_days: Table
    purchases: Table | None
    multi_day_sessions: Table = attrs.field(init=False)

    @classmethod
    def build(
        cls, projection: ProjectionBuilder, columns: SessionColumns, context: Context, *, has_purchases: bool
    ) -> Self:
        """Define the tables that aggregate `columns`, as private tables of `context`'s model."""

        def select_session_days(events: Rows) -> Query:
            partials = _aggregate_by_session_day(events, columns.aggregates).subquery()
            replaced = {name: build_value(partials.c) for name, build_value in columns.post_aggregation.items()}
            return select(dict(partials.c.items()) | replaced)

        session_days = projection.build_table(
            columns.staged, version=VERSION, query=select_session_days, id_only_breaks_ties=True
        )
        purchases = build_purchases_table(projection.builder, context, _filter_in_session) if has_purchases else None
        tables = cls(columns.aggregates, session_days, purchases)
        multi_day_model = Model(
            query=tables._merge_multi_day_sessions,
            incremental=ByKey("session_id", near=projection.near_column, reach=1),
            version=VERSION,
        )
        tables.multi_day_sessions = context.private(_MULTI_DAY_TABLE, multi_day_model)
        return tables

    @property
    def all_aggregates(self) -> list[MergeableAggregate]:
        """The event aggregates, followed by the purchase aggregates if there is a purchases table."""
        return [*self.event_aggregates, *(_PURCHASE_AGGREGATES if self.purchases else ())]

    def read_sessions(self, context: Context, aggregate_names: Sequence[str] | None = None) -> Rows:
        """Return one row per session that starts on a date being written, with merged but not finalized aggregates.

        Args:
            context: The context of the reading table.
            aggregate_names: The aggregates to select. Defaults to all.
        """
        aggregate_names = aggregate_names or [aggregate.name for aggregate in self.all_aggregates]
        column_names = [*_SESSION_DAY_KEY, *aggregate_names]
        if any(aggregate.name in aggregate_names for aggregate in _PURCHASE_AGGREGATES):
            session_days = self._read_session_days_with_purchases(context)
        else:
            session_days = context.read(self.session_days)
        multi_day_keys, multi_day = context.read(self.multi_day_sessions), context.read(self.multi_day_sessions)
        single_day_sessions = (
            sa.select(*(session_days.c[name] for name in column_names))
            .outerjoin(multi_day_keys, _is_same_session_day(session_days, multi_day_keys))
            .where(multi_day_keys.c.session_id.is_(None))
        )
        multi_day_sessions = sa.select(*(multi_day.c[name] for name in column_names)).where(
            multi_day.c.date == multi_day.c[_FIRST_DATE_COLUMN]
        )
        return sa.union_all(single_day_sessions, multi_day_sessions).subquery()

    def _read_session_days_with_purchases(self, context: Context) -> Rows:
        session_days = context.read(self.session_days)
        if self.purchases is None:
            return session_days
        totals = _aggregate_by_session_day(context.read(self.purchases), _PURCHASE_AGGREGATES).subquery()
        query = sa.select(session_days, *(totals.c[aggregate.name] for aggregate in _PURCHASE_AGGREGATES))
        return query.outerjoin(totals, _is_same_session_day(session_days, totals)).subquery()

    def _merge_multi_day_sessions(self, context: Context) -> Query:
        """Merge the partials of each session that has several dates, and repeat the result on each of those dates."""
        keys, session_days = context.read(self.session_days), self._read_session_days_with_purchases(context)
        multi_day_ids = sa.select(keys.c.session_id).group_by(keys.c.session_id).having(sa.func.count() > 1).subquery()
        partial = session_days.c
        columns = {
            "session_id": partial.session_id,
            "property_id": sa.func.min(partial.property_id),
            _FIRST_DATE_COLUMN: first(partial.date, [partial.session_start, partial.date]),
            _DATES_COLUMN: distinct_values(partial.date),
            **{aggregate.name: aggregate.build_merge(partial) for aggregate in self.all_aggregates},
        }
        merged = (
            select(columns)
            .join_from(session_days, multi_day_ids, partial.session_id == multi_day_ids.c.session_id)
            .group_by(partial.session_id)
        )
        rows_by_date = explode(merged, _DATES_COLUMN, "date")
        return sa.select(*(column for column in rows_by_date.c if column.name != "position"))


def _aggregate_by_session_day(rows: Rows, session_aggregates: Sequence[MergeableAggregate]) -> Query:
    key = {name: rows.c[name] for name in _SESSION_DAY_KEY}
    columns: dict[str, object] = dict(key)
    for aggregate in session_aggregates:
        columns |= aggregate.build_partial(rows.c)
    return select(columns).where(rows.c.session_id.is_not(None)).group_by(*key.values())


def _is_same_session_day(left: Rows, right: Rows) -> sa.ColumnElement[bool]:
    return sa.and_(left.c.session_id == right.c.session_id, left.c.date == right.c.date)


def _filter_in_session(purchases: Rows) -> Query:
    return sa.select(purchases).where(purchases.c.session_id.is_not(None))
