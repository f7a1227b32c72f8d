"""A table's fingerprints cover exactly the settings, hooks and additions that can change its rows."""

import functools

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.state.table_spec import sort_topologically
from ga4sdk.state.table_state import TableState

SOURCE = ga4.FileExport("exports")
MODELS = {
    "sessions": lambda: ga4.Session(SOURCE, stitch=True),
    "events": lambda: ga4.Event(SOURCE),
    "purchase": lambda: ga4.Event(SOURCE, "purchase", item_list_attribution=3),
    "transactions": lambda: ga4.Transaction(SOURCE),
}
ALL_TABLES, TABLES_WITH_TOUCHES = " ".join(MODELS), "sessions events transactions"

# By setting or hook: a non-default value, and the tables whose rows it changes.
SETTINGS = {
    "include_events": ("login", ALL_TABLES),
    "exclude_events": ("login", ALL_TABLES),
    "include_hostnames": ("example.com", ALL_TABLES),
    "exclude_hostnames": ("example.com", ALL_TABLES),
    "exclude_debug": (True, ALL_TABLES),
    "scrub_query_parameters": ("token", ALL_TABLES),
    "timestamp_param": ("sent_at", ALL_TABLES),
    "skip": ("deduplication", ALL_TABLES),
    "version": (2, ALL_TABLES),
    "get_unique_id": (lambda event: event.param("id", int), ALL_TABLES),
    "is_bot": (lambda event: event.name == "x", ALL_TABLES),
    "referral_exclusions": ("bank.com", TABLES_WITH_TOUCHES),
    "source_medium_rules": (lambda event: [], TABLES_WITH_TOUCHES),
    "content_group": (lambda event: event.page_path, "events"),
    "preset": ("minimal", ALL_TABLES),
    "exclude_params": ("email", "events"),
    "item_list_attribution": (2, ALL_TABLES),
    "event_name": ("refund", ALL_TABLES),
    "lookback_days": (31, ALL_TABLES),
    "site_categories": (ga4.SiteCategories.default().add(search=["findit"]), ALL_TABLES),
    "key_events": ("login", ALL_TABLES),
    "stitch": (["country"], ALL_TABLES),
    "stitch_back_days": (91, ALL_TABLES),
    "stitch_ahead_days": (11, ALL_TABLES),
    "channel": (lambda touch: touch.source, ALL_TABLES),
    "is_engaged": (lambda session: session.events > 1, ALL_TABLES),
    "totals_by": ("user_id", ALL_TABLES),
    "description": ("Other.", ""),
    "column_descriptions": ({"date": "Other."}, ""),
    "tags": ("daily", ""),
    "assertions": ({"timeliness": "blocking"}, ""),
    "max_delay_days": (9, ""),
    "before": (ga4.raw_sql(duckdb="SELECT 1"), ""),
    "after": (ga4.raw_sql(duckdb="SELECT 1"), ""),
    "cluster_by": ("user_id", ""),
    "labels": ({"team": "web"}, ""),
    "partition_expiration_days": (60, ""),
    "require_partition_filter": (True, ""),
    "table_options": ({"friendly_name": "x"}, ""),
}
TESTED_SEPARATELY = {"source", "name", "query", "default_assertions", "incremental"}

# Each addition has two variants, 0 and 1, with the same columns and different rows.
ADDITIONS = {
    "add_columns": lambda model, variant: model.add_columns(x=lambda event: event.param(f"p{variant}")),
    "add_columns by path": lambda model, variant: model.add_columns(
        ga4.Param(["geo.city", "geo.metro"][variant], rename="x")
    ),
    "add_event_params": lambda model, variant: model.add_event_params(ga4.Param(f"p{variant}", rename="x")),
    "add_event_params cleaned": lambda model, variant: model.add_event_params(
        ga4.Param("x", clean=["lower", "upper"][variant])
    ),
    "add_user_properties": lambda model, variant: model.add_user_properties(ga4.Param(f"p{variant}", rename="x")),
    "add_query_parameters": lambda model, variant: model.add_query_parameters(ga4.Param(f"p{variant}", rename="x")),
    "add_item_columns": lambda model, variant: model.add_item_columns(x=lambda item: item.column("price") * variant),
    "add_item_params": lambda model, variant: model.add_item_params(ga4.Param(f"p{variant}", rename="x")),
    "add_filter": lambda model, variant: model.add_filter(lambda event: event.name.in_([f"e{variant}"])),
    "add_step": lambda model, variant: model.add_step(
        lambda rows: sa.select(rows).where(rows.c.user_id != f"u{variant}")
    ),
    "add_enrichment": lambda model, variant: model.add_enrichment("crm", on={"user_id": f"id{variant}"}, columns="x"),
    "add_enrichment deduplicated": lambda model, variant: model.add_enrichment(
        "crm", on="user_id", columns="x", dedupe=["x", "-x"][variant]
    ),
    "drop_columns": lambda model, variant: model.drop_columns(["user_id", "user_pseudo_id"][variant]),
}
SESSION_ADDITIONS = {
    "a rule's value": lambda model, variant: model.add_source_medium_rules(ga4.Rule(sa.true(), source=f"s{variant}")),
    "a rule's field": lambda model, variant: model.add_source_medium_rules(
        ga4.Rule(sa.true(), **{["term", "content"][variant]: "x"})
    ),
    "first or last": lambda model, variant: model.add_event_params(ga4.Param("x", pick=["first", "last"][variant])),
    "min or max": lambda model, variant: model.add_item_params(ga4.Param("x", pick=["min", "max"][variant])),
    "a total's events": lambda model, variant: model.add_totals(ga4.Count(f"e{variant}", name="x")),
    "a total's condition": lambda model, variant: model.add_totals(
        ga4.HasEvent(where=lambda event: event.name == f"e{variant}", name="x")
    ),
    "a total's kind": lambda model, variant: model.add_totals(
        [ga4.Sum, ga4.Distinct][variant](ga4.Param("p", int), name="x")
    ),
    "a sum's cleaning": lambda model, variant: model.add_totals(
        ga4.Sum(ga4.Param("p", clean=lambda value: value * variant))
    ),
    "raw SQL": lambda model, variant: model.add_columns(
        x=lambda event: ga4.raw_sql(duckdb="'a'", bigquery=f"'{variant}'")
    ),
}


def build_table_states(model):
    """Return the state of each table that `model` needs, including private tables."""
    return {table.name: TableState.from_table(table, {}) for table in sort_topologically(model.tables())}


@functools.cache
def get_default_states(table):
    return build_table_states(MODELS[table]())


def have_different_definitions(left, right):
    return have_differences(build_table_states(left), build_table_states(right))


def have_differences(old, new):
    return old.keys() != new.keys() or any(old[name].list_differences(new[name]) for name in old)


def get_configurable_names(model):
    return {*model._settings, *model._hooks}


@pytest.mark.parametrize("table", MODELS)
def test_every_setting_and_hook_has_a_case(table):
    assert get_configurable_names(MODELS[table]()) <= SETTINGS.keys() | TESTED_SEPARATELY


@pytest.mark.parametrize(
    ("table", "name"),
    [(table, name) for table in MODELS for name in SETTINGS if name in get_configurable_names(MODELS[table]())],
)
def test_setting_changes_definition_iff_it_changes_rows(table, name):
    changed, (value, tables) = MODELS[table](), SETTINGS[name]
    setattr(changed, name, value)
    assert have_differences(get_default_states(table), build_table_states(changed)) is (table in tables.split())


@pytest.mark.parametrize("table", MODELS)
@pytest.mark.parametrize("addition", ADDITIONS)
def test_addition_changes_definition(table, addition):
    assert have_different_definitions(*(ADDITIONS[addition](MODELS[table](), variant) for variant in (0, 1)))


@pytest.mark.parametrize("addition", SESSION_ADDITIONS)
def test_session_addition_changes_definition_deterministically(addition):
    first, repeated, other = (SESSION_ADDITIONS[addition](ga4.Session(SOURCE), variant) for variant in (0, 0, 1))
    assert (have_different_definitions(first, repeated), have_different_definitions(first, other)) == (False, True)


@pytest.mark.parametrize("step", ["source_medium", "channel", "last_non_direct", "transaction_deduplication"])
@pytest.mark.parametrize("model_class", [ga4.Session, ga4.Transaction])
def test_skipped_step_changes_definition(model_class, step):
    assert have_different_definitions(model_class(SOURCE), model_class(SOURCE, skip=step))


def test_list_order_does_not_change_definition():
    settings = ("exclude_events", "exclude_hostnames", "scrub_query_parameters", "referral_exclusions", "key_events")
    left, right = (ga4.Session(SOURCE, **dict.fromkeys(settings, names)) for names in (["a.b", "c.d"], ["c.d", "a.b"]))
    assert not have_different_definitions(left, right)


def test_session_id_changes_definition_of_event_tables():
    def get_purchase_fingerprints(sessions):
        return ga4.Project([sessions, ga4.Event(SOURCE, "purchase")]).table("purchase").fingerprints

    assert get_purchase_fingerprints(ga4.Session(SOURCE)) == ga4.Event(SOURCE, "purchase").tables()[0].fingerprints
    assert get_purchase_fingerprints(ga4.Session(SOURCE)) != get_purchase_fingerprints(
        ga4.Session(SOURCE, get_unique_id=lambda event: event.ga_session_id)
    )


def create_custom_model(limit=1, **settings):
    def build_query(context):
        events = context.read(ga4.Event(SOURCE, "login"))
        return sa.select(events.c.date, events.c.user_id).where(events.c.event_id > limit)

    return ga4.Model(name="custom", query=build_query, **settings)


@pytest.mark.parametrize(
    "arguments",
    [
        {"limit": 2},
        {"incremental": ga4.ByWindow(back=1)},
        {"incremental": ga4.ByKey("user_id")},
        {"incremental": ga4.Full()},
    ],
)
def test_query_and_incremental_strategy_change_definition(arguments):
    assert have_different_definitions(create_custom_model(), create_custom_model(**arguments))


def test_version_replaces_query_fingerprint():
    assert not have_different_definitions(create_custom_model(1, version=1), create_custom_model(2, version=1))
    assert have_different_definitions(create_custom_model(1, version=1), create_custom_model(1, version=2))
