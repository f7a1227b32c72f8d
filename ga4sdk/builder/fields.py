"""`Param` and `Column`, with which users declare a column, and `Field`, the resolved form that builders use."""

from collections.abc import Callable, Iterable
from typing import Any

import attrs
import sqlalchemy as sa

from ga4sdk.builder.hooks import accepts_argument_count, require_expression
from ga4sdk.errors import CheckedKeywords, DefinitionError, suggest_name
from ga4sdk.export import schema
from ga4sdk.export.columns import convert_type, get_raw_column
from ga4sdk.sql.aggregates import as_float
from ga4sdk.sql.functions import lower, trim
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.inference import infer_type, parse_declared_type, require_type
from ga4sdk.sql.types import DECIMAL, TEXT, Expression, SqlType

type ExpressionBuilder = Callable[[Any], Any]

_PICK_CHOICES = ("first", "last", "min", "max", "present")
_CLEANERS: dict[Any, ExpressionBuilder] = {
    "lower": lower,
    "upper": lambda text: sa.func.upper(text, type_=TEXT),
    "trim": trim,
}
_CLEANERS |= {str.lower: lower, str.upper: _CLEANERS["upper"], str.strip: trim}

_KEYED_COLLECTIONS: dict[str, tuple[str, Callable[[Any, str, SqlType], Expression]]] = {
    "event_params": ("event parameter", lambda event, key, type_: event.param(key, type_)),
    "user_properties": ("user property", lambda event, key, type_: event.user_property(key, type_)),
    "query_parameters": ("page's query parameter", lambda event, key, type_: event.url_param(key)),
    "items.item_params": ("item parameter", lambda item, key, type_: item.param(key, type_)),
}
"""For each key-value collection of an event: the noun for descriptions, and the function that reads an entry."""


def _resolve_cleaner(clean: str | ExpressionBuilder | None) -> ExpressionBuilder | None:
    if clean is None or (callable(clean) and clean not in _CLEANERS):
        return clean
    if clean not in _CLEANERS:
        raise DefinitionError(f"clean cannot be {clean!r}. {suggest_name(str(clean), ['lower', 'upper', 'trim'])}")
    return _CLEANERS[clean]


def _validate_value_function(value: ExpressionBuilder | None) -> ExpressionBuilder | None:
    if value is not None and not accepts_argument_count(value, 1):
        raise DefinitionError(
            f"{value!r} cannot compute a column. Pass a function, such as lambda event: event.column('geo.city')."
        )
    return value


def _validate_pick(pick: str) -> str:
    if pick not in _PICK_CHOICES:
        raise DefinitionError(f"pick cannot be {pick!r}. {suggest_name(str(pick), _PICK_CHOICES)}")
    return pick


def _validate_name(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise DefinitionError(f"{name!r} is not a name. Pass a non-empty string, such as 'page_type'.")
    return name


@attrs.frozen
class Param(CheckedKeywords):
    """An event parameter, user property or export column to add, with options that a plain name cannot express.

    Attributes:
        name: The key or, for `add_columns` and `add_item_columns`, the field's path in the export.
        type: `str`, `int`, `float` or `bool`. The value is converted from whichever value field of the export holds
            it. The default is `str`, or an export column's own type.
        rename: The column's name. The default is `name` in snake_case.
        clean: `"lower"`, `"upper"`, `"trim"`, or a function from an expression to an expression.
        description: The column's description.
        pick: How a session aggregates the values of its events: the `"first"` or `"last"` that is not NULL, `"min"`,
            `"max"`, or `"present"` for whether any event has a value.

    Raises:
        DefinitionError: An argument is invalid, or a keyword is unknown.

    Examples:
        >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
        >>> sessions.add_event_params(ga4.Param("percent_scrolled", int, rename="max_scroll", pick="max"))
        <Session sessions>
        >>> "max_scroll" in sessions.sql("duckdb")
        True
    """

    name: str = attrs.field(converter=_validate_name)
    type: SqlType | None = attrs.field(default=None, converter=attrs.converters.optional(parse_declared_type))
    rename: str | None = attrs.field(default=None, kw_only=True, converter=attrs.converters.optional(_validate_name))
    clean: ExpressionBuilder | None = attrs.field(default=None, kw_only=True, converter=_resolve_cleaner)
    description: str = attrs.field(default="", kw_only=True)
    pick: str = attrs.field(default="first", kw_only=True, converter=_validate_pick)


@attrs.frozen
class Column(Param):
    """A column to add: a field of the export or, with `value`, a computed column. It has the options of `Param`.

    Attributes:
        value: A function from the event (or, for `add_item_columns`, the item) to an expression.
    """

    value: ExpressionBuilder | None = attrs.field(default=None, kw_only=True, converter=_validate_value_function)


@attrs.frozen
class Field:
    """A column of a builder.

    Attributes:
        origin: Identifies the source of the value. Two fields with the same origin read the same data.
        build_value: Returns the value's expression for an event, or for an item if `on_items` is set.
        param: The user's declaration, or None for a built-in field.
    """

    name: str
    origin: str
    build_value: ExpressionBuilder = attrs.field(eq=False)
    description: str = ""
    on_items: bool = False
    param: Param | None = None

    @property
    def pick(self) -> str:
        return self.param.pick if self.param else "first"

    def build_expression(self, row: Any) -> Expression:
        """Return the value for `row`, an event or an item, with the type and `clean` of `param` applied."""
        expression = require_expression(f"The column {self.name!r}", self.build_value(row))
        if self.param is None:
            return expression
        if target_type := self.param.type:
            source_type = infer_type(expression)
            if source_type:
                expression = convert_type(expression, target_type, source_type)
            else:
                expression = sa.cast(expression, target_type)
        if self.param.clean:
            expression = self._apply_cleaner(expression, self.param.clean)
        return as_float(expression) if require_type(expression, self.name) is DECIMAL else expression

    def merge_with_built_in(self, built_in: Field) -> Field:
        """Return the field that replaces `built_in`. With no options, the built-in type and normalization are kept."""
        if self.param is None or self.param.type or self.param.clean or self.pick != "first":
            return self
        return attrs.evolve(built_in, description=self.param.description or built_in.description)

    def _apply_cleaner(self, expression: Expression, clean: ExpressionBuilder) -> Expression:
        if clean in _CLEANERS.values() and infer_type(expression) is not TEXT:
            raise DefinitionError(
                f"The column {self.name!r} is not text, which clean='lower', 'upper' and 'trim' require."
            )
        cleaned = require_expression(f"The clean function of {self.name!r}", clean(expression))
        return cleaned if infer_type(cleaned) else sa.type_coerce(cleaned, require_type(expression, self.name))


def to_param(value: str | Param) -> Param:
    return value if isinstance(value, Param) else Param(value)


def create_keyed_field(collection: str, param: Param) -> Field:
    """Create the field for a key of `event_params`, `user_properties`, `query_parameters` or `items.item_params`."""
    noun, read_entry = _KEYED_COLLECTIONS[collection]
    return Field(
        name=normalize_identifier(param.rename or param.name),
        origin=f"{collection}.{param.name}",
        build_value=lambda row: read_entry(row, param.name, param.type or TEXT),
        description=param.description or f"The {noun} {param.name}.",
        on_items=collection.startswith("items."),
        param=param,
    )


def create_column_field(param: Param, *, on_items: bool = False) -> Field:
    """Create the field for a computed column, or for a path such as `geo.city` or `event_params.score`."""
    if isinstance(param, Column) and param.value:
        name = normalize_identifier(param.rename or param.name)
        return Field(name, f"a function for {name}", param.value, param.description, on_items, param)
    path = f"items.{param.name.removeprefix('items.')}" if on_items else param.name
    for collection in _KEYED_COLLECTIONS:
        if path.startswith(f"{collection}."):
            return create_keyed_field(collection, attrs.evolve(param, name=path.removeprefix(f"{collection}.")))
    is_item_path, relative_path = path.startswith("items."), path.removeprefix("items.")
    if not is_item_path:
        get_raw_column(path)  # Raises for an unknown path.
    elif relative_path not in schema.ITEM_TYPE.fields:
        suggestion = suggest_name(relative_path, schema.ITEM_TYPE.fields)
        raise DefinitionError(f"An item has no field {relative_path!r}. {suggestion}")
    return Field(
        name=normalize_identifier(param.rename or relative_path),
        origin=path,
        build_value=lambda row: row.column(relative_path),
        description=param.description or f"The export's {path}.",
        on_items=is_item_path,
        param=param,
    )


def filter_event_fields(fields: Iterable[Field]) -> list[Field]:
    return [field for field in fields if not field.on_items]


def filter_item_fields(fields: Iterable[Field]) -> list[Field]:
    return [field for field in fields if field.on_items]


def create_reserved_fields(names: Iterable[str], table_noun: str) -> list[Field]:
    """Create placeholders for a table's own columns, so that `merge_fields` rejects added fields with those `names`."""
    return [Field(name, f"the {table_noun}'s own columns", lambda event: None) for name in names]


def merge_fields(model_name: str, built_in: list[Field], added: list[Field]) -> list[Field]:
    """Return the `built_in` fields followed by the `added` ones, which replace a built-in one of the same origin.

    Raises:
        DefinitionError: Two fields have the same name in any other case.
    """
    fields = {field.name: field for field in built_in}
    for field in dict.fromkeys(added):
        existing = fields.get(field.name)
        if existing and (existing.origin != field.origin or existing.param or field.param is None):
            raise DefinitionError(
                f"{model_name} has two columns named {field.name!r}, from {existing.origin} and from {field.origin}."
                f" Rename one, with rename='{field.name}_2' in a ga4.Param or name=... in a total."
            )
        fields[field.name] = field.merge_with_built_in(existing) if existing else field
    return list(fields.values())
