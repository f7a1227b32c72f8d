"""Builds a `Project` from the sections of a config file.

Each key of a model's or factory's section is one of its settings, hooks or `add_*` methods.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import attrs

import ga4sdk
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.model import Model
from ga4sdk.builder.project import Project
from ga4sdk.builder.settings import Configurable
from ga4sdk.config.arguments import ArgumentConverter
from ga4sdk.config.expressions import ExpressionParser, import_function
from ga4sdk.config.nodes import ConfigNode, import_object, suggest_key
from ga4sdk.config.signatures import flatten_union, get_named_parameters, get_setting_annotation, get_signature
from ga4sdk.engines.bigquery.warehouse import BigQuery
from ga4sdk.engines.defaults import get_default_warehouse
from ga4sdk.engines.duckdb.warehouse import DuckDB
from ga4sdk.engines.interface import Warehouse
from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.export.sources import BigQueryExport, Export, FileExport
from ga4sdk.sql.types import Expression


def list_section_keys(cls: type[Configurable]) -> list[str]:
    methods = [name for name in dir(cls) if name.startswith(("add_", "drop_"))]
    return [*cls._settings, *sorted(cls._hooks), *methods]


def apply_section(target: Configurable, section: ConfigNode, arguments: ArgumentConverter) -> None:
    """Apply the keys of `section` to `target` in the file's order, which determines the order of steps and rules."""
    cls = type(target)
    for key, node in section.get_children().items():
        with node.locate_errors():
            if key in cls._settings:
                setattr(target, key, arguments.convert_value(node, get_setting_annotation(cls, key)))
            elif key in cls._hooks:
                setattr(target, key, _parse_hook(key, getattr(target, key), node))
            else:
                for element in node.get_elements():
                    _call_add_method(getattr(target, key), element, arguments)


def _parse_hook(name: str, built_in: Callable[..., Any], node: ConfigNode) -> Any:
    if isinstance(node.value, str):
        return import_function(node)
    if "import" in node and len(node.get_children()) == 1:
        return import_function(node["import"])
    if flatten_union(get_signature(built_in).return_annotation) != flatten_union(Expression):
        node.raise_error('The value must be the import path of a function, such as "shop:my_function".')
    expressions = ExpressionParser(built_in)
    return expressions.parse_condition(node) if name.startswith("is_") else expressions.parse_value(node)


def _call_add_method(method: Callable[..., Any], node: ConfigNode, arguments: ArgumentConverter) -> None:
    """Call `method` with the value of `node`. A method with several parameters takes them from a TOML table."""
    with node.locate_errors():
        if len(get_named_parameters(method)) > 1:
            arguments.call_function(method, node)
        else:
            parameter = next(iter(get_signature(method).parameters.values()))
            method(arguments.convert_value(node, parameter.annotation, parameter.name))


BUILT_IN_TABLES = {
    "sessions": "Session",
    "events": "Event",
    "transactions": "Transaction",
    "days": "Days",
    "session_events": "SessionEvents",
    "page_views": "PageViews",
    "users": "Users",
    "items": "Items",
    "daily_channels": "DailyChannels",
    "attribution": "Attribution",
}
"""Class names by table name. Only the classes that a project uses are imported."""
_GROUP_METHOD_SUFFIXES = ("_events", "_all")
"""The suffixes of the factory methods that create several events."""


def build_project(root: ConfigNode) -> Project:
    root.validate_keys(["export", "warehouse", "defaults", "tables", "factory"])
    return _ProjectBuilder(root).build_project()


class _ProjectBuilder:
    def __init__(self, root: ConfigNode) -> None:
        self._root = root
        self._sections = root["tables"].get_children() if "tables" in root else {}
        self._models: dict[str, Any] = {}
        self._converter = ArgumentConverter((), self._resolve_table)
        self._converter = ArgumentConverter(self._build_exports(), self._resolve_table)

    def build_project(self) -> Project:
        models = [*map(self._get_model, self._sections), *self._factories]
        if not models:
            self._root.raise_error("The config has no tables. Add a section such as [tables.sessions].")
        return Project(models, self._build_warehouse())

    def _build_exports(self) -> list[Export]:
        if "export" not in self._root:
            self._root.raise_error(
                'The config has no [export]. Add one, with path = "a/directory" or dataset = "project.analytics_123".'
            )
        sections = self._root["export"].get_elements()
        return [
            self._converter.call_function(FileExport if _is_local(node) else BigQueryExport, node) for node in sections
        ]

    def _build_warehouse(self) -> Warehouse:
        """Build the warehouse. The default is that of the exports, with a DuckDB file beside the config file."""
        node = self._root["warehouse"] if "warehouse" in self._root else ConfigNode({}, self._root.file, "warehouse")
        if "path" in node or "dataset" in node:
            return self._call_warehouse_class(DuckDB if _is_local(node) else BigQuery, node, {})
        try:
            default = get_default_warehouse(self._converter.exports)
        except DefinitionError:
            node.raise_error(
                'Several exports have no default warehouse. In [warehouse], set dataset = "project.dataset".'
            )
        if isinstance(default, BigQuery):
            return self._call_warehouse_class(BigQuery, node, {"dataset": default.dataset, "client": default.client})
        return self._call_warehouse_class(DuckDB, node, {"path": node.file.parent / DuckDB().path})

    def _call_warehouse_class(self, cls: type[Warehouse], node: ConfigNode, defaults: dict[str, Any]) -> Warehouse:
        return cast(Warehouse, self._converter.call_function(cls, node, defaults))

    def _resolve_table(self, node: ConfigNode) -> Any:
        name = node.get_string()
        if name in self._sections:
            return self._get_model(name)
        events = {event.name: event for factory in self._factories for event in factory.members()}
        if name not in events:
            node.raise_error(f"No table has this name. {suggest_name(name, [*self._sections, *events])}")
        return events[name]

    def _get_model(self, name: str) -> Any:
        section = self._sections[name]
        if name not in self._models:
            self._models[name] = None
            model = self._build_instance(_get_model_class(name, section), section.omit_keys("class"))
            with section.locate_errors():
                model.name = model.name if "name" in section else name
            self._models[name] = model
        return self._models[name] or section.raise_error("This table reads itself, directly or through another.")

    @functools.cached_property
    def _factories(self) -> list[Any]:
        return (
            [self._build_factory(node) for node in self._root["factory"].get_elements()]
            if "factory" in self._root
            else []
        )

    def _build_factory(self, section: ConfigNode) -> Any:
        cls = _resolve_class(section["class"], ga4sdk.EventFactory) if "class" in section else ga4sdk.EventFactory
        groups = [name for name in dir(cls) if name.startswith("create_")]
        factory_keys = [
            "class",
            "create",
            "events",
            *(name for name in groups if name in section or name.endswith(_GROUP_METHOD_SUFFIXES)),
        ]
        section.validate_keys([*factory_keys, *list_section_keys(cls), *get_named_parameters(cls)])
        factory = self._build_instance(cls, section.omit_keys(*factory_keys))
        for key, node in section.get_children().items():
            if key in factory_keys and key != "class":
                self._create_events(factory, key, node)
        return (
            factory
            if factory.members()
            else section.raise_error('The factory creates no table. Add create = ["purchase"].')
        )

    def _create_events(self, factory: Any, key: str, node: ConfigNode) -> None:
        with node.locate_errors():
            if key == "create":
                for name in node.get_elements():
                    factory.create(name.get_string())
            elif key == "events":
                for event_name, section in node.get_children().items():
                    section.validate_keys(list_section_keys(ga4sdk.Event))
                    apply_section(factory.create(event_name), section, self._converter)
            elif node.get_bool():
                getattr(factory, key)()

    def _build_instance(self, cls: Any, section: ConfigNode) -> Any:
        parameters = get_named_parameters(cls)
        section.validate_keys([*list_section_keys(cls), *parameters, "class"])
        settings_node = section.omit_keys(*parameters)
        target = self._converter.call_function(
            cls, self._add_input_tables(cls, section.omit_keys(*settings_node.value)), self._get_source_argument(cls)
        )
        if "defaults" in self._root and self._get_source_argument(cls) and isinstance(target, Builder):
            self._root["defaults"].validate_keys([key for key in list_section_keys(Builder) if key != "source"])
            apply_section(target, self._root["defaults"], self._converter)
        apply_section(target, settings_node, self._converter)
        return target

    def _get_source_argument(self, cls: type) -> dict[str, Any]:
        exports = self._converter.exports
        return {"source": exports[0] if len(exports) == 1 else exports} if "source" in get_named_parameters(cls) else {}

    def _add_input_tables(self, cls: type, arguments_node: ConfigNode) -> ConfigNode:
        """Default each constructor parameter that is named like a table, such as `sessions`, to that table."""
        inputs: dict[str, Any] = {}
        for name, parameter in get_named_parameters(cls).items():
            if name in self._sections or name in BUILT_IN_TABLES:
                table = arguments_node.value.get(name, name if name in self._sections else None)
                if table is None and parameter.default is parameter.empty:
                    arguments_node.raise_error(f"This model reads the table {name}. Add a section [tables.{name}].")
                inputs |= {name: {"table": table}} if isinstance(table, str) else {}
        return attrs.evolve(arguments_node, value=arguments_node.value | inputs)


def _is_local(node: ConfigNode) -> bool:
    if ("path" in node) == ("dataset" in node):
        suggestions = [
            suggest_key(key, ["path", "dataset"]) for key in node.get_children() if key not in ("path", "dataset")
        ]
        hint = next((f" {text}" for text in suggestions if text.startswith("Did")), "")
        node.raise_error(f'Set either path = "..." for files, or dataset = "project.dataset" for BigQuery.{hint}')
    return "path" in node


def _get_model_class(name: str, section: ConfigNode) -> Any:
    if "class" in section:
        return _resolve_class(section["class"], Model)
    if name not in BUILT_IN_TABLES and "event_name" not in section:
        section.raise_error(
            f"No built-in table is named {name!r}. {suggest_key(name, BUILT_IN_TABLES)}"
            ' For one event\'s table, add event_name = "..."; for your own, class = "module:Class".'
        )
    return getattr(ga4sdk, BUILT_IN_TABLES.get(name, "Event"))


def _resolve_class(node: ConfigNode, base: type) -> Any:
    built_in_names = [*BUILT_IN_TABLES.values(), "Model", "EventFactory"]
    if ":" not in node.get_string() and node.get_string() not in built_in_names:
        node.raise_error(
            f"There is no such built-in class. {suggest_name(node.get_string(), built_in_names)}"
            ' Write your own as "module:Class".'
        )
    cls = getattr(ga4sdk, node.get_string()) if node.get_string() in built_in_names else import_object(node)
    if not (isinstance(cls, type) and issubclass(cls, base)):
        node.raise_error(f"The class is not a subclass of ga4.{base.__name__}.")
    return cls
