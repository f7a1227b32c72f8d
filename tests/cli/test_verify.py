import datetime as dt

import attrs
import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.builder.verification import verify
from ga4sdk.engines.duckdb.engine import DuckDBEngine
from ga4sdk.testing import Sandbox, event, purchase, refund, session
from tests.support.histories import DeleteShard, PutShard, generate_history
from tests.support.showcase import build_showcase

FIRST, MIDDLE, LAST = dt.date(2026, 3, 1), dt.date(2026, 3, 20), dt.date(2026, 3, 25)
ITEMS = [{"item_id": "a", "price": 10.0}]


@pytest.fixture
def directory(tmp_path):
    """Every row of the middle date depends on the other two."""
    directory = Sandbox(tmp_path)
    directory.put(
        session(at="2026-03-01 10:00:00", session=1, source="news", medium="email"),
        purchase("T1", 10.0, at="2026-03-01 10:05:00", session=1),
        event(at="2026-03-20 08:00:00", session=1),
        session(at="2026-03-20 10:00:00", session=2),
        purchase("T1", 10.0, at="2026-03-20 10:05:00", session=2),
        purchase("T2", 20.0, at="2026-03-20 10:06:00", session=2, items=ITEMS),
        refund("T2", 5.0, at="2026-03-25 09:00:00", session=3),
        event(at="2026-03-25 10:00:00", session=2),
    )
    return directory


def create_project(directory, **settings):
    sessions = ga4.Session(directory.source, **settings)
    models = [sessions, ga4.Transaction(directory.source), ga4.Event(directory.source, "purchase"), ga4.Users(sessions)]
    return ga4.Project(models, directory.warehouse)


@pytest.fixture
def project(directory):
    project = create_project(directory)
    project.publish()
    return project


def modify_table(directory, statement):
    with duckdb.connect(directory.folder / "ga4.duckdb") as tables:
        tables.execute(statement)


def list_differences(result):
    return [(table.table, table.missing, table.unexpected) for table in result.differences]


@pytest.mark.parametrize("day", [FIRST, MIDDLE, LAST])
def test_single_date_with_dependencies_passes(project, day):
    result = verify(project, start=day, end=day)
    assert (result.passed, result.days) == (True, (day,))


def test_database_file_is_unchanged(directory, project):
    before = (directory.folder / "ga4.duckdb").read_bytes()
    verify(project, start=FIRST)
    assert (directory.folder / "ga4.duckdb").read_bytes() == before


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("DELETE FROM sessions WHERE ga_session_id = 2", ("sessions", 1, 0)),
        ("UPDATE sessions SET last_non_direct_source = NULL WHERE ga_session_id = 2", ("sessions", 1, 1)),
        ("UPDATE transactions SET revenue = nextafter(revenue, 99) WHERE revenue = 20", ("transactions", 1, 1)),
        ("UPDATE purchase SET items = [] WHERE revenue = 20", ("purchase", 1, 1)),
        ("INSERT INTO purchase FROM purchase WHERE revenue = 20", ("purchase", 0, 1)),
        ("UPDATE purchase SET date = '2026-03-21' WHERE revenue = 20", ("purchase", 1, 1)),
        ("DELETE FROM users", ("users", 1, 0)),
    ],
)
def test_modified_row_is_detected(directory, project, statement, expected):
    modify_table(directory, statement)
    assert list_differences(verify(project)) == [expected]


def test_sample_includes_changed_column(run, shop):
    run("publish")
    modify_table(shop, "UPDATE sessions SET page_views = 987 WHERE ga_session_id = 2")
    shown = run("verify", code=1).stdout
    assert "page_views" in shown
    assert "987" in shown
    run("publish", "--start", "2026-03-02", "--end", "2026-03-02")
    run("verify")


def test_range_of_several_batches_is_compared_once(directory, project, monkeypatch):
    monkeypatch.setattr(DuckDBEngine, "capabilities", attrs.evolve(DuckDBEngine.capabilities, shards_per_batch=1))
    modify_table(directory, "DELETE FROM purchase")
    result = verify(project, start=FIRST)
    assert list_differences(result) == [("purchase", 3, 0)]
    assert {t.table: t.rows for t in result.tables} == {"sessions": 3, "transactions": 2, "purchase": 0, "users": 1}


def test_expired_dates_are_reported_and_skipped(directory, project):
    directory.delete(FIRST)
    result = verify(project, start=FIRST)
    assert (result.passed, result.expired, result.days) == (True, (FIRST,), (MIDDLE, LAST))


def test_fully_expired_range_neither_passes_nor_differs(run, shop):
    run("publish")
    shop.delete(FIRST)
    assert "expired" in run("verify", "--end", FIRST, code=2).stdout


def test_rewritten_shard_is_pending_rather_than_different(directory, project):
    directory.put(event(at="2026-03-25 11:00:00", session=9))
    result = verify(project, start=FIRST)
    assert (result.passed, result.pending) == (True, (LAST,))


def test_changed_definition_is_skipped_rather_than_different(directory, project):
    result = verify(create_project(directory, lookback_days=1))
    assert result.differences == []
    assert "lookback_days" in result.skipped["sessions"]


def test_dates_before_change_from_are_skipped(directory, project):
    changed = create_project(directory, lookback_days=1, exclude_events=["session_start"])
    changed.publish(change_from="2026-03-22")
    result = verify(changed, start=FIRST)
    assert (result.passed, result.old_definition) == (True, (FIRST, MIDDLE))


@pytest.mark.parametrize("seed", [1])
def test_random_history_has_no_false_positive(tmp_path, seed):
    directory = Sandbox(tmp_path)
    project = ga4.Project(build_showcase(directory.source).values(), directory.warehouse)
    history = generate_history(seed)
    for number, step in enumerate(history):
        if isinstance(step, PutShard):
            directory.put_shard(step.date, step.rows, step.export_type)
        elif isinstance(step, DeleteShard):
            directory.delete(step.date, step.export_type)
        if number in (len(history) // 2, len(history) - 1):
            project.publish()
    days = sorted({step.date for step in history if isinstance(step, PutShard)})
    result = verify(project, start=days[1], end=days[-2])
    assert (list_differences(result), result.passed) == ([], True)
