"""Writes generated files. Never overwrites a file that ga4sdk did not write."""

import os
from pathlib import Path

from ga4sdk.engines.duckdb.connection import is_open_database
from ga4sdk.errors import Ga4Error
from ga4sdk.paths import to_local_path

_NOTICE = "Written by ga4sdk, which replaces this file. Changes made here will be lost."


def write_generated_file(path: str | os.PathLike[str], text: str, comment_format: str) -> Path:
    """Write `text` after a marker. `comment_format` is a comment in the file's language, with `{}` for the marker."""
    output_path, notice = to_local_path(path, "The output path"), comment_format.format(_NOTICE)
    try:
        if output_path.is_dir():
            raise Ga4Error(f"{output_path} is a directory. Pass the path of a file.")
        if output_path.exists() and (is_open_database(output_path) or not _starts_with(output_path, notice.encode())):
            raise Ga4Error(f"{output_path} exists, and ga4sdk did not write it. Move it, or write to another path.")
        output_path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = output_path.with_name(f".{output_path.name}.partial")
        temporary_path.write_text(f"{notice}\n{text}", encoding="utf-8")
        return temporary_path.replace(output_path)
    except OSError as error:
        raise Ga4Error(f"{output_path} cannot be written: {error}. Write to another path.") from None


def _starts_with(path: Path, prefix: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(prefix)) == prefix
