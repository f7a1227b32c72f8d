"""Checks that incremental runs over missing, late, intraday and rewritten shards give the same rows as a rebuild."""

import datetime as dt
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs

from ga4sdk.builder.model import Model
from ga4sdk.builder.project import Project
from ga4sdk.engines.duckdb.warehouse import DuckDB
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import DefinitionError
from ga4sdk.export.sources import Export, FileExport
from ga4sdk.state.warehouse_state import get_exports
from ga4sdk.testing.rows import Row, event, purchase, refund, session
from ga4sdk.testing.sandbox import Sandbox
from ga4sdk.testing.shards import group_by_date

type ModelFactory = Callable[[Export], Any]

_MIN_DATE_COUNT = 3
_MAX_SINGLE_DATE_RUNS = 3
_MAX_DISPLAYED_ROWS = 5
_ITEM = {"item_id": "mug", "item_name": "Mug", "price": 20.0, "quantity": 2}


@attrs.frozen
class Difference:
    """The rows in which an incrementally published table differs from its rebuild. `str()` formats them.

    Attributes:
        table: The table's name.
        after: The scenario after which the tables differed, such as `2026-03-03 arrived late`.
        only_incremental: The rows that only the incremental table has.
        only_rebuilt: The rows that only the rebuilt table has.
    """

    table: str
    after: str
    only_incremental: list[Row]
    only_rebuilt: list[Row]

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.table} differs from a rebuild after {self.after}.",
                *_format_rows("Only in the incremental table", self.only_incremental),
                *_format_rows("Only in the rebuilt table", self.only_rebuilt),
            ]
        )


def assert_incremental(make: ModelFactory, *rows: Row | Iterable[Row]) -> None:
    """Assert that incremental runs give the same rows as a rebuild, in each scenario of `replay`.

    Args:
        make: A function from an export to a model, a project or a list of models that read it.
        *rows: Export rows, or lists of them, on at least three dates. The default is `awkward_week()`.

    Raises:
        AssertionError: If a table differs from its rebuild. The message shows the differing rows.
        DefinitionError: If `replay` rejects an argument.

    Examples:
        >>> from ga4sdk.testing import assert_incremental
        >>> assert_incremental(lambda source: ga4.Event(source, preset="minimal"))
    """
    __tracebackhide__ = True
    if differences := replay(make, *rows):
        advice = "A query that reads other dates needs ga4.ByWindow(back=..., ahead=...) or ga4.ByKey(...)."
        raise AssertionError("\n\n".join([*map(str, differences), advice]))


def replay(make: ModelFactory, *rows: Row | Iterable[Row]) -> list[Difference]:
    """Publish incrementally in a temporary sandbox, and compare every table with a rebuild after each scenario.

    In the four scenarios, a date is missing, that date arrives late, the last date changes from intraday to daily,
    and two dates are rewritten.

    Args:
        make: A function from an export to a model, a project or a list of models that read it.
        *rows: Export rows, or lists of them, on at least three dates. The default is `awkward_week()`.

    Returns:
        The differences after the first scenario that has any, or an empty list.

    Raises:
        DefinitionError: If `make` is not callable, a model does not read the export that `make` receives, or `rows`
            has fewer than three dates.
    """
    if not callable(make):
        raise DefinitionError(f"`make` must be a function such as lambda source: MyModel(source), got {make!r}.")
    rows_by_date = group_by_date(rows or awkward_week())
    if len(rows_by_date) < _MIN_DATE_COUNT:
        raise DefinitionError(
            f"`rows` must have at least {_MIN_DATE_COUNT} dates, got {len(rows_by_date)}."
            " Add events on other dates, or omit `rows` to use awkward_week()."
        )
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(directory)
        project = Project(make(sandbox.source))
        _validate_exports(project, sandbox)
        for index, scenario in enumerate(_run_scenarios(project, sandbox, rows_by_date)):
            rebuilt_warehouse = DuckDB(sandbox.folder / f"rebuilt{index}.duckdb")
            project.publish(rebuilt_warehouse)
            if differences := list(_compare_tables(project, sandbox.warehouse, rebuilt_warehouse, scenario)):
                return differences
    return []


def awkward_week() -> list[Row]:
    """Build the default rows of `replay`: the cases that incremental models most often get wrong.

    Returns:
        A few dozen events from 2026-03-01 to 2026-03-07. They include returning users, a session that crosses
        midnight and resumes days later, a duplicate purchase, and refunds.
    """
    return [*_build_returning_user_rows(), *_build_multi_day_session_rows(), *_build_single_visit_rows()]


def _validate_exports(project: Project, sandbox: Sandbox) -> None:
    """Raise if a table reads only other exports. No scenario would affect it, so it would always pass."""

    def is_in_sandbox(export: Export) -> bool:
        return isinstance(export, FileExport) and Path(export.path).is_relative_to(sandbox.folder)

    for table in project.tables():
        exports = [export for root_table in table.root_tables for export in get_exports(root_table)]
        if exports and not any(map(is_in_sandbox, exports)):
            raise DefinitionError(
                f"{table.model_name} does not read the export that `make` receives, so nothing would be tested."
                " Build it and its inputs on that export: lambda source: MyModel(ga4.Session(source))."
            )


def _run_scenarios(project: Project, sandbox: Sandbox, rows_by_date: dict[dt.date, list[Row]]) -> Iterator[str]:
    """Publish each scenario in turn, and then yield its description."""

    def publish_shards(shards: dict[dt.date, list[Row]], export_type: str = "daily") -> None:
        for date, rows in shards.items():
            sandbox.put_shard(date, rows, export_type)
        project.publish(sandbox.warehouse)

    *on_time_dates, last_date = sorted(rows_by_date)
    late_date = on_time_dates.pop(max((len(on_time_dates) - 1) // 2, 1))
    first_date = on_time_dates[0]
    initial_date_count = max(len(on_time_dates) - _MAX_SINGLE_DATE_RUNS, 1)
    publish_shards({date: rows_by_date[date] for date in on_time_dates[:initial_date_count]})
    for date in on_time_dates[initial_date_count:]:
        publish_shards({date: rows_by_date[date]})
    yield f"daily runs in which {late_date} was missed"

    publish_shards({late_date: rows_by_date[late_date]})
    yield f"{late_date} arrived late"

    publish_shards({last_date: rows_by_date[last_date][::2]}, "intraday")
    publish_shards({last_date: rows_by_date[last_date]})
    yield f"{last_date} went from intraday to daily"

    publish_shards({first_date: rows_by_date[first_date][1::2], late_date: []})
    yield f"{first_date} was rewritten with fewer events, and {late_date} with none"


def _compare_tables(
    project: Project, incremental_warehouse: Warehouse, rebuilt_warehouse: Warehouse, scenario: str
) -> Iterator[Difference]:
    for model in project.members():
        assert isinstance(model, Model)
        incremental_rows = model.read(incremental_warehouse).to_pylist()
        rebuilt_rows = model.read(rebuilt_warehouse).to_pylist()
        only_incremental = _subtract_rows(incremental_rows, rebuilt_rows)
        only_rebuilt = _subtract_rows(rebuilt_rows, incremental_rows)
        if only_incremental or only_rebuilt:
            yield Difference(model.name, scenario, only_incremental, only_rebuilt)


def _subtract_rows(left: list[Row], right: list[Row]) -> list[Row]:
    """Return the multiset difference. Rows are compared by `repr`, because lists are unhashable and NaN != NaN."""
    rows_by_repr = {repr(row): row for row in left}
    remaining = Counter(map(repr, left)) - Counter(map(repr, right))
    return [rows_by_repr[key] for key in sorted(remaining.elements())]


def _format_rows(title: str, rows: list[Row]) -> list[str]:
    if not rows:
        return []
    lines = [f"{title}:"]
    for row in rows[:_MAX_DISPLAYED_ROWS]:
        lines.append("  " + ", ".join(f"{name}={value}" for name, value in row.items()))
    if len(rows) > _MAX_DISPLAYED_ROWS:
        lines.append(f"  and {len(rows) - _MAX_DISPLAYED_ROWS} more")
    return lines


def _format_timestamp(day: int, time: str) -> str:
    return f"2026-03-{day:02} {time}"


def _build_returning_user_rows() -> list[Row]:
    """Build a user who clicks an ad, returns directly on each date, buys, reloads the receipt and gets a refund."""

    def build_arguments(day: int, time: str) -> dict[str, Any]:
        return {"at": _format_timestamp(day, time), "user": "regular", "session": day}

    return [
        *session("/?gclid=abc", "/shop", **build_arguments(1, "09:00")),
        *(row for day in range(2, 8) for row in session("/", "/shop", **build_arguments(day, "09:00"))),
        event("select_item", items=[_ITEM | {"item_list_name": "Offers"}], **build_arguments(3, "09:02")),
        event("add_to_cart", items=[_ITEM], **build_arguments(3, "09:03")),
        purchase(
            "A", 40.0, items=[_ITEM], user_id="ada", user_properties={"plan": "free"}, **build_arguments(3, "09:04")
        ),
        purchase("A", 40.0, items=[_ITEM], **build_arguments(5, "09:02")),
        refund("A", 20.0, user_properties={"plan": "pro"}, **build_arguments(6, "09:02")),
        purchase("C", 9.99, **build_arguments(7, "09:02")),
    ]


def _build_multi_day_session_rows() -> list[Row]:
    """Build a session that crosses midnight and resumes days later with a purchase, which is then refunded."""

    def build_arguments(day: int, time: str, session_id: int = 1) -> dict[str, Any]:
        return {"at": _format_timestamp(day, time), "user": "owl", "session": session_id}

    return [
        *session("/blog", "/shop", "/cart", source="letter", medium="email", **build_arguments(2, "23:59")),
        event("scroll", page="/cart", params={"engagement_time_msec": 9000}, **build_arguments(3, "00:02")),
        event("page_view", page="/cart", params={"session_engaged": "1"}, **build_arguments(6, "20:00")),
        purchase("B", 15.5, items=[_ITEM], **build_arguments(6, "20:01")),
        refund("B", 5.5, **build_arguments(7, "08:00", session_id=2)),
    ]


def _build_single_visit_rows() -> list[Row]:
    """Build one organic search visit by a new user on each date, and one event with no user."""
    rows = []
    for day in range(1, 8):
        start = _format_timestamp(day, "12:00")
        rows += session("/blog", at=start, user=f"reader{day}", referrer="https://www.google.com/")
    return [*rows, event(at=_format_timestamp(4, "15:00"), page="/", user=None, session=None)]
