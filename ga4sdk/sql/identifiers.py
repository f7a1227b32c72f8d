"""Quoting of identifiers and string literals, and the normalization of event and parameter names to identifiers."""

import re
import unicodedata

from ga4sdk.errors import DefinitionError

_MAX_IDENTIFIER_LENGTH = 200


def normalize_identifier(name: str) -> str:
    """Convert `name` to a snake-case ASCII identifier that is valid on both engines.

    Raises:
        DefinitionError: If the identifier would be empty or too long.

    Examples:
        >>> [normalize_identifier(name) for name in ("page-view", "pageType", "größe", "2fa")]
        ['page_view', 'page_type', 'grosse', '_2fa']
    """
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", snake_case) if not unicodedata.combining(char))
    escaped = "".join(f"u{ord(char):04x}" if char.isalnum() and not char.isascii() else char for char in unaccented)
    identifier = re.sub(r"[^a-z0-9_]+", "_", escaped).strip("_")
    if not 0 < len(identifier) <= _MAX_IDENTIFIER_LENGTH:
        raise DefinitionError(
            f"{name!r} cannot be converted to an identifier of 1 to {_MAX_IDENTIFIER_LENGTH} letters or digits."
            " Use another name."
        )
    return f"_{identifier}" if identifier[0].isdigit() else identifier


def quote_duckdb_string(value: str) -> str:
    quoted = "'" + value.replace("'", "''") + "'"
    if "\0" in value:  # A NUL character would terminate the statement.
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")"
    return quoted


def quote_duckdb_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_bigquery_string(value: str) -> str:
    return _quote_with_backslashes(value, "'")


def quote_bigquery_identifier(name: str) -> str:
    return _quote_with_backslashes(name, "`")


def _quote_with_backslashes(value: str, quote: str) -> str:
    escaped = value.replace("\\", "\\\\").replace(quote, "\\" + quote)
    return quote + re.sub(r"[\x00-\x1f\x7f]", lambda match: f"\\x{ord(match[0]):02x}", escaped) + quote


def escape_regex(value: str) -> str:
    """Return an RE2 pattern that matches `value` literally. Unlike `re.escape`, it keeps spaces and hyphens."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", value)
