import pytest

import ga4sdk as ga4
from ga4sdk.testing import purchase
from tests.report.pages import publish_report

EUROS = purchase("T1", 100.0, currency="EUR", usd=110.0, user="ann")


def create_yen_purchase(user="bob", usd=7.0):
    return purchase("T2", 1000.0, currency="JPY", usd=usd, user=user, at="2026-03-01 15:00")


def test_single_currency_is_not_converted(sandbox):
    page = publish_report(sandbox, ga4.Session(sandbox.source), EUROS)
    assert (page.headlines["Revenue"], page.notices) == ("€100", [])


@pytest.mark.parametrize("second_buyer", ["ann", "bob"])
def test_several_currencies_are_shown_in_dollars_in_every_section(sandbox, second_buyer):
    sessions = ga4.Session(sandbox.source)
    project = ga4.Project([sessions, ga4.Transaction(sandbox.source), ga4.Attribution(sessions)])
    page = publish_report(sandbox, project, EUROS, create_yen_purchase(second_buyer))
    assert page.headlines["Revenue"] == page.get_table("channels")["Direct"][-1] == "$117"
    assert page.get_table("attribution", 1)["Direct"] == ["$117"] * 6
    assert "in US dollars" in page.notices[0]


def test_amounts_with_and_without_currency_are_not_summed(sandbox):
    unstated = purchase("T2", 50.0, currency=None, usd=5.0, user="bob")
    assert publish_report(sandbox, ga4.Transaction(sandbox.source), EUROS, unstated).headlines["Revenue"] == "$115"


def test_amounts_without_currency_have_no_symbol(sandbox):
    page = publish_report(sandbox, ga4.Transaction(sandbox.source), purchase("T1", 50.0, currency=None))
    assert page.headlines["Revenue"] == "50"


def test_purchases_with_no_amount_in_dollars_are_counted_in_notice(sandbox):
    page = publish_report(sandbox, ga4.Transaction(sandbox.source), EUROS, create_yen_purchase(usd=None))
    assert page.headlines["Revenue"] == "$110"
    assert page.notices[0].endswith("no such amount: 1.")


def test_without_currency_column_local_amounts_are_not_added(sandbox):
    page = publish_report(sandbox, ga4.Session(sandbox.source).drop_columns("currency"), EUROS, create_yen_purchase())
    assert page.headlines["Revenue"] == "$117"


def test_several_currencies_with_no_column_in_dollars_give_no_revenue(sandbox):
    page = publish_report(
        sandbox, ga4.Session(sandbox.source).drop_columns("revenue_usd"), EUROS, create_yen_purchase()
    )
    assert page.headlines["Purchases"] == "2"
    assert "Revenue" not in page.headlines
