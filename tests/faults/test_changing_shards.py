"""A shard file that changes during a run is not published."""

import os

import pytest

import ga4sdk as ga4
from ga4sdk.engines.duckdb.engine import DuckDBEngine
from tests.engines.duckdb.files.exports import make_event, write_file
from tests.engines.duckdb.files.published import EventPublisher

CHANGES = {
    "deleted": lambda path: path.unlink(),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "replaced": lambda path: write_file(path, [make_event("other"), make_event("rows"), make_event("here")]),
}


@pytest.mark.parametrize("name", ["events_20260301.parquet", "events_20260301.json"])
@pytest.mark.parametrize(
    ("change", "method_name"), [*((name, "stage_query") for name in CHANGES), ("replaced", "commit")]
)
def test_shard_changed_during_run_is_not_published(tmp_path, monkeypatch, name, change, method_name):
    publisher, original_method = EventPublisher(tmp_path), getattr(DuckDBEngine, method_name)
    path = write_file(publisher.export / name, [make_event("a")])
    publisher.publish()
    write_file(path, [make_event("a"), make_event("b")])

    def change_file_and_call(*arguments, **options):
        monkeypatch.undo()
        CHANGES[change](path)
        return original_method(*arguments, **options)

    monkeypatch.setattr(DuckDBEngine, method_name, change_file_and_call)
    with pytest.raises(ga4.ExportError, match=f"{name} changed while it was being read"):
        publisher.publish()
    assert publisher.read_event_names() == ["a"]
    write_file(path, [make_event("a"), make_event("b")])
    publisher.publish()
    assert publisher.read_event_names() == ["a", "b"]
