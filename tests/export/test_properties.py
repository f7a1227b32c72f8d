"""Multiple properties in one set of tables, and exports that conflict with the published ones."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, refund, session
from tests.support.tables import get_values, publish_all, to_date, to_timestamp


def create_two_exports(sandbox):
    return [sandbox.export("shop", property_id=1), sandbox.export("blog", property_id=2)]


def test_user_and_transaction_ids_are_scoped_by_property(sandbox):
    sandbox.put(session(source="crm", medium="email"), purchase("T1", 80.0), export="shop")
    sandbox.put(purchase("T1", 5.0), refund("T1", 1.0, at=to_timestamp(2), session=2), export="blog")
    source = create_two_exports(sandbox)
    tables = publish_all(sandbox, ga4.Session(source), ga4.Transaction(source))

    assert sorted(get_values(tables["transactions"], "property_id", "net_revenue")) == [("1", 80), ("2", 4)]
    last_non_direct_sources = sorted(get_values(tables["sessions"], "property_id", "last_non_direct_source"))
    assert last_non_direct_sources == [("1", "crm"), ("2", "(direct)"), ("2", "(direct)")]


def test_shards_are_selected_per_property_and_date(sandbox):
    sandbox.put(event("daily"), export="shop")
    sandbox.put(event("early"), export="blog", export_type="intraday")
    events = ga4.Event(create_two_exports(sandbox), preset="minimal")
    assert sorted(get_values(sandbox.publish(events), "property_id", "event_name")) == [("1", "daily"), ("2", "early")]

    sandbox.delete(to_date(1), export="shop")
    sandbox.put(event("final"), export="blog")
    assert sorted(get_values(sandbox.publish(events), "property_id", "event_name")) == [("1", "daily"), ("2", "final")]


def test_property_can_be_added_or_omitted_but_not_replaced(sandbox):
    sandbox.put(event(), export="shop")
    sandbox.put(event(), export="blog")
    shop, blog = create_two_exports(sandbox)
    sandbox.publish(ga4.Event(shop, preset="minimal"))

    with pytest.raises(ga4.RefusedError, match="pass both exports as a list"):
        ga4.Event(blog, preset="minimal").publish(sandbox.warehouse)
    sandbox.publish(ga4.Event([shop, blog], preset="minimal"))
    sandbox.put(event("rewritten"), export="shop")
    rows = sandbox.publish(ga4.Event(shop, preset="minimal"))
    assert sorted(get_values(rows, "property_id", "event_name")) == [("1", "rewritten"), ("2", "page_view")]


def test_changed_export_location_requires_moved_option(sandbox):
    sandbox.put(event("first"))
    sandbox.put(event("second", at=to_timestamp(2)), export="elsewhere")
    original, relocated = (
        ga4.Event(sandbox.export(name, property_id=1), preset="minimal") for name in ("export", "elsewhere")
    )
    sandbox.publish(original)

    with pytest.raises(ga4.RefusedError, match="moved=True"):
        relocated.publish(sandbox.warehouse)
    assert get_values(sandbox.publish(relocated, moved=True), "event_name") == ["first", "second"]
    assert relocated.plan(sandbox.warehouse).is_empty
