import pytest

from ga4sdk.engines.bigquery.errors import create_error
from ga4sdk.engines.bigquery.jobs import run_with_retry
from ga4sdk.errors import WarehouseError


@pytest.mark.parametrize(("reason", "expected_attempt_count"), [("rateLimitExceeded", 7), ("invalidQuery", 1)])
def test_last_error_is_raised_with_its_cause(monkeypatch, reason, expected_attempt_count):
    delays, errors, cause = [], [], OSError()
    monkeypatch.setattr("time.sleep", delays.append)

    def fail_job():
        errors.append(create_error(reason, "failed"))
        raise errors[-1] from cause

    with pytest.raises(WarehouseError) as raised:
        run_with_retry(fail_job)
    assert raised.value is errors[-1]
    assert raised.value.__cause__ is cause
    assert (len(errors), len(delays)) == (expected_attempt_count, expected_attempt_count - 1)
