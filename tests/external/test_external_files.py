"""External tables whose location is a directory or a glob."""

import duckdb
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.config import load_project
from ga4sdk.testing import event
from tests.support.duckdb_file import execute_sql


class CostTotal(ga4.Model):
    incremental = ga4.Full()

    def __init__(self, *locations):
        super().__init__()
        self._locations = locations

    def query(self, context):
        tables = [context.read(ga4.Outside(path, {"campaign": str, "cost": float})) for path in self._locations]
        costs = sa.union_all(*map(sa.select, tables)).subquery()
        return sa.select(sa.func.sum(costs.c.cost).label("cost"))


def write_file(path, campaign, cost):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"COPY (SELECT '{campaign}' AS campaign, {cost} AS cost) TO '{path}'")


def publish_total(duckdb_sandbox, *locations):
    model = CostTotal(*locations)
    model.publish(duckdb_sandbox.warehouse)
    return duckdb_sandbox.rows(model)[0]["cost"]


@pytest.fixture
def directory(duckdb_sandbox, monkeypatch):
    monkeypatch.chdir(duckdb_sandbox.folder)
    return duckdb_sandbox.folder / "costs"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("location", ["costs", "costs/", "costs/*", "costs/**/*.{}"])
def test_all_files_are_read_once(duckdb_sandbox, directory, location, suffix):
    write_file(directory / f"a.{suffix}", "a", 10)
    write_file(directory / "2026" / f"b.{suffix}", "b", 0.25)
    for ignored_name in ("_SUCCESS", ".DS_Store", "README.txt", "~$a.csv"):
        (directory / ignored_name).write_text("not data")
    assert publish_total(duckdb_sandbox, location.format(suffix)) == 10.25


def test_added_file_updates_table(duckdb_sandbox, directory):
    write_file(directory / "a.parquet", "a", 10)
    assert publish_total(duckdb_sandbox, directory) == 10
    write_file(directory / "b.parquet", "b", 5)
    assert publish_total(duckdb_sandbox, directory) == 15


def test_equal_globs_in_two_directories_are_distinct(duckdb_sandbox, directory):
    write_file(directory / "google" / "a.csv", "a", 10)
    write_file(directory / "meta" / "a.csv", "a", 5)
    assert publish_total(duckdb_sandbox, "costs/google/*.csv", "costs/meta/*.csv") == 15


def test_hive_partition_supplies_column(duckdb_sandbox, directory):
    rows = "SELECT '007' AS user_pseudo_id, 4 AS tier"
    duckdb.execute(f"COPY ({rows}) TO '{directory}' (FORMAT parquet, PARTITION_BY user_pseudo_id)")
    events = ga4.Event(duckdb_sandbox.source, preset="minimal")
    events.add_enrichment(directory, on="user_pseudo_id", columns={"tier": int})
    assert duckdb_sandbox.publish(events, event(user="007"))[0]["tier"] == 4


def test_existing_file_with_brackets_is_not_glob(duckdb_sandbox, directory):
    write_file(directory / "1.csv", "a", 10)
    (directory / "[1].csv").write_text("campaign,cost\na,3")
    assert publish_total(duckdb_sandbox, "costs/[1].csv") == 3


def test_table_takes_precedence_over_directory(duckdb_sandbox, directory):
    write_file(directory / "a.csv", "a", 10)
    execute_sql(duckdb_sandbox, "CREATE TABLE costs AS SELECT 'a' AS campaign, 3 AS cost")
    assert publish_total(duckdb_sandbox, "costs") == 3


@pytest.mark.parametrize(
    ("names", "message"),
    [([], "matches no file"), (["a.csv", "a.parquet"], "both CSV and Parquet"), (["a.csv", "b.json"], "neither")],
)
def test_empty_or_mixed_directory_raises_error(duckdb_sandbox, directory, names, message):
    for name in names:
        write_file(directory / name, "a", 10)
    with pytest.raises(ga4.DefinitionError, match=message):
        publish_total(duckdb_sandbox, "costs/")


@pytest.mark.parametrize("location", ["costs/", "./costs", "costs/*"])
def test_config_location_is_relative_to_config_file(duckdb_sandbox, location):
    write_file(duckdb_sandbox.folder / "costs" / "a.csv", "spring", 10)
    duckdb_sandbox.put(event(page="/?utm_source=mail&utm_campaign=spring"))
    (duckdb_sandbox.folder / "ga4sdk.toml").write_text(
        f'[export]\npath = "export"\n[tables.events]\n'
        f'add_enrichment = {{ source = "{location}", on = "campaign", columns = "cost" }}'
    )
    project = load_project(duckdb_sandbox.folder)
    project.publish()
    assert duckdb_sandbox.rows(project.members()[0])[0]["cost"] == "10"
