"""`fold`: aggregates over all dates that are maintained without reading all dates."""

from collections.abc import Callable

import attrs
import sqlalchemy as sa

from ga4sdk.builder.compiler import build_storage_query, to_named_subquery
from ga4sdk.builder.context import Context
from ga4sdk.builder.model import Model
from ga4sdk.errors import DefinitionError
from ga4sdk.sql.relations import Query, Rows, create_placeholder
from ga4sdk.state.table_spec import PARTIAL_AGGREGATES_PLACEHOLDER, ByKey, ByWindow, Table


def fold(
    context: Context,
    name: str,
    *,
    start: Callable[[Context], Query],
    merge: Callable[[Rows], Query],
    version: int | None = None,
) -> Rows:
    """Aggregate each key's rows over all dates, in the query of a `ByKey` model.

    The partial aggregates of the dates that are over five weeks old are stored, so a run reads only those and the
    later dates. Nothing is stored if the model is fully recomputed or sets `near`, or if the input's partitions expire.

    Args:
        context: The argument of the model's `query`.
        name: The suffix of the private table that stores the partial aggregates.
        start: A function from a context to a SELECT of partial aggregates, with the key's columns and no column named
            `date`. It must read one table by key, and each input row must contribute independently of the others.
        merge: A function from partial aggregates to a SELECT with one row per key and the same columns. It must be
            associative and commutative.
        version: The equivalent of `Model.version` for `start` and `merge`.

    Returns:
        One row per key, as a SQLAlchemy FROM element.

    Raises:
        DefinitionError: The model is `ByWindow`, `start` does not read exactly one partitioned table by key, `merge`
            reads a table, or their columns differ or include `date`.
    """

    def to_storage_rows(query: Query) -> Rows:
        rows = to_named_subquery(context.model_name, query)
        return build_storage_query(context.model_name, rows, sorted(rows.c.keys()), keep_decimals=True).subquery()

    def build_checkpoint_query(private_context: Context) -> Query:
        with private_context._use_checkpoint_table(private_context.table_name):
            partial_rows = to_storage_rows(start(private_context))
        merged_rows = to_storage_rows(merge(partial_rows))
        _validate_aggregate_columns(context.model_name, partial_rows, merged_rows)
        return sa.select(merged_rows)

    strategy, input_count = context.incremental, len(context._table_inputs)
    if isinstance(strategy, ByWindow):
        raise DefinitionError(
            f"{context.model_name} calls fold, which aggregates all dates, so it needs incremental = ga4.ByKey(...)."
        )
    if isinstance(strategy, ByKey) and not strategy.near:
        model = Model(query=build_checkpoint_query, incremental=ByKey(strategy.key), version=version)
        table = context.private(name, model)
        _validate_single_input(table, used_outer_context=len(context._table_inputs) > input_count)
        if not any(ancestor.schema.partition_expiration_days for ancestor in table.ancestors.values()):
            placeholder = create_placeholder(PARTIAL_AGGREGATES_PLACEHOLDER, table.schema.columns)
            merge_query = sa.select(to_storage_rows(merge(placeholder)))
            checkpoint_rows = context.read(attrs.evolve(table, merge_query=merge_query))
            with context._use_checkpoint_table(table.name):
                recent_rows = to_storage_rows(start(context))
            return to_storage_rows(merge(sa.union_all(sa.select(checkpoint_rows), sa.select(recent_rows)).subquery()))
    return to_storage_rows(merge(to_storage_rows(start(context))))


def _validate_aggregate_columns(model_name: str, partial_rows: Rows, merged_rows: Rows) -> None:
    partial_columns, merged_columns = (
        {(name, repr(column.type)) for name, column in rows.c.items()} for rows in (partial_rows, merged_rows)
    )
    if different_names := sorted({name for name, _ in partial_columns ^ merged_columns}):
        raise DefinitionError(
            f"{model_name}'s start and merge must return the same columns and types, but differ in {different_names}."
        )
    if "date" in merged_rows.c:
        raise DefinitionError(
            f"{model_name}'s start and merge cannot return a column named date. Name it first_date or last_date."
        )


def _validate_single_input(table: Table, *, used_outer_context: bool) -> None:
    keyed_inputs = [table_input for table_input in table.inputs if table_input.key]
    if used_outer_context or len(keyed_inputs) != 1 or not keyed_inputs[0].aggregate_table:
        raise DefinitionError(
            f"{table.model_name}'s start must read exactly one table by key, which is partitioned by date, and only"
            " through its own context argument. Its merge must not read a table."
        )
