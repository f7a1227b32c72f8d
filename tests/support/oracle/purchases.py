"""The reference implementation of transactions and their refunds."""

import math
from collections import defaultdict
from decimal import Decimal

from tests.support.oracle.events import (
    deduplicate_events,
    get_date,
    get_field,
    get_first_non_null,
    get_float_param,
    get_session_key,
    get_text_param,
    get_timestamp,
)


def compute_transactions(rows):
    """Compute one dict per transaction, in order of purchase. It has `ga_session_id` instead of `session_id`."""
    events = deduplicate_events(rows)
    purchases, refunds = _deduplicate_purchases(events), defaultdict(list)
    for refund in _filter_refunds(events):
        refunds[_find_purchase_index(refund, purchases)].append(refund)
    return [_build_transaction(purchase, refunds[index]) for index, purchase in enumerate(purchases)]


def find_unmatched_refunds(rows):
    """Return the refund events that match no transaction."""
    events = deduplicate_events(rows)
    purchases = _deduplicate_purchases(events)
    return [refund for refund in _filter_refunds(events) if _find_purchase_index(refund, purchases) is None]


def sum_amounts(amounts):
    return float(sum(Decimal(str(amount)) for amount in amounts if amount is not None))


def _deduplicate_purchases(events):
    purchases_by_key = {}
    for index, row in enumerate(events):
        if row["event_name"] in ("purchase", "in_app_purchase"):
            transaction_id = _get_transaction_id(row)
            purchases_by_key.setdefault((row.get("user_pseudo_id"), transaction_id) if transaction_id else index, row)
    return list(purchases_by_key.values())


def _filter_refunds(events):
    return [row for row in events if row["event_name"] == "refund"]


def _find_purchase_index(refund, purchases):
    """Return the index of the same user's purchase with the refund's id, else of the first purchase with that id."""
    transaction_id, user = _get_transaction_id(refund), refund.get("user_pseudo_id")
    indexes = [
        index for index, row in enumerate(purchases) if transaction_id and _get_transaction_id(row) == transaction_id
    ]
    same_user_indexes = [index for index in indexes if purchases[index].get("user_pseudo_id") == user]
    return get_first_non_null(same_user_indexes + indexes)


def _get_transaction_id(row):
    ids = get_field(row, "ecommerce.transaction_id"), get_text_param(row, "transaction_id")
    return get_first_non_null(id_ for id_ in ids if id_ and id_.strip() not in ("", "(not set)"))


def _build_transaction(purchase, refunds):
    revenue, revenue_usd = _get_amounts(purchase, "purchase_revenue")
    refund_value, refund_value_usd = _sum_refunds(purchase, refunds)
    return {
        "date": get_date(purchase),
        "event_timestamp": get_timestamp(purchase),
        "transaction_id": _get_transaction_id(purchase),
        "user_pseudo_id": purchase.get("user_pseudo_id"),
        "ga_session_id": (get_session_key(purchase) or (None, None))[1],
        "currency": get_text_param(purchase, "currency"),
        "revenue": revenue,
        "revenue_usd": revenue_usd,
        "refund_value": refund_value,
        "refund_value_usd": refund_value_usd,
        "net_revenue": _subtract_amount(revenue, refund_value),
        "net_revenue_usd": _subtract_amount(revenue_usd, refund_value_usd),
        "items": list(purchase.get("items") or ()),
    }


def _sum_refunds(purchase, refunds):
    amounts = [_get_amounts(refund, "refund_value") for refund in refunds]
    if any(pair == (None, None) and not refund.get("items") for pair, refund in zip(amounts, refunds, strict=True)):
        return _get_amounts(purchase, "purchase_revenue")
    currencies = {get_text_param(row, "currency") for row in (purchase, *refunds)} - {None}
    local_total = sum_amounts(local for local, _ in amounts) if len(currencies) < 2 else None
    return local_total, sum_amounts(usd for _, usd in amounts)


def _get_amounts(row, name):
    """Return the amount in the local currency and in US dollars."""
    local = get_field(row, f"ecommerce.{name}"), get_float_param(row, "value")
    usd = get_field(row, f"ecommerce.{name}_in_usd"), row.get("event_value_in_usd")
    return _get_first_number(local), _get_first_number(usd)


def _get_first_number(values):
    return get_first_non_null(float(value) for value in values if value is not None and not math.isnan(value))


def _subtract_amount(amount, deduction):
    return None if None in (amount, deduction) else sum_amounts([amount, -deduction])
