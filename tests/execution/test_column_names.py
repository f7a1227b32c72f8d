"""A user's column may have the same name as an internal column of a model's query."""

import re

import pytest

import ga4sdk as ga4
from ga4sdk.testing import purchase
from tests.support.tables import select_keys

INTERNAL_NAMES = [
    "position",
    "item",
    "rank",
    "days",
    "page",
    "touch",
    "is_view",
    "is_full",
    "browser",
    "started",
    "gives",
    "selection",
    "selects",
    "at",
    "key",
    "entry",
    "element",
    "place",
    "step0",
    "route",
    "first_day",
    "first_currency",
    "first_touch",
    "last_touch",
    "site_category",
    "referring_host",
    "bought",
    "returned",
    "copies",
    "event_date",
    "event_bundle_sequence_id",
    "device",
    "geo",
    "ecommerce",
    "rows",
    "order",
    "group",
    "keep",
    "rule",
    "event_id",
    "ignore_referrer",
]
MODEL_FACTORIES = {
    "sessions": lambda source: ga4.Session(source, stitch=True),
    "events": lambda source: ga4.Event(source, "purchase", item_list_attribution="session"),
    "transactions": ga4.Transaction,
}


def create_model_with_accepted_names(create_model):
    names = set(INTERNAL_NAMES)
    while True:
        model = create_model().add_event_params(*sorted(names))
        try:
            model.tables()
        except ga4.DefinitionError as error:
            names.remove(re.search(r"two columns named '(\w+)'", str(error))[1])
        else:
            return model, names


@pytest.mark.parametrize("table_name", MODEL_FACTORIES)
def test_internal_column_name_raises_error_or_keeps_user_value(duckdb_sandbox, table_name):
    model, names = create_model_with_accepted_names(lambda: MODEL_FACTORIES[table_name](duckdb_sandbox.source))
    values = {name: f"my {name}" for name in names}
    duckdb_sandbox.put(
        purchase(params=values, items=[{"item_id": "A"}]), purchase("T2", params=values, day="2026-03-02")
    )
    assert {"rank", "page", "key"} <= names
    assert select_keys(duckdb_sandbox.publish(model)[0], names) == values
