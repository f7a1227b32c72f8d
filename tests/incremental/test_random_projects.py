"""Two properties with random histories, and changing external tables, give the same rows as a full rebuild."""

import random

import pytest

import ga4sdk as ga4
from ga4sdk.testing import Sandbox
from tests.support.histories import DeleteShard, PutShard, compute_expected_rows, generate_history

EXPORTS = ("shop", "blog")


def create_project(duckdb_sandbox):
    source = [duckdb_sandbox.export(name, property_id=number) for number, name in enumerate(EXPORTS, 1)]
    tiers = {"source": duckdb_sandbox.folder / "tiers.csv", "on": "user_pseudo_id", "columns": "tier", "dedupe": True}
    margins = {
        "source": duckdb_sandbox.folder / "margins.csv",
        "on": "item_id",
        "columns": {"margin": int},
        "level": "item",
    }
    return ga4.Project(
        [
            ga4.Session(source, stitch=True).add_enrichment(**tiers),
            ga4.Transaction(source).add_enrichment(**margins),
            ga4.Event(source, "purchase", item_list_attribution=2).add_enrichment(**tiers).add_enrichment(**margins),
            ga4.Event(source, "page_view"),
        ]
    )


def generate_external_files(rng, rows):
    users = sorted({row.get("user_pseudo_id") or "" for row in rows})
    items = sorted({item.get("item_id") or "" for row in rows for item in row.get("items", ())})
    return {
        "tiers.csv": ["user_pseudo_id,tier", *(f"{rng.choice(users)},{rng.randrange(9)}" for _ in users)],
        "margins.csv": ["item_id,margin", *(f"{item},{rng.randrange(9)}" for item in items)],
    }


def write_files(duckdb_sandbox, files):
    for name, lines in files.items():
        (duckdb_sandbox.folder / name).write_text("\n".join(lines))


def interleave_histories(rng, histories):
    """Return every step with its export's name, in random order. A run in either history publishes both."""
    order = [name for name, history in histories.items() for _ in history]
    rng.shuffle(order)
    steps = {name: iter(history) for name, history in histories.items()}
    return [(name, next(steps[name])) for name in order]


@pytest.mark.parametrize("seed", [200])
def test_enriched_tables_of_two_properties_equal_full_rebuild(tmp_path, seed):
    rng, incremental_sandbox, rebuild_sandbox = (
        random.Random(seed),
        Sandbox(tmp_path / "incremental"),
        Sandbox(tmp_path / "rebuild"),
    )
    histories = {
        name: generate_history(seed + 50 * index, date_count=4, step_count=10) for index, name in enumerate(EXPORTS)
    }
    steps, models = interleave_histories(rng, histories), create_project(incremental_sandbox)
    all_rows = [row for _, step in steps if isinstance(step, PutShard) for row in step.rows]
    for name, step in steps:
        if isinstance(step, PutShard):
            incremental_sandbox.put_shard(step.date, step.rows, step.export_type, export=name)
        elif isinstance(step, DeleteShard):
            incremental_sandbox.delete(step.date, step.export_type, export=name)
        else:
            write_files(
                incremental_sandbox, files := generate_external_files(random.Random(rng.randrange(3)), all_rows)
            )
            models.publish(incremental_sandbox.warehouse)

    for export in EXPORTS:
        export_steps = [step for name, step in steps if name == export or not isinstance(step, PutShard | DeleteShard)]
        rebuild_sandbox.put(compute_expected_rows(export_steps), export=export)
    rebuilt_models = create_project(rebuild_sandbox)
    write_files(rebuild_sandbox, files)
    rebuilt_models.publish(rebuild_sandbox.warehouse)
    assert [incremental_sandbox.rows(model) for model in models.members()] == [
        rebuild_sandbox.rows(model) for model in rebuilt_models.members()
    ]
