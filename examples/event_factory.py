"""Publish one table per event name, with typed columns, from one scan of the export.

Usage: python event_factory.py EXPORT_DIRECTORY
"""

import sys

import ga4sdk as ga4

# The factory's settings and fields apply to every table that it creates.
factory = ga4.EventFactory(ga4.FileExport(sys.argv[1]), exclude_debug=True).add_user_properties("plan")

factory.create_page_view()
factory.create_purchase().add_item_params(ga4.Param("margin", float))
factory.create("video_rated").add_event_params(ga4.Param("stars", int))

print(factory.publish(ga4.DuckDB("ga4.duckdb")))
