"""Running a statement's input subqueries separately changes neither its rows nor its errors."""

import datetime as dt

import pyarrow as pa
import pytest

from tests.support.fake_bigquery import FakeBigQuery
from tests.support.fake_bigquery.errors import ApiError
from tests.support.fake_bigquery.subqueries import pad_date_ranges

DATE_RANGE = "`date` BETWEEN DATE '2026-03-0{0}' AND DATE '2026-03-0{0}'"
INPUT = f"(SELECT n FROM `p.d.t` WHERE ({DATE_RANGE.format(1)} OR {DATE_RANGE.format(3)}))"


@pytest.fixture(params=[False, True], ids=["whole", "split"])
def server(request):
    with FakeBigQuery(split_subqueries=request.param) as server:
        rows = pa.table({"date": [dt.date(2026, 3, day) for day in (1, 2, 3)], "n": [1, 2, 3]})
        server.put_table("p.d.t", rows, timePartitioning={"type": "DAY", "field": "date"})
        yield server


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"SELECT n FROM {INPUT} AS `rows_1`", [1, 3]),
        (f"SELECT rows_1.n * rows_2.n AS n FROM {INPUT} AS `rows_1` CROSS JOIN {INPUT} AS `rows_2`", [1, 3, 3, 9]),
        (f"SELECT n FROM (SELECT n + 1 AS n FROM {INPUT} AS `rows_1`) AS `rows_2`", [2, 4]),
        (f"WITH named AS {INPUT} SELECT n FROM (SELECT n FROM named) AS `rows_1`", [1, 3]),
        ("SELECT n FROM (SELECT n, 0, 1 AS a, 2 AS a FROM `p.d.t`) AS `rows_1`", [1, 2, 3]),
        ("SELECT n_1 AS n FROM (SELECT (SELECT MAX(n) FROM `p.d.t`) AS `n_1`)", [3]),
        ('SELECT "FROM (SELECT 1 AS a) AS `rows_1`" AS n', ["FROM (SELECT 1 AS a) AS `rows_1`"]),
    ],
)
def test_query_returns_expected_rows(server, sql, expected):
    assert sorted(row["n"] for row in server.execute(sql)) == expected


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT n FROM (SELECT absent AS n FROM `p.d.t`) AS `rows_1`", "Unrecognized name: absent"),
        (f"SELECT date FROM {INPUT} AS `rows_1`", "Unrecognized name: date"),
        (
            "SELECT (SELECT MAX(n) FROM (SELECT n FROM `p.d.t` WHERE n IN (SELECT 1)) AS `rows_1` WHERE n = t.n) AS n"
            " FROM `p.d.t` AS t",
            "Correlated subqueries",
        ),
    ],
)
def test_invalid_query_is_rejected(server, sql, message):
    with pytest.raises(ApiError, match=message):
        server.execute(sql)


def test_padding_repeats_last_date_range_outside_of_strings():
    first, last = DATE_RANGE.format(1), DATE_RANGE.format(3)
    sql = f'SELECT "({first})" WHERE ({first} OR {last})'
    assert pad_date_ranges(sql) == f'SELECT "({first})" WHERE ({first} OR {last} OR {last} OR {last})'
