"""`Macro`: a frequently used expression that is built and rendered only once."""

from collections.abc import Callable

import sqlalchemy as sa

from ga4sdk.sql.constructs import DialectExpression, EngineName
from ga4sdk.sql.dialects import get_dialect
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.types import Expression, SqlType

_MACRO_PARAMETER = "\0argument\0"


class Macro:
    """A function of one expression, whose body is built once and rendered once per engine.

    A call adds one node to a query instead of the body's whole tree. A fingerprint contains only `name` and the call's
    argument.
    """

    def __init__(self, name: str, argument_type: SqlType, build_body: Callable[[Expression], Expression]) -> None:
        self._name = name
        self._body = build_body(sa.literal_column(_MACRO_PARAMETER, argument_type))
        self._type = require_type(self._body, name)
        self._sql_by_engine: dict[EngineName, str] = {}

    def __call__(self, argument: Expression) -> Expression:
        return _MacroCall(self, self._name, self._type, argument)

    def render_call(self, engine: EngineName, argument_sql: str) -> str:
        if engine not in self._sql_by_engine:
            self._sql_by_engine[engine] = get_dialect(engine).render(self._body.self_group())
        return self._sql_by_engine[engine].replace(_MACRO_PARAMETER, argument_sql)


class _MacroCall(DialectExpression):
    inherit_cache = False

    def __init__(self, macro: Macro, name: str, type_: SqlType, argument: Expression) -> None:
        super().__init__(name, type_, argument)
        self.macro = macro

    def render(self, engine: EngineName, *arguments: str) -> str:
        return self.macro.render_call(engine, arguments[0])
