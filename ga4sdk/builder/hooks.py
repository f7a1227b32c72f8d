"""Calls user-defined functions, validates their results and translates common mistakes into DefinitionError.

A `subject` parameter names the function in error messages, such as "sessions: is_bot".
"""

import annotationlib
import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa

from ga4sdk.errors import DefinitionError, Ga4Error, UnknownNameError, suggest_name
from ga4sdk.sql.constructs import to_expression
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.relations import Query, Rows
from ga4sdk.sql.syntax_errors import ColumnKeyError, guard_python_syntax
from ga4sdk.sql.types import BOOLEAN, Expression


@contextlib.contextmanager
def translate_hook_errors(model_name: str) -> Iterator[None]:
    """Raise a DefinitionError that names `model_name` for a hook's misuse of SQLAlchemy, such as an unknown column."""
    try:
        with guard_python_syntax(model_name):
            yield
    except Ga4Error:
        raise
    except (AttributeError, ColumnKeyError) as error:
        name = str(error.name)
        if isinstance(error.obj, sa.FromClause) and name in error.obj.c:
            raise UnknownNameError(f"{model_name}: a table's columns are under .c, as in rows.c.{name}.") from None
        if not isinstance(error.obj, sa.ColumnCollection):
            raise
        suggestion = suggest_name(name, error.obj.keys())
        raise UnknownNameError(f"{model_name}: there is no column {name!r}. {suggestion}") from None
    except sa.exc.SQLAlchemyError as error:
        raise DefinitionError(f"{model_name}: {error}") from error


def accepts_argument_count(function: Any, count: int) -> bool:
    """Return whether `function` is callable with `count` positional arguments."""
    try:
        inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        return True
    return True


def require_expression(subject: str, result: Any) -> Expression:
    """Convert a function's `result` to an expression, or raise DefinitionError."""
    if result is None:
        raise DefinitionError(f"{subject} returned None. Return an expression.")
    return to_expression(result)


def require_condition(subject: str, result: Any) -> Expression:
    """Convert a function's `result` to a boolean expression, or raise DefinitionError."""
    if isinstance(result, bool):
        raise DefinitionError(
            f"{subject} is Python's {result}, which is constant for all rows. For `is None` write .is_(None), for"
            " `is not None` write .is_not(None), and for a constant write sqlalchemy.true() or false()."
        )
    condition = require_expression(subject, result)
    if infer_type(condition) not in (BOOLEAN, None):
        raise DefinitionError(
            f"{subject} must return a condition, such as event.name == 'scroll'. A string is a value, never SQL."
        )
    return condition


def require_query(subject: str, result: Any) -> Query:
    """Return a function's `result` if it is a SELECT, or raise DefinitionError."""
    if not isinstance(result, sa.SelectBase):
        raise DefinitionError(f"{subject} returned {type(result).__name__}. Return a sqlalchemy.select(...).")
    return result


def call_query_function(subject: str, function: Callable[..., Any], rows: Rows, context: object) -> Query:
    """Return the SELECT from `function(rows)`, or from `function(rows, context)` if it requires two arguments."""
    if accepts_argument_count(function, 1):
        return require_query(subject, function(rows))
    if accepts_argument_count(function, 2):
        return require_query(subject, function(rows, context))
    raise DefinitionError(f"{subject} must be a function of (rows), or of (rows, context), that returns a SELECT.")
