"""Checks that a query stays within the dates or keys that its model's `incremental` declares."""
