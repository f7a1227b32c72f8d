"""`to_arrow`, `write_shard` and `write_shards`."""

import pyarrow.parquet as pq
import pytest

from ga4sdk.errors import Ga4Error
from ga4sdk.testing import event, to_arrow, write_shard, write_shards


def test_missing_fields_are_null():
    (row,) = to_arrow([event(geo={"city": "Lyon"})]).to_pylist()
    assert len(row) == 31
    assert (row["geo"]["city"], row["geo"]["country"], row["device"]) == ("Lyon", None, None)


def test_without_omits_fields():
    rows = [event(items=[{"item_id": "A", "item_params": {"size": 3}}], batch_page_id=1)]
    (row,) = to_arrow(rows, without=["items.item_params", "batch_page_id"]).to_pylist()
    assert "batch_page_id" not in row
    assert "item_params" not in row["items"][0]
    assert row["items"][0]["item_id"] == "A"


def test_each_date_gets_one_file(tmp_path):
    paths = write_shards(tmp_path / "new", [event(day="2026-03-02"), event(), event()], "intraday")
    assert [(path.name, pq.read_metadata(path).num_rows) for path in paths] == [
        ("events_intraday_20260301.parquet", 2),
        ("events_intraday_20260302.parquet", 1),
    ]


def test_rewritten_shard_has_later_modification_time(tmp_path):
    modified_times = [write_shards(tmp_path, [event(name)])[0].stat().st_mtime_ns for name in "abc"]
    assert modified_times[0] < modified_times[1] < modified_times[2]
    assert pq.read_table(tmp_path)["event_name"].to_pylist() == ["c"]


def test_shard_can_be_empty(tmp_path):
    assert pq.read_table(write_shard(tmp_path, "2026-03-01", [])).shape == (0, 31)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([event()], {"without": ["items.item_parms"]}, "Did you mean 'items.item_params'"),
        ([event()], {"without": "event_dimensions.hostname"}, "whole struct"),
        ([event()], {"export_type": "intrady"}, "Did you mean 'intraday'"),
        ([event(), event(day="2026-03-02") | {"userid": "A"}], {}, "Did you mean 'user_id'"),
    ],
)
def test_invalid_argument_raises_error_before_writing(tmp_path, rows, arguments, message):
    with pytest.raises(Ga4Error, match=message):
        write_shards(tmp_path, rows, **arguments)
    assert not list(tmp_path.iterdir())
