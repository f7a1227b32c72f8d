"""Every SQLAlchemy operator and common function has BigQuery's value on both engines, or raises when compiled."""

import inspect

import duckdb
import pytest
import sqlalchemy as sa
from sqlalchemy import func
from sqlalchemy.sql.operators import ColumnOperators

import ga4sdk as ga4
from ga4sdk.sql.dialects import get_dialect
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.relations import select
from ga4sdk.sql.translation.base import Correction
from ga4sdk.sql.types import BOOLEAN, FLOAT, INTEGER
from ga4sdk.state.migrations.format_1 import is_corrected
from ga4sdk.testing import session
from ga4sdk.testing.shards import write_shards
from tests.sql import operator_cases as cases
from tests.sql.operator_cases import Rejected, inputs, orders
from tests.support.googlesql import SqlError, run_query

ENGINES = ["duckdb", "bigquery"]
CASES_BY_CATEGORY = {
    "operator": [case for method_cases in cases.OPERATOR_CASES.values() for case in method_cases],
    "cast": cases.CAST_CASES,
    "date": cases.DATE_CASES,
    "function": cases.FUNCTION_CASES,
    "aggregate": cases.AGGREGATE_CASES,
    "window": cases.WINDOW_CASES,
}
UNSUPPORTED_METHODS = "__contains__ __getitem__ __lshift__ __rlshift__ __rshift__ __rrshift__ __matmul__ __rmatmul__"
MODIFIER_METHODS = "asc desc nulls_first nulls_last distinct"  # In the aggregate and window cases.
DISPATCH_METHODS = "operate reverse_operate"


def render_query(engine, category, indexes):
    query = select({f"case_{index}": CASES_BY_CATEGORY[category][index][0] for index in indexes})
    query = query.select_from(cases.ORDERS if category in ("aggregate", "window") else cases.INPUT_ROW)
    return get_dialect(engine).render(query.order_by(orders.id) if category == "window" else query)


def run_sql(engine, sql):
    if engine == "bigquery":
        return run_query(sql)
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return connection.sql(sql).to_arrow_table().to_pylist()


def is_rejected(engine, expected):
    return isinstance(expected, Rejected) and (engine == "bigquery" or expected.duckdb_value is None)


def evaluate_cases(engine, category, indexes):
    """Return each case's value by index, from one query. A failing query is bisected, so that only its cause fails."""
    try:
        rows = run_sql(engine, render_query(engine, category, indexes))
    except (SqlError, duckdb.Error, ga4.DefinitionError) as error:
        if len(indexes) == 1:
            return {indexes[0]: error}
        middle = len(indexes) // 2
        return evaluate_cases(engine, category, indexes[:middle]) | evaluate_cases(engine, category, indexes[middle:])
    columns = {index: [row[f"case_{index}"] for row in rows] for index in indexes}
    return {index: values if category == "window" else values[0] for index, values in columns.items()}


@pytest.mark.parametrize("category", CASES_BY_CATEGORY)
@pytest.mark.parametrize("engine", ENGINES)
def test_expression_has_documented_value(engine, category):
    category_cases = CASES_BY_CATEGORY[category]
    expected_values = {
        index: expected.duckdb_value if isinstance(expected, Rejected) else expected
        for index, (_, expected) in enumerate(category_cases)
        if not is_rejected(engine, expected)
    }
    actual_values = evaluate_cases(engine, category, list(expected_values))
    mismatches = [
        f"{category}[{index}] {category_cases[index][0].__visit_name__}: {actual_values[index]!r} != {expected!r}"
        for index, expected in expected_values.items()
        if (actual_values[index], type(actual_values[index])) != (expected, type(expected))
    ]
    assert not mismatches, "\n".join(mismatches)


@pytest.mark.parametrize("engine", ENGINES)
def test_unportable_expression_raises_with_alternative(engine):
    for category, category_cases in CASES_BY_CATEGORY.items():
        for index, (_, expected) in enumerate(category_cases):
            if is_rejected(engine, expected):
                with pytest.raises(ga4.DefinitionError, match=expected.advice):
                    render_query(engine, category, [index])


def test_every_column_operator_has_a_case():
    other_methods = f"{UNSUPPORTED_METHODS} {MODIFIER_METHODS} {DISPATCH_METHODS}".split()
    covered = {getattr(ColumnOperators, name) for name in [*cases.OPERATOR_CASES, *other_methods]}
    methods = inspect.getmembers(ColumnOperators, inspect.isfunction)
    public_methods = {name: method for name, method in methods if name.endswith("__") or not name.startswith("_")}
    assert len(public_methods) > 70
    assert [name for name, method in public_methods.items() if method not in covered] == []


@pytest.mark.parametrize("method_name", UNSUPPORTED_METHODS.split())
def test_unsupported_python_operator_raises_with_alternative(method_name):
    model = ga4.Event(ga4.FileExport("exports"), "login")
    model.add_columns(result=lambda event: getattr(func.lower(event.name), method_name)(1))
    with pytest.raises(ga4.DefinitionError, match=r"does not work on .* Use "):
        model.tables()


@pytest.mark.parametrize(
    ("expression", "expected_type"),
    [
        (inputs.seven % 2.5, FLOAT),
        (inputs.seven // 2, INTEGER),
        (inputs.seven**0.5, FLOAT),
        (inputs.seven**-1, FLOAT),
        (inputs.seven**2, INTEGER),
        (inputs.path.regexp_match("a"), BOOLEAN),
        (~inputs.path.regexp_match("a"), BOOLEAN),
    ],
)
def test_inferred_type_of_operator_result(expression, expected_type):
    assert infer_type(expression) is expected_type


@pytest.mark.parametrize(
    ("corrected", "unchanged"),
    [
        (inputs.path.regexp_match("a", flags="i"), inputs.path.regexp_match("a")),
        (~inputs.path.regexp_match("a", flags="i"), ~inputs.path.regexp_match("a")),
        (inputs.path.regexp_replace("a", "b", flags="i"), inputs.path.regexp_replace("a", "b", flags="g")),
        (sa.cast(inputs.half, sa.Integer), sa.cast(inputs.seven, sa.Integer)),
        (sa.cast(inputs.half, sa.Numeric(10, 2)), sa.cast(inputs.half, sa.Numeric)),
        (inputs.half // 2, inputs.seven // 2),
        (inputs.path.icontains("a_"), inputs.path.icontains("a")),
        (inputs.path.concat(inputs.half), inputs.path.concat(inputs.seven)),
        (sa.extract("dayofweek", inputs.sunday), sa.extract("dow", inputs.sunday)),
        (func.greatest(inputs.seven, 1), func.greatest(func.coalesce(inputs.seven, 0), 1)),
        (func.array_agg(orders.id).aggregate_order_by(orders.total), func.count().filter(orders.id > 1)),
    ],
)
def test_is_corrected_only_where_the_value_changed(corrected, unchanged):
    assert (is_corrected(corrected), is_corrected(unchanged)) == (True, False)


def test_builtin_models_have_no_corrected_node(monkeypatch, tmp_path):
    corrections = []
    monkeypatch.setattr(Correction, "render", lambda self, *_: corrections.append(self.template) or "NULL")
    write_shards(tmp_path / "export", session())
    source = ga4.FileExport(tmp_path / "export")
    sessions, events = ga4.Session(source), ga4.Event(source)
    marts = [ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution]
    models = [
        sessions,
        events,
        ga4.Transaction(source),
        ga4.Days(events, sessions),
        ga4.SessionEvents(events, sessions),
    ]
    project = ga4.Project([*models, *(mart(sessions) for mart in marts)])
    project.publish(ga4.DuckDB(tmp_path / "ga4.duckdb"))
    assert corrections == []
