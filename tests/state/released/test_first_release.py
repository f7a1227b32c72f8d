"""This version updates a database that version 0.1.0 wrote, without a rebuild."""

import tarfile

import duckdb
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, refund, session, write_shards
from tests.engines.duckdb.files.published import read_tables
from tests.state.released.record import ARCHIVES

TABLE_NAMES = ("sessions", "transactions", "events", "add_to_cart", "daily_sources")
BOB = {"user": "bob", "session": 1772495880}
NEXT_EVENTS = [
    event("add_to_cart", at="2026-03-03 00:01", **BOB),
    purchase("T2", 5.0, at="2026-03-03 00:02", **BOB),
    *session(at="2026-03-03 08:00", user="ann", session=1772524800),
    purchase("T1", 40.0, at="2026-03-03 08:01", user="ann", session=1772524800),
    refund("T1", 5.0, at="2026-03-03 09:00", user="ann", session=None),
]


class DailySources(ga4.Model):
    def __init__(self, sessions):
        self._sessions = sessions

    def query(self, context):
        columns = context.read(self._sessions).c
        return sa.select(columns.date, columns.source, sa.func.count().label("sessions")).group_by(
            columns.date, columns.source
        )


def create_project(directory):
    source = ga4.FileExport(directory / "export", property_id=123)
    sessions = ga4.Session(source).add_event_params("page_type")
    carts = ga4.EventFactory(source).add_user_properties("plan").create_add_to_cart()
    return ga4.Project([sessions, ga4.Transaction(source), ga4.Event(source), carts, DailySources(sessions)])


@pytest.fixture
def directory(tmp_path):
    with tarfile.open(ARCHIVES / "0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_released_warehouse_is_up_to_date(directory):
    plan = create_project(directory).plan(ga4.DuckDB(directory / "ga4.duckdb"))
    assert {table.name: (table.action, table.reasons) for table in plan.tables} == dict.fromkeys(
        TABLE_NAMES, ("none", ())
    )


def test_new_date_without_old_shards_equals_full_rebuild(directory):
    old_shards = list((directory / "export").iterdir())
    write_shards(directory / "export", NEXT_EVENTS)
    create_project(directory).publish(ga4.DuckDB(directory / "fresh.duckdb"))
    for shard in old_shards:
        shard.unlink()
    create_project(directory).publish(ga4.DuckDB(directory / "ga4.duckdb"))
    assert read_tables(directory / "ga4.duckdb", TABLE_NAMES) == read_tables(directory / "fresh.duckdb", TABLE_NAMES)
    with duckdb.connect(directory / "ga4.duckdb") as connection:
        sessions_query = connection.sql(
            "SELECT events, revenue, last_non_direct_source FROM sessions ORDER BY session_start"
        )
        assert sessions_query.fetchall() == [(5, 40, "news"), (4, 5, "google"), (3, 0, "news")]
