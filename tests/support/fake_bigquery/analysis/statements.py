"""Statement analysis with ZetaSQL, reduced to plain data that can be cached."""

import datetime as dt
import functools
import re
from dataclasses import dataclass, replace

from tests.support.fake_bigquery.analysis.correlation import validate_correlated_subqueries
from tests.support.fake_bigquery.analysis.definitions import (
    TableDefinition,
    parse_added_columns,
    parse_definition,
    parse_options,
)
from tests.support.fake_bigquery.analysis.reads import find_reads
from tests.support.fake_bigquery.analysis.tree import Node
from tests.support.fake_bigquery.errors import require
from tests.support.googlesql import SqlError
from tests.support.googlesql.lexing import find_quoted_table_names, replace_names, replace_varying_literals
from tests.support.googlesql.schema import field_from_proto
from tests.support.googlesql.service import analyze_statement

_STATEMENT_TYPES = {
    "QueryStmt": "SELECT",
    "InsertStmt": "INSERT",
    "DeleteStmt": "DELETE",
    "UpdateStmt": "UPDATE",
    "AssertStmt": "ASSERT",
    "BeginStmt": "BEGIN_TRANSACTION",
    "CommitStmt": "COMMIT_TRANSACTION",
    "RollbackStmt": "ROLLBACK_TRANSACTION",
    "CreateTableStmt": "CREATE_TABLE",
    "CreateTableAsSelectStmt": "CREATE_TABLE_AS_SELECT",
    "CreateViewStmt": "CREATE_VIEW",
    "AlterTableStmt": "ALTER_TABLE",
}
_FIRST_PLACEHOLDER_DATE, _PLACEHOLDER_TEXT = dt.date(7001, 1, 1), "placeholder text "
_PLACEHOLDER_PATTERN = re.compile(rf"\b700\d[-,]|{_PLACEHOLDER_TEXT}")


@dataclass(frozen=True)
class Analysis:
    """The result of analysis. `columns` are those that a query returns, an INSERT fills or an UPDATE sets."""

    type: str
    reads: tuple
    columns: tuple
    result_fields: tuple
    definition: TableDefinition | None
    options: dict
    added_columns: tuple
    if_exists: bool
    description: str


def analyze_sql(sql, schemas):
    """Analyze `sql`. Table names and varying literals become placeholders first, to increase cache hits."""
    aliases = {
        name: f"table.{index}"
        for index, name in enumerate(find_quoted_table_names(sql))
        if name in schemas or _is_fully_qualified(name)
    }
    aliased_sql = replace_names(sql, {name: f"`{alias}`" for name, alias in aliases.items()})
    tables = tuple((aliases[name], fields) for name, fields in schemas.items())
    try:
        analysis = _analyze_with_placeholders(aliased_sql, tables) or _analyze_cached(aliased_sql, tables)
    except SqlError:
        analyze_statement(sql, schemas)  # Raises the same error with the original table names.
        raise
    names = {alias: name for name, alias in aliases.items()}
    return replace(analysis, reads=tuple(replace(read, table=names[read.table]) for read in analysis.reads))


def _analyze_with_placeholders(sql, tables):
    """Analyze `sql` with placeholder literals. Return None if the original literals cannot all be restored."""
    literals_by_placeholder = {}

    def create_placeholder(value):
        placeholder = (
            _FIRST_PLACEHOLDER_DATE + dt.timedelta(len(literals_by_placeholder))
            if isinstance(value, dt.date)
            else f"{_PLACEHOLDER_TEXT}{len(literals_by_placeholder)}"
        )
        literals_by_placeholder[placeholder] = value
        return f"DATE '{placeholder}'" if isinstance(value, dt.date) else f"'{placeholder}'"

    try:
        analysis = _analyze_cached(replace_varying_literals(sql, create_placeholder), tables)
    except SqlError:
        return None
    reads = tuple(
        replace(
            read,
            conditions={
                index: condition and condition.replace_literals(literals_by_placeholder)
                for index, condition in read.conditions.items()
            },
        )
        for read in analysis.reads
    )
    analysis = replace(analysis, reads=reads)
    return None if literals_by_placeholder and _PLACEHOLDER_PATTERN.search(repr(analysis)) else analysis


def _is_fully_qualified(name):
    return name.count(".") > 1


@functools.lru_cache(maxsize=2000)
def _analyze_cached(sql, schemas):
    node, source = Node(analyze_statement(sql, dict(schemas))), sql.encode()
    require(not node.create_scope, "The fake server does not support temporary tables")
    require(not node.insert_mode, "INSERT OR IGNORE, REPLACE and UPDATE are not supported")
    validate_correlated_subqueries(node)
    return Analysis(
        type=_STATEMENT_TYPES.get(node.kind) or f"DROP_{node.object_type.upper()}",
        reads=find_reads(node, source),
        columns=_get_column_names(node),
        result_fields=tuple(field_from_proto(output.name, output.column.type) for output in node.output_column_list),
        definition=parse_definition(node, source) if node.kind.startswith("Create") else None,
        options=parse_options(node, source),
        added_columns=parse_added_columns(node, source),
        if_exists=bool(node.is_if_exists),
        description=node.description or "Assertion failed",
    )


def _get_column_names(node):
    targets = [item.target for item in node.update_item_list]
    require(all(target.kind == "ColumnRef" for target in targets), "The fake server's UPDATE only sets whole columns")
    return tuple(
        column.name
        for column in node.output_column_list or node.insert_column_list or [target.column for target in targets]
    )
