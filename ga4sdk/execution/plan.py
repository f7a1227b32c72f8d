"""The options of a run, and the execution plan that the planner builds from them."""

import datetime as dt
from typing import Literal

import attrs

from ga4sdk.errors import DefinitionError
from ga4sdk.export.dates import to_optional_date
from ga4sdk.incremental.table_plan import TablePlan


def validate_date_range(start: dt.date | None, end: dt.date | None) -> None:
    """Raise `DefinitionError` if `start` is after `end`."""
    if start and end and start > end:
        raise DefinitionError(f"start ({start}) is after end ({end}). Swap them.")


@attrs.frozen
class RunOptions:
    """The validated arguments of `plan` or `publish`, which documents them.

    `targets` has the names of the selected models. It excludes the models that they only depend on.
    """

    targets: frozenset[str]
    start: dt.date | None = attrs.field(default=None, converter=to_optional_date)
    end: dt.date | None = attrs.field(default=None, converter=to_optional_date)
    rebuild: bool | Literal["changed"] = False
    change_from: dt.date | None = attrs.field(default=None, converter=to_optional_date)
    drop_missing_days: bool = False
    moved: bool = False
    max_days: int | None = None

    def __attrs_post_init__(self) -> None:
        validate_date_range(self.start, self.end)
        for name, value in {"drop_missing_days": self.drop_missing_days, "moved": self.moved}.items():
            if not isinstance(value, bool):
                raise DefinitionError(f"{name} must be True or False, got {value!r}.")
        if not isinstance(self.rebuild, bool) and self.rebuild != "changed":
            raise DefinitionError(f"rebuild must be True, False or 'changed', got {self.rebuild!r}.")
        if self.rebuild and self.change_from:
            raise DefinitionError("rebuild replaces all dates and change_from keeps the earlier ones. Pass only one.")
        if self.max_days is not None and (type(self.max_days) is not int or self.max_days < 1):
            raise DefinitionError(f"max_days must be an int of at least 1, got {self.max_days!r}.")

    @property
    def has_range(self) -> bool:
        return bool(self.start or self.end)

    def is_in_range(self, date: dt.date) -> bool:
        return (self.start or dt.date.min) <= date <= (self.end or dt.date.max)


@attrs.frozen(kw_only=True)
class ExecutionPlan:
    """What a run does, as plain data. `planner` builds it, `executor` runs it and `results` reports it.

    Attributes:
        table_plans: The plan of each public and private table, in dependency order.
        batches: The export dates that each transaction loads.
        deferred_dates: The export dates that `max_days` defers to a later run.
        blockers: The reasons why `publish` would raise `RefusedError`.
        notes: Effects of the run that its options do not imply, such as an upgrade.
    """

    table_plans: tuple[TablePlan, ...]
    batches: tuple[tuple[dt.date, ...], ...]
    deferred_dates: tuple[dt.date, ...] = ()
    blockers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def dates(self) -> list[dt.date]:
        """The export dates that the run reads."""
        return [date for batch in self.batches for date in batch]

    @property
    def is_empty(self) -> bool:
        """Whether every table is up to date."""
        return not any(table_plan.is_stale for table_plan in self.table_plans)
