"""A warehouse and its exports on either engine, which can be saved as an archive and restored from one."""

import dataclasses
import json
import os
import tarfile

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

import ga4sdk as ga4
from ga4sdk.testing import to_arrow, write_shards
from tests.state.released.events import STORED_EVENTS
from tests.state.released.scripts import LOOKUPS, SCRIPTS
from tests.support.fake_bigquery.tables import Table
from tests.support.googlesql.schema import Field

_FILE_TIME = 1777000000  # A tar archive does not store nanoseconds.


class Deployment:
    """The base class of both engines. `directory` holds the contents of the archive."""

    def __init__(self, directory):
        self.directory = directory

    def create_project(self, script):
        return SCRIPTS[script]([self.get_export(key) for key in STORED_EVENTS], self.get_lookup_location)

    def write_inputs(self, events):
        """Write the shards of `events` and the lookup tables."""
        self.add_events(events)
        for name, columns in LOOKUPS.items():
            self.add_lookup(name, pa.table(columns))

    def save_archive(self, archive):
        with tarfile.open(archive, "w:xz") as tar:
            for path in sorted(self.directory.iterdir()):
                tar.add(path, path.name)

    def restore_archive(self, archive):
        with tarfile.open(archive) as tar:
            tar.extractall(self.directory)


class DuckDBDeployment(Deployment):
    engine = "duckdb"

    def __init__(self, directory):
        super().__init__(directory)
        self.warehouse = ga4.DuckDB(directory / "ga4.duckdb")

    def get_export(self, property_id):
        return ga4.FileExport(self.directory / property_id, property_id=property_id)

    def get_lookup_location(self, name):
        return name

    def add_events(self, events):
        for property_id, rows in events.items():
            for path in write_shards(self.directory / property_id, rows):
                os.utime(path, (_FILE_TIME, _FILE_TIME))

    def add_lookup(self, name, rows):
        with duckdb.connect(self.warehouse.path) as connection:
            connection.from_arrow(rows).create(name)

    def delete_shards(self, before):
        for path in self.directory.glob("*/events_*.parquet"):
            if path.stem < f"events_{before:%Y%m%d}":
                path.unlink()

    def read_rows(self, name):
        with duckdb.connect(self.warehouse.path) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            return connection.sql(f"FROM {name}").to_arrow_table().to_pylist()


class BigQueryDeployment(Deployment):
    """A deployment on the fake BigQuery server. Its archive holds table metadata as JSON, and rows as Parquet."""

    engine = "bigquery"

    def __init__(self, directory, server):
        super().__init__(directory)
        self.server, self.client = server, server.client()
        self.warehouse = ga4.BigQuery("p.ga4", self.client)

    def get_export(self, property_id):
        return ga4.BigQueryExport(f"p.analytics_{property_id}", client=self.client)

    def get_lookup_location(self, name):
        return f"p.ga4.{name}"

    def add_events(self, events):
        for property_id, rows in events.items():
            for date in sorted({row["event_date"] for row in rows}):
                shard = to_arrow(row for row in rows if row["event_date"] == date)
                self.server.put_table(f"p.analytics_{property_id}.events_{date}", shard)

    def add_lookup(self, name, rows):
        self.server.put_table(self.get_lookup_location(name), rows)

    def delete_shards(self, before):
        for dataset in (f"p.analytics_{property_id}" for property_id in STORED_EVENTS):
            for name in self.server.table_names(dataset):
                if name < f"events_{before:%Y%m%d}":
                    self.server.drop_table(f"{dataset}.{name}")

    def read_rows(self, name):
        return self.server.rows(f"p.ga4.{name}")

    def save_archive(self, archive):
        store, tables = self.server._store, []
        for table in store.tables.values():
            fields = [dataclasses.asdict(field) for field in table.fields]
            times = {"created": table.created, "modified": table.modified}
            tables.append({"name": table.name, "fields": fields, "settings": table.settings, **times})
            if not table.is_view:
                rows = self.client.list_rows(table.name).to_arrow(create_bqstorage_client=False)
                pq.write_table(rows, self.directory / f"{table.name}.parquet", compression="none")
        (self.directory / "catalog.json").write_text(json.dumps({"datasets": store.datasets, "tables": tables}))
        super().save_archive(archive)

    def restore_archive(self, archive):
        super().restore_archive(archive)
        store, catalog = self.server._store, json.loads((self.directory / "catalog.json").read_text())
        store.datasets |= catalog["datasets"]
        for metadata in catalog["tables"]:
            table = Table(**metadata | {"fields": _parse_fields(metadata["fields"])})
            if not table.is_view:
                blocks = table.arrow_blocks(pq.read_table(self.directory / f"{table.name}.parquet"))
                table = dataclasses.replace(table, blocks=blocks)
            store.tables[table.name] = table


def _parse_fields(fields):
    return tuple(Field(**field | {"fields": _parse_fields(field["fields"])}) for field in fields)
