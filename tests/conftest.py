"""Fixtures and settings for the whole test suite.

A test that uses `sandbox` runs on each engine. BigQuery is the fake server or, if GA4SDK_TEST_PROJECT names one, a real
project. `-m "not bigquery"` excludes it.
"""

import contextlib
import gc
import os
from collections import Counter

import attrs
import pytest
from google.auth.exceptions import DefaultCredentialsError

from ga4sdk.engines.duckdb.engine import DuckDBEngine
from ga4sdk.incremental import invalidation
from ga4sdk.testing import Sandbox

# Models are trees of many small objects. At the default threshold, scanning them takes a quarter of the CPU time.
_GC_ALLOCATION_THRESHOLD = 300_000


def pytest_configure():
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)


def pytest_collection_finish():
    """Imported modules and collected tests live until exit, so the garbage collector need not scan them."""
    gc.freeze()


_SEEDS_ON_BIGQUERY = 4  # A random history takes half a minute there.


def pytest_collection_modifyitems(config, items):
    seed_counts, deselected = Counter(), []
    for item in items:
        if "new_sandbox" in item.fixturenames and item.get_closest_marker("bigquery") and "seed" in item.fixturenames:
            seed_counts[item.function] += 1
            if seed_counts[item.function] > _SEEDS_ON_BIGQUERY:
                deselected.append(item)
    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if item not in deselected]


@pytest.fixture(params=["duckdb", pytest.param("bigquery", marks=pytest.mark.bigquery)])
def new_sandbox(request, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        create_sandbox = Sandbox if request.param == "duckdb" else _create_bigquery_sandbox_factory(stack)
        yield lambda: create_sandbox(tmp_path_factory.mktemp("sandbox"))


@pytest.fixture
def sandbox(new_sandbox):
    return new_sandbox()


@pytest.fixture
def immediate_checkpoints(monkeypatch):
    monkeypatch.setattr(invalidation, "CHECKPOINT_LAG_DAYS", 1)
    monkeypatch.setattr(invalidation, "CHECKPOINT_INTERVAL_DAYS", 2)


def _create_bigquery_sandbox_factory(stack):
    from google.cloud import bigquery

    from tests.support.bigquery_sandbox import BigQuerySandbox, FakeBigQuerySandbox
    from tests.support.fake_bigquery import FakeBigQuery

    if project := os.environ.get("GA4SDK_TEST_PROJECT"):
        client = stack.enter_context(bigquery.Client(project))
        return lambda directory: stack.enter_context(contextlib.closing(BigQuerySandbox(directory, client)))
    # A fake server starts in a millisecond. ZetaSQL and its compiled queries are shared by the whole process.
    fake_bigquery = stack.enter_context(FakeBigQuery(split_subqueries=True))
    return lambda directory: FakeBigQuerySandbox(directory, fake_bigquery)


@pytest.fixture
def duckdb_sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def daily_batches(monkeypatch):
    monkeypatch.setattr(DuckDBEngine, "capabilities", attrs.evolve(DuckDBEngine.capabilities, shards_per_batch=1))


@pytest.fixture(autouse=True)
def disable_default_credentials(request, monkeypatch):
    """No client may look for credentials or a metadata server, unless the test runs on a real project."""
    if os.environ.get("GA4SDK_TEST_PROJECT") and "new_sandbox" in request.fixturenames:
        return

    def raise_missing_credentials(*args, **options):
        raise DefaultCredentialsError("Your default credentials were not found.")

    monkeypatch.setattr("google.auth.default", raise_missing_credentials)
