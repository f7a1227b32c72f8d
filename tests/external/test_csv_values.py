"""Conversion of CSV cells to the declared column types."""

import csv
import datetime as dt
from decimal import Decimal

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.external.csv_columns import read_typed_rows
from ga4sdk.testing import Sandbox, event

MARCH_2, MARCH_31 = dt.date(2026, 3, 2), dt.date(2026, 3, 31)


def read_column(tmp_path, type_, *cells):
    path = tmp_path / "lookup.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([["A title"], [], ["key", "value"], *enumerate(cells)])
    external_table = ga4.Outside(path, {"key": int, "value": type_})
    return [row["value"] for row in read_typed_rows(external_table.location, external_table.columns)]


@pytest.mark.parametrize(
    "cells",
    [
        ("1234.5", "-0.25"),
        ("1234,5", "-,25"),
        ("1,234.50", "(0.25)"),
        ("1.234,50 €", "-0,25 €"),
        ("$1,234.50", "-$0.25"),
        ("1\u202f234,5", "\u22120,250"),
        ("1'234.5", "-25%"),
        ("1.2345E+03", "-2.5e-1"),
    ],
)
def test_number_formats_are_parsed(tmp_path, cells):
    assert read_column(tmp_path, float, *cells) == [1234.5, -0.25]


@pytest.mark.parametrize(("other_cell", "expected"), [("0.5", 1.234), ("0,5", 1234), ("2.000.000", 1234)])
def test_other_row_determines_decimal_mark(tmp_path, other_cell, expected):
    assert read_column(tmp_path, float, "1.234", other_cell)[0] == expected


def test_integers_accept_zero_fraction_and_thousands_separators(tmp_path):
    cells = "12.0", "1,200", "12,34,567", "9223372036854775807"
    assert read_column(tmp_path, int, *cells) == [12, 1200, 1234567, 2**63 - 1]


def test_decimals_keep_full_precision(tmp_path):
    assert read_column(tmp_path, sa.Numeric, "12345678901234567,89") == [Decimal("12345678901234567.89")]


def test_boolean_literals_are_parsed(tmp_path):
    assert read_column(tmp_path, bool, "TRUE", "yes", "Y", "1", "False", "no", "0") == [True] * 4 + [False] * 3


@pytest.mark.parametrize(
    "cells",
    [
        ("2026-03-02", "2026/3/31"),
        ("20260302", "2026-03-31 00:00:00"),
        ("02/03/2026", "31/03/2026"),
        ("3/2/26", "3/31/26 12:00 AM"),
        ("02.03.2026", "31.3.26"),
        ("2-Mar-26", "March 31, 2026"),
    ],
)
def test_date_formats_are_parsed(tmp_path, cells):
    assert read_column(tmp_path, dt.date, *cells) == [MARCH_2, MARCH_31]


@pytest.mark.parametrize("cell", ["2026-03-31T16:30:00+02:00", "3/31/2026 2:30 PM", "2026-03-31 14:30:00.000 UTC"])
def test_timestamps_default_to_utc(tmp_path, cell):
    assert read_column(tmp_path, dt.datetime, cell) == [dt.datetime(2026, 3, 31, 14, 30, tzinfo=dt.UTC)]


def test_null_markers_apply_except_in_string_columns(tmp_path):
    assert read_column(tmp_path, float, "", "#N/A", "NaN", "1") == [None, None, None, 1]
    assert read_column(tmp_path, str, "", "NA", "007", "12.0") == [None, "NA", "007", "12.0"]


@pytest.mark.parametrize(
    ("type_", "cells", "message"),
    [
        (float, ("7", "1,234"), "may be 1234.0 or 1.234.*no thousands separator"),
        (int, ("7", "1.000"), "may be 1 or 1000"),
        (dt.date, ("01/01/2026", "02/03/2026"), "may be 2026-03-02 or 2026-02-03.*like 2026-03-31"),
        (float, ("1.5", "2,5"), "different format from the preceding rows"),
        (dt.date, ("31/03/2026", "03/31/2026"), "different format from the preceding rows"),
        (int, ("7", "1.5"), "is not an integer"),
        (int, ("7", "9223372036854775808"), "is not an integer"),
        (float, ("7", "1e999"), "is not a number"),
        (float, ("7", "#DIV/0!"), "is not a number"),
        (bool, ("no", "maybe"), "Write TRUE or FALSE"),
        (dt.date, ("20260302", "46083"), "is not a date"),
        (dt.date, ("20260302", "2026-03-02 14:30"), "is not a date"),
        (str, ("A", "4.00638E+12"), "rounded by a spreadsheet"),
    ],
)
def test_invalid_csv_value_raises_error_with_line_number(tmp_path, type_, cells, message):
    with pytest.raises(ga4.DefinitionError, match=message) as error_info:
        read_column(tmp_path, type_, *cells)
    assert f"lookup.csv, line 5: {cells[1]!r} in the column 'value'" in str(error_info.value)


def test_enrichment_reads_european_formats(tmp_path):
    sandbox, path = Sandbox(tmp_path), tmp_path / "users.csv"
    path.write_text("User Pseudo ID;Spent;Visits;Member;Since;Seen\nu1;1.234,50;12,0;yes;02.03.2026;31.03.2026 14:30\n")
    columns = {"spent": float, "visits": int, "member": bool, "since": dt.date, "seen": dt.datetime}
    [row] = sandbox.publish(
        ga4.Event(sandbox.source).add_enrichment(path, on="user_pseudo_id", columns=columns), event()
    )
    seen_at = dt.datetime(2026, 3, 31, 14, 30, tzinfo=dt.UTC)
    assert [row[name] for name in columns] == [1234.5, 12, True, MARCH_2, seen_at]
