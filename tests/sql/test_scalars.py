"""Tests that literals, operators and scalar functions have the same values on both engines."""

import datetime as dt

import pytest
import sqlalchemy as sa
from sqlalchemy import literal

import ga4sdk as ga4
from ga4sdk.sql import functions
from ga4sdk.sql.types import FLOAT, INTEGER, TEXT

NOON = dt.datetime(2026, 3, 29, 12, tzinfo=dt.UTC)
NULL_TEXT = functions.typed_null(TEXT)
CASES = {
    "division of integers": (literal(7) / 2, 3.5),
    "division by zero": (literal(7) / 0, None),
    "quotient": (literal(7) // 2, 3),
    "negative quotient": (literal(-7) // 2, -3),
    "quotient by zero": (literal(7) // 0, None),
    "remainder": (literal(-7) % 2, -1),
    "remainder by zero": (literal(7) % 0, None),
    "subtraction of a negative literal": (literal(1) - literal(-2), 3),
    "float literals are not decimals": (literal(0.1) + literal(0.2), 0.30000000000000004),
    "precedence": ((literal(1) + 2) * 3 / (literal(4) - 2), 4.5),
    "contains has no wildcards": (literal("abc").contains("a%"), False),
    "not contains": (~literal("a%c").contains("a%"), False),
    "startswith has no wildcards": (literal("abc").startswith("a_"), False),
    "endswith": (literal("a_c").endswith("_c"), True),
    "like": (literal("abc").like("a_c%"), True),
    "like is case-sensitive": (literal("abc").like("A%"), False),
    "like with an escaped wildcard": (literal("abc").like("a\\_c"), False),
    "not like": (literal("a_c").not_like("a\\_c"), False),
    "ilike": (literal("abc").ilike("A%"), True),
    "regexp_match searches": (literal("abc").regexp_match(r"b\w"), True),
    "regexp_replace replaces all": (literal("a1b2").regexp_replace(r"(\d)", r"<\1>"), "a<1>b<2>"),
    "concat with a number": (sa.func.concat("a", 1), "a1"),
    "concat with NULL": (sa.func.concat("a", NULL_TEXT), None),
    "plus concatenates strings": (literal("a") + "b", "ab"),
    "in empty list": (literal(1).in_([]), False),
    "not in empty list": (literal(1).not_in([]), True),
    "is distinct from": (NULL_TEXT.is_distinct_from("a"), True),
    "lower": (functions.lower("ÄB"), "äb"),
    "trim removes only spaces": (functions.trim(" \ta "), "\ta"),
    "extract": (functions.extract("a=12", r"=(\d+)"), "12"),
    "extract empty group": (functions.extract("a=", r"=(\d*)"), None),
    "finite": (functions.null_if_not_finite(literal(float("inf"))), None),
    "NaN is not finite": (functions.null_if_not_finite(literal(float("nan"))), None),
    "try_cast": (functions.try_cast("x", INTEGER), None),
    "coalesce": (functions.coalesce(functions.typed_null(FLOAT), 2.5), 2.5),
    "when": (functions.when(NULL_TEXT == "a", 1, 2), 2),
    "is_true": (functions.is_true(NULL_TEXT == "a"), False),
    "struct field": (functions.field(functions.struct(select=1, b="x"), "select"), 1),
    "micros": (functions.micros(dt.datetime(1970, 1, 1, 0, 0, 1, 5, tzinfo=dt.UTC)), 1_000_005),
    "from_micros": (functions.timestamp_from_micros(1_000_005), dt.datetime(1970, 1, 1, 0, 0, 1, 5, tzinfo=dt.UTC)),
    "from_micros out of range": (functions.timestamp_from_micros(2**62), None),
    "local_datetime with daylight saving time": (
        functions.local_datetime(NOON, "Europe/Paris"),
        dt.datetime(2026, 3, 29, 14),
    ),
    "add_days": (functions.add_days(dt.date(2024, 3, 1), -1), dt.date(2024, 2, 29)),
    "days_between": (functions.days_between(dt.date(2026, 3, 1), dt.date(2026, 2, 27)), -2),
    "seconds_between": (functions.seconds_between(NOON, NOON + dt.timedelta(seconds=1.5)), 1.5),
    "raw SQL": (ga4.raw_sql("ab", duckdb="reverse({0}) -- why", bigquery="REVERSE({0}) -- why"), "ba"),
}


@pytest.mark.parametrize("case", CASES)
def test_scalar_expression_value(evaluate_expression, case):
    expression, expected = CASES[case]
    actual = evaluate_expression(expression)
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(
    "value",
    [
        *[
            "it's",
            'a"b`c',
            "back\\slash\\",
            "line\nbreak\r\t",
            "100% :name %(x)s ? {0}",
            "größe 🙂",
            "'); DROP TABLE x; --",
            "",
        ],
        *[-(2**63) + 1, 2**63 - 1, 1e-7, -2.5, 1e300, True, dt.date(2026, 3, 1), NOON],
    ],
    ids=repr,
)
def test_literal_round_trip(evaluate_expression, value):
    assert evaluate_expression(value) == value
