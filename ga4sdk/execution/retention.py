"""Applies `partition_expiration_days`: a date that the warehouse would delete immediately is not read or reported."""

import datetime as dt
from collections.abc import Iterable, Sequence

from ga4sdk.state.ledger import EntryKind
from ga4sdk.state.table_spec import ByKey, ByWindow, FromExport, Table
from ga4sdk.state.warehouse_state import WarehouseState


class RetentionPolicy:
    """The first retained date of each of `tables`, which must be in dependency order."""

    def __init__(self, tables: Sequence[Table], state: WarehouseState) -> None:
        self._state = state
        self._first_dates: dict[str, dt.date] = {}
        for table in reversed(tables):
            if not table.is_private:
                expiration_days = table.schema.partition_expiration_days
                self._first_dates[table.name] = get_first_retained_date(state.capabilities.today, expiration_days)
            self._propagate_to_private_inputs(table)

    def get_first_date(self, table: Table) -> dt.date:
        """Return the first date that `table` retains or, if it is private, that the tables which read it need."""
        return self._first_dates.get(table.name, dt.date.min)

    def filter_retained_dates(self, table: Table, dates: Iterable[dt.date]) -> set[dt.date]:
        return {date for date in dates if date >= self.get_first_date(table)}

    def find_dates_with_expired_inputs(self, table: Table) -> set[dt.date]:
        """Return the published dates of `table` that cannot be rebuilt, because they have expired in an ancestor."""
        public_ancestors = (source for source in table.ancestors.values() if not source.is_private)
        first_date = max(map(self.get_first_date, public_ancestors), default=dt.date.min)
        return {date for date in self._state.ledger.get_dates(table.name) if date and date < first_date}

    def invalidate_expired_partitions(self, table: Table) -> None:
        """If the retention period of `table` was extended, invalidate the partitions that the old period deleted."""
        stored_table, ledger = self._state.stored_tables.get(table.name), self._state.ledger
        old_expiration_days = stored_table.partition_expiration_days if stored_table else None
        old_first_date = get_first_retained_date(self._state.capabilities.today, old_expiration_days)
        if table.is_private or old_first_date <= self.get_first_date(table):
            return
        if isinstance(table.strategy, FromExport):
            for property_id, date in list(ledger.get_partitions(table.name)):
                if date and date < old_first_date:
                    ledger.remove_entry(table.name, EntryKind.PARTITION, (property_id, date))
        elif ledger.get_entry(table.name, EntryKind.WATERMARK):
            ledger.remove_entry(table.name, EntryKind.WATERMARK)

    def _propagate_to_private_inputs(self, table: Table) -> None:
        """Extend the retention of each private input to the first date that `table` reads from it."""
        reach = table.strategy.reach if isinstance(table.strategy, ByKey) else 0
        has_date_window = isinstance(table.strategy, ByWindow | ByKey) and table.schema.is_partitioned
        for table_input in table.inputs:
            source = table_input.source
            if isinstance(source, Table) and source.is_private:
                first_date = dt.date.min
                if has_date_window:
                    first_date = _subtract_days(self.get_first_date(table), table_input.back + reach)
                self._first_dates[source.name] = min(self._first_dates.get(source.name, first_date), first_date)


def get_first_retained_date(today: dt.date | None, expiration_days: int | None) -> dt.date:
    """Return the oldest unexpired date, or `date.min` if partitions do not expire."""
    return _subtract_days(today, expiration_days) if today and expiration_days else dt.date.min


def _subtract_days(date: dt.date, day_count: int) -> dt.date:
    return dt.date.fromordinal(max(date.toordinal() - day_count, 1))
