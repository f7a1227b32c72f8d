"""Translates aggregates with FILTER or ORDER BY, and validates window functions."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from ga4sdk.sql.constructs import EngineName
from ga4sdk.sql.functions import when
from ga4sdk.sql.translation.base import Correction, Translation, is_verbatim, raise_unsupported
from ga4sdk.sql.types import Expression

_SORT_MODIFIERS = (operators.asc_op, operators.desc_op, operators.nulls_first_op, operators.nulls_last_op)


def translate_aggregate(node: Any, engine: EngineName) -> Expression | None:
    """Translate an aggregate that has `.filter()`, `.aggregate_order_by()`, or both in either order.

    NULL sorts as the smallest value. A filtered `array_agg` has no NULL elements: BigQuery has no FILTER clause, so
    the rows that fail the condition become NULL and are then ignored.
    """
    function, condition, sort_keys = _split_aggregate(node)
    if not isinstance(function, sa.Function) or is_verbatim(*function.clauses, *sort_keys):
        return None
    name = ".".join([*function.packagenames, function.name.lower().replace("aggregate_strings", "string_agg")])
    arguments = list(function.clauses)
    is_distinct = bool(arguments) and getattr(arguments[0], "operator", None) is operators.distinct_op
    if is_distinct:
        arguments[0] = arguments[0].element
    if isinstance(condition, sa.TextClause):
        condition = sa.type_coerce(condition, sa.Boolean)
    ignores_nulls = name == "array_agg" and condition is not None
    keys = list(map(_split_sort_key, sort_keys))
    if engine == "duckdb" and not keys and not ignores_nulls:
        return None
    if engine == "bigquery" and condition is not None:
        is_star = not arguments or getattr(arguments[0], "name", None) == "*"
        arguments[:1] = [when(condition, 1 if is_star else arguments[0])]
        if name in ("min_by", "max_by"):
            arguments[1] = when(condition, arguments[1])
        if is_distinct:  # With DISTINCT, the sort key must be the argument.
            keys = [(arguments[0], *direction) for _, *direction in keys]  # type: ignore[misc]
        if not keys and not ignores_nulls:
            return sa.Function(name, arguments[0].distinct() if is_distinct else arguments[0], *arguments[1:])

    operands: list[Any] = []

    def add_operand(operand: Any) -> str:
        operands.append(operand)
        return f"{{{len(operands) - 1}}}"

    template = ", ".join(map(add_operand, arguments))
    if is_distinct:
        template = f"DISTINCT {template}"
    if engine == "bigquery" and ignores_nulls:
        template += " IGNORE NULLS"
    if keys:
        template += " ORDER BY " + ", ".join(_format_sort_key(engine, add_operand(key), *rest) for key, *rest in keys)
    template = f"{name}({template})"
    if engine == "bigquery":
        return Translation(template, node.type, *operands)
    if condition is not None:
        null_filter = " AND {0} IS NOT NULL" if ignores_nulls else ""
        template += f" FILTER (WHERE {add_operand(condition)}{null_filter})"
    return Correction(template, node.type, *operands)


def _split_aggregate(node: Any) -> tuple[Any, Any, list[Any]]:
    """Return the function call, its filter condition or None, and its sort keys."""
    conditions, sort_keys = [], []
    while isinstance(node, sa.FunctionFilter | sa.AggregateOrderBy | sa.Grouping):
        if isinstance(node, sa.FunctionFilter) and node.criterion is not None:
            conditions.append(node.criterion)
        if isinstance(node, sa.AggregateOrderBy):
            sort_keys += node.order_by.clauses
        node = node.func if isinstance(node, sa.FunctionFilter) else node.element
    return node, sa.and_(*conditions) if conditions else None, sort_keys


def _split_sort_key(key: Any) -> tuple[Any, bool, bool]:
    """Return the expression, whether it sorts descending, and whether NULLs come first."""
    modifiers = []
    while key.__visit_name__ == "label_reference" or getattr(key, "modifier", None) in _SORT_MODIFIERS:
        modifiers.append(getattr(key, "modifier", None))
        key = key.element
    if key.__visit_name__ == "textual_label_reference":
        key = sa.column(key.element)
    is_descending = operators.desc_op in modifiers
    is_default_first = not is_descending and operators.nulls_last_op not in modifiers
    return key, is_descending, is_default_first or operators.nulls_first_op in modifiers


def _format_sort_key(engine: EngineName, key: str, is_descending: bool, has_nulls_first: bool) -> str:
    direction = " DESC" if is_descending else ""
    if engine == "duckdb":
        return f"{key}{direction} NULLS {'FIRST' if has_nulls_first else 'LAST'}"
    # In an aggregate, BigQuery accepts only the default position of NULLs.
    return f"{key}{direction}" if is_descending != has_nulls_first else f"{key} IS NULL{direction}, {key}{direction}"


def validate_window(window: sa.Over[Any], engine: EngineName) -> None:
    """Raise DefinitionError if `window` uses a feature that `engine` does not support."""
    if engine != "bigquery":
        return
    if window.groups is not None or window.exclude is not None:
        raise_unsupported("A window with groups= or exclude=", engine, "rows=, range_=")
    function, condition, sort_keys = _split_aggregate(window.element)
    if sort_keys:
        raise_unsupported("aggregate_order_by() in a window", engine, "over(order_by=..., rows=(None, None))")
    if condition is not None and getattr(function, "name", "").lower() == "array_agg":
        raise_unsupported("array_agg().filter() in a window", engine, "a grouped subquery")
