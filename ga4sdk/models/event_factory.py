"""`EventFactory`: creates `Event` models that inherit its settings, additions and hooks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from ga4sdk.builder import converters
from ga4sdk.builder.publishing import Publishable
from ga4sdk.builder.settings import setting
from ga4sdk.errors import DefinitionError
from ga4sdk.models.event import Event, EventSettings
from ga4sdk.models.event_catalogue import CATALOGUE, ECOMMERCE_EVENTS, FORM_EVENTS
from ga4sdk.sql.identifiers import normalize_identifier


class CatalogueMethods[EventT](ABC):
    """One `create_<name>()` method per catalogue event, declared explicitly for editors and type checkers."""

    @abstractmethod
    def create(self, name: str) -> EventT:
        """Return the model of the events named `name`."""

    def create_login(self) -> EventT:
        """Return the `login` model. A user logged in."""
        return self.create("login")

    def create_sign_up(self) -> EventT:
        """Return the `sign_up` model. A user created an account."""
        return self.create("sign_up")

    def create_search(self) -> EventT:
        """Return the `search` model. A user searched."""
        return self.create("search")

    def create_select_content(self) -> EventT:
        """Return the `select_content` model. A user selected content."""
        return self.create("select_content")

    def create_share(self) -> EventT:
        """Return the `share` model. A user shared content."""
        return self.create("share")

    def create_join_group(self) -> EventT:
        """Return the `join_group` model. A user joined a group."""
        return self.create("join_group")

    def create_tutorial_begin(self) -> EventT:
        """Return the `tutorial_begin` model. A user began the tutorial."""
        return self.create("tutorial_begin")

    def create_tutorial_complete(self) -> EventT:
        """Return the `tutorial_complete` model. A user finished the tutorial."""
        return self.create("tutorial_complete")

    def create_earn_virtual_currency(self) -> EventT:
        """Return the `earn_virtual_currency` model. A user earned virtual currency."""
        return self.create("earn_virtual_currency")

    def create_spend_virtual_currency(self) -> EventT:
        """Return the `spend_virtual_currency` model. A user spent virtual currency."""
        return self.create("spend_virtual_currency")

    def create_view_item(self) -> EventT:
        """Return the `view_item` model. A user viewed an item."""
        return self.create("view_item")

    def create_view_cart(self) -> EventT:
        """Return the `view_cart` model. A user viewed the cart."""
        return self.create("view_cart")

    def create_add_to_cart(self) -> EventT:
        """Return the `add_to_cart` model. Items were added to the cart."""
        return self.create("add_to_cart")

    def create_remove_from_cart(self) -> EventT:
        """Return the `remove_from_cart` model. Items were removed from the cart."""
        return self.create("remove_from_cart")

    def create_add_to_wishlist(self) -> EventT:
        """Return the `add_to_wishlist` model. Items were added to a wishlist."""
        return self.create("add_to_wishlist")

    def create_view_item_list(self) -> EventT:
        """Return the `view_item_list` model. A user viewed an item list."""
        return self.create("view_item_list")

    def create_select_item(self) -> EventT:
        """Return the `select_item` model. A user selected an item from a list."""
        return self.create("select_item")

    def create_view_promotion(self) -> EventT:
        """Return the `view_promotion` model. A user viewed a promotion."""
        return self.create("view_promotion")

    def create_select_promotion(self) -> EventT:
        """Return the `select_promotion` model. A user selected a promotion."""
        return self.create("select_promotion")

    def create_begin_checkout(self) -> EventT:
        """Return the `begin_checkout` model. A user started checkout."""
        return self.create("begin_checkout")

    def create_add_shipping_info(self) -> EventT:
        """Return the `add_shipping_info` model. A user submitted shipping information."""
        return self.create("add_shipping_info")

    def create_add_payment_info(self) -> EventT:
        """Return the `add_payment_info` model. A user submitted payment information."""
        return self.create("add_payment_info")

    def create_purchase(self) -> EventT:
        """Return the `purchase` model. A user placed an order."""
        return self.create("purchase")

    def create_refund(self) -> EventT:
        """Return the `refund` model. An order was fully or partially refunded."""
        return self.create("refund")

    def create_generate_lead(self) -> EventT:
        """Return the `generate_lead` model. A user became a lead."""
        return self.create("generate_lead")

    def create_qualify_lead(self) -> EventT:
        """Return the `qualify_lead` model. A lead was qualified."""
        return self.create("qualify_lead")

    def create_disqualify_lead(self) -> EventT:
        """Return the `disqualify_lead` model. A lead was disqualified."""
        return self.create("disqualify_lead")

    def create_working_lead(self) -> EventT:
        """Return the `working_lead` model. A lead had contact with a representative."""
        return self.create("working_lead")

    def create_close_convert_lead(self) -> EventT:
        """Return the `close_convert_lead` model. A lead became a customer."""
        return self.create("close_convert_lead")

    def create_close_unconvert_lead(self) -> EventT:
        """Return the `close_unconvert_lead` model. A lead was closed with no sale."""
        return self.create("close_unconvert_lead")

    def create_level_start(self) -> EventT:
        """Return the `level_start` model. A player began a level."""
        return self.create("level_start")

    def create_level_end(self) -> EventT:
        """Return the `level_end` model. A player ended a level."""
        return self.create("level_end")

    def create_level_up(self) -> EventT:
        """Return the `level_up` model. A player reached a new level."""
        return self.create("level_up")

    def create_post_score(self) -> EventT:
        """Return the `post_score` model. A player posted a score."""
        return self.create("post_score")

    def create_unlock_achievement(self) -> EventT:
        """Return the `unlock_achievement` model. A player earned an achievement."""
        return self.create("unlock_achievement")

    def create_first_visit(self) -> EventT:
        """Return the `first_visit` model. A user visited the site for the first time."""
        return self.create("first_visit")

    def create_session_start(self) -> EventT:
        """Return the `session_start` model. A session began, on the site or in the app."""
        return self.create("session_start")

    def create_user_engagement(self) -> EventT:
        """Return the `user_engagement` model. The page or the app was in the foreground."""
        return self.create("user_engagement")

    def create_scroll(self) -> EventT:
        """Return the `scroll` model. A user scrolled down a page."""
        return self.create("scroll")

    def create_page_view(self) -> EventT:
        """Return the `page_view` model. A page was viewed."""
        return self.create("page_view")

    def create_click(self) -> EventT:
        """Return the `click` model. A user clicked an outbound link."""
        return self.create("click")

    def create_file_download(self) -> EventT:
        """Return the `file_download` model. A user clicked a link to a file."""
        return self.create("file_download")

    def create_view_search_results(self) -> EventT:
        """Return the `view_search_results` model. A user viewed site search results."""
        return self.create("view_search_results")

    def create_form_start(self) -> EventT:
        """Return the `form_start` model. A user started a form."""
        return self.create("form_start")

    def create_form_submit(self) -> EventT:
        """Return the `form_submit` model. A user submitted a form."""
        return self.create("form_submit")

    def create_video_start(self) -> EventT:
        """Return the `video_start` model. An embedded video began to play."""
        return self.create("video_start")

    def create_video_progress(self) -> EventT:
        """Return the `video_progress` model. An embedded video reached a progress threshold."""
        return self.create("video_progress")

    def create_video_complete(self) -> EventT:
        """Return the `video_complete` model. An embedded video played to its end."""
        return self.create("video_complete")

    def create_first_open(self) -> EventT:
        """Return the `first_open` model. The app was opened for the first time since it was installed."""
        return self.create("first_open")

    def create_app_remove(self) -> EventT:
        """Return the `app_remove` model. The app was uninstalled."""
        return self.create("app_remove")

    def create_app_clear_data(self) -> EventT:
        """Return the `app_clear_data` model. The app's data was cleared."""
        return self.create("app_clear_data")

    def create_screen_view(self) -> EventT:
        """Return the `screen_view` model. A screen was viewed."""
        return self.create("screen_view")

    def create_app_update(self) -> EventT:
        """Return the `app_update` model. The app was opened after an update."""
        return self.create("app_update")

    def create_os_update(self) -> EventT:
        """Return the `os_update` model. The operating system was updated."""
        return self.create("os_update")

    def create_app_exception(self) -> EventT:
        """Return the `app_exception` model. The app crashed or raised an exception."""
        return self.create("app_exception")

    def create_error(self) -> EventT:
        """Return the `error` model. An event could not be collected."""
        return self.create("error")

    def create_in_app_purchase(self) -> EventT:
        """Return the `in_app_purchase` model. A user made an in-app purchase."""
        return self.create("in_app_purchase")

    def create_app_store_refund(self) -> EventT:
        """Return the `app_store_refund` model. The app store refunded a purchase."""
        return self.create("app_store_refund")

    def create_app_store_subscription_cancel(self) -> EventT:
        """Return the `app_store_subscription_cancel` model. A subscription was cancelled."""
        return self.create("app_store_subscription_cancel")

    def create_app_store_subscription_convert(self) -> EventT:
        """Return the `app_store_subscription_convert` model. A free trial became a paid subscription."""
        return self.create("app_store_subscription_convert")

    def create_app_store_subscription_renew(self) -> EventT:
        """Return the `app_store_subscription_renew` model. A subscription was renewed."""
        return self.create("app_store_subscription_renew")

    def create_firebase_campaign(self) -> EventT:
        """Return the `firebase_campaign` model. The app was opened from a campaign."""
        return self.create("firebase_campaign")

    def create_dynamic_link_app_open(self) -> EventT:
        """Return the `dynamic_link_app_open` model. A dynamic link reopened the app."""
        return self.create("dynamic_link_app_open")

    def create_dynamic_link_app_update(self) -> EventT:
        """Return the `dynamic_link_app_update` model. A dynamic link opened the app after an update."""
        return self.create("dynamic_link_app_update")

    def create_dynamic_link_first_open(self) -> EventT:
        """Return the `dynamic_link_first_open` model. A dynamic link opened the app for the first time."""
        return self.create("dynamic_link_first_open")

    def create_notification_receive(self) -> EventT:
        """Return the `notification_receive` model. A notification reached the app in the background."""
        return self.create("notification_receive")

    def create_notification_foreground(self) -> EventT:
        """Return the `notification_foreground` model. A notification reached the app while in use."""
        return self.create("notification_foreground")

    def create_notification_open(self) -> EventT:
        """Return the `notification_open` model. A user opened a notification."""
        return self.create("notification_open")

    def create_notification_dismiss(self) -> EventT:
        """Return the `notification_dismiss` model. A user dismissed a notification."""
        return self.create("notification_dismiss")

    def create_firebase_in_app_message_action(self) -> EventT:
        """Return the `firebase_in_app_message_action` model. A user acted on an in-app message."""
        return self.create("firebase_in_app_message_action")

    def create_firebase_in_app_message_dismiss(self) -> EventT:
        """Return the `firebase_in_app_message_dismiss` model. A user dismissed an in-app message."""
        return self.create("firebase_in_app_message_dismiss")

    def create_firebase_in_app_message_impression(self) -> EventT:
        """Return the `firebase_in_app_message_impression` model. A user saw an in-app message."""
        return self.create("firebase_in_app_message_impression")

    def create_ad_click(self) -> EventT:
        """Return the `ad_click` model. A user clicked an ad."""
        return self.create("ad_click")

    def create_ad_query(self) -> EventT:
        """Return the `ad_query` model. The app requested an ad."""
        return self.create("ad_query")

    def create_ad_impression(self) -> EventT:
        """Return the `ad_impression` model. A user saw an ad."""
        return self.create("ad_impression")

    def create_ad_exposure(self) -> EventT:
        """Return the `ad_exposure` model. At least one ad was on screen."""
        return self.create("ad_exposure")

    def create_adunit_exposure(self) -> EventT:
        """Return the `adunit_exposure` model. An ad unit was on screen."""
        return self.create("adunit_exposure")

    def create_ad_reward(self) -> EventT:
        """Return the `ad_reward` model. An ad gave the user a reward."""
        return self.create("ad_reward")


class EventFactory(EventSettings, Publishable, CatalogueMethods[Event]):
    """Creates `Event` models. Its settings, additions and hooks apply to all of them, including those created earlier.

    Attributes:
        prefix: The prefix of the table name of each model that is created after it is set.

    Examples:
        >>> factory = ga4.EventFactory(ga4.FileExport("exports"), prefix="web_")
        >>> factory.create_login().name, factory.create("newsletter_signup").name
        ('web_login', 'web_newsletter_signup')
    """

    prefix: str = setting("", converters.validate_string)

    def create(self, name: str) -> Event:
        """Return the model of the events named `name`. Repeated calls return the same object.

        Args:
            name: The name of a standard or custom event.

        Raises:
            DefinitionError: `name` is not a non-empty string.
        """
        if not isinstance(name, str) or not name:
            raise DefinitionError(f"name must be an event name, such as 'newsletter_signup', got {name!r}.")
        event = next((event for event in self.members() if event.event_name == name), None)
        if event is None:
            event = Event(None, name, name=normalize_identifier(self.prefix + name))
            event._parent = self
            self._append_additions("events", [event])
        return event

    def create_ecommerce_events(self) -> list[Event]:
        """Return the models of the twelve ecommerce funnel events, from `view_item_list` to `refund`."""
        return self._create_events(ECOMMERCE_EVENTS)

    def create_form_events(self) -> list[Event]:
        """Return the models of `form_start` and `form_submit`."""
        return self._create_events(FORM_EVENTS)

    def create_all(self) -> list[Event]:
        """Return the models of all recommended, enhanced measurement and automatic events, for web and apps."""
        return self._create_events(CATALOGUE)

    def members(self) -> Sequence[Event]:
        """Return the models that this factory has created, in order of creation."""
        return self._get_own_additions("events")

    def _create_events(self, names: Iterable[str]) -> list[Event]:
        return [self.create(name) for name in names]
