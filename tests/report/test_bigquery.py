import pytest

import ga4sdk as ga4
from ga4sdk.report import write_report
from ga4sdk.testing import to_arrow
from tests.report.pages import Page, create_full_project, create_shop_events
from tests.support.fake_bigquery import FakeBigQuery


@pytest.mark.bigquery
def test_bigquery_page_equals_duckdb_page_with_partition_filter(shop, tmp_path):
    with FakeBigQuery() as bigquery:
        for day in {row["event_date"] for row in create_shop_events()}:
            rows = [row for row in create_shop_events() if row["event_date"] == day]
            bigquery.put_table(f"p.export.events_{day}", to_arrow(rows))
        project = create_full_project(ga4.BigQueryExport("p.export"), require_partition_filter=True)
        warehouse = ga4.BigQuery("p.tables", bigquery.client())
        project.publish(warehouse)
        page = Page(write_report(project, warehouse, tmp_path / "report.html"))
    assert page.get_texts(".//main") == shop.page.get_texts(".//main")
