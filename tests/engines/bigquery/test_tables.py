"""Table creation, schema changes, partition expiration and external tables."""

import datetime as dt

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from tests.engines.bigquery.helpers import (
    build_page_view,
    create_page_view_model,
    get_date,
    get_table_metadata,
    list_tables,
    read_user_ids,
)

TODAY = dt.datetime.now(dt.UTC).date()


class Counts(ga4.Model):
    def __init__(self, events, **settings):
        super().__init__(**settings)
        self._events = events

    def query(self, context):
        columns = context.read(self._events).c
        return sa.select(columns.date, sa.func.count().label("views")).group_by(columns.date)


def get_past_date(days):
    return TODAY - dt.timedelta(days)


def test_table_has_declared_partitioning_clustering_and_options(sandbox):
    settings = {"cluster_by": ["user_pseudo_id"], "labels": {"team": "web"}, "require_partition_filter": True}
    sandbox.publish(
        create_page_view_model(sandbox, table_options={"friendly_name": "Ann's views"}, **settings), build_page_view(1)
    )

    table = get_table_metadata(sandbox)
    assert (table.time_partitioning.field, table.clustering_fields) == ("date", ["user_pseudo_id"])
    assert (table.labels["team"], table.friendly_name, table.require_partition_filter) == ("web", "Ann's views", True)
    assert table.description and all(field.description for field in table.schema)


def test_required_partition_filter_allows_rewrite_read_and_check(sandbox):
    model = create_page_view_model(sandbox, require_partition_filter=True)
    project = ga4.Project([model, Counts(model)])
    for rows in ([build_page_view(1)], [build_page_view(1), build_page_view(1, "u2")]):
        sandbox.put(rows)
        project.publish(sandbox.warehouse)

    assert sandbox.rows(Counts(model)) == [{"date": get_date(1), "views": 2}]
    assert any(outcome.passed for outcome in project.check(sandbox.warehouse).outcomes)


def test_description_is_escaped(sandbox):
    text = "it's \\'); DROP TABLE `x`; --\nsecond line"
    sandbox.publish(
        create_page_view_model(sandbox, description=text, column_descriptions={"date": text}), build_page_view(1)
    )
    assert get_table_metadata(sandbox).description == get_table_metadata(sandbox).schema[0].description == text


def test_invalid_table_option_name_raises_error(sandbox):
    with pytest.raises(ga4.DefinitionError, match="table_options"):
        sandbox.publish(create_page_view_model(sandbox, table_options={"a = 1) AS SELECT 1 --": 1}), build_page_view(1))


def test_metadata_change_alters_table_without_reading_shards(sandbox):
    sandbox.publish(
        create_page_view_model(sandbox, labels={"old": "x"}, require_partition_filter=True), build_page_view(1)
    )
    changed = create_page_view_model(
        sandbox, description="New.", column_descriptions={"date": "Day."}, cluster_by=["session_id"]
    )

    assert changed.publish(sandbox.warehouse).days == ()
    table = get_table_metadata(sandbox)
    assert (table.description, table.schema[0].description, table.clustering_fields) == ("New.", "Day.", ["session_id"])
    assert "old" not in table.labels and not table.require_partition_filter
    assert read_user_ids(sandbox) == ["u1"]


def test_changed_definition_requires_explicit_rebuild(sandbox):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1))
    with pytest.raises(ga4.RefusedError, match=r"column colour added.*change_from"):
        create_page_view_model(sandbox).add_event_params("colour").publish(sandbox.warehouse)


def test_change_from_adds_column_in_place(sandbox):
    sandbox.publish(create_page_view_model(sandbox), [build_page_view(n, params={"colour": "red"}) for n in (1, 2)])
    created = get_table_metadata(sandbox).created

    rows = sandbox.publish(
        create_page_view_model(sandbox, cluster_by="colour").add_event_params("colour"), change_from=get_date(2)
    )
    assert [row["colour"] for row in rows] == [None, "red"]
    assert (get_table_metadata(sandbox).created, get_table_metadata(sandbox).clustering_fields) == (created, ["colour"])


@pytest.mark.parametrize("cluster_by", [None, ["user_id"]])
def test_rebuild_swaps_and_drops_shadow_table(sandbox, cluster_by):
    sandbox.publish(create_page_view_model(sandbox), build_page_view(1, params={"colour": "red"}))
    rows = sandbox.publish(
        create_page_view_model(sandbox, cluster_by=cluster_by).add_event_params("colour"), rebuild="changed"
    )

    assert [row["colour"] for row in rows] == ["red"]
    assert list_tables(sandbox) == ["_ga4sdk_ledger", "page_view"]
    assert "ga4sdk" in get_table_metadata(sandbox).labels and get_table_metadata(sandbox).expires is None


def test_view_has_label_and_descriptions(sandbox):
    model = Counts(create_page_view_model(sandbox), incremental=ga4.View(), column_descriptions={"views": "How many."})
    assert sandbox.publish(model, build_page_view(1)) == [{"date": get_date(1), "views": 1}]
    table = get_table_metadata(sandbox, "counts")
    assert (table.table_type, table.schema[1].description, "ga4sdk" in table.labels) == ("VIEW", "How many.", True)


def test_unmanaged_table_is_not_replaced(sandbox):
    sandbox.put_table(f"{sandbox.dataset}.page_view", pa.table({"user_pseudo_id": ["unmanaged"]}))
    with pytest.raises(ga4.RefusedError, match="did not create"):
        sandbox.publish(create_page_view_model(sandbox), build_page_view(1), rebuild=True)
    assert read_user_ids(sandbox) == ["unmanaged"]


def test_every_job_has_job_labels(sandbox, fake_bigquery):
    sandbox.put(build_page_view(1))
    create_page_view_model(sandbox).publish(ga4.BigQuery(sandbox.dataset, sandbox.client, job_labels={"team": "web"}))
    assert {tuple(sorted(job.labels)) for job in fake_bigquery.jobs} == {("ga4sdk", "team")}


def test_expired_dates_are_not_read_or_reported(sandbox):
    sandbox.put(build_page_view(get_past_date(40), "old"), build_page_view(get_past_date(3), "new"))
    model = create_page_view_model(sandbox, partition_expiration_days=10)
    result = model.publish(sandbox.warehouse)

    assert result.days == result["page_view"].days == (get_past_date(3),)
    assert "partition_expiration_days" in result.notes[0]
    assert model.plan(sandbox.warehouse).is_empty


def test_expiring_sessions_read_lookback_window(sandbox):
    campaign_fields = {"collected_traffic_source": {"manual_source": "news", "manual_medium": "email"}}
    sandbox.put(
        build_page_view(get_past_date(200), "old"),
        build_page_view(get_past_date(20), session=1, **campaign_fields),
        build_page_view(get_past_date(3), session=2),
    )
    sessions = ga4.Session(sandbox.source, partition_expiration_days=10)
    result = sessions.publish(sandbox.warehouse)

    assert (result.days, result["sessions"].days) == ((get_past_date(20), get_past_date(3)), (get_past_date(3),))
    assert [row["last_non_direct_source"] for row in sandbox.rows(sessions)] == ["news"]


def test_longer_expiration_restores_expired_dates(sandbox):
    sandbox.publish(
        create_page_view_model(sandbox),
        build_page_view(get_past_date(40), "old"),
        build_page_view(get_past_date(3), "new"),
    )
    create_page_view_model(sandbox, partition_expiration_days=10).publish(sandbox.warehouse)
    assert read_user_ids(sandbox) == ["new"]

    assert create_page_view_model(sandbox, partition_expiration_days=50).publish(sandbox.warehouse).days == (
        get_past_date(40),
    )
    assert read_user_ids(sandbox) == ["new", "old"]


def test_rebuild_raises_if_input_dates_have_expired(sandbox):
    sandbox.publish(
        Counts(create_page_view_model(sandbox)), build_page_view(get_past_date(40)), build_page_view(get_past_date(3))
    )
    counts = Counts(create_page_view_model(sandbox, partition_expiration_days=10))
    assert len(sandbox.publish(counts)) == 2
    with pytest.raises(ga4.RefusedError, match=str(get_past_date(40))):
        counts.publish(sandbox.warehouse, rebuild=True)


@pytest.mark.parametrize("name", ["plans", "plans_view"])
def test_external_table_or_view_change_triggers_refresh(sandbox, fake_bigquery, name):
    def write_plan_table(plan):
        sandbox.put_table(f"{sandbox.dataset}.plans", pa.table({"user_pseudo_id": ["u1"], "plan": [plan]}))

    write_plan_table("free")
    fake_bigquery.create_view(f"{sandbox.dataset}.plans_view", f"SELECT * FROM `{sandbox.dataset}.plans`")
    model = create_page_view_model(sandbox).add_enrichment(name, on="user_pseudo_id", columns=["plan"])
    sandbox.publish(model, build_page_view(1))
    assert model.plan(sandbox.warehouse).is_empty

    write_plan_table("paid")
    assert [row["plan"] for row in sandbox.publish(model)] == ["paid"]


@pytest.mark.parametrize(
    ("name", "cause"), [("missing", "no table"), ("plans", "no column 'plan'"), ("a.csv", "Load it")]
)
def test_unreadable_external_table_raises_error_with_cause(sandbox, name, cause):
    sandbox.put_table(f"{sandbox.dataset}.plans", pa.table({"user_pseudo_id": ["u1"]}))
    with pytest.raises(ga4.DefinitionError, match=cause):
        sandbox.publish(
            create_page_view_model(sandbox).add_enrichment(name, on="user_pseudo_id", columns=["plan"]),
            build_page_view(1),
        )


def test_write_parquet_keeps_file_of_expired_date(sandbox, tmp_path):
    sandbox.publish(
        create_page_view_model(sandbox),
        build_page_view(get_past_date(40), "old"),
        build_page_view(get_past_date(3), "new"),
    )
    old, new = create_page_view_model(sandbox).write_parquet(tmp_path / "out", sandbox.warehouse)
    expiring = create_page_view_model(sandbox, partition_expiration_days=10)
    expiring.publish(sandbox.warehouse)
    assert expiring.write_parquet(tmp_path / "out", sandbox.warehouse) == [new]
    assert pq.read_table(old)["user_pseudo_id"].to_pylist() == ["old"]
