"""Runs the demo: a generated shop's export, from the first build to the report."""

import datetime as dt
import hashlib
import importlib.resources
import json
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from ga4sdk.builder.project import Project
from ga4sdk.cli import output
from ga4sdk.config.loader import parse_project
from ga4sdk.errors import RefusedError
from ga4sdk.execution import published_tables
from ga4sdk.execution.display import ResultTable
from ga4sdk.execution.status import list_dates_between
from ga4sdk.paths import get_relative_path
from ga4sdk.report import write_report
from ga4sdk.testing.sample import write_sample_export

_MANIFEST_NAME = ".ga4sdk-demo.json"
_EVENTS_PER_DAY = 1_500


class DemoDirectory:
    """The demo's directory. A manifest of the generated files keeps a second run from changing any other file."""

    def __init__(self, path: Path) -> None:
        self.path, self.config, self.export = path, path / "ga4sdk.toml", path / "export"
        self._digests: dict[str, str | None] = {}
        """The digest of each generated file, or None while it is being written."""

    def prepare(self) -> None:
        """Accept a new or empty directory, or that of an earlier demo, whose shards are then deleted."""
        if (self.path / _MANIFEST_NAME).exists():
            self._digests = json.loads((self.path / _MANIFEST_NAME).read_text())
        elif self.path.exists() and any(self.path.iterdir()):
            raise RefusedError(
                f"{self.path} contains files that the demo did not create. Pass a new or empty directory."
            )
        shards = [file for file in self.export.rglob("*") if file.is_file() and not file.name.startswith(".")]
        for file in shards:
            if not self._is_generated(file):
                raise RefusedError(f"The demo did not create {file}. Move it, or pass a new directory.")
        for file in shards:
            file.unlink()
        self._digests = {name: digest for name, digest in self._digests.items() if (self.path / name).exists()}
        self.path.mkdir(parents=True, exist_ok=True)
        self._record_files([])

    def write_shards(self, dates: Sequence[dt.date]) -> None:
        self._record_files([self.export / f"events_{date:%Y%m%d}.parquet" for date in dates])
        self._record_files(write_sample_export(self.export, events_per_day=_EVENTS_PER_DAY, only_days=dates))

    def write_config(self, text: str) -> bool:
        """Write the config file and return True, or return False if the user has edited it."""
        if self.config.exists() and not self._is_generated(self.config):
            return False
        self.config.write_text(text, encoding="utf-8")
        self._record_files([self.config])
        return True

    def _is_generated(self, file: Path) -> bool:
        return self._digests.get(self._get_relative_name(file), "") in (None, _compute_digest(file))

    def _record_files(self, files: Sequence[Path]) -> None:
        self._digests |= {
            self._get_relative_name(file): _compute_digest(file) if file.exists() else None for file in files
        }
        (self.path / _MANIFEST_NAME).write_text(json.dumps(self._digests, indent=1))

    def _get_relative_name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()


def _compute_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


DATE_COUNT = 28


def run_demo(path: Path) -> None:
    yesterday = dt.datetime.now(dt.UTC).date() - dt.timedelta(1)
    *history, newest = list_dates_between(yesterday - dt.timedelta(DATE_COUNT - 1), yesterday)
    text = importlib.resources.files("ga4sdk.cli").joinpath("demo.toml").read_text(encoding="utf-8")
    directory = DemoDirectory(path)
    directory.prepare()
    is_config_written, project = directory.write_config(text), parse_project(text, directory.config)

    _print_step(f"1. Writing {len(history)} days of a generated shop's export to {directory.export}")
    directory.write_shards(history)
    _print_step("2. Publishing every table")
    # An earlier demo's tables are replaced. Any that the user has added to the database stay.
    first_result = project.publish(rebuild=True, drop_missing_days=True)
    _print_tables([*map(output.drop_zero_columns, first_result.to_result_tables())])
    _print_step("3. Querying the table `sessions`")
    channels = _count_sessions_by_channel(project)
    _print_tables([channels])
    _print_step(f"4. A new day arrives: {newest}. Publishing again reads only that day")
    directory.write_shards([newest])
    daily_result = project.publish()
    _print_tables([*map(output.drop_zero_columns, daily_result.to_result_tables())])
    _print_step("5. Running the assertions")
    checks = project.check()
    _print_tables(
        [ResultTable(checks.to_result_tables()[0].title, [], [])] if checks.passed else checks.to_result_tables()
    )
    _print_step("6. Writing the report")
    assert project.warehouse
    report = write_report(project, project.warehouse, path / "report.html", title="Sample shop")
    results = {
        "built": first_result.to_dict(),
        "added": daily_result.to_dict(),
        "checks": checks.to_dict(),
        "report": report,
    }
    results["channels"] = [dict(zip(channels.header, row, strict=True)) for row in channels.rows]
    output.print_tables_or_json([_build_next_steps(directory, report, is_config_written)], results)


def _print_step(text: str) -> None:
    click.secho(f"\n{text}", fg="cyan", bold=True, err=output.is_json_requested())


def _print_tables(tables: Sequence[ResultTable]) -> None:
    if not output.is_json_requested():
        output.print_tables(tables)


def _count_sessions_by_channel(project: Project) -> ResultTable:
    assert project.warehouse
    sessions = published_tables.read_table(project.table("sessions"), project.warehouse, None, None)
    totals = sessions.group_by("channel").aggregate([([], "count_all"), ("purchases", "sum"), ("revenue_usd", "sum")])
    rows = [[t["channel"], t["count_all"], t["purchases_sum"], round(t["revenue_usd_sum"])] for t in totals.to_pylist()]
    header = ["channel", "sessions", "purchases", "revenue_usd"]
    return ResultTable("Sessions by channel", header, sorted(rows, key=lambda row: (-row[1], row[0])))


def _build_next_steps(directory: DemoDirectory, report: Path, is_config_written: bool) -> ResultTable:
    command, path_argument = _get_command(), shlex.quote(str(directory.path))
    notes = [
        f"The tables are in {directory.path / 'ga4.duckdb'}.",
        f"Their settings are in {directory.config}.",
        *([] if is_config_written else ["You have edited that file, so it was neither overwritten nor used."]),
        "",
        "Next:",
        *(f"  {command} {name} {path_argument}" for name in ("status", "inspect", "verify")),
        f"  {command} init YOUR_EXPORT",
    ]
    return ResultTable(f"Open {report.resolve().as_uri()}", [], [], notes)


def _get_command() -> str:
    """Return how to start ga4sdk. After `make demo` it is in a virtual environment that is not on the PATH."""
    return "ga4sdk" if shutil.which("ga4sdk") else f"{shlex.quote(get_relative_path(sys.executable))} -m ga4sdk"
