"""Runs one query over Arrow tables."""

from tests.support.googlesql.lexing import find_quoted_table_names
from tests.support.googlesql.relations import Relation, build_wildcard_union
from tests.support.googlesql.runtime import SqlError
from tests.support.googlesql.service import evaluate_query

VIEW = object()  # A value in `tables` that represents a view, which no wildcard may match.


def run_query(sql, tables=None):
    """Return the rows of `sql` as dicts. `tables` has keys such as "p.d.events_20260301", oldest first."""
    tables = tables or {}
    relations = {name: _resolve_wildcard(name, tables) for name in find_quoted_table_names(sql) if name.endswith("*")}
    relations |= {name: Relation.from_arrow(table) for name, table in tables.items() if f"`{name}`" in sql}
    return evaluate_query(sql, relations).to_dicts()


def _resolve_wildcard(pattern, tables):
    prefix = pattern[:-1]
    matches = {name.removeprefix(prefix): table for name, table in tables.items() if name.startswith(prefix)}
    if not matches:
        raise SqlError(f"{pattern} does not match any table.")
    if any(table is VIEW for table in matches.values()):
        raise SqlError("Views cannot be queried through prefix.")
    relations = {suffix: Relation.from_arrow(table) for suffix, table in matches.items()}
    return build_wildcard_union(list(relations.values())[-1].fields, relations)
