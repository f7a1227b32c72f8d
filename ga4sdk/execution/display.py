"""Renders results as plain text, rich tables and HTML. Cell values are escaped in every format."""

import html
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
lazy from rich.box import SIMPLE_HEAD
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

_MIN_ID_VALUE = 10**12
"""A number of at least this magnitude is assumed to be an id, and is printed without thousands separators."""


@attrs.frozen
class ResultTable:
    """A titled table of values, followed by `notes`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str] = ()


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by the singular or plural of `noun`, such as "1,200 events"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_bytes(byte_count: float) -> str:
    """Return `byte_count` in the largest binary unit that it reaches, such as "1.5 MiB"."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if byte_count < 1024:
            return f"{byte_count:.0f} B" if unit == "B" else f"{byte_count:.1f} {unit}"
        byte_count /= 1024
    return f"{byte_count:.1f} TiB"


class Printable:
    """The base class of results that render themselves in a terminal and in a notebook."""

    def to_result_tables(self) -> list[ResultTable]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-serializable values. Dates become ISO strings."""
        return json.loads(json.dumps(attrs.asdict(self), default=str))  # type: ignore[arg-type, no-any-return]

    def __rich_console__(self, *_: Any) -> Iterator[Any]:
        for index, result_table in enumerate(self.to_result_tables()):
            separator = "\n" if index else ""
            yield Text(separator + _format_cell(result_table.title), style="bold")
            if result_table.rows:
                yield _build_rich_table(result_table)
            for note in result_table.notes:
                yield Text(_format_cell(note), no_wrap=False)

    def __repr__(self) -> str:
        output = io.StringIO()
        Console(file=output, width=120, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in output.getvalue().splitlines())

    def _repr_html_(self) -> str:
        return "".join(map(_render_html, self.to_result_tables()))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def _format_cell(cell: Any) -> str:
    if cell is None:
        return ""
    if _is_number(cell) and abs(cell) < _MIN_ID_VALUE:
        return f"{cell:,}"
    # Escape control characters, so that a value such as a campaign name cannot inject terminal sequences.
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(cell))


def _build_rich_table(result_table: ResultTable) -> Table:
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(result_table.header):
        is_numeric = any(_is_number(row[index]) for row in result_table.rows)
        table.add_column(
            Text(name), justify="right" if is_numeric else "left", overflow="fold", no_wrap=name == "table"
        )
    for row in result_table.rows:
        table.add_row(*(Text(_format_cell(cell)) for cell in row))
    return table


def _render_html(result_table: ResultTable) -> str:
    def render_elements(tag: str, cells: Sequence[Any]) -> str:
        return "".join(f"<{tag}>{html.escape(_format_cell(cell))}</{tag}>" for cell in cells)

    header = render_elements("th", result_table.header)
    rows = "".join(f"<tr>{render_elements('td', row)}</tr>" for row in result_table.rows)
    table = f"<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>" if rows else ""
    return f"<p>{render_elements('b', [result_table.title])}</p>{table}{render_elements('p', result_table.notes)}"
