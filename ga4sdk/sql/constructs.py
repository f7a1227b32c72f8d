"""The base classes of the expressions that ga4sdk adds to SQLAlchemy's.

To add a portable function, create a `FunctionTemplate` with its SQL for each engine. Subclass `DialectExpression` if
a format string cannot express that SQL.

The name that an expression passes as `kind`, and each `__visit_name__`, is hashed into stored fingerprints. Changing
one makes every table that uses the expression look redefined. The SQL templates are not hashed.
"""

import datetime as dt
import decimal
import enum
from collections.abc import Mapping
from typing import Any, Literal, NoReturn, Self

import attrs
import sqlalchemy as sa
from sqlalchemy.sql import operators
from sqlalchemy.sql.visitors import InternalTraversal

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.types import BOOLEAN, TEXT, Expression, SqlType

type EngineName = Literal["duckdb", "bigquery"]

NO_TRUTH_VALUE_MESSAGE = "A SQL condition has no truth value in Python. Use &, | and ~ for and, or and not."
_LITERAL_TYPES = (str, int, float, decimal.Decimal, dt.date, enum.Enum)
_EQUALITY_OPERATORS = (operators.eq, operators.ne)
_COMPARISON_OPERATORS = (*_EQUALITY_OPERATORS, operators.lt, operators.le, operators.gt, operators.ge)


def to_expression(value: Any) -> Expression:
    """Convert `value` to an expression without a label. A Python string becomes a literal, never SQL text.

    Raises:
        DefinitionError: If `value` is not an expression, None or a supported literal.
    """
    if isinstance(value, sa.Label):
        return to_expression(value.element)
    if isinstance(value, sa.ColumnElement):
        return value
    if value is None:
        return sa.null()
    if isinstance(value, _LITERAL_TYPES):
        return sa.literal(value.value if isinstance(value, enum.Enum) else value)
    raise DefinitionError(
        f"Expected a SQLAlchemy expression or a literal (str, number, bool, date or None), got {value!r}."
    )


class DialectExpression(sa.ColumnElement[Any]):
    """An expression whose SQL depends on the engine. A fingerprint contains its `kind` and its `arguments`.

    A subclass overrides `render_duckdb` and `render_bigquery`, or `render`. Each receives the SQL of `arguments`.
    """

    __visit_name__ = "construct"
    inherit_cache = False
    _traverse_internals = [("arguments", InternalTraversal.dp_clauseelement_tuple)]

    def __init__(self, kind: str, type_: SqlType, *arguments: Any) -> None:
        self.kind = kind
        self.type = type_
        self.arguments = tuple(to_expression(argument).self_group() for argument in arguments)

    def render(self, engine: EngineName, *arguments: str) -> str:
        return self.render_duckdb(*arguments) if engine == "duckdb" else self.render_bigquery(*arguments)

    def render_duckdb(self, *arguments: str) -> str:
        raise NotImplementedError

    def render_bigquery(self, *arguments: str) -> str:
        raise NotImplementedError

    @property
    def _from_objects(self) -> list[sa.FromClause]:
        return [table for argument in self.arguments for table in argument._from_objects]

    def operate(self, op: operators.OperatorType, *other: Any, **kwargs: Any) -> Expression:
        return _guard_comparison(self, op, other, super().operate(op, *other, **kwargs))

    def __bool__(self) -> NoReturn:
        raise DefinitionError(NO_TRUTH_VALUE_MESSAGE)


class CheckedColumn(sa.ColumnClause[Any]):
    """A column of a ga4sdk table. Its comparisons raise for the mistakes that `_guard_comparison` lists."""

    inherit_cache = True

    def operate(self, op: operators.OperatorType, *other: Any, **kwargs: Any) -> Expression:
        return _guard_comparison(self, op, other, super().operate(op, *other, **kwargs))


class _Equality(sa.BinaryExpression[Any]):
    """`==` or `!=` between two expressions. `bool()` raises for it, even outside `guard_python_syntax`."""

    inherit_cache = True

    @classmethod
    def from_binary(cls, binary: sa.BinaryExpression[Any]) -> Self:
        return cls(binary.left, binary.right, binary.operator, binary.type, binary.negate)

    def __invert__(self) -> Self:
        return self.from_binary(super().__invert__())

    def __bool__(self) -> bool:
        if not is_lookup_comparison(self):
            raise DefinitionError(f"{NO_TRUTH_VALUE_MESSAGE} To identify a column, compare its name.")
        return bool(super().__bool__())  # type: ignore[no-untyped-call]


def is_lookup_comparison(expression: sa.ClauseElement) -> bool:
    """Return whether `expression` is the `==` by which a dict or set matches a column to SQLAlchemy's copy of it."""
    if not isinstance(expression, sa.BinaryExpression) or expression.operator is not operators.eq:
        return False
    left, right = (
        side.element if isinstance(side, sa.Grouping) else side for side in (expression.left, expression.right)
    )
    return left is not right and hash(left) == hash(right)


def _guard_comparison(
    left: Expression, operator: operators.OperatorType, operands: tuple[Any, ...], result: Expression
) -> Expression:
    """Return `result`, in a form that has no Python truth value if it is `==` or `!=`.

    SQLAlchemy gives those a truth value, so Python's `and` would silently discard one of two conditions.

    Raises:
        DefinitionError: If `result` compares a string expression with a number.
    """
    if operator not in _COMPARISON_OPERATORS:
        return result
    right = operands[0]
    if left.type is TEXT and isinstance(right, int | float):
        raise DefinitionError(
            f"A string expression is compared with the number {right!r}. Quote the number, or declare the event"
            " parameter's type: event.param(key, int)."
        )
    if operator not in _EQUALITY_OPERATORS:
        return result
    if isinstance(right, _LITERAL_TYPES):
        return TemplateExpression("", BOOLEAN, result, duckdb="{0}", bigquery="{0}")
    return _Equality.from_binary(result) if isinstance(result, sa.BinaryExpression) else result


class TemplateExpression(DialectExpression):
    """An expression with a format string for each engine. `{0}` is the first argument, and `{all}` lists them all."""

    inherit_cache = False

    def __init__(self, kind: str, type_: SqlType, *arguments: Any, duckdb: str, bigquery: str) -> None:
        super().__init__(kind, type_, *arguments)
        self.templates = {"duckdb": duckdb, "bigquery": bigquery}

    def render(self, engine: EngineName, *arguments: str) -> str:
        return self.templates[engine].format(*arguments, all=", ".join(arguments))


@attrs.frozen
class FunctionTemplate:
    """A portable SQL function. Calling it returns a `TemplateExpression`.

    Attributes:
        name: The `kind` of that expression, which is hashed into fingerprints.
        type: The result type, or None for the type of the first argument.
        duckdb: The format string for DuckDB.
        bigquery: The format string for BigQuery.
    """

    name: str
    type: SqlType | None
    duckdb: str
    bigquery: str

    def __call__(self, *arguments: Any) -> Expression:
        type_ = self.type or to_expression(arguments[0]).type
        return TemplateExpression(self.name, type_, *arguments, duckdb=self.duckdb, bigquery=self.bigquery)


class NamedExpression(DialectExpression):
    """A built-in subexpression that is identified by its name.

    A fingerprint contains only `name` and `fingerprint_operands`, so a release can rewrite `body` without changing any
    table's definition. The export scan computes it once per row, however often it is used. With `inline=True` it is
    rendered at each use instead, which an expression over an array's element requires.
    """

    __visit_name__ = "term"
    inherit_cache = False

    def __init__(self, name: str, body: Any, *fingerprint_operands: Any, inline: bool = False) -> None:
        super().__init__(name, to_expression(body).type, body)
        self.fingerprint_operands = tuple(map(to_expression, fingerprint_operands))
        self.is_inline = inline
        self._cached_from_objects = self.arguments[0]._from_objects

    @property
    def _from_objects(self) -> list[sa.FromClause]:
        return self._cached_from_objects


class RawSql(DialectExpression):
    """A user's untranslated SQL for one or both engines. `raw_sql` creates it."""

    inherit_cache = False

    def __init__(self, sql_by_engine: Mapping[str, str | None], type_: SqlType, *arguments: Any) -> None:
        self.sql_by_engine = {engine: sql for engine, sql in sql_by_engine.items() if sql is not None}
        super().__init__(f"raw_sql{sorted(self.sql_by_engine.items())}", type_, *arguments)

    def get_sql(self, engine: EngineName) -> str:
        """Return the unformatted SQL for `engine`, or raise DefinitionError if there is none."""
        if engine not in self.sql_by_engine:
            other_sql = next(iter(self.sql_by_engine.values()), "")
            raise DefinitionError(f"raw_sql({other_sql!r}) has no text for {engine}. Add the argument {engine}='...'.")
        return self.sql_by_engine[engine]

    def render(self, engine: EngineName, *arguments: str) -> str:
        sql = self.get_sql(engine)
        try:
            return f"({sql.format(*arguments) if arguments else sql}\n)"  # The line break ends a `--` comment.
        except IndexError, KeyError, ValueError:
            raise DefinitionError(
                f"raw_sql({sql!r}) is not a valid format string for its {len(arguments)} arguments. Refer to them as"
                " {0}, {1} and so on, and double every other brace."
            ) from None
