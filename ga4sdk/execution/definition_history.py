"""Finds the dates of a table that were computed with a different definition, and formats the notes that list them."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ga4sdk.export.dates import format_date_ranges
from ga4sdk.incremental.table_plan import TablePlan
from ga4sdk.option_names import format_option
from ga4sdk.state.ledger import Ledger
from ga4sdk.state.table_spec import TableKind


def find_dates_before_upgrade(table_plan: TablePlan, ledger: Ledger) -> dict[str, set[dt.date]]:
    """Return, for each revision, the dates that will still have the previous logic after `table_plan` has run."""
    dates_by_revision: dict[str, set[dt.date]] = {}
    for upgrade in table_plan.table_state.upgrades:
        outdated = {date for date, version in _list_versions(table_plan, ledger) if version < upgrade["version"]}
        outdated -= table_plan.dates
        if table_plan.table.kind != TableKind.EXPORT:
            # From the upgrade's start date, a date with no newer entry was recomputed and had equal rows.
            outdated = {date for date in outdated if date.isoformat() < upgrade["from"]}
        dates_by_revision |= dict.fromkeys(upgrade["revisions"], outdated)
    return {revision: dates for revision, dates in dates_by_revision.items() if dates}


def find_dates_redefined_early(table_plan: TablePlan, ledger: Ledger, change: Mapping[str, Any]) -> set[dt.date]:
    """Return the dates before the `change_from` date of `change` that have been written with the new definition."""
    rewritten = {date for date, version in _list_versions(table_plan, ledger) if version >= change["version"]}
    return {date for date in rewritten if date.isoformat() < change["from"]}


def _list_versions(table_plan: TablePlan, ledger: Ledger) -> list[tuple[dt.date, int]]:
    """Return the date and the ledger version of each partition that the table has before the run."""
    partitions = ledger.get_partitions(table_plan.initial_table_name) if table_plan.initial_table_name else {}
    return [(date, entry.version) for (_, date), entry in partitions.items() if date]


def describe_upgrades(table_plans: Sequence[TablePlan], ledger: Ledger) -> list[str]:
    """Return a note for each revision that some dates of `table_plans` lack, with the affected models and dates."""
    dates_by_revision: dict[str, set[dt.date]] = defaultdict(set)
    models_by_revision: dict[str, set[str]] = defaultdict(set)
    for table_plan in table_plans:
        for revision, dates in find_dates_before_upgrade(table_plan, ledger).items():
            dates_by_revision[revision] |= dates
            models_by_revision[revision].add(table_plan.table.model_name)
    return [
        f"{', '.join(sorted(models_by_revision[revision]))}: the upgrade '{revision}' applies from"
        f" {max(dates) + dt.timedelta(1)} on. These dates keep the previous logic: {format_date_ranges(dates)}."
        f" To recompute them, publish with {format_option('rebuild', True)}, which needs their shards."
        for revision, dates in dates_by_revision.items()
    ]


def describe_early_changes(
    table_plans: Iterable[TablePlan], written_dates: Mapping[str, Collection[dt.date]]
) -> list[str]:
    """Return a note for each model with `written_dates`, by table name, before the table's `change_from` date.

    Only the current definition can be executed, so every rewritten date uses it.
    """
    early_dates: dict[tuple[str, str], set[dt.date]] = defaultdict(set)
    for table_plan in table_plans:
        change_from = max((change["from"] for change in table_plan.table_state.definition_changes), default="")
        early_dates[table_plan.table.model_name, change_from].update(
            date for date in written_dates.get(table_plan.name, ()) if date.isoformat() < change_from
        )
    return [
        f"{model_name} was redefined from {change_from} on. Earlier dates that are rewritten also use the new"
        f" definition: {format_date_ranges(dates)}."
        for (model_name, change_from), dates in early_dates.items()
        if dates
    ]


def describe_definition_history(table_plans: Sequence[TablePlan], ledger: Ledger) -> list[str]:
    """Return the notes about stored rows that `status` and `verify` show after the run that wrote them."""
    early_dates = {}
    for table_plan in table_plans:
        if changes := table_plan.table_state.definition_changes:
            latest_change = max(changes, key=lambda change: change["from"])
            early_dates[table_plan.name] = find_dates_redefined_early(table_plan, ledger, latest_change)
    return [*describe_upgrades(table_plans, ledger), *describe_early_changes(table_plans, early_dates)]
