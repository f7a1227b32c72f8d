"""Loads a project from a TOML file or a Python file."""

import os
import re
import runpy
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from ga4sdk.builder.project import Project
from ga4sdk.config.nodes import ConfigError, ConfigNode, format_toml_key, prepend_import_path
from ga4sdk.config.project import build_project
from ga4sdk.engines.interface import Warehouse
from ga4sdk.paths import to_local_path

CONFIG_NAME = "ga4sdk.toml"
_MAX_FILE_SIZE = 5_000_000
MAX_DEPTH = 100
_HINTS = {
    r"\\": "Put a string with backslashes in 'single quotes'.",
    "[“”‘’]": "Use straight quotes.",
    r"=\s*(?!true|false)[A-Za-z./]": "Put strings in quotes, and write true and false in lower case.",
}


def load_project(path: str | os.PathLike[str] = CONFIG_NAME) -> Project:
    """Load a project from a config file or a Python file.

    Args:
        path: A TOML file, a directory that contains `ga4sdk.toml`, or a Python file that defines a `Project`.

    Returns:
        The project. Paths in a TOML file are resolved against that file's directory.

    Raises:
        DefinitionError: The file is missing or invalid. The message names the key and its value.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("ga4sdk.toml").write_text('export = { path = "exports" }\\ntables.sessions = {}')
        >>> load_project()
        <Project of sessions>
    """
    project_path = to_local_path(path, "The project's path")
    file = project_path / CONFIG_NAME if project_path.is_dir() else project_path
    if not file.is_file():
        raise ConfigError(f"{file} does not exist. Create it with `ga4sdk init EXPORT`, or pass your project's file.")
    return _load_python_project(file) if file.suffix.lower() == ".py" else parse_project(_read_config(file), file)


def parse_project(text: str, file: Path) -> Project:
    """Parse the TOML in `text`. Relative paths are resolved against the directory of `file`."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{file} is not valid TOML: {error}.{_describe_invalid_line(text, error)}") from None
    except RecursionError:
        raise _build_depth_error(file, []) from None
    _validate_depth(document, file, [])
    return build_project(ConfigNode(document, file))


def _validate_depth(value: Any, file: Path, keys: list[str]) -> None:
    """Expressions are parsed and compiled recursively. An array adds no level unless it is in another array."""
    if not isinstance(value, dict | list):
        return
    if len(keys) > MAX_DEPTH:
        raise _build_depth_error(file, keys)
    for key, child in value.items() if isinstance(value, dict) else (("", element) for element in value):
        _validate_depth(child, file, keys if isinstance(value, list) and isinstance(child, dict) else [*keys, key])


def _build_depth_error(file: Path, keys: list[str]) -> ConfigError:
    subject = ".".join(map(format_toml_key, filter(None, keys[:3]))) or "a value"
    return ConfigError(
        f"{file}: {subject} is nested deeper than the limit of {MAX_DEPTH} levels. List conditions side by side in"
        " one `all` or `any`, or write the expression as a Python function."
    )


def _describe_invalid_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Return the line of `error` and hints. Invisible characters, such as a no-break space, are shown by name."""
    line = text.split("\n")[error.lineno - 1].rstrip("\r")[:200] if error.pos < len(error.doc) else ""
    visible_line = "".join(c if c.isprintable() or c == "\t" else f"<{unicodedata.name(c, 'control')}>" for c in line)
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, line)]
    return "".join(f"\n  {part}" for part in (visible_line, *hints) if part)


def _read_config(file: Path) -> str:
    if file.stat().st_size > _MAX_FILE_SIZE:
        raise ConfigError(f"{file} is over the limit of 5 MB for a config file. Pass a {CONFIG_NAME} or a Python file.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None


def _load_python_project(file: Path) -> Project:
    with prepend_import_path(file.parent):
        namespace = runpy.run_path(str(file), run_name="ga4sdk_project")
    projects = {name: value for name, value in namespace.items() if isinstance(value, Project)}
    if "project" not in projects and len(set(projects.values())) != 1:
        description = f"several projects ({', '.join(projects)})" if projects else "no Project"
        raise ConfigError(f"{file} defines {description}. Assign the one to use: project = ga4.Project([...]).")
    project = projects.get("project") or next(iter(projects.values()))
    if project.warehouse is None and isinstance(namespace.get("warehouse"), Warehouse):
        project.warehouse = namespace["warehouse"]
    return project
