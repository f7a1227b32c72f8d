"""Read-only operations on published tables: building queries over them, running assertions and exporting rows."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from ga4sdk.engines.interface import LEDGER_TABLE, Engine, ExternalTableState, Warehouse
from ga4sdk.engines.standalone_sources import build_external_table_query
from ga4sdk.errors import DefinitionError, Ga4Error, WarehouseError
from ga4sdk.execution.plan import validate_date_range
from ga4sdk.execution.retention import get_first_retained_date
from ga4sdk.execution.standalone_sql import build_standalone_sql
from ga4sdk.export.dates import DateLike, to_optional_date
from ga4sdk.external.table import Outside
from ga4sdk.incremental.batch import build_select
from ga4sdk.incremental.invalidation import get_covered_dates
from ga4sdk.sql.dialects import get_dialect
from ga4sdk.sql.types import BOOLEAN, DATE, DATETIME, FLOAT, INTEGER, TEXT, TIMESTAMP, render_bigquery_type
from ga4sdk.state.ledger import Ledger, build_loaded_dates_query
from ga4sdk.state.table_spec import (
    LOADED_DATES_PLACEHOLDER,
    OWN_ROWS_PLACEHOLDER,
    CompiledAssertion,
    Table,
    TableInput,
    TableKind,
)
from ga4sdk.state.table_state import TableState
from ga4sdk.state.warehouse_state import load_external_states
lazy from ga4sdk.sql.arrow import to_arrow_schema

SAMPLE_ROW_COUNT = 5
_SCALAR_TYPES = (TEXT, INTEGER, FLOAT, BOOLEAN, DATE, TIMESTAMP, DATETIME)


@attrs.frozen(kw_only=True)
class Outcome:
    """The result of one assertion on one table.

    Attributes:
        table: The name of the table.
        name: The name of the assertion.
        description: The condition that the assertion expects.
        blocking: Whether a failure of the assertion rolls back a batch of `publish`.
        failing_rows: The number of rows that the assertion's query returned.
        sample: Up to five of those rows.
    """

    table: str
    name: str
    description: str
    blocking: bool
    failing_rows: int
    sample: tuple[Mapping[str, Any], ...] = ()

    @property
    def passed(self) -> bool:
        """Whether the assertion returned no rows."""
        return self.failing_rows == 0


def build_published_query(
    warehouse: Engine | Warehouse, table: Table, start: dt.date | None = None, end: dt.date | None = None
) -> str:
    """Return a query of the rows from `start` to `end`. With neither, it includes the rows whose date is NULL.

    A table that requires a partition filter, and a view over one, are always filtered by date.
    """
    condition = f"date BETWEEN DATE '{start or dt.date.min}' AND DATE '{end or dt.date.max}'"
    if not (table.schema.is_partitioned or start or end):
        condition = f"({condition} OR date IS NULL)" if _is_view_with_required_filter(table) else "TRUE"
    return build_select(warehouse.dialect, table, warehouse.quote_table(table.name), condition)


def _is_view_with_required_filter(table: Table) -> bool:
    is_required = any(source.schema.require_partition_filter for source in table.ancestors.values())
    return is_required and table.kind == TableKind.VIEW and table.schema.columns.get("date") is DATE


def build_published_input(
    warehouse: Engine | Warehouse, table_input: TableInput, external_tables: Mapping[Outside, ExternalTableState]
) -> str:
    """Return a subquery of all rows of `table_input`."""
    source = table_input.source
    query = external_tables[source].query if isinstance(source, Outside) else build_published_query(warehouse, source)
    return f"({query})"


def build_assertion_query(
    warehouse: Engine | Warehouse,
    table: Table,
    assertion: CompiledAssertion,
    rows_query: str,
    subqueries: Mapping[str, str],
    get_target_name: Callable[[Table], str] = lambda table: table.name,
) -> str:
    """Return the SQL of `assertion` over the rows of `table` in `rows_query`, with `subqueries` for its inputs."""
    root_names = map(get_target_name, table.root_tables)
    loaded_dates = build_loaded_dates_query(warehouse.dialect, warehouse.quote_table(LEDGER_TABLE), root_names)
    own_subqueries = {OWN_ROWS_PLACEHOLDER: f"({rows_query})", LOADED_DATES_PLACEHOLDER: f"({loaded_dates})"}
    return warehouse.dialect.render(assertion.query, {**own_subqueries, **subqueries})


def _build_published_assertion_query(
    warehouse: Engine | Warehouse,
    table: Table,
    assertion: CompiledAssertion,
    external_tables: Mapping[Outside, ExternalTableState],
) -> str:
    subqueries = {
        table_input.placeholder: build_published_input(warehouse, table_input, external_tables)
        for table_input in assertion.inputs
    }
    return build_assertion_query(warehouse, table, assertion, build_published_query(warehouse, table), subqueries)


def _load_table_states(engine: Engine, tables: Sequence[Table]) -> list[TableState]:
    """Return the stored state of each of `tables`, or raise `WarehouseError` if one is not published."""
    ledger = Ledger(engine.read_ledger())
    stored_tables = engine.get_stored_tables([table.name for table in tables])
    table_states = []
    for table in tables:
        table_state = ledger.get_table_state(table.name)
        if table_state is None or table.name not in stored_tables:
            raise WarehouseError(
                f"The table {table.model_name!r} is not published in this warehouse. Publish it first."
            )
        table_states.append(table_state)
    return table_states


def validate_published(engine: Engine, tables: Sequence[Table]) -> None:
    """Raise `WarehouseError` unless each of `tables` is published with all of its columns."""
    for table, table_state in zip(tables, _load_table_states(engine, tables), strict=True):
        if missing_columns := table.schema.columns.keys() - table_state.columns.keys():
            raise WarehouseError(
                f"The published {table.model_name!r} lacks {', '.join(sorted(missing_columns))}."
                " Publish it first or, if it was published in a Project, call this method on that Project."
            )


def load_published_schema(engine: Engine, table: Table) -> Table:
    """Return `table` with its published columns, which may depend on the Project that published it.

    Raises:
        WarehouseError: The table is not published, or a published column has a nested type that `table` lacks.
    """
    [table_state] = _load_table_states(engine, [table])
    types_by_name = {render_bigquery_type(type_): type_ for type_ in (*_SCALAR_TYPES, *table.schema.columns.values())}
    published_columns = table_state.active_columns
    for name, type_name in published_columns.items():
        if type_name not in types_by_name:
            raise WarehouseError(
                f"The published {table.model_name!r} has another definition of the column {name}. Publish it first."
            )
    columns = {
        name: types_by_name[published_columns[name]]
        for name in (*table.schema.columns, *published_columns)
        if name in published_columns
    }
    return attrs.evolve(table, schema=attrs.evolve(table.schema, columns=columns))


def load_covered_dates(engine: Engine, table: Table) -> set[dt.date]:
    """Return the dates for which the published `table` is complete, including those with no rows."""
    first_date = max(
        get_first_retained_date(engine.capabilities.today, source.schema.partition_expiration_days)
        for source in (table, *table.ancestors.values())
    )
    ledger = Ledger(engine.read_ledger())
    return {
        date for date in get_covered_dates(table, lambda source: ledger.get_dates(source.name)) if date >= first_date
    }


def run_assertions(engine: Engine, tables: Sequence[Table], *, include_samples: bool = True) -> list[Outcome]:
    """Run the assertions of the published `tables`. With `include_samples=False`, only count the failing rows."""
    tables = [table for table in tables if table.assertions]
    validate_published(engine, tables)
    external_tables = load_external_states(engine, tables)
    return [
        outcome
        for table in tables
        for outcome in _run_table_assertions(engine, table, external_tables, include_samples)
    ]


def _run_table_assertions(
    engine: Engine, table: Table, external_tables: Mapping[Outside, ExternalTableState], include_samples: bool
) -> list[Outcome]:
    queries = [
        _build_published_assertion_query(engine, table, assertion, external_tables) for assertion in table.assertions
    ]
    count_queries = (f"SELECT {index}, COUNT(*) FROM ({query}) AS _bad" for index, query in enumerate(queries))
    row_counts = dict(engine.fetch_rows(" UNION ALL ".join(count_queries)))
    return [
        Outcome(
            table=table.model_name,
            name=assertion.name,
            description=assertion.description,
            blocking=assertion.blocking,
            failing_rows=row_counts[index],
            sample=_fetch_sample(engine, assertion, queries[index]) if include_samples and row_counts[index] else (),
        )
        for index, assertion in enumerate(table.assertions)
    ]


def _fetch_sample(engine: Engine, assertion: CompiledAssertion, query: str) -> tuple[Mapping[str, Any], ...]:
    rows = engine.fetch_rows(f"SELECT * FROM ({query}) AS _bad LIMIT {SAMPLE_ROW_COUNT}")
    return tuple(dict(zip(assertion.query.selected_columns.keys(), row, strict=True)) for row in rows)


def parse_date_range(start: DateLike | None, end: DateLike | None) -> tuple[dt.date | None, dt.date | None]:
    """Convert `start` and `end` to dates, or raise `DefinitionError` if they are not a valid range."""
    start_date, end_date = to_optional_date(start), to_optional_date(end)
    validate_date_range(start_date, end_date)
    return start_date, end_date


def render_table_sql(table: Table, engine: str, start: DateLike | None, end: DateLike | None) -> str:
    """Return one SELECT, in the dialect of `engine`, that computes `table` from the export."""
    return build_standalone_sql(get_dialect(engine), table, *parse_date_range(start, end))


def render_assertions_sql(table: Table, warehouse: Warehouse) -> dict[str, str]:
    """Return the SQL of each assertion of `table` over the tables in `warehouse`, by name. Opens no connection."""
    sources = (table_input.source for assertion in table.assertions for table_input in assertion.inputs)
    external_tables = {
        source: ExternalTableState("", build_external_table_query(warehouse.dialect, source))
        for source in sources
        if isinstance(source, Outside)
    }
    return {
        assertion.name: _build_published_assertion_query(warehouse, table, assertion, external_tables)
        for assertion in table.assertions
    }


def read_table(table: Table, warehouse: Warehouse, start: DateLike | None, end: DateLike | None) -> pa.Table:
    """Return the published rows of `table` from `start` to `end`."""
    if (start or end) and "date" not in table.schema.columns:
        raise DefinitionError(f"{table.name} has no `date` column, so start and end do not apply. Omit them.")
    with warehouse.connect(write=False) as engine:
        return _fetch_date_range(engine, load_published_schema(engine, table), *parse_date_range(start, end))


def _fetch_date_range(engine: Engine, table: Table, start: dt.date | None, end: dt.date | None) -> pa.Table:
    return _fetch_arrow(engine, table, build_published_query(engine, table, start, end))


def _fetch_arrow(engine: Engine, table: Table, query: str) -> pa.Table:
    return engine.fetch_arrow(query).cast(to_arrow_schema(table.schema.columns))


def write_parquet(
    table: Table, warehouse: Warehouse, output_directory: Path, start: DateLike | None, end: DateLike | None
) -> list[Path]:
    """Write the published rows from `start` to `end` to `output_directory`, and return the paths.

    Each date is fetched and written separately, so memory use does not grow with history.
    """
    start_date, end_date = parse_date_range(start, end)
    with warehouse.connect(write=False) as engine:
        table = load_published_schema(engine, table)
        if table.schema.columns.get("date") is not DATE:
            rows = _fetch_date_range(engine, table, None, None)
            return [_write_parquet_file(rows, output_directory / f"{table.name}.parquet")]

        def get_path(date: dt.date) -> Path:
            return output_directory / f"{table.name}_{date:%Y%m%d}.parquet"

        range_query = build_published_query(engine, table, start_date, end_date)
        dates = {date for (date,) in engine.fetch_rows(f"SELECT DISTINCT date FROM ({range_query}) AS _rows")}
        # Overwrite the existing file of a date that no longer has rows.
        for date in load_covered_dates(engine, table):
            if (start_date or dt.date.min) <= date <= (end_date or dt.date.max) and get_path(date).exists():
                dates.add(date)
        paths = [
            _write_parquet_file(_fetch_date_range(engine, table, date, date), get_path(date))
            for date in sorted(dates - {None})
        ]
        null_path = output_directory / f"{table.name}_null.parquet"
        if None in dates or (null_path.exists() and not (start_date or end_date)):
            null_query = f"SELECT * FROM ({build_published_query(engine, table)}) AS _rows WHERE date IS NULL"
            paths.append(_write_parquet_file(_fetch_arrow(engine, table, null_query), null_path))
        return paths


def _write_parquet_file(rows: pa.Table, path: Path) -> Path:
    """Write `rows` to `path` atomically. Only a file that ga4sdk wrote is overwritten."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The raw export's files have the same names as those of the table `events`.
        if path.exists() and (pq.read_schema(path).metadata or {}).get(b"writer") != b"ga4sdk":
            raise Ga4Error(f"{path} exists, and ga4sdk did not write it. Write to another directory.")
        temporary_path = path.with_name(f".{path.name}.partial")
        pq.write_table(rows.replace_schema_metadata({"writer": "ga4sdk"}), temporary_path)
        return temporary_path.replace(path)
    except (OSError, ValueError) as error:
        raise Ga4Error(f"{path} cannot be written: {error}") from None
