"""Rows whose date is not a shard's: it is NULL, or comes from an external table."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.assertions.standard import required
from ga4sdk.builder import compiler
from ga4sdk.testing import Sandbox, event
from tests.support.tables import get_values, to_date, to_timestamp


def write_costs(sandbox, costs):
    """Write the external table of `costs`, by day of the month, and return it."""
    columns = {"date": dt.date, "cost": float}
    if hasattr(sandbox, "put_table"):
        rows = [{"date": to_date(number), "cost": float(cost)} for number, cost in costs.items()]
        name = f"{sandbox.source.dataset}.costs"
        sandbox.put_table(name, pa.Table.from_pylist(rows))
        return ga4.Outside(name, columns)
    path = sandbox.folder / "costs.csv"
    path.write_text("date,cost\n" + "".join(f"{to_date(number)},{cost}\n" for number, cost in costs.items()))
    return ga4.Outside(path, columns)


def create_spend(sandbox, costs):
    events = ga4.Event(sandbox.source, preset="minimal")

    def build_query(context):
        dates, cost = context.read(events).c.date, context.read(costs)
        counts = sa.select(dates, sa.func.count().label("events")).group_by(dates).subquery()
        return sa.select(cost, counts.c.events).outerjoin(counts, cost.c.date == counts.c.date)

    return ga4.Model(name="spend", query=build_query)


def publish_spend(sandbox, model, *rows):
    return sorted(get_values(sandbox.publish(model, *rows), "date", "cost", "events"))


def test_external_dates_track_external_table_and_later_shards(sandbox):
    spend = create_spend(sandbox, write_costs(sandbox, {1: 10, 2: 20, 3: 30}))
    rows = publish_spend(sandbox, spend, event(at=to_timestamp(1)), event(at=to_timestamp(3)))
    assert rows == [(to_date(1), 10, 1), (to_date(2), 20, None), (to_date(3), 30, 1)]
    write_costs(sandbox, {1: 10, 3: 30, 5: 500})
    assert publish_spend(sandbox, spend) == [(to_date(1), 10, 1), (to_date(3), 30, 1), (to_date(5), 500, None)]
    assert publish_spend(sandbox, spend, event(at=to_timestamp(5)))[-1] == (to_date(5), 500, 1)
    assert spend.publish(sandbox.warehouse)["spend"].days == ()


def test_external_dates_propagate_through_derived_models(tmp_path):
    sandbox = Sandbox(tmp_path)
    costs = write_costs(sandbox, {1: 10, 2: 20})
    copied = ga4.Model(name="copied", incremental=ga4.Full(), query=lambda context: sa.select(context.read(costs)))
    spend = create_spend(sandbox, copied)
    reader = ga4.Model(name="reader", query=lambda context: sa.select(context.read(spend)))
    assert publish_spend(sandbox, reader, event(at=to_timestamp(1))) == [(to_date(1), 10, 1), (to_date(2), 20, None)]
    write_costs(sandbox, {1: 10, 4: 400})
    assert publish_spend(sandbox, reader) == [(to_date(1), 10, 1), (to_date(4), 400, None)]


def test_table_published_without_external_dates_gains_only_those(tmp_path, monkeypatch):
    sandbox = Sandbox(tmp_path)
    spend = create_spend(sandbox, write_costs(sandbox, {1: 10, 2: 20}))
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "validate_scope", lambda *arguments: False)
        assert publish_spend(sandbox, spend, event(at=to_timestamp(1))) == [(to_date(1), 10, 1)]
    sandbox.delete(to_date(1))
    assert spend.publish(sandbox.warehouse)["spend"].days == (to_date(2),)
    assert publish_spend(sandbox, spend) == [(to_date(1), 10, 1), (to_date(2), 20, None)]


@pytest.mark.parametrize(
    ("incremental", "requires_filter"), [(ga4.Full(), False), (ga4.View(), False), (ga4.View(), True)]
)
def test_null_dates_are_read_written_and_checked(sandbox, tmp_path, incremental, requires_filter):
    events = ga4.Event(sandbox.source, preset="minimal", require_partition_filter=requires_filter)

    def build_query(context):
        rows = context.read(events).c
        date = sa.case((rows.user_pseudo_id == "dated", rows.date)).label("date")
        return sa.select(date, rows.user_pseudo_id).where(rows.date >= to_date(1))

    model = ga4.Model(
        name="users", query=build_query, incremental=incremental, assertions={"required_columns": "report"}
    )
    model.add_assertions(required("date"))
    rows = sandbox.publish(model, event(at=to_timestamp(1), user="dated"), event(at=to_timestamp(1), user="undated"))
    assert set(get_values(rows, "date", "user_pseudo_id")) == {(to_date(1), "dated"), (None, "undated")}
    assert model.read(sandbox.warehouse, start=to_date(1)).num_rows == 1
    paths = model.write_parquet(tmp_path / "output", sandbox.warehouse)
    written = {path.name: pq.read_table(path)["user_pseudo_id"].to_pylist() for path in paths}
    assert written == {"users_20260301.parquet": ["dated"], "users_null.parquet": ["undated"]}
    assert [
        outcome.failing_rows for outcome in model.check(sandbox.warehouse).outcomes if outcome.table == "users"
    ] == [1]
