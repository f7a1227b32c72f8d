"""Renders daily charts as inline SVG with no script. The page's style sheet styles them."""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

from ga4sdk.report import formatting

_MAX_LABEL_COUNT = 6
_DAYS_PER_YEAR = 365
_HALF_WIDTH, _FULL_WIDTH = 520, 1090

Series = Mapping[str, Mapping[dt.date, float]]


def render_line_chart(dates: Sequence[dt.date], series: Series, format_value: Callable[[float], str]) -> Markup:
    """Render `series` as lines. A date with no value is a gap."""
    chart = _add_series(pygal.Line(dots_size=3 if len(dates) < 60 else 1.2), dates, series, format_value)
    shaded = next(iter(series.values()))
    if len(shaded) == len(dates):  # pygal does not close an area at a gap.
        chart.add("", [shaded[date] for date in dates], fill=True, show_dots=False)
    return _render_svg(chart, dates, _HALF_WIDTH)


def render_bar_chart(
    dates: Sequence[dt.date], series: Series, format_value: Callable[[float], str], *, wide: bool = False
) -> Markup:
    return _render_svg(
        _add_series(pygal.StackedBar(), dates, series, format_value), dates, _FULL_WIDTH if wide else _HALF_WIDTH
    )


def _add_series(chart: Any, dates: Sequence[dt.date], series: Series, format_value: Callable[[float], str]) -> Any:
    for name, values in series.items():
        points = [_build_point(name, date, values[date], format_value) if date in values else None for date in dates]
        chart.add(name, points, allow_interruptions=True)
    return chart


def _render_svg(chart: Any, dates: Sequence[dt.date], width: int) -> Markup:
    step = math.ceil(len(dates) / _MAX_LABEL_COUNT)
    chart.x_labels = [
        formatting.format_date(date, year=len(dates) > _DAYS_PER_YEAR) if index % step == 0 else ""
        for index, date in enumerate(dates)
    ]
    chart.add_xml_filter(_prune_svg)
    svg = chart.render(
        width=width,
        height=220,
        margin=6,
        style=Style(label_font_size=11, major_label_font_size=11),
        css=[],
        js=[],
        show_legend=False,
        include_x_axis=True,
        min_scale=4,
        max_scale=8,
        truncate_label=-1,
        value_formatter=formatting.format_compact,
        disable_xml_declaration=True,
    )
    return Markup(svg)


def _build_point(name: str, date: dt.date, value: float, format_value: Callable[[float], str]) -> dict[str, Any]:
    return {"value": value, "tooltip": f"{date:%a} {formatting.format_date(date)}\n{name}: {format_value(value)}"}


def _prune_svg(root: Any) -> Any:
    """Remove invisible elements and those that only pygal's script uses, which are most of the bytes."""
    del root.attrib["id"]
    for parent in list(root.iter()):
        for child in list(parent):
            if _is_unused(child, parent.get("class", "")):
                parent.remove(child)
    return root


def _is_unused(node: Any, parent_class: str) -> bool:
    match node.tag, node.get("class", ""):
        case "title", _:
            return parent_class not in ("bar", "dots")
        case "g", "guides":
            return not node.findtext("text")
        case "g", "bar":
            return not float(node.find("rect").get("height", 0))
    return node.tag in ("desc", "defs") or "tooltip-overlay" in node.get("class", "")
