"""A project with every kind of model and every setting that changes SQL, for tests that must cover them all."""

import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.functions import days_between


class ShopSession(ga4.Session):
    name = "sessions"
    preset = "extended"
    lookback_days = 20
    stitch = ["plan"]
    stitch_back_days = 25
    stitch_ahead_days = 2

    def get_unique_id(self, event):
        return ga4.hash_id(event.column("stream_id"), super().get_unique_id(event))

    def source_medium_rules(self, event):
        partner = ga4.Rule(event.url_param("ref") == "partner", source="Partner", medium="affiliate")
        return [partner, *super().source_medium_rules(event)]

    def channel(self, touch):
        return sa.case((touch.source == "crm", "Own Email"), else_=super().channel(touch))

    def is_engaged(self, session):
        return super().is_engaged(session) | (session.page_views >= 2)


class Rolling(ga4.Model):
    """A `ByWindow` model: totals of the sessions from one date earlier to two dates later."""

    incremental = ga4.ByWindow(back=1, ahead=2)

    def __init__(self, sessions):
        self._sessions = sessions

    def query(self, context):
        sessions = context.read(self._sessions)
        dates = sa.select(context.read(self._sessions, back=0, ahead=0).c.date).distinct().subquery()
        is_in_window = days_between(dates.c.date, sessions.c.date).between(-1, 2)
        totals = sa.select(
            dates.c.date, sa.func.count().label("sessions"), ga4.sum_amounts(sessions.c.revenue).label("revenue")
        )
        return totals.join_from(dates, sessions, is_in_window).group_by(dates.c.date)


class Browsers(ga4.Model):
    """A `ByKey` model with no `date` column."""

    incremental = ga4.ByKey("user_pseudo_id")

    def __init__(self, sessions):
        self._sessions = sessions

    def query(self, context):
        session = context.read(self._sessions).c
        totals = sa.func.count().label("sessions"), sa.func.max(session.session_end).label("last_seen")
        return sa.select(session.user_pseudo_id, *totals).group_by(session.user_pseudo_id)


class Overall(ga4.Model):
    """A `Full` model with one row."""

    incremental = ga4.Full()

    def __init__(self, browsers):
        self._browsers = browsers

    def query(self, context):
        browser = context.read(self._browsers).c
        return sa.select(
            sa.func.count().label("browsers"), (sa.func.sum(browser.sessions) / sa.func.count()).label("mean")
        )


def build_shop_sessions(source):
    sessions = ShopSession(source, scrub_query_parameters=["utm_term"])
    sessions.add_user_properties(ga4.Param("plan", pick="last", clean="upper"))
    sessions.add_event_params(
        ga4.Param("engagement_time_msec", int, pick="max", rename="longest"),
        ga4.Param("value", float, pick="min", rename="least"),
        ga4.Param("currency", pick="present", rename="saw_currency"),
    )
    sessions.add_query_parameters("utm_campaign").add_item_columns(ga4.Param("item_id", pick="last"))
    return sessions.add_totals(
        ga4.Count(["add_to_cart", "select_item"]),
        ga4.HasEvent("purchase", where=lambda event: event.param("value", float) > 50),
        ga4.Distinct("page_location"),
        ga4.Distinct("items.item_id"),
        ga4.Sum("value", events="purchase"),
        ga4.Sum("items.quantity"),
    )


class ShopAttribution(ga4.Attribution):
    conversions = ["purchase", "add_to_cart"]
    lookback_days = 20

    def weights(self, touch):
        return super().weights(touch) | {"paid_only": sa.case((touch.medium == "cpc", 1.5))}


def build_marts(sessions):
    return [
        ga4.PageViews(sessions, event_params="page_referrer", columns="device.category"),
        ga4.Users(sessions, by="person", user_properties="plan"),
        ga4.Items(sessions, item_params=ga4.Param("margin", float)),
        ga4.DailyChannels(sessions, touch="last_non_direct"),
        ShopAttribution(sessions),
    ]


def build_showcase(source):
    """Return the models by name."""
    sessions = build_shop_sessions(source)
    events = ga4.Event(source, item_list_attribution="session", exclude_debug=True, exclude_hostnames=["*.test"])
    events.add_event_params(ga4.Param("session_engaged", bool)).add_item_params(ga4.Param("margin", float))
    factory = ga4.EventFactory(source, item_list_attribution=3, timestamp_param="sent_at").add_user_properties("plan")
    purchase = factory.create_purchase().add_step(lambda rows: sa.select(rows, (rows.c.revenue / 2).label("half")))
    browsers = Browsers(sessions)
    models = [sessions, events, purchase, factory.create_page_view(), ga4.Transaction(source), Rolling(sessions)]
    models += [browsers, Overall(browsers), ga4.Days(events, sessions), ga4.SessionEvents(events, sessions)]
    return {model.name: model for model in (*models, *build_marts(sessions))}
