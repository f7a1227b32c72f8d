"""Lexical operations on SQL text that skip string literals and comments."""

import contextlib
import datetime as dt
import re

_FLAGS = re.VERBOSE | re.DOTALL | re.IGNORECASE
_COMMENT = r"--[^\n]* | \#[^\n]* | /\*.*?\*/"
_STRING = r""" '''(?:[^\\]|\\.)*?''' | \"\"\"(?:[^\\]|\\.)*?\"\"\" | '(?:[^'\\]+|\\.)*+' | "(?:[^"\\]+|\\.)*+" """
_QUOTED_NAME = r"`(?P<name>(?:[^`\\]+|\\.)*+)`"
_QUOTES_AND_SEMICOLONS = re.compile(rf"(?=[-\#/'\"`;]) (?: {_COMMENT} | {_STRING} | {_QUOTED_NAME} | ; )", _FLAGS)
_TOKENS = re.compile(rf"(?P<comment>{_COMMENT}) | {_STRING} | {_QUOTED_NAME} | \w+ | \S", _FLAGS)
_DATE_LITERAL = r"\bDATE\ '(?P<date>20\d\d-\d\d-\d\d)'"
_VARYING_STRING = r"'(?P<text>(?=[^'\\]*[0-9a-f]{32}|\{\")[^'\\\n]*+)'"
_LITERALS = re.compile(
    rf"(?=[-\#/'\"`D]) (?: {_COMMENT} | {_DATE_LITERAL} | {_VARYING_STRING} | {_STRING} | {_QUOTED_NAME} )", _FLAGS
)
_PARENTHESES = re.compile(rf"(?=[-\#/'\"`()]) (?: {_COMMENT} | {_STRING} | {_QUOTED_NAME} | [()] )", _FLAGS)
_DEPTH_CHANGES = {"(": 1, "[": 1, ")": -1, "]": -1}


def find_quoted_table_names(sql):
    names = (match["name"] or "" for match in _QUOTES_AND_SEMICOLONS.finditer(sql))
    return list(dict.fromkeys(name for name in names if "." in name))


def replace_names(sql, sql_by_name):
    if not sql_by_name:
        return sql
    return _QUOTES_AND_SEMICOLONS.sub(lambda match: sql_by_name.get(match["name"], match[0]), sql)


def replace_code(sql, pattern, replacement):
    """Replace `pattern` with `replacement` wherever it is not inside a string, a comment or a quoted name."""
    if not re.search(pattern, sql, _FLAGS):
        return sql
    combined_pattern = rf"{_COMMENT} | {_STRING} | {_QUOTED_NAME} | (?P<code>{pattern})"
    return re.sub(combined_pattern, lambda match: replacement if match["code"] else match[0], sql, flags=_FLAGS)


def replace_varying_literals(sql, render_value):
    """Replace each literal that varies by run (a date, JSON object or string with a UUID) with `render_value`."""

    def replace_literal(match):
        value = match["text"]
        with contextlib.suppress(ValueError):
            value = value or (match["date"] and dt.date.fromisoformat(match["date"]))
        return render_value(value) if value else match[0]

    return _LITERALS.sub(replace_literal, sql)


def split_statements(script):
    ends = [match.start() for match in _QUOTES_AND_SEMICOLONS.finditer(script) if match[0] == ";"]
    statements = (script[start + 1 : end] for start, end in zip([-1, *ends], [*ends, len(script)], strict=True))
    return [statement.strip() for statement in statements if next(iter_top_level_tokens(statement), None)]


def find_parentheses(sql):
    """Return the start and end index of each pair of parentheses, including the pair itself, in order of start."""
    open_indexes, spans = [], []
    for token in _PARENTHESES.finditer(sql):
        if token[0] == "(":
            open_indexes.append(token.start())
        elif token[0] == ")" and open_indexes:
            spans.append((open_indexes.pop(), token.end()))
    return sorted(spans)


def iter_top_level_tokens(sql):
    """Yield the tokens outside all brackets, and the outermost brackets themselves."""
    depth = 0
    for token in _TOKENS.finditer(sql):
        previous_depth, depth = depth, depth + _DEPTH_CHANGES.get(token[0], 0)
        if not token["comment"] and 0 in (previous_depth, depth):
            yield token


def partition_at_keyword(sql, keyword):
    """Return the SQL before and after the first `keyword` outside all brackets."""
    token = next(token for token in iter_top_level_tokens(sql) if token[0].upper() == keyword)
    return sql[: token.start()], sql[token.end() :]


def split_list(sql):
    commas = [token.start() for token in iter_top_level_tokens(sql) if token[0] == ","]
    return [sql[start + 1 : end] for start, end in zip([-1, *commas], [*commas, len(sql)], strict=True)]
