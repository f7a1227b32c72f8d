"""SQLAlchemy expressions that have the same value on BigQuery and DuckDB, and their compilation to SQL text.

- `types`, `inference`: the portable column types, and the type of an expression.
- `constructs`: the base classes of the expressions that ga4sdk adds to SQLAlchemy's.
- `functions`, `aggregates`, `amounts`, `lists`, `hashing`, `relations`: those expressions.
- `translation`: SQLAlchemy's own operators and functions, rewritten where the engines differ.
- `dialects`: the entry point for rendering. It uses `compiler` and `bigquery_dialect`.
- `fingerprint`: the hash of an expression, which detects a changed definition.
"""
