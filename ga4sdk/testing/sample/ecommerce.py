"""Builds the `items` and `ecommerce` columns of simulated events, and their ecommerce parameters."""

import functools
from typing import Self

import attrs
import numpy as np
import pyarrow as pa

from ga4sdk.testing.sample import site
from ga4sdk.testing.sample.arrays import (
    Columns,
    Parameters,
    build_lists,
    build_parameter_lists,
    build_structs,
    concat_strings,
    get_column_type,
    mask_array,
    repeat_value,
    take_values,
    to_array,
)
from ga4sdk.testing.sample.journeys import PREVIOUS_ORDER_MASK, PRODUCTS_PER_VISIT
from ga4sdk.testing.sample.keyed_random import KeyedRandom, NumpyArray
from ga4sdk.testing.sample.simulation import Events

_LIST_EVENTS = ("view_item_list", "select_item")
_PROMOTION_EVENTS = ("view_promotion", "select_promotion")
_UNSET_ITEM_FIELDS = ("coupon", "affiliation", "location_id", *(f"item_category{level}" for level in range(2, 6)))
_SUBSCRIPTION_PRICE = 4.99


@attrs.frozen(eq=False, slots=False)
class EcommerceBuilder:
    """Builds the ecommerce data of `events`.

    Attributes:
        event_index: For each item, its index into `events`.
        product_index: For each item, its index among the products of the visit.
    """

    events: Events
    event_index: NumpyArray
    product_index: NumpyArray

    @classmethod
    def from_events(cls, events: Events) -> Self:
        previous_mask = events.visits.previous_order_mask[events.visit_index]
        is_partial_refund = events.has_name("refund") & events.order_random.draw_bool("returns one item", 0.6)
        previous_mask = np.where(is_partial_refund, previous_mask & -previous_mask, previous_mask)
        step_mask = events.get_step_field("item_mask")
        item_mask = np.where(step_mask == PREVIOUS_ORDER_MASK, previous_mask, step_mask)
        return cls(events, *np.nonzero(item_mask[:, None] >> np.arange(PRODUCTS_PER_VISIT) & 1))

    def build_columns(self, rng: np.random.Generator) -> Columns:
        return {
            "items": build_lists(self._build_items(rng), self.event_index, len(self.events)),
            "event_value_in_usd": to_array(self._event_value, self._has_value),
            "ecommerce": build_structs(get_column_type("ecommerce"), self._build_ecommerce_fields()),
        }

    def build_parameters(self) -> Parameters:
        events, has_name = self.events, self.events.has_name
        is_integer = self._event_value == self._event_value.round()
        has_coupon = has_name("begin_checkout", "purchase") & events.order_random.draw_bool("coupon", 0.2)
        tier_index = events.order_random.draw_int("tier", 2)
        return [
            ("currency", repeat_value(site.CURRENCY, self._has_value)),
            ("value", to_array(self._event_value.astype(np.int64), self._has_value & is_integer)),
            ("value", to_array(self._event_value, self._has_value & ~is_integer)),
            ("transaction_id", self._transaction_id),
            ("shipping", self._shipping),
            ("tax", self._tax),
            ("coupon", repeat_value("SPRING10", has_coupon)),
            ("shipping_tier", take_values(["Ground", "Express"], tier_index, has_name("add_shipping_info"))),
            (
                "payment_type",
                take_values(["Card", "PayPal"], events.uses_paypal.astype(int), has_name("add_payment_info")),
            ),
            ("item_list_name", take_values(site.CATEGORIES, events.category_index, has_name(*_LIST_EVENTS))),
            ("promotion_name", repeat_value("Spring sale", has_name(*_PROMOTION_EVENTS))),
            ("product_id", repeat_value("trail_maps", has_name("in_app_purchase"))),
        ]

    @functools.cached_property
    def _item_events(self) -> Events:
        """The event of each item."""
        return self.events[self.event_index]

    @functools.cached_property
    def _item_random(self) -> KeyedRandom:
        return self._item_events.order_random.derive_children(self.product_index)

    @functools.cached_property
    def _catalog_index(self) -> NumpyArray:
        return self._item_events.get_catalog_index(self.product_index)

    @functools.cached_property
    def _price(self) -> NumpyArray:
        return np.take(site.PRICES, self._catalog_index)

    @functools.cached_property
    def _quantity(self) -> NumpyArray:
        is_browsing = self._item_events.has_name("view_item", *_LIST_EVENTS, *_PROMOTION_EVENTS)
        return np.where(is_browsing, 1, 1 + self._item_random.draw_index("quantity", (85, 12, 3)))

    def _sum_by_event(self, item_values: NumpyArray) -> NumpyArray:
        return np.bincount(self.event_index, item_values, len(self.events))

    @functools.cached_property
    def _event_value(self) -> NumpyArray:
        item_total = self._sum_by_event(self._price * self._quantity).round(2)
        return np.where(self.events.has_name("in_app_purchase"), _SUBSCRIPTION_PRICE, item_total)

    @functools.cached_property
    def _has_value(self) -> NumpyArray:
        return (self._event_value > 0) & ~self.events.has_name(*_LIST_EVENTS, *_PROMOTION_EVENTS)

    @functools.cached_property
    def _transaction_id(self) -> pa.Array:
        order_number = self.events.order_random.draw_int("id", 10**12)
        return concat_strings("T", to_array(order_number, self.events.has_name("purchase", "refund")))

    @property
    def _shipping(self) -> pa.Array:
        return to_array(np.where(self._event_value < 100, 5.95, 0.0), self.events.has_name("purchase"))

    @property
    def _tax(self) -> pa.Array:
        return to_array((self._event_value * 0.08).round(2), self.events.has_name("purchase"))

    def _build_ecommerce_fields(self) -> Columns:
        item_count = np.bincount(self.event_index, minlength=len(self.events))
        has_items = item_count > 0
        amounts = {
            "purchase_revenue": to_array(self._event_value, self.events.has_name("purchase")),
            "refund_value": to_array(self._event_value, self.events.has_name("refund")),
            "shipping_value": self._shipping,
            "tax_value": self._tax,
        }
        return _add_usd_fields(amounts) | {
            "total_item_quantity": to_array(self._sum_by_event(self._quantity).astype(np.int64), has_items),
            "unique_items": to_array(item_count, has_items),
            "transaction_id": mask_array(self._transaction_id.fill_null("(not set)"), has_items),
        }

    def _build_items(self, rng: np.random.Generator) -> pa.Array:
        line_total = (self._price * self._quantity).round(2)
        amounts = {
            "price": pa.array(self._price),
            "item_revenue": to_array(line_total, self._item_events.has_name("purchase")),
            "item_refund": to_array(line_total, self._item_events.has_name("refund")),
        }
        fields = _add_usd_fields(amounts) | self._build_product_fields() | self._build_placement_fields()
        fields |= {"quantity": pa.array(self._quantity), "item_params": self._build_item_params(rng)}
        return build_structs(get_column_type("items").value_type, fields)

    def _build_product_fields(self) -> Columns:
        return {
            "item_id": concat_strings("SKU", self._catalog_index + 1001),
            "item_name": take_values(site.PRODUCTS, self._catalog_index),
            "item_brand": take_values(["Alder", "Brook", "Cairn"], self._catalog_index % 3),
            "item_variant": take_values(["moss", "slate", "rust"], self._item_random.draw_int("colour", 3)),
            "item_category": take_values(site.CATEGORIES, self._item_events.category_index),
        } | dict.fromkeys(_UNSET_ITEM_FIELDS, pa.repeat("(not set)", len(self.event_index)))

    def _build_placement_fields(self) -> Columns:
        events = self._item_events
        is_listed, is_promoted = events.has_name(*_LIST_EVENTS), events.has_name(*_PROMOTION_EVENTS)
        fields = {
            "item_list_id": take_values([name.lower() for name in site.CATEGORIES], events.category_index, is_listed),
            "item_list_name": take_values(site.CATEGORIES, events.category_index, is_listed),
            "item_list_index": concat_strings(to_array(self.product_index + 1, is_listed)),
            "promotion_id": repeat_value("spring", is_promoted),
            "promotion_name": repeat_value("Spring sale", is_promoted),
            "creative_name": repeat_value("banner", is_promoted),
            "creative_slot": repeat_value("hero", is_promoted),
        }
        return {name: values.fill_null("(not set)") for name, values in fields.items()}

    def _build_item_params(self, rng: np.random.Generator) -> pa.Array:
        events = self._item_events
        parameters = [
            ("margin", pa.array((self._price * 0.35).round(2))),
            ("size", take_values(["S", "M", "L"], events.user_random.draw_int("size", 3), events.category_index < 2)),
        ]
        return build_parameter_lists(parameters, rng)


def _add_usd_fields(amounts: Columns) -> Columns:
    return amounts | {f"{name}_in_usd": values for name, values in amounts.items()}
