"""Joins conversions to their preceding touches, in time that is linear in the number of both.

A join on the client alone would pair every conversion with every touch. Instead, a client's touches are indexed by time
within each date, one sorted sweep finds each conversion's range of indexes, and only a bounded part of that range is
joined. Indexes restart on each date, so that the dates outside a conversion's lookback window never affect its path.
"""

from typing import Any

import sqlalchemy as sa

from ga4sdk.functions import (
    Columns,
    Expression,
    Rows,
    append_elements,
    coalesce,
    days_between,
    explode,
    extend,
    generate_range,
    is_true,
    micros,
    seconds_between,
    select,
    when,
)
from ga4sdk.models.marts.attribution_touches import (
    CLIENT_KEY_COLUMN,
    DIRECT_TOUCH,
    SESSION_ORDER_COLUMN,
    SUPERSEDED_AT_COLUMN,
)

CONVERSION_KEY = ("date", "conversion_id")
_SECONDS_PER_DAY = 86_400
_MICROSECONDS_PER_DAY = _SECONDS_PER_DAY * 1_000_000
# The kinds of sweep row, in their order at equal times: a touch's interval includes both of its ends.
_TOUCH_START, _CONVERSION, _TOUCH_END = range(3)


def get_lookback_date_count(lookback_days: int) -> int:
    """Return how many earlier dates `lookback_days` times 24 hours can span: one more, for daylight saving time."""
    return lookback_days + 1


def build_paths(conversions: Rows, touches: Rows, *, lookback_days: int, max_touches: int) -> Rows:
    """Return one row per conversion and touch, numbered. A conversion with no touch gets a direct one with no time.

    A path longer than `max_touches` keeps its first touch, its last non-direct touch and its latest touches.
    """
    conversions = sa.select(conversions).cte()
    indexed_touches = _index_touches(touches, conversions, lookback_days)
    candidates = _select_candidates(_find_index_ranges(conversions, indexed_touches, lookback_days), max_touches)
    conversion, candidate, touch = conversions.c, candidates.c, indexed_touches.c
    is_same_touch = sa.and_(
        candidate[CLIENT_KEY_COLUMN] == touch[CLIENT_KEY_COLUMN],
        candidate.touch_date == touch.date,
        candidate.touch_index == touch.touch_index,
    )
    touch_names = ("touch_time", "session_id", "campaign", SESSION_ORDER_COLUMN, *DIRECT_TOUCH)
    matches = (
        sa.select(*(candidate[name] for name in CONVERSION_KEY), *(touch[name] for name in touch_names))
        .join_from(candidates, indexed_touches, is_same_touch)
        .where(candidate.time <= touch.end_time)
        .subquery()
    )
    match = matches.c
    columns = {
        **dict(conversion.items()),
        **{name: match[name] for name in touch_names},
        **{name: when(match.conversion_id.is_(None), value, match[name]) for name, value in DIRECT_TOUCH.items()},
        "days_before": seconds_between(match.touch_time, conversion.conversion_time) / _SECONDS_PER_DAY,
    }
    joined = conversions.outerjoin(matches, sa.and_(*(conversion[name] == match[name] for name in CONVERSION_KEY)))
    paths = _number_touches(select(columns).select_from(joined).subquery())
    return _number_touches(_truncate_paths(paths, max_touches))


def _is_direct(touch: Columns) -> Expression:
    return is_true(touch.source == DIRECT_TOUCH["source"])


def _index_touches(touches: Rows, conversions: Rows, lookback_days: int) -> Rows:
    """Add `touch_index`, and `end_time`: the last microsecond at which a conversion can credit the touch."""
    touch = touches.c
    converting_clients = sa.select(conversions.c[CLIENT_KEY_COLUMN]).distinct().subquery()
    expiry_time = micros(touch.touch_time) + lookback_days * _MICROSECONDS_PER_DAY
    superseded_time = micros(touch[SUPERSEDED_AT_COLUMN]) - 1
    columns = {
        **dict(touch.items()),
        "touch_index": sa.func.row_number().over(
            partition_by=[touch[CLIENT_KEY_COLUMN], touch.date],
            order_by=[touch.touch_time, touch.session_id, touch[SESSION_ORDER_COLUMN]],
        ),
        "end_time": when(superseded_time < expiry_time, superseded_time, expiry_time),
    }
    is_same_client = touch[CLIENT_KEY_COLUMN] == converting_clients.c[CLIENT_KEY_COLUMN]
    query = select(columns).join_from(touches, converting_clients, is_same_client)
    return query.where(touch.touch_time.is_not(None)).cte()


def _build_sweep(conversions: Rows, indexed_touches: Rows, lookback_days: int) -> Rows:
    """Return a row for each touch's start, each touch's end, and each conversion and date of its client's touches."""
    conversion, touch = conversions.c, indexed_touches.c
    touch_dates = sa.select(touch[CLIENT_KEY_COLUMN], touch.date).distinct().subquery()
    integer_names = ("conversion_id", "started_index", "non_direct_index", "ended_index")
    defaults = {"date": sa.cast(sa.null(), sa.Date), **dict.fromkeys(integer_names, sa.cast(sa.null(), sa.BigInteger))}

    def select_rows(group: Columns, kind: int, time: Expression, **columns: Expression) -> sa.Select[Any]:
        sort_key = {CLIENT_KEY_COLUMN: group[CLIENT_KEY_COLUMN], "touch_date": group.date, "kind": kind, "time": time}
        return select(sort_key | defaults | columns)

    start_rows = select_rows(
        touch,
        _TOUCH_START,
        micros(touch.touch_time),
        started_index=touch.touch_index,
        non_direct_index=when(~_is_direct(touch), touch.touch_index),
    )
    # The running maximum makes the ended touches a prefix of the indexes.
    prefix_end_time = sa.func.max(touch.end_time).over(
        partition_by=[touch[CLIENT_KEY_COLUMN], touch.date], order_by=touch.touch_index, rows=(None, 0)
    )
    end_rows = select_rows(touch, _TOUCH_END, prefix_end_time, ended_index=touch.touch_index)
    is_same_client = conversion[CLIENT_KEY_COLUMN] == touch_dates.c[CLIENT_KEY_COLUMN]
    date_distance = days_between(touch_dates.c.date, conversion.date)
    is_in_lookback = date_distance.between(0, get_lookback_date_count(lookback_days))
    conversion_key = {name: conversion[name] for name in CONVERSION_KEY}
    conversion_rows = (
        select_rows(touch_dates.c, _CONVERSION, micros(conversion.conversion_time), **conversion_key)
        .join_from(conversions, touch_dates, sa.and_(is_same_client, is_in_lookback))
        .where(conversion.conversion_time.is_not(None))
    )
    return sa.union_all(start_rows, end_rows, conversion_rows).subquery()


def _find_index_ranges(conversions: Rows, indexed_touches: Rows, lookback_days: int) -> Rows:
    """For each conversion and date of touches, find the first, the last and the last non-direct index in range."""
    row = _build_sweep(conversions, indexed_touches, lookback_days).c

    def build_running_max(index: Expression) -> Expression:
        running_max = sa.func.max(index).over(
            partition_by=[row[CLIENT_KEY_COLUMN], row.touch_date], order_by=[row.time, row.kind], rows=(None, 0)
        )
        return coalesce(running_max, 0)

    columns = {
        **{name: row[name] for name in (*CONVERSION_KEY, CLIENT_KEY_COLUMN, "touch_date", "kind", "time")},
        "first_index": build_running_max(row.ended_index) + 1,
        "last_index": build_running_max(row.started_index),
        "non_direct_index": build_running_max(row.non_direct_index),
    }
    ranges = select(columns).subquery()
    return sa.select(ranges).where(ranges.c.kind == _CONVERSION, ranges.c.first_index <= ranges.c.last_index).subquery()


def _select_candidates(ranges: Rows, max_touches: int) -> Rows:
    """Expand `ranges` to the indexes that a path can keep: each date's bounds, and the latest ones over all dates."""
    row = ranges.c
    touch_count = row.last_index - row.first_index + 1
    cumulative_count = sa.func.sum(touch_count).over(
        partition_by=[row[name] for name in CONVERSION_KEY], order_by=row.touch_date.desc(), rows=(None, 0)
    )
    # Up to half of a range can be provisional direct touches, which their sessions' first actual touch superseded.
    remaining_count = 2 * max_touches - (sa.cast(cumulative_count, sa.BigInteger) - touch_count)
    row = extend(ranges, {"tail_start": row.last_index + 1 - when(remaining_count > 1, remaining_count, 1)}).c
    tail_start = when(row.tail_start > row.first_index, row.tail_start, row.first_index)
    # Index 0 matches no touch: it replaces an index that would be a duplicate.
    first_index = when(row.first_index < tail_start, row.first_index, 0)
    is_before_tail = sa.and_(row.non_direct_index > row.first_index, row.non_direct_index < tail_start)
    non_direct_index = when(is_before_tail, row.non_direct_index, 0)
    columns = {
        **{name: row[name] for name in (*CONVERSION_KEY, CLIENT_KEY_COLUMN, "touch_date", "time")},
        "indexes": append_elements(generate_range(tail_start, row.last_index), first_index, non_direct_index),
    }
    return explode(select(columns), "indexes", "touch_index")


def _number_touches(paths: Rows) -> Rows:
    """Add `touch_number`, `touches`, `is_direct` and `is_last_non_direct`."""
    touch = paths.c
    conversion_key = [touch[name] for name in CONVERSION_KEY]
    columns = {
        "touch_number": sa.func.row_number().over(
            partition_by=conversion_key, order_by=[touch.touch_time, touch.session_id, touch[SESSION_ORDER_COLUMN]]
        ),
        "touches": sa.func.count().over(partition_by=conversion_key),
        "is_direct": _is_direct(touch),
    }
    paths = extend(paths, columns)
    return extend(paths, {"is_last_non_direct": paths.c.touch_number == _build_last_non_direct_number(paths.c)})


def _build_last_non_direct_number(touch: Columns) -> Expression:
    """Return the `touch_number` of the path's last non-direct touch or, if all are direct, of its last touch."""
    conversion_key = [touch[name] for name in CONVERSION_KEY]
    number = sa.func.max(when(~touch.is_direct, touch.touch_number)).over(partition_by=conversion_key)
    return coalesce(number, touch.touches)


def _truncate_paths(paths: Rows, max_touches: int) -> Rows:
    """Keep at most `max_touches` rows of each path: the first touch, the last non-direct touch and the latest ones."""
    tail_start = paths.c.touches - max_touches + 2
    is_non_direct_before_tail = _build_last_non_direct_number(paths.c).between(2, tail_start - 1)
    touch = extend(paths, {"tail_start": tail_start + when(is_non_direct_before_tail, 1, 0)}).c
    is_retained = sa.or_(touch.touch_number == 1, touch.is_last_non_direct, touch.touch_number >= touch.tail_start)
    return sa.select(*(touch[column.name] for column in paths.c)).where(is_retained).subquery()
