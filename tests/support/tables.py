"""Helpers to build test dates, publish several models and extract values from their rows."""

import datetime as dt

import ga4sdk as ga4


def to_date(day_number):
    """Return the date of `day_number`. Day 1 is the default date of test events."""
    return dt.date(2026, 3, 1) + dt.timedelta(day_number - 1)


def to_timestamp(day_number, time="10:00"):
    """Return a value for the `at` argument of a test event."""
    return f"{to_date(day_number)} {time}"


def in_daily_session(day_number, time="10:00", **arguments):
    """Return the arguments of a test event on `day_number`, in a session whose id is that number."""
    return {"at": to_timestamp(day_number, time), "session": day_number} | arguments


def publish_all(sandbox, *models, **options):
    """Publish `models` in one run, and return their rows by model name."""
    ga4.Project(models).publish(sandbox.warehouse, **options)
    return {model.name: sandbox.rows(model) for model in models}


def get_values(rows, *names):
    """Return the values of one column, or tuples of the values of several."""
    if len(names) == 1:
        return [row[names[0]] for row in rows]
    return [tuple(row[name] for name in names) for row in rows]


def filter_by_user(rows, user):
    return [row for row in rows if row["user_pseudo_id"] == user]


def select_keys(row, names):
    return {name: row[name] for name in names}
