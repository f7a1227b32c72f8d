"""Python operators in hooks and SQLAlchemy's type inference never produce a silently incorrect result."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.functions import coalesce
from ga4sdk.testing import Sandbox, event, session

SOURCE = ga4.FileExport("exports")


def create_session_with_step(step):
    return ga4.Session(SOURCE).add_step(lambda rows: sa.select(rows, step(rows.c).label("added")))


@pytest.mark.parametrize(
    "model",
    [
        ga4.Session(
            SOURCE, channel=lambda touch: sa.case((touch.source == "a" and touch.medium == "b", "Custom"), else_="x")
        ),
        ga4.Session(SOURCE, channel=lambda touch: "Custom" if touch.source == "a" else "x"),
        ga4.Session(SOURCE, channel=lambda touch: sa.case((touch.source in ("a", "b"), "Custom"), else_="x")),
        ga4.Session(SOURCE, is_engaged=lambda columns: columns.page_views == 1 or columns.events == 3),
        create_session_with_step(lambda columns: columns.source == "a" and columns.medium == "b"),
        create_session_with_step(
            lambda columns: (
                columns.source == columns.last_non_direct_source and columns.medium == columns.last_non_direct_medium
            )
        ),
        create_session_with_step(lambda columns: ~(columns.source == columns.medium) and columns.events > 1),
        create_session_with_step(lambda columns: columns.source != columns.medium or columns.events > 1),
        create_session_with_step(lambda columns: sa.case((columns.source in (columns.medium, columns.campaign), 1))),
        ga4.Session(SOURCE).add_filter(lambda event: event.param("a") == event.param("b") or event.name == "c"),
    ],
)
def test_comparison_as_truth_value_raises(model):
    with pytest.raises(ga4.DefinitionError, match="no truth value"):
        model.tables()


@pytest.mark.parametrize(
    ("condition", "expected_advice"),
    [
        (lambda row: row.param("a") is not None, r"\.is_not\(None\)"),
        (lambda row: row.param("a") > 50, r"event\.param\(key, int\)"),
        (lambda row: "basket" in row.page_path, r"\.contains"),
    ],
)
def test_invalid_condition_raises_with_advice(condition, expected_advice):
    with pytest.raises(ga4.DefinitionError, match=expected_advice):
        ga4.Session(SOURCE).add_filter(condition).tables()
    with pytest.raises(ga4.DefinitionError, match=expected_advice):
        ga4.Session(SOURCE).add_source_medium_rules(lambda row: ga4.Rule(condition(row), source="a")).tables()


def test_misspelled_touch_attribute_suggests_name():
    with pytest.raises(ga4.DefinitionError, match="Did you mean 'source'"):
        ga4.Session(SOURCE, channel=lambda touch: touch.sorce).tables()


def test_numeric_inference_keeps_fractions_and_sums_booleans(tmp_path):
    sandbox = Sandbox(tmp_path)
    sessions = ga4.Session(sandbox.source, preset="minimal")

    def build_query(context):
        columns = context.read(sessions).c
        metrics = {
            "engaged": sa.func.sum(columns.is_engaged),
            "mixed": sa.func.sum(sa.case((columns.is_engaged, 1), else_=0.25)),
            "filled": sa.func.max(coalesce(sa.cast(None, sa.BigInteger), 0.5)),
        }
        return sa.select(columns.date, *(metric.label(name) for name, metric in metrics.items())).group_by(columns.date)

    rows = [event(user=user, params={"session_engaged": int(user != "c")}) for user in "abc"]
    (row,) = sandbox.publish(ga4.Model(name="metrics", query=build_query), rows)
    assert (row["engaged"], row["mixed"], row["filled"]) == (2, 2.25, 0.5)


def test_implicit_session_does_not_replace_published_session(tmp_path):
    sandbox = Sandbox(tmp_path)
    custom_sessions = ga4.Session(sandbox.source).add_event_params("page_type")
    published_rows = sandbox.publish(custom_sessions, session())
    with pytest.raises(ga4.RefusedError, match="the default one would replace it"):
        ga4.Users(sandbox.source).publish(sandbox.warehouse)
    assert sandbox.rows(custom_sessions) == published_rows
