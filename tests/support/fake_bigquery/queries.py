"""Execution of SELECT and ASSERT statements, and of the queries inside DML and DDL."""

from tests.support.fake_bigquery.errors import require
from tests.support.fake_bigquery.validation import validate_result_names
from tests.support.googlesql.lexing import partition_at_keyword
from tests.support.googlesql.relations import Relation


def run_select(statement):
    validate_result_names(statement.analysis.columns)
    relations = statement.scan()
    if statement.job.dry_run:
        return Relation(statement.analysis.result_fields, [])
    statement.enforce_byte_limit()
    result = statement.evaluate(statement.sql, relations)
    result.to_dicts()  # A NULL array element must fail the query, not the later download.
    return result


def run_assert(statement):
    relations = statement.scan()
    if not statement.job.dry_run:
        statement.enforce_byte_limit()
        expression = partition_at_keyword(partition_at_keyword(statement.sql, "ASSERT")[1] + "\nAS", "AS")[0]
        is_true = statement.evaluate(f"SELECT ({expression}\n)", relations).rows[0].cell[0].bool_value
        require(is_true, statement.analysis.description)


def evaluate_coerced_rows(statement, fields, queries):
    """Return the rows of `queries`, coerced to `fields`. A union with an empty table coerces like an INSERT."""
    relations = statement.scan()
    if statement.job.dry_run:
        return []
    statement.enforce_byte_limit()
    sql = " UNION ALL ".join(["SELECT * FROM `fake types`", *(f"({query}\n)" for query in queries)])
    result = statement.evaluate(sql, relations | {"fake types": Relation(fields, [])})
    require(result.fields == fields, "The fake server cannot coerce this query to its table's types")
    return result.rows
