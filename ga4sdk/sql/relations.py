"""FROM clauses whose SQL is resolved when a statement is rendered, and helpers that build SELECTs."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import sqlalchemy as sa

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.constructs import CheckedColumn, EngineName, to_expression
from ga4sdk.sql.hashing import to_sort_key
from ga4sdk.sql.identifiers import quote_bigquery_identifier, quote_duckdb_identifier
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.lists import get_element_type
from ga4sdk.sql.types import INTEGER, Expression, SqlType

type Query = sa.SelectBase
"""A SQLAlchemy SELECT, or a set operation on SELECTs. A model's `query` returns one."""
type Rows = sa.FromClause
"""A SQLAlchemy table, subquery or join, whose columns are in `.c`. `context.read` returns one."""
type Columns = sa.ColumnCollection[str, Any]
"""A collection of columns, such as `rows.c`. Read a column as `columns.name` or `columns["name"]`."""

_MAX_ALIAS_LENGTH = 30


class PlaceholderTable(sa.TableClause):
    """A table whose SQL is the entry for `input_name` in the `inputs` of `Dialect.render`.

    Its alias is derived from `input_name`, and both are hashed into stored fingerprints.
    """

    inherit_cache = False

    def __init__(self, input_name: str, columns: Mapping[str, SqlType]) -> None:
        self.input_name = input_name
        alias = re.sub(r"[^a-z0-9_].*", "", input_name.rpartition("__")[2], flags=re.DOTALL).strip("_0123456789")
        super().__init__(
            alias[:_MAX_ALIAS_LENGTH] or "input", *(CheckedColumn(name, type_) for name, type_ in columns.items())
        )


def raise_unmanaged_table(table: sa.TableClause) -> NoReturn:
    """Raise for a table that is not a `PlaceholderTable`, because its changes could not be tracked."""
    raise DefinitionError(f"A query names the table {table.name!r} directly. Use context.read(...) instead.")


def create_placeholder(input_name: str, columns: Mapping[str, SqlType]) -> Rows:
    """Create an aliased `PlaceholderTable`, so that one query can read the same input more than once."""
    return PlaceholderTable(input_name, columns).alias()


def create_unbound_columns(columns: Mapping[str, SqlType]) -> Columns:
    """Create columns that belong to no table, for an expression that is rendered outside a query."""
    return sa.select(*(CheckedColumn(name, type_) for name, type_ in columns.items())).selected_columns


class DerivedTable(PlaceholderTable):
    """A subquery whose SQL differs between the engines. Its DuckDB SQL is hashed into stored fingerprints."""

    inherit_cache = False

    def render(self, engine: EngineName, render_element: Callable[[sa.ClauseElement], str]) -> str:
        """Return the parenthesized subquery for `engine`. `render_element` compiles a nested query or expression."""
        raise NotImplementedError


class ExplodedTable(DerivedTable):
    """The result of `explode`."""

    inherit_cache = False

    def __init__(self, query: Query, column: str, element: str) -> None:
        self.query = query
        self.column = column
        self.element = element
        self.passthrough_types = {name: other.type for name, other in query.selected_columns.items() if name != column}
        added_types = {element: get_element_type(query.selected_columns[column]), "position": INTEGER}
        super().__init__("exploded", self.passthrough_types | added_types)

    def render(self, engine: EngineName, render_element: Callable[[sa.ClauseElement], str]) -> str:
        query = render_element(self.query)
        if engine == "duckdb":
            column, element = quote_duckdb_identifier(self.column), quote_duckdb_identifier(self.element)
            added_columns = f'unnest({column}) AS {element}, generate_subscripts({column}, 1) - 1 AS "position"'
            return f"(SELECT * EXCLUDE ({column}), {added_columns} FROM ({query}))"
        column, element = quote_bigquery_identifier(self.column), quote_bigquery_identifier(self.element)
        passthrough_columns = "".join(f"_row.{quote_bigquery_identifier(name)}, " for name in self.passthrough_types)
        return (
            f"(SELECT {passthrough_columns}_element AS {element}, _offset AS position FROM ({query})"
            f" AS _row, UNNEST(_row.{column}) AS _element WITH OFFSET AS _offset)"
        )


class ExtendedTable(DerivedTable):
    """The result of `extend`."""

    inherit_cache = False

    def __init__(self, rows: Rows, columns: Mapping[str, Expression]) -> None:
        self.rows = rows
        self.added_columns = columns
        input_types = {name: column.type for name, column in rows.c.items()}
        added_types = {name: infer_type(column) or column.type for name, column in columns.items()}
        super().__init__("step", input_types | added_types)

    def render(self, engine: EngineName, render_element: Callable[[sa.ClauseElement], str]) -> str:
        keyword, quote = {
            "duckdb": ("EXCLUDE", quote_duckdb_identifier),
            "bigquery": ("EXCEPT", quote_bigquery_identifier),
        }[engine]
        replaced_names = [quote(name) for name in self.added_columns if name in self.rows.c]
        columns: list[Expression] = []
        if len(replaced_names) < len(self.rows.c):
            columns.append(sa.literal_column(f"* {keyword} ({', '.join(replaced_names)})" if replaced_names else "*"))
        columns += (column.label(name) for name, column in self.added_columns.items())
        return f"({render_element(sa.select(*columns).select_from(self.rows))})"


def explode(query: Query, column: str, element: str) -> Rows:
    """Unnest an array column into one row per element.

    Args:
        query: A SELECT with an array column.
        column: The name of that column. A row whose array is empty or NULL produces no rows.
        element: The name of the output column that contains the element.

    Returns:
        Rows with the other columns of `query`, `element`, and the element's 0-based index in `position`.

    Raises:
        DefinitionError: If `column` is not an array.
    """
    return ExplodedTable(query, column, element).alias()


def select(columns: Mapping[str, Any]) -> sa.Select[Any]:
    """Build a SELECT of named expressions.

    Args:
        columns: An expression or literal for each output column, by name.

    Returns:
        A SQLAlchemy SELECT, to which `.where`, `.group_by` and so on apply.

    Examples:
        >>> from ga4sdk.functions import select
        >>> select({"channel": "Email", "cost": 12.5}).selected_columns.keys()
        ['channel', 'cost']
    """
    return sa.select(*(to_expression(column).label(name) for name, column in columns.items()))


def extend(rows: Rows, columns: Mapping[str, Any]) -> Rows:
    """Add or replace columns in a subquery, so that later expressions can reuse them without repeating their SQL.

    Args:
        rows: The input rows.
        columns: An expression over `rows`, or a literal, for each added or replaced column, by name.

    Returns:
        Rows with the columns of `rows` and `columns`.

    Examples:
        >>> from ga4sdk.functions import extend, select
        >>> items = select({"price": 2.5, "quantity": 4}).subquery()
        >>> extend(items, {"revenue": items.c.price * items.c.quantity}).c.keys()
        ['price', 'quantity', 'revenue']
    """
    return ExtendedTable(rows, {name: to_expression(column) for name, column in columns.items()}).alias()


def first_of_each(rows: Rows, key: Sequence[str], order_by: Sequence[Any] = ()) -> sa.Select[Any]:
    """Select one row for each value of `key`, deterministically.

    Args:
        rows: The input rows.
        key: The names of the key's columns.
        order_by: Sort keys over `rows`. The first row in this order is selected. The other columns break ties.

    Returns:
        A SELECT with the columns of `rows`.
    """
    sort_keys = [*order_by, *(to_sort_key(column) for column in rows.c if column.name not in key)]
    rank = sa.func.row_number().over(partition_by=[rows.c[name] for name in key], order_by=sort_keys or None)
    ranked_rows = sa.select(rows, rank.label("_rank")).subquery()
    return sa.select(*(ranked_rows.c[column.name] for column in rows.c)).where(ranked_rows.c._rank == 1)
