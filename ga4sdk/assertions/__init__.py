"""Data quality assertions: queries that return the failing rows of a table."""
