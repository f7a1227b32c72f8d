"""`Dialect`, which renders expressions as one engine's SQL and builds common SQL fragments."""

import datetime as dt
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.sql.compiler import DuckDBDialect
from ga4sdk.sql.constructs import EngineName, NamedExpression
from ga4sdk.sql.identifiers import (
    quote_bigquery_identifier,
    quote_bigquery_string,
    quote_duckdb_identifier,
    quote_duckdb_string,
)
from ga4sdk.sql.types import Array, SqlType, Struct, render_bigquery_type, render_duckdb_type
lazy from ga4sdk.sql.bigquery_dialect import GoogleSQLDialect


@functools.cache
def _get_sqlalchemy_dialect(engine: EngineName) -> Any:
    # With named parameters, SQLAlchemy does not escape `%` as `%%`.
    if engine == "duckdb":
        return DuckDBDialect(paramstyle="named")
    return GoogleSQLDialect(paramstyle="named")


@attrs.frozen
class Dialect:
    """One engine's SQL syntax. The instances are `DUCKDB` and `BIGQUERY`."""

    engine: EngineName
    quote_string: Callable[[str], str]
    quote_identifier: Callable[[str], str]
    render_type: Callable[[SqlType], str]

    def render(
        self,
        element: sa.ClauseElement,
        inputs: Mapping[str, str] | None = None,
        render_named: Callable[[NamedExpression, Callable[[], str]], str] | None = None,
    ) -> str:
        """Compile `element` to SQL with inline literals.

        Args:
            element: An expression or a query.
            inputs: For each `PlaceholderTable.input_name`, a quoted table name or a parenthesized query.
            render_named: Returns the SQL for a `NamedExpression`, given it and a function that renders its body.
                By default the body is rendered inline.

        Raises:
            DefinitionError: If `element` has no SQL for this engine.
        """
        dialect = _get_sqlalchemy_dialect(self.engine)
        compile_kwargs = {"literal_binds": True, "inputs": inputs or {}, "render_named": render_named}
        try:
            return str(dialect.statement_compiler(dialect, element, compile_kwargs=compile_kwargs))
        except sa.exc.CompileError as error:
            raise DefinitionError(f"An expression cannot be compiled for {self.engine}: {error}") from error

    def quote_identifiers(self, names: Iterable[str]) -> str:
        """Quote `names` and join them with commas."""
        return ", ".join(map(self.quote_identifier, names))

    def render_literal(self, value: str | int | dt.date | None) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return self.quote_string(value)
        return f"DATE '{value}'" if isinstance(value, dt.date) else str(value)

    def build_values_query(
        self, columns: Mapping[str, SqlType], rows: Iterable[Sequence[str | int | dt.date | None]]
    ) -> str:
        """Build a SELECT of the literal `rows`, which must not be empty."""
        tuples = ", ".join(f"({', '.join(map(self.render_literal, row))})" for row in rows)
        if self.engine == "bigquery":
            return f"SELECT * FROM UNNEST({self.render_type(Array(Struct(dict(columns))))}[{tuples}])"
        casts = ", ".join(
            f"CAST({self.quote_identifier(name)} AS {self.render_type(type_)}) AS {self.quote_identifier(name)}"
            for name, type_ in columns.items()
        )
        return f"SELECT {casts} FROM (VALUES {tuples}) AS _values({self.quote_identifiers(columns)})"

    def build_null_column(self, name: str, type_: SqlType) -> str:
        return f"CAST(NULL AS {self.render_type(type_)}) AS {self.quote_identifier(name)}"

    def build_empty_query(self, columns: Mapping[str, SqlType]) -> str:
        """Build a SELECT that has `columns` and no rows."""
        null_columns = ", ".join(self.build_null_column(name, type_) for name, type_ in columns.items())
        return f"SELECT {null_columns} FROM (SELECT 1) AS _empty WHERE FALSE"

    def build_in_condition(self, column: str, values: Iterable[str]) -> str:
        """Build a condition, never NULL, that the string `column` is in `values`. An empty string matches NULL."""
        literals = ", ".join(map(self.quote_string, sorted(values)))
        return f"COALESCE({self.quote_identifier(column)}, '') IN ({literals})"

    def build_date_filter(self, dates: Iterable[dt.date], column: str = "date") -> str:
        """Build a condition that `column` is in `dates`, as literal ranges so that BigQuery prunes partitions."""
        name = self.quote_identifier(column)
        ranges = [f"{name} BETWEEN DATE '{start}' AND DATE '{end}'" for start, end in group_consecutive_dates(dates)]
        return "(" + " OR ".join(ranges or [f"{name} < DATE '0001-01-01'"]) + ")"


def group_consecutive_dates(dates: Iterable[dt.date]) -> list[tuple[dt.date, dt.date]]:
    """Return the first and last date of each range of consecutive `dates`, in order."""
    ranges: list[tuple[dt.date, dt.date]] = []
    for date in sorted(set(dates)):
        if ranges and (date - ranges[-1][1]).days == 1:
            ranges[-1] = (ranges[-1][0], date)
        else:
            ranges.append((date, date))
    return ranges


DUCKDB = Dialect("duckdb", quote_duckdb_string, quote_duckdb_identifier, render_duckdb_type)
BIGQUERY = Dialect("bigquery", quote_bigquery_string, quote_bigquery_identifier, render_bigquery_type)
_DIALECTS = {"duckdb": DUCKDB, "bigquery": BIGQUERY}


def get_dialect(engine: str) -> Dialect:
    """Return the dialect of the engine named `engine` in any letter case, or raise DefinitionError."""
    name = str(engine).lower()
    if name not in _DIALECTS:
        raise DefinitionError(f"Unknown engine {engine!r}. {suggest_name(name, _DIALECTS)}")
    return _DIALECTS[name]
