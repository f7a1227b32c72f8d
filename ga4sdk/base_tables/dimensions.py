"""Dimensions that several tables share: page or screen, device, geography, app, consent and GA4's own attribution."""

from ga4sdk.builder.fields import Field
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.event_row import EventRow
from ga4sdk.sql.functions import coalesce
from ga4sdk.sql.types import Expression

VIEW_EVENTS = ("page_view", "screen_view")
"""The names of the events that count as a page view."""

COMMON_DESCRIPTIONS = {
    "date": "The event's date, in the property's time zone.",
    "property_id": "The GA4 property id. NULL if the export does not identify one.",
    "session_id": "The session's id, the same in every table. NULL if the event has no user_pseudo_id or no session.",
    "event_id": "A hash of the event's contents. Unique within a date.",
    "event_name": "The event's name.",
    "event_timestamp": "The event's timestamp, in UTC.",
    "user_pseudo_id": "The id of the browser or app instance.",
    "user_id": "The id that the site or app assigned to the signed-in user.",
    "ga_session_id": "GA4's session id, which is unique only in combination with user_pseudo_id.",
    "source": "The traffic source, in lower case.",
    "medium": "The traffic medium, in lower case.",
    "campaign": "The campaign name.",
    "term": "The campaign keyword.",
    "content": "The campaign's ad or link variant.",
    "gclid": "The Google Ads click id.",
    "batch_page_id": "The page's sequence number within an engagement.",
    "batch_ordering_id": "The request's sequence number within a page.",
    "batch_event_index": "The event's sequence number within a request.",
}
"""The descriptions of the columns that several tables have."""


def page_or_screen(event: EventRow) -> Expression:
    """Return the event's page URL or, in an app, its screen name or screen class.

    Args:
        event: The event that a hook receives.
    """
    return coalesce(event.page_location, event.param("firebase_screen"), event.param("firebase_screen_class"))


def create_export_field(name: str, path: str, description: str) -> Field:
    """Return a field named `name` that copies the export column at `path`."""
    return Field(name, path, lambda event: event.column(path), description)


def create_common_field(name: str) -> Field:
    """Return a field that copies the top-level export column `name`, with its common description."""
    return create_export_field(name, name, COMMON_DESCRIPTIONS[name])


def _create_export_fields(*definitions: tuple[str, str, str]) -> list[Field]:
    return [create_export_field(name, path, description) for name, path, description in definitions]


BATCH_FIELDS = [create_common_field(name) for name in EVENT_ORDER_COLUMNS[1:]]

STANDARD_FIELDS = _create_export_fields(
    ("platform", "platform", "The platform: WEB, IOS or ANDROID."),
    ("stream_id", "stream_id", "The data stream id."),
    ("device_category", "device.category", "The device category, such as desktop, mobile or tablet."),
    ("language", "device.language", "The language of the browser or device."),
    ("country", "geo.country", "The country, derived from the IP address."),
)

EXTENDED_FIELDS = _create_export_fields(
    ("operating_system", "device.operating_system", "The operating system."),
    ("operating_system_version", "device.operating_system_version", "The operating system version."),
    ("browser", "device.web_info.browser", "The browser name."),
    ("browser_version", "device.web_info.browser_version", "The browser version."),
    ("device_brand", "device.mobile_brand_name", "The device brand."),
    ("device_model", "device.mobile_model_name", "The device model."),
    ("continent", "geo.continent", "The continent, derived from the IP address."),
    ("sub_continent", "geo.sub_continent", "The subcontinent, derived from the IP address."),
    ("region", "geo.region", "The region, derived from the IP address."),
    ("city", "geo.city", "The city, derived from the IP address."),
    ("metro", "geo.metro", "The metropolitan area, derived from the IP address."),
    ("app_id", "app_info.id", "The app's package name or bundle id."),
    ("app_version", "app_info.version", "The app version."),
    ("app_install_source", "app_info.install_source", "The store from which the app was installed."),
    ("analytics_storage", "privacy_info.analytics_storage", "Consent to analytics storage: Yes, No or Unset."),
    ("ads_storage", "privacy_info.ads_storage", "Consent to advertising storage: Yes, No or Unset."),
)

_LAST_CLICK_RECORD = "session_traffic_source_last_click"
_LAST_CLICK_PATHS = {
    "ga4_source": ("cross_channel_campaign.source", "manual_campaign.source"),
    "ga4_medium": ("cross_channel_campaign.medium", "manual_campaign.medium"),
    "ga4_campaign": ("cross_channel_campaign.campaign_name", "manual_campaign.campaign_name"),
    "ga4_channel": ("cross_channel_campaign.default_channel_group",),
    "google_ads_campaign_id": ("google_ads_campaign.campaign_id",),
    "google_ads_campaign": ("google_ads_campaign.campaign_name",),
    "google_ads_ad_group": ("google_ads_campaign.ad_group_name",),
}


def _create_last_click_field(name: str, paths: tuple[str, ...]) -> Field:
    """Return a field that reads the first non-NULL of `paths` in the export's last-click record."""

    def build_value(event: EventRow) -> Expression:
        return coalesce(*(event.column(f"{_LAST_CLICK_RECORD}.{path}") for path in paths))

    return Field(name, f"{_LAST_CLICK_RECORD}.{paths[0]}", build_value, f"GA4's last-click attribution: {paths[0]}.")


LAST_CLICK_FIELDS = [_create_last_click_field(name, paths) for name, paths in _LAST_CLICK_PATHS.items()]
