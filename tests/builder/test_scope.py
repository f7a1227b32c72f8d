"""Queries within and beyond their declared incremental scope."""

import datetime as dt
import functools
import re

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.builder.scope.analysis import ScopeAnalysis
from ga4sdk.builder.scope.state import PartitionedInput
from ga4sdk.functions import add_days, days_between, extend, first_of_each
from ga4sdk.sql.relations import create_placeholder, create_unbound_columns
from ga4sdk.sql.types import DATE, INTEGER
from ga4sdk.testing import assert_incremental, event

SOURCE = ga4.FileExport("unused")
USER = "user_pseudo_id"
BY_DATE, BY_USER, WEEK = ga4.ByWindow(), ga4.ByKey(USER), ga4.ByWindow(back=6)
LOWER_USER = ga4.ByKey(lambda columns: sa.func.lower(columns[USER]))
BY_USER_ADVICE = "ByKey('user_pseudo_id')"
COUNT = sa.func.count().label("row_count")


class Inputs:
    """Each attribute is a new read of its table."""

    def __init__(self, context, sessions, events):
        self.context, self._sessions, self._events = context, sessions, events

    sessions = property(lambda self: self.context.read(self._sessions))
    own_sessions = property(lambda self: self.context.read(self._sessions, back=0))
    events = property(lambda self: self.context.read(self._events))
    costs = property(lambda self: self.context.read(ga4.Outside("costs.csv", {"date": dt.date, "cost": float})))


@functools.cache
def create_inputs(source):
    return ga4.Session(source, preset="minimal"), ga4.Event(source, preset="minimal")


def create_model(incremental, query, source=SOURCE, name="result"):
    sessions, events = create_inputs(source)
    return ga4.Model(name=name, incremental=incremental, query=lambda context: query(Inputs(context, sessions, events)))


def select_key(rows, *others):
    return sa.select(rows.c.date, rows.c[USER], *others)


def number_rows(rows, *partition):
    order = [rows.c.date, rows.c.session_id]
    number = sa.func.row_number().over(partition_by=[rows.c[name] for name in partition] or None, order_by=order)
    return select_key(rows, number.label("number"))


def group_rows(rows, *names):
    keys = [rows.c[name] for name in names]
    others = (sa.func.min(rows.c[name]).label(name) for name in ("date", USER) if name not in names)
    return sa.select(*keys, *others, COUNT).group_by(*keys)


def match_columns(left, right, *names):
    return sa.and_(*(left.c[name] == right.c[name] for name in names))


def join_rows(left, right, *names):
    return select_key(left, right.c.session_id).outerjoin(right, match_columns(left, right, *names))


def filter_by_exists(left, right, *names):
    return select_key(left).where(sa.exists().where(match_columns(left, right, *names)))


def filter_by_in(left, right, name):
    return select_key(left).where(left.c[name].in_(sa.select(right.c[name])))


def count_matches(left, right, *names):
    matches = sa.select(sa.func.count()).select_from(right).where(match_columns(left, right, *names))
    return select_key(left, matches.scalar_subquery().label("match_count"))


def count_in_range(inputs, low, high):
    days, nearby = sa.select(inputs.own_sessions.c.date).distinct().subquery(), inputs.sessions
    in_range = days_between(nearby.c.date, days.c.date).between(low, high)
    return sa.select(days.c.date, COUNT).join_from(days, nearby, in_range).group_by(days.c.date)


def count_between(inputs):
    own, nearby = inputs.own_sessions, inputs.sessions
    in_week = nearby.c.date.between(add_days(own.c.date, -6), own.c.date)
    return sa.select(own.c.date, COUNT).join_from(own, nearby, in_week).group_by(own.c.date)


def count_cumulatively(rows):
    count = sa.func.count().over(partition_by=rows.c[USER], order_by=rows.c.date, rows=(None, 0))
    return select_key(rows, count.label("row_count"))


def group_by_lower_user(rows):
    return sa.select(sa.func.min(rows.c[USER]).label(USER), COUNT).group_by(sa.func.lower(rows.c[USER]))


def join_distinct(inputs, *names):
    rows, events = inputs.sessions, inputs.events
    values = sa.select(*(events.c[name] for name in names)).distinct().cte()
    return select_key(rows).join(values, match_columns(rows, values, *names))


def join_previous_date(inputs):
    current, previous = inputs.own_sessions, inputs.sessions
    return select_key(current).join(previous, previous.c.date == add_days(current.c.date, -1))


def join_through_costs(inputs):
    sessions, events, costs = inputs.sessions, inputs.events, inputs.costs
    joined = costs.outerjoin(sessions, costs.c.date == sessions.c.date).join(events, events.c.date == costs.c.date)
    return sa.select(costs.c.date, COUNT).select_from(joined).group_by(costs.c.date)


def join_full(inputs):
    left, right = (group_rows(rows, "date").subquery() for rows in (inputs.sessions, inputs.events))
    date = sa.func.coalesce(left.c.date, right.c.date).label("date")
    return sa.select(date, COUNT).join_from(left, right, left.c.date == right.c.date, full=True).group_by(date)


def join_on_either(inputs, other):
    left, right = inputs.sessions, inputs.events
    condition = match_columns(left, right, "date", USER) | match_columns(left, right, *other)
    return select_key(left).join(right, condition)


def combine_rows(inputs):
    return sa.union_all(*(select_key(rows, rows.c.session_id) for rows in (inputs.sessions, inputs.events))).subquery()


def nest_union(inputs):
    return sa.union(combine_rows(inputs).element, combine_rows(inputs).element).subquery()


def subtract_users(inputs):
    users = sa.except_(*(sa.select(rows.c[USER]) for rows in (inputs.sessions, inputs.events))).subquery()
    return sa.select(users, sa.literal(dt.date(2026, 3, 1)).label("date"))


ACCEPTED = {
    "window by date": (BY_DATE, lambda inputs: number_rows(inputs.sessions, "date", USER)),
    "window by session of sessions": (BY_DATE, lambda inputs: number_rows(inputs.sessions, "session_id")),
    "group by date": (BY_DATE, lambda inputs: group_rows(inputs.events, "date", "session_id")),
    "group by label name": (BY_DATE, lambda inputs: sa.select(inputs.sessions.c.date, COUNT).group_by("date")),
    "group by event": (BY_DATE, lambda inputs: group_rows(inputs.events, "event_id")),
    "group by session of sessions": (BY_DATE, lambda inputs: group_rows(inputs.sessions, "session_id")),
    "group by session key": (BY_DATE, lambda inputs: group_rows(inputs.sessions, USER, "ga_session_id")),
    "group a union by date": (BY_DATE, lambda inputs: group_rows(combine_rows(inputs), "date")),
    "group a nested union by date": (BY_DATE, lambda inputs: group_rows(nest_union(inputs), "date")),
    "join by date": (BY_DATE, lambda inputs: join_rows(inputs.sessions, inputs.events, "date", USER)),
    "join by event": (BY_DATE, lambda inputs: join_rows(inputs.events, inputs.events, "event_id")),
    "join sessions by session": (BY_DATE, lambda inputs: join_rows(inputs.sessions, inputs.sessions, "session_id")),
    "join with date in each branch": (BY_DATE, lambda inputs: join_on_either(inputs, ("date", "session_id"))),
    "full join": (BY_DATE, join_full),
    "distinct with date": (BY_DATE, lambda inputs: join_distinct(inputs, "date", USER)),
    "exists by date": (BY_DATE, lambda inputs: filter_by_exists(inputs.sessions, inputs.events, "date", USER)),
    "in by event": (BY_DATE, lambda inputs: filter_by_in(inputs.events, inputs.events, "event_id")),
    "scalar by date": (BY_DATE, lambda inputs: count_matches(inputs.sessions, inputs.events, "date")),
    "first of each date": (BY_DATE, lambda inputs: first_of_each(select_key(inputs.sessions).subquery(), ["date"])),
    "range within window": (WEEK, lambda inputs: count_in_range(inputs, 0, 6)),
    "previous date within window": (ga4.ByWindow(back=1), join_previous_date),
    "window by key": (BY_USER, lambda inputs: number_rows(inputs.sessions, USER)),
    "group by session within user": (BY_USER, lambda inputs: group_rows(inputs.events, "session_id")),
    "join by key": (BY_USER, lambda inputs: join_rows(inputs.sessions, inputs.events, USER)),
    "in by key": (BY_USER, lambda inputs: filter_by_in(inputs.sessions, inputs.events, USER)),
    "one property": (ga4.ByKey(("property_id", USER)), lambda inputs: count_by_user_with_property(inputs.sessions)),
    "window by date and key": (ga4.ByWindow(key=USER), lambda inputs: number_rows(inputs.sessions, "date", USER)),
    "group by computed key": (LOWER_USER, lambda inputs: group_by_lower_user(inputs.sessions)),
    "between within window": (WEEK, count_between),
    "full": (ga4.Full(), lambda inputs: number_rows(inputs.sessions).limit(3)),
}
ACCEPTED_WITH_EXTERNAL_TABLE = {
    "join through an external table": (BY_DATE, join_through_costs),
    "aggregate of an external table": (
        BY_DATE,
        lambda inputs: select_key(
            inputs.sessions, sa.select(sa.func.max(inputs.costs.c.cost)).scalar_subquery().label("cost")
        ),
    ),
}
REJECTED = {
    "window by user": (BY_DATE, lambda inputs: number_rows(inputs.sessions, USER), "row_number", BY_USER_ADVICE),
    "window over all": (BY_DATE, lambda inputs: number_rows(inputs.sessions), "row_number", "Full()"),
    "window by session of events": (
        BY_DATE,
        lambda inputs: number_rows(inputs.events, "session_id"),
        "row_number",
        "Full()",
    ),
    "group by user": (BY_DATE, lambda inputs: group_rows(inputs.sessions, USER), "aggregate", BY_USER_ADVICE),
    "group by session": (
        BY_DATE,
        lambda inputs: group_rows(inputs.events, "session_id"),
        "aggregate",
        "ByKey('session_id')",
    ),
    "group a union": (BY_DATE, lambda inputs: group_rows(combine_rows(inputs), USER), "aggregate", BY_USER_ADVICE),
    "group a nested union": (BY_DATE, lambda inputs: group_rows(nest_union(inputs), USER), "aggregate", BY_USER_ADVICE),
    "no group": (BY_DATE, lambda inputs: group_rows(inputs.sessions), "aggregate", "Full()"),
    "limit": (BY_DATE, lambda inputs: select_key(inputs.sessions).limit(10), "LIMIT", "Full()"),
    "limit of a union": (BY_DATE, lambda inputs: combine_rows(inputs).element.limit(1), "LIMIT", "Full()"),
    "join by user": (BY_DATE, lambda inputs: join_rows(inputs.sessions, inputs.events, USER), "join", BY_USER_ADVICE),
    "join events to sessions": (
        BY_DATE,
        lambda inputs: join_rows(inputs.events, inputs.sessions, "session_id"),
        "join",
        "ByKey('session_id')",
    ),
    "cross join": (BY_DATE, lambda inputs: select_key(inputs.sessions, inputs.events.c.event_id), "join", "Full()"),
    "join with date in one branch": (BY_DATE, lambda inputs: join_on_either(inputs, (USER,)), "join", BY_USER_ADVICE),
    "distinct without date": (BY_DATE, lambda inputs: join_distinct(inputs, USER), "join", BY_USER_ADVICE),
    "exists": (
        BY_DATE,
        lambda inputs: filter_by_exists(inputs.sessions, inputs.events, USER),
        "subquery",
        BY_USER_ADVICE,
    ),
    "in": (BY_DATE, lambda inputs: filter_by_in(inputs.sessions, inputs.events, USER), "subquery", BY_USER_ADVICE),
    "scalar": (
        BY_DATE,
        lambda inputs: count_matches(inputs.sessions, inputs.events, USER),
        "aggregate",
        BY_USER_ADVICE,
    ),
    "except": (BY_DATE, subtract_users, "EXCEPT", BY_USER_ADVICE),
    "first of each user": (
        BY_DATE,
        lambda inputs: first_of_each(inputs.sessions, [USER]),
        "row_number",
        BY_USER_ADVICE,
    ),
    "range with no window": (BY_DATE, lambda inputs: count_in_range(inputs, 0, 6), "join", "ByWindow(back=6, ahead=0)"),
    "range beyond window": (WEEK, lambda inputs: count_in_range(inputs, -1, 27), "join", "ByWindow(back=27, ahead=1)"),
    "between with no window": (BY_DATE, count_between, "join", "ByWindow(back=6, ahead=0)"),
    "running total": (WEEK, lambda inputs: count_cumulatively(inputs.sessions), "count", BY_USER_ADVICE),
    "previous date": (BY_DATE, join_previous_date, "join", "ByWindow(back=1, ahead=0)"),
    "unbounded window": (WEEK, lambda inputs: number_rows(inputs.sessions, USER), "row_number", BY_USER_ADVICE),
    "unbounded aggregate": (WEEK, lambda inputs: group_rows(inputs.sessions, USER), "aggregate", BY_USER_ADVICE),
    "window across keys": (BY_USER, lambda inputs: number_rows(inputs.sessions, "date"), "row_number", "Full()"),
    "group across keys": (BY_USER, lambda inputs: group_rows(inputs.sessions, "date"), "aggregate", "Full()"),
    "join across keys": (BY_USER, lambda inputs: join_rows(inputs.sessions, inputs.events, "date"), "join", "Full()"),
    "other key": (
        ga4.ByKey("session_id"),
        lambda inputs: group_sessions_by_user(inputs.sessions),
        "aggregate",
        BY_USER_ADVICE,
    ),
    "computed key": (
        BY_USER,
        lambda inputs: sa.select(sa.func.lower(inputs.sessions.c[USER]).label(USER)),
        "key",
        "Full()",
    ),
    "window key": (
        ga4.ByWindow(key=USER),
        lambda inputs: number_rows(inputs.sessions, "date"),
        "row_number",
        "with no key",
    ),
}


def count_by_user_with_property(rows):
    return sa.select(sa.func.min(rows.c.property_id).label("property_id"), rows.c[USER], COUNT).group_by(rows.c[USER])


def group_sessions_by_user(rows):
    return sa.select(rows.c[USER], sa.func.min(rows.c.session_id).label("session_id")).group_by(rows.c[USER])


@pytest.mark.parametrize("case", REJECTED)
def test_query_beyond_scope_raises_with_correct_declaration(case):
    incremental, query, operation, declaration = REJECTED[case]
    with pytest.raises(ga4.DefinitionError, match=f"{operation}.*{re.escape(declaration)}"):
        create_model(incremental, query).tables()


@pytest.mark.parametrize("case", ACCEPTED | ACCEPTED_WITH_EXTERNAL_TABLE)
def test_query_within_scope_is_accepted(case):
    incremental, query = (ACCEPTED | ACCEPTED_WITH_EXTERNAL_TABLE)[case]
    assert create_model(incremental, query).tables()[0].strategy == incremental


def create_grouping_sets_model(*name_sets):
    def query(inputs):
        rows = inputs.sessions
        sets = (sa.tuple_(*(rows.c[name] for name in names)) for names in name_sets)
        return select_key(rows, COUNT).group_by(sa.func.grouping_sets(*sets))

    return create_model(BY_DATE, query)


def test_grouping_sets_that_all_contain_date_are_accepted():
    assert create_grouping_sets_model(["date"], ["date", USER]).tables()[0].strategy == BY_DATE


@pytest.mark.parametrize("names", [[], [USER]])
def test_grouping_set_without_date_raises(names):
    with pytest.raises(ga4.DefinitionError, match="aggregate"):
        create_grouping_sets_model(names, ["date", USER]).tables()


def test_accepted_queries_equal_rebuild():
    cases = [
        *("window by date", "group by session of sessions", "join sessions by session", "full join"),
        *("exists by date", "scalar by date", "previous date within window", "group by session within user"),
    ]
    rows = [
        event(at=f"2026-03-0{day} {time}", user=user, session=session)
        for day in (1, 2, 3)
        for user, time, session in (("a", "10:00", day), ("b", "23:55", day + 10), ("b", "00:05", day + 9))
    ]
    assert_incremental(
        lambda source: [create_model(*ACCEPTED[case], source, case.replace(" ", "_")) for case in cases], rows
    )


def test_step_beyond_scope_raises_with_its_number():
    sessions = ga4.Session(SOURCE).add_step(lambda rows: sa.select(rows)).add_step(lambda rows: number_rows(rows, USER))
    with pytest.raises(ga4.DefinitionError, match=r"in step 2, the window function row_number\(\) by user_pseudo_id"):
        sessions.tables()


def test_step_may_partition_sessions_by_date_or_session():
    for name in ("date", "session_id"):
        sessions = ga4.Session(SOURCE).add_step(
            lambda rows, name=name: sa.select(rows, sa.func.count().over(partition_by=rows.c[name]).label("peers"))
        )
        assert "peers" in sessions.tables()[0].schema.columns


@pytest.mark.parametrize("preset", ["minimal", "standard"])
def test_session_hook_beyond_scope_raises(preset):
    def is_engaged(session):
        return sa.func.count().over(partition_by=session.user_pseudo_id) > 1

    with pytest.raises(ga4.DefinitionError, match=r"count\(\) by user_pseudo_id"):
        ga4.Session(SOURCE, preset=preset, is_engaged=is_engaged).tables()


def test_event_hook_must_partition_by_date():
    def count_by(key):
        return ga4.Event(SOURCE).add_columns(peers=lambda event: sa.func.count().over(partition_by=key(event)))

    assert "peers" in count_by(lambda event: event.date).tables()[0].schema.columns
    with pytest.raises(ga4.DefinitionError, match=r"the column 'peers', the window function count\(\)"):
        count_by(lambda event: event.name).tables()


@pytest.mark.parametrize(
    "query",
    [
        lambda inputs: sa.text("select count(*) as n from sessions").columns(sa.column("n", sa.Integer)),
        lambda inputs: sa.select(
            sa.literal_column("(SELECT max(page_views) FROM main.sessions)", sa.Integer).label("n")
        ),
        lambda inputs: sa.select(COUNT).select_from(sa.text("sessions")),
        lambda inputs: select_key(inputs.events).where(sa.text('session_id in (select session_id from "sessions")')),
        lambda inputs: select_key(inputs.sessions, ga4.raw_sql(duckdb="select max(source) from sessions").label("n")),
    ],
)
def test_table_named_in_text_raises(query):
    with pytest.raises(ga4.DefinitionError, match=r"names the table '(main\.)?sessions' in SQL text.*context\.read"):
        create_model(ga4.Full(), query).tables()


@pytest.mark.parametrize(
    "text",
    [
        "extract(year from date)",
        "(select count(*) from unnest([1, 2]))",
        "length('select 1 from sessions')",
        "cast(source is distinct from medium as int)",
        "(with ones as (select 1 as one) select one from ones)",
    ],
)
def test_text_that_names_no_table_is_accepted(text):
    model = create_model(
        BY_DATE, lambda inputs: select_key(inputs.sessions, sa.literal_column(text, sa.Integer).label("n"))
    )
    assert "n" in model.tables()[0].schema.columns


def test_analysis_is_linear_in_shared_subqueries():
    def count_visits(depth):
        rows = create_placeholder("input", {"date": DATE, "n": INTEGER})
        for _ in range(depth):
            left, right = rows.alias(), rows.alias()
            total = sa.func.sum(left.c.n + right.c.n).label("n")
            joined = sa.select(left.c.date, total).join_from(left, right, left.c.date == right.c.date)
            rows = extend(joined.group_by(left.c.date).subquery(), {})
        analysis = ScopeAnalysis(
            {"input": PartitionedInput(list(create_unbound_columns({"date": DATE})))}, by_date=True
        )
        analysis.analyse_relation(rows).trace_all_columns()
        assert not analysis.violations
        return analysis.visit_count

    assert count_visits(12) <= 2 * count_visits(6) + 10
