"""The benchmark's tables. Each suite yields its header, and then its rows."""

import statistics

from benchmarks import projects
from benchmarks.exports import list_shards
from benchmarks.runs import (
    create_project_directory,
    measure_cli,
    measure_copy_floor,
    measure_decode_floor,
    measure_python,
    time_runs,
)

_TARGETS = {"A": (3.5, 0.8), "B": (9, 2), "C": (1.5, 0.35)}
_IDLE_TARGET = 0.5
_DAILY_SHARES = {"users": 1 / 3, "attribution": 1 / 3}


def _get_files(cache_directory, export):
    return tuple(list_shards(cache_directory, export))


def _format_seconds(runs):
    return [f"{run.seconds:.2f}" for run in runs]


def benchmark_jobs(cache_directory):
    """Jobs A, B and C beside their floors: in decodes for A and B, and in copies for C."""
    yield ["Export", "Job", "Run", "Seconds", "Floor, s", "Floors", "Target", "Command line, s", "Peak MB"]
    for export in ("1M", "real week"):
        if not (files := _get_files(cache_directory, export)):
            continue
        for job, tables in projects.JOBS.items():
            floor = measure_copy_floor(files) if job == "C" else measure_decode_floor(files)
            floors, targets = (floor, floor, measure_decode_floor(files)), (*_TARGETS[job], _IDLE_TARGET)
            measured = time_runs(tables, files, repeats=3)[:3], time_runs(tables, files, measure=measure_cli)[:3]
            for name, run, command, unit, target in zip(
                ("first", "daily", "nothing new"), *measured, floors, targets, strict=True
            ):
                cells = [
                    f"{run.seconds:.2f}",
                    f"{unit:.2f}",
                    f"{run.seconds / unit:.2f}",
                    target if export == "1M" else "",
                ]
                yield [export, job, name, *cells, f"{command.seconds:.2f}", f"{run.peak_megabytes:,.0f}"]


def benchmark_growth(cache_directory):
    """Ten times the data, and ten times the history."""
    yield ["Job", "1M, s", "10M, s", "Ratio", "Peak MB at 10M", "Daily on 40 days, s", "On 400, s", "Ratio"]
    for job, tables in (projects.JOBS | {"A and `users`": projects.MARTS["users"]}).items():
        small = statistics.median_low(_measure_first_build(tables, _get_files(cache_directory, "1M")) for _ in range(3))
        large = _measure_first_build(tables, _get_files(cache_directory, "10M"))
        short, long = (
            time_runs(tables, _get_files(cache_directory, export), repeats=0).daily
            for export in ("40 days", "400 days")
        )
        sizes = [
            *_format_seconds([small, large]),
            f"{large.seconds / small.seconds:.1f}",
            f"{large.peak_megabytes:,.0f}",
        ]
        yield [job, *sizes, *_format_seconds([short, long]), f"{long.seconds / short.seconds:.2f}"]


def _measure_first_build(tables, files):
    with create_project_directory(tables, files) as directory:
        return measure_python("publish", directory)


def _rank_cases(cache_directory, cases, repeats):
    yield ["Case", "First, s", "Daily, s", "Nothing new, s", "First, in decodes", "Daily by command line, s", "Peak MB"]
    rows = []
    for name, (export, tables) in cases.items():
        files = _get_files(cache_directory, export)
        runs = time_runs(tables, files, repeats)
        decodes = runs.first.seconds / measure_decode_floor(files if repeats else files[:-1])
        peak = f"{max(run.peak_megabytes for run in runs):,.0f}"
        rows.append(
            (decodes, [name, *_format_seconds(runs[:3]), f"{decodes:.1f}", f"{runs.daily_command.seconds:.2f}", peak])
        )
    yield from (row for _, row in sorted(rows, reverse=True))


def benchmark_features(cache_directory):
    """`sessions` on 1M events, with one feature or one more table. The furthest from the floor come first."""
    cases = {"sessions alone": projects.JOBS["A"], **projects.FEATURES}
    return _rank_cases(cache_directory, {name: ("1M", tables) for name, tables in cases.items()}, repeats=1)


def benchmark_marts(cache_directory):
    """`sessions` on 1M events, with one of the tables that build on it."""
    yield ["Table", "First, s", "Daily, s", "Share", "Target", "Daily by command line, s", "Peak MB"]
    for name, tables in projects.MARTS.items():
        first, daily, _, command = time_runs(tables, _get_files(cache_directory, "1M"), repeats=3)
        shares = (f"{share:.0%}" for share in (daily.seconds / first.seconds, _DAILY_SHARES.get(name, 1 / 5)))
        yield [
            name,
            *_format_seconds([first, daily]),
            *shares,
            *_format_seconds([command]),
            f"{first.peak_megabytes:,.0f}",
        ]


def benchmark_shapes(cache_directory):
    """Other kinds of export; the first build is of all days but the last. The furthest from the floor come first."""
    cases = {f"{export}, job {job}": (export, projects.JOBS[job]) for export in ("small site", "app") for job in "ABC"}
    cases |= {
        "10M with a day of 3M, job A": ("large", projects.JOBS["A"]),
        "10M with a day of 3M, job C": ("large", projects.JOBS["C"]),
        "60 parameters on sessions": ("60 parameters", projects.CUSTOM_SESSIONS),
        "60 parameters on events": ("60 parameters", projects.CUSTOM_EVENTS),
        "all 78 event tables, 1M": ("1M", projects.ALL_EVENT_TABLES),
    }
    return _rank_cases(cache_directory, cases, repeats=0)


def benchmark_commands(cache_directory):
    """The commands other than publish, on job C with `days`, `attribution` and `daily_channels`."""
    exports = [export for export in ("1M", "real week") if _get_files(cache_directory, export)]
    yield ["Command", *(f"{export}, {interface}, s" for export in exports for interface in ("Python", "command line"))]
    seconds = {action: [] for action in ("plan", "status", "check", "inspect", "verify", "report")}
    for export in exports:
        with create_project_directory(projects.REPORT_TABLES, _get_files(cache_directory, export)) as directory:
            measure_python("publish", directory)
            for action, timings in seconds.items():
                timings += _format_seconds(measure(action, directory) for measure in (measure_python, measure_cli))
    yield from ([action, *timings] for action, timings in seconds.items())
