"""Builds a table's `EventProjection` from the settings and hooks of a `Builder`.

The labels passed to `depends_on` and the names of `NamedExpression` objects are stored in fingerprints. Changing one
changes the definition of published tables.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder import compiler
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.context import Context, ModelRegistry
from ga4sdk.builder.fields import Field
from ga4sdk.builder.hooks import require_condition, require_expression
from ga4sdk.builder.table_settings import TableSettings
from ga4sdk.errors import DefinitionError
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.event_row import EventRow
from ga4sdk.export.ids import (
    build_default_event_id,
    build_default_session_id,
    determines_ga_session_id,
    restrict_to_sessions,
)
from ga4sdk.export.projection import EventProjection
from ga4sdk.export.urls import SCRUBBING_REVISION, scrub_id_input, scrub_parameters
from ga4sdk.sql import lists
from ga4sdk.sql.constructs import NamedExpression, to_expression
from ga4sdk.sql.functions import coalesce, is_true, lower, matches, struct
from ga4sdk.sql.identifiers import escape_regex
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.relations import Query, Rows, create_placeholder
from ga4sdk.sql.types import INTEGER, TEXT, Array, Expression
from ga4sdk.state.table_spec import BATCH_FIELD_REVISION, EVENTS_PLACEHOLDER, FromExport, Table
from ga4sdk.traffic.domains import PAYMENT_PROVIDERS
from ga4sdk.traffic.touches import Rule, build_event_touch


class SessionIdProvider:
    """Marks the builder whose `get_unique_id` defines the session id of the whole project."""


def find_session_builder(registry: ModelRegistry, builder: Builder) -> Builder | None:
    """Return the Session that defines the session id of `builder`, preferring one that reads the same exports."""
    if isinstance(builder, SessionIdProvider):
        return builder
    providers = (model for model in registry.search_models() if isinstance(model, SessionIdProvider))
    candidates: list[Builder] = [provider for provider in providers if isinstance(provider, Builder)]
    for candidate in candidates:
        if candidate.exports == builder.exports:
            return candidate
    return candidates[0] if candidates else None


class ProjectionBuilder:
    """Builds the expressions that one table reads from the export.

    Each user-defined expression is added to the table's fingerprint on first use, so that a hook which the table does
    not use is no part of its definition.
    """

    def __init__(self, builder: Builder, context: Context) -> None:
        self.builder = builder
        self.context = context
        self.event = _create_event_row(builder)

    @functools.cached_property
    def session_key(self) -> Expression:
        """The result of the Session's `get_unique_id`."""
        sessions = find_session_builder(self.context.registry, self.builder)
        key = _build_unique_id(sessions, _create_event_row(sessions)) if sessions else build_default_session_id()
        return self._record_dependency(compiler.SESSION_ID_LABEL, key)

    @functools.cached_property
    def session_id(self) -> Expression:
        """`session_key`, or NULL for an event that belongs to no session."""
        return restrict_to_sessions(self.session_key)

    @property
    def near_column(self) -> str | None:
        """The `near` argument of `ByKey` for rows that are keyed by session."""
        return "ga_session_id" if determines_ga_session_id(self.session_key) else None

    @functools.cached_property
    def event_id(self) -> Expression:
        if isinstance(self.builder, SessionIdProvider):
            event_id = build_default_event_id()
        else:
            event_id = _build_unique_id(self.builder, self.event)
        return self._record_dependency("event id", event_id)

    @functools.cached_property
    def touch(self) -> dict[str, Expression]:
        """The event's source, medium, campaign, term, content, click_id and click_id_type, and the matching `rule`."""
        rules = self.builder.source_medium_rules(self.event)
        if not isinstance(rules, list | tuple) or not all(isinstance(rule, Rule) for rule in rules):
            raise DefinitionError(
                f"{self.context.model_name}'s source_medium_rules must return a list of ga4.Rule(...)."
            )
        # Python's True is a valid catch-all in the last rule, and a mistake in any other.
        has_catch_all = bool(rules) and rules[-1].condition is True
        for rule in rules[:-1] if has_catch_all else rules:
            require_condition("A Rule's first argument", rule.condition)
        expressions = (to_expression(expression) for rule in rules for expression in rule.expressions)
        self.context.depends_on("source_medium_rules", *expressions)
        exclusions = self.builder.referral_exclusions
        # The default list is stored as False, so that a release can extend it without changing definitions.
        self.context.depends_on("referral_exclusions", False if exclusions == PAYMENT_PROVIDERS else sorted(exclusions))
        return build_event_touch(self.event, rules, exclusions)

    @functools.cached_property
    def content_group(self) -> Expression:
        group = require_expression(f"{self.context.model_name}: content_group", self.builder.content_group(self.event))
        return self._record_dependency("content_group", group)

    @functools.cached_property
    def filter_condition(self) -> Expression | None:
        """The conjunction of the builder's filters, or None if it has none."""
        model_name = self.context.model_name
        conditions = [
            require_condition(f"{model_name}: a filter", build_condition(self.event))
            for build_condition in self.builder._get_additions("filters")
        ]
        is_bot = require_condition(f"{model_name}: is_bot", self.builder.is_bot(self.event))
        if not isinstance(is_bot, sa.False_):
            conditions.append(~is_true(is_bot))
        conditions += _build_setting_conditions(self.builder, self.event)
        if not conditions:
            return None
        return self._record_dependency("filter", NamedExpression("keep", is_true(sa.and_(*conditions)), *conditions))

    def build_column(self, field: Field) -> Expression:
        """Return the value of `field` for the event or, for an item field, the array of its values."""
        column = self.event.items(field.build_expression) if field.on_items else field.build_expression(self.event)
        if field.param is None:
            return column
        self._record_dependency(f"column {field.name}", column)
        return lists.normalize_for_storage(column) if isinstance(column.type, Array) else column

    def build_items(self, fields: Sequence[Field]) -> Expression:
        """Return the event's items as an array of structs with `fields`."""

        def build_struct(item: Any) -> Expression:
            values = {field.name: field.build_expression(item) for field in fields}
            for field in fields:
                if field.param:
                    self._record_dependency(f"item field {field.name}", values[field.name])
            return struct(**values)

        return lists.empty_if_null(self.event.items(build_struct))

    def build_table(
        self,
        columns: Mapping[str, Expression],
        *,
        version: int,
        event_names: Collection[str] | None = None,
        query: Callable[[Rows], Query] | None = None,
        id_only_breaks_ties: bool = False,
        is_unfiltered: bool = False,
        settings: TableSettings | None = None,
        assertions: Sequence[Assertion] = (),
    ) -> Table:
        """Compile the table that stores `columns` for each event, deduplicated by `event_id`.

        Args:
            columns: Expressions over the event, by column name.
            version: The version of the built-in logic behind `columns` and `query`.
            event_names: The events to read. The default is the builder's `include_events`.
            query: A function from the projected rows to a SELECT that is stored instead of them.
            id_only_breaks_ties: Whether `event_id` serves only for deduplication, so that it need not be computed for
                an event whose order is unique.
            is_unfiltered: Whether to keep filtered and duplicate events.
            settings: The settings of a public table, or None for a private one.
            assertions: The default assertions of a public table.
        """
        builder = self.builder
        is_deduplicated = "deduplication" not in builder.skip and not is_unfiltered
        names = builder.include_events if event_names is None and not is_unfiltered else event_names
        projection = EventProjection(
            columns,
            frozenset(names) if names else None,
            None if is_unfiltered else self.filter_condition,
            "event_id" if is_deduplicated else None,
            # With `timestamp_param`, events can tie although their timestamps in the export differ.
            id_only_breaks_ties and is_deduplicated and builder.timestamp_param is None,
        )
        self.context.depends_on(compiler.LOGIC_LABEL, version)
        self.context.depends_on("event names", sorted(event_names or ()))
        self.context.depends_on("deduplication", is_deduplicated)
        self.context.depends_on("scrub_query_parameters", sorted(builder.scrub_query_parameters))
        self.context.depends_on("timestamp_param", builder.timestamp_param)
        if builder.scrub_query_parameters:
            self.context.add_revision(SCRUBBING_REVISION)
        has_batch_fields = bool(columns.keys() & EVENT_ORDER_COLUMNS[1:])
        if has_batch_fields and projection.id_only_breaks_ties and not projection.has_event_order:
            self.context.add_revision(BATCH_FIELD_REVISION)
        summary = query(create_placeholder(EVENTS_PLACEHOLDER, projection.column_types)) if query else None
        strategy = FromExport(builder.exports, projection, uses_timezone="local_time" in vars(self.event))
        return compiler.compile_export_table(settings or TableSettings(), self.context, strategy, summary, assertions)

    def _record_dependency(self, label: str, expression: Expression) -> Expression:
        """Add `expression` to the table's fingerprint under `label`, and return it."""
        self.context.depends_on(label, expression)
        return expression


def _build_setting_conditions(builder: Builder, event: EventRow) -> Iterator[Expression]:
    """Yield the conditions of the `include_*` and `exclude_*` settings."""
    if builder.include_events:
        yield event.name.in_(sorted(builder.include_events))
    if builder.exclude_events:
        yield ~is_true(event.name.in_(sorted(builder.exclude_events)))
    if builder.include_hostnames:
        yield coalesce(_build_host_condition(event, builder.include_hostnames), True)
    if builder.exclude_hostnames:
        yield ~is_true(_build_host_condition(event, builder.exclude_hostnames))
    if builder.exclude_debug:
        yield ~_build_debug_condition(event)


def _build_host_condition(event: EventRow, hosts: Sequence[str]) -> Expression:
    """Return whether the event's host is in `hosts`, or NULL if it has none. `*.example.com` matches any subdomain."""
    event_host = NamedExpression("host", coalesce(event.page_host, lower(event.column("device.web_info.hostname"))))
    patterns = (".+" + escape_regex(host[1:]) if host.startswith("*.") else escape_regex(host) for host in hosts)
    return NamedExpression("on hosts", matches(event_host, f"^(?:{'|'.join(patterns)})$"), *hosts)


def _build_debug_condition(event: EventRow) -> Expression:
    flags = (is_true(event.param(key, bool)) for key in ("debug_mode", "debug_event"))
    return NamedExpression("is debug", sa.or_(*flags))


def _create_event_row(builder: Builder, scrub: Callable[..., Expression] = scrub_parameters) -> EventRow:
    names = tuple(builder.scrub_query_parameters)
    return EventRow(builder.exports, builder.timestamp_param, functools.partial(scrub, names=names) if names else None)


def _build_unique_id(builder: Builder, event: EventRow) -> Expression:
    """Call `builder.get_unique_id` and validate the type of its result."""
    subject = f"{getattr(builder, 'name', type(builder).__name__)}: get_unique_id"
    key = require_expression(subject, builder.get_unique_id(event))
    if builder.scrub_query_parameters and require_type(key, "get_unique_id's result") is INTEGER:
        key = require_expression(subject, builder.get_unique_id(_create_event_row(builder, scrub_id_input)))
    if require_type(key, "get_unique_id's result") not in (INTEGER, TEXT):
        raise DefinitionError(
            f"{subject} must return an integer or text expression. ga4.hash_id(...) hashes any values to an integer."
        )
    return key
