"""Converts simulated events to a record batch in the export's schema."""

import datetime as dt
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from ga4sdk.testing.sample import site
from ga4sdk.testing.sample.arrays import (
    ARROW_SCHEMA,
    Columns,
    Parameters,
    build_lists,
    build_parameter_lists,
    build_structs,
    concat_strings,
    get_column_type,
    repeat_value,
    take_values,
    to_array,
)
from ga4sdk.testing.sample.ecommerce import EcommerceBuilder
from ga4sdk.testing.sample.journeys import encode_step_field
from ga4sdk.testing.sample.keyed_random import NumpyArray
from ga4sdk.testing.sample.simulation import MICROS_PER_SECOND, SECONDS_PER_DAY, Events
from ga4sdk.testing.sample.traffic import TrafficBuilder

_APP_EVENT_NAMES = {"page_view": "screen_view", "first_visit": "first_open"}
_CONSTANT_PARAMETERS = (  # Key, value and event names.
    ("percent_scrolled", 90, ("scroll",)),
    ("method", "email", ("login", "sign_up")),
    ("file_name", "/files/layering.pdf", ("file_download",)),
    ("link_url", "https://trails.example.net/", ("click",)),
    ("outbound", "true", ("click",)),
    ("form_id", "newsletter", ("form_start", "form_submit")),
)


def build_record_batch(
    events: Events, date: dt.date, custom_param_count: int, rng: np.random.Generator
) -> pa.RecordBatch:
    """Build the export rows of `events`. `rng` shuffles the parameters of each event and item."""
    ecommerce, traffic = EcommerceBuilder.from_events(events), TrafficBuilder(events)
    parameters = [
        *_build_session_parameters(events),
        *_build_page_parameters(events),
        *traffic.build_parameters(),
        *ecommerce.build_parameters(),
        *(_build_custom_parameter(events, number) for number in range(1, custom_param_count + 1)),
    ]
    columns = _build_event_columns(events, date) | _build_user_columns(events) | _build_device_columns(events)
    columns |= ecommerce.build_columns(rng) | traffic.build_columns()
    columns["event_params"] = build_parameter_lists(parameters, rng)
    return pa.RecordBatch.from_struct_array(build_structs(pa.struct(ARROW_SCHEMA), columns))


def _build_event_columns(events: Events, date: dt.date) -> Columns:
    event_names, codes = encode_step_field("event_name")
    if events.is_app:
        event_names = [_APP_EVENT_NAMES.get(name, name) for name in event_names]
    is_on_web_page = events.is_client_side & (not events.is_app)
    return {
        "event_date": pa.repeat(f"{date:%Y%m%d}", len(events)),
        "event_timestamp": pa.array(events.timestamp_micros),
        "event_name": take_values(event_names, codes[events.step_index]),
        "event_bundle_sequence_id": pa.array(events.timestamp_micros % 2**31),
        "batch_event_index": to_array(events.get_step_field("batch_event_index"), events.is_client_side),
        "batch_page_id": to_array(_compute_page_id(events), is_on_web_page),
        "batch_ordering_id": to_array(events.get_step_field("batch_ordering_id"), is_on_web_page),
    }


def _compute_page_id(events: Events) -> NumpyArray:
    return np.asarray(events.visits.start_time[events.visit_index] * 1000 + events.get_step_field("page_index") * 4001)


def _build_session_parameters(events: Events) -> Parameters:
    visits, is_client_side = events.visits, events.is_client_side
    has_session = events.has_consent & is_client_side
    is_landing_page = events.get_step_field("page_index") == 0
    session_engaged = ((events.get_step_field("elapsed_seconds") > 10) | ~is_landing_page).astype(np.int64)
    uses_int_slot = events.has_name("session_start") | events.is_app
    has_engagement_time = is_client_side & (events.get_step_field("batch_ordering_id") > 1)
    engagement_time = 200 + events.event_random.draw_int("engagement", 20_000)
    return [
        ("ga_session_id", to_array(visits.ga_session_id[events.visit_index], has_session)),
        ("ga_session_number", to_array(visits.session_number[events.visit_index], has_session)),
        ("session_engaged", take_values(["0", "1"], session_engaged, is_client_side & ~uses_int_slot)),
        ("session_engaged", to_array(session_engaged, is_client_side & uses_int_slot)),
        ("engaged_session_event", repeat_value(1, is_client_side)),
        ("engagement_time_msec", to_array(engagement_time, has_engagement_time)),
        ("entrances", repeat_value(1, events.has_name("page_view") & is_landing_page)),
    ]


def _build_page_parameters(events: Events) -> Parameters:
    search_terms = [name.lower() for name in site.CATEGORIES]
    return [
        *(_build_app_parameters(events) if events.is_app else _build_web_parameters(events)),
        ("page_type", take_values(site.PAGE_TYPES, events.site_page_index, events.is_client_side)),
        ("search_term", take_values(search_terms, events.category_index, events.has_name("view_search_results"))),
        *((key, repeat_value(value, events.has_name(*names))) for key, value, names in _CONSTANT_PARAMETERS),
    ]


def _build_web_parameters(events: Events) -> Parameters:
    titles = [f"{page.title} | Example Shop: gear for the great outdoors" for page in site.PAGES]
    content_groups = [page_type.title() for page_type in site.PAGE_TYPES]
    return [
        ("page_title", take_values(titles, events.site_page_index, events.is_client_side)),
        ("content_group", take_values(content_groups, events.site_page_index, events.is_client_side)),
        ("batch_page_id", to_array(_compute_page_id(events), events.is_client_side)),
        ("batch_ordering_id", to_array(events.get_step_field("batch_ordering_id"), events.is_client_side)),
    ]


def _build_app_parameters(events: Events) -> Parameters:
    titles = [page.title for page in site.PAGES]
    screen_classes = [f"{page_type.title()}Screen" for page_type in site.PAGE_TYPES]
    has_items = events.get_step_field("item_mask") != 0
    has_previous_screen = events.has_name("page_view") & (events.get_step_field("page_index") > 0)
    return [
        ("firebase_event_origin", take_values(["auto", "app"], has_items.astype(int))),
        ("firebase_screen", take_values(titles, events.site_page_index, events.is_client_side)),
        ("firebase_screen_class", take_values(screen_classes, events.site_page_index, events.is_client_side)),
        ("firebase_screen_id", to_array(_compute_page_id(events), events.is_client_side)),
        ("firebase_previous_screen", take_values(titles, events.previous_site_page_index, has_previous_screen)),
    ]


def _build_custom_parameter(events: Events, number: int) -> tuple[str, pa.Array]:
    """Build `custom_<number>`. The types cycle: `custom_1` is a string, `custom_2` an integer, `custom_3` a float."""
    key = f"custom_{number}"
    values = (np.arange(20) / 4, [f"option_{index}" for index in range(20)], np.arange(20))[number % 3]
    return key, take_values(pa.array(values), events.event_random.draw_int(key, 20))


def _build_user_columns(events: Events) -> Columns:
    has_consent, first_visit_time = events.has_consent, events.visits.first_visit_time[events.visit_index]
    is_signed_in = has_consent & events.get_step_field("is_signed_in")
    consent = take_values(["No", "Yes"], has_consent.astype(int))
    privacy_fields = {
        "analytics_storage": consent,
        "ads_storage": consent,
        "uses_transient_token": repeat_value("No", has_consent),
    }
    cookie_id = to_array(events.user_random.draw_int("cookie", 2**31), has_consent)
    return {
        "privacy_info": build_structs(get_column_type("privacy_info"), privacy_fields),
        "user_pseudo_id": concat_strings(cookie_id, ".", first_visit_time),
        "user_id": concat_strings("C", to_array(_draw_account_id(events), is_signed_in)),
        "user_first_touch_timestamp": to_array(first_visit_time * MICROS_PER_SECOND, has_consent),
        "user_properties": _build_user_properties(events, is_signed_in),
        "is_active_user": pa.array(has_consent),
    }


def _draw_account_id(events: Events) -> NumpyArray:
    """Draw account ids. 20% of clients use an id that another client may share, which exercises identity stitching."""
    user_random = events.user_random
    first_week = events.visits.first_visit_time[events.visit_index] // (7 * SECONDS_PER_DAY)
    shared_id = first_week * 1000 + user_random.draw_int("shared account", 1000)
    return np.where(user_random.draw_bool("second device", 0.2), shared_id, user_random.draw_int("account", 10**10))


def _build_user_properties(events: Events, is_signed_in: NumpyArray) -> pa.Array:
    entry_type = get_column_type("user_properties").value_type
    is_in_test_group = events.has_consent & events.user_random.draw_bool("tested", 0.3)
    row_indexes, key_indexes = np.nonzero(np.stack([is_signed_in, is_in_test_group], axis=1))
    user_random = events.user_random[row_indexes]
    slots = {
        "string_value": take_values(["free", "plus", "pro"], user_random.draw_int("plan", 3), key_indexes == 0),
        "int_value": to_array(user_random.draw_int("test group", 4), key_indexes == 1),
        "set_timestamp_micros": pa.array(events.visits.start_time[events.visit_index[row_indexes]] * MICROS_PER_SECOND),
    }
    entry_fields = {
        "key": take_values(["plan", "test_group"], key_indexes),
        "value": build_structs(entry_type.field("value").type, slots),
    }
    return build_lists(build_structs(entry_type, entry_fields), row_indexes, len(events))


def _build_device_columns(events: Events) -> Columns:
    devices = site.MOBILE_DEVICES if events.is_app else site.DEVICES
    device_index = events.user_random.draw_index("device", [device.weight for device in devices])
    location_index = events.user_random.draw_index("place", [location.weight for location in site.LOCATIONS])
    device_table = _build_device_table(devices, events.is_app)
    geo_values = [location._asdict() | {"metro": "(not set)"} for location in site.LOCATIONS]
    columns = {
        "device": take_values(device_table, device_index * len(site.LOCATIONS) + location_index),
        "geo": take_values(pa.array(geo_values, get_column_type("geo")), location_index),
    }
    streams = [_build_stream_fields(device, events.is_app) for device in devices]
    for name in streams[0]:
        columns[name] = take_values(pa.array([stream[name] for stream in streams], get_column_type(name)), device_index)
    return columns


def _build_stream_fields(device: site.Device, is_app: bool) -> dict[str, Any]:
    if not is_app:
        return {"platform": "WEB", "stream_id": "4100000001", "app_info": None}
    if device.operating_system == "iOS":
        stream_id, install_source = "4100000002", "iTunes"
    else:
        stream_id, install_source = "4100000003", "com.android.vending"
    app_info = {"id": "com.example.shop", "version": "5.2.0", "install_source": install_source}
    return {"platform": device.operating_system.upper(), "stream_id": stream_id, "app_info": app_info}


@functools.cache
def _build_device_table(devices: tuple[site.Device, ...], is_app: bool) -> pa.Array:
    """Build the `device` value of each pair of device and location, in device-major order."""
    values = [_build_device_fields(device, location, is_app) for device in devices for location in site.LOCATIONS]
    return pa.array(values, get_column_type("device"))


def _build_device_fields(device: site.Device, location: site.Location, is_app: bool) -> dict[str, Any]:
    web_info = {"browser": device.browser, "browser_version": device.browser_version, "hostname": site.HOST}
    return {
        "category": device.category,
        "mobile_brand_name": device.brand,
        "mobile_model_name": device.model,
        "mobile_marketing_name": "(not set)",
        "operating_system": device.operating_system,
        "operating_system_version": device.operating_system_version,
        "language": location.language,
        "is_limited_ad_tracking": "No",
        "web_info": None if is_app else web_info,
    }
