"""Joins of external tables to rows and to items."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, purchase
from tests.support.duckdb_file import execute_sql
from tests.support.tables import get_values, to_date, to_timestamp


@pytest.fixture
def write_csv(duckdb_sandbox):
    def write_lines(*lines):
        (duckdb_sandbox.folder / "lookup.csv").write_text("\n".join(lines))
        return duckdb_sandbox.folder / "lookup.csv"

    return write_lines


@pytest.fixture
def events(duckdb_sandbox):
    duckdb_sandbox.put(
        event(user="a", user_id="own"),
        event(user="b", at=to_timestamp(2), user_id="own"),
        event(user=None, at=to_timestamp(3)),
    )
    return ga4.Event(duckdb_sandbox.source, preset="minimal")


def test_changed_file_updates_past_dates_without_reading_shards(duckdb_sandbox, events, write_csv):
    events.add_enrichment(write_csv("client,tier", "a,1"), on={"user_pseudo_id": "client"}, columns={"tier": int})
    assert get_values(duckdb_sandbox.publish(events), "tier") == [1, None, None]
    assert events.plan(duckdb_sandbox.warehouse).is_empty

    duckdb_sandbox.delete(to_date(1))
    write_csv("client,tier", "a,2", "b,3", ",4")
    assert events.publish(duckdb_sandbox.warehouse).days == ()
    assert get_values(duckdb_sandbox.rows(events), "tier") == [2, 3, None]


def test_composite_key_overwrites_existing_column(duckdb_sandbox, events):
    columns = "unnest(['a', 'b']) AS user_pseudo_id, DATE '2026-03-01' AS date, unnest(['A', 'B']) AS user_id"
    execute_sql(duckdb_sandbox, f"CREATE TABLE crm AS SELECT {columns}")
    events.add_enrichment("crm", on=["user_pseudo_id", "date"], columns="user_id")
    assert get_values(duckdb_sandbox.publish(events), "user_id") == ["A", "own", None]

    execute_sql(duckdb_sandbox, "UPDATE crm SET date = DATE '2026-03-02'")
    assert get_values(duckdb_sandbox.publish(events), "user_id") == ["own", "B", None]


def test_conflicting_rows_fail_run_and_keep_table(duckdb_sandbox, events, write_csv):
    events.add_enrichment(write_csv("user_pseudo_id,tier", "a,1", "a,1"), on="user_pseudo_id", columns="tier")
    published_rows = duckdb_sandbox.publish(events)
    write_csv("user_pseudo_id,tier", "a,1", "a,2")
    with pytest.raises(ga4.AssertionFailedError, match="dedupe="):
        events.publish(duckdb_sandbox.warehouse)
    assert duckdb_sandbox.rows(events) == published_rows


@pytest.mark.parametrize(("dedupe", "expected_tier"), [(True, "gold"), ("since", "iron"), ("-since", "tin")])
def test_dedupe_selects_row_deterministically(duckdb_sandbox, events, write_csv, dedupe, expected_tier):
    path = write_csv("user_pseudo_id,tier,since", "a,tin,30", "a,gold,", "a,iron,4")
    events.add_enrichment(path, on="user_pseudo_id", columns={"tier": str, "since": int}, dedupe=dedupe)
    assert get_values(duckdb_sandbox.publish(events), "tier") == [expected_tier, None, None]


@pytest.mark.parametrize("create_model", [lambda source: ga4.Event(source, "purchase"), ga4.Transaction])
def test_item_enrichment_preserves_item_order(duckdb_sandbox, write_csv, create_model):
    path = write_csv("item_id,margin,item_brand", "A,0.5,Acme")
    purchases = create_model(duckdb_sandbox.source).add_event_params(ga4.Param("position", int))
    purchases.add_enrichment(path, on="item_id", columns={"margin": float, "item_brand": str}, level="item")
    items = [{"item_id": "B", "item_brand": "Own"}, {"item_id": "A"}, {"item_id": "A"}]
    rows = duckdb_sandbox.publish(
        purchases, purchase(items=items, params={"position": 1}), purchase("T2", at=to_timestamp(2))
    )
    assert get_values(rows[0]["items"], "margin", "item_brand") == [(None, "Own"), (0.5, "Acme"), (0.5, "Acme")]
    assert rows[1]["items"] == []


def test_item_enrichment_joins_on_field_of_previous_one(duckdb_sandbox):
    purchases = ga4.Event(duckdb_sandbox.source, "purchase")
    for key, column, row in [("item_id", "maker", "A,Acme"), ("maker", "origin", "Acme,CH"), ("origin", "tax", "CH,8")]:
        path = duckdb_sandbox.folder / f"{column}.csv"
        path.write_text(f"{key},{column}\n{row}")
        purchases.add_enrichment(path, on=key, columns=column, level="item")
    (row,) = duckdb_sandbox.publish(purchases, purchase(items=[{"item_id": "B"}, {"item_id": "A"}]))
    assert get_values(row["items"], "maker", "origin", "tax") == [(None, None, None), ("Acme", "CH", "8")]


def test_factory_item_enrichment_skips_events_without_items(duckdb_sandbox, write_csv):
    factory = ga4.EventFactory(duckdb_sandbox.source)
    factory.add_enrichment(write_csv("item_id,margin", "A,5"), on="item_id", columns="margin", level="item")
    logins, purchases = factory.create_login(), factory.create_purchase()
    duckdb_sandbox.put(event("login"), purchase(items=[{"item_id": "A"}]))
    factory.publish(duckdb_sandbox.warehouse)
    assert (len(duckdb_sandbox.rows(logins)), duckdb_sandbox.rows(purchases)[0]["items"][0]["margin"]) == (1, "5")


def test_missing_external_column_raises_with_name(duckdb_sandbox, events, write_csv):
    events.add_enrichment(write_csv("user_pseudo_id,tier", "a,1"), on="user_pseudo_id", columns="teir")
    with pytest.raises(ga4.Ga4Error, match="teir"):
        events.publish(duckdb_sandbox.warehouse)
