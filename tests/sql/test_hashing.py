"""Tests of hash functions. Stored ids depend on the expected values here, so they must never change."""

import datetime as dt
import hashlib

import pytest

import ga4sdk as ga4
from ga4sdk.sql.functions import typed_null
from ga4sdk.sql.types import INTEGER, TEXT


def compute_expected_id(text):
    return int.from_bytes(hashlib.md5(text.encode()).digest()[8:], "little") - 2**63


@pytest.mark.parametrize(
    ("values", "serialization"),
    [
        (("u1", 17), "2:u1,17,"),
        (("a,", "b"), "2:a,,1:b,"),
        (("a", ",b"), "1:a,2:,b,"),
        (("größe🙂",), "6:größe🙂,"),
        (("",), "0:,"),
        ((typed_null(TEXT),), ":,"),
        ((typed_null(INTEGER), -1), ",-1,"),
        ((0.1, 2.0), "0.10000000000000001,2,"),
        ((True,), "4:true,"),
        ((dt.date(2026, 3, 1), dt.datetime(1970, 1, 1, 0, 0, 1, tzinfo=dt.UTC)), "2026-03-01,1000000,"),
    ],
)
def test_hash_id_is_md5_suffix_of_serialized_values(evaluate_expression, values, serialization):
    assert evaluate_expression(ga4.hash_id(*values)) == compute_expected_id(serialization)


def test_nested_hash_id(evaluate_expression):
    assert evaluate_expression(ga4.hash_id(ga4.hash_id(1))) == compute_expected_id(f"{compute_expected_id('1,')},")


@pytest.mark.parametrize(
    ("text", "expected"),
    # From the example in BigQuery's reference.
    [
        ("1footrue", -1541654101129638711),
        ("2applefalse", 2794438866806483259),
        ("3true", -4880158226897771312),
        (typed_null(TEXT), None),
    ],
)
@pytest.mark.farmhash
def test_farm_fingerprint_matches_bigquery(evaluate_expression, text, expected):
    pytest.importorskip("farmhash")
    assert evaluate_expression(ga4.farm_fingerprint(text)) == expected
