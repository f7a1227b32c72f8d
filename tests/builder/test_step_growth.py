"""The work of compiling a model grows linearly with its steps."""

import cProfile
import pstats

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.sql.dialects import DUCKDB

STEPS = {
    "labels": lambda rows: sa.select(*(column.label(column.name) for column in rows.c)),
    "repeated operand": lambda rows: sa.select(rows.c.date, (rows.c.events + rows.c.events // 2).label("events")),
    "coalesced date": lambda rows: sa.select(sa.func.coalesce(rows.c.date, rows.c.date).label("date"), rows.c.events),
}


def count_calls(step, step_count):
    sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")

    def build_query(context):
        columns = context.read(sessions).c
        return sa.select(columns.date, columns.events)

    model = ga4.Model(name="custom", query=build_query)
    for _ in range(step_count):
        model.add_step(step)
    with cProfile.Profile() as profile:
        DUCKDB.render(model.tables()[0].query)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("step_name", STEPS)
def test_call_count_is_linear_in_step_count(step_name):
    count_calls(STEPS[step_name], 1)  # Fills the caches.
    small, medium, large = (count_calls(STEPS[step_name], step_count) for step_count in (2, 8, 14))
    assert large - medium < 1.5 * (medium - small)


def test_sql_length_is_linear_in_item_enrichment_count():
    def get_sql_length(enrichment_count):
        model = ga4.Event(ga4.FileExport("exports"), "purchase")
        for _ in range(enrichment_count):
            model.add_enrichment("items.csv", on="item_id", columns=["item_brand"], level="item")
        return len(DUCKDB.render(model.tables()[0].query))

    small, medium, large = map(get_sql_length, (2, 4, 6))
    assert large - medium < 1.1 * (medium - small)
