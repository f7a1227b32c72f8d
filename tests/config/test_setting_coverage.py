"""The config file gives the same tables as the same calls in Python."""

import re
from pathlib import Path

import pytest

import ga4sdk as ga4
from ga4sdk.config import load_project
from ga4sdk.config.nodes import format_toml_value
from ga4sdk.config.project import BUILT_IN_TABLES
from ga4sdk.state.table_spec import sort_topologically
from ga4sdk.testing import event, purchase, session

SHOP = """
import sqlalchemy as sa
import ga4sdk as ga4

class ShopSession(ga4.Session):
    lookback_days = 90

class Busy(ga4.Model):
    least: int = ga4.setting(1)

    def __init__(self, visits: ga4.Model, label="busy"):
        self._visits, self._label = visits, label

    def query(self, context):
        s = context.read(self._visits).c
        return sa.select(s.date, sa.literal(self._label).label("label")).where(s.events >= self.least)

def always(session):
    return session.events > 0

def doubled(rows):
    return sa.select(rows, (rows.c.events * 2).label("twice"))

def everything(rows):
    return sa.select(rows.c.date)

nothing_allowed = ga4.Assertion("nothing_allowed", everything)
"""


def describe_tables(project):
    tables = sort_topologically(project.tables())
    return {t.name: (t.fingerprints, list(t.schema.columns), t.tags, [c.name for c in t.assertions]) for t in tables}


def test_config_and_python_have_equal_fingerprints(config):
    loaded = config.load_config("""
        [tables.sessions]
        preset = "extended"
        stitch = true
        tags = "core"
        assertions = { timeliness = false }
        site_categories = { search = ["finder.example"] }
        add_event_params = ["kind", { name = "score", type = "str", pick = "max", rename = "top", clean = "trim" }]
        add_user_properties = "plan"
        add_query_parameters = ["ref"]
        add_columns = ["geo.metro", { name = "host", value = { column = "page_host" } }]
        add_item_columns = ["item_brand"]
        add_item_params = [{ name = "margin", type = "float" }]
        add_totals = [{ count = ["a", "b"] }, { has_event = "login" }, { distinct = "page_location" },
                      { sum = "value", events = "purchase", name = "spent" }]
        drop_columns = ["language"]
        [tables.transactions]
        totals_by = false
    """)
    source = ga4.FileExport(config.folder / "export")
    sessions = ga4.Session(source, preset="extended", stitch=True, tags=["core"], assertions={"timeliness": False})
    sessions.site_categories = ga4.SiteCategories.default().add(search=["finder.example"])
    sessions.add_event_params("kind", ga4.Param("score", str, pick="max", rename="top", clean="trim"))
    sessions.add_user_properties("plan").add_query_parameters("ref")
    sessions.add_columns("geo.metro", host=lambda event: event.page_host)
    sessions.add_item_columns("item_brand").add_item_params(ga4.Param("margin", float))
    sessions.add_totals(ga4.Count(["a", "b"]), ga4.HasEvent("login"), ga4.Distinct("page_location"))
    sessions.add_totals(ga4.Sum("value", events="purchase", name="spent")).drop_columns("language")
    assert describe_tables(loaded) == describe_tables(ga4.Project([sessions, ga4.Transaction(source, totals_by=None)]))


def test_every_built_in_table_needs_only_its_section(config):
    project = config.load_config("".join(f"[tables.{name}]\n" for name in BUILT_IN_TABLES))
    result = {model.name: type(model).__name__ for model in project.members()}
    assert (result, len(project.tables())) == (BUILT_IN_TABLES, len(BUILT_IN_TABLES))


def test_scalar_settings_accept_their_defaults(config):
    def render_section(name, cls):
        defaults = {key: setting.default for key, setting in cls._settings.items() if key not in ("name", "source")}
        plain = {key: list(value) if isinstance(value, tuple) else value for key, value in defaults.items()}
        lines = [
            f"{k} = {format_toml_value(v)}" for k, v in plain.items() if isinstance(v, str | int | float | list | dict)
        ]
        return "\n".join([f"[tables.{name}]", *lines, ""])

    explicit = config.load_config(
        "".join(render_section(name, getattr(ga4, cls)) for name, cls in BUILT_IN_TABLES.items())
    )
    assert describe_tables(explicit) == describe_tables(
        config.load_config("".join(f"[tables.{name}]\n" for name in BUILT_IN_TABLES))
    )


def test_marts_accept_settings(config):
    project = config.load_config("""
        [tables.sessions]
        [tables.page_views]
        event_params = ["author", { name = "words", type = "int" }]
        labels = { table = "pages" }
        [tables.attribution]
        half_life_days = 3
        max_touches = 20
    """)
    sessions = ga4.Session(ga4.FileExport(config.folder / "export"))
    views = ga4.PageViews(sessions, event_params=["author", ga4.Param("words", int)])
    assert describe_tables(project) == describe_tables(
        ga4.Project([sessions, views, ga4.Attribution(sessions, half_life_days=3, max_touches=20)])
    )
    assert project.table("page_views").schema.labels == {"table": "pages"}


def test_factory_and_defaults_apply_to_each_event(config):
    project = config.load_config("""
        [defaults]
        exclude_debug = true
        add_user_properties = ["plan"]
        [factory]
        create = ["quiz"]
        prefix = "ev_"
        create_form_events = true
        [factory.events.purchase]
        add_event_params = ["gift"]
    """)
    factory = ga4.EventFactory(ga4.FileExport(config.folder / "export"), prefix="ev_", exclude_debug=True)
    factory.add_user_properties("plan").create("quiz")
    factory.create_form_events()
    factory.create_purchase().add_event_params("gift")
    assert describe_tables(project) == describe_tables(factory)


def test_source_key_selects_exports(config):
    exports = (
        '[[export]]\npath = "a"\nproperty_id = 1\n[[export]]\npath = "b"\nproperty_id = 2\nfirst_day = 2026-03-01\n'
    )
    project = config.load_config("[tables.sessions]\n[tables.quiz]\nevent_name = 'quiz'\nsource = 2", exports)
    assert [[export.property_id for export in model.exports] for model in project.members()] == [["1", "2"], ["2"]]


def test_import_paths_resolve_user_code(config):
    (config.folder / "shop.py").write_text(SHOP)
    text = """
        [tables.busy]
        class = "shop:Busy"
        visits = "sessions"
        label = "very"
        least = 3
        incremental = { by_window = 1, ahead = 2 }
        [tables.sessions]
        class = "shop:ShopSession"
        is_engaged = "shop:always"
        add_step = "shop:doubled"
        add_assertions = ["shop:nothing_allowed", { name = "again", query = "shop:everything" }]
    """
    [row] = config.publish_table(text, "sessions", session("/", "/cart"))
    busy, sessions = (project := config.load_config(text)).members()
    assert (row["is_engaged"], row["twice"], sessions.lookback_days) == (True, 6, 90)
    assert ([row["label"] for row in config.rows(busy)], busy.incremental) == (["very"], ga4.ByWindow(1, 2))
    assert {"nothing_allowed", "again"} <= {outcome.name for outcome in project.check().failures}


def test_paths_are_relative_to_config_file(config):
    (config.folder / "margins.csv").write_text("transaction_id,margin\nT1,0.25\n")
    (config.folder / "sites.csv").write_text("source,source_category\nfinder.example,search\n")
    text = """
        [tables.sessions]
        site_categories = "sites.csv"
        [tables.transactions]
        add_enrichment = { source = "margins.csv", on = "transaction_id", columns = { margin = "float" } }
    """
    visit = session(referrer="https://finder.example/")
    [row] = config.publish_table(text, "transactions", visit, purchase(at="2026-03-01 10:05:00"))
    assert (row["margin"], row["channel"]) == (0.25, "Organic Search")


def test_raw_sql_runs_before_and_after(config):
    text = """
        [tables.events]
        preset = "minimal"
        before = { duckdb = "CREATE TABLE log AS SELECT 'before' AS note" }
        after = [{ duckdb = "INSERT INTO log SELECT event_name FROM events" }]
    """
    config.publish_table(text, "events", event("quiz"))
    with config.warehouse.connect(write=False) as engine:
        assert sorted(engine.fetch_rows("SELECT note FROM log")) == [("before",), ("quiz",)]


def test_byte_order_mark_and_crlf_are_accepted(config):
    (config.folder / "ga4sdk.toml").write_text('[export]\npath = "x"\n[tables.sessions]\n', "utf-8-sig", newline="\r\n")
    assert [table.name for table in load_project(config.folder).tables()] == ["sessions"]


SAMPLES = re.findall(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/config.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("sample", SAMPLES, ids=[sample.splitlines()[0] for sample in SAMPLES])
def test_each_sample_in_manual_is_valid_project(config, sample):
    (config.folder / "shop.py").write_text(SHOP)
    tables = "" if re.search(r"^\[(tables|factory)", sample, re.MULTILINE) else "[tables.sessions]\n"
    project = config.load_config(sample + tables, *([""] if "[export]" in sample else []))
    assert project.tables()
