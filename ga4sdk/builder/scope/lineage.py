"""Column lineage: which input columns an expression derives from, and what equal values of it imply."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import sqlalchemy as sa
from sqlalchemy.sql import operators, visitors

from ga4sdk.sql.constructs import DialectExpression, NamedExpression, RawSql, to_expression

type Facts = frozenset[Hashable]

ANY_PARTITION = "any partition"
"""The fact of a row identifier: rows with equal values are in the same partition, however it is defined."""
NO_WINDOW = (0, 0)
AGGREGATE_FUNCTIONS = {
    *("count", "sum", "avg", "min", "max", "any_value", "array_agg", "string_agg", "aggregate_strings", "list"),
    *("countif", "count_if", "bool_or", "bool_and", "logical_or", "logical_and", "bit_and", "bit_or", "bit_xor"),
    *("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp", "corr", "covar_pop", "covar_samp"),
    *("median", "mode", "quantile_cont", "quantile_disc", "percentile_cont", "percentile_disc", "approx_quantiles"),
    *("approx_count_distinct", "arg_min", "arg_max", "min_by", "max_by", "array_concat_agg", "first", "last"),
    *("any_true", "sum_integers", "concat_lists", "distinct_values", "ordered_list"),
}

_SELECTING_FUNCTIONS = {
    *("coalesce", "ifnull", "case", "greatest", "least", "min", "max", "any_value", "first", "last"),
    *("first_value", "last_value", "arg_min", "arg_max", "min_by", "max_by", "nullif", "if"),
}
_INJECTIVE_FUNCTIONS = {"try_cast", "hash_id", "struct", "field", "concat", "tuple", "micros"}
_WRAPPER_TYPES = (sa.Label, sa.Grouping, sa.TypeCoerce, DialectExpression)
_TEXT_TYPES = (RawSql, sa.TextClause)


class Lineage(NamedTuple):
    """The facts that the analysis derives for one expression.

    Attributes:
        term: A number that structurally equal expressions share.
        facts: The terms and partition components that are equal wherever the expression is equal.
        sources: The ids of the FROM elements that it reads in the current SELECT.
        window: For a date, the days back and ahead with which its input is read.
        shift: The number of days added to a date.
        is_constant: It reads no column.
        is_opaque: It contains SQL text, so nothing can be derived.
        is_temporal: It derives from a date or a timestamp.
        is_external: It may take its value from an input that is read in full.
        is_identifier: It derives from a column whose values each occur on one date.
        unbounded: The operation, if any, that makes it depend on all rows that a run happens to read.
    """

    term: int
    facts: Facts = frozenset()
    sources: frozenset[int] = frozenset()
    window: tuple[int, int] | None = None
    shift: int = 0
    is_constant: bool = False
    is_opaque: bool = False
    is_temporal: bool = False
    is_external: bool = False
    is_identifier: bool = False
    unbounded: Violation | None = None


@attrs.frozen
class Violation:
    """An operation that exceeds the scope, with the `columns` that it matches rows by, or the `window` it needs."""

    operation: str
    columns: tuple[str, ...] = ()
    window: tuple[int, int] | None = None


def _memoize_trace(trace: Callable[[int], Lineage]) -> Callable[[int], Lineage]:
    return functools.cache(trace)


@attrs.frozen
class Relation:
    """The rows of a query. `has_window` is set if it has rows of dates that are not being written.

    `trace_column` returns the lineage of the column at an index. It is lazy, as most columns are only passed through.
    """

    column_count: int
    trace_column: Callable[[int], Lineage] = attrs.field(converter=_memoize_trace)
    is_partitioned: bool = False
    has_window: bool = False

    def trace_all_columns(self) -> list[Lineage]:
        return list(map(self.trace_column, range(self.column_count)))


class TermTable:
    """Numbers expressions by structure, so that comparing two of them takes constant time."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Hashable, tuple[int, ...]], int] = {}
        self._terms: list[tuple[Hashable, tuple[int, ...]]] = []

    def intern_term(self, kind: Hashable, arguments: tuple[int, ...] = ()) -> int:
        number = self._numbers.setdefault((kind, arguments), len(self._terms))
        if number == len(self._terms):
            self._terms.append((kind, arguments))
        return number

    def intern_column(self, name: str) -> int:
        return self.intern_term(("column", name))

    def create_unique(self) -> int:
        return self.intern_term(("unique", len(self._terms)))

    def get_column_name(self, term: int) -> str | None:
        kind, _ = self._terms[term]
        return kind[1] if isinstance(kind, tuple) and kind[0] == "column" else None

    def is_determined(self, term: int, facts: Facts) -> bool:
        """Return whether rows that agree on `facts` agree on `term`, ignoring a key's fallback for NULL."""
        kind, arguments = self._terms[term]
        if term in facts or (isinstance(kind, tuple) and kind[0] == "constant"):
            return True
        if kind == "coalesce" or (kind == "case" and self._terms[arguments[0]][0] is operators.is_):
            return self.is_determined(arguments[0], facts)
        return bool(arguments) and all(self.is_determined(argument, facts) for argument in arguments)

    def derive_lineage(self, kind: Hashable, expression: Any, arguments: Sequence[Lineage]) -> Lineage:
        """Return the lineage of `expression`, which applies the operation `kind` to `arguments`."""
        term = self.intern_term(kind, tuple(argument.term for argument in arguments))
        variables = [argument for argument in arguments if not argument.is_constant]
        is_text = isinstance(expression, _TEXT_TYPES)
        if not variables:
            return Lineage(term, frozenset({term}), is_constant=bool(arguments) and not is_text, is_opaque=is_text)
        result = merge_alternatives(term, _get_alternatives(kind, expression, arguments))
        if _is_injective(kind, expression):
            facts = frozenset().union(*(argument.facts for argument in variables))
            result = (variables[0] if len(variables) == 1 else result)._replace(term=term, facts=facts)
        elif len(variables) == 1 and (shift := _get_shift(kind, expression)) is not None:
            result = variables[0]._replace(term=term, shift=variables[0].shift + shift)
        return Lineage(
            term,
            result.facts | {term},
            frozenset().union(*(argument.sources for argument in variables)),
            result.window,
            result.shift,
            is_opaque=is_text or any(argument.is_opaque for argument in variables),
            is_temporal=any(argument.is_temporal for argument in variables),
            is_external=any(argument.is_external for argument in variables),
            is_identifier=result.is_identifier,
            unbounded=next((argument.unbounded for argument in variables if argument.unbounded), None),
        )


def merge_alternatives(term: int, alternatives: Iterable[Lineage]) -> Lineage:
    """Return what holds for a value that is one of `alternatives`, as in COALESCE or a column of a UNION."""
    variables = [alternative for alternative in alternatives if not alternative.is_constant]
    if not variables:
        return Lineage(term)
    windows = {variable.window for variable in variables}
    return Lineage(
        term,
        frozenset.intersection(*(variable.facts for variable in variables)),
        window=windows.pop() if len(windows) == 1 else None,
        shift=max((variable.shift for variable in variables), key=abs),
        is_opaque=any(variable.is_opaque for variable in variables),
        is_temporal=any(variable.is_temporal for variable in variables),
        is_external=any(variable.is_external for variable in variables),
        is_identifier=all(variable.is_identifier for variable in variables),
        unbounded=next((variable.unbounded for variable in variables if variable.unbounded), None),
    )


def unwrap_expression(expression: Any) -> Any:
    """Return `expression` without the labels, parentheses and type annotations around it."""
    while isinstance(expression, _WRAPPER_TYPES):
        if isinstance(expression, DialectExpression):
            if expression.kind:
                break
            expression = expression.arguments[0]
        else:
            expression = expression.clause if isinstance(expression, sa.TypeCoerce) else expression.element
    return expression


def decompose_expression(expression: Any) -> tuple[Hashable, Sequence[Any]]:
    """Return the operation and the operands of `expression`."""
    match expression:
        case NamedExpression():
            return expression.kind, expression.fingerprint_operands
        case DialectExpression():
            return expression.kind, expression.arguments
        case sa.Function():
            return expression.name.lower(), list(expression.clauses)
        case sa.BinaryExpression():
            is_concat = expression.operator is operators.concat_op
            return "concat" if is_concat else expression.operator, (expression.left, expression.right)
        case sa.Cast():
            return "cast", (expression.clause,)
        case sa.Case():
            default = () if expression.else_ is None else (expression.else_,)
            return "case", (*(part for branch in expression.whens for part in branch), *default)
        case sa.Tuple():
            return "tuple", list(expression.clauses)
    operator = getattr(expression, "operator", None)
    kind: Hashable = "concat" if operator is operators.concat_op else (type(expression).__name__, operator)
    return kind, list(expression.get_children())


def get_integer(expression: Any) -> int | None:
    """Return the value of an integer literal, or None for any other expression."""
    literal = unwrap_expression(expression)
    return literal.value if isinstance(literal, sa.BindParameter) and isinstance(literal.value, int) else None


def may_read_other_rows(expression: Any) -> bool:
    """Return whether `expression` contains a window function, a subquery or raw SQL."""
    return any(
        isinstance(part, sa.Over | sa.SelectBase | RawSql) for part in visitors.iterate(to_expression(expression))
    )


def _get_alternatives(kind: Hashable, expression: Any, arguments: Sequence[Lineage]) -> Sequence[Lineage]:
    """Return the operands, one of which is the operation's result."""
    if kind == "grouping_sets":  # Each output row is grouped by one of the sets.
        return arguments
    if kind not in _SELECTING_FUNCTIONS:
        return ()
    if kind == "case":
        return [*arguments[1::2], *(arguments[-1:] if expression.else_ is not None else ())]
    if kind == "if":
        return arguments[1:]
    return arguments if kind in ("coalesce", "ifnull", "greatest", "least") else arguments[:1]


def _is_injective(kind: Hashable, expression: Any) -> bool:
    """Return whether equal results imply equal operands. A field of a struct is taken to stand for the struct."""
    if isinstance(expression, sa.Cast):
        return not (isinstance(expression.clause.type, sa.DateTime) and isinstance(expression.type, sa.Date))
    return isinstance(kind, str) and kind.partition(":")[0].partition("[")[0] in _INJECTIVE_FUNCTIONS


def _get_shift(kind: Hashable, expression: Any) -> int | None:
    if kind == "add_days":
        return get_integer(expression.arguments[1]) if isinstance(expression, DialectExpression) else None
    if kind in (operators.add, operators.sub) and isinstance(expression.left.type, sa.Date):
        day_count = get_integer(expression.right)
        return day_count if day_count is None or kind is operators.add else -day_count
    return None
