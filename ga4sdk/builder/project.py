"""`Project`: a set of models that are published together."""

from collections.abc import Iterable, Sequence

from ga4sdk.builder.context import CompilableModel
from ga4sdk.builder.publishing import Publishable
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import DefinitionError
from ga4sdk.execution import published_tables
from ga4sdk.export.dates import DateLike
from ga4sdk.state.table_spec import Table


class Project(Publishable):
    """A set of models that share one scan of the export, one transaction per batch and one session id.

    Args:
        models: Models, event factories, other projects, or lists of those.
        warehouse: The default warehouse of the project's methods.

    Raises:
        DefinitionError: `models` contains another type of object, or the models are passed as separate arguments.

    Examples:
        >>> export = ga4.FileExport("exports")
        >>> models = [ga4.Session(export, preset="minimal"), ga4.Event(export, "page_view")]
        >>> project = ga4.Project(models, ga4.DuckDB("shop.duckdb"))
        >>> [table.name for table in project.publish().tables]
        ['sessions', 'page_view']
    """

    def __init__(self, models: Publishable | Iterable[object], warehouse: Warehouse | None = None) -> None:
        if isinstance(warehouse, Publishable):
            raise DefinitionError("A Project takes its models as one list: ga4.Project([sessions, transactions]).")
        self._publishables = _flatten_publishables(models)
        self.warehouse = warehouse

    def members(self) -> Sequence[CompilableModel]:
        return list(dict.fromkeys(model for publishable in self._publishables for model in publishable.members()))

    def table(self, name: str) -> Table:
        """Compile the project and return one of its tables.

        Args:
            name: The table's name.

        Returns:
            The table's immutable specification.

        Raises:
            DefinitionError: A model is invalid, or `name` is unknown or is a tag.
        """
        tables = {table.name: table for table in self.tables(name)}
        if name not in tables:
            raise DefinitionError(f"{name!r} is a tag. Pass the name of one of its tables: {', '.join(tables)}.")
        return tables[name]

    def sql(self, name: str, engine: str, start: DateLike | None = None, end: DateLike | None = None) -> str:
        """Render one table as a self-contained SELECT over the export, with the project's session id.

        Args:
            name: The table's name.
            engine: `"bigquery"` or `"duckdb"`.
            start: The first date, or None for no lower bound.
            end: The last date, or None for no upper bound.

        Returns:
            The SQL text.

        Raises:
            DefinitionError: A model or an argument is invalid.
        """
        return published_tables.render_table_sql(self.table(name), engine, start, end)

    def assertions_sql(self, name: str, warehouse: Warehouse | None = None) -> dict[str, str]:
        """Render each assertion of one table as a SELECT over the published table. Opens no connection.

        Args:
            name: The table's name.
            warehouse: The warehouse that holds the table. The default is that of `publish`.

        Returns:
            The SQL text by assertion name. Each query returns the failing rows.

        Raises:
            DefinitionError: A model is invalid, or `name` is unknown or is a tag.
        """
        table = self.table(name)
        return published_tables.render_assertions_sql(table, self._resolve_warehouse([table], warehouse))

    def _resolve_warehouse(self, tables: Sequence[Table], warehouse: Warehouse | None) -> Warehouse:
        return super()._resolve_warehouse(tables, warehouse or self.warehouse)

    def __repr__(self) -> str:
        return f"<Project of {', '.join(model.name for model in self.members())}>"


def _flatten_publishables(value: object) -> list[Publishable]:
    if isinstance(value, Publishable):
        return [value]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [publishable for element in value for publishable in _flatten_publishables(element)]
    hint = f" Pass an instance: {value.__name__}(...)." if isinstance(value, type) else ""
    raise DefinitionError(f"Project.models must contain models, got {value!r}.{hint}")
