"""Concurrent publishers, and notebooks that hold the database open."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import ga4sdk as ga4
from tests.faults.publish_script import DATE_COUNT

CONCURRENT_ACCESS_MESSAGE = "is open elsewhere, in another run or a notebook"
SETTINGS_QUERY = "SELECT name, value FROM duckdb_settings() ORDER BY name"


def test_second_process_raises_error_and_first_completes(deployment, reference):
    first_process = deployment.start_process("--pause")
    first_process.stdout.readline()
    with pytest.raises(ga4.ConcurrentRunError, match=CONCURRENT_ACCESS_MESSAGE):
        deployment.publish()
    first_process.communicate()
    assert (first_process.returncode, deployment.read_tables()) == (0, reference.snapshots[DATE_COUNT])


def test_second_thread_raises_error_and_first_completes(deployment, reference):
    errors = []
    with ThreadPoolExecutor(1) as pool:
        deployment.publish(progress=lambda _: errors.append(pool.submit(deployment.publish).exception()))
    assert [type(error) for error in errors] == [ga4.ConcurrentRunError] * 2
    assert deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_one_of_racing_threads_publishes_new_file(deployment, reference):
    with ThreadPoolExecutor(4) as pool:
        exception_types = {type(future.exception()) for future in [pool.submit(deployment.publish) for _ in range(4)]}
    assert exception_types - {ga4.ConcurrentRunError} == {type(None)}
    assert deployment.read_tables() == reference.snapshots[DATE_COUNT]


@pytest.mark.parametrize("read_only", [False, True])
def test_connection_in_other_process_raises_error(published_deployment, read_only):
    script = (
        f"import duckdb, sys; connection = duckdb.connect(sys.argv[1], {read_only});"
        " print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, published_deployment.database], **pipes) as notebook:
        notebook.stdout.readline()
        with pytest.raises(ga4.ConcurrentRunError, match=CONCURRENT_ACCESS_MESSAGE):
            published_deployment.publish()


def test_shared_connection_sees_new_tables_and_keeps_settings(deployment, reference):
    with duckdb.connect(deployment.database) as notebook:
        notebook.execute(
            "SET memory_limit = '3GB'; SET TimeZone = 'Asia/Tokyo'; CREATE TEMP TABLE user_table AS SELECT 1"
        )
        expected_state = [
            notebook.sql(query).fetchall() for query in (SETTINGS_QUERY, "SHOW DATABASES", "FROM user_table")
        ]
        deployment.publish()
        assert [
            notebook.sql(query).fetchall() for query in (SETTINGS_QUERY, "SHOW DATABASES", "FROM user_table")
        ] == expected_state
        assert len(notebook.sql("FROM sessions").fetchall()) == len(reference.snapshots[DATE_COUNT]["sessions"])
    assert deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_failed_run_keeps_empty_file_of_shared_connection(deployment):
    with duckdb.connect(deployment.database) as notebook:
        with pytest.raises(ga4.ExportError):
            ga4.Session(ga4.FileExport(deployment.export / "absent")).publish(ga4.DuckDB(deployment.database))
        notebook.execute("CREATE TABLE user_table AS SELECT 1")
    assert deployment.execute_sql("FROM user_table") == [(1,)]


@pytest.mark.farmhash
def test_udf_works_across_runs_with_shared_connection(deployment):
    pytest.importorskip("farmhash")
    with duckdb.connect(deployment.database) as notebook:
        for name in ("first", "second"):
            events = ga4.Event(ga4.FileExport(deployment.export), "purchase", name=name)
            events.add_columns(farm=lambda event: ga4.farm_fingerprint(event.name)).publish(
                ga4.DuckDB(deployment.database)
            )
        assert notebook.sql("SELECT count(DISTINCT farm) FROM (FROM first UNION ALL FROM second)").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "open_connection",
    [
        lambda path: duckdb.connect(path, read_only=True),
        lambda path: duckdb.connect(path, config={"threads": 1}),
        lambda path: duckdb.connect().execute(f"ATTACH '{path}' AS ga4; USE ga4"),
    ],
    ids=["read-only", "configured", "attached"],
)
def test_incompatible_connection_in_same_process_raises_error(published_deployment, reference, open_connection):
    with open_connection(published_deployment.database) as notebook:
        with pytest.raises(ga4.ConcurrentRunError, match=CONCURRENT_ACCESS_MESSAGE):
            published_deployment.publish()
        assert len(notebook.sql("FROM sessions").fetchall()) == len(reference.snapshots[DATE_COUNT]["sessions"])
