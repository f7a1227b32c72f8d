"""The rows of `Items`."""

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, refund
from tests.support.tables import get_values

MUG = {"item_id": "mug", "price": 4.5, "quantity": 2}
CAP = {"item_id": "cap", "price": 10.0, "item_revenue": 8.0, "item_brand": "(not set)"}


def get_sorted_values(rows, *names):
    return sorted(get_values(rows, *names))


def test_one_row_per_item_per_event(sandbox):
    purchase_event, refund_event = purchase(items=[MUG, CAP]), refund(items=[MUG], at="2026-03-02 10:00")
    rows = sandbox.publish(ga4.Items(sandbox.source), purchase_event, purchase_event, refund_event, event("view_item"))
    assert get_sorted_values(
        rows, "event_name", "item_number", "item_id", "item_brand", "quantity", "revenue", "refund_value"
    ) == [
        ("purchase", 1, "mug", None, 2, 9, None),
        ("purchase", 2, "cap", None, 1, 8, None),
        ("refund", 1, "mug", None, 2, None, 9),
    ]


def test_duplicate_purchase_is_excluded(sandbox):
    items = ga4.Items(sandbox.source)
    sandbox.publish(items, purchase("A", items=[MUG], at="2026-03-20 10:00", session=2))
    rows = sandbox.publish(items, purchase("A", items=[MUG], at="2026-03-01 10:00"))
    assert [(row["date"].day, row["revenue"]) for row in rows] == [(1, 9)]


def create_selection_and_purchase(session):
    return [
        event("select_item", items=[MUG], params={"item_list_name": "Offers"}),
        purchase(items=[MUG, CAP | {"item_list_name": "Own"}], at="2026-03-02 10:00", session=session),
    ]


def get_purchase_lists(rows):
    purchases = [row for row in rows if row["event_name"] == "purchase"]
    return get_sorted_values(purchases, "item_id", "item_list_name", "attributed_item_list_name")


def test_purchase_is_attributed_to_list_selected_in_session(sandbox):
    rows = sandbox.publish(ga4.Items(sandbox.source), create_selection_and_purchase(session=1))
    assert get_purchase_lists(rows) == [("cap", "Own", "Own"), ("mug", None, "Offers")]


def test_list_attribution_crosses_sessions_with_day_window(sandbox):
    sandbox.put(create_selection_and_purchase(session=2))
    assert get_purchase_lists(sandbox.publish(ga4.Items(sandbox.source)))[1] == ("mug", None, None)
    weekly_items = ga4.Items(sandbox.source, name="weekly", item_list_attribution=7)
    assert get_purchase_lists(sandbox.publish(weekly_items))[1] == ("mug", None, "Offers")


def test_item_params_become_columns_and_others_remain_in_array(sandbox):
    items = ga4.Items(sandbox.source, item_params=ga4.Param("margin", float))
    (row,) = sandbox.publish(items, event("view_item", items=[MUG | {"item_params": {"margin": 2, "size": "L"}}]))
    assert row["margin"] == 2
    assert [(entry["key"], entry["value"]["string_value"]) for entry in row["item_params"]] == [("size", "L")]
