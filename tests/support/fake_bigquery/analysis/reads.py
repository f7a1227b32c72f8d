"""Column pruning: finds the leaf fields that a statement needs, by propagating demand from its output to its scans.

A path is a tuple of struct field indexes. Arrays add no path element, and the empty path is the whole value.
"""

from collections import defaultdict
from dataclasses import dataclass

from tests.support.fake_bigquery.analysis.conditions import extract_condition, get_literal_bool
from tests.support.fake_bigquery.analysis.tree import split_conjuncts

_WHOLE_VALUE = frozenset({()})
_SUBSCRIPTS = {"$array_at_offset", "$array_at_ordinal", "$safe_array_at_offset", "$safe_array_at_ordinal"}
_INNER, _LEFT, _RIGHT = 0, 1, 2


@dataclass(frozen=True)
class TableScan:
    """One table scan.

    `columns` are all referenced columns, `paths` the required paths from the row, and `conditions` the pruning
    conditions by column index.
    """

    table: str
    columns: frozenset
    paths: frozenset
    conditions: dict
    is_unfiltered: bool


def find_reads(statement, source):
    """Return the table scans of `statement`. The scan of a DELETE's or UPDATE's target comes last."""
    finder = _ScanFinder(source)
    finder.visit_statement(statement)
    return tuple(finder.reads)


def _has_false_filter(filters):
    return any(get_literal_bool(expression) is False for expression in filters)


class _ScanFinder:
    """A visitor. Column ids are unique in a statement, so one demand map suffices if consumers are visited first."""

    def __init__(self, source):
        self.reads = []
        self._source = source
        self._demand = defaultdict(set)
        self._references = defaultdict(list)

    def visit_statement(self, node):
        if _has_false_filter(split_conjuncts(node.where_expr)):
            return
        if node.query:
            self._require_columns(
                [item.column for item in node.output_column_list] + list(node.query_output_column_list)
            )
            self._visit_scan(node.query)
        self._visit_expressions([*node.row_list, *(item.set_value for item in node.update_item_list)])
        self._visit_expressions([node.expression, node.where_expr])
        if node.where_expr:
            self._visit_scan(node.table_scan, split_conjuncts(node.where_expr))

    def _require_columns(self, columns):
        for column in columns:
            self._demand[column.column_id].add(())

    def _visit_expressions(self, nodes):
        for node in filter(None, nodes):
            self._visit_expression(node)

    def _visit_expression(self, node, paths=_WHOLE_VALUE):
        match node.kind:
            case "ColumnRef":
                self._demand[node.column.column_id] |= paths
            case "GetStructField":
                self._visit_expression(node.expr, {(node.field_idx, *path) for path in paths})
            case "MakeStruct":
                self._visit_struct(node, paths)
            case "SubqueryExpr":
                self._visit_subquery(node, paths)
            case "FunctionCall" if node.function_name in _SUBSCRIPTS:
                self._visit_expression(node.argument_list[0], paths)
                self._visit_expression(node.argument_list[1])
            case _:
                self._visit_expressions(node.children)

    def _visit_struct(self, node, paths):
        for index, part in enumerate(node.field_list):
            if field_paths := {path[1:] for path in paths if path[:1] in ((), (index,))}:
                self._visit_expression(part, field_paths)

    def _visit_subquery(self, node, paths):
        self._visit_expressions([node.in_expr])
        if node.subquery_type != 2:  # EXISTS needs no column.
            self._demand[node.subquery.column_list[0].column_id] |= paths
        self._visit_scan(node.subquery)

    def _visit_computed_columns(self, computed_columns):
        for computed in computed_columns:
            if paths := self._demand[computed.column.column_id]:
                self._visit_expression(computed.expr, frozenset(paths))

    def _propagate_demand(self, outputs, inputs):
        for output, source in zip(outputs, inputs, strict=True):
            self._demand[source.column_id] |= self._demand[output.column_id]

    def _visit_scan(self, node, filters=()):
        """Visit the scan `node`. `filters` are true for every output row, and are pushed down while that holds."""
        if not _has_false_filter(filters):
            _SCAN_VISITORS.get(node.kind, _ScanFinder._visit_other_scan)(self, node, filters)

    def _visit_table(self, node, filters):
        columns = list(zip(node.column_index_list, node.column_list, strict=True))
        paths = {(index, *path) for index, column in columns for path in self._demand[column.column_id]}
        conditions = {index: extract_condition(filters, column.column_id, self._source) for index, column in columns}
        names = frozenset(column.name.lower() for column in node.column_list)
        self.reads.append(
            TableScan(node.table.name, names, frozenset(paths), conditions, all(map(get_literal_bool, filters)))
        )

    def _visit_projection(self, node, filters):
        self._visit_computed_columns(node.expr_list)
        self._visit_expressions(node.order_by_item_list)
        self._visit_scan(node.input_scan, filters)

    def _visit_filter(self, node, filters):
        self._visit_expression(node.filter_expr)
        self._visit_scan(node.input_scan, [*filters, *split_conjuncts(node.filter_expr)])

    def _visit_unnest(self, node, filters):
        self._visit_expressions([node.join_expr])
        for array, element in zip(node.array_expr_list, node.element_column_list, strict=True):
            self._visit_expression(array, frozenset(self._demand[element.column_id]) or _WHOLE_VALUE)
        if node.input_scan:
            self._visit_scan(node.input_scan, filters)

    def _visit_join(self, node, filters):
        self._visit_expressions([node.join_expr])
        join_filters = split_conjuncts(node.join_expr)
        all_filters = [*filters, *join_filters]
        filters_by_join_type = {
            _INNER: (all_filters, all_filters),
            _LEFT: (filters, join_filters),
            _RIGHT: (join_filters, filters),
        }
        left, right = filters_by_join_type.get(node.join_type, ((), ()))
        self._visit_scan(node.right_scan, right)
        self._visit_scan(node.left_scan, left)

    def _visit_aggregate(self, node, filters):
        self._visit_computed_columns(node.aggregate_list)
        self._visit_expressions(node.group_by_list)
        self._visit_scan(node.input_scan)

    def _visit_analytic(self, node, filters):
        for group in node.function_group_list:
            if any(self._demand[item.column.column_id] for item in group.analytic_function_list):
                self._visit_computed_columns(group.analytic_function_list)
                self._visit_expressions([group.partition_by, group.order_by])
        self._visit_scan(node.input_scan)

    def _visit_limit(self, node, filters):
        if node.limit.kind != "Literal" or node.limit.value.value.int64_value:
            self._visit_scan(node.input_scan)

    def _visit_set_operation(self, node, filters):
        if node.op_type:  # All but UNION ALL compare whole rows.
            self._require_columns(node.column_list)
        for item in node.input_item_list:
            self._propagate_demand(node.column_list, item.output_column_list)
            self._visit_scan(item.scan)

    def _visit_with(self, node, filters):
        self._visit_scan(node.query, filters)
        for entry in reversed(node.with_entry_list):
            if references := self._references.pop(entry.with_query_name, None):
                for reference in references:
                    self._propagate_demand(reference.column_list, entry.with_subquery.column_list)
                self._visit_scan(entry.with_subquery)

    def _visit_with_reference(self, node, filters):
        self._references[node.with_query_name].append(node)

    def _visit_other_scan(self, node, filters):
        """Visit an uncommon kind of scan, assuming that it needs all of its input columns."""
        scans = [child for child in node.children if child.kind.endswith("Scan") or child.scan]
        self._visit_expressions(child for child in node.children if child not in scans)
        for scan in (child.scan or child for child in scans):
            self._require_columns(scan.column_list)
            self._visit_scan(scan)


_SCAN_VISITORS = {
    "TableScan": _ScanFinder._visit_table,
    "ProjectScan": _ScanFinder._visit_projection,
    "OrderByScan": _ScanFinder._visit_projection,
    "FilterScan": _ScanFinder._visit_filter,
    "ArrayScan": _ScanFinder._visit_unnest,
    "JoinScan": _ScanFinder._visit_join,
    "AggregateScan": _ScanFinder._visit_aggregate,
    "AnalyticScan": _ScanFinder._visit_analytic,
    "LimitOffsetScan": _ScanFinder._visit_limit,
    "SetOperationScan": _ScanFinder._visit_set_operation,
    "WithScan": _ScanFinder._visit_with,
    "WithRefScan": _ScanFinder._visit_with_reference,
}
