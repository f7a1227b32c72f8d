"""Accessors for one export row, and event deduplication."""

import datetime as dt
import re

VALUE_SLOTS = ("string_value", "int_value", "float_value", "double_value")
BATCH_FIELDS = ("batch_page_id", "batch_ordering_id", "batch_event_index")


def deduplicate_events(rows):
    """Return the distinct rows in event order. Rows that only `event_id` would order keep their input order."""
    return sorted({_get_deduplication_key(row): row for row in rows}.values(), key=get_event_order)


def get_event_order(row):
    return row["event_timestamp"], *((row.get(name) is not None, row.get(name)) for name in BATCH_FIELDS)


def _get_deduplication_key(row):
    names = ("event_date", "stream_id", "user_pseudo_id", "event_name", "event_timestamp", *BATCH_FIELDS)
    params = [
        (entry["key"], [get_field(entry, f"value.{slot}") for slot in VALUE_SLOTS]) for entry in _get_param_entries(row)
    ]
    items = [(item.get("item_id"), item.get("item_name"), item.get("quantity")) for item in row.get("items") or ()]
    return *map(row.get, names), tuple(sorted(map(repr, params))), tuple(items)


def get_first_non_null(values):
    return next((value for value in values if value is not None), None)


def get_field(record, path):
    for name in path.split("."):
        record = (record or {}).get(name)
    return record


def _get_param_entries(row):
    return row.get("event_params") or ()


def get_param(row, key):
    """Return the value of the first parameter with `key`, from whichever slot is set."""
    entry = get_first_non_null(entry for entry in _get_param_entries(row) if entry["key"] == key)
    return get_first_non_null(get_field(entry, f"value.{slot}") for slot in VALUE_SLOTS)


def get_text_param(row, key):
    value = get_param(row, key)
    return None if value is None else str(value)


def get_float_param(row, key):
    try:
        return float(get_param(row, key))
    except TypeError, ValueError:
        return None


def get_int_param(row, key):
    value = get_float_param(row, key)
    return int(value) if value is not None and value.is_integer() else None


def get_ga_session_id(row):
    cookie = re.match(r"s(\d+)\$", get_text_param(row, "ga_session_id") or "")
    return int(cookie[1]) if cookie else get_int_param(row, "ga_session_id")


def get_session_key(row):
    key = row.get("user_pseudo_id"), get_ga_session_id(row)
    return None if None in key else key


def get_date(row):
    return dt.date.fromisoformat(row["event_date"])


def get_timestamp(row):
    return dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(microseconds=row["event_timestamp"])
