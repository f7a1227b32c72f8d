"""SQL that breaks ties between rows and removes duplicates.

Window functions over wide rows are slow on DuckDB, so there they run only on the rows that tie or repeat.
"""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from ga4sdk.sql.dialects import Dialect
from ga4sdk.sql.functions import MAX_TIMESTAMP_MICROS
from ga4sdk.sql.hashing import to_sort_key
from ga4sdk.sql.types import SqlType


def supports_tie_detection(dialect: Dialect) -> bool:
    """Return whether an extra scan of the sort columns, for `build_tie_condition`, is cheap on `dialect`'s engine."""
    return dialect.engine == "duckdb"


def build_tie_condition(sort_columns: Sequence[str], query: str) -> str:
    """Build a condition that is false only on rows that the first and the last of `sort_columns` order uniquely.

    It can be true for a row that has no tie. It requires a dialect that `supports_tie_detection`.

    Args:
        sort_columns: The SQL of the sort keys. The first is a timestamp in microseconds, and the last is an index.
        query: The SELECT whose rows may tie.
    """
    timestamp, *middle_columns, index = sort_columns
    middle_hash = f"hash({', '.join(middle_columns)})"
    index_count = f"bit_count(bit_or(CAST(1 AS UBIGINT) << CAST({index} & 63 AS UBIGINT)))"
    is_ambiguous = f"count(*) > greatest({index_count}, 1) OR min({middle_hash}) != max({middle_hash})"
    ties = f"SELECT {timestamp} FROM ({query}) GROUP BY 1 HAVING {timestamp} IS NOT NULL AND ({is_ambiguous})"
    return f"COALESCE({timestamp} NOT BETWEEN 0 AND {MAX_TIMESTAMP_MICROS} OR {timestamp} IN ({ties}), true)"


def build_content_order(dialect: Dialect, columns: Mapping[str, SqlType], names: Iterable[str]) -> str:
    """Build an ORDER BY list over the columns in `names` that sorts identically on both engines."""
    return ", ".join(f"{dialect.render(to_sort_key(sa.column(name, columns[name])))} NULLS FIRST" for name in names)


def build_deduplication_query(
    dialect: Dialect, query: str, columns: Mapping[str, SqlType], key: str, partition_column: str
) -> str:
    """Build a SELECT of one row of `query` for each `key` and `partition_column`, chosen by its other columns.

    Every row with a NULL `key` is kept.
    """
    key_sql = dialect.quote_identifier(key)
    partition = dialect.quote_identifiers([partition_column, key])
    order = build_content_order(dialect, columns, (name for name in columns if name not in (key, partition_column)))
    is_first = f"{key_sql} IS NULL OR ROW_NUMBER() OVER (PARTITION BY {partition} ORDER BY {order}) = 1"
    if dialect.engine == "bigquery":
        return f"SELECT * FROM ({query}) AS _rows WHERE TRUE\nQUALIFY {is_first}"
    return (
        f"WITH _rows AS NOT MATERIALIZED ({query}),\n"
        f"_duplicates AS (SELECT {key_sql} FROM _rows WHERE {key_sql} IS NOT NULL GROUP BY 1 HAVING count(*) > 1)\n"
        f"SELECT * FROM _rows ANTI JOIN _duplicates USING ({key_sql})\n"
        f"UNION ALL (SELECT * FROM _rows SEMI JOIN _duplicates USING ({key_sql}) QUALIFY {is_first})"
    )
