"""The default progress reporter: a log line for each batch, and a progress bar in a terminal or a notebook."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

lazy import rich.console
lazy import rich.progress

from ga4sdk.execution.executor import Progress
from ga4sdk.export.dates import format_date_ranges

_logger = logging.getLogger("ga4sdk")


@contextlib.contextmanager
def open_progress_reporter() -> Iterator[Callable[[Progress], None]]:
    """Yield a `progress` callback. Its bar appears with the first batch of several dates, and is removed on exit."""
    with contextlib.ExitStack() as stack:
        bar: rich.progress.Progress | None = None

        def report_progress(progress: Progress) -> None:
            nonlocal bar
            date_ranges = format_date_ranges(progress.days)
            if progress.days:
                _logger.info("Loading %s (%d of %d days done)", date_ranges, progress.days_done, progress.days_total)
            is_interactive = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
            if bar is None and is_interactive and len(progress.days) > 1:
                bar = stack.enter_context(_create_progress_bar(progress.days_total))
            if bar:
                bar.update(bar.task_ids[0], completed=progress.days_done, description=date_ranges)

        yield report_progress


def _create_progress_bar(date_count: int) -> rich.progress.Progress:
    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        "{task.description}",
        rich.progress.BarColumn(),
        "{task.completed} of {task.total} days",
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
    )
    bar.add_task("", total=date_count)
    return bar
