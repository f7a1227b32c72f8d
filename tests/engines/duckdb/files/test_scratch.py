"""Scratch files are removed when a run ends or, if it was killed, by the next run."""

import signal
import subprocess
import sys
import tempfile

import duckdb
import pytest

from ga4sdk.engines.duckdb.files.scratch import ScratchDirectory
from tests.engines.duckdb.files.exports import make_event, write_file
from tests.engines.duckdb.files.published import EventPublisher

KILLED_RUN_SCRIPT = """
import os, signal, sys, ga4sdk as ga4
events = ga4.Event(ga4.FileExport(sys.argv[1]), preset="minimal")
events.publish(ga4.DuckDB(sys.argv[2]), progress=lambda _: os.kill(os.getpid(), signal.SIGTERM))
"""


@pytest.fixture
def temporary_directory(tmp_path, monkeypatch):
    directory = tmp_path / "temporary"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return directory


@pytest.fixture
def publisher(tmp_path):
    publisher = EventPublisher(tmp_path)
    write_file(publisher.export / "events_20260301.json", [make_event()])
    return publisher


def test_next_run_removes_scratch_files_of_killed_run(publisher, temporary_directory):
    process = subprocess.run(
        [sys.executable, "-c", KILLED_RUN_SCRIPT, publisher.export, publisher.warehouse.path], check=False
    )
    assert process.returncode == -signal.SIGTERM
    assert list(temporary_directory.rglob("*.parquet"))
    publisher.publish()
    assert list(temporary_directory.iterdir()) == []


def test_run_keeps_scratch_directory_that_is_in_use(publisher, temporary_directory):
    scratch = ScratchDirectory()
    publisher.publish()
    assert list(temporary_directory.glob("*/data")) == [scratch.path]
    scratch.remove()
    assert list(temporary_directory.iterdir()) == []


def test_publish_removes_abandoned_staging_and_spill_files(publisher):
    publisher.publish()
    directory = publisher.warehouse.path.parent
    write_file(directory / ".ga4.duckdb.staged" / "_ga4sdk_stage_0.parquet", b"rows")
    write_file(directory / "ga4.duckdb.tmp" / "duckdb_temp_storage_DEFAULT-0.tmp", b"rows")
    publisher.publish()
    assert list(directory.iterdir()) == [publisher.warehouse.path]


def test_publish_with_open_connection_removes_abandoned_staging_files(publisher):
    publisher.publish()
    path = write_file(publisher.warehouse.path.parent / ".ga4.duckdb.staged" / "_ga4sdk_stage_0.parquet", b"rows")
    with duckdb.connect(publisher.warehouse.path):
        publisher.publish()
    assert not path.parent.exists()
