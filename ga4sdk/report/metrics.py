"""Reads the report's metrics with aggregate queries, so that no individual row leaves the warehouse.

Each query omits the metrics whose columns its table lacks.
"""

import datetime as dt
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.builder.context import CompilableModel, ModelRegistry
from ga4sdk.builder.publishing import Publishable
from ga4sdk.engines.interface import Engine, Warehouse
from ga4sdk.execution.published_tables import (
    Outcome,
    build_published_query,
    parse_date_range,
    run_assertions,
    validate_published,
)
from ga4sdk.export import urls
from ga4sdk.export.dates import DateLike
from ga4sdk.models.days import Days
from ga4sdk.models.event import Event
from ga4sdk.models.marts.attribution import Attribution
from ga4sdk.models.session import Session
from ga4sdk.models.transaction import Transaction
from ga4sdk.sql.aggregates import count_where, sum_amounts
from ga4sdk.sql.functions import coalesce, when
from ga4sdk.sql.relations import Query, Rows, create_placeholder, select
from ga4sdk.sql.types import TEXT, Expression
from ga4sdk.state.table_spec import Table, sort_topologically

HEALTH_COUNTS = ("rows_read", "rows_filtered", "rows_deduplicated", "events", "events_without_session")


def list_attribution_models(rows: Rows) -> list[str]:
    return [column.name.removeprefix("credit_") for column in rows.c if column.name.startswith("credit_")]


def select_currencies(rows: Rows, local: str, usd: str) -> Query:
    """Select each currency that has revenue. A missing currency counts once for each property."""
    c = rows.c
    has_only_usd = sa.and_(c[local].is_(None), c[usd] != 0) if usd in c else sa.false()
    unstated_in = when(c.currency.is_(None), c.property_id) if "property_id" in c else sa.cast(None, TEXT)
    key = {"currency": c.currency, "unstated_in": unstated_in, "has_only_usd": coalesce(has_only_usd, False)}
    return select(key).where(sa.or_(c[local] != 0, has_only_usd)).distinct()


def select_unconverted_count(rows: Rows, local: str, usd: str) -> Query:
    """Count the rows that have revenue, but none in US dollars."""
    return select({"rows": count_where(sa.and_(rows.c[local] != 0, coalesce(rows.c[usd], 0.0) == 0))})


def select_session_totals(sessions: Rows, revenue: str | None) -> Query:
    c = sessions.c
    users = {"users": sa.func.count(c.user_pseudo_id.distinct())} if "user_pseudo_id" in c else {}
    return select(_build_session_metrics(sessions, revenue) | users).select_from(sessions)


def select_sessions_by(sessions: Rows, column: str, revenue: str | None) -> Query:
    return _select_grouped({column: sessions.c[column]}, _build_session_metrics(sessions, revenue))


def select_landing_pages(sessions: Rows, revenue: str | None, max_count: int) -> Query:
    """Group sessions by host and path (or screen). Query strings split a page and can contain personal data."""
    url = sessions.c.landing_page
    page = sa.select(
        sessions, urls.extract_host(url).label("_host"), coalesce(urls.extract_path(url), url).label("_page")
    ).subquery()
    pages = (
        _select_grouped({"host": page.c._host, "page": page.c._page}, _build_session_metrics(page, revenue))
        .subquery()
        .c
    )
    order = pages.sessions.desc(), coalesce(pages.page, ""), coalesce(pages.host, "")
    return sa.select(*pages).order_by(*order).limit(max_count)


def select_daily_purchases(transactions: Rows, revenue: str | None) -> Query:
    amounts = {"revenue": _sum_or_zero(transactions.c[revenue])} if revenue else {}
    return _select_grouped({"date": transactions.c.date}, {"purchases": sa.func.count()} | amounts)


def select_credit_by_channel(credits: Rows, revenue: str | None) -> Query:
    """Sum `credit_<model>` and, if the table has `<revenue>_<model>`, that column as `revenue_<model>`."""
    c, models = credits.c, list_attribution_models(credits)
    amounts = {f"revenue_{name}": _sum_or_zero(c[f"{revenue}_{name}"]) for name in models if f"{revenue}_{name}" in c}
    key = {name: c[name] for name in ("conversion_name", "channel") if name in c}
    return _select_grouped(key, {f"credit_{name}": _sum_or_zero(c[f"credit_{name}"]) for name in models} | amounts)


def select_sessions_by_event(tables: Mapping[str, Rows]) -> Query:
    """Count the sessions with each event name in `tables`, from the table that it maps to."""

    def count_sessions(name: str, events: Rows) -> sa.Select[tuple[object, ...]]:
        query = select({"event": name, "sessions": sa.func.count(events.c.session_id.distinct())})
        return query.where(events.c.event_name == name) if "event_name" in events.c else query

    return sa.union_all(*(count_sessions(name, events) for name, events in tables.items()))


def select_daily_health(days: Rows) -> Query:
    """Sum the row counts by date. With several properties, a date has the least final export type of any."""
    c = days.c
    metrics: dict[str, Expression] = {name: sa.func.sum(c[name]) for name in HEALTH_COUNTS if name in c}
    metrics |= {"export_type": sa.func.max(c.export_type)} if "export_type" in c else {}
    metrics |= {"is_final": count_where(~c.data_is_final) == 0} if "data_is_final" in c else {}
    return _select_grouped({"date": c.date}, metrics)


def _build_session_metrics(sessions: Rows, revenue: str | None) -> dict[str, Expression]:
    c = sessions.c
    metrics: dict[str, Expression] = {"sessions": sa.func.count()}
    metrics |= {"engaged": count_where(c.is_engaged)} if "is_engaged" in c else {}
    if "purchases" in c:
        metrics |= {"purchases": coalesce(sa.func.sum(c.purchases), 0), "buying": count_where(c.purchases > 0)}
    return metrics | ({"revenue": _sum_or_zero(c[revenue])} if revenue else {})


def _sum_or_zero(column: Expression) -> Expression:
    return coalesce(sum_amounts(column), 0.0)


def _select_grouped(key: Mapping[str, Expression], metrics: Mapping[str, Expression]) -> Query:
    return select({**key, **metrics}).group_by(*key.values())


FUNNEL = ("view_item", "add_to_cart", "begin_checkout", "add_shipping_info", "add_payment_info", "purchase")
LANDING_PAGE_COUNT = 12

type Row = dict[str, Any]


@attrs.frozen
class RevenueColumn:
    """The revenue `column` that can be summed, if any, and its `currency`, which is empty if events state none.

    Attributes:
        is_converted: The column is in US dollars, because the local amounts are in several currencies.
        unconverted_count: The number of rows that have no amount in US dollars.
    """

    column: str | None = None
    currency: str = ""
    is_converted: bool = False
    unconverted_count: int = 0


@attrs.frozen
class QueryResult:
    """The rows of one query, and the names of the tables that it read."""

    rows: Sequence[Row]
    tables: tuple[str, ...]
    revenue_column: RevenueColumn = RevenueColumn()


@attrs.frozen(kw_only=True)
class Overview:
    """All metrics of the report. A field is None if no published table has its columns."""

    totals: QueryResult | None
    sessions_by_day: QueryResult | None
    purchases_by_day: QueryResult | None
    channels: QueryResult | None
    attribution: QueryResult | None
    landing_pages: QueryResult | None
    funnel: QueryResult | None
    health: QueryResult | None
    outcomes: Sequence[Outcome]
    unpublished: Sequence[str]


def list_public_tables(project: Publishable, warehouse: Warehouse | None) -> tuple[list[Table], Warehouse]:
    """Return the project's public tables, including those that they read, and their warehouse."""
    tables = project.tables()
    public_tables = [table for table in sort_topologically(tables) if not table.is_private]
    return public_tables, project._resolve_warehouse(tables, warehouse)


def read_overview(
    project: Publishable, warehouse: Warehouse | None, start: DateLike | None, end: DateLike | None
) -> Overview:
    date_range = parse_date_range(start, end)
    tables, warehouse = list_public_tables(project, warehouse)
    with warehouse.connect(write=False) as engine:
        published = _find_published_tables(engine, tables)
        model_tables = [
            (model, published[model.name]) for model in _discover_models(project) if model.name in published
        ]
        reader = _OverviewReader(engine, model_tables, date_range)
        return Overview(
            totals=reader.read_summary(Session, select_session_totals),
            sessions_by_day=reader.read_sessions_by("date"),
            purchases_by_day=reader.read_summary(Transaction, select_daily_purchases)
            or reader.read_sessions_by("date"),
            channels=reader.read_sessions_by("channel"),
            attribution=reader.read_attribution(),
            landing_pages=reader.read_summary(Session, _select_top_landing_pages, "landing_page"),
            funnel=reader.read_funnel(),
            health=reader.read_summary(Days, lambda days, _: select_daily_health(days)),
            outcomes=run_assertions(engine, list(published.values()), include_samples=False),
            unpublished=[table.name for table in tables if table.name not in published],
        )


def _find_published_tables(engine: Engine, tables: Sequence[Table]) -> dict[str, Table]:
    stored = engine.get_stored_tables([table.name for table in tables])
    published = [table for table in tables if table.name in stored and stored[table.name].is_managed]
    validate_published(engine, published or tables)
    return {table.name: table for table in published}


def _discover_models(project: Publishable) -> list[CompilableModel]:
    """Return the project's models and those that they read, which only compiling them reveals."""
    registry = ModelRegistry(project.members())
    for model in project.members():
        registry.get_table(model)
    return registry.models


def _select_top_landing_pages(sessions: Rows, revenue: str | None) -> Query:
    return select_landing_pages(sessions, revenue, LANDING_PAGE_COUNT)


def _create_input(table: Table) -> Rows:
    return create_placeholder(table.name, table.schema.columns)


@attrs.frozen
class _OverviewReader:
    engine: Engine
    tables: Sequence[tuple[CompilableModel, Table]]
    date_range: tuple[dt.date | None, dt.date | None]
    _cache: dict[str, list[tuple[Any, ...]]] = attrs.field(factory=dict)

    def read_summary(
        self, model_class: type, query: Callable[[Rows, str | None], Query], *required_columns: str
    ) -> QueryResult | None:
        for _, table in self._find_tables(model_class, *required_columns):
            revenue_column = self._choose_revenue_column(table)
            return QueryResult(
                self._fetch_rows(query(_create_input(table), revenue_column.column), table),
                (table.name,),
                revenue_column,
            )
        return None

    def read_sessions_by(self, column: str) -> QueryResult | None:
        return self.read_summary(Session, lambda rows, revenue: select_sessions_by(rows, column, revenue), column)

    def read_attribution(self) -> QueryResult | None:
        for _, table in self._find_tables(Attribution, "channel"):
            for model in list_attribution_models(_create_input(table))[:1]:
                revenue_column = self._choose_revenue_column(table, f"_{model}")
                query = select_credit_by_channel(_create_input(table), revenue_column.column)
                return QueryResult(self._fetch_rows(query, table), (table.name,), revenue_column)
        return None

    def read_funnel(self) -> QueryResult | None:
        steps = {name: table for name in FUNNEL if (table := self._find_event_table(name))}
        if len(steps) < 2:
            return None
        query = select_sessions_by_event({name: _create_input(table) for name, table in steps.items()})
        rows = sorted(self._fetch_rows(query, *steps.values()), key=lambda row: FUNNEL.index(row["event"]))
        return QueryResult(rows, tuple(dict.fromkeys(table.name for table in steps.values())))

    def _find_event_table(self, name: str) -> Table | None:
        """Return the table with the events `name`. Prefer the named table, which is much smaller than `events`."""
        named_tables = (table for model, table in self._find_tables(Event, "session_id") if model.event_name == name)
        general_tables = (
            table for model, table in self._find_tables(Event, "session_id", "event_name") if not model.event_name
        )
        return next(named_tables, None) or next(general_tables, None)

    def _find_tables(self, model_class: type, *required_columns: str) -> Iterator[tuple[Any, Table]]:
        for model, table in self.tables:
            if isinstance(model, model_class) and {"date", *required_columns} <= table.schema.columns.keys():
                yield model, table

    def _choose_revenue_column(self, table: Table, suffix: str = "") -> RevenueColumn:
        """Use local amounts if they are known to be in one currency, and otherwise US dollars."""
        rows, local, usd = _create_input(table), f"revenue{suffix}", f"revenue_usd{suffix}"
        if local in rows.c and "currency" in rows.c:
            currencies = self._fetch_rows(select_currencies(rows, local, usd), table)
            if len(currencies) < 2 and not any(row["has_only_usd"] for row in currencies):
                return RevenueColumn("revenue", "".join(row["currency"] or "" for row in currencies))
        if usd not in rows.c:
            return RevenueColumn()
        unconverted_count = (
            self._fetch_rows(select_unconverted_count(rows, local, usd), table)[0]["rows"] if local in rows.c else 0
        )
        return RevenueColumn("revenue_usd", "USD", is_converted=True, unconverted_count=unconverted_count)

    def _fetch_rows(self, query: Query, *tables: Table) -> list[Row]:
        """Run `query` once for each distinct SQL text, since BigQuery bills for every run."""
        inputs = {table.name: f"({build_published_query(self.engine, table, *self.date_range)})" for table in tables}
        text = self.engine.dialect.render(query, inputs)
        if text not in self._cache:
            self._cache[text] = self.engine.fetch_rows(text)
        return [dict(zip(query.selected_columns.keys(), row, strict=True)) for row in self._cache[text]]
