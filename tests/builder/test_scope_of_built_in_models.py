"""Runs skip the scope analysis of ga4sdk's own queries, so these tests analyse them. User code is always analysed."""

import attrs
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.builder.scope import validation
from ga4sdk.builder.scope.analysis import ScopeAnalysis
from ga4sdk.state.table_spec import sort_topologically
from tests.support.showcase import build_showcase

SOURCE = ga4.FileExport("unused")
TWO_PROPERTIES = [ga4.FileExport("first", property_id="1"), ga4.FileExport("second", property_id="2")]


def create_default_models(source):
    sessions, events = ga4.Session(source), ga4.Event(source)
    marts = [mart(sessions) for mart in (ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution)]
    views = [ga4.Days(events, sessions), ga4.SessionEvents(events, sessions)]
    return [sessions, events, ga4.Transaction(source), *marts, *views]


def create_configured_models(source):
    """Return models with the settings that select other queries than the defaults and the showcase."""
    sessions = ga4.Session(source, stitch=True, get_unique_id=lambda event: event.param("visit_id"))
    return [
        sessions,
        ga4.Transaction(source, totals_by="user_id"),
        ga4.Event(source, "purchase", item_list_attribution="session"),
        ga4.PageViews(sessions),
        ga4.Users(sessions, by="person"),
        ga4.Items(sessions, item_list_attribution=3),
        ga4.Attribution(sessions, max_touches=5),
    ]


PROJECTS = {
    "defaults": lambda: create_default_models(SOURCE),
    "two properties": lambda: create_default_models(TWO_PROPERTIES),
    "other settings": lambda: create_configured_models(SOURCE),
    "minimal": lambda: [ga4.Session(SOURCE, preset="minimal"), ga4.Event(SOURCE, preset="minimal")],
    "skipped steps": lambda: [
        model_class(SOURCE, skip=["last_non_direct", "deduplication", "transaction_deduplication"])
        for model_class in (ga4.Session, ga4.Event, ga4.Transaction)
    ],
    "event tables": lambda: ga4.EventFactory(SOURCE, item_list_attribution=3).create_all(),
    "showcase": lambda: list(build_showcase(SOURCE).values()),
}


def test_default_models_include_every_built_in_model():
    exported = (getattr(ga4, name) for name in ga4.__all__)
    model_classes = {value for value in exported if isinstance(value, type) and issubclass(value, ga4.Model)}
    base_classes = {ga4.Model, ga4.SessionModel, ga4.Finality}
    assert model_classes - base_classes == set(map(type, create_default_models(SOURCE)))


@pytest.mark.parametrize("project_name", PROJECTS)
def test_built_in_queries_pass_forced_analysis(project_name, monkeypatch):
    monkeypatch.setattr(validation, "requires_analysis", lambda context: True)
    tables = sort_topologically(ga4.Project(PROJECTS[project_name]()).tables())
    # A skipped analysis reports no external dates.
    assert [table.name for table in tables if table.has_external_dates] == []


@pytest.mark.parametrize("project_name", ["defaults", "other settings"])
def test_built_in_queries_are_not_analysed(project_name, monkeypatch):
    monkeypatch.setattr(ScopeAnalysis, "analyse_relation", lambda self, rows: pytest.fail("A query was analysed."))
    assert ga4.Project(PROJECTS[project_name]()).tables()


def test_subclass_with_row_level_hooks_is_not_analysed(monkeypatch):
    class CustomSession(ga4.Session):
        lookback_days = 7

        def channel(self, touch):
            return sa.case((touch.source == "crm", "Email"), else_=super().channel(touch))

    monkeypatch.setattr(ScopeAnalysis, "analyse_relation", lambda self, rows: pytest.fail("A query was analysed."))
    assert CustomSession(SOURCE).tables()


def add_total_count(rows):
    return sa.select(rows, sa.func.count().over().label("total_count"))


class SessionWithQuery(ga4.Session):
    def query(self, context):
        return add_total_count(super().query(context).subquery())


class LimitedInputMixin:
    def read_sessions(self, context, *names, **options):
        return sa.select(super().read_sessions(context, *names, **options)).limit(10).subquery()


class ChannelsWithMixin(LimitedInputMixin, ga4.DailyChannels):
    pass


class ModelWithPrivateTable(ga4.SessionModel):
    def query(self, context):
        def build_query(private_context):
            return add_total_count(self.read_sessions(private_context))

        return sa.select(context.read(self.stage(context, "counts", build_query, ga4.ByWindow())))


class ModelWithSummary(ga4.SessionModel):
    version = 1

    def query(self, context):
        return sa.select(context.read(self.events(context, "counts").store({}, summary=add_total_count)))


@attrs.frozen
class CustomCount(ga4.Count):
    pass


OUT_OF_SCOPE_MODELS = {
    "overridden query": lambda: SessionWithQuery(SOURCE, preset="minimal"),
    "overridden method": lambda: ChannelsWithMixin(SOURCE),
    "overridden strategy": lambda: ga4.Session(SOURCE, incremental=ga4.ByKey("landing_page")),
    "private table": lambda: ModelWithPrivateTable(SOURCE),
    "event summary": lambda: ModelWithSummary(SOURCE),
    "window in channel": lambda: ga4.Session(SOURCE, channel=lambda touch: sa.func.max(touch.source).over()),
    "aggregate in is_engaged": lambda: ga4.Session(SOURCE, is_engaged=lambda session: sa.func.sum(session.events) > 1),
    "window in weights": lambda: ga4.Attribution(
        SOURCE, weights=lambda touch: {"count": sa.func.count().over(partition_by=touch.source)}
    ),
}


@pytest.mark.parametrize("case", OUT_OF_SCOPE_MODELS)
def test_user_code_in_built_in_model_is_analysed(case):
    with pytest.raises(ga4.DefinitionError, match="Incremental runs would differ from a rebuild"):
        OUT_OF_SCOPE_MODELS[case]().tables()


def test_table_name_in_hook_text_raises():
    sessions = ga4.Session(SOURCE, channel=lambda touch: ga4.raw_sql(duckdb="select max(source) from sessions"))
    with pytest.raises(ga4.DefinitionError, match="names the table 'sessions' in SQL text"):
        sessions.tables()


def test_total_subclass_counts_as_custom_query():
    assert not ga4.Session(SOURCE).add_totals(ga4.Count("login"))._has_custom_query()
    assert ga4.Session(SOURCE).add_totals(CustomCount("login"))._has_custom_query()
