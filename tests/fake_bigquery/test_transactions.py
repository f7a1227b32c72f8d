import pytest
from google.api_core.exceptions import BadRequest
from google.cloud.bigquery import DEFAULT_RETRY
from google.cloud.bigquery.retry import DEFAULT_JOB_RETRY

FAST_RETRIES = {"retry": DEFAULT_RETRY.with_delay(0.001), "job_retry": DEFAULT_JOB_RETRY.with_delay(0.001)}
APPEND = "INSERT INTO `p.d.t` (n) VALUES (20)"


def build_transaction(*statements):
    return ";\n".join(["BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"])


def build_delete(n):
    return f"DELETE FROM `p.d.t` WHERE n = {n}"


def test_error_rolls_back(read_values, run_sql):
    with pytest.raises(BadRequest, match="bad rows"):
        run_sql(build_transaction(build_delete(1), APPEND, "ASSERT FALSE AS 'bad rows'"))
    assert read_values() == [1, 2, 6, 10]


def test_missing_commit_rolls_back(read_values, run_sql):
    run_sql(f"BEGIN TRANSACTION; {build_delete(1)}")
    run_sql(build_transaction(build_delete(2)))
    assert read_values() == [1, 6, 10]


def test_writes_are_isolated_until_commit(fake_bigquery, read_values, run_sql):
    values_before_commit = []
    fake_bigquery.faults.before_commit(lambda: values_before_commit.extend(read_values()))
    assert run_sql(build_transaction(build_delete(1), "SELECT MIN(n) FROM `p.d.t`")) == [(2,)]
    assert (values_before_commit, read_values()) == ([1, 2, 6, 10], [2, 6, 10])


def test_concurrent_mutating_transaction_is_cancelled(fake_bigquery, read_values, run_sql):
    concurrent_jobs = []
    fake_bigquery.faults.before_commit(
        lambda: concurrent_jobs.append(fake_bigquery.client().query(build_transaction(build_delete(10))))
    )
    run_sql(build_transaction(build_delete(1)))
    assert "concurrent update" in concurrent_jobs[0].error_result["message"]
    assert read_values() == [2, 6, 10]


def test_mutation_after_snapshot_cancels_transaction(fake_bigquery, read_values, run_sql):
    fake_bigquery.faults.before_statement(lambda: fake_bigquery.execute(build_transaction(build_delete(10))), "DELETE")
    with pytest.raises(BadRequest, match="concurrent update"):
        run_sql(build_transaction(build_delete(1)))
    assert read_values() == [1, 2, 6]


def test_appends_never_conflict(fake_bigquery, read_values, run_sql):
    fake_bigquery.faults.before_commit(lambda: fake_bigquery.execute(build_transaction(APPEND)))
    run_sql(build_transaction(build_delete(1), APPEND))
    assert read_values() == [2, 6, 10, 20, 20]


@pytest.mark.parametrize(
    ("fault", "arguments", "expected_run_count"),
    [
        ("fail_request", ["rateLimitExceeded"], 1),
        ("fail_request", ["backendError", "POST .*/jobs"], 1),
        ("fail_job", ["jobRateLimitExceeded"], 1),
        ("fail_statement", ["backendError", "COMMIT"], 1),
        ("drop_response", [], 1),
        ("fail_after_job", [], 2),
        ("run_job_twice", [], 2),
    ],
)
def test_client_retries_run_script_once_or_twice(
    fake_bigquery, read_values, client, fault, arguments, expected_run_count
):
    trigger = getattr(fake_bigquery.faults, fault)(*arguments)
    client.query(build_transaction(APPEND), **FAST_RETRIES).result(**FAST_RETRIES)
    assert (trigger.fire_count, read_values().count(20)) == (1, expected_run_count)


def test_cancelled_job_rolls_back(fake_bigquery, read_values, client):
    fake_bigquery.faults.before_commit(lambda: fake_bigquery.client().cancel_job("job_1"))
    job = client.query(build_transaction(APPEND), job_id="job_1", job_retry=None)
    assert (job.error_result["reason"], read_values()) == ("stopped", [1, 2, 6, 10])
