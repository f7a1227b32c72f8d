"""Rejects a query that exceeds its model's `incremental`, and names the declaration that would be correct."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import attrs
import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder.context import Context, build_key_expressions
from ga4sdk.builder.scope.analysis import ScopeAnalysis
from ga4sdk.builder.scope.clauses import SyntaxCache, find_table_names
from ga4sdk.builder.scope.lineage import ANY_PARTITION, NO_WINDOW, Lineage, Violation
from ga4sdk.builder.scope.select_analysis import SelectAnalysis
from ga4sdk.builder.scope.state import PartitionedInput
from ga4sdk.errors import DefinitionError
from ga4sdk.export.projection import EventProjection
from ga4sdk.sql.constructs import RawSql
from ga4sdk.sql.relations import Rows, create_unbound_columns
from ga4sdk.sql.types import DATE, Expression
from ga4sdk.state.table_spec import EVENTS_PLACEHOLDER, ByKey, ByWindow, FromExport, Key, Table, TableInput, View

_EVENT_IDENTIFIERS = ("event_id", "conversion_id")
_TIMESTAMPS = ("event_timestamp", "event_datetime", "session_start")
_DATE_KEY = tuple(create_unbound_columns({"date": DATE}))
_COMPUTED_DATE = "the computed `date`"


def requires_analysis(context: Context) -> bool:
    """Return whether user code can make the query of `context` combine partitions.

    The test suite analyses ga4sdk's own queries, so that runs need not. Every expression that a hook contributes to
    such a query is part of its fingerprint, and needs the analysis only if it can read other rows or tables.
    """
    if context._has_custom_query:
        return True
    if isinstance(context.incremental, ByWindow):
        # The analysis also finds the dates that come from an input without date partitions.
        sources = (table_input.source for table_input in context._table_inputs.values())
        if not all(isinstance(source, Table) and source.schema.is_partitioned for source in sources):
            return True
    syntax = SyntaxCache()
    parts = (part for parts in context._fingerprint_parts.values() for part in parts)
    return any(isinstance(part, sa.ClauseElement) and syntax.needs_check(part) for part in parts)


def validate_scope(context: Context, stages: Sequence[Rows], assertions: Iterable[Assertion]) -> bool:
    """Raise DefinitionError if a query combines more rows than `context.incremental` declares.

    Args:
        context: The context with which the queries were built.
        stages: The rows of the model's query, followed by those of each step.
        assertions: The model's assertions. A `unique` one tells which columns identify a row.

    Returns:
        Whether the output's `date` can come from an input that is not partitioned by date.
    """
    unique_columns = frozenset(
        assertion.needs[0]
        for assertion in assertions
        if assertion.name.startswith("unique_") and len(assertion.needs) == 1
    )
    strategy = context.incremental
    validator = _ScopeValidator(context, stages, unique_columns)
    # An analysis is lazy. If it is skipped below, it runs only when a downstream query calls `is_identifier`.
    analysis = validator.create_date_analysis() if isinstance(strategy, ByWindow) else validator.create_key_analysis()

    def is_identifier(name: str) -> bool:
        is_traceable = name != "date" and name in stages[-1].c
        return name in unique_columns or (is_traceable and validator.trace_output(analysis, name).is_identifier)

    has_external_dates = False
    if not isinstance(strategy, View) and requires_analysis(context):
        validator.raise_first_violation(analysis)
        _validate_texts(context, analysis.texts)
        if isinstance(strategy, ByWindow):
            if strategy.key:
                validator.raise_first_violation(validator.create_key_analysis())
            has_external_dates = validator.trace_output(analysis, "date").is_external
    context.registry.identifier_tests[context.table_name] = is_identifier
    return has_external_dates


def validate_event_scope(context: Context, projection: EventProjection, rows: Rows | None) -> None:
    """Raise DefinitionError if an expression of `projection`, or the query `rows` over it, combines several dates."""
    source = PartitionedInput(_DATE_KEY, determinants=(*_EVENT_IDENTIFIERS, *_TIMESTAMPS))
    analysis = ScopeAnalysis({EVENTS_PLACEHOLDER: source}, by_date=True)
    expressions = {f"the column {name!r}": column for name, column in projection.columns.items()}
    if projection.filter_condition is not None:
        expressions["a filter"] = projection.filter_condition
    candidates = {
        location: expression for location, expression in expressions.items() if analysis.syntax.needs_check(expression)
    }
    if candidates:
        for name in projection.columns.keys() & {"date", "event_id", "event_timestamp"}:
            term = SelectAnalysis(analysis, has_unbound_columns=True).trace_expression(projection.columns[name]).term
            analysis.key_facts[term] = frozenset({ANY_PARTITION})
    select_analysis = SelectAnalysis(analysis, has_unbound_columns=True)
    for location, expression in candidates.items():
        select_analysis.trace_expression(expression)
        _raise_event_violation(context, analysis, location)
    if rows is not None and requires_analysis(context):
        analysis.analyse_relation(rows)
        _raise_event_violation(context, analysis, "the summary of its events")
    _validate_texts(context, (text for text in analysis.texts if isinstance(text, RawSql) or "select" in text.lower()))


@attrs.frozen
class _ScopeValidator:
    """Creates the analyses of one table's `stages`, and turns their violations into errors."""

    context: Context
    stages: Sequence[Rows]
    unique_columns: frozenset[str]
    syntax: SyntaxCache = attrs.field(factory=SyntaxCache)

    def create_date_analysis(self) -> ScopeAnalysis:
        inputs = {
            table_input.placeholder: self._create_partitioned_input(table_input, _DATE_KEY, _TIMESTAMPS)
            for table_input, table in self._list_inputs()
            if table.schema.is_partitioned
        }
        return ScopeAnalysis(inputs, syntax=self.syntax, by_date=True)

    def create_key_analysis(self, key: Key | None = None) -> ScopeAnalysis:
        """Partition the inputs by `key`, or by the keys with which they were read."""
        inputs = {}
        for table_input, table in self._list_inputs():
            if expressions := build_key_expressions(key, table.schema.columns) if key else table_input.key:
                inputs[table_input.placeholder] = self._create_partitioned_input(table_input, expressions)
        strategies = (root.strategy for table in self.context.inputs for root in table.root_tables)
        exports = {export for strategy in strategies if isinstance(strategy, FromExport) for export in strategy.exports}
        constant_columns = ["property_id"] if len(exports) == 1 else []
        return ScopeAnalysis(inputs, syntax=self.syntax, by_date=False, constant_columns=constant_columns)

    def trace_output(self, analysis: ScopeAnalysis, name: str) -> Lineage:
        return analysis.analyse_relation(self.stages[-1]).trace_column(self.stages[-1].c.keys().index(name))

    def raise_first_violation(self, analysis: ScopeAnalysis) -> None:
        first = next(self._find_violations(analysis, getattr(self.context.incremental, "key", None)), None)
        if first is None:
            return
        stage_index, violation = first
        if violation.operation == _COMPUTED_DATE:
            location, problem = "its output", "it computes its `date`, which moves rows to another date"
        else:
            location = f"step {stage_index}" if stage_index else "its query or a hook"
            matched_by = f" by {', '.join(violation.columns)}" if violation.columns else ""
            partitions = "dates" if analysis.by_date else "keys"
            problem = f"{violation.operation}{matched_by} combines rows of different {partitions}"
        declaration = f"incremental = ga4.{self._suggest_declaration(violation)}"
        fix = f"move that to a ga4.Model with {declaration}" if stage_index else f"declare {declaration} on a ga4.Model"
        restriction = self._suggest_restriction(analysis, violation)
        raise DefinitionError(
            f"{self.context.model_name} is incremental by {self._describe_scope(analysis)}, but in {location},"
            f" {problem}. Incremental runs would differ from a rebuild. {restriction}, or {fix}."
        )

    def _find_violations(self, analysis: ScopeAnalysis, key: Key | None) -> Iterator[tuple[int, Violation]]:
        """Yield the violations, each with the index of its stage. Only the first one's index is meaningful."""
        for index, rows in enumerate(self.stages):
            analysis.analyse_relation(rows)
            yield from ((index, violation) for violation in analysis.violations)
        relation = analysis.analyse_relation(self.stages[-1])
        if analysis.has_unbounded_value:
            yield from ((0, column.unbounded) for column in relation.trace_all_columns() if column.unbounded)
        if not relation.is_partitioned:
            return
        if analysis.by_date:
            date = self.trace_output(analysis, "date")
            has_window = any(source.window != NO_WINDOW for source in analysis.inputs.values())
            if not has_window and (date.shift or not analysis.determines_partition([date])):
                window = (max(date.shift, 0), max(-date.shift, 0)) if date.shift else None
                yield 0, Violation(_COMPUTED_DATE, window=window)
        elif isinstance(key, str | tuple):
            names = (key,) if isinstance(key, str) else key
            if not analysis.determines_partition(self.trace_output(analysis, name) for name in names):
                yield 0, Violation(f"the computed key {', '.join(names)}")

    def _is_valid(self, analysis: ScopeAnalysis, key: Key | None) -> bool:
        return next(self._find_violations(analysis, key), None) is None

    def _suggest_declaration(self, violation: Violation) -> str:
        """Return the narrowest declaration under which the analysis finds no violation."""
        if violation.window:
            return f"ByWindow(back={violation.window[0]}, ahead={violation.window[1]})"
        for names in (violation.columns, *((name,) for name in violation.columns)):
            if not names or "date" in names or not all(name in self.stages[-1].c for name in names):
                continue
            analysis = self.create_key_analysis(names)
            if analysis.inputs and self._is_valid(analysis, names):
                return f"ByKey({names[0] if len(names) == 1 else names!r})"
        strategy = self.context.incremental
        if isinstance(strategy, ByWindow) and self._is_valid(self.create_date_analysis(), None):
            return f"ByWindow(back={strategy.back}, ahead={strategy.ahead}), with no key,"
        return "Full()"

    def _suggest_restriction(self, analysis: ScopeAnalysis, violation: Violation) -> str:
        if violation.operation.startswith("the computed"):
            return "Select the input's own column"
        return f"Partition, group or match by {'`date`' if analysis.by_date else 'the key'} as well"

    def _describe_scope(self, analysis: ScopeAnalysis) -> str:
        strategy = self.context.incremental
        if analysis.by_date or not isinstance(strategy, ByKey | ByWindow):
            return "date"
        return "key" if callable(strategy.key) else f"the key {strategy.key!r}"

    def _list_inputs(self) -> list[tuple[TableInput, Table]]:
        """Return each input that is not an external table, with its table."""
        return [
            (table_input, table_input.source)
            for table_input in self.context._table_inputs.values()
            if isinstance(table_input.source, Table)
        ]

    def _create_partitioned_input(
        self, table_input: TableInput, key: Sequence[Expression], timestamps: Collection[str] = ()
    ) -> PartitionedInput:
        assert isinstance(table_input.source, Table)
        identifier_test = self.context.registry.identifier_tests.get(table_input.source.name)
        # A model's private tables hold the parts of its rows, which its own query assembles by their identifier.
        own_identifiers = self.unique_columns if table_input.source.is_private else frozenset()

        def is_identifier(name: str) -> bool:
            return name in own_identifiers or (identifier_test is not None and identifier_test(name))

        window = (table_input.back, table_input.ahead)
        return PartitionedInput(key, window, is_identifier, (*_EVENT_IDENTIFIERS, *timestamps))


def _raise_event_violation(context: Context, analysis: ScopeAnalysis, location: str) -> None:
    if analysis.violations:
        raise DefinitionError(
            f"{context.model_name} reads the export by date, but in {location}, {analysis.violations[0].operation}"
            " combines events of different dates. Incremental runs would differ from a rebuild. Partition or group by"
            " the event's date as well, or move that to a ga4.Model with incremental = ga4.ByKey(...) or ga4.Full()."
        )


def _validate_texts(context: Context, texts: Iterable[RawSql | str]) -> None:
    """Reject SQL text that reads a table, whose changes no run would track. `raw_sql` may read non-project tables."""
    model_names = {model.name for model in context.registry.models}
    for text in texts:
        if isinstance(text, RawSql):
            paths = [path for sql in text.sql_by_engine.values() for path in find_table_names(sql)]
            names = [path for path in paths if path.rpartition(".")[2].lower() in model_names]
        else:
            names = find_table_names(text)
        if names:
            raise DefinitionError(
                f"{context.model_name} names the table {names[0]!r} in SQL text, so it would not be updated when that"
                " table changes. Select from context.read(model) or context.read(ga4.Outside(...)) instead."
            )
