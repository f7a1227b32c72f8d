"""Preconditions: unmanaged, dropped and altered tables, and different or invalid exports."""

import pytest

import ga4sdk as ga4
from ga4sdk.engines.interface import LEDGER_TABLE
from ga4sdk.testing import event
from tests.support.duckdb_file import execute_sql, list_table_names
from tests.support.tables import to_date, to_timestamp


@pytest.fixture
def events(duckdb_sandbox):
    duckdb_sandbox.put(event(), event(at=to_timestamp(2)))
    return ga4.Event(duckdb_sandbox.source, preset="minimal")


@pytest.mark.parametrize("relation", ["TABLE events", "TABLE EVENTS", "VIEW events"])
def test_rebuild_never_overwrites_unmanaged_table(duckdb_sandbox, events, relation):
    execute_sql(duckdb_sandbox, f"CREATE {relation} AS SELECT 1 AS mine")
    with pytest.raises(ga4.RefusedError, match="did not create it"):
        events.publish(duckdb_sandbox.warehouse, rebuild=True)
    assert execute_sql(duckdb_sandbox, "SELECT * FROM events") == [{"mine": 1}]


def test_unmanaged_replacement_of_published_table_raises_error(duckdb_sandbox, events):
    events.publish(duckdb_sandbox.warehouse)
    execute_sql(duckdb_sandbox, "CREATE OR REPLACE TABLE events AS SELECT 1 AS mine")
    with pytest.raises(ga4.RefusedError, match="did not create it"):
        events.publish(duckdb_sandbox.warehouse)


def test_dropped_table_is_rebuilt(duckdb_sandbox, events):
    expected_rows = duckdb_sandbox.publish(events)
    execute_sql(duckdb_sandbox, "DROP TABLE events")
    assert duckdb_sandbox.publish(events) == expected_rows


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("ALTER TABLE events ADD COLUMN note TEXT", "altered its columns note"),
        (f"DROP TABLE {LEDGER_TABLE}", "has rows but no entry"),
    ],
)
def test_external_modification_requires_rebuild(duckdb_sandbox, events, statement, message):
    expected_rows = duckdb_sandbox.publish(events)
    execute_sql(duckdb_sandbox, statement)
    with pytest.raises(ga4.RefusedError, match=message):
        events.publish(duckdb_sandbox.warehouse)
    assert duckdb_sandbox.publish(events, rebuild=True) == expected_rows


def test_second_export_without_property_id_raises_error(duckdb_sandbox, events):
    expected_rows = duckdb_sandbox.publish(events)
    duckdb_sandbox.put(event("other"), export="other")
    with pytest.raises(ga4.RefusedError, match="came from the export at"):
        ga4.Event(duckdb_sandbox.export("other"), preset="minimal").publish(duckdb_sandbox.warehouse)
    assert duckdb_sandbox.rows(events) == expected_rows


def test_rebuild_without_published_property_raises_error(duckdb_sandbox, events):
    duckdb_sandbox.put(event(), export="blog")
    shop, blog = duckdb_sandbox.export(property_id=1), duckdb_sandbox.export("blog", property_id=2)
    ga4.Event([shop, blog], preset="minimal").publish(duckdb_sandbox.warehouse)
    with pytest.raises(ga4.RefusedError, match="no longer holds 2026-03-01"):
        ga4.Event(shop, preset="minimal").publish(duckdb_sandbox.warehouse, rebuild=True)


def test_date_with_missing_part_file_is_kept_and_reported(duckdb_sandbox, events):
    export_directory = duckdb_sandbox.folder / "export"
    for index, name in enumerate(["a", "b"]):
        duckdb_sandbox.put(event(name))
        (export_directory / "events_20260301.parquet").rename(
            export_directory / f"events_20260301-00000000000{index}.parquet"
        )
    expected_rows = duckdb_sandbox.publish(events)
    (export_directory / "events_20260301-000000000001.parquet").unlink()

    assert "some of its files are gone: 2026-03-01" in str(events.publish(duckdb_sandbox.warehouse))
    assert duckdb_sandbox.rows(events) == expected_rows


def test_plan_creates_no_database(duckdb_sandbox, events):
    assert events.plan(duckdb_sandbox.warehouse).days == (to_date(1), to_date(2))
    assert not (duckdb_sandbox.folder / "ga4.duckdb").exists()


def test_missing_export_directory_raises_error_before_writing(duckdb_sandbox):
    with pytest.raises(ga4.ExportError, match="nowhere"):
        ga4.Session(ga4.FileExport(duckdb_sandbox.folder / "nowhere")).publish(duckdb_sandbox.warehouse)
    assert not (duckdb_sandbox.folder / "ga4.duckdb").exists()


def test_corrupt_shard_raises_error_before_writing(duckdb_sandbox, events):
    (duckdb_sandbox.folder / "export" / "events_20260302.parquet").write_bytes(b"PAR1 truncated")
    with pytest.raises(ga4.ExportError, match="events_20260302"):
        events.publish(duckdb_sandbox.warehouse)
    assert list_table_names(duckdb_sandbox) == set()


def test_backup_file_in_export_directory_is_ignored(duckdb_sandbox, events):
    export_directory = duckdb_sandbox.folder / "export"
    (export_directory / "events_backup.parquet").write_bytes(
        (export_directory / "events_20260301.parquet").read_bytes()
    )
    events.skip = "deduplication"
    assert len(duckdb_sandbox.publish(events)) == 2
