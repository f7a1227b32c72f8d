"""The reference implementation of web sessions, with the standard columns."""

import datetime as dt
from collections import defaultdict
from urllib.parse import urlsplit

from tests.support.oracle.events import (
    deduplicate_events,
    get_date,
    get_field,
    get_first_non_null,
    get_int_param,
    get_session_key,
    get_text_param,
    get_timestamp,
)
from tests.support.oracle.purchases import compute_transactions, sum_amounts
from tests.support.oracle.touches import DIRECT, find_first_and_last_touch, get_host

FIRST_VALUE_PATHS = {
    "platform": "platform",
    "stream_id": "stream_id",
    "device_category": "device.category",
    "language": "device.language",
    "country": "geo.country",
}


def compute_sessions(rows, lookback_days=30):
    """Compute a dict of columns for each (`user_pseudo_id`, `ga_session_id`)."""
    rows = deduplicate_events(rows)
    events_by_session, transactions_by_session = defaultdict(list), defaultdict(list)
    for row in filter(get_session_key, rows):
        events_by_session[get_session_key(row)].append(row)
    for transaction in compute_transactions(rows):
        transactions_by_session[transaction["user_pseudo_id"], transaction["ga_session_id"]].append(transaction)
    traffic = _compute_traffic_columns(events_by_session, dt.timedelta(hours=24 * lookback_days))
    return {
        key: _compute_activity_columns(events)
        | _compute_page_columns(events)
        | traffic[key]
        | _compute_revenue_columns(transactions_by_session[key])
        for key, events in events_by_session.items()
    }


def _compute_activity_columns(events):
    user, ga_session_id = get_session_key(events[0])
    start, end = get_timestamp(events[0]), get_timestamp(events[-1])
    return {
        "date": get_date(events[0]),
        "user_pseudo_id": user,
        "ga_session_id": ga_session_id,
        "session_number": get_first_non_null(get_int_param(row, "ga_session_number") for row in events),
        "user_id": get_first_non_null(row.get("user_id") for row in reversed(events)),
        "session_start": start,
        "session_end": end,
        "duration_seconds": (end - start).total_seconds(),
        "engagement_time_msec": sum(get_int_param(row, "engagement_time_msec") or 0 for row in events),
        "is_engaged": any(get_int_param(row, "session_engaged") == 1 for row in events),
        "events": len(events),
        "page_views": sum(row["event_name"] == "page_view" for row in events),
    } | {name: get_first_non_null(get_field(row, path) for row in events) for name, path in FIRST_VALUE_PATHS.items()}


def _filter_page_events(events):
    events_with_page = [row for row in events if get_text_param(row, "page_location")]
    return [row for row in events_with_page if row["event_name"] == "page_view"] or events_with_page or [{}]


def _compute_page_columns(events):
    pages = _filter_page_events(events)
    landing_page = get_text_param(pages[0], "page_location")
    return {
        "landing_page": landing_page,
        "landing_page_host": get_host(landing_page),
        "landing_page_path": landing_page and urlsplit(landing_page).path,
        "exit_page": get_text_param(pages[-1], "page_location"),
        "referrer": get_text_param(pages[0], "page_referrer"),
    }


def _compute_traffic_columns(events_by_session, lookback):
    """Compute the source columns. `events_by_session` is sorted by start time, so earlier sessions come first."""
    columns, last_touches_by_user = {}, defaultdict(list)
    for (user, ga_session_id), events in events_by_session.items():
        start = get_timestamp(events[0])
        first_touch, last_touch = find_first_and_last_touch(events, _filter_page_events(events)[0])
        inherited_touch = get_first_non_null(
            touch
            for earlier_start, touch in reversed(last_touches_by_user[user])
            if start - lookback <= earlier_start < start
        )
        columns[user, ga_session_id] = _build_touch_columns(
            first_touch or DIRECT, first_touch or inherited_touch or DIRECT
        )
        last_touches_by_user[user].append((start, last_touch))
    return columns


def _build_touch_columns(touch, last_non_direct):
    last_non_direct_columns = {
        f"last_non_direct_{name}": getattr(last_non_direct, name) for name in ("source", "medium", "campaign")
    }
    return (
        touch._asdict()
        | last_non_direct_columns
        | {"channel": touch.channel, "last_non_direct_channel": last_non_direct.channel}
    )


def _compute_revenue_columns(transactions):
    currencies = {transaction["currency"] for transaction in transactions} - {None}
    return {
        "purchases": len(transactions),
        "revenue": sum_amounts(transaction["revenue"] for transaction in transactions) if len(currencies) < 2 else None,
        "revenue_usd": sum_amounts(transaction["revenue_usd"] for transaction in transactions),
    }
