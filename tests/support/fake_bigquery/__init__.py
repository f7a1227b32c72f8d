"""A fake BigQuery server on the loopback interface, for Google's own client. ZetaSQL analyzes and runs its SQL."""

from tests.support.fake_bigquery.billing import MIB, Bill
from tests.support.fake_bigquery.fake import FakeBigQuery
from tests.support.fake_bigquery.validation import Limits

__all__ = ["MIB", "Bill", "FakeBigQuery", "Limits"]
