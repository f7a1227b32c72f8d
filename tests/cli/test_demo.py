import datetime as dt
from pathlib import Path

import duckdb
import pytest

from ga4sdk.cli.demo import DemoDirectory
from ga4sdk.errors import RefusedError

DAY = dt.date(2026, 3, 1)


def test_second_demo_run_preserves_user_changes(run, monkeypatch):
    monkeypatch.setattr("ga4sdk.cli.demo.DATE_COUNT", 2)
    assert "Sessions by channel" in run("demo").stdout
    run("check", "ga4sdk-demo")
    config = Path("ga4sdk-demo/ga4sdk.toml")
    config.write_text(edited_config := config.read_text() + "# Mine.\n")
    with duckdb.connect("ga4sdk-demo/ga4.duckdb") as tables:
        tables.execute("CREATE TABLE notes AS SELECT 1")

    again = run.get_json("demo")

    assert again["added"]["days"] == [str(dt.datetime.now(dt.UTC).date() - dt.timedelta(1))]
    assert (config.read_text(), Path(again["report"]).is_file()) == (edited_config, True)
    with duckdb.connect("ga4sdk-demo/ga4.duckdb") as tables:
        assert tables.sql("FROM notes").fetchall() == [(1,)]


def test_nonempty_directory_raises_error(run):
    Path("report.html").write_text("mine")
    assert "did not create" in run("demo", ".", code=2).stderr
    assert [file.name for file in Path().iterdir()] == ["report.html"]


@pytest.mark.parametrize("name", ["events_20260301.parquet", "events_20200101.parquet"])
def test_user_shard_is_not_deleted(tmp_path, name):
    first = DemoDirectory(tmp_path)
    first.prepare()
    first.write_shards([DAY])
    (first.export / name).write_text("mine")
    with pytest.raises(RefusedError, match=name):
        DemoDirectory(tmp_path).prepare()
    assert (first.export / name).read_text() == "mine"
