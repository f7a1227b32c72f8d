"""A table's rows never depend on which other models are published with it."""

import datetime as dt
import random

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.state.table_spec import BATCH_FIELD_REVISION, sort_topologically
from ga4sdk.testing import Sandbox, event, purchase, refund
from tests.support.showcase import ShopSession, build_showcase
from tests.support.tables import get_values, publish_all

_ITEMS = [{"item_id": "A", "item_list_name": "Offers", "price": 5.0}]
_BATCH_FIELDS = ("batch_page_id", "batch_ordering_id", "batch_event_index")


class Positions(ga4.SessionModel):
    """A user's model that stores the batch fields and no event id."""

    name = "positions"
    incremental = ga4.ByWindow()

    def query(self, context):
        events = self.events(context, "events")
        return sa.select(context.read(events.store(events.position)))


def generate_events(session_count):
    """Generate sessions whose events share timestamps, some ordered by `batch_event_index` alone and some not."""
    generator, rows = random.Random(1), []
    for number in range(session_count):
        start = dt.datetime(2026, 3, 1 + number % 2, 10 + number)
        names = ["page_view", "select_item", "page_view", "scroll", "add_to_cart", "user_engagement", "page_view"]
        common = {"user": f"u{number % 2}", "session": number + 1}
        for index, name in enumerate(names):
            batch = index // 3
            rows.append(
                event(
                    name,
                    at=start + dt.timedelta(seconds=batch),
                    page=f"/{index // 2}?utm_source=s{generator.randrange(3)}&utm_medium=email",
                    params={"engagement_time_msec": generator.randrange(1, 1000)},
                    user_properties={"plan": f"plan{9 - index}"} if batch < 2 else None,
                    items=_ITEMS if name in ("select_item", "add_to_cart") else (),
                    batch_page_id=number + 1,
                    batch_ordering_id=index if number % 3 == 2 else batch,
                    batch_event_index=index,
                    **common,
                )
            )
        end = start + dt.timedelta(minutes=1)
        rows += [rows[-1], purchase(f"T{number}", 5.0, at=end, items=_ITEMS, batch_event_index=1, **common)]
        rows.append(refund(f"T{number}", 1.0, at=end, batch_event_index=2, **common))
    return rows


def create_default_models(source):
    sessions, events = ga4.Session(source), ga4.Event(source)
    marts = (ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution, Positions)
    models = [sessions, events, ga4.Event(source, "scroll"), ga4.Transaction(source)]
    models += [*(mart(sessions) for mart in marts), ga4.Users(sessions, name="plans", user_properties="plan")]
    return {model.name: model for model in models}


def assert_models_are_independent(new_sandbox, create_models, rows, names=None):
    project_sandbox = new_sandbox()
    project_sandbox.put(rows)
    expected = publish_all(project_sandbox, *create_models(project_sandbox.source).values())
    # Each model has a scan of its own: its inputs come before it, and are already up to date in this warehouse.
    sandbox = new_sandbox()
    sandbox.put(rows)
    models = create_models(sandbox.source)
    for name in names or expected:
        # A Session with its own id and rules is an input of the project's other builders.
        inputs = [model for model in models.values() if isinstance(model, ShopSession) and model.name != name]
        ga4.Project([*inputs, models[name]]).publish(sandbox.warehouse)
        assert expected[name], name
        assert sandbox.rows(models[name]) == expected[name], name


@pytest.mark.parametrize("create_models", [create_default_models, build_showcase])
def test_model_rows_are_equal_alone_and_in_project(tmp_path_factory, create_models):
    assert_models_are_independent(lambda: Sandbox(tmp_path_factory.mktemp("alone")), create_models, generate_events(6))


@pytest.mark.bigquery
@pytest.mark.parametrize("new_sandbox", ["bigquery"], indirect=True)
def test_batch_field_models_are_independent_on_bigquery(new_sandbox):
    def create_models(source):
        models = create_default_models(source)
        return {name: models[name] for name in ("events", "page_views", "positions")}

    assert_models_are_independent(new_sandbox, create_models, generate_events(1), ["page_views", "positions"])


@pytest.mark.bigquery
@pytest.mark.parametrize("new_sandbox", ["bigquery"], indirect=True)
def test_model_alone_on_bigquery_equals_project_on_duckdb(new_sandbox, duckdb_sandbox):
    """Each model has a scan of its own. They share one warehouse, so that `sessions` is built only once."""
    sandbox, rows = new_sandbox(), generate_events(3)
    for engine_sandbox in (sandbox, duckdb_sandbox):
        engine_sandbox.put(rows)
    expected = publish_all(duckdb_sandbox, *create_default_models(duckdb_sandbox.export(property_id=1)).values())
    models = create_default_models(sandbox.export(property_id=1))
    for name, model in models.items():
        ga4.Project([models["sessions"], model]).publish(sandbox.warehouse, select=name)
        assert sandbox.rows(model) == expected[name], name


def test_batch_fields_order_tied_events_without_an_event_table(sandbox):
    def create_event(name, page, minute, index, plan, **arguments):
        position = {"at": f"2026-03-01 10:0{minute}", "batch_page_id": 1, "batch_event_index": index}
        return event(name, page=page, user_properties={"plan": plan}, **position, **arguments)

    sandbox.put(
        create_event("page_view", "/a", 0, 1, "free"),
        create_event("page_view", "/b", 1, 2, "trial"),
        create_event("scroll", "/b", 1, 3, "paid", params={"engagement_time_msec": 700}),
    )
    sessions = ga4.Session(sandbox.source)
    models = ga4.PageViews(sessions), ga4.Users(sessions, user_properties="plan"), Positions(sessions)
    tables = publish_all(sandbox, *models)
    assert get_values(tables["page_views"], "page_path", "engagement_time_msec") == [("/a", 0), ("/b", 700)]
    assert get_values(tables["users"], "plan") == ["paid"]
    assert sorted(get_values(tables["positions"], *_BATCH_FIELDS)) == [(1, None, 1), (1, None, 2), (1, None, 3)]


def test_batch_field_revision_applies_only_to_tables_without_event_id():
    tables = sort_topologically(ga4.Project(create_default_models(ga4.FileExport("exports")).values()).tables())
    assert {table.name for table in tables if BATCH_FIELD_REVISION in table.revisions} == {
        "_ga4sdk_page_views__activity",
        "_ga4sdk_plans__property_days",
        "_ga4sdk_positions__events",
    }
