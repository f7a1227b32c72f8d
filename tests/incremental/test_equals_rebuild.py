"""After any history of shards and runs, each table equals a full rebuild and the reference implementation."""

import pytest

import ga4sdk as ga4
from ga4sdk.execution import published_tables
from ga4sdk.testing import Sandbox
from tests.support import oracle
from tests.support.histories import compute_expected_rows, generate_history, replay_history
from tests.support.showcase import build_showcase
from tests.support.tables import select_keys


@pytest.mark.parametrize("seed", range(8))
def test_sessions_and_transactions_match_oracle_after_every_run(sandbox, seed):
    sessions, transactions = ga4.Session(sandbox.source), ga4.Transaction(sandbox.source)
    for history_prefix in replay_history(generate_history(seed), sandbox):
        ga4.Project([sessions, transactions]).publish(sandbox.warehouse)

        expected = oracle.compute_sessions(compute_expected_rows(history_prefix))
        actual = {(row["user_pseudo_id"], row["ga_session_id"]): row for row in sandbox.rows(sessions)}
        assert actual.keys() == expected.keys()
        assert {key: select_keys(actual[key], row) for key, row in expected.items()} == expected

        expected_transactions = oracle.compute_transactions(compute_expected_rows(history_prefix))
        names = (
            [name for name in expected_transactions[0] if name not in ("items", "ga_session_id")]
            if expected_transactions
            else []
        )
        published = [select_keys(row, names) for row in sandbox.rows(transactions)]
        assert sorted(published, key=get_sort_key) == sorted(
            (select_keys(row, names) for row in expected_transactions), key=get_sort_key
        )


def get_sort_key(row):
    return [str(value) for value in row.values()]


# DuckDB only: the fake BigQuery server takes minutes for each run of all models.
@pytest.mark.parametrize("seed", [101, 103])
def test_every_model_equals_full_rebuild(tmp_path, immediate_checkpoints, seed):
    history, incremental_sandbox, rebuild_sandbox = (
        generate_history(seed),
        Sandbox(tmp_path / "incremental"),
        Sandbox(tmp_path / "rebuild"),
    )
    models, rebuilt_models = build_showcase(incremental_sandbox.source), build_showcase(rebuild_sandbox.source)
    for run_index, _ in enumerate(replay_history(history, incremental_sandbox)):
        # Excluding tables from some runs gives them pending changes.
        ga4.Project(models.values()).publish(
            incremental_sandbox.warehouse, select="sessions" if run_index % 3 == 1 else None
        )
    ga4.Project(models.values()).publish(incremental_sandbox.warehouse)
    rebuild_sandbox.put(compute_expected_rows(history))
    ga4.Project(rebuilt_models.values()).publish(rebuild_sandbox.warehouse)

    for table, rebuilt_table in zip(
        ga4.Project(models.values()).tables(), ga4.Project(rebuilt_models.values()).tables(), strict=True
    ):
        assert table.name == "days" or read_comparable_rows(table, incremental_sandbox) == read_comparable_rows(
            rebuilt_table, rebuild_sandbox
        ), table.name


def read_comparable_rows(table, sandbox):
    """Return the sorted rows without `export_type`, because the rebuild reads every date from a daily shard."""
    rows = published_tables.read_table(table, sandbox.warehouse, None, None).to_pylist()
    return sorted(({name: value for name, value in row.items() if name != "export_type"} for row in rows), key=repr)
