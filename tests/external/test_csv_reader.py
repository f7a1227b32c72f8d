"""Header detection, dialects and errors of the CSV reader."""

import pytest

from ga4sdk.errors import Ga4Error
from ga4sdk.external.csv_reader import MAX_BYTES, read_rows

EXPECTED_RESULT = (["item_id", "Name"], [["007", "Café, large"], ["8", None]])


def read_content(tmp_path, content, required=("item_id",)):
    (tmp_path / "items.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_rows(tmp_path / "items.csv", required)


@pytest.mark.parametrize(
    "content",
    [
        'item_id,Name\n007,"Café, large"\n8,\n',
        "item_id;Name\n007;Café, large\n8;",
        "item_id\tName\n007\tCafé, large\n8\t",
        "item_id|Name\r007|Café, large\r8\r",
        '\ufeff"item_id";"Name"\r\n"007";"Café, large"\r\n"8";""\r\n',
        ' Item ID , Name \n 007 , "Café, large"\n8, \n',
        "sep=;\nitem_id;Name\n007;Café, large\n8;",
        "Items, by size, and name;\nItem ID;\n\nitem_id;Name\n007;Café, large\n;\n\n8;\n;\n",
        ";item_id;Name;;\n;007;Café, large;;\n;8;;;\n",
        "```csv\nitem_id;Name\n007;Café, large\n8;\n```\n",
        "item_id;Name\n007;Café, large\nitem_id;Name\n8;",
    ],
)
def test_spreadsheet_dialects_give_same_rows(tmp_path, content):
    assert read_content(tmp_path, content) == EXPECTED_RESULT


def test_quoted_values_keep_newlines_and_quotes(tmp_path):
    assert read_content(tmp_path, 'item_id\n"a\n""b"""\nNULL\n') == (["item_id"], [['a\n"b"'], ["NULL"]])


def test_header_is_first_widest_row_without_required_names(tmp_path):
    assert read_content(tmp_path, "Title\na;b\n1;2\n", required=()) == (["a", "b"], [["1", "2"]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "items.csv is empty"),
        ("sku;name\n1;a", r"no column named 'item_id': the detected header is \['sku', 'name'\]"),
        ("item_id,Item ID\n1,2", "more than one column named 'item_id'"),
        ("item_id,name\n1,a\n2,b, c", "line 3, has 'c' beyond the last column"),
        ('item_id,name\n1,"a\n2,b\n', "line 2, is not valid CSV"),
        ("item_id\nCafé".encode("cp1252"), "Save it from the spreadsheet as 'CSV UTF-8'"),
        ("item_id\n1".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_malformed_file_raises_error_with_cause(tmp_path, content, message):
    with pytest.raises(Ga4Error, match=message):
        read_content(tmp_path, content)


def test_oversized_file_raises_error(tmp_path):
    with pytest.raises(Ga4Error, match="exceeds the limit of 10,000,000 bytes"):
        read_content(tmp_path, b"\n" * (MAX_BYTES + 1))


def test_missing_file_raises_error_with_path(tmp_path):
    with pytest.raises(Ga4Error, match=r"Cannot read .*absent\.csv"):
        read_rows(tmp_path / "absent.csv", ["item_id"])
