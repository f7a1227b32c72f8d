"""Two-phase aggregates: a partial aggregate for each session and date, then a merge of those partials across dates.

Partials are stored, so a session that resumes after weeks is merged without reading its earlier shards again.
"""

import datetime as dt
from collections.abc import Callable
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.sql import aggregates, lists
from ga4sdk.sql.functions import coalesce, days_between, micros, when
from ga4sdk.sql.relations import Columns
from ga4sdk.sql.types import INTEGER, Expression

type AggregateFunction = Callable[[Expression], Expression]
type RowExpression = Callable[[Columns], Any]

# Stored column names.
EVENT_ORDER_COLUMN = "place"
_SORT_TIME_SUFFIX = "__at"


@attrs.frozen
class SimpleAggregate:
    """An aggregate that does not depend on row order, such as a sum or a maximum.

    Attributes:
        name: The column's name.
        build_input: Returns the value to aggregate, from the columns of the staged events.
        partial_function: Aggregates the events of one session and date.
        merge_function: Aggregates one session's partials.
        finalize: Converts the merged value to the published value.
    """

    name: str
    build_input: RowExpression
    partial_function: AggregateFunction
    merge_function: AggregateFunction
    finalize: Callable[[Expression], Expression] = lambda merged: merged

    def build_partial(self, events: Columns) -> dict[str, Expression]:
        """Return the columns to store for one session and date."""
        return {self.name: self.partial_function(self.build_input(events))}

    def build_merge(self, session_days: Columns) -> Expression:
        """Return the aggregate over one session's partials."""
        return self.merge_function(session_days[self.name])


def build_event_time(events: Columns) -> Expression:
    """Return `event_timestamp` in microseconds, or 0 if it is NULL."""
    return coalesce(micros(events.event_timestamp), 0)


@attrs.frozen
class OrderedAggregate:
    """The first or last non-NULL value, ordered by sort time and then by event order.

    Each partial stores its value's sort time, so that dates whose timestamps overlap still merge in order.

    Attributes:
        name: The column's name.
        build_input: Returns the value to select, from the columns of the staged events.
        last: Selects the last value instead of the first.
        build_sort_time: Returns the integer by which events are ordered.
        finalize: Converts the merged value to the published value.
        same_event_as: The name of an aggregate that always selects the same event. Its stored sort time is reused.
    """

    name: str
    build_input: RowExpression
    last: bool = False
    build_sort_time: RowExpression = build_event_time
    finalize: Callable[[Expression], Expression] = lambda merged: merged
    same_event_as: str | None = None

    def build_partial(self, events: Columns) -> dict[str, Expression]:
        """Return the columns to store for one session and date: the value and its sort time."""
        value, sort_time = self.build_input(events), self.build_sort_time(events)
        columns = {self.name: self._select_value(value, sort_time, events[EVENT_ORDER_COLUMN])}
        if not self.same_event_as:
            extremum = sa.func.max if self.last else sa.func.min
            # The sort time nearly always equals the partial's own start or end. That case is stored as NULL: 0 bytes.
            columns[self.name + _SORT_TIME_SUFFIX] = sa.func.nullif(
                extremum(when(value.is_not(None), sort_time)), micros(extremum(events.event_timestamp)), type_=INTEGER
            )
        return columns

    def build_merge(self, session_days: Columns) -> Expression:
        """Return the aggregate over one session's partials. Equal sort times are ordered by date."""
        default_time = session_days.session_end if self.last else session_days.session_start
        stored_time = session_days[(self.same_event_as or self.name) + _SORT_TIME_SUFFIX]
        sort_time = coalesce(stored_time, micros(default_time), 0)
        return self._select_value(session_days[self.name], sort_time, days_between(dt.date.min, session_days.date))

    def _select_value(self, value: Expression, sort_time: Expression, tiebreaker: Expression) -> Expression:
        return aggregates.select_by_integer_pair(value, sort_time, tiebreaker, last=self.last)


type MergeableAggregate = SimpleAggregate | OrderedAggregate


def create_min(name: str, build_value: RowExpression) -> SimpleAggregate:
    return SimpleAggregate(name, build_value, sa.func.min, sa.func.min)


def create_max(name: str, build_value: RowExpression) -> SimpleAggregate:
    return SimpleAggregate(name, build_value, sa.func.max, sa.func.max)


def create_logical_or(name: str, build_condition: RowExpression) -> SimpleAggregate:
    return SimpleAggregate(name, build_condition, aggregates.any_true, aggregates.any_true)


def create_count(name: str, build_condition: RowExpression) -> SimpleAggregate:
    """Return an aggregate that counts the rows for which the condition is true."""
    return SimpleAggregate(name, build_condition, aggregates.count_where, aggregates.sum_integers, _default_to_zero)


def create_integer_sum(name: str, build_value: RowExpression) -> SimpleAggregate:
    return SimpleAggregate(name, build_value, aggregates.sum_integers, aggregates.sum_integers, _default_to_zero)


def create_decimal_sum(name: str, build_decimal: RowExpression) -> SimpleAggregate:
    """Return an aggregate that sums decimals exactly and publishes the sum as a float."""
    return SimpleAggregate(
        name, build_decimal, sa.func.sum, sa.func.sum, lambda total: coalesce(aggregates.as_float(total), 0.0)
    )


def create_distinct_count(name: str, build_value: RowExpression, *, is_array: bool) -> SimpleAggregate:
    """Return an aggregate that counts distinct values or, if `is_array`, distinct array elements."""
    partial_function = aggregates.array_concat_agg if is_array else aggregates.distinct_values
    return SimpleAggregate(name, build_value, partial_function, aggregates.array_concat_agg, lists.count_distinct)


def _default_to_zero(total: Expression) -> Expression:
    return coalesce(total, 0)
