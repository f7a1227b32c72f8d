"""The aggregate columns that `Session.add_totals` accepts: `Count`, `HasEvent`, `Distinct` and `Sum`.

Do not rename these classes or their attributes: the class name is hashed into the session table's fingerprint, and
`repr(total)` identifies a total when columns are merged.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs
import sqlalchemy as sa

from ga4sdk.base_tables import aggregates
from ga4sdk.base_tables.aggregates import MergeableAggregate, RowExpression
from ga4sdk.builder import converters
from ga4sdk.builder.fields import Column, Field, Param, create_column_field, create_keyed_field, to_param
from ga4sdk.builder.hooks import require_condition
from ga4sdk.errors import CheckedKeywords, DefinitionError
from ga4sdk.export import schema
from ga4sdk.export.columns import convert_type
from ga4sdk.export.event_row import EventRow
from ga4sdk.sql import lists
from ga4sdk.sql.aggregates import as_decimal
from ga4sdk.sql.functions import when
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.types import FLOAT, INTEGER, Expression, SqlType


def _to_event_names(value: str | Sequence[str]) -> tuple[str, ...]:
    try:
        return converters.to_name_tuple(value)
    except ValueError:
        raise DefinitionError(f"Total.events must be an event name or a list of event names, got {value!r}.") from None


@attrs.frozen(kw_only=True)
class Total(CheckedKeywords):
    """The base class of the aggregate columns that `Session.add_totals` accepts.

    Attributes:
        events: The names of the events to aggregate. Defaults to all events.
        where: A function from an event to an additional filter condition.
        name: The column's name. Defaults to one derived from the other arguments, such as `add_to_cart_count`.
        description: The column's description. Defaults to one derived from the other arguments.
    """

    events: tuple[str, ...] = attrs.field(default=(), converter=_to_event_names)
    where: Callable[[EventRow], Any] | None = None
    name: str | None = None
    description: str = ""

    _name_template: ClassVar[str]
    _description_template: ClassVar[str]

    def _to_field(self) -> Field:
        """Return the column's name and description, with each event's input to the aggregate as its expression."""
        field_name = self._get_field_name()
        default_name = self._name_template.format(events="_or_".join(self.events) or "event", field=field_name)
        events_phrase = f"{' or '.join(self.events)} events".lstrip()
        if self.where:
            events_phrase += " that match a condition"
        description = self.description or self._description_template.format(events=events_phrase, field=field_name)
        return Field(normalize_identifier(self.name or default_name), repr(self), self._build_input, description)

    def _create_aggregate(self, name: str, build_input: RowExpression, input_type: SqlType) -> MergeableAggregate:
        """Return the aggregate of column `name`. `build_input` reads the staged input, whose type is `input_type`."""
        raise NotImplementedError

    def _get_field_name(self) -> str:
        return ""

    def _build_input(self, event: EventRow) -> Expression:
        return self._build_filter(event)

    def _build_filter(self, event: EventRow) -> Expression:
        conditions: list[Expression] = []
        if self.events:
            conditions.append(event.name.in_(sorted(self.events)))
        if self.where:
            conditions.append(require_condition("Total.where", self.where(event)))
        return sa.and_(sa.true(), *conditions)


@attrs.frozen
class Count(Total):
    """The number of a session's events that are named in `events`, such as `Count("add_to_cart")`."""

    events: tuple[str, ...] = attrs.field(default=(), converter=_to_event_names)
    _name_template = "{events}_count"
    _description_template = "The number of {events} in the session."

    def _create_aggregate(self, name: str, build_input: RowExpression, input_type: SqlType) -> MergeableAggregate:
        return aggregates.create_count(name, build_input)


@attrs.frozen
class HasEvent(Total):
    """Whether a session has an event that is named in `events`, such as `HasEvent("login")`."""

    events: tuple[str, ...] = attrs.field(default=(), converter=_to_event_names)
    _name_template = "has_{events}"
    _description_template = "Whether the session has any {events}."

    def _create_aggregate(self, name: str, build_input: RowExpression, input_type: SqlType) -> MergeableAggregate:
        return aggregates.create_logical_or(name, build_input)


@attrs.frozen
class _FieldTotal(Total):
    """A total over the values of an event parameter, an export column or an item field."""

    field: str | Param = attrs.field()

    def _resolve_field(self, default_type: Any = None) -> Field:
        """Return `field` as a `Field`. `default_type` applies to a parameter that declares no type."""
        param = to_param(self.field)
        field = self._create_field(param)
        if param.type is None and "params." in field.origin:
            return self._create_field(attrs.evolve(param, type=default_type))
        return field

    def _create_field(self, param: Param) -> Field:
        """Treat a `Param`, or an undotted name that is not an export column, as an event parameter."""
        is_export_column = isinstance(self.field, str) and self.field in schema.COLUMN_TYPES
        if is_export_column or isinstance(self.field, Column) or "." in param.name:
            return create_column_field(param)
        return create_keyed_field("event_params", param)

    def _get_field_name(self) -> str:
        return self._resolve_field().name


@attrs.frozen
class Distinct(_FieldTotal):
    """The number of distinct values of `field`, such as `Distinct("page_location")` or `Distinct("items.item_id")`."""

    _name_template = "distinct_{field}"
    _description_template = "The number of distinct values of {field} in the session's {events}."

    def _build_input(self, event: EventRow) -> Expression:
        field = self._resolve_field()
        if field.on_items:
            value = lists.filter_elements(event.items(field.build_expression), lambda element: element.is_not(None))
        else:
            value = field.build_expression(event)
        return when(self._build_filter(event), value)

    def _create_aggregate(self, name: str, build_input: RowExpression, input_type: SqlType) -> MergeableAggregate:
        return aggregates.create_distinct_count(name, build_input, is_array=self._resolve_field().on_items)


@attrs.frozen
class Sum(_FieldTotal):
    """The sum of `field`, such as `Sum("value", events="add_to_cart")` or `Sum("items.quantity")`. 0 if it has none."""

    _name_template = "total_{field}"
    _description_template = "The sum of {field} over the session's {events}."

    def _build_input(self, event: EventRow) -> Expression:
        field = self._resolve_field(float)
        if field.on_items:
            value = lists.aggregate_elements(event.items(field.build_expression), "sum", _to_exact_number)
        else:
            value = _to_exact_number(field.build_expression(event))
        return when(self._build_filter(event), value)

    def _create_aggregate(self, name: str, build_input: RowExpression, input_type: SqlType) -> MergeableAggregate:
        if input_type is INTEGER:
            return aggregates.create_integer_sum(name, build_input)
        return aggregates.create_decimal_sum(name, build_input)


def _to_exact_number(value: Expression) -> Expression:
    """Cast `value` to an integer or a decimal, whose sum does not depend on row order."""
    value_type = require_type(value, "Sum.field")
    if value_type is INTEGER:
        return sa.cast(value, INTEGER)
    return as_decimal(convert_type(value, FLOAT, value_type))
