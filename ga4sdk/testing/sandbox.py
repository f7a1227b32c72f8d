"""`Sandbox`: a file export and a DuckDB warehouse in one directory, for one test."""

import os
from collections.abc import Iterable
from typing import Any

from ga4sdk.builder.model import Model
from ga4sdk.engines.duckdb.warehouse import DuckDB
from ga4sdk.engines.interface import Warehouse
from ga4sdk.export.dates import DateLike
from ga4sdk.export.sources import Export, FileExport
from ga4sdk.paths import to_local_path
from ga4sdk.testing.rows import Row
from ga4sdk.testing.shards import group_by_date, shard_path, write_shard


class Sandbox:
    """A file export and a DuckDB warehouse in one directory. The pytest fixture `sandbox` provides an empty one.

    Build models on `source`, write events with `put`, and call `publish` to get a model's rows.

    Args:
        folder: The directory for the export and the database file. It is created on first use.

    Attributes:
        folder: That directory, as a `Path`.
        warehouse: The warehouse, for calls such as `project.publish(sandbox.warehouse)`.

    Raises:
        DefinitionError: If `folder` is a URL.

    Examples:
        >>> from ga4sdk.testing import Sandbox, session
        >>> sandbox = Sandbox("sandbox")
        >>> [row] = sandbox.publish(ga4.Session(sandbox.source), session("/", "/cart", source="crm", medium="email"))
        >>> row["page_views"], row["channel"]
        (2, 'Email')
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = to_local_path(folder, "The sandbox's directory")
        self.warehouse: Warehouse = DuckDB(self.folder / "ga4.duckdb")

    @property
    def source(self) -> Export:
        """The default export, with default settings."""
        return self.export()

    def export(self, name: str = "export", **settings: Any) -> Export:
        """Create the default export with other settings, or an additional export.

        Args:
            name: The export's subdirectory. To write to it, pass the same name as `export` to `put`.
            **settings: Keywords of `Export`, such as `timezone` or `property_id`.

        Returns:
            A `FileExport` of that subdirectory.

        Raises:
            DefinitionError: If a setting is unknown or invalid.
        """
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return FileExport(self.folder / name, **settings)

    def put(self, *rows: Row | Iterable[Row], export_type: str = "daily", **options: Any) -> None:
        """Write one shard for each `event_date` in `rows`, replacing any existing shard of that date and type.

        Args:
            *rows: Export rows, or lists of them.
            export_type: `daily`, `fresh` or `intraday`.
            **options: `without` and `export`, as for `put_shard`.

        Raises:
            DefinitionError: If a row does not match the export's schema, or an option's value is invalid.
        """
        for date, shard_rows in group_by_date(rows).items():
            self.put_shard(date, shard_rows, export_type, **options)

    def put_shard(
        self,
        day: DateLike,
        rows: Iterable[Row],
        export_type: str = "daily",
        *,
        without: Iterable[str] = (),
        export: str = "export",
    ) -> None:
        """Write one shard, replacing any existing shard of that date and type.

        Args:
            day: The shard's date.
            rows: The export rows. There may be none.
            export_type: `daily`, `fresh` or `intraday`.
            without: The dotted paths of fields to omit, to simulate an older schema.
            export: The name of the export to write to.

        Raises:
            DefinitionError: If a row does not match the export's schema, or another argument is invalid.
        """
        write_shard(self.folder / export, day, rows, export_type, without)

    def delete(self, day: DateLike, export_type: str = "daily", *, export: str = "export") -> None:
        """Delete a shard, to simulate its expiration.

        Args:
            day: The shard's date.
            export_type: `daily`, `fresh` or `intraday`.
            export: The name of the export that has the shard.

        Raises:
            FileNotFoundError: If the shard does not exist.
        """
        shard_path(self.folder / export, day, export_type).unlink()

    def publish(self, model: Model, *rows: Row | Iterable[Row], **options: Any) -> list[dict[str, Any]]:
        """Write `rows` as daily shards, publish `model` and read its table.

        Args:
            model: A model that reads an export of this sandbox.
            *rows: Export rows, or lists of them, as for `put`.
            **options: Passed to `model.publish`.

        Returns:
            All rows of the table, as `rows` returns them.

        Raises:
            Ga4Error: If `put` or `model.publish` fails.
        """
        self.put(*rows)
        model.publish(self.warehouse, **options)
        return self.rows(model)

    def rows(self, model: Model) -> list[dict[str, Any]]:
        """Read the table of a published model.

        Args:
            model: A model that was published to `warehouse`.

        Returns:
            The rows as dicts, sorted by whichever of `date`, `session_start` and `event_timestamp` the table has.
        """
        return sorted(model.read(self.warehouse).to_pylist(), key=_get_sort_key)


def _get_sort_key(row: dict[str, Any]) -> tuple[str, ...]:
    return (*(str(row.get(name)) for name in ("date", "session_start", "event_timestamp")), repr(row))
