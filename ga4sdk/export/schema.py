"""The declared schema of the export. Shards of any schema version are read against it by column name."""

from collections.abc import Iterable, Iterator

from ga4sdk.sql.types import BOOLEAN, FLOAT, INTEGER, TEXT, Array, SqlType, Struct


def _declare_strings(names: str) -> dict[str, SqlType]:
    return dict.fromkeys(names.split(), TEXT)


def _declare_floats(names: str) -> dict[str, SqlType]:
    return dict.fromkeys(names.split(), FLOAT)


VALUE_SLOTS = {"string_value": TEXT, "int_value": INTEGER, "float_value": FLOAT, "double_value": FLOAT}
PARAMETERS_TYPE = Array(Struct({"key": TEXT, "value": Struct(VALUE_SLOTS)}))

ITEM_TYPE = Struct(
    _declare_strings("item_id item_name item_brand item_variant item_category")
    | _declare_strings("item_category2 item_category3 item_category4 item_category5")
    | _declare_floats("price_in_usd price")
    | {"quantity": INTEGER}
    | _declare_floats("item_revenue_in_usd item_revenue item_refund_in_usd item_refund")
    | _declare_strings("coupon affiliation location_id item_list_id item_list_name item_list_index")
    | _declare_strings("promotion_id promotion_name creative_name creative_slot")
    | {"item_params": PARAMETERS_TYPE}
)

_DEVICE_TYPE = Struct(
    _declare_strings("category mobile_brand_name mobile_model_name mobile_marketing_name mobile_os_hardware_model")
    | _declare_strings(
        "operating_system operating_system_version vendor_id advertising_id language is_limited_ad_tracking"
    )
    | {"time_zone_offset_seconds": INTEGER}
    | _declare_strings("browser browser_version")
    | {"web_info": Struct(_declare_strings("browser browser_version hostname"))}
)

_ECOMMERCE_TYPE = Struct(
    {"total_item_quantity": INTEGER}
    | _declare_floats("purchase_revenue_in_usd purchase_revenue refund_value_in_usd refund_value")
    | _declare_floats("shipping_value_in_usd shipping_value tax_value_in_usd tax_value")
    | {"unique_items": INTEGER, "transaction_id": TEXT}
)

_COLLECTED_TRAFFIC_SOURCE_TYPE = Struct(
    _declare_strings("manual_campaign_id manual_campaign_name manual_source manual_medium manual_term manual_content")
    | _declare_strings("manual_source_platform manual_creative_format manual_marketing_tactic gclid dclid srsltid")
)

_CAMPAIGN_FIELDS = _declare_strings("campaign_id campaign_name source medium")
_LAST_CLICK_TYPE = Struct(
    {
        "manual_campaign": Struct(
            _CAMPAIGN_FIELDS | _declare_strings("term content source_platform creative_format marketing_tactic")
        ),
        "google_ads_campaign": Struct(
            _declare_strings("customer_id account_name campaign_id campaign_name ad_group_id ad_group_name")
        ),
        "cross_channel_campaign": Struct(
            _CAMPAIGN_FIELDS | _declare_strings("source_platform default_channel_group primary_channel_group")
        ),
        "sa360_campaign": Struct(
            _CAMPAIGN_FIELDS
            | _declare_strings("ad_group_id ad_group_name creative_format")
            | _declare_strings("engine_account_name engine_account_type manager_account_name")
        ),
        "cm360_campaign": Struct(
            _CAMPAIGN_FIELDS
            | _declare_strings("account_id account_name advertiser_id advertiser_name creative_id creative_format")
            | _declare_strings("creative_name creative_type creative_type_id creative_version placement_id")
            | _declare_strings("placement_cost_structure placement_name rendering_id site_id site_name")
        ),
        "dv360_campaign": Struct(
            _CAMPAIGN_FIELDS
            | _declare_strings("advertiser_id advertiser_name creative_id creative_format creative_name exchange_id")
            | _declare_strings("exchange_name insertion_order_id insertion_order_name line_item_id line_item_name")
            | _declare_strings("partner_id partner_name")
        ),
    }
)

EXPORT_SCHEMA = Struct(
    {
        "event_date": TEXT,
        "event_timestamp": INTEGER,
        "event_name": TEXT,
        "event_params": PARAMETERS_TYPE,
        "event_previous_timestamp": INTEGER,
        "event_value_in_usd": FLOAT,
        "event_bundle_sequence_id": INTEGER,
        "event_server_timestamp_offset": INTEGER,
        "user_id": TEXT,
        "user_pseudo_id": TEXT,
        "privacy_info": Struct(_declare_strings("analytics_storage ads_storage uses_transient_token")),
        "user_properties": Array(
            Struct({"key": TEXT, "value": Struct(VALUE_SLOTS | {"set_timestamp_micros": INTEGER})})
        ),
        "user_first_touch_timestamp": INTEGER,
        "user_ltv": Struct({"revenue": FLOAT, "currency": TEXT}),
        "device": _DEVICE_TYPE,
        "geo": Struct(_declare_strings("city country continent region sub_continent metro")),
        "app_info": Struct(_declare_strings("id version install_store firebase_app_id install_source")),
        "traffic_source": Struct(_declare_strings("name medium source")),
        "stream_id": TEXT,
        "platform": TEXT,
        "event_dimensions": Struct(_declare_strings("hostname")),
        "ecommerce": _ECOMMERCE_TYPE,
        "items": Array(ITEM_TYPE),
        "collected_traffic_source": _COLLECTED_TRAFFIC_SOURCE_TYPE,
        "is_active_user": BOOLEAN,
        "batch_event_index": INTEGER,
        "batch_page_id": INTEGER,
        "batch_ordering_id": INTEGER,
        "session_traffic_source_last_click": _LAST_CLICK_TYPE,
        "publisher": Struct({"ad_revenue_in_usd": FLOAT} | _declare_strings("ad_format ad_source_name ad_unit_id")),
        "event_original_occurrence_timestamp": INTEGER,
    }
)


def _flatten_struct(struct_type: Struct, prefix: str = "") -> Iterator[tuple[str, SqlType]]:
    for name, type_ in struct_type.fields.items():
        if isinstance(type_, Struct):
            yield from _flatten_struct(type_, f"{prefix}{name}.")
        else:
            yield prefix + name, type_


COLUMN_TYPES = dict(_flatten_struct(EXPORT_SCHEMA))
"""The types of the three list columns and of every scalar outside them, by dotted path."""


def flatten_path(path: str) -> str:
    """Return the name under which a reader's query returns the column at `path`."""
    return path.replace(".", "__")


def select_column_types(paths: Iterable[str]) -> dict[str, SqlType]:
    """Return the entries of `COLUMN_TYPES` for `paths`. `items.price` selects `items` with only that item field."""
    selected_paths = set(paths)
    columns = {path: type_ for path, type_ in COLUMN_TYPES.items() if path in selected_paths}
    if item_fields := {name: type_ for name, type_ in ITEM_TYPE.fields.items() if f"items.{name}" in selected_paths}:
        columns["items"] = Array(Struct(item_fields))
    return columns
