"""Precomputed event sequences. Each visit replays one journey, with its own products and speed."""

import functools
import random
from typing import NamedTuple

import attrs
import numpy as np

from ga4sdk.testing.sample.keyed_random import NumpyArray

PRODUCTS_PER_VISIT = 3
"""The number of products that a visit can view. An item mask has one bit for each."""
PREVIOUS_ORDER_MASK = -1
"""The item mask that refers to the items of the user's previous order."""

# Journey indexes. The three follow-up journeys depend on the user's previous visit, and precede the regular ones.
RECEIPT_JOURNEY, REFUND_JOURNEY, STALE_TAB_JOURNEY, FIRST_REGULAR_JOURNEY = range(4)
_REGULAR_JOURNEY_COUNT = 2000


class Step(NamedTuple):
    """One event of a journey. The defaults describe the first event."""

    event_name: str
    page_type: str
    product_index: int
    previous_page_type: str = ""
    previous_product_index: int = 0
    page_index: int = 0
    batch_ordering_id: int = 1
    batch_event_index: int = 1
    elapsed_seconds: float = 0.0
    item_mask: int = 0
    is_signed_in: bool = False


@attrs.define
class _JourneyBuilder:
    rng: random.Random
    steps: list[Step] = attrs.Factory(list)
    cart_mask: int = 0

    def open_page(self, page_type: str, product_index: int = 0) -> None:
        if not self.steps:
            self.steps.append(Step("first_visit", page_type, product_index))
            self.add_to_batch("session_start")
            self.add_to_batch("firebase_campaign")
            self.add_to_batch("page_view")
            return
        previous = self.steps[-1]
        page_view = self._build_next_step("page_view", 0)._replace(
            page_type=page_type,
            product_index=product_index,
            previous_page_type=previous.page_type,
            previous_product_index=previous.product_index,
            page_index=previous.page_index + 1,
            batch_ordering_id=1,
        )
        self.steps.append(page_view)

    def add_to_batch(self, event_name: str, item_mask: int = 0) -> None:
        """Add an event to the batch of the previous event, whose timestamp it shares."""
        previous = self.steps[-1]
        index = previous.batch_event_index + 1
        self.steps.append(previous._replace(event_name=event_name, item_mask=item_mask, batch_event_index=index))

    def add_event(self, event_name: str, item_mask: int = 0, probability: float = 1) -> bool:
        """Add an event in a new batch with the given `probability`, and return whether it was added."""
        is_added = self.rng.random() < probability
        if is_added:
            self.steps.append(self._build_next_step(event_name, item_mask))
        return is_added

    def _build_next_step(self, event_name: str, item_mask: int) -> Step:
        previous = self.steps[-1]
        return previous._replace(
            event_name=event_name,
            item_mask=item_mask,
            batch_ordering_id=previous.batch_ordering_id + 1,
            batch_event_index=1,
            elapsed_seconds=previous.elapsed_seconds + 1 + self.rng.expovariate(1 / 25),
            is_signed_in=previous.is_signed_in or event_name in ("login", "sign_up"),
        )


def _visit_home(journey: _JourneyBuilder) -> None:
    journey.open_page("home")
    journey.add_to_batch("view_promotion", 1)
    journey.add_event("select_promotion", 1, probability=0.15)


def _visit_guide(journey: _JourneyBuilder) -> None:
    journey.open_page("guide")
    journey.add_event("file_download", probability=0.1)
    journey.add_event("click", probability=0.1)
    if journey.add_event("form_start", probability=0.15) and journey.add_event("form_submit", probability=0.6):
        journey.add_to_batch("generate_lead")


def _visit_search(journey: _JourneyBuilder) -> None:
    journey.open_page("search")
    journey.add_to_batch("view_search_results")


def _visit_category(journey: _JourneyBuilder) -> None:
    journey.open_page("category")
    journey.add_to_batch("view_item_list", 2**PRODUCTS_PER_VISIT - 1)
    product_index = journey.rng.randrange(PRODUCTS_PER_VISIT)
    if journey.add_event("select_item", 1 << product_index, probability=0.4):
        _visit_product(journey, product_index)


def _visit_product(journey: _JourneyBuilder, product_index: int | None = None) -> None:
    if product_index is None:
        product_index = journey.rng.randrange(PRODUCTS_PER_VISIT)
    item_mask = 1 << product_index
    journey.open_page("product", product_index)
    journey.add_to_batch("view_item", item_mask)
    journey.add_event("add_to_wishlist", item_mask, probability=0.04)
    if journey.add_event("add_to_cart", item_mask, probability=0.17):
        journey.cart_mask |= item_mask


def _visit_cart(journey: _JourneyBuilder) -> None:
    journey.open_page("cart")
    journey.add_to_batch("view_cart", journey.cart_mask)
    first_item_mask = journey.cart_mask & -journey.cart_mask
    if journey.add_event("remove_from_cart", first_item_mask, probability=0.15):
        journey.cart_mask -= first_item_mask
    if journey.cart_mask and journey.rng.random() < 0.7:
        _visit_checkout(journey)


def _visit_login(journey: _JourneyBuilder, probability: float) -> None:
    if not journey.steps[-1].is_signed_in and journey.rng.random() < probability:
        journey.open_page("login")
        journey.add_event("login" if journey.rng.random() < 0.7 else "sign_up")


def _visit_checkout(journey: _JourneyBuilder) -> None:
    _visit_login(journey, probability=0.6)
    journey.open_page("checkout")
    journey.add_to_batch("begin_checkout", journey.cart_mask)
    for event_name in ("add_shipping_info", "add_payment_info"):
        if not journey.add_event(event_name, journey.cart_mask, probability=0.8):
            return
    journey.open_page("receipt")
    journey.add_to_batch("purchase", journey.cart_mask)


_PAGE_WEIGHTS = {_visit_home: 22, _visit_category: 28, _visit_product: 30, _visit_search: 8, _visit_guide: 12}


def _generate_regular_journey(rng: random.Random) -> list[Step]:
    journey = _JourneyBuilder(rng)
    while not journey.steps or rng.random() < 0.52:
        [visit_page] = rng.choices(list(_PAGE_WEIGHTS), list(_PAGE_WEIGHTS.values()))
        visit_page(journey)
        journey.add_event("scroll", probability=0.55)
        journey.add_event("user_engagement", probability=0.75)
        journey.add_event("in_app_purchase", probability=0.004)
        _visit_login(journey, probability=0.03)
    if journey.cart_mask and rng.random() < 0.7:
        _visit_cart(journey)
    return journey.steps


def _build_follow_up_journeys(rng: random.Random) -> list[list[Step]]:
    """Build the journeys at `RECEIPT_JOURNEY`, `REFUND_JOURNEY` and `STALE_TAB_JOURNEY`."""
    receipt = _JourneyBuilder(rng)
    receipt.open_page("receipt")
    receipt.add_to_batch("purchase", PREVIOUS_ORDER_MASK)
    return [
        receipt.steps,
        [Step("refund", "receipt", 0, item_mask=PREVIOUS_ORDER_MASK)],
        [Step("user_engagement", "home", 0, batch_ordering_id=9)],
    ]


@attrs.frozen(eq=False)
class Journeys:
    """All journeys in columnar form.

    Attributes:
        steps: One array per field of `Step`, with the steps of all journeys concatenated.
        offsets: The index of each journey's first step.
        lengths: The number of steps in each journey.
        purchase_masks: The item mask of each journey's purchase, or 0 if it has none.
    """

    steps: dict[str, NumpyArray]
    offsets: NumpyArray
    lengths: NumpyArray
    purchase_masks: NumpyArray


@functools.cache
def get_journeys() -> Journeys:
    """Return the journeys, which are the same for every seed."""
    rng = random.Random(0)
    journeys = _build_follow_up_journeys(rng) + [_generate_regular_journey(rng) for _ in range(_REGULAR_JOURNEY_COUNT)]
    columns = zip(*(step for journey in journeys for step in journey), strict=True)
    lengths = np.array([len(journey) for journey in journeys])
    purchase_masks = [sum(step.item_mask for step in journey if step.event_name == "purchase") for journey in journeys]
    steps = {name: np.array(values) for name, values in zip(Step._fields, columns, strict=True)}
    return Journeys(steps, np.cumsum(lengths) - lengths, lengths, np.array(purchase_masks))


@functools.cache
def encode_step_field(field_name: str) -> tuple[list[str], NumpyArray]:
    """Dictionary-encode a string field of `Step`. Return its distinct values, and each step's index into them."""
    values, codes = np.unique(get_journeys().steps[field_name], return_inverse=True)
    return values.tolist(), codes
