"""The test-facing API: the server, its clients, and direct access to its tables and request history."""

import contextlib
from dataclasses import replace

import requests
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from tests.support.fake_bigquery.catalog_api import CatalogApi
from tests.support.fake_bigquery.faults import Faults
from tests.support.fake_bigquery.jobs import Job
from tests.support.fake_bigquery.jobs_api import JobsApi
from tests.support.fake_bigquery.script import run_job
from tests.support.fake_bigquery.server import Server, build_routes
from tests.support.fake_bigquery.store import Store, get_dataset_name
from tests.support.fake_bigquery.tables import DAY_MS, Table
from tests.support.fake_bigquery.validation import Limits
from tests.support.googlesql.relations import Relation
from tests.support.googlesql.schema import fields_from_arrow


class FakeBigQuery:
    """A context manager that runs the server. Names are fully qualified: "p.d" and "p.d.t".

    `project` is the default project of clients' jobs. `sandbox` simulates a project without billing.
    `has_tables_summary` enables `__TABLES__`. `split_subqueries` speeds up tests that ignore billing (see
    `subqueries`).
    """

    def __init__(self, project="p", *, sandbox=False, has_tables_summary=True, limits=None, split_subqueries=False):
        self.project = project
        self.limits = limits or Limits()
        self.faults = Faults()
        self._store = Store(self.limits, sandbox, has_tables_summary, split_subqueries)
        self._jobs = JobsApi(self._store, self.faults)
        self._sessions = []

    def __enter__(self):
        self._server = Server(build_routes(CatalogApi(self._store), self._jobs), self._store, self.faults)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        return self

    def __exit__(self, *exception):
        for session in self._sessions:
            session.close()
        self._server.stop()
        if self._server.unhandled_errors:  # A failed assertion in a hook, or a bug in the server.
            raise self._server.unhandled_errors[0]

    def client(self, project=None, **settings):
        session = requests.Session()
        session.trust_env = False  # Ignore proxy settings, so that requests go directly to the loopback address.
        self._sessions.append(session)
        options = {"api_endpoint": self.endpoint}
        credentials = AnonymousCredentials()
        return bigquery.Client(project or self.project, credentials, session, client_options=options, **settings)

    def create_dataset(self, name, location="US", *, table_expiration_days=None, partition_expiration_days=None):
        days = {
            "defaultTableExpirationMs": table_expiration_days,
            "defaultPartitionExpirationMs": partition_expiration_days,
        }
        expirations = {key: str(round(value * DAY_MS)) for key, value in days.items() if value}
        self._store.save_dataset(name, {"location": location, **expirations})

    def put_table(self, name, arrow_table, **settings):
        """Create or replace a table, and create its dataset if it is missing. `settings` use the REST API's keys."""
        if get_dataset_name(name) not in self._store.datasets:
            self.create_dataset(get_dataset_name(name))
        table = Table(name, fields_from_arrow(arrow_table.schema), settings)
        self._store.create_table(replace(table, blocks=table.arrow_blocks(arrow_table)))

    def set_streaming_buffer(self, name, arrow_table):
        """Set the rows that queries see but the row count and modification time ignore. None clears them."""
        table = self._store.get_table(name)
        rows = [] if arrow_table is None else Relation.from_arrow(arrow_table).project_fields(table.fields).rows
        self._store.tables[name] = replace(table, buffered_blocks=table.build_blocks(rows))

    def create_view(self, name, sql="SELECT 1 AS one"):
        self.execute(f"CREATE OR REPLACE VIEW `{name}` AS {sql}")

    def drop_table(self, name):
        del self._store.tables[name]

    def execute(self, sql):
        """Run the script `sql` and return its rows. It bypasses faults and the history, but not permissions."""
        job = Job(self.project, "direct", None, {"query": {"query": sql}}, self._store.get_time_ms())
        run_job(job, self._store, Faults())
        if job.error:
            raise job.error
        return job.result.to_dicts() if job.result else []

    def rows(self, name):
        table = self._store.get_table(name)
        return self.execute(f"SELECT * FROM `{name}`") if table.is_view else table.to_relation().to_dicts()

    def table_names(self, dataset):
        return [table.name.rpartition(".")[2] for table in self._store.list_tables(f"{dataset}.")]

    def get_table_bytes(self, name):
        return self._store.get_table(name).size

    @contextlib.contextmanager
    def restore_tables_on_exit(self):
        """Restore all tables to their current state when the block exits."""
        snapshot = dict(self._store.tables)
        yield
        self._store.tables = snapshot

    def deny_permission(self, permission, resource=None):
        """Deny `permission`, such as "bigquery.tables.getData", on a project, dataset or table (default: all)."""
        self._store.denied_permissions.add((permission, f"{resource}." if resource else ""))

    def allow_all_permissions(self):
        self._store.denied_permissions.clear()

    def advance_clock(self, duration):
        self._store.clock_offset_ms += round(duration.total_seconds() * 1000)

    @property
    def calls(self):
        return list(self._server.calls)

    @property
    def jobs(self):
        """The jobs that clients submitted, including dry runs, oldest first."""
        return list(self._jobs.jobs)

    @property
    def statements(self):
        """The executed statements, each as a `Job` with `sql`, `statement_type` and `bill`. Excludes dry runs."""
        return [statement for job in self.jobs if not job.dry_run for statement in job.statements]

    @property
    def bytes_processed(self):
        """The total bytes processed, without per-table minimums."""
        return sum(statement.bill.bytes_processed for statement in self.statements)

    @property
    def bytes_billed(self):
        return sum(statement.bill.bytes_billed for statement in self.statements)

    @property
    def clustered_delete_bytes(self):
        """The part of `bytes_processed` that was billed for deleting whole partitions of clustered tables."""
        return sum(statement.bill.clustered_delete_bytes for statement in self.statements)

    def clear_history(self):
        self._jobs.jobs.clear()
        self._server.calls.clear()
