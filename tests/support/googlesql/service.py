"""Analyzes statements and evaluates queries with ZetaSQL's local service."""

import contextlib
import functools

from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as messages

from tests.support.googlesql.language import build_analyzer_options, get_function_options
from tests.support.googlesql.prepared import PreparedQueries
from tests.support.googlesql.relations import TABLE_SUFFIX_FIELD, Relation
from tests.support.googlesql.runtime import SqlError, get_runtime
from tests.support.googlesql.schema import field_from_proto, to_type_proto


def analyze_statement(sql, schemas):
    """Return the resolved tree of one statement. `schemas` has field table's fields by table name."""
    options = build_analyzer_options(parse_location_record_type="PARSE_LOCATION_RECORD_FULL_NODE_SCOPE")
    request = messages.AnalyzeRequest(sql_statement=sql, options=options)
    _populate_catalog(request.simple_catalog, schemas)
    return messages.AnalyzeResponse.FromString(
        get_runtime().call("Analyze", request.SerializeToString())
    ).resolved_statement


def evaluate_query(sql, relations):
    """Evaluate `sql` without preparing it. This is the authoritative test of whether it is valid."""
    request = messages.EvaluateQueryRequest(sql=sql, options=build_analyzer_options())
    _populate_catalog(request.simple_catalog, {name: relation.fields for name, relation in relations.items()})
    for name, relation in relations.items():
        request.table_content[name].table_data.SetInParent()
        request.table_content[name].table_data.row.extend(relation.rows)
    response = messages.EvaluateQueryResponse.FromString(
        get_runtime().call("EvaluateQuery", request.SerializeToString())
    )
    return Relation(_parse_result_fields(response.prepared.columns), list(response.content.table_data.row))


def evaluate_validated_query(sql, relations):
    """Evaluate `sql`, which must be valid, as a cached prepared query if possible."""
    if not any(TABLE_SUFFIX_FIELD in relation.fields for relation in relations.values()):
        with contextlib.suppress(SqlError):  # A parameter is not allowed everywhere that a literal is.
            columns, rows = _get_prepared_queries().evaluate(sql, relations)
            return Relation(_parse_result_fields(columns), list(rows))
    return evaluate_query(sql, relations)


@functools.cache
def _get_prepared_queries():
    return PreparedQueries(get_runtime())


def _populate_catalog(catalog, schemas):
    catalog.name = "bigquery"
    catalog.builtin_function_options.CopyFrom(get_function_options())
    for name, fields in schemas.items():
        table = catalog.table.add(name=name)
        for field in fields:
            table.column.add(
                name=field.name,
                type=to_type_proto(field),
                is_pseudo_column=field == TABLE_SUFFIX_FIELD,
                is_writable_column=True,
            )


def _parse_result_fields(columns):
    generated_names = (f"f{index}_" for index in range(len(columns)))
    return tuple(
        field_from_proto(next(generated_names) if column.name[:1] in ("", "$") else column.name, column.type)
        for column in columns
    )
