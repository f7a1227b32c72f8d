"""Estimates the bytes that a daily run bills on BigQuery. Usage: `python -m benchmarks.bytes_billed`."""

import argparse
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import ga4sdk as ga4
from ga4sdk.engines.bigquery.ddl import OWNER_LABEL
from ga4sdk.engines.interface import LEDGER_TABLE
from ga4sdk.state.table_spec import sort_topologically
from ga4sdk.testing import write_sample_export
from tests.support.fake_bigquery import FakeBigQuery

EXPORT_DATASET, WAREHOUSE_DATASET = "p.analytics_1", "p.ga4"
TARGET_SHARD_RATIOS = {"A": 1.0, "B": 2.0, "C": 2.0}
MIB = 2**20

ASSUMPTIONS = """\
Modelled, never measured: the tests' fake BigQuery server sums the logical sizes of the leaf fields that each
statement reads, in the partitions that its filters keep, plus the partitions that a DELETE or UPDATE rewrites.
- The unit is the new day's whole shard. Staging, lookback, deletes, blocking assertions and the ledger all count.
- Only the referenced leaf fields of a struct are billed. Google's documentation does not state this.
- A table that a statement names once is billed once, though BigQuery may evaluate a WITH clause for each reference.
- A session crosses midnight into the measured day, so the day before is rewritten. "Returning session" adds a
  session id that returns after ten days, and reports the additional cost.
- A DELETE of whole partitions is free, but not on a clustered table. Metadata and the table-read API are free.
- "ledger" is the part of "shards" that reads and writes the ledger. It does not grow with a day's events.
- "billed" applies the minimum of 10 MiB for each table of each statement, which is nearly all of it on days this small.
- All days but the last two are built on DuckDB and copied over. Only the last day is measured."""


def create_project(job, source):
    """Create job A (sessions), B (A, `page_view` and 12 ecommerce tables) or C (events, sessions, transactions)."""
    if job == "C":
        return ga4.Project([ga4.Event(source), ga4.Session(source), ga4.Transaction(source)])
    factory = ga4.EventFactory(source)
    events = [factory.create_page_view(), *factory.create_ecommerce_events()] if job == "B" else []
    return ga4.Project([ga4.Session(source), *events])


@dataclass(frozen=True)
class RunCost:
    """The cost of one run. `statements` come from the fake server's history."""

    shard_bytes: int
    statements: list
    job_count: int
    request_count: int

    @property
    def shard_ratio(self):
        return sum(statement.bill.bytes_processed for statement in self.statements) / self.shard_bytes

    @property
    def ledger_shard_ratio(self):
        return (
            sum(statement.bill.bytes_by_table[f"{WAREHOUSE_DATASET}.{LEDGER_TABLE}"] for statement in self.statements)
            / self.shard_bytes
        )

    @property
    def bytes_billed(self):
        return sum(statement.bill.bytes_billed for statement in self.statements)


def measure_costs(job, days=40, events_per_day=1000, *, returning=False):
    """Return the cost of the run that adds the last of `days` dates ("daily"), and of a run with no change ("idle").

    With `returning`, also measure the last date with an added session id from up to 10 days earlier ("returning").
    """
    with tempfile.TemporaryDirectory() as directory, FakeBigQuery() as fake_bigquery:
        # Every history length ends on the same dates, so that the last shard is identical.
        paths = write_sample_export(directory, events_per_day=events_per_day, only_days=range(40 - days, 40))
        older, previous, last = map(pq.read_table, (paths[-11:][0], *paths[-2:]))
        for path in paths[-2:]:
            path.unlink()
        file_project = create_project(job, ga4.FileExport(directory, property_id="1"))
        _copy_history(fake_bigquery, file_project, Path(directory) / "ga4.duckdb")
        project = create_project(job, ga4.BigQueryExport(EXPORT_DATASET))
        warehouse = ga4.BigQuery(WAREHOUSE_DATASET, fake_bigquery.client())

        def measure_run(shard, is_new=True):
            name = f"{EXPORT_DATASET}.events_{shard['event_date'][0]}"
            if is_new:
                fake_bigquery.put_table(name, shard)
            fake_bigquery.clear_history()
            project.publish(warehouse, moved=True, progress=lambda _: None)
            return RunCost(
                fake_bigquery.get_table_bytes(name),
                fake_bigquery.statements,
                len(fake_bigquery.jobs),
                len(fake_bigquery.calls),
            )

        measure_run(previous)
        last, costs = _add_returning_session(previous, last), {}
        if returning:
            with fake_bigquery.restore_tables_on_exit():
                costs["returning"] = measure_run(_add_returning_session(older, last))
        return costs | {"daily": measure_run(last), "idle": measure_run(last, is_new=False)}


def _add_returning_session(earlier, shard):
    """Return `shard` with an added page view in the last session of `earlier`. A small shard may have none."""
    views = earlier.filter((pc.field("event_name") == "page_view") & pc.field("user_pseudo_id").is_valid())
    view = views.sort_by("event_timestamp").to_pylist()[-1]
    view |= {"event_date": shard["event_date"][0].as_py(), "event_timestamp": pc.min(shard["event_timestamp"]).as_py()}
    return pa.concat_tables([shard, pa.Table.from_pylist([view], shard.schema)])


def _copy_history(fake_bigquery, project, path):
    """Publish `project` to the DuckDB file `path`, and copy its tables and ledger to the fake server."""
    project.publish(ga4.DuckDB(path), progress=lambda _: None)
    partitioning = {"timePartitioning": {"type": "DAY", "field": "date"}}
    settings = {LEDGER_TABLE: partitioning}
    for table in sort_topologically(project.tables()):
        clustering = {"clustering": {"fields": list(table.schema.cluster_by)}} if table.schema.cluster_by else {}
        settings[table.name] = (partitioning if table.schema.is_partitioned else {}) | clustering
    with duckdb.connect(path) as connection:
        # Entries of the stored kind 'survey' hold file metadata, which a BigQuery export does not have.
        connection.execute(f"DELETE FROM {LEDGER_TABLE} WHERE kind = 'survey'")
        for name, table_settings in settings.items():
            rows = connection.table(f'"{name}"').to_arrow_table()
            fake_bigquery.put_table(
                f"{WAREHOUSE_DATASET}.{name}", rows, labels={OWNER_LABEL: "table"}, **table_settings
            )


def build_report(jobs="ABC", days=40, events_per_day=1000, *, extended=True, breakdown=False):
    """Measure `jobs`, and return the results as a text table."""
    header = ("job", "run", "shards", "ledger", "target", "billed MiB", "statements", "jobs", "requests")
    rows, details = [header], []
    for job in jobs:
        costs = measure_costs(job, days, events_per_day, returning=extended)
        daily = costs["daily"]
        rows += [
            _build_row(job, f"daily, {days} days", daily, TARGET_SHARD_RATIOS[job]),
            _build_row(job, "no changes", costs["idle"], 0),
        ]
        if breakdown:
            details += _format_breakdown(job, daily)
        if extended:
            added_ratio = costs["returning"].shard_ratio - daily.shard_ratio
            rows.append(_build_row(job, f"returning session: {added_ratio:+.2f}", costs["returning"], None))
            long_history_cost = measure_costs(job, 10 * days, events_per_day)["daily"]
            label = f"daily, {10 * days} days: {long_history_cost.shard_ratio / daily.shard_ratio:.2f} times"
            rows.append(_build_row(job, label, long_history_cost, 1.5 * daily.shard_ratio))
    table = ["{:<4}{:<29}{:>7}{:>8}{:>8}{:>12}{:>12}{:>6}{:>10}".format(*row) for row in rows]
    title = f"Modelled bytes on BigQuery, at about {events_per_day:,} events a day ({daily.shard_bytes:,} bytes)"
    return "\n".join([title, "", *table, *details, "", ASSUMPTIONS])


def _build_row(job, label, cost, target):
    ratios = ("" if ratio is None else f"{ratio:.2f}" for ratio in (cost.shard_ratio, cost.ledger_shard_ratio, target))
    return (
        job,
        label,
        *ratios,
        cost.bytes_billed // MIB,
        len(_get_billed_statements(cost)),
        cost.job_count,
        cost.request_count,
    )


def _get_billed_statements(cost):
    return [statement for statement in cost.statements if statement.bill.bytes_processed]


def _format_breakdown(job, cost):
    staging_aliases = {}

    def shorten_name(name):
        name = name.rpartition(".")[2].removeprefix("_ga4sdk_")
        return staging_aliases.setdefault(name, f"stage{len(staging_aliases)}") if name.startswith("_stage_") else name

    lines = ["", f"Job {job}, by statement:"]
    for statement in _get_billed_statements(cost):
        verb = statement.sql.split()[0]
        target = "" if verb in ("SELECT", "WITH", "ASSERT") else shorten_name(re.search(r"`(.+?)`", statement.sql)[1])
        reads = ", ".join(
            f"{shorten_name(name)} {size / cost.shard_bytes:.3f}"
            for name, size in statement.bill.bytes_by_table.items()
        )
        lines.append(f"{statement.bill.bytes_processed / cost.shard_bytes:7.3f}  {verb} {target} <- {reads}")
    return lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default="ABC", choices=["A", "B", "C", "AB", "AC", "BC", "ABC"])
    parser.add_argument("--days", type=int, default=40)
    parser.add_argument("--events-per-day", type=int, default=1000)
    parser.add_argument("--quick", action="store_true", help="only the daily run and the run with no changes")
    parser.add_argument("--breakdown", action="store_true", help="list each statement of the daily run")
    arguments = parser.parse_args()
    print(
        build_report(
            arguments.jobs,
            arguments.days,
            arguments.events_per_day,
            extended=not arguments.quick,
            breakdown=arguments.breakdown,
        )
    )


if __name__ == "__main__":
    main()
