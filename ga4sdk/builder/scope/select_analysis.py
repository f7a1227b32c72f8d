"""The scope analysis of one SELECT: its joins, aggregates, windows and subqueries."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from ga4sdk.builder.scope.clauses import Clauses, get_date_range, split_conjunction
from ga4sdk.builder.scope.lineage import (
    AGGREGATE_FUNCTIONS,
    NO_WINDOW,
    Facts,
    Lineage,
    Relation,
    Violation,
    decompose_expression,
    merge_alternatives,
    unwrap_expression,
)
from ga4sdk.builder.scope.state import AnalysisState
from ga4sdk.sql.constructs import RawSql

_CUMULATIVE_FUNCTIONS = {
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "ntile",
    "count",
    "sum",
    "avg",
}
_UNBOUNDED_FRAMES = [sa.func.count().over(rows=(None, end)).rows for end in (-1, 0, None)]
_TRACED_TYPES = (sa.ScalarSelect, sa.SelectBase, sa.TextClause, sa.ColumnClause, RawSql)
_EQUALITY_OPERATORS = (operators.eq, operators.is_not_distinct_from)

type Equality = tuple[Lineage, Lineage]


class SelectAnalysis:
    """The analysis of one SELECT, or of expressions over unbound columns. `outer` is the SELECT that contains it."""

    def __init__(
        self, analysis: AnalysisState, outer: SelectAnalysis | None = None, *, has_unbound_columns: bool = False
    ) -> None:
        self.analysis, self.terms, self.outer = analysis, analysis.terms, outer
        self.has_unbound_columns = has_unbound_columns
        self.relations: dict[int, Relation] = {}
        self.correlations: list[Equality] = []
        """Pairs of an expression of this SELECT and the expression of the outer one that it equals."""
        self.has_opaque_condition = False
        self._column_indexes: dict[int, Mapping[str, int]] = {}
        self._lineage_cache: dict[int, tuple[Any, Lineage]] = {}
        self._equal_facts: dict[tuple[int, frozenset[int]], Facts] = {}
        self._checked_ids: set[int] = set()
        self._fixed_values: list[Lineage] = []
        self._group_keys: list[Lineage] = []
        self._is_checking = has_unbound_columns
        self._has_aggregate = False
        self._has_temporal_condition = False

    @property
    def is_partitioned(self) -> bool:
        return self.has_unbound_columns or any(relation.is_partitioned for relation in self.relations.values())

    @property
    def has_window(self) -> bool:
        return any(relation.has_window for relation in self.relations.values())

    @property
    def _may_span_partitions(self) -> bool:
        """Whether a declared window permits this SELECT to combine rows of several dates."""
        return self.analysis.by_date and self.has_window

    def analyse_select(self, select: sa.Select[Any], compared: Sequence[Lineage] = ()) -> Relation:
        """Analyse `select`. `compared` is the left operand if it is the subquery of IN."""
        return self.analyse_clauses(self.analysis.syntax.get_clauses(select), list(select.selected_columns), compared)

    def analyse_clauses(self, clauses: Clauses, selected: Sequence[Any], compared: Sequence[Lineage] = ()) -> Relation:
        self._add_sources(clauses)
        conditions = [part for condition in clauses.conditions for part in split_conjunction(condition)]
        equalities = [pair for condition in conditions for pair in self._find_equalities(condition)]
        self._apply_equalities(equalities)
        self._check_date_ranges(conditions, equalities)
        self._check_joins(equalities)
        self._lineage_cache.clear()
        self._group_keys = [self._trace_group_key(key, selected) for key in clauses.group_by]
        self._is_checking = True
        self._lineage_cache.clear()
        for expression in (*conditions, *selected):
            self._check_expression(expression)
        if self._has_aggregate and not self._may_span_partitions:
            self._require_partition("an aggregate", self._group_keys)
        if clauses.has_limit and not (self.outer and self._may_span_partitions):
            self._require_partition("LIMIT or OFFSET", ())
        self.correlations += (
            (self.trace_expression(own), other) for own, other in zip(selected, compared, strict=False)
        )
        return self._create_relation(selected)

    def trace_expression(self, expression: Any) -> Lineage:
        """Return the lineage of `expression`, and check the windows and subqueries in it."""
        if cached := self._lineage_cache.get(id(expression)):
            return cached[1]
        self.analysis.visit_count += 1
        result = self._compute_lineage(unwrap_expression(expression))
        if facts := self._equal_facts.get((result.term, result.sources)):
            result = result._replace(facts=result.facts | facts)
        if facts := self.analysis.key_facts.get(result.term):
            result = result._replace(facts=result.facts | facts)
        self._lineage_cache[id(expression)] = expression, result
        return result

    def _check_expression(self, expression: Any) -> None:
        """Check the windows, aggregates and subqueries in `expression`, and trace only the columns that they need."""
        inner = unwrap_expression(expression)
        if id(inner) in self._checked_ids or not self.analysis.syntax.needs_check(inner):
            return
        self._checked_ids.add(id(inner))
        if self._may_span_partitions or isinstance(inner, _TRACED_TYPES) or _is_in_subquery(inner):
            self.trace_expression(inner)
        elif isinstance(inner, sa.Over):
            self._check_window(inner)
        else:
            kind, operands = decompose_expression(inner)
            self._has_aggregate |= kind in AGGREGATE_FUNCTIONS
            for operand in operands:
                self._check_expression(operand)

    def _add_sources(self, clauses: Clauses) -> None:
        for key, source in clauses.sources.items():
            # SQLAlchemy does not correlate a subquery's only FROM element.
            if self.outer is None or len(clauses.sources) == 1 or self.outer._find_declaring_select(key) is None:
                self.relations[key] = self.analysis.analyse_relation(source)
                self._column_indexes[key] = {name: index for index, name in enumerate(source.c.keys())}
        if not clauses.sources:
            texts = (clause.text for clause in clauses.conditions if isinstance(clause, sa.TextClause))
            self.analysis.texts += [f"FROM {text}" for text in texts if len(text.split()) <= 3]

    def _find_declaring_select(self, source_id: int) -> SelectAnalysis | None:
        """Return the SELECT, this or an outer one, that has the FROM element with `source_id`."""
        if source_id in self.relations:
            return self
        return self.outer._find_declaring_select(source_id) if self.outer else None

    def _trace_column(self, source_id: int, name: str) -> Lineage:
        select = self._find_declaring_select(source_id)
        if select is None or name not in select._column_indexes[source_id]:
            return self.analysis.create_opaque_lineage()
        lineage = select.relations[source_id].trace_column(select._column_indexes[source_id][name])
        return lineage._replace(sources=frozenset({source_id}))

    def _create_relation(self, selected: Sequence[Any]) -> Relation:
        keys = [key.term for key in self._group_keys if self.terms.get_column_name(key.term) != "property_id"]

        def trace_column(index: int) -> Lineage:
            column = self.trace_expression(selected[index])
            return column._replace(is_identifier=True) if keys == [column.term] else column

        dates = (self.trace_expression(column) for column in selected if isinstance(column.type, sa.Date))
        has_own_date = self._may_span_partitions and any(date.window == NO_WINDOW for date in dates)
        return Relation(len(selected), trace_column, self.is_partitioned, self.has_window and not has_own_date)

    def _compute_lineage(self, expression: Any) -> Lineage:
        match expression:
            case sa.ColumnClause():
                return self._trace_column_reference(expression)
            case sa.BindParameter() | sa.Null() | sa.True_() | sa.False_():
                term = self.terms.intern_term(("constant", repr(getattr(expression, "value", type(expression)))))
                return Lineage(term, is_constant=True)
            case sa.Over():
                return self._trace_window(expression)
            case sa.ScalarSelect() | sa.SelectBase():
                return self._trace_subquery(expression)
            case sa.BinaryExpression(right=subquery) if _is_in_subquery(expression):
                left = unwrap_expression(expression.left)
                compared = [
                    self.trace_expression(part) for part in (left.clauses if isinstance(left, sa.Tuple) else [left])
                ]
                return self.terms.derive_lineage(
                    "in", expression, [*compared, self._trace_subquery(subquery, compared)]
                )
            case sa.TextClause():
                self.analysis.texts.append(expression.text)
            case RawSql():
                self.analysis.texts.append(expression)
        kind, operands = decompose_expression(expression)
        result = self.terms.derive_lineage(kind, expression, [self.trace_expression(operand) for operand in operands])
        if kind not in AGGREGATE_FUNCTIONS:
            return result
        self._has_aggregate = True
        is_bounded = result.is_temporal or self._has_temporal_condition or self._is_bounded(self._group_keys)
        result = result._replace(is_constant=False)
        return result if is_bounded else self._mark_unbounded(result, "an aggregate", self._group_keys)

    def _mark_unbounded(self, result: Lineage, operation: str, keys: Sequence[Lineage]) -> Lineage:
        """Mark a value that depends on how many dates a run reads. It is a violation if it reaches the output."""
        self.analysis.has_unbounded_value = True
        return result._replace(unbounded=self.analysis.create_violation(operation, keys))

    def _trace_column_reference(self, column: sa.ColumnClause[Any]) -> Lineage:
        if column.table is not None:
            return self._trace_column(id(column.table), column.key)
        if column.is_literal:
            self.analysis.texts.append(column.name)
            if column.name.isdigit():
                return Lineage(self.terms.intern_term(("constant", column.name)), is_constant=True)
        if self.has_unbound_columns:
            term = self.terms.intern_column(column.name)
            return Lineage(term, frozenset({term}))
        return self._resolve_name(column.name)

    def _resolve_name(self, name: str) -> Lineage:
        matches = [key for key, indexes in self._column_indexes.items() if name in indexes]
        return self._trace_column(matches[0], name) if len(matches) == 1 else self.analysis.create_opaque_lineage()

    def _trace_group_key(self, key: Any, selected: Sequence[Any]) -> Lineage:
        """Evaluate a GROUP BY element, which may be a label's name or a column's position."""
        name = getattr(key, "element", None)
        if isinstance(name, str):
            column = next((column for column in selected if getattr(column, "name", None) == name), None)
            return self._resolve_name(name) if column is None else self.trace_expression(column)
        result = self.trace_expression(key)
        return self.analysis.create_opaque_lineage() if result.is_constant and not isinstance(key, sa.Label) else result

    def _check_window(self, window: sa.Over[Any]) -> tuple[str, list[Lineage]]:
        """Check the PARTITION BY of `window` and its function's operands. Return its description and its keys."""
        kind, operands = decompose_expression(_get_window_function(window))
        clauses = () if window.partition_by is None else window.partition_by
        keys = [
            self._trace_group_key(key, ())
            for key in clauses
            if not isinstance(unwrap_expression(key), sa.BindParameter)
        ]
        operation = f"the window function {kind}()"
        if self._is_checking:
            for operand in operands:
                self._check_expression(operand)
            if not self._may_span_partitions:
                self._require_partition(operation, keys)
        return operation, keys

    def _trace_window(self, window: sa.Over[Any]) -> Lineage:
        operation, keys = self._check_window(window)
        function = _get_window_function(window)
        kind, operands = decompose_expression(function)
        result = self.terms.derive_lineage(kind, function, [self.trace_expression(operand) for operand in operands])
        is_cumulative = kind in _CUMULATIVE_FUNCTIONS and all(map(_is_unbounded_frame, (window.range_, window.rows)))
        if is_cumulative and not self._is_bounded(keys):
            result = self._mark_unbounded(result, operation, keys)
        return result._replace(term=self.terms.create_unique(), facts=result.facts - {result.term}, is_constant=False)

    def _trace_subquery(self, subquery: Any, compared: Sequence[Lineage] = ()) -> Lineage:
        query = subquery.element if isinstance(subquery, sa.ScalarSelect) else subquery
        if not self._is_checking:
            return Lineage(self.terms.create_unique())
        inner = SelectAnalysis(self.analysis, self)
        if isinstance(query, sa.Select):
            relation = inner.analyse_select(query, compared)
        else:
            relation = self.analysis.analyse_relation(query)
            inner.correlations += zip(relation.trace_all_columns(), compared, strict=False)
        is_exempt = inner.has_opaque_condition or (self.analysis.by_date and (relation.has_window or inner.has_window))
        if (
            relation.is_partitioned
            and not is_exempt
            and not self._is_same_partition(inner.correlations, inner._fixed_values)
        ):
            self.analysis.report_violation("a subquery", (own for own, _ in inner.correlations))
        return merge_alternatives(
            self.terms.create_unique(), [relation.trace_column(0)] if relation.column_count else []
        )

    def _is_same_partition(self, pairs: Sequence[Equality], fixed: Sequence[Lineage]) -> bool:
        """Return whether `pairs` restrict a subquery to the partition of this SELECT's row."""
        pairs = [(inner, outer) for inner, outer in pairs if inner.shift == outer.shift]
        determines = self.analysis.determines_partition
        is_own_row = not self.is_partitioned or determines([*(outer for _, outer in pairs), *self._fixed_values])
        return is_own_row and determines([*(inner for inner, _ in pairs), *fixed])

    def _is_bounded(self, keys: Sequence[Lineage]) -> bool:
        """Return whether groups by `keys` may be limited to a range of dates, in a SELECT that has a window."""
        if not self._may_span_partitions or any(key.is_temporal for key in keys):
            return True
        return self.analysis.determines_partition([*keys, *self._fixed_values])

    def _require_partition(self, operation: str, keys: Sequence[Lineage]) -> None:
        is_trusted = not self.is_partitioned or (self.outer and self.has_opaque_condition)
        if not is_trusted and not self.analysis.determines_partition([*keys, *self._fixed_values]):
            self.analysis.report_violation(operation, [*keys, *(own for own, _ in self.correlations)])

    def _find_equalities(self, condition: Any) -> list[Equality]:
        """Return the pairs of expressions that are equal wherever `condition` is true."""
        lineage = self.trace_expression(condition)
        self.has_opaque_condition |= lineage.is_opaque
        self._has_temporal_condition |= lineage.is_temporal
        if date_range := get_date_range(condition):
            start, end, low, high = date_range
            return [(self.trace_expression(start), self.trace_expression(end))] if low == high == 0 else []
        if isinstance(condition, sa.BinaryExpression) and condition.operator in _EQUALITY_OPERATORS:
            left, right = unwrap_expression(condition.left), unwrap_expression(condition.right)
            are_tuples = isinstance(left, sa.Tuple) and isinstance(right, sa.Tuple)
            pairs = zip(left.clauses, right.clauses, strict=False) if are_tuples else [(left, right)]
            return [(self.trace_expression(first), self.trace_expression(second)) for first, second in pairs]
        if isinstance(condition, sa.BooleanClauseList) and condition.operator is operators.or_:
            # A branch with no equality between columns is taken for the NULL case of a NULL-safe comparison.
            branches = [branch for part in condition.clauses if (branch := self._index_equalities(part))]
            if branches:
                return [pair for key, pair in branches[0].items() if all(key in branch for branch in branches)]
        return []

    def _index_equalities(self, condition: Any) -> dict[Hashable, Equality]:
        pairs = (pair for part in split_conjunction(condition) for pair in self._find_equalities(part))
        return {frozenset(map(_get_identity, pair)): pair for pair in pairs if all(side.sources for side in pair)}

    def _apply_equalities(self, equalities: Sequence[Equality]) -> None:
        """Share facts between equal expressions, and record those that are constant within this SELECT."""
        for members in _build_equivalence_classes(equalities):
            own = [member for member in members if member.sources & self.relations.keys()]
            outer = [member for member in members if not member.sources & self.relations.keys()]
            self.correlations += [(inner, other) for inner in own for other in outer if not other.is_constant]
            if outer:
                self._fixed_values += own
            for member in members:
                shared = (other.facts for other in members if other.shift == member.shift)
                self._equal_facts[_get_identity(member)] = frozenset().union(*shared)

    def _check_date_ranges(self, conditions: Sequence[Any], equalities: Sequence[Equality]) -> None:
        """Report a join on dates that are further apart than the window with which the input is read."""
        ranges = [(left, right, 0, 0) for left, right in equalities]
        for start, end, low, high in filter(None, map(get_date_range, conditions)):
            ranges.append((self.trace_expression(start), self.trace_expression(end), low, high))
        for condition in conditions:
            if isinstance(condition, sa.BinaryExpression) and condition.operator is operators.between_op:
                first, last = map(self.trace_expression, unwrap_expression(condition.right).clauses)
                if first.sources == last.sources and first.window == last.window:
                    ranges.append((first, self.trace_expression(condition.left), 0, last.shift - first.shift))
        if not self.analysis.by_date:
            return
        for start, end, low, high in ranges:
            if start.window is None or end.window is None or start.sources == end.sources:
                continue
            low, high = low + start.shift - end.shift, high + start.shift - end.shift
            # Either side may be the one that gives the output its date.
            options = [(end, start, (max(high, 0), max(-low, 0))), (start, end, (max(-low, 0), max(high, 0)))]
            windows = [(other.window, required) for own, other, required in options if own.window == NO_WINDOW]
            if windows and not any(_covers_window(declared, required) for declared, required in windows):
                self.analysis.violations.append(Violation("a join", window=max(required for _, required in windows)))

    def _check_joins(self, equalities: Sequence[Equality]) -> None:
        """Report partitioned FROM elements that no chain of equalities restricts to the same partition."""
        if len(self.relations) < 2 or self._may_span_partitions or self.has_opaque_condition:
            return
        components = [{key} for key, relation in self.relations.items() if self._needs_match(relation)]
        if len(components) < 2:
            return
        groups = _build_equivalence_classes([(left, right) for left, right in equalities if left.shift == right.shift])

        def list_matched_values(component: set[int], other: set[int]) -> list[Lineage]:
            shared = (
                members for members in groups if any(member.sources & other or member.is_constant for member in members)
            )
            return [member for members in shared for member in members if member.sources & component]

        def are_matched(left: set[int], right: set[int]) -> bool:
            determines = self.analysis.determines_partition
            return determines(list_matched_values(left, right)) and determines(list_matched_values(right, left))

        joined, *remaining = components
        while match := next((component for component in remaining if are_matched(joined, component)), None):
            remaining.remove(match)
            joined |= match
        if remaining:
            self.analysis.report_violation("a join", list_matched_values(joined, remaining[0]))

    def _needs_match(self, relation: Relation) -> bool:
        """An input with a window holds all keys, so a projection of it without the key is a lookup table."""
        is_lookup = relation.has_window and not self.analysis.determines_partition(relation.trace_all_columns())
        return relation.is_partitioned and not is_lookup


def _get_window_function(window: sa.Over[Any]) -> sa.ClauseElement:
    function: sa.ClauseElement = window.element
    while isinstance(function, sa.FunctionFilter | sa.WithinGroup | sa.AggregateOrderBy):
        function = next(iter(function.get_children()))
    return function


def _is_in_subquery(expression: Any) -> bool:
    has_subquery = isinstance(expression, sa.BinaryExpression) and isinstance(expression.right, sa.ScalarSelect)
    return has_subquery and expression.operator in (operators.in_op, operators.not_in_op)


def _is_unbounded_frame(frame: Any) -> bool:
    return frame is None or any(frame.compare(unbounded) for unbounded in _UNBOUNDED_FRAMES)


def _covers_window(declared: tuple[int, int] | None, required: tuple[int, int]) -> bool:
    return declared is not None and declared[0] >= required[0] and declared[1] >= required[1]


def _get_identity(lineage: Lineage) -> tuple[int, frozenset[int]]:
    return lineage.term, lineage.sources


def _build_equivalence_classes(equalities: Iterable[Equality]) -> list[list[Lineage]]:
    """Return the equivalence classes of the expressions in `equalities`."""
    groups: dict[Hashable, list[Lineage]] = defaultdict(list)
    for pair in equalities:
        members = {_get_identity(member): member for side in pair for member in (side, *groups[_get_identity(side)])}
        merged = list(members.values())
        groups |= dict.fromkeys(members, merged)
    return list({id(members): members for members in groups.values()}.values())
