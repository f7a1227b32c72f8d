"""`EventRow` and `ItemRow`: the expressions over one export row that hooks, filters and added columns receive.

The name and the operands of each `NamedExpression` here are hashed into stored fingerprints.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import attrs
import sqlalchemy as sa

from ga4sdk.errors import DefinitionError, UnknownNameError, suggest_name
from ga4sdk.export import ids, urls
from ga4sdk.export.columns import (
    DATE_COLUMN,
    EXPORT_TYPE_COLUMN,
    PROPERTY_ID_COLUMN,
    build_slot_reader,
    get_float_slot,
    get_raw_column,
    get_raw_item_field,
    lookup_typed_entry,
)
from ga4sdk.export.sources import Export
from ga4sdk.sql import lists
from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.functions import (
    MAX_TIMESTAMP_MICROS,
    coalesce,
    field,
    is_true,
    local_datetime,
    null_if_not_finite,
    struct,
    timestamp_from_micros,
    when,
)
from ga4sdk.sql.inference import parse_declared_type
from ga4sdk.sql.types import FLOAT, INTEGER, TEXT, Array, Expression

type Scrubber = Callable[[Expression], Expression]

_PARAMETERS_WITH_COLUMNS = ("batch_page_id", "batch_ordering_id")
"""GA4 exports these both as event parameters and as columns."""


class _RowAccessor:
    """Raises UnknownNameError, with the closest public name, for an unknown attribute."""

    def __getattr__(self, name: str) -> NoReturn:
        public_names = [attribute for attribute in dir(type(self)) if not attribute.startswith("_")]
        raise UnknownNameError(f"{type(self).__name__} has no {name!r}. {suggest_name(name, public_names)}")


@attrs.frozen(eq=False)
class ItemRow(_RowAccessor):
    """One element of an event's `items`. `EventRow.items` passes it to your function.

    Each method returns a SQLAlchemy expression that works on both engines.
    """

    _item: Expression
    _scrub: Scrubber | None

    def column(self, name: str) -> Expression:
        """Read a field of the item.

        Args:
            name: The field's name in the export, such as `item_id` or `price`.

        Returns:
            The field's value. A float that is not finite is NULL.

        Raises:
            UnknownNameError: If items have no field `name`.
        """
        return _sanitize_value(get_raw_item_field(self._item, name), self._scrub, is_inline=True)

    def param(self, key: str, type: Any = str) -> Expression:
        """Read an entry of the item's `item_params`.

        Args:
            key: The parameter's key. If it repeats, the first entry is read.
            type: `str`, `int`, `float` or `bool`.

        Returns:
            The value, or NULL if the parameter is missing or cannot be converted to `type`.

        Raises:
            DefinitionError: If `type` is not supported.
        """
        sql_type = parse_declared_type(type)
        value = lists.find_element(
            get_raw_item_field(self._item, "item_params"),
            lambda entry: field(entry, "key") == key,
            lambda entry: build_slot_reader(sql_type)(field(entry, "value")),
        )
        parameter = NamedExpression("item_param", value, key, sa.cast(sa.null(), sql_type), inline=True)
        return _sanitize_value(parameter, self._scrub, is_inline=True) if sql_type is TEXT else parameter

    def other_params(self, without: Iterable[str] = ()) -> Expression:
        """Read the item's parameters as a list.

        Args:
            without: The keys to exclude.

        Returns:
            A list of `key` and `value` structs, as for `EventRow.other_params`.
        """
        return _build_entry_list(get_raw_item_field(self._item, "item_params"), without, self._scrub)


@attrs.frozen(eq=False, slots=False)
class EventRow(_RowAccessor):
    """One event of the export. Hooks, filters and added columns receive it as their argument.

    Each method and property returns a SQLAlchemy expression that works on both engines. The model's
    `scrub_query_parameters` setting applies to the strings that it reads.

    Examples:
        >>> from ga4sdk.testing import Sandbox, event
        >>> sandbox = Sandbox("event_row_example")
        >>> events = ga4.Event(sandbox.source, preset="minimal")
        >>> _ = events.add_columns(rating=lambda row: row.param("stars", int))
        >>> [row["rating"] for row in sandbox.publish(events, event("rate", params={"stars": "5"}))]
        [5]
    """

    _exports: tuple[Export, ...] = ()
    _timestamp_param: str | None = None
    _scrub: Scrubber | None = None

    def column(self, path: str) -> Expression:
        """Read a scalar column of the export.

        Args:
            path: The column's dotted path, such as `stream_id` or `device.web_info.browser`.

        Returns:
            The column's value. It is NULL in shards that lack the column, and for a float that is not finite.

        Raises:
            UnknownNameError: If the export has no column at `path`.
            DefinitionError: If the column is a list.
        """
        column = get_raw_column(path)
        if isinstance(column.type, Array):
            raise DefinitionError(f"The column {path!r} is a list. Read it with param(), user_property() or items().")
        return _sanitize_value(column, self._scrub)

    def param(self, key: str, type: Any = str) -> Expression:
        """Read an event parameter from whichever of its value slots is set.

        Args:
            key: The parameter's key. If it repeats, the first entry is read.
            type: `str`, `int`, `float` or `bool`.

        Returns:
            The value, or NULL if the parameter is missing or cannot be converted to `type`.

        Raises:
            DefinitionError: If `type` is not supported.
        """
        return self._lookup_entry("event_params", key, type)

    def user_property(self, key: str, type: Any = str) -> Expression:
        """Read a user property from whichever of its value slots is set.

        Args:
            key: The property's key. If it repeats, the first entry is read.
            type: `str`, `int`, `float` or `bool`.

        Returns:
            The value, or NULL if the property is missing or cannot be converted to `type`.

        Raises:
            DefinitionError: If `type` is not supported.
        """
        return self._lookup_entry("user_properties", key, type)

    def url_param(self, key: str) -> Expression:
        """Read a query parameter of `page_location`.

        Args:
            key: The query parameter's name.

        Returns:
            The URL-decoded value, or NULL if the parameter is missing or empty.
        """
        return _sanitize_value(_extract_url_parameter(key), self._scrub)

    def items(self, each: Callable[[ItemRow], Any]) -> Expression:
        """Map a function over the event's items.

        Args:
            each: A function from an `ItemRow` to an expression, such as `lambda item: item.column("item_id")`.

        Returns:
            A list with one element per item.
        """
        return lists.transform(get_raw_column("items"), lambda item: each(ItemRow(item, self._scrub)))

    def other_params(self, without: Iterable[str] = ()) -> Expression:
        """Read the event's parameters as a list.

        `batch_page_id` and `batch_ordering_id` are excluded where the column of the same name is set.

        Args:
            without: The keys to exclude.

        Returns:
            A list of structs with a `key` and a `value`, which has `string_value`, `int_value` and `double_value`.
        """
        return _build_entry_list(get_raw_column("event_params"), without, self._scrub, _is_stored_in_column)

    def other_user_properties(self, without: Iterable[str] = ()) -> Expression:
        """Read the event's user properties as a list.

        Args:
            without: The keys to exclude.

        Returns:
            A list of `key` and `value` structs, as for `other_params`.
        """
        return _build_entry_list(get_raw_column("user_properties"), without, self._scrub)

    @property
    def name(self) -> Expression:
        """The `event_name`."""
        return get_raw_column("event_name")

    @property
    def date(self) -> Expression:
        """The event's date in the property's time zone."""
        return DATE_COLUMN

    @property
    def property_id(self) -> Expression:
        """The `property_id` of the event's export."""
        return PROPERTY_ID_COLUMN

    @property
    def export_type(self) -> Expression:
        """The type of the event's shard: `daily`, `fresh` or `intraday`."""
        return EXPORT_TYPE_COLUMN

    @property
    def ga_session_id(self) -> Expression:
        """The `ga_session_id` parameter as an integer. A session cookie that was sent in its place is parsed."""
        return ids.build_ga_session_id()

    @functools.cached_property
    def timestamp(self) -> Expression:
        """The event's time in UTC: the model's `timestamp_param` if it is set and valid, else `event_timestamp`."""
        exported_micros = get_raw_column("event_timestamp")
        if self._timestamp_param is None:
            return NamedExpression("timestamp", timestamp_from_micros(exported_micros))
        custom_millis = lookup_typed_entry("event_params", self._timestamp_param, INTEGER)
        custom_micros = when(custom_millis.between(1, MAX_TIMESTAMP_MICROS // 1000), custom_millis * 1000)
        micros = NamedExpression("micros", coalesce(custom_micros, exported_micros))
        return NamedExpression("timestamp", timestamp_from_micros(micros))

    @functools.cached_property
    def local_time(self) -> Expression:
        """The `timestamp` as a local datetime in the export's `timezone`."""
        *other_exports, last_export = self._exports
        cases = [(self.property_id == export.property_id, export.timezone) for export in other_exports]
        timezone = sa.case(*cases, else_=last_export.timezone) if cases else last_export.timezone
        timezone_names = sorted({export.timezone for export in self._exports})
        return NamedExpression("local_time", local_datetime(self.timestamp, timezone), *timezone_names)

    @functools.cached_property
    def page_location(self) -> Expression:
        """The page's URL."""
        return self.param("page_location")

    @functools.cached_property
    def page_host(self) -> Expression:
        """The host of `page_location`, in lower case."""
        return NamedExpression("page_host", urls.extract_host(self.page_location))

    @functools.cached_property
    def page_path(self) -> Expression:
        """The path of `page_location`."""
        return NamedExpression("page_path", urls.extract_path(self.page_location))

    @functools.cached_property
    def page_query(self) -> Expression:
        """The query string of `page_location`, not decoded."""
        return NamedExpression("page_query", urls.extract_query(self.page_location))

    def _lookup_entry(self, column_name: str, key: str, declared_type: Any) -> Expression:
        value = lookup_typed_entry(column_name, key, parse_declared_type(declared_type))
        return _sanitize_value(value, self._scrub) if value.type is TEXT else value


def _sanitize_value(value: Expression, scrub: Scrubber | None, *, is_inline: bool = False) -> Expression:
    """Replace a float that is not finite with NULL, and apply `scrub` to a string."""
    if value.type is FLOAT:
        return NamedExpression("finite", null_if_not_finite(value), value, inline=is_inline)
    if value.type is TEXT and scrub:
        return NamedExpression("scrubbed", scrub(value), value, inline=is_inline)
    return value


def _build_entry_list(
    entries: Expression,
    excluded_keys: Iterable[str],
    scrub: Scrubber | None,
    is_redundant_key: lists.ElementFunction | None = None,
) -> Expression:
    """Convert `entries` to their stored form, without `excluded_keys` and the keys that match `is_redundant_key`."""
    sorted_keys = sorted(set(excluded_keys))

    def is_included(entry: Expression) -> Expression:
        key = field(entry, "key")
        exclusions: list[Expression] = [key.in_(sorted_keys)]
        if is_redundant_key:
            exclusions.append(is_redundant_key(key))
        return ~is_true(sa.or_(*exclusions))

    def to_stored_entry(entry: Expression) -> Expression:
        slots = field(entry, "value")
        text = field(slots, "string_value")
        value = struct(
            string_value=scrub(text) if scrub else text,
            int_value=field(slots, "int_value"),
            double_value=get_float_slot(slots),
        )
        return struct(key=field(entry, "key"), value=value)

    included = lists.filter_elements(entries, is_included) if sorted_keys or is_redundant_key else entries
    stored_entries = lists.empty_if_null(lists.transform(included, to_stored_entry))
    return NamedExpression("other entries", stored_entries, entries, *sorted_keys, inline=True)


def _is_stored_in_column(key: Expression) -> Expression:
    return sa.or_(*(sa.and_(key == name, get_raw_column(name).is_not(None)) for name in _PARAMETERS_WITH_COLUMNS))


@functools.cache
def _extract_raw_query() -> Expression:
    """Extract the query string before scrubbing, so that scrubbing `gclid` does not change attribution."""
    return NamedExpression("query", urls.extract_query(lookup_typed_entry("event_params", "page_location", TEXT)))


@functools.cache
def _extract_url_parameter(key: str) -> Expression:
    encoded_value = NamedExpression(f"encoded {key}", urls.extract_encoded_parameter(_extract_raw_query(), key))
    return NamedExpression(f"url {key}", urls.decode_url(encoded_value))
