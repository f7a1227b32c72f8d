"""Publish sessions and the marts. The first run is a full build, and later runs are incremental.

Usage: python publishing_script.py EXPORT_DIRECTORY

For BigQuery, use `ga4.BigQueryExport("acme.analytics_123")` and `ga4.BigQuery("acme.ga4")` instead.
"""

import sys

import ga4sdk as ga4

source = ga4.FileExport(sys.argv[1])
warehouse = ga4.DuckDB("ga4.duckdb")

sessions = ga4.Session(source, scrub_query_parameters=["email"])
channels = ga4.DailyChannels(sessions)
project = ga4.Project(
    [
        sessions,
        channels,
        ga4.PageViews(sessions),
        ga4.Users(sessions, user_properties=["plan"]),
        ga4.Items(sessions),
        ga4.Attribution(sessions),
    ]
)

print(project.plan(warehouse))
print(project.publish(warehouse))
print(project.check(warehouse))
channels.write_parquet("daily_channels", warehouse)
