"""Recovery from tables and ledgers that were dropped or altered outside ga4sdk."""

import pytest

import ga4sdk as ga4
from ga4sdk.engines.interface import LEDGER_TABLE
from tests.faults.publish_script import DATE_COUNT


@pytest.mark.parametrize("table", ["sessions", "events"])
def test_dropped_table_is_rebuilt(published_deployment, reference, table):
    published_deployment.execute_sql(f"DROP TABLE {table}")
    published_deployment.publish()
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_dropped_private_tables_are_rebuilt(published_deployment, reference):
    for (name,) in published_deployment.execute_sql("SHOW TABLES"):
        if name.startswith("_") and name != LEDGER_TABLE:
            published_deployment.execute_sql(f"DROP TABLE {name}")
    published_deployment.publish()
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_dropped_table_with_deleted_shards_raises_error(published_deployment):
    published_deployment.execute_sql("DROP TABLE events")
    (published_deployment.export / "events_20260301.parquet").unlink()
    with pytest.raises(ga4.RefusedError, match=r"was dropped.*no longer holds"):
        published_deployment.publish()


@pytest.mark.parametrize("change", ["ADD note VARCHAR", "DROP country", "ALTER events TYPE DOUBLE", "RENAME term TO x"])
def test_altered_table_raises_error_until_rebuild(published_deployment, reference, change):
    published_deployment.execute_sql(f"ALTER TABLE sessions {change}")
    altered_tables = published_deployment.read_tables()
    with pytest.raises(ga4.RefusedError, match=r"sessions: another client altered its columns.*rebuild='changed'"):
        published_deployment.publish()
    assert published_deployment.read_tables() == altered_tables
    published_deployment.publish(rebuild="changed")
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_unmanaged_table_is_not_overwritten(published_deployment):
    published_deployment.execute_sql("CREATE OR REPLACE TABLE sessions AS SELECT 'user data' AS note")
    with pytest.raises(ga4.RefusedError, match="ga4sdk did not create it"):
        published_deployment.publish(rebuild=True)
    assert published_deployment.execute_sql("FROM sessions") == [("user data",)]


def test_dropped_ledger_raises_error_until_rebuild(published_deployment, reference):
    published_deployment.execute_sql(f"DROP TABLE {LEDGER_TABLE}")
    with pytest.raises(ga4.RefusedError, match=r"the ledger was dropped.*rebuild=True"):
        published_deployment.publish()
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]
    published_deployment.publish(rebuild=True)
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_newer_ledger_format_raises_error_even_with_rebuild(published_deployment, reference):
    published_deployment.execute_sql(f"""UPDATE {LEDGER_TABLE} SET state = '{{"format": 99}}' WHERE kind = 'head'""")
    published_deployment.execute_sql(f"ALTER TABLE {LEDGER_TABLE} DROP created")
    with pytest.raises(ga4.WarehouseError, match=r"newer ga4sdk.*Upgrade"):
        published_deployment.publish(rebuild=True)
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_non_database_file_is_not_modified(deployment):
    deployment.database.write_text("My notes")
    with pytest.raises(ga4.WarehouseError, match="cannot be opened as a DuckDB database"):
        deployment.publish()
    assert deployment.database.read_text() == "My notes"
