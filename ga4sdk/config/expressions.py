"""Parses conditions and values from TOML tables into functions of an event, item, touch or row."""

import datetime as dt
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from ga4sdk.config.nodes import ConfigNode, import_object
from ga4sdk.errors import suggest_name
from ga4sdk.export.event_row import EventRow, ItemRow
from ga4sdk.sql.constructs import RawSql, to_expression
from ga4sdk.sql.functions import coalesce, contains, is_true, matches, raw_sql
from ga4sdk.sql.hashing import hash_id
from ga4sdk.sql.inference import infer_type
from ga4sdk.sql.types import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    Expression,
    SqlType,
    render_bigquery_type,
)

type ExpressionBuilder = Callable[[Any], Any]

ENGINES = ("duckdb", "bigquery")
_ORDERINGS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}
_MATCHES: dict[str, Callable[[Any, Any], Any]] = {
    "equals": operator.eq,
    "contains": contains,
    "starts_with": lambda text, start: matches(text, f"^{re.escape(start)}"),
    "ends_with": lambda text, end: matches(text, f"{re.escape(end)}$"),
    "matches": matches,
}
_COMPARISON_KEYS = (*_MATCHES, "not_equals", *_ORDERINGS, "present")
_NUMERIC_TYPES = (INTEGER, FLOAT, DECIMAL)
_COMPARABLE_TYPES = {
    str: (TEXT,),
    int: _NUMERIC_TYPES,
    float: _NUMERIC_TYPES,
    bool: (BOOLEAN,),
    dt.date: (DATE,),
    dt.datetime: (TIMESTAMP, DATETIME),
}
_LITERAL_HINTS: dict[SqlType, str] = {
    DATE: "Write it as 2026-03-01, with no quotes.",
    **dict.fromkeys((TIMESTAMP, DATETIME), "Write it as 2026-03-01T00:00:00, with no quotes."),
}
_ACCESSOR_PROPERTIES = [
    name for name, member in vars(EventRow).items() if isinstance(member, property | functools.cached_property)
]


def parse_raw_sql(node: ConfigNode, *arguments: Any, type: Any = str) -> RawSql:
    texts = {engine: node[engine].get_string() for engine in ENGINES if engine in node}
    return raw_sql(*arguments, **texts, type=type)


class ExpressionParser:
    """Parses expressions. In a hook, `built_in` is the overridden hook, which `{ built_in = true }` calls."""

    def __init__(self, built_in: ExpressionBuilder | None = None) -> None:
        self._built_in = built_in
        self._forms: dict[str, tuple[Callable[[ConfigNode, Any], ExpressionBuilder], tuple[str, ...]]] = {
            "column": (_parse_column, ()),
            "param": (functools.partial(_parse_lookup, "param"), ("type",)),
            "user_property": (functools.partial(_parse_lookup, "user_property"), ("type",)),
            "url_param": (functools.partial(_parse_lookup, "url_param"), ()),
            "all": (
                self._create_list_parser("all", lambda *parts: sa.and_(*map(is_true, parts)), self.parse_condition),
                (),
            ),
            "any": (
                self._create_list_parser("any", lambda *parts: sa.or_(*map(is_true, parts)), self.parse_condition),
                (),
            ),
            "not": (
                self._create_list_parser("not", lambda *parts: ~sa.or_(*map(is_true, parts)), self.parse_condition),
                (),
            ),
            "coalesce": (self._create_list_parser("coalesce", coalesce, self.parse_value), ()),
            "hash_id": (self._create_list_parser("hash_id", hash_id, self.parse_value), ()),
            "cases": (self._parse_cases, ("otherwise",)),
            "built_in": (self._parse_built_in, ()),
            "import": (lambda node, _: import_function(node["import"]), ()),
            **dict.fromkeys(ENGINES, (self._parse_sql, (*ENGINES, "arguments", "type"))),
        }

    def parse_condition(self, node: ConfigNode) -> ExpressionBuilder:
        if not isinstance(node.value, dict):
            node.raise_error(
                'The value must be a condition, such as { column = "event_name", equals = "scroll" }.'
                " A string is never read as SQL."
            )
        build_expression = self.parse_value(node, bool)

        def build_condition(row: Any) -> Expression:
            expression = to_expression(build_expression(row))
            if infer_type(expression) not in (BOOLEAN, None):
                node.raise_error(f"This is a value, not a condition. Add a comparison: {', '.join(_COMPARISON_KEYS)}.")
            return expression

        return build_condition

    def parse_value(self, node: ConfigNode, type_: Any = str) -> ExpressionBuilder:
        """Parse an expression. `type_` applies to a parameter or raw SQL with no `type` key and no comparison."""
        if not isinstance(node.value, dict):
            constant = _get_constant(node)
            return lambda row: constant
        form = next((key for key in node.value if key in self._forms), None)
        if form is None:
            node.validate_keys([*self._forms, *_COMPARISON_KEYS, "type", "arguments", "otherwise"])
            node.raise_error(f"An expression needs one of these keys: {', '.join(self._forms)}.")
        parse_form, options = self._forms[form]
        node.validate_keys([form, *options, *_COMPARISON_KEYS])
        comparisons = {
            key: operand_node for key, operand_node in node.get_children().items() if key in _COMPARISON_KEYS
        }
        build_expression = parse_form(
            node,
            node["type"].get_string() if "type" in node else _infer_operand_type(comparisons) if comparisons else type_,
        )

        def build_value(row: Any) -> Any:
            with node.locate_errors():
                expression = build_expression(row)
                return (
                    sa.and_(
                        *(
                            _build_comparison(key, operand_node, to_expression(expression))
                            for key, operand_node in comparisons.items()
                        )
                    )
                    if comparisons
                    else expression
                )

        return build_value

    def _create_list_parser(
        self, key: str, combine: Callable[..., Any], part: Callable[[ConfigNode], ExpressionBuilder]
    ) -> Any:
        def parse_form(node: ConfigNode, _: Any) -> ExpressionBuilder:
            parts = [part(element) for element in _require_elements(node[key])]
            return lambda row: combine(*(build_expression(row) for build_expression in parts))

        return parse_form

    def _parse_cases(self, node: ConfigNode, _: Any) -> ExpressionBuilder:
        for case in _require_elements(node["cases"]):
            case.validate_keys(["when", "then"])
        cases = [
            (self.parse_condition(case["when"]), self.parse_value(case["then"]))
            for case in node["cases"].get_elements()
        ]
        otherwise = self.parse_value(node["otherwise"]) if "otherwise" in node else self._built_in or (lambda row: None)
        return lambda row: sa.case(
            *((when(row), to_expression(then(row))) for when, then in cases), else_=otherwise(row)
        )

    def _parse_built_in(self, node: ConfigNode, _: Any) -> ExpressionBuilder:
        if not node["built_in"].get_bool() or self._built_in is None:
            node.raise_error("Only a hook has a built-in value, which is written { built_in = true }.")
        return self._built_in

    def _parse_sql(self, node: ConfigNode, type_: Any) -> ExpressionBuilder:
        arguments = (
            [self.parse_value(element) for element in node["arguments"].get_elements()] if "arguments" in node else []
        )
        return lambda row: parse_raw_sql(node, *(build_expression(row) for build_expression in arguments), type=type_)


def import_function(node: ConfigNode) -> ExpressionBuilder:
    function: ExpressionBuilder = import_object(node)
    return function if callable(function) else node.raise_error("The imported object is not a function.")


def _require_elements(node: ConfigNode) -> list[ConfigNode]:
    return node.get_elements() or node.raise_error("The list is empty. Add an element, or omit the key.")


def _get_constant(node: ConfigNode) -> Any:
    return (
        node.value
        if type(node.value) in _COMPARABLE_TYPES
        else node.raise_error("The value must be a string, a number, a date, true or false.")
    )


def _parse_column(node: ConfigNode, _: Any) -> ExpressionBuilder:
    name = node["column"].get_string()

    def build_expression(row: Any) -> Any:
        if isinstance(row, EventRow) and name in _ACCESSOR_PROPERTIES:
            return getattr(row, name)
        if isinstance(row, EventRow) and name.startswith("page_"):
            node.raise_error(f"The event has no column {name!r}. {suggest_name(name, _ACCESSOR_PROPERTIES)}")
        if isinstance(row, EventRow | ItemRow):
            return row.column(name)
        column_names = (
            row.keys() if isinstance(row, sa.ColumnCollection) else [n for n in dir(row) if not n.startswith("_")]
        )
        if name not in column_names:
            node.raise_error(f"There is no column {name!r} here. {suggest_name(name, column_names)}")
        return row[name] if isinstance(row, sa.ColumnCollection) else getattr(row, name)

    return build_expression


def _parse_lookup(method: str, node: ConfigNode, type_: Any) -> ExpressionBuilder:
    key = node[method].get_string()

    def build_expression(row: Any) -> Any:
        if not hasattr(type(row), method):
            node.raise_error(f"There is no {method} here, only columns. Add it as a column first, and use that column.")
        return row.url_param(key) if method == "url_param" else getattr(row, method)(key, type_)

    return build_expression


def _infer_operand_type(comparisons: dict[str, ConfigNode]) -> type:
    """Infer a parameter's type from its comparisons. `above = 50` needs a float, since 50.5 read as an int is NULL."""
    operand_types = [
        type(_get_constant(element))
        for key, operand_node in comparisons.items()
        if key != "present"
        for element in _require_elements(operand_node)
    ]
    is_fractional = float in operand_types or (int in operand_types and bool(comparisons.keys() & _ORDERINGS.keys()))
    return float if is_fractional else next(iter(operand_types), str)


def _build_comparison(key: str, node: ConfigNode, expression: Expression) -> Expression:
    """Return a comparison that is never NULL, so that `not_equals` keeps missing values. An array means any of them."""
    if key == "present":
        return expression.is_not(None) if node.get_bool() else expression.is_(None)
    if key == "not_equals":
        return ~_build_comparison("equals", node, expression)
    type_, compare = infer_type(expression), _MATCHES.get(key) or _ORDERINGS[key]
    for element in _require_elements(node):
        if key in _MATCHES and key != "equals":
            element.get_string()
        if type_ is not None and type_ not in _COMPARABLE_TYPES[type(_get_constant(element))]:
            advice = _LITERAL_HINTS.get(type_, "Quote strings, and only strings.")
            element.raise_error(f"The value is compared with a {render_bigquery_type(type_)}. {advice}")
    return is_true(sa.or_(*(compare(expression, element.value) for element in node.get_elements())))
