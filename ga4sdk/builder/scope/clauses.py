"""Reads the clauses of a SELECT through SQLAlchemy's public API."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import sqlalchemy as sa
from sqlalchemy.sql import operators
from sqlalchemy.sql.expression import ClauseList

from ga4sdk.builder.scope.lineage import AGGREGATE_FUNCTIONS, decompose_expression, get_integer, unwrap_expression
from ga4sdk.sql.constructs import DialectExpression, RawSql

_CHECKED_TYPES = (sa.Over, sa.ScalarSelect, sa.SelectBase, sa.TextClause, RawSql)
_STRINGS_AND_COMMENTS = re.compile(r"'(?:[^'\\]|\\.)*'|--[^\n]*|/\*.*?\*/", re.DOTALL)
_NON_TABLE_FROM = re.compile(
    r"\bdistinct\s+from\b|\b(?:extract|trim|substring|overlay)\s*\([^()]*?\bfrom\b", re.IGNORECASE
)
_TABLE_REFERENCE = re.compile(r"\b(?:from|join)\s+(?!lateral\b)([a-z_`\"][\w.`\"-]*+)(?!\s*\()", re.IGNORECASE)
_CTE_NAME = re.compile(r"(\w+)\s*(?:\([\w\s,]*\)\s*)?\bas\s*\(", re.IGNORECASE)


@attrs.define
class Clauses:
    """The parts of a SELECT. `conditions` holds those of WHERE, ON and HAVING, and any clause given as text."""

    sources: dict[int, sa.FromClause] = attrs.field(factory=dict)
    conditions: list[Any] = attrs.field(factory=list)
    group_by: list[Any] = attrs.field(factory=list)
    has_limit: bool = False


class SyntaxCache:
    """Memoises what depends only on a query's syntax. It keeps each element alive, so that its id stays unique."""

    def __init__(self) -> None:
        self._clauses: dict[int, tuple[Any, Clauses]] = {}
        self._needs_check: dict[int, tuple[Any, bool]] = {}

    def get_clauses(self, select: sa.Select[Any]) -> Clauses:
        if id(select) not in self._clauses:
            self._clauses[id(select)] = select, read_clauses(select)
        return self._clauses[id(select)][1]

    def needs_check(self, expression: Any) -> bool:
        """Return whether `expression` contains a window, an aggregate, a subquery or SQL text."""
        inner = unwrap_expression(expression)
        if isinstance(inner, sa.ColumnClause):
            return inner.is_literal and not inner.name.isidentifier()
        if isinstance(inner, sa.BindParameter):
            return False
        if isinstance(inner, _CHECKED_TYPES):
            return True
        if id(inner) not in self._needs_check:
            kind, operands = decompose_expression(inner)
            self._needs_check[id(inner)] = inner, kind in AGGREGATE_FUNCTIONS or any(map(self.needs_check, operands))
        return self._needs_check[id(inner)][1]


def read_clauses(select: sa.Select[Any]) -> Clauses:
    """Split `select` into its clauses.

    SQLAlchemy has no accessor for GROUP BY or LIMIT, so they are the children that a copy without them lacks.
    `get_final_froms` is avoided because it compiles the whole statement, which is quadratic over nested queries.
    """
    unordered = select.order_by(None)
    plain = remove_limit(unordered).group_by(None)
    children = list(plain.get_children())
    clauses = Clauses()
    if removed := _subtract_elements(unordered.get_children(), children):
        keys = _subtract_elements(remove_limit(unordered).get_children(), children)
        clauses.has_limit = len(removed) > len(keys)
        # GROUP BY wraps a function call in a list.
        clauses.group_by = [part for key in keys for part in (key.clauses if isinstance(key, ClauseList) else [key])]
    _classify_elements(_subtract_elements(children, select.selected_columns), clauses)
    return clauses


def remove_limit[Q: sa.GenerativeSelect](query: Q) -> Q:
    return query.limit(None).offset(None)


def has_limit(query: sa.GenerativeSelect) -> bool:
    return bool(_subtract_elements(query.get_children(), remove_limit(query).get_children()))


def split_conjunction(condition: Any) -> Iterator[Any]:
    """Yield the conditions that must all be true for `condition` to be true."""
    match unwrap_expression(condition):
        case (
            sa.BooleanClauseList(operator=operators.and_, clauses=parts)
            | DialectExpression(kind="is_true", arguments=parts)
        ):
            for part in parts:
                yield from split_conjunction(part)
        case other:
            yield other


def get_date_range(condition: Any) -> tuple[Any, Any, int, int] | None:
    """Return `start, end, low, high` if `condition` limits `days_between(start, end)` to a range of literals."""
    if not isinstance(condition, sa.BinaryExpression):
        return None
    match unwrap_expression(condition.left), condition.operator:
        case DialectExpression(kind="days_between", arguments=[start, end]), operators.between_op:
            low, high = map(get_integer, unwrap_expression(condition.right).clauses)
        case DialectExpression(kind="days_between", arguments=[start, end]), operators.eq:
            low = high = get_integer(condition.right)
        case _:
            return None
    return None if low is None or high is None else (start, end, low, high)


def find_table_names(text: str) -> list[str]:
    """Return the names that follow FROM or JOIN in SQL `text`, except its own CTEs and table functions."""
    code = _NON_TABLE_FROM.sub(" ", _STRINGS_AND_COMMENTS.sub("''", text))
    cte_names = {name.lower() for name in _CTE_NAME.findall(code)}
    names = (re.sub(r"[`\"]", "", name) for name in _TABLE_REFERENCE.findall(code))
    return [name for name in names if name.lower() not in cte_names]


def _subtract_elements(elements: Iterable[Any], removed: Iterable[Any]) -> list[Any]:
    counts = Counter(map(id, removed))
    remaining = []
    for element in elements:
        if counts.get(id(element)):
            counts[id(element)] -= 1
        else:
            remaining.append(element)
    return remaining


def _classify_elements(elements: Iterable[Any], clauses: Clauses) -> None:
    for element in elements:
        if isinstance(element, sa.Join):
            _classify_elements((element.left, element.right, element.onclause), clauses)
        elif isinstance(element, sa.ColumnElement | sa.TextClause):
            clauses.conditions.append(element)
        elif isinstance(element, sa.FromGrouping) or not isinstance(element, sa.FromClause):
            _classify_elements(element.get_children(), clauses)
        else:
            clauses.sources[id(element)] = element
