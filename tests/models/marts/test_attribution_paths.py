"""`Attribution.max_touches`, compared with a reference implementation in Python."""

import datetime as dt
import random
from collections import defaultdict

import pytest

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, event, purchase
from tests.support.tables import get_values, publish_all

START = dt.datetime(2026, 3, 1)


def create_page_view(number, time, source=None):
    return event(at=time, session=number, page=f"/?utm_source={source}&utm_medium=email" if source else "/")


def get_paths(rows):
    paths = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["touch_number"]):
        paths[row["transaction_id"]].append(row)
    return paths


def test_long_path_keeps_first_last_non_direct_and_latest_touches(sandbox):
    sources = ["first", "dropped", "last_tagged", *[None] * 12]
    visits = [create_page_view(n, START + dt.timedelta(hours=4 * n), source) for n, source in enumerate(sources, 1)]
    order = purchase("A", 100.0, at=START + dt.timedelta(days=3), session=None)
    path = get_paths(sandbox.publish(ga4.Attribution(sandbox.source, max_touches=4), visits, order))["A"]
    assert [(row["touch_time"].day, row["touch_time"].hour) for row in path] == [(1, 4), (1, 12), (3, 8), (3, 12)]
    assert get_values(path, "touch_number", "touches") == [(1, 4), (2, 4), (3, 4), (4, 4)]
    assert get_values(path, "credit_first_click", "credit_last_non_direct", "credit_last_click", "revenue_linear") == [
        (1, 0, 0, 25),
        (0, 1, 0, 25),
        (0, 0, 0, 25),
        (0, 0, 1, 25),
    ]


def compute_expected_path(visits, conversion_time, lookback, max_touches):
    """Return a path's (time, source) pairs. A visit is (start, tag time, source), and is direct until tag time."""
    touches = [
        (tag_time, source) if source and tag_time <= conversion_time else (start, "(direct)")
        for start, tag_time, source in visits
    ]
    touches = sorted(touch for touch in touches if conversion_time - lookback <= touch[0] <= conversion_time)
    retained = {*touches[:1], *[touch for touch in touches if touch[1] != "(direct)"][-1:]}
    for touch in reversed(touches):
        if len(retained) < max_touches:
            retained.add(touch)
    return sorted(retained) or [(None, "(direct)")]


def generate_client_history(seed, tagged_share):
    """Return one client's visits, its conversion times by transaction id, and the events of both."""
    generator = random.Random(seed)
    minutes = iter(generator.sample(range(4 * 1440), 120))
    visits, rows = [], []
    for number in range(1, 81):
        start = START + dt.timedelta(minutes=next(minutes))
        tag_time = start + dt.timedelta(minutes=generator.choice([30, 300]), seconds=number / 2)
        source = f"s{number}" if generator.random() < tagged_share and tag_time.day == start.day else None
        visits.append((start, tag_time, source))
        rows.append(create_page_view(number, start))
        if source:
            rows.append(create_page_view(number, tag_time, source))
    times = [START + dt.timedelta(minutes=minute) for minute in minutes]
    times += [visits[0][0], visits[1][0] + dt.timedelta(days=1), visits[2][1]]  # At the bounds of a touch's interval.
    orders = {f"T{seed}-{number}": time for number, time in enumerate(times)}
    rows += [purchase(order_id, at=time, session=None) for order_id, time in orders.items()]
    return visits, orders, [row | {"user_pseudo_id": f"u{seed}"} for row in rows]


def test_random_paths_match_reference_after_late_shard(tmp_path):
    histories = [generate_client_history(seed, share) for seed, share in [(3, 0.9), (5, 0.1), (100, 0.5)]]
    rows = [row for _, _, client_rows in histories for row in client_rows]
    sandbox = Sandbox(tmp_path)
    sessions = ga4.Session(sandbox.source, preset="minimal")
    models = [ga4.Attribution(sessions, name=f"max_{n}", lookback_days=1, max_touches=n) for n in (3, 5, 100)]
    sandbox.put(row for row in rows if row["event_date"] != "20260303")
    ga4.Project(models).publish(sandbox.warehouse)
    sandbox.put(row for row in rows if row["event_date"] == "20260303")
    tables = publish_all(sandbox, *models)

    for model in models:
        paths = get_paths(tables[model.name])
        for visits, orders, _ in histories:
            for order_id, time in orders.items():
                touches = get_values(paths[order_id], "touch_time", "source")
                actual = [(touch_time and touch_time.replace(tzinfo=None), source) for touch_time, source in touches]
                expected = compute_expected_path(visits, time, dt.timedelta(days=1), model.max_touches)
                assert actual == expected, (model.name, order_id)


def test_changed_max_touches_triggers_rebuild(tmp_path):
    sandbox = Sandbox(tmp_path)
    visits = [create_page_view(n, START + dt.timedelta(hours=n)) for n in range(1, 6)]
    assert len(sandbox.publish(ga4.Attribution(sandbox.source), visits, purchase(session=None))) == 5
    assert len(sandbox.publish(ga4.Attribution(sandbox.source, max_touches=3))) == 3


@pytest.mark.parametrize("max_touches", [2, True, 10.5, "10", None])
def test_invalid_max_touches_raises_error(max_touches):
    with pytest.raises(ga4.DefinitionError, match=r"max_touches cannot be .* int from 3"):
        ga4.Attribution(ga4.FileExport("exports"), max_touches=max_touches)
