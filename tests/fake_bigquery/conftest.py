import pytest

from tests.support.fake_bigquery import FakeBigQuery


@pytest.fixture
def fake_bigquery():
    with FakeBigQuery() as server:
        server.create_dataset("p.d")
        yield server


@pytest.fixture
def client(fake_bigquery):
    return fake_bigquery.client()


@pytest.fixture
def run_sql(client):
    return lambda sql, **settings: [tuple(row) for row in client.query(sql, **settings).result()]


@pytest.fixture
def read_values(fake_bigquery):
    """Create `p.d.t`, and return a function that reads its sorted column `n`.

    The table has two rows on March 1, one on March 2 and one on March 3. Each row is 8 + 8 + 5 bytes.
    """
    fake_bigquery.execute("""
        CREATE TABLE `p.d.t` (date DATE, n INT64, word STRING) PARTITION BY date;
        INSERT INTO `p.d.t` (date, n, word) VALUES
            ('2026-03-01', 1, 'one'), ('2026-03-01', 2, 'two'), ('2026-03-02', 6, 'six'), ('2026-03-03', 10, 'ten')
    """)
    return lambda: sorted(row["n"] for row in fake_bigquery.rows("p.d.t"))
