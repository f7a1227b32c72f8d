"""The events of the stored warehouses, by property id, and those of the date that arrives after the upgrade."""

import datetime as dt

from ga4sdk.testing import event, purchase, refund, session

RETAINED_DATE = dt.date(2026, 4, 20)
"""The last stored date. It is over five weeks after the others, so `fold` has stored their aggregates."""
NEXT_DATE = dt.date(2026, 4, 21)
MUG = {"item_id": "mug", "item_name": "Mug", "price": 20.0, "quantity": 2}


def _build_context(user, session_id, time):
    return {"user": user, "session": session_id, "at": f"2026-{time}"}


def _create_tied_views():
    """Return two page views and an engagement event with one timestamp, which only the batch fields order."""
    common = _build_context("cy", 9, "04-20 12:00") | {"batch_page_id": 1, "batch_ordering_id": 1}
    return [
        event(page="/first", batch_event_index=1, **common),
        event("user_engagement", page="/first", params={"engagement_time_msec": 700}, batch_event_index=2, **common),
        event(page="/second", batch_event_index=3, **common),
        event(
            "user_engagement",
            page="/second",
            params={"engagement_time_msec": 50},
            **_build_context("cy", 9, "04-20 12:01")
            | {"batch_page_id": 2, "batch_ordering_id": 2, "batch_event_index": 1},
        ),
    ]


STORED_EVENTS = {
    "123": [
        *session("/?gclid=abc", "/shop?email=ann%40example.com", **_build_context("ann", 1, "03-01 09:00")),
        event("select_item", items=[MUG | {"item_list_name": "Offers"}], **_build_context("ann", 1, "03-01 09:02")),
        event("add_to_cart", items=[MUG], **_build_context("ann", 1, "03-01 09:03")),
        event(page="/", **_build_context(None, None, "03-01 12:00")),
        *session("/", **_build_context("ann", 2, "03-02 09:00")),
        purchase(
            "A",
            40.0,
            items=[MUG],
            user_id="a",
            user_properties={"plan": "pro"},
            **_build_context("ann", 2, "03-02 09:04"),
        ),
        *session("/blog", "/shop", source="letter", medium="email", **_build_context("bob", 1, "03-02 23:59")),
        event("scroll", page="/shop", params={"engagement_time_msec": 9000}, **_build_context("bob", 1, "03-03 00:02")),
        purchase("B", 40.0, items=[MUG], **_build_context("bob", 1, "03-03 00:03")),
        refund("A", 10.0, **_build_context("ann", None, "03-03 09:00")),
        *_create_tied_views(),
        *session("/shop?ref=partner", source="news", medium="email", **_build_context("ann", 3, "04-20 23:58")),
    ],
    "456": [
        *session("/", referrer="https://www.google.com/", **_build_context("ann", 1, "03-01 15:00")),
        purchase("A", 5.0, **_build_context("ann", 1, "03-01 15:01")),
        *session("/shop", **_build_context("dee", 1, "04-20 15:00")),
    ],
}
NEXT_EVENTS = {
    "123": [
        purchase("C", 40.0, items=[MUG], **_build_context("ann", 3, "04-21 00:02")),
        *session("/shop", **_build_context("bob", 2, "04-21 08:00")),
        purchase("B", 40.0, items=[MUG], **_build_context("bob", 2, "04-21 08:01")),
        refund("A", 5.0, **_build_context("ann", None, "04-21 09:00")),
    ],
    "456": session("/", **_build_context("dee", 2, "04-21 15:00")),
}
