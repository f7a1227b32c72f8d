from pathlib import Path

import pytest

from tests.support.bigquery_sandbox import FakeBigQuerySandbox
from tests.support.fake_bigquery import FakeBigQuery


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.bigquery)


@pytest.fixture
def fake_bigquery():
    with FakeBigQuery() as server:
        yield server


@pytest.fixture
def sandbox(fake_bigquery, tmp_path):
    return FakeBigQuerySandbox(tmp_path, fake_bigquery)


@pytest.fixture(autouse=True)
def disable_sleep(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
