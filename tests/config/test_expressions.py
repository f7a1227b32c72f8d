import pytest

from ga4sdk.testing import event, session

EVENTS = [
    event("a", page="/blog/1?ref=x", params={"score": 50.5, "kind": "it's 100%"}, geo={"country": "France"}),
    event("b", page="/shop.html", params={"score": 7, "member": True}, user_properties={"plan": "gold"}),
    event("c"),
]


@pytest.mark.parametrize(
    ("condition", "expected_names"),
    [
        ('{ column = "event_name", equals = ["a", "c"] }', "ac"),
        ('{ column = "geo.country", not_equals = "France" }', "bc"),
        ('{ param = "score", above = 50 }', "a"),
        ('{ param = "score", at_least = 7, below = 8 }', "b"),
        ('{ param = "member" }', "b"),
        ('{ param = "kind", contains = "\'s 100%" }', "a"),
        ('{ param = "kind", not_equals = "\' OR 1=1 --", present = true }', "a"),
        ('{ column = "page_path", starts_with = "/blog/" }', "a"),
        ('{ column = "page_path", ends_with = ["g.1", ".html"] }', "b"),
        ("{ column = 'page_path', matches = '\\d$' }", "a"),
        ('{ any = [{ url_param = "ref", equals = "x" }, { user_property = "plan", equals = "gold" }] }', "ab"),
        ('{ not = { param = "member" } }', "ac"),
        ('{ all = [{ column = "date", equals = 2026-03-01 }, { param = "score", present = false }] }', "c"),
        ('{ duckdb = "{0} > {1}", arguments = [{ column = "event_name" }, "a"] }', "bc"),
    ],
)
def test_filter_keeps_matching_events(config, condition, expected_names):
    rows = config.publish_table(f"[tables.events]\npreset = 'minimal'\nadd_filter = {condition}", "events", EVENTS)
    assert sorted(row["event_name"] for row in rows) == list(expected_names)


def test_rules_hooks_totals_and_steps_need_no_python(config):
    text = """
        [tables.sessions]
        channel = { cases = [{ when = { column = "source", equals = "crm" }, then = "Own" }] }
        is_engaged = { any = [{ built_in = true }, { column = "page_views", at_least = 2 }] }
        add_totals = { count = "page_view", name = "carts", where = { column = "page_path", equals = "/cart" } }
        add_step = { columns = { is_long = { column = "events", above = 2 } } }
        [[tables.sessions.add_source_medium_rules]]
        condition = { url_param = "ref", present = true }
        source = { url_param = "ref" }
        medium = "email"
    """
    visits = session("/?ref=crm", "/cart"), session(user="u2", at="2026-03-01 12:00:00")
    rows = config.publish_table(text, "sessions", *visits)
    result = [[row[name] for name in ("source", "channel", "is_engaged", "carts", "is_long")] for row in rows]
    assert result == [["crm", "Own", True, 1, True], ["(direct)", "Direct", False, 0, False]]


def test_assertions_return_failing_rows(config):
    text = """
        [tables.events]
        preset = "minimal"
        assertions = { timeliness = false }
        add_assertions = [
            { name = "no_b", never = { column = "event_name", equals = "b" }, show = "event_name" },
            { name = "paged", required = "page_location" },
            { name = "once_a_day", unique = ["date", "user_pseudo_id"] },
            { name = "named_once", unique = "event_name" },
        ]
    """
    config.publish_table(text, "events", EVENTS)
    failures = {outcome.name: outcome.failing_rows for outcome in config.load_config(text).check().failures}
    assert failures == {"no_b": 1, "paged": 1, "once_a_day": 1}
