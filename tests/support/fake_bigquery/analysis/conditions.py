"""Pruning conditions: the parts of a filter that compare one column with constants."""

import operator
from dataclasses import dataclass, replace

from tests.support.fake_bigquery.analysis.constants import parse_constant

_COMPARISONS = {
    "$equal": operator.eq,
    "$not_equal": operator.ne,
    "$less": operator.lt,
    "$less_or_equal": operator.le,
    "$greater": operator.gt,
    "$greater_or_equal": operator.ge,
    "$between": lambda value, low, high: low <= value <= high,
    "$in_array": lambda value, values: value in values,
    "starts_with": str.startswith,
}
_PREDICATES = {*_COMPARISONS, "$in", "$is_null"}
_COLUMN = object()


@dataclass(frozen=True)
class Condition:
    """A condition on one column. `is_exact` is true if it is equivalent to the filter, not only implied by it."""

    function: str
    operands: tuple
    is_exact: bool = True

    def replace_literals(self, new_by_old):
        parts = (operand if operand is _COLUMN else operand.replace_literals(new_by_old) for operand in self.operands)
        return replace(self, operands=tuple(parts))

    def evaluate(self, value, evaluate_constant):
        """Evaluate the condition for the column value `value`, with SQL's three-valued logic (None is NULL)."""
        if self.function in ("$and", "$or", "$not"):
            return _apply_logical_operator(
                self.function, [part.evaluate(value, evaluate_constant) for part in self.operands]
            )
        arguments = [value if operand is _COLUMN else operand.get_value(evaluate_constant) for operand in self.operands]
        if self.function == "$is_null":
            return value is None
        if self.function == "$in":
            return _apply_logical_operator(
                "$or", [_compare("$equal", [arguments[0], operand]) for operand in arguments[1:]]
            )
        return _compare(self.function, arguments)


def _compare(function, arguments):
    return None if None in arguments else _COMPARISONS[function](*arguments)


def _apply_logical_operator(function, values):
    if function == "$not":
        return None if values[0] is None else not values[0]
    dominant_value = function == "$or"
    if dominant_value in values:
        return dominant_value
    return None if None in values else not dominant_value


def extract_condition(filters, column_id, source):
    """Return the pruning condition that all of `filters` imply for column `column_id`, or None if there is none."""
    parts = [
        _parse_condition(expression, column_id, source)
        for expression in filters
        if get_literal_bool(expression) is not True
    ]
    conditions = tuple(filter(None, parts))
    return Condition("$and", conditions, all(part and part.is_exact for part in parts)) if conditions else None


def get_literal_bool(expression):
    return expression.value.value.bool_value if expression.kind == "Literal" else None


def _parse_condition(expression, column_id, source):
    function, arguments = expression.function_name, expression.argument_list
    if function == "$and":
        return extract_condition(arguments, column_id, source)
    if function in ("$or", "$not"):
        parts = tuple(_parse_condition(operand, column_id, source) for operand in arguments)
        is_exact = all(part and part.is_exact for part in parts)
        return Condition(function, parts, is_exact) if is_exact or (function == "$or" and all(parts)) else None
    if function in _PREDICATES and any(_is_column(operand, column_id) for operand in arguments):
        operands = tuple(
            _COLUMN if _is_column(operand, column_id) else parse_constant(operand, source) for operand in arguments
        )
        return Condition(function, operands) if all(operands) else None
    return None


def _is_column(expression, column_id):
    return expression.kind == "ColumnRef" and expression.column.column_id == column_id
