import datetime as dt
import tomllib
from pathlib import Path

import duckdb
import pytest

from ga4sdk.builder.inspection import inspect_export
from ga4sdk.testing import Sandbox, event, purchase


@pytest.fixture
def directory(tmp_path):
    return Sandbox(tmp_path)


def get_keys(directory, *rows):
    directory.put(*rows)
    return {(key.entries, key.name): key for key in inspect_export(directory.source, directory.warehouse).keys}


def test_dates_are_listed_by_export_type_with_gaps(directory):
    directory.put(event(at="2026-03-01 10:00:00"))
    directory.put(event(at="2026-03-01 10:00:00"), event(at="2026-03-04 10:00:00"), export_type="intraday")
    seen = inspect_export(directory.source, directory.warehouse)
    assert seen.days == {"daily": (dt.date(2026, 3, 1),), "intraday": (dt.date(2026, 3, 4),)}
    assert seen.gaps == (dt.date(2026, 3, 2), dt.date(2026, 3, 3))
    assert seen.events == {"page_view": 2}


def test_default_range_is_newest_week(run, directory):
    directory.put([event(at=f"2026-03-{day:02} 10:00:00") for day in range(1, 11)])
    assert run.get_json("inspect", "export")["exports"][0]["events"] == {"page_view": 7}
    assert run.get_json("inspect", "export", "--end", "2026-03-09")["exports"][0]["events"] == {"page_view": 9}


@pytest.mark.parametrize(
    ("values", "expected"),
    [([1, 2], "integer"), ([1, 2.5], "float"), ([1, "2"], "integer"), (["01", "02"], "text"), ([1, "n/a"], "text")],
)
def test_inferred_parameter_type_is_lossless(directory, values, expected):
    assert get_keys(directory, [event(params={"x": value}) for value in values])["event_params", "x"].type == expected


def test_fill_rate_counts_only_event_names_with_parameter(directory):
    quizzes = [event("quiz", params=params) for params in ({"score": 1}, {}, {}, {})]
    assert get_keys(directory, quizzes, event("scroll"))["event_params", "score"].fill_rate == 0.25


def test_item_parameter_fill_rate_counts_items(directory):
    items = [{"item_id": "a", "item_params": {"size": "L"}}, {"item_id": "b"}]
    assert get_keys(directory, purchase(items=items))["item_params", "size"].fill_rate == 0.5


def test_generated_config_publishes_export(run, directory):
    items = [{"item_id": "a", "item_params": {"margin": 0.5}}]
    directory.put(event("quiz", params={"score": 7}, user_properties={"plan": "gold"}), purchase(items=items))
    run("init", "export", "-o", "project/ga4sdk.toml")
    run("publish", "project")
    with duckdb.connect("project/ga4.duckdb") as tables:
        assert tables.sql("SELECT score FROM quiz").fetchall() == [(7,)]
        assert tables.sql("SELECT max(plan) FROM events").fetchall() == [("gold",)]
        assert tables.sql("SELECT items[1].margin FROM purchase").fetchall() == [(0.5,)]


def test_special_characters_in_names_are_escaped(run, directory):
    params = {"date": "x", "pageType": 1, "page_type": 2, 'a"]\n[b': "y", "?": "z", "items": "many"}
    names = ["sessions", "Sign Up", "sign_up", "x\n[warehouse]", "!"]
    directory.put([event(name, params=params, user_properties={"date": "y"}) for name in names])
    run("init", "export")
    added = tomllib.loads(Path("ga4sdk.toml").read_text())["tables"]["events"]["add_event_params"]
    assert {element if isinstance(element, str) else element["name"] for element in added} == params.keys()
    run("plan")


def test_commented_settings_of_generated_config_are_valid(run, directory):
    directory.put(event("quiz"))
    run("init", "export")
    lines = Path("ga4sdk.toml").read_text().splitlines()
    Path("ga4sdk.toml").write_text("\n".join(line.removeprefix("# ") if " = " in line else line for line in lines))
    assert run.get_json("plan")["days"] == ["2026-03-01"]
