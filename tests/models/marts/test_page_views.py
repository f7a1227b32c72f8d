"""The rows of `PageViews`."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, session
from tests.support.tables import get_values, to_timestamp


def create_event(time, name, page, engagement_time=None, day_number=1, **arguments):
    params = arguments.pop("params", {}) | ({"engagement_time_msec": engagement_time} if engagement_time else {})
    return event(name, at=to_timestamp(day_number, time), page=page, params=params, **arguments)


def test_views_are_deduplicated_and_numbered(sandbox):
    events = session("/", "/shop", "/cart")
    rows = sandbox.publish(ga4.PageViews(sandbox.source), events, events[1])
    assert get_values(rows, "page_path", "view_number", "is_entrance", "is_exit", "seconds_to_next_view") == [
        ("/", 1, True, False, 60),
        ("/shop", 2, False, False, 60),
        ("/cart", 3, False, True, None),
    ]


def test_engagement_time_and_scroll_are_assigned_to_views(sandbox):
    rows = sandbox.publish(
        ga4.PageViews(sandbox.source),
        create_event("09:59", "user_engagement", "/a", 1),
        create_event("10:00", "page_view", "/a"),
        create_event("10:01", "page_view", "/b", 20),
        create_event("10:02", "scroll", "/a", 300),
        create_event("10:03", "scroll", "/b", params={"percent_scrolled": 25}),
        create_event("10:04", "scroll", "/b", params={"percent_scrolled": 50}),
        [create_event("10:05", "user_engagement", "/unseen", 4000)] * 2,
        create_event("10:06", "page_view", "/a"),
        create_event("10:06", "user_engagement", "/a", 50000),
    )
    assert get_values(rows, "engagement_time_msec", "percent_scrolled") == [(321, 90), (4000, 50), (50000, None)]


def test_resumed_session_updates_exit(sandbox):
    views = ga4.PageViews(sandbox.source)
    sandbox.publish(views, create_event("10:00", "page_view", "/a"))
    rows = sandbox.publish(
        views,
        create_event("10:00", "user_engagement", "/a", 7, 29),
        create_event("10:01", "page_view", "/b", day_number=29),
    )
    assert get_values(rows, "view_number", "is_exit", "engagement_time_msec") == [(1, False, 7), (2, True, 0)]


def test_views_without_session_have_null_view_number(sandbox):
    views = [create_event(f"10:0{n}", "page_view", "/", 5, user=None, session=None) for n in (1, 2)]
    rows = sandbox.publish(ga4.PageViews(sandbox.source), views)
    assert get_values(rows, "view_number", "is_exit", "engagement_time_msec") == [(None, None, 5)] * 2


def test_screen_view_has_null_host_and_path(sandbox):
    rows = sandbox.publish(ga4.PageViews(sandbox.source), event("screen_view", params={"firebase_screen": "Home"}))
    assert get_values(rows, "page", "page_host", "page_path") == [("Home", None, None)]


def test_session_filters_scrubbing_and_content_group_apply(sandbox):
    sessions = ga4.Session(sandbox.source, scrub_query_parameters="email", content_group=lambda event: event.page_path)
    sessions.add_filter(lambda event: event.page_path != "/admin")
    rows = sandbox.publish(ga4.PageViews(sessions), session("/admin", "/join?email=a@example.com"))
    assert get_values(rows, "page", "content_group") == [("https://www.example.com/join", "/join")]


def test_custom_session_id_groups_views_across_dates(sandbox):
    sessions = ga4.Session(sandbox.source, get_unique_id=lambda event: event.column("user_pseudo_id"))
    views = ga4.PageViews(sessions)
    sandbox.publish(views, create_event("10:00", "page_view", "/a", session=1_772_359_200))
    rows = sandbox.publish(views, create_event("10:00", "page_view", "/b", day_number=9, session=1_773_050_400))
    assert get_values(rows, "session_id", "view_number", "is_exit") == [("u1", 1, False), ("u1", 2, True)]


def test_event_params_and_columns_are_added(sandbox):
    views = ga4.PageViews(sandbox.source, event_params=ga4.Param("words", int), columns=["geo.city"])
    rows = sandbox.publish(views, event(page="/", params={"words": "12"}, geo={"city": "Oslo"}))
    assert get_values(rows, "words", "geo_city") == [(12, "Oslo")]


@pytest.mark.parametrize("name", ["page", "is_exit", "date"])
def test_added_column_with_built_in_name_raises_error(name):
    with pytest.raises(ga4.DefinitionError, match=f"two columns named '{name}'"):
        ga4.PageViews(ga4.FileExport("any"), event_params=name).tables()
