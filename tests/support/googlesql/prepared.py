"""Queries that are compiled once and run on any rows. On a test's data, compiling is nearly all of a query's cost.

The tables of a prepared query cannot be replaced, so their rows are passed as parameters, as are its varying literals.
"""

import datetime as dt
import threading
from collections import OrderedDict

from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as messages

from tests.support.googlesql.language import build_analyzer_options, get_function_options
from tests.support.googlesql.lexing import replace_names, replace_varying_literals
from tests.support.googlesql.schema import Field, to_type_proto
from tests.support.googlesql.values import encode_rows

_MAX_CACHED_SQL_LENGTH = 3_000_000  # Bounds ZetaSQL's memory.


class PreparedQueries:
    """An LRU cache of prepared queries."""

    def __init__(self, runtime):
        self._runtime = runtime
        self._lock = threading.Lock()
        self._runtime_start_count = None  # A restart of the runtime invalidates the catalog and the prepared queries.

    def evaluate(self, sql, relations):
        """Return the result's columns and rows."""
        request, parameters = messages.EvaluateQueryRequest(), []

        def add_parameter(field):
            parameters.append(field)
            return request.params.add(name=field.name).value

        def bind_literal(value):
            field = Field(f"p{len(parameters)}", "DATE" if isinstance(value, dt.date) else "STRING")
            add_parameter(field).CopyFrom(encode_rows([field], [{field.name: value}])[0].cell[0])
            return f"@{field.name}"

        sql, tables = replace_varying_literals(sql, bind_literal), {}
        for name, relation in relations.items():
            tables[name] = f"(SELECT * FROM UNNEST(@p{len(parameters)}))"
            rows_field = Field(f"p{len(parameters)}", "STRUCT", repeated=True, fields=relation.fields)
            rows = add_parameter(rows_field).array_value
            rows.SetInParent()
            for row in relation.rows:
                rows.element.add().struct_value.field.extend(row.cell)
        with self._lock:
            prepared_query = self._prepare_query(replace_names(sql, tables), tuple(parameters))
            request.prepared_query_id = prepared_query.prepared_query_id
            response = self._call_service("EvaluateQuery", request, messages.EvaluateQueryResponse)
        return prepared_query.columns, response.content.table_data.row

    def _prepare_query(self, sql, parameters):
        if self._runtime_start_count != self._runtime.start_count:
            self._register_catalog()
        if (sql, parameters) not in self._cached_queries:
            self._evict_queries()
            options = build_analyzer_options(
                query_parameters=[{"name": field.name, "type": to_type_proto(field)} for field in parameters]
            )
            request = messages.PrepareQueryRequest(sql=sql, options=options, registered_catalog_id=self._catalog_id)
            response = self._call_service("PrepareQuery", request, messages.PrepareQueryResponse)
            self._cached_queries[sql, parameters] = response.prepared
        self._cached_queries.move_to_end((sql, parameters))
        return self._cached_queries[sql, parameters]

    def _register_catalog(self):
        request = messages.RegisterCatalogRequest()
        request.simple_catalog.name = "bigquery"
        request.simple_catalog.builtin_function_options.CopyFrom(get_function_options())
        self._catalog_id = self._call_service("RegisterCatalog", request, messages.RegisterResponse).registered_id
        self._cached_queries, self._runtime_start_count = OrderedDict(), self._runtime.start_count

    def _evict_queries(self):
        while sum(len(sql) for sql, _ in self._cached_queries) > _MAX_CACHED_SQL_LENGTH:
            _, prepared_query = self._cached_queries.popitem(last=False)
            request = messages.UnprepareQueryRequest(prepared_query_id=prepared_query.prepared_query_id)
            self._runtime.call("UnprepareQuery", request.SerializeToString())

    def _call_service(self, method, request, response_type):
        return response_type.FromString(self._runtime.call(method, request.SerializeToString()))
