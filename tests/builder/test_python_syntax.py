"""Python syntax that does not build SQL raises in every hook, and the guards change nothing else in SQLAlchemy."""

import pytest
import sqlalchemy as sa
from sqlalchemy import func, orm

import ga4sdk as ga4
from ga4sdk.sql.dialects import BIGQUERY, DUCKDB

SOURCE = ga4.FileExport("exports")
# Functions of a text and an integer, whose results are SQLAlchemy's own classes.
COMPARISONS = {
    "function": lambda text, number: func.lower(text) == "a",
    "concatenation": lambda text, number: text + "/" + text != "a",
    "remainder": lambda text, number: number % 2 == 0,
    "cast": lambda text, number: sa.cast(number, sa.String) == text,
    "case": lambda text, number: sa.case((number > 1, 1)) == 1,
    "label": lambda text, number: text.label("other") == "a",
    "negation": lambda text, number: ~(func.lower(text) == "a"),
    "no column": lambda text, number: func.count() == 1,
    "same column": lambda text, number: text == text,
    "inequality": lambda text, number: func.length(text) > 1,
    "conjunction": lambda text, number: (func.lower(text) == "a") & (number > 1),
}


def build_session(**settings):
    return ga4.Session(SOURCE, preset="minimal", **settings)


def build_model(query):
    sessions = build_session()
    return ga4.Model(name="custom", incremental=ga4.Full(), query=lambda context: query(context.read(sessions)))


HOOKS = {
    "filter": lambda condition: build_session().add_filter(lambda event: condition(event.name, event.ga_session_id)),
    "column": lambda condition: ga4.Event(SOURCE).add_columns(
        added=lambda event: condition(event.name, event.ga_session_id)
    ),
    "rule": lambda condition: build_session().add_source_medium_rules(
        lambda event: ga4.Rule(condition(event.name, event.ga_session_id), source="a")
    ),
    "is_engaged": lambda condition: build_session(
        is_engaged=lambda session: condition(sa.literal("a"), session.events)
    ),
    "step": lambda condition: build_session().add_step(
        lambda rows: sa.select(rows).where(condition(rows.c.source, rows.c.events))
    ),
    "query": lambda condition: build_model(lambda rows: sa.select(rows).where(condition(rows.c.source, rows.c.events))),
    "assertion": lambda condition: build_session().add_assertions(
        ga4.Assertion("custom", lambda rows: sa.select(rows).where(condition(rows.c.source, rows.c.events)))
    ),
}


@pytest.mark.parametrize("comparison_name", COMPARISONS)
def test_python_and_raises_after_any_comparison(comparison_name):
    model = HOOKS["filter"](lambda text, number: COMPARISONS[comparison_name](text, number) and number > 1)
    with pytest.raises(ga4.DefinitionError, match=r"no truth value in Python\. Use &"):
        model.tables()


@pytest.mark.parametrize("hook_name", HOOKS)
def test_python_or_raises_in_any_hook(hook_name):
    model = HOOKS[hook_name](lambda text, number: func.lower(text) == "a" or number > 1)
    with pytest.raises(ga4.DefinitionError, match="no truth value"):
        model.tables()


@pytest.mark.parametrize("get_column", [lambda rows: rows.c["sorce"], lambda rows: rows.c.sorce])
def test_unknown_column_suggests_similar_name(get_column):
    with pytest.raises(ga4.DefinitionError, match=r"no column 'sorce'\. Did you mean 'source'"):
        build_model(lambda rows: sa.select(get_column(rows))).tables()


def test_unrelated_key_error_propagates():
    with pytest.raises(KeyError, match="missing"):
        build_model(lambda rows: {}["missing"]).tables()


def test_sqlalchemy_can_compare_columns_while_building_a_query():
    def build_query(rows):
        base = sa.select(rows.c.date, rows.c.source, rows.c.events).distinct().cte("base")
        other = base.alias()
        maximum = sa.select(func.max(other.c.events)).where(other.c.source == base.c.source).scalar_subquery()
        source = func.lower(base.c.source).label("source")
        grouped = sa.select(source, func.sum(base.c.events).label("events")).where(base.c.events == maximum)
        grouped = grouped.group_by(source).having(func.count() == 1).order_by(source.desc(), "events").limit(5)
        joined = sa.select(base, other).join(other, base.c.date == other.c.date, full=True).reduce_columns()
        joined = joined.with_only_columns(base.c.source, other.c.events).where(~sa.exists().where(sa.false()))
        union = sa.union_all(grouped.subquery().select(), joined.params()).subquery()
        assert union.corresponding_column(other.c.events) is union.c.events
        return sa.select(union.c["source", "events"]).order_by(union.c.events)

    (table,) = build_model(build_query).tables()
    assert all("UNION ALL" in dialect.render(table.query) for dialect in (DUCKDB, BIGQUERY))


def test_hook_can_query_an_application_database():
    class Base(orm.DeclarativeBase):
        pass

    class Team(Base):
        __tablename__ = "teams"
        id = orm.mapped_column(sa.Integer, primary_key=True)
        name = orm.mapped_column(sa.String)

    def build_query(rows):
        engine = sa.create_engine("sqlite://")
        Base.metadata.create_all(engine)
        with orm.Session(engine) as session:
            session.add(Team(id=1, name="growth"))
            name = session.scalars(sa.select(Team).where(Team.id == 1).order_by(Team.name)).one().name
        engine.dispose()
        assert Team.__table__.c.name in [Team.__table__.c.id, Team.__table__.c.name]
        return sa.select(rows.c.date, sa.literal(name).label("team"))

    (table,) = build_model(build_query).tables()
    assert "'growth'" in DUCKDB.render(table.query)


def test_comparison_keeps_its_truth_value_outside_a_model():
    with pytest.raises(ga4.DefinitionError):
        HOOKS["filter"](lambda text, number: func.lower(text) == "a" and number > 1).tables()
    assert [sa.column("a"), (column := sa.column("b"))].index(column) == 1
