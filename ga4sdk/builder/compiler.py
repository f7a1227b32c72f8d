"""Compiles a model's query, steps, settings and assertions into an immutable `Table`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import PurePath

import attrs
import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion
from ga4sdk.builder.context import Context, build_key_expressions
from ga4sdk.builder.enrichment import Enrichment
from ga4sdk.builder.hooks import call_query_function
from ga4sdk.builder.scope.validation import validate_event_scope, validate_scope
from ga4sdk.builder.table_settings import Step, TableSettings
from ga4sdk.engines.interface import TableSchema
from ga4sdk.errors import DefinitionError, UnknownNameError, suggest_name
from ga4sdk.export.sources import BigQueryExport, Export, FileExport
from ga4sdk.sql import lists
from ga4sdk.sql.aggregates import as_float
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.inference import require_type
from ga4sdk.sql.relations import Columns, Query, Rows, create_placeholder, select
from ga4sdk.sql.types import DATE, DECIMAL, FLOAT, INTEGER, Array, Expression, SqlType, Struct
from ga4sdk.state.table_spec import (
    OWN_ROWS_PLACEHOLDER,
    ByKey,
    ByWindow,
    CompiledAssertion,
    FromExport,
    IncrementalStrategy,
    Key,
    Table,
    View,
)

# The labels of `depends_on` are keys in the ledger. Changing one changes the definition of published tables.
LOGIC_LABEL = "logic"
QUERY_LABEL = "query"
SESSION_ID_LABEL = "session id"
_KEY_LABEL = "key"
_WINDOW_LABEL = "window"
_STEP_LABEL = "step {number}"
_ENRICHMENT_LABEL = "enrichment {number}"
_STEP_INPUT_PLACEHOLDER = "rows"
"""Hashed into the fingerprint of each step."""

_MAX_CLUSTERING_COLUMNS = 4


def compile_derived_table(
    model: TableSettings, context: Context, query: Query, assertions: Sequence[Assertion]
) -> Table:
    """Compile a table whose `query` reads other tables. `assertions` are the model's default assertions."""
    assert context.incremental is not None
    stages, join_assertions = _apply_steps(model, context, to_named_subquery(context.model_name, query))
    required_names = ["date"] if isinstance(context.incremental, ByWindow) else []
    names = exclude_dropped_columns(context.model_name, stages[-1].c.keys(), model, required_names)
    storage_query = build_storage_query(context.model_name, stages[-1], names, keep_decimals=context.is_private)
    columns = infer_column_types(storage_query.selected_columns)
    key = _resolve_incremental_key(context, columns)
    has_external_dates = validate_scope(context, stages, [*assertions, *model._get_additions("assertions")])
    shared_fingerprints: dict[str, str] = {}
    for source in context.inputs:
        context._column_descriptions = dict(source.schema.column_descriptions) | context._column_descriptions
        if "session_id" in columns:
            shared_fingerprints |= source.shared_fingerprints
    table = _create_table(model, context, context.incremental, storage_query, columns, [*assertions, *join_assertions])
    return _add_export_tags(
        attrs.evolve(table, key=key, shared_fingerprints=shared_fingerprints, has_external_dates=has_external_dates)
    )


def compile_export_table(
    model: TableSettings, context: Context, strategy: FromExport, query: Query | None, assertions: Sequence[Assertion]
) -> Table:
    """Compile a table that stores the projection of `strategy`, or the result of `query` over that projection."""
    rows = None if query is None else to_named_subquery(context.model_name, query)
    validate_event_scope(context, strategy.projection, rows)
    if rows is not None:
        query = build_storage_query(context.model_name, rows, rows.c.keys(), keep_decimals=context.is_private)
    columns = strategy.projection.column_types if query is None else infer_column_types(query.selected_columns)
    if not {"date", "property_id"} <= columns.keys():
        raise DefinitionError(f"{context.model_name} reads the export, so it needs the columns date and property_id.")
    shared_fingerprints = {label: value for label, value in context._fingerprints.items() if label == SESSION_ID_LABEL}
    table = _create_table(model, context, strategy, query, columns, assertions)
    return _add_export_tags(attrs.evolve(table, shared_fingerprints=shared_fingerprints))


def to_named_subquery(model_name: str, query: Query) -> Rows:
    """Return `query` as a subquery. Raise DefinitionError if a column has no name or a duplicate name."""
    first_select = query.selects[0] if isinstance(query, sa.CompoundSelect) else query
    names = []
    for number, column in enumerate(first_select.selected_columns, 1):
        name = getattr(column, "name", None)
        if not isinstance(column, sa.Label | sa.ColumnClause) or not name or "%" in name:
            raise DefinitionError(f"{model_name}: column {number} of its query has no name. Add .label('...') to it.")
        names.append(name)
    for name, count in Counter(names).items():
        if count > 1:
            raise DefinitionError(
                f"{model_name} has two columns named {name!r}. Rename one, for example with .label('{name}_2')."
            )
    return query.subquery()


def infer_column_types(columns: Columns) -> dict[str, SqlType]:
    return {name: require_type(column, name) for name, column in columns.items()}


def exclude_dropped_columns(
    table_name: str, names: Collection[str], model: TableSettings, required_names: Collection[str]
) -> list[str]:
    """Return `names` without those passed to `model.drop_columns`, which must not include `required_names`."""
    dropped_names = model._get_additions("dropped")
    for name in dropped_names:
        if name not in names and not model._is_sibling_column(name):
            raise UnknownNameError(f"{table_name} has no column {name!r} to drop. {suggest_name(name, names)}")
        if name in required_names:
            raise DefinitionError(f"{table_name} cannot drop {name!r}: incremental runs replace rows by that column.")
    return [name for name in names if name not in dropped_names]


def build_storage_query(model_name: str, rows: Rows, names: Iterable[str], *, keep_decimals: bool) -> Query:
    """Select the columns `names` of `rows`, cast to their storage types. Raise DefinitionError for an invalid name."""
    for name in names:
        if not re.fullmatch(r"[a-z][a-z0-9_]*|_[0-9][a-z0-9_]*", name):
            raise DefinitionError(
                f"{model_name}: {name!r} is not a valid column name. Use {normalize_identifier(name)!r}."
            )
    return select({name: cast_for_storage(rows.c[name], name, keep_decimals=keep_decimals) for name in names})


def cast_for_storage(column: Expression, name: str, *, keep_decimals: bool = False) -> Expression:
    """Convert `column` to its storage type. Numbers need a cast: DuckDB widens sums and narrows literals."""
    type_ = require_type(column, name)
    if type_ is DECIMAL and not keep_decimals:
        return as_float(column)
    if isinstance(type_, Array):
        return lists.normalize_for_storage(sa.type_coerce(column, type_))
    return sa.cast(column, type_) if type_ in (INTEGER, FLOAT, DECIMAL) else sa.type_coerce(column, type_)


def _apply_steps(model: TableSettings, context: Context, rows: Rows) -> tuple[list[Rows], list[Assertion]]:
    """Return `rows` followed by the rows after each step or enrichment, and the enrichments' join assertions."""
    stages = [rows]
    join_assertions: list[Assertion] = []
    for number, step in enumerate(model._get_additions("steps"), 1):
        context._has_custom_query = True
        query, assertions = _apply_step(step, number, stages[-1], context)
        stages.append(to_named_subquery(context.model_name, query))
        join_assertions += [attrs.evolve(assertion, name=f"{assertion.name}_{number}") for assertion in assertions]
    return stages, join_assertions


def _apply_step(step: Step, number: int, rows: Rows, context: Context) -> tuple[Query, list[Assertion]]:
    if isinstance(step, Enrichment):
        context.depends_on(_ENRICHMENT_LABEL.format(number=number), step.fingerprint_text)
        return step.build_query(rows, context)
    subject = f"{context.model_name}'s step {number}"
    # The fingerprint uses a placeholder, so that it is independent of the preceding query.
    placeholder = create_placeholder(_STEP_INPUT_PLACEHOLDER, infer_column_types(rows.c))
    context.depends_on(_STEP_LABEL.format(number=number), call_query_function(subject, step, placeholder, context))
    return call_query_function(subject, step, rows, context), []


def _resolve_incremental_key(context: Context, columns: Mapping[str, SqlType]) -> tuple[Expression, ...]:
    """Validate `columns` for the incremental strategy, fingerprint the strategy, and return its key, if any."""
    strategy = context.incremental
    if isinstance(strategy, ByKey):
        key = _build_table_key(context, strategy.key, columns)
        context.depends_on(_KEY_LABEL, *key, strategy.near)
        return key
    if isinstance(strategy, ByWindow):
        _validate_date_column(context, columns)
        windows = {(table_input.back, table_input.ahead) for table_input in context._table_inputs.values()}
        context.depends_on(_WINDOW_LABEL, sorted(windows - {(0, 0)}))
        return _build_table_key(context, strategy.key, columns) if strategy.key else ()
    return ()


def _validate_date_column(context: Context, columns: Mapping[str, SqlType]) -> None:
    if columns.get("date") is not DATE or not any(table.schema.is_partitioned for table in context.inputs):
        raise DefinitionError(
            f"{context.model_name} is incremental by date, so it must read a table that is partitioned by date and"
            " select its `date` column. For a table without dates, set incremental = ga4.Full() or ga4.ByKey(...)."
        )


def _build_table_key(context: Context, key: Key, columns: Mapping[str, SqlType]) -> tuple[Expression, ...]:
    """Return `key` over the output `columns`. Raise DefinitionError unless it matches the keys of the inputs."""
    expressions = build_key_expressions(key, columns)
    keyed_inputs = [table_input for table_input in context._table_inputs.values() if table_input.key]
    if not expressions or not keyed_inputs:
        key_description = "a key" if callable(key) else repr(key)
        raise DefinitionError(
            f"{context.model_name} is incremental by {key_description}, so its output and at least one input must have"
            " that key's columns."
        )
    for table_input in keyed_inputs:
        if _list_key_types(table_input.key) != _list_key_types(expressions):
            raise DefinitionError(
                f"{context.model_name}'s key has other types than in its input {table_input.source.name}."
                " Give the key's columns the same types in both."
            )
    return expressions


def _list_key_types(key: Sequence[Expression]) -> list[str]:
    return [repr(require_type(expression, "a key")) for expression in key]


def _create_table(
    model: TableSettings,
    context: Context,
    strategy: FromExport | IncrementalStrategy,
    query: Query | None,
    columns: Mapping[str, SqlType],
    assertions: Sequence[Assertion],
) -> Table:
    is_partitioned = isinstance(strategy, FromExport | ByWindow | ByKey) and columns.get("date") is DATE
    return Table(
        name=context.table_name,
        model_name=context.model_name,
        schema=_build_schema(model, context, columns, is_partitioned=is_partitioned),
        strategy=strategy,
        query=query,
        inputs=tuple(context._table_inputs.values()),
        fingerprints=context._fingerprints,
        fingerprint_parts=context._fingerprint_parts,
        revisions=context._revisions,
        assertions=() if context.is_private else _compile_assertions(model, context, columns, assertions),
        tags=frozenset(model.tags),
        before_sql=tuple(model.before),
        after_sql=tuple(model.after),
    )


def _build_schema(
    model: TableSettings, context: Context, columns: Mapping[str, SqlType], *, is_partitioned: bool
) -> TableSchema:
    if context.is_private:
        return TableSchema(
            columns=columns,
            is_partitioned=is_partitioned,
            description=f"Part of how ga4sdk keeps {context.model_name} up to date.",
            column_descriptions=_filter_descriptions(context._column_descriptions, columns),
        )
    return TableSchema(
        columns=columns,
        is_partitioned=is_partitioned,
        description=getattr(model, "description", ""),
        column_descriptions=_resolve_column_descriptions(model, context, columns),
        cluster_by=_resolve_clustering_columns(model, context.model_name, columns),
        labels=model._get_validated("labels"),
        partition_expiration_days=model.partition_expiration_days if is_partitioned else None,
        require_partition_filter=model.require_partition_filter and is_partitioned,
        options=model._get_validated("table_options"),
    )


def _filter_descriptions(descriptions: Mapping[str, str], columns: Mapping[str, SqlType]) -> dict[str, str]:
    return {name: descriptions[name] for name in columns if descriptions.get(name)}


def _resolve_column_descriptions(
    model: TableSettings, context: Context, columns: Mapping[str, SqlType]
) -> dict[str, str]:
    dropped_names = model._get_additions("dropped")
    for name in model.column_descriptions:
        if name not in columns and name not in dropped_names and not model._is_sibling_column(name):
            suggestion = suggest_name(name, columns)
            raise UnknownNameError(f"{context.model_name} has no column {name!r} to describe. {suggestion}")
    return _filter_descriptions(context._column_descriptions | dict(model.column_descriptions), columns)


def _resolve_clustering_columns(
    model: TableSettings, model_name: str, columns: Mapping[str, SqlType]
) -> tuple[str, ...]:
    if model.cluster_by is None:
        return tuple(name for name in getattr(model, "_default_clustering", ()) if name in columns)
    candidates = [
        name for name, type_ in columns.items() if type_ is not FLOAT and not isinstance(type_, Array | Struct)
    ]
    for name in model.cluster_by:
        if name not in candidates:
            raise UnknownNameError(f"{model_name} cannot be clustered by {name!r}. {suggest_name(name, candidates)}")
    if len(model.cluster_by) > _MAX_CLUSTERING_COLUMNS:
        raise DefinitionError(
            f"{model_name} is clustered by {len(model.cluster_by)} columns."
            f" BigQuery allows at most {_MAX_CLUSTERING_COLUMNS}."
        )
    return tuple(model.cluster_by)


def _compile_assertions(
    model: TableSettings, context: Context, columns: Mapping[str, SqlType], defaults: Sequence[Assertion]
) -> tuple[CompiledAssertion, ...]:
    """Compile the assertions that are enabled and whose columns exist."""
    assertions = {assertion.name: assertion for assertion in (*defaults, *model._get_additions("assertions"))}
    overrides = model._get_validated("assertions")
    for name in overrides:
        if name not in assertions:
            raise UnknownNameError(f"{context.model_name} has no assertion {name!r}. {suggest_name(name, assertions)}")
    compiled = []
    for name, assertion in assertions.items():
        mode = _resolve_assertion_mode(assertion, overrides.get(name))
        if mode == "off" or not set(assertion.needs) <= columns.keys():
            continue
        # A view commits no rows, so an assertion that blocks by default only reports.
        only_reports = isinstance(context.incremental, View) and assertion.blocking and assertion in defaults
        is_blocking = mode == "blocking" and not only_reports
        compiled.append(_compile_assertion(assertion, context, columns, is_blocking=is_blocking))
    return tuple(compiled)


def _resolve_assertion_mode(assertion: Assertion, override: str | None) -> str:
    """Return `off`, `report` or `blocking`. `override` is the entry of the `assertions` setting, if any."""
    if override == "on" or (override is None and assertion.enabled):
        return "blocking" if assertion.blocking else "report"
    return override or "off"


def _compile_assertion(
    assertion: Assertion, context: Context, columns: Mapping[str, SqlType], *, is_blocking: bool
) -> CompiledAssertion:
    subject = f"The assertion {assertion.name!r}"
    if is_blocking and isinstance(context.incremental, View):
        raise DefinitionError(
            f"{subject} cannot block: the view {context.model_name} commits no rows. Set it to 'report'."
        )
    assertion_context = Context(context.registry, context.table_name, context.model_name, None)
    rows = create_placeholder(OWN_ROWS_PLACEHOLDER, columns)
    query = call_query_function(subject, assertion.query, rows, assertion_context)
    inputs = tuple(assertion_context._table_inputs.values())
    return CompiledAssertion(assertion.name, assertion.description, is_blocking, query, inputs)


def _add_export_tags(table: Table) -> Table:
    """Tag `table` with the dataset or directory name of each export that it derives from."""
    strategies = (root.strategy for root in table.root_tables)
    exports = (export for strategy in strategies if isinstance(strategy, FromExport) for export in strategy.exports)
    return attrs.evolve(table, tags=table.tags.union(filter(None, map(_get_export_tag, exports))))


def _get_export_tag(export: Export) -> str:
    if isinstance(export, BigQueryExport):
        return export.dataset.rpartition(".")[2]
    return PurePath(export.path).name if isinstance(export, FileExport) else ""
