"""`Outside`, the declaration of an external table, and the parsing of its location."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs

from ga4sdk.errors import DefinitionError
from ga4sdk.paths import expand_path
from ga4sdk.sql.inference import parse_declared_type
from ga4sdk.sql.types import SqlType

CSV_SUFFIXES = (".csv", ".tsv", ".txt")
_WILDCARD = re.compile(r"[*?\[]")
_PATH_CHARACTER = re.compile(r"[/\\*?]")


def is_file_location(location: str) -> bool:
    """Return whether `location` names files: it has a file's suffix, a path separator or a wildcard."""
    return location.lower().endswith((*CSV_SUFFIXES, ".parquet")) or bool(_PATH_CHARACTER.search(location))


def split_glob(location: str) -> tuple[Path, str]:
    """Split `location` into its fixed prefix and a glob, which may be empty. A path that exists is not a glob."""
    path = Path(location)
    for prefix in [*reversed(path.parents), path]:
        if _WILDCARD.search(prefix.name) and not prefix.exists():
            return prefix.parent, path.relative_to(prefix.parent).as_posix()
    return path, ""


def to_column_types(columns: str | Iterable[str] | Mapping[str, Any]) -> dict[str, SqlType]:
    """Normalize `columns` to a dict of SQL types. A name without a type is a string."""
    if not isinstance(columns, Mapping):
        columns = dict.fromkeys([columns] if isinstance(columns, str) else columns, str)
    return {name: parse_declared_type(type_) for name, type_ in columns.items()}


def _normalize_location(value: str | os.PathLike[str]) -> str:
    return expand_path(value, "Outside's location")


@attrs.frozen(eq=False)
class Outside:
    """An external table, which models read with `context.read`. When it changes, the tables that read it are updated.

    Attributes:
        location: A table in the warehouse or, on DuckDB, a CSV or Parquet file, or a directory or glob of them.
        columns: The columns to read, with their types, as in `{"item_id": str, "margin": float}`. A name or a list of
            names declares string columns.

    Raises:
        DefinitionError: If `location` is a URL, `columns` is empty or a type is not supported.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("costs.csv").write_text("campaign,cost\\nspring,12.5\\n")
        >>> costs = ga4.Outside("costs.csv", {"campaign": str, "cost": float})
        >>> query = lambda context: sa.select(context.read(costs))
        >>> model = ga4.Model(name="costs", query=query, incremental=ga4.Full())
        >>> warehouse = ga4.DuckDB("ga4.duckdb")
        >>> _ = model.publish(warehouse)
        >>> model.read(warehouse).to_pylist()
        [{'campaign': 'spring', 'cost': 12.5}]
    """

    location: str = attrs.field(converter=_normalize_location)
    columns: Mapping[str, SqlType] = attrs.field(converter=to_column_types)

    def __attrs_post_init__(self) -> None:
        if not self.columns:
            raise DefinitionError(f"Outside({self.location!r}) has no columns. Pass the columns to read in `columns`.")

    @property
    def is_file(self) -> bool:
        """Whether `location` names files rather than a warehouse table."""
        return is_file_location(self.location)

    @property
    def name(self) -> str:
        """The table's name in fingerprints. It omits a file's parent directory, so that a project can be moved."""
        location = self.location
        if self.is_file:
            root, pattern = split_glob(location)
            location = f"{root.name}/{pattern}" if pattern else root.name
        return f"{location}({', '.join(self.columns)})"
