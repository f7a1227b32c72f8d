"""Translates casts, date parts and date arithmetic, so that they round, format and number as BigQuery documents."""

from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from ga4sdk.sql.constructs import EngineName
from ga4sdk.sql.functions import add_days, days_between
from ga4sdk.sql.translation.base import (
    Correction,
    Translation,
    get_literal,
    get_operand_type,
    is_verbatim,
    raise_unsupported,
)
from ga4sdk.sql.types import DATE, DATETIME, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMP, Expression, to_portable_type

_MAX_SCALE = 9
_DATETIME_TEXT = r"regexp_replace(strftime({0}, '%Y-%m-%d %H:%M:%S.%f'), '(\.000)?000$', '')"
# By source and target type. DuckDB's own cast rounds a float's half to even, and prints 1.0 as '1.0'.
_DUCKDB_CASTS = {
    (FLOAT, INTEGER): "CAST(round({0}) AS BIGINT)",
    (None, INTEGER): "CASE WHEN typeof({0}) IN ('DOUBLE', 'FLOAT') THEN CAST(round(TRY_CAST({0} AS DOUBLE)) AS BIGINT)"
    " ELSE CAST({0} AS BIGINT) END",
    (FLOAT, TEXT): "invoke(lambda _number: printf(IF(CAST(printf('%.15g', _number) AS DOUBLE) = _number,"
    " '%.15g', '%.17g'), _number), CAST({0} AS DOUBLE))",
    (DECIMAL, TEXT): r"regexp_replace(CAST(CAST({0} AS DECIMAL(38,9)) AS VARCHAR), '\.?0+$', '')",
    (DATETIME, TEXT): _DATETIME_TEXT,
    (TIMESTAMP, TEXT): f"({_DATETIME_TEXT} || '+00')",
}


def translate_cast(cast: sa.Cast[Any], engine: EngineName) -> Expression | None:
    operand, target_type = cast.clause, to_portable_type(cast.type)
    if isinstance(operand, sa.Null) or is_verbatim(operand):
        return None
    if target_type is DECIMAL and (scale := _get_scale(cast.type)) < _MAX_SCALE:
        template = {
            "duckdb": "CAST(round(CAST({0} AS DECIMAL(38,9)), {1}) AS DECIMAL(38,9))",
            "bigquery": "ROUND(CAST({0} AS NUMERIC), {1})",
        }[engine]
        return Correction(template, DECIMAL, operand, scale)
    if engine != "duckdb" or target_type not in (INTEGER, TEXT):
        return None
    source_type = get_operand_type(operand)
    if isinstance(operand, sa.BindParameter):  # SQLAlchemy gives a literal the target type.
        source_type = FLOAT if isinstance(operand.effective_value, float | Decimal) else target_type
    duckdb_template = _DUCKDB_CASTS.get((source_type, target_type))
    return Correction(duckdb_template, target_type, operand) if duckdb_template else None


def _get_scale(type_: Any) -> int:
    """Return the number of decimal places. `Numeric(10)` has none, as in SQL."""
    if type_.scale is not None:
        return int(type_.scale)
    return _MAX_SCALE if type_.precision is None else 0


_COMMON_PARTS = ("year", "isoyear", "quarter", "month", "day", "dayofyear", "hour", "minute", "second")
# BigQuery's parts that DuckDB lacks or numbers differently.
_DUCKDB_PARTS: dict[str, tuple[type[Translation], str]] = {
    "dayofweek": (Correction, "(dayofweek({0}) + 1)"),
    "week": (Correction, "CAST(strftime({0}, '%U') AS BIGINT)"),
    "millisecond": (Correction, "(millisecond({0}) % 1000)"),
    "microsecond": (Correction, "(microsecond({0}) % 1000000)"),
    "isoweek": (Translation, "week({0})"),
    "date": (Translation, "CAST({0} AS DATE)"),
}
# DuckDB's parts that BigQuery lacks.
_BIGQUERY_PARTS = {
    "dow": "(EXTRACT(DAYOFWEEK FROM {0}) - 1)",
    "isodow": "(MOD(EXTRACT(DAYOFWEEK FROM {0}) + 5, 7) + 1)",
    "doy": "EXTRACT(DAYOFYEAR FROM {0})",
}
_TRUNCATION_UNITS = {
    **{unit: unit.upper() for unit in ("year", "quarter", "month", "day", "hour", "minute", "second")},
    "week": "ISOWEEK",
}


def translate_extract(extract: sa.Extract, engine: EngineName) -> Expression | None:
    part = extract.field.lower()
    if part in _COMMON_PARTS or is_verbatim(extract.expr):
        return None
    if engine == "duckdb":
        if part not in _DUCKDB_PARTS:
            return None
        node_class, template = _DUCKDB_PARTS[part]
        return node_class(template, extract.type, extract.expr)
    if part in _BIGQUERY_PARTS:
        return Translation(_BIGQUERY_PARTS[part], INTEGER, extract.expr)
    if part not in _DUCKDB_PARTS and part != "time" and not part.startswith("week("):
        parts = ", ".join([*_COMMON_PARTS, *_DUCKDB_PARTS])
        raise_unsupported(f"extract({part!r})", engine, f"functions.micros, functions.seconds_between, one of {parts}")
    return None


def translate_date_trunc(arguments: list[Any], engine: EngineName) -> Expression | None:
    """Translate `date_trunc('month', value)`. The result has the type of `value`, and a week starts on Monday."""
    unit = get_literal(arguments[0])
    if not isinstance(unit, str) or len(arguments) != 2:
        return None
    operand = arguments[1]
    if engine == "duckdb":
        is_date = get_operand_type(operand) is DATE
        return Translation("CAST(date_trunc({all}) AS DATE)", DATE, *arguments) if is_date else None
    if unit.lower() not in _TRUNCATION_UNITS:
        raise_unsupported(f"date_trunc({unit!r}, ...)", engine, f"one of {', '.join(_TRUNCATION_UNITS)}")
    return Translation(f"DATE_TRUNC({{0}}, {_TRUNCATION_UNITS[unit.lower()]})", operand.type, operand)


def translate_date_arithmetic(operator: Any, left: Expression, right: Expression) -> Expression | None:
    """Translate a date plus or minus a number of days, and the difference of two dates."""
    operand_types = get_operand_type(left), get_operand_type(right)
    if operand_types == (DATE, DATE) and operator is operators.sub:
        return days_between(right, left)
    if operand_types == (DATE, INTEGER):
        return add_days(left, -right if operator is operators.sub else right)
    return add_days(right, left) if operand_types == (INTEGER, DATE) and operator is operators.add else None
