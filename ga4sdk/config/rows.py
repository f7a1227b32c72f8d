"""Parses steps and assertions, which operate on a table's output rows."""

import attrs
import sqlalchemy as sa

from ga4sdk.assertions import standard
from ga4sdk.assertions.standard import Assertion
from ga4sdk.config.expressions import ExpressionBuilder, ExpressionParser
from ga4sdk.config.nodes import ConfigNode
from ga4sdk.errors import suggest_name
from ga4sdk.sql.relations import Query, Rows, select

ASSERTION_FORMS = ("never", "unique", "required")
_DEFAULT_SAMPLE_COLUMN_COUNT = 5


def parse_step(node: ConfigNode) -> ExpressionBuilder:
    """Return a step that adds or replaces `columns`, and keeps the rows that satisfy `where`."""
    node.validate_keys(["columns", "where"])
    column_nodes = node["columns"].get_children() if "columns" in node else {}
    columns = {name: ExpressionParser().parse_value(column_node) for name, column_node in column_nodes.items()}
    conditions = [ExpressionParser().parse_condition(node["where"])] if "where" in node else []

    def apply_step(rows: Rows) -> Query:
        computed = {name: build(rows.c) for name, build in columns.items()}
        return select(dict(rows.c.items()) | computed).where(*(condition(rows.c) for condition in conditions))

    return apply_step


def parse_assertion(node: ConfigNode) -> Assertion:
    form = next(key for key in ASSERTION_FORMS if key in node)
    node.validate_keys([form, "name", "description", "blocking", *(["show"] if form == "never" else [])])
    query = _parse_never_query(node) if form == "never" else _parse_column_query(form, node[form])
    description = node["description"].get_string() if "description" in node else ""
    assertion = Assertion(node["name"].get_string(), query, description)
    return attrs.evolve(assertion, blocking=node["blocking"].get_bool()) if "blocking" in node else assertion


def _parse_never_query(node: ConfigNode) -> ExpressionBuilder:
    is_invalid = ExpressionParser().parse_condition(node["never"])

    def select_invalid_rows(rows: Rows) -> Query:
        sample_columns = (
            _get_column_names(node["show"], rows) if "show" in node else rows.c.keys()[:_DEFAULT_SAMPLE_COLUMN_COUNT]
        )
        return sa.select(*(rows.c[name] for name in sample_columns)).where(is_invalid(rows.c))

    return select_invalid_rows


def _parse_column_query(form: str, node: ConfigNode) -> ExpressionBuilder:
    create_assertion = standard.unique if form == "unique" else standard.required
    return lambda rows: create_assertion(*_get_column_names(node, rows)).query(rows)


def _get_column_names(node: ConfigNode, rows: Rows) -> list[str]:
    """Return the column names in `node`. An unknown name raises, since its assertion would check nothing."""
    for element in node.get_elements():
        if element.get_string() not in rows.c:
            element.raise_error(f"The table has no such column. {suggest_name(element.get_string(), rows.c.keys())}")
    return [element.get_string() for element in node.get_elements()] or node.raise_error("List at least one column.")
