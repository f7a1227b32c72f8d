"""Parses the date, export type and part number from the path of an export file."""

import datetime as dt
import re

import attrs

_DATE = r"(?P<date>\d{8}|\d{4}-\d\d-\d\d)"
_SHARD_NAME = re.compile(rf"(?<![a-z])(?:events[_-](?:(?:intraday|fresh)[_-])?|event_date=){_DATE}")
_RANGE_END = re.compile(r"[-_ ]+(?:to[-_ ])?20\d\d-?\d\d-?\d\d(?!\d)")
_EXPORT_TYPE = re.compile(r"(?<![a-z])events[_-](intraday|fresh)(?![a-z])")
_SUFFIX = re.compile(r"(?:[-_.]?(?:part[-_]?)?(?P<number>\d+))?(?P<copy>(?: ?\(\d+\)|(?: -)? copy)?(?:\.[a-z]+)*)")
_PART_IN_DIRECTORY = re.compile(r"(?:(?=part-\d+-)part-|[^.(]*?(?=\d+(?:[.(]| \(|$)))(?P<number>\d+)")
"""Matches Spark's `part-00001-<uuid>`, or the number that ends the stem, as in `data_1` and `<uuid>-1`."""
_BIGQUERY_DIGIT_COUNT = 12
_BACKUP_MARKER = re.compile(r"(?:(?<![a-z])(backup|bak)|\d{8}[-_. ](old|tmp|temp))(?![a-z])")


@attrs.frozen
class ParsedFileName:
    """The metadata in a file's path.

    Attributes:
        export_type: `daily`, unless the path names another type.
        date: The date of the shard that the path names.
        copy_key: Equal for all files of one copy of that shard. None if the path names neither a shard nor a part.
        part_digits: The part number as written, with leading zeros. Empty if there is none.
        is_backup: Whether the name marks the file as a backup or a temporary file.
    """

    export_type: str
    date: dt.date | None = None
    copy_key: str | None = None
    part_digits: str = ""
    is_backup: bool = False

    @property
    def part_number(self) -> int:
        return int(self.part_digits or 0)

    @property
    def is_bigquery_part(self) -> bool:
        return len(self.part_digits) == _BIGQUERY_DIGIT_COUNT and self.part_digits.startswith("000")

    @property
    def is_whole_shard(self) -> bool:
        """Whether the path names a shard that consists of this one file."""
        return bool(self.copy_key) and not self.part_digits


def parse_file_name(path: str) -> ParsedFileName:
    """Parse a `path` with forward slashes. If several components name a shard, the last one applies."""
    directory, _, name = path.lower().rpartition("/")
    is_backup = bool(_BACKUP_MARKER.search(name))
    if shard_date := _find_shard_date(name):
        date, end_index = shard_date
        copy_key, part_digits = _parse_suffix(f"{directory}/{name[:end_index]}", name[end_index:])
        return ParsedFileName(_parse_export_type(name), date, copy_key, part_digits, is_backup)
    for component in reversed(directory.split("/")):
        if shard_date := _find_shard_date(component):
            copy_key, part_digits = _parse_part_name(directory, name)
            return ParsedFileName(_parse_export_type(component), shard_date[0], copy_key, part_digits, is_backup)
    return ParsedFileName(_parse_export_type(path.lower()), is_backup=is_backup)


def _parse_export_type(name: str) -> str:
    match = _EXPORT_TYPE.search(name)
    return match[1] if match else "daily"


def _find_shard_date(name: str) -> tuple[dt.date, int] | None:
    """Return the shard date in `name` and the index after it, or None if `name` has no date or a date range."""
    match = _SHARD_NAME.search(name)
    if not match or _RANGE_END.match(name, match.end()):
        return None
    try:
        return dt.date.fromisoformat(match["date"]), match.end()
    except ValueError:
        return None


def _parse_suffix(prefix: str, suffix: str) -> tuple[str | None, str]:
    """Return the copy key and part digits of a file whose name has the date, from the `suffix` after that date."""
    match = _SUFFIX.fullmatch(suffix)
    if not match:
        return None, ""
    return f"{prefix}{'*' if match['number'] else ''}{match['copy']}", match["number"] or ""


def _parse_part_name(directory: str, name: str) -> tuple[str | None, str]:
    """Return the copy key and part digits of a file whose `directory` has the date."""
    match = _PART_IN_DIRECTORY.match(name)
    if not match:
        return None, ""
    return f"{directory}/{name[: match.start('number')]}*{name[match.end() :]}", match["number"]
