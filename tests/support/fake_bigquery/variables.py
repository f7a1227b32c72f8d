"""A script's integer variables, both declared and system variables. ZetaSQL's service has no scripting support."""

import operator
import re

from tests.support.fake_bigquery.errors import require
from tests.support.googlesql.lexing import replace_code
from tests.support.googlesql.relations import Relation
from tests.support.googlesql.schema import Field
from tests.support.googlesql.values import encode_rows

_NAMES = r"\w+(?:, \w+)*"
_DECLARE = re.compile(rf"DECLARE ({_NAMES}) INT64")
_SET = re.compile(r"SET (\w+) = (@@[\w.]+)")
_SELECT = re.compile(rf"SELECT ({_NAMES})")
_ASSERT = re.compile(r"ASSERT (@@[\w.]+) (<=|=) (\d+) AS '([^'\\]*)'")
_COMPARISONS = {"<=": operator.le, "=": operator.eq}


class Variables:
    def __init__(self):
        self._system = {"@@row_count": None, "@@script.bytes_billed": 0}
        self._declared = {}
        self._may_declare = True

    def try_run_statement(self, text, job):
        """Run `text` if it involves only variables, and return whether it does."""
        if match := _DECLARE.fullmatch(text):
            require(self._may_declare, "Variable declarations are allowed only at the start of a block or script")
            self._declared |= dict.fromkeys(match[1].split(", "))
            return True
        if match := _SET.fullmatch(text):
            require(match[1] in self._declared, f"Undeclared variable: {match[1]}")
            self._declared[match[1]] = self._get_system_variable(match[2])
        elif match := _ASSERT.fullmatch(text):
            job.statement_type, value = "ASSERT", self._get_system_variable(match[1])
            require(job.dry_run or (value is not None and _COMPARISONS[match[2]](value, int(match[3]))), match[4])
        elif (match := _SELECT.fullmatch(text)) and self._declared.keys() >= set(match[1].split(", ")):
            fields = tuple(Field(name, "INT64") for name in match[1].split(", "))
            job.statement_type, job.result = "SELECT", Relation(fields, encode_rows(fields, [self._declared]))
        else:
            return False
        self.record_statement(job)
        return True

    def substitute_system_variables(self, text):
        if "@@" not in text:
            return text
        for name, value in self._system.items():
            text = replace_code(text, re.escape(name) + r"\b", f"CAST({'NULL' if value is None else value} AS INT64)")
        return text

    def record_statement(self, job):
        """Update the system variables after the statement `job` has run."""
        self._may_declare = False
        self._system["@@row_count"] = job.affected_rows
        self._system["@@script.bytes_billed"] += job.bill.bytes_billed

    def _get_system_variable(self, name):
        require(name in self._system, f"Unrecognized name: {name}")
        return self._system[name]
