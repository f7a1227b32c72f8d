"""SQL expressions that convert a column from its type in a file to its declared type, and fail on an invalid value.

In this module, `value` is a SQL expression, and `path` is the column's dotted path, for error messages.
"""

from collections.abc import Mapping

from duckdb.sqltypes import DuckDBPyType

from ga4sdk.engines.duckdb.files.errors import BAD_VALUE_PREFIX, UnreadableFileError
from ga4sdk.sql.identifiers import quote_duckdb_identifier, quote_duckdb_string
from ga4sdk.sql.types import BOOLEAN, FLOAT, INTEGER, TEXT, Array, SqlType, Struct, render_duckdb_type

_MAX_EXACT_INTEGERS = {"double": 2**53, "float": 2**24}
_NESTED_TYPE_IDS = {"struct", "list", "array", "map", "union"}
_DATE_PATTERN = r"^\s*(\d{4})[-/]?(\d\d)[-/]?(\d\d)(\.0+|[T ]00:00:00(\.0+)?(Z|\+00(:00)?| UTC)?)?\s*$"


def convert_column(path: str, declared_type: SqlType, columns: Mapping[str, DuckDBPyType]) -> str:
    """Return an expression for the field at `path` in a row of `columns`. A missing field is NULL."""
    value = ""
    *records, leaf = path.split(".")
    for name in records:
        if name not in columns or _is_null_typed(columns[name]):
            return _build_null(declared_type)
        value, columns = f"{value}{quote_duckdb_identifier(name)}.", _require_struct_fields(columns[name], name)
    return convert_value(value + quote_duckdb_identifier(leaf), columns.get(leaf), declared_type, path)


def parse_event_date(value: str) -> str:
    """Return `value` as a DATE if it is date text, a number, a date or pandas' epoch milliseconds, else NULL."""
    text = f"CAST({value} AS VARCHAR)"
    is_date_text = f"regexp_matches({text}, '{_DATE_PATTERN}')"
    iso_text = f"regexp_replace({text}, '{_DATE_PATTERN}', '\\1-\\2-\\3')"
    milliseconds = f"TRY_CAST({text} AS BIGINT)"
    return (
        f"CASE WHEN {is_date_text} THEN TRY_CAST({iso_text} AS DATE) "
        f"WHEN length({text}) = 13 AND {milliseconds} % 86400000 = 0 THEN CAST(epoch_ms({milliseconds}) AS DATE) END"
    )


def convert_value(value: str, stored_type: DuckDBPyType | None, declared_type: SqlType, path: str) -> str:
    """Return `value` converted from `stored_type`, which is None for a missing field, to `declared_type`."""
    if stored_type is None or stored_type.id == "null":
        return _build_null(declared_type)
    if _is_compatible(stored_type, declared_type):
        return value
    if isinstance(declared_type, Array | Struct):
        return _convert_nested(value, stored_type, declared_type, path)
    if stored_type.id in _NESTED_TYPE_IDS:
        raise _build_reshaped_error(path, stored_type, "a single value")
    return _SCALAR_CONVERTERS[declared_type](value, stored_type, path)


def _build_null(declared_type: SqlType) -> str:
    return f"CAST(NULL AS {render_duckdb_type(declared_type)})"


def _is_null_typed(stored_type: DuckDBPyType) -> bool:
    """Return whether `stored_type` is one that pandas or Arrow assigns to an all-NULL column of any type."""
    return stored_type.id in ("null", "integer", "double")


def _is_compatible(stored_type: DuckDBPyType, declared_type: SqlType) -> bool:
    """Return whether no conversion is needed. Fields are read by name, so their order and extras are ignored."""
    if isinstance(declared_type, Array):
        return stored_type.id == "list" and _is_compatible(_get_item_type(stored_type), declared_type.item)
    if isinstance(declared_type, Struct):
        fields = _require_struct_fields(stored_type, "") if stored_type.id == "struct" else {}
        return all(
            name in fields and _is_compatible(fields[name], type_) for name, type_ in declared_type.fields.items()
        )
    return str(stored_type) == render_duckdb_type(declared_type)


def _get_item_type(stored_type: DuckDBPyType) -> DuckDBPyType:
    return _get_child_types(stored_type)["child"]


def _require_struct_fields(stored_type: DuckDBPyType, path: str) -> dict[str, DuckDBPyType]:
    if stored_type.id != "struct":
        raise _build_reshaped_error(path, stored_type, "a record")
    return _get_child_types(stored_type)


def _get_child_types(stored_type: DuckDBPyType) -> dict[str, DuckDBPyType]:
    return {name.lower(): type_ for name, type_ in stored_type.children if isinstance(type_, DuckDBPyType)}


def _build_reshaped_error(path: str, stored_type: DuckDBPyType, expected: str) -> UnreadableFileError:
    return UnreadableFileError(f"is a flattened or reshaped table: {path} is {str(stored_type)[:80]}, not {expected}")


def _convert_nested(value: str, stored_type: DuckDBPyType, declared_type: Array | Struct, path: str) -> str:
    if _is_null_typed(stored_type):
        return _build_null(declared_type)
    if isinstance(declared_type, Struct):
        return _convert_struct(value, _require_struct_fields(stored_type, path), declared_type, path)
    if stored_type.id != "list":
        raise _build_reshaped_error(path, stored_type, "a list of records")
    item = f"item{path.count('.')}"
    converted_item = convert_value(item, _get_item_type(stored_type), declared_type.item, path)
    return f"list_transform({value}, lambda {item}: {converted_item})"


def _convert_struct(value: str, fields: Mapping[str, DuckDBPyType], declared_type: Struct, path: str) -> str:
    if "key" in declared_type.fields and not fields.keys() >= {"key", "value"}:
        raise UnreadableFileError(f"is a reshaped table: {path} has the fields {', '.join(fields)}, not key and value")
    if "string_value" in declared_type.fields and fields.keys().isdisjoint(
        {*declared_type.fields, "set_timestamp_micros"}
    ):
        raise UnreadableFileError(
            f"is a reshaped table: {path} has the fields {', '.join(fields)}, not string_value or another value slot"
        )
    members = []
    for name, type_ in declared_type.fields.items():
        member = convert_value(f"{value}.{quote_duckdb_identifier(name)}", fields.get(name), type_, f"{path}.{name}")
        members.append(f"{quote_duckdb_string(name)}: {member}")
    return "{" + ", ".join(members) + "}"


def _build_error_case(value: str, path: str, expected: str) -> str:
    """Return an expression that fails the statement unless `value` is NULL."""
    prefix, suffix = (
        quote_duckdb_string(f'{BAD_VALUE_PREFIX}{path} is "'),
        quote_duckdb_string(f'", which is not {expected}'),
    )
    return f"CASE WHEN {value} IS NOT NULL THEN error({prefix} || left(CAST({value} AS VARCHAR), 60) || {suffix}) END"


def _build_fallback_branches(value: str, path: str, expected: str) -> str:
    """Return the end of a CASE: the missing-value markers of pandas and spreadsheets are NULL, and others fail."""
    is_missing = f"{value} IS NULL OR lower(trim(CAST({value} AS VARCHAR))) IN ('', 'nan', '-nan', 'null')"
    return f"WHEN {is_missing} THEN NULL ELSE {_build_error_case(value, path, expected)} END"


def _build_is_integer(value: str, limit: int) -> str:
    return f"{value} = trunc({value}) AND abs({value}) <= {limit}"


def _convert_to_integer(value: str, stored_type: DuckDBPyType, path: str) -> str:
    if stored_type.id.startswith("timestamp"):
        return f"epoch_us({value})"
    integer, text = f"TRY_CAST({value} AS BIGINT)", f"CAST({value} AS VARCHAR)"
    if stored_type.id in _MAX_EXACT_INTEGERS:
        cases = f"WHEN {_build_is_integer(value, _MAX_EXACT_INTEGERS[stored_type.id])} THEN {integer}"
    else:
        # A cast alone would round 1.5 to 2.
        is_integer = _build_is_integer(f"TRY_CAST({text} AS DOUBLE)", _MAX_EXACT_INTEGERS["double"])
        cases = (
            f"WHEN {value} IS NULL THEN NULL WHEN {is_integer} OR CAST({integer} AS VARCHAR) = {text} THEN {integer}"
        )
    if "timestamp" in path and stored_type.id == "varchar":
        micros = f"epoch_us(TRY_CAST({value} AS TIMESTAMPTZ))"
        cases += f" WHEN contains({value}, ':') AND {micros} IS NOT NULL THEN {micros}"
    checked = f"CASE {cases} {_build_fallback_branches(value, path, 'an exact integer')}"
    if stored_type.id != "varchar":
        return checked
    # Text with no decimal point or minus sign has no fraction, so nearly every value skips the checks.
    return f"coalesce(CASE WHEN NOT (contains({value}, '.') OR contains({value}, '-')) THEN {integer} END, {checked})"


def _convert_to_float(value: str, stored_type: DuckDBPyType, path: str) -> str:
    # Casting through text keeps a 32-bit 19.99 at 19.99.
    number = f"TRY_CAST(CAST({value} AS VARCHAR) AS DOUBLE)"
    return f"CASE WHEN {number} IS NOT NULL THEN {number} {_build_fallback_branches(value, path, 'a number')}"


def _convert_to_boolean(value: str, stored_type: DuckDBPyType, path: str) -> str:
    boolean = f"TRY_CAST({value} AS BOOLEAN)"
    return f"CASE WHEN {boolean} IS NOT NULL THEN {boolean} {_build_fallback_branches(value, path, 'true or false')}"


def _convert_to_text(value: str, stored_type: DuckDBPyType, path: str) -> str:
    if str(stored_type) == "JSON":
        number = _convert_float_to_text(f"TRY_CAST(CAST({value} AS VARCHAR) AS DOUBLE)", "double", path)
        return (
            f"CASE WHEN starts_with({value}, '\"') THEN json_extract_string({value}, '$') "
            f"WHEN json_type({value}) IN ('OBJECT', 'ARRAY') THEN {_build_error_case(value, path, 'text')} "
            f"WHEN json_type({value}) = 'DOUBLE' THEN {number} ELSE json_extract_string({value}, '$') END"
        )
    if stored_type.id in _MAX_EXACT_INTEGERS:
        return _convert_float_to_text(value, stored_type.id, path)
    return f"decode({value})" if stored_type.id == "blob" else f"CAST({value} AS VARCHAR)"


def _convert_float_to_text(value: str, type_id: str, path: str) -> str:
    """Convert only integral floats: the id 1234.5670 has lost a digit, and would not match it in other files."""
    digits = f"CAST(TRY_CAST({value} AS BIGINT) AS VARCHAR)"
    expected = "text (as a number it may have lost digits: in pandas, read with dtype=False)"
    is_integer = _build_is_integer(value, _MAX_EXACT_INTEGERS[type_id])
    return f"CASE WHEN {is_integer} THEN {digits} {_build_fallback_branches(value, path, expected)}"


_SCALAR_CONVERTERS = {
    TEXT: _convert_to_text,
    INTEGER: _convert_to_integer,
    FLOAT: _convert_to_float,
    BOOLEAN: _convert_to_boolean,
}
