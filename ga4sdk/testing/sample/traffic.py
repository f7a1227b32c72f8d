"""Builds the three traffic-source columns of simulated events, and their campaign and URL parameters."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ga4sdk.testing.sample import site
from ga4sdk.testing.sample.arrays import (
    Columns,
    Parameters,
    build_structs,
    concat_strings,
    get_column_type,
    mask_array,
    repeat_value,
    take_values,
    to_array,
)
from ga4sdk.testing.sample.journeys import FIRST_REGULAR_JOURNEY
from ga4sdk.testing.sample.keyed_random import NumpyArray
from ga4sdk.testing.sample.simulation import Events
from ga4sdk.testing.sample.site import TRAFFIC_SOURCES, TrafficSource

_PAGE_URLS = [f"https://{site.HOST}{page.path}" for page in site.PAGES]
_LAST_CLICK_COLUMN = "session_traffic_source_last_click"


@attrs.frozen(eq=False, slots=False)
class TrafficBuilder:
    """Builds the traffic-source data of `events`."""

    events: Events

    def build_columns(self) -> Columns:
        events = self.events
        first_index = events.visits.first_source_index[events.visit_index]
        current_index = events.visits.source_index[events.visit_index]
        last_click_index = np.where(current_index == site.DIRECT_INDEX, first_index, current_index)
        collected_fields = {
            "manual_campaign_name" if name == "campaign" else f"manual_{name}": values
            for name, values in self._tags.items()
        }
        first_touches = _build_source_table("traffic_source", _build_first_touch)
        last_clicks = _build_source_table(_LAST_CLICK_COLUMN, _build_last_click)
        return {
            "collected_traffic_source": build_structs(
                get_column_type("collected_traffic_source"), collected_fields | {"gclid": self._gclid}, self._is_tagged
            ),
            "traffic_source": take_values(first_touches, first_index, events.has_consent),
            _LAST_CLICK_COLUMN: take_values(last_clicks, last_click_index, events.has_consent),
        }

    def build_parameters(self) -> Parameters:
        parameters = [*self._tags.items(), ("gclid", self._gclid)]
        return parameters if self.events.is_app else [*parameters, *self._build_url_parameters()]

    @functools.cached_property
    def _is_paypal_return(self) -> NumpyArray:
        events = self.events
        is_regular_journey = events.visits.journey_index[events.visit_index] >= FIRST_REGULAR_JOURNEY
        is_receipt_page = events.site_page_index == site.PAGE_TYPES.index("receipt")
        return np.asarray(is_regular_journey & is_receipt_page & events.uses_paypal)

    @functools.cached_property
    def _source_index(self) -> NumpyArray:
        visit_source_index = self.events.visits.source_index[self.events.visit_index]
        return np.where(self._is_paypal_return, site.PAYPAL_INDEX, visit_source_index)

    @functools.cached_property
    def _is_entry_page(self) -> NumpyArray:
        return np.asarray((self.events.get_step_field("page_index") == 0) | self._is_paypal_return)

    @functools.cached_property
    def _is_first_batch(self) -> NumpyArray:
        return np.asarray(self.events.get_step_field("batch_ordering_id") == 1)

    @functools.cached_property
    def _is_tagged(self) -> NumpyArray:
        can_have_tags = self.events.has_name("firebase_campaign") if self.events.is_app else self._is_first_batch
        return np.asarray(self._is_entry_page & can_have_tags & (self._source_index != site.DIRECT_INDEX))

    def _map_sources(self, get_value: Callable[[TrafficSource], str | None], where: NumpyArray) -> pa.Array:
        values = pa.array([get_value(source) for source in TRAFFIC_SOURCES], pa.string())
        return take_values(values, self._source_index, where)

    @functools.cached_property
    def _tags(self) -> Columns:
        return {
            "source": self._map_sources(lambda source: source.collected_tags[0], self._is_tagged),
            "medium": self._map_sources(lambda source: source.collected_tags[1], self._is_tagged),
            "campaign": self._map_sources(lambda source: source.collected_tags[2], self._is_tagged),
            "term": self._map_sources(lambda source: source.term, self._is_tagged),
            "content": self._map_sources(lambda source: source.content, self._is_tagged),
        }

    def _build_click_id(self, *click_id_names: str) -> pa.Array:
        has_click_id = np.array([source.tagging in click_id_names for source in TRAFFIC_SOURCES])[self._source_index]
        click_number = self.events.order_random.draw_int("click", 2**52)
        return concat_strings("Cj0K", to_array(click_number, has_click_id & self._is_entry_page))

    @functools.cached_property
    def _gclid(self) -> pa.Array:
        return mask_array(self._build_click_id("gclid"), self._is_tagged)

    def _build_url_parameters(self) -> Parameters:
        events = self.events
        page_url = take_values(_PAGE_URLS, events.site_page_index, events.is_client_side)
        query = self._map_sources(lambda source: source.landing_query, self._is_entry_page).fill_null("")
        click_id = self._build_click_id(*site.CLICK_ID_NAMES).fill_null("")
        external_referrer = self._map_sources(lambda source: source.referrer, self._is_entry_page)
        internal_referrer = take_values(_PAGE_URLS, events.previous_site_page_index, ~self._is_entry_page)
        return [
            ("page_location", concat_strings(page_url, query, click_id)),
            ("page_referrer", pc.coalesce(external_referrer, internal_referrer)),
            ("ignore_referrer", repeat_value("true", ~self._is_entry_page & self._is_first_batch)),
        ]


@functools.cache
def _build_source_table(column_name: str, build_value: Callable[[TrafficSource], dict[str, Any]]) -> pa.Array:
    """Build the value of the column `column_name` for each of `TRAFFIC_SOURCES`."""
    return pa.array([build_value(source) for source in TRAFFIC_SOURCES], get_column_type(column_name))


def _build_first_touch(source: TrafficSource) -> dict[str, Any]:
    return {"name": source.campaign, "medium": source.medium, "source": source.source}


def _build_last_click(source: TrafficSource) -> dict[str, Any]:
    campaign = {"campaign_name": source.campaign, "source": source.source, "medium": source.medium}
    campaign |= dict.fromkeys(("campaign_id", "source_platform", "creative_format", "marketing_tactic"), "(not set)")
    channels = {"default_channel_group": source.channel, "primary_channel_group": source.channel}
    ads_campaign = {"customer_id": "1234567890", "account_name": "Example Shop", "campaign_name": source.campaign}
    return {
        "manual_campaign": campaign | {"term": source.term or "(not set)", "content": source.content or "(not set)"},
        "google_ads_campaign": ads_campaign if source.tagging == "gclid" else None,
        "cross_channel_campaign": campaign | channels,
    }
