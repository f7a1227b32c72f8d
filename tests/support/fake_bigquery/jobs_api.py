"""The REST methods on jobs. A job runs to completion within the request that starts it."""

import re
import uuid

from tests.support.fake_bigquery.errors import build_unsupported_error, require
from tests.support.fake_bigquery.jobs import Job
from tests.support.fake_bigquery.script import run_job
from tests.support.fake_bigquery.serialization import paginate, serialize_row_page, serialize_schema
from tests.support.fake_bigquery.validation import validate_metadata

_UNSUPPORTED_SETTINGS = ("destinationTable", "queryParameters", "defaultDataset", "createSession", "useLegacySql")


class JobsApi:
    def __init__(self, store, faults):
        self.jobs = []
        self._store, self._faults = store, faults
        self._jobs_by_name = {}
        self._jobs_by_request_id = {}

    def insert_job(self, project, request):
        reference = request.body.get("jobReference", {})
        job = self._run_job(project, reference.get("jobId"), reference.get("location"), request.body["configuration"])
        if job.dry_run and job.error:
            raise job.error
        return job.to_resource()

    def run_query(self, project, request):
        body = request.body
        request_id = body.get("requestId") or uuid.uuid4()
        if request_id not in self._jobs_by_request_id:
            configuration = {"query": body, "labels": body.get("labels", {}), "dryRun": body.get("dryRun", False)}
            self._jobs_by_request_id[request_id] = self._run_job(project, None, body.get("location"), configuration)
        return self._serialize_results(self._jobs_by_request_id[request_id], body)

    def get_job(self, name, request):
        return self._find_job(name, request).to_resource()

    def get_query_results(self, name, request):
        return self._serialize_results(self._find_job(name, request), request.parameters)

    def cancel_job(self, name, request):
        job = self._find_job(name, request)
        job.cancelled = True
        return {"job": job.to_resource()}

    def list_jobs(self, project, request):
        """List the jobs of `project`, or the children of `parentJobId`, newest first."""
        parent = request.parameters.get("parentJobId")
        all_jobs = self._find_job(f"{project}.{parent}", request).children if parent else self._jobs_by_name.values()
        newest_first = [job for job in reversed(all_jobs) if job.project == project and (parent or not job.parent)]
        jobs, token = paginate(newest_first, request.parameters, self._store.limits.page_size)
        return {"jobs": [job.to_resource() for job in jobs], "nextPageToken": token}

    def _run_job(self, project, job_id, location, configuration):
        self._store.require_permission("bigquery.jobs.create", project)
        _validate_configuration(configuration)
        job = Job(project, job_id or uuid.uuid4().hex, location, configuration, self._store.get_time_ms())
        require(re.fullmatch(r"[\w-]{1,1024}", job.id, re.ASCII), f'Invalid job ID "{job.id}".', "invalid")
        if not job.dry_run:
            is_new = self._jobs_by_name.setdefault(f"{project}.{job.id}", job) is job
            require(is_new, f"Already Exists: Job {project}:{location or 'US'}.{job.id}", "duplicate")
        self.jobs.append(job)
        run_job(job, self._store, self._faults)
        self._jobs_by_name |= {f"{project}.{child.id}": child for child in job.children}
        return job

    def _find_job(self, name, request):
        job, location = self._jobs_by_name.get(name), request.parameters.get("location")
        exists = job and (not location or location.lower() == job.to_reference()["location"].lower())
        require(exists, f"Not found: Job {name}", "notFound")
        return job

    def _serialize_results(self, job, parameters):
        if job.error:
            raise job.error
        response = {"jobReference": job.to_reference(), "jobComplete": bool(job.ended), **job.get_totals()}
        if job.result and job.ended:
            response["schema"] = serialize_schema(job.result.fields)
            response |= serialize_row_page(job.result, job.result.fields, parameters, self._store.limits.page_size)
        return response


def _validate_configuration(configuration):
    if "query" not in configuration:
        raise build_unsupported_error("jobs other than queries")
    if settings := [name for name in _UNSUPPORTED_SETTINGS if configuration["query"].get(name)]:
        raise build_unsupported_error(", ".join(settings))
    validate_metadata(configuration)
