"""SQL expressions that extract the components of a URL, and that scrub its query parameters.

A malformed URL gives NULL, never an error. A pattern that needs no backtracking runs five times as fast, so a simple
pattern for typical URLs is tried before the general one.
"""

from collections.abc import Iterable, Sequence
from urllib.parse import quote

from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.functions import coalesce, contains, extract, lower, matches, percent_decode, replace_all, when
from ga4sdk.sql.identifiers import escape_regex
from ga4sdk.sql.macros import Macro
from ga4sdk.sql.types import TEXT, Expression

_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*://"


def extract_host(url: Expression) -> Expression:
    """Extract the host of a URL.

    Args:
        url: A string expression.

    Returns:
        The host in lower case, without user information and port. NULL if `url` has no scheme or no host.
    """
    simple_host = extract(url, f"^{_SCHEME}([^/?#:@]+)(?:[/?#]|$)")
    general_host = extract(url, f"^{_SCHEME}(?:[^/?#@]*@)?([^/?#:]+)")
    return NamedExpression("url_host", lower(coalesce(simple_host, general_host)), url, inline=True)


def extract_path(url: Expression) -> Expression:
    """Extract the path of a URL.

    Args:
        url: A string expression.

    Returns:
        The path, without the query string and the fragment. It is `/` if `url` ends with its host.
    """
    simple_path = extract(url, f"^{_SCHEME}[^/?#]*(/[^?#]*)")
    general_path = extract(url, f"^(?:{_SCHEME}[^/?#]*)?([^?#]*)")
    path = coalesce(simple_path, general_path, when(contains(url, "://"), "/"))
    return NamedExpression("url_path", path, url, inline=True)


def extract_query(url: Expression) -> Expression:
    """Extract the query string: the text between the `?` and the `#` of `url`."""
    return NamedExpression("url_query", when(contains(url, "?"), extract(url, r"^[^?#]*\?([^#]*)")), url, inline=True)


def extract_encoded_parameter(query: Expression, name: str) -> Expression:
    """Extract the value of the parameter `name` from the query string `query`, without decoding it."""
    value = extract(query, f"(?:^|&)(?:{_build_name_alternatives([name])})=([^&]*)")
    return when(contains(query, f"{name}="), value) if name == quote(name, safe="") else value


decode_url = Macro("url_decode", TEXT, lambda text: when(text.is_not(None), coalesce(percent_decode(text), text)))
"""Decodes percent escapes. A string whose escapes are not valid UTF-8 is returned unchanged."""


def _build_name_alternatives(names: Sequence[str]) -> str:
    """Build a regex alternation of `names` and their percent-encoded forms."""
    variants = dict.fromkeys(variant for name in names for variant in (name, quote(name, safe="")))
    return "|".join(map(escape_regex, variants))


SCRUBBING_REVISION = "scrubbing covers wildcards, &amp;, semicolons and nested encodings"
"""Stored in the fingerprints of the models that scrub. Do not reword it."""

_WILDCARD = "*"
_ESCAPE = "%(?:25)*"
"""The prefix of a character that is percent-encoded one or more times."""
_EQUALS = f"(?:=|{_ESCAPE}3D)"
_ENTITY_SUFFIX = f"(?:amp(?:;|{_ESCAPE}3B)|#38;|#x26;)*"
"""What HTML escaping appends to an ampersand."""
_ANY_NAME = f"(?:[^&;?#=/%]|{_ESCAPE}(?:2[0ABDE]|[4-9A-F].))*"
_URL_START = rf"(?:^/|://|\?\S|{_ESCAPE}[23]F)"


def scrub_parameters(text: Expression, names: Sequence[str]) -> Expression:
    """Return `text` without the query and fragment parameters in `names`, in any letter case.

    A parameter may follow `?`, `#`, `&`, `&amp;` or `;`, also inside a URL that is percent-encoded any number of
    times. `*` in a name matches any characters, and the name `*` removes the whole query string.
    """
    if not names:
        return text
    key = _build_key_pattern(names)
    replacements = [
        (f"&{_ENTITY_SUFFIX}{key}[^&#]*|;{key}[^&#;?]*", ""),
        (f"([?#]){key}[^&#]*&{_ENTITY_SUFFIX}|[?#]{key}[^&#]*", r"\1"),
        # RE2 has no lookahead: a match consumes the value's terminator, so it must cover adjacent parameters too.
        (f"(?:%(?:3F|26|23|3B){_ENTITY_SUFFIX}{key}.*?)+(%26|[&#]|$)", r"\1"),
        (f"(?:%(?:25)+(?:3F|26|23|3B){_ENTITY_SUFFIX}{key}.*?)+(%(?:25)?26|[&#]|$)", r"\1"),
    ]
    if _WILDCARD in names:
        replacements.insert(0, (r"((?:^/|://)[^?#\s]*)\?[^#]*", r"\1"))
    scrubbed = _apply_replacements(text, ((f"(?is){pattern}", replacement) for pattern, replacement in replacements))
    return when(matches(text, f"(?is){_build_guard_pattern(names)}"), scrubbed, text)


def scrub_id_input(text: Expression, names: Sequence[str]) -> Expression:
    """Return `text` as a hashing `get_unique_id` hook reads it. Frozen: stored ids depend on it."""
    if not names:
        return text
    key = f"(?i:{_build_name_alternatives(names)})"
    replacements = [
        (rf"&{key}=[^&#]*", ""),
        (rf"([?#]){key}=[^&#]*&", r"\1"),
        (rf"[?#]{key}=[^&#]*", ""),
        (rf"(?i:%3F|%26|%23){key}(?i:%3D|=)(?:[^&#%]|%[^2&#]|%2[^6&#])*", ""),
    ]
    return when(matches(text, key), _apply_replacements(text, replacements), text)


def _apply_replacements(text: Expression, replacements: Iterable[tuple[str, str]]) -> Expression:
    for pattern, replacement in replacements:
        text = replace_all(text, pattern, replacement)
    return text


def _build_guard_pattern(names: Sequence[str]) -> str:
    """Build the pattern of text to scrub. Wildcards apply only to URLs, so the title `Q&A=fun` is unchanged."""
    literal_names = [name for name in names if _WILDCARD not in name]
    wildcard_names = [name for name in names if _WILDCARD in name]
    patterns = [_build_key_pattern(literal_names)] if literal_names else []
    if wildcard_names:
        # A value taken from a URL has no URL prefix, but can contain the parameters that follow it after a semicolon.
        patterns.append(rf"(?:{_URL_START}.*|\?|^\S*;){_build_key_pattern(wildcard_names)}")
    if _WILDCARD in names:
        patterns.append(r"(?:^/|://)[^?#\s]*\?")
    return "|".join(patterns)


def _build_key_pattern(names: Sequence[str]) -> str:
    """Build the pattern of any of `names` with its equals sign."""
    alternatives = ("".join(map(_build_character_pattern, name)) for name in names)
    return f"(?:{'|'.join(alternatives)}){_EQUALS}"


def _build_character_pattern(character: str) -> str:
    if character == _WILDCARD:
        return _ANY_NAME
    if quote(character, safe="") == character:
        return escape_regex(character)
    variants = sorted({character, character.lower(), character.upper(), *(["+"] if character == " " else [])})
    encoded = ("".join(f"{_ESCAPE}{byte:02X}" for byte in variant.encode()) for variant in variants)
    return f"(?:{'|'.join([*map(escape_regex, variants), *encoded])})"
