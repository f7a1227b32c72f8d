"""External tables on DuckDB: a table in the database, or a file, directory or glob of Parquet or CSV files."""

import glob
import json
import re
from pathlib import Path

import attrs
import duckdb

from ga4sdk.engines.duckdb.files.table_functions import build_parquet_scan, build_path_list
from ga4sdk.engines.interface import ExternalTableState
from ga4sdk.errors import DefinitionError
from ga4sdk.external.csv_columns import read_typed_rows
from ga4sdk.external.table import CSV_SUFFIXES, Outside, split_glob
from ga4sdk.sql.dialects import DUCKDB
from ga4sdk.sql.fingerprint import compute_digest
from ga4sdk.sql.types import Array, Struct

_IGNORED_NAME_PATTERN = re.compile(r"[._]|~\$|readme|thumbs\.db$|desktop\.ini$", re.I)


def is_csv(path: Path) -> bool:
    return path.suffix.lower() in CSV_SUFFIXES


def list_files(location: str) -> tuple[Path, list[Path]]:
    """Return the base directory of `location` and its files, sorted. They are all CSV or all Parquet."""
    root, pattern = split_glob(location)
    if not pattern and not root.is_dir() and (is_csv(root) or root.suffix.lower() == ".parquet"):
        return root.parent, [root]  # If it is missing, the reader raises an error.
    patterns = [pattern, f"{pattern}/**"] if pattern else ["**"]
    names = {Path(name) for glob_pattern in patterns for name in glob.glob(glob_pattern, root_dir=root, recursive=True)}  # noqa: PTH207
    visible_names = (name for name in sorted(names) if not any(map(_IGNORED_NAME_PATTERN.match, name.parts)))
    files = [root / name for name in visible_names if not (root / name).is_dir()]
    _validate_formats(location, files)
    return root, files


def _validate_formats(location: str, files: list[Path]) -> None:
    """Raise unless `files` have one format: a skipped file could lose rows, and two formats could duplicate them."""
    prefix = f"The external table {location!r}"
    if not files:
        raise DefinitionError(f"{prefix} matches no file. Pass a CSV or Parquet file, or a directory or glob of them.")
    advice = "Select the files with a glob, such as 'costs/*.csv'."
    for file in files:
        if not is_csv(file) and file.suffix.lower() != ".parquet":
            raise DefinitionError(f"{prefix} includes {file}, which is neither .csv nor .parquet. {advice}")
        if is_csv(file) != is_csv(files[0]):
            raise DefinitionError(f"{prefix} includes both CSV and Parquet files: {files[0]} and {file}. {advice}")


def get_state(connection: duckdb.DuckDBPyConnection, external_table: Outside) -> ExternalTableState:
    """Return the query of `external_table`, and a version that is a hash of its rows."""
    if (
        not external_table.is_file
        and Path(external_table.location).is_dir()
        and not _has_table(connection, external_table)
    ):
        external_table = attrs.evolve(external_table, location=f"{external_table.location}/")
    query, is_inline = _build_source_query(external_table)
    if is_inline:
        return ExternalTableState(compute_digest(query), query)
    try:
        checksum = connection.execute(f"SELECT count(*), sum(hash(hash(_row))) FROM ({query}) AS _row").fetchall()
    except duckdb.Error as error:
        cause = str(error).split("\n\nLINE")[0]
        raise DefinitionError(f"The external table {external_table.location!r} cannot be read: {cause}") from None
    return ExternalTableState(compute_digest(repr(checksum)), query)


def build_query(external_table: Outside) -> str:
    """Return a query of the declared columns of `external_table`, cast to their declared types."""
    return _build_source_query(external_table)[0]


def _build_source_query(external_table: Outside) -> tuple[str, bool]:
    """Return the query, and whether its text contains the rows."""
    if not external_table.is_file:
        return _select_columns(external_table, _quote_table(external_table)), False
    root, files = list_files(external_table.location)
    if is_csv(files[0]):
        return _select_csv_rows(external_table, files), True
    return _select_columns(external_table, _build_parquet_source(root, files)), False


def _select_csv_rows(external_table: Outside, files: list[Path]) -> str:
    rows = [row for file in files for row in read_typed_rows(str(file), external_table.columns)]
    json_literal = DUCKDB.quote_string(json.dumps(rows, ensure_ascii=False, default=str))
    typed_rows = (
        f"CAST(CAST({json_literal} AS JSON) AS {DUCKDB.render_type(Array(Struct(dict(external_table.columns))))})"
    )
    return f"SELECT unnest({typed_rows}, max_depth := 2)"


def _build_parquet_source(root: Path, files: list[Path]) -> str:
    """Return a scan of `files`. Without `union_by_name`, DuckDB casts to the first file's types, which can round."""
    is_partitioned = all("=" in str(file.parent.relative_to(root)) for file in files)
    paths = [str(file.absolute() if is_partitioned else file.resolve()) for file in files]
    if len(files) == 1 and not is_partitioned:
        return build_parquet_scan(paths)
    options = f"union_by_name = true, hive_partitioning = {is_partitioned}, hive_types_autocast = false"
    return f"read_parquet({build_path_list(paths)}, {options})"


def _select_columns(external_table: Outside, source: str) -> str:
    quote = DUCKDB.quote_identifier
    columns = (
        f"CAST(_outside.{quote(name)} AS {DUCKDB.render_type(type_)}) AS {quote(name)}"
        for name, type_ in external_table.columns.items()
    )
    return f"SELECT {', '.join(columns)} FROM {source} AS _outside"


def _quote_table(external_table: Outside) -> str:
    return ".".join(map(DUCKDB.quote_identifier, external_table.location.split(".")))


def _has_table(connection: duckdb.DuckDBPyConnection, external_table: Outside) -> bool:
    try:
        connection.execute(f"DESCRIBE {_quote_table(external_table)}")
    except duckdb.CatalogException:
        return False
    return True
