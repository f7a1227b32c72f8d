"""`Transaction`: one row per purchase, with its refunds, its user's running totals and its session's attribution.

The private tables form a chain: purchase and refund events, purchases with their refunds, and running totals.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.base_tables import dimensions, ecommerce, session_columns
from ga4sdk.base_tables.orders import build_event_order, build_purchase_columns, build_transaction_key
from ga4sdk.builder import converters
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.context import Context
from ga4sdk.builder.event_projection import ProjectionBuilder, find_session_builder
from ga4sdk.builder.fields import Field, create_reserved_fields, filter_event_fields, filter_item_fields, merge_fields
from ga4sdk.builder.model import Model
from ga4sdk.builder.settings import setting
from ga4sdk.errors import UnknownNameError, suggest_name
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.export.urls import SCRUBBING_REVISION, scrub_parameters
from ga4sdk.models import refunds
from ga4sdk.models.health_assertions import create_event_assertions
from ga4sdk.models.session import Session
from ga4sdk.sql import lists
from ga4sdk.sql.aggregates import as_decimal, as_float
from ga4sdk.sql.amounts import currencies_differ
from ga4sdk.sql.functions import coalesce, micros, try_cast, when
from ga4sdk.sql.hashing import hash_id
from ga4sdk.sql.relations import Query, Rows, select
from ga4sdk.sql.types import DECIMAL, INTEGER, Expression
from ga4sdk.state.table_spec import ByKey, Table

_VERSION = 1
_LEADING_COLUMNS = ("date", "property_id", "transaction_id", "event_id", "event_name", "event_timestamp", "session_id")
_INTERMEDIATE_COLUMNS = ("ga_session_id", *EVENT_ORDER_COLUMNS[1:])
_ATTRIBUTION_COLUMNS = (*session_columns.TOUCH_COLUMNS, *session_columns.LAST_NON_DIRECT_COLUMNS, "landing_page")

_DESCRIPTIONS = {
    **dimensions.COMMON_DESCRIPTIONS,
    **{
        field.name: field.description
        for field in (ecommerce.TRANSACTION_ID_FIELD, ecommerce.CURRENCY_FIELD, *ecommerce.REVENUE_FIELDS)
    },
    "items": "The purchase's items, in order.",
    "refund_value": "The sum of the purchase's refunds on any date. NULL if they are in another currency.",
    "refund_value_usd": "The sum of the purchase's refunds, in US dollars.",
}
_DERIVED_DESCRIPTIONS = {
    "items": _DESCRIPTIONS["items"],
    "net_revenue": "revenue minus refund_value.",
    "net_revenue_usd": "revenue_usd minus refund_value_usd.",
    "user_purchase_number": "The purchase's sequence number for its user, starting at 1.",
    "user_revenue_to_date": "The user's cumulative revenue, including this purchase. NULL if the currencies differ.",
    "user_revenue_usd_to_date": "The user's cumulative revenue, including this purchase, in US dollars.",
}


def _sum_item_amounts(event: EventRow, amount_name: str, export_suffix: str) -> Expression:
    """Return the sum over the event's items of `amount_name`, which defaults to price times quantity."""

    def build_amount(item: ItemRow) -> Expression:
        default_amount = ecommerce.worth(item.column(f"price{export_suffix}"), item.column("quantity"))
        return coalesce(item.column(amount_name + export_suffix), default_amount)

    return ecommerce.sum_item_amounts(event, build_amount)


def _create_refund_field(event_field: Field, export_suffix: str) -> Field:
    """Return `event_field` with the sum of a refund's items as its fallback."""

    def build_value(event: EventRow) -> Expression:
        item_total = when(event.name == ecommerce.REFUND_EVENT, _sum_item_amounts(event, "item_refund", export_suffix))
        return coalesce(event_field.build_expression(event), item_total)

    return Field(event_field.name, event_field.origin, build_value)


def _sum_item_quantities(event: EventRow) -> Expression:
    quantities = event.items(lambda item: coalesce(item.column("quantity"), 1))
    total = lists.aggregate_elements(quantities, "sum", lambda quantity: sa.cast(quantity, DECIMAL))
    return coalesce(try_cast(total, INTEGER), 0)


def _count_distinct_items(event: EventRow) -> Expression:
    return lists.count_distinct(event.items(lambda item: coalesce(ecommerce.build_item_key(item), "")))


_BUILT_IN_FIELDS = [
    dimensions.create_common_field("event_name"),
    dimensions.create_common_field("user_id"),
    *map(_create_refund_field, ecommerce.REFUND_FIELDS, ecommerce.USD_SUFFIXES.values(), strict=True),
    *ecommerce.TAX_FIELDS,
    *ecommerce.SHIPPING_FIELDS,
    Field("coupon", "event_params.coupon", lambda event: event.param("coupon"), "The order's coupon code."),
    Field("item_quantity", "items", _sum_item_quantities, "The sum of the items' quantities. NULL counts as 1."),
    Field("unique_items", "items", _count_distinct_items, "The number of distinct items."),
    Field(
        "item_revenue",
        "items",
        lambda event: _sum_item_amounts(event, "item_revenue", ""),
        "The sum of the items' revenue.",
    ),
    Field(
        "item_revenue_usd",
        "items",
        lambda event: _sum_item_amounts(event, "item_revenue", "_in_usd"),
        "The sum of the items' revenue, in US dollars.",
    ),
]


class Transaction(Builder, Model):
    """The table `transactions`: one row per deduplicated purchase, with its refunds and its session's attribution.

    The attribution columns come from the project's `Session` or, if it has none, from a private default Session.

    Attributes:
        totals_by: The column that identifies a user in the running totals: `user_pseudo_id`, `user_id` or an added
            column. None omits the running totals.
    """

    name = "transactions"
    description = "One row per purchase. Events with the same user and transaction id count once, at the earliest."
    version = _VERSION

    totals_by: str | None = setting("user_pseudo_id", converters.optional(converters.validate_string))

    def default_assertions(self) -> list[Assertion]:
        return [
            *create_event_assertions(self),
            Assertion("refunds_matched", self._select_unmatched_refunds, "Every refund matches a purchase."),
        ]

    def query(self, context: Context) -> Query:
        context.describe(_DESCRIPTIONS | _DERIVED_DESCRIPTIONS)
        if self.scrub_query_parameters:
            context.add_revision(SCRUBBING_REVISION)
        purchases = context.read(self._build_purchases_table(context))
        sessions = context.read(self._resolve_sessions(context), key="session_id")
        names = [name for name in (*_LEADING_COLUMNS, *purchases.c.keys()) if name not in _INTERMEDIATE_COLUMNS]
        columns: dict[str, Expression] = {name: purchases.c[name] for name in names}
        # Scrub again, because the project's Session may scrub fewer parameters than this model.
        columns |= {
            name: scrub_parameters(sessions.c[name], self.scrub_query_parameters)
            for name in _ATTRIBUTION_COLUMNS
            if name in sessions.c
        }
        joined = purchases.outerjoin(sessions, purchases.c.session_id == sessions.c.session_id)
        return select(columns).select_from(joined)

    def _build_table(self, context: Context) -> Table:
        context.incremental = ByKey(_build_session_key, near=self._get_near_column(context), reach=1)
        return super()._build_table(context)

    def _get_near_column(self, context: Context) -> str | None:
        """Return `ByKey`'s `near` column, or None if the project's Session drops `ga_session_id`."""
        sessions = self._find_project_session(context)
        if sessions is not None and "ga_session_id" not in context.registry.get_table(sessions).schema.columns:
            return None
        return ProjectionBuilder(self, context._create_private_context("events")).near_column

    def _build_events_table(self, context: Context) -> Table:
        projection = ProjectionBuilder(self, context._create_private_context("events"))
        columns = build_purchase_columns(projection)
        # ByKey locates rows by `ga_session_id`, a Unix time, so an event with no session stores its own time there.
        unix_seconds = micros(columns["event_timestamp"]) // 1_000_000
        columns["ga_session_id"] = when(columns["session_id"].is_(None), unix_seconds, columns["ga_session_id"])
        columns[refunds.UNIT_PRICES_COLUMN] = refunds.build_unit_prices(projection.event)

        event_fields = self._get_event_fields(reserved_names=[*columns, *_DERIVED_DESCRIPTIONS, *_ATTRIBUTION_COLUMNS])
        item_fields = merge_fields(
            self.name,
            [*ecommerce.ITEM_FIELDS, *ecommerce.ITEM_REVENUE_FIELDS],
            filter_item_fields(self._get_additions("fields")),
        )
        columns |= {field.name: projection.build_column(field) for field in event_fields}
        columns["items"] = projection.build_items(item_fields)
        projection.context.describe({field.name: field.description for field in event_fields} | _DESCRIPTIONS)
        event_names = (*ecommerce.PURCHASE_EVENTS, ecommerce.REFUND_EVENT)
        return projection.build_table(columns, version=_VERSION, event_names=event_names)

    def _get_event_fields(self, reserved_names: Sequence[str]) -> list[Field]:
        """Return the built-in and added event-level fields. Raise if an added one has one of `reserved_names`."""
        built_in = [*create_reserved_fields(reserved_names, "transaction"), *_BUILT_IN_FIELDS]
        fields = merge_fields(self.name, built_in, filter_event_fields(self._get_additions("fields")))
        return [field for field in fields if field.name not in reserved_names]

    def _build_purchases_table(self, context: Context) -> Table:
        events = self._build_events_table(context)

        def select_purchases(context: Context) -> Query:
            context.depends_on("transaction_deduplication", "transaction_deduplication" in self.skip)
            return refunds.select_purchases_with_refunds(context.read(events), self.skip)

        model = Model(query=select_purchases, incremental=ByKey(build_transaction_key), version=_VERSION)
        purchases = context.private("refunded", model)
        return _build_running_totals_table(purchases, self.totals_by, context) if self.totals_by else purchases

    def _find_project_session(self, context: Context) -> Session | None:
        """Return the project's Session if it reads the same exports as this model."""
        sessions = find_session_builder(context.registry, self)
        return sessions if isinstance(sessions, Session) and sessions.exports == self.exports else None

    def _resolve_sessions(self, context: Context) -> Session | Table:
        """Return the project's Session, else the table of a private default Session with the project's session id."""
        project_session = self._find_project_session(context)
        context.depends_on("source of attribution", project_session and project_session.name)
        if project_session:
            return project_session
        private_session = Session().share_events_with(self)
        if other_export_session := find_session_builder(context.registry, self):
            private_session.get_unique_id = other_export_session.get_unique_id  # type: ignore[method-assign]
        return context.private("sessions", private_session)

    def _select_unmatched_refunds(self, rows: Rows, context: Context) -> Query:
        return refunds.select_unmatched_refunds(context.read(self._build_events_table(context)))


def _build_session_key(purchases: Any) -> Expression:
    """Return `session_id`. A purchase with no session has its own key."""
    return coalesce(purchases.session_id, sa.cast(hash_id(purchases.event_id), purchases.session_id.type))


def _build_user_key(purchases: Any, user_column: str) -> tuple[Expression, ...]:
    """Return the key that a user's purchases share. A purchase whose `user_column` is NULL has its own key."""
    user = purchases[user_column]
    return purchases.property_id, user, when(user.is_(None), purchases.event_id)


def _build_running_totals_table(purchases: Table, user_column: str, context: Context) -> Table:
    if user_column not in purchases.schema.columns:
        raise UnknownNameError(
            f"Transaction.totals_by must be a column of the table, got {user_column!r}."
            f" {suggest_name(user_column, purchases.schema.columns)}"
        )

    def select_totals(context: Context) -> Query:
        context.depends_on("totals_by", user_column)
        return _select_running_totals(context.read(purchases), user_column)

    incremental = ByKey(lambda columns: _build_user_key(columns, user_column))
    return context.private("running_totals", Model(query=select_totals, incremental=incremental, version=_VERSION))


def _select_running_totals(purchases: Rows, user_column: str) -> Query:
    purchase = purchases.c

    def accumulate(aggregate: sa.FunctionElement[Any]) -> Expression:
        user_key = list(_build_user_key(purchase, user_column))
        return aggregate.over(partition_by=user_key, order_by=build_event_order(purchase), rows=(None, 0))

    has_mixed_currencies = currencies_differ(
        accumulate(sa.func.min(purchase.currency)), accumulate(sa.func.max(purchase.currency))
    )
    revenue = as_float(accumulate(sa.func.sum(as_decimal(purchase.revenue))))
    totals = {
        "user_purchase_number": accumulate(sa.func.count()),
        "user_revenue_to_date": when(~has_mixed_currencies, revenue),
        "user_revenue_usd_to_date": as_float(accumulate(sa.func.sum(as_decimal(purchase.revenue_usd)))),
    }
    has_user = purchase[user_column].is_not(None)
    return select(dict(purchase.items()) | {name: when(has_user, total) for name, total in totals.items()})
