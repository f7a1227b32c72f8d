"""Fingerprints of expressions and queries.

A fingerprint hashes the expression tree as the user wrote it. It does not depend on how an engine's dialect renders
that tree, on the body of a `NamedExpression`, or on SQLAlchemy's whitespace and keyword case.
"""

import enum
import hashlib
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.default import StrCompileDialect
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import IdentifierPreparer, SQLCompiler, StrSQLCompiler

from ga4sdk.sql.constructs import DialectExpression, NamedExpression
from ga4sdk.sql.relations import DerivedTable, PlaceholderTable, raise_unmanaged_table
from ga4sdk.sql.types import render_bigquery_type


def compute_digest(text: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _encode_text(text: str) -> str:
    """Return `text` in a form that survives the removal of whitespace and letter case."""
    return f"<{text.encode(errors='backslashreplace').hex()}>"


class TreeCompiler(SQLCompiler):
    """Renders ga4sdk's expressions by name, for hashing.

    `omitted_columns` are skipped wherever a SELECT passes them through, as `select(rows)` does. That gives the text
    that the query had before an upgrade added those columns to its input.
    """

    omitted_columns: Collection[str] = ()

    def compute_fingerprint(self, *parts: Any) -> str:
        return compute_digest(repr([self.render_part(part) for part in parts]))

    def render_part(self, part: Any) -> str:
        return self.process(part, literal_binds=True) if isinstance(part, sa.ClauseElement) else repr(part)

    def render_name(self, name: str) -> str:
        return name

    def render_input(self, table: PlaceholderTable) -> str:
        return self.preparer.quote(table.input_name)

    def visit_construct(self, expression: DialectExpression, **kw: Any) -> str:
        arguments = (self.process(argument, **kw) for argument in expression.arguments)
        return f"{self.render_name(expression.kind)}({', '.join(arguments)})"

    def visit_term(self, expression: NamedExpression, **kw: Any) -> str:
        operands = (self.process(operand, **kw) for operand in expression.fingerprint_operands)
        return f"{self.render_name(expression.kind)}({', '.join(operands)})"

    def visit_table(self, table: Any, *args: Any, **kw: Any) -> str:
        if isinstance(table, DerivedTable):
            return table.render("duckdb", lambda element: self.process(element, literal_binds=True))
        if not isinstance(table, PlaceholderTable):
            raise_unmanaged_table(table)
        return self.render_input(table)

    def visit_select(self, select_stmt: sa.Select[Any], *args: Any, **kwargs: Any) -> str:
        columns = list(select_stmt.selected_columns) if self.omitted_columns else []
        remaining_columns = [
            column
            for column in columns
            if not (isinstance(column, sa.ColumnClause) and column.name in self.omitted_columns)
        ]
        if 0 < len(remaining_columns) < len(columns):
            select_stmt = select_stmt.with_only_columns(*remaining_columns, maintain_column_froms=True)
        return super().visit_select(select_stmt, *args, **kwargs)  # type: ignore[no-any-return, no-untyped-call]


class _EncodingPreparer(IdentifierPreparer):
    def quote(self, ident: str) -> str:
        return _encode_text(ident)


class _FingerprintDialect(StrCompileDialect):
    preparer = _EncodingPreparer
    supports_native_boolean = True


class FingerprintCompiler(TreeCompiler, StrSQLCompiler):
    """Computes the fingerprints of the current ledger format. Use one instance for one fingerprint."""

    def __init__(self, omitted_columns: Collection[str] = ()) -> None:
        super().__init__(_DIALECT, None)
        self.omitted_columns = omitted_columns

    def render_part(self, part: Any) -> str:
        if isinstance(part, sa.ClauseElement):
            return "".join(super().render_part(part).split()).lower()
        return repr(sorted(part, key=repr) if isinstance(part, set | frozenset) else part)

    def render_name(self, name: str) -> str:
        return _encode_text(name)

    def render_literal_value(self, value: Any, type_: Any) -> str:
        return _encode_text(repr(value.value if isinstance(value, enum.Enum) else value))

    def escape_literal_column(self, text: str) -> str:
        return _encode_text(text)

    def post_process_text(self, text: str) -> str:
        return _encode_text(text)

    def visit_cast(self, cast: Any, **kw: Any) -> str:
        digits = (cast.type.precision, cast.type.scale) if isinstance(cast.type, sa.Numeric) else ()
        return f"cast({self.process(cast.clause, **kw)}, {_encode_text(render_bigquery_type(cast.type))}, {digits})"

    def visit_binary(self, binary: Any, *args: Any, **kw: Any) -> str:
        """Include the operator's flags and escape character, and sort the values of IN, which may come from a set."""
        if binary.operator in (operators.in_op, operators.not_in_op) and (values := self._render_list(binary.right)):
            negation = "not" if binary.operator is operators.not_in_op else ""
            return f"{negation} in({self.process(binary.left, **kw)}; {', '.join(sorted(values))})"
        modifiers = sorted((name, value) for name, value in binary.modifiers.items() if isinstance(value, str))
        text: str = super().visit_binary(binary, *args, **kw)  # type: ignore[no-untyped-call]
        return text + (_encode_text(repr(modifiers)) if modifiers else "")

    def _render_list(self, values: Any) -> list[str]:
        if isinstance(values, sa.BindParameter):
            return [self.render_literal_value(value, None) for value in values.value or ()]
        if isinstance(values, sa.Grouping) and isinstance(values.element, sa.ClauseList):
            return [self.render_part(value) for value in values.element.clauses]
        return []


_DIALECT = _FingerprintDialect(paramstyle="named")


def compute_fingerprint(*parts: Any) -> str:
    """Return a 16-digit hash of expressions, queries and plain values."""
    return FingerprintCompiler().compute_fingerprint(*parts)
