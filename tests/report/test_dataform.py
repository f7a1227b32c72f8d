import json
import shutil
import subprocess

import pytest

import ga4sdk as ga4
from ga4sdk.report.declarations import write_dataform
from tests.report.descriptions import SPECIAL_CHARACTERS, TOOLS, create_described_project

MODULES = TOOLS / "dataform" / "node_modules"
EXPORT = ga4.BigQueryExport("acme-shop.analytics_1")


def compile_dataform(directory):
    """With the packages installed, the compiler fetches nothing."""
    (directory / "workflow_settings.yaml").write_text(
        "defaultProject: other\ndefaultDataset: marts\ndefaultLocation: US\n"
    )
    (directory / "package.json").write_text(json.dumps({"dependencies": {"@dataform/core": "3"}}))
    (directory / "definitions" / "visits.sqlx").write_text('config { type: "view" }\nSELECT * FROM ${ref("sessions")}')
    shutil.copytree(MODULES / "@dataform" / "core", directory / "node_modules" / "@dataform" / "core")
    command = [MODULES / ".bin" / "dataform", "compile", "--json", "--timeout", "5m", directory]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.skipif(not MODULES.exists(), reason="needs Dataform, which `make test-declarations` installs")
def test_dataform_resolves_ref_and_keeps_descriptions_as_text(tmp_path):
    write_dataform(create_described_project(EXPORT), ga4.BigQuery("acme-shop.tables"), tmp_path / "definitions" / "ga4")
    graph = compile_dataform(tmp_path)
    declared = {element["target"]["name"]: element["actionDescriptor"] for element in graph["declarations"]}
    assert graph["tables"][0]["query"].strip() == "SELECT * FROM `acme-shop.tables.sessions`"
    assert set(declared) == {"sessions", "daily_channels", "order"}
    assert declared["sessions"]["description"] == SPECIAL_CHARACTERS
    assert {"path": ["channel"], "description": SPECIAL_CHARACTERS} in declared["sessions"]["columns"]


def test_rewrite_omits_removed_table(tmp_path):
    write_dataform(create_described_project(EXPORT), ga4.BigQuery("acme-shop.tables"), tmp_path)
    paths = write_dataform(ga4.Session(EXPORT), ga4.BigQuery("acme-shop.tables"), tmp_path)
    assert list(tmp_path.iterdir()) == paths
    assert paths[0].read_text().count("declare(") == 1


def test_user_file_is_not_overwritten(tmp_path):
    (tmp_path / "ga4sdk_tables.js").write_text("// Mine")
    with pytest.raises(ga4.Ga4Error, match="did not write it"):
        write_dataform(ga4.Session(EXPORT), ga4.BigQuery("acme-shop.tables"), tmp_path)
    assert (tmp_path / "ga4sdk_tables.js").read_text() == "// Mine"


def test_duckdb_warehouse_raises_error(sandbox):
    with pytest.raises(ga4.Ga4Error, match="Dataform reads only BigQuery"):
        write_dataform(ga4.Session(sandbox.source), sandbox.warehouse, sandbox.folder)
