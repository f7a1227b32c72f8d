"""`testing.Sandbox` implementations for a real BigQuery project and for the fake server."""

import io
import uuid

import pyarrow.parquet as pq
from google.cloud import bigquery

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, shard_path, to_arrow


class BigQuerySandbox(Sandbox):
    """A sandbox with the datasets `<prefix>_warehouse` and, for each export, `<prefix>_<name>`."""

    def __init__(self, directory, client):
        super().__init__(directory)
        self.client = client
        self.prefix = f"{client.project}.ga4sdk_test_{uuid.uuid4().hex}"
        self.dataset = f"{self.prefix}_warehouse"
        self.warehouse = ga4.BigQuery(self.dataset, client)
        self._export_datasets = set()

    def export(self, name="export", **settings):
        return ga4.BigQueryExport(self._ensure_export_dataset(name), client=self.client, **settings)

    def get_shard_table(self, day, export_type="daily", export="export"):
        """Return the fully qualified table name of a shard."""
        return f"{self._ensure_export_dataset(export)}.{shard_path('', day, export_type).stem}"

    def put_shard(self, day, rows, export_type="daily", *, without=(), export="export"):
        self.put_table(self.get_shard_table(day, export_type, export), to_arrow(rows, without))

    def delete(self, day, export_type="daily", *, export="export"):
        self.client.delete_table(self.get_shard_table(day, export_type, export))

    def put_table(self, name, rows):
        """Create or replace the table `name` with the Arrow table `rows`."""
        file, options = io.BytesIO(), bigquery.ParquetOptions()
        options.enable_list_inference = True
        pq.write_table(rows, file)
        config = bigquery.LoadJobConfig(source_format="PARQUET", write_disposition="WRITE_TRUNCATE")
        config.parquet_options = options
        self.client.load_table_from_file(file, name, rewind=True, job_config=config).result()

    def execute(self, sql):
        """Run `sql` directly, bypassing ga4sdk, and return its rows."""
        self.client.create_dataset(self.dataset, exists_ok=True)
        return [tuple(row) for row in self.client.query(sql).result()]

    def close(self):
        for dataset in (self.dataset, *self._export_datasets):
            self.client.delete_dataset(dataset, delete_contents=True, not_found_ok=True)

    def _ensure_export_dataset(self, name):
        dataset = f"{self.prefix}_{name}"
        if dataset not in self._export_datasets:
            self.client.create_dataset(dataset)
            self._export_datasets.add(dataset)
        return dataset


class FakeBigQuerySandbox(BigQuerySandbox):
    def __init__(self, directory, fake_bigquery):
        super().__init__(directory, fake_bigquery.client())
        self.fake_bigquery = fake_bigquery

    def put_table(self, name, rows):
        self.fake_bigquery.put_table(name, rows)

    def close(self):
        """Do nothing: the data is discarded with the fake server."""
