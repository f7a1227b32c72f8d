"""`Event`: a deduplicated table of the events with one name, or of all events."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder import converters
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.compiler import exclude_dropped_columns
from ga4sdk.builder.context import Context, ModelRegistry
from ga4sdk.builder.event_projection import ProjectionBuilder
from ga4sdk.builder.fields import Field, filter_event_fields, filter_item_fields, merge_fields
from ga4sdk.builder.model import Model
from ga4sdk.builder.settings import setting
from ga4sdk.export.sources import Export
from ga4sdk.models import event_columns, health_assertions
from ga4sdk.models.event_catalogue import CATALOGUE
from ga4sdk.models.item_lists import ATTRIBUTED_EVENTS, apply_item_list_attribution, attribution_window
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.relations import Query
from ga4sdk.state.table_spec import ByWindow, Table

_VERSION = 1
_KEY_COLUMNS = ("date", "property_id", "event_id")


class EventSettings(Builder):
    """The settings that `Event` and `EventFactory` share.

    Attributes:
        preset: `standard`, or `minimal` for only the columns that every event table has.
        exclude_params: Keys to omit from the arrays of remaining event parameters and user properties.
        item_list_attribution: Assigns each cart and purchase item the list in which it was last selected. The value is
            the attribution window: `"session"` or a number of days. None disables it.
    """

    preset: str = setting("standard", converters.one_of("minimal", "standard"))
    exclude_params: Sequence[str] = setting((), converters.to_name_tuple)
    item_list_attribution: str | float | None = setting(None, converters.optional(attribution_window))


class Event(EventSettings, Model):
    """A deduplicated table of the events named `event_name`, with typed parameters as columns.

    Args:
        source: The export or exports to read.
        event_name: The name of the events to include. None defines the table `events`, which has all events.
        **settings: Values of the model's settings and hooks.

    Examples:
        >>> logins = ga4.Event(ga4.FileExport("exports"), "login")
        >>> warehouse = ga4.DuckDB("events.duckdb")
        >>> _ = logins.publish(warehouse)
        >>> logins.read(warehouse).column_names[-2:]
        ['page_location', 'method']
    """

    event_name: str | None = setting(None, converters.optional(converters.validate_string), inherited=False)
    incremental = ByWindow(key="event_id", same_days=True)
    version = _VERSION

    def __init__(
        self, source: Export | Sequence[Export] | None = None, event_name: str | None = None, **settings: Any
    ) -> None:
        if event_name is not None:
            settings["event_name"] = event_name
        super().__init__(source, **settings)
        self.name = self.name or _get_default_name(self.event_name)
        self.description = self.description or _get_default_description(self.event_name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Set an attribute. Setting `event_name` also updates a `name` or `description` that was derived from it."""
        previous_event_name = self.event_name
        super().__setattr__(name, value)
        if name != "event_name":
            return
        if self.name == _get_default_name(previous_event_name):
            self.name = _get_default_name(self.event_name)
        if self.description == _get_default_description(previous_event_name):
            self.description = _get_default_description(self.event_name)

    @property
    def _default_clustering(self) -> tuple[str, ...]:
        return () if self.event_name else ("event_name", "session_id")

    def default_assertions(self) -> list[Assertion]:
        return health_assertions.create_event_assertions(self)

    def query(self, context: Context) -> Query:
        events = context.read(self._build_projection_table(context._create_private_context("events")))
        window = self._get_item_list_window()
        if window and "items" in events.c:
            return apply_item_list_attribution(events, self, window, context)
        return sa.select(events)

    def _build_table(self, context: Context) -> Table:
        """Store the projection as the public table itself, unless a query, a step or a join must follow it."""
        has_custom_query = "query" in vars(self) or type(self).query is not Event.query
        if has_custom_query or self._get_additions("steps") or self._get_item_list_window():
            return super()._build_table(context)
        return self._build_projection_table(context)

    def _get_additions(self, kind: str) -> list[Any]:
        """Omit the factory's item-level additions if the catalogue says that this event has no items."""
        known_event = CATALOGUE.get(self.event_name or "")
        if known_event is None or known_event.has_items or filter_item_fields(self._get_own_additions("fields")):
            return super()._get_additions(kind)
        inherited = self._factory._get_additions(kind) if self._factory else []
        event_level = [addition for addition in inherited if getattr(addition, "on_items", False) is not True]
        return [*event_level, *self._get_own_additions(kind)]

    def _is_sibling_column(self, name: str) -> bool:
        siblings: list[Event] = self._factory._get_own_additions("events") if self._factory else []
        return any(name in sibling._list_column_names() for sibling in siblings if sibling is not self)

    def _list_column_names(self) -> list[str]:
        """Return the projection's column names, without adding a model to any project."""
        projection = ProjectionBuilder(self, Context(ModelRegistry([]), self.name, self.name, None))
        return [field.name for field in self._get_fields(projection)]

    def _get_item_list_window(self) -> str | float | None:
        return self.item_list_attribution if self.event_name in (None, *ATTRIBUTED_EVENTS) else None

    def _build_projection_table(self, context: Context) -> Table:
        projection = ProjectionBuilder(self, context)
        fields = {field.name: field for field in self._get_fields(projection)}
        names = fields if context.is_private else exclude_dropped_columns(self.name, fields, self, _KEY_COLUMNS)
        context.describe({name: field.description for name, field in fields.items()})
        context.depends_on("exclude_params", sorted(self.exclude_params) if "event_params" in fields else [])
        context.depends_on("version", self.version)
        return projection.build_table(
            {name: projection.build_column(fields[name]) for name in names},
            version=_VERSION,
            event_names=None if self.event_name is None else [self.event_name],
            settings=None if context.is_private else self,
            assertions=self.default_assertions(),
        )

    def _get_fields(self, projection: ProjectionBuilder) -> list[Field]:
        """Return the event-level fields, followed by one `items` field that nests the item-level fields."""
        added = self._get_additions("fields")
        built_in = self._get_built_in_fields(projection, added)
        item_fields = merge_fields(self.name, filter_item_fields(built_in), filter_item_fields(added))
        event_fields = merge_fields(self.name, filter_event_fields(built_in), filter_event_fields(added))
        if not item_fields:
            return event_fields
        items = Field("items", "items", lambda _: projection.build_items(item_fields), "The event's items, in order.")
        return merge_fields(self.name, [], [*event_fields, items])

    def _get_built_in_fields(self, projection: ProjectionBuilder, added: list[Field]) -> list[Field]:
        fields = event_columns.create_base_fields(projection)
        if self.preset == "minimal":
            return fields
        if self.event_name is not None:
            has_items = bool(filter_item_fields(added))
            return fields + event_columns.create_named_event_fields(projection, self.event_name, has_items=has_items)
        fields += event_columns.create_all_events_fields(projection, self.skip)
        return fields + event_columns.create_remaining_key_fields([*fields, *added], self.exclude_params)


def _get_default_name(event_name: str | None) -> str:
    return "events" if event_name is None else normalize_identifier(event_name)


def _get_default_description(event_name: str | None) -> str:
    if event_name is None:
        return "One row per event, deduplicated."
    description = f"One row per {event_name} event, deduplicated."
    return f"{description} {CATALOGUE[event_name].description}" if event_name in CATALOGUE else description
