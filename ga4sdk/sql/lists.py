"""Functions over the elements of one row's array: lambdas on DuckDB, and subqueries over UNNEST on BigQuery."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.constructs import FunctionTemplate, TemplateExpression, to_expression
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.types import INTEGER, TEXT, Array, Expression, SqlType, Struct

type ElementFunction = Callable[[Expression], Any]
"""A function from an array's element to an expression or a literal."""

array_length = FunctionTemplate("list_length", INTEGER, "COALESCE(len({0}), 0)", "COALESCE(ARRAY_LENGTH({0}), 0)")
"""Count the elements. Return 0 for a NULL array."""
empty_if_null = FunctionTemplate("or_empty", None, "COALESCE({0}, [])", "COALESCE({0}, [])")
count_distinct = FunctionTemplate(
    "list_count_distinct",
    INTEGER,
    "COALESCE(list_unique({0}), 0)",
    "(SELECT COUNT(DISTINCT element) FROM UNNEST({0}) AS element)",
)
concat_elements = FunctionTemplate(
    "list_join", TEXT, "list_aggr({0}, 'string_agg', '')", "NULLIF(ARRAY_TO_STRING({0}, ''), '')"
)
concat_sorted_elements = FunctionTemplate(
    "list_join_sorted",
    TEXT,
    "list_aggr(list_sort({0}), 'string_agg', '')",
    "(SELECT STRING_AGG(element, '' ORDER BY element) FROM UNNEST({0}) AS element)",
)


def get_element_type(array: Expression) -> SqlType:
    """Return the type of `array`'s elements, or raise DefinitionError if it is not an array."""
    if not isinstance(array.type, Array):
        raise DefinitionError(f"Expected an array, got an expression of type {array.type!r}.")
    return array.type.item


def _get_array_depth(type_: SqlType) -> int:
    if isinstance(type_, Array):
        return 1 + _get_array_depth(type_.item)
    return max(map(_get_array_depth, type_.fields.values())) if isinstance(type_, Struct) else 0


def _create_element_variable(array: Expression) -> Expression:
    """Create the variable for an element of `array`. Its name is hashed into stored fingerprints.

    The name depends only on the nesting depth, so equal expressions have equal SQL, and the variable of an inner array
    never shadows that of the outer one.
    """
    return sa.literal_column(f"_element{_get_array_depth(array.type)}", get_element_type(array))


def transform(array: Expression, function: ElementFunction) -> Expression:
    """Apply `function` to each element of `array`, preserving the order."""
    element = _create_element_variable(array)
    result = to_expression(function(element))
    return TemplateExpression(
        "transform",
        Array(require_type(result, "an array element")),
        array,
        element,
        result,
        duckdb="list_transform({0}, lambda {1}: {2})",
        bigquery="ARRAY(SELECT {2} FROM UNNEST({0}) AS {1} WITH OFFSET AS _offset ORDER BY _offset)",
    )


def filter_elements(array: Expression, condition: ElementFunction) -> Expression:
    """Select the elements of `array` for which `condition` is true, preserving the order."""
    element = _create_element_variable(array)
    return TemplateExpression(
        "keep",
        array.type,
        array,
        element,
        condition(element),
        duckdb="list_filter({0}, lambda {1}: {2})",
        bigquery="ARRAY(SELECT {1} FROM UNNEST({0}) AS {1} WITH OFFSET AS _offset WHERE {2} ORDER BY _offset)",
    )


def normalize_for_storage(array: Expression) -> Expression:
    """Replace a NULL array with an empty one, as BigQuery does, and remove NULL elements, which BigQuery rejects."""
    if isinstance(get_element_type(array), Struct):  # The struct elements that ga4sdk builds are never NULL.
        return empty_if_null(array)
    return empty_if_null(filter_elements(array, lambda element: element.is_not(None)))


def aggregate_elements(array: Expression, aggregate: str, function: ElementFunction) -> Expression:
    """Apply `aggregate` ("sum", "min" or "max") to `function` of each element of `array`, ignoring NULLs."""
    element = _create_element_variable(array)
    result = to_expression(function(element))
    return TemplateExpression(
        f"list_{aggregate}",
        require_type(result, "an array element"),
        array,
        element,
        result,
        duckdb=f"list_{aggregate}(list_transform({{0}}, lambda {{1}}: {{2}}))",
        bigquery=f"(SELECT {aggregate.upper()}({{2}}) FROM UNNEST({{0}}) AS {{1}})",
    )


def find_element(
    array: Expression, condition: ElementFunction, function: ElementFunction, *, last: bool = False
) -> Expression:
    """Return `function` of the first (or `last`) element of `array` for which `condition` is true, or NULL."""
    element = _create_element_variable(array)
    result = to_expression(function(element))
    return TemplateExpression(
        "last_match" if last else "first_match",
        result.type,
        array,
        element,
        condition(element),
        result,
        duckdb=f"list_transform(list_filter({{0}}, lambda {{1}}: {{2}}), lambda {{1}}: {{3}})[{-1 if last else 1}]",
        bigquery="(SELECT {3} FROM UNNEST({0}) AS {1} WITH OFFSET AS _offset WHERE {2}"
        f" ORDER BY _offset{' DESC' if last else ''} LIMIT 1)",
    )


def build_key_index(entries: Expression) -> Expression:
    """Hash the keys of `entries` for `find_key_position`. Computing this once per row makes many lookups cheap.

    Only DuckDB uses the index. On BigQuery it is NULL.
    """
    template = "list_transform({0}, lambda entry: hash(entry.key))"
    return TemplateExpression("key_index", Array(INTEGER), entries, duckdb=template, bigquery="NULL")


find_key_position = FunctionTemplate("key_position", INTEGER, "list_position({0}, hash({1}))", "NULL")
"""`find_key_position(key_index, key)`: return the 1-based position of `key` on DuckDB, and NULL on BigQuery."""


def lookup_value(entries: Expression, key: str, position: Expression, function: ElementFunction) -> Expression:
    """Return `function` of the value of the first entry that has `key`, or NULL if there is none.

    Args:
        entries: An array of structs with the fields `key` and `value`.
        key: The key that BigQuery searches for.
        position: The result of `find_key_position` for `key`, which DuckDB uses as a subscript.
        function: A function from the entry's `value` to the result.
    """
    entry_type = get_element_type(entries)
    assert isinstance(entry_type, Struct)
    entry_value = TemplateExpression("entry", entry_type.fields["value"], duckdb="_value", bigquery="entry.value")
    result = to_expression(function(entry_value))
    return TemplateExpression(
        "lookup",
        result.type,
        entries,
        key,
        position,
        result,
        duckdb="CASE WHEN {2} IS NOT NULL THEN invoke(lambda _value: {3}, {0}[{2}].value) END",
        bigquery="(SELECT {3} FROM UNNEST({0}) AS entry WITH OFFSET AS _offset WHERE entry.key = {1}"
        " ORDER BY _offset LIMIT 1)",
    )
