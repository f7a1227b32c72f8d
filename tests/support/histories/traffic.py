"""Generates the events of a few users, densely enough that sessions, lookback windows and transactions interact.

Distinct events differ in their timestamp or batch fields, so no result depends on the order of event ids.
"""

import datetime as dt
import math
from collections import defaultdict

from ga4sdk.testing import event, purchase, refund
from tests.support.histories.traffic_sources import (
    CLICK_WITH_CAMPAIGN,
    CLICK_WITHOUT_CAMPAIGN,
    DIRECT_SOURCES,
    REFERRER_SOURCES,
    TAGGED_SOURCES,
)

USERS = ("u1", "u2", "u3")
PAGES = ("/", "/shoes", "/shoes/boot?size=9", "/cart")
CURRENCY_BY_TRANSACTION = {"T1": "USD", "T2": "USD", "T3": "EUR", "T4": "GBP", "T5": "USD"}
USD_RATES = {"USD": 1, "EUR": 1.1, "GBP": 1.25}
FULLY_REFUNDED_IDS = ("T2", "T4")
MIN_ROWS_PER_DATE = 9
LOOKBACK = dt.timedelta(days=30)


def generate_traffic(rng, dates):
    """Generate the rows of each of `dates`, in chronological order. The property's time zone is often not UTC."""
    timezone = dt.timezone(dt.timedelta(hours=rng.choice((0, -8, 9))))
    visits, rows = [], defaultdict(list)
    for date in dates:
        midnight = dt.datetime.combine(date, dt.time(), timezone)
        boundary_visits = [visit for visit in visits if (visit.start + LOOKBACK).date() == date and rng.random() < 0.5]
        while boundary_visits or len(rows[f"{date:%Y%m%d}"]) < MIN_ROWS_PER_DATE:
            if boundary_visits:
                visit = _generate_visit_at_lookback_boundary(rng, boundary_visits.pop())
            else:
                visit = _generate_visit(rng, midnight, visits)
            visits.append(visit)
            for row in visit.rows:
                rows[row["event_date"]].append(row)
    return {date: sorted(rows[f"{date:%Y%m%d}"], key=lambda row: row["event_timestamp"]) for date in dates}


def _draw_duration(rng, **maximum):
    return dt.timedelta(**maximum) * rng.random() + dt.timedelta(microseconds=5)


def _generate_visit(rng, midnight, earlier_visits):
    if rng.random() < 0.25:
        start = midnight + dt.timedelta(days=1) - _draw_duration(rng, minutes=6)
    else:
        start = midnight + _draw_duration(rng, hours=23)
    [kind] = rng.choices(("new", "reused id", "no user", "no session"), (64, 18, 9, 9))
    visit = _VisitBuilder(rng, start, rng.choice(USERS), _draw_session_id(rng, start))
    if kind == "reused id" and earlier_visits:
        earlier_visit = rng.choice(earlier_visits)
        visit.user, visit.session_id = earlier_visit.user, earlier_visit.session_id
    if kind == "no user":
        visit.user = None
    if kind in ("no user", "no session"):
        visit.session_id = None
        visit.run_action(rng.choice((visit.add_purchase, visit.add_refund, visit.add_page_view)))
    else:
        visit.add_session(rng.choices((TAGGED_SOURCES, REFERRER_SOURCES, DIRECT_SOURCES), (40, 15, 45))[0])
    return visit


def _generate_visit_at_lookback_boundary(rng, earlier_visit):
    start = earlier_visit.start + LOOKBACK + dt.timedelta(microseconds=rng.choice((-1, 0, 0, 1)))
    visit = _VisitBuilder(rng, start, earlier_visit.user or USERS[0], _draw_session_id(rng, start))
    visit.add_session(DIRECT_SOURCES, max_actions=1)
    return visit


def _draw_session_id(rng, start):
    """Return the start time or, in 10% of visits, a small id that collides with those of other users."""
    return int(start.timestamp()) if rng.random() < 0.9 else rng.randint(1, 2)


class _VisitBuilder:
    def __init__(self, rng, start, user, session_id):
        self.rng = rng
        self.start = self.current_time = start
        self.user = user
        self.session_id = session_id
        self.user_id = None
        self.rows = []

    def add_session(self, sources, max_actions=4):
        self.add_landing_page(self.rng.choice(sources))
        weights = {
            self.add_page_view: 3,
            self.add_simultaneous_page_views: 1,
            self.add_engagement: 2,
            self.add_touch: 2,
            self.add_login: 2,
            self.add_item_event: 2,
            self.add_purchase: 5,
            self.add_refund: 2,
        }
        for _ in range(self.rng.randint(0, max_actions)):
            self.run_action(self.rng.choices(list(weights), list(weights.values()))[0])

    def run_action(self, action):
        is_long_gap = self.rng.random() < 0.08
        self.current_time += _draw_duration(self.rng, hours=50) if is_long_gap else _draw_duration(self.rng, minutes=8)
        action()

    def add_landing_page(self, source):
        if self.rng.random() < 0.6:
            start_source = CLICK_WITHOUT_CAMPAIGN if source is CLICK_WITH_CAMPAIGN else source
            self.add_row(event, "session_start", batch_event_index=self.rng.choice((None, 1)), **start_source)
        self.add_row(event, "page_view", batch_event_index=2, **source)

    def add_page_view(self, **batch_fields):
        self.add_row(event, "page_view", page=self.rng.choice(PAGES), referrer="/", **batch_fields)

    def add_simultaneous_page_views(self):
        """Add two page views that a more significant batch field orders opposite to `batch_event_index`."""
        field_name = self.rng.choice(("batch_page_id", "batch_ordering_id"))
        self.add_page_view(**{field_name: self.rng.choice((None, 9))}, batch_event_index=2)
        self.add_page_view(**{field_name: 10}, batch_event_index=1)

    def add_engagement(self):
        params = {"engagement_time_msec": self.rng.choice((1200, 350.0, "80")), "percent_scrolled": 90}
        self.add_row(event, self.rng.choice(("scroll", "user_engagement")), params=params)

    def add_touch(self):
        event_name = self.rng.choice(("page_view", "scroll"))
        self.add_row(event, event_name, **self.rng.choice(TAGGED_SOURCES + REFERRER_SOURCES))

    def add_login(self):
        self.user_id = self.rng.choice(("A", "B"))
        self.add_row(event, "login", params=[("method", "email"), ("method", "second")])

    def add_item_event(self):
        event_name = self.rng.choice(("view_item_list", "select_item", "add_to_cart"))
        list_fields = {"item_list_name": self.rng.choice(("Boots", "Sale")), "item_list_index": "1"}
        items = self.generate_items()
        if event_name != "add_to_cart":
            items = [item | list_fields for item in items]
        self.add_row(event, event_name, items=items)

    def add_purchase(self):
        transaction_id = self.rng.choice((*CURRENCY_BY_TRANSACTION, *CURRENCY_BY_TRANSACTION, "(not set)", "", None))
        revenue = self.rng.choice((40, 80.0, 59.9, 100.1))
        currency_arguments = _build_currency_arguments(transaction_id, revenue)
        self.add_row(
            purchase, transaction_id, revenue, items=self.generate_items(), page="/thanks", **currency_arguments
        )
        defects = ({}, {"transaction_id": None}, {"purchase_revenue": math.nan}, {"purchase_revenue_in_usd": None})
        self.rows[-1]["ecommerce"] |= self.rng.choices(defects, (7, 1, 1, 1))[0]

    def add_refund(self):
        transaction_id = self.rng.choice((*CURRENCY_BY_TRANSACTION, *CURRENCY_BY_TRANSACTION, "never sold"))
        amount = None if transaction_id in FULLY_REFUNDED_IDS else self.rng.choice((5, 0.1, 7.2))
        self.add_row(refund, transaction_id, amount, page=None, **_build_currency_arguments(transaction_id, amount))

    def generate_items(self):
        return [
            {
                "item_id": item_id,
                "item_name": f"Item {item_id}",
                "price": 20.0,
                "quantity": self.rng.randint(1, 2),
                "item_params": {"margin": self.rng.choice((4, 2.5))},
            }
            for item_id in self.rng.sample("abc", self.rng.randint(1, 2))
        ]

    def add_row(self, build_row, *arguments, params=(), **keywords):
        pairs = [*(params.items() if isinstance(params, dict) else params), *self.generate_session_params()]
        self.rows.append(build_row(*arguments, **self.generate_default_keywords() | keywords | {"params": pairs}))

    def generate_session_params(self):
        session_engaged = self.rng.choice(("0", "0", "0", 0, "1", 1))
        params = (("session_engaged", session_engaged), ("ga_session_number", self.rng.randint(1, 9)))
        return [pair for pair in params if self.rng.random() < 0.7]

    def generate_default_keywords(self):
        rng, session_id = self.rng, self.session_id
        if session_id:
            cookie = f"s{session_id}$o5$g1$t{session_id + 60}"
            [session_id] = rng.choices((session_id, str(session_id), cookie), (18, 1, 1))
        return {
            "at": self.current_time,
            "user": self.user,
            "session": session_id,
            "page": "/",
            "user_id": self.user_id if rng.random() < 0.8 else None,
            "user_properties": rng.choice((None, None, {"plan": "free"}, {"plan": "pro", "seats": 3})),
            "device": rng.choice((None, {"category": "mobile"}, {"category": "desktop", "language": "de-de"})),
            "geo": rng.choice((None, {"country": "France"}, {"country": "Japan"})),
        }


def _build_currency_arguments(transaction_id, amount):
    currency = CURRENCY_BY_TRANSACTION.get(transaction_id, "USD")
    return {"currency": currency, "usd": amount and round(amount * USD_RATES[currency], 2)}
