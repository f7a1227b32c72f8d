"""Every staging format gives the same tables and leaves no scratch file."""

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.engines.duckdb import staging
from ga4sdk.engines.duckdb.engine import DuckDBEngine
from ga4sdk.testing import Sandbox, event
from tests.support.histories import compute_expected_rows, generate_history
from tests.support.showcase import build_showcase
from tests.support.tables import get_values, publish_all

ROWS = compute_expected_rows(generate_history(7))
STAGING_FORMATS = {
    "scratch database": ("_MIN_SCRATCH_DATABASE_ROWS", 0, "_ga4sdk_scratch"),
    "parquet": ("_BYTES_PER_ROW", 10**12, "read_parquet("),
}


def create_sandbox(directory):
    duckdb_sandbox = Sandbox(directory)
    duckdb_sandbox.warehouse = ga4.DuckDB(directory / "ga4.duckdb", threads=2)
    return duckdb_sandbox


def publish_showcase(duckdb_sandbox):
    duckdb_sandbox.put(ROWS)
    return publish_all(duckdb_sandbox, *build_showcase(duckdb_sandbox.source).values())


def list_file_names(duckdb_sandbox):
    return sorted(path.name for path in duckdb_sandbox.folder.iterdir())


@pytest.fixture(scope="module")
def expected_tables(tmp_path_factory):
    return publish_showcase(create_sandbox(tmp_path_factory.mktemp("plain")))


@pytest.fixture
def duckdb_sandbox(tmp_path):
    return create_sandbox(tmp_path / "it's [a] directory")


@pytest.fixture(params=STAGING_FORMATS)
def was_format_used(request, expected_tables, monkeypatch):
    """Force one staging format, and return a function that reports whether a scan used it."""
    constant_name, value, marker = STAGING_FORMATS[request.param]
    monkeypatch.setattr(staging, constant_name, value)
    table_expressions, stage_query = [], DuckDBEngine.stage_query

    def record_stage_query(*arguments, **options):
        table_expressions.append(stage_query(*arguments, **options))
        return table_expressions[-1]

    monkeypatch.setattr(DuckDBEngine, "stage_query", record_stage_query)
    return lambda: any(marker in expression for expression in table_expressions)


def test_staging_format_gives_same_tables(duckdb_sandbox, was_format_used, expected_tables):
    assert publish_showcase(duckdb_sandbox) == expected_tables
    assert was_format_used()
    assert list_file_names(duckdb_sandbox) == ["export", "ga4.duckdb"]


def test_failed_scan_leaves_no_scratch_file(duckdb_sandbox, was_format_used):
    duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source, "login"), event("login"), event("share"))
    failing_model = ga4.Event(duckdb_sandbox.source, "share").add_columns(
        bad=lambda _: ga4.raw_sql(duckdb="error(event_name)")
    )
    with pytest.raises(ga4.WarehouseError, match="share"):
        duckdb_sandbox.publish(failing_model)
    assert list_file_names(duckdb_sandbox) == ["export", "ga4.duckdb"]
    assert get_values(duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source, "share")), "event_name") == ["share"]


def test_raw_sql_hugeint_stays_exact(duckdb_sandbox, was_format_used):
    expression = ga4.raw_sql(duckdb=f"CAST({2**53 + 1} AS HUGEINT)", type=int)
    logins = ga4.Event(duckdb_sandbox.source, "login").add_columns(wide_integer=lambda _: expression)
    assert get_values(duckdb_sandbox.publish(logins, event("login")), "wide_integer") == [2**53 + 1]
    assert was_format_used()


def test_raw_sql_value_without_parquet_type_keeps_its_text(duckdb_sandbox, was_format_used):
    expected_texts = {
        "(1, 'a')": "(1, a)",
        "[(1, CAST(2 AS HUGEINT))]": "[(1, 2)]",
        "union_value(number := 1)": "1",
        "CAST('a' AS ENUM('a'))": "a",
    }
    columns = {f"value_{index}": lambda _, sql=sql: ga4.raw_sql(duckdb=sql) for index, sql in enumerate(expected_texts)}
    (row,) = duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source, "login").add_columns(**columns), event("login"))
    assert [row[name] for name in columns] == list(expected_texts.values())
    assert was_format_used()


def test_shared_instance_keeps_its_settings(duckdb_sandbox, was_format_used):
    duckdb_sandbox.put(event("login"))
    with duckdb.connect(duckdb_sandbox.folder / "ga4.duckdb") as notebook:
        notebook.execute("SET enable_optimistic_write = false")
        ga4.Event(duckdb_sandbox.source, "login").publish(duckdb_sandbox.warehouse)
        assert notebook.execute("SELECT current_setting('enable_optimistic_write') FROM login").fetchall() == [(False,)]
    assert not was_format_used()


def test_staged_files_of_killed_run_are_removed(duckdb_sandbox):
    staging_directory = duckdb_sandbox.folder / ".ga4.duckdb.staged"
    staging_directory.mkdir(parents=True)
    (staging_directory / "_ga4sdk_stage_0.parquet").write_text("PAR1")
    duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source, "login"), event("login"))
    assert list_file_names(duckdb_sandbox) == ["export", "ga4.duckdb"]


def test_publish_without_memory_limit(duckdb_sandbox):
    duckdb_sandbox.warehouse = ga4.DuckDB(duckdb_sandbox.folder / "ga4.duckdb", memory_limit="-1")
    assert get_values(
        duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source, "login"), event("login")), "event_name"
    ) == ["login"]


def test_scan_larger_than_memory_reduces_thread_count(duckdb_sandbox, monkeypatch):
    def build_thread_count_model(name):
        setting = ga4.raw_sql(duckdb="current_setting('threads')", type=int)
        return ga4.Event(duckdb_sandbox.source, name).add_columns(threads=lambda _: setting)

    duckdb_sandbox.warehouse = ga4.DuckDB(duckdb_sandbox.folder / "ga4.duckdb", threads=16)
    assert get_values(
        duckdb_sandbox.publish(build_thread_count_model("login"), event("login"), event("share")), "threads"
    ) == [16]
    monkeypatch.setattr(staging, "_BYTES_PER_ROW", 10**12)
    assert get_values(duckdb_sandbox.publish(build_thread_count_model("share")), "threads") == [4]
