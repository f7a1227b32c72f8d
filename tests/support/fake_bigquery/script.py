"""Sequential execution of a job's statements. Other jobs can run between any two statements."""

from tests.support.fake_bigquery import ddl, dml, queries
from tests.support.fake_bigquery.errors import ApiError, build_unsupported_error, require
from tests.support.fake_bigquery.statement import Statement
from tests.support.fake_bigquery.transactions import Transaction
from tests.support.fake_bigquery.variables import Variables
from tests.support.googlesql import SqlError
from tests.support.googlesql.lexing import split_statements

_DML_HANDLERS = {"INSERT": dml.run_insert, "DELETE": dml.run_delete, "UPDATE": dml.run_update}
_DDL_HANDLERS = {
    "CREATE_TABLE": ddl.run_create,
    "CREATE_TABLE_AS_SELECT": ddl.run_create,
    "CREATE_VIEW": ddl.run_create,
    "ALTER_TABLE": ddl.run_alter,
    "DROP_TABLE": ddl.run_drop,
    "DROP_VIEW": ddl.run_drop,
}


def run_job(job, store, faults):
    try:
        limit = store.limits.query_characters
        message = f"The query is too large. The maximum standard SQL query length is {limit / 1024:.2f}K characters."
        require(len(job.sql) <= limit, message, "invalid")
        faults.fire_trigger("job", job)
        for _ in range(2 if faults.fire_trigger("repeat", job) else 1):
            _ScriptRunner(job, store, faults).run()
        faults.fire_trigger("end", job)
    except ApiError as error:
        job.error = error
    finally:
        job.ended = store.get_time_ms()


class _ScriptRunner:
    def __init__(self, job, store, faults):
        self._job, self._store, self._faults = job, store, faults
        self._transaction = None
        self._variables = Variables()

    def run(self):
        texts = split_statements(self._job.sql)
        require(texts, "Syntax error: Unexpected end of script")
        try:
            if len(texts) == 1:
                self._run_statement(self._job, texts[0])
            else:
                self._run_children(texts)
        finally:
            if self._transaction:
                self._transaction.close()

    def _run_children(self, texts):
        self._job.statement_type = "SCRIPT"
        for text in texts:
            child = self._job.add_child(text, self._store.get_time_ms())
            self._run_child(child)
            if child.statement_type in (
                "SELECT",
                *_DML_HANDLERS,
                *_DDL_HANDLERS,
            ):  # As documented, DML and DDL replace it too.
                self._job.result = child.result
            if self._job.dry_run and child.statement_type in _DDL_HANDLERS:
                break

    def _run_child(self, child):
        try:
            self._run_statement(child, child.sql)
        except ApiError as error:
            child.error = error
            prefix = "Query error: " if error.reason == "invalidQuery" else ""
            raise ApiError(error.reason, prefix + str(error)) from None
        finally:
            child.ended = self._store.get_time_ms()
            self._job.location = child.location

    def _run_statement(self, job, text):
        self._faults.fire_trigger("statement", job)
        require(not self._job.cancelled, "Job execution was cancelled: User requested cancellation", "stopped")
        try:
            if self._variables.try_run_statement(text, job):
                return
            text = self._variables.substitute_system_variables(text)
            with self._store.lock:
                statement = Statement(text, job, self._store, self._transaction)
                job.statement_type = statement.analysis.type
                self._execute_statement(statement, job)
        except SqlError as error:
            raise ApiError("invalidQuery", str(error)) from None
        job.bill = statement.bill
        self._variables.record_statement(job)

    def _execute_statement(self, statement, job):
        statement_type = job.statement_type
        if statement_type == "SELECT":
            job.result = queries.run_select(statement)
        elif statement_type == "ASSERT":
            queries.run_assert(statement)
        elif statement_type in _DML_HANDLERS:
            job.affected_rows = _DML_HANDLERS[statement_type](statement)
        elif statement_type in _DDL_HANDLERS:
            require(not self._transaction, "DDL statements on permanent objects are not supported in a transaction")
            _DDL_HANDLERS[statement_type](statement)
        elif statement_type.endswith("_TRANSACTION"):
            self._control_transaction(statement.verb, job)
        else:
            raise build_unsupported_error(statement_type)

    def _control_transaction(self, verb, job):
        require(job.parent, "Transaction control statements are supported only in scripts or sessions")
        if verb == "BEGIN":
            require(not self._transaction, "Nested transactions are not supported")
            self._transaction = Transaction(self._store)
            return
        require(self._transaction, f"{verb} TRANSACTION needs an active transaction")
        if verb == "COMMIT":
            self._transaction.commit()
        self._transaction.close()
        self._transaction = None
