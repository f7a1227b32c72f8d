"""Reads a small CSV file, such as a lookup table or a site list, in the dialects that spreadsheets write."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ga4sdk.errors import DefinitionError
from ga4sdk.external.summary_rows import Row, remove_summary_rows
from ga4sdk.paths import to_local_path

MAX_BYTES = 10_000_000
MAX_HEADER_ROW = 100
_DELIMITERS = ",;\t|"


class _Header(NamedTuple):
    delimiter: str
    row_number: int
    names: dict[int, str]  # By column index, because spreadsheets also write unused columns.

    @property
    def normalized_names(self) -> set[str]:
        return {_normalize_name(name) for name in self.names.values()}


def read_rows(path: str | os.PathLike[str], required: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Read a UTF-8 CSV file of at most `MAX_BYTES`, delimited by commas, semicolons, tabs or pipes.

    The header is the row, among the first `MAX_HEADER_ROW`, that has every name in `required`, ignoring case and
    spacing. Empty rows and total rows are skipped.

    Returns:
        The column names and the rows. The `required` names are spelled as passed, and the others as in the file.
        Values are stripped strings, or None if blank.

    Raises:
        DefinitionError: If the file is unreadable, too large or malformed, or lacks a `required` column.
    """
    names, rows = read_rows_by_line(path, required)
    return names, list(rows.values())


def read_rows_by_line(path: str | os.PathLike[str], required: Sequence[str]) -> tuple[list[str], dict[int, Row]]:
    """Read a file as `read_rows` does, but key each row by the number of its first line."""
    file = to_local_path(path, "The CSV file's path")
    text = _read_text(file)
    header = _find_header(file, text, required)
    names = _resolve_column_names(file, header, required)
    return names, remove_summary_rows(file, dict(_parse_data_rows(file, text, header)))


def _read_text(file: Path) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise DefinitionError(f"{file} exceeds the limit of {MAX_BYTES:,} bytes. Remove unused rows or columns.")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DefinitionError(f"Cannot read {file}: {error.strerror}. Pass the path of a CSV file.") from error
    except UnicodeDecodeError as error:
        raise DefinitionError(f"{file} is not UTF-8 text. Save it from the spreadsheet as 'CSV UTF-8'.") from error


def _parse_records(file: Path, text: str, delimiter: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the stripped cells of each record."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for record in reader:
            yield line_number, [cell.strip() for cell in record]
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise DefinitionError(
            f"{file}, line {line_number}, is not valid CSV ({error}). Check for an unbalanced quotation mark."
        ) from error


def _find_header(file: Path, text: str, required: Sequence[str]) -> _Header:
    """Return the first of the widest rows with the `required` names. A title or a wrong delimiter gives fewer cells."""
    required_names = {_normalize_name(name) for name in required}
    candidates = list(_list_header_candidates(file, text))
    if not candidates:
        raise DefinitionError(f"{file} is empty. It must have a header row, followed by the data rows.")
    header = max(
        candidates, key=lambda row: (len(required_names & row.normalized_names), len(row.names), -row.row_number)
    )
    if missing_names := [name for name in required if _normalize_name(name) not in header.normalized_names]:
        raise DefinitionError(
            f"{file} has no column named {' or '.join(map(repr, missing_names))}: the detected header is "
            f"{list(header.names.values())!r:.300}. Name the columns in one of the first {MAX_HEADER_ROW} rows."
        )
    return header


def _list_header_candidates(file: Path, text: str) -> Iterator[_Header]:
    prefix = text[: csv.field_size_limit()]  # With a wrong delimiter, one cell can span the whole file.
    for delimiter in _DELIMITERS:
        records = islice(_parse_records(file, prefix, delimiter, strict=False), MAX_HEADER_ROW)
        for row_number, (_, cells) in enumerate(records, 1):
            if any(cells):
                yield _Header(delimiter, row_number, {index: cell for index, cell in enumerate(cells) if cell})


def _resolve_column_names(file: Path, header: _Header, required: Sequence[str]) -> list[str]:
    required_names = {_normalize_name(name): name for name in required}
    counts = Counter(map(_normalize_name, header.names.values()))
    if duplicates := [name for name in header.names.values() if counts[_normalize_name(name)] > 1]:
        raise DefinitionError(f"{file} has more than one column named {duplicates[0]!r}. Rename or remove one.")
    return [required_names.get(_normalize_name(name), name) for name in header.names.values()]


def _parse_data_rows(file: Path, text: str, header: _Header) -> Iterator[tuple[int, Row]]:
    column_count, names = max(header.names) + 1, list(header.names.values())
    records = _parse_records(file, text, header.delimiter, strict=True)
    for line_number, cells in islice(records, header.row_number, None):
        if extra_cells := [cell for cell in cells[column_count:] if cell]:
            raise DefinitionError(
                f"{file}, line {line_number}, has {extra_cells[0]!r:.100} beyond the last column, {names[-1]!r}. "
                f"Name its column, or quote the value that contains {header.delimiter!r}."
            )
        padded_cells = cells + [""] * (column_count - len(cells))
        values = [padded_cells[index] for index in header.names]
        is_code_fence = cells[:1] == ["```"] and not any(cells[1:])  # Copied from a Markdown page.
        if any(values) and not is_code_fence and values != names:  # Concatenated files repeat their header.
            yield line_number, [value or None for value in values]


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())
