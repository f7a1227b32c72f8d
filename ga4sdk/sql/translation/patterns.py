"""Translates LIKE patterns, substring tests and regular expressions."""

import re
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from ga4sdk.errors import DefinitionError
from ga4sdk.sql import functions
from ga4sdk.sql.constructs import EngineName, FunctionTemplate
from ga4sdk.sql.translation.base import Correction, Translation, get_literal, mark_corrected, raise_unsupported
from ga4sdk.sql.types import BOOLEAN, TEXT, Expression

_like = FunctionTemplate("like", BOOLEAN, "({0} LIKE {1} ESCAPE '\\')", "({0} LIKE {1})")
_starts_with = FunctionTemplate("starts_with", BOOLEAN, "starts_with({0}, {1})", "STARTS_WITH({0}, {1})")
_ends_with = FunctionTemplate("ends_with", BOOLEAN, "ends_with({0}, {1})", "ENDS_WITH({0}, {1})")
# Each operator's function, and its LIKE pattern for when the caller passes `escape`.
_TEXT_TESTS: dict[Any, tuple[FunctionTemplate, str]] = {
    operators.like_op: (_like, "{}"),
    operators.contains_op: (functions.contains, "%{}%"),
    operators.startswith_op: (_starts_with, "{}%"),
    operators.endswith_op: (_ends_with, "%{}"),
}
_CASE_SENSITIVE_FORMS: dict[Any, Any] = {
    operators.ilike_op: operators.like_op,
    operators.icontains_op: operators.contains_op,
    operators.istartswith_op: operators.startswith_op,
    operators.iendswith_op: operators.endswith_op,
}
_POSITIVE_FORMS: dict[Any, Any] = {
    operators.not_like_op: operators.like_op,
    operators.not_ilike_op: operators.ilike_op,
    operators.not_contains_op: operators.contains_op,
    operators.not_icontains_op: operators.icontains_op,
    operators.not_startswith_op: operators.startswith_op,
    operators.not_istartswith_op: operators.istartswith_op,
    operators.not_endswith_op: operators.endswith_op,
    operators.not_iendswith_op: operators.iendswith_op,
    operators.not_regexp_match_op: operators.regexp_match_op,
}
PATTERN_OPERATORS = {
    *_POSITIVE_FORMS,
    *_POSITIVE_FORMS.values(),
    operators.regexp_replace_op,
}
_RE2_FLAGS = "imsU"
_DEFAULT_FLAGS = "cg"
"""Case-sensitive matching and replacing every match, which need no flag."""
_REGEXP_TOKEN = re.compile(r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(\((?!\?)|\(\?P?<)", re.DOTALL)
"""Group 1 is the start of a capturing group. The other alternatives skip text in which `(` is literal."""


def translate_pattern_operator(binary: sa.BinaryExpression[Any], engine: EngineName) -> Expression | None:
    operator = _POSITIVE_FORMS.get(binary.operator, binary.operator)
    if operator in (operators.regexp_match_op, operators.regexp_replace_op):
        result: Expression | None = _translate_regexp(binary, operator)
    else:
        result = _translate_text_test(binary, operator, engine)
    if result is None or operator is binary.operator:
        return result
    node_class = Correction if isinstance(result, Correction) else Translation
    return node_class("(NOT {0})", BOOLEAN, result)


def _translate_text_test(binary: sa.BinaryExpression[Any], operator: Any, engine: EngineName) -> Expression | None:
    function, like_template = _TEXT_TESTS[_CASE_SENSITIVE_FORMS.get(operator, operator)]
    operand: Any = binary.right
    literal, escape = get_literal(operand), binary.modifiers.get("escape")
    if escape and not isinstance(literal, str):
        if engine == "duckdb":
            return None
        raise_unsupported("escape= with a pattern that is not a literal", engine, "a backslash in the pattern")
    if escape:
        function, operand = _like, like_template.format(_convert_escapes(literal, escape))
    if operator not in _CASE_SENSITIVE_FORMS:
        return function(binary.left, operand)
    result = function(functions.lower(binary.left), functions.lower(operand))
    special_characters = "\\" if operator is operators.ilike_op else "\\%_"
    is_plain = isinstance(literal, str) and not set(special_characters) & set(literal)
    return result if escape or is_plain else mark_corrected(result)


def _convert_escapes(pattern: str, escape: str) -> str:
    """Return the LIKE pattern with a backslash as its escape character, the only one that BigQuery has."""

    def convert_token(token: re.Match[str]) -> str:
        if token[1] == "":
            raise DefinitionError(f"The LIKE pattern {pattern!r} ends with its escape character {escape!r}.")
        character = token[1] or "\\"
        return f"\\{character}" if character in "\\%_" else character

    return re.sub(rf"{re.escape(escape)}(.?)|\\", convert_token, pattern, flags=re.DOTALL)


def _translate_regexp(binary: Any, operator: Any) -> Expression:
    is_match = operator is operators.regexp_match_op
    pattern, *replacement = [binary.right] if is_match else binary.right.clauses
    flags = binary.modifiers.get("flags") or ""
    if not set(flags) <= set(_RE2_FLAGS + _DEFAULT_FLAGS):
        raise DefinitionError(f"flags={flags!r} has a flag that RE2 lacks. Use any of {', '.join(_RE2_FLAGS)}.")
    function = functions.matches if is_match else functions.replace_all
    inline_flags = "".join(flag for flag in _RE2_FLAGS if flag in flags)
    if not inline_flags:
        return function(binary.left, pattern, *replacement)
    flagged_pattern = Translation("({0} || {1})", TEXT, f"(?{inline_flags})", pattern)
    return mark_corrected(function(binary.left, flagged_pattern, *replacement))


def translate_regexp_extract(arguments: list[Any], engine: EngineName) -> Expression | None:
    """Translate BigQuery's function: the capturing group if there is one, else the match, and NULL for no match.

    DuckDB's third argument is a group's index. A call that only DuckDB accepts keeps that meaning.
    """
    if engine != "duckdb" or len(arguments) not in (2, 3):
        return None
    text, pattern, *position = arguments
    literal = get_literal(pattern)
    if not isinstance(literal, str):
        raise_unsupported("regexp_extract with a pattern that is not a literal", engine, "functions.extract")
    group_count = sum(map(bool, _REGEXP_TOKEN.findall(literal)))
    if group_count > 1 or (position and get_literal(position[0]) == 0):
        return None
    if position:
        text = Translation("substr({all})", TEXT, text, *position)
    template = "CASE WHEN regexp_matches({0}, {1}) THEN regexp_extract({0}, {1}, {2}) END"
    return Correction(template, TEXT, text, pattern, group_count)


def translate_regexp_replace(arguments: list[Any], engine: EngineName) -> Expression | None:
    """Replace every match. DuckDB's own function replaces the first, unless a fourth argument says otherwise."""
    if len(arguments) == 3:
        return mark_corrected(functions.replace_all(*arguments))
    if engine == "bigquery":
        raise_unsupported("func.regexp_replace with options", engine, "text.regexp_replace(..., flags=...)")
    return None
