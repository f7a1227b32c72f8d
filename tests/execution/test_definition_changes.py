"""Changed definitions: rebuilds, `change_from`, and the checks that prevent data loss."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import event, session
from tests.support.tables import get_values, to_date, to_timestamp

SCORED_EVENTS = [
    event(at=to_timestamp(number), session=number, params={"score": number, "kind": "Up"}) for number in (1, 2, 3)
]


def create_event_model(source, *params, **settings):
    return ga4.Event(source, preset="minimal", **settings).add_event_params(*params)


def test_rebuild_swaps_shadow_table_only_when_complete(sandbox):
    old_model, new_model = (
        create_event_model(sandbox.source, "kind"),
        create_event_model(sandbox.source, ga4.Param("kind", clean="lower")),
    )
    sandbox.publish(old_model, SCORED_EVENTS)

    new_model.publish(sandbox.warehouse, rebuild="changed", max_days=2)
    assert get_values(sandbox.rows(old_model), "kind") == ["Up"] * 3

    sandbox.delete(to_date(1))
    assert new_model.publish(sandbox.warehouse).days == (to_date(3),)
    assert get_values(sandbox.rows(new_model), "kind") == ["up"] * 3
    assert new_model.plan(sandbox.warehouse).is_empty


def test_rebuild_with_expired_dates_requires_drop_missing_days(sandbox):
    sandbox.publish(create_event_model(sandbox.source), SCORED_EVENTS)
    sandbox.delete(to_date(1))
    extended_model = create_event_model(sandbox.source, "score")

    with pytest.raises(ga4.RefusedError, match=r"column score added.*2026-03-01.*change_from='2026-03-02'"):
        extended_model.publish(sandbox.warehouse, rebuild=True)
    assert len(sandbox.rows(create_event_model(sandbox.source))) == 3
    assert get_values(sandbox.publish(extended_model, rebuild=True, drop_missing_days=True), "score") == ["2", "3"]


def test_change_from_adds_and_alters_columns_across_runs(sandbox):
    sandbox.publish(create_event_model(sandbox.source, "kind", "gone"), SCORED_EVENTS)
    sandbox.delete(to_date(1))
    changed = create_event_model(sandbox.source, ga4.Param("kind", clean="lower"), ga4.Param("score", int))

    changed.publish(sandbox.warehouse, change_from=to_date(2), max_days=1)
    assert get_values(sandbox.publish(changed), "kind", "score") == [("Up", None), ("up", 2), ("up", 3)]
    assert changed.plan(sandbox.warehouse).is_empty


def test_change_from_applies_to_sessions(sandbox):
    sandbox.publish(ga4.Session(sandbox.source), SCORED_EVENTS, session(source="crm", medium="email"))
    sandbox.delete(to_date(1))
    changed = ga4.Session(sandbox.source, lookback_days=0).add_event_params("score")

    rows = sandbox.publish(changed, change_from=to_date(3))
    assert get_values(rows, "score", "last_non_direct_source") == [(None, "crm"), (None, "crm"), ("3", "(direct)")]


def test_first_step_applies_to_expired_dates(sandbox):
    sandbox.publish(create_event_model(sandbox.source), SCORED_EVENTS)
    sandbox.delete(to_date(1))
    model_with_step = create_event_model(sandbox.source).add_step(
        lambda rows: sa.select(rows, rows.c.event_name.label("again"))
    )
    assert get_values(sandbox.publish(model_with_step, rebuild="changed"), "again") == ["page_view"] * 3


def test_change_from_with_new_column_type_raises_error(sandbox):
    sandbox.publish(create_event_model(sandbox.source, "score"), SCORED_EVENTS)
    with pytest.raises(ga4.RefusedError, match=r"column score changed.*new name"):
        create_event_model(sandbox.source, ga4.Param("score", int)).publish(sandbox.warehouse, change_from=to_date(2))


def test_metadata_change_reads_no_shard(sandbox):
    sandbox.publish(create_event_model(sandbox.source, "score"), SCORED_EVENTS)
    described = create_event_model(
        sandbox.source, ga4.Param("score", description="Points."), description="All.", tags="daily"
    )
    described.assertions = {"timeliness": False}
    assert described.publish(sandbox.warehouse).days == ()


def test_session_id_mismatch_with_published_table_raises_error(sandbox):
    sessions = ga4.Session(sandbox.source, preset="minimal", get_unique_id=lambda event: event.ga_session_id)
    sandbox.publish(sessions, SCORED_EVENTS)

    with pytest.raises(ga4.RefusedError, match=r"session id of 'events' differs from that of 'sessions'"):
        create_event_model(sandbox.source).publish(sandbox.warehouse)
    ga4.Project([sessions, create_event_model(sandbox.source)]).publish(sandbox.warehouse)
    assert get_values(sandbox.rows(create_event_model(sandbox.source)), "session_id") == [1, 2, 3]
