"""The exceptions that a user can cause. Each message names the value, the cause and the fix."""

import difflib
import functools
from collections.abc import Iterable
from typing import Any

import attrs


class Ga4Error(Exception):
    """The base class of every error that a user can cause."""


class DefinitionError(Ga4Error):
    """Raised for an invalid setting, hook, column or model."""


class UnknownNameError(DefinitionError, AttributeError):
    """Raised for the name of a setting, column or field that does not exist."""


class ExportError(Ga4Error):
    """Raised when the raw export is missing or cannot be read."""


class WarehouseError(Ga4Error):
    """Raised when the warehouse cannot be opened, or a statement fails in it."""


class ConcurrentRunError(WarehouseError):
    """Raised when another writer holds the warehouse's lock, or committed first."""


class BudgetError(WarehouseError):
    """Raised when the run would bill more than `max_bytes_billed`."""


class RefusedError(Ga4Error):
    """Raised when publishing would lose or mix data, and requires an explicit option to proceed."""


class AssertionFailedError(Ga4Error):
    """Raised when a blocking assertion returns rows. The batch is not committed."""


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence with the closest match for `name` in `valid_names`, or with all of them if none is close."""
    sorted_names = sorted(valid_names)
    close_matches = difflib.get_close_matches(name, sorted_names, n=1)
    return f"Did you mean {close_matches[0]!r}?" if close_matches else f"Choose from: {', '.join(sorted_names)}."


class CheckedKeywords:
    """A base of attrs classes whose constructor raises DefinitionError, with a suggestion, for an unknown keyword."""

    __slots__ = ()

    @classmethod
    def __attrs_init_subclass__(cls: type[Any]) -> None:
        original_init = cls.__init__
        valid_names = [field.alias for field in attrs.fields(cls)]

        @functools.wraps(original_init)
        def validate_and_initialize(self: object, *arguments: Any, **keywords: Any) -> None:
            for name in keywords:
                if name not in valid_names:
                    raise DefinitionError(f"{cls.__name__} has no option {name!r}. {suggest_name(name, valid_names)}")
            original_init(self, *arguments, **keywords)

        cls.__init__ = validate_and_initialize
