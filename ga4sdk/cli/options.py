"""The arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ga4sdk.cli.errors import JSON_FLAG, TRACEBACK_FLAG
from ga4sdk.paths import to_local_path


def combine[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator that applies `decorators`, so that `--help` lists them in the given order."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _create_context_flag[F: Callable[..., Any]](flag: str, key: str, help_text: str) -> Callable[[F], F]:
    """Return a flag that is stored in the context's `meta[key]`, where error handling can read it."""

    def store_flag(ctx: click.Context, _: click.Parameter, value: bool) -> None:
        ctx.meta[key] = value

    return click.option(flag, is_flag=True, is_eager=True, expose_value=False, callback=store_flag, help=help_text)


def _parse_selection(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return [label.strip() for value in values for label in value.split(",") if label.strip()] if values else None


def create_date_option[F: Callable[..., Any]](flag: str, help_text: str) -> Callable[[F], F]:
    return click.option(flag, metavar="DATE", help=help_text)


def parse_output_path(_: click.Context, __: click.Parameter, value: str) -> Path:
    """Expand `~`, which a shell does not expand in `--output=~/file`, in quotes or on Windows."""
    return to_local_path(value, "The output path")


def create_output_option[F: Callable[..., Any]](default: str, help_text: str) -> Callable[[F], F]:
    return click.option(
        "-o",
        "--output",
        "output_path",
        type=click.Path(),
        callback=parse_output_path,
        default=default,
        show_default=True,
        help=help_text,
    )


PROJECT = click.argument("project_path", metavar="[PROJECT]", default="ga4sdk.toml", envvar="GA4SDK_PROJECT")
SELECT = click.option(
    "-s",
    "--select",
    metavar="NAME",
    multiple=True,
    callback=_parse_selection,
    help="Only this table or tag. May be repeated.",
)
BUDGET = click.option(
    "--max-bytes-billed", "budget", metavar="SIZE", help="The BigQuery byte limit for this command, such as '50 GB'."
)
BIGQUERY = click.option("--bigquery", is_flag=True, help="EXPORT is a dataset that is not named analytics_<id>.")
DATE_RANGE = combine(
    create_date_option("--start", "The first date, as YYYY-MM-DD."), create_date_option("--end", "The last date.")
)
RECENT_DATE_RANGE = combine(
    create_date_option("--start", "The first date, as YYYY-MM-DD. Without --start and --end, the newest seven dates."),
    create_date_option("--end", "The last date."),
)
OUTPUT_FORMAT = combine(
    _create_context_flag("--json", JSON_FLAG, "Print the result, or the error, as JSON."),
    _create_context_flag("--traceback", TRACEBACK_FLAG, "Print the Python traceback of an error."),
)
