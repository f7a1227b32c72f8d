"""The serialization of values as strings, and the hashes and ids computed from it.

Stored ids depend on every character of the serialization, so it must never change.
"""

from typing import Any

import sqlalchemy as sa

from ga4sdk.sql import lists
from ga4sdk.sql.constructs import DialectExpression, FunctionTemplate, NamedExpression, to_expression
from ga4sdk.sql.functions import field, micros, when
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.types import DATE, DATETIME, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMP, Array, Expression, Struct

format_float = FunctionTemplate(
    "float_text", TEXT, "printf('%.15g', {0})", "IF({0} IS NULL, NULL, FORMAT('%.15g', {0}))"
)
"""Format a float with up to 15 significant digits: `9.5`, `10`, `0.1`."""
format_exact_float = FunctionTemplate(
    "exact_float", TEXT, "printf('%.17g', {0})", "IF({0} IS NULL, NULL, FORMAT('%.17g', {0}))"
)
"""Format a float with up to 17 significant digits, which distinguishes any two floats."""
hash_text = FunctionTemplate(
    "md5_64",
    INTEGER,
    "CAST(CAST(md5_number({0}) >> 64 AS HUGEINT) - 9223372036854775808 AS BIGINT)",
    "((CAST(CONCAT('0x', SUBSTR(TO_HEX(REVERSE(MD5({0}))), 1, 8)) AS INT64) - 0x80000000) * 0x100000000"
    " + CAST(CONCAT('0x', SUBSTR(TO_HEX(REVERSE(MD5({0}))), 9, 8)) AS INT64))",
)
"""Return the MD5's last eight bytes as a little-endian integer, minus 2**63. DuckDB has a fast path for this."""
engine_hash = FunctionTemplate(
    "quick_hash", INTEGER, "CAST(hash({all}) >> 1 AS BIGINT)", "FARM_FINGERPRINT(TO_JSON_STRING((0, {all})))"
)
"""Return a fast, non-NULL hash that differs between the engines. Use it to match rows within a run, never for ids."""

_datetime_as_utc = FunctionTemplate("as_utc", TIMESTAMP, "{0}", "TIMESTAMP({0})")
_length = FunctionTemplate("length", INTEGER, "length({0})", "LENGTH({0})")
_farm_fingerprint = FunctionTemplate("farm_fingerprint", INTEGER, "farm_fingerprint({0})", "FARM_FINGERPRINT({0})")


class _Concat(DialectExpression):
    inherit_cache = False

    def render_duckdb(self, *arguments: str) -> str:
        return f"concat({', '.join(arguments)})"

    def render_bigquery(self, *arguments: str) -> str:
        strings = (sql if sql.startswith("'") else f"IFNULL(CAST({sql} AS STRING), '')" for sql in arguments)
        return f"CONCAT({', '.join(strings)})"


def concat_ignoring_nulls(*values: Any) -> Expression:
    """Concatenate strings, integers and dates, treating NULL as the empty string."""
    return _Concat("run_together", TEXT, *values)


def _tokenize_value(value: Expression) -> list[Any]:
    """Return the tokens of `value`'s serialization, each of which both engines format identically.

    A string is prefixed with its length, so a comma inside it is not a delimiter.
    """
    type_ = infer_type(value)
    if type_ in (FLOAT, DECIMAL):
        return [format_exact_float(sa.cast(value, FLOAT))]
    if type_ in (TIMESTAMP, DATETIME):
        return [micros(_datetime_as_utc(value) if type_ is DATETIME else value)]
    if type_ in (INTEGER, DATE):
        return [value]
    if isinstance(type_, Struct):
        fields = serialize_values(*(field(value, name) for name in type_.fields))
        return [when(value.is_not(None), concat_ignoring_nulls("(", fields, ")"))]
    if isinstance(type_, Array):
        return ["[", lists.concat_elements(lists.transform(value, serialize_values)), "]"]
    text = value if type_ is TEXT else sa.cast(value, TEXT)
    return [_length(text), ":", text]


def serialize_values(*values: Any) -> Expression:
    """Serialize `values`, of any types, as one string. Different values never have the same serialization."""
    tokens = []
    for value in values:
        tokens += [*_tokenize_value(to_expression(value)), ","]
    return concat_ignoring_nulls(*tokens)


def sum_row_hashes(*columns: Expression) -> Expression:
    """Build an order-independent checksum of a group's rows.

    Each row is hashed twice, so that similar changes in two rows do not cancel out.
    """
    return sa.func.sum(sa.cast(engine_hash(engine_hash(*columns)), DECIMAL))


def to_sort_key(column: Expression) -> Expression:
    """Return `column`, or its serialization if it is a struct or an array, which BigQuery cannot sort."""
    return serialize_values(column) if isinstance(column.type, Struct | Array) else column


def hash_id(first: Any, *others: Any) -> Expression:
    """Compute a 64-bit id from values. The id is the same on both engines and in every release.

    Args:
        first: An expression or literal of any type. NULL is hashed as a distinct value.
        *others: More such values. Their order matters.

    Returns:
        An integer expression that is never NULL.

    Examples:
        >>> import duckdb
        >>> from ga4sdk.functions import select
        >>> def query(context):
        ...     return select({"id": ga4.hash_id("u1", 17)})
        >>> duckdb.sql(ga4.Model(name="example", query=query, incremental=ga4.Full()).sql("duckdb")).fetchall()
        [(3055529979318559021,)]
    """
    values = (first, *others)
    return NamedExpression("hash_id", hash_text(serialize_values(*values)), *values, inline=True)


def farm_fingerprint(text: Any) -> Expression:
    """Compute BigQuery's FARM_FINGERPRINT on either engine, to reproduce ids that another tool stored.

    On DuckDB it requires the extra `farmhash`.

    Args:
        text: A string expression or literal.

    Returns:
        An integer expression, which is NULL if `text` is NULL.
    """
    return _farm_fingerprint(text)
