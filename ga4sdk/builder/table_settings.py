"""`TableSettings`, the settings and `add_*` methods of every table, and helpers that declare common setting types."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder import converters
from ga4sdk.builder.enrichment import Enrichment
from ga4sdk.builder.fields import to_param
from ga4sdk.builder.settings import Configurable, setting
from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.sql.constructs import RawSql
from ga4sdk.sql.relations import Query

type Step = Callable[..., Query] | Enrichment

_ASSERTION_MODES = {True: "on", False: "off", "on": "on", "off": "off", "blocking": "blocking", "report": "report"}


def _normalize_assertion_modes(value: Any) -> dict[str, str]:
    for mode in converters.to_dict(value).values():
        if mode not in _ASSERTION_MODES:
            raise ValueError(suggest_name(str(mode), set(_ASSERTION_MODES.values())))
    return {name: _ASSERTION_MODES[mode] for name, mode in value.items()}


def _validate_statements(value: Any) -> tuple[RawSql, ...]:
    statements = converters.to_tuple(value)
    if not all(isinstance(statement, RawSql) for statement in statements):
        raise converters.RequirementError("a ga4.raw_sql(duckdb='...', bigquery='...') or a list of them")
    return statements


def _validate_labels(value: Any) -> dict[str, str]:
    for key, label_value in converters.to_dict(value).items():
        label = f"{key}={label_value}"
        if not re.fullmatch(r"[^\W\d_][\w-]{0,62}=[\w-]{0,63}", label) or label != label.lower():
            raise ValueError(
                "Keys and values must have at most 63 lower-case letters, digits, _ and -, and a key must start with"
                " a letter."
            )
    return {key: str(label_value) for key, label_value in value.items()}


class TableSettings(Configurable):
    """The settings and methods that models and event factories share.

    Attributes:
        tags: Labels for `select`. The name of the export's dataset or directory is always a tag.
        column_descriptions: Descriptions by column name.
        assertions: Modes by assertion name: `True` (enabled), `False` (disabled), `"blocking"` or `"report"`.
        before: `raw_sql` statements to execute before a run that changes the table.
        after: `raw_sql` statements to execute after such a run. A statement that several tables share runs once.
        cluster_by: Up to four clustering columns. This setting and the following ones apply only to BigQuery.
        labels: The table's labels.
        partition_expiration_days: The age in days at which BigQuery deletes a partition.
        require_partition_filter: Whether queries must filter on `date`.
        table_options: Other options of BigQuery's `CREATE TABLE`, such as `friendly_name`.
    """

    tags: Sequence[str] = setting((), converters.to_name_tuple)
    column_descriptions: Mapping[str, str] = setting({}, converters.to_dict)
    assertions: Mapping[str, bool | str] = setting({}, _normalize_assertion_modes)
    before: RawSql | Sequence[RawSql] = setting((), _validate_statements)
    after: RawSql | Sequence[RawSql] = setting((), _validate_statements)
    cluster_by: Sequence[str] | None = setting(None, converters.optional(converters.to_name_tuple))
    labels: Mapping[str, str] = setting({}, _validate_labels)
    partition_expiration_days: int | None = setting(None, converters.optional(converters.validate_day_count))
    require_partition_filter: bool = setting(False, converters.validate_bool)
    table_options: Mapping[str, Any] = setting({}, converters.to_dict)

    def add_assertions(self, *assertions: Assertion) -> Self:
        """Add data quality assertions.

        Args:
            *assertions: The assertions. One that has the name of a built-in assertion replaces it.

        Returns:
            This object, for chaining.

        Raises:
            DefinitionError: An argument is not an `Assertion`.
        """
        for assertion in assertions:
            if not isinstance(assertion, Assertion):
                raise DefinitionError(f"{assertion!r} is not an assertion. Pass ga4.Assertion(name, query).")
        return self._append_additions("assertions", assertions)

    def add_step(self, step: Callable[..., Query]) -> Self:
        """Append a transformation of the output rows. Steps and enrichments run in the order in which they are added.

        A step receives only the dates or keys that a run writes, so it must not combine rows of different dates or
        keys. A step that does raises DefinitionError when the model is compiled.

        Args:
            step: A function `step(rows)` or `step(rows, context)` that returns a SELECT.

        Returns:
            This object, for chaining.

        Raises:
            DefinitionError: `step` is not callable.

        Examples:
            >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
            >>> sessions.add_step(lambda rows: sa.select(rows, (rows.c.duration_seconds / 60).label("minutes")))
            <Session sessions>
        """
        if not callable(step):
            raise DefinitionError(f"{step!r} is not a step. Pass a function that takes rows and returns a SELECT.")
        return self._append_additions("steps", [step])

    def add_enrichment(
        self,
        source: Any,
        *,
        on: str | Sequence[str] | Mapping[str, str],
        columns: str | Sequence[str] | Mapping[str, Any],
        level: str = "row",
        dedupe: bool | str | Sequence[str] = False,
    ) -> Self:
        """Left-join an external table. When that table changes, past dates are updated without reading the export.

        Args:
            source: A table in the warehouse, an `Outside` or, on DuckDB, the path of a CSV or Parquet file.
            on: The join key's columns, or a dict from this table's column names to the external table's.
            columns: The columns to add, or a dict of their types. An existing column takes the external value, and
                keeps its own where that is NULL.
            level: `"row"`, or `"item"` to join each element of a row's `items`.
            dedupe: How to resolve a key that has several different rows. False fails the run. True takes the first
                row in the order of its values. Names from `columns` take the first row in that order, with a leading
                `-` for descending.

        Returns:
            This object, for chaining.

        Raises:
            DefinitionError: `on` or `columns` is empty, or `source`, `level` or `dedupe` is invalid.

        Examples:
            >>> from pathlib import Path
            >>> _ = Path("teams.csv").write_text("source,team\\ngoogle,search\\n")
            >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
            >>> _ = sessions.add_enrichment("teams.csv", on="source", columns="team").publish()
            >>> {row["team"] for row in sessions.read().to_pylist() if row["source"] == "google"}
            {'search'}
        """
        return self._append_additions("steps", [Enrichment.from_arguments(source, on, columns, level, dedupe)])

    def drop_columns(self, *names: str) -> Self:
        """Remove columns from the output, after all steps.

        Args:
            *names: The column names. An unknown or key column raises DefinitionError when the model is compiled.

        Returns:
            This object, for chaining.
        """
        return self._append_additions("dropped", converters.to_name_tuple(names))

    def _is_sibling_column(self, name: str) -> bool:
        """Return whether another table of the same factory has the column `name`, so that settings may refer to it."""
        return False

    def _append_additions(self, kind: str, additions: Sequence[Any]) -> Self:
        """Record the arguments of an `add_*` call under `kind`."""
        # The dict is replaced, not mutated, so that copies of a model do not share additions.
        previous = vars(self).get("_additions", {})
        self._additions = previous | {kind: (*previous.get(kind, ()), *additions)}
        return self

    def _get_own_additions(self, kind: str) -> list[Any]:
        return list(vars(self).get("_additions", {}).get(kind, ()))

    def _get_additions(self, kind: str) -> list[Any]:
        """Return the additions of the parent factory, if any, followed by this object's own."""
        inherited = self._parent._get_additions(kind) if isinstance(self._parent, TableSettings) else []
        return [*inherited, *self._get_own_additions(kind)]


def choice_setting(default: str, *others: str) -> Any:
    """Declare a setting whose value is one of a fixed set of strings.

    Args:
        default: The default choice, in lower case.
        *others: The other choices, in lower case.

    Returns:
        A descriptor to assign to a class attribute.
    """
    return setting(default, converters.one_of(default, *others))


def days_setting(default: int) -> Any:
    """Declare a setting whose value is a number of days, an int from 0 to 3660.

    Args:
        default: The default number of days.

    Returns:
        A descriptor to assign to a class attribute.
    """
    return setting(default, converters.validate_day_count)


def names_setting(default: Iterable[str] | None = ()) -> Any:
    """Declare a setting that accepts a name or a list of names, and stores a tuple.

    Args:
        default: The default names. If it is None, the setting also accepts None.

    Returns:
        A descriptor to assign to a class attribute.
    """
    if default is None:
        return setting(None, converters.optional(converters.to_name_tuple))
    return setting(tuple(default), converters.to_name_tuple)


def params_setting() -> Any:
    """Declare a setting that accepts names and `Param` objects, and stores a tuple of `Param`, empty by default.

    Returns:
        A descriptor to assign to a class attribute.
    """
    return setting((), lambda value: tuple(map(to_param, converters.to_tuple(value))))
