import json
import os
import subprocess

import duckdb
import pytest
import yaml

import ga4sdk as ga4
from ga4sdk.report.declarations import write_dbt_sources
from tests.report.descriptions import SPECIAL_CHARACTERS, TOOLS, create_described_project
from tests.report.pages import create_shop_events

DBT = TOOLS / "dbt" / "bin" / "dbt"
needs_dbt = pytest.mark.skipif(not DBT.exists(), reason="needs dbt, which `make test-declarations` installs")


def run_dbt(command, directory, warehouse):
    """Runs it on a project with one model, and returns the manifest."""
    profile = {"target": "here", "outputs": {"here": {"type": "duckdb", "path": str(warehouse.path)}}}
    (directory / "profiles.yml").write_text(yaml.safe_dump({"shop": profile}))
    (directory / "dbt_project.yml").write_text(yaml.safe_dump({"name": "shop", "profile": "shop"}))
    (directory / "models" / "sales.sql").write_text("select sum(revenue) as revenue from {{ source('ga4', 'order') }}")
    quiet = os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    subprocess.run([DBT, "--warn-error", command], cwd=directory, env=quiet, check=True)
    return json.loads((directory / "target" / "manifest.json").read_text(encoding="utf-8"))


def write_source(project, warehouse, directory, **options):
    path = write_dbt_sources(project, warehouse, directory / "ga4.yml", **options)
    return yaml.safe_load(path.read_text(encoding="utf-8"))["sources"][0]


def test_source_lists_public_tables_and_inputs(sandbox):
    source = write_source(create_described_project(sandbox.source), sandbox.warehouse, sandbox.folder, name="web")
    assert (source["name"], source["database"], source["schema"]) == ("web", "ga4", "main")
    assert {table["name"] for table in source["tables"]} == {"sessions", "daily_channels", "order"}


def test_bigquery_source_names_project_and_dataset(tmp_path):
    project = create_described_project(ga4.BigQueryExport("acme-shop.analytics_1"))
    source = write_source(project, ga4.BigQuery("acme-shop.tables"), tmp_path)
    assert (source["database"], source["schema"]) == ("acme-shop", "tables")


def test_user_sources_file_is_not_overwritten(sandbox):
    (sandbox.folder / "ga4.yml").write_text("version: 2\n")
    with pytest.raises(ga4.Ga4Error, match="did not write it"):
        write_source(ga4.Session(sandbox.source), sandbox.warehouse, sandbox.folder)
    assert (sandbox.folder / "ga4.yml").read_text() == "version: 2\n"


@needs_dbt
def test_dbt_parses_source_and_keeps_descriptions_as_text(sandbox):
    write_dbt_sources(
        create_described_project(sandbox.source), sandbox.warehouse, sandbox.folder / "models" / "ga4.yml"
    )
    sessions = run_dbt("parse", sandbox.folder, sandbox.warehouse)["sources"]["source.shop.ga4.sessions"]
    assert sessions["description"] == sessions["columns"]["channel"]["description"] == SPECIAL_CHARACTERS


@needs_dbt
@pytest.mark.parametrize("file_name", ["my shop.duckdb", "shop.v2.duckdb"])
def test_dbt_model_reads_published_table(sandbox, file_name):
    project, warehouse = create_described_project(sandbox.source), ga4.DuckDB(sandbox.folder / file_name)
    sandbox.put(create_shop_events())
    project.publish(warehouse, select="order")
    write_dbt_sources(project, warehouse, sandbox.folder / "models" / "ga4.yml")
    run_dbt("run", sandbox.folder, warehouse)
    with duckdb.connect(warehouse.path) as connection:
        assert connection.sql("SELECT revenue FROM sales").fetchall() == [(140,)]
