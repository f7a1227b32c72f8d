"""The outputs of a model: plans, progress, assertion results, standalone SQL and Parquet files."""

import datetime as dt
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, session, shard_path, to_arrow
from tests.support.duckdb_file import execute_sql
from tests.support.tables import get_values, to_date, to_timestamp


def create_event_model(duckdb_sandbox):
    return ga4.Event(duckdb_sandbox.source, preset="minimal")


def test_plan_lists_dates_by_reason(duckdb_sandbox):
    duckdb_sandbox.put(event(at=to_timestamp(2)), export_type="intraday")
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), event())
    duckdb_sandbox.put(event("other"), event(at=to_timestamp(2)), event(at=to_timestamp(3)))
    plan = create_event_model(duckdb_sandbox).plan(duckdb_sandbox.warehouse)
    assert plan["events"].reasons == ("changed: 2026-03-01", "intraday became daily: 2026-03-02", "new: 2026-03-03")
    assert "Would read 3 days" in str(plan)


def test_progress_is_reported_before_and_after_each_batch(duckdb_sandbox):
    reports = []
    duckdb_sandbox.publish(
        create_event_model(duckdb_sandbox), event(), event(at=to_timestamp(2)), progress=reports.append
    )
    assert [(report.days_done, report.days_total) for report in reports] == [(0, 2), (2, 2)]


def test_failing_rows_are_escaped_in_html_and_terminal(duckdb_sandbox):
    events = create_event_model(duckdb_sandbox).add_assertions(
        ga4.Assertion("none", lambda rows: sa.select(rows.c.event_name))
    )
    duckdb_sandbox.publish(events, event("<i>[red]\x1b[2J"))
    checks = events.check(duckdb_sandbox.warehouse)
    assert "&lt;i&gt;" in checks._repr_html_()
    assert "<i>[red]\\x1b[2J" in str(checks)


def test_standalone_sql_includes_lookback_window(duckdb_sandbox):
    duckdb_sandbox.put(
        session(source="crm"), session(at=to_timestamp(9), session=2), session(at=to_timestamp(10), session=3)
    )
    query = ga4.Session(duckdb_sandbox.source).sql("duckdb", start=to_date(9), end=to_date(9))
    with duckdb.connect() as connection:
        assert connection.sql(f"SELECT date, last_non_direct_source FROM ({query})").fetchall() == [(to_date(9), "crm")]


def test_new_export_field_adds_no_column(duckdb_sandbox):
    events = ga4.Event(duckdb_sandbox.source)
    [before] = duckdb_sandbox.publish(events, event())
    extended_shard = to_arrow([event(at=to_timestamp(2))]).append_column("brand_new", pa.array([{"a": 1}]))
    pq.write_table(extended_shard, shard_path(duckdb_sandbox.folder / "export", to_date(2)))
    assert [row.keys() for row in duckdb_sandbox.publish(events)] == [before.keys()] * 2


def test_days_view_reports_finality_and_missing_rows(duckdb_sandbox):
    days, today = ga4.Days(create_event_model(duckdb_sandbox)), dt.datetime.now(dt.UTC).date()
    rows = duckdb_sandbox.publish(days, *(event(at=f"{today - dt.timedelta(age)} 00:00") for age in (5, 2)))
    assert get_values(rows, "data_is_final") == [True, False]

    execute_sql(duckdb_sandbox, f"DELETE FROM events WHERE date = '{today - dt.timedelta(2)}'")
    [failure] = days.check(duckdb_sandbox.warehouse, select="days").failures
    assert sorted(get_values(failure.sample, "what", "exported", "published")) == [("events", 1, 0), ("sessions", 1, 0)]


def test_model_is_recomputed_when_external_table_changes(duckdb_sandbox):
    def build_query(context):
        events, goals = (
            context.read(create_event_model(duckdb_sandbox)),
            context.read(ga4.Outside("goals", {"goal": int})),
        )
        return sa.select(events.c.date, goals.c.goal).join_from(events, goals, sa.true())

    model = ga4.Model(name="with_goals", query=build_query)
    execute_sql(duckdb_sandbox, "CREATE TABLE goals AS SELECT 1 AS goal")
    duckdb_sandbox.publish(model, event())
    execute_sql(duckdb_sandbox, "UPDATE goals SET goal = 2")
    assert get_values(duckdb_sandbox.publish(model), "goal") == [2]


def test_write_parquet_writes_each_date_and_never_overwrites_export(duckdb_sandbox):
    events = create_event_model(duckdb_sandbox)
    rows = duckdb_sandbox.publish(events, event(), event(at=to_timestamp(2)))
    paths = events.write_parquet(duckdb_sandbox.folder / "out", duckdb_sandbox.warehouse)
    assert [pq.read_table(path).to_pylist() for path in paths] == [[row] for row in rows]
    with pytest.raises(ga4.Ga4Error, match="did not write it"):
        events.write_parquet(duckdb_sandbox.folder / "export", duckdb_sandbox.warehouse)


def test_write_parquet_empties_only_files_of_covered_dates(duckdb_sandbox):
    orders, output_directory = ga4.Transaction(duckdb_sandbox.source), duckdb_sandbox.folder / "out"
    duckdb_sandbox.publish(orders, purchase("A", 50.0, at=to_timestamp(2)))
    [path] = orders.write_parquet(output_directory, duckdb_sandbox.warehouse)
    shutil.copy(path, output_directory / "transactions_20250101.parquet")
    duckdb_sandbox.publish(orders, purchase("A", 50.0, at=to_timestamp(1)), event(at=to_timestamp(3)))
    orders.write_parquet(output_directory, duckdb_sandbox.warehouse)
    rows = {path.stem[-8:]: pq.read_table(path).num_rows for path in output_directory.iterdir()}
    assert rows == {"20250101": 1, "20260301": 1, "20260302": 0}
