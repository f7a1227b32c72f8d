"""Translates SQLAlchemy's operators and functions, so that each has BigQuery's value on both engines."""

from typing import Any

import sqlalchemy as sa

from ga4sdk.sql.constructs import EngineName
from ga4sdk.sql.translation.aggregates import translate_aggregate
from ga4sdk.sql.translation.functions import translate_function
from ga4sdk.sql.translation.operators import translate_operator
from ga4sdk.sql.translation.scalars import translate_cast, translate_extract
from ga4sdk.sql.types import Expression


def translate_node(node: Any, engine: EngineName) -> Expression | None:
    """Return the expression to render for `node` on `engine`, or None if SQLAlchemy's own rendering is correct.

    Only `node` itself is translated, not its operands.

    Raises:
        DefinitionError: If `engine` cannot compute the value.
    """
    match node:
        case sa.BinaryExpression() | sa.sql.elements.ExpressionClauseList():
            return translate_operator(node, engine)
        case sa.Function():
            return translate_function(node, engine)
        case sa.Cast():
            return translate_cast(node, engine)
        case sa.Extract():
            return translate_extract(node, engine)
        case sa.FunctionFilter() | sa.AggregateOrderBy():
            return translate_aggregate(node, engine)
    return None
