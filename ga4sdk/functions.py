"""SQL functions for hooks and models that have the same value on BigQuery and DuckDB.

Each takes SQLAlchemy expressions or Python literals. A Python string is always a literal, never SQL text.
"""

from ga4sdk.export import urls
from ga4sdk.sql.aggregates import any_true, as_decimal, count_where, first, last, last_before, sum_amounts, sum_integers
from ga4sdk.sql.amounts import one_currency, split, sum_in_one_currency
from ga4sdk.sql.arrays import append_elements, generate_range
from ga4sdk.sql.functions import (
    add_days,
    coalesce,
    days_between,
    extract,
    field,
    is_true,
    lower,
    matches,
    micros,
    replace_all,
    seconds_between,
    struct,
    today,
    when,
)
from ga4sdk.sql.relations import Columns, Query, Rows, explode, extend, first_of_each, select
from ga4sdk.sql.types import Expression

__all__ = [
    "Columns",
    "Expression",
    "Query",
    "Rows",
    "add_days",
    "any_true",
    "append_elements",
    "as_decimal",
    "coalesce",
    "count_where",
    "days_between",
    "explode",
    "extend",
    "extract",
    "field",
    "first",
    "first_of_each",
    "generate_range",
    "is_true",
    "last",
    "last_before",
    "lower",
    "matches",
    "micros",
    "one_currency",
    "replace_all",
    "seconds_between",
    "select",
    "split",
    "struct",
    "sum_amounts",
    "sum_in_one_currency",
    "sum_integers",
    "today",
    "url_host",
    "url_path",
    "when",
]


def url_host(url: Expression) -> Expression:
    """Extract the host of `url`.

    Args:
        url: A string expression.

    Returns:
        The host in lower case, without user information or port. It is NULL if `url` has no scheme or is malformed.
    """
    return urls.extract_host(url)


def url_path(url: Expression) -> Expression:
    """Extract the path of `url`.

    Args:
        url: A string expression with an absolute or a relative URL.

    Returns:
        The path, without query string or fragment. It is `/` if `url` has only a host.
    """
    return urls.extract_path(url)
