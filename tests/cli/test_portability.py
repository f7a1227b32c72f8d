"""Home directories, URLs, closed pipes, and Windows behaviour, which is simulated."""

import ntpath
import os
import subprocess
import sys
import types
from pathlib import Path

import click
import pytest

import ga4sdk as ga4
from ga4sdk.cli import main
from ga4sdk.config import load_project
from ga4sdk.report import write_report
from ga4sdk.report.declarations import write_dataform, write_dbt_sources
from ga4sdk.testing import Sandbox, event, write_shards


@pytest.fixture
def home(shop, run, monkeypatch):
    """The shop is the home directory, and the working directory is an empty one."""
    monkeypatch.setenv("HOME", str(shop.folder))
    monkeypatch.setenv("USERPROFILE", str(shop.folder))
    (shop.folder / "working").mkdir()
    monkeypatch.chdir(shop.folder / "working")
    return shop.folder


def test_python_paths_expand_home(home):
    (home / "sites.csv").write_text("source,source_category\nexample.org,video")
    (home / "teams.csv").write_text("event_name,team\nquiz,games")
    model = ga4.Event(ga4.FileExport("~/export"), "quiz").add_enrichment("~/teams.csv", on="event_name", columns="team")
    warehouse = ga4.DuckDB("~/home.duckdb")
    model.publish(warehouse)
    paths = [
        warehouse.path,
        *model.write_parquet("~/parquet", warehouse),
        write_report(model, warehouse, "~/report.html"),
        write_dbt_sources(model, warehouse, "~/sources.yml"),
        *write_dataform(model, ga4.BigQuery("acme.ga4"), "~/definitions"),
        *write_shards("~/shards", [event()]),
    ]
    assert all(path.is_relative_to(home) and path.is_file() for path in paths)
    assert Sandbox("~/sandbox").folder == home / "sandbox"
    assert ga4.SiteCategories.from_csv("~/sites.csv").category("example.org") == "video"
    assert list(Path().iterdir()) == []


def test_command_line_and_config_paths_expand_home(home, run):
    (home / "small.toml").write_text('[export]\npath = "~/export"\n[warehouse]\npath = "~/a.duckdb"\n[tables.events]')
    run("publish", "~/small.toml")
    run("inspect", "~")
    run("report", "~/small.toml", "--output=~/a.html")
    run("init", "~/export", "--output=~/new/a.toml")
    assert all((home / name).is_file() for name in ("a.duckdb", "a.html", "new/a.toml"))
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("url", ["scheme://bucket/name", Path("scheme://bucket/name")])
@pytest.mark.parametrize(
    "call",
    [
        lambda url, model: ga4.DuckDB(url),
        lambda url, model: ga4.FileExport(url),
        lambda url, model: ga4.Outside(url, "cost"),
        lambda url, model: ga4.SiteCategories.from_csv(url),
        lambda url, model: load_project(url),
        lambda url, model: model.write_parquet(url),
        lambda url, model: write_report(model, None, url),
        lambda url, model: write_dbt_sources(model, None, url),
        lambda url, model: write_dataform(model, ga4.BigQuery("acme.ga4"), url),
        lambda url, model: write_shards(url, [event()]),
    ],
)
def test_url_as_path_raises_error(run, url, call):
    with pytest.raises(ga4.DefinitionError, match="must be a local path, got the URL 'scheme:/"):
        call(url, ga4.Event(ga4.FileExport("export")))
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("arguments", [["report", "-o"], ["declare", "dbt", "-o"], ["init", "export", "-o"], ["demo"]])
def test_url_argument_exits_with_error(run, arguments):
    assert "must be a local path" in run(*arguments, "scheme://bucket/name", code=2).stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(("arguments", "exit_code"), [(["publish"], 141), (["publish", "absent.toml", "--json"], 2)])
def test_closed_pipe_exit_code(shop, arguments, exit_code):
    (shop.folder / "ga4sdk.toml").write_text('[export]\npath = "export"\n[tables.events]')
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        command = [sys.executable, "-m", "ga4sdk", *arguments]
        assert subprocess.run(command, cwd=shop.folder, stdout=pipe, stderr=pipe, check=False).returncode == exit_code
    assert load_project(shop.folder).plan().is_empty == (exit_code == 141)


def test_redirected_sql_keeps_literals(shop):
    (shop.folder / "ga4sdk.toml").write_text(
        '[export]\npath = "export"\n[tables.events]\nadd_filter = { param = "label", equals = "\\u65e5\\u001b[31mred" }'
    )
    command, environment = [sys.executable, "-m", "ga4sdk", "sql"], os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.run(command, cwd=shop.folder, env=environment, capture_output=True, check=True).stdout
    assert "'\u65e5\x1b[31mred'".encode() in output


def test_windows_does_not_expand_quoted_glob(shop, run, monkeypatch, capsys):
    monkeypatch.setattr(click.core, "os", types.SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["ga4sdk", "init", "export/*.parquet", "-o", "new.toml"])
    with pytest.raises(SystemExit) as raised:
        main(prog_name="ga4sdk")
    assert raised.value.code == 0, capsys.readouterr().err
    assert '"export/*.parquet"' in Path("new.toml").read_text()


@pytest.fixture
def different_drives(monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:\\data", "C:\\project"))


def test_init_writes_absolute_path_across_drives(shop, run, different_drives):
    run("init", "export", "-o", "other/ga4sdk.toml")
    assert (shop.folder / "export").as_posix() in Path("other/ga4sdk.toml").read_text()


def test_error_names_user_file_across_drives(run, different_drives):
    Path("broken.py").write_text("1 / 0")
    assert f"{Path('broken.py').absolute()}, line 1: ZeroDivisionError" in run("plan", "broken.py", code=2).stderr


def test_windows_drive_is_not_url():
    assert ga4.FileExport("C://exports").path == "C://exports"
