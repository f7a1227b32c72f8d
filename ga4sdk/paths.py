"""Normalizes the local paths that users pass in Python, in the config file and on the command line."""

import os
import re
from pathlib import Path

from ga4sdk.errors import DefinitionError

# Path("s3://bucket") keeps only one slash. A scheme of one letter is a Windows drive.
_URL_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]")


def expand_path(path: str | os.PathLike[str], parameter: str) -> str:
    """Expand a leading `~`, and keep the rest of `path` as written, including a trailing slash.

    Raises:
        DefinitionError: If `path` is a URL. The message names `parameter`.
    """
    text = os.fspath(path)
    if _URL_SCHEME.match(text):
        raise DefinitionError(
            f"{parameter} must be a local path, got the URL {text!r}. Use a local path, and copy the files"
            " to or from remote storage separately."
        )
    return os.path.expanduser(text)  # noqa: PTH111 (Path would drop a trailing slash)


def to_local_path(path: str | os.PathLike[str], parameter: str) -> Path:
    """Return the result of `expand_path` as a `Path`."""
    return Path(expand_path(path, parameter))


def get_relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """Return `path` relative to `start`, or its absolute form if the two are on different Windows drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(Path(path).absolute())
