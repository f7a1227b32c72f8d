"""`AnalysisState`: the inputs, interned terms and findings that all SELECTs of one scope analysis share."""

import abc
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import attrs

from ga4sdk.builder.scope.clauses import SyntaxCache
from ga4sdk.builder.scope.lineage import ANY_PARTITION, NO_WINDOW, Facts, Lineage, Relation, TermTable, Violation
from ga4sdk.sql.constructs import RawSql
from ga4sdk.sql.types import Expression

_SESSION_KEY = ("user_pseudo_id", "ga_session_id")


@attrs.frozen
class PartitionedInput:
    """An input of which a run reads only some partitions.

    Attributes:
        key: The expressions over its columns that define a partition.
        window: The days back and ahead with which it is read.
        is_identifier: Returns whether each value of the named column occurs in one partition.
        determinants: Other columns of which each value occurs in one partition of this input.
    """

    key: Sequence[Expression]
    window: tuple[int, int] = NO_WINDOW
    is_identifier: Callable[[str], bool] = lambda name: False
    determinants: Collection[str] = ()


class AnalysisState(abc.ABC):
    """The interface through which a `SelectAnalysis` consults and updates the analysis of the whole query.

    Attributes:
        inputs: The partitioned inputs, by placeholder name. Any other input is read in full.
        by_date: Whether the partitions are dates instead of keys.
        violations: The operations that combine partitions, innermost first.
        texts: The SQL texts in the queries.
        visit_count: The number of expressions that were analysed.
        key_facts: Additional facts by term, for the expressions that are components of a partition key.
    """

    def __init__(
        self,
        inputs: Mapping[str, PartitionedInput],
        *,
        by_date: bool,
        constant_columns: Collection[str],
        syntax: SyntaxCache,
    ) -> None:
        self.inputs = inputs
        self.by_date = by_date
        self.syntax = syntax
        self.terms = TermTable()
        self.violations: list[Violation] = []
        self.texts: list[RawSql | str] = []
        self.visit_count = 0
        self.has_unbounded_value = False
        self.key_facts: dict[int, Facts] = {}
        self._constant_facts: Facts = frozenset(map(self.terms.intern_column, constant_columns))
        self._key_length = 0
        self._computed_key_parts: set[tuple[int, int]] = set()  # Pairs of an index in the key and a term.

    @abc.abstractmethod
    def analyse_relation(self, rows: Any) -> Relation:
        """Return the relation of a FROM element or of an uncorrelated query."""

    def determines_partition(self, values: Iterable[Lineage]) -> bool:
        """Return whether rows that agree on `values` are in the same partition."""
        values = list(values)
        facts = self._constant_facts.union(*(value.facts for value in values))
        if ANY_PARTITION in facts or any(value.is_opaque for value in values):
            return True
        if any(
            {(name, column) for column in _SESSION_KEY} <= facts and source.is_identifier("session_id")
            for name, source in self.inputs.items()
        ):
            return True
        computed_indexes = {index for index, term in self._computed_key_parts if self.terms.is_determined(term, facts)}
        return all(index in computed_indexes or ("part", index) in facts for index in range(self._key_length))

    def create_violation(self, operation: str, values: Iterable[Lineage] = ()) -> Violation:
        names = (self.terms.get_column_name(value.term) for value in values)
        return Violation(operation, tuple(dict.fromkeys(filter(None, names))))

    def report_violation(self, operation: str, values: Iterable[Lineage] = ()) -> None:
        self.violations.append(self.create_violation(operation, values))

    def create_opaque_lineage(self) -> Lineage:
        return Lineage(self.terms.create_unique(), is_opaque=True)
