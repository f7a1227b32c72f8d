"""Publish sessions, transactions and two event tables to BigQuery.

python examples/publish_to_bigquery.py my-project.analytics_123 my-project.ga4            # Dry run with cost.
python examples/publish_to_bigquery.py my-project.analytics_123 my-project.ga4 --publish  # Schedule this daily.
"""

import argparse

import ga4sdk as ga4

parser = argparse.ArgumentParser(description="Publish a GA4 export's tables to BigQuery.")
parser.add_argument("export", help="the export's dataset, such as my-project.analytics_123")
parser.add_argument("dataset", help="the destination dataset; created if it does not exist")
parser.add_argument("--publish", action="store_true", help="write the tables instead of printing the plan")
arguments = parser.parse_args()

source = ga4.BigQueryExport(arguments.export)
warehouse = ga4.BigQuery(arguments.dataset, max_bytes_billed="20 GB", job_labels={"team": "analytics"})

factory = ga4.EventFactory(source)
project = ga4.Project(
    [
        ga4.Session(source, require_partition_filter=True),
        ga4.Transaction(source),
        factory.create_page_view(),
        factory.create_purchase(),
    ]
)

print(project.publish(warehouse) if arguments.publish else project.plan(warehouse))
