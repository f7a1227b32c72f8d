"""User-defined functions for BigQuery built-ins that DuckDB lacks. They import Arrow, so they are registered on use."""

import importlib.util
from typing import Any

import duckdb
lazy import farmhash
lazy import pyarrow as pa

from ga4sdk.errors import DefinitionError

_MISSING_EXTRA_MESSAGE = (
    "farm_fingerprint on DuckDB requires the extra 'farmhash', which is not installed."
    " Run: pip install 'ga4sdk[farmhash]' (needs a C++ compiler). For new ids, ga4.hash_id needs no extra."
)


def get_missing_functions() -> dict[str, str]:
    """Map each function whose extra is not installed to an error message."""
    return {} if importlib.util.find_spec("farmhash") else {"farm_fingerprint": _MISSING_EXTRA_MESSAGE}


def register_functions(connection: duckdb.DuckDBPyConnection, statement: str) -> None:
    """Register on `connection` each function that `statement` calls, unless it is registered already."""
    if "farm_fingerprint(" not in statement:
        return
    if not connection.execute("SELECT 1 FROM duckdb_functions() WHERE function_name = 'farm_fingerprint'").fetchall():
        parameter_types, return_type = [duckdb.sqltypes.VARCHAR], duckdb.sqltypes.BIGINT
        connection.create_function(  # type: ignore[call-overload]
            "farm_fingerprint", _compute_farm_fingerprints, parameter_types, return_type, type="arrow"
        )


def _compute_farm_fingerprints(strings: Any) -> Any:
    try:
        fingerprint = farmhash.Fingerprint64
    except ImportError:  # A call in raw SQL, which the check before a run does not see.
        raise DefinitionError(_MISSING_EXTRA_MESSAGE) from None
    return pa.array([fingerprint(string) for string in strings.to_pylist()], pa.uint64()).view(pa.int64())
