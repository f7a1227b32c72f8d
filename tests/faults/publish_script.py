"""The project of the fault-injection tests. As a script, it publishes one date per batch and prints its progress."""

import argparse
import resource
import signal
import sys

import attrs

import ga4sdk as ga4
from ga4sdk.engines.duckdb.engine import DuckDBEngine

DATE_COUNT = 4


def build_project(export, *, is_modified=False):
    source, extra_columns = ga4.FileExport(export), ["geo.continent"] if is_modified else []
    sessions, events = ga4.Session(source).add_columns(extra_columns), ga4.Event(source).add_columns(extra_columns)
    return ga4.Project([sessions, events, ga4.Transaction(source)])


def _limit_file_size(size):
    """Make a write beyond `size` bytes fail, which simulates a full disk."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("export")
    parser.add_argument("database")
    parser.add_argument("--modified", action="store_true")
    parser.add_argument("--pause", action="store_true", help="wait for a line of input before each batch")
    parser.add_argument("--max-file-size", type=int)
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit it as ignored.
    DuckDBEngine.capabilities = attrs.evolve(DuckDBEngine.capabilities, shards_per_batch=1)
    if arguments.max_file_size is not None:
        _limit_file_size(arguments.max_file_size)

    def report_progress(progress):
        print(progress.days_done, flush=True)
        if arguments.pause:
            sys.stdin.readline()

    build_project(arguments.export, is_modified=arguments.modified).publish(
        ga4.DuckDB(arguments.database), progress=report_progress
    )


if __name__ == "__main__":
    main()
