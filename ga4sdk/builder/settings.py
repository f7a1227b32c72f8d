"""`setting` and `Configurable`: settings and hooks that are validated as class attributes, keywords and assignments."""

import annotationlib
import difflib
import inspect
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import attrs

from ga4sdk.builder.converters import describe_invalid_value
from ga4sdk.builder.hooks import accepts_argument_count
from ga4sdk.errors import DefinitionError, Ga4Error, UnknownNameError, suggest_name

_CONTAINER_TYPES = (dict, list, set)
_MIN_SIMILARITY = 0.82
"""The `difflib` ratio from which an unknown attribute is reported as a misspelled setting or hook."""
_MIN_PREFIX_LENGTH = 7
"""The length from which a prefix of a known name, such as `lookback`, is reported as a misspelling."""


@attrs.frozen
class Setting:
    """The descriptor of a setting. If it is `inherited`, an instance with no value of its own uses its parent's."""

    default: Any
    convert: Callable[[Any], Any]
    inherited: bool = True
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        object.__setattr__(self, "name", name)

    def __get__(self, instance: Configurable | None, owner: type) -> Any:
        if instance is None:
            return frozendict(self.default) if isinstance(self.default, dict) else _copy_containers(self.default)
        if self.name in vars(instance):
            return vars(instance)[self.name]
        parent = instance._parent
        is_inherited = self.inherited and parent is not None and self.name in parent._settings
        shared_value = getattr(parent, self.name) if is_inherited else self.default
        if type(shared_value) in _CONTAINER_TYPES:
            return self._get_private_copy(instance, shared_value)
        return shared_value

    def __set__(self, instance: Configurable, value: Any) -> None:
        vars(instance)[self.name] = _copy_containers(self.validate_value(type(instance), value))

    def validate_value(self, cls: type, value: Any) -> Any:
        """Return the converted `value`, or raise a DefinitionError that names this setting of `cls`."""
        try:
            return self.convert(value)
        except (ValueError, TypeError, Ga4Error) as error:
            raise DefinitionError(describe_invalid_value(f"{cls.__name__}.{self.name}", value, error)) from None

    def _get_private_copy(self, instance: Configurable, shared_value: Any) -> Any:
        """Return `instance`'s copy of a default or inherited container. It tracks `shared_value` until mutated."""
        copies = vars(instance).setdefault("_setting_copies", {})
        snapshot, private_copy = copies.get(self.name, (None, None))
        if private_copy == snapshot and snapshot != shared_value:
            private_copy = _copy_containers(shared_value)
            copies[self.name] = [_copy_containers(shared_value), private_copy]
        return private_copy


def setting(default: Any, convert: Callable[[Any], Any] = lambda value: value, *, inherited: bool = True) -> Any:
    """Declare a setting in the body of a model class.

    Args:
        default: The value of an instance that sets none. It is not passed to `convert`.
        convert: Validates a value and returns its normalized form. For an invalid value it raises a ValueError
            that states the fix, which the user receives as a DefinitionError.
        inherited: Whether a model that an `EventFactory` created defaults to the factory's value.

    Returns:
        A descriptor to assign to a class attribute.

    Examples:
        >>> class LargeOrders(ga4.Model):
        ...     min_revenue: float = ga4.setting(100.0, float)
        >>> LargeOrders(min_revenue="250").min_revenue
        250.0
    """
    return Setting(default, convert, inherited)


class Configurable:
    """The base of classes with settings and hooks. In a subclass, `lookback_days = 90` overrides that default."""

    _settings: ClassVar[Mapping[str, Setting]] = {}
    _hooks: ClassVar[frozenset[str]] = frozenset()
    _parent: Configurable | None = None

    def __init_subclass__(cls, hooks: Iterable[str] = (), **options: Any) -> None:
        super().__init_subclass__(**options)
        attributes = [(name, value) for base in cls.__mro__[::-1] for name, value in vars(base).items()]
        cls._settings = {name: value for name, value in attributes if isinstance(value, Setting)}
        cls._hooks = frozenset(hooks).union(*(getattr(base, "_hooks", ()) for base in cls.__bases__))
        # The attributes of a plain mixin are treated like those in the class's own body.
        mixins = [base for base in cls.__mro__[1:-1] if not is_built_in(base) and not hasattr(base, "_settings")]
        for name in [name for base in (cls, *mixins) for name in vars(base) if not name.startswith("__")]:
            cls._register_class_attribute(name, inspect.getattr_static(cls, name))

    @classmethod
    def _register_class_attribute(cls, name: str, value: Any) -> None:
        """Validate the class attribute `name`. If it is a setting, make `value` the default."""
        if name in cls._settings and not isinstance(value, Setting | property):
            base_setting = cls._settings[name]
            override = attrs.evolve(base_setting, default=base_setting.validate_value(cls, value), inherited=False)
            cls._settings = {**cls._settings, name: override}
            setattr(cls, name, override)
        elif name in cls._hooks:
            _validate_hook(cls, name, getattr(cls, name), is_method=inspect.isfunction(value))
        elif not is_built_in(cls) and not _is_built_in_attribute(cls, name):
            _validate_not_misspelled(cls, name, cls._hooks if callable(value) else cls._settings)

    def __init__(self, **settings: Any) -> None:
        for name, value in settings.items():
            if name not in self._settings and name not in self._hooks:
                raise _create_unknown_name_error(type(self), name, [*self._settings, *self._hooks])
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        cls = type(self)
        if name in self._hooks:
            _validate_hook(cls, name, value, is_method=False)
        elif not name.startswith("_") and not hasattr(cls, name):
            if is_built_in(cls):  # Only a user's subclass may have attributes of its own.
                raise _create_unknown_name_error(cls, name, [*self._settings, *self._hooks])
            _validate_not_misspelled(cls, name, self._hooks if callable(value) else self._settings)
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        for name, value in vars(self).items():
            is_setting = name in self._settings or name == "_setting_copies"
            vars(duplicate)[name] = _copy_containers(value) if is_setting else value
        return duplicate

    def _get_validated(self, name: str) -> Any:
        """Return the setting `name`, validated again because its container may have been mutated."""
        return self._settings[name].validate_value(type(self), getattr(self, name))


def is_built_in(cls: type) -> bool:
    """Return whether ga4sdk defines `cls`."""
    return cls.__module__.startswith("ga4sdk.")


def find_overridden_names(instance: object) -> set[str]:
    """Return the attributes of ga4sdk's classes that `instance`, or a user-defined class of it, overrides."""
    cls = type(instance)
    user_classes = [
        base for base in cls.__mro__ if not is_built_in(base) and base.__module__ not in ("builtins", "abc")
    ]
    names = {name for namespace in (instance, *user_classes) for name in vars(namespace) if not name.startswith("__")}
    # Each subclass receives its own copy of this bookkeeping.
    return {name for name in names - {"_settings", "_hooks", "_abc_impl"} if _is_built_in_attribute(cls, name)}


def _is_built_in_attribute(cls: type, name: str) -> bool:
    return any(is_built_in(base) and name in vars(base) for base in cls.__mro__)


def _create_unknown_name_error(cls: type, name: str, known_names: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(f"{cls.__name__} has no setting or hook {name!r}. {suggest_name(name, known_names)}")


def _validate_not_misspelled(cls: type, name: str, known_names: Collection[str]) -> None:
    """Raise UnknownNameError if `name` resembles one of `known_names` and no method of `cls` uses it."""
    if name.startswith("_") or name.isupper() or name in known_names:
        return
    similar_names = difflib.get_close_matches(name.lower(), known_names, n=1, cutoff=_MIN_SIMILARITY)
    if len(name) >= _MIN_PREFIX_LENGTH:
        similar_names += [known_name for known_name in known_names if known_name.startswith(f"{name}_")]
    if similar_names and not _is_used_by_methods(cls, name):
        raise UnknownNameError(
            f"{cls.__name__} has no setting or hook {name!r}. Did you mean {similar_names[0]!r}?"
            f" If {name!r} is your own attribute, start its name with an underscore."
        )


def _is_used_by_methods(cls: type, name: str) -> bool:
    """Return whether another of the user's methods refers to `name`, apart from one that assigns it."""
    user_classes = [base for base in cls.__mro__ if not is_built_in(base)]
    members = (member for base in user_classes for key, member in vars(base).items() if key != name)
    methods = (member.fget if isinstance(member, property) else member for member in members)
    functions = (method for method in methods if isinstance(method, types.FunctionType))
    use_count = sum(name in code.co_names for function in functions for code in _walk_code(function.__code__))
    assignment_count = sum(name in vars(base).get("__static_attributes__", ()) for base in user_classes)
    return use_count > assignment_count


def _walk_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code` and the code objects of its nested functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _walk_code(constant)


def _copy_containers(value: Any) -> Any:
    """Copy nested dicts, lists and sets, and share their other elements, such as models and expressions."""
    if type(value) is dict:
        return {key: _copy_containers(element) for key, element in value.items()}
    return type(value)(map(_copy_containers, value)) if type(value) in (list, set) else value


def _validate_hook(cls: type, name: str, hook: Any, *, is_method: bool) -> None:
    """Raise DefinitionError unless `hook` accepts the arguments of the method `name` that it overrides."""
    original = next(getattr(base, name) for base in cls.__mro__[::-1] if name in getattr(base, "_hooks", ()))
    signature = inspect.signature(original, annotation_format=annotationlib.Format.FORWARDREF)
    parameters = list(signature.parameters)[0 if is_method else 1 :]
    if not accepts_argument_count(hook, len(parameters)):
        raise DefinitionError(
            f"{cls.__name__}.{name} is a hook, so it must be a function of ({', '.join(parameters)})."
        )
