"""`Context`, through which a query declares its inputs and dependencies, and the registry of a project's models."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import attrs

from ga4sdk.builder.converters import describe_invalid_value, to_tuple, validate_day_count
from ga4sdk.builder.scope.lineage import may_read_other_rows
from ga4sdk.engines.interface import PRIVATE_PREFIX
from ga4sdk.errors import DefinitionError
from ga4sdk.external.table import Outside
from ga4sdk.sql.constructs import to_expression
from ga4sdk.sql.fingerprint import compute_fingerprint
from ga4sdk.sql.relations import Rows, create_placeholder, create_unbound_columns
from ga4sdk.sql.types import Expression, SqlType
from ga4sdk.state.table_spec import (
    LOADED_DATES_COLUMNS,
    LOADED_DATES_PLACEHOLDER,
    OPERATOR_REVISION,
    ByKey,
    ByWindow,
    IncrementalStrategy,
    Key,
    Table,
    TableInput,
    View,
)


class CompilableModel(Protocol):
    """The part of `Model` that the registry uses."""

    @property
    def name(self) -> str: ...

    def _compile_table(self, context: Context) -> Table:
        """Return the specification of the table that `context` names."""


class ModelRegistry:
    """The models of one project during compilation. Each model is compiled once.

    Attributes:
        models: The project's members, followed by the models that were discovered as their inputs.
        identifier_tests: By table name, a function that returns whether each value of a column occurs in one partition.
    """

    def __init__(self, models: Sequence[CompilableModel]) -> None:
        self.models = list(models)
        self.identifier_tests: dict[str, Callable[[str], bool]] = {}
        self._tables: dict[int, Table | None] = {}
        self._model_count_at_first_search: int | None = None

    def search_models(self) -> list[CompilableModel]:
        """Return the models that are known so far, and record that a result depends on them."""
        self._model_count_at_first_search = self._model_count_at_first_search or len(self.models)
        return self.models

    @property
    def has_stale_search(self) -> bool:
        """Whether a model was discovered after the first call of `search_models`."""
        return (self._model_count_at_first_search or len(self.models)) < len(self.models)

    def get_table(self, model: CompilableModel) -> Table:
        """Return the table of `model`, which is compiled on the first call."""
        if id(model) not in self._tables:
            self._tables[id(model)] = None  # Marks a compilation in progress, to detect a cycle.
            if model not in self.models:
                self.models.append(model)
            self._tables[id(model)] = model._compile_table(Context(self, model.name, model.name, None))
        table = self._tables[id(model)]
        if table is None:
            raise DefinitionError(f"{model.name} reads itself, directly or through another model.")
        return table


def build_key_expressions(key: Key, columns: Mapping[str, SqlType]) -> tuple[Expression, ...]:
    """Return the expressions of `key` over `columns`, or an empty tuple if a key column is missing."""
    unbound_columns = create_unbound_columns(columns)
    if not callable(key):
        names = [key] if isinstance(key, str) else key
        return tuple(unbound_columns[name] for name in names) if all(name in columns for name in names) else ()
    try:
        result = key(unbound_columns)
    except AttributeError, KeyError:
        return ()
    return tuple(map(to_expression, to_tuple(result)))


class Context:
    """The argument of `Model.query`, steps and assertions. It records the inputs and dependencies of one table.

    Attributes:
        model_name: The name of the model that is being compiled, for error messages.
    """

    def __init__(
        self, registry: ModelRegistry, table_name: str, model_name: str, incremental: IncrementalStrategy | None
    ) -> None:
        self.registry = registry
        self.table_name = table_name
        self.model_name = model_name
        self.incremental = incremental
        self._table_inputs: dict[str, TableInput] = {}  # By placeholder name.
        self._fingerprints: dict[str, str] = {}
        self._fingerprint_parts: dict[str, tuple[Any, ...]] = {}
        self._revisions: dict[str, tuple[str, ...]] = {OPERATOR_REVISION: ()}
        self._column_descriptions: dict[str, str] = {}
        self._checkpoint_table_name = ""
        self._has_custom_query = True  # False only for ga4sdk's own queries. See `requires_analysis`.

    @property
    def is_private(self) -> bool:
        """Whether the table that is being compiled is a private table of the model."""
        return self.table_name.startswith(PRIVATE_PREFIX)

    @property
    def inputs(self) -> list[Table]:
        """The tables that `read` has returned so far, without external tables."""
        sources = (table_input.source for table_input in self._table_inputs.values())
        return [source for source in sources if isinstance(source, Table)]

    @property
    def loaded_days(self) -> Rows:
        """In an assertion, the `property_id` and `date` of each shard that the table has loaded."""
        return create_placeholder(LOADED_DATES_PLACEHOLDER, LOADED_DATES_COLUMNS)

    def read(
        self,
        source: CompilableModel | Outside | Table,
        *,
        back: int | None = None,
        ahead: int | None = None,
        key: Key | None = None,
    ) -> Rows:
        """Declare an input and return its rows. Each run restricts them to the dates or keys that it needs.

        Args:
            source: A model, an `Outside` table, or the result of `private`.
            back: In a `ByWindow` model, the number of days to read before each date. The default is the model's.
            ahead: In a `ByWindow` model, the number of days to read after each date. The default is the model's.
            key: In a model with a key, the key's columns in this input, if their names differ from the model's.

        Returns:
            A SQLAlchemy FROM element, with the columns under `.c`.

        Raises:
            DefinitionError: `source` is not a model or an `Outside`, is a view that a table reads, or depends on this
                model; `back` or `ahead` is not an int from 0 to 3660; or `source` lacks a column of `key`.

        Examples:
            >>> from ga4sdk.functions import days_between
            >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
            >>> class RollingSessions(ga4.Model):
            ...     name = "rolling_sessions"
            ...     def query(self, context):
            ...         dates = sa.select(context.read(sessions).c.date).distinct().subquery()
            ...         week = context.read(sessions, back=6)
            ...         in_week = days_between(week.c.date, dates.c.date).between(0, 6)
            ...         counts = sa.select(dates.c.date, sa.func.count().label("session_count"))
            ...         return counts.join_from(dates, week, in_week).group_by(dates.c.date)
            >>> result = RollingSessions().publish()
            >>> RollingSessions().read().num_rows
            3
        """
        if isinstance(source, Outside):
            self._validate_external_table(source)
            table_input, columns = TableInput(source), source.columns
        else:
            table = self._resolve_table(source)
            table_input, columns = self._create_input(table, back, ahead, key), table.schema.columns
        existing = self._table_inputs.setdefault(table_input.placeholder, table_input).source
        if isinstance(existing, Table) and existing.schema.columns.keys() != columns.keys():
            raise DefinitionError(f"{self.model_name} reads two different tables named {existing.name}. Rename one.")
        return create_placeholder(table_input.placeholder, columns)

    def private(self, name: str, model: CompilableModel) -> Table:
        """Store an intermediate result as a private table of this model.

        Args:
            name: The suffix of the private table's name, unique within this model.
            model: The model that defines the table's query and incremental strategy.

        Returns:
            The table, to pass to `read`.

        Raises:
            DefinitionError: `model` is invalid.
        """
        return model._compile_table(self._create_private_context(name))

    def depends_on(self, what: str, *parts: Any) -> None:
        """Add values to the fingerprint of a model with a `version`, so that changing them changes its definition.

        Args:
            what: The label with which a plan reports a change. It is stored in the ledger, so never edit it.
            *parts: The settings or expressions on which the rows depend.
        """
        self._fingerprints[what] = compute_fingerprint(*parts)
        self._fingerprint_parts[what] = parts

    def add_revision(self, name: str, *, columns: Sequence[str] = ()) -> None:
        """Declare a change to a versioned model's logic that `publish` applies with no option.

        A table that was published without the revision is recomputed where that is possible and cheap. Otherwise the
        revision applies from a date on, and `plan`, `publish` and `status` report that date.

        Args:
            name: A short description of the change. It is stored in the ledger, so never edit or reuse it.
            columns: The columns that the revision adds, removes or gives a new type.
        """
        self._revisions[name] = tuple(sorted({*self._revisions.get(name, ()), *columns}))

    def describe(self, descriptions: Mapping[str, str]) -> None:
        """Set column descriptions. By default, a column inherits that of an input column with the same name.

        Args:
            descriptions: Descriptions by column name.
        """
        self._column_descriptions |= descriptions

    def register_hook_result(self, expression: Any) -> None:
        """Declare that the query embeds an expression from a hook that subclasses can override.

        If the expression contains a window function, a subquery or raw SQL, it may read the rows of other keys, so
        the `key` of the model's `ByWindow` is ignored and whole dates are recomputed.

        Args:
            expression: The hook's result.
        """
        if may_read_other_rows(expression):
            self._disable_window_key()

    def _disable_window_key(self) -> None:
        """Ignore the `key` of `ByWindow`. This is always safe, because the key is only an optimization."""
        if isinstance(self.incremental, ByWindow):
            self.incremental = attrs.evolve(self.incremental, key=None)

    def _create_private_context(self, name: str) -> Context:
        """Create the context of this model's private table with the suffix `name`."""
        table_name = f"{PRIVATE_PREFIX}{self.table_name.removeprefix(PRIVATE_PREFIX)}__{name}"
        context = Context(self.registry, table_name, self.model_name, None)
        context._has_custom_query = self._has_custom_query
        return context

    @contextlib.contextmanager
    def _use_checkpoint_table(self, table_name: str) -> Iterator[None]:
        """For `fold`: mark the keyed inputs read in this block as aggregated in `table_name` up to its checkpoint."""
        self._checkpoint_table_name = table_name
        yield
        self._checkpoint_table_name = ""

    def _resolve_table(self, source: CompilableModel | Table) -> Table:
        if isinstance(source, type) or not (isinstance(source, Table) or hasattr(source, "_compile_table")):
            raise DefinitionError(
                f"{self.model_name} cannot read {source!r}. Pass a model instance or a ga4.Outside(...)."
            )
        table = source if isinstance(source, Table) else self.registry.get_table(source)
        if isinstance(table.strategy, View) and self.incremental is not None and not isinstance(self.incremental, View):
            raise DefinitionError(
                f"{self.model_name} cannot read the view {table.name}, whose rows may depend on the current time."
                " Read the view's input tables instead."
            )
        return table

    def _validate_external_table(self, table: Outside) -> None:
        if table.is_file and isinstance(self.incremental, View):
            raise DefinitionError(f"The view {self.model_name} cannot read the file {table.location}. Make it a table.")
        for table_input in self._table_inputs.values():
            other = table_input.source
            if isinstance(other, Outside) and other.name == table.name and other.location != table.location:
                raise DefinitionError(
                    f"{self.model_name} reads both {other.location} and {table.location}, which have the same name."
                    " Rename one file."
                )

    def _create_input(self, table: Table, back: int | None, ahead: int | None, key: Key | None) -> TableInput:
        strategy = self.incremental
        if isinstance(strategy, ByKey):
            return self._create_keyed_input(table, strategy, key)
        if not isinstance(strategy, ByWindow):
            return TableInput(table)
        back = self._validate_window_size("back", strategy.back if back is None else back)
        ahead = self._validate_window_size("ahead", strategy.ahead if ahead is None else ahead)
        return TableInput(table, back, ahead, self._build_input_key(table, strategy.key, key) if strategy.key else ())

    def _create_keyed_input(self, table: Table, strategy: ByKey, key: Key | None) -> TableInput:
        expressions = self._build_input_key(table, strategy.key, key)
        if not expressions:
            return TableInput(table)
        if strategy.near:
            for name in (strategy.near, "date"):
                if name not in table.schema.columns:
                    raise DefinitionError(
                        f"{self.model_name} sets ByKey(near={strategy.near!r}), but its input {table.model_name} has no"
                        f" column {name!r}. Each keyed input must have the columns {strategy.near!r} and 'date'."
                    )
        aggregate_table = self._checkpoint_table_name if table.schema.is_partitioned else ""
        return TableInput(table, key=expressions, aggregate_table=aggregate_table)

    def _validate_window_size(self, parameter: str, day_count: int) -> int:
        try:
            return validate_day_count(day_count)
        except ValueError as error:
            reason = describe_invalid_value(parameter, day_count, error)
            raise DefinitionError(f"{self.model_name} has an invalid window: {reason}") from None

    def _build_input_key(self, table: Table, model_key: Key, input_key: Key | None) -> tuple[Expression, ...]:
        """Return `input_key`, or else `model_key`, over the columns of `table`. Only `model_key` may be missing."""
        expressions = build_key_expressions(model_key if input_key is None else input_key, table.schema.columns)
        if input_key is not None and not expressions:
            raise DefinitionError(
                f"{self.model_name} reads {table.model_name} by the key {input_key!r}, which that table lacks."
            )
        return expressions
