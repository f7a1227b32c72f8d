"""The default assertions that several models share. Freshness and id presence are reported but do not block a run."""

from ga4sdk.assertions import standard
from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder.builder import Builder


def create_freshness_assertions(builder: Builder) -> list[Assertion]:
    """Return the assertions that the latest date is within `max_delay_days` and that no date is missing."""
    return [standard.timeliness(builder.exports[0].timezone, builder.max_delay_days), standard.no_missing_days()]


def create_event_assertions(builder: Builder) -> list[Assertion]:
    """Return the default assertions of a table that has one row per event."""
    assertions = [
        standard.required("date", "event_id"),
        *create_freshness_assertions(builder),
        _create_transaction_id_assertion(),
        _create_user_id_assertion(),
    ]
    if "deduplication" in builder.skip:
        return assertions
    return [standard.unique("date", "event_id"), *assertions]


def _create_user_id_assertion() -> Assertion:
    """Return `user_ids_present`. It is disabled by default: in consent mode, users who deny consent have no id."""
    return standard.never(
        "user_ids_present",
        lambda event: event.user_pseudo_id.is_(None),
        "Every event has a user_pseudo_id.",
        show=("date", "event_id", "user_pseudo_id"),
        enabled=False,
    )


def _create_transaction_id_assertion() -> Assertion:
    return standard.never(
        "transaction_ids_present",
        lambda event: (event.event_name == "purchase") & event.transaction_id.is_(None),
        "Every purchase has a transaction id.",
        show=("date", "event_id", "event_name", "transaction_id"),
    )
