"""One statement, bound to the tables that it references."""

import datetime as dt
import functools
import itertools

from tests.support.fake_bigquery.analysis.statements import analyze_sql
from tests.support.fake_bigquery.billing import Bill
from tests.support.fake_bigquery.errors import build_unsupported_error, format_legacy_name, require
from tests.support.fake_bigquery.sources import SummarySource, TableSource, WildcardSource
from tests.support.fake_bigquery.store import get_dataset_name
from tests.support.fake_bigquery.subqueries import UnionSource, extract_inputs, extract_shard_unions, pad_date_ranges
from tests.support.googlesql.lexing import find_quoted_table_names, iter_top_level_tokens, replace_code, replace_names
from tests.support.googlesql.relations import Relation
from tests.support.googlesql.service import evaluate_validated_query

_VERBS_WITH_TARGET = {"CREATE", "DROP", "ALTER", "INSERT", "DELETE", "UPDATE"}
_DDL_VERBS = {"CREATE", "DROP", "ALTER"}


class Statement:
    """A statement of a job. `text` is the submitted SQL, and `sql` the same with its views inlined."""

    def __init__(self, text, job, store, transaction):
        self.text, self.job, self.store, self.transaction = text, job, store, transaction
        self.bill = Bill()
        self.evaluate_constant = functools.cache(self._evaluate_constant)
        self._snapshot = transaction and transaction.tables
        self.verb = next(iter_top_level_tokens(text))[0].upper()
        self.target_reference, head, body = self._split_after_target()
        self.target = self.target_reference and self._resolve_name(self.target_reference)
        is_view = "VIEW" in head.upper().split()  # A view stores its text.
        body, self._unions = self._extract_subqueries(body) if store.split_subqueries and not is_view else (body, {})
        self.sql = head + self._inline_views(body)
        needs_target = self.verb not in _DDL_VERBS or (self.verb == "ALTER" and store.find_table(self.target))
        names = find_quoted_table_names(self.sql if needs_target else self.sql[len(head) :])
        self.sources = {name: self._unions.get(name) or self._bind_source(self._resolve_name(name)) for name in names}
        self._validate_table_count(self.sources)
        self.analysis = self.analyze(self.sql)

    def analyze(self, sql):
        return analyze_sql(
            sql, {name: self.sources[name].fields for name in find_quoted_table_names(sql) if name in self.sources}
        )

    def get_target_table(self):
        return self.store.get_table(self.target, self._snapshot)

    def scan(self):
        """Return the rows that the statement reads, by table name, and add their bytes to `bill`."""
        relations = {name: Relation(source.fields, []) for name, source in self.sources.items()}
        for name, source in self.sources.items():
            if reads := [read for read in self.analysis.reads if read.table == name]:
                relations[name], sizes = source.scan(reads, self.evaluate_constant)
                self.bill.read |= sizes
        for name in self.bill.read:
            self.store.require_permission("bigquery.tables.getData", name)
        self._validate_table_count(self.bill.read)
        return relations

    def enforce_byte_limit(self):
        limit, required_bytes = self.job.maximum_bytes_billed, self.bill.bytes_billed
        message = f"Query exceeded limit for bytes billed: {limit}. {required_bytes} or higher required."
        require(limit is None or required_bytes <= limit, message, "bytesBilledLimitExceeded")

    def evaluate(self, sql, relations):
        """Evaluate `sql` on `relations`. The current time is the store's, and is fixed during a transaction."""
        milliseconds = self.transaction.start_time_ms if self.transaction else self.store.get_time_ms()
        now = f"TIMESTAMP '{dt.datetime.fromtimestamp(milliseconds / 1000, dt.UTC)}'"
        if "current_" in sql.lower():
            sql = replace_code(sql, r"\bCURRENT_TIMESTAMP\(\)", now)
            sql = replace_code(sql, r"\bCURRENT_DATE\(\)", f"DATE({now})")
            sql = replace_code(sql, r"\bCURRENT_DATE\(", f"DATE({now}, ")
        # With numbered aliases, a query hits the cache even if a staging table's name has changed.
        aliases = {name: f"table.{index}" for index, name in enumerate(relations)}
        sql = replace_names(sql, {name: f"`{alias}`" for name, alias in aliases.items()})
        return evaluate_validated_query(sql, dict(zip(aliases.values(), relations.values(), strict=True)))

    def _evaluate_constant(self, expression):
        return self.evaluate(f"SELECT {expression} AS value", {}).to_dicts()[0]["value"]

    def _split_after_target(self):
        if self.verb not in _VERBS_WITH_TARGET:
            return None, "", self.text
        for token in itertools.islice(iter_top_level_tokens(self.text), 9):
            if "." in (token["name"] or ""):
                return token["name"], self.text[: token.end()], self.text[token.end() :]
        raise build_unsupported_error("a target that is not written as `project.dataset.table`")

    def _resolve_name(self, name):
        """Return the fully qualified `name`. A job without a location takes that of its first dataset."""
        name = name if name.count(".") > 1 else f"{self.job.project}.{name}"
        dataset = get_dataset_name(name)
        location = self.store.datasets.get(dataset, {}).get("location", "")
        self.job.location = self.job.location or location or "US"
        message = f"Not found: Dataset {format_legacy_name(dataset)} was not found in location {self.job.location}"
        require(location.lower() == self.job.location.lower(), message, "notFound")
        return name

    def _inline_views(self, sql, depth=0):
        require(depth <= 16, "Too many levels of nested views")
        names = (name for name in find_quoted_table_names(sql) if name not in self._unions)
        tables = {name: self.store.find_table(self._resolve_name(name)) for name in names}
        views = {name: table.settings["view"] for name, table in tables.items() if table and table.is_view}
        texts = {name: view.get("renamedQuery", view["query"]) for name, view in views.items()}
        return replace_names(sql, {name: f"({self._inline_views(text, depth + 1)}\n)" for name, text in texts.items()})

    def _extract_subqueries(self, sql):
        """Return `sql` with table names in place of the subqueries that run separately, and each name's source."""
        sql, sources = extract_inputs(sql, self._bind_subquery)
        sql, unions = extract_shard_unions(sql)
        sources |= {name: UnionSource(list(map(self._bind_subquery, selects))) for name, selects in unions.items()}
        return pad_date_ranges(sql), sources

    def _bind_subquery(self, sql):
        return Statement(sql, self.job, self.store, self.transaction)

    def _bind_source(self, name):
        if name.endswith(("*", ".__TABLES__")):
            self.store.require_permission("bigquery.tables.list", get_dataset_name(name))
        if name.endswith("*"):
            return WildcardSource(name[:-1], self.store.list_tables(name[:-1]))
        if name.endswith(".__TABLES__") and self.store.has_tables_summary:
            return SummarySource(self.store.list_tables(f"{get_dataset_name(name)}."))
        return TableSource(self.store.get_table(name, self._snapshot))

    def _validate_table_count(self, tables):
        limit = self.store.limits.tables_per_query
        require(len(tables) <= limit, f"Too many tables, views and user-defined functions for query: Max: {limit}")
