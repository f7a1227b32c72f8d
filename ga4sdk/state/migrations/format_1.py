"""Reproduces the fingerprints of ledger format 1, and finds the expressions whose value has changed since then.

A format 1 fingerprint is a hash of the SQL that commit 5612b56 rendered for DuckDB, with constructs written by name.
Stored ledgers depend on that exact text. An upgrade recomputes the tables that contain a changed expression.
"""

import contextlib
import datetime as dt
import decimal
import enum
import math
from collections.abc import Collection, Iterable
from typing import Any, get_args

import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import IdentifierPreparer

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.constructs import EngineName, NamedExpression, to_expression
from ga4sdk.sql.fingerprint import TreeCompiler
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.relations import DerivedTable, PlaceholderTable
from ga4sdk.sql.translation import translate_node
from ga4sdk.sql.translation.base import Correction
from ga4sdk.sql.types import BOOLEAN, INTEGER, TEXT, render_duckdb_type
from ga4sdk.state.table_spec import TableInput


def is_corrected(element: Any) -> bool:
    """Return whether the value of the node `element` can differ from the first release's. Operands are not checked."""
    for engine in get_args(EngineName.__value__):
        with contextlib.suppress(DefinitionError):  # Rendering raises it later for the engine in use.
            if isinstance(translate_node(element, engine), Correction):
                return True
    return False


_OPERATOR_NAMES: dict[Any, str] = {
    operators.truediv: "divide",
    operators.floordiv: "quotient",
    operators.mod: "remainder",
    operators.contains_op: "contains",
    operators.not_contains_op: "NOT contains",
    operators.startswith_op: "starts_with",
    operators.not_startswith_op: "NOT starts_with",
    operators.endswith_op: "ends_with",
    operators.not_endswith_op: "NOT ends_with",
    operators.like_op: "like",
    operators.not_like_op: "NOT like",
    operators.regexp_match_op: "matches",
    operators.not_regexp_match_op: "NOT matches",
}


class _QuotingPreparer(IdentifierPreparer):
    def quote(self, ident: str) -> str:
        return quote_duckdb_identifier(ident)


class _Dialect(DefaultDialect):
    name = "duckdb"
    preparer = _QuotingPreparer
    supports_native_boolean = True


class Format1Compiler(TreeCompiler):
    """Computes a format 1 fingerprint of a table that has `inputs`. Use one instance for one fingerprint.

    That text depended on three private methods of SQLAlchemy 2.1, so this class does too.
    """

    def __init__(self, inputs: Collection[TableInput] = (), omitted_columns: Collection[str] = ()) -> None:
        super().__init__(_Dialect(paramstyle="named"), None)
        self._inputs = {table_input.placeholder: table_input for table_input in inputs}
        self.omitted_columns = omitted_columns

    def render_input(self, table: PlaceholderTable) -> str:
        table_input = self._inputs.get(table.input_name)
        if table_input is None:
            return super().render_input(table)
        key = Format1Compiler().compute_fingerprint(*table_input.key) if table_input.key else ""
        aggregate_hash = table_input.aggregate_table and Format1Compiler().compute_fingerprint(
            table_input.aggregate_table
        )
        return quote_duckdb_identifier(
            f"{table_input.source.name}[{-table_input.back}:{table_input.ahead}{key}{aggregate_hash}]"
        )

    def visit_binary(self, binary: Any, *args: Any, **kw: Any) -> str:
        if binary.operator in _OPERATOR_NAMES and not binary.modifiers.get("escape"):
            return self._render_call(_OPERATOR_NAMES[binary.operator], [binary.left, binary.right], kw)
        if binary.operator is operators.regexp_replace_op:
            return self._render_call("replace_all", [binary.left, *binary.right.clauses], kw)
        return super().visit_binary(binary, *args, **kw)  # type: ignore[no-any-return, no-untyped-call]

    def _render_call(self, name: str, arguments: Iterable[Any], kw: dict[str, Any]) -> str:
        return (
            f"{name}({', '.join(self.process(to_expression(argument).self_group(), **kw) for argument in arguments)})"
        )

    def visit_concat_func(self, function: Any, **kw: Any) -> str:
        parts = (part if infer_type(part) is TEXT else sa.cast(part, TEXT) for part in function.clauses)
        return "(" + " || ".join(self.process(part.self_group(), **kw) for part in parts) + ")"

    def visit_function(self, func: Any, *args: Any, **kwargs: Any) -> str:
        if func.name.lower() in ("sum", "avg") and [infer_type(part) for part in func.clauses] == [BOOLEAN]:
            func = sa.Function(func.name, sa.cast(next(iter(func.clauses)), INTEGER))
        return super().visit_function(func, *args, **kwargs)

    def visit_cast(self, cast: Any, **kw: Any) -> str:
        return f"CAST({self.process(cast.clause, **kw)} AS {render_duckdb_type(cast.type)})"

    def visit_empty_set_op_expr(self, type_: Any, expand_op: Any, **kw: Any) -> str:
        return "NULL) OR (TRUE" if expand_op is operators.not_in_op else "NULL) AND (FALSE"

    def visit_over(self, over: Any, **kw: Any) -> str:
        if over.order_by is not None:
            over = over._clone()
            over.order_by = sa.ClauseList(*map(_add_null_order, over.order_by.clauses))
        return super().visit_over(over, **kw)  # type: ignore[no-any-return, no-untyped-call]

    def order_by_clause(self, select: Any, **kw: Any) -> str:
        keys = [self.process(_add_null_order(key), **kw) for key in select._order_by_clauses]
        return f" ORDER BY {', '.join(keys)}" if keys else ""

    def _compose_select_body(self, text: str, select: Any, state: Any, columns: list[str], *args: Any) -> str:
        lines = [",".join(f"\n  {column}" for column in columns)] if len(columns) > 3 else columns
        return super()._compose_select_body(text, select, state, lines, *args)  # type: ignore[no-any-return, no-untyped-call]

    def render_literal_value(self, value: Any, type_: Any) -> str:
        match value.value if isinstance(value, enum.Enum) else value:
            case None:
                return "NULL"
            case bool(flag):
                return str(flag).upper()
            case str(text):
                return quote_duckdb_string(text)
            case int(number):
                return f"({number})" if number < 0 else str(number)
            case float() | decimal.Decimal() as number:
                return _render_float(float(number))
            case dt.datetime(tzinfo=None) as time:
                return f"TIMESTAMP '{time.isoformat(' ')}'"
            case dt.datetime() as time:
                return f"CAST('{time.astimezone(dt.UTC).isoformat(' ')}' AS TIMESTAMP WITH TIME ZONE)"
            case date:
                return f"DATE '{date}'"


def _render_float(number: float) -> str:
    if not math.isfinite(number):
        return f"CAST('{number}' AS DOUBLE)"
    text = repr(number) if "e" in repr(number) else f"{number!r}e0"
    return f"({text})" if text.startswith("-") else text


def _add_null_order(key: Any) -> Any:
    unlabelled = getattr(key, "element", key) if key.__visit_name__ == "label_reference" else key
    modifier = getattr(unlabelled, "modifier", None)
    if modifier in (operators.nulls_first_op, operators.nulls_last_op):
        return key
    return sa.nulls_last(key) if modifier is operators.desc_op else sa.nulls_first(key)


def has_corrected_operator(parts: Iterable[Any]) -> bool:
    """Return whether any of `parts` has a node whose value differs from what commit 5612b56 computed."""
    pending = [part for part in parts if isinstance(part, sa.ClauseElement)]
    visited: dict[int, sa.ClauseElement] = {}

    def add_child(element: sa.ClauseElement) -> str:
        pending.append(element)
        return ""

    while pending:
        element = pending.pop()
        if id(element) in visited:
            continue
        visited[id(element)] = element
        if is_corrected(element):
            return True
        if isinstance(element, DerivedTable):
            element.render("duckdb", add_child)
        else:
            pending += element.fingerprint_operands if isinstance(element, NamedExpression) else element.get_children()
    return False
