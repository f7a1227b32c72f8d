"""The built-in fields of event tables."""

from collections.abc import Callable, Collection
from typing import Any

from ga4sdk.base_tables import dimensions, ecommerce
from ga4sdk.base_tables.dimensions import COMMON_DESCRIPTIONS, create_common_field
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.fields import Field
from ga4sdk.export.event_row import EventRow
from ga4sdk.models.event_catalogue import CATALOGUE, PARAMETERS
from ga4sdk.traffic import touches

_TAX_AND_SHIPPING_FIELDS = [*ecommerce.TAX_FIELDS, *ecommerce.SHIPPING_FIELDS]
_TRANSACTION_FIELDS_BY_EVENT = {
    "purchase": [ecommerce.TRANSACTION_ID_FIELD, *ecommerce.REVENUE_FIELDS, *_TAX_AND_SHIPPING_FIELDS],
    "in_app_purchase": [ecommerce.TRANSACTION_ID_FIELD, *ecommerce.REVENUE_FIELDS],
    "refund": [ecommerce.TRANSACTION_ID_FIELD, *ecommerce.REFUND_FIELDS, *_TAX_AND_SHIPPING_FIELDS],
}
_EXTRA_ITEM_FIELDS_BY_EVENT = {
    "purchase": ecommerce.ITEM_REVENUE_FIELDS,
    "refund": ecommerce.ITEM_REFUND_FIELDS,
    "view_promotion": ecommerce.ITEM_PROMOTION_FIELDS,
    "select_promotion": ecommerce.ITEM_PROMOTION_FIELDS,
}
# Most events have some of these parameters, and a column needs less storage than an array element.
_COMMON_PARAMETERS: dict[str, tuple[type, str]] = {
    "session_engaged": (bool, "Whether GA4 had flagged the session as engaged at the time of the event."),
    "engaged_session_event": (bool, "Whether GA4 counted the event as part of an engaged session."),
    "entrances": (bool, "True on the first page or screen view of a session."),
    "ignore_referrer": (bool, "True if the tag marked the referrer as not a traffic source."),
    "debug_mode": (bool, "True if the event was sent in debug mode."),
    "percent_scrolled": (float, "The scroll depth, in percent."),
}


def create_base_fields(projection: ProjectionBuilder) -> list[Field]:
    """Return the fields that every event table has."""
    return [
        _create_derived_field("date", lambda event: event.date),
        _create_derived_field("property_id", lambda event: event.property_id),
        _create_derived_field("event_id", lambda event: projection.event_id),
        create_common_field("event_name"),
        _create_derived_field("event_timestamp", lambda event: event.timestamp),
        _create_derived_field("session_id", lambda event: projection.session_id),
        create_common_field("user_pseudo_id"),
        create_common_field("user_id"),
        _create_parameter_field("page_location", description="The page URL."),
    ]


def create_named_event_fields(projection: ProjectionBuilder, event_name: str, *, has_items: bool) -> list[Field]:
    """Return the typed parameters and the item fields of the events named `event_name`.

    An event that is not in the catalogue has no parameters. `has_items` adds the item fields to any event.
    """
    if event_name not in CATALOGUE:
        return ecommerce.ITEM_FIELDS if has_items else []
    known_event = CATALOGUE[event_name]
    fields = [_create_catalogue_field(key) for key in known_event.parameters if key != "page_location"]
    if "value" in known_event.parameters:
        fields.append(ecommerce.VALUE_USD_FIELD)
    if event_name == "page_view":
        fields += _create_page_fields(projection)
    fields += _TRANSACTION_FIELDS_BY_EVENT.get(event_name, ())
    # A transaction field replaces the plain parameter of the same name, at that parameter's index.
    fields = list({field.name: field for field in fields}.values())
    if known_event.has_items or has_items:
        fields += [*ecommerce.ITEM_FIELDS, *_EXTRA_ITEM_FIELDS_BY_EVENT.get(event_name, ())]
    return fields


def create_all_events_fields(projection: ProjectionBuilder, skip: Collection[str]) -> list[Field]:
    """Return the fields that the table `events` adds to the base fields, except its arrays of remaining keys."""
    return [
        _create_derived_field(
            "event_datetime", lambda event: event.local_time, "The event's date and time, in the property's time zone."
        ),
        _create_derived_field(
            "export_type", lambda event: event.export_type, "The type of the event's shard: daily, fresh or intraday."
        ),
        Field(
            "ga_session_id",
            "event_params.ga_session_id",
            lambda event: event.ga_session_id,
            COMMON_DESCRIPTIONS["ga_session_id"],
        ),
        _create_parameter_field(
            "ga_session_number", int, "The session's sequence number for its user_pseudo_id.", name="session_number"
        ),
        *dimensions.BATCH_FIELDS,
        _create_derived_field("page_host", lambda event: event.page_host, "The host of page_location."),
        _create_derived_field("page_path", lambda event: event.page_path, "The path of page_location."),
        _create_derived_field("page_query", lambda event: event.page_query, "The raw query string of page_location."),
        *_create_page_fields(projection),
        _create_catalogue_field("page_referrer"),
        _create_catalogue_field("engagement_time_msec"),
        *(_create_parameter_field(key, type_, description) for key, (type_, description) in _COMMON_PARAMETERS.items()),
        *([] if "source_medium" in skip else _create_touch_fields(projection)),
        *dimensions.STANDARD_FIELDS,
        *dimensions.EXTENDED_FIELDS,
        ecommerce.TRANSACTION_ID_FIELD,
        ecommerce.CURRENCY_FIELD,
        _create_catalogue_field("value"),
        ecommerce.VALUE_USD_FIELD,
        *ecommerce.REVENUE_FIELDS,
        *ecommerce.REFUND_FIELDS,
        *_TAX_AND_SHIPPING_FIELDS,
        *ecommerce.ITEM_FIELDS,
        *ecommerce.ITEM_EXTENDED_FIELDS,
        *ecommerce.ITEM_REVENUE_FIELDS,
        *ecommerce.ITEM_REFUND_FIELDS,
        *ecommerce.ITEM_PROMOTION_FIELDS,
    ]


def create_remaining_key_fields(fields: Collection[Field], excluded_keys: Collection[str]) -> list[Field]:
    """Return arrays of the event parameters, user properties and item parameters that have no field in `fields`.

    `excluded_keys` are omitted from all three.
    """

    def list_omitted_keys(array_path: str) -> list[str]:
        prefix = f"{array_path}."
        promoted_keys = [field.origin.removeprefix(prefix) for field in fields if field.origin.startswith(prefix)]
        return [*promoted_keys, *excluded_keys]

    event_keys, user_keys, item_keys = map(list_omitted_keys, ("event_params", "user_properties", "items.item_params"))
    return [
        Field(
            "event_params",
            "event_params",
            lambda event: event.other_params(event_keys),
            "The event parameters that have no column.",
        ),
        Field(
            "user_properties",
            "user_properties",
            lambda event: event.other_user_properties(user_keys),
            "The user properties that have no column.",
        ),
        Field("item_params", "items.item_params", lambda item: item.other_params(item_keys), on_items=True),
    ]


def _create_derived_field(name: str, build_value: Callable[[EventRow], Any], description: str = "") -> Field:
    return Field(name, f"the built-in {name}", build_value, description or COMMON_DESCRIPTIONS[name])


def _create_parameter_field(key: str, type_: type = str, description: str = "", name: str | None = None) -> Field:
    return Field(name or key, f"event_params.{key}", lambda event: event.param(key, type_), description)


def _create_catalogue_field(key: str) -> Field:
    return _create_parameter_field(key, PARAMETERS[key].type, PARAMETERS[key].description)


def _create_page_fields(projection: ProjectionBuilder) -> list[Field]:
    return [
        _create_parameter_field("page_title", description="The page title."),
        Field("content_group", "event_params.content_group", lambda _: projection.content_group, "The content group."),
    ]


def _create_touch_fields(projection: ProjectionBuilder) -> list[Field]:
    def create_touch_field(name: str) -> Field:
        return _create_derived_field(name, lambda event: projection.touch[name])

    def create_click_id_field(name: str) -> Field:
        return _create_derived_field(name, lambda event: touches.build_click_id(event, name), f"The {name} click id.")

    click_id_names = (*touches.PAID_CLICK_SOURCES, "fbclid", "srsltid")
    return [*map(create_touch_field, touches.TOUCH_FIELDS), *map(create_click_id_field, click_id_names)]
