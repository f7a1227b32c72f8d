"""Fault injection and hooks.

`matching` is a regular expression that is searched for in the SQL of a job or statement, or in a request's "METHOD path
SQL". Each method registers a `Trigger` that fires at most `times` times, and returns it so that a test can check
`fire_count`. Dry runs fire no job or statement trigger.
"""

import itertools
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.fake_bigquery.errors import ApiError

_MESSAGES = {
    "rateLimitExceeded": "Exceeded rate limits: too many api requests per user per method for this user_method.",
    "jobRateLimitExceeded": "Job exceeded rate limits: Your table exceeded quota for table update operations.",
    "backendError": "Error encountered during execution. Retrying may solve the problem.",
}


@dataclass
class Trigger:
    event: str
    matches: Callable
    action: Callable
    times: float
    fire_count: int = 0


class Faults:
    def __init__(self):
        self._triggers = []
        self._lock = threading.Lock()

    def before_job(self, action, matching="", times=1):
        return self._add_trigger("job", _build_matcher(matching), action, times)

    def before_statement(self, action, matching="", times=1):
        return self._add_trigger("statement", _build_matcher(matching), action, times)

    def before_commit(self, action, matching="", times=1):
        """Run `action` before the COMMIT of a script that matches. It may run jobs while the transaction is open."""
        matches_script = _build_matcher(matching)

        def matches(job):
            return job.sql.upper().startswith("COMMIT") and matches_script(job.parent or job)

        return self._add_trigger("statement", matches, action, times)

    def before_request(self, action, matching="", times=1, skip=0):
        """Run `action` before each matching request, except the first `skip`."""
        matches, match_counter = _build_matcher(matching), itertools.count()
        return self._add_trigger(
            "request", lambda request: matches(request) and next(match_counter) >= skip, action, times
        )

    def fail_request(self, reason="backendError", matching="", times=1):
        """Return an HTTP error without side effects: 503 (backendError), 500 (internalError) or 403 (rate limit)."""
        return self._add_trigger("request", _build_matcher(matching), _build_failing_action(reason), times)

    def drop_response(self, matching="COMMIT", times=1):
        """Process the request, then close the connection without a response."""
        return self._add_trigger("response", _build_matcher(matching), _do_nothing, times)

    def fail_job(self, reason="backendError", matching="", times=1):
        return self.before_job(_build_failing_action(reason), matching, times)

    def fail_statement(self, reason="backendError", matching="", times=1):
        return self.before_statement(_build_failing_action(reason), matching, times)

    def fail_after_job(self, reason="backendError", matching="COMMIT", times=1):
        """Run the whole job but report a failure, so that a client may submit it again."""
        return self._add_trigger("end", _build_matcher(matching), _build_failing_action(reason), times)

    def run_job_twice(self, matching="COMMIT", times=1):
        """Run the job's script twice. The job has the result of the second run."""
        return self._add_trigger("repeat", _build_matcher(matching), _do_nothing, times)

    def clear(self):
        self._triggers = []

    def fire_trigger(self, event, subject):
        """Run the first active trigger for `event` that matches `subject`, and return whether there was one."""
        with self._lock:
            candidates = (
                trigger for trigger in self._triggers if trigger.event == event and trigger.fire_count < trigger.times
            )
            trigger = next((trigger for trigger in candidates if trigger.matches(subject)), None)
            if trigger is None:
                return False
            trigger.fire_count += 1
        trigger.action()
        return True

    def _add_trigger(self, event, matches, action, times):
        self._triggers.append(Trigger(event, matches, action, times))
        return self._triggers[-1]


def _build_matcher(pattern):
    search = re.compile(pattern, re.DOTALL).search
    return lambda subject: search(subject) if isinstance(subject, str) else not subject.dry_run and search(subject.sql)


def _build_failing_action(reason):
    def raise_error():
        raise ApiError(reason, _MESSAGES.get(reason, f"The job failed: {reason}"))

    return raise_error


def _do_nothing():
    pass
