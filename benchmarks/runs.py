"""Times a project's first build, its daily run and a run with nothing new, and the floors beside them."""

import contextlib
import functools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import duckdb

from benchmarks.projects import LOOKUP
from benchmarks.timing import Measurement, measure_call, measure_command, measure_fastest, run_in_new_process

_DATABASE = "ga4.duckdb"
_DECODE = """SELECT sum(len(event_params)), max(event_params[1].key), max(event_params[1].value), max(user_pseudo_id),
max(event_timestamp) FROM read_parquet({})"""


class RunMeasurements(NamedTuple):
    first: Measurement
    daily: Measurement
    idle: Measurement
    daily_command: Measurement


@functools.cache
def measure_decode_floor(files):
    """Return the seconds that reading the parameters once takes."""
    return measure_fastest(3, _run_sql, _DECODE.format([str(file) for file in files])).seconds


@functools.cache
def measure_copy_floor(files):
    """Return the seconds that storing every column unchanged takes."""
    return measure_fastest(2, _run_sql, f"CREATE TABLE t AS FROM read_parquet({[str(file) for file in files]})").seconds


def _run_sql(statement):
    def run():
        with duckdb.connect(Path(temporary_directory, _DATABASE)) as connection:
            connection.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
            connection.execute(statement).fetchall()

    with tempfile.TemporaryDirectory() as temporary_directory:
        return measure_call(run)


@contextlib.contextmanager
def create_project_directory(tables, files):
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "export").mkdir()
        (directory / "lookup.csv").write_text(LOOKUP)
        (directory / "ga4sdk.toml").write_text(f'[export]\npath = "export"\n{tables}')
        _link_files(directory, files)
        yield directory


def _link_files(directory, files):
    for file in files:
        (directory / "export" / file.name).symlink_to(file)


def measure_python(action, directory):
    """From the call to its return, with building the models and closing the file, but not the imports."""
    return run_in_new_process(_measure_action, action, directory)


def measure_cli(action, directory):
    return measure_command(action, directory=directory)


def _measure_action(action, directory):
    from ga4sdk.builder.inspection import inspect_export
    from ga4sdk.builder.verification import status, verify
    from ga4sdk.config import load_project
    from ga4sdk.export.sources import FileExport

    project = load_project(directory / "ga4sdk.toml")
    calls = {
        "status": lambda: status(project),
        "verify": lambda: verify(project),
        "inspect": lambda: inspect_export(FileExport(directory / "export")),
        "report": lambda: _write_report(project, directory),
    }
    return measure_call(calls.get(action) or getattr(project, action))


def _write_report(project, directory):
    from ga4sdk.report import write_report

    write_report(project, None, directory / "report.html")


def time_runs(tables, files, repeats=1, measure=measure_python):
    """The daily run adds the last file to the others. With no `repeats`, the first build is that of the others."""
    with create_project_directory(tables, files[:-1]) as directory:
        database, before = directory / _DATABASE, directory / "before"

        def publish(start_from, measure=measure):
            database.unlink(missing_ok=True)
            if start_from:
                shutil.copy(start_from, database)
            return measure("publish", directory)

        without_last = publish(None)
        shutil.copy(database, before)
        _link_files(directory, files[-1:])
        first = min((publish(None) for _ in range(repeats)), default=without_last)
        daily = min(publish(before) for _ in range(max(repeats, 1)))
        return RunMeasurements(first, daily, measure("publish", directory), publish(before, measure_cli))
