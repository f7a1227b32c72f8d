"""The export classes, which locate the raw GA4 export. They are immutable, and read nothing until a plan is made."""

import datetime as dt
import os
import re
import zoneinfo
from collections.abc import Iterable

import attrs
lazy from google.cloud.bigquery import Client

from ga4sdk.errors import CheckedKeywords, DefinitionError, suggest_name
from ga4sdk.export.dates import to_optional_date
from ga4sdk.paths import expand_path

EXPORT_TYPES = ("daily", "fresh", "intraday")
"""The export types, in descending order of priority."""


def _normalize_export_types(value: str | Iterable[str]) -> tuple[str, ...]:
    names = [str(name).strip().lower() for name in ([value] if isinstance(value, str) else value)]
    if not names:
        raise DefinitionError(f"export_types cannot be empty. Choose from: {', '.join(EXPORT_TYPES)}.")
    for name in names:
        if name not in EXPORT_TYPES:
            raise DefinitionError(f"export_types cannot be {name!r}. {suggest_name(name, EXPORT_TYPES)}")
    return tuple(name for name in EXPORT_TYPES if name in names)


def _validate_timezone(name: str) -> str:
    try:
        return zoneinfo.ZoneInfo(name).key
    except zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError:
        raise DefinitionError(f"timezone {name!r} is not an IANA name such as 'Europe/Paris'.") from None


def _normalize_property_id(value: str | int | None) -> str | None:
    return None if value is None else str(value).strip() or None


def _normalize_path(value: str | os.PathLike[str]) -> str:
    return expand_path(value, "FileExport's path")


def normalize_dataset_name(value: str) -> str:
    """Validate a BigQuery `project.dataset` or `dataset`, and convert the console's `project:dataset` form."""
    match = re.fullmatch(r"(?:((?:[a-z0-9.-]+:)?[a-z0-9-]+)[.:])?(\w{1,1024})", str(value).strip("` "), re.ASCII)
    if not match:
        raise DefinitionError(f"{value!r} is not a BigQuery dataset. Use the format 'my-project.analytics_123'.")
    return ".".join(filter(None, match.groups()))


@attrs.frozen(kw_only=True)
class Export(CheckedKeywords):
    """The base class of `FileExport` and `BigQueryExport`, with the settings that both take as keywords.

    Attributes:
        first_day: The first date to read. Earlier dates that are already published stay.
        export_types: The shard types to read, from `daily`, `fresh` and `intraday`. The default is all three.
        timezone: The IANA name of the property's time zone, which determines local times and the current date.
        property_id: The GA4 property's id. It is stored in every row and hashed into every id.

    Raises:
        DefinitionError: If a keyword is unknown or its value is invalid.
    """

    first_day: dt.date | None = attrs.field(default=None, converter=to_optional_date)
    export_types: tuple[str, ...] = attrs.field(default=EXPORT_TYPES, converter=_normalize_export_types)
    timezone: str = attrs.field(default="UTC", converter=_validate_timezone)
    property_id: str | None = attrs.field(default=None, converter=_normalize_property_id)


@attrs.frozen
class FileExport(Export):
    """A GA4 export in local files. It also takes the keywords of `Export`.

    Attributes:
        path: A directory, a file or a glob. A leading `~` is expanded.

    Raises:
        DefinitionError: If `path` is a URL, or a keyword is unknown or has an invalid value.

    Examples:
        >>> export = ga4.FileExport("exports/", first_day="2026-03-02", timezone="Europe/Paris")
        >>> export.first_day
        datetime.date(2026, 3, 2)
    """

    path: str = attrs.field(converter=_normalize_path)


@attrs.frozen
class BigQueryExport(Export):
    """A GA4 export in a BigQuery dataset. It also takes the keywords of `Export`.

    Attributes:
        dataset: The dataset, as `project.analytics_<property id>`. That id is the default of `property_id`.
        client: The `google.cloud.bigquery.Client` that downloads the export to DuckDB, or that publishes if no
            warehouse is passed. By default, a client is created from Application Default Credentials.

    Raises:
        DefinitionError: If `dataset` is not a dataset name, or a keyword is unknown or has an invalid value.

    Examples:
        >>> ga4.BigQueryExport("my-project.analytics_123").property_id
        '123'
    """

    dataset: str = attrs.field(converter=normalize_dataset_name)
    # attrs evaluates annotations, which would import the optional BigQuery library if this one were not quoted.
    client: "Client | None" = attrs.field(default=None, kw_only=True, eq=False, repr=False)  # noqa: UP037

    def __attrs_post_init__(self) -> None:
        match = re.search(r"(?:^|\.)analytics_(\d+)$", self.dataset)
        if match and self.property_id is None:
            object.__setattr__(self, "property_id", match[1])
