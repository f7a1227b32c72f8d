"""Enrichment keys that are stored in lower case match case-insensitively."""

import pyarrow as pa
import pytest

import ga4sdk as ga4
from ga4sdk.testing import event
from tests.support.duckdb_file import execute_sql


def create_lookup(sandbox, *rows):
    if isinstance(sandbox.warehouse, ga4.DuckDB):
        execute_sql(sandbox, f"CREATE TABLE teams AS FROM (VALUES {', '.join(map(repr, rows))}) AS lookup(name, team)")
    else:
        sandbox.client.create_dataset(sandbox.dataset, exists_ok=True)
        names, teams = zip(*rows, strict=True)
        sandbox.put_table(f"{sandbox.dataset}.teams", pa.table({"name": names, "team": teams}))


def publish_enriched(sandbox, key, model_class=ga4.Event, columns=("team",), **options):
    model = model_class(sandbox.source).add_enrichment("teams", on={key: "name"}, columns=columns, **options)
    visit = event(page="https://Shop.example/?utm_source=Google&utm_medium=CPC&utm_campaign=Spring")
    [row] = sandbox.publish(model, visit)
    return row


@pytest.mark.parametrize(
    ("model_class", "key", "name"),
    [
        (ga4.Event, "source", "Google"),
        (ga4.Event, "medium", "CPC"),
        (ga4.Event, "page_host", "Shop.example"),
        (ga4.Session, "last_non_direct_source", "GOOGLE"),
    ],
)
def test_lower_case_key_matches_any_case(sandbox, model_class, key, name):
    create_lookup(sandbox, (name, "ads"), ("other", "none"))
    row = publish_enriched(sandbox, key, model_class, ["team", "name"])
    assert (row[key], row["name"], row["team"]) == (name.lower(), name, "ads")


def test_campaign_key_matches_exactly(sandbox):
    create_lookup(sandbox, ("spring", "lower"), ("Spring", "title"))
    assert publish_enriched(sandbox, "campaign")["team"] == "title"


def test_equal_rows_with_case_variants_join_once(sandbox):
    create_lookup(sandbox, ("Google", "ads"), ("google", "ads"))
    assert publish_enriched(sandbox, "source")["team"] == "ads"


def test_conflicting_case_variants_require_dedupe(sandbox):
    create_lookup(sandbox, ("Google", "ads"), ("google", "seo"))
    with pytest.raises(ga4.AssertionFailedError, match="dedupe="):
        publish_enriched(sandbox, "source")
    assert publish_enriched(sandbox, "source", dedupe="-team")["team"] == "seo"
