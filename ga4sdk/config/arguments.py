"""Converts config values to arguments, according to the annotation of the setting or parameter that receives them."""

import datetime as dt
import os
import typing
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from ga4sdk.assertions.standard import Assertion
from ga4sdk.base_tables.totals import Total
from ga4sdk.builder.fields import Param
from ga4sdk.builder.model import Model
from ga4sdk.config import rows
from ga4sdk.config.expressions import ENGINES, ExpressionParser, import_function, parse_raw_sql
from ga4sdk.config.nodes import ConfigNode, import_object
from ga4sdk.config.signatures import find_attrs_classes, flatten_union, get_named_parameters, get_origin_class
from ga4sdk.errors import suggest_name
from ga4sdk.export.sources import Export
from ga4sdk.external.table import CSV_SUFFIXES, Outside, is_file_location
from ga4sdk.sql.constructs import RawSql
from ga4sdk.sql.relations import Query
from ga4sdk.traffic.sites import CATEGORIES, SiteCategories
from ga4sdk.traffic.touches import Rule

_LIST_TYPES = (abc.Sequence, abc.Iterable, abc.Collection, abc.Set, list, tuple, set, frozenset)
_TYPE_DESCRIPTIONS: dict[Any, str] = {
    str: "a string in quotes",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    dt.date: "a date",
    **dict.fromkeys(_LIST_TYPES, "a list"),
}


@attrs.frozen
class ArgumentConverter:
    """Converts the nodes of one config file. `resolve_table` returns the model that a node names."""

    exports: Sequence[Export]
    resolve_table: Callable[[ConfigNode], Any]

    def convert_value(self, node: ConfigNode, annotation: Any, name: str = "") -> Any:
        """Convert `node` to the type `annotation`, for the parameter `name`."""
        allowed_types = flatten_union(annotation)
        with node.locate_errors():
            if isinstance(node.value, dict):
                return self._convert_table(node, allowed_types, name)
            if isinstance(node.value, list):
                return self._convert_list(node, allowed_types)
            return self._convert_scalar(node, allowed_types)

    def call_function(
        self, function: Callable[..., Any], node: ConfigNode, defaults: Mapping[str, Any] | None = None
    ) -> Any:
        """Call a function or class with the keys of `node` as arguments, which override `defaults`."""
        parameters, arguments = get_named_parameters(function), dict(defaults or {})
        node.validate_keys(parameters)
        for name, parameter in parameters.items():
            if name in node or (parameter.default is parameter.empty and name not in arguments):
                arguments[name] = self._convert_argument(function, node[name], parameter.annotation, name)
        with node.locate_errors():
            return function(**arguments)

    def _build_best_match(self, classes: Sequence[type], node: ConfigNode) -> Any:
        """Instantiate the first of `classes` that accepts the most keys of `node`."""
        keys = {cls: get_named_parameters(cls).keys() for cls in classes}
        node.validate_keys({key for class_keys in keys.values() for key in class_keys})
        best_class = max(classes, key=lambda cls: len(keys[cls] & node.value.keys()))
        return self.call_function(best_class, node)

    def _convert_argument(self, function: Callable[..., Any], node: ConfigNode, annotation: Any, name: str) -> Any:
        if function is Rule:
            return ExpressionParser().parse_condition(node) if name == "condition" else _parse_rule_field(node)
        if function is Outside and name == "location":
            return _resolve_external_location(node)
        if getattr(function, "__name__", "") == "add_enrichment" and name == "source" and isinstance(node.value, str):
            return _resolve_external_location(node)
        return self.convert_value(node, annotation, name)

    def _convert_scalar(self, node: ConfigNode, allowed_types: list[Any]) -> Any:
        classes, value = [get_origin_class(option) for option in allowed_types], node.value
        if value is False and type(None) in classes and bool not in classes:
            return None  # TOML has no null.
        if Export in classes:
            return self._resolve_export(node)
        if isinstance(value, str) and (converted := self._convert_string(node, classes)) is not None:
            return converted
        if Any in classes or type(value) in classes or (type(value) is int and float in classes):
            return value
        if isinstance(value, str) and RawSql not in classes and any(cls in _LIST_TYPES for cls in classes):
            return value
        if type(value) is int and dt.date in classes:
            return str(value)
        return _raise_type_error(node, classes)

    def _convert_string(self, node: ConfigNode, classes: list[Any]) -> Any:
        if any(cls in (Path, os.PathLike, SiteCategories) for cls in classes):
            return node.resolve_path()
        if any(isinstance(cls, type) and issubclass(cls, Model) for cls in classes):
            return self.resolve_table(node)
        if Any in classes:
            return _resolve_file_or_table(node)
        if str in classes or Param in classes:
            return node.value
        if node.value in (attrs_classes := _find_concrete_classes(classes)):
            return self.call_function(attrs_classes[node.value], attrs.evolve(node, value={}))
        if abc.Callable in classes and ":" in node.value:
            return import_function(node)
        return import_object(node) if attrs_classes and ":" in node.value else None

    def _convert_list(self, node: ConfigNode, allowed_types: list[Any]) -> Any:
        if Any in allowed_types:
            return [self.convert_value(element, Any) for element in node.get_elements()]
        list_type = next((option for option in allowed_types if get_origin_class(option) in _LIST_TYPES), None)
        if list_type is None:
            return _raise_type_error(node, [get_origin_class(option) for option in allowed_types])
        return [
            self.convert_value(element, next(iter(typing.get_args(list_type)), Any)) for element in node.get_elements()
        ]

    def _convert_table(self, node: ConfigNode, allowed_types: list[Any], name: str) -> Any:
        classes = [get_origin_class(option) for option in allowed_types]
        if dict in classes or abc.Mapping in classes:
            return node.value
        if node.value.keys() == {"import"}:
            return import_object(node["import"])
        if node.value.keys() == {"table"}:
            return self.resolve_table(node["table"])
        if RawSql in classes:
            node.validate_keys(ENGINES)
            return parse_raw_sql(node)
        if SiteCategories in classes:
            return _parse_site_categories(node)
        if Assertion in classes and any(form in node for form in rows.ASSERTION_FORMS):
            return rows.parse_assertion(node)
        if Assertion in classes and "query" not in node:
            node.raise_error(f"An assertion needs one of these keys: {', '.join(rows.ASSERTION_FORMS)}, query.")
        if attrs_classes := _find_concrete_classes(classes):
            return self._build_object(attrs_classes, node)
        if abc.Callable in classes:
            return _parse_function(node, allowed_types[classes.index(abc.Callable)], name)
        return node.value if Any in classes else _raise_type_error(node, classes)

    def _build_object(self, attrs_classes: dict[str, type], node: ConfigNode) -> Any:
        """Build an attrs object: `{ count = "login", name = "logins" }` is `Count("login", name="logins")`."""
        class_key = next((key for key in node.value if key in attrs_classes), None)
        if class_key and (first := next(iter(get_named_parameters(attrs_classes[class_key]).values()), None)):
            defaults = {
                first.name: self._convert_argument(
                    attrs_classes[class_key], node[class_key], first.annotation, first.name
                )
            }
            return self.call_function(attrs_classes[class_key], node.omit_keys(class_key), defaults)
        if all(issubclass(cls, Total) for cls in attrs_classes.values()):
            node.validate_keys([*attrs_classes, *get_named_parameters(Total)])
            node.raise_error(f"A total needs one of these keys: {', '.join(attrs_classes)}.")
        return self._build_best_match(list(attrs_classes.values()), node)

    def _resolve_export(self, node: ConfigNode) -> Export:
        by_id = {export.property_id: export for export in self.exports if export.property_id}
        if str(node.value) not in by_id:
            node.raise_error(
                f"No [[export]] has this property_id. {suggest_name(str(node.value), by_id) if by_id else ''}"
            )
        return by_id[str(node.value)]


def _find_concrete_classes(classes: list[Any]) -> dict[str, type]:
    return {key: cls for key, cls in find_attrs_classes(classes).items() if cls not in (Total, Export)}


def _parse_function(node: ConfigNode, annotation: Any, name: str) -> Any:
    if [flatten_union(result) for result in typing.get_args(annotation)[-1:]] == [flatten_union(Query)]:
        return rows.parse_step(node)
    return (
        ExpressionParser().parse_condition(node)
        if name in ("condition", "where")
        else ExpressionParser().parse_value(node)
    )


def _parse_rule_field(node: ConfigNode) -> Any:
    return ExpressionParser().parse_value(node) if isinstance(node.value, dict) else node.get_string()


def _resolve_file_or_table(node: ConfigNode) -> str:
    return node.resolve_path() if node.get_string().lower().endswith((*CSV_SUFFIXES, ".parquet")) else node.get_string()


def _resolve_external_location(node: ConfigNode) -> str:
    """Resolve a file's path, or return a table's name. A control character is a Windows path, which raises."""
    if not is_file_location(node.get_string()) and node.get_string().isprintable():
        return node.get_string()
    return path if is_file_location(path := node.resolve_path()) else os.path.join(path, "")  # noqa: PTH118


def _parse_site_categories(node: ConfigNode) -> SiteCategories:
    node.validate_keys(["file", *CATEGORIES])
    base = SiteCategories.from_csv(node["file"].resolve_path()) if "file" in node else SiteCategories.default()
    added = node.omit_keys("file").get_children()
    return base.add(
        **{category: [site.get_string() for site in sites.get_elements()] for category, sites in added.items()}
    )


def _raise_type_error(node: ConfigNode, classes: list[Any]) -> Any:
    descriptions = [_TYPE_DESCRIPTIONS[cls] for cls in classes if cls in _TYPE_DESCRIPTIONS]
    if RawSql in classes:
        node.raise_error('The value must be SQL for each engine, as in { duckdb = "...", bigquery = "..." }.')
    if abc.Callable in classes:
        descriptions.append('an import path such as "shop:my_function"')
    if any(cls not in _TYPE_DESCRIPTIONS and cls not in (type(None), os.PathLike) for cls in classes):
        descriptions.append("a table of keys, { key = value }")
    node.raise_error(f"The value must be {' or '.join(dict.fromkeys(descriptions))}.")
