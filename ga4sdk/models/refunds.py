"""Matches refund events to purchases, and computes each purchase's refunded amount and net revenue."""

from collections.abc import Sequence

import sqlalchemy as sa

from ga4sdk.base_tables.ecommerce import REFUND_EVENT, REFUND_FIELDS, USD_SUFFIXES, build_item_key, stated, worth
from ga4sdk.base_tables.orders import build_event_order, build_transaction_key, deduplicate_purchases
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.sql.aggregates import any_true, as_decimal, as_float
from ga4sdk.sql.amounts import currencies_differ
from ga4sdk.sql.functions import coalesce, field, struct, typed_null, when
from ga4sdk.sql.lists import array_length, empty_if_null, find_element
from ga4sdk.sql.relations import Query, Rows, explode, extend, select
from ga4sdk.sql.types import TEXT, Expression

# Column names that are stored or hashed into fingerprints.
UNIT_PRICES_COLUMN = "unit__prices"
_MATCH_KEY_COLUMNS = ("match__by_user", "match__user")
_REFUNDED_ITEMS_COLUMN = "returned"
_PURCHASED_ITEMS_COLUMN = "bought"

_AMOUNT_COLUMNS = tuple(f"refund_value{suffix}" for suffix in USD_SUFFIXES)


def build_unit_prices(event: EventRow) -> Expression:
    """Return an array with each item's key, variant, quantity and unit prices.

    `is_unpriced` marks an item for which neither it nor its event has an amount. Such an item of a refund is valued at
    its purchase price.
    """

    def build_record(item: ItemRow) -> Expression:
        quantity = coalesce(item.column("quantity"), 1)
        prices = {
            f"price{suffix}": coalesce(
                item.column(f"price{export_suffix}"), item.column(f"item_revenue{export_suffix}") / quantity
            )
            for suffix, export_suffix in USD_SUFFIXES.items()
        }
        item_amounts = [item.column(name) for name in ("price", "price_in_usd", "item_refund", "item_refund_in_usd")]
        event_amounts = [refund_field.build_expression(event) for refund_field in REFUND_FIELDS]
        return struct(
            key=build_item_key(item),
            variant=coalesce(stated(item.column("item_variant")), ""),
            quantity=quantity,
            is_unpriced=coalesce(*item_amounts, *event_amounts).is_(None),
            **prices,
        )

    return empty_if_null(event.items(build_record))


def select_purchases_with_refunds(events: Rows, skip: Sequence[str]) -> Query:
    """Return one row per transaction, with `refund_value` and `net_revenue` in its currency and in US dollars."""
    purchases = deduplicate_purchases(sa.select(events).where(~_is_refund(events)).subquery(), skip)
    refund_totals = _sum_refunds_by_purchase(sa.select(events).where(_is_refund(events)).subquery(), purchases)
    purchase, refund = purchases.c, refund_totals.c
    has_mixed_currencies = sa.or_(
        currencies_differ(refund.first_currency, refund.last_currency),
        currencies_differ(refund.first_currency, purchase.currency),
    )
    columns: dict[str, Expression] = {name: column for name, column in purchase.items() if name != UNIT_PRICES_COLUMN}
    for suffix in USD_SUFFIXES:
        revenue = as_decimal(purchase[f"revenue{suffix}"])
        partial_amount = coalesce(refund[f"refund_value{suffix}"], 0)
        if suffix != "_usd":
            partial_amount = when(~has_mixed_currencies, partial_amount)
        amount = sa.case((refund.is_full, revenue), else_=partial_amount)
        columns[f"refund_value{suffix}"] = as_float(amount)
        columns[f"net_revenue{suffix}"] = as_float(revenue - amount)
    is_same_purchase = sa.and_(purchase.event_id == refund.event_id, purchase.date == refund.date)
    return select(columns).select_from(purchases.outerjoin(refund_totals, is_same_purchase))


def select_unmatched_refunds(events: Rows) -> Query:
    """Return the refunds whose transaction id matches no purchase."""
    refunds = sa.select(events).where(_is_refund(events)).subquery()
    purchases = (
        sa.select(events.c.property_id, events.c.transaction_id).where(~_is_refund(events)).distinct().subquery()
    )
    return (
        sa.select(*(refunds.c[name] for name in ("date", "transaction_id", "user_pseudo_id", "refund_value")))
        .outerjoin(purchases, _is_same_transaction(refunds, purchases))
        .where(purchases.c.transaction_id.is_(None))
    )


def _is_refund(events: Rows) -> Expression:
    return events.c.event_name == REFUND_EVENT


def _is_same_transaction(left: Rows, right: Rows) -> Expression:
    is_same_property = coalesce(left.c.property_id, "") == coalesce(right.c.property_id, "")
    return sa.and_(is_same_property, left.c.transaction_id == right.c.transaction_id)


def _sum_refunds_by_purchase(refunds: Rows, purchases: Rows) -> Rows:
    """Return the refund totals of each purchase, keyed by the purchase's `date` and `event_id`."""
    matches = _match_refunds(refunds, purchases)
    explicit_amounts = sa.select(
        *(matches.c[name] for name in ("date", "event_id", "is_full", "currency", *_AMOUNT_COLUMNS))
    )
    refund = sa.union_all(explicit_amounts, _select_unpriced_item_amounts(matches)).subquery().c
    columns = {
        "date": refund.date,
        "event_id": refund.event_id,
        "is_full": any_true(refund.is_full),
        "first_currency": sa.func.min(refund.currency),
        "last_currency": sa.func.max(refund.currency),
        **{name: sa.func.sum(refund[name]) for name in _AMOUNT_COLUMNS},
    }
    return select(columns).group_by(refund.date, refund.event_id).subquery()


def _match_refunds(refunds: Rows, purchases: Rows) -> Rows:
    """Match each refund to a purchase with its transaction id: that of the same user if any, else the earliest."""
    refunds, purchases = _add_match_keys(refunds), _select_earliest_purchases(_add_match_keys(purchases))
    refund, purchase = refunds.c, purchases.c
    is_same_user = coalesce(refund.user_pseudo_id, "") == coalesce(purchase.user_pseudo_id, "")
    columns = {
        "date": purchase.date,
        "event_id": purchase.event_id,
        "rank": sa.func.row_number().over(
            partition_by=[refund.date, refund.event_id], order_by=[is_same_user.desc(), *build_event_order(purchase)]
        ),
        # GA4 defines a refund with no amount and no items as a full refund.
        "is_full": sa.and_(
            refund.refund_value.is_(None),
            refund.refund_value_usd.is_(None),
            array_length(refund[UNIT_PRICES_COLUMN]) == 0,
        ),
        "currency": refund.currency,
        _REFUNDED_ITEMS_COLUMN: refund[UNIT_PRICES_COLUMN],
        _PURCHASED_ITEMS_COLUMN: purchase[UNIT_PRICES_COLUMN],
        **{name: as_decimal(refund[name]) for name in _AMOUNT_COLUMNS},
    }
    is_candidate = sa.and_(
        _is_same_transaction(refunds, purchases), *(refund[name] == purchase[name] for name in _MATCH_KEY_COLUMNS)
    )
    ranked = select(columns).join_from(refunds, purchases, is_candidate).subquery()
    return sa.select(ranked).where(ranked.c.rank == 1).subquery()


def _add_match_keys(events: Rows) -> Rows:
    """Return each event that has a transaction id twice: once keyed by its user, and once keyed by no user."""
    scopes = sa.union_all(*(select({"by_user": by_user}) for by_user in (True, False))).subquery()
    user = when(scopes.c.by_user, coalesce(events.c.user_pseudo_id, ""), "")
    match_keys = dict(zip(_MATCH_KEY_COLUMNS, (scopes.c.by_user, user), strict=True))
    query = select(dict(events.c.items()) | match_keys).join_from(events, scopes, sa.true())
    return query.where(events.c.transaction_id.is_not(None)).subquery()


def _select_earliest_purchases(purchases: Rows) -> Rows:
    """Keep one purchase per match key, so that a refund joins two purchases however many share its transaction id."""
    purchase = purchases.c
    rank = sa.func.row_number().over(
        partition_by=[*build_transaction_key(purchase), *(purchase[name] for name in _MATCH_KEY_COLUMNS)],
        order_by=build_event_order(purchase),
    )
    ranked = extend(purchases, {"match__rank": rank})
    return sa.select(ranked).where(ranked.c.match__rank == 1).subquery()


def _select_unpriced_item_amounts(matches: Rows) -> Query:
    """Return one row per refunded item that has no amount, valued at its purchase price."""
    names = ("date", "event_id", _PURCHASED_ITEMS_COLUMN, _REFUNDED_ITEMS_COLUMN)
    row = explode(sa.select(*(matches.c[name] for name in names)), _REFUNDED_ITEMS_COLUMN, "item").c
    columns = {"date": row.date, "event_id": row.event_id, "is_full": False, "currency": typed_null(TEXT)}
    for suffix in USD_SUFFIXES:
        price = _find_purchase_price(row[_PURCHASED_ITEMS_COLUMN], row.item, f"price{suffix}")
        columns[f"refund_value{suffix}"] = as_decimal(worth(price, field(row.item, "quantity")))
    return select(columns).where(field(row.item, "is_unpriced"))


def _find_purchase_price(purchased_items: Expression, refunded_item: Expression, price_field: str) -> Expression:
    """Return `price_field` of the purchased item with the same product and variant, else with the same product."""

    def find_price_by(*field_names: str) -> Expression:
        def is_match(purchased_item: Expression) -> Expression:
            return sa.and_(*(field(purchased_item, name) == field(refunded_item, name) for name in field_names))

        return find_element(purchased_items, is_match, lambda purchased_item: field(purchased_item, price_field))

    return coalesce(find_price_by("key", "variant"), find_price_by("key"))
