"""Translates calls of `sa.func`. A function that is not listed here is rendered unchanged."""

import functools
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from ga4sdk.sql import functions
from ga4sdk.sql.constructs import DialectExpression, EngineName
from ga4sdk.sql.translation import operators, patterns, scalars
from ga4sdk.sql.translation.base import (
    Correction,
    Translation,
    get_literal,
    get_operand_type,
    is_verbatim,
    raise_unsupported,
)
from ga4sdk.sql.types import BOOLEAN, INTEGER, TEXT, Expression

_WHITESPACE = (0x9, 0xA, 0xB, 0xC, 0xD, 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B))
_WHITESPACE += (0x2028, 0x2029, 0x202F, 0x205F, 0x3000)
"""Unicode's White_Space property, which BigQuery's TRIM removes."""
_WHITESPACE_SQL = f"concat({', '.join(f'chr({code_point})' for code_point in _WHITESPACE)})"

# By name and argument count: BigQuery's functions that have another meaning on DuckDB.
_DUCKDB_CORRECTIONS = {
    **{(name, 1): f"{name}({{0}}, {_WHITESPACE_SQL})" for name in ("trim", "ltrim", "rtrim")},
    ("log", 1): "ln({0})",
    ("log", 2): "log({1}, {0})",
}
# By name and argument count: functions that an engine has under another name.
_ALIASES: dict[EngineName, dict[tuple[str, int], str]] = {
    "duckdb": {
        ("logical_and", 1): "bool_and({0})",
        ("logical_or", 1): "bool_or({0})",
        ("regexp_contains", 2): "regexp_matches({all})",
        ("lpad", 2): "lpad({all}, ' ')",
        ("rpad", 2): "rpad({all}, ' ')",
        ("rand", 0): "random()",
    },
    "bigquery": {
        ("bool_and", 1): "LOGICAL_AND({0})",
        ("bool_or", 1): "LOGICAL_OR({0})",
        ("count_if", 1): "COUNTIF({0})",
        ("regexp_matches", 2): "REGEXP_CONTAINS({all})",
        ("contains", 2): functions.contains.bigquery,
        ("random", 0): "RAND()",
    },
}
_DUCKDB_ONLY_FUNCTIONS = {
    "split_part": "functions.extract(text, pattern)",
    "date_part": "sa.extract(part, value)",
    "strftime": "sa.extract(part, value)",
    "epoch": "functions.micros(timestamp)",
    "concat_ws": "func.concat",
    **dict.fromkeys(["arg_min", "arg_max"], "functions.first, functions.last"),
    **dict.fromkeys(["median", "mode"], ""),
}
"""Common functions that BigQuery lacks, each with its portable alternative."""


def translate_function(function: sa.Function[Any], engine: EngineName) -> Expression | None:
    name, arguments = function.name.lower(), list(function.clauses)
    if function.packagenames or is_verbatim(*arguments):
        return None
    name_and_arity = name, len(arguments)
    if engine == "duckdb" and name_and_arity in _DUCKDB_CORRECTIONS:
        return Correction(_DUCKDB_CORRECTIONS[name_and_arity], function.type, *arguments)
    if name_and_arity in _ALIASES[engine]:
        return Translation(_ALIASES[engine][name_and_arity], function.type, *arguments)
    if engine == "bigquery" and name in _DUCKDB_ONLY_FUNCTIONS:
        raise_unsupported(f"func.{name}", engine, _DUCKDB_ONLY_FUNCTIONS[name])
    if name in _BINARY_TRANSLATORS and len(arguments) == 2:
        return _BINARY_TRANSLATORS[name](arguments, engine)
    return _TRANSLATORS[name](arguments, engine) if name in _TRANSLATORS and arguments else None


def _translate_extremum(name: str, arguments: list[Any], engine: EngineName) -> Expression | None:
    """Return NULL if any argument is NULL. DuckDB's GREATEST and LEAST skip NULLs."""
    null_tests = [f"{{{index}}} IS NULL" for index, argument in enumerate(arguments) if _is_nullable(argument)]
    if engine != "duckdb" or not null_tests:
        return None
    template = f"CASE WHEN {' OR '.join(null_tests)} THEN NULL ELSE {name}({{all}}) END"
    return Correction(template, arguments[0].type, *arguments)


def _is_nullable(expression: Any) -> bool:
    if isinstance(expression, DialectExpression) and expression.kind == "coalesce":
        return all(map(_is_nullable, expression.arguments))
    if isinstance(expression, sa.Function) and expression.name.lower() in ("coalesce", "ifnull"):
        return all(map(_is_nullable, expression.clauses))
    return get_literal(expression) is None


def _translate_substring(arguments: list[Any], engine: EngineName) -> Expression | None:
    """Start at the first character if the position is 0 or before the text. DuckDB counts the gap in the length."""
    if engine != "duckdb" or len(arguments) != 3:
        return None
    position = get_literal(arguments[1])
    if isinstance(position, int) and position > 0:
        return None
    return Correction("substr({0}, IF({1} = 0 OR {1} < -length({0}), 1, {1}), {2})", TEXT, *arguments)


def _translate_numeric_aggregate(name: str, arguments: list[Any], engine: EngineName) -> Expression | None:
    """Count TRUE as 1. BigQuery cannot add booleans."""
    if list(map(get_operand_type, arguments)) != [BOOLEAN]:
        return None
    return sa.Function(name, sa.cast(arguments[0], INTEGER))


def _translate_count_if(arguments: list[Any], engine: EngineName) -> Expression | None:
    """Return 0 for no rows. DuckDB's own function returns NULL."""
    return Correction("count(CASE WHEN {0} THEN 1 END)", INTEGER, *arguments) if engine == "duckdb" else None


def _translate_to_hex(arguments: list[Any], engine: EngineName) -> Expression | None:
    """Translate the hexadecimal form of a hash, which DuckDB's hash functions already return."""
    operand = arguments[0]
    is_hash = isinstance(operand, sa.Function) and operand.name.lower() in ("md5", "sha1", "sha256")
    return Correction("{0}", TEXT, operand) if engine == "duckdb" and is_hash else None


type _Translator = Callable[[list[Any], EngineName], Expression | None]
_TRANSLATORS: dict[str, _Translator] = {
    **{name: functools.partial(_translate_extremum, name) for name in ("greatest", "least")},
    **{name: functools.partial(_translate_numeric_aggregate, name) for name in ("sum", "avg")},
    **dict.fromkeys(["substr", "substring"], _translate_substring),
    **dict.fromkeys(["countif", "count_if"], _translate_count_if),
    "concat": operators.translate_concatenation,
    "date_trunc": scalars.translate_date_trunc,
    "regexp_extract": patterns.translate_regexp_extract,
    "regexp_replace": patterns.translate_regexp_replace,
    "to_hex": _translate_to_hex,
}
_BINARY_TRANSLATORS: dict[str, _Translator] = {
    "aggregate_strings": lambda arguments, engine: sa.Function("string_agg", *arguments),
    "div": operators.translate_quotient,
    "mod": operators.translate_remainder,
    "safe_divide": lambda arguments, engine: operators.divide(*arguments) if engine == "duckdb" else None,
}
