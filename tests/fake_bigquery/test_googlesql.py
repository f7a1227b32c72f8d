import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.googlesql import VIEW, SqlError, run_query

VALUES = {
    "DATE '1969-03-01'": dt.date(1969, 3, 1),
    "TIMESTAMP '2026-03-01 10:00:00.000007'": dt.datetime(2026, 3, 1, 10, 0, 0, 7, dt.UTC),
    "DATETIME '2026-12-31 23:59:58.000007'": dt.datetime(2026, 12, 31, 23, 59, 58, 7),
    "TIME '23:59:58.000007'": dt.time(23, 59, 58, 7),
    "NUMERIC '-12345678901234567890123456789.000000001'": Decimal("-12345678901234567890123456789.000000001"),
    "STRUCT(0 AS a, '' AS b, FALSE AS c, [1.5] AS d, b'x' AS e)": {"a": 0, "b": "", "c": False, "d": [1.5], "e": b"x"},
}


def evaluate_expression(expression):
    return run_query(f"SELECT {expression} AS x")[0]["x"]


@pytest.mark.parametrize(("literal", "value"), VALUES.items())
def test_value_round_trips(literal, value):
    sql = (
        f"SELECT x = {literal} AS same FROM `p.d.t`"
        if not isinstance(value, dict)
        else "SELECT x.c = FALSE AS same FROM `p.d.t`"
    )
    assert evaluate_expression(literal) == value
    assert run_query(sql, {"p.d.t": pa.table({"x": [value]})}) == [{"same": True}]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("CAST(NULL AS ARRAY<INT64>)", []),
        ("CAST(NULL AS STRUCT<a INT64>)", None),
        ("DATE(TIMESTAMP '2026-03-01 03:00:00', 'America/New_York')", dt.date(2026, 2, 28)),
        ("JSON_VALUE(TO_JSON_STRING(STRUCT(1 AS a)), '$.a')", "1"),
        ("(SELECT n FROM UNNEST([3, 1]) n QUALIFY ROW_NUMBER() OVER (ORDER BY n) = 1)", 1),
    ],
)
def test_expression_returns_documented_value(expression, value):
    assert evaluate_expression(expression) == value


@pytest.mark.parametrize(
    "expression",
    [
        "[1, NULL]",
        "ARRAY_FILTER([1], n -> n > 0)",
        "(SELECT COUNT(* WHERE n > 0) FROM UNNEST([1]) n)",
        "[1] = [1]",
        "CAST(1 AS INT32)",
        "1 / 0",
    ],
)
def test_expression_invalid_in_bigquery_raises_error(expression):
    with pytest.raises(SqlError):
        evaluate_expression(expression)


def test_wildcard_uses_schema_of_newest_table():
    tables = {"p.d.e_2": pa.table({"removed": [1], "a": [2]}), "p.d.e_1": pa.table({"a": [1], "new": ["x"]})}
    rows = run_query("SELECT *, _TABLE_SUFFIX AS suffix FROM `p.d.e_*` ORDER BY a", tables)
    assert rows == [{"a": 1, "new": "x", "suffix": "1"}, {"a": 2, "new": None, "suffix": "2"}]


def test_wildcard_matching_view_raises_error():
    with pytest.raises(SqlError, match="Views cannot"):
        run_query(
            "SELECT a FROM `p.d.e_*` WHERE _TABLE_SUFFIX = '1'", {"p.d.e_1": pa.table({"a": [1]}), "p.d.e_v": VIEW}
        )


def test_empty_table_is_readable():
    assert run_query("SELECT COUNT(*) FROM `p.d.t`", {"p.d.t": pa.table({"a": [1]})[:0]}) == [{"f0_": 0}]
