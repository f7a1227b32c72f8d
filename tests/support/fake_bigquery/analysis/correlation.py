"""BigQuery runs a correlated subquery on another table only if it can rewrite it as an equi-join."""

from tests.support.fake_bigquery.analysis.tree import split_conjuncts
from tests.support.fake_bigquery.errors import require

_ARRAY, _EXISTS, _IN = 1, 2, 3
_MESSAGE = (
    "Correlated subqueries that reference other tables are not supported unless they can be de-correlated, "
    "such as by transforming them into an efficient JOIN."
)


def validate_correlated_subqueries(statement):
    nodes = list(statement.walk())
    entries = {node.with_query_name: node for node in nodes if node.kind == "WithEntry"}
    for node in nodes:
        if node.kind == "SubqueryExpr" and node.parameter_list and _reads_table(node.subquery, entries):
            require(_can_decorrelate(node), _MESSAGE)


def _reads_table(scan, entries):
    """Return whether `scan` reads a table. Uncorrelated subqueries are evaluated once, so they are ignored."""
    if scan.kind == "WithRefScan":
        return _reads_table(entries[scan.with_query_name], entries)
    if scan.kind == "SubqueryExpr" and not scan.parameter_list:
        return False
    return scan.kind == "TableScan" or any(_reads_table(child, entries) for child in scan.children)


def _can_decorrelate(subquery):
    subquery_nodes = list(subquery.subquery.walk())
    if subquery.subquery_type == _ARRAY or any(map(_prevents_decorrelation, subquery_nodes)):
        return False
    filters = [part for node in subquery_nodes for part in split_conjuncts(node.filter_expr or node.join_expr)]
    return subquery.subquery_type == _IN or any(_is_join_key(part, subquery_nodes) for part in filters)


def _prevents_decorrelation(node):
    is_ordered = node.kind in ("OrderByScan", "LimitOffsetScan") and _is_correlated(node)
    return is_ordered or node.subquery_type in (_EXISTS, _IN)


def _is_join_key(condition, subquery_nodes):
    unnests_outer_row = any(_is_correlated(array) for node in subquery_nodes for array in node.array_expr_list)
    return condition.function_name == "$equal" and (unnests_outer_row or _is_correlated(condition))


def _is_correlated(node):
    return any(descendant.is_correlated for descendant in node.walk())
