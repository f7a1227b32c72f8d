"""Helpers that publish a file export and read the published tables."""

import duckdb

import ga4sdk as ga4


def make_project(path, **settings):
    source = ga4.FileExport(path, **settings)
    return ga4.Project([ga4.Session(source), ga4.Event(source), ga4.Transaction(source)])


def read_tables(database, names=("sessions", "events", "transactions")):
    """Return the rows of each table in `names` as sorted JSON text."""
    with duckdb.connect(database) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return {name: connection.sql(f"SELECT to_json(_row) FROM {name} _row ORDER BY 1").fetchall() for name in names}


def publish_and_read(path, database, **options):
    make_project(path).publish(ga4.DuckDB(database), **options)
    return read_tables(database)


class EventPublisher:
    """Publishes a minimal `Event` model from an export directory that does not exist yet."""

    def __init__(self, directory):
        self.export, self.warehouse = directory / "export", ga4.DuckDB(directory / "out" / "ga4.duckdb")
        self.events = ga4.Event(ga4.FileExport(self.export), preset="minimal")

    def publish(self):
        return self.events.publish(self.warehouse)

    def read_event_names(self):
        return sorted(self.events.read(self.warehouse)["event_name"].to_pylist())
