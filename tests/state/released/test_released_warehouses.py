"""Each released script continues on its stored warehouse with no option, most shards deleted, and no row lost."""

import functools
from collections import Counter

import pytest

from tests.state.released.deployments import BigQueryDeployment, DuckDBDeployment
from tests.state.released.events import NEXT_DATE, NEXT_EVENTS, RETAINED_DATE, STORED_EVENTS
from tests.state.released.record import ARCHIVES, get_archive_path
from tests.state.released.scripts import SCRIPTS
from tests.support.fake_bigquery import FakeBigQuery

RELEASES = sorted(path.name for path in ARCHIVES.iterdir() if path.is_dir())


@pytest.fixture(params=["duckdb", pytest.param("bigquery", marks=pytest.mark.bigquery)])
def deployment(request, tmp_path):
    if request.param == "duckdb":
        yield DuckDBDeployment(tmp_path)
    else:
        with FakeBigQuery(split_subqueries=True) as server:
            yield BigQueryDeployment(tmp_path, server)


@pytest.fixture(scope="module")
def get_rebuilt_tables(tmp_path_factory):
    """Return a function from a script's name to its tables, built at once from every shard."""

    @functools.cache
    def build_tables(script):
        deployment = DuckDBDeployment(tmp_path_factory.mktemp("rebuilt"))
        deployment.write_inputs(STORED_EVENTS)
        deployment.add_events(NEXT_EVENTS)
        project = deployment.create_project(script)
        project.publish(deployment.warehouse)
        return read_tables(deployment, project)

    return build_tables


def read_tables(deployment, project):
    return {model.name: deployment.read_rows(model.name) for model in project.members()}


def normalize_value(value):
    """Return `value` in a hashable form that is equal on both engines."""
    if isinstance(value, dict):
        return tuple(sorted((name, normalize_value(part)) for name, part in value.items()))
    if isinstance(value, list):
        return tuple(map(normalize_value, value))
    return round(value, 9) if isinstance(value, float) else value


def count_rows(tables):
    return {name: Counter(map(normalize_value, rows)) for name, rows in tables.items()}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("script", [name for name in SCRIPTS if name != "hooks"])
def test_released_warehouse_continues_without_old_shards(deployment, release, script, get_rebuilt_tables):
    deployment.restore_archive(get_archive_path(release, script, deployment.engine))
    project = deployment.create_project(script)
    stored_tables = read_tables(deployment, project)
    deployment.delete_shards(before=RETAINED_DATE)
    deployment.add_events(NEXT_EVENTS)

    project.publish(deployment.warehouse)

    tables = read_tables(deployment, project)
    assert all(0 < len(rows) <= len(tables[name]) for name, rows in stored_tables.items())
    assert count_rows(tables) == count_rows(get_rebuilt_tables(script))
    assert project.plan(deployment.warehouse).is_empty


@pytest.mark.parametrize("release", RELEASES)
def test_corrected_operator_applies_from_first_retained_date(deployment, release):
    """The released version dropped the flag of `regexp_match("^/SHOP", flags="i")`, so nothing matched."""
    deployment.restore_archive(get_archive_path(release, "hooks", deployment.engine))
    project = deployment.create_project("hooks")
    view_count = len(deployment.read_rows("page_view"))
    deployment.delete_shards(before=RETAINED_DATE)
    deployment.add_events(NEXT_EVENTS)

    result = project.publish(deployment.warehouse)

    assert len(deployment.read_rows("page_view")) == view_count + 1
    shop_views = {row["date"]: row["views"] for row in deployment.read_rows("shop_views")}
    assert shop_views == {RETAINED_DATE: 1, NEXT_DATE: 1}
    assert any("applies from 2026-03-04 on" in note for note in result.notes)


@pytest.mark.parametrize("release", RELEASES)
def test_user_edit_during_upgrade_is_detected(tmp_path, release):
    deployment = DuckDBDeployment(tmp_path)
    deployment.restore_archive(get_archive_path(release, "defaults", deployment.engine))
    sessions = deployment.create_project("defaults").members()[0]
    sessions.add_filter(lambda event: event.name != "scroll")
    assert "filter added" in sessions.plan(deployment.warehouse)["sessions"].reasons
