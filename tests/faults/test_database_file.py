"""The DuckDB file's lock, format and write-ahead log, and isolation from a user's connection to it."""

import contextlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.engines.duckdb.files.errors import open_cursor
from ga4sdk.engines.duckdb.session_settings import SESSION_SETTINGS
from ga4sdk.report import write_report
from ga4sdk.testing import Sandbox, event, purchase, session, write_shards

TRY_LOCK_SCRIPT = "import fcntl, os, sys; fcntl.lockf(os.open(sys.argv[1], os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Tests POSIX locks.")


def is_locked(path):
    process = subprocess.run(
        [sys.executable, "-S", "-c", TRY_LOCK_SCRIPT, path], capture_output=True, text=True, check=False
    )
    assert process.returncode == 0 or "BlockingIOError" in process.stderr
    return process.returncode != 0


def fetch_rows(path, query):
    with duckdb.connect(path) as connection:
        return connection.execute(query).fetchall()


def get_storage_version(path):
    return fetch_rows(path, "SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL")[0][0]


@pytest.fixture
def sandbox(tmp_path):
    sandbox = Sandbox(tmp_path)
    sandbox.put(event())
    return sandbox


@pytest.fixture
def model(sandbox):
    return ga4.Event(sandbox.source, preset="minimal")


@contextlib.contextmanager
def attach_database(path):
    with duckdb.connect() as connection:
        yield connection.execute(f"ATTACH '{path}' AS attached")


@posix_only
@pytest.mark.parametrize(
    "hold_database",
    [lambda path: ga4.DuckDB(path).connect(write=True), attach_database],
    ids=["publisher", "user_attach"],
)
def test_rejected_calls_in_second_thread_keep_lock(sandbox, model, hold_database):
    model.publish(sandbox.warehouse)
    with hold_database(sandbox.warehouse.path), ThreadPoolExecutor(1) as pool:
        for call in (model.read, model.plan, model.check, model.publish):
            assert isinstance(pool.submit(call, sandbox.warehouse).exception(), ga4.ConcurrentRunError)
            assert is_locked(sandbox.warehouse.path)
    assert not is_locked(sandbox.warehouse.path)


@posix_only
@pytest.mark.parametrize("read_only", [False, True])
def test_read_keeps_lock_of_user_connection(sandbox, model, read_only):
    model.publish(sandbox.warehouse)
    with duckdb.connect(sandbox.warehouse.path, read_only=read_only):
        assert model.read(sandbox.warehouse).num_rows == 1
        assert is_locked(sandbox.warehouse.path)


@posix_only
@pytest.mark.parametrize("link_method", [None, "symlink_to", "hardlink_to"])
def test_database_in_export_directory_keeps_lock(sandbox, model, link_method):
    path = sandbox.folder / "export" / "warehouse"
    with duckdb.connect(path):
        if link_method:
            getattr(path.with_name("link"), link_method)(path)
        model.publish(ga4.DuckDB(path))
        assert is_locked(path)


@posix_only
def test_listing_export_from_another_database_keeps_lock(sandbox, model):
    path = sandbox.folder / "export" / "warehouse"
    with duckdb.connect(path):
        model.sql("duckdb")
        model.publish(sandbox.warehouse)
        assert is_locked(path)


@posix_only
def test_report_path_equal_to_database_keeps_lock(sandbox, model):
    model.publish(sandbox.warehouse)
    with duckdb.connect(sandbox.warehouse.path):
        with pytest.raises(ga4.Ga4Error, match="did not write it"):
            write_report(model, sandbox.warehouse, sandbox.warehouse.path)
        assert is_locked(sandbox.warehouse.path)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
@pytest.mark.parametrize("method", ["publish", "plan", "read"])
def test_data_file_as_database_raises_error(sandbox, model, suffix, method):
    path = sandbox.folder / f"existing.{suffix}"
    duckdb.connect().execute(f"COPY (SELECT 1 AS a) TO '{path}'")
    content = path.read_bytes()
    with pytest.raises(ga4.WarehouseError, match="cannot be opened as a DuckDB database"):
        getattr(model, method)(ga4.DuckDB(path))
    assert path.read_bytes() == content


def test_file_is_complete_when_publish_returns(sandbox, model):
    model.publish(sandbox.warehouse)
    sandbox.put(event(at="2026-03-02 10:00"), event(at="2026-03-03 10:00"))
    with duckdb.connect(sandbox.warehouse.path):
        model.publish(sandbox.warehouse)
        copy = shutil.copy(sandbox.warehouse.path, sandbox.folder / "copy.duckdb")
    assert fetch_rows(copy, "SELECT count(*) FROM events") == [(3,)]


def test_open_user_transaction_logs_blocked_checkpoint(sandbox, model, caplog):
    with duckdb.connect(sandbox.warehouse.path) as notebook:
        notebook.execute("BEGIN; CREATE TABLE notes AS SELECT 1")
        model.publish(sandbox.warehouse)
        notebook.commit()
    assert "only in" in caplog.text
    assert fetch_rows(sandbox.warehouse.path, "SELECT count(*) FROM events, notes") == [(1,)]


USER_SETTINGS = {
    "TimeZone": "Asia/Tokyo",
    "Calendar": "japanese",
    "default_order": "DESC",
    "default_null_order": "NULLS_FIRST",
    "default_collation": "nocase",
    "integer_division": "true",
    "ieee_floating_point_ops": "false",
    "scalar_subquery_error_on_multiple_rows": "false",
    "disable_timestamptz_casts": "true",
    "dialect_compatibility_mode": "spark",
    "preserve_identifier_case": "uppercase",
    "binary_as_string": "true",
    "arrow_lossless_conversion": "true",
    "arrow_output_version": "1.4",
    "arrow_output_list_view": "true",
}


def change_user_settings(notebook):
    notebook.execute("CREATE SCHEMA other; CREATE MACRO other.lower(x) AS 'x'; CREATE TEMP MACRO trim(x) AS 'x'")
    notebook.execute("CREATE MACRO add_tax(x) AS x * 1.2; SET search_path = 'other'")
    for name, value in USER_SETTINGS.items():
        notebook.execute(f"SET GLOBAL {name} = '{value}'")


def test_user_settings_do_not_change_rows(tmp_path):
    write_shards(
        tmp_path / "export",
        [
            *session("/?utm_source=first&utm_medium=email", "/b?utm_source=second&utm_medium=email"),
            purchase("order", 10.0, at="2026-03-01 22:05:00"),
            purchase("ORDER", 20.0, at="2026-03-01 22:06:00"),
        ],
    )
    source = ga4.FileExport(tmp_path / "export")
    sessions, transactions = ga4.Session(source), ga4.Transaction(source)
    project = ga4.Project([sessions, transactions])
    isolated, shared = ga4.DuckDB(tmp_path / "isolated.duckdb"), ga4.DuckDB(tmp_path / "shared.duckdb")

    def read_tables(warehouse):
        project.publish(warehouse)
        return [sorted(model.read(warehouse).to_pylist(), key=repr) for model in (sessions, transactions)]

    with duckdb.connect(shared.path) as notebook:
        change_user_settings(notebook)
        tables = read_tables(shared)
    assert [(row["source"], row["revenue"]) for row in tables[0]] == [("first", 30.0)]
    assert tables == read_tables(isolated)


def test_user_settings_do_not_change_expressions(sandbox):
    query = (
        "SELECT list(x ORDER BY x), 'a' = 'A', 7 / 2, 1 / 0, strftime(TIMESTAMPTZ '2026-03-01 22:00:00Z', '%Y %d %H'),"
        " lower('A'), trim(' a') FROM (VALUES (2), (NULL), (1)) AS numbers(x)"
    )
    expected = [([1, 2, None], False, 3.5, float("inf"), "2026 01 22", "a", "a")]
    with duckdb.connect(sandbox.warehouse.path) as notebook:
        change_user_settings(notebook)
        with sandbox.warehouse.connect(write=False) as engine, open_cursor(notebook) as cursor:
            assert engine.fetch_rows(query) == cursor.execute(query).fetchall() == expected


def test_session_settings_match_defaults_of_standalone_sql():
    defaults = dict(duckdb.connect().execute("SELECT name, value FROM duckdb_settings()").fetchall())
    different_names = {name for name, value in SESSION_SETTINGS.items() if defaults[name] != value}
    assert different_names <= {"TimeZone", "Calendar", "enable_progress_bar"}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE MACRO LOWER(x) AS 'constant'", "The macro 'LOWER'"),
        ('CREATE MACRO "+"(a, b) AS 0', r"The macro '\+'"),
        ("SET lock_configuration = true", "cannot be configured"),
    ],
)
def test_unisolated_user_state_raises_error(sandbox, model, statement, message):
    with duckdb.connect(sandbox.warehouse.path) as notebook:
        notebook.execute(statement)
        with pytest.raises(ga4.WarehouseError, match=message):
            model.publish(sandbox.warehouse)


def test_stored_macro_raises_error_after_user_disconnects(sandbox, model):
    fetch_rows(sandbox.warehouse.path, "CREATE MACRO trim(x) AS 'constant'")
    with pytest.raises(ga4.WarehouseError, match="The macro 'trim'"):
        model.publish(sandbox.warehouse)
    assert fetch_rows(sandbox.warehouse.path, "SHOW TABLES") == []


@pytest.mark.parametrize("file_name", ["ga4.duckdb", "memory.duckdb"])
def test_storage_version_persists_across_runs(sandbox, model, file_name):
    path = sandbox.folder / file_name
    model.publish(ga4.DuckDB(path, storage_version="1.5"))
    sandbox.put(event(at="2026-03-02 10:00"))
    model.publish(ga4.DuckDB(path))
    assert get_storage_version(path) == "v1.5.0+"


def test_newer_file_format_raises_error_with_working_conversion(sandbox, model, monkeypatch):
    monkeypatch.chdir(sandbox.folder)
    model.publish(sandbox.warehouse)
    warehouse = ga4.DuckDB(sandbox.warehouse.path, storage_version="v1.5.0")
    with pytest.raises(ga4.WarehouseError, match="already has the format") as raised:
        model.publish(warehouse)
    with duckdb.connect() as connection:
        connection.execute(str(raised.value).partition("with the copy:")[2])
    shutil.move("copy.duckdb", warehouse.path)
    assert model.publish(warehouse).days == ()
    assert (get_storage_version(warehouse.path), model.read(warehouse).num_rows) == ("v1.5.0+", 1)


@pytest.mark.parametrize("storage_version", ["newest", 1.5, "99.0"])
def test_invalid_storage_version_raises_error(sandbox, model, storage_version):
    with pytest.raises(ga4.Ga4Error, match=str(storage_version)):
        model.publish(ga4.DuckDB(sandbox.warehouse.path, storage_version=storage_version))
    assert not sandbox.warehouse.path.exists()
