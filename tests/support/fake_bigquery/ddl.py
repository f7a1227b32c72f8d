"""Execution of CREATE, ALTER and DROP statements."""

from dataclasses import replace

from tests.support.fake_bigquery.errors import format_legacy_name, require
from tests.support.fake_bigquery.queries import evaluate_coerced_rows
from tests.support.fake_bigquery.store import get_dataset_name
from tests.support.fake_bigquery.tables import DAY_MS, Table
from tests.support.fake_bigquery.validation import validate_partition_counts, validate_schema_change, validate_table
from tests.support.googlesql.lexing import partition_at_keyword
from tests.support.googlesql.schema import find_field

_VIEW_OPTIONS = {
    "description": (str, lambda text: {"description": text}),
    "friendly_name": (str, lambda text: {"friendlyName": text}),
    "labels": (list, lambda pairs: {"labels": dict(pair.values() for pair in pairs)}),
    "expiration_timestamp": (object, lambda time: {"expirationTime": str(round(time.timestamp() * 1000))}),
}
_TABLE_OPTIONS = _VIEW_OPTIONS | {
    "require_partition_filter": (bool, lambda is_required: {"requirePartitionFilter": is_required}),
    "kms_key_name": (str, lambda name: {"encryptionConfiguration": {"kmsKeyName": name}}),
    "partition_expiration_days": (int | float, lambda days: {"partitionExpirationMs": str(round(days * DAY_MS))}),
}


def run_create(statement):
    store, definition = statement.store, statement.analysis.definition
    store.require_permission("bigquery.tables.create", get_dataset_name(statement.target))
    existing = store.find_table(statement.target)
    if existing and definition.if_not_exists:
        return
    table = _apply_options(_build_table(statement), statement)
    validate_table(table, store.limits)
    if existing:
        _validate_replacement(statement, existing, table)
    if statement.analysis.type == "CREATE_TABLE_AS_SELECT":
        rows = evaluate_coerced_rows(statement, table.fields, [partition_at_keyword(statement.sql, "AS")[1]])
        table = replace(table, blocks=table.build_blocks(rows))
        validate_partition_counts(table, table.blocks, store.limits)
    if not statement.job.dry_run:
        _apply_null_options(statement, store.create_table(table))


def run_alter(statement):
    if statement.analysis.if_exists and not statement.store.find_table(statement.target):
        return
    statement.store.require_permission("bigquery.tables.update", statement.target)
    table = statement.get_target_table()
    require(not table.is_view, f"{format_legacy_name(table.name)} is a view, and ALTER TABLE needs a table", "invalid")
    fields = table.fields
    for field, may_exist in statement.analysis.added_columns:
        exists = find_field(fields, field.name)
        require(may_exist or not exists, f"Column already exists: {field.name}")
        if not exists:
            fields += (field,)
    validate_schema_change(table.fields, fields)
    if not statement.job.dry_run:
        altered = _apply_options(replace(table, fields=fields), statement)
        _apply_null_options(statement, statement.store.alter_table(altered))


def run_drop(statement):
    if statement.analysis.if_exists and not statement.store.find_table(statement.target):
        return
    statement.store.require_permission("bigquery.tables.delete", statement.target)
    _require_kind(statement.get_target_table(), is_view=statement.analysis.type == "DROP_VIEW")
    if not statement.job.dry_run:
        del statement.store.tables[statement.target]


def _build_table(statement):
    definition = statement.analysis.definition
    if definition.is_copy:
        sources = list(statement.sources.values())
        require(statement.sql == statement.text, "A view cannot be the source of a copy", "invalid")
        statement.store.require_permission("bigquery.tables.getData", sources[0].table.name)
        return replace(sources[0].table, name=statement.target, buffered_blocks=())
    if statement.analysis.type == "CREATE_VIEW":
        return Table(statement.target, definition.fields, {"view": _build_view_settings(statement)})
    require(definition.fields, "No column definitions in CREATE TABLE")
    return Table(statement.target, definition.fields, definition.settings)


def _build_view_settings(statement):
    """Return the view's REST settings. A column list renames by position, which needs a wrapper query."""
    query = partition_at_keyword(statement.text, "AS")[1].strip()
    query_columns = statement.analyze(partition_at_keyword(statement.sql, "AS")[1]).columns
    view_columns = tuple(field.name for field in statement.analysis.definition.fields)
    columns = ", ".join(f"`{old}` AS `{new}`" for old, new in zip(query_columns, view_columns, strict=True))
    renaming = {} if query_columns == view_columns else {"renamedQuery": f"SELECT {columns} FROM ({query}\n)"}
    return {"query": query, "useLegacySql": False, **renaming}


def _apply_options(table, statement):
    supported_options, settings = _VIEW_OPTIONS if table.is_view else _TABLE_OPTIONS, dict(table.settings)
    for name, constant in statement.analysis.options.items():
        require(name in supported_options, f"Unknown option: {name}")
        require(constant, f"Option {name} must be a constant")
        value, (expected_type, to_settings) = constant.get_value(statement.evaluate_constant), supported_options[name]
        require(value is None or isinstance(value, expected_type), f"Option {name} has a value of the wrong type")
        if value is not None:
            settings |= to_settings(value)
    if expiration_ms := settings.pop("partitionExpirationMs", None):
        require("timePartitioning" in settings, "partition_expiration_days needs a table partitioned by time")
        settings["timePartitioning"] = settings["timePartitioning"] | {"expirationMs": expiration_ms}
    return replace(table, settings=settings)


def _apply_null_options(statement, table):
    """Clear each expiration option set to NULL, which overrides the dataset's default outside the sandbox."""
    options = statement.analysis.options
    null_options = {
        name for name, constant in options.items() if constant.get_value(statement.evaluate_constant) is None
    }
    if null_options and not statement.store.is_sandbox:
        settings = dict(table.settings)
        if "expiration_timestamp" in null_options:
            settings.pop("expirationTime", None)
        if "partition_expiration_days" in null_options and "timePartitioning" in settings:
            settings["timePartitioning"] = _get_partitioning_spec(table)["timePartitioning"]
        statement.store.save_table(replace(table, settings=settings))


def _validate_replacement(statement, existing, table):
    require(
        statement.analysis.definition.or_replace, f"Already Exists: Table {format_legacy_name(table.name)}", "duplicate"
    )
    statement.store.require_permission("bigquery.tables.updateData", table.name)
    _require_kind(existing, table.is_view)
    message = (
        "Cannot replace a table with a different partitioning spec. Instead, DROP the table, and then recreate it. "
        f"New partitioning spec is {_get_partitioning_spec(table)}"
        f" and existing spec is {_get_partitioning_spec(existing)}"
    )
    require(_get_partitioning_spec(existing) == _get_partitioning_spec(table), message, "invalid")


def _get_partitioning_spec(table):
    parts = {key: table.settings.get(key) for key in ("timePartitioning", "rangePartitioning", "clustering")}
    return {
        key: {name: value for name, value in part.items() if name != "expirationMs"}
        for key, part in parts.items()
        if part
    }


def _require_kind(table, is_view):
    message = f"{format_legacy_name(table.name)} is not allowed for this operation because it is currently a "
    require(table.is_view == is_view, message + ("VIEW." if table.is_view else "TABLE."), "invalid")
