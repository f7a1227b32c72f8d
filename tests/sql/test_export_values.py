"""Tests that URLs and event parameter values are parsed identically on both engines."""

import pytest
import sqlalchemy as sa

from ga4sdk.export import urls
from ga4sdk.export.columns import build_slot_reader
from ga4sdk.export.schema import VALUE_SLOTS
from ga4sdk.sql.functions import struct
from ga4sdk.sql.relations import select
from ga4sdk.sql.types import BOOLEAN, FLOAT, INTEGER, TEXT


@pytest.mark.parametrize(
    ("url", "expected_parts"),
    {
        "https://Shop.Example.com/a/b?x=1#top": ("shop.example.com", "/a/b", "x=1"),
        "https://me:secret@example.com:8080?x=/y": ("example.com", "/", "x=/y"),
        "https://example.com/#/a?x=1": ("example.com", "/", None),
        "android-app://com.google.android.gm/": ("com.google.android.gm", "/", None),
        "/a?next=https://other.org/b": (None, "/a", "next=https://other.org/b"),
        "": (None, None, None),
    }.items(),
)
def test_extract_url_host_path_and_query(fetch_rows, url, expected_parts):
    url_literal = sa.literal(url)
    assert fetch_rows(
        select(
            {
                "host": urls.extract_host(url_literal),
                "path": urls.extract_path(url_literal),
                "q": urls.extract_query(url_literal),
            }
        )
    ) == [expected_parts]


@pytest.mark.parametrize(
    ("encoded", "expected"),
    {
        "caf%C3%a9+au%20lait": "café au lait",
        "1%2B1": "1+1",
        "%2520": "%20",
        "100%": "100%",
        "5%zz%21": "5%zz!",
        "é%F0%9F%99%82": "é🙂",
        "latin%E9": "latin%E9",
    }.items(),
)
def test_decode_url_keeps_invalid_utf8_encoded(evaluate_expression, encoded, expected):
    assert evaluate_expression(urls.decode_url(sa.literal(encoded))) == expected


@pytest.mark.parametrize(
    ("slot", "stored_value", "expected_values"),
    [
        ("int_value", 1, ("1", 1, 1.0, True)),
        ("int_value", 2**63 - 1, ("9223372036854775807", 2**63 - 1, 2.0**63, None)),
        ("double_value", 9.5, ("9.5", None, 9.5, None)),
        ("double_value", 10.0, ("10", 10, 10.0, None)),
        ("double_value", 1e30, ("1e+30", None, 1e30, None)),
        ("float_value", 0.0, ("0", 0, 0.0, False)),
        ("string_value", " 12 ", (" 12 ", 12, 12.0, None)),
        ("string_value", "9.5", ("9.5", None, 9.5, None)),
        ("string_value", "3.0", ("3.0", 3, 3.0, None)),
        ("string_value", "0x1f", ("0x1f", None, None, None)),
        ("string_value", "1_000", ("1_000", None, None, None)),
        ("string_value", "NaN", ("NaN", None, None, None)),
        ("string_value", "1e999", ("1e999", None, None, None)),
        ("string_value", "TRUE", ("TRUE", None, None, True)),
        ("string_value", None, (None, None, None, None)),
    ],
)
def test_slot_reader_converts_to_each_type(fetch_rows, slot, stored_value, expected_values):
    slots = struct(
        **{name: sa.cast(stored_value if name == slot else None, type_) for name, type_ in VALUE_SLOTS.items()}
    )
    types = {"a": TEXT, "b": INTEGER, "c": FLOAT, "d": BOOLEAN}
    assert fetch_rows(select({name: build_slot_reader(type_)(slots) for name, type_ in types.items()})) == [
        expected_values
    ]
