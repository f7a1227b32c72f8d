"""An invalid model raises a DefinitionError that names the cause, before any warehouse is opened."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.functions import add_days

SOURCE = ga4.FileExport("exports")


def create_logins(**settings):
    return ga4.Event(SOURCE, "login", **settings)


def create_model(query, **settings):
    return ga4.Model(name="custom", query=lambda context: query(context.read(create_logins()).c), **settings)


def create_factory(*event_names, **settings):
    factory = ga4.EventFactory(SOURCE, **settings)
    for name in event_names:
        factory.create(name)
    return factory


def create_cyclic_model():
    model = ga4.Model(name="custom", query=lambda context: sa.select(context.read(model)))
    return model


INVALID_MODELS = {
    r"'geo.citty'.*'(geo\.)?city'": lambda: create_logins().add_columns("geo.citty"),
    r"no field 'prize'.*'price'": lambda: create_logins().add_item_columns("prize"),
    r"two columns named 'page_view'": lambda: create_logins().add_event_params("page-view", "pageView"),
    r"two columns named 'plan'": lambda: create_logins().add_event_params("plan").add_user_properties("plan"),
    r"two columns named 'date'": lambda: create_logins().add_event_params("date"),
    r"two columns named 'channel'": lambda: ga4.Transaction(SOURCE).add_event_params("channel"),
    r"two columns named 'total_value'": lambda: ga4.Session(SOURCE).add_totals(
        ga4.Sum("value"), ga4.Sum("value", events="login")
    ),
    r"two columns named 'event_number'": lambda: ga4.SessionEvents(
        ga4.Event(SOURCE).add_event_params("event_number"), ga4.Session(SOURCE)
    ),
    r"Two different tables are named 'page_view'": lambda: create_factory("page-view", "page_view"),
    r"no option 'renam'.*'rename'": lambda: ga4.Param("a", renam="b"),
    r"no option 'event'.*'events'": lambda: ga4.Count(event="login"),
    r"pick cannot be 'latest'": lambda: ga4.Param("a", pick="latest"),
    r"no column 'user_idd' to drop.*'user_id'": lambda: create_factory("login", "share").drop_columns("user_idd"),
    r"cannot drop 'event_id'": lambda: create_logins().drop_columns("event_id"),
    r"no column 'metod' to describe": lambda: create_logins(column_descriptions={"metod": "How."}),
    r"clustered by 'usr_id'": lambda: create_logins(cluster_by="usr_id"),
    r"no assertion 'timelyness'.*'timeliness'": lambda: create_logins(assertions={"timelyness": False}),
    r"'reconciles' cannot block": lambda: ga4.Days(ga4.Event(SOURCE), assertions={"reconciles": "blocking"}),
    r"totals_by must be a column.*'userid'": lambda: ga4.Transaction(SOURCE, totals_by="userid"),
    r"A string is a value, never SQL": lambda: create_logins().add_filter(lambda event: "event_name = 'x'"),
    r"no truth value": lambda: create_logins().add_filter(lambda event: event.name == "a" or event.name == "b"),
    r"no 'pram'.*'param'": lambda: create_logins().add_columns(x=lambda event: event.pram("x")),
    r"login: .*get_unique_id returned None": lambda: create_factory("login", get_unique_id=lambda event: None),
    r"login: is_bot must return a condition": lambda: create_factory("login", is_bot=lambda event: event.name),
    r"page_view: content_group returned None": lambda: create_factory("page_view", content_group=lambda event: None),
    r"must return a list of ga4.Rule": lambda: ga4.Session(SOURCE, source_medium_rules=lambda event: None),
    r"has no source": lambda: ga4.Session(),
    r"distinct property_id": lambda: ga4.Session([SOURCE, ga4.FileExport("other")]),
    r"has no tables": lambda: create_factory(),
    r"Pass an instance: Session": lambda: ga4.Project([ga4.Session]),
    r"no column 'dat'.*'date'": lambda: create_model(lambda columns: sa.select(columns.dat)),
    r"column 2 of its query has no name": lambda: create_model(
        lambda columns: sa.select(columns.date, columns.event_id + 1)
    ),
    r"select its `date` column": lambda: create_model(lambda columns: sa.select(columns.user_id)),
    r"incremental by 'user'": lambda: create_model(
        lambda columns: sa.select(columns.user_id), incremental=ga4.ByKey("user")
    ),
    r"computes its `date`": lambda: create_model(lambda columns: sa.select(add_days(columns.date, -1).label("date"))),
    r"computes its `date`.*Full": lambda: create_logins().add_step(
        lambda rows: sa.select(sa.cast(rows.c.event_timestamp, sa.Date).label("date"))
    ),
    r"step 1 must be a function of \(rows\)": lambda: create_logins().add_step(lambda: 1),
    r"'x' must be a function": lambda: create_logins().add_assertions(ga4.Assertion("x", "SELECT 1")),
    r"is not a filter": lambda: create_logins().add_filter(lambda: True),
    r"'geo.city' cannot compute a column": lambda: create_logins().add_columns(city="geo.city"),
    r"'a' is not text": lambda: create_logins().add_event_params(ga4.Param("a", int, clean="lower")),
    r"two columns named 'x'": lambda: create_logins().add_event_params("x", ga4.Param("x", int)),
    r"reads both a/m.csv and b/m.csv": lambda: (
        create_logins()
        .add_enrichment("a/m.csv", on="user_id", columns="x")
        .add_enrichment("b/m.csv", on="user_id", columns="x")
    ),
    r"dedupe names 'y'": lambda: create_logins().add_enrichment("crm", on="user_id", columns="x", dedupe="y"),
    r"no column 'usr_id' to join": lambda: create_logins().add_enrichment("crm", on="usr_id", columns="x"),
    r"level='item' needs a table with": lambda: create_logins().add_enrichment(
        "crm", on="item_id", columns="x", level="item"
    ),
    r"returned str": lambda: create_model(lambda columns: "SELECT 1"),
    r"reads itself": create_cyclic_model,
}


@pytest.mark.parametrize("message", INVALID_MODELS)
def test_invalid_model_raises_definition_error(message):
    with pytest.raises(ga4.DefinitionError, match=message):
        INVALID_MODELS[message]().tables()


def test_raw_sql_without_text_for_engine_raises():
    model = create_logins().add_columns(x=lambda event: ga4.raw_sql(event.name, duckdb="reverse({0})"))
    with pytest.raises(ga4.DefinitionError, match="has no text for bigquery"):
        model.sql("bigquery")


def test_factory_drops_column_only_where_it_exists():
    login, search = create_factory("login", "search").drop_columns("method").tables()
    assert ("method" in login.schema.columns, "search_term" in search.schema.columns) == (False, True)
