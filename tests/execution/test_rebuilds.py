"""Rebuilds and `change_from` runs that are interrupted, abandoned, or would lose dates."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.engines.interface import LEDGER_TABLE
from ga4sdk.testing import event, purchase, refund, session
from tests.support.duckdb_file import execute_sql, list_table_names
from tests.support.tables import get_values, to_date, to_timestamp

SCORED_EVENTS = [
    event(at=to_timestamp(number), session=number, params={"score": number}, user_id="A" if number == 3 else None)
    for number in (1, 2, 3)
]


def create_event_model(duckdb_sandbox, *params, **settings):
    return ga4.Event(duckdb_sandbox.source, preset="minimal", **settings).add_event_params(*params)


def create_session_model(duckdb_sandbox, *params, **settings):
    return ga4.Session(duckdb_sandbox.source, preset="minimal", **settings).add_event_params(*params)


def interrupt_publish(model, duckdb_sandbox, date_count, **options):
    def raise_interrupt(progress):
        if progress.days_done == date_count and progress.days:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.publish(duckdb_sandbox.warehouse, progress=raise_interrupt, **options)


def add_constant_step(model):
    return model.add_step(lambda rows: sa.select(rows, sa.literal(1).label("one")))


@pytest.mark.parametrize("create_model", [create_event_model, create_session_model])
def test_interrupted_rebuild_keeps_old_table_and_resumes(duckdb_sandbox, daily_batches, create_model):
    expected_rows = duckdb_sandbox.publish(create_model(duckdb_sandbox), SCORED_EVENTS)
    interrupt_publish(create_model(duckdb_sandbox, "score"), duckdb_sandbox, date_count=2)
    assert duckdb_sandbox.rows(create_model(duckdb_sandbox)) == expected_rows

    assert create_model(duckdb_sandbox, "score").publish(duckdb_sandbox.warehouse).days == (to_date(3),)
    assert get_values(duckdb_sandbox.rows(create_model(duckdb_sandbox, "score")), "score") == ["1", "2", "3"]


@pytest.mark.parametrize("create_model", [create_event_model, create_session_model])
def test_interrupted_change_from_resumes_without_options(duckdb_sandbox, daily_batches, create_model):
    duckdb_sandbox.publish(create_model(duckdb_sandbox), SCORED_EVENTS)
    interrupt_publish(create_model(duckdb_sandbox, "score"), duckdb_sandbox, date_count=1, change_from=to_date(2))
    assert get_values(duckdb_sandbox.publish(create_model(duckdb_sandbox, "score")), "score") == [None, "2", "3"]


def test_abandoned_rebuild_drops_shadow_tables(duckdb_sandbox):
    expected_rows, names = (
        duckdb_sandbox.publish(create_session_model(duckdb_sandbox), SCORED_EVENTS),
        list_table_names(duckdb_sandbox),
    )
    create_session_model(duckdb_sandbox, "score").publish(duckdb_sandbox.warehouse, max_days=1)
    assert duckdb_sandbox.publish(create_session_model(duckdb_sandbox)) == expected_rows
    assert list_table_names(duckdb_sandbox) == names


def test_abandoned_rebuild_adds_no_date_to_derived_table(duckdb_sandbox):
    def create_copy(*params):
        source = create_event_model(duckdb_sandbox, *params)
        return ga4.Model(name="copy", query=lambda context: sa.select(context.read(source).c.date))

    duckdb_sandbox.publish(create_copy(), SCORED_EVENTS[1:])
    duckdb_sandbox.publish(create_copy("score"), SCORED_EVENTS[0], max_days=1)
    duckdb_sandbox.delete(to_date(1))
    assert get_values(duckdb_sandbox.publish(create_copy()), "date") == [to_date(2), to_date(3)]


def test_shard_changed_during_rebuild_is_reloaded(duckdb_sandbox):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), SCORED_EVENTS)
    create_event_model(duckdb_sandbox, "score").publish(duckdb_sandbox.warehouse, max_days=2)
    assert get_values(
        duckdb_sandbox.publish(create_event_model(duckdb_sandbox, "score"), event(params={"score": 9})), "score"
    ) == [
        "9",
        "2",
        "3",
    ]


def test_rebuild_with_date_range_keeps_other_dates(duckdb_sandbox):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), SCORED_EVENTS)
    assert len(duckdb_sandbox.publish(create_event_model(duckdb_sandbox, "score"), start=to_date(3))) == 3


@pytest.mark.parametrize("export_settings", [{"first_day": to_date(2)}, {"export_types": "intraday"}])
def test_rebuild_with_restricted_export_raises_error(duckdb_sandbox, export_settings):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), SCORED_EVENTS)
    with pytest.raises(ga4.RefusedError, match="2026-03-01"):
        ga4.Event(duckdb_sandbox.export(**export_settings), preset="minimal").publish(
            duckdb_sandbox.warehouse, rebuild=True
        )


def test_derived_table_change_needs_no_shard(duckdb_sandbox):
    duckdb_sandbox.publish(ga4.Session(duckdb_sandbox.source), SCORED_EVENTS, session(source="crm"))
    duckdb_sandbox.delete(to_date(1))
    shorter = add_constant_step(ga4.Session(duckdb_sandbox.source, lookback_days=1))
    assert shorter.publish(duckdb_sandbox.warehouse).days == ()
    assert get_values(duckdb_sandbox.rows(shorter), "last_non_direct_source") == ["crm", "crm", "(direct)"]


def test_removed_column_keeps_values_before_change_from(duckdb_sandbox):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox, "score"), SCORED_EVENTS)
    create_event_model(duckdb_sandbox).publish(duckdb_sandbox.warehouse, change_from=to_date(3))
    assert get_values(execute_sql(duckdb_sandbox, "SELECT score FROM events ORDER BY date"), "score") == [
        "1",
        "2",
        None,
    ]


def test_late_shard_before_change_from_is_reported(duckdb_sandbox):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), SCORED_EVENTS)
    assert (
        create_event_model(duckdb_sandbox, "score").publish(duckdb_sandbox.warehouse, change_from=to_date(3)).notes
        == ()
    )
    duckdb_sandbox.put(SCORED_EVENTS[0])
    (note,) = create_event_model(duckdb_sandbox, "score").publish(duckdb_sandbox.warehouse).notes
    assert f"redefined from {to_date(3)} on" in note
    assert note.endswith(f"{to_date(1)}.")


def test_stitching_with_change_from_keeps_earlier_dates(duckdb_sandbox):
    duckdb_sandbox.publish(create_session_model(duckdb_sandbox), SCORED_EVENTS)
    rows = duckdb_sandbox.publish(create_session_model(duckdb_sandbox, stitch=True), change_from=to_date(2))
    assert get_values(rows, "stitched_user_id") == [None, "A", "A"]


@pytest.mark.parametrize("property_id", [None, 1])
def test_adding_and_removing_first_step_reloads_no_shard(duckdb_sandbox, property_id):
    def create_model():
        return ga4.Event(duckdb_sandbox.export(property_id=property_id), preset="minimal")

    expected_rows = duckdb_sandbox.publish(create_model(), SCORED_EVENTS)
    duckdb_sandbox.delete(to_date(1))
    duckdb_sandbox.put(event(at=to_timestamp(4)))
    assert add_constant_step(create_model()).publish(duckdb_sandbox.warehouse).days == (to_date(4),)
    assert get_values(duckdb_sandbox.rows(add_constant_step(create_model())), "one") == [1] * 4

    assert create_model().publish(duckdb_sandbox.warehouse).days == ()
    assert duckdb_sandbox.rows(create_model())[:3] == expected_rows
    assert list_table_names(duckdb_sandbox) == {"events", LEDGER_TABLE}


def test_first_step_with_new_column_requires_shards(duckdb_sandbox):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), SCORED_EVENTS)
    duckdb_sandbox.delete(to_date(1))
    with pytest.raises(ga4.RefusedError, match="no longer holds 2026-03-01"):
        add_constant_step(create_event_model(duckdb_sandbox, "score")).publish(duckdb_sandbox.warehouse)


def test_attribution_from_sessions_with_shorter_history_raises_error(duckdb_sandbox):
    transactions = ga4.Transaction(duckdb_sandbox.source)
    duckdb_sandbox.publish(transactions, session(source="crm"), purchase(), event(at=to_timestamp(2), session=2))
    duckdb_sandbox.delete(to_date(1))
    with pytest.raises(ga4.RefusedError, match=r"source of attribution.*2026-03-01"):
        ga4.Project([ga4.Session(duckdb_sandbox.source), transactions]).publish(duckdb_sandbox.warehouse)


def test_timezone_change_rebuilds_only_tables_with_local_times(duckdb_sandbox):
    def create_project(timezone):
        source = duckdb_sandbox.export(timezone=timezone)
        return ga4.Project([ga4.Event(source), ga4.Event(source, "page_view")])

    duckdb_sandbox.put(SCORED_EVENTS)
    create_project("UTC").publish(duckdb_sandbox.warehouse)
    plan = create_project("Asia/Tokyo").plan(duckdb_sandbox.warehouse)
    assert [(table.action, table.reasons) for table in plan.tables] == [
        ("rebuild", ("timezone changed",)),
        ("none", ()),
    ]


def test_adding_second_export_assigns_property_id_to_first(duckdb_sandbox):
    duckdb_sandbox.publish(create_event_model(duckdb_sandbox), event())
    duckdb_sandbox.put(event(), export="blog")
    exports = [duckdb_sandbox.export(property_id=1), duckdb_sandbox.export("blog", property_id=2)]
    assert sorted(get_values(duckdb_sandbox.publish(ga4.Event(exports, preset="minimal")), "property_id")) == ["1", "2"]


def test_refund_applies_to_transaction_before_change_from(duckdb_sandbox):
    def create_purchase(number):
        return purchase(f"T{number}", 80.0, at=to_timestamp(number), session=number, params={"till": f"t{number}"})

    duckdb_sandbox.publish(ga4.Transaction(duckdb_sandbox.source), map(create_purchase, (1, 2, 3)))
    duckdb_sandbox.delete(to_date(1))
    changed = ga4.Transaction(duckdb_sandbox.source).add_event_params("till")
    changed.publish(duckdb_sandbox.warehouse, change_from=to_date(3))
    rows = duckdb_sandbox.publish(changed, refund("T1", 30.0, at=to_timestamp(4), session=4))
    assert get_values(rows, "till", "net_revenue", "user_purchase_number") == [
        (None, 50, 1),
        (None, 80, 2),
        ("t3", 80, 3),
    ]


def test_session_id_change_requires_all_tables(duckdb_sandbox):
    def create_project(**hooks):
        return ga4.Project([create_session_model(duckdb_sandbox, **hooks), create_event_model(duckdb_sandbox)])

    duckdb_sandbox.put(SCORED_EVENTS)
    create_project().publish(duckdb_sandbox.warehouse)
    changed = create_project(get_unique_id=lambda event: event.ga_session_id)
    with pytest.raises(ga4.RefusedError, match="session id"):
        changed.publish(duckdb_sandbox.warehouse, select="sessions")
    changed.publish(duckdb_sandbox.warehouse)
    assert [get_values(duckdb_sandbox.rows(model), "session_id") for model in changed.members()] == [[1, 2, 3]] * 2


def test_unselected_model_is_recomputed_after_input_rebuild(duckdb_sandbox):
    def create_copy(source):
        return ga4.Model(name="copy", query=lambda context: sa.select(context.read(source)))

    lower, upper = (create_event_model(duckdb_sandbox, ga4.Param("kind", clean=clean)) for clean in ("lower", "upper"))
    duckdb_sandbox.publish(create_copy(lower), event(params={"kind": "Up"}))
    upper.publish(duckdb_sandbox.warehouse)
    assert get_values(duckdb_sandbox.publish(create_copy(upper)), "kind") == ["UP"]


def test_orphaned_dates_require_drop_missing_days(duckdb_sandbox):
    source = create_event_model(duckdb_sandbox)
    copy = ga4.Model(name="copy", query=lambda context: sa.select(context.read(source).c.date))
    duckdb_sandbox.publish(copy, SCORED_EVENTS)
    duckdb_sandbox.delete(to_date(1))
    source.publish(duckdb_sandbox.warehouse, rebuild=True, drop_missing_days=True)
    with pytest.raises(ga4.RefusedError, match=r"rebuilt without 2026-03-01.*drop_missing_days"):
        copy.publish(duckdb_sandbox.warehouse)
    assert get_values(duckdb_sandbox.publish(copy, drop_missing_days=True), "date") == [to_date(2), to_date(3)]
