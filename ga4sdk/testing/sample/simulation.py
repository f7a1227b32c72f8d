"""Simulates the visits and events of one date as flat NumPy arrays.

A user is identified by the date of their first visit and an index. All their attributes derive from those two values.
An `epoch_day` is a date as the number of days since 1970-01-01.
"""

import functools

import attrs
import numpy as np

from ga4sdk.testing.sample import site
from ga4sdk.testing.sample.journeys import (
    FIRST_REGULAR_JOURNEY,
    RECEIPT_JOURNEY,
    REFUND_JOURNEY,
    STALE_TAB_JOURNEY,
    encode_step_field,
    get_journeys,
)
from ga4sdk.testing.sample.keyed_random import KeyedRandom, NumpyArray

SECONDS_PER_DAY = 86_400
MICROS_PER_SECOND = 1_000_000

# A user has one visit slot per element: the days since their first visit, and the probability of a visit on that date.
_SLOT_DAY_OFFSETS = np.array([0, 1, 2, 3, 5, 7, 10, 14, 21, 29, 38])
_SLOT_PROBABILITIES = np.array([1, 0.16, 0.1, 0.08, 0.07, 0.07, 0.05, 0.04, 0.03, 0.02, 0.02])
_SLOTS = np.arange(len(_SLOT_DAY_OFFSETS))
_VISITS_PER_USER = float(_SLOT_PROBABILITIES.sum())

_WEEKDAY_FACTORS = np.array([0.95, 0.8, 1.0, 1.2, 1.1, 1.0, 0.95])  # Starts on Thursday, like epoch day 0.
_HOUR_WEIGHTS = (3, 2, 1, 1, 1, 2, 3, 4, 5, 6, 6, 7, 8, 7, 6, 6, 6, 7, 8, 9, 10, 9, 7, 5)
_CONSENT_DENIAL_RATE = 0.04
_DUPLICATE_RATE = 0.002
_APP_ONLY_EVENTS = ("firebase_campaign", "in_app_purchase")
_WEB_ONLY_EVENTS = ("scroll", "click", "file_download", "form_start", "form_submit")


@attrs.frozen(eq=False)
class Visits:
    """Parallel arrays with one element per visit. Times are in seconds since 1970.

    Attributes:
        order_random: Draws the products and the order. A follow-up visit has the generator of the previous visit.
        previous_order_mask: The item mask of the previous visit's purchase.
        source_index: The visit's index into `site.TRAFFIC_SOURCES`.
        first_source_index: The `source_index` of the user's first visit.
    """

    user_random: KeyedRandom
    visit_random: KeyedRandom
    order_random: KeyedRandom
    first_visit_time: NumpyArray
    start_time: NumpyArray
    ga_session_id: NumpyArray
    session_number: NumpyArray
    journey_index: NumpyArray
    previous_order_mask: NumpyArray
    source_index: NumpyArray
    first_source_index: NumpyArray
    has_consent: NumpyArray


def simulate_visits(epoch_day: int, user_indexes: range, mean_new_users: float, root_random: KeyedRandom) -> Visits:
    """Simulate the visits of the users in `user_indexes` that start on `epoch_day` or on the previous date."""
    user_random, first_epoch_day, slot = _select_visitors(epoch_day, user_indexes, mean_new_users, root_random)
    has_visit = user_random[:, None].derive_children(_SLOTS).draw_bool("visits", _SLOT_PROBABILITIES)
    has_earlier_visit = has_visit & (slot[:, None] > _SLOTS)
    previous_slot = (has_earlier_visit * _SLOTS).max(axis=1)
    visit_random, previous_random = user_random.derive_children(slot), user_random.derive_children(previous_slot)
    is_returning = slot > 0

    journey_index = _draw_journey(visit_random, previous_random, is_returning)
    is_follow_up, is_stale_tab = journey_index < FIRST_REGULAR_JOURNEY, journey_index == STALE_TAB_JOURNEY
    start_time = _draw_start_time(user_random, first_epoch_day, slot)

    sources = site.TRAFFIC_SOURCES
    first_source_index = user_random.draw_index("origin", [source.new_user_weight for source in sources])
    return_source_index = visit_random.draw_index("origin", [source.returning_user_weight for source in sources])
    return Visits(
        user_random=user_random,
        visit_random=visit_random,
        order_random=user_random.derive_children(np.where(is_follow_up, previous_slot, slot)),
        first_visit_time=_draw_start_time(user_random, first_epoch_day, 0),
        start_time=start_time,
        ga_session_id=np.where(is_stale_tab, _draw_start_time(user_random, first_epoch_day, previous_slot), start_time),
        session_number=has_earlier_visit.sum(axis=1) + 1 - is_stale_tab,
        journey_index=journey_index,
        previous_order_mask=get_journeys().purchase_masks[_draw_regular_journey(previous_random)],
        source_index=np.select(
            [is_follow_up, is_returning], [site.DIRECT_INDEX, return_source_index], first_source_index
        ),
        first_source_index=first_source_index,
        has_consent=~user_random.draw_bool("refuses consent", _CONSENT_DENIAL_RATE),
    )


def compute_max_new_users(mean_new_users: float) -> int:
    """Compute the number of new users on the weekday with the most traffic."""
    return int(np.ceil(mean_new_users * _WEEKDAY_FACTORS.max()))


def _select_visitors(
    epoch_day: int, user_indexes: range, mean_new_users: float, root_random: KeyedRandom
) -> tuple[KeyedRandom, NumpyArray, NumpyArray]:
    """Return the user's generator, the user's first epoch day and the visit slot, for each visit."""
    grid = np.meshgrid([epoch_day - 1, epoch_day], _SLOTS, np.arange(user_indexes.start, user_indexes.stop))
    visit_epoch_day, slot, user_index = (axis.ravel() for axis in grid)
    first_epoch_day = visit_epoch_day - _SLOT_DAY_OFFSETS[slot]
    user_random = root_random.derive_children(first_epoch_day).derive_children(user_index)
    user_exists = user_index < mean_new_users * _WEEKDAY_FACTORS[first_epoch_day % 7]
    has_visit = user_exists & user_random.derive_children(slot).draw_bool("visits", _SLOT_PROBABILITIES[slot])
    return user_random[has_visit], first_epoch_day[has_visit], slot[has_visit]


def _draw_start_time(user_random: KeyedRandom, first_epoch_day: NumpyArray, slot: NumpyArray | int) -> NumpyArray:
    visit_random = user_random.derive_children(slot)
    midnight = (first_epoch_day + _SLOT_DAY_OFFSETS[slot]) * SECONDS_PER_DAY
    hour, second = visit_random.draw_index("hour", _HOUR_WEIGHTS), visit_random.draw_int("second", 3600)
    return np.asarray(midnight + hour * 3600 + second)


def _draw_regular_journey(visit_random: KeyedRandom) -> NumpyArray:
    return FIRST_REGULAR_JOURNEY + visit_random.draw_int("journey", len(get_journeys().offsets) - FIRST_REGULAR_JOURNEY)


def _draw_journey(visit_random: KeyedRandom, previous_random: KeyedRandom, is_returning: NumpyArray) -> NumpyArray:
    """Draw journey indexes. A follow-up never replaces a purchase, so the next visit can recompute that purchase."""
    purchase_masks = get_journeys().purchase_masks
    regular_index = _draw_regular_journey(visit_random)
    is_replaceable = is_returning & (purchase_masks[regular_index] == 0)
    follows_purchase = is_replaceable & (purchase_masks[_draw_regular_journey(previous_random)] > 0)
    draw = visit_random.draw_uniform("follow-up")
    conditions = [follows_purchase & (draw < 0.15), follows_purchase & (draw < 0.35), is_replaceable & (draw > 0.995)]
    return np.select(conditions, [RECEIPT_JOURNEY, REFUND_JOURNEY, STALE_TAB_JOURNEY], regular_index)


@attrs.frozen(eq=False, slots=False)
class Events:
    """Parallel arrays with one element per event: its index into `visits`, and its index into `Journeys.steps`."""

    visits: Visits
    visit_index: NumpyArray
    step_index: NumpyArray
    is_app: bool

    def __len__(self) -> int:
        return len(self.visit_index)

    def __getitem__(self, indexes: NumpyArray) -> Events:
        return Events(self.visits, self.visit_index[indexes], self.step_index[indexes], self.is_app)

    def get_step_field(self, field_name: str) -> NumpyArray:
        return get_journeys().steps[field_name][self.step_index]

    def has_name(self, *event_names: str) -> NumpyArray:
        """Return a mask of the events whose name is one of `event_names`."""
        distinct_names, codes = encode_step_field("event_name")
        return np.array([name in event_names for name in distinct_names])[codes[self.step_index]]

    @functools.cached_property
    def user_random(self) -> KeyedRandom:
        return self.visits.user_random[self.visit_index]

    @functools.cached_property
    def order_random(self) -> KeyedRandom:
        return self.visits.order_random[self.visit_index]

    @functools.cached_property
    def event_random(self) -> KeyedRandom:
        return self.visits.visit_random[self.visit_index].derive_children(self.step_index)

    @functools.cached_property
    def has_consent(self) -> NumpyArray:
        return np.take(self.visits.has_consent, self.visit_index)

    @functools.cached_property
    def is_client_side(self) -> NumpyArray:
        """False for refunds, which the store's server sends with no page and no session."""
        return np.not_equal(self.visits.journey_index[self.visit_index], REFUND_JOURNEY)

    @functools.cached_property
    def uses_paypal(self) -> NumpyArray:
        return self.order_random.draw_bool("paypal", 0.3)

    @functools.cached_property
    def timestamp_micros(self) -> NumpyArray:
        visit_random = self.visits.visit_random
        start = self.visits.start_time * MICROS_PER_SECOND + visit_random.draw_int("microsecond", MICROS_PER_SECOND)
        time_scale = (0.4 + 2 * visit_random.draw_uniform("pace")) * MICROS_PER_SECOND
        elapsed = self.get_step_field("elapsed_seconds") * time_scale[self.visit_index]
        return np.asarray(start[self.visit_index] + elapsed.astype(np.int64))

    @functools.cached_property
    def category_index(self) -> NumpyArray:
        return self.order_random.draw_int("category", len(site.CATEGORIES))

    def get_catalog_index(self, product_index: NumpyArray) -> NumpyArray:
        """Convert indexes among the products of a visit to indexes into `site.PRODUCTS`."""
        category_size = site.PRODUCTS_PER_CATEGORY
        index_in_category = (self.order_random.draw_int("product", category_size) + product_index) % category_size
        return np.asarray(self.category_index * category_size + index_in_category)

    @functools.cached_property
    def site_page_index(self) -> NumpyArray:
        """The page's index into `site.PAGES`."""
        return self._find_page("page_type", "product_index")

    @functools.cached_property
    def previous_site_page_index(self) -> NumpyArray:
        return self._find_page("previous_page_type", "previous_product_index")

    def _find_page(self, page_type_field: str, product_field: str) -> NumpyArray:
        page_types, codes = encode_step_field(page_type_field)
        first_indexes = np.array([site.PAGE_TYPES.index(page_type or "home") for page_type in page_types])
        first_index = first_indexes[codes[self.step_index]]
        conditions = [first_index == site.PAGE_TYPES.index(page_type) for page_type in ("category", "product")]
        offsets = [self.category_index, self.get_catalog_index(self.get_step_field(product_field))]
        return np.asarray(first_index + np.select(conditions, offsets, 0))


def simulate_events(epoch_day: int, visits: Visits, is_app: bool, rng: np.random.Generator) -> Events:
    """Return the events of `visits` that occur on `epoch_day`, shuffled and with a few duplicates."""
    events = _expand_visits(visits, is_app)
    is_on_date = events.timestamp_micros // (SECONDS_PER_DAY * MICROS_PER_SECOND) == epoch_day
    indexes = np.flatnonzero(is_on_date & _is_sent(events))
    duplicate_indexes = indexes[rng.random(len(indexes)) < _DUPLICATE_RATE]
    return events[rng.permutation(np.append(indexes, duplicate_indexes))]


@functools.cache
def estimate_events_per_user(is_app: bool) -> float:
    """Estimate the mean number of events in a user's lifetime."""
    journeys = get_journeys()
    event_names = journeys.steps["event_name"][journeys.offsets[FIRST_REGULAR_JOURNEY] :]
    is_always_sent = ~np.isin(event_names, ("first_visit", "firebase_campaign", *_get_unsupported_events(is_app)))
    events_per_visit = is_always_sent.sum() / (len(journeys.offsets) - FIRST_REGULAR_JOURNEY)
    if is_app:
        events_per_visit += 0.7  # Visits that are not direct send `firebase_campaign`.
    return float(1 + _VISITS_PER_USER * events_per_visit)


def _get_unsupported_events(is_app: bool) -> tuple[str, ...]:
    return _WEB_ONLY_EVENTS if is_app else _APP_ONLY_EVENTS


def _expand_visits(visits: Visits, is_app: bool) -> Events:
    """Return one event for each step of each visit's journey."""
    journeys = get_journeys()
    lengths = journeys.lengths[visits.journey_index]
    visit_index = np.repeat(np.arange(len(lengths)), lengths)
    index_in_visit = np.arange(len(visit_index)) - (np.cumsum(lengths) - lengths)[visit_index]
    return Events(visits, visit_index, journeys.offsets[visits.journey_index][visit_index] + index_in_visit, is_app)


def _is_sent(events: Events) -> NumpyArray:
    visits, visit_index = events.visits, events.visit_index
    is_dropped = (
        events.has_name(*_get_unsupported_events(events.is_app))
        | (events.has_name("first_visit") & (visits.session_number > 1)[visit_index])
        | (events.has_name("session_start") & visits.visit_random.draw_bool("start is lost", 0.015)[visit_index])
        | (events.has_name("firebase_campaign") & (visits.source_index == site.DIRECT_INDEX)[visit_index])
    )
    return np.asarray(~is_dropped)
