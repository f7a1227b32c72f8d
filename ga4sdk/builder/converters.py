"""Converters that validate and normalize the value of a setting. Each raises ValueError for an invalid value."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ga4sdk.errors import suggest_name

MAX_DAY_COUNT = 3660


class RequirementError(ValueError):
    """A value does not meet `requirement`, a noun phrase such as "a dict"."""

    def __init__(self, requirement: str) -> None:
        super().__init__(f"The value must be {requirement}.")
        self.requirement = requirement


def describe_invalid_value(parameter: str, value: object, error: Exception) -> str:
    """Return the message for the `error` that a converter raised for `value` of `parameter`."""
    if isinstance(error, RequirementError):
        return f"{parameter} must be {error.requirement}, got {value!r}."
    return f"{parameter} cannot be {value!r}. {error}"


def validate_string(value: Any) -> str:
    if not isinstance(value, str):
        raise RequirementError("a string")
    return value


def validate_bool(value: Any) -> bool:
    if not isinstance(value, bool):
        raise RequirementError("True or False")
    return value


def validate_day_count(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value <= MAX_DAY_COUNT:
        raise RequirementError(f"an int from 0 to {MAX_DAY_COUNT}")
    return value


def to_name_tuple(value: Any) -> tuple[str, ...]:
    """Convert a name or an iterable of names to a tuple without duplicates. A set is sorted, to be deterministic."""
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) and name for name in names):
        raise RequirementError("a name or a list of names")
    return tuple(dict.fromkeys(sorted(names) if isinstance(value, set | frozenset) else names))


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Return the elements of a list or tuple, or any other `value` as the only element."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def to_dict(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise RequirementError("a dict")
    return dict(value)


def one_of(*choices: str) -> Callable[[Any], str]:
    """Return a converter that accepts one of `choices` in any letter case."""

    def convert_choice(value: Any) -> str:
        choice = str(value).lower()
        if choice not in choices:
            raise ValueError(suggest_name(choice, choices))
        return choice

    return convert_choice


def subset_of(*choices: str) -> Callable[[Any], tuple[str, ...]]:
    """Return a converter that accepts any number of `choices` and sorts them."""
    return lambda value: tuple(sorted(map(one_of(*choices), to_name_tuple(value))))


def optional[T](convert: Callable[[Any], T]) -> Callable[[Any], T | None]:
    """Return a converter that accepts None and passes any other value to `convert`."""
    return lambda value: None if value is None else convert(value)


def instance_of(*classes: type) -> Callable[[Any], Any]:
    """Return a converter that accepts an instance of one of `classes`."""

    def validate_instance(value: Any) -> Any:
        if not isinstance(value, classes):
            raise RequirementError(f"an instance of {' or '.join(cls.__name__ for cls in classes)}")
        return value

    return validate_instance
