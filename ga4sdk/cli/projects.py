"""Resolves a command's arguments to a project, its warehouse and its exports."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from ga4sdk.builder.project import Project
from ga4sdk.config.loader import CONFIG_NAME, load_project
from ga4sdk.engines.bigquery.warehouse import BigQuery
from ga4sdk.engines.interface import Engine, Warehouse
from ga4sdk.errors import DefinitionError
from ga4sdk.export.sources import BigQueryExport, Export, FileExport
from ga4sdk.paths import to_local_path
from ga4sdk.state.table_spec import sort_topologically
from ga4sdk.state.warehouse_state import get_exports


def open_project(path: str, budget: str | None = None) -> tuple[Project, Warehouse]:
    """Load the project at `path`, and return it with its warehouse limited to `budget`."""
    if re.fullmatch(r"\w+", path) and not Path(path).exists():
        raise DefinitionError(f"There is no file or directory {path!r}. To select a table, pass --select {path}.")
    project = load_project(path)
    return project, apply_budget(project.warehouse or project._resolve_warehouse(project.tables(), None), budget)


def apply_budget(warehouse: Warehouse, budget: str | None) -> Warehouse:
    """Return `warehouse` with `max_bytes_billed=budget`. A warehouse that does not bill is returned unchanged."""
    return attrs.evolve(warehouse, max_bytes_billed=budget) if budget and isinstance(warehouse, BigQuery) else warehouse


def is_project_path(argument: str) -> bool:
    path = to_local_path(argument, "The export or project")
    return path.suffix.lower() in (".toml", ".py") or (path / CONFIG_NAME).is_file()


def parse_export(argument: str, *, bigquery: bool) -> Export:
    """Return the export that `argument` names. Only `analytics_<id>` implies a dataset, so a mistyped path is none."""
    is_dataset = re.fullmatch(r"`?[\w.:-]+[.:]analytics_\d+`?", argument) and not Path(argument).exists()
    return BigQueryExport(argument) if bigquery or is_dataset else FileExport(argument)


def list_exports(project: Project) -> list[Export]:
    tables = sort_topologically(project.tables())
    return list(dict.fromkeys(export for table in tables for export in get_exports(table)))


class MeteredWarehouse(Warehouse):
    """Sums the bytes that a warehouse bills, for calls whose results have no `bytes_billed`."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse, self.dialect = warehouse, warehouse.dialect
        self.bytes_billed: int | None = None

    def quote_table(self, name: str) -> str:
        return self._warehouse.quote_table(name)

    @contextlib.contextmanager
    def connect(self, *, write: bool) -> Iterator[Engine]:
        with self._warehouse.connect(write=write) as engine:
            yield engine
        if engine.bytes_billed is not None:
            self.bytes_billed = (self.bytes_billed or 0) + engine.bytes_billed
