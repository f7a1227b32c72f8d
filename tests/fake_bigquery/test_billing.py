"""The billing model. Expected values are derived from the documented data sizes and billing rules."""

import pyarrow as pa
import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.cloud.bigquery import QueryJobConfig

from tests.support.fake_bigquery import MIB, Bill

EVENTS = pa.Table.from_pylist(
    [
        {
            "name": "é",
            "flag": True,
            "geo": {"city": "Oslo", "zip": 1},
            "params": [{"key": "a", "value": {"text": "xyz", "number": None}}, {"key": "bb", "value": {"number": 5}}],
        },
        {"name": None, "flag": False, "geo": None, "params": []},
    ]
)
NAME, FLAG, CITY, ZIP, KEY, TEXT, NUMBER = 4, 2, 6, 8, 7, 5, 8
ALL_FIELDS = NAME + FLAG + CITY + ZIP + KEY + TEXT + NUMBER


@pytest.mark.parametrize(
    ("sql", "expected_bytes"),
    [
        ("SELECT * FROM {}", ALL_FIELDS),
        ("SELECT COUNT(*) FROM {}", 0),
        ("SELECT * FROM {} LIMIT 0", 0),
        ("SELECT * FROM {} WHERE FALSE", 0),
        ("SELECT name FROM {} LIMIT 1", NAME),
        ("SELECT geo.city FROM {} WHERE flag ORDER BY name", CITY + FLAG + NAME),
        ("SELECT TO_JSON_STRING(geo) FROM {}", CITY + ZIP),
        ("SELECT g.zip FROM (SELECT geo AS g, UPPER(name) AS unused FROM {})", ZIP),
        ("SELECT s.b.city FROM (SELECT STRUCT(name AS a, geo AS b) AS s FROM {})", CITY),
        ("SELECT (SELECT value.text FROM UNNEST(params) WHERE key = 'a') FROM {}", KEY + TEXT),
        ("SELECT (SELECT value FROM UNNEST(params) LIMIT 1).number FROM {}", NUMBER),
        ("SELECT params[SAFE_OFFSET(0)].key FROM {}", KEY),
        ("SELECT p.key FROM {}, UNNEST(params) AS p", KEY),
        ("SELECT EXISTS(SELECT * FROM UNNEST(params) WHERE key = 'a') FROM {}", KEY),
        ("WITH c AS (SELECT * FROM {}) SELECT a.name, b.geo.zip FROM c AS a JOIN c AS b USING (name)", NAME + ZIP),
        ("WITH unused AS (SELECT * FROM {}) SELECT 1", 0),
        ("SELECT name FROM (SELECT * FROM {0} UNION ALL SELECT * FROM {0})", NAME),
        ("SELECT name FROM (SELECT name, flag FROM {0} UNION DISTINCT SELECT name, flag FROM {0})", NAME + FLAG),
        ("SELECT n FROM (SELECT COUNT(name) AS n, MAX(geo.zip) AS unused FROM {} GROUP BY flag)", NAME + FLAG),
        ("SELECT name FROM {} QUALIFY ROW_NUMBER() OVER (PARTITION BY flag ORDER BY geo.zip) = 1", NAME + FLAG + ZIP),
        ("SELECT TO_JSON_STRING(e) FROM {} AS e", ALL_FIELDS),
        ("CREATE VIEW `p.d.v` AS SELECT * FROM {}; SELECT geo.city FROM `p.d.v`", CITY),
        ("CREATE TABLE `p.d.c` AS SELECT geo FROM {}", CITY + ZIP),
        ("CREATE TABLE `p.d.c` COPY {}", 0),
        ("ASSERT (SELECT COUNT(name) FROM {}) = 1", NAME),
    ],
)
def test_statement_bills_only_required_leaf_fields(fake_bigquery, run_sql, sql, expected_bytes):
    fake_bigquery.put_table("p.d.e", EVENTS)
    run_sql(sql.format("`p.d.e`"))
    assert fake_bigquery.bytes_processed == expected_bytes


@pytest.mark.parametrize(
    ("condition", "billed_row_count"),
    [
        ("date = '2026-03-01'", 2),
        ("DATE '2026-03-02' <= date", 2),
        ("date IN ('2026-03-02', '2026-03-09')", 1),
        ("date NOT IN ('2026-03-02')", 3),
        ("date BETWEEN '2026-03-02' AND '2026-03-03' OR date = '2026-01-01'", 2),
        ("date = DATE_SUB(DATE '2026-03-03', INTERVAL 1 DAY) AND n > 0", 1),
        ("date IN UNNEST(GENERATE_DATE_ARRAY('2026-03-02', '2026-03-05'))", 2),
        ("date = '2026-03-02' OR n = 1", 4),
        ("NOT (date = '2026-03-01' AND n = 1)", 4),
        ("date = (SELECT DATE '2026-03-02')", 4),
        ("date + 1 = '2026-03-02'", 4),
    ],
)
def test_only_constant_filters_prune_partitions(fake_bigquery, read_values, run_sql, condition, billed_row_count):
    pruned_rows = run_sql(f"SELECT n FROM `p.d.t` WHERE {condition} ORDER BY n")
    assert fake_bigquery.bytes_processed == billed_row_count * 16
    assert pruned_rows == run_sql(f"SELECT n FROM (SELECT * FROM `p.d.t` LIMIT 9) WHERE {condition} ORDER BY n")


def test_filter_on_nullable_join_side_does_not_prune(read_values, run_sql):
    sql = "SELECT k FROM UNNEST([1, 7]) AS k LEFT JOIN `p.d.t` AS t ON t.n = k WHERE t.date IS NULL"
    assert run_sql(sql) == [(7,)]


def test_suffix_filter_prunes_shards_with_minimum_per_shard(fake_bigquery, run_sql):
    for suffix in "123":
        fake_bigquery.put_table(f"p.d.e_{suffix}", EVENTS)
    assert run_sql("SELECT COUNT(name) FROM `p.d.e_*` WHERE _TABLE_SUFFIX IN ('1', '3')") == [(2,)]
    assert (fake_bigquery.bytes_processed, fake_bigquery.bytes_billed) == (2 * NAME, 20 * MIB)


@pytest.mark.parametrize(
    ("sql", "expected_bytes", "expected_values"),
    [
        ("DELETE FROM `p.d.t` WHERE date IN ('2026-03-01', '2026-03-02')", 0, [10]),
        ("DELETE FROM `p.d.t` WHERE TRUE", 0, []),
        ("DELETE FROM `p.d.t` WHERE FALSE AND n IN (SELECT n FROM `p.d.t`)", 0, [1, 2, 6, 10]),
        ("DELETE FROM `p.d.t` WHERE date = '2026-03-01' AND n = 1", 2 * 16 + 2 * 21, [2, 6, 10]),
        ("DELETE FROM `p.d.t` AS t WHERE t.n IN (SELECT MAX(n) FROM `p.d.t`)", 4 * 8 + 21, [1, 2, 6]),
        ("UPDATE `p.d.t` SET n = LENGTH(word), word = NULL WHERE date = '2026-03-02'", 13 + 21, [1, 2, 3, 10]),
        ("INSERT INTO `p.d.t` (n) SELECT n FROM `p.d.t` WHERE date = '2026-03-02'", 16, [1, 2, 6, 6, 10]),
    ],
)
def test_dml_bills_reads_and_rewritten_partitions(
    fake_bigquery, read_values, run_sql, sql, expected_bytes, expected_values
):
    run_sql(sql)
    assert (fake_bigquery.bytes_processed, read_values()) == (expected_bytes, expected_values)


def test_clustered_partition_delete_is_billed_and_reported_separately(fake_bigquery, read_values, run_sql):
    fake_bigquery.execute("CREATE TABLE `p.d.c` PARTITION BY date CLUSTER BY n AS SELECT * FROM `p.d.t`")
    run_sql("DELETE FROM `p.d.c` WHERE date = '2026-03-01'")
    assert fake_bigquery.bytes_processed == fake_bigquery.clustered_delete_bytes == 2 * 8 + 2 * 21


def test_range_partitions_prune_with_one_out_of_range_partition(fake_bigquery, read_values, run_sql):
    fake_bigquery.execute(
        "CREATE TABLE `p.d.r` PARTITION BY RANGE_BUCKET(n, GENERATE_ARRAY(0, 6, 1)) AS SELECT n FROM `p.d.t`"
    )
    assert run_sql("SELECT n FROM `p.d.r` WHERE n IN (2, 10) ORDER BY n") == [(2,), (10,)]
    assert fake_bigquery.bytes_processed == 3 * 8


def test_bytes_billed_round_up_to_mebibytes():
    assert Bill(rewritten_bytes={"t": 163_595_928}).bytes_billed == 164_626_432


def test_dry_run_estimates_without_writing(fake_bigquery, read_values, client):
    job = client.query("CREATE TABLE `p.d.c` AS SELECT n FROM `p.d.t`", QueryJobConfig(dry_run=True))
    assert (job.total_bytes_processed, fake_bigquery.bytes_processed, fake_bigquery.table_names("p.d")) == (
        32,
        0,
        ["t"],
    )


def test_byte_limit_below_minimum_rejects_query_unbilled(fake_bigquery, read_values, run_sql):
    with pytest.raises(GoogleAPICallError, match="10485760 or higher required"):
        run_sql("SELECT n FROM `p.d.t`", job_config=QueryJobConfig(maximum_bytes_billed=10 * MIB - 1))
    assert fake_bigquery.bytes_billed == 0
