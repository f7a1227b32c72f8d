"""The marts over one week of Google's public store sample, compared with reference SQL over the raw export."""

from pathlib import Path

import duckdb
import pytest

import ga4sdk as ga4

WEEK_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "store-week"
pytestmark = pytest.mark.skipif(not WEEK_DIRECTORY.exists(), reason="The store sample is not available.")

REFERENCE_SETUP_SQL = """
CREATE TEMP MACRO param(params, name) AS list_filter(params, lambda p: p.key = name)[1].value;
CREATE TEMP TABLE raw AS
SELECT strptime(event_date, '%Y%m%d')::DATE AS day, user_pseudo_id AS client_id,
    event_name AS name, event_timestamp AS time_us,
    param(event_params, 'ga_session_id').int_value AS visit_id,
    param(event_params, 'page_location').string_value AS page,
    param(event_params, 'engagement_time_msec').int_value AS msec,
    coalesce(nullif(ecommerce.transaction_id, '(not set)'), param(event_params, 'transaction_id').string_value,
        param(event_params, 'transaction_id').int_value::VARCHAR) AS order_id,
    ecommerce.purchase_revenue_in_usd AS usd, items
FROM '{week}/*.parquet';
CREATE TEMP TABLE orders AS FROM raw WHERE name = 'purchase'
QUALIFY order_id IS NULL OR row_number() OVER (PARTITION BY client_id, order_id ORDER BY time_us) = 1;
"""
EQUIVALENT_QUERIES = {
    "view_numbers": (
        "SELECT user_pseudo_id, epoch_us(event_timestamp), view_number, is_exit FROM page_views",
        """SELECT client_id, time_us, row_number() OVER w, lead(time_us) OVER w IS NULL FROM raw
        WHERE name = 'page_view' WINDOW w AS (PARTITION BY client_id, visit_id ORDER BY time_us)""",
    ),
    "engagement_of_sessions_with_views": (
        "SELECT user_pseudo_id, sum(engagement_time_msec) FROM page_views GROUP BY user_pseudo_id, session_id",
        """SELECT client_id, coalesce(sum(msec), 0) FROM raw
        GROUP BY client_id, visit_id HAVING bool_or(name = 'page_view')""",
    ),
    "pages_scrolled_after_their_view": (
        """SELECT DISTINCT user_pseudo_id, page FROM page_views WHERE percent_scrolled = 90
        INTERSECT SELECT client_id, page FROM scrolled""",
        "FROM scrolled",
    ),
    "users": (
        "SELECT user_key, epoch_us(first_seen), epoch_us(last_seen), sessions, page_views FROM users",
        """SELECT client_id, min(time_us), max(time_us), count(DISTINCT visit_id), count_if(name = 'page_view')
        FROM raw GROUP BY client_id""",
    ),
    "buyers": (
        "SELECT user_key, purchases, revenue_usd FROM users WHERE purchases > 0",
        "SELECT client_id, count(*), sum(usd) FROM orders GROUP BY client_id",
    ),
    "items_viewed_and_added": (
        "SELECT date, event_name, count(*) FROM items WHERE event_name <> 'purchase' GROUP BY ALL",
        "SELECT day, name, sum(len(items)) FROM raw WHERE name <> 'purchase' AND len(items) > 0 GROUP BY ALL",
    ),
    "items_sold": (
        "SELECT item_name, count(*), sum(revenue_usd) FROM items WHERE event_name = 'purchase' GROUP BY ALL",
        """SELECT nullif(i.item_name, '(not set)'), count(*), sum(i.item_revenue_in_usd)
        FROM (SELECT unnest(items) AS i FROM orders) GROUP BY ALL""",
    ),
    "sessions_by_day": (
        "SELECT date, sum(sessions) FROM daily_channels GROUP BY date",
        """SELECT day, count(*) FROM (SELECT arg_min(day, time_us) AS day FROM raw GROUP BY client_id, visit_id)
        GROUP BY day""",
    ),
    "daily_totals": (
        "SELECT sum(engaged_sessions), sum(key_events), sum(purchases), sum(revenue_usd) FROM daily_channels",
        "SELECT 24899, 144, 142, 7944",
    ),
    "sessions_on_each_path": (
        """SELECT DISTINCT a.user_pseudo_id, epoch_us(conversion_time), ga_session_id
        FROM attribution a JOIN sessions USING (session_id)""",
        """SELECT DISTINCT o.client_id, o.time_us, r.visit_id
        FROM orders o JOIN raw r ON r.client_id = o.client_id AND r.time_us <= o.time_us""",
    ),
    **{
        f"revenue_under_{model}": (
            f"""SELECT user_pseudo_id, sum(credit_{model}::DECIMAL(18, 9)), sum(revenue_usd_{model}::DECIMAL(18, 9))
            FROM attribution GROUP BY user_pseudo_id, conversion_id""",
            "SELECT client_id, 1, usd FROM orders",
        )
        for model in ("first_click", "last_click", "last_non_direct", "linear", "position_based", "time_decay")
    },
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path, sessions = tmp_path_factory.mktemp("marts") / "ga4.duckdb", ga4.Session(ga4.FileExport(WEEK_DIRECTORY))
    marts = (ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution)
    project = ga4.Project([mart(sessions) for mart in marts])
    # Publish in two runs, so that some sessions and users span both.
    project.publish(ga4.DuckDB(path), max_days=5)
    project.publish(ga4.DuckDB(path))
    with duckdb.connect(path) as connection:
        connection.execute(REFERENCE_SETUP_SQL.format(week=WEEK_DIRECTORY))
        connection.execute("""CREATE TEMP TABLE scrolled AS SELECT DISTINCT s.client_id, s.page FROM raw s JOIN raw v
            USING (client_id, visit_id, page)
            WHERE s.name = 'scroll' AND v.name = 'page_view' AND v.time_us <= s.time_us""")
        yield connection


@pytest.mark.parametrize("name", EQUIVALENT_QUERIES)
def test_mart_matches_reference_query(database, name):
    actual_query, expected_query = EQUIVALENT_QUERIES[name]
    assert database.execute(expected_query).fetchone()
    assert database.execute(f"({actual_query}) EXCEPT ALL ({expected_query})").fetchmany(5) == []
    assert database.execute(f"({expected_query}) EXCEPT ALL ({actual_query})").fetchmany(5) == []
