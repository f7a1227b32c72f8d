"""The catalogue of GA4's recommended and automatically collected events, and the types of their parameters."""

from typing import Literal

import attrs

type EventGroup = Literal["recommended", "web", "app"]
type ParameterType = type[str | int | float | bool]


@attrs.frozen
class KnownParameter:
    """An event parameter's type and description. Monetary and other possibly fractional values are floats."""

    type: ParameterType
    description: str


@attrs.frozen
class KnownEvent:
    """An event and its specific parameters. Apps also send the `web` events `session_start` and `user_engagement`."""

    name: str
    description: str
    group: EventGroup
    parameters: tuple[str, ...]
    has_items: bool


def _define_parameters(type_: ParameterType, /, **descriptions: str) -> dict[str, KnownParameter]:
    return {name: KnownParameter(type_, description) for name, description in descriptions.items()}


def _define_events(group: EventGroup, /, **definitions: tuple[str, str]) -> dict[str, KnownEvent]:
    """Build events from pairs of a description and space-separated parameter names. `items` sets `has_items`."""
    events = {}
    for name, (description, parameter_list) in definitions.items():
        keys = parameter_list.split()
        parameters = tuple(key for key in keys if key != "items")
        events[name] = KnownEvent(name, description, group, parameters, has_items="items" in keys)
    return events


PARAMETERS: dict[str, KnownParameter] = {
    **_define_parameters(
        str,
        aclid="The AdMob click id.",
        ad_event_id="The id of the ad event.",
        ad_unit_code="The ad unit that gave the reward.",
        achievement_id="The id of the achievement.",
        anid="The id of the ad network.",
        campaign="The name of the campaign.",
        campaign_id="The id of the campaign.",
        campaign_info_source="The origin of the campaign information.",
        cancellation_reason="Why the subscription was cancelled.",
        character="The character that the player used.",
        content="The variant of the campaign's ad or link.",
        content_id="The id of the content.",
        content_type="The content type.",
        coupon="The coupon code for the whole order.",
        cp1="The campaign's custom parameter.",
        creative_name="The name of the promotion's creative.",
        creative_slot="The slot of the promotion's creative.",
        currency="The three-letter code of the currency of the event's amounts.",
        customer_type="Whether the buyer is new or returning.",
        disqualified_lead_reason="The reason for disqualifying the lead.",
        file_extension="The extension of the file.",
        file_name="The path and name of the file.",
        firebase_error="The code of the collection error.",
        firebase_error_value="The name or value that caused the error.",
        firebase_previous_class="The class of the previous screen.",
        firebase_previous_id="The id of the previous screen.",
        firebase_previous_screen="The name of the previous screen.",
        firebase_screen="The name of the screen.",
        firebase_screen_class="The class name of the screen.",
        firebase_screen_id="The id of this instance of the screen.",
        form_destination="The URL that the form is sent to.",
        form_id="The form's HTML id.",
        form_name="The form's HTML name.",
        form_submit_text="The text on the submit button.",
        gclid="The Google Ads click id.",
        group_id="The id of the group.",
        item_id="The id of the shared item.",
        item_list_id="The id of the list of items.",
        item_list_name="The name of the list of items.",
        item_name="The name of the item bought with the virtual currency.",
        label="The analytics label of the message.",
        lead_source="The source of the lead.",
        lead_status="The status of the lead.",
        level_name="The name of the level.",
        link_classes="The link's CSS classes.",
        link_domain="The link's destination domain.",
        link_id="The id of the link.",
        link_text="The text of the link.",
        link_url="The link's destination URL.",
        medium="The medium of the campaign.",
        message_channel="The channel that carried the message.",
        message_id="The id of the message.",
        message_name="The name of the message.",
        message_type="The message type.",
        method="The method used, such as the login provider.",
        page_location="The URL of the page.",
        page_referrer="The URL of the previous page.",
        page_title="The title of the page.",
        payment_type="The selected payment method.",
        previous_app_version="The app's version before the update.",
        previous_gmp_app_id="The Firebase app id that the installation had before.",
        previous_os_version="The operating system's version before the update.",
        product_id="The app store's id for the product.",
        promotion_id="The id of the promotion.",
        promotion_name="The name of the promotion.",
        reset_analytics_cause="Why the app's analytics data was reset.",
        reward_type="The reward type.",
        search_term="The search query.",
        shipping_tier="The selected shipping tier.",
        source="The source of the campaign.",
        term="The keyword of the campaign.",
        topic="The topic that the message was sent to.",
        transaction_id="The transaction id.",
        unconvert_lead_reason="The reason that the lead did not convert.",
        video_provider="The service that hosts the video.",
        video_title="The title of the video.",
        video_url="The URL of the video.",
        virtual_currency_name="The name of the virtual currency.",
    ),
    **_define_parameters(
        int,
        accept_time="When the link was accepted, as the app reports it.",
        click_timestamp="When the campaign's link was clicked, as the app reports it.",
        engaged_session_event="1 if the event occurred in an engaged session.",
        engagement_time_msec="Milliseconds in the foreground since this was last reported.",
        entrances="1 on the first page or screen of a session.",
        exposure_time="Milliseconds for which the ad was on screen.",
        ga_session_id="The session's id, which is unique only within a user.",
        ga_session_number="The session's sequence number for its user, starting at 1.",
        level="The number of the level.",
        message_device_time="When the message arrived, by the device's clock.",
        message_time="When the message was sent.",
        previous_first_open_count="The number of earlier first_open events of the app on the device.",
        quantity="The number of units.",
        renewal_count="The number of times the subscription has been renewed.",
        timestamp="When the exception happened, as the app reports it.",
        updated_with_analytics="1 if the app was not newly installed, but updated to a version with analytics.",
    ),
    **_define_parameters(
        float,
        percent_scrolled="The scroll depth, in percent.",
        price="The unit price. Automatic app store events report it in micros.",
        reward_value="The amount of the reward.",
        score="The player's score.",
        shipping="The shipping cost.",
        tax="The tax on the order.",
        value="The event's monetary value. Automatic app store events report it in micros.",
        video_current_time="Seconds from the start of the video.",
        video_duration="The length of the video in seconds.",
        video_percent="The playback progress, in percent.",
    ),
    **_define_parameters(
        bool,
        debug_mode="Whether the event was sent in debug mode.",
        deferred_analytics_collection="Whether collection began only after the first launch.",
        fatal="Whether the exception terminated the app.",
        free_trial="Whether the purchase began a free trial.",
        ignore_referrer="Whether the referrer must not count as a traffic source.",
        introductory_price="Whether an introductory price applied.",
        outbound="Whether the link leaves the site.",
        session_engaged="Whether the session was engaged at the time of the event.",
        subscription="Whether the product is a subscription.",
        success="Whether the player passed the level.",
        system_app="Whether the app was preinstalled.",
        system_app_update="Whether this is an update of a preinstalled app.",
        visible="Whether the video was on screen.",
    ),
}

_VALUE_KEYS = "currency value items"
_LIST_KEYS = "item_list_id item_list_name items"
_PROMOTION_KEYS = "creative_name creative_slot promotion_id promotion_name items"
_FORM_KEYS = "form_id form_name form_destination"
_VIDEO_KEYS = "video_current_time video_duration video_percent video_provider video_title video_url visible"
_SCREEN_KEYS = "firebase_screen firebase_screen_class firebase_screen_id"
_PRODUCT_KEYS = "product_id price value currency"
_DYNAMIC_LINK_KEYS = "source medium campaign link_id accept_time"
_NOTIFICATION_KEYS = "message_name message_time message_device_time message_id topic label message_channel"
_IN_APP_MESSAGE_KEYS = "message_name message_device_time message_id"

CATALOGUE: dict[str, KnownEvent] = {
    **_define_events(
        "recommended",
        login=("A user logged in.", "method"),
        sign_up=("A user created an account.", "method"),
        search=("A user searched.", "search_term"),
        select_content=("A user selected content.", "content_type content_id"),
        share=("A user shared content.", "method content_type item_id"),
        join_group=("A user joined a group.", "group_id"),
        tutorial_begin=("A user began the tutorial.", ""),
        tutorial_complete=("A user finished the tutorial.", ""),
        earn_virtual_currency=("A user earned virtual currency.", "virtual_currency_name value"),
        spend_virtual_currency=("A user spent virtual currency.", "virtual_currency_name value item_name"),
        view_item=("A user viewed an item.", _VALUE_KEYS),
        view_cart=("A user viewed the cart.", _VALUE_KEYS),
        add_to_cart=("Items were added to the cart.", _VALUE_KEYS),
        remove_from_cart=("Items were removed from the cart.", _VALUE_KEYS),
        add_to_wishlist=("Items were added to a wishlist.", _VALUE_KEYS),
        view_item_list=("A user viewed an item list.", f"currency {_LIST_KEYS}"),
        select_item=("A user selected an item from a list.", _LIST_KEYS),
        view_promotion=("A user viewed a promotion.", _PROMOTION_KEYS),
        select_promotion=("A user selected a promotion.", _PROMOTION_KEYS),
        begin_checkout=("A user started checkout.", f"{_VALUE_KEYS} coupon"),
        add_shipping_info=("A user submitted shipping information.", f"{_VALUE_KEYS} coupon shipping_tier"),
        add_payment_info=("A user submitted payment information.", f"{_VALUE_KEYS} coupon payment_type"),
        purchase=("A user placed an order.", f"{_VALUE_KEYS} transaction_id customer_type coupon shipping tax"),
        refund=("An order was fully or partially refunded.", f"{_VALUE_KEYS} transaction_id coupon shipping tax"),
        generate_lead=("A user became a lead.", f"{_VALUE_KEYS} lead_source"),
        qualify_lead=("A lead was qualified.", _VALUE_KEYS),
        disqualify_lead=("A lead was disqualified.", f"{_VALUE_KEYS} disqualified_lead_reason"),
        working_lead=("A lead had contact with a representative.", f"{_VALUE_KEYS} lead_status"),
        close_convert_lead=("A lead became a customer.", _VALUE_KEYS),
        close_unconvert_lead=("A lead was closed with no sale.", f"{_VALUE_KEYS} unconvert_lead_reason"),
        level_start=("A player began a level.", "level_name"),
        level_end=("A player ended a level.", "level_name success"),
        level_up=("A player reached a new level.", "level character"),
        post_score=("A player posted a score.", "score level character"),
        unlock_achievement=("A player earned an achievement.", "achievement_id"),
    ),
    **_define_events(
        "web",
        first_visit=("A user visited the site for the first time.", ""),
        session_start=("A session began, on the site or in the app.", ""),
        user_engagement=("The page or the app was in the foreground.", "engagement_time_msec"),
        scroll=("A user scrolled down a page.", "engagement_time_msec percent_scrolled"),
        page_view=("A page was viewed.", "page_location page_referrer engagement_time_msec"),
        click=("A user clicked an outbound link.", "link_classes link_domain link_id link_url outbound"),
        file_download=(
            "A user clicked a link to a file.",
            "file_extension file_name link_classes link_id link_text link_url",
        ),
        view_search_results=("A user viewed site search results.", "search_term"),
        form_start=("A user started a form.", _FORM_KEYS),
        form_submit=("A user submitted a form.", f"{_FORM_KEYS} form_submit_text"),
        video_start=("An embedded video began to play.", _VIDEO_KEYS),
        video_progress=("An embedded video reached a progress threshold.", _VIDEO_KEYS),
        video_complete=("An embedded video played to its end.", _VIDEO_KEYS),
    ),
    **_define_events(
        "app",
        first_open=(
            "The app was opened for the first time since it was installed.",
            "previous_gmp_app_id updated_with_analytics previous_first_open_count system_app system_app_update "
            "deferred_analytics_collection reset_analytics_cause engagement_time_msec",
        ),
        app_remove=("The app was uninstalled.", ""),
        app_clear_data=("The app's data was cleared.", ""),
        screen_view=(
            "A screen was viewed.",
            f"{_SCREEN_KEYS} firebase_previous_screen firebase_previous_class firebase_previous_id "
            "engagement_time_msec",
        ),
        app_update=("The app was opened after an update.", "previous_app_version"),
        os_update=("The operating system was updated.", "previous_os_version"),
        app_exception=("The app crashed or raised an exception.", "fatal timestamp engagement_time_msec"),
        error=("An event could not be collected.", "firebase_error firebase_error_value"),
        in_app_purchase=(
            "A user made an in-app purchase.",
            f"{_PRODUCT_KEYS} quantity subscription free_trial introductory_price",
        ),
        app_store_refund=("The app store refunded a purchase.", "product_id value currency quantity"),
        app_store_subscription_cancel=("A subscription was cancelled.", f"{_PRODUCT_KEYS} cancellation_reason"),
        app_store_subscription_convert=("A free trial became a paid subscription.", f"{_PRODUCT_KEYS} quantity"),
        app_store_subscription_renew=("A subscription was renewed.", f"{_PRODUCT_KEYS} quantity renewal_count"),
        firebase_campaign=(
            "The app was opened from a campaign.",
            "source medium campaign term content gclid aclid cp1 anid click_timestamp campaign_info_source",
        ),
        dynamic_link_app_open=("A dynamic link reopened the app.", _DYNAMIC_LINK_KEYS),
        dynamic_link_app_update=("A dynamic link opened the app after an update.", _DYNAMIC_LINK_KEYS),
        dynamic_link_first_open=("A dynamic link opened the app for the first time.", _DYNAMIC_LINK_KEYS),
        notification_receive=(
            "A notification reached the app in the background.",
            f"{_NOTIFICATION_KEYS} message_type",
        ),
        notification_foreground=("A notification reached the app while in use.", f"{_NOTIFICATION_KEYS} message_type"),
        notification_open=("A user opened a notification.", _NOTIFICATION_KEYS),
        notification_dismiss=("A user dismissed a notification.", _NOTIFICATION_KEYS),
        firebase_in_app_message_action=("A user acted on an in-app message.", _IN_APP_MESSAGE_KEYS),
        firebase_in_app_message_dismiss=("A user dismissed an in-app message.", _IN_APP_MESSAGE_KEYS),
        firebase_in_app_message_impression=("A user saw an in-app message.", _IN_APP_MESSAGE_KEYS),
        ad_click=("A user clicked an ad.", "ad_event_id"),
        ad_query=("The app requested an ad.", "ad_event_id"),
        ad_impression=("A user saw an ad.", "ad_event_id value"),
        ad_exposure=("At least one ad was on screen.", f"{_SCREEN_KEYS} exposure_time"),
        adunit_exposure=("An ad unit was on screen.", f"{_SCREEN_KEYS} exposure_time"),
        ad_reward=("An ad gave the user a reward.", "ad_unit_code reward_type reward_value"),
    ),
}

ECOMMERCE_EVENTS = (
    "add_payment_info",
    "add_shipping_info",
    "add_to_cart",
    "add_to_wishlist",
    "begin_checkout",
    "generate_lead",
    "purchase",
    "refund",
    "remove_from_cart",
    "view_cart",
    "view_item",
    "view_item_list",
)
FORM_EVENTS = ("form_start", "form_submit")
