"""Formats the report's numbers, dates and labels."""

import datetime as dt
from collections.abc import Sequence

_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹"}


def format_number(value: float, digits: int = 0) -> str:
    return f"{value:,.{digits}f}"


def format_amount(value: float, currency: str, digits: int = 0) -> str:
    unit = _SYMBOLS.get(currency, f"{currency}\N{NO-BREAK SPACE}" if currency else "")
    return f"{'-' if value < 0 else ''}{unit}{format_number(abs(value), digits)}"


def format_percent(part: float, total: float) -> str:
    return f"{part / total:.1%}" if total else "–"


def format_compact(value: float) -> str:
    """Format an axis label, such as 1.5k."""
    size, suffix = next(((s, x) for s, x in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(value) >= s), (1, ""))
    return f"{value / size:.4g}{suffix}"


def format_date(date: dt.date, *, year: bool = True) -> str:
    return f"{date.day} {date:%b}" + (f" {date.year}" if year else "")


def format_period(dates: Sequence[dt.date]) -> str:
    first, last = dates[0], dates[-1]
    return (
        format_date(last)
        if first == last
        else f"{format_date(first, year=first.year != last.year)} to {format_date(last)}"
    )


def format_label(name: str) -> str:
    return name.replace("_", " ").capitalize().replace("non direct", "non-direct")
