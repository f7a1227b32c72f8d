"""Prints the benchmarks as Markdown: `python -m benchmarks [SUITE ...]`, or `make bench ARGS="jobs bytes"`."""

import argparse
from pathlib import Path

from benchmarks import bytes_billed, formats, suites

_SUITES = (
    suites.benchmark_jobs,
    suites.benchmark_growth,
    suites.benchmark_marts,
    suites.benchmark_features,
    suites.benchmark_shapes,
    suites.benchmark_commands,
    formats.benchmark_formats,
)
_TABLES = {suite.__name__.removeprefix("benchmark_"): suite for suite in _SUITES}


def _print_table(suite, cache_directory):
    print(f"{suite.__doc__}\n")
    for index, cells in enumerate(suite(cache_directory)):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        if index == 0:
            print("|---" * len(cells) + "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(_TABLES)} and bytes; by default all")
    parser.add_argument("--cache", type=Path, default=Path(".bench"), help="where generated exports are kept (12 GB)")
    arguments = parser.parse_args()
    for name in set(arguments.suites) - {*_TABLES, "bytes"}:
        parser.error(f"there is no suite {name!r}")
    for name in arguments.suites or [*_TABLES, "bytes"]:
        print(f"\n## {name}\n")
        if name == "bytes":
            print(bytes_billed.build_report())
        else:
            _print_table(_TABLES[name], arguments.cache)


if __name__ == "__main__":
    main()
