"""The commands `demo` and `init`, which create a project."""

import shlex
from pathlib import Path
from typing import Any

import click

from ga4sdk.cli import options
from ga4sdk.errors import RefusedError
from ga4sdk.paths import get_relative_path
lazy from ga4sdk.builder.inspection import inspect_export
lazy from ga4sdk.cli import demo, output, projects
lazy from ga4sdk.config.template import render_initial_config
lazy from ga4sdk.engines.defaults import get_default_warehouse
lazy from ga4sdk.execution.display import ResultTable, format_count


@click.command("demo")
@click.argument(
    "directory", type=click.Path(file_okay=False), callback=options.parse_output_path, default="ga4sdk-demo"
)
@options.OUTPUT_FORMAT
def run_demo(directory: Path) -> None:
    """Publish a generated shop's export, with no account.

    Writes an export, a config file, the tables and the report into DIRECTORY, by default ./ga4sdk-demo.
    """
    demo.run_demo(directory)


@click.command("init")
@click.argument("source", metavar="EXPORT")
@options.create_output_option("ga4sdk.toml", "The file to write. It must not exist.")
@options.combine(options.RECENT_DATE_RANGE, options.BIGQUERY, options.BUDGET, options.OUTPUT_FORMAT)
def initialize_config(source: str, output_path: Path, bigquery: bool, budget: str | None, **date_range: Any) -> None:
    """Write a config file from the contents of an export.

    EXPORT is a directory, a file, a glob or a BigQuery project.analytics_123.
    """
    config_path = output_path / "ga4sdk.toml" if output_path.is_dir() else output_path
    if config_path.exists():
        raise RefusedError(f"{config_path} exists, and is not overwritten. Pass another path with --output.")
    export = projects.parse_export(source, bigquery=bigquery)
    warehouse = projects.apply_budget(get_default_warehouse([export]), budget)
    with output.show_activity("Reading the export"):
        inspection = inspect_export(export, warehouse, **date_range)
    warehouse_keys = _get_location_keys(warehouse)
    if budget and hasattr(warehouse, "max_bytes_billed"):
        warehouse_keys["max_bytes_billed"] = budget
    config = render_initial_config(inspection, _get_location_keys(export, config_path.parent), warehouse_keys)
    config_path.parent.mkdir(parents=True, exist_ok=True)
    config_path.write_text(config, encoding="utf-8")

    events, days = (
        format_count(sum(inspection.events.values()), "event"),
        format_count(len(inspection.days_read), "day"),
    )
    argument = "" if config_path == Path("ga4sdk.toml") else f" {shlex.quote(str(config_path))}"
    advice = f"Review it, then run `ga4sdk plan{argument}` and `ga4sdk publish{argument}`."
    summary = ResultTable(f"Wrote {config_path}, from {events} of {days}.", [], [], [advice])
    data = {"paths": [config_path], "bytes_billed": inspection.bytes_billed}
    output.print_tables_or_json([summary], data, inspection.bytes_billed)


def _get_location_keys(export_or_warehouse: Any, directory: Path = Path()) -> dict[str, str]:
    """Return the `dataset` or `path` key that locates `export_or_warehouse` from a config file in `directory`."""
    if hasattr(export_or_warehouse, "dataset"):
        return {"dataset": export_or_warehouse.dataset}
    path = Path(export_or_warehouse.path)
    return {"path": (path if path.is_absolute() else Path(get_relative_path(path, directory))).as_posix()}
