"""`fold` maintains aggregates over all history without reading the dates before its checkpoint."""

from collections import Counter

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.builder.verification import verify
from ga4sdk.functions import select, sum_integers
from ga4sdk.sql.relations import first_of_each
from ga4sdk.testing import Sandbox, assert_incremental, purchase, session
from tests.support import oracle
from tests.support.duckdb_file import execute_sql
from tests.support.histories import compute_expected_rows, generate_history, replay_history
from tests.support.tables import get_values, to_date, to_timestamp


class Visits(ga4.SessionModel):
    incremental = ga4.ByKey("user_pseudo_id")

    def query(self, context):
        return sa.select(ga4.fold(context, "totals", start=self.select_partials, merge=self.merge_partials))

    def select_partials(self, context):
        return select({"user_pseudo_id": self.read_sessions(context).c.user_pseudo_id, "visits": 1})

    def merge_partials(self, totals):
        user = totals.c.user_pseudo_id
        return select({"user_pseudo_id": user, "visits": sum_integers(totals.c.visits)}).group_by(user)


def create_session(number, user="ann", **arguments):
    return session(at=to_timestamp(number), user=user, session=number, **arguments)


def get_visit_counts(rows):
    return dict(get_values(rows, "user_pseudo_id", "visits"))


def test_user_totals_include_dates_before_and_after_checkpoint(sandbox):
    users = ga4.Users(sandbox.source, user_properties="plan")
    first = create_session(1, source="letter", medium="email", user_id="ada", user_properties={"plan": "free"})
    sandbox.publish(users, first, purchase("A", 0.1, at=to_timestamp(1), user="ann", session=1), create_session(50))
    sandbox.publish(users, purchase("B", 0.2, at=to_timestamp(51), user="ann", session=51))
    (row,) = sandbox.publish(users, create_session(100))
    assert (row["sessions"], row["revenue"], row["first_date"], row["last_date"]) == (4, 0.3, to_date(1), to_date(100))
    assert (row["first_source"], row["last_source"], row["user_id"], row["plan"]) == ("letter", "letter", "ada", "free")


def test_rewritten_date_before_checkpoint_updates_aggregates(sandbox):
    model = Visits(sandbox.source)
    sandbox.publish(model, create_session(1), create_session(1, "bob"), create_session(50))
    assert get_visit_counts(sandbox.publish(model, create_session(1, "cat"))) == {"ann": 1, "cat": 1}


def test_key_removed_while_checkpoint_advances_is_deleted(sandbox):
    model = Visits(sandbox.source)
    sandbox.publish(model, create_session(1), create_session(1, "bob"))
    assert get_visit_counts(sandbox.publish(model, create_session(1), create_session(50))) == {"ann": 2}


def test_runs_do_not_read_dates_before_checkpoint(tmp_path):
    sandbox = Sandbox(tmp_path)
    users = ga4.Users(sandbox.source)
    sandbox.publish(users, create_session(1), create_session(2), create_session(60))
    execute_sql(sandbox, f"DELETE FROM sessions WHERE date <= '{to_date(2)}'")
    assert [sandbox.publish(users, create_session(number))[0]["sessions"] for number in (61, 120)] == [4, 5]


@pytest.mark.parametrize("seed", range(6))
def test_aggregates_match_oracle_after_every_run(tmp_path, immediate_checkpoints, seed):
    sandbox = Sandbox(tmp_path)
    sessions = ga4.Session(sandbox.source, preset="minimal")
    model = Visits(sessions)
    for number, history_prefix in enumerate(replay_history(generate_history(300 + seed), sandbox)):
        if number % 4 == seed % 4:
            sessions.publish(sandbox.warehouse)
        else:
            expected = Counter(user for user, _ in oracle.compute_sessions(compute_expected_rows(history_prefix)))
            assert get_visit_counts(sandbox.publish(model)) == expected


def test_users_equal_full_rebuild_while_checkpoint_advances(immediate_checkpoints):
    assert_incremental(lambda source: ga4.Users(source, by="person", user_properties="plan"))


def test_full_refresh_model_can_use_fold(tmp_path):
    sandbox = Sandbox(tmp_path)
    assert get_visit_counts(
        sandbox.publish(Visits(sandbox.source, incremental=ga4.Full()), create_session(1), create_session(50))
    ) == {"ann": 2}


def test_start_and_merge_with_different_columns_raise_error(tmp_path):
    class ExtraColumn(Visits):
        def select_partials(self, context):
            return super().select_partials(context).add_columns(sa.literal(1).label("events"))

    with pytest.raises(ga4.DefinitionError, match=r"same columns and types, but differ in \['events'\]"):
        ExtraColumn(Sandbox(tmp_path).source).tables()


def test_fold_in_window_model_raises_error(tmp_path):
    with pytest.raises(ga4.DefinitionError, match=r"needs incremental = ga4.ByKey"):
        Visits(Sandbox(tmp_path).source, incremental=ga4.ByWindow()).tables()


def test_external_table_change_invalidates_stored_aggregates(tmp_path):
    class Weighted(Visits):
        def select_partials(self, context):
            weights = context.read(ga4.Outside(tmp_path / "weights.csv", {"weight": int}))
            return select({"user_pseudo_id": self.read_sessions(context).c.user_pseudo_id, "visits": weights.c.weight})

    sandbox = Sandbox(tmp_path)
    for weight, number, expected in [(2, 1, 2), (2, 50, 4), (3, 60, 9)]:
        (tmp_path / "weights.csv").write_text(f"weight\n{weight}\n")
        assert get_visit_counts(sandbox.publish(Weighted(sandbox.source), create_session(number))) == {"ann": expected}


def test_read_through_outer_context_raises_error(tmp_path):
    class OuterContextReader(Visits):
        def query(self, context):
            return sa.select(
                ga4.fold(
                    context, "totals", start=self.select_partials, merge=lambda rows: self.read_and_merge(context, rows)
                )
            )

        def read_and_merge(self, context, totals):
            self.read_sessions(context)
            return self.merge_partials(totals)

    with pytest.raises(ga4.DefinitionError, match="only through its own context argument"):
        OuterContextReader(Sandbox(tmp_path).source).tables()


def test_expiring_sessions_have_no_aggregate_table(tmp_path):
    [users] = ga4.Users(ga4.Session(Sandbox(tmp_path).source, partition_expiration_days=90)).tables()
    assert [table.name for table in users.input_tables] == ["sessions"]


def test_users_subclass_that_filters_sessions_uses_stored_aggregates(tmp_path):
    class LaterVisits(ga4.Users):
        def read_sessions(self, context, *columns, key=None):
            sessions = super().read_sessions(context, *columns, key=key)
            return sa.select(sessions).where(sessions.c.date > to_date(1)).subquery()

    sandbox = Sandbox(tmp_path)
    assert get_values(
        sandbox.publish(LaterVisits(sandbox.source), create_session(1), create_session(2), create_session(50)),
        "sessions",
    ) == [2]


def test_users_subclass_with_window_function_raises_error():
    class FirstVisits(ga4.Users):
        def read_sessions(self, context, *columns, key=None):
            sessions = super().read_sessions(context, *columns, key=key)
            return first_of_each(sessions, ["user_pseudo_id"], [sessions.c.date]).subquery()

    with pytest.raises(ga4.DefinitionError, match="read_sessions uses a window function"):
        FirstVisits(ga4.FileExport("exports")).tables()


def test_verify_uses_stored_checkpoint(tmp_path):
    sandbox = Sandbox(tmp_path)
    users = ga4.Users(sandbox.source, user_properties="plan")
    sandbox.publish(users, create_session(1, user_properties={"plan": "free"}), create_session(60))
    assert verify(ga4.Project([users]), sandbox.warehouse).passed
