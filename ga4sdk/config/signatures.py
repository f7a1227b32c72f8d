"""Reads the builders' type annotations, which determine the config values that they accept."""

import inspect
import sys
import types
import typing
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from ga4sdk.sql.identifiers import normalize_identifier


def flatten_union(annotation: Any) -> list[Any]:
    """Flatten unions, `type` aliases and qualifiers. A missing or unresolved annotation gives `Any`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, typing.TypeAliasType):
        return flatten_union(_resolve_annotation(annotation.__value__, _get_namespace(annotation)))
    if isinstance(origin, typing.TypeAliasType):
        substitutions = dict(zip(origin.__type_params__, arguments, strict=False))
        return [
            alternative
            for member in flatten_union(origin)
            for alternative in flatten_union(_substitute_type_variables(member, substitutions))
        ]
    if origin is typing.Union:
        return [alternative for member in arguments for alternative in flatten_union(member)]
    if origin in (typing.Annotated, typing.ClassVar, typing.Final):
        return flatten_union(arguments[0])
    if origin is typing.Literal:
        return list(dict.fromkeys(map(type, arguments)))
    is_untyped = annotation in (inspect.Parameter.empty, object) or isinstance(annotation, str | typing.ForwardRef)
    return [Any if is_untyped else annotation]


def _substitute_type_variables(annotation: Any, substitutions: Mapping[Any, Any]) -> Any:
    if isinstance(annotation, typing.TypeVar):
        return substitutions.get(annotation, Any)
    if typing.get_origin(annotation) and (parameters := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(substitutions.get(parameter, Any) for parameter in parameters)]
    return annotation


def _get_namespace(definition: Any) -> dict[str, Any]:
    """Return the globals in which the annotations of a function, class or alias were written."""
    if function_globals := getattr(inspect.unwrap(definition), "__globals__", None):
        return dict(function_globals)
    module = sys.modules.get(getattr(definition, "__module__", ""))
    return vars(module) if module else {}


def _resolve_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Evaluate the quoted parts of `annotation`. A name imported only under TYPE_CHECKING stays unresolved."""
    if annotation is inspect.Parameter.empty:
        return annotation
    annotated = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(annotated, namespace, format=Format.FORWARDREF)["value"]
    except SyntaxError, TypeError:  # A comment or another value in place of a type.
        return annotation


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`, with quoted annotations resolved."""
    signature, namespace = inspect.signature(function, annotation_format=Format.FORWARDREF), _get_namespace(function)
    parameters = [
        parameter.replace(annotation=_resolve_annotation(parameter.annotation, namespace))
        for parameter in signature.parameters.values()
    ]
    return signature.replace(
        parameters=parameters, return_annotation=_resolve_annotation(signature.return_annotation, namespace)
    )


def get_origin_class(annotation: Any) -> Any:
    return typing.get_origin(annotation) or annotation


def get_named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters of a function, or of a class's `__init__`, without `*args` and `**kwargs`."""
    if isinstance(function, type):
        return dict(list(get_named_parameters(function.__init__).items())[1:])  # type: ignore[misc]
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = get_signature(function).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind not in variadic}


def get_setting_annotation(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in (annotations := get_annotations(base, format=Format.FORWARDREF)):
            return _resolve_annotation(annotations[name], _get_namespace(base))
    return Any


def find_attrs_classes(options: list[Any]) -> dict[str, type]:
    """Return the attrs classes in `options` and their public subclasses, by their names in snake_case."""
    roots = [option for option in options if isinstance(option, type) and attrs.has(option)]
    candidates = (cls for root in roots for cls in _iterate_class_tree(root) if not cls.__name__.startswith("_"))
    return {normalize_identifier(cls.__name__): cls for cls in candidates}


def _iterate_class_tree(cls: type[Any]) -> Iterator[type]:
    yield cls
    # attrs replaces a class by a slotted copy, and the original exists until it is garbage-collected.
    for subclass in cls.__subclasses__():
        if getattr(inspect.getmodule(subclass), subclass.__name__, None) is subclass:
            yield from _iterate_class_tree(subclass)
