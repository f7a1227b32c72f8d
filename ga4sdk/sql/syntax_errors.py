"""Raises errors for Python syntax that does not build SQL, while a model's hooks run.

`a == 1 and b == 2` silently evaluates to one of the two comparisons, because SQLAlchemy gives `==` a truth value.
Any SQLAlchemy expression can be its operand, so the guards wrap the special methods of SQLAlchemy's own classes.
Outside `guard_python_syntax`, and for the columns of an application's own `sa.Table`, those methods are unchanged.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.constructs import NO_TRUTH_VALUE_MESSAGE, is_lookup_comparison

_model_name: contextvars.ContextVar[str | None] = contextvars.ContextVar("model_name", default=None)
_UNSUPPORTED_OPERATORS = {
    "__contains__": "Python's `in` does not work on SQL. Use .contains(text).",
    "__getitem__": "Python's [] does not work on this value. Use sa.func.substr, or functions.field for a struct.",
    **dict.fromkeys(["__lshift__", "__rlshift__"], "Python's << does not work on SQL. Use .bitwise_lshift()."),
    **dict.fromkeys(["__rshift__", "__rrshift__"], "Python's >> does not work on SQL. Use .bitwise_rshift()."),
    **dict.fromkeys(["__matmul__", "__rmatmul__"], "Python's @ does not work on SQL. Use ga4.raw_sql."),
}


class ColumnKeyError(KeyError):
    """`columns[name]` found no column. Like an `AttributeError`, it has the `name` and the collection, `obj`."""

    def __init__(self, name: Any, columns: sa.ColumnCollection[Any, Any]) -> None:
        super().__init__(name)
        self.name, self.obj = name, columns


@contextlib.contextmanager
def guard_python_syntax(model_name: str) -> Iterator[None]:
    """Enable the guards in this thread. Their errors name `model_name`."""
    with _model_name.set(model_name):
        yield


def _wrap_method(cls: type, method_name: str, guard: Callable[..., Any]) -> None:
    method = getattr(cls, method_name)

    @functools.wraps(method)
    def call_method(self: Any, *arguments: Any) -> Any:
        return method(self, *arguments) if _model_name.get() is None else guard(method, self, *arguments)

    setattr(cls, method_name, call_method)


def _guard_truth_value(method: Callable[..., bool], expression: sa.ClauseElement) -> bool:
    if is_lookup_comparison(expression) or any(isinstance(node, sa.Column) for node in visitors.iterate(expression)):
        return method(expression)
    raise DefinitionError(f"{_model_name.get()}: {NO_TRUTH_VALUE_MESSAGE}")


def _guard_operator(message: str, method: Callable[..., Any], expression: Any, operand: Any) -> Any:
    try:
        return method(expression, operand)
    except NotImplementedError as error:
        raise DefinitionError(f"{_model_name.get()}: {message}") from error


def _guard_column_lookup(method: Callable[..., Any], columns: sa.ColumnCollection[Any, Any], key: Any) -> Any:
    try:
        return method(columns, key)
    except KeyError as error:
        raise ColumnKeyError(error.args[0], columns) from None


_wrap_method(sa.ClauseElement, "__bool__", _guard_truth_value)
_wrap_method(sa.BinaryExpression, "__bool__", _guard_truth_value)
_wrap_method(sa.ColumnCollection, "__getitem__", _guard_column_lookup)
for _method_name, _message in _UNSUPPORTED_OPERATORS.items():
    _wrap_method(sa.ColumnElement, _method_name, functools.partial(_guard_operator, _message))
