"""The database engines, BigQuery and DuckDB. No other package connects to a database."""
