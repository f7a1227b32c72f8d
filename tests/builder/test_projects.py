"""Projects, event factories and the package's public names."""

import ast
import importlib
from pathlib import Path

import pytest

import ga4sdk as ga4

SOURCE = ga4.BigQueryExport("acme.analytics_123")
SHARED_EVENT_COLUMNS = "date event_id event_name event_timestamp session_id user_pseudo_id user_id page_location"


def get_names(tables):
    return [table.name for table in tables]


def test_all_lists_every_lazy_import():
    imports = (node for node in ast.walk(ast.parse(Path(ga4.__file__).read_text())) if isinstance(node, ast.ImportFrom))
    modules = {alias.name: node.module for node in imports for alias in node.names}
    assert sorted(modules) == sorted(ga4.__all__)
    for name, module in modules.items():
        assert getattr(ga4, name) is getattr(importlib.import_module(module), name)


@pytest.mark.parametrize(
    ("select", "expected_names"),
    [
        ("login", ["login"]),
        ("hourly", ["share"]),
        (["login", "hourly"], ["login", "share"]),
        ("analytics_123", ["login", "share"]),
    ],
)
def test_select_matches_name_tag_or_dataset(select, expected_names):
    project = ga4.Project([ga4.Event(SOURCE, "login"), ga4.Event(SOURCE, "share", tags="hourly")])
    assert get_names(project.tables(select)) == expected_names


def test_unknown_selector_suggests_name():
    with pytest.raises(ga4.DefinitionError, match="Did you mean 'login'"):
        ga4.Event(SOURCE, "login").tables("logn")


def test_factory_normalizes_table_names_and_reuses_models():
    factory = ga4.EventFactory(SOURCE)
    events = [factory.create(name) for name in ("page-view", "2fa", "select", "größe", "2fa")]
    assert get_names(factory.tables()) == ["page_view", "_2fa", "select", "grosse"]
    assert events[1] is events[4]


def test_factory_hooks_and_additions_apply_to_events():
    class CustomFactory(ga4.EventFactory):
        def get_unique_id(self, event):
            return event.param("hit_id")

    login = CustomFactory(SOURCE).add_user_properties("plan").create_login()
    assert all(f"'{key}'" in login.sql("bigquery") for key in ("hit_id", "plan"))


@pytest.mark.parametrize("preset", ["minimal", "standard"])
def test_every_event_table_has_the_shared_columns(preset):
    factory = ga4.EventFactory(SOURCE, preset=preset)
    factory.create_all()
    assert all(set(SHARED_EVENT_COLUMNS.split()) <= table.schema.columns.keys() for table in factory.tables())


def test_every_built_in_column_is_described():
    factory, events = ga4.EventFactory(SOURCE), ga4.Event(SOURCE)
    factory.create_all()
    sessions = ga4.Session(SOURCE, preset="extended", stitch=True)
    models = [factory, sessions, ga4.Transaction(SOURCE), events, ga4.Days(events), ga4.SessionEvents(events, sessions)]
    schemas = {table.name: table.schema for table in ga4.Project(models).tables()}
    undescribed_columns = [
        (name, column)
        for name, schema in schemas.items()
        for column in schema.columns
        if column not in schema.column_descriptions
    ]
    assert undescribed_columns == []


def test_preset_columns_are_nested_subsets():
    minimal, standard, extended = (
        set(ga4.Session(SOURCE, preset=preset).tables()[0].schema.columns)
        for preset in ("minimal", "standard", "extended")
    )
    assert minimal < standard < extended


def test_param_without_options_keeps_built_in_column():
    plain = ga4.Event(SOURCE, "purchase")
    with_params = ga4.Event(SOURCE, "purchase").add_event_params("value", "transaction_id")
    assert with_params.sql("bigquery") == plain.sql("bigquery")


def test_default_table_name_tracks_event_name():
    derived, explicit = ga4.Event(SOURCE), ga4.Event(SOURCE, name="custom")
    derived.event_name = explicit.event_name = "login"
    assert (derived.name, explicit.name) == ("login", "custom")


def test_assertions_sql_needs_no_connection():
    queries = ga4.Session(SOURCE).assertions_sql(ga4.BigQuery("acme.ga4"))
    assert "`acme.ga4.sessions`" in queries["unique_session_id"]


@pytest.mark.parametrize(
    ("step", "removed_column", "kept_column"),
    [
        ("source_medium", "source", "landing_page"),
        ("channel", "last_non_direct_channel", "last_non_direct_source"),
        ("last_non_direct", "last_non_direct_source", "channel"),
    ],
)
def test_skipped_step_omits_its_columns(step, removed_column, kept_column):
    columns = ga4.Session(SOURCE, skip=step).tables()[0].schema.columns
    assert (removed_column in columns, kept_column in columns) == (False, True)
