"""Parses the dates that users pass, and formats date ranges for messages."""

import datetime as dt
from collections.abc import Iterable

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.dialects import group_consecutive_dates

type DateLike = dt.date | str


def to_date(value: DateLike) -> dt.date:
    """Convert a date, a datetime, or a string such as `2026-03-01` or `20260301` to a date."""
    if isinstance(value, dt.date):
        return dt.date(value.year, value.month, value.day)
    try:
        return dt.date.fromisoformat(str(value).strip())
    except ValueError:
        raise DefinitionError(f"{value!r} is not a date. Use the format YYYY-MM-DD, such as '2026-03-01'.") from None


def to_optional_date(value: DateLike | None) -> dt.date | None:
    return None if value is None else to_date(value)


def format_date_ranges(dates: Iterable[dt.date], max_ranges: int = 4) -> str:
    """Format `dates` as at most `max_ranges` ranges, such as `2026-03-01 to 2026-03-07, 2026-03-09`."""
    ranges = [str(start) if start == end else f"{start} to {end}" for start, end in group_consecutive_dates(dates)]
    text = ", ".join(ranges[:max_ranges])
    return f"{text} and {len(ranges) - max_ranges} more" if len(ranges) > max_ranges else text
