"""Scalar functions that have the same value on both engines. `ga4sdk.functions` exports the public ones."""

from typing import Any

import sqlalchemy as sa

from ga4sdk.errors import DefinitionError, UnknownNameError, suggest_name
from ga4sdk.sql.constructs import DialectExpression, FunctionTemplate, RawSql, TemplateExpression, to_expression
from ga4sdk.sql.identifiers import quote_bigquery_identifier, quote_duckdb_identifier
from ga4sdk.sql.inference import find_common_type, infer_type, parse_declared_type, require_type
from ga4sdk.sql.types import (
    BOOLEAN,
    DATE,
    DATETIME,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    Expression,
    SqlType,
    Struct,
    render_bigquery_type,
    render_duckdb_type,
)

# Strings

trim = FunctionTemplate("trim", TEXT, "trim({0})", "TRIM({0}, ' ')")
"""Remove leading and trailing spaces, but no other whitespace."""
contains = FunctionTemplate("contains", BOOLEAN, "contains({0}, {1})", "(STRPOS({0}, {1}) > 0)")
"""`contains(text, substring)`: test for a literal substring."""
# DuckDB's NULLIF evaluates its argument twice, or else before the COALESCE or CASE that encloses it.
null_if_empty = FunctionTemplate(
    "blank_as_null", TEXT, "invoke(lambda _text: NULLIF(_text, ''), {0})", "NULLIF({0}, '')"
)
penultimate_part = FunctionTemplate(
    "last_but_one",
    TEXT,
    "NULLIF(split_part({0}, {1}, -2), '')",
    "NULLIF(ARRAY_REVERSE(SPLIT({0}, {1}))[SAFE_OFFSET(1)], '')",
)
"""`penultimate_part(text, separator)`: split `text` and return the second-to-last part, or NULL if it is empty."""
percent_decode = FunctionTemplate(
    "percent_decode",
    TEXT,
    "try(url_decode(replace({0}, '+', ' ')))",
    "(SELECT SAFE_CAST(STRING_AGG(IF(REGEXP_CONTAINS(token, '^%..'), FROM_HEX(SUBSTR(token, 2)),"
    " CAST(REPLACE(token, '+', ' ') AS BYTES)), b'' ORDER BY _offset) AS STRING)"
    " FROM UNNEST(REGEXP_EXTRACT_ALL({0}, '%[0-9A-Fa-f]{{2}}|[^%]+|%')) AS token WITH OFFSET AS _offset)",
)
"""Decode percent escapes and `+`. Return NULL if the decoded bytes are not UTF-8."""

_lower = FunctionTemplate("lower", TEXT, "lower({0})", "LOWER({0})")
_matches = FunctionTemplate("matches", BOOLEAN, "regexp_matches({0}, {1})", "REGEXP_CONTAINS({0}, {1})")
_extract = FunctionTemplate(
    "extract",
    TEXT,
    null_if_empty.duckdb.format("regexp_extract({0}, {1}, 1)"),
    null_if_empty.bigquery.format("REGEXP_EXTRACT({0}, {1})"),
)
_replace_all = FunctionTemplate(
    "replace_all", TEXT, "regexp_replace({0}, {1}, {2}, 'g')", "REGEXP_REPLACE({0}, {1}, {2})"
)


def lower(text: Any) -> Expression:
    """Convert `text` to lower case.

    Args:
        text: A string expression or literal.

    Returns:
        A string expression.
    """
    return _lower(text)


def matches(text: Any, pattern: Any) -> Expression:
    """Test whether `text` contains a match of `pattern`.

    Args:
        text: A string expression or literal.
        pattern: An RE2 regular expression. Use `^` and `$` to match all of `text`.

    Returns:
        A boolean expression, which is NULL if `text` is NULL.
    """
    return _matches(text, pattern)


def extract(text: Any, pattern: Any) -> Expression:
    """Extract the capturing group of the first match of `pattern` in `text`.

    Args:
        text: A string expression or literal.
        pattern: An RE2 regular expression with exactly one capturing group.

    Returns:
        A string expression, which is NULL if there is no match or the group is empty.

    Examples:
        >>> import duckdb
        >>> from ga4sdk.functions import extract, select
        >>> def query(context):
        ...     return select({"section": extract("/blog/first-post", "^/([^/]+)")})
        >>> duckdb.sql(ga4.Model(name="example", query=query, incremental=ga4.Full()).sql("duckdb")).fetchall()
        [('blog',)]
    """
    return _extract(text, pattern)


def replace_all(text: Any, pattern: Any, replacement: Any) -> Expression:
    r"""Replace every match of `pattern` in `text`.

    Args:
        text: A string expression or literal.
        pattern: An RE2 regular expression.
        replacement: The replacement string, in which `\1` to `\9` refer to the capturing groups.

    Returns:
        A string expression.
    """
    return _replace_all(text, pattern, replacement)


# Dates and timestamps

MAX_TIMESTAMP_MICROS = 253_402_214_400_000_000
"""The start of 9999-12-31, the last date of BigQuery's TIMESTAMP type."""
timestamp_from_micros = FunctionTemplate(
    "from_micros",
    TIMESTAMP,
    f"IF({{0}} BETWEEN 0 AND {MAX_TIMESTAMP_MICROS}, make_timestamptz({{0}}), NULL)",
    f"IF({{0}} BETWEEN 0 AND {MAX_TIMESTAMP_MICROS}, TIMESTAMP_MICROS({{0}}), NULL)",
)
"""Convert microseconds since the Unix epoch to a timestamp. Return NULL outside 0 to `MAX_TIMESTAMP_MICROS`."""
local_datetime = FunctionTemplate("local_time", DATETIME, "timezone({1}, {0})", "DATETIME({0}, {1})")
"""`local_datetime(timestamp, timezone)`: convert a timestamp to the civil time in `timezone`."""

_micros = FunctionTemplate("micros", INTEGER, "epoch_us({0})", "UNIX_MICROS({0})")
_today = FunctionTemplate("today", DATE, "CAST(timezone({0}, now()) AS DATE)", "CURRENT_DATE({0})")
_add_days = FunctionTemplate("add_days", DATE, "({0} + CAST({1} AS INTEGER))", "DATE_ADD({0}, INTERVAL {1} DAY)")
_days_between = FunctionTemplate("days_between", INTEGER, "({1} - {0})", "DATE_DIFF({1}, {0}, DAY)")


def micros(timestamp: Any) -> Expression:
    """Convert `timestamp` to microseconds since the Unix epoch.

    Args:
        timestamp: A timestamp expression or literal.

    Returns:
        An integer expression.
    """
    return _micros(timestamp)


def today(timezone: Any) -> Expression:
    """Get the current date. Use it only in views and assertions: a stored table must not depend on the clock.

    Args:
        timezone: An IANA time zone name, such as `"Europe/Paris"`.

    Returns:
        A date expression.
    """
    return _today(timezone)


def add_days(date: Any, days: Any) -> Expression:
    """Add a number of days to `date`.

    Args:
        date: A date expression or literal.
        days: An integer expression or literal, which may be negative.

    Returns:
        A date expression.
    """
    return _add_days(date, days)


def days_between(start: Any, end: Any) -> Expression:
    """Count the days from `start` to `end`.

    Args:
        start: A date expression or literal.
        end: A date expression or literal.

    Returns:
        An integer expression, which is negative if `end` is before `start`.
    """
    return _days_between(start, end)


def seconds_between(start: Any, end: Any) -> Expression:
    """Compute the seconds from `start` to `end`.

    Args:
        start: A timestamp expression or literal.
        end: A timestamp expression or literal.

    Returns:
        A float expression with microsecond precision, which is negative if `end` is before `start`.
    """
    return sa.type_coerce((micros(end) - micros(start)) / 1_000_000, FLOAT)


# Conditionals, NULLs and casts

null_if_not_finite = FunctionTemplate(
    "finite", FLOAT, "IF(isfinite({0}), {0}, NULL)", "IF(IS_NAN({0}) OR IS_INF({0}), NULL, {0})"
)
"""Replace NaN and the infinities, which the engines sort differently, with NULL."""

_is_true = FunctionTemplate("is_true", BOOLEAN, "({0} IS TRUE)", "({0} IS TRUE)")


def try_cast(value: Any, type_: SqlType) -> Expression:
    """Cast `value` to `type_`, with NULL for a value that cannot be converted."""
    duckdb_type, bigquery_type = render_duckdb_type(type_), render_bigquery_type(type_)
    return TemplateExpression(
        f"try_cast:{bigquery_type}",
        type_,
        value,
        duckdb=f"TRY_CAST({{0}} AS {duckdb_type})",
        bigquery=f"SAFE_CAST({{0}} AS {bigquery_type})",
    )


def typed_null(type_: SqlType) -> Expression:
    return sa.cast(sa.null(), type_)


def when(condition: Any, then: Any, otherwise: Any = None) -> Expression:
    """Choose between two values, as `CASE WHEN condition THEN then ELSE otherwise END` does.

    Args:
        condition: A boolean expression.
        then: The expression or literal to return where `condition` is true.
        otherwise: The expression or literal to return where `condition` is false or NULL. Defaults to NULL.

    Returns:
        A CASE expression.

    Examples:
        >>> from ga4sdk.functions import matches, when
        >>> views = ga4.Event(ga4.FileExport("exports"), "page_view")
        >>> views = views.add_columns(area=lambda event: when(matches(event.page_path, "^/blog"), "blog", "shop"))
    """
    else_ = None if otherwise is None else to_expression(otherwise)
    return sa.case((to_expression(condition), to_expression(then)), else_=else_)


def coalesce(*choices: Any) -> Expression:
    """Return the first of `choices` that is not NULL.

    Args:
        *choices: One or more expressions or literals.

    Returns:
        An expression with the type of the first choice. An integer type is widened if a later choice is a float or
        a decimal.
    """
    if len(choices) == 1:
        return to_expression(choices[0])
    type_ = infer_type(to_expression(choices[0]))
    if type_ in (None, INTEGER):
        type_ = find_common_type(infer_type(to_expression(choice)) for choice in choices)
    return FunctionTemplate("coalesce", type_, "COALESCE({all})", "COALESCE({all})")(*choices)


def is_true(condition: Any) -> Expression:
    """Test whether `condition` is true, treating NULL as false.

    Args:
        condition: A boolean expression.

    Returns:
        A boolean expression that is never NULL, so `~is_true(condition)` also matches NULL.
    """
    return _is_true(condition)


# Structs


class _StructConstructor(DialectExpression):
    inherit_cache = False

    def __init__(self, fields: dict[str, Any]) -> None:
        self.field_names = list(fields)
        type_ = Struct({name: require_type(to_expression(value), name) for name, value in fields.items()})
        super().__init__(f"struct{self.field_names}", type_, *fields.values())

    def render_duckdb(self, *arguments: str) -> str:
        fields = zip(self.field_names, arguments, strict=True)
        return f"struct_pack({', '.join(f'{quote_duckdb_identifier(name)} := {sql}' for name, sql in fields)})"

    def render_bigquery(self, *arguments: str) -> str:
        fields = zip(self.field_names, arguments, strict=True)
        return f"STRUCT({', '.join(f'{sql} AS {quote_bigquery_identifier(name)}' for name, sql in fields)})"


def struct(**fields: Any) -> Expression:
    """Create a struct.

    Args:
        **fields: An expression or literal for each field, by name.

    Returns:
        A struct expression, whose fields `field` reads.

    Raises:
        DefinitionError: If the type of a field cannot be inferred.
    """
    return _StructConstructor(fields)


def field(record: Expression, name: str) -> Expression:
    """Read one field of a struct.

    Args:
        record: A struct expression.
        name: The field's name.

    Returns:
        An expression with the field's type.

    Raises:
        DefinitionError: If `record` is not a struct, or has no field `name`.
    """
    field_types = get_struct_fields(record)
    if name not in field_types:
        raise UnknownNameError(f"The struct has no field {name!r}. {suggest_name(name, field_types)}")
    return TemplateExpression(
        f"field:{name}",
        field_types[name],
        record,
        duckdb=f"({{0}}).{quote_duckdb_identifier(name)}",
        bigquery=f"{{0}}.{quote_bigquery_identifier(name)}",
    )


def get_struct_fields(record: Expression) -> dict[str, SqlType]:
    """Return the field types of `record` by name, or raise DefinitionError if it is not a struct."""
    if not isinstance(record.type, Struct):
        raise DefinitionError(f"Expected a struct, got an expression of type {record.type!r}, which has no fields.")
    return record.type.fields


# Untranslated SQL


def raw_sql(*arguments: Any, duckdb: str | None = None, bigquery: str | None = None, type: Any = str) -> RawSql:
    """Create an expression from SQL text, which is not translated between the engines.

    Args:
        *arguments: Expressions or literals, which the SQL refers to as `{0}`, `{1}` and so on.
        duckdb: The SQL for DuckDB.
        bigquery: The SQL for BigQuery.
        type: The result type, such as `str`, `int`, `float` or `bool`.

    Returns:
        An expression. Compiling it for an engine that it has no SQL for raises `DefinitionError`.

    Raises:
        DefinitionError: If `type` is not a supported type.

    Examples:
        >>> import duckdb
        >>> from ga4sdk.functions import select
        >>> def query(context):
        ...     return select({"bits": ga4.raw_sql(7, duckdb="bit_count({0})", bigquery="BIT_COUNT({0})", type=int)})
        >>> duckdb.sql(ga4.Model(name="example", query=query, incremental=ga4.Full()).sql("duckdb")).fetchall()
        [(3,)]
    """
    return RawSql({"duckdb": duckdb, "bigquery": bigquery}, parse_declared_type(type), *arguments)
