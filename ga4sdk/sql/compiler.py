"""The SQLAlchemy compiler that both engines share, and its DuckDB subclass."""

import datetime as dt
import decimal
import enum
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import IdentifierPreparer, SQLCompiler
from sqlalchemy.sql.elements import ClauseList

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.constructs import DialectExpression, EngineName, NamedExpression
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string
from ga4sdk.sql.relations import DerivedTable, PlaceholderTable, raise_unmanaged_table
from ga4sdk.sql.translation import translate_node
from ga4sdk.sql.translation.aggregates import validate_window
from ga4sdk.sql.types import DATETIME, FLOAT, TIMESTAMP, SqlType, render_duckdb_type


class PortableCompiler(SQLCompiler):
    """Renders ga4sdk's expressions, literals and translated operators for `engine`.

    It takes the compile arguments `inputs` and `render_named`, which `Dialect.render` documents.
    """

    engine: ClassVar[EngineName]
    quote_string: Callable[[str], str]
    render_type: Callable[[SqlType], str]

    def visit_construct(self, expression: DialectExpression, **kw: Any) -> str:
        return expression.render(self.engine, *(self.process(argument, **kw) for argument in expression.arguments))

    def visit_term(self, expression: NamedExpression, **kw: Any) -> str:
        def render_body() -> str:
            return self.process(expression.arguments[0], **kw)

        render_named = kw.get("render_named")
        return render_named(expression, render_body) if render_named else render_body()

    def visit_table(self, table: Any, *args: Any, **kw: Any) -> str:
        kw = {name: kw[name] for name in ("literal_binds", "inputs") if name in kw}
        if isinstance(table, DerivedTable):
            return table.render(self.engine, lambda element: self.process(element, **kw))
        if not isinstance(table, PlaceholderTable):
            raise_unmanaged_table(table)
        inputs: Mapping[str, str] = kw.get("inputs", {})
        return inputs.get(table.input_name) or self.preparer.quote(table.input_name)

    def _render_translation(self, node: Any, **kw: Any) -> str | None:
        translation = translate_node(node, self.engine)
        return None if translation is None else self.process(translation, **kw)

    def visit_binary(self, binary: Any, *args: Any, **kw: Any) -> str:
        return self._render_translation(binary, **kw) or super().visit_binary(binary, *args, **kw)  # type: ignore[no-untyped-call]

    def visit_expression_clauselist(self, clauselist: Any, **kw: Any) -> str:
        return self._render_translation(clauselist, **kw) or super().visit_expression_clauselist(clauselist, **kw)  # type: ignore[no-untyped-call]

    def visit_function(self, func: Any, *args: Any, **kw: Any) -> str:
        return self._render_translation(func, **kw) or super().visit_function(func, *args, **kw)

    def visit_extract(self, extract: Any, **kw: Any) -> str:
        return self._render_translation(extract, **kw) or super().visit_extract(extract, **kw)  # type: ignore[no-untyped-call]

    def visit_funcfilter(self, funcfilter: Any, **kw: Any) -> str:
        return self._render_translation(funcfilter, **kw) or super().visit_funcfilter(funcfilter, **kw)  # type: ignore[no-untyped-call]

    def visit_aggregateorderby(self, aggregateorderby: Any, **kw: Any) -> str:
        return self._render_translation(aggregateorderby, **kw) or super().visit_aggregateorderby(
            aggregateorderby, **kw
        )  # type: ignore[no-untyped-call]

    def visit_over(self, over: Any, **kw: Any) -> str:
        validate_window(over, self.engine)
        return super().visit_over(over, **kw)  # type: ignore[no-any-return, no-untyped-call]

    def visit_cast(self, cast: Any, **kw: Any) -> str:
        type_name = self.render_type(cast.type)
        return self._render_translation(cast, **kw) or f"CAST({self.process(cast.clause, **kw)} AS {type_name})"

    def visit_label(self, label: Any, *args: Any, **kw: Any) -> str:
        """Put each labeled column of a SELECT on its own line."""
        is_column = kw.get("within_columns_clause") and not kw.get("within_label_clause")
        return ("\n  " if is_column else "") + super().visit_label(label, *args, **kw)  # type: ignore[no-any-return, no-untyped-call]

    def visit_empty_set_op_expr(self, type_: Any, expand_op: Any, **kw: Any) -> str:
        return "NULL) OR (TRUE" if expand_op is operators.not_in_op else "NULL) AND (FALSE"

    def render_literal_value(self, value: Any, type_: Any) -> str:
        if isinstance(value, enum.Enum):
            value = value.value
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, str):
            return self.quote_string(value)
        if isinstance(value, int):
            return f"({value})" if value < 0 else str(value)
        if isinstance(value, float | decimal.Decimal):
            return self._render_float(float(value))
        if isinstance(value, dt.datetime):
            if value.tzinfo is not None:
                return self._render_timestamp(value)
            keyword = self.render_type(DATETIME) if type_ is DATETIME else "TIMESTAMP"
            return f"{keyword} '{value.isoformat(' ')}'"
        if isinstance(value, dt.date):
            return f"DATE '{value.isoformat()}'"
        raise DefinitionError(f"{value!r} cannot be rendered as a SQL literal. Use a str, number, bool or date.")

    def _render_float(self, number: float) -> str:
        if not math.isfinite(number):
            return f"CAST('{number}' AS {self.render_type(FLOAT)})"
        sql = repr(number)
        if "e" not in sql:  # DuckDB parses a literal without an exponent as a decimal.
            sql += "e0"
        return f"({sql})" if sql.startswith("-") else sql

    def _render_timestamp(self, timestamp: dt.datetime) -> str:
        return f"CAST('{timestamp.astimezone(dt.UTC).isoformat(' ')}' AS {self.render_type(TIMESTAMP)})"


def _add_null_order(key: Any) -> Any:
    """Make the sort key `key` treat NULL as the smallest value, as BigQuery does, unless it specifies a NULL order."""
    unlabeled_key = getattr(key, "element", key) if key.__visit_name__ == "label_reference" else key
    modifier = getattr(unlabeled_key, "modifier", None)
    if modifier in (operators.nulls_first_op, operators.nulls_last_op):
        return key
    return sa.nulls_last(key) if modifier is operators.desc_op else sa.nulls_first(key)


class DuckDBCompiler(PortableCompiler):
    engine = "duckdb"
    quote_string = staticmethod(quote_duckdb_string)
    render_type = staticmethod(render_duckdb_type)

    def order_by_clause(self, select: Any, **kw: Any) -> str:
        # SQLAlchemy has no public accessor for a SELECT's sort keys.
        keys = [self.process(_add_null_order(key), **kw) for key in select._order_by_clauses]
        return f" ORDER BY {', '.join(keys)}" if keys else ""

    def visit_over(self, over: Any, **kw: Any) -> str:
        return super().visit_over(over, **kw | {"window_sort_keys": over.order_by})

    def visit_clauselist(self, clauselist: Any, **kw: Any) -> str:
        if kw.get("window_sort_keys", ()) is clauselist:
            clauselist = ClauseList(*map(_add_null_order, clauselist))
        return super().visit_clauselist(clauselist, **kw)  # type: ignore[no-any-return, no-untyped-call]


class _DuckDBPreparer(IdentifierPreparer):
    def quote(self, ident: str) -> str:
        return quote_duckdb_identifier(ident)


class DuckDBDialect(DefaultDialect):
    """A dialect that only compiles. The `duckdb` client executes the SQL."""

    name = "duckdb"
    statement_compiler = DuckDBCompiler
    preparer = _DuckDBPreparer
    supports_native_boolean = True
    supports_statement_cache = False
