"""Large projects stay inside BigQuery's limits."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, to_arrow
from tests.engines.bigquery.helpers import build_page_view, create_page_view_model, get_date, list_tables


def test_scan_of_40_properties_for_80_tables_fits_one_statement(fake_bigquery):
    empty_shard, datasets = to_arrow([]), [f"p.analytics_1234567{index:02}" for index in range(40)]
    for dataset in datasets:
        for number in range(1, 31):
            fake_bigquery.put_table(f"{dataset}.events_{get_date(number):%Y%m%d}", empty_shard)
    sources = [ga4.BigQueryExport(dataset) for dataset in datasets]
    factory = ga4.EventFactory(sources)
    events = list(factory.create_all())
    events += [factory.create(f"custom_{index}") for index in range(78 - len(events))]
    project = ga4.Project([*events, ga4.Event(sources), ga4.Session(sources, preset="extended")])

    fake_bigquery.faults.fail_job("stopped", "_stage_")  # ZetaSQL would need a minute to analyze it.
    with pytest.raises(ga4.WarehouseError, match="stopped"):
        project.publish(ga4.BigQuery("p.ga4", fake_bigquery.client()))
    sql = fake_bigquery.jobs[-1].sql
    assert len(sql) < fake_bigquery.limits.query_characters
    assert 40 <= sql.count(".events_2026") < fake_bigquery.limits.tables_per_query


def test_tables_over_transaction_limit_commit_in_groups(sandbox, fake_bigquery):
    fake_bigquery.limits.tables_per_transaction = 42
    factory = ga4.EventFactory(sandbox.source)
    names = [factory.create(f"step_{index}").name for index in range(45)]
    sandbox.put(event(name) for name in names)
    result = factory.publish(sandbox.warehouse)

    assert [result[name].rows_written for name in names] == [1] * 45
    assert factory.plan(sandbox.warehouse).is_empty


def test_oversized_script_raises_before_submission(sandbox, monkeypatch):
    monkeypatch.setattr("ga4sdk.engines.bigquery.jobs.MAX_SCRIPT_LENGTH", 1000)
    with pytest.raises(ga4.WarehouseError, match="max_days"):
        sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    assert list_tables(sandbox) == []
