"""`Builder`: the base class of `Session`, `Event`, `EventFactory` and `Transaction`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import sqlalchemy as sa

from ga4sdk.builder import converters
from ga4sdk.builder.fields import Column, Param, create_column_field, create_keyed_field, to_param
from ga4sdk.builder.hooks import accepts_argument_count
from ga4sdk.builder.settings import setting
from ga4sdk.builder.table_settings import TableSettings
from ga4sdk.errors import DefinitionError
from ga4sdk.export.event_row import EventRow
from ga4sdk.export.ids import build_default_event_id
from ga4sdk.export.sources import Export
from ga4sdk.sql.types import Expression
from ga4sdk.traffic.domains import PAYMENT_PROVIDERS, normalize_hosts
from ga4sdk.traffic.touches import Rule, build_default_rules

SKIPPABLE_STEPS = ("source_medium", "channel", "last_non_direct", "deduplication", "transaction_deduplication")


def _normalize_hostnames(value: object) -> tuple[str, ...]:
    """Lower-case and sort the hostnames in `value`, and remove any scheme, port and trailing slash."""
    hosts = (host.strip().lower().rpartition("://")[2].removesuffix("/") for host in converters.to_name_tuple(value))
    return tuple(sorted({re.sub(r":\d+$", "", host) for host in hosts}))


def _normalize_referral_exclusions(value: object) -> tuple[str, ...]:
    return tuple(normalize_hosts(converters.to_name_tuple(value)))


def _validate_source(value: Any) -> Export | tuple[Export, ...]:
    exports: tuple[Export, ...] = converters.to_tuple(value)
    if not exports or not all(isinstance(export, Export) for export in exports):
        raise converters.RequirementError("a ga4.FileExport(path), a ga4.BigQueryExport(dataset) or a list of them")
    if len(exports) == 1:
        return exports[0]
    property_ids = [export.property_id for export in exports]
    if None in property_ids or len(set(property_ids)) < len(property_ids):
        raise ValueError("Each export in a list must have a distinct property_id.")
    return exports


class Builder(TableSettings, hooks=["get_unique_id", "source_medium_rules", "is_bot", "content_group"]):
    """The base class of the models that read the export. Each `add_*` method mutates the builder and returns it.

    Attributes:
        source: The export, or a list of exports for several properties.
        include_events: If not empty, only events with these names are read.
        exclude_events: Events with these names are excluded.
        include_hostnames: If not empty, only events on these hosts are read, and events with no host, such as an app's.
        exclude_hostnames: Events on these hosts are excluded. `*.example.com` matches every subdomain.
        exclude_debug: Whether to exclude events that were sent in debug mode.
        scrub_query_parameters: Query parameters to remove from every stored URL.
        timestamp_param: An event parameter with the event's time in milliseconds. Where present, it overrides the
            export's timestamp.
        referral_exclusions: Hosts that never count as a referral. The default is `PAYMENT_PROVIDERS`.
        skip: Built-in steps to disable: any of `source_medium`, `channel`, `last_non_direct`, `deduplication` and
            `transaction_deduplication`.
        max_delay_days: The maximum age of the newest date before the `timeliness` assertion fails.

    Raises:
        DefinitionError: A setting or hook is unknown or has an invalid value.

    Examples:
        >>> page_views = ga4.Event(ga4.FileExport("exports"), "page_view", preset="minimal", exclude_debug=True)
        >>> page_views.add_event_params(ga4.Param("ga_session_number", int, rename="visit_number"))
        <Event page_view>
        >>> result = page_views.add_columns(is_home=lambda event: event.page_path == "/").publish()
        >>> page_views.read().column_names[-2:]
        ['visit_number', 'is_home']
    """

    source: Export | Sequence[Export] = setting((), _validate_source)
    include_events: Sequence[str] = setting((), converters.to_name_tuple)
    exclude_events: Sequence[str] = setting((), converters.to_name_tuple)
    include_hostnames: Sequence[str] = setting((), _normalize_hostnames)
    exclude_hostnames: Sequence[str] = setting((), _normalize_hostnames)
    exclude_debug: bool = setting(False, converters.validate_bool)
    scrub_query_parameters: Sequence[str] = setting((), converters.to_name_tuple)
    timestamp_param: str | None = setting(None, converters.optional(converters.validate_string))
    referral_exclusions: Sequence[str] = setting(PAYMENT_PROVIDERS, _normalize_referral_exclusions)
    skip: Sequence[str] = setting((), converters.subset_of(*SKIPPABLE_STEPS))
    max_delay_days: int = setting(3, converters.validate_day_count)

    def __init__(self, source: Export | Sequence[Export] | None = None, **settings: Any) -> None:
        if source is not None:
            settings["source"] = source
        super().__init__(**settings)

    @property
    def exports(self) -> tuple[Export, ...]:
        """The value of `source` as a tuple. Raises DefinitionError if `source` is not set."""
        if not self.source:
            raise DefinitionError(
                f"{type(self).__name__} has no source. Pass a ga4.FileExport(path) or a ga4.BigQueryExport(dataset)."
            )
        return (self.source,) if isinstance(self.source, Export) else tuple(self.source)

    def add_columns(self, *columns: str | Param, **computed: Callable[[EventRow], Any]) -> Self:
        """Add fields of the export, or computed columns.

        Args:
            *columns: Paths in the export, such as `"geo.city"`, or `Param` or `Column` objects.
            **computed: By column name, a function from the event to an expression.

        Returns:
            This builder, for chaining.

        Raises:
            DefinitionError: A path is unknown, or a value of `computed` is not a function of one argument.
        """
        return self._add_column_fields(columns, computed, on_items=False)

    def add_event_params(self, *params: str | Param) -> Self:
        """Add event parameters as columns.

        Args:
            *params: Parameter keys, which are read as text, or `Param` objects.

        Returns:
            This builder, for chaining.
        """
        return self._add_keyed_fields("event_params", params)

    def add_user_properties(self, *properties: str | Param) -> Self:
        """Add user properties as columns.

        Args:
            *properties: Property keys, which are read as text, or `Param` objects.

        Returns:
            This builder, for chaining.
        """
        return self._add_keyed_fields("user_properties", properties)

    def add_query_parameters(self, *parameters: str | Param) -> Self:
        """Add URL-decoded parameters of the page's query string as columns.

        Args:
            *parameters: Parameter names, or `Param` objects.

        Returns:
            This builder, for chaining.
        """
        return self._add_keyed_fields("query_parameters", parameters)

    def add_item_columns(self, *columns: str | Param, **computed: Callable[[Any], Any]) -> Self:
        """Add fields to each element of `items`. On a `Session`, they become columns aggregated over its items.

        Args:
            *columns: Field names of the export's items, such as `"item_brand"`, or `Param` or `Column` objects.
            **computed: By field name, a function from the item to an expression.

        Returns:
            This builder, for chaining.

        Raises:
            DefinitionError: A field is unknown, or a value of `computed` is not a function of one argument.
        """
        return self._add_column_fields(columns, computed, on_items=True)

    def add_item_params(self, *params: str | Param) -> Self:
        """Add item parameters, which are stored like the fields of `add_item_columns`.

        Args:
            *params: Parameter keys, which are read as text, or `Param` objects.

        Returns:
            This builder, for chaining.
        """
        return self._add_keyed_fields("items.item_params", params)

    def add_source_medium_rules(self, *rules: Rule | Callable[[EventRow], Rule | Sequence[Rule]]) -> Self:
        """Add traffic source rules that take precedence over the built-in ones.

        Args:
            *rules: Functions from the event to one or more rules, or `Rule` objects whose arguments may be functions
                of the event.

        Returns:
            This builder, for chaining.
        """
        return self._append_additions("rules", _flatten_arguments(rules))

    def add_filter(self, condition: Callable[[EventRow], Any]) -> Self:
        """Keep only the events that meet `condition`.

        Args:
            condition: A function from the event to a boolean expression. NULL counts as false.

        Returns:
            This builder, for chaining.

        Raises:
            DefinitionError: `condition` is not a function of one argument.
        """
        if not accepts_argument_count(condition, 1):
            raise DefinitionError(f"{condition!r} is not a filter. Pass a function: lambda event: event.name != 'x'.")
        return self._append_additions("filters", [condition])

    def get_unique_id(self, event: EventRow) -> Expression:
        """Build the key by which events are deduplicated or, on a `Session`, grouped. This is a hook.

        Args:
            event: The event's fields.

        Returns:
            An integer or text expression.
        """
        return self._factory.get_unique_id(event) if self._factory else build_default_event_id()

    def source_medium_rules(self, event: EventRow) -> list[Rule]:
        """List the rules that assign a touch to an event. This is a hook.

        Args:
            event: The event's fields.

        Returns:
            The rules in order of precedence: the first that matches applies.
        """
        added = [rule for addition in self._get_own_additions("rules") for rule in _resolve_rules(addition, event)]
        return [*added, *(self._factory.source_medium_rules(event) if self._factory else build_default_rules(event))]

    def is_bot(self, event: EventRow) -> Expression:
        """Build the condition that excludes an event as bot traffic. This is a hook.

        Args:
            event: The event's fields.

        Returns:
            A boolean expression. The default is false, because GA4 already drops known bots.
        """
        return self._factory.is_bot(event) if self._factory else sa.false()

    def content_group(self, event: EventRow) -> Expression:
        """Build the content group of an event's page. This is a hook.

        Args:
            event: The event's fields.

        Returns:
            A text expression. The default is the event parameter `content_group`.
        """
        return self._factory.content_group(event) if self._factory else event.param("content_group")

    def share_events_with(self, other: Builder) -> Self:
        """Copy the source, filters, scrubbing, timestamp and touch rules of `other`, so that both read the same events.

        Args:
            other: The builder to copy from, usually the project's `Session`.

        Returns:
            This builder, for chaining.
        """
        for name in Builder._settings.keys() - TableSettings._settings.keys():
            vars(self)[name] = getattr(other, name)
        for hook in ("source_medium_rules", "is_bot", "content_group"):
            setattr(self, hook, getattr(other, hook))
        return self._append_additions("filters", other._get_additions("filters"))

    @property
    def _factory(self) -> Builder | None:
        return self._parent if isinstance(self._parent, Builder) else None

    def _add_column_fields(
        self, columns: Iterable[str | Param], computed: Mapping[str, Callable[[Any], Any]], *, on_items: bool
    ) -> Self:
        params = [to_param(column) for column in _flatten_arguments(columns)]
        params += [Column(name, value=function) for name, function in computed.items()]
        return self._append_additions("fields", [create_column_field(param, on_items=on_items) for param in params])

    def _add_keyed_fields(self, collection: str, params: Iterable[str | Param]) -> Self:
        fields = [create_keyed_field(collection, to_param(param)) for param in _flatten_arguments(params)]
        return self._append_additions("fields", fields)


def _flatten_arguments(arguments: Iterable[Any]) -> list[Any]:
    """Replace each list or tuple in `arguments` with its elements."""
    return [element for argument in arguments for element in converters.to_tuple(argument)]


def _resolve_rules(addition: Any, event: EventRow) -> list[Any]:
    """Return the rules of one argument of `add_source_medium_rules`, with its functions applied to `event`."""
    if not isinstance(addition, Rule):
        return _flatten_arguments([addition(event) if callable(addition) else addition])
    arguments = attrs.asdict(addition, recurse=False)
    return [Rule(**{name: value(event) if callable(value) else value for name, value in arguments.items()})]
