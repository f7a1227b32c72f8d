"""Table states of ledger format 1 are migrated if an operator's result type has changed."""

import json

import duckdb

import ga4sdk as ga4
from ga4sdk.state.migrations.format_1 import Format1Compiler
from ga4sdk.testing import event
from tests.support.tables import get_values, to_date, to_timestamp


def test_text_column_of_regexp_match_becomes_boolean_without_shards(duckdb_sandbox):
    """Format 1 stored the result of `regexp_match` as the text `true` or `false`."""
    views = ga4.Event(duckdb_sandbox.source, "page_view", preset="minimal")
    views.add_columns(is_shop=lambda row: row.page_path.regexp_match("shop"))
    duckdb_sandbox.publish(views, event(at=to_timestamp(1), page="/shop"), event(at=to_timestamp(2), page="/"))
    [table] = views.tables()
    with duckdb.connect(duckdb_sandbox.warehouse.path) as connection:
        [(state,)] = connection.sql("SELECT state FROM _ga4sdk_ledger WHERE kind = 'table'").fetchall()
        table_state = json.loads(state)
        for json_key in ("revisions", "upgrades", "fingerprint_format"):
            del table_state[json_key]
        table_state["columns"]["is_shop"] = "STRING"
        for label, parts in table.fingerprint_parts.items():
            table_state["definition"][label] = Format1Compiler().compute_fingerprint(*parts)
        connection.execute("UPDATE _ga4sdk_ledger SET state = ? WHERE kind = 'table'", [json.dumps(table_state)])
        connection.execute("ALTER TABLE page_view ALTER is_shop TYPE VARCHAR")
    duckdb_sandbox.delete(to_date(1))

    assert get_values(duckdb_sandbox.publish(views), "is_shop") == [True, False]
    assert views.plan(duckdb_sandbox.warehouse).is_empty
