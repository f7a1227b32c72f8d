"""The BigQuery compiler: sqlalchemy-bigquery's, plus `PortableCompiler`. It is slow to import, so import it lazily."""

from typing import Any

from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy_bigquery.base import BigQueryCompiler, BigQueryDialect

from ga4sdk.sql.compiler import PortableCompiler
from ga4sdk.sql.identifiers import quote_bigquery_string
from ga4sdk.sql.translation.base import raise_unsupported
from ga4sdk.sql.types import render_bigquery_type


class GoogleSQLCompiler(PortableCompiler, BigQueryCompiler):  # type: ignore[misc]
    engine = "bigquery"
    quote_string = staticmethod(quote_bigquery_string)
    render_type = staticmethod(render_bigquery_type)

    # sqlalchemy-bigquery repeats the FROM of a correlated UNNEST, which can give valid SQL with wrong rows.
    visit_table_valued_alias = SQLCompiler.visit_table_valued_alias

    def visit_withingroup(self, withingroup: Any, **kwargs: Any) -> str:
        raise_unsupported("within_group()", "bigquery", "aggregate_order_by()")


class GoogleSQLDialect(BigQueryDialect):  # type: ignore[misc]
    statement_compiler = GoogleSQLCompiler
    supports_statement_cache = False
