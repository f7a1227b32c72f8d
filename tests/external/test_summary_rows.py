"""Total rows in lookup files."""

import pytest

from ga4sdk.errors import DefinitionError
from ga4sdk.external.csv_reader import read_rows


def read_names(tmp_path, rows):
    path = tmp_path / "costs.csv"
    path.write_text("name;note;cost\n" + rows.replace("|", "\n"), encoding="utf-8")
    return [row[0] for row in read_rows(path, ["name", "cost"])[1]]


@pytest.mark.parametrize(
    "rows",
    [
        "a;x;10|b;y;20|Total;;30",
        "TOTAL;;30|a;x;10|b;y;20",
        "a;x;1.000,50|b;y;20,25|Gesamtergebnis;;1.020,75 €",
        "a;x;0.333|b;y;0.333|Grand Total;;$0.67",
        "a;x;10|b;y;20|;Total:;30|;;",
        "a;x;10|Subtotal;;10|b;y;20|Subtotal;;20|Total;;30",
        "a;x;10|a Total;;10|b;y;20|b Total;;20|Grand Total;;30",
        "a;x;10|b;y;20|North Total;;30|Grand Total;;30",
        "a;USD;10|b;USD;20|Total: Campaigns;USD;30|Total: Account;USD;30",
        "a;x;10|b;y;20|Total;all campaigns;30",
    ],
)
def test_total_row_is_skipped(tmp_path, rows):
    assert read_names(tmp_path, rows) == ["a", "b"]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("a;x;10|b;y;20|Total;;31", 4),
        ("Total;;99|a;x;10|b;y;20", 2),
        ("a;x;10|b;y;20|Total;;", 4),
        ("a;USD;10|b;USD;20|Total: Campaigns;USD;30|Total: Account;USD;45", 5),
        ("a;x;10|b;y;20|;;30", 4),
    ],
)
def test_unconfirmed_total_row_raises_error_with_line_number(tmp_path, rows, line):
    with pytest.raises(DefinitionError, match=f"line {line}, .* total row"):
        read_names(tmp_path, rows)


@pytest.mark.parametrize(
    "rows",
    [
        "Esso;;10|Total;;7|Shell;;20",
        "Esso;;10|Total;;10|Shell;;20",
        "Esso;fuel;10|Shell;fuel;20|Total;fuel;7",
        "Esso;fuel;10|Total;fuel;10",
        "a;;10|Colgate Total;;10",
        "a;;10|b;;20|Total Recall;film;30",
        "a;;10|b;;20|;;7",
    ],
)
def test_data_row_named_total_is_kept(tmp_path, rows):
    assert read_names(tmp_path, rows) == [row.split(";")[0] or None for row in rows.split("|")]
