"""The sample export generator."""

import datetime as dt
from collections import Counter, defaultdict

import pyarrow.parquet as pq
import pytest

from ga4sdk.errors import Ga4Error
from ga4sdk.testing import to_arrow, write_sample_export
from tests.support import oracle
from tests.support.oracle.events import get_ga_session_id, get_param

ECOMMERCE_EVENTS = (
    "view_item_list select_item view_item add_to_wishlist add_to_cart remove_from_cart view_cart begin_checkout "
    "add_shipping_info add_payment_info purchase refund view_promotion select_promotion"
)


def read_rows(paths):
    return [row for path in paths for row in pq.read_table(path).to_pylist()]


def count_logical_bytes(value):
    if isinstance(value, dict | list):
        return sum(map(count_logical_bytes, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return 2 + len(value.encode())
    if value is None:
        return 0
    return 1 if isinstance(value, bool) else 8


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_sample_export(tmp_path_factory.mktemp("sample"), days=7, events_per_day=3000)


@pytest.fixture(scope="module")
def rows(paths):
    return read_rows(paths)


@pytest.fixture(scope="module")
def sessions(rows):
    return oracle.compute_sessions(rows)


def test_shards_are_snappy_parquet_in_current_schema(paths):
    assert [path.name for path in paths] == [f"events_2026030{day}.parquet" for day in range(1, 8)]
    assert pq.read_schema(paths[0]) == to_arrow([]).schema
    assert pq.read_metadata(paths[0]).row_group(0).column(0).compression == "SNAPPY"


@pytest.mark.parametrize(
    "arguments", [{"only_days": ["2026-03-03"]}, {"only_days": [2]}, {"first_day": dt.date(2026, 3, 3), "days": 1}]
)
def test_shard_is_independent_of_other_dates(paths, tmp_path, arguments):
    (path,) = write_sample_export(tmp_path, events_per_day=3000, **arguments)
    assert path.read_bytes() == paths[2].read_bytes()


def test_different_seed_gives_different_users(rows, tmp_path):
    other_rows = read_rows(write_sample_export(tmp_path, days=1, events_per_day=500, seed=1))
    assert {row["user_pseudo_id"] for row in rows} & {row["user_pseudo_id"] for row in other_rows} <= {None}


def test_row_statistics_match_benchmark_workload(rows, sessions):
    def compute_mean(get_value):
        return sum(map(get_value, rows[::5])) / len(rows[::5])

    assert len(rows) == pytest.approx(21_000, rel=0.06)
    assert len(rows) / len(sessions) == pytest.approx(10, rel=0.1)
    assert compute_mean(lambda row: len(row["event_params"])) == pytest.approx(13, rel=0.03)
    assert compute_mean(lambda row: bool(row["items"])) == pytest.approx(0.25, abs=0.03)
    assert compute_mean(lambda row: row["user_pseudo_id"] is None) == pytest.approx(0.04, abs=0.02)
    assert compute_mean(count_logical_bytes) == pytest.approx(1030, rel=0.03)
    assert compute_mean(lambda row: count_logical_bytes(row["event_params"])) == pytest.approx(414, rel=0.03)


def test_funnel_has_all_events_in_decreasing_counts(rows):
    counts = Counter(row["event_name"] for row in rows)
    funnel = [counts[name] for name in ("view_item", "add_to_cart", "begin_checkout", "purchase", "refund")]
    assert set(ECOMMERCE_EVENTS.split()) <= counts.keys()
    assert funnel == sorted(funnel, reverse=True)


def test_few_rows_are_duplicates(rows):
    assert 0 < len(rows) - len(oracle.deduplicate_events(rows)) < len(rows) / 100


def test_some_sessions_cross_midnight(sessions):
    assert any(row["session_end"].date() > row["date"] and row["duration_seconds"] < 3600 for row in sessions.values())


def test_session_numbers_increase_per_user(sessions):
    numbers = defaultdict(list)
    for (user, _), row in sorted(sessions.items()):
        numbers[user].append(row["session_number"])
    assert max(map(len, numbers.values())) > 2
    assert all(user_numbers == sorted(set(user_numbers)) for user_numbers in numbers.values())


def test_few_session_ids_are_reused_on_later_dates(rows):
    ages = [row["event_timestamp"] / 10**6 - get_ga_session_id(row) for row in rows if get_ga_session_id(row)]
    assert 0 < sum(age > 86_400 for age in ages) < len(ages) / 100


def test_sessions_cover_main_channels(sessions):
    channels = {row["channel"] for row in sessions.values()}
    assert channels >= {"Direct", "Organic Search", "Paid Search", "Paid Social", "Email", "AI Assistant", "Referral"}


def test_sample_has_duplicate_purchases_and_refunds(tmp_path):
    write_sample_export(tmp_path, days=4, events_per_day=25_000)
    rows = pq.read_table(tmp_path, filters=[("event_name", "in", ["purchase", "refund"])]).to_pylist()
    transactions = oracle.compute_transactions(rows)
    assert len(transactions) < sum(row["event_name"] == "purchase" for row in oracle.deduplicate_events(rows))
    assert any(row["refund_value"] for row in transactions)
    for row in transactions:
        assert row["net_revenue"] >= 0
        assert row["revenue"] == pytest.approx(sum(item["item_revenue"] for item in row["items"]))


def test_app_platform_has_screen_events(tmp_path):
    rows = read_rows(write_sample_export(tmp_path, days=1, events_per_day=3000, platform="app"))
    assert {"screen_view", "first_open", "firebase_campaign"} <= {row["event_name"] for row in rows}
    assert {(row["platform"], get_param(row, "page_location")) for row in rows} == {("IOS", None), ("ANDROID", None)}


def test_custom_parameter_types_cycle(tmp_path):
    row = read_rows(write_sample_export(tmp_path, days=1, events_per_day=100, custom_params=3))[0]
    assert [type(get_param(row, f"custom_{number}")) for number in (1, 2, 3)] == [str, int, float]


def test_minimal_export_has_every_date(tmp_path):
    assert len(write_sample_export(tmp_path, days=20, events_per_day=1)) == len(list(tmp_path.iterdir())) == 20


@pytest.mark.parametrize(
    "arguments", [{"platform": "ios"}, {"days": 0}, {"events_per_day": "many"}, {"first_day": "x"}]
)
def test_invalid_argument_raises_error_before_writing(tmp_path, arguments):
    with pytest.raises(Ga4Error, match=repr(*arguments.values())):
        write_sample_export(tmp_path / "export", **arguments)
    assert not (tmp_path / "export").exists()
