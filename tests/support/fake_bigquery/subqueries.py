"""An optimization for tests that ignore billing: a statement's input subqueries run separately.

The inputs are unions of shards, and the subqueries for a model's input tables. The enclosing statement is long, and
without them it is identical in every run, so ZetaSQL compiles it only once. Every field that an input selects is
billed, whether or not the enclosing statement uses it.
"""

import contextlib
import re
from collections import Counter
from dataclasses import replace

from tests.support.fake_bigquery.errors import require
from tests.support.googlesql import SqlError
from tests.support.googlesql.lexing import find_parentheses
from tests.support.googlesql.relations import Relation

_SHARD_UNION_END = " AS _shard)"
_SUBQUERY_START = re.compile(r"\(\s*(?:SELECT|WITH)\b", re.IGNORECASE)
_TABLE_SUBQUERY_START = re.compile(r"\b(?:(?<!DISTINCT )FROM|JOIN|AS|UNION ALL) (?=\((?!SELECT AS ))")
_INPUT_ALIAS = re.compile(r" AS `(?!anon_|step_|exploded_)\w+_\d+`")
_DATE_RANGE = r"`\w+` BETWEEN DATE '[-\d]+' AND DATE '[-\d]+'"
_DATE_RANGES = re.compile(rf"\({_DATE_RANGE}(?: OR {_DATE_RANGE})*\)")
_DATE_RANGE_MULTIPLE = 4


def extract_inputs(sql, bind_statement):
    """Return `sql` with a table name in place of each input subquery, and the source for each name.

    `bind_statement` creates a `Statement` from a subquery's text. Expression subqueries are not split, so that
    `validate_correlated_subqueries` sees them.
    """
    if not _INPUT_ALIAS.search(sql):
        return sql, {}
    parts, copied_index, names_by_text, sources = [], 0, {}, {}
    for start, end in _find_inputs(sql):
        text = sql[start + 1 : end - 1]
        if text not in names_by_text and (source := _bind_input(text, bind_statement)):
            names_by_text[text] = f"fake.input.{len(sources)}"
            sources[names_by_text[text]] = source
        if text in names_by_text:
            parts += [sql[copied_index:start], f"`{names_by_text[text]}`"]
            copied_index = end
    return "".join([*parts, sql[copied_index:]]), sources


def _find_inputs(sql):
    """Yield the start and end index of each outermost input subquery."""
    table_starts, skipped_index = {match.end() for match in _TABLE_SUBQUERY_START.finditer(sql)}, 0
    for start, end in find_parentheses(sql):
        if start < skipped_index or not _SUBQUERY_START.match(sql, start):
            continue
        if start not in table_starts:
            skipped_index = end
        elif _INPUT_ALIAS.match(sql, end):
            skipped_index = end
            yield start, end


def _bind_input(sql, bind_statement):
    """Return a source for `sql`, or None if it is invalid alone (correlated) or has invalid column names."""
    with contextlib.suppress(SqlError):
        source = UnionSource([bind_statement(sql)])
        names = {field.name.lower() for field in source.fields if not field.name.startswith("$")}
        if len(names) == len(source.fields):
            return source
    return None


def pad_date_ranges(sql):
    """Repeat the last term of each disjunction of date ranges, so that most filters have the same term count."""
    if not _DATE_RANGES.search(sql):
        return sql
    for start, end in reversed(find_parentheses(sql)):
        if match := _DATE_RANGES.match(sql, start):
            ranges = match[0][1:-1].split(" OR ")
            sql = sql[: end - 1] + f" OR {ranges[-1]}" * (-len(ranges) % _DATE_RANGE_MULTIPLE) + sql[end - 1 :]
    return sql


def extract_shard_unions(sql):
    """Return `sql` with a table name in place of each union of shards, and the SELECTs for each name."""
    unions = {}
    while (end := sql.find(_SHARD_UNION_END)) >= 0:
        start, name = _find_opening_parenthesis(sql[:end]), f"fake.union.{len(unions)}"
        end += len(_SHARD_UNION_END)
        unions[name] = sql[start + 1 : end - 1].split("\nUNION ALL ")
        sql = f"{sql[:start]}`{name}`{sql[end:]}"
    return sql, unions


def _find_opening_parenthesis(sql):
    depth = 0
    for parenthesis in re.finditer(r"[()]", sql[::-1]):
        depth += 1 if parenthesis[0] == ")" else -1
        if depth < 0:
            return len(sql) - parenthesis.end()
    raise ValueError("The SQL has unbalanced parentheses")


class UnionSource:
    def __init__(self, statements):
        self._statements = statements
        self.fields = statements[0].analysis.result_fields
        types = {
            tuple(replace(field, name="") for field in statement.analysis.result_fields) for statement in statements
        }
        require(len(types) == 1, "Queries in UNION ALL have incompatible types")

    def scan(self, reads, evaluate_constant):
        rows, sizes = [], {}
        for statement in self._statements:
            rows += statement.evaluate(statement.sql, statement.scan()).rows
            sizes |= {name: sizes.get(name, Counter()) | leaves for name, leaves in statement.bill.read.items()}
        return Relation(self.fields, rows), sizes
