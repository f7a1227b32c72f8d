import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from ga4sdk.testing import session

HEAVY = {"sqlalchemy", "duckdb", "pyarrow", "numpy", "rich", "google", "jinja2", "pandas"}


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "ga4sdk", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def append_to_config(text):
    with Path("ga4sdk.toml").open("a") as config:
        config.write(text)


def test_help_imports_no_heavy_library():
    assert not list_imported_modules("--help") & HEAVY


def test_no_op_run_imports_only_sqlalchemy_and_duckdb(run, shop):
    run("publish")
    assert list_imported_modules("publish") & HEAVY == {"sqlalchemy", "duckdb"}


def test_plan_lists_dates_without_writing(run, shop):
    assert run.get_json("plan")["days"] == ["2026-03-01", "2026-03-02", "2026-03-03"]
    assert not Path("ga4.duckdb").exists()


def test_publish_reads_only_new_date(run, shop):
    run("publish")
    shop.put(session(at="2026-03-04 09:00:00", session=4))
    assert run.get_json("publish")["days"] == ["2026-03-04"]
    assert "Nothing new" in run("publish").stdout


def test_progress_is_logged_to_stderr(run, shop):
    result = run("publish")
    assert "2026-03-01 to 2026-03-03" in result.stderr
    assert "\x1b" not in result.output


@pytest.mark.parametrize("selection", [["-s", "core", "-s", "purchase"], ["--select", "sessions, purchase"]])
def test_tables_are_selected_by_name_or_tag(run, shop, selection):
    assert {table["name"] for table in run.get_json("publish", *selection)["tables"]} == {"sessions", "purchase"}


def test_project_path_resolves_from_other_directory(run, shop, monkeypatch):
    monkeypatch.chdir("export")
    run("publish", "..")
    assert (shop.folder / "ga4.duckdb").exists()


def test_python_file_provides_project_and_warehouse(run, shop):
    Path("shop.py").write_text(
        "import ga4sdk as ga4\n"
        "warehouse = ga4.DuckDB('mine.duckdb')\n"
        "anything = ga4.Project([ga4.Session(ga4.FileExport('export'))])\n"
        "if __name__ == '__main__':\n    raise SystemExit(9)\n"
    )
    assert run.get_json("publish", "shop.py")["tables"][0]["rows_written"] == 3
    assert Path("mine.duckdb").exists()


def test_failed_assertion_exits_with_1(run, shop):
    run("publish")
    checks = run.get_json("check", code=1)
    assert {outcome["name"] for outcome in checks["outcomes"] if outcome["failing_rows"]} == {"timeliness"}


def test_passing_assertions_exit_with_0(run, shop):
    append_to_config("[defaults]\nmax_delay_days = 3660\n")
    run("publish")
    assert run.get_json("check")["passed"]


def test_failed_blocking_assertion_exits_with_1(run, shop):
    append_to_config('add_assertions = { name = "cheap", never = { column = "revenue", above = 5 }, blocking = true }')
    assert "cheap" in run("publish", code=1).stderr


def test_error_exits_with_2_and_supports_json(run, shop):
    assert run.get_json("check", code=2)["error"] == "WarehouseError"
    assert "--max-days" in run.get_json("publish", "--max-days", 0, code=2)["message"]


def test_locked_warehouse_exits_with_3(run, shop):
    with duckdb.connect("ga4.duckdb"):
        result = subprocess.run([sys.executable, "-m", "ga4sdk", "publish"], capture_output=True, text=True)
    assert (result.returncode, "open elsewhere" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["publish", "nothing.toml"], "ga4sdk init"),
        (["sql", "sessions"], "--select sessions"),
        (["plan", "-s", "sesions"], "Did you mean 'sessions'?"),
        (["plan", "--start", "01/03/2026"], "YYYY-MM-DD"),
        (["inspect", "no/such/directory"], "no/such/directory"),
        (["init", "export"], "is not overwritten"),
        (["init", "export", "-o", "ga4sdk.toml/below.toml"], "ga4sdk.toml"),
        (["verify"], "not published"),
    ],
)
def test_user_error_prints_advice_without_traceback(run, shop, arguments, advice):
    output = run(*arguments, code=2).stderr
    assert advice in output
    assert "Traceback" not in output


@pytest.mark.parametrize(("line", "advice"), [("1 / 0", "ZeroDivisionError"), ("def (", "invalid syntax")])
def test_python_error_includes_line_number(run, line, advice):
    Path("shop.py").write_text(f"import ga4sdk\n{line}\n")
    output = run("plan", "shop.py", code=2).stderr
    assert f"shop.py, line 2: {advice}" in output
    assert "Traceback" not in output
    assert "Traceback" in run("plan", "shop.py", "--traceback", code=2).stderr


def test_advised_flags_resolve_error(run, shop):
    run("publish")
    shop.delete("2026-03-01")
    assert "--rebuild and --drop-missing-days" in run("plan", "--rebuild", code=2).stdout
    assert "--rebuild and --drop-missing-days" in run("publish", "--rebuild", code=2).stderr
    assert run.get_json("publish", "--rebuild", "--drop-missing-days")["days"] == ["2026-03-02", "2026-03-03"]


def test_status_reports_missing_provisional_expired_and_pending_dates(run, shop):
    shop.put(session(at="2026-03-05 09:00:00", session=5), export_type="intraday")
    run("publish", "-s", "sessions")
    shop.delete("2026-03-01")
    shop.put(session(at="2026-03-06 09:00:00", session=6))
    tables = {table["name"]: table for table in run.get_json("status")["tables"]}
    result = [tables["sessions"][key] for key in ("state", "gaps", "provisional", "expired", "reasons")]
    assert result == ["behind", ["2026-03-04"], ["2026-03-05"], ["2026-03-01"], ["new: 2026-03-06"]]
    assert tables["purchase"]["state"] == "not published"


def test_printed_sql_is_executable(run, shop):
    query = run("sql", "-s", "sessions", "--start", "2026-03-02").stdout
    assert len(duckdb.connect().sql(query).fetchall()) == 2


def test_printed_assertions_run_on_published_tables(run, shop):
    run("publish")
    queries = run.get_json("sql", "-s", "sessions", "--assertions")
    with duckdb.connect("ga4.duckdb") as tables:
        assert [name for name, query in queries.items() if tables.sql(query).fetchall()] == ["sessions.timeliness"]


def test_output_option_sets_path(run, shop):
    run("publish")
    run("report", "-o", "out/shop.html", "--title", "My shop")
    run("declare", "dbt", "-o", "out/sources.yml")
    assert "My shop" in Path("out/shop.html").read_text()
    assert "transactions" in Path("out/sources.yml").read_text()
