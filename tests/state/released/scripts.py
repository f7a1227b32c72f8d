"""The publishing scripts that wrote the stored warehouses. They use only documented names, and must not change."""

import datetime as dt

import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.functions import days_between

LOOKUPS = {
    "teams": {"source": ["letter", "google"], "team": ["CRM", "Search"]},
    "brands": {"item_id": ["mug"], "maker": ["Acme"]},
    "costs": {"date": [dt.date(2026, 3, 1), dt.date(2026, 3, 2)], "cost": [10.0, 20.0]},
}
"""External tables of the warehouse, by name."""


class ShopSession(ga4.Session):
    name = "sessions"
    preset = "extended"
    lookback_days = 10
    stitch = ["plan"]
    stitch_back_days = 6
    scrub_query_parameters = ["email"]
    exclude_hostnames = ["localhost"]

    def get_unique_id(self, event):
        return ga4.hash_id(event.column("stream_id"), super().get_unique_id(event))

    def source_medium_rules(self, event):
        partner = ga4.Rule(event.url_param("ref") == "partner", source="Partner", medium="affiliate")
        return [partner, *super().source_medium_rules(event)]

    def channel(self, touch):
        return sa.case((touch.source.in_(["letter", "crm"]), "Own Email"), else_=super().channel(touch))

    def is_engaged(self, session):
        return super().is_engaged(session) | (session.page_views >= 2)

    def is_bot(self, event):
        return event.column("device.web_info.browser").contains("Headless")


class WeeklyUsers(ga4.Model):
    incremental = ga4.ByWindow(back=6)

    def __init__(self, sessions):
        self._sessions = sessions

    def query(self, context):
        days = sa.select(context.read(self._sessions, back=0).c.date).distinct().subquery()
        week = context.read(self._sessions)
        user_count = sa.func.count(week.c.user_pseudo_id.distinct()).label("users")
        in_week = days_between(week.c.date, days.c.date).between(0, 6)
        return sa.select(days.c.date, user_count).join_from(days, week, in_week).group_by(days.c.date)


class Browsers(ga4.Model):
    incremental = ga4.ByKey("user_pseudo_id")

    def __init__(self, sessions):
        self._sessions = sessions

    def query(self, context):
        s = context.read(self._sessions).c
        return sa.select(s.user_pseudo_id, sa.func.min(s.date).label("first_day")).group_by(s.user_pseudo_id)


class Visits(ga4.Model):
    incremental = ga4.ByKey("user_pseudo_id")

    def __init__(self, sessions):
        self._sessions = sessions

    def query(self, context):
        def start(context):
            return sa.select(context.read(self._sessions).c.user_pseudo_id, sa.literal(1).label("visits"))

        def merge(totals):
            user = totals.c.user_pseudo_id
            return sa.select(user, sa.func.sum(totals.c.visits).label("visits")).group_by(user)

        return sa.select(ga4.fold(context, "totals", start=start, merge=merge))


class Scrolls(ga4.SessionModel):
    name = "scrolls"

    def query(self, context):
        events = self.events(context, "events")
        rows = context.read(events.store({"page_path": events.event.page_path}, names=["scroll"])).c
        return sa.select(rows.date, rows.page_path, sa.func.count().label("scrolls")).group_by(
            rows.date, rows.page_path
        )


def create_default_project(sources, get_lookup_location):
    """Return the built-in models with default settings, on one property, with no table of all events."""
    source = sources[0]
    sessions = ga4.Session(source)
    factory = ga4.EventFactory(source)
    marts = [mart(sessions) for mart in (ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution)]
    return ga4.Project([sessions, ga4.Transaction(source), factory.create_purchase(), *marts])


def create_custom_project(sources, get_lookup_location):
    """Return a Session subclass with stitching, item lists, enrichments and steps, on two properties."""
    sessions = ShopSession(sources).add_user_properties(ga4.Param("plan", pick="last"))
    sessions.add_totals(ga4.Count("add_to_cart"), ga4.Distinct("page_location"), ga4.Sum("items.quantity"))
    sessions.add_enrichment(get_lookup_location("teams"), on="source", columns="team")
    sessions.add_step(lambda rows: sa.select(rows, (rows.c.page_views <= 1).label("is_single_page")))
    events = ga4.Event(sources, scrub_query_parameters=["email"])
    purchases = ga4.EventFactory(sources, item_list_attribution="session").create_purchase()
    purchases.add_enrichment(get_lookup_location("brands"), on="item_id", columns="maker", level="item")
    marts = [
        ga4.Users(sessions, by="person", user_properties="plan"),
        ga4.Items(sessions, item_list_attribution=3),
        ga4.Days(events, sessions),
        ga4.SessionEvents(events, sessions),
    ]
    return ga4.Project([sessions, events, purchases, *marts])


def create_user_model_project(sources, get_lookup_location):
    """Return a user's model of each incremental kind."""
    sessions = ga4.Session(sources[0], preset="minimal")
    browsers = Browsers(sessions)
    costs = ga4.Outside(get_lookup_location("costs"), {"date": dt.date, "cost": float})

    def select_daily_sessions(context):
        s = context.read(sessions).c
        return sa.select(s.date, sa.func.count().label("sessions")).group_by(s.date)

    def select_all_sessions(context):
        return sa.select(context.read(sessions))

    def select_browser_days(context):
        s = context.read(sessions).c
        return sa.select(s.date, s.user_pseudo_id, sa.func.count().label("sessions")).group_by(s.date, s.user_pseudo_id)

    def select_daily_costs(context):
        days, cost = select_daily_sessions(context).subquery(), context.read(costs)
        return sa.select(days, cost.c.cost).outerjoin_from(days, cost, days.c.date == cost.c.date)

    def select_browser_count(context):
        return sa.select(sa.func.count().label("browsers")).select_from(context.read(browsers))

    by_browser = ga4.ByWindow(key="user_pseudo_id", same_days=True)
    models = [
        ga4.Model(name="daily_sessions", query=select_daily_sessions, version=3),
        ga4.Model(name="session_copies", query=select_all_sessions),
        ga4.Model(name="browser_days", query=select_browser_days, incremental=by_browser),
        ga4.Model(name="daily_costs", query=select_daily_costs),
        ga4.Model(name="browser_count", query=select_browser_count, incremental=ga4.Full()),
        ga4.Model(name="daily_view", query=select_daily_sessions, incremental=ga4.View()),
    ]
    return ga4.Project([sessions, WeeklyUsers(sessions), browsers, Visits(sessions), Scrolls(sessions), *models])


def create_hook_project(sources, get_lookup_location):
    """Return an event table whose hooks use operators that ledger format 1 rendered with another result."""
    views = ga4.Event(sources[0], "page_view", preset="minimal")
    views.add_filter(lambda event: event.name.in_(["page_view", "add_to_cart"]))
    views.add_columns(shop=lambda event: sa.case((event.page_path.regexp_match("^/SHOP", flags="i"), 1), else_=0))

    def select_shop_views(context):
        v = context.read(views).c
        return sa.select(v.date, sa.func.count().label("views")).where(v.shop == 1).group_by(v.date)

    return ga4.Project([views, ga4.Model(name="shop_views", query=select_shop_views)])


SCRIPTS = {
    "defaults": create_default_project,
    "custom": create_custom_project,
    "user_models": create_user_model_project,
    "hooks": create_hook_project,
}
