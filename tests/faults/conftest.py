"""Fixtures for the fault-injection tests."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.testing import write_sample_export
from tests.engines.duckdb.files.published import read_tables
from tests.faults.publish_script import DATE_COUNT, build_project


class Deployment:
    """A small export and a database file that does not exist yet."""

    def __init__(self, directory):
        self.export, self.database = directory / "export", directory / "ga4.duckdb"
        self.processes = []

    def publish(self, is_modified=False, **options):
        return build_project(self.export, is_modified=is_modified).publish(ga4.DuckDB(self.database), **options)

    def start_process(self, *flags):
        command = [sys.executable, "-m", "tests.faults.publish_script", self.export, self.database, *flags]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.processes.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes))
        return self.processes[-1]

    def execute_sql(self, sql):
        with duckdb.connect(self.database) as connection:
            return connection.execute(sql).fetchall()

    def read_tables(self):
        """Return the published tables, or None if nothing has been published."""
        return read_tables(self.database) if self.database.exists() and self.execute_sql("SHOW TABLES") else None


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """Return a deployment that was published without faults. `snapshots[n]` has its tables after n dates."""
    deployment = Deployment(tmp_path_factory.mktemp("reference"))
    write_sample_export(deployment.export, days=DATE_COUNT, events_per_day=250, seed=0)
    deployment.snapshots = [None]
    for _ in range(DATE_COUNT):
        deployment.publish(max_days=1)
        deployment.snapshots.append(deployment.read_tables())
    return deployment


@pytest.fixture
def deployment(reference, tmp_path):
    deployment = Deployment(tmp_path)
    shutil.copytree(reference.export, deployment.export)
    yield deployment
    for process in deployment.processes:
        process.kill()
        process.communicate()


@pytest.fixture
def published_deployment(deployment, reference):
    shutil.copy(reference.database, deployment.database)
    return deployment
