import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound

from tests.support.fake_bigquery import FakeBigQuery

OUTER_QUERY = "SELECT {} FROM `p.d.t` AS a"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT missing FROM `p.d.t`", "Unrecognized name: missing"),
        ("SELECT n FROM `p.d.T`", "Not found: Table p:d.T"),
        ("SELECT n, n FROM `p.d.t`", "Duplicate column"),
        ("SELECT ERROR('stop; now')", "stop; now"),
        ("SELECT [1, NULL] AS a", "null element"),
        ("CREATE TABLE `p.d.x` AS SELECT STRUCT([1, NULL] AS a) AS s", "null element"),
        ("CREATE TABLE `p.d.t` (a INT64)", "Already Exists"),
        ("CREATE OR REPLACE TABLE `p.d.t` (a INT64)", "different partitioning"),
        ("CREATE TABLE `p.d.x` (a INT64) OPTIONS (colour = 'red')", "Unknown option: colour"),
        ("CREATE TABLE `p.d.x` (a INT64) OPTIONS (labels = [('version', '1.2')])", "Label value"),
        ("CREATE TABLE `p.d.x` (a INT64) OPTIONS (partition_expiration_days = 1)", "partitioned by time"),
        (f"CREATE TABLE `p.d.x` (s STRUCT<a INT64 OPTIONS (description = '{'x' * 1025}')>)", "too long"),
        ("CREATE TABLE `p.d.x` (_table_day INT64)", "Invalid field name"),
        ("CREATE TABLE `p.d.x` (a BYTES) CLUSTER BY a", "not supported for clustering"),
        ("CREATE TABLE `p.d.x` (a STRING) PARTITION BY a", "must be a DATE"),
        ("CREATE TABLE `p.d.x` PARTITION BY date AS SELECT * FROM `p.d.t` ORDER BY n", "ORDER BY"),
        ("CREATE TABLE `p.d.x` (a INT64 NOT NULL); INSERT INTO `p.d.x` (a) VALUES (NULL)", "Required field a"),
        ("ALTER TABLE `p.d.t` ADD COLUMN N INT64", "already exists"),
        ("DROP VIEW `p.d.t`", "currently a TABLE"),
        ("INSERT INTO `p.d.t` (n) VALUES (1.5)", "cannot be inserted"),
        ("DELETE FROM `p.d.t` WHERE n = 0; ASSERT @@row_count = 1 AS 'no row'", "no row"),
        ("BEGIN TRANSACTION; DROP TABLE `p.d.t`; COMMIT TRANSACTION", "not supported in a transaction"),
        (OUTER_QUERY.format("(SELECT n FROM `p.d.t` WHERE n = a.n LIMIT 1)"), "de-correlated"),
        (OUTER_QUERY.format("EXISTS(SELECT 1 FROM `p.d.t` WHERE n < a.n)"), "de-correlated"),
        ("WITH c AS (SELECT n FROM `p.d.t`) " + OUTER_QUERY.format("ARRAY(SELECT n FROM c WHERE n = a.n)"), "de-corr"),
    ],
    ids=lambda text: text[:50],
)
def test_statement_invalid_in_bigquery_is_rejected(read_values, run_sql, sql, message):
    with pytest.raises(GoogleAPICallError, match=message):
        run_sql(sql)


def test_decorrelatable_subquery_is_accepted(read_values, run_sql):
    assert run_sql(OUTER_QUERY.format("n") + " WHERE EXISTS(SELECT 1 FROM `p.d.t` WHERE n = a.n + 4) ORDER BY n") == [
        (2,),
        (6,),
    ]


@pytest.mark.parametrize(
    ("limit", "value", "sql"),
    [
        ("query_characters", 7, "SELECT 1"),
        ("tables_per_query", 1, "SELECT 1 FROM `p.d.t`, `p.d.u`"),
        ("partitions_per_job", 2, "INSERT INTO `p.d.u` SELECT * FROM `p.d.t`"),
        (
            "tables_per_transaction",
            1,
            "BEGIN TRANSACTION; DELETE `p.d.t` WHERE n = 1; DELETE `p.d.u` WHERE n = 1; COMMIT",
        ),
    ],
)
def test_limit_is_enforced_at_boundary(fake_bigquery, read_values, client, limit, value, sql):
    fake_bigquery.execute("CREATE TABLE `p.d.u` COPY `p.d.t`")
    setattr(fake_bigquery.limits, limit, value)
    assert client.query(sql).error_result
    setattr(fake_bigquery.limits, limit, value + 1)
    assert not client.query(sql).error_result


def test_insert_coerces_values_and_defaults_omitted_columns(fake_bigquery, run_sql):
    run_sql("""
        CREATE TABLE `p.d.x` (a FLOAT64, b NUMERIC, c DATE, d ARRAY<STRUCT<e INT64>>, f STRING, g STRUCT<h FLOAT64>);
        INSERT INTO `p.d.x` (c, b, a, f, g) SELECT DATE '2026-03-01', n, n, NULL, STRUCT(1) FROM UNNEST([1]) AS n
    """)
    row = {"a": 1.0, "b": Decimal(1), "c": dt.date(2026, 3, 1), "d": [], "f": None, "g": {"h": 1.0}}
    assert fake_bigquery.rows("p.d.x") == [row]
    assert run_sql("SELECT d IS NULL FROM `p.d.x`") == [(False,)]


def test_ddl_options_appear_in_table_metadata(client, run_sql):
    run_sql("""
        CREATE TABLE `p.d.x` (date DATE, s ARRAY<STRUCT<a INT64, b INT64 OPTIONS (description = 'inner')>>)
        PARTITION BY date CLUSTER BY date
        OPTIONS (description = 'a; b', labels = [('k', 'v')], partition_expiration_days = 2)
    """)
    table = client.get_table("p.d.x")
    assert (table.description, table.labels, table.clustering_fields) == ("a; b", {"k": "v"}, ["date"])
    assert (table.time_partitioning.expiration_ms, table.schema[1].fields[1].description) == (172_800_000, "inner")


def test_added_column_is_null_in_existing_rows(read_values, run_sql):
    run_sql("ALTER TABLE `p.d.t` ADD COLUMN IF NOT EXISTS n INT64, ADD COLUMN extra STRING")
    assert run_sql("SELECT n, extra FROM `p.d.t` WHERE n = 1") == [(1, None)]


def test_wildcard_reads_nested_fields_by_name_with_newest_schema(fake_bigquery, run_sql):
    fake_bigquery.put_table("p.d.e_2", pa.table({"s": [{"a": "x" * 200, "removed": 1}]}))
    fake_bigquery.put_table("p.d.e_1", pa.table({"new": [1], "s": [{"b": 2, "a": "y"}]}))
    rows = run_sql("SELECT s.a, s.b, e.new FROM `p.d.e_*` AS e ORDER BY 1")
    assert rows == [("x" * 200, None, None), ("y", 2, 1)]


def test_repeated_query_returns_new_rows_and_random_values(read_values, run_sql):
    count, uuid = "SELECT COUNT(*) FROM `p.d.t`", "SELECT GENERATE_UUID()"
    assert (run_sql(count), run_sql(f"DELETE FROM `p.d.t` WHERE n = 1; {count}")) == ([(4,)], [(3,)])
    assert run_sql(uuid) != run_sql(uuid)


def test_view_renames_columns_and_reflects_table_changes(read_values, run_sql):
    run_sql("CREATE OR REPLACE VIEW `p.d.v` (total OPTIONS (description = 'x')) AS SELECT SUM(n) AS s FROM `p.d.t`")
    assert run_sql("DELETE FROM `p.d.t` WHERE n = 10; SELECT total FROM `p.d.v`") == [(9,)]


def test_required_partition_filter_applies_through_views(fake_bigquery, run_sql):
    run_sql("CREATE TABLE `p.d.x` (date DATE) PARTITION BY date OPTIONS (require_partition_filter = TRUE)")
    fake_bigquery.create_view("p.d.v", "SELECT * FROM `p.d.x`")
    assert run_sql("SELECT * FROM `p.d.v` WHERE date > '2026-01-01'") == []
    with pytest.raises(GoogleAPICallError, match="without a filter over column"):
        run_sql("SELECT * FROM `p.d.v`")


def test_table_and_copy_expire(fake_bigquery, run_sql):
    expiration = "TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 2 HOUR)"
    run_sql(
        f"CREATE TABLE `p.d.x` (a INT64) OPTIONS (expiration_timestamp = {expiration});"
        " CREATE TABLE `p.d.y` COPY `p.d.x`"
    )
    fake_bigquery.advance_clock(dt.timedelta(hours=1))
    assert fake_bigquery.table_names("p.d") == ["x", "y"]
    fake_bigquery.advance_clock(dt.timedelta(hours=1))
    assert fake_bigquery.table_names("p.d") == []


@pytest.mark.parametrize(
    ("options", "expected_ages"), [("", [1]), ("OPTIONS (partition_expiration_days = NULL)", [1, 9])]
)
def test_default_partition_expiration_applies_unless_overridden(fake_bigquery, run_sql, options, expected_ages):
    fake_bigquery.create_dataset("p.short", partition_expiration_days=5)
    rows = "SELECT CURRENT_DATE() - age AS date, age FROM UNNEST([1, 9]) AS age"
    run_sql(f"CREATE TABLE `p.short.x` PARTITION BY date {options} AS {rows}")
    assert [row["age"] for row in fake_bigquery.rows("p.short.x")] == expected_ages


def test_sandbox_rejects_dml_and_sets_60_day_expiration():
    with FakeBigQuery(sandbox=True) as fake_bigquery:
        client = fake_bigquery.client()
        assert client.create_dataset("p.d").default_partition_expiration_ms == 60 * 86_400_000
        with pytest.raises(Forbidden, match="DML queries are not allowed in the free tier"):
            client.query_and_wait("CREATE TABLE `p.d.x` (a INT64); DELETE FROM `p.d.x` WHERE TRUE")


def test_query_cannot_span_locations(fake_bigquery, read_values, run_sql):
    fake_bigquery.create_dataset("p.europe", "EU")
    with pytest.raises(NotFound, match="p:d was not found in location EU"):
        run_sql("CREATE TABLE `p.europe.x` AS SELECT n FROM `p.d.t`")


def test_access_denied_error_names_permission(fake_bigquery, read_values, run_sql):
    fake_bigquery.deny_permission("bigquery.tables.getData", resource="p.d")
    with pytest.raises(Forbidden, match=r"bigquery\.tables\.getData denied on table p:d\.t"):
        run_sql("SELECT n FROM `p.d.t`")
