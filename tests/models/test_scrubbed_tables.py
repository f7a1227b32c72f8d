"""No table stores a scrubbed parameter, and scrubbing does not change ids."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, event, purchase
from tests.support.duckdb_file import execute_sql, list_table_names
from tests.support.tables import get_values, publish_all

URLS = (
    "https://www.example.com/a?utm_source=news&amp;email=SECRET",
    "https://www.example.com/b?utm_source=news;EMAIL=SECRET",
    "https://www.example.com/c?next=https%253A%252F%252Fx%253Femail%253DSECRET",
    "https://www.example.com/d;email=SECRET#email=SECRET",
)


def generate_events():
    for number, url in enumerate(URLS):
        arguments = {
            **{"user": f"u{number}", "page": url, "referrer": url.replace("www.example", "other")},
            **{"params": {"link": url, "page_title": url}, "user_properties": {"link": url}},
            "items": [{"item_id": "A", "item_list_name": url, "item_params": {"link": url}}],
        }
        yield from (event(**arguments), event("select_item", **arguments), purchase(f"T{number}", **arguments))


@pytest.mark.parametrize("name", ["email", "*"])
def test_no_table_stores_any_encoding_of_scrubbed_parameter(tmp_path, name):
    sandbox = Sandbox(tmp_path)
    sandbox.put(generate_events())
    settings = {"source": sandbox.source, "scrub_query_parameters": name}
    sessions = ga4.Session(**settings).add_query_parameters("next").add_totals(ga4.Distinct("page_location"))
    marts = ga4.PageViews(sessions), ga4.Items(sessions), ga4.Users(sessions, user_properties="link")
    tables = publish_all(sandbox, sessions, ga4.Event(**settings), ga4.Transaction(**settings), *marts)

    assert [
        table for table in list_table_names(sandbox) if "secret" in str(execute_sql(sandbox, f"FROM {table}")).lower()
    ] == []
    assert sorted(get_values(tables["sessions"], "landing_page_path")) == ["/a", "/b", "/c", "/d"]
    assert get_values(tables["sessions"], "source").count("news") == 2


@pytest.mark.parametrize("hooks", [{}, {"get_unique_id": lambda event: ga4.hash_id(event.page_location)}])
def test_wildcard_scrubbing_keeps_event_and_session_ids(sandbox, hooks):
    plain = ga4.Event(sandbox.source, name="plain", preset="minimal", **hooks)
    scrubbed = ga4.Event(sandbox.source, name="scrubbed", preset="minimal", scrub_query_parameters="*", **hooks)
    sandbox.put(event(page="/reset?code=1"), event(page="/reset?code=2"))
    tables = publish_all(sandbox, plain, scrubbed)
    assert get_values(tables["scrubbed"], "page_location") == ["https://www.example.com/reset"] * 2
    assert get_values(tables["scrubbed"], "event_id", "session_id") == get_values(
        tables["plain"], "event_id", "session_id"
    )


def test_rebuild_removes_scrubbed_values_from_the_database_file(tmp_path):
    sandbox = Sandbox(tmp_path)
    sandbox.publish(ga4.Session(sandbox.source), event(page="/thanks?email=jane.secret@mail.example"))
    stored_tables = list_table_names(sandbox)
    assert b"jane.secret" in sandbox.warehouse.path.read_bytes()
    sandbox.publish(ga4.Session(sandbox.source, scrub_query_parameters="email"))
    assert b"jane.secret" not in sandbox.warehouse.path.read_bytes()
    assert sorted(list_table_names(sandbox)) == sorted(stored_tables)
