"""Translates SQLAlchemy's binary operators."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators

from ga4sdk.sql.constructs import EngineName, FunctionTemplate
from ga4sdk.sql.translation.base import Correction, Translation, get_operand_type, is_verbatim, raise_unsupported
from ga4sdk.sql.translation.patterns import PATTERN_OPERATORS, translate_pattern_operator
from ga4sdk.sql.translation.scalars import translate_date_arithmetic
from ga4sdk.sql.types import BOOLEAN, DATE, DATETIME, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMP, Expression

divide = FunctionTemplate(
    "divide", FLOAT, "(CAST({0} AS DOUBLE) / NULLIF({1}, 0))", "SAFE_DIVIDE(CAST({0} AS FLOAT64), {1})"
)
_integer_quotient = FunctionTemplate("quotient", INTEGER, "({0} // NULLIF({1}, 0))", "DIV({0}, NULLIF({1}, 0))")
_remainder = FunctionTemplate("remainder", None, "({0} % NULLIF({1}, 0))", "MOD({0}, NULLIF({1}, 0))")

_UNSIGNED = f"CAST(CAST({{0}} AS HUGEINT) & {2**64 - 1} AS UHUGEINT)"
# BigQuery shifts 64 bits and fills with zeros. DuckDB extends the sign, and raises on overflow.
_DUCKDB_SHIFT = (
    f"CAST(xor(CAST(({_UNSIGNED} SHIFT CAST(IF({{1}} > 64, 64, {{1}}) AS UHUGEINT)) & CAST({2**64 - 1} AS UHUGEINT)"
    f" AS HUGEINT), {2**63}) - {2**63} AS BIGINT)"
)
_DUCKDB_BIT_OPERATORS: dict[Any, tuple[type[Translation], str]] = {
    operators.bitwise_xor_op: (Correction, "xor({0}, {1})"),  # DuckDB's ^ is the power.
    operators.bitwise_lshift_op: (Translation, _DUCKDB_SHIFT.replace("SHIFT", "<<")),
    operators.bitwise_rshift_op: (Correction, _DUCKDB_SHIFT.replace("SHIFT", ">>")),
}
_POSTGRESQL_OPERATORS = {
    **dict.fromkeys(["~", "~*", "!~", "!~*", "SIMILAR TO", "GLOB"], ".regexp_match(pattern)"),
    **dict.fromkeys(["ILIKE", "NOT ILIKE"], ".ilike(pattern)"),
    **{operator: f"Python's {operator}" for operator in ("%", "//", "**")},
    **dict.fromkeys(["->", "->>", "@>", "<@", "&&"], ""),
}
"""Operators for `.op()` that only DuckDB has, each with its portable alternative."""
_TYPES_FORMATTED_BY_CAST = (INTEGER, FLOAT, DECIMAL, BOOLEAN, DATE, DATETIME, TIMESTAMP)


def translate_operator(node: Any, engine: EngineName) -> Expression | None:
    operator = node.operator
    operands = [node.left, node.right] if isinstance(node, sa.BinaryExpression) else list(node.clauses)
    if is_verbatim(*operands):
        return None
    if operator in PATTERN_OPERATORS:
        return translate_pattern_operator(node, engine)
    if operator is operators.truediv:
        return divide(*operands)
    if operator is operators.floordiv:
        return translate_quotient(operands, engine)
    if operator is operators.mod:
        return translate_remainder(operands, engine)
    if operator is operators.concat_op:
        needs_cast = any(get_operand_type(operand) in _TYPES_FORMATTED_BY_CAST for operand in operands)
        return translate_concatenation(operands, engine) if needs_cast else None
    if operator in (operators.add, operators.sub):
        return _translate_addition(operator, operands, engine)
    if operator in _DUCKDB_BIT_OPERATORS and engine == "duckdb":
        node_class, template = _DUCKDB_BIT_OPERATORS[operator]
        return node_class(template, INTEGER, *operands)
    if operator in (operators.is_, operators.is_not) and not isinstance(node.right, sa.Null | sa.True_ | sa.False_):
        comparison = "IS NOT DISTINCT FROM" if operator is operators.is_ else "IS DISTINCT FROM"
        return Translation(f"({{0}} {comparison} {{1}})", BOOLEAN, *operands)
    _validate_operator(node, operands, engine)
    return None


def _validate_operator(node: Any, operands: list[Any], engine: EngineName) -> None:
    operator = node.operator
    if operator in (operators.match_op, operators.not_match_op):
        raise_unsupported("match()", engine, ".contains(text), .regexp_match(pattern)")
    if operator in (operators.between_op, operators.not_between_op) and node.modifiers.get("symmetric"):
        raise_unsupported("between(symmetric=True)", engine, "between(func.least(a, b), func.greatest(a, b))")
    symbol = operator.opstring.strip().upper() if isinstance(operator, operators.custom_op) else None
    if symbol == "^":
        raise_unsupported("op('^')", engine, ".bitwise_xor(), Python's **")
    if engine != "bigquery":
        return
    if symbol in _POSTGRESQL_OPERATORS:
        raise_unsupported(f"op({symbol!r})", engine, _POSTGRESQL_OPERATORS[symbol])
    if operator is operators.collate:
        raise_unsupported("collate()", engine, "func.lower(text)")
    if any(isinstance(operand, sa.CollectionAggregate) for operand in operands):
        raise_unsupported("A comparison with any_() or all_()", engine, ".in_(), sa.exists()")


def _translate_addition(operator: Any, operands: list[Any], engine: EngineName) -> Expression | None:
    if operator is operators.add and all(get_operand_type(operand) is TEXT for operand in operands):
        return translate_concatenation(operands, engine)
    if not any(get_operand_type(operand) is DATE for operand in operands):
        return None
    result, *others = operands
    for operand in others:
        result = translate_date_arithmetic(operator, result, operand)
        if result is None:
            break
    return result  # type: ignore[no-any-return]


def translate_concatenation(operands: list[Any], engine: EngineName) -> Expression:
    """Join the operands as text. The result is NULL if any of them is."""
    types = [get_operand_type(operand) for operand in operands]
    texts = [
        operand if type_ is TEXT else sa.cast(operand, TEXT) for operand, type_ in zip(operands, types, strict=True)
    ]
    node_class = Correction if {FLOAT, DECIMAL, DATETIME, TIMESTAMP} & set(types) else Translation
    return node_class("(" + " || ".join(f"{{{index}}}" for index in range(len(texts))) + ")", TEXT, *texts)


def translate_quotient(operands: list[Any], engine: EngineName) -> Expression:
    """Divide and round toward zero, as BigQuery's DIV does. DuckDB's // rounds only integers."""
    types = set(map(get_operand_type, operands))
    if FLOAT in types:
        return Correction("TRUNC({0})", FLOAT, divide(*operands))
    if DECIMAL in types:
        dividend, divisor = (sa.cast(operand, DECIMAL) for operand in operands)
        if engine == "bigquery":
            return _integer_quotient(dividend, divisor)
        template = "CAST(round(({0} - {0} % NULLIF({1}, 0)) / {1}) AS DECIMAL(38,9))"
        return Correction(template, DECIMAL, dividend, divisor)
    quotient = _integer_quotient(*operands)
    return Correction("trunc({0})", INTEGER, quotient) if None in types and engine == "duckdb" else quotient


def translate_remainder(operands: list[Any], engine: EngineName) -> Expression:
    """Return the remainder of `translate_quotient`. BigQuery's MOD takes no floats."""
    types = set(map(get_operand_type, operands))
    if FLOAT in types:
        return Correction("({0} - {1} * TRUNC({2}))", FLOAT, *operands, divide(*operands))
    if DECIMAL in types:
        return Correction("{0}", DECIMAL, _remainder(*(sa.cast(operand, DECIMAL) for operand in operands)))
    return _remainder(*operands)
