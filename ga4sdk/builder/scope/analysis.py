"""Finds the operations of a query that combine rows of different partitions: of different dates, or different keys.

A run gives a query only some partitions of its inputs, so such an operation has another result than in a rebuild.
The analysis follows each column from the inputs to the output, visiting each SELECT and each expression once. It
reports only what the expression tree shows: SQL text is trusted.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.builder.scope.clauses import Clauses, SyntaxCache, has_limit
from ga4sdk.builder.scope.lineage import (
    ANY_PARTITION,
    NO_WINDOW,
    Lineage,
    Relation,
    merge_alternatives,
)
from ga4sdk.builder.scope.select_analysis import SelectAnalysis
from ga4sdk.builder.scope.state import AnalysisState, PartitionedInput
from ga4sdk.sql.relations import DerivedTable, ExplodedTable, ExtendedTable, PlaceholderTable, Query

_IMPLIED_COLUMNS = {"session_id": ("property_id", "user_pseudo_id", "ga_session_id")}


class ScopeAnalysis(AnalysisState):
    """Analyses queries over `inputs`. The columns in `constant_columns` have one value in all rows."""

    def __init__(
        self,
        inputs: Mapping[str, PartitionedInput],
        *,
        by_date: bool,
        constant_columns: Collection[str] = (),
        syntax: SyntaxCache | None = None,
    ) -> None:
        super().__init__(inputs, by_date=by_date, constant_columns=constant_columns, syntax=syntax or SyntaxCache())
        self._relations: dict[int, tuple[Any, Relation]] = {}
        self._key_terms = {
            name: [SelectAnalysis(self, has_unbound_columns=True).trace_expression(part).term for part in source.key]
            for name, source in inputs.items()
        }
        self._key_length = max(map(len, self._key_terms.values()), default=0)
        self._computed_key_parts = {
            (index, term)
            for terms in self._key_terms.values()
            for index, term in enumerate(terms)
            if self.terms.get_column_name(term) in (None, *constant_columns)
        }
        self.key_facts = {term: frozenset({("part", index)}) for index, term in self._computed_key_parts}

    def analyse_relation(self, rows: Any) -> Relation:
        if id(rows) not in self._relations:
            self._relations[id(rows)] = rows, self._compute_relation(rows)
        return self._relations[id(rows)][1]

    def _create_opaque_relation(self, column_count: int) -> Relation:
        return Relation(column_count, lambda index: self.create_opaque_lineage())

    def _compute_relation(self, rows: Any) -> Relation:
        match rows:
            case sa.Select():
                return SelectAnalysis(self).analyse_select(rows)
            case sa.CompoundSelect():
                return self._analyse_compound(rows)
            case sa.TextualSelect():
                self.texts.append(str(rows.element))
                return self._create_opaque_relation(len(rows.selected_columns))
            case ExtendedTable(rows=source, added_columns=added):
                columns = {**dict(source.c.items()), **added}
                return SelectAnalysis(self).analyse_clauses(
                    Clauses({id(source): source}), [columns[column.name] for column in rows.c]
                )
            case ExplodedTable(query=query, column=array_name):
                return self._analyse_exploded(rows.c.keys(), query, array_name)
            case PlaceholderTable() if not isinstance(rows, DerivedTable):
                return self._analyse_input(rows)
            case sa.Lateral() | sa.TableValuedAlias() | sa.CTE(recursive=True):
                pass
            case sa.SelectBase():
                return self.analyse_relation(*rows.get_children())  # A parenthesised branch of a UNION.
            case sa.AliasedReturnsRows(element=inner):
                relation = self.analyse_relation(inner)
                if relation.column_count == len(rows.c):
                    return relation
        return self._create_opaque_relation(len(rows.exported_columns))

    def _analyse_exploded(self, names: Sequence[str], query: Query, array_name: str) -> Relation:
        inner = self.analyse_relation(query)
        indexes = {name: index for index, name in enumerate(query.selected_columns.keys())}
        array_index = indexes.pop(array_name)

        def trace_column(index: int) -> Lineage:
            if names[index] in indexes:
                return inner.trace_column(indexes[names[index]])
            return inner.trace_column(array_index)._replace(term=self.terms.create_unique(), is_identifier=False)

        return Relation(len(names), trace_column, inner.is_partitioned, inner.has_window)

    def _analyse_input(self, table: PlaceholderTable) -> Relation:
        source = self.inputs.get(table.input_name)
        if source is None:
            return Relation(len(table.c), lambda index: Lineage(self.terms.create_unique(), is_external=True))
        return Relation(
            len(table.c),
            lambda index: self._trace_input_column(table.input_name, table.c[index]),
            is_partitioned=True,
            has_window=source.window != NO_WINDOW,
        )

    def _trace_input_column(self, placeholder: str, column: sa.ColumnClause[Any]) -> Lineage:
        source, name = self.inputs[placeholder], column.name
        terms = frozenset(map(self.terms.intern_column, (name, *_IMPLIED_COLUMNS.get(name, ()))))
        facts: set[Hashable] = {*terms, (placeholder, name)}
        facts.update(
            ("part", index)
            for index, part in enumerate(self._key_terms[placeholder])
            if self.terms.is_determined(part, terms)
        )
        is_identifier = source.is_identifier(name)
        if is_identifier or name in source.determinants:
            facts.add(ANY_PARTITION)
        return Lineage(
            self.terms.intern_column(name),
            frozenset(facts),
            window=source.window if name == "date" else None,
            is_temporal=isinstance(column.type, sa.Date | sa.DateTime),
            is_identifier=is_identifier,
        )

    def _analyse_compound(self, query: sa.CompoundSelect[Any]) -> Relation:
        branches = [self.analyse_relation(select) for select in query.selects]
        partitioned = [branch for branch in branches if branch.is_partitioned]
        has_window = any(branch.has_window for branch in partitioned)

        def trace_column(index: int) -> Lineage:
            values = [branch.trace_column(index) for branch in partitioned or branches]
            terms = {value.term for value in values if not value.is_constant}
            merged = merge_alternatives(terms.pop() if len(terms) == 1 else self.terms.create_unique(), values)
            return merged._replace(is_external=merged.is_external or len(partitioned) < len(branches))

        relation = Relation(
            min(branch.column_count for branch in branches), trace_column, bool(partitioned), has_window
        )
        operation = query.keyword.value
        if partitioned and has_limit(query):
            self.report_violation("LIMIT or OFFSET")
        compares_rows = len(partitioned) > 1 and not has_window and "UNION" not in operation
        if compares_rows and not self.determines_partition(relation.trace_all_columns()):
            self.report_violation(operation, relation.trace_all_columns())
        return relation
