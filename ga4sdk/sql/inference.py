"""Type inference for expressions, and the parsing of the types that users declare."""

import datetime as dt
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators
from sqlalchemy.sql.elements import Grouping
from sqlalchemy.sql.functions import Function
from sqlalchemy.types import NullType, TypeEngine

from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.sql.types import (
    BOOLEAN,
    DATE,
    DECIMAL,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    Expression,
    SqlType,
    to_portable_type,
)

_PYTHON_TYPES = {str: TEXT, int: INTEGER, float: FLOAT, bool: BOOLEAN, dt.date: DATE, dt.datetime: TIMESTAMP}
_TYPES_BY_NAME = {
    name: type_
    for type_, names in {
        TEXT: "text string str",
        INTEGER: "integer int",
        FLOAT: "float double number decimal",
        BOOLEAN: "boolean bool",
        DATE: "date",
        TIMESTAMP: "timestamp",
    }.items()
    for name in names.split()
}
# The result types of functions that both engines have, and that SQLAlchemy does not type.
_FUNCTION_TYPES = {
    **dict.fromkeys(["lower", "upper", "trim", "ltrim", "rtrim", "replace", "substr", "substring"], TEXT),
    **dict.fromkeys(["length", "strpos", "row_number", "ntile"], INTEGER),
    **dict.fromkeys(["avg", "round", "floor", "ceil", "sqrt", "ln", "exp", "pow", "power"], FLOAT),
}
_FUNCTIONS_TYPED_BY_ARGUMENT = {"abs", "nullif", "ifnull", "coalesce", "greatest", "least", "min", "max", "sum"}
_FUNCTIONS_TYPED_BY_ARGUMENT |= {"lag", "lead", "first_value", "last_value"}
_ARITHMETIC_OPERATORS = (operators.add, operators.sub, operators.mul, operators.neg, operators.floordiv, operators.mod)
_TYPE_CACHE_ATTRIBUTE = "_ga4sdk_type"


def parse_declared_type(declaration: Any) -> SqlType:
    """Convert a user's type, such as `int`, `"integer"` or `sa.Integer`, to a portable type."""
    if isinstance(declaration, str):
        if declaration.lower() not in _TYPES_BY_NAME:
            raise DefinitionError(
                f"{declaration!r} is not a type name. {suggest_name(declaration.lower(), _TYPES_BY_NAME)}"
            )
        return _TYPES_BY_NAME[declaration.lower()]
    if isinstance(declaration, TypeEngine):
        return to_portable_type(declaration)
    if isinstance(declaration, type) and issubclass(declaration, TypeEngine):
        return to_portable_type(declaration())
    if isinstance(declaration, type) and declaration in _PYTHON_TYPES:
        return _PYTHON_TYPES[declaration]
    raise DefinitionError(f"{declaration!r} is not a supported type. Use str, int, float or bool.")


def infer_type(expression: Expression) -> SqlType | None:
    """Return the portable type of `expression`, or None if it is unknown.

    `expression.type` is not reliable: SQLAlchemy takes it from the first argument or branch, which would make
    `CASE ... THEN 0 ELSE 0.5 END` an integer.
    """
    if not isinstance(expression, sa.ColumnClause):
        return _infer_uncached_type(expression)
    # Cache the type: a subquery's column refers to its source by two paths, so n nested subqueries have 2**n paths.
    attributes = vars(expression)
    if _TYPE_CACHE_ATTRIBUTE not in attributes:
        attributes[_TYPE_CACHE_ATTRIBUTE] = _infer_uncached_type(expression)
    return attributes[_TYPE_CACHE_ATTRIBUTE]  # type: ignore[no-any-return]


def _infer_uncached_type(expression: Expression) -> SqlType | None:
    declared_type = None if isinstance(expression.type, NullType) else to_portable_type(expression.type)
    name = expression.name.lower() if isinstance(expression, Function) else ""
    operator = getattr(expression, "operator", None)
    if operator is operators.truediv or (name == "pow" and _is_fractional_power(expression)):
        return FLOAT
    if operator in (operators.regexp_match_op, operators.not_regexp_match_op):
        return BOOLEAN
    if name in _FUNCTION_TYPES:
        return declared_type or _FUNCTION_TYPES[name]
    if declared_type not in (None, INTEGER, BOOLEAN):
        return declared_type
    type_ = find_common_type(map(infer_type, _get_type_sources(expression))) or declared_type
    return INTEGER if type_ is BOOLEAN and (name == "sum" or operator in _ARITHMETIC_OPERATORS) else type_


def _is_fractional_power(power: Any) -> bool:
    """Return whether the exponent is a float or a negative literal. SQLAlchemy gives `**` the type of its base."""
    *_, exponent = power.clauses
    return infer_type(exponent) is FLOAT or (isinstance(exponent, sa.BindParameter) and (exponent.value or 0) < 0)


def find_common_type(types: Iterable[SqlType | None]) -> SqlType | None:
    """Return FLOAT or else DECIMAL if it is in `types`, and otherwise the first type that is not None."""
    known_types = [type_ for type_ in types if type_ is not None]
    for numeric_type in (FLOAT, DECIMAL):
        if numeric_type in known_types:
            return numeric_type
    return known_types[0] if known_types else None


def _get_type_sources(expression: Any) -> list[Expression]:
    """Return the subexpressions whose types determine the type of `expression`."""
    if isinstance(expression, sa.Label | sa.Over | Grouping | sa.ScalarSelect):
        inner = expression.element
        return list(inner.selected_columns) if isinstance(inner, sa.SelectBase) else [inner]  # type: ignore[list-item]
    if isinstance(expression, sa.FunctionFilter):
        return [expression.func]
    if isinstance(expression, Function):
        return list(expression.clauses) if expression.name.lower() in _FUNCTIONS_TYPED_BY_ARGUMENT else []
    if isinstance(expression, sa.Case):
        results = [result for _, result in expression.whens]
        return results if expression.else_ is None else [*results, expression.else_]
    if getattr(expression, "operator", None) in _ARITHMETIC_OPERATORS or _is_untyped_operation(expression):
        return list(expression.get_children())
    # The expressions that a subquery's column selects. SQLAlchemy has no public accessor for only the direct ones.
    return list(getattr(expression, "_proxies", ()))


def _is_untyped_operation(expression: Expression) -> bool:
    return isinstance(expression, sa.UnaryExpression | sa.BinaryExpression) and isinstance(expression.type, NullType)


def require_type(expression: Expression, name: str) -> SqlType:
    """Return the portable type of `expression`, or raise a DefinitionError that refers to it as `name`."""
    type_ = infer_type(expression)
    if type_ is None:
        raise DefinitionError(
            f"The type of {name!r} cannot be inferred. Add a cast, such as sa.cast(expression, sa.String)."
        )
    return type_
