"""Upgrades: a revision of a model's own logic needs no option, and the dates that it cannot recompute are reported."""

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.builder.fields import Field
from ga4sdk.builder.verification import status, verify
from ga4sdk.testing import event
from tests.support.tables import get_values, to_date, to_timestamp

DATE_COUNT = 5
REVISION = "paths are in upper case"


def create_paths(source, *, is_revised, adds_column=False):
    """Return a library's event table, before or after the revision of its logic."""

    class Paths(ga4.Event):
        def _build_projection_table(self, context):
            if is_revised:
                context.add_revision(REVISION, columns=["path_length"] if adds_column else [])
            return super()._build_projection_table(context)

        def _get_built_in_fields(self, builder, added_fields):
            def read_path(row):
                return sa.func.upper(row.page_path) if is_revised else row.page_path

            fields = [*super()._get_built_in_fields(builder, added_fields), Field("path", "path", read_path)]
            length = Field("path_length", "path_length", lambda row: sa.func.length(row.page_path))
            return [*fields, length] if is_revised and adds_column else fields

    return Paths(source, "page_view", preset="minimal")


def create_copy(paths):
    return ga4.Model(name="copy", query=lambda context: sa.select(context.read(paths)))


@pytest.fixture
def published_sandbox(sandbox):
    sandbox.put(event(at=to_timestamp(number), page="/a") for number in range(1, DATE_COUNT + 1))
    create_copy(create_paths(sandbox.source, is_revised=False)).publish(sandbox.warehouse)
    return sandbox


def test_revision_applies_from_first_recomputed_date(published_sandbox):
    """DuckDB reads every remaining shard again, and BigQuery only the newest three."""
    published_sandbox.delete(to_date(1))
    copy = create_copy(create_paths(published_sandbox.source, is_revised=True, adds_column=True))
    old_count = 1 if isinstance(published_sandbox.warehouse, ga4.DuckDB) else 2
    note = f"'{REVISION}' applies from {to_date(old_count + 1)} on"

    reports = [
        copy.plan(published_sandbox.warehouse),
        copy.publish(published_sandbox.warehouse),
        status(copy, published_sandbox.warehouse),
    ]

    expected = [("/a", None)] * old_count + [("/A", 2)] * (DATE_COUNT - old_count)
    assert get_values(published_sandbox.rows(copy), "path", "path_length") == expected
    assert all(any(note in text and "rebuild=True" in text for text in report.notes) for report in reports)
    assert copy.plan(published_sandbox.warehouse).is_empty
    assert verify(copy, published_sandbox.warehouse).passed


def test_user_edit_during_upgrade_raises_error(published_sandbox):
    published_sandbox.delete(to_date(1))
    edited = create_paths(published_sandbox.source, is_revised=True, adds_column=True).add_event_params("score")
    with pytest.raises(ga4.RefusedError, match=r"\(?column score added") as error:
        edited.publish(published_sandbox.warehouse)
    assert "path_length" not in str(error.value)


def test_revision_keeps_dates_before_user_change_from(published_sandbox):
    def create_filtered(is_revised):
        return create_paths(published_sandbox.source, is_revised=is_revised).add_filter(
            lambda row: row.page_path != "/b"
        )

    create_filtered(False).publish(published_sandbox.warehouse, change_from=to_date(5))
    assert get_values(published_sandbox.publish(create_filtered(True)), "path") == ["/a"] * 4 + ["/A"]


def test_derived_revision_needs_no_shard(published_sandbox):
    def create_totals(is_revised):
        paths = create_paths(published_sandbox.source, is_revised=False)

        def select_totals(context):
            if is_revised:
                context.add_revision("views count twice")
            rows = context.read(paths).c
            return sa.select(rows.date, (sa.func.count() * (2 if is_revised else 1)).label("views")).group_by(rows.date)

        return ga4.Model(name="totals", query=select_totals, version=1)

    create_totals(False).publish(published_sandbox.warehouse)
    for number in range(1, DATE_COUNT + 1):
        published_sandbox.delete(to_date(number))
    expected = [2] * 5 if isinstance(published_sandbox.warehouse, ga4.DuckDB) else [1, 1, 2, 2, 2]
    assert get_values(published_sandbox.publish(create_totals(True)), "views") == expected


def test_subclass_query_over_revised_logic_is_upgraded(published_sandbox):
    def create_subclass_model(is_revised):
        paths = create_paths(published_sandbox.source, is_revised=False)

        class LibraryModel(ga4.Model):
            version = 1

            def query(self, context):
                if is_revised:
                    context.add_revision("weight is two")
                return sa.select(context.read(paths).c.date, sa.literal(2 if is_revised else 1).label("weight"))

        class Weights(LibraryModel):
            def query(self, context):
                return super().query(context).where(sa.true())

        return Weights(name="weights")

    create_subclass_model(False).publish(published_sandbox.warehouse)
    assert get_values(published_sandbox.publish(create_subclass_model(True)), "weight")[-3:] == [2, 2, 2]


def test_revised_column_type_discards_unfinished_rebuild(sandbox):
    def create_lengths(is_revised):
        class Lengths(ga4.Event):
            def _build_projection_table(self, context):
                if is_revised:
                    context.add_revision("lengths are floats", columns=["path_length"])
                return super()._build_projection_table(context)

            def _get_built_in_fields(self, builder, added_fields):
                def read_length(row):
                    return sa.func.length(row.page_path) + (0.5 if is_revised else 0)

                length = Field("path_length", "path_length", read_length)
                return [*super()._get_built_in_fields(builder, added_fields), length]

        return Lengths(sandbox.source, "page_view", preset="minimal")

    sandbox.put(event(at=to_timestamp(number), page="/a") for number in (1, 2, 3))
    create_lengths(is_revised=False).publish(sandbox.warehouse)
    create_lengths(is_revised=False).publish(sandbox.warehouse, rebuild=True, max_days=2)
    sandbox.delete(to_date(1))
    revised = create_lengths(is_revised=True)

    assert [row["path_length"] for row in sandbox.publish(revised)] == [2, 2.5, 2.5]
    assert revised.plan(sandbox.warehouse).is_empty
