"""Validation of the limits and naming rules that BigQuery documents and ZetaSQL does not enforce."""

import re
from dataclasses import dataclass

from tests.support.fake_bigquery.errors import require
from tests.support.googlesql.schema import find_field

_RESERVED_PREFIXES = ("_PARTITION", "_TABLE_", "_FILE_", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER", "_CHANGE_")
_CLUSTERING_TYPES = {"STRING", "INT64", "BOOL", "DATE", "DATETIME", "TIMESTAMP", "NUMERIC", "BIGNUMERIC"}
_LABEL_CHARACTER = r"[a-z0-9_\-\u0080-\U0010ffff]"


@dataclass
class Limits:
    """BigQuery's documented limits. A test can lower one to reach it with little data."""

    query_characters: int = 1024 * 1024
    view_characters: int = 256 * 1024
    tables_per_query: int = 1000
    tables_per_transaction: int = 100
    partitions_per_job: int = 4000
    partitions_per_table: int = 10_000
    partitions_per_transaction: int = 100_000
    columns: int = 10_000
    page_size: int = 1000


def validate_table(table, limits):
    require(
        re.fullmatch(r"[\w\- ]{1,1024}", table.name.rpartition(".")[2]), f"Invalid table ID {table.name}", "invalid"
    )
    require(_validate_fields(table.fields) <= limits.columns, "Too many total leaf fields", "invalid")
    validate_metadata(table.settings)
    _validate_partitioning(table, limits)
    _validate_clustering(table)
    view_sql = table.settings.get("view", {}).get("query", "")
    require(len(view_sql) <= limits.view_characters, "The view is too large.", "invalid")


def validate_metadata(settings):
    description = settings.get("description") or ""
    require(len(description) <= 16_384, "The description is too long: the limit is 16384 characters", "invalid")
    labels = settings.get("labels") or {}
    require(len(labels) <= 64, "A resource can have at most 64 labels", "invalid")
    for key, value in labels.items():
        require(_is_label(key) and key[:1].isalpha(), f'Label key "{key}" has invalid characters.', "invalid")
        require(_is_label(value), f'Label value "{value}" has invalid characters.', "invalid")


def _is_label(text):
    return re.fullmatch(_LABEL_CHARACTER + "{0,63}", text) and text == text.lower()


def validate_result_names(names):
    duplicates = sorted({name for name in names if [other.lower() for other in names].count(name.lower()) > 1})
    require(not duplicates, f"Duplicate column names in the result are not supported. Found: {', '.join(duplicates)}")


def _validate_fields(fields, depth=1):
    """Validate the names, descriptions and nesting depth of `fields`, and return the total field count."""
    require(depth <= 15 or not fields, "A schema cannot have more than 15 levels of nested RECORD types", "invalid")
    require(len({field.name.lower() for field in fields}) == len(fields), "Field already exists in schema", "invalid")
    for field in fields:
        has_valid_characters = re.fullmatch(r"[^!\"$()*,./;?@\[\\\]^`{}~]{1,300}", field.name)
        is_reserved = field.name.upper().startswith(_RESERVED_PREFIXES)
        require(has_valid_characters and not is_reserved, f'Invalid field name "{field.name}".', "invalid")
        require(len(field.description or "") <= 1024, f"The description of field {field.name} is too long", "invalid")
    return sum(1 + _validate_fields(field.fields, depth + 1) for field in fields)


def _validate_partitioning(table, limits):
    time_partitioning, range_partitioning = (
        table.settings.get("timePartitioning"),
        table.settings.get("rangePartitioning"),
    )
    if time_partitioning:
        require(
            _has_type(table, time_partitioning.get("field", ""), {"DATE"}),
            "PARTITION BY expression must be a DATE column",
        )
    if range_partitioning:
        require(_has_type(table, range_partitioning["field"], {"INT64"}), "Range partitioning needs an INT64 column")
        start, end, step = (int(range_partitioning["range"][key]) for key in ("start", "end", "interval"))
        require(step == 1, "The fake server only supports ranges with an interval of 1")
        require(0 < end - start <= limits.partitions_per_table, "The range must make 1 to 10000 partitions", "invalid")
    if table.settings.get("requirePartitionFilter"):
        require(
            time_partitioning or range_partitioning,
            "require_partition_filter can only be set on a partitioned table",
            "invalid",
        )


def _validate_clustering(table):
    names = table.settings.get("clustering", {}).get("fields", [])
    require(len(names) <= 4, f"{len(names)} clustering fields specified, exceeding the limit of 4.", "invalid")
    for name in names:
        require(_has_type(table, name, _CLUSTERING_TYPES), f"Field {name} is not supported for clustering", "invalid")


def _has_type(table, name, types):
    column = find_field(table.fields, name)
    return column and not column.repeated and column.type in types


def validate_partition_counts(table, changed_blocks, limits):
    changed_partitions, stored_partitions = (
        {block.partition for block in blocks} for blocks in (changed_blocks, table.blocks)
    )
    limit = limits.partitions_per_job
    message = f"Too many partitions produced by query, allowed {limit}, produced {len(changed_partitions)}"
    require(len(changed_partitions) <= limit, message)
    require(
        len(stored_partitions) <= limits.partitions_per_table, f"Too many partitions in {table.name}", "quotaExceeded"
    )


def validate_schema_change(old_fields, new_fields):
    """Raise `ApiError` unless `new_fields` only appends nullable fields, relaxes modes or changes descriptions."""
    prefix = "Provided Schema does not match Table."
    require(len(new_fields) >= len(old_fields), f"{prefix} A field is missing in new schema", "invalid")
    for old, new in zip(old_fields, new_fields, strict=False):
        is_unchanged = (old.name, old.type, old.repeated) == (new.name, new.type, new.repeated)
        require(is_unchanged and new.required <= old.required, f"{prefix} Field {old.name} has changed", "invalid")
        validate_schema_change(old.fields, new.fields)
    for new in new_fields[len(old_fields) :]:
        require(not new.required, f"Cannot add required fields to an existing schema. (field: {new.name})", "invalid")
