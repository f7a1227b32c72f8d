"""Behaviour that all marts share, and reading and exporting their rows."""

import ast
import datetime as dt
import importlib
from pathlib import Path

import polars
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk import functions
from ga4sdk.models import marts
from ga4sdk.testing import awkward_week, event, session

MARTS = [ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution]
EXPORT = ga4.FileExport("any")


@pytest.mark.parametrize("path", sorted(Path(marts.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_marts_import_only_public_names(path):
    public_objects = [getattr(module, name) for module in (ga4, functions) for name in module.__all__]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("ga4sdk") for alias in node.names)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ga4sdk") and marts.__name__ not in node.module:
            for alias in node.names:
                imported = getattr(importlib.import_module(node.module), alias.name)
                assert any(imported is public_object for public_object in public_objects), alias.name


@pytest.mark.parametrize("mart", MARTS)
def test_every_column_has_description(mart):
    schema = mart(EXPORT).tables()[0].schema
    assert schema.column_descriptions.keys() == schema.columns.keys()


@pytest.mark.parametrize("mart", [ga4.Users, ga4.DailyChannels])
def test_missing_session_column_raises_error(mart):
    with pytest.raises(ga4.DefinitionError, match="requires the column 'revenue', which 'sessions' does not have"):
        mart(ga4.Session(EXPORT, preset="minimal")).tables()


def test_path_as_first_argument_raises_error():
    with pytest.raises(ga4.DefinitionError, match=r"must be a ga4\.Session or an export, got 'exports/'"):
        ga4.Users("exports/")


@pytest.mark.parametrize("weights", [None, {}, {"mine": "1 + 1"}, {"usd_linear": 1}, {"My Model": 1}])
def test_invalid_weights_raise_error(weights):
    with pytest.raises(ga4.DefinitionError):
        ga4.Attribution(EXPORT, weights=lambda touch: weights).tables()


def test_export_argument_resolves_to_project_session(sandbox):
    daily = ga4.DailyChannels(sandbox.source)
    sandbox.put(session())
    ga4.Project([daily, ga4.Session(sandbox.source, channel=lambda touch: "Mine")]).publish(sandbox.warehouse)
    assert [row["channel"] for row in sandbox.rows(daily)] == ["Mine"]


class Searches(ga4.SessionModel):
    parameter = ga4.choice_setting("term", "q")

    def query(self, context):
        events = self.events(context, "terms")
        search = context.read(events.store({"term": events.event.param(self.parameter)}, names=["search"])).c
        return sa.select(search.date, search.term, sa.func.count().label("searches")).group_by(search.date, search.term)


def test_custom_stored_events_are_deduplicated_and_fingerprinted(sandbox):
    mug, cap = (event("search", params={"term": term, "q": "any"}) for term in ("mug", "cap"))
    rows = sandbox.publish(Searches(sandbox.source), mug, mug, cap, event())
    assert [(row["term"], row["searches"]) for row in rows] == [("cap", 1), ("mug", 1)]
    rows = sandbox.publish(Searches(sandbox.source, parameter="q"), rebuild="changed")
    assert [(row["term"], row["searches"]) for row in rows] == [("any", 2)]


def test_marts_pass_assertions_and_convert_to_dataframes(sandbox):
    models = [mart(sandbox.source) for mart in MARTS]
    sandbox.put(awkward_week())
    ga4.Project(models).publish(sandbox.warehouse)
    assert ga4.Project(models).check(sandbox.warehouse, select=[model.name for model in models]).passed

    for model in models:
        table = model.read(sandbox.warehouse)
        assert table.num_rows
        assert table.to_pandas().shape == polars.from_arrow(table).shape == table.shape
    attribution = models[-1].read(sandbox.warehouse)
    assert polars.from_arrow(attribution)["revenue_linear"].sum() == pytest.approx(40 + 15.5 + 9.99)
    assert str(attribution.to_pandas()["touch_time"].dt.tz) == "UTC"


def test_date_range_is_read_and_written_as_daily_parquet_files(sandbox, tmp_path):
    views = ga4.PageViews(sandbox.source)
    sandbox.publish(views, *(session(*["/"] * day, at=f"2026-03-0{day} 10:00") for day in (1, 2, 3)))
    assert views.read(sandbox.warehouse, end="2026-03-01")["date"].to_pylist() == [dt.date(2026, 3, 1)]
    files = views.write_parquet(tmp_path / "out", sandbox.warehouse, start="2026-03-02")
    rows = {path.name: pq.read_table(path).num_rows for path in files}
    assert rows == {"page_views_20260302.parquet": 2, "page_views_20260303.parquet": 3}


def test_unpartitioned_table_is_written_as_one_file(sandbox, tmp_path):
    users = ga4.Users(sandbox.source)
    sandbox.publish(users, session(user="a"), session(user="b"))
    (path,) = users.write_parquet(tmp_path / "out", sandbox.warehouse)
    assert sorted(polars.read_parquet(path)["user_key"]) == ["a", "b"]
