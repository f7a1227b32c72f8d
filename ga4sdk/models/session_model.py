"""`SessionModel`, the base class of the tables that must be consistent with a Session, and its `EventReader`."""

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.base_tables.orders import build_purchases_table
from ga4sdk.builder.context import Context
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.fields import (
    Field,
    Param,
    create_column_field,
    create_keyed_field,
    create_reserved_fields,
    merge_fields,
)
from ga4sdk.builder.model import Model
from ga4sdk.errors import DefinitionError
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.export.sources import Export
from ga4sdk.models.item_lists import read_item_selections
from ga4sdk.models.session import Session
from ga4sdk.models.session_traffic import add_channel
from ga4sdk.sql.constructs import to_expression
from ga4sdk.sql.functions import micros, when
from ga4sdk.sql.relations import Query, Rows, create_placeholder, first_of_each
from ga4sdk.sql.types import Expression
from ga4sdk.state.table_spec import EVENTS_PLACEHOLDER, ByKey, IncrementalStrategy, Key, Table


class EventReader:
    """Builds expressions over one event, with a Session's filters, rules and scrubbing, and stores them in a table.

    `SessionModel.events` creates it. Each instance defines one private table, through one call of `store`.
    """

    def __init__(self, sessions: Session, context: Context, name: str, version: int | None) -> None:
        self._sessions, self._context, self._version = copy.copy(sessions), context, version
        self._projection = ProjectionBuilder(self._sessions, context._create_private_context(name))

    @property
    def event(self) -> EventRow:
        """The event's columns and parameters, as hooks receive them."""
        return self._projection.event

    @property
    def event_id(self) -> Expression:
        """The event's id. It is expensive to compute, so store it only for a few event names."""
        return self._projection.event_id

    @property
    def session_id(self) -> Expression:
        """The session's id, or NULL if the event has no session."""
        return self._projection.session_id

    @property
    def session_clock(self) -> Expression:
        """`ga_session_id` or, if the event has no session, its Unix time. Store it as `ByKey`'s `near` column."""
        return when(self.session_id.is_(None), micros(self.event.timestamp) // 1_000_000, self.event.ga_session_id)

    @property
    def position(self) -> dict[str, Expression]:
        """The sort keys of events, by column name: `event_timestamp` and the three batch fields."""
        batch_fields = {name: self.event.column(name) for name in EVENT_ORDER_COLUMNS[1:]}
        return {"event_timestamp": self.event.timestamp, **batch_fields}

    @property
    def touch(self) -> dict[str, Expression]:
        """The event's `source`, `medium`, `campaign`, `term`, `content` and `click_id`. `rule` is NULL if no touch."""
        return self._projection.touch

    @property
    def content_group(self) -> Expression:
        """The result of the Session's `content_group` hook."""
        return self._projection.content_group

    def fields(self, kind: str, params: Iterable[Param], *, beside: Iterable[str]) -> dict[str, Expression]:
        """Build the expressions of the event-level columns that a user configured.

        Args:
            kind: The source of the values: `event_params`, `user_properties` or `columns`.
            params: The columns to build, usually the value of a `params_setting`.
            beside: The names of the table's other columns.

        Returns:
            The expressions, by column name.

        Raises:
            DefinitionError: Two columns have the same name, or a column's name is in `beside`.
        """
        if kind == "columns":
            fields = [create_column_field(param) for param in params]
        else:
            fields = [create_keyed_field(kind, param) for param in params]
        return self._register_fields(fields, beside)

    def item_fields(
        self, params: Iterable[Param], *, beside: Iterable[str]
    ) -> dict[str, Callable[[ItemRow], Expression]]:
        """Build the getters of the item parameters that a user configured.

        Args:
            params: The item parameters to read.
            beside: The names of the table's other columns.

        Returns:
            By column name, a function from an item to the parameter's value.

        Raises:
            DefinitionError: Two columns have the same name, or a column's name is in `beside`.
        """
        fields = [create_keyed_field("items.item_params", param) for param in params]
        self._register_fields(fields, beside)
        return {field.name: field.build_expression for field in fields}

    def store(
        self,
        columns: Mapping[str, Any],
        *,
        names: Collection[str] | None = None,
        where: Expression | None = None,
        summary: Callable[[Rows], Query] | None = None,
    ) -> Table:
        """Define a private table of deduplicated events, with `date`, `property_id`, `session_id` and `columns`.

        Args:
            columns: Expressions over the event, by column name.
            names: The names of the events to store. Defaults to all events.
            where: A condition that the stored events must match.
            summary: A function from one date's rows to the SELECT to store instead. The SELECT must include `date` and
                `property_id`.

        Returns:
            The table, to pass to `context.read`.
        """
        key_columns = {"date": self.event.date, "property_id": self.event.property_id, "session_id": self.session_id}
        stored_columns = key_columns | {name: to_expression(column) for name, column in columns.items()}

        def select_stored_rows(rows: Rows) -> Query:
            query = sa.select(*(rows.c[name] for name in stored_columns))
            return summary(query.subquery()) if summary else query

        # A stored event_id must be unique, even if the Session skips deduplication.
        if "event_id" in stored_columns:
            self._sessions.skip = [step for step in self._sessions.skip if step != "deduplication"]
        if where is not None:
            self._sessions.add_filter(lambda event: where)
        if self._version is None:
            column_types = {name: column.type for name, column in stored_columns.items()}
            query = select_stored_rows(create_placeholder(EVENTS_PLACEHOLDER, column_types))
            self._projection.context.depends_on("query", *stored_columns.values(), query)
        return self._projection.build_table(
            {"event_id": self.event_id} | stored_columns,
            version=self._version or 0,
            event_names=names,
            query=select_stored_rows,
            id_only_breaks_ties="event_id" not in stored_columns,
        )

    def _register_fields(self, fields: list[Field], reserved_names: Iterable[str]) -> dict[str, Expression]:
        """Validate the fields' names, record their descriptions and fingerprints, and return their expressions."""
        merge_fields(self._context.model_name, create_reserved_fields(reserved_names, "table"), fields)
        self._context.describe({field.name: field.description for field in fields})
        return {field.name: self._projection.build_column(field) for field in fields}


class _ImplicitSession(Session):
    """The default Session of a model that was given only an export. It never replaces a user-defined `sessions`."""

    def _build_table(self, context: Context) -> Table:
        return attrs.evolve(super()._build_table(context), is_implicit=True)


class SessionModel(Model):
    """The base class of a model that uses the same events, session ids, touches, channels and purchases as a Session.

    `ByKey(..., near="ga_session_id")` ignores `near` if the Session's custom id does not determine `ga_session_id`.

    Args:
        sessions: The project's `Session`, or an export. An export selects the project's Session over that export, or
            a default Session if there is none.
        **settings: Values of the model's settings and hooks.

    Raises:
        DefinitionError: `sessions` is neither a Session nor an export.

    Examples:
        >>> class Searches(ga4.SessionModel):
        ...     name = "searches"
        ...
        ...     def query(self, context):
        ...         events = self.events(context, "events")
        ...         table = events.store({"term": events.event.param("search_term")}, names=["search"])
        ...         return sa.select(context.read(table))
        >>> searches, warehouse = Searches(ga4.FileExport("exports")), ga4.DuckDB("searches.duckdb")
        >>> _ = searches.publish(warehouse)
        >>> searches.read(warehouse).column_names
        ['date', 'property_id', 'session_id', 'term']
    """

    def __init__(self, sessions: Session | Export | Sequence[Export], **settings: Any) -> None:
        if not isinstance(sessions, Session | Export | list | tuple):
            raise DefinitionError(
                f"The first argument of {type(self).__name__} must be a ga4.Session or an export, got {sessions!r}."
            )
        super().__init__(**settings)
        self._has_explicit_session = isinstance(sessions, Session)
        self._sessions = sessions if isinstance(sessions, Session) else _ImplicitSession(sessions)

    def sessions(self, context: Context) -> Session:
        """Return the Session that this model builds on.

        Args:
            context: The argument of `query`.
        """
        models, sessions = context.registry.models, self._sessions
        if not self._has_explicit_session:
            matches = (model for model in models if isinstance(model, Session) and model.exports == sessions.exports)
            sessions = next(matches, sessions)
        # Registering the Session makes its session id that of every table, even if no model reads its rows.
        if sessions not in models:
            models.append(sessions)
        return sessions

    def read_sessions(self, context: Context, *needed: str, key: Key | None = None) -> Rows:
        """Read the Session's table.

        Args:
            context: The argument of `query`.
            *needed: The names of the columns that the table must have.
            key: The `key` argument of `context.read`.

        Returns:
            The rows that this run needs.

        Raises:
            DefinitionError: The table lacks a column in `needed`.
        """
        sessions = self.sessions(context)
        for name in needed:
            if name not in context.registry.get_table(sessions).schema.columns:
                raise DefinitionError(
                    f"Model {context.model_name!r} requires the column {name!r}, which {sessions.name!r} does not have."
                    " Check the Session's preset, skip and drop_columns."
                )
        return context.read(sessions, key=key)

    def events(self, context: Context, name: str) -> EventReader:
        """Return an `EventReader` that stores selected fields of the Session's events.

        Args:
            context: The argument of `query`.
            name: The private table's name, which must be unique within this model.
        """
        return EventReader(self.sessions(context), context, name, self._get_effective_version())

    def stage(
        self, context: Context, name: str, query: Callable[[Context], Query], incremental: IncrementalStrategy
    ) -> Table:
        """Define a private table for an intermediate result that needs its own incremental strategy.

        Args:
            context: The argument of `query`.
            name: The private table's name, which must be unique within this model.
            query: A function from the private table's context to its SELECT.
            incremental: The private table's strategy, such as `ByKey(...)`.

        Returns:
            The table, to pass to `context.read`.
        """
        incremental = self._resolve_near_column(incremental, context)
        return context.private(name, Model(query=query, incremental=incremental, version=self._get_effective_version()))

    def purchases(self, context: Context) -> Table:
        """Define a private table of the deduplicated purchase events, with their ids and revenue.

        Args:
            context: The argument of `query`.

        Returns:
            The table, to pass to `context.read`.
        """
        deduplicate_events = functools.partial(first_of_each, key=["date", "event_id"])
        return build_purchases_table(self.sessions(context), context, deduplicate_events, include_event_name=True)

    def selected_lists(self, context: Context, window: str | float) -> Rows:
        """Read the list and promotion with which each item was last selected.

        Args:
            context: The argument of `query`.
            window: The attribution window: `"session"` or a number of days.

        Returns:
            One row per attributed item, keyed by `date`, `event_id` and `position`.
        """
        return read_item_selections(self.sessions(context), window, context)

    def with_channel(self, context: Context, rows: Rows) -> Rows:
        """Add a `channel` column, computed by the Session's `channel` hook.

        Args:
            context: The argument of `query`.
            rows: Rows with the columns `source`, `medium` and `campaign`.

        Returns:
            `rows` with `site_category` and `channel`.
        """
        sessions = self.sessions(context)
        return add_channel(rows, "", sessions.site_categories, sessions.channel, context)

    def _build_table(self, context: Context) -> Table:
        context.incremental = self._resolve_near_column(self.incremental, context)
        return super()._build_table(context)

    def _get_effective_version(self) -> int | None:
        """Return `version`, or None if it does not cover the current query, which is then fingerprinted instead."""
        return self.version if self._is_versioned() else None

    def _resolve_near_column(self, incremental: IncrementalStrategy, context: Context) -> IncrementalStrategy:
        """Remove `near="ga_session_id"` from `incremental` if the session id does not determine that column."""
        if not isinstance(incremental, ByKey) or incremental.near != "ga_session_id":
            return incremental
        projection = ProjectionBuilder(self.sessions(context), context._create_private_context("sessions"))
        return attrs.evolve(incremental, near=projection.near_column)
