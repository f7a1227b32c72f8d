"""A reference implementation of the tables in plain Python. It shares no code with the models under test."""

from tests.support.oracle.events import deduplicate_events
from tests.support.oracle.purchases import compute_transactions, find_unmatched_refunds
from tests.support.oracle.sessions import compute_sessions

__all__ = ["compute_sessions", "compute_transactions", "deduplicate_events", "find_unmatched_refunds"]
