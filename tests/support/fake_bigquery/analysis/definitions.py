"""Extraction of table definitions from resolved DDL statements."""

from dataclasses import dataclass, replace

from tests.support.fake_bigquery.analysis.constants import parse_constant
from tests.support.fake_bigquery.errors import require
from tests.support.googlesql.schema import field_from_proto

_OR_REPLACE, _IF_NOT_EXISTS = 1, 2
_BAD_PARTITIONING = (
    "PARTITION BY expression must be a DATE column, or RANGE_BUCKET(<int64_column>, GENERATE_ARRAY(<int64_value>, "
    "<int64_value>, 1)): the fake server supports no other expression"
)


@dataclass(frozen=True)
class TableDefinition:
    """A table definition. `settings` holds the partitioning and clustering in the REST API's format."""

    fields: tuple
    settings: dict
    or_replace: bool
    if_not_exists: bool
    is_copy: bool


def parse_definition(node, source):
    settings = _parse_partitioning(node.partition_by_list) | _parse_clustering(node.cluster_by_list)
    is_ordered = node.query and node.query.kind == "OrderByScan"
    require(not (node.partition_by_list and is_ordered), "Result of ORDER BY queries cannot be partitioned by field")
    return TableDefinition(
        fields=_parse_fields(node, source),
        settings=settings,
        or_replace=node.create_mode == _OR_REPLACE,
        if_not_exists=node.create_mode == _IF_NOT_EXISTS,
        is_copy=bool(node.copy_from),
    )


def parse_options(node, source):
    """Return the options of a CREATE statement, or of an ALTER statement's SET OPTIONS."""
    clauses = [node, *node.alter_action_list]
    return {
        option.name.lower(): parse_constant(option.value, source) for clause in clauses for option in clause.option_list
    }


def parse_added_columns(node, source):
    """Return a pair for each added column: its field, and whether it has IF NOT EXISTS."""
    actions = [action for action in node.alter_action_list if action.kind != "SetOptionsAction"]
    require(
        all(action.kind == "AddColumnAction" for action in actions), "The fake server's ALTER TABLE only adds columns"
    )
    return tuple((_parse_column(action.column_definition, source), action.is_if_not_exists) for action in actions)


def _parse_fields(node, source):
    if node.column_definition_list:
        return tuple(_parse_column(column, source) for column in node.column_definition_list)
    return tuple(field_from_proto(column.name, column.column.type) for column in node.output_column_list)


def _parse_column(node, source):
    return _apply_annotations(field_from_proto(node.name, node.type), node.annotations, source)


def _apply_annotations(field, annotations, source):
    if not annotations:
        return field
    option_values = {
        option.name.lower(): parse_constant(option.value, source).literal for option in annotations.option_list
    }
    description = option_values.pop("description", None)
    require(not option_values, f"Unknown option: {', '.join(option_values)}")
    require(not (field.repeated and annotations.not_null), f"NOT NULL cannot be applied to ARRAY field {field.name}")
    child_annotations = (
        annotations.child_list[0].child_list if field.repeated and annotations.child_list else annotations.child_list
    )
    subfields = [
        _apply_annotations(subfield, annotation, source)
        for subfield, annotation in zip(field.fields, child_annotations, strict=False)
    ]
    fields = (*subfields, *field.fields[len(subfields) :])
    return replace(field, fields=fields, description=description, required=bool(annotations.not_null))


def _parse_partitioning(expressions):
    match expressions:
        case []:
            return {}
        case [column] if column.kind == "ColumnRef":
            return {"timePartitioning": {"type": "DAY", "field": column.column.name}}
    require(len(expressions) == 1 and expressions[0].function_name == "range_bucket", _BAD_PARTITIONING)
    column, bounds = expressions[0].argument_list
    require(column.kind == "ColumnRef" and bounds.function_name == "generate_array", _BAD_PARTITIONING)
    require(all(bound.kind == "Literal" for bound in bounds.argument_list), _BAD_PARTITIONING)
    numbers = [str(bound.value.value.int64_value) for bound in bounds.argument_list]
    partition_range = dict(zip(("start", "end", "interval"), [*numbers, "1"], strict=False))
    return {"rangePartitioning": {"field": column.column.name, "range": partition_range}}


def _parse_clustering(expressions):
    require(
        all(expression.kind == "ColumnRef" for expression in expressions),
        "CLUSTER BY expression must be a top-level column",
    )
    return {"clustering": {"fields": [expression.column.name for expression in expressions]}} if expressions else {}
