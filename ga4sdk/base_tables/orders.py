"""Purchase deduplication: events with the same user and transaction id count once, at the earliest, over all dates."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.base_tables import ecommerce
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.context import Context
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.model import Model
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.sql.functions import when
from ga4sdk.sql.relations import Columns, Query, Rows
from ga4sdk.sql.types import Expression
from ga4sdk.state.table_spec import ByKey, Table

_VERSION = 1


def build_identity_columns(projection: ProjectionBuilder) -> dict[str, Expression]:
    """Return the columns that identify an event, its session and its user, and that order it among other events."""
    event = projection.event
    return {
        "date": event.date,
        "property_id": event.property_id,
        "event_id": projection.event_id,
        "event_timestamp": event.timestamp,
        "session_id": projection.session_id,
        "ga_session_id": event.ga_session_id,
        **{name: event.column(name) for name in ("user_pseudo_id", *EVENT_ORDER_COLUMNS[1:])},
    }


def build_purchase_columns(projection: ProjectionBuilder) -> dict[str, Expression]:
    """Return the leading columns of a purchase events table.

    Sessions and transactions share them, so that deduplication keeps the same one of two duplicate events in both.
    """
    fields = (ecommerce.TRANSACTION_ID_FIELD, ecommerce.CURRENCY_FIELD, *ecommerce.REVENUE_FIELDS)
    columns = build_identity_columns(projection)
    return columns | {field.name: field.build_expression(projection.event) for field in fields}


def build_purchases_table(
    builder: Builder, context: Context, transform: Callable[[Rows], Query], *, include_event_name: bool = False
) -> Table:
    """Define a private table that stores `transform` applied to `builder`'s deduplicated purchase events."""
    projection = ProjectionBuilder(builder, context._create_private_context("purchase_events"))
    columns = build_purchase_columns(projection)
    if include_event_name:
        columns["event_name"] = projection.event.name
    events = projection.build_table(columns, version=_VERSION, event_names=ecommerce.PURCHASE_EVENTS)

    def select_purchases(context: Context) -> Query:
        context.depends_on("transaction_deduplication", "transaction_deduplication" in builder.skip)
        return transform(deduplicate_purchases(context.read(events), builder.skip))

    model = Model(query=select_purchases, incremental=ByKey(build_transaction_key), version=_VERSION)
    return context.private("purchases", model)


def build_event_order(events: Columns) -> list[Expression]:
    """Return sort keys that put events in a total order."""
    return [*(events[name] for name in EVENT_ORDER_COLUMNS), events.event_id, events.date]


def build_transaction_key(events: Any) -> tuple[Expression, ...]:
    """Return the key that the events of one transaction share. An event with no transaction id has its own key."""
    return events.property_id, events.transaction_id, when(events.transaction_id.is_(None), events.event_id)


def deduplicate_purchases(purchases: Rows, skip: Sequence[str]) -> Rows:
    """Keep the earliest purchase of each user and transaction id, unless `skip` has `transaction_deduplication`."""
    if "transaction_deduplication" in skip:
        return purchases
    purchase = purchases.c
    rank = sa.func.row_number().over(
        partition_by=[*build_transaction_key(purchase), purchase.user_pseudo_id], order_by=build_event_order(purchase)
    )
    ranked = sa.select(purchases, rank.label("_rank")).subquery()
    is_retained = sa.or_(ranked.c._rank == 1, ranked.c.transaction_id.is_(None))
    return sa.select(*(ranked.c[column.name] for column in purchase)).where(is_retained).subquery()
