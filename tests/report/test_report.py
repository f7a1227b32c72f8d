from pathlib import Path

import pytest

import ga4sdk as ga4
from ga4sdk.engines.duckdb.engine import DuckDBEngine
from ga4sdk.report import write_report
from ga4sdk.testing import event, session
from tests.report.pages import Page, create_shop_events, publish_report

STORE_WEEK = Path(__file__).parents[3] / "shared" / "data" / "store-week"


def test_headlines_count_repeated_purchase_once(shop):
    assert shop.page.headlines == {"Sessions": "4", "Engagement rate": "25.0%", "Purchases": "2", "Revenue": "$140"}


def test_charts_have_point_for_each_day_with_data(shop):
    assert [point for point in shop.page.get_points("trend-1") if "All" in point] == [
        "Sun 1 Mar 2026 All sessions: 1",
        "Mon 2 Mar 2026 All sessions: 1",
        "Wed 4 Mar 2026 All sessions: 2",
    ]
    assert shop.page.get_points("trend-2") == ["Mon 2 Mar 2026 Revenue: $100.00", "Wed 4 Mar 2026 Revenue: $40.00"]


def test_attribution_models_distribute_conversions_and_revenue(shop):
    credit, revenue = shop.page.get_table("attribution", 0), shop.page.get_table("attribution", 1)
    assert credit["Paid Search"][:5] == ["1.0", "0.0", "0.0", "0.5", "0.5"]
    assert revenue["Email"][:5] == ["$0", "$100", "$100", "$50", "$50"]
    assert revenue["Direct"] == ["$40"] * 6


def test_channels_show_their_sessions_engagement_and_sales(shop):
    assert shop.page.get_table("channels") == {
        "Direct": ["2", "0.0%", "1", "50.0%", "$40"],
        "Email": ["1", "0.0%", "1", "100.0%", "$100"],
        "Paid Search": ["1", "100.0%", "0", "0.0%", "$0"],
    }


def test_landing_pages_are_grouped_without_their_query_strings(shop):
    assert [(page, cells[0]) for page, cells in shop.page.get_table("landing-pages").items()] == [
        ("/shoes", "3"),
        ("/", "1"),
    ]


def test_funnel_counts_sessions_and_omits_absent_steps(shop):
    assert shop.page.get_table("funnel") == {
        "View item": ["3"],
        "Add to cart": ["1", "33.3%", "33.3%"],
        "Purchase": ["2", "200.0%", "66.7%"],
    }


def test_health_shows_duplicates_and_missing_days(shop):
    days = shop.page.get_table("health")
    assert days["Wed 4 Mar 2026"] == ["daily", "8", "0", "1", "7", "0"]
    assert days["Tue 3 Mar 2026"] == ["missing"]


def test_failed_assertion_is_listed_with_its_tables(shop):
    assert "sessions (1)" in shop.page.get_table("assertions")["no_missing_days"][1]


def test_page_contains_no_user_or_order_id(shop):
    assert not {"ann", "bob", "T1", "T2"} & set(" ".join(shop.page.get_texts(".//body")).split())


def test_start_and_end_limit_days(shop, tmp_path):
    page = Page(write_report(shop.project, shop.warehouse, tmp_path / "r.html", start="2026-03-02", end="2026-03-03"))
    assert (page.headlines["Sessions"], page.headlines["Revenue"]) == ("1", "$100")
    assert page.get_texts(".//*[@id='period']") == ["2 Mar 2026 · 1 day"]


def test_empty_range_shows_notice(shop, tmp_path):
    page = Page(write_report(shop.project, shop.warehouse, tmp_path / "r.html", start="2026-04-01"))
    assert (page.notices, page.sections) == (["The tables have no rows on these days."], ["Assertions"])


def test_reversed_range_raises_error(shop, tmp_path):
    with pytest.raises(ga4.Ga4Error, match="is after end"):
        write_report(shop.project, shop.warehouse, tmp_path / "r.html", start="2026-03-04", end="2026-03-01")


def test_renamed_tables_are_found_by_class(sandbox):
    visits = ga4.Session(sandbox.source, name="visits")
    decoy = ga4.Event(sandbox.source, "view_item", name="sessions")
    page = publish_report(sandbox, ga4.Project([decoy, ga4.Attribution(visits, name="credit")]), create_shop_events())
    assert (page.headlines["Sessions"], page.headlines["Revenue"]) == ("4", "$140")
    assert set(page.get_table("attribution")) == {"Direct", "Email", "Paid Search"}


def test_dropped_columns_remove_only_their_metrics(sandbox):
    dropped = ("channel", "is_engaged", "revenue", "revenue_usd", "landing_page")
    page = publish_report(sandbox, ga4.Session(sandbox.source).drop_columns(*dropped), create_shop_events())
    assert (page.headlines, page.sections) == ({"Sessions": "4", "Purchases": "2"}, ["Sessions", "Assertions"])


def test_minimal_preset_has_report(sandbox):
    page = publish_report(sandbox, ga4.Session(sandbox.source, preset="minimal"), create_shop_events())
    assert page.get_table("landing-pages")["/shoes"][:2] == ["3", "33.3%"]


def test_funnel_reads_factory_tables(sandbox):
    factory = ga4.EventFactory(sandbox.source, prefix="shop_")
    factory.create_purchase(), factory.create_view_item()
    page = publish_report(sandbox, factory, create_shop_events())
    assert page.get_table("funnel") == {"View item": ["3"], "Purchase": ["2", "66.7%", "66.7%"]}


def test_custom_attribution_model_and_conversions_are_shown(sandbox):
    class Second(ga4.Attribution):
        def weights(self, touch):
            return {"by_touch_number": touch.touch_number}

    model = Second(ga4.Session(sandbox.source), conversions=["add_to_cart", "purchase"])
    page = publish_report(sandbox, model, create_shop_events())
    assert page.get_texts(".//label") == ["purchase: conversions", "purchase: revenue", "add_to_cart: conversions"]
    assert page.get_table("attribution", 2) == {"Email": ["0.7"], "Paid Search": ["0.3"]}


def test_app_has_screens_for_landing_pages_and_no_sales(sandbox):
    opened = event("screen_view", params={"firebase_screen": "Home"})
    page = publish_report(sandbox, ga4.Session(sandbox.source), opened)
    assert page.get_table("landing-pages") == {"Home": ["1", "0.0%"]}
    assert "Revenue" not in page.headlines


def test_unpublished_table_is_reported_and_omitted(sandbox):
    sessions = ga4.Session(sandbox.source)
    sandbox.publish(sessions, create_shop_events())
    project = ga4.Project([sessions, ga4.Transaction(sandbox.source)], sandbox.warehouse)
    page = Page(write_report(project, None, sandbox.folder / "r.html"))
    assert page.notices == ["Not published yet, and so omitted: transactions."]
    assert page.headlines["Revenue"] == "$140"


def test_unpublished_project_raises_error(sandbox):
    with pytest.raises(ga4.Ga4Error, match="Publish it first"):
        write_report(ga4.Session(sandbox.source), sandbox.warehouse, sandbox.folder / "r.html")
    assert not (sandbox.folder / "r.html").exists()


def test_only_aggregates_are_fetched(sandbox, monkeypatch):
    sessions = ga4.Session(sandbox.source)
    sandbox.publish(sessions, *(session(f"/page-{number}", user=f"u{number}") for number in range(500)))
    results, fetch = [], DuckDBEngine.fetch_rows
    monkeypatch.setattr(DuckDBEngine, "fetch_rows", lambda *arguments: results.append(fetch(*arguments)) or results[-1])
    write_report(sessions, sandbox.warehouse, sandbox.folder / "r.html")
    assert 0 < sum(map(len, results)) < 250


def test_earlier_report_is_replaced(shop, tmp_path):
    write_report(shop.project, shop.warehouse, tmp_path / "new" / "r.html", title="First")
    page = Page(write_report(shop.project, shop.warehouse, tmp_path / "new" / "r.html", title="Second"))
    assert page.get_texts(".//h1") == ["Second"]


def test_another_file_is_not_overwritten(shop, tmp_path):
    (tmp_path / "index.html").write_text("<p>Mine</p>")
    with pytest.raises(ga4.Ga4Error, match=r"index\.html exists, and ga4sdk did not write it"):
        write_report(shop.project, shop.warehouse, tmp_path / "index.html")
    assert (tmp_path / "index.html").read_text() == "<p>Mine</p>"


def test_directory_path_raises_error(shop, tmp_path):
    with pytest.raises(ga4.Ga4Error, match="is a directory"):
        write_report(shop.project, shop.warehouse, tmp_path)


@pytest.mark.skipif(not STORE_WEEK.exists(), reason="needs a week of Google's store sample")
def test_store_sample_has_known_totals(sandbox):
    page = publish_report(sandbox, ga4.Session(ga4.FileExport(STORE_WEEK)))
    assert page.headlines == {"Sessions": "26,331", "Engagement rate": "94.6%", "Purchases": "142", "Revenue": "$7,944"}
