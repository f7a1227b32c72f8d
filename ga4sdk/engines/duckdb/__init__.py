"""The embedded DuckDB engine."""
