"""Constant expressions. Those that are not literals are stored as SQL and evaluated on demand."""

import datetime as dt
from dataclasses import dataclass

from tests.support.googlesql.schema import field_from_proto
from tests.support.googlesql.values import get_decoder


@dataclass(frozen=True)
class Constant:
    literal: object = None
    sql: str | None = None

    def replace_literals(self, new_by_old):
        return Constant(new_by_old.get(self.literal, self.literal)) if isinstance(self.literal, dt.date | str) else self

    def get_value(self, evaluate_constant):
        return self.literal if self.sql is None else evaluate_constant(self.sql)


def parse_constant(expression, source):
    """Return `expression` as a `Constant`, or None. `source` is the statement in UTF-8, for parse locations."""
    if expression.kind == "Literal":
        return Constant(get_decoder(field_from_proto("literal", expression.value.type))(expression.value.value))
    location = expression.parse_location_range
    if location and not any(node.kind in ("ColumnRef", "SubqueryExpr") for node in expression.walk()):
        return Constant(sql=source[location.start : location.end].decode())
    return None
