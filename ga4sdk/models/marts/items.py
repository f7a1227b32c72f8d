"""`Items`: one row per item per ecommerce event."""

from collections.abc import Sequence

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion, required, unique
from ga4sdk.base_tables.ecommerce import PURCHASE_EVENTS, stated, transaction_id, worth
from ga4sdk.builder.context import Context
from ga4sdk.builder.fields import Param
from ga4sdk.builder.settings import setting
from ga4sdk.builder.table_settings import names_setting, params_setting
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.functions import Expression, Query, Rows, coalesce, explode, field, select, struct, when
from ga4sdk.models.item_lists import attribution_window
from ga4sdk.models.session_model import SessionModel
from ga4sdk.state.table_spec import ByWindow, Table

_DEFAULT_EVENT_NAMES = (
    *("view_item_list", "select_item", "view_promotion", "select_promotion", "view_item", "add_to_wishlist"),
    *("add_to_cart", "remove_from_cart", "view_cart", "begin_checkout", "add_shipping_info", "add_payment_info"),
    *(*PURCHASE_EVENTS, "refund"),
)
_STRING_FIELDS = (
    *("item_id", "item_name", "item_brand", "item_variant", "item_category"),
    *(f"item_category{level}" for level in range(2, 6)),
    *("coupon", "affiliation", "item_list_index"),
)
_LIST_AND_PROMOTION_FIELDS = ("item_list_id", "item_list_name", "promotion_id", "promotion_name")

# Each group maps column names, in table order, to their descriptions.
_EVENT_COLUMNS = {
    "date": "The event's date, in the property's time zone.",
    "property_id": "The GA4 property id.",
    "event_id": "The event's id, the same as in the event tables.",
    "event_name": "The event's name.",
    "event_timestamp": "The event's timestamp, in UTC.",
    "session_id": "The session's id. NULL if the event has no session.",
    "user_pseudo_id": "The id of the browser or app instance.",
    "transaction_id": "The transaction id of a purchase or a refund.",
    "currency": "The currency of the amounts.",
}
_ITEM_COLUMNS = {
    **{name: f"The item's {name}. NULL if blank or (not set)." for name in _STRING_FIELDS},
    **{name: f"The item's {name}, else the event parameter of that name." for name in _LIST_AND_PROMOTION_FIELDS},
    "quantity": "The number of units. Defaults to 1.",
    "price": "The unit price.",
    "price_usd": "The unit price, in US dollars.",
    "revenue": "On a purchase, the item's revenue, else price times quantity.",
    "revenue_usd": "On a purchase, the item's revenue in US dollars.",
    "refund_value": "On a refund, the item's refunded amount, else price times quantity.",
    "refund_value_usd": "On a refund, the item's refunded amount in US dollars.",
    "item_params": "The item parameters that have no column.",
}
_DERIVED_COLUMNS = {
    "item_number": "The item's sequence number within its event, starting at 1.",
    **{
        f"attributed_{name}": f"The {name} of the item's last selection, else the item's own {name}."
        for name in _LIST_AND_PROMOTION_FIELDS
    },
}


class Items(SessionModel):
    """The table `items`: one row per item per ecommerce event. Duplicate purchases are excluded, as in `transactions`.

    Attributes:
        event_names: The names of the events whose items are included.
        item_params: Names or `Param`s of item parameters to add as columns.
        item_list_attribution: The attribution window of a selection: `"session"` or a number of days.
    """

    name = "items"
    description = "One row per item per ecommerce event, with its parameters and the list in which it was selected."
    cluster_by = ("event_name", "item_id")
    incremental = ByWindow(key="event_id", same_days=True)
    version = 1

    event_names: Sequence[str] = names_setting(_DEFAULT_EVENT_NAMES)
    item_params: Sequence[Param] = params_setting()
    item_list_attribution: str | float = setting("session", attribution_window)

    def default_assertions(self) -> list[Assertion]:
        return [unique("date", "event_id", "item_number"), required("date", "event_id")]

    def query(self, context: Context) -> Query:
        events_table, added_names = self._build_events_table(context)
        events = _exclude_duplicate_purchases(context.read(events_table), context.read(self.purchases(context)))
        items = explode(events, "items", "item")
        selections = self.selected_lists(context, self.item_list_attribution)
        row, selection = items.c, selections.c
        item_columns = {name: field(row.item, name) for name in (*_ITEM_COLUMNS, *added_names)}
        columns = {
            **{name: row[name] for name in _EVENT_COLUMNS},
            "item_number": row.position + 1,
            **item_columns,
            **{
                f"attributed_{name}": when(selection.event_id.is_(None), item_columns[name], selection[name])
                for name in _LIST_AND_PROMOTION_FIELDS
            },
        }
        context.describe(_EVENT_COLUMNS | _ITEM_COLUMNS | _DERIVED_COLUMNS)
        is_same_item = sa.and_(*(row[name] == selection[name] for name in ("date", "event_id", "position")))
        return select(columns).select_from(items.outerjoin(selections, is_same_item))

    def _build_events_table(self, context: Context) -> tuple[Table, list[str]]:
        """Return the private table of events with their items, and the names of the added item columns."""
        events = self.events(context, "events")
        event = events.event
        getters = events.item_fields(self.item_params, beside=[*_EVENT_COLUMNS, *_ITEM_COLUMNS, *_DERIVED_COLUMNS])

        def build_item_record(item: ItemRow) -> Expression:
            return struct(
                **_build_item_fields(item, event),
                item_params=item.other_params(without=[param.name for param in self.item_params]),
                **{name: get_value(item) for name, get_value in getters.items()},
            )

        columns = {
            "event_id": events.event_id,
            "event_name": event.name,
            "event_timestamp": event.timestamp,
            "user_pseudo_id": event.column("user_pseudo_id"),
            "transaction_id": transaction_id(event),
            "currency": event.param("currency"),
            "items": event.items(build_item_record),
        }
        return events.store(columns, names=self.event_names), list(getters)


def _build_item_fields(item: ItemRow, event: EventRow) -> dict[str, Expression]:
    fields = {name: stated(item.column(name)) for name in _STRING_FIELDS}
    for name in _LIST_AND_PROMOTION_FIELDS:
        fields[name] = coalesce(stated(item.column(name)), stated(event.param(name)))
    fields["quantity"] = coalesce(item.column("quantity"), 1)
    for suffix, export_suffix in (("", ""), ("_usd", "_in_usd")):
        price = item.column(f"price{export_suffix}")
        default_amount = worth(price, fields["quantity"])
        revenue = coalesce(item.column(f"item_revenue{export_suffix}"), default_amount)
        refund_value = coalesce(item.column(f"item_refund{export_suffix}"), default_amount)
        fields[f"price{suffix}"] = price
        fields[f"revenue{suffix}"] = when(event.name.in_(PURCHASE_EVENTS), revenue)
        fields[f"refund_value{suffix}"] = when(event.name == "refund", refund_value)
    return fields


def _exclude_duplicate_purchases(events: Rows, purchases: Rows) -> Query:
    """Remove each purchase event that is not in the deduplicated `purchases`."""
    event, purchase = events.c, purchases.c
    joined = events.outerjoin(purchases, (event.date == purchase.date) & (event.event_id == purchase.event_id))
    is_retained = event.event_name.not_in(PURCHASE_EVENTS) | purchase.date.is_not(None)
    return sa.select(events).select_from(joined).where(is_retained)
