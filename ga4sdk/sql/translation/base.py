"""The node classes that a translation returns, and functions that inspect its operands."""

from typing import Any, NoReturn

import sqlalchemy as sa
from sqlalchemy.sql.elements import OperatorExpression

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.constructs import DialectExpression, EngineName
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.types import FLOAT, INTEGER, Expression, SqlType

RAW_SQL_ADVICE = "ga4.raw_sql(..., duckdb='...', bigquery='...')"


class Translation(DialectExpression):
    """One engine's SQL for a node, as a format string over `arguments`."""

    inherit_cache = False

    def __init__(self, template: str, type_: SqlType, *arguments: Any) -> None:
        super().__init__("translation", type_, *arguments)
        self.template = template

    def render(self, engine: EngineName, *arguments: str) -> str:
        return self.template.format(*arguments, all=", ".join(arguments))


class Correction(Translation):
    """A translation whose value can differ from the value that ga4sdk's first release computed without an error."""

    inherit_cache = False


def mark_corrected(expression: Expression) -> Expression:
    """Wrap `expression` in a `Correction` that does not change its SQL."""
    return Correction("{0}", expression.type, expression)


def raise_unsupported(feature: str, engine: EngineName, alternative: str = "") -> NoReturn:
    """Raise a DefinitionError for `feature` on `engine` that suggests `alternative` and `raw_sql`."""
    alternatives = f"{alternative}, or {RAW_SQL_ADVICE}" if alternative else RAW_SQL_ADVICE
    raise DefinitionError(f"{feature} has no portable SQL for {engine}. Use {alternatives}.")


def get_operand_type(operand: Any) -> SqlType | None:
    """Return the type of the value that the engines compute, or None if it is unknown or not portable."""
    try:
        type_ = infer_type(operand)
    except DefinitionError:
        return None
    return FLOAT if type_ is INTEGER and _has_power(operand) else type_


def _has_power(operand: Any) -> bool:
    """Return whether `operand` is arithmetic on `a ** b`, which SQLAlchemy may type as an integer but is a float."""
    if isinstance(operand, sa.Function):
        return operand.name.lower() == "pow"
    is_arithmetic = isinstance(operand, sa.Grouping | sa.Label | sa.UnaryExpression | OperatorExpression)
    return is_arithmetic and any(map(_has_power, operand.get_children()))


def get_literal(operand: Any) -> Any:
    """Return the Python value of a literal, or None for any other expression."""
    return operand.effective_value if isinstance(operand, sa.BindParameter) else None


def is_verbatim(*operands: Any) -> bool:
    """Return whether an operand is `sa.text(...)`, whose meaning is unknown, so that its parent is not translated."""
    return any(isinstance(operand, sa.TextClause) for operand in operands)
