"""Array constructors that have the same value on both engines."""

from ga4sdk.sql.constructs import TemplateExpression
from ga4sdk.sql.types import INTEGER, Array, Expression


def generate_range(start: Expression | int, end: Expression | int) -> Expression:
    """Create an array of consecutive integers.

    Args:
        start: The first integer.
        end: The last integer, inclusive.

    Returns:
        An array expression, which is empty if `end < start`.
    """
    return TemplateExpression(
        "integer_range", Array(INTEGER), start, end, duckdb="generate_series({all})", bigquery="GENERATE_ARRAY({all})"
    )


def append_elements(array: Expression, *elements: Expression | int | float | str) -> Expression:
    """Append `elements` to `array`.

    Args:
        array: An array expression, which must not be NULL.
        *elements: Expressions or literals of the array's element type, none of which may be NULL.

    Returns:
        An expression with the type of `array`.
    """
    placeholders = ", ".join(f"{{{index}}}" for index in range(1, len(elements) + 1))
    return TemplateExpression(
        "append_elements",
        array.type,
        array,
        *elements,
        duckdb=f"list_concat({{0}}, [{placeholders}])",
        bigquery=f"ARRAY_CONCAT({{0}}, [{placeholders}])",
    )
