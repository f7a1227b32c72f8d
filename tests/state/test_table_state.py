"""The serialized form of `TableState` is the one that released ledgers store."""

import json

import attrs
import duckdb

from ga4sdk.engines.interface import LEDGER_TABLE, TableSchema
from ga4sdk.sql.types import DATE
from ga4sdk.state.table_state import TableState, compute_metadata_hash
from tests.state.released.deployments import DuckDBDeployment
from tests.state.released.record import get_archive_path

SCHEMA = TableSchema(
    columns={"date": DATE},
    is_partitioned=True,
    description="Orders.",
    column_descriptions={"date": "The order date."},
    cluster_by=("date",),
    labels={"team": "crm"},
    partition_expiration_days=90,
    require_partition_filter=True,
    options={"friendly_name": "Orders"},
)


def test_released_table_states_round_trip(tmp_path):
    deployment = DuckDBDeployment(tmp_path)
    deployment.restore_archive(get_archive_path("5612b56", "defaults", deployment.engine))
    with duckdb.connect(deployment.warehouse.path) as connection:
        rows = connection.sql(f"SELECT state FROM {LEDGER_TABLE} WHERE kind = 'table'").fetchall()

    assert rows
    for (text,) in rows:
        format_2_defaults = {"revisions": {}, "upgrades": [], "fingerprint_format": 1}
        assert json.loads(TableState.from_json(text).to_json()) == json.loads(text) | format_2_defaults


def test_metadata_hash_matches_released_value():
    assert compute_metadata_hash(SCHEMA) == "997798b898c2265d"


def test_metadata_hash_covers_every_schema_field_except_columns():
    unchanged_fields = [
        field.name
        for field in attrs.fields(TableSchema)
        if compute_metadata_hash(attrs.evolve(SCHEMA, **{field.name: None})) == compute_metadata_hash(SCHEMA)
    ]
    assert unchanged_fields == ["columns"]
