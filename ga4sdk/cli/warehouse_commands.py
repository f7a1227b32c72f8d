"""The commands that read an export or a warehouse. Only `publish` changes tables."""

import sys
from typing import Any

import click

from ga4sdk.cli import options
from ga4sdk.cli.errors import EXIT_ERROR, EXIT_FAILED
lazy from ga4sdk.builder import inspection, verification
lazy from ga4sdk.cli import output, projects
lazy from ga4sdk.engines.defaults import get_default_warehouse

_RUN_OPTIONS = options.combine(
    options.PROJECT,
    options.SELECT,
    options.create_date_option(
        "--start", "Read only from this date on, as YYYY-MM-DD, even if its shard is unchanged."
    ),
    options.create_date_option("--end", "Read only up to this date."),
    click.option("--rebuild", is_flag=True, help="Rebuild the tables, and swap them in."),
    click.option("--rebuild-changed", is_flag=True, help="Rebuild only the tables whose definition changed."),
    options.create_date_option("--change-from", "Apply a changed definition from this date on; keep earlier dates."),
    click.option("--drop-missing-days", is_flag=True, help="Let a rebuild drop dates that the export no longer has."),
    click.option("--moved", is_flag=True, help="The export is the one that was published before, at a new location."),
    click.option("--max-days", type=click.IntRange(1), metavar="N", help="Read at most this many dates, oldest first."),
    options.BUDGET,
    options.OUTPUT_FORMAT,
)


def _build_run_arguments(rebuild: bool, rebuild_changed: bool, **arguments: Any) -> dict[str, Any]:
    return arguments | {"rebuild": rebuild or ("changed" if rebuild_changed else False)}


@click.command("inspect")
@click.argument("source", metavar="[EXPORT | PROJECT]", default="ga4sdk.toml", envvar="GA4SDK_PROJECT")
@options.combine(options.RECENT_DATE_RANGE, options.BIGQUERY, options.BUDGET, options.OUTPUT_FORMAT)
def inspect_exports(source: str, bigquery: bool, budget: str | None, **date_range: Any) -> None:
    """List an export's dates, gaps, events and parameters.

    EXPORT is a directory, a file, a glob or a BigQuery project.analytics_123. A parameter's fill rate is the share of
    events that have a value, among the event names that ever have one.
    """
    if projects.is_project_path(source):
        project, warehouse = projects.open_project(source, budget)
        exports = projects.list_exports(project)
    else:
        exports = [projects.parse_export(source, bigquery=bigquery)]
        warehouse = projects.apply_budget(get_default_warehouse(exports), budget)
    metered = projects.MeteredWarehouse(warehouse)
    with output.show_activity("Reading the export"):
        results = [inspection.inspect_export(export, metered, **date_range) for export in exports]
    tables = [table for result in results for table in result.to_result_tables()]
    output.print_tables_or_json(tables, {"exports": [result.to_dict() for result in results]}, metered.bytes_billed)


@click.command("plan")
@_RUN_OPTIONS
def print_plan(project_path: str, budget: str | None, **run_options: Any) -> None:
    """Show what publish would read, why, and at what cost.

    Writes nothing. Exits with 2 if publish would raise an error.
    """
    project, warehouse = projects.open_project(project_path, budget)
    plan = project.plan(warehouse, **_build_run_arguments(**run_options))
    output.print_result(plan, is_empty=plan.is_empty)
    sys.exit(EXIT_ERROR if plan.obstacles else 0)


@click.command("publish")
@_RUN_OPTIONS
def publish_tables(project_path: str, budget: str | None, **run_options: Any) -> None:
    """Bring the tables up to date.

    The first run builds them. Later runs read only the dates that are new or have changed.
    """
    project, warehouse = projects.open_project(project_path, budget)
    with output.log_to_stderr():
        result = project.publish(warehouse, **_build_run_arguments(**run_options))
    output.print_tables_or_json([*map(output.drop_zero_columns, result.to_result_tables())], result.to_dict())


@click.command("check")
@options.combine(options.PROJECT, options.SELECT, options.BUDGET, options.OUTPUT_FORMAT)
def check_assertions(project_path: str, select: list[str] | None, budget: str | None) -> None:
    """Run every assertion, and show failing rows.

    Exits with 1 if an assertion fails.
    """
    project, warehouse = projects.open_project(project_path, budget)
    metered = projects.MeteredWarehouse(warehouse)
    with output.show_activity("Running the assertions"):
        checks = project.check(metered, select=select)
    output.print_result(checks, metered.bytes_billed, passed=checks.passed)
    sys.exit(0 if checks.passed else EXIT_FAILED)


@click.command("status")
@options.combine(options.PROJECT, options.SELECT, options.OUTPUT_FORMAT)
def print_status(project_path: str, select: list[str] | None) -> None:
    """Show each table's dates, and whether it is up to date.

    Scans no data.
    """
    status = verification.status(*projects.open_project(project_path), select=select)
    output.print_result(status, is_current=status.is_current)


@click.command("verify")
@options.combine(options.PROJECT, options.SELECT, options.RECENT_DATE_RANGE, options.BUDGET, options.OUTPUT_FORMAT)
def verify_tables(project_path: str, budget: str | None, **verify_options: Any) -> None:
    """Recompute some dates, and compare them with the tables.

    Changes nothing. Exits with 1 if a row differs, and with 2 if no date could be compared.
    """
    project, warehouse = projects.open_project(project_path, budget)
    with output.show_activity("Recomputing the dates"):
        result = verification.verify(project, warehouse, **verify_options)
    output.print_result(result, result.bytes_billed, passed=result.passed)
    if not result.passed:
        sys.exit(EXIT_FAILED if result.differences else EXIT_ERROR)
