"""The `Assertion` class, and the factories of the assertions that built-in tables and users' models share."""

from collections.abc import Callable
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.sql.functions import add_days, days_between, today
from ga4sdk.sql.relations import Query, Rows
from ga4sdk.sql.types import DATE, Expression


@attrs.frozen(eq=False)
class Assertion:
    """A data quality check on a table. It fails if its query returns any row.

    Attributes:
        name: The assertion's name in results and in the model's `assertions` setting.
        query: A function from the table's rows to a SELECT of the failing rows. If it takes a second argument, it
            receives a context with `read(model)` and `loaded_days`.
        description: The condition that must hold, shown with a failure.
        blocking: Whether it also runs on the dates that each batch writes, where a failure prevents the commit.
        enabled: Whether it runs by default. The model's `assertions` setting overrides this.
        needs: The columns that `query` requires. The assertion is skipped if the table lacks one of them.

    Examples:
        >>> def select_negative_durations(rows):
        ...     return sa.select(rows.c.session_id).where(rows.c.session_end < rows.c.session_start)
        >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
        >>> sessions = sessions.add_assertions(ga4.Assertion("valid_duration", select_negative_durations))
    """

    name: str
    query: Callable[..., Query]
    description: str = ""
    blocking: bool = attrs.field(default=False, kw_only=True)
    enabled: bool = attrs.field(default=True, kw_only=True)
    needs: tuple[str, ...] = attrs.field(default=(), kw_only=True)


def unique(*columns: str, name: str | None = None) -> Assertion:
    """Create a blocking assertion that no two rows have the same values in `columns`.

    Args:
        *columns: The names of the key's columns.
        name: The assertion's name. Defaults to `unique_<last column>`.

    Returns:
        An assertion whose failing rows are the duplicate keys, with their row count in `copies`.

    Examples:
        >>> ga4.unique("date", "page_path").name
        'unique_page_path'
    """

    def select_duplicate_keys(rows: Rows) -> Query:
        key = [rows.c[column] for column in columns]
        return sa.select(*key, sa.func.count().label("copies")).group_by(*key).having(sa.func.count() > 1)

    description = f"No two rows have the same {' and '.join(columns)}."
    return Assertion(name or f"unique_{columns[-1]}", select_duplicate_keys, description, blocking=True, needs=columns)


def required(*columns: str, name: str = "required_columns") -> Assertion:
    """Create a blocking assertion that none of `columns` is NULL.

    Args:
        *columns: The names of the required columns. A column that the table lacks is ignored.
        name: The assertion's name.

    Returns:
        An assertion whose failing rows have a NULL in one of `columns`.
    """

    def select_rows_with_nulls(rows: Rows) -> Query:
        existing_columns = [rows.c[column] for column in columns if column in rows.c]
        return sa.select(*existing_columns).where(sa.or_(*(column.is_(None) for column in existing_columns)))

    return Assertion(name, select_rows_with_nulls, f"{', '.join(columns)} are never NULL.", blocking=True)


def never(
    name: str, condition: Callable[[Any], Expression], description: str, *, show: tuple[str, ...], **options: Any
) -> Assertion:
    """Create an assertion that `condition` is true on no row.

    Args:
        name: The assertion's name.
        condition: A function from the table's columns to a boolean expression that is true on a failing row.
        description: The condition that must hold, shown with a failure.
        show: The columns to report for a failing row. Include those that `condition` reads: the assertion is
            skipped if the table lacks one of them.
        **options: `blocking` and `enabled`, as for `Assertion`.

    Returns:
        An assertion, which is not blocking by default.

    Examples:
        >>> ga4.never("plausible", lambda s: s.page_views > 5000, "No huge session.", show=("page_views",)).blocking
        False
    """

    def select_failing_rows(rows: Rows) -> Query:
        return sa.select(*(rows.c[column] for column in show)).where(condition(rows.c))

    return Assertion(name, select_failing_rows, description, needs=show, **options)


def timeliness(timezone: str, max_delay_days: int) -> Assertion:
    """Create an assertion that each property's latest loaded date is at most `max_delay_days` old in `timezone`."""

    def select_stale_properties(rows: Rows, context: Any) -> Query:
        loaded = context.loaded_days.c
        latest_date = sa.func.max(loaded.date)
        by_property = sa.select(loaded.property_id, latest_date.label("newest_day")).group_by(loaded.property_id)
        return by_property.having(days_between(latest_date, today(timezone)) > max_delay_days)

    return Assertion("timeliness", select_stale_properties, f"The newest day is at most {max_delay_days} days old.")


def no_missing_days() -> Assertion:
    """Create an assertion that each property's loaded dates are consecutive.

    A date whose shard was loaded, but had no row for this table, is not missing.
    """

    def select_gaps(rows: Rows, context: Any) -> Query:
        loaded_dates = context.loaded_days
        previous_date = sa.func.lag(loaded_dates.c.date, type_=DATE).over(
            partition_by=loaded_dates.c.property_id, order_by=loaded_dates.c.date
        )
        pairs = sa.select(loaded_dates, previous_date.label("day_before")).subquery().c
        gap_start, gap_end = add_days(pairs.day_before, 1), add_days(pairs.date, -1)
        gaps = sa.select(pairs.property_id, gap_start.label("first_missing"), gap_end.label("last_missing"))
        return gaps.where(gap_start <= gap_end)

    return Assertion("no_missing_days", select_gaps, "Every day between the first and the newest is loaded.")
