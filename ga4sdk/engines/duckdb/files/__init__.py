"""The reader of exports that are saved as Parquet, JSON or Avro files."""

from ga4sdk.engines.duckdb.files.discovery import get_export_directory
from ga4sdk.engines.duckdb.files.reader import FileReader

__all__ = ["FileReader", "get_export_directory"]
