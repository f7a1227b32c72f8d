"""Ecommerce fields (transaction ids, amounts and items), normalized for the export's known defects."""

from collections.abc import Callable

import sqlalchemy as sa

from ga4sdk.builder.fields import Field
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.sql import lists
from ga4sdk.sql.aggregates import as_decimal, as_float
from ga4sdk.sql.functions import coalesce, trim, when
from ga4sdk.sql.types import Expression

type _EventExpression = Callable[[EventRow], Expression]

PURCHASE_EVENTS = ("purchase", "in_app_purchase")
"""The names of the events that count as a purchase."""
REFUND_EVENT = "refund"

USD_SUFFIXES = {"": "", "_usd": "_in_usd"}
"""Maps the suffix of each amount column (local currency, then US dollars) to the suffix of the export's field."""

# A currency unit is worth between 1/150,000 and 6 US dollars, so only an amount in micros exceeds this exchange rate.
_MAX_EXCHANGE_RATE = 150_000
_MAX_PRICE = 1e18


def worth(price: Expression, quantity: Expression) -> Expression:
    """Return `price` times `quantity`.

    Args:
        price: The unit price.
        quantity: The number of units. NULL counts as 1.

    Returns:
        The product, or NULL if `price` is so large that the product could overflow on BigQuery.
    """
    return when(sa.func.abs(price) < _MAX_PRICE, price) * coalesce(quantity, 1)


def stated(text: Expression) -> Expression:
    """Return `text`, or NULL if it is blank or GA4's placeholder `(not set)`.

    Args:
        text: A string expression.
    """
    return when(trim(text).not_in(["", "(not set)"]), text)


def transaction_id(event: EventRow) -> Expression:
    """Return `ecommerce.transaction_id`, else the `transaction_id` parameter. Blank and `(not set)` count as NULL.

    Args:
        event: The event that a hook receives.
    """
    return coalesce(stated(event.column("ecommerce.transaction_id")), stated(event.param("transaction_id")))


def build_item_key(item: ItemRow) -> Expression:
    """Return the product's identifier: `item_id`, else `item_name`. GA4 requires only one of them."""
    return coalesce(stated(item.column("item_id")), stated(item.column("item_name")))


def sum_item_amounts(event: EventRow, build_amount: Callable[[ItemRow], Expression]) -> Expression:
    """Return the sum of `build_amount(item)` over the event's items, or NULL if no item has an amount."""
    return as_float(lists.aggregate_elements(event.items(build_amount), "sum", as_decimal))


def _build_value(event: EventRow) -> Expression:
    """Return the `value` parameter in currency units. App stores can report micros, which the USD value reveals."""
    value, value_usd = event.param("value", float), _build_value_usd(event)
    is_in_micros = sa.and_(event.name == "in_app_purchase", value_usd > 0, value > value_usd * _MAX_EXCHANGE_RATE)
    return when(is_in_micros, value / 1_000_000, value)


def _build_value_usd(event: EventRow) -> Expression:
    return event.column("event_value_in_usd")


def _restrict_to_events(event_names: tuple[str, ...], build_value: _EventExpression) -> _EventExpression:
    return lambda event: when(event.name.in_(event_names), build_value(event))


def _create_amount_fields(
    name: str, export_name: str, summary: str, fallback: _EventExpression, *usd_fallbacks: _EventExpression
) -> list[Field]:
    """Return the fields `<name>` and `<name>_usd`, which read `ecommerce.<export_name>` and then their fallbacks."""
    path, usd_path = f"ecommerce.{export_name}", f"ecommerce.{export_name}_in_usd"
    return [
        Field(
            name,
            f"event_params.{name}",
            lambda event: coalesce(event.column(path), fallback(event)),
            f"{summary}, in the event's currency.",
        ),
        Field(
            f"{name}_usd",
            usd_path,
            lambda event: coalesce(event.column(usd_path), *(build_value(event) for build_value in usd_fallbacks)),
            f"{summary}, in US dollars.",
        ),
    ]


TRANSACTION_ID_FIELD = Field(
    "transaction_id", "event_params.transaction_id", transaction_id, "The transaction id. NULL if blank or (not set)."
)
CURRENCY_FIELD = Field("currency", "event_params.currency", lambda event: event.param("currency"), "The currency code.")
VALUE_USD_FIELD = Field("value_usd", "event_value_in_usd", _build_value_usd, "The value parameter, in US dollars.")
REVENUE_FIELDS = _create_amount_fields(
    "revenue",
    "purchase_revenue",
    "The purchase revenue",
    _restrict_to_events(PURCHASE_EVENTS, _build_value),
    _restrict_to_events(PURCHASE_EVENTS, _build_value_usd),
)
REFUND_FIELDS = _create_amount_fields(
    "refund_value",
    "refund_value",
    "The refunded amount",
    _restrict_to_events((REFUND_EVENT,), _build_value),
    _restrict_to_events((REFUND_EVENT,), _build_value_usd),
)
TAX_FIELDS = _create_amount_fields("tax", "tax_value", "The order's tax", lambda event: event.param("tax", float))
SHIPPING_FIELDS = _create_amount_fields(
    "shipping", "shipping_value", "The order's shipping cost", lambda event: event.param("shipping", float)
)


def _create_item_fields(*names: str) -> list[Field]:
    def create_field(name: str) -> Field:
        return Field(name, f"items.{name}", lambda item: item.column(name), on_items=True)

    return [create_field(name) for name in names]


LIST_FIELD_NAMES = ("item_list_id", "item_list_name", "item_list_index")
PROMOTION_FIELD_NAMES = ("promotion_id", "promotion_name")
ITEM_FIELDS = _create_item_fields(
    *("item_id", "item_name", "item_brand", "item_variant", "item_category", "item_category2", "item_category3"),
    *("price", "price_in_usd", "quantity", "coupon", *LIST_FIELD_NAMES),
)
ITEM_REVENUE_FIELDS = _create_item_fields("item_revenue", "item_revenue_in_usd")
ITEM_REFUND_FIELDS = _create_item_fields("item_refund", "item_refund_in_usd")
ITEM_PROMOTION_FIELDS = _create_item_fields(*PROMOTION_FIELD_NAMES, "creative_name", "creative_slot")
ITEM_EXTENDED_FIELDS = _create_item_fields("item_category4", "item_category5", "affiliation", "location_id")
