"""The commit protocol under job failures, duplicate jobs and concurrent writers."""

import datetime as dt

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from tests.engines.bigquery.helpers import (
    build_page_view,
    create_page_view_model,
    get_date,
    get_table_metadata,
    list_tables,
    read_user_ids,
)

TRANSIENT_FAULTS = {
    "request rate limit": lambda faults: faults.fail_request("rateLimitExceeded", "POST.*COMMIT", times=2),
    "HTTP 503": lambda faults: faults.fail_request("backendError", "GET", times=3),
    "HTTP 500": lambda faults: faults.fail_request("internalError", "POST.*_stage_"),
    "job rate limit": lambda faults: faults.fail_statement("jobRateLimitExceeded", "^CREATE", times=3),
    "failure in transaction": lambda faults: faults.fail_statement("backendError", "^INSERT.*page_view`"),
    "response lost after COMMIT": lambda faults: faults.drop_response(),
    "failure after COMMIT": lambda faults: faults.fail_after_job(),
    "duplicate job execution": lambda faults: faults.run_job_twice("", times=99),
}


def create_model_with_colour(sandbox, **settings):
    return create_page_view_model(sandbox, **settings).add_event_params("colour")


@pytest.mark.parametrize("run_type", ["first", "later", "rebuild"])
@pytest.mark.parametrize("fault", TRANSIENT_FAULTS)
def test_transient_fault_does_not_change_rows_or_result(sandbox, fake_bigquery, fault, run_type):
    if run_type != "first":
        sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "old"))
    sandbox.put(build_page_view(1, "u1"), build_page_view(1, "u2"))
    fake_bigquery.clear_history()
    trigger = TRANSIENT_FAULTS[fault](fake_bigquery.faults)
    result = create_page_view_model(sandbox).publish(sandbox.warehouse, rebuild=run_type == "rebuild")

    assert trigger.fire_count
    assert (read_user_ids(sandbox), result["page_view"].rows_written) == (["u1", "u2"], 2)
    assert result.bytes_billed == fake_bigquery.bytes_billed
    assert list_tables(sandbox) == ["_ga4sdk_ledger", "page_view"]
    assert create_page_view_model(sandbox).plan(sandbox.warehouse).is_empty


def test_persistent_fault_keeps_last_committed_state(sandbox, fake_bigquery):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "old"))
    fake_bigquery.faults.fail_statement("backendError", "^COMMIT", times=99)
    with pytest.raises(ga4.WarehouseError, match="Run again later"):
        sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "new"))
    assert (read_user_ids(sandbox), list_tables(sandbox)) == (["old"], ["_ga4sdk_ledger", "page_view"])


@pytest.mark.parametrize(
    "statement", ["^CREATE TABLE.*_new_", "^INSERT INTO `[^`]*_new_", "^DROP", "^CREATE OR REPLACE", "^INSERT.*SUBSTR"]
)
def test_next_run_completes_interrupted_rebuild(sandbox, fake_bigquery, statement):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1, params={"colour": "red"}))
    model = create_model_with_colour(sandbox, cluster_by=["user_id"])
    fake_bigquery.faults.fail_statement("invalidQuery", statement)
    with pytest.raises(ga4.WarehouseError):
        model.publish(sandbox.warehouse, rebuild="changed")

    assert [row["colour"] for row in sandbox.publish(model, rebuild="changed")] == ["red"]
    assert list_tables(sandbox) == ["_ga4sdk_ledger", "page_view"]


def test_shadow_table_is_dropped_after_post_commit_failure(sandbox, fake_bigquery):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    trigger = fake_bigquery.faults.fail_statement("backendError", "^DROP")
    create_page_view_model(sandbox, after=ga4.raw_sql(bigquery="SELECT 1")).publish(sandbox.warehouse, rebuild=True)
    assert trigger.fire_count and list_tables(sandbox) == ["_ga4sdk_ledger", "page_view"]


def test_ddl_lock_of_other_account_is_held_until_timeout(sandbox, fake_bigquery, monkeypatch):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1), rebuild=True)
    create_page_view_model(sandbox).publish(sandbox.warehouse, rebuild=True)
    fake_bigquery.faults.fail_request("accessDenied", "GET.*/jobs/", times=2)
    with pytest.raises(ga4.ConcurrentRunError):
        sandbox.publish(create_page_view_model(sandbox), build_page_view(2))

    monkeypatch.setattr("ga4sdk.engines.bigquery.commit.DDL_LOCK_TIMEOUT", dt.timedelta(days=-1))
    assert len(sandbox.publish(create_page_view_model(sandbox))) == 2


def test_undeletable_staging_table_expires(sandbox, fake_bigquery):
    fake_bigquery.deny_permission("bigquery.tables.delete")
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    assert any("stage" in name for name in list_tables(sandbox))

    fake_bigquery.advance_clock(dt.timedelta(hours=25))
    assert list_tables(sandbox) == ["_ga4sdk_ledger", "page_view"]


def test_failed_blocking_assertion_reports_rows_and_rolls_back(sandbox):
    def select_robots(rows):
        return sa.select(rows.c.user_pseudo_id).where(rows.c.user_pseudo_id == "robot")

    model = create_page_view_model(sandbox).add_assertions(ga4.Assertion("no_robots", select_robots, blocking=True))
    sandbox.publish(model, build_page_view(1))
    with pytest.raises(ga4.AssertionFailedError, match=r'(?s)no_robots.*"user_pseudo_id":"robot"'):
        sandbox.publish(model, build_page_view(1, "robot"))
    assert read_user_ids(sandbox) == ["u1"]
    assert model.plan(sandbox.warehouse).days == (get_date(1),)


@pytest.mark.parametrize("run_type", ["first", "later", "rebuild"])
def test_stale_run_fails_without_changing_tables(sandbox, fake_bigquery, run_type):
    if run_type != "first":
        sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "old"))
    sandbox.put(build_page_view(1, "stale"))
    options = {"rebuild": run_type == "rebuild"}
    fake_bigquery.faults.before_job(
        lambda: sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "fresh"), **options), "COMMIT"
    )

    with pytest.raises(ga4.ConcurrentRunError):
        create_page_view_model(sandbox).publish(sandbox.warehouse, **options)
    assert (read_user_ids(sandbox), list_tables(sandbox)) == (["fresh"], ["_ga4sdk_ledger", "page_view"])


def test_concurrent_commit_prevents_table_swap(sandbox, fake_bigquery):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "old"))
    fake_bigquery.faults.before_job(
        lambda: sandbox.publish(create_page_view_model(sandbox), build_page_view(1, "fresh"), rebuild=True), " COPY "
    )
    with pytest.raises(ga4.ConcurrentRunError):
        create_page_view_model(sandbox).publish(sandbox.warehouse, rebuild=True)
    assert read_user_ids(sandbox) == ["fresh"]


def test_concurrent_commit_prevents_schema_change(sandbox, fake_bigquery):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    fake_bigquery.faults.before_job(
        lambda: sandbox.publish(create_page_view_model(sandbox), build_page_view(2)), "ALTER TABLE"
    )
    with pytest.raises(ga4.ConcurrentRunError):
        create_model_with_colour(sandbox).publish(sandbox.warehouse, change_from=get_date(1))
    assert "colour" not in [field.name for field in get_table_metadata(sandbox).schema]


@pytest.mark.parametrize("statement", ["^CREATE OR REPLACE", "^DROP TABLE IF EXISTS `[^`]*_new_", "^COMMIT"])
def test_run_fails_while_ddl_lock_is_held(sandbox, fake_bigquery, statement):
    def assert_concurrent_run_fails():
        with pytest.raises(ga4.ConcurrentRunError):
            create_page_view_model(sandbox).publish(sandbox.warehouse, rebuild=True)

    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    trigger = fake_bigquery.faults.before_statement(assert_concurrent_run_fails, statement)
    create_page_view_model(sandbox).publish(sandbox.warehouse, rebuild=True)
    assert trigger.fire_count and read_user_ids(sandbox) == ["u1"]


def test_second_concurrent_transaction_is_cancelled(sandbox, fake_bigquery):
    def assert_concurrent_run_fails():
        with pytest.raises(ga4.ConcurrentRunError):
            create_page_view_model(sandbox).publish(sandbox.warehouse)

    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    trigger = fake_bigquery.faults.before_commit(assert_concurrent_run_fails)
    sandbox.publish(create_page_view_model(sandbox), build_page_view(2, "u2"))
    assert trigger.fire_count and read_user_ids(sandbox) == ["u1", "u2"]


def test_ledger_read_restarts_after_commit_between_pages(sandbox, fake_bigquery):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    sandbox.put(build_page_view(2))
    fake_bigquery.limits.page_size = 2
    trigger = fake_bigquery.faults.before_request(
        lambda: create_page_view_model(sandbox).publish(sandbox.warehouse), "ledger/data", skip=1
    )
    assert create_page_view_model(sandbox).publish(sandbox.warehouse).days == ()
    assert trigger.fire_count and read_user_ids(sandbox) == ["u1", "u1"]


def test_user_statement_is_not_retried(sandbox, fake_bigquery):
    trigger = fake_bigquery.faults.fail_after_job(matching="^SELECT 42", times=9)
    with pytest.raises(ga4.WarehouseError):
        sandbox.publish(create_page_view_model(sandbox, before=ga4.raw_sql(bigquery="SELECT 42")), build_page_view(1))
    assert trigger.fire_count == 1
