"""Common subexpression elimination: computes expressions in nested projections, each shared part once per row."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import attrs

from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.types import Expression

type RowTags = frozenset[str] | None
"""The caller's tags of the rows on which a value is required. None means all rows."""

# A node's SQL refers to another node by its index between NULs, which no rendered literal contains.
_REFERENCE_PATTERN = re.compile("\0(\\d+)\0")
_MAX_NAME_HINT_LENGTH = 40


@attrs.define
class _Node:
    name_hint: str
    sql: str
    row_tags: RowTags = frozenset()
    is_output: bool = False

    @property
    def child_indexes(self) -> list[int]:
        return [int(index) for index in _REFERENCE_PATTERN.findall(self.sql)]


class SubexpressionEliminator:
    """Collects output expressions, and builds the projections that compute them.

    Each output and each `NamedExpression` inside one is a node. Nodes with the same SQL are merged.
    """

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._nodes: list[_Node] = []  # In topological order: children precede their parents.
        self._index_by_sql: dict[str, int] = {}
        self._rendered_by_id: dict[int, tuple[NamedExpression, str]] = {}

    @property
    def named_expressions(self) -> Iterable[NamedExpression]:
        """Every `NamedExpression` in the outputs, including the inline ones."""
        return (expression for expression, _ in self._rendered_by_id.values())

    def add_output(self, name_hint: str, expression: Expression, row_tags: RowTags) -> str:
        """Require `expression` on the rows with `row_tags`, and return the name of the column that will contain it."""
        index = self._intern_node(name_hint, self._dialect.render(expression, render_named=self._render_reference))
        node = self._nodes[index]
        node.is_output = True
        node.row_tags = _union_row_tags(node.row_tags, row_tags)
        return self._get_column_name(index)

    def build_projections(self, build_condition: Callable[[frozenset[str]], str | None]) -> list[list[str]]:
        """Return lists of `expression AS name`, each of which reads only the columns of earlier lists.

        Args:
            build_condition: A function from row tags to the SQL condition that matches those rows, or to None for
                all rows. A column is NULL on the rows that do not require it.
        """
        self._propagate_row_tags()
        use_counts = Counter(child for node in self._nodes for child in node.child_indexes)
        sql_by_index: dict[int, str] = {}
        depths: dict[int, int] = {}
        projections: dict[int, list[str]] = defaultdict(list)
        for index, node in enumerate(self._nodes):
            sql = _REFERENCE_PATTERN.sub(lambda match: sql_by_index[int(match[1])], node.sql)
            depths[index] = max((depths[child] for child in node.child_indexes), default=0)
            if node.is_output or (use_counts[index] > 1 and not _is_single_token(sql)):
                condition = None if node.row_tags is None else build_condition(node.row_tags)
                column_sql = f"CASE WHEN {condition} THEN {sql} END" if condition else sql
                sql = self._dialect.quote_identifier(self._get_column_name(index))
                projections[depths[index]].append(f"{column_sql} AS {sql}")
                depths[index] += 1
            sql_by_index[index] = sql
        return [projections[depth] for depth in sorted(projections)]

    def _render_reference(self, expression: NamedExpression, render_body: Callable[[], str]) -> str:
        if id(expression) not in self._rendered_by_id:
            sql = render_body()
            if not expression.is_inline:
                sql = f"\0{self._intern_node(expression.kind, sql)}\0"
            self._rendered_by_id[id(expression)] = (expression, sql)
        return self._rendered_by_id[id(expression)][1]

    def _intern_node(self, name_hint: str, sql: str) -> int:
        """Return the index of the node that computes `sql`, and create the node if there is none."""
        if reference := _REFERENCE_PATTERN.fullmatch(sql):
            return int(reference[1])
        if sql not in self._index_by_sql:
            self._index_by_sql[sql] = len(self._nodes)
            self._nodes.append(_Node(name_hint, sql))
        return self._index_by_sql[sql]

    def _get_column_name(self, index: int) -> str:
        slug = re.sub(r"[^a-z0-9]+", "_", self._nodes[index].name_hint.lower())
        return f"_{index}_{slug[:_MAX_NAME_HINT_LENGTH].strip('_')}"

    def _propagate_row_tags(self) -> None:
        """Require each node on every row on which one of its parents is required."""
        for node in reversed(self._nodes):
            for index in node.child_indexes:
                child = self._nodes[index]
                child.row_tags = _union_row_tags(child.row_tags, node.row_tags)


def _union_row_tags(left: RowTags, right: RowTags) -> RowTags:
    return None if left is None or right is None else left | right


def _is_single_token(sql: str) -> bool:
    return re.fullmatch(r"[\w`\"]+", sql) is not None
