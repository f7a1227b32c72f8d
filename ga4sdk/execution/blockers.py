"""The reasons why `publish` would raise `RefusedError` for a plan, and the options that resolve them."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

import attrs

from ga4sdk.export.dates import format_date_ranges
from ga4sdk.option_names import format_option
from ga4sdk.state.table_spec import Table

type _BlockerKind = Literal["view_conversion", "schema_drift", "definition_change", "incompatible_change", "data_loss"]


@attrs.frozen
class ResolvingOptions:
    """The options with which the planner accepts a blocked run.

    Attributes:
        can_rebuild_changed: Whether `rebuild="changed"` rebuilds the changed tables without losing a date.
        change_from: A `change_from` date that is accepted, or None.
        lossy_rebuild: The value of `rebuild` to combine with `drop_missing_days=True`.
    """

    can_rebuild_changed: bool
    change_from: dt.date | None
    lossy_rebuild: bool | str

    def format_advice(self, *, has_lost_dates: bool) -> str:
        """Return a sentence that lists the alternatives, or an empty string if there are none."""
        alternatives = []
        if self.can_rebuild_changed:
            alternatives.append(f"pass {format_option('rebuild', 'changed')} to rebuild it")
        if self.change_from:
            other_dates = "a later date" if has_lost_dates else "another date"
            alternatives.append(
                f"pass {format_option('change_from', str(self.change_from))} (or {other_dates})"
                " to apply the change from that date and leave earlier dates unchanged"
            )
        if has_lost_dates and not self.can_rebuild_changed:
            rebuild, drop = format_option("rebuild", self.lossy_rebuild), format_option("drop_missing_days", True)
            alternatives.insert(0, "restore the expired shards")
            alternatives.append(f"pass {rebuild} and {drop} to continue without those shards")
        text = "; or ".join(alternatives)
        return f"{text[:1].upper()}{text[1:]}." if alternatives else ""


class PlanBlockers:
    """Collects the blockers of one plan. A model has at most one of each kind, however many tables it has."""

    def __init__(self) -> None:
        self._causes: dict[tuple[str, _BlockerKind], str] = {}
        self._differences_by_model: dict[str, dict[str, None]] = {}
        self.lost_dates: set[dt.date] = set()

    def __bool__(self) -> bool:
        return bool(self._causes)

    def format_messages(self, advice: str) -> tuple[str, ...]:
        """Return each cause followed by `advice`. Models with the same cause share a message."""
        models_by_cause: dict[str, list[str]] = defaultdict(list)
        for (model_name, _), cause in self._causes.items():
            models_by_cause[cause].append(model_name)
        return tuple(f"{', '.join(names)}: {cause} {advice}" for cause, names in models_by_cause.items())

    def has_data_loss(self, table: Table) -> bool:
        return (table.model_name, "data_loss") in self._causes

    def add_view_conversion(self, table: Table) -> None:
        self._add_cause(table, "view_conversion", "it is a table, and replacing it with a view would drop its rows.")

    def add_schema_drift(self, table: Table, drift: str) -> None:
        self._add_cause(table, "schema_drift", f"{drift}.")

    def add_definition_change(self, table: Table, differences: Sequence[str]) -> None:
        model_differences = self._differences_by_model.setdefault(table.model_name, {})
        model_differences |= dict.fromkeys(differences)
        self._causes[table.model_name, "definition_change"] = f"{'; '.join(model_differences)}."

    def add_incompatible_change(self, table: Table, differences: Sequence[str]) -> None:
        cause = f"{'; '.join(differences)}. The stored rows are incompatible with the new definition."
        fix = "To keep them, give a column of a new type a new name, or publish under a new table name."
        self._add_cause(table, "incompatible_change", f"{cause} {fix}")

    def add_unavailable_dates(self, table: Table, reasons: Sequence[str], dates: Collection[dt.date]) -> None:
        self.lost_dates.update(dates)
        cause = (
            f"it must be reloaded ({'; '.join(reasons) or 'its model changed'}),"
            f" but the export no longer holds {format_date_ranges(dates)} in full."
        )
        self._add_cause(table, "data_loss", cause)

    def add_orphaned_dates(self, table: Table, dates: Collection[dt.date]) -> None:
        self.lost_dates.update(dates)
        cause = f"an input was rebuilt without {format_date_ranges(dates)}, which this table still has."
        self._add_cause(table, "data_loss", cause)

    def _add_cause(self, table: Table, kind: _BlockerKind, cause: str) -> None:
        self._causes.setdefault((table.model_name, kind), cause)
