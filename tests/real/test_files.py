"""Google's public sample exports, in the file formats that users download, produce their known metrics."""

from pathlib import Path

import duckdb
import pytest

import ga4sdk as ga4
from tests.engines.duckdb.files.published import make_project

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA_DIRECTORY.exists(), reason="Google's sample exports are not available.")


def publish_and_query(name, tmp_path, *queries):
    make_project(DATA_DIRECTORY / name).publish(ga4.DuckDB(tmp_path / "ga4.duckdb"))
    with duckdb.connect(tmp_path / "ga4.duckdb") as connection:
        return [connection.execute(f"SELECT {query}").fetchone() for query in queries]


def test_store_week_metrics(tmp_path):
    assert publish_and_query(
        "store-week",
        tmp_path,
        "count(*), count(DISTINCT user_pseudo_id), count_if(event_name = 'purchase') FROM events",
        "count(*), count_if(is_engaged), sum(page_views), sum(engagement_time_msec) FROM sessions",
        "count(*) FROM (SELECT session_id FROM events GROUP BY 1 HAVING count(DISTINCT date) > 1)",
        "count(*), sum(revenue) FROM transactions",
        "sum(purchases), sum(revenue) FROM sessions",
    ) == [(245_209, 22_847, 144), (26_331, 24_899, 85_636, 1_228_365_026), (43,), (142, 7944), (142, 7944)]


def test_console_json_download_metrics(tmp_path):
    queries = "count(*) FROM events", "count(*) FROM sessions", "count(*), sum(revenue) FROM transactions"
    assert publish_and_query("console-download.json", tmp_path, *queries) == [(20,), (6,), (1, 16)]


def test_app_export_without_session_ids_metrics(tmp_path):
    queries = "count(*), count(DISTINCT date) FROM events", "count(*) FROM sessions"
    assert publish_and_query("app-2018.ndjson", tmp_path, *queries) == [(570, 114), (0,)]


def test_spreadsheet_csv_raises_export_error(tmp_path):
    with pytest.raises(ga4.ExportError, match=r"cannot represent the export's nested.*bq extract"):
        publish_and_query("through-a-spreadsheet.csv", tmp_path)
    assert not list(tmp_path.iterdir())


def test_google_source_list_loads_as_site_categories():
    categories = ga4.SiteCategories.from_csv(DATA_DIRECTORY / "google-source-categories.csv")
    actual = [categories.category(source) for source in ("baidu", "facebook", "youtube.com", "amazon.com", "a.example")]
    assert actual == ["search", "social", "video", "shopping", None]
