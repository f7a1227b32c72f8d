"""Renders the report: one HTML file with no script and no network request."""

import datetime as dt
import os
from pathlib import Path

import jinja2

from ga4sdk.builder.publishing import Publishable
from ga4sdk.engines.interface import Warehouse
from ga4sdk.export.dates import DateLike
from ga4sdk.paths import to_local_path
from ga4sdk.report import formatting, sections
from ga4sdk.report.files import write_generated_file
from ga4sdk.report.metrics import Overview, read_overview


def write_report(
    project: Publishable,
    warehouse: Warehouse | None,
    path: str | os.PathLike[str],
    *,
    start: DateLike | None = None,
    end: DateLike | None = None,
    title: str = "GA4 report",
) -> Path:
    """Write an HTML report of the published tables. A section whose table is not in the project is omitted.

    Args:
        project: A project, a model or an event factory.
        warehouse: The warehouse that it is published in, or None for the default.
        path: The file to write. An earlier report at that path is replaced.
        start: The first date to show. Assertions always cover all dates.
        end: The last date to show.
        title: The page's heading.

    Returns:
        The path of the file.

    Raises:
        WarehouseError: No table of the project is published.
        Ga4Error: The file cannot be written, or exists and was not written by ga4sdk.

    Examples:
        >>> sessions = ga4.Session(ga4.FileExport("exports"))
        >>> _ = sessions.publish()
        >>> write_report(sessions, None, "report.html").name
        'report.html'
    """
    output_path = to_local_path(path, "The report's path")
    return write_generated_file(
        output_path, _render_html(read_overview(project, warehouse, start, end), title), "<!-- {} -->"
    )


def _render_html(overview: Overview, title: str) -> str:
    dates = sections.list_dates(overview)
    return _load_template().render(
        title=title,
        overview=overview,
        days=dates,
        generated_at=dt.datetime.now(dt.UTC),
        headlines=list(sections.build_headlines(overview)),
        trends=list(sections.build_trend_charts(overview, dates)),
        matrices=list(sections.build_attribution_matrices(overview.attribution)),
        health_chart=sections.build_health_chart(overview.health, dates),
        currency_notes=list(sections.build_currency_notes(overview)),
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ga4sdk.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        formatting.format_number,
        formatting.format_amount,
        formatting.format_percent,
        formatting.format_date,
        formatting.format_period,
        formatting.format_label,
    )
    environment.filters |= {function.__name__: function for function in filters}
    return environment.get_template("report.html")
