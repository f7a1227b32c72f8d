"""Prints results to standard output, and progress to standard error."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import click
lazy from rich.console import Console
lazy from rich.text import Text

from ga4sdk.cli.errors import JSON_FLAG
from ga4sdk.execution.display import Printable, ResultTable
lazy from ga4sdk.execution.results import format_cost

_PIPED_WIDTH = 1000  # Wide enough that no line of a log is wrapped.


@attrs.frozen
class _PrintableTables(Printable):
    tables: Sequence[ResultTable]

    def to_result_tables(self) -> list[ResultTable]:
        return list(self.tables)


def drop_zero_columns(table: ResultTable) -> ResultTable:
    """Remove the columns that have only 0 and None, so that a run's result fits in 80 characters."""
    indexes = [index for index in range(len(table.header)) if any(row[index] not in (0, None) for row in table.rows)]
    header, *rows = ([row[index] for index in indexes] for row in (table.header, *table.rows))
    return attrs.evolve(table, header=header, rows=rows)


def is_json_requested() -> bool:
    return bool(click.get_current_context().meta.get(JSON_FLAG))


def print_result(result: Printable, bytes_billed: int | None = None, **json_fields: Any) -> None:
    """Print `result`. Pass `bytes_billed` if it does not print its own cost. `json_fields` appear only in JSON."""
    billed = {} if bytes_billed is None else {"bytes_billed": bytes_billed}
    print_tables_or_json(result.to_result_tables(), result.to_dict() | billed | json_fields, bytes_billed)


def print_tables_or_json(
    tables: Sequence[ResultTable], data: Mapping[str, Any], bytes_billed: int | None = None
) -> None:
    """Print `data` with `--json`, and otherwise `tables` and the cost."""
    if is_json_requested():
        click.echo(json.dumps(data, indent=2, default=str))
        return
    print_tables(tables)
    if bytes_billed is not None:
        click.echo("Billed: {} ({}).".format(*format_cost(bytes_billed)))


def print_tables(tables: Sequence[ResultTable]) -> None:
    if not any(table.rows for table in tables):  # A run with no change does not wait for rich to be imported.
        click.echo("\n".join(line for table in tables for line in (table.title, *table.notes)))
        return
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    with console.capture() as capture:
        console.print(_PrintableTables(tables))
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


@contextlib.contextmanager
def show_activity(description: str) -> Iterator[None]:
    """Show a spinner with `description` on a terminal, and log it elsewhere."""
    if sys.stderr.isatty():
        with Console(stderr=True).status(Text(description)):
            yield
    else:
        with log_to_stderr():
            logging.getLogger("ga4sdk").info(description)
            yield


@contextlib.contextmanager
def log_to_stderr() -> Iterator[None]:
    """Write ga4sdk's log to standard error. A terminal, where `publish` shows a progress bar, gets only warnings."""
    logger, handler = logging.getLogger("ga4sdk"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if sys.stderr.isatty() else logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
