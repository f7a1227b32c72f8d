"""Converts a project's metrics to the sections of the page."""

import datetime as dt
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
from markupsafe import Markup

from ga4sdk.report import charts, formatting
from ga4sdk.report.metrics import Overview, QueryResult, RevenueColumn, Row

MAX_CONVERSION_COUNT = 6


@attrs.frozen
class Headline:
    label: str
    value: str
    detail: str = ""


@attrs.frozen
class Chart:
    title: str
    svg: Markup
    legend: Sequence[str]
    tables: Sequence[str]


@attrs.frozen
class Matrix:
    """One measure of one conversion: for each channel, a value under each attribution model."""

    conversion: str
    measure: str
    models: Sequence[str]
    rows: Sequence[tuple[str | None, Sequence[float]]]

    @property
    def max_value(self) -> float:
        return max(value for _, values in self.rows for value in values)

    @property
    def totals(self) -> list[float]:
        return [sum(column) for column in zip(*(values for _, values in self.rows), strict=True)]


def list_dates(overview: Overview) -> list[dt.date]:
    """Return every date from the first with data to the last, so that charts show gaps."""
    parts = (overview.sessions_by_day, overview.purchases_by_day, overview.health)
    dates = [row["date"] for part in parts if part for row in part.rows]
    length = (max(dates) - min(dates)).days + 1 if dates else 0
    return [min(dates) + dt.timedelta(offset) for offset in range(length)]


def build_headlines(overview: Overview) -> Iterator[Headline]:
    totals = overview.totals.rows[0] if overview.totals else {}
    if sessions := totals.get("sessions"):
        yield Headline("Sessions", formatting.format_number(sessions), _describe_users(totals))
        if "engaged" in totals:
            detail = f"{formatting.format_number(totals['engaged'])} engaged sessions"
            yield Headline("Engagement rate", formatting.format_percent(totals["engaged"], sessions), detail)
    sales = overview.purchases_by_day
    if sales and (purchases := _sum_metric(sales, "purchases")):
        rate = (
            f"in {formatting.format_percent(totals['buying'], sessions)} of sessions"
            if sessions and "buying" in totals
            else ""
        )
        yield Headline("Purchases", formatting.format_number(purchases), rate)
    if sales and (revenue := _sum_metric(sales, "revenue")):
        mean = (
            f"{formatting.format_amount(revenue / purchases, sales.revenue_column.currency, 2)} a purchase"
            if purchases
            else ""
        )
        yield Headline("Revenue", formatting.format_amount(revenue, sales.revenue_column.currency), mean)


def build_trend_charts(overview: Overview, days: Sequence[dt.date]) -> Iterator[Chart]:
    if (sessions := overview.sessions_by_day) and sessions.rows:
        series = _build_series(sessions, sessions="All sessions", engaged="Engaged")
        yield Chart(
            "Sessions", charts.render_line_chart(days, series, formatting.format_number), list(series), sessions.tables
        )
    if (sales := overview.purchases_by_day) and _sum_metric(sales, "revenue"):
        format_value = functools.partial(formatting.format_amount, currency=sales.revenue_column.currency, digits=2)
        title = f"Revenue in {sales.revenue_column.currency}" if sales.revenue_column.currency else "Revenue"
        yield Chart(
            title,
            charts.render_bar_chart(days, _build_series(sales, revenue="Revenue"), format_value),
            (),
            sales.tables,
        )


def build_health_chart(health: QueryResult | None, days: Sequence[dt.date]) -> Chart | None:
    names = {"events": "Kept", "rows_deduplicated": "Duplicates", "rows_filtered": "Filtered out"}
    if not health or not (series := _build_series(health, **names)):
        return None
    return Chart(
        "Rows", charts.render_bar_chart(days, series, formatting.format_number, wide=True), list(series), health.tables
    )


def build_attribution_matrices(attribution: QueryResult | None) -> Iterator[Matrix]:
    """Yield a credit matrix and, if there is revenue, a revenue matrix for each of the most credited conversions."""
    rows = attribution.rows if attribution else ()
    credit: dict[str, float] = defaultdict(float)
    for row in sorted(rows, key=_get_conversion_name):
        credit[_get_conversion_name(row)] += sum(_get_values_by_model(row, "credit").values())
    for conversion in sorted(credit, key=lambda name: -credit[name])[:MAX_CONVERSION_COUNT]:
        for measure in ("credit", "revenue"):
            values_by_channel = {
                row["channel"]: _get_values_by_model(row, measure)
                for row in rows
                if _get_conversion_name(row) == conversion
            }
            nonzero_rows = [
                (channel, list(values.values()))
                for channel, values in values_by_channel.items()
                if any(values.values())
            ]
            if nonzero_rows:
                ranked = sorted(nonzero_rows, key=lambda row: (-sum(row[1]), row[0] or ""))
                yield Matrix(conversion, measure, list(values_by_channel[ranked[0][0]]), ranked)


def build_currency_notes(overview: Overview) -> Iterator[str]:
    parts = (overview.totals, overview.purchases_by_day, overview.attribution)
    for table, revenue_column in {part.tables[0]: part.revenue_column for part in parts if part}.items():
        if revenue_column.is_converted:
            yield _describe_currency_conversion(table, revenue_column)


def _describe_currency_conversion(table: str, revenue_column: RevenueColumn) -> str:
    omitted = (
        f" Rows omitted because they have no such amount: {revenue_column.unconverted_count:,}."
        if revenue_column.unconverted_count
        else ""
    )
    return f"Revenue from {table} is in US dollars, as GA4 converted it: it is not all in one known currency.{omitted}"


def _describe_users(totals: Row) -> str:
    return f"from {formatting.format_number(totals['users'])} users" if "users" in totals else ""


def _sum_metric(summary: QueryResult, metric: str) -> Any:
    return sum(row.get(metric, 0) for row in summary.rows)


def _build_series(summary: QueryResult, **labels: str) -> charts.Series:
    present = {name: label for name, label in labels.items() if summary.rows and name in summary.rows[0]}
    return {label: {row["date"]: row[name] for row in summary.rows} for name, label in present.items()}


def _get_conversion_name(row: Row) -> str:
    return row.get("conversion_name") or "conversion"


def _get_values_by_model(row: Row, measure: str) -> dict[str, float]:
    return {name.removeprefix(f"{measure}_"): value for name, value in row.items() if name.startswith(f"{measure}_")}
