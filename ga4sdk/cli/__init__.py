"""The `ga4sdk` command. Its modules import the library lazily, so that `--help` starts quickly."""

import click

from ga4sdk.cli import output_commands, setup_commands, warehouse_commands
from ga4sdk.cli.errors import ErrorHandlingGroup

_COMMANDS = [
    setup_commands.run_demo,
    setup_commands.initialize_config,
    warehouse_commands.inspect_exports,
    warehouse_commands.print_plan,
    warehouse_commands.publish_tables,
    warehouse_commands.check_assertions,
    warehouse_commands.print_status,
    warehouse_commands.verify_tables,
    output_commands.print_sql,
    output_commands.generate_report,
    output_commands.declare_tables,
]


@click.group(
    cls=ErrorHandlingGroup,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit codes: 0 success, 1 an assertion or comparison failed, 2 an error, 3 another run locks the warehouse.",
)
@click.version_option(package_name="ga4sdk", message="ga4sdk %(version)s")
def main() -> None:
    """Turn Google Analytics 4's raw export into tables, on BigQuery or DuckDB.

    Start with `ga4sdk demo`, or with `ga4sdk init` on your own export. A PROJECT is a config file, a directory that
    contains ga4sdk.toml, or a Python file with a Project. By default it is ./ga4sdk.toml.
    """
