"""Declares the published tables to Dataform and dbt, so that `ref()` and `source()` find them. Needs no connection."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from ga4sdk.builder.publishing import Publishable
from ga4sdk.engines.duckdb.warehouse import DuckDB
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import DefinitionError
from ga4sdk.paths import to_local_path
from ga4sdk.report.files import write_generated_file
from ga4sdk.report.metrics import list_public_tables
from ga4sdk.state.table_spec import Table


def write_dataform(project: Publishable, warehouse: Warehouse | None, folder: str | os.PathLike[str]) -> list[Path]:
    """Declare each table to Dataform in `ga4sdk_<dataset>.js`. Needs no connection.

    Args:
        project: A project, a model or an event factory.
        warehouse: The BigQuery dataset that it is published in, or None for the default.
        folder: A Dataform repository's `definitions` directory, or a subdirectory of it.

    Returns:
        The paths of the files that were written.

    Raises:
        DefinitionError: The warehouse is not BigQuery.
        Ga4Error: The file cannot be written, or exists and was not written by ga4sdk.
    """
    tables, warehouse = list_public_tables(project, warehouse)
    if isinstance(warehouse, DuckDB):
        raise DefinitionError(
            f"The tables are in {warehouse.path}, and Dataform reads only BigQuery. Pass a BigQuery warehouse."
        )
    location = _get_location(warehouse)
    # JavaScript expands nothing in a JSON string, whereas SQLX would read a description's ${...} as code.
    calls = (f"\ndeclare({json.dumps(location | _build_declaration(table), indent=2)});\n" for table in tables)
    output_directory = to_local_path(folder, "The output directory")
    return [write_generated_file(output_directory / f"ga4sdk_{location['schema']}.js", "".join(calls), "// {}")]


def write_dbt_sources(
    project: Publishable, warehouse: Warehouse | None, path: str | os.PathLike[str], *, name: str = "ga4"
) -> Path:
    """Write a dbt source that lists each table. Needs no connection.

    Args:
        project: A project, a model or an event factory.
        warehouse: The warehouse that it is published in, or None for the default.
        path: A `.yml` file in a dbt project's `models` directory.
        name: The source's name, which is the first argument of `source()`.

    Returns:
        The path of the file.

    Raises:
        Ga4Error: The file cannot be written, or exists and was not written by ga4sdk.

    Examples:
        >>> write_dbt_sources(ga4.Session(ga4.FileExport("exports")), None, "models/ga4.yml").name
        'ga4.yml'
    """
    tables, warehouse = list_public_tables(project, warehouse)
    source = {
        **{key: _escape_jinja(text) for key, text in {"name": name, **_get_location(warehouse)}.items()},
        "loader": "ga4sdk",
        "quoting": {"database": True, "schema": True, "identifier": True},
        "tables": [_build_source_table(table) for table in tables],
    }
    text = yaml.safe_dump({"version": 2, "sources": [source]}, sort_keys=False, allow_unicode=True, width=120)
    return write_generated_file(path, text, "# {}")


def _get_location(warehouse: Warehouse) -> dict[str, str]:
    """Return the `database` and `schema` of `warehouse`. Without a database, each tool uses its default project."""
    if isinstance(warehouse, DuckDB):
        # DuckDB names a database after its file, up to the first dot.
        return {"database": warehouse.path.name.partition(".")[0], "schema": "main"}
    project, _, dataset = warehouse.quote_table("_").replace("`", "").removesuffix("._").rpartition(".")
    return ({"database": project} if project else {}) | {"schema": dataset}


def _build_declaration(table: Table) -> dict[str, Any]:
    descriptions = {name: text for name, text in _get_column_descriptions(table).items() if text}
    return {"name": table.name, "description": table.schema.description, "columns": descriptions}


def _build_source_table(table: Table) -> dict[str, Any]:
    columns = [
        {"name": name, "description": _escape_jinja(text)} for name, text in _get_column_descriptions(table).items()
    ]
    return {"name": table.name, "description": _escape_jinja(table.schema.description), "columns": columns}


def _get_column_descriptions(table: Table) -> dict[str, str]:
    return {name: table.schema.column_descriptions.get(name, "") for name in table.schema.columns}


def _escape_jinja(text: str) -> str:
    """Escape `text`, which dbt renders as a template. A raw block is unsafe, since the text could close it."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
