"""`Days`: row counts for each date of the export, and the assertion that reconciles the tables with them."""

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.base_tables import ecommerce
from ga4sdk.base_tables.dimensions import COMMON_DESCRIPTIONS
from ga4sdk.builder import converters
from ga4sdk.builder.context import Context
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.model import Model
from ga4sdk.builder.settings import setting
from ga4sdk.errors import DefinitionError
from ga4sdk.models.event import Event
from ga4sdk.sql.aggregates import first, sum_amounts
from ga4sdk.sql.functions import coalesce, days_between, is_true, today, when
from ga4sdk.sql.relations import Query, Rows, select
from ga4sdk.sql.types import Expression
from ga4sdk.state.table_spec import Table, View

# Names that are stored or hashed into fingerprints.
_PASSES_FILTER_COLUMN = "is_kept"
_ROW_COUNT_COLUMN = "copies"
_METRIC_NAME_COLUMN = "what"
_METRIC_VALUE_COLUMN = "figure"
_KEEPS_DUPLICATES_LABEL = "copies"

_DESCRIPTIONS = {
    "export_type": "The highest-priority type of shard that the date was loaded from: daily, fresh or intraday.",
    "rows_read": "The number of rows in the date's shard.",
    "rows_filtered": "The number of rows that the filters removed.",
    "rows_deduplicated": "The number of rows that were removed as duplicates.",
    "events": "The number of rows that remain after filtering and deduplication.",
    "events_without_session": "The number of events that have no user_pseudo_id or no session.",
    "sessions_seen": "The number of sessions with an event on this date, including those that started earlier.",
    "purchase_event_revenue": "The revenue of the date's purchase events, before transactions are deduplicated.",
    "data_is_final": "Whether Google is no longer expected to rewrite the date's shard.",
}


class Finality(Model):
    """The base class of the views that have a `data_is_final` column.

    Attributes:
        final_by: `"age"`: a date is final if it is older than `final_after_days`. `"export_type"`: a date is final if
            it was loaded from a daily shard.
        final_after_days: The age in days after which a date is final. Google can rewrite a daily shard for 3 days.
    """

    incremental = View()
    final_by: str = setting("age", converters.one_of("age", "export_type"))
    final_after_days: int = setting(3, converters.validate_day_count)

    def _build_is_final(self, rows: Rows, events: Event) -> Expression:
        """Return `data_is_final` for `rows`. By age, a date that has only an intraday shard also becomes final."""
        if self.final_by == "export_type":
            return is_true(rows.c.export_type == "daily")
        return days_between(rows.c.date, today(events.exports[0].timezone)) > self.final_after_days


def require_all_events_model(events: object) -> Event:
    """Return `events` if it is an `Event` with no `event_name`, else raise `DefinitionError`."""
    if not isinstance(events, Event) or events.event_name is not None:
        raise DefinitionError(f"events must be the model of all events, ga4.Event(source), got {events!r}.")
    return events


class Days(Finality):
    """The view `days`: one row per property and date, counted from the export independently of the other tables.

    Args:
        events: The model of all events. Its filters and event id determine which rows are filtered or duplicates.
        sessions: A Session for the assertion `reconciles` to check in addition to `events`.
        **settings: Values of the model's settings, such as `final_after_days`.

    Raises:
        DefinitionError: `events` is not an `Event`, or it has an `event_name`.
    """

    name = "days"
    description = "One row per date of the export, with its export type, its row counts and whether it is final."

    def __init__(self, events: Event, sessions: Model | None = None, **settings: object) -> None:
        super().__init__(**settings)
        self._events, self._sessions = require_all_events_model(events), sessions

    def query(self, context: Context) -> Query:
        context.describe(COMMON_DESCRIPTIONS | _DESCRIPTIONS)
        counts = context.read(self._build_counts_table(context))
        return sa.select(counts, self._build_is_final(counts, self._events).label("data_is_final"))

    def default_assertions(self) -> list[Assertion]:
        return [Assertion("reconciles", self._select_mismatches, "Events, sessions and revenue match the export.")]

    def _build_counts_table(self, context: Context) -> Table:
        projection = ProjectionBuilder(self._events, context._create_private_context("counts"))
        event = projection.event
        columns = {
            "date": event.date,
            "property_id": event.property_id,
            "export_type": event.export_type,
            "event_id": projection.event_id,
            "session_id": projection.session_id,
            "revenue": ecommerce.REVENUE_FIELDS[0].build_expression(event),
            _PASSES_FILTER_COLUMN: sa.true() if projection.filter_condition is None else projection.filter_condition,
        }
        keeps_duplicates = "deduplication" in self._events.skip
        projection.context.depends_on(_KEEPS_DUPLICATES_LABEL, keeps_duplicates)
        return projection.build_table(
            columns, version=1, is_unfiltered=True, query=lambda rows: _count_rows_by_date(rows, keeps_duplicates)
        )

    def _select_mismatches(self, days: Rows, context: Context) -> Query:
        comparisons = _compare_events(days, context.read(self._events))
        if self._sessions:
            comparisons.append(_compare_session_events(days, context.read(self._sessions)))
        comparison = sa.union_all(*comparisons).subquery().c
        return sa.select(*comparison).where(comparison.exported != comparison.published)


def _count_rows_by_date(rows: Rows, keeps_duplicates: bool) -> Query:
    event = _group_by_event_id(rows, keeps_duplicates).c
    row_count, passes_filter = event[_ROW_COUNT_COLUMN], event[_PASSES_FILTER_COLUMN]
    retained_count = row_count if keeps_duplicates else 1

    def sum_where(condition: Expression, count: object) -> Expression:
        return sa.func.sum(when(condition, count, 0))

    columns = {
        "date": event.date,
        "property_id": event.property_id,
        "export_type": sa.func.min(event.export_type),  # Alphabetical order equals priority: daily, fresh, intraday.
        "rows_read": sa.func.sum(row_count),
        "rows_filtered": sum_where(~passes_filter, row_count),
        "rows_deduplicated": sum_where(passes_filter, row_count - retained_count),
        "events": sum_where(passes_filter, retained_count),
        "events_without_session": sum_where(sa.and_(passes_filter, event.session_id.is_(None)), retained_count),
        "sessions_seen": sa.func.count(when(passes_filter, event.session_id).distinct()),
        "purchase_event_revenue": coalesce(sum_amounts(when(passes_filter, event.revenue)), 0.0),
    }
    return select(columns).group_by(event.date, event.property_id)


def _group_by_event_id(rows: Rows, keeps_duplicates: bool) -> Rows:
    row = rows.c
    key = {name: row[name] for name in ("date", "property_id", "event_id", _PASSES_FILTER_COLUMN)}
    aggregates = {
        _ROW_COUNT_COLUMN: sa.func.count(),
        "export_type": sa.func.min(row.export_type),
        "session_id": sa.func.min(row.session_id),
        "revenue": sum_amounts(row.revenue) if keeps_duplicates else first(row.revenue, [row.revenue]),
    }
    return select(key | aggregates).group_by(*key.values()).subquery()


def _compare_events(days: Rows, events: Rows) -> list[Query]:
    """Return one comparison by date for each metric whose column `events` has."""
    metrics: dict[str, tuple[Expression, Expression]] = {"events": (days.c.events, sa.func.count())}
    if "session_id" in events.c:
        metrics["sessions"] = days.c.sessions_seen, sa.func.count(events.c.session_id.distinct())
    if "revenue" in events.c:
        metrics["revenue"] = days.c.purchase_event_revenue, sum_amounts(events.c.revenue)
    return [_compare_by_date(days, events, metric_name, *values) for metric_name, values in metrics.items()]


def _compare_by_date(days: Rows, events: Rows, metric_name: str, exported: Expression, published: Expression) -> Query:
    """Compare the sum of `exported` over `days` with the aggregate `published` over `events`, for each date."""
    value = _METRIC_VALUE_COLUMN
    expected = select({"date": days.c.date, value: sum_amounts(exported)}).group_by(days.c.date).subquery()
    actual = select({"date": events.c.date, value: published}).group_by(events.c.date).subquery()
    joined = expected.join(actual, expected.c.date == actual.c.date, full=True)
    date = coalesce(expected.c.date, actual.c.date)
    return _select_comparison(date, metric_name, expected.c[value], actual.c[value]).select_from(joined)


def _compare_session_events(days: Rows, sessions: Rows) -> Query:
    """Compare the number of events in sessions over all dates, because a session can span several."""
    exported = sa.func.sum(days.c.events - days.c.events_without_session)
    published = sa.select(sa.func.sum(sessions.c.events)).scalar_subquery()
    return _select_comparison(sa.func.max(days.c.date), "events in all sessions", exported, published)


def _select_comparison(
    date: Expression, metric_name: str, exported: Expression, published: Expression
) -> sa.Select[tuple[object, ...]]:
    return select(
        {
            "date": date,
            _METRIC_NAME_COLUMN: metric_name,
            "exported": coalesce(sa.cast(exported, sa.Double), 0.0),
            "published": coalesce(sa.cast(published, sa.Double), 0.0),
        }
    )
