"""The BigQuery engine. `warehouse` has the public `BigQuery` class, and `commit` the commit protocol."""
