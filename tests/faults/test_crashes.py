"""After SIGKILL, SIGINT or a full disk, the database has the state of a committed batch, and the next run resumes."""

import random
import signal
import time

import pytest

import ga4sdk as ga4
from tests.engines.duckdb.files.published import read_tables
from tests.faults.publish_script import DATE_COUNT, build_project

SIGNALS = [signal.SIGKILL, signal.SIGINT]


@pytest.fixture(scope="module")
def rebuilt_tables(reference, tmp_path_factory):
    database = tmp_path_factory.mktemp("rebuilt") / "ga4.duckdb"
    build_project(reference.export, is_modified=True).publish(ga4.DuckDB(database))
    return read_tables(database)


def send_signal_at_random_time(process, signal_number, rng, batch_count):
    """Wait for `batch_count` commits, then send `signal_number` at a random time during about the next batch."""
    process.stdout.readline()
    start_time = time.monotonic()
    for _ in range(batch_count):
        process.stdout.readline()
    seconds_per_batch = (time.monotonic() - start_time) / batch_count if batch_count else 0.3
    time.sleep(rng.random() * seconds_per_batch)
    process.send_signal(signal_number)
    stderr = process.communicate()[1]
    assert process.returncode in (0, -signal_number), stderr


@pytest.mark.parametrize("signal_number", SIGNALS)
def test_repeatedly_interrupted_build_equals_uninterrupted_build(deployment, reference, signal_number):
    rng = random.Random(int(signal_number))
    for batch_count in (0, 1, 1):
        send_signal_at_random_time(deployment.start_process(), signal_number, rng, batch_count)
        assert deployment.read_tables() in reference.snapshots
    deployment.publish()
    assert deployment.read_tables() == reference.snapshots[DATE_COUNT]


@pytest.mark.parametrize("signal_number", SIGNALS)
def test_interrupted_rebuild_is_atomic(published_deployment, reference, rebuilt_tables, signal_number):
    rng = random.Random(int(signal_number))
    for batch_count in (1, 2):
        send_signal_at_random_time(published_deployment.start_process("--modified"), signal_number, rng, batch_count)
        assert published_deployment.read_tables() in (reference.snapshots[DATE_COUNT], rebuilt_tables)
    published_deployment.publish(is_modified=True)
    assert published_deployment.read_tables() == rebuilt_tables


@pytest.mark.parametrize("max_file_size", [5000, 900_000])
def test_full_disk_raises_error_and_next_run_resumes(deployment, reference, max_file_size):
    stderr = deployment.start_process(f"--max-file-size={max_file_size}").communicate()[1]
    assert "WarehouseError" in stderr and "Free some space" in stderr
    assert deployment.read_tables() in reference.snapshots[:DATE_COUNT]
    deployment.publish()
    assert deployment.read_tables() == reference.snapshots[DATE_COUNT]


def test_full_disk_during_rebuild_keeps_old_tables(published_deployment, reference, rebuilt_tables):
    assert (
        "Free some space" in published_deployment.start_process("--modified", "--max-file-size=900000").communicate()[1]
    )
    assert published_deployment.read_tables() == reference.snapshots[DATE_COUNT]
    published_deployment.publish(is_modified=True)
    assert published_deployment.read_tables() == rebuilt_tables
