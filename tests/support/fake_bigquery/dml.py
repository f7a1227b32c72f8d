"""Execution of INSERT, DELETE and UPDATE statements as queries. Each returns the number of affected rows."""

import re
from dataclasses import replace

from tests.support.fake_bigquery.errors import require
from tests.support.fake_bigquery.queries import evaluate_coerced_rows
from tests.support.fake_bigquery.tables import OUT_OF_RANGE
from tests.support.fake_bigquery.validation import validate_partition_counts
from tests.support.googlesql.lexing import iter_top_level_tokens, partition_at_keyword, split_list
from tests.support.googlesql.schema import find_field

_SANDBOX_MESSAGE = (
    "Billing has not been enabled for this project. Enable billing at https://console.cloud.google.com/billing. "
    "DML queries are not allowed in the free tier. Set up a billing account to remove this restriction."
)


def run_insert(statement):
    table = _get_writable_target(statement)
    fields = tuple(find_field(table.fields, name) for name in statement.analysis.columns)
    rows = evaluate_coerced_rows(statement, fields, _parse_insert_queries(_get_sql_after_target(statement)))
    if fields != table.fields:
        indexes = [fields.index(field) if field in fields else None for field in table.fields]
        rows = [type(row)(cell=[{} if index is None else row.cell[index] for index in indexes]) for row in rows]
    _write_blocks(statement, table, removed=(), added=table.build_blocks(rows))
    return len(rows)


def run_delete(statement):
    table = _get_writable_target(statement)
    blocks = _match_whole_partitions(statement, table)
    if blocks is None:
        return _rewrite_rows(
            statement, table, partition_at_keyword(_get_sql_after_target(statement), "WHERE"), assignments=None
        )
    if "clustering" in table.settings:
        statement.scan()
        _bill_rewrite(statement, table, blocks)
        statement.bill.clustered_delete_bytes = statement.bill.bytes_processed
    _write_blocks(statement, table, removed=blocks, added=())
    return sum(block.row_count for block in blocks)


def run_update(statement):
    alias, rest = partition_at_keyword(_get_sql_after_target(statement), "SET")
    assignments, condition = partition_at_keyword(rest, "WHERE")
    values = [partition_at_keyword(assignment, "=")[1] for assignment in split_list(assignments)]
    values_by_column = dict(zip(statement.analysis.columns, values, strict=True))
    return _rewrite_rows(statement, _get_writable_target(statement), (alias, condition), values_by_column)


def _get_writable_target(statement):
    require(not statement.store.is_sandbox, _SANDBOX_MESSAGE, "billingNotEnabled")
    statement.store.require_permission("bigquery.tables.updateData", statement.target)
    table = statement.get_target_table()
    require(not table.is_view, f"DML statements are not supported over view {table.name}")
    require(
        statement.verb == "INSERT" or not table.buffered_blocks,
        "The statement would affect rows in the streaming buffer",
    )
    return table


def _get_sql_after_target(statement):
    return statement.sql.partition(f"`{statement.target_reference}`")[2]


def _parse_insert_queries(sql):
    if re.match(r"\s*\(\s*+(?!SELECT\b|WITH\b|\()", sql, re.IGNORECASE):
        sql = partition_at_keyword(sql, ")")[1]
    if next(iter_top_level_tokens(sql))[0].upper() != "VALUES":
        return [sql]
    rows = split_list(partition_at_keyword(sql, "VALUES")[1])
    return [
        "SELECT " + row[len(partition_at_keyword(row, "(")[0]) + 1 : len(partition_at_keyword(row, ")")[0])]
        for row in rows
    ]


def _get_target_blocks(statement):
    """Return the target's blocks that remain after pruning. A filter of FALSE has no scan, and so no blocks."""
    source, reads = statement.sources[statement.target_reference], statement.analysis.reads
    return source.select_blocks(reads[-1], statement.evaluate_constant) if reads else ()


def _match_whole_partitions(statement, table):
    """Return the blocks to delete if the filter selects whole partitions, otherwise None."""
    if table.partition_column_index is None or len(statement.analysis.reads) != 1:
        return None
    read, blocks = statement.analysis.reads[0], _get_target_blocks(statement)
    condition = read.conditions.get(table.partition_column_index)
    exact = condition and condition.is_exact and all(block.partition != OUT_OF_RANGE for block in blocks)
    return blocks if read.is_unfiltered or exact else None


def _rewrite_rows(statement, table, alias_and_condition, assignments):
    relations, blocks = statement.scan(), _get_target_blocks(statement)
    if statement.job.dry_run or not blocks:
        _bill_rewrite(statement, table, blocks)
        return 0
    results = iter(_evaluate_rows(statement, table, blocks, *alias_and_condition, assignments, relations))
    rows = {block: [next(results) for _ in range(block.row_count)] for block in blocks}
    changed = [block for block in blocks if any(matched for matched, _ in rows[block])]
    new_rows = [row for block in changed for matched, row in rows[block] if assignments or not matched]
    _bill_rewrite(statement, table, changed)
    _write_blocks(statement, table, removed=changed, added=table.build_blocks(new_rows))
    return sum(matched for block in changed for matched, _ in rows[block])


def _evaluate_rows(statement, table, blocks, alias, condition, assignments, relations):
    """Return a pair for each row of `blocks`: whether it matches `condition`, and the row after `assignments`."""
    changes = ", ".join(
        f"IF({condition}\n, {sql}\n, `{name}`) AS `{name}`" for name, sql in (assignments or {}).items()
    )
    columns = f"* REPLACE ({changes})" if changes else "*"

    sql = f"SELECT ({condition}\n), {columns} FROM `fake rows` {alias}"
    result = statement.evaluate(sql, relations | {"fake rows": table.to_relation(blocks)})
    return [(row.cell[0].bool_value, type(row)(cell=row.cell[1:])) for row in result.rows]


def _bill_rewrite(statement, table, changed_blocks):
    partitions = {block.partition for block in changed_blocks} if table.partition_column_index is not None else {None}
    statement.bill.rewritten_bytes[table.name] = sum(
        block.size for block in table.blocks if block.partition in partitions
    )


def _write_blocks(statement, table, removed, added):
    if statement.job.dry_run:
        return
    statement.enforce_byte_limit()
    removed_blocks, changed = set(removed), [*removed, *added]
    table = replace(table, blocks=(*(block for block in table.blocks if block not in removed_blocks), *added))
    validate_partition_counts(table, changed, statement.store.limits)
    if statement.transaction:
        statement.transaction.write(table, len({block.partition for block in changed}), mutates=bool(removed))
    elif changed:
        statement.store.save_table(replace(table, mutation_count=table.mutation_count + bool(removed)))
