"""A value of the config file with its key path, and the import of the objects that values name."""

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn, Self

import attrs
lazy import tomlkit

from ga4sdk.errors import DefinitionError, Ga4Error, suggest_name
from ga4sdk.paths import expand_path

_MAX_DISPLAY_LENGTH = 100
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


class ConfigError(DefinitionError):
    """An error in the config file. Its message includes the file and the key."""


@attrs.frozen
class ConfigNode:
    """A parsed TOML `value` of `file`. Error messages name it by `path`, such as `tables.sessions.preset`."""

    value: Any
    file: Path
    path: str = ""

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> Self:
        if key not in self.get_children():
            self.raise_error(f"The key {key!r} is required.")
        return self.get_children()[key]

    def get_children(self) -> dict[str, Self]:
        if not isinstance(self.value, dict):
            self.raise_error("The value must be a table: a [section], or { key = value }.")
        prefix = f"{self.path}." if self.path else ""
        return {
            key: attrs.evolve(self, value=value, path=prefix + format_toml_key(key))
            for key, value in self.value.items()
        }

    def get_elements(self) -> list[Self]:
        """Return the elements of an array, with paths that count from 1. Any other value is an array of one."""
        if not isinstance(self.value, list):
            return [self]
        return [
            attrs.evolve(self, value=value, path=f"{self.path}[{index}]") for index, value in enumerate(self.value, 1)
        ]

    def omit_keys(self, *keys: str) -> Self:
        return attrs.evolve(
            self, value={key: node.value for key, node in self.get_children().items() if key not in keys}
        )

    def validate_keys(self, valid_keys: Collection[str]) -> None:
        for key, node in self.get_children().items():
            if key not in valid_keys:
                node.raise_error(f"Unknown key {key!r}. {suggest_key(key, valid_keys)}")

    def get_string(self) -> str:
        return self.value if isinstance(self.value, str) else self.raise_error("The value must be a string, in quotes.")

    def get_bool(self) -> bool:
        return (
            self.value
            if isinstance(self.value, bool)
            else self.raise_error("The value must be true or false, without quotes.")
        )

    def resolve_path(self) -> str:
        """Return the value as a path, resolved against the config file's directory."""
        if not self.get_string().strip():
            self.raise_error("The path must not be empty.")
        if escape := _CONTROL_CHARACTER.search(self.get_string()):
            self.raise_error(
                f"The path contains the control character {escape[0]!r}: in double quotes, TOML reads a backslash as"
                " an escape. Use forward slashes, or 'single quotes'."
            )
        with self.locate_errors():
            return str(self.file.parent / expand_path(self.get_string(), "The value"))

    def raise_error(self, message: str) -> NoReturn:
        display_value = format_toml_value(self.value)
        display_value = (
            display_value if len(display_value) <= _MAX_DISPLAY_LENGTH else display_value[:_MAX_DISPLAY_LENGTH] + "..."
        )
        location = f"{self.path} = {display_value}\n  " if self.path else ""
        raise ConfigError(f"{self.file}: {location}{message}") from None

    @contextlib.contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add this node's file and key to any `Ga4Error` that a builder raises for its value."""
        try:
            yield
        except ConfigError:
            raise
        except Ga4Error as error:
            self.raise_error(str(error))


def suggest_key(key: str, valid_keys: Collection[str]) -> str:
    """Suggest a key like `suggest`, and also `add_event_params` for `event_params` and `preset` for `Preset`."""
    normalized = key.lower().replace("-", "_")
    return suggest_name(f"add_{normalized}" if f"add_{normalized}" in valid_keys else normalized, valid_keys)


def format_toml_key(key: str) -> str:
    return tomlkit.key(key).as_string()


def format_toml_value(value: Any) -> str:
    """Serialize `value` on one line."""
    array = tomlkit.array()  # Inside an array, tomlkit writes a dict as an inline table.
    array.append(value)
    return array.item(0).as_string()


def import_object(node: ConfigNode) -> Any:
    """Import the object that `node` names as `module:name`. Modules beside the config file take precedence."""
    path = re.fullmatch(r"(\w+(?:\.\w+)*?)(?:\.py)?:(\w+(?:\.\w+)*)", node.get_string())
    if not path:
        node.raise_error('The value must be an import path, such as "shop:ShopSession" for that name in shop.py.')
    return functools.reduce(functools.partial(_get_attribute, node), path[2].split("."), _import_module(node, path[1]))


def _import_module(node: ConfigNode, name: str) -> Any:
    try:
        with prepend_import_path(node.file.parent):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        node.raise_error(
            f"There is no module {name!r}. Put {name.replace('.', '/')}.py beside this file, or install it."
        )


def _get_attribute(node: ConfigNode, parent: Any, name: str) -> Any:
    if not hasattr(parent, name):
        public_names = [attribute for attribute in dir(parent) if not attribute.startswith("_")]
        node.raise_error(f"The module has no attribute {name!r}. {suggest_name(name, public_names)}")
    return getattr(parent, name)


@contextlib.contextmanager
def prepend_import_path(directory: Path) -> Iterator[None]:
    sys.path.insert(0, entry := str(directory.resolve()))
    try:
        yield
    finally:
        sys.path.remove(entry)
