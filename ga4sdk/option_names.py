"""Formats the options that a message advises, as the interface in use spells them."""

import contextlib
import contextvars
from collections.abc import Iterator

_USES_FLAGS = contextvars.ContextVar("uses_flags", default=False)


def format_option(name: str, value: object = None) -> str:
    """Return the option `name` of `publish` as a Python keyword or, inside `use_flag_names`, as a flag.

    Examples:
        >>> format_option("rebuild", "changed")
        "rebuild='changed'"
        >>> with use_flag_names():
        ...     format_option("change_from", "2026-03-01")
        '--change-from 2026-03-01'
    """
    if not _USES_FLAGS.get():
        return name if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return flag
    return f"{flag}-{value}" if name == "rebuild" else f"{flag} {value}"


@contextlib.contextmanager
def use_flag_names() -> Iterator[None]:
    """Make `format_option` return command-line flags."""
    with _USES_FLAGS.set(True):
        yield
