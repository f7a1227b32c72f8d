"""Converts the columns of a CSV lookup file to their declared types.

A column has one format, such as decimal commas or day-first dates. Each cell eliminates the formats under which it is
invalid, and the remaining formats must give the same value for every cell.
"""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ga4sdk.errors import DefinitionError
from ga4sdk.external import csv_values
from ga4sdk.external.csv_reader import read_rows_by_line
from ga4sdk.sql.types import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    SqlType,
    render_bigquery_type,
)

_NULL_MARKERS = {"null", "none", "nan", "na", "n/a", "#n/a", "-", "\\n"}
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")


class _CellParser(NamedTuple):
    """The parser of one column type. `parse` takes a cell and one of `formats`."""

    type_description: str
    fix: str
    parse: Callable[[str, Any], Any]
    formats: tuple[Any, ...]


_DECIMAL_MARKS = (".", ",")
_DAY_FIRST_FLAGS = (True, False)
_NUMBER_FIX = "Write it like 1234.5, with no thousands separator. If it has three decimals, add a zero: 1.2340."
_DATETIME_FIX = "Write it like 2026-03-31 14:30:00."
_PARSERS: dict[SqlType, _CellParser] = {
    INTEGER: _CellParser("an integer", "Write only digits, like 1234.", csv_values.parse_int, _DECIMAL_MARKS),
    FLOAT: _CellParser("a number", _NUMBER_FIX, csv_values.parse_float, _DECIMAL_MARKS),
    DECIMAL: _CellParser("a number", _NUMBER_FIX, csv_values.parse_decimal, _DECIMAL_MARKS),
    BOOLEAN: _CellParser("a boolean", "Write TRUE or FALSE.", lambda cell, _: csv_values.parse_bool(cell), (None,)),
    DATE: _CellParser("a date", "Write it like 2026-03-31.", csv_values.parse_date, _DAY_FIRST_FLAGS),
    TIMESTAMP: _CellParser("a timestamp", _DATETIME_FIX, csv_values.parse_datetime, _DAY_FIRST_FLAGS),
    DATETIME: _CellParser("a datetime", _DATETIME_FIX, csv_values.parse_naive_datetime, _DAY_FIRST_FLAGS),
}


class _InvalidCellError(Exception):
    def __init__(self, cell: str, reason: str) -> None:
        super().__init__(cell, reason)
        self.cell = cell
        self.reason = reason


def read_typed_rows(path: str, columns: Mapping[str, SqlType]) -> list[dict[str, Any]]:
    """Read `columns` from the CSV file at `path`, and convert their values to the declared types.

    Raises:
        DefinitionError: If a cell is invalid or ambiguous. The message has its line number.
    """
    names, rows = read_rows_by_line(path, list(columns))
    column_values = [
        _parse_column(path, name, type_, {line_number: row[names.index(name)] for line_number, row in rows.items()})
        for name, type_ in columns.items()
    ]
    return [dict(zip(columns, values, strict=True)) for values in zip(*column_values, strict=True)]


def _parse_column(path: str, name: str, type_: SqlType, cells_by_line: Mapping[int, str | None]) -> list[Any]:
    if type_ is not TEXT and type_ not in _PARSERS:
        raise DefinitionError(
            f"{path}: CSV does not support the type {render_bigquery_type(type_)} of the column {name!r}. Use Parquet."
        )
    try:
        values = _parse_distinct_cells(type_, [cell for cell in dict.fromkeys(cells_by_line.values()) if cell])
    except _InvalidCellError as error:
        line_number = next(number for number, cell in cells_by_line.items() if cell == error.cell)
        raise DefinitionError(
            f"{path}, line {line_number}: {error.cell!r:.100} in the column {name!r} {error.reason}"
        ) from None
    return [values.get(cell) if cell else None for cell in cells_by_line.values()]


def _parse_distinct_cells(type_: SqlType, cells: list[str]) -> dict[str, Any]:
    """Map each of `cells` to its value. Null markers are omitted, except in a string column."""
    if type_ in (TEXT, INTEGER) and (rounded_cell := next(filter(_ROUNDED_ID.fullmatch, cells), None)):
        raise _InvalidCellError(
            rounded_cell, "was rounded by a spreadsheet. Format the column as text, and enter the value again."
        )
    if type_ is TEXT:
        return {cell: cell for cell in cells}
    parser = _PARSERS[type_]
    values, *alternatives = _parse_in_valid_formats(
        parser, [cell for cell in cells if cell.lower() not in _NULL_MARKERS]
    )
    for alternative in alternatives:
        for cell, value in values.items():
            if value != alternative[cell]:
                reason = f"may be {value} or {alternative[cell]}, and no other row determines the format."
                raise _InvalidCellError(cell, f"{reason} {parser.fix}")
    return values


def _parse_in_valid_formats(parser: _CellParser, cells: list[str]) -> list[dict[str, Any]]:
    """Return the values of `cells` under each format in which all of them are valid."""
    values_by_format: dict[Any, dict[str, Any]] = {format_: {} for format_ in parser.formats}
    for cell in cells:
        candidates = _parse_in_each_format(parser, cell)
        if not candidates:
            raise _InvalidCellError(cell, f"is not {parser.type_description}. {parser.fix}")
        values_by_format = {format_: values for format_, values in values_by_format.items() if format_ in candidates}
        if not values_by_format:
            raise _InvalidCellError(cell, f"has a different format from the preceding rows. {parser.fix}")
        for format_, values in values_by_format.items():
            values[cell] = candidates[format_]
    return list(values_by_format.values())


def _parse_in_each_format(parser: _CellParser, cell: str) -> dict[Any, Any]:
    candidates = {}
    for format_ in parser.formats:
        with contextlib.suppress(ValueError):
            candidates[format_] = parser.parse(cell, format_)
    return candidates
