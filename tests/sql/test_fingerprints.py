"""Tests that a fingerprint changes with an expression's meaning, and not with its formatting."""

import pytest
import sqlalchemy as sa
from sqlalchemy.sql import compiler, operators

from ga4sdk.sql.fingerprint import compute_fingerprint

TEXT, NUMBER = sa.column("text", sa.String), sa.column("number", sa.Float)


def test_different_expressions_have_different_fingerprints():
    expressions = [
        *(value == TEXT for value in ("a b", "ab", "A B", "a  b")),
        *(sa.literal_column(sql) for sql in ("'a b'", "'ab'", "'AB'")),
        *(sa.column(name) for name in ("a b", "ab")),
        *(TEXT.regexp_match("a", flags=flags) for flags in (None, "i", "s")),
        *(TEXT.regexp_replace("a", "b", flags=flags) for flags in (None, "i")),
        *(TEXT.like("a", escape=escape) for escape in (None, "/", "!")),
        *(sa.cast(NUMBER, type_) for type_ in (sa.Integer, sa.Float, sa.Numeric(10, 2), sa.Numeric(10, 3))),
        *(condition(values) for condition in (TEXT.in_, TEXT.not_in) for values in ([], ["a"], ["a", "b"], ["ab"])),
        *(sa.literal(value) for value in (1, 1.0, True, "1")),
        *(NUMBER / 2, NUMBER // 2, NUMBER % 2, ~TEXT.regexp_match("a"), TEXT.ilike("a"), TEXT.contains("a")),
        *(sa.func.sum(NUMBER).over(order_by=key) for key in (TEXT, TEXT.desc(), TEXT.desc().nulls_first())),
        *(sa.func.sum(NUMBER).over(order_by=TEXT, rows=frame) for frame in ((-1, 0), (-2, 0))),
        *(sa.select(TEXT).limit(count) for count in (1, 2)),
    ]
    assert len({compute_fingerprint(expression) for expression in expressions}) == len(expressions)


@pytest.mark.parametrize("values", [["a", "b", "c"], [NUMBER, NUMBER + 1]])
def test_order_of_in_values_is_ignored(values):
    """A set's iteration order differs between processes."""
    assert compute_fingerprint(TEXT.in_(values)) == compute_fingerprint(TEXT.in_(values[::-1]))


def test_sqlalchemy_spacing_is_ignored(monkeypatch):
    query = sa.select(TEXT).where((TEXT == "a") & (NUMBER > 1))
    expected = compute_fingerprint(query)
    monkeypatch.setitem(compiler.OPERATORS, operators.and_, "\n  and ")
    assert compute_fingerprint(query) == expected
