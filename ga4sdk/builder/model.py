"""`Model`: the base class of every table."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder import compiler, converters
from ga4sdk.builder.context import Context
from ga4sdk.builder.hooks import require_query, translate_hook_errors
from ga4sdk.builder.publishing import Publishable
from ga4sdk.builder.settings import find_overridden_names, is_built_in, setting
from ga4sdk.builder.table_settings import TableSettings
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import DefinitionError
from ga4sdk.execution import published_tables
from ga4sdk.export.dates import DateLike
from ga4sdk.paths import to_local_path
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.relations import Query
from ga4sdk.state.table_spec import ByKey, ByWindow, Full, IncrementalStrategy, Table, View


def _validate_table_name(value: Any) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,199}|_[0-9][a-z0-9_]{0,198}", converters.validate_string(value)):
        raise ValueError(
            f"A table name must consist of lower-case letters, digits and _, such as {normalize_identifier(value)!r}."
        )
    return str(value)


class Model(TableSettings, Publishable, hooks=["query", "default_assertions"]):
    """A table that is defined by a query and maintained incrementally, like the built-in tables.

    Subclass it and override `query`, or pass `name` and `query` as keywords. Every setting and hook can be a class
    attribute, a keyword or an assignment.

    Attributes:
        name: The table's name. The default is the class's name in snake_case.
        description: The table's description.
        incremental: `ByWindow()` (the default, which computes each date from the same date of the inputs),
            `ByKey(...)`, `Full()` or `View()`.
        version: If None, any change to the query's SQL changes the table's definition. Otherwise only a new version
            does, or a change to the values that the query passes to `context.depends_on`.

    Raises:
        DefinitionError: A setting or hook is unknown or has an invalid value.

    Examples:
        >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
        >>> class DailySessions(ga4.Model):
        ...     name = "daily_sessions"
        ...     def query(self, context):
        ...         rows = context.read(sessions)
        ...         return sa.select(rows.c.date, sa.func.count().label("session_count")).group_by(rows.c.date)
        >>> daily_sessions = DailySessions()
        >>> result = daily_sessions.publish()
        >>> daily_sessions.read().column_names
        ['date', 'session_count']
    """

    name: str = setting("", _validate_table_name, inherited=False)
    description: str = setting("", converters.validate_string, inherited=False)
    incremental: IncrementalStrategy = setting(
        ByWindow(), converters.instance_of(ByWindow, ByKey, Full, View), inherited=False
    )
    version: int | None = setting(None, converters.optional(converters.instance_of(int)), inherited=False)

    def __init_subclass__(cls, **options: Any) -> None:
        if not cls.name and "query" in vars(cls) and not is_built_in(cls):
            cls.name = normalize_identifier(cls.__name__)
        super().__init_subclass__(**options)

    def query(self, context: Context) -> Query:
        """Build the SELECT that defines the table's rows. Every custom model overrides this hook.

        Args:
            context: Provides the input tables through `context.read`.

        Returns:
            A SQLAlchemy SELECT in which every column has a name.

        Raises:
            DefinitionError: The hook is not overridden.
        """
        raise DefinitionError(f"{type(self).__name__} has no query. Define query(self, context) in its class.")

    def default_assertions(self) -> list[Assertion]:
        """List the assertions that the table has before any `add_assertions` call.

        Returns:
            The assertions. A plain `Model` has none.
        """
        return []

    def sql(self, engine: str, start: DateLike | None = None, end: DateLike | None = None) -> str:
        """Render the table as one self-contained SELECT over the export.

        Args:
            engine: `"bigquery"` or `"duckdb"`.
            start: The first date, or None for no lower bound.
            end: The last date, or None for no upper bound.

        Returns:
            The SQL text.

        Raises:
            DefinitionError: The model or an argument is invalid.
        """
        return published_tables.render_table_sql(self.tables()[0], engine, start, end)

    def assertions_sql(self, warehouse: Warehouse | None = None) -> dict[str, str]:
        """Render each assertion as a SELECT over the published table. Opens no connection.

        Args:
            warehouse: The warehouse that holds the table. The default is that of `publish`.

        Returns:
            The SQL text by assertion name. Each query returns the failing rows.
        """
        tables = self.tables()
        return published_tables.render_assertions_sql(tables[0], self._resolve_warehouse(tables, warehouse))

    def read(
        self, warehouse: Warehouse | None = None, *, start: DateLike | None = None, end: DateLike | None = None
    ) -> pa.Table:
        """Read the published rows.

        Args:
            warehouse: The warehouse that holds the table. The default is that of `publish`.
            start: The first date, or None for no lower bound.
            end: The last date, or None for no upper bound.

        Returns:
            An Arrow table. Convert it to a data frame with `.to_pandas()` or `polars.from_arrow(...)`.

        Raises:
            WarehouseError: The warehouse cannot be opened, or the table is not published.
        """
        tables = self.tables()
        return published_tables.read_table(tables[0], self._resolve_warehouse(tables, warehouse), start, end)

    def write_parquet(
        self,
        folder: str | os.PathLike[str],
        warehouse: Warehouse | None = None,
        *,
        start: DateLike | None = None,
        end: DateLike | None = None,
    ) -> list[Path]:
        """Write the published rows to one file per date, named `<name>_YYYYMMDD.parquet`.

        The file of a date that no longer has rows is overwritten with an empty one. Rows whose date is NULL are
        written to `<name>_null.parquet`, unless `start` or `end` is given.

        Args:
            folder: The output directory.
            warehouse: The warehouse that holds the table. The default is that of `publish`.
            start: The first date, or None for no lower bound.
            end: The last date, or None for no upper bound.

        Returns:
            The paths of the files that were written.

        Raises:
            WarehouseError: The warehouse cannot be opened, or the table is not published.
        """
        tables = self.tables()
        output_directory = to_local_path(folder, "The output directory")
        return published_tables.write_parquet(
            tables[0], self._resolve_warehouse(tables, warehouse), output_directory, start, end
        )

    def members(self) -> Sequence[Model]:
        return [self]

    def _compile_table(self, context: Context) -> Table:
        if not context.table_name:
            raise DefinitionError(f"{type(self).__name__} has no name. Set name = '...' in its class.")
        context.incremental = self.incremental
        if not context.is_private:  # A private table inherits the flag from the model that creates it.
            context._has_custom_query = self._has_custom_query()
        with translate_hook_errors(context.model_name):
            return self._build_table(context)

    def _build_table(self, context: Context) -> Table:
        is_postprocessed = self._get_additions("steps") or self._get_additions("dropped")
        if is_postprocessed or not self._is_declared_with_query("incremental"):
            context._disable_window_key()
        query = require_query(f"{context.model_name}'s query", self.query(context))
        if self._is_versioned():
            context.depends_on(compiler.LOGIC_LABEL, self.version)
        else:
            context.depends_on(compiler.QUERY_LABEL, query)
        return compiler.compile_derived_table(self, context, query, self.default_assertions())

    def _has_custom_query(self) -> bool:
        """Return whether user code defines the structure of the query or its incremental strategy.

        Other settings and hooks only supply values and expressions, which the scope validation examines itself.
        """
        expression_names = {*self._settings, *self._hooks, "_parent"} - {"query", "incremental"}
        is_built_in_query = str(getattr(self.query, "__module__", "")).startswith("ga4sdk.")
        if not is_built_in_query or find_overridden_names(self) - expression_names:
            return True
        # A subclass of `Total` can define its own aggregate.
        return not all(is_built_in(type(total)) for total in self._get_additions("totals"))

    def _is_versioned(self) -> bool:
        return self._is_declared_with_query("version") and self.version is not None

    def _is_declared_with_query(self, name: str) -> bool:
        """Return whether the setting `name` applies to the effective `query`, and not to one that it overrides."""
        namespaces: list[Mapping[str, Any]] = [vars(self), *map(vars, type(self).__mro__)]
        return name in next(namespace for namespace in namespaces if "query" in namespace or name in namespace)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"
