"""Removes the total rows of a spreadsheet or report, which would double every sum if they were read as data."""

import contextlib
import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path

from ga4sdk.errors import DefinitionError
from ga4sdk.external.csv_values import parse_decimal

type Row = list[str | None]

_logger = logging.getLogger("ga4sdk")
_TOTAL_WORDS = (
    r"(?:grand |overall |sub[ -]?)?totals?|total (?:général|general|geral)|totaal|totale|totalt|sum|summe|suma|summa"
    r"|gesamt(?:summe|ergebnis)?|zwischensumme|razem|итого|合計|合计|总计"
)
_TOTAL_LABEL = re.compile(rf"(?:{_TOTAL_WORDS})\s*(?P<qualifier>:.*|\(.*\))?", re.I)
_SUBTOTAL_LABEL = re.compile(rf".+ (?:{_TOTAL_WORDS})|(?:{_TOTAL_WORDS}) .+", re.I)
"""Matches Excel's subtotal labels, such as `North Total`. That can also be a name, so the sums must match too."""
_LETTER = re.compile(r"[^\W\d]")
_DECIMAL_MARKS = ".,"


def remove_summary_rows(file: Path, rows: Mapping[int, Row]) -> dict[int, Row]:
    """Return `rows`, which are keyed by line number, without those that total the others.

    `Total` can also be a brand or a campaign, so a labeled row is removed only if one of its numbers is the sum of
    its column: over all data rows, or over those since the previous total.

    Raises:
        DefinitionError: If a row at the start or the end looks like a total, and no sum confirms it.
    """
    labeled_lines = {line for line, row in rows.items() if _has_label(row)}
    if not labeled_lines:
        _validate_unlabeled_last_row(file, rows)
        return dict(rows)
    edge_lines = {
        line for lines in (rows, [*rows][::-1]) for line in itertools.takewhile(labeled_lines.__contains__, lines)
    }
    unlabeled_sums = _ColumnSums([row for line, row in rows.items() if line not in labeled_lines])
    running_sums, group_sums = _ColumnSums([]), _ColumnSums([])
    data_rows = {}
    for line, row in rows.items():
        if line in labeled_lines:
            if any(_is_sum_of(row, sums) for sums in (group_sums, running_sums, unlabeled_sums)):
                _logger.info("%s, line %d: skipped the total row %r.", file, line, _get_first_cell(row))
                group_sums = _ColumnSums([])
                continue
            if line in edge_lines and _is_only_label_and_numbers(row):
                raise _build_error(file, line, f"starts with {_get_first_cell(row)!r:.100}")
        data_rows[line] = row
        running_sums.add_row(row)
        group_sums.add_row(row)
    return data_rows


class _ColumnSums:
    """The sum of each column's numbers, under each decimal mark."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.row_count = 0
        self.last_row: Row = []
        self._sums: dict[tuple[int, str], Decimal] = {}
        for row in rows:
            self.add_row(row)

    def add_row(self, row: Row) -> None:
        self.row_count += 1
        self.last_row = row
        for key, number in _parse_numbers(row).items():
            self._sums[key] = self._sums.get(key, 0) + number

    def count_matches(self, row: Row) -> int:
        """Count the cells of `row` that equal their column's sum, to the cent. A sum of zero is no evidence."""
        numbers = _parse_numbers(row).items()
        return len(
            {key[0] for key, number in numbers if number and round(float(self._sums.get(key, 0) - number), 2) == 0}
        )


def _is_sum_of(row: Row, sums: _ColumnSums) -> bool:
    """Return whether `row` totals `sums`. To total a single row, its label must be `Subtotal` or name that row."""
    label = _get_first_cell(row)
    if not sums.count_matches(row):
        return False
    # A match with a single row can be a coincidence.
    if re.match("sub[ -]?total", label, re.I) or label.rpartition(" ")[0] in sums.last_row:
        return True
    return sums.row_count > 1 and (bool(_TOTAL_LABEL.fullmatch(label)) or not _has_other_text(row))


def _parse_numbers(row: Row) -> dict[tuple[int, str], Decimal]:
    numbers = {}
    for (index, cell), decimal_mark in itertools.product(enumerate(row), _DECIMAL_MARKS):
        with contextlib.suppress(ValueError):
            numbers[index, decimal_mark] = parse_decimal(cell or "", decimal_mark)
    return numbers


def _get_first_cell(row: Row) -> str:
    return next(filter(None, row))


def _has_label(row: Row) -> bool:
    cell = _get_first_cell(row)
    return bool(_TOTAL_LABEL.fullmatch(cell) or _SUBTOTAL_LABEL.fullmatch(cell))


def _has_other_text(row: Row) -> bool:
    return any(map(_LETTER.search, [*filter(None, row)][1:]))


def _is_only_label_and_numbers(row: Row) -> bool:
    # Google Ads repeats the currency code in its `Total: Account` rows, so a qualified label allows other text.
    label = _TOTAL_LABEL.fullmatch(_get_first_cell(row))
    return label is not None and (bool(label["qualifier"]) or not _has_other_text(row))


def _validate_unlabeled_last_row(file: Path, rows: Mapping[int, Row]) -> None:
    """Raise DefinitionError if the last row has only column sums, as Excel's AutoSum writes them."""
    if len(rows) < 3:
        return
    *other_rows, last_row = rows.values()
    cells = [*filter(None, last_row)]
    if last_row[0] is not None or any(map(_LETTER.search, cells)):
        return
    if _ColumnSums(other_rows).count_matches(last_row) == len(cells):
        raise _build_error(file, max(rows), "contains only the sums of the rows above it")


def _build_error(file: Path, line_number: int, evidence: str) -> DefinitionError:
    return DefinitionError(
        f"{file}, line {line_number}, {evidence}, so it appears to be a total row, which must not be read as data."
        " Delete it. If it is data, move it between two other rows."
    )
