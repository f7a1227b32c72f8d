"""Aggregate and window functions whose results depend neither on the engine nor on the order of rows."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.sql.constructs import DialectExpression, FunctionTemplate, TemplateExpression, to_expression
from ga4sdk.sql.functions import when
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.types import BOOLEAN, DECIMAL, FLOAT, INTEGER, Array, Expression

_any_true = FunctionTemplate("any_true", BOOLEAN, "COALESCE(bool_or({0}), false)", "COALESCE(LOGICAL_OR({0}), FALSE)")
_sum_integers = FunctionTemplate(
    "sum_integers", INTEGER, "TRY_CAST(sum({0}) AS BIGINT)", "SAFE_CAST(SUM(CAST({0} AS NUMERIC)) AS INT64)"
)
_as_decimal = FunctionTemplate(
    "as_decimal",
    DECIMAL,
    "IF(abs({0}) < 1e18, CAST({0} AS DECIMAL(38,9)), NULL)",
    "IF(ABS({0}) < 1e18, CAST({0} AS NUMERIC), NULL)",
)
as_float = FunctionTemplate("as_float", FLOAT, "CAST(CAST({0} AS VARCHAR) AS DOUBLE)", "CAST({0} AS FLOAT64)")
"""Convert a decimal to the nearest float. DuckDB's direct cast can be wrong in the last bit."""
array_concat_agg = FunctionTemplate("concat_lists", None, "flatten(list({0}))", "ARRAY_CONCAT_AGG({0})")
"""Concatenate a group's arrays, in an unspecified order."""

_SELECTED_VALUE_NAME = "the argument of first() or last()"


def any_true(condition: Any) -> Expression:
    """Test whether `condition` is true on any row of a group.

    Args:
        condition: A boolean expression.

    Returns:
        A boolean aggregate that is never NULL.
    """
    return _any_true(condition)


def count_where(condition: Any) -> Expression:
    """Count the rows of a group on which `condition` is true.

    Args:
        condition: A boolean expression.

    Returns:
        An integer aggregate that is 0 if no row matches.
    """
    return sa.func.count(when(condition, 1))


def sum_integers(number: Any) -> Expression:
    """Sum the integers of a group.

    Args:
        number: An integer expression.

    Returns:
        An integer aggregate. If the sum overflows 64 bits it is NULL, and the query does not fail.
    """
    return _sum_integers(number)


def as_decimal(amount: Any) -> Expression:
    """Convert `amount` to a decimal, whose sum is exact in any order of rows.

    Args:
        amount: A numeric expression.

    Returns:
        A decimal with 9 decimal places, or NULL if `amount` is not finite or its magnitude is 1e18 or more.
    """
    return _as_decimal(amount)


def sum_amounts(amount: Any) -> Expression:
    """Sum the amounts of a group as decimals, so that the result does not depend on the order of rows.

    Args:
        amount: A numeric expression. Values for which `as_decimal` returns NULL are ignored.

    Returns:
        A float aggregate, which is NULL for a group with no amount.

    Examples:
        >>> import duckdb
        >>> from ga4sdk.functions import select
        >>> def query(context):
        ...     orders = sa.union_all(select({"amount": 0.1}), select({"amount": 0.2})).subquery()
        ...     return select({"total": ga4.sum_amounts(orders.c.amount)})
        >>> duckdb.sql(ga4.Model(name="example", query=query, incremental=ga4.Full()).sql("duckdb")).fetchall()
        [(0.3,)]
    """
    return as_float(sa.func.sum(as_decimal(amount)))


def distinct_values(expression: Expression) -> Expression:
    """Aggregate the distinct non-NULL values of `expression` into an array, in an unspecified order."""
    return TemplateExpression(
        "distinct_values",
        Array(require_type(expression, "the argument of a distinct count")),
        expression,
        # DuckDB's cost grows faster than quadratically with the number of DISTINCT aggregates in one SELECT.
        duckdb="list_distinct(list({0}))",
        bigquery="ARRAY_AGG(DISTINCT {0} IGNORE NULLS)",
    )


def ordered_array_agg(expression: Expression, order_by: Expression) -> Expression:
    """Aggregate the values of `expression` into an array, sorted by `order_by`."""
    return TemplateExpression(
        "ordered_list",
        Array(expression.type),
        expression,
        order_by,
        duckdb="list({0} ORDER BY {1})",
        bigquery="ARRAY_AGG({0} ORDER BY {1})",
    )


class _OrderedValue(DialectExpression):
    """A group's first or last non-NULL value. `kind` is "first" or "last"; the later arguments are the sort keys."""

    inherit_cache = False

    @property
    def _duckdb_function(self) -> str:
        return "arg_min" if self.kind == "first" else "arg_max"

    def render_duckdb(self, *arguments: str) -> str:
        value, *sort_keys = arguments
        sort_order = ", ".join(f"{key}, 'ASC NULLS FIRST'" for key in sort_keys)
        return f"{self._duckdb_function}({value}, create_sort_key({sort_order}))"

    def render_bigquery(self, *arguments: str) -> str:
        value, *sort_keys = arguments
        sort_order = ", ".join(key if self.kind == "first" else f"{key} DESC" for key in sort_keys)
        return f"ARRAY_AGG({value} IGNORE NULLS ORDER BY {sort_order} LIMIT 1)[SAFE_OFFSET(0)]"


def first(given: Any, order_by: Sequence[Any]) -> Expression:
    """Select the first non-NULL value of a group.

    Args:
        given: The expression whose value to select.
        order_by: Ascending sort keys, which must be unique together within a group. NULL sorts first.

    Returns:
        An aggregate with the type of `given`.

    Raises:
        DefinitionError: If the type of `given` cannot be inferred.
    """
    return _OrderedValue("first", require_type(to_expression(given), _SELECTED_VALUE_NAME), given, *order_by)


def last(given: Any, order_by: Sequence[Any]) -> Expression:
    """Select the last non-NULL value of a group.

    Args:
        given: The expression whose value to select.
        order_by: Ascending sort keys, which must be unique together within a group. NULL sorts first.

    Returns:
        An aggregate with the type of `given`.

    Raises:
        DefinitionError: If the type of `given` cannot be inferred.
    """
    return _OrderedValue("last", require_type(to_expression(given), _SELECTED_VALUE_NAME), given, *order_by)


class _OrderedValueByIntegers(_OrderedValue):
    inherit_cache = False

    def render_duckdb(self, *arguments: str) -> str:
        value, major_key, minor_key = arguments
        return f"{self._duckdb_function}({value}, {major_key} * {2**64} + {minor_key})"


def select_by_integer_pair(
    expression: Expression, major_key: Expression, minor_key: Expression, *, last: bool
) -> Expression:
    """Select the `first` or `last` value of `expression`, sorted by two non-NULL integers.

    DuckDB compares the pair as one 128-bit integer, at half the cost of a general sort key.
    """
    type_ = require_type(expression, _SELECTED_VALUE_NAME)
    return _OrderedValueByIntegers("last" if last else "first", type_, expression, major_key, minor_key)


def last_before(given: Expression, partition_by: Sequence[Any], order_by: Sequence[Any]) -> Expression:
    """Select the last non-NULL value in the rows that precede the current row.

    Args:
        given: The expression whose value to select.
        partition_by: The window's partition keys.
        order_by: The window's sort keys. Sort descending to get the next value in the following rows.

    Returns:
        A window function with the type of `given`, which is NULL if no preceding row has a value.
    """
    template = "LAST_VALUE({0} IGNORE NULLS)"
    function = TemplateExpression("last_value", given.type, given, duckdb=template, bigquery=template)
    return sa.over(function, partition_by=list(partition_by), order_by=list(order_by), rows=(None, -1))  # type: ignore[arg-type]
