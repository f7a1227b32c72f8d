"""The commands `sql`, `report` and `declare`, which generate files and SQL for other tools."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ga4sdk.cli import options
lazy from ga4sdk.cli import output, projects
lazy from ga4sdk.execution.display import ResultTable
lazy from ga4sdk.execution.published_tables import render_assertions_sql, render_table_sql
lazy from ga4sdk.report import write_report
lazy from ga4sdk.report.declarations import write_dataform, write_dbt_sources


@click.command("sql")
@options.combine(options.PROJECT, options.SELECT, options.DATE_RANGE)
@click.option("--engine", type=click.Choice(["bigquery", "duckdb"], False), help="By default, the warehouse's engine.")
@click.option("--assertions", is_flag=True, help="Print the assertions' SQL over the published tables instead.")
@options.OUTPUT_FORMAT
def print_sql(
    project_path: str, select: list[str] | None, engine: str | None, assertions: bool, **date_range: Any
) -> None:
    """Print tables, or their assertions, as SQL.

    Each table is one self-contained SELECT over the export. Nothing is executed.
    """
    project, warehouse = projects.open_project(project_path)
    tables, warehouse_engine = project.tables(select), warehouse.dialect.engine
    if not assertions:
        queries = {table.name: render_table_sql(table, engine or warehouse_engine, **date_range) for table in tables}
    elif engine not in (None, warehouse_engine) or any(date_range.values()):
        raise click.UsageError(
            f"Assertions read all dates of the tables on {warehouse_engine}. Omit --engine, --start and --end."
        )
    else:
        queries = {
            f"{table.name}.{name}": query
            for table in tables
            for name, query in render_assertions_sql(table, warehouse).items()
        }
    if output.is_json_requested():
        output.print_tables_or_json([], queries)
    else:
        script = "\n\n".join(f"-- {' '.join(name.split())}\n{query};" for name, query in queries.items())
        # As text, click would strip ANSI escapes from literals, and Windows would change newlines and the encoding.
        click.echo(script.encode())


@click.command("report")
@options.combine(options.PROJECT, options.create_output_option("report.html", "The file to write."), options.DATE_RANGE)
@click.option("--title", help="The page's heading.")
@options.combine(options.BUDGET, options.OUTPUT_FORMAT)
def generate_report(project_path: str, output_path: Path, budget: str | None, **report_options: Any) -> None:
    """Write the report, one HTML file that works offline."""
    project, warehouse = projects.open_project(project_path, budget)
    metered = projects.MeteredWarehouse(warehouse)
    with output.show_activity("Writing the report"):
        path = write_report(project, metered, output_path, **{k: value for k, value in report_options.items() if value})
    _print_paths([path], metered.bytes_billed)


@click.group("declare")
def declare_tables() -> None:
    """Declare the tables to Dataform or dbt."""


@declare_tables.command("dataform")
@options.PROJECT
@options.combine(options.create_output_option("definitions/ga4sdk", "The output directory."), options.OUTPUT_FORMAT)
def declare_to_dataform(project_path: str, output_path: Path) -> None:
    """Write a Dataform declaration for each table, for ref()."""
    _print_paths(write_dataform(*projects.open_project(project_path), output_path))


@declare_tables.command("dbt")
@options.PROJECT
@options.combine(options.create_output_option("models/ga4sdk.yml", "The file to write."), options.OUTPUT_FORMAT)
def declare_to_dbt(project_path: str, output_path: Path) -> None:
    """Write the tables as dbt sources, for source()."""
    _print_paths([write_dbt_sources(*projects.open_project(project_path), output_path)])


def _print_paths(paths: Sequence[Path], bytes_billed: int | None = None) -> None:
    tables = [ResultTable(f"Wrote {path}", [], []) for path in paths]
    output.print_tables_or_json(tables, {"paths": paths, "bytes_billed": bytes_billed}, bytes_billed)
