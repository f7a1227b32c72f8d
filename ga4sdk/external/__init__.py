"""External tables: the tables and CSV files that ga4sdk reads but does not publish."""
