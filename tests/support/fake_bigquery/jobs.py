"""A query job, and its REST resource."""

from dataclasses import dataclass, field

from tests.support.fake_bigquery.billing import Bill
from tests.support.fake_bigquery.errors import ApiError
from tests.support.fake_bigquery.serialization import serialize_schema
from tests.support.googlesql.relations import Relation


@dataclass(eq=False)
class Job:
    """A query job. A script has one child job for each started statement. Only single-statement jobs have a bill."""

    project: str
    id: str
    location: str | None
    configuration: dict
    created: int
    parent: Job | None = field(default=None, repr=False)
    children: list = field(default_factory=list, repr=False)
    statement_type: str | None = None
    bill: Bill = field(default_factory=Bill)
    result: Relation | None = field(default=None, repr=False)
    affected_rows: int | None = None
    error: ApiError | None = None
    ended: int | None = None
    cancelled: bool = False

    @property
    def sql(self):
        return self.configuration["query"]["query"]

    @property
    def labels(self):
        return self.configuration.get("labels", {})

    @property
    def dry_run(self):
        return bool(self.configuration.get("dryRun"))

    @property
    def maximum_bytes_billed(self):
        """The limit for each statement: the documentation does not say that it applies to a script's total."""
        limit = self.configuration["query"].get("maximumBytesBilled")
        return limit and int(limit)

    @property
    def statements(self):
        return self.children or [self]

    def add_child(self, sql, now):
        configuration = self.configuration | {"query": self.configuration["query"] | {"query": sql}}
        child_id = f"script_job_{self.id}_{len(self.children)}"
        self.children.append(Job(self.project, child_id, self.location, configuration, now, parent=self))
        return self.children[-1]

    def to_reference(self):
        return {"projectId": self.project, "jobId": self.id, "location": self.location or "US"}

    def to_resource(self):
        status = {"state": "DONE" if self.ended else "RUNNING"}
        if self.error:
            status |= {"errorResult": self.error.to_error_proto(), "errors": [self.error.to_error_proto()]}
        return {
            "kind": "bigquery#job",
            "jobReference": self.to_reference(),
            "configuration": self.configuration | {"jobType": "QUERY"},
            "status": status,
            "statistics": self._get_statistics(),
        }

    def get_totals(self):
        processed = sum(statement.bill.bytes_processed for statement in self.statements)
        billed = 0 if self.dry_run else sum(statement.bill.bytes_billed for statement in self.statements)
        affected = {} if self.affected_rows is None else {"numDmlAffectedRows": str(self.affected_rows)}
        return {"totalBytesProcessed": str(processed), "totalBytesBilled": str(billed), "cacheHit": False, **affected}

    def _get_statistics(self):
        query = self.get_totals() | {"statementType": self.statement_type}
        if self.dry_run and self.result:
            query["schema"] = serialize_schema(self.result.fields)
        return {
            "creationTime": str(self.created),
            "startTime": str(self.created),
            "totalBytesProcessed": query["totalBytesProcessed"],
            "query": query,
            **({"endTime": str(self.ended)} if self.ended else {}),
            **({"numChildJobs": str(len(self.children))} if self.children else {}),
            **({"parentJobId": self.parent.id} if self.parent else {}),
        }
