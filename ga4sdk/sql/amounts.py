"""Monetary amounts: currency-aware aggregates, and the exact allocation of an amount to the rows of a group."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.sql.aggregates import any_true, as_decimal, as_float, sum_amounts
from ga4sdk.sql.constructs import FunctionTemplate
from ga4sdk.sql.functions import coalesce, is_true, null_if_not_finite, try_cast, when
from ga4sdk.sql.relations import Rows, extend, select
from ga4sdk.sql.types import DECIMAL, FLOAT, INTEGER, Expression

_WEIGHT_SCALE = 1e12
"""The integer to which a group's largest weight is scaled. A sum of integers is the same in any order."""

# The prefixes of `split`'s intermediate columns. They are hashed into stored fingerprints.
_WEIGHT_PREFIX = "_of_"
_INCLUSIVE_SHARE_PREFIX = "_upto_"
_EXCLUSIVE_SHARE_PREFIX = "_before_"

_round_to_nine_decimals = FunctionTemplate(
    "in_billionths",
    DECIMAL,
    "CAST(TRY_CAST(floor({0} * 1e9 + 0.5) AS BIGINT) * 0.000000001 AS DECIMAL(38,9))",
    "(SAFE_CAST(FLOOR({0} * 1e9 + 0.5) AS INT64) * NUMERIC '0.000000001')",
)
_floor_to_decimal = FunctionTemplate(
    "in_ones",
    DECIMAL,
    "CAST(TRY_CAST(floor({0}) AS BIGINT) AS DECIMAL(38,9))",
    "CAST(SAFE_CAST(FLOOR({0}) AS INT64) AS NUMERIC)",
)


def sum_in_one_currency(amount: Expression, currency: Expression) -> Expression:
    """Sum the amounts of a group, unless they are in different currencies.

    Args:
        amount: A numeric expression. NULL represents an amount that already mixes currencies.
        currency: The currency code of `amount`. NULL is compatible with any currency.

    Returns:
        A float aggregate, which is NULL if the group has a NULL `amount` or more than one `currency`.
    """
    return when(~_has_mixed_currencies(amount, currency), sum_amounts(amount))


def one_currency(amount: Expression, currency: Expression) -> Expression:
    """Select the currency of `sum_in_one_currency(amount, currency)`.

    Args:
        amount: A numeric expression. NULL represents an amount that already mixes currencies.
        currency: The currency code of `amount`. NULL is compatible with any currency.

    Returns:
        A string aggregate, which is NULL if the group has a NULL `amount` or more than one `currency`.
    """
    return when(~_has_mixed_currencies(amount, currency), sa.func.min(currency))


def currencies_differ(left: Expression, right: Expression) -> Expression:
    """Test whether two currency codes differ. The result is false, not NULL, if either is NULL."""
    return is_true(left != right)


def _has_mixed_currencies(amount: Expression, currency: Expression) -> Expression:
    return sa.or_(any_true(amount.is_(None)), currencies_differ(sa.func.min(currency), sa.func.max(currency)))


def split(
    rows: Rows, weights: Mapping[str, Any], amounts: Mapping[str, Any], *, within: Sequence[str], order_by: str
) -> Rows:
    """Allocate each group's amounts to its rows in proportion to `weights`, so that the parts sum to the total exactly.

    Cumulative totals are rounded instead of the parts, so the rounding remainder is allocated deterministically.

    Args:
        rows: The rows to allocate the amounts to.
        weights: Numeric expressions over `rows` by name, on any scale. A NULL, negative or non-finite weight counts
            as 0. A group whose weights are all 0 is allocated evenly.
        amounts: The amounts by name. Each is the name of a column that is constant within a group, or a number.
        within: The names of the columns that identify a group.
        order_by: The name of a column that is unique within a group.

    Returns:
        `rows` with a float column `<amount>_<weight>` for each pair of an amount and a weight.

    Examples:
        >>> import duckdb
        >>> from ga4sdk.functions import select, split
        >>> def query(context):
        ...     items = sa.union_all(*(select({"cart": 1, "quantity": n}) for n in (1, 3))).subquery()
        ...     weights = {"by_quantity": items.c.quantity}
        ...     parts = split(items, weights, {"shipping": 10}, within=["cart"], order_by="quantity")
        ...     return select({"smallest": sa.func.min(parts.c.shipping_by_quantity)})
        >>> duckdb.sql(ga4.Model(name="example", query=query, incremental=ga4.Full()).sql("duckdb")).fetchall()
        [(2.5,)]
    """
    columns = _add_cumulative_shares(rows, weights, within, order_by).c
    allocations = {}
    for weight_name in weights:
        for amount_name, amount in amounts.items():
            total = columns[amount] if isinstance(amount, str) else sa.literal(float(amount))
            inclusive_amount = _multiply_and_round(total, columns[_INCLUSIVE_SHARE_PREFIX + weight_name])
            exclusive_amount = _multiply_and_round(total, columns[_EXCLUSIVE_SHARE_PREFIX + weight_name])
            allocation = sa.type_coerce(inclusive_amount - exclusive_amount, DECIMAL)
            allocations[f"{amount_name}_{weight_name}"] = as_float(allocation)
    return select({name: columns[name] for name in rows.c.keys()} | allocations).subquery()  # noqa: SIM118


def _add_cumulative_shares(rows: Rows, weights: Mapping[str, Any], group_key: Sequence[str], order_by: str) -> Rows:
    """Add each weight's cumulative share of its group's total, both including and excluding the current row."""

    def window_by_group(aggregate: Any, **frame: Any) -> Expression:
        return aggregate.over(partition_by=[rows.c[name] for name in group_key], **frame)  # type: ignore[no-any-return]

    clamped_weights = {_WEIGHT_PREFIX + name: _clamp_weight(weight) for name, weight in weights.items()}
    rows = extend(rows, clamped_weights)
    scaled_weights = {
        name: _scale_weight(rows.c[name], window_by_group(sa.func.max(rows.c[name]))) for name in clamped_weights
    }
    rows = extend(rows, scaled_weights)
    shares = {}
    for name in weights:
        weight = rows.c[_WEIGHT_PREFIX + name]
        total_weight = sa.cast(window_by_group(sa.func.sum(weight)), FLOAT)
        cumulative_weight = window_by_group(sa.func.sum(weight), order_by=rows.c[order_by], rows=(None, 0))
        shares[_INCLUSIVE_SHARE_PREFIX + name] = sa.cast(cumulative_weight, FLOAT) / total_weight
        shares[_EXCLUSIVE_SHARE_PREFIX + name] = sa.cast(cumulative_weight - weight, FLOAT) / total_weight
    return extend(rows, shares)


def _clamp_weight(weight: Any) -> Expression:
    """Convert `weight` to a float, with 0 for a NULL, negative or non-finite value."""
    return sa.func.greatest(coalesce(null_if_not_finite(sa.cast(weight, FLOAT)), 0.0), 0.0, type_=FLOAT)


def _scale_weight(weight: Expression, max_weight: Expression) -> Expression:
    """Scale `weight` to an integer from 0 to `_WEIGHT_SCALE`, or return 1 if `max_weight` is 0."""
    scaled_weight = weight / sa.func.nullif(max_weight, 0, type_=FLOAT) * _WEIGHT_SCALE
    return coalesce(try_cast(sa.func.floor(scaled_weight + 0.5), INTEGER), 1)


def _multiply_and_round(total: Expression, share: Expression) -> Expression:
    """Return `total * share` as a decimal. It passes through an integer: the engines cast large floats differently."""
    exact_total, product = as_decimal(total), total * share
    return sa.case(
        (sa.or_(share == 1, exact_total.is_(None)), exact_total),
        else_=coalesce(_round_to_nine_decimals(product), _floor_to_decimal(product)),
    )
