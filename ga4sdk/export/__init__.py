"""The raw GA4 export: its schema, its shards, expressions over its rows, and the queries that scan it."""
