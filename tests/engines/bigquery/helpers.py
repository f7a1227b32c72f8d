"""Helpers for engine tests: a minimal model and minimal events."""

import datetime as dt

import ga4sdk as ga4
from ga4sdk.testing import event


def get_date(number):
    """Return the date of day `number`, counting from 1 on March 1, 2026."""
    return dt.date(2026, 3, 1) + dt.timedelta(number - 1)


def build_page_view(date, user="u1", **options):
    """Build a `page_view` event on `date`, which is a date or a day number in March 2026."""
    return event(at=f"{get_date(date) if isinstance(date, int) else date}T12:00:00", user=user, page="/", **options)


def create_page_view_model(sandbox, **settings):
    return ga4.Event(sandbox.source, "page_view", **settings)


def read_user_ids(sandbox, table="page_view"):
    return sorted(row["user_pseudo_id"] for row in sandbox.fake_bigquery.rows(f"{sandbox.dataset}.{table}"))


def list_tables(sandbox):
    return sandbox.fake_bigquery.table_names(sandbox.dataset)


def get_table_metadata(sandbox, table="page_view"):
    return sandbox.client.get_table(f"{sandbox.dataset}.{table}")
