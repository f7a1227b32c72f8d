"""`max_bytes_billed`, cost estimates, and the bytes that a run reads."""

import attrs
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from benchmarks import bytes_billed
from ga4sdk.testing import event
from tests.engines.bigquery.helpers import build_page_view, create_page_view_model, get_date, read_user_ids

MIB = 2**20


def limit_warehouse(sandbox, max_bytes_billed):
    return attrs.evolve(sandbox.warehouse, max_bytes_billed=max_bytes_billed)


@pytest.mark.parametrize("mebibytes", [5, 15, 25, 45, 65])
def test_run_stops_within_budget_without_committing(sandbox, fake_bigquery, mebibytes):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "old"))
    sandbox.put(build_page_view(1, "new"))
    fake_bigquery.clear_history()
    with pytest.raises(ga4.BudgetError, match="max_bytes_billed"):
        create_page_view_model(sandbox).publish(limit_warehouse(sandbox, mebibytes * MIB))
    assert fake_bigquery.bytes_billed <= mebibytes * MIB
    assert read_user_ids(sandbox) == ["old"]


def test_budget_of_twice_the_cost_is_sufficient(sandbox):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    cost = create_page_view_model(sandbox).publish(limit_warehouse(sandbox, None), start=get_date(1)).bytes_billed
    assert (
        create_page_view_model(sandbox).publish(limit_warehouse(sandbox, 2 * cost), start=get_date(1)).bytes_billed
        == cost
        > 0
    )


def test_backfill_resumes_after_budget_error(sandbox, monkeypatch):
    monkeypatch.setattr("ga4sdk.engines.bigquery.engine._BUDGET_BYTES_PER_ROW", 200 * MIB)
    sandbox.put(map(build_page_view, range(1, 13)))
    with pytest.raises(ga4.BudgetError):
        create_page_view_model(sandbox).publish(limit_warehouse(sandbox, 200 * MIB))
    published_count = len(read_user_ids(sandbox))

    assert 0 < published_count < 12
    assert create_page_view_model(sandbox).publish(sandbox.warehouse).days == tuple(
        map(get_date, range(published_count + 1, 13))
    )


def test_event_tables_share_one_scan_and_bill_only_their_rows(sandbox, fake_bigquery):
    factory = ga4.EventFactory(sandbox.source)
    factory.create("common")
    factory.create("rare")
    sandbox.put(event("rare"), [event("common", user=f"u{index}") for index in range(50)])
    factory.publish(sandbox.warehouse)

    def get_insert_bytes(table):
        return sum(
            statement.bill.bytes_processed
            for statement in fake_bigquery.statements
            if statement.sql.startswith(f"INSERT INTO `{table}`")
        )

    assert sum(any("events_2" in name for name in statement.bill.read) for statement in fake_bigquery.statements) == 1
    assert 0 < 30 * get_insert_bytes(f"{sandbox.dataset}.rare") < get_insert_bytes(f"{sandbox.dataset}.common")


def test_ledger_bytes_do_not_grow_with_history(sandbox, fake_bigquery):
    def measure_ledger_bytes(number):
        fake_bigquery.clear_history()
        sandbox.publish(create_page_view_model(sandbox), build_page_view(number))
        return sum(
            statement.bill.bytes_by_table[f"{sandbox.dataset}._ga4sdk_ledger"] for statement in fake_bigquery.statements
        )

    sandbox.publish(create_page_view_model(sandbox), build_page_view(1), build_page_view(2))
    measure_ledger_bytes(1)
    initial_bytes = measure_ledger_bytes(1)
    sandbox.publish(create_page_view_model(sandbox), map(build_page_view, range(3, 12)))
    assert measure_ledger_bytes(1) == initial_bytes > 0


def test_plan_estimates_bytes_without_billing(sandbox, fake_bigquery):
    sandbox.put(build_page_view(1), build_page_view(2))
    project = ga4.Project([create_page_view_model(sandbox), ga4.Session(sandbox.source)])
    plan = project.plan(sandbox.warehouse)
    assert fake_bigquery.bytes_billed == 0 and "$" in repr(plan)
    assert plan.estimated_bytes == plan["sessions"].estimated_bytes + plan["page_view"].estimated_bytes

    assert 0.5 < plan.estimated_bytes / project.publish(sandbox.warehouse).bytes_billed < 2
    assert project.plan(sandbox.warehouse).estimated_bytes == 0


def test_estimate_tracks_bytes_processed_without_minimums(sandbox, fake_bigquery, monkeypatch):
    class Pages(ga4.Model):
        def query(self, context):
            return sa.select(*context.read(create_page_view_model(sandbox)).c["date", "user_pseudo_id"])

    monkeypatch.setattr("ga4sdk.execution.cost_estimate._MIN_BILLED_BYTES", 0)
    sandbox.put([build_page_view(1, f"u{index:02}") for index in range(40)])
    estimated = create_page_view_model(sandbox).plan(sandbox.warehouse).estimated_bytes
    create_page_view_model(sandbox).publish(sandbox.warehouse)

    assert 0.5 < estimated / fake_bigquery.bytes_processed < 2
    assert Pages().plan(sandbox.warehouse)["pages"].estimated_bytes == 40 * (8 + 2 + 3)


def test_benchmark_counts_one_shard_scan_and_no_idle_bytes():
    costs = bytes_billed.measure_costs("A", days=4, events_per_day=100)
    daily, idle = costs["daily"], costs["idle"]
    shards = [
        name
        for statement in daily.statements
        for name in statement.bill.read
        if name.startswith(bytes_billed.EXPORT_DATASET)
    ]
    assert shards == [f"{bytes_billed.EXPORT_DATASET}.events_20260409"]
    assert any(statement.sql.startswith("DELETE FROM `p.ga4.sessions`") for statement in daily.statements)
    assert (idle.shard_ratio, idle.bytes_billed) == (0, 0)
