"""Every export format and layout publishes the same tables as standard Parquet, including ids."""

import duckdb
import pyarrow.parquet as pq
import pytest

from ga4sdk.testing import write_sample_export
from tests.engines.duckdb.files import export_writers
from tests.engines.duckdb.files.published import make_project, publish_and_read


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("baseline")
    shards = write_sample_export(directory / "export", days=3, events_per_day=250, seed=0)
    expected = publish_and_read(directory / "export", directory / "ga4.duckdb")
    assert all(expected.values())
    return {shard.stem.removeprefix("events_"): pq.read_table(shard) for shard in shards}, expected


@pytest.fixture
def export_directory(tmp_path):
    (tmp_path / "export").mkdir()
    return tmp_path / "export"


@pytest.mark.parametrize("write_export", export_writers.EXPORT_WRITERS)
def test_export_gives_same_tables_as_standard_parquet(baseline, export_directory, tmp_path, write_export):
    tables_by_date, expected = baseline
    write_export(export_directory, tables_by_date)
    assert publish_and_read(export_directory, tmp_path / "ga4.duckdb") == expected


def test_multi_date_json_file_is_published_incrementally(baseline, export_directory, tmp_path):
    tables_by_date, expected = baseline
    export_writers.write_pandas_json_with_integer_dates(export_directory, tables_by_date)
    assert publish_and_read(export_directory, tmp_path / "ga4.duckdb", max_days=1) != expected
    assert publish_and_read(export_directory, tmp_path / "ga4.duckdb") == expected


@pytest.mark.parametrize(
    "write_export", [export_writers.write_bigquery_json_parts, export_writers.write_console_json_array]
)
def test_standalone_json_sql_runs_on_user_connection(baseline, export_directory, write_export):
    tables_by_date, expected = baseline
    write_export(export_directory, tables_by_date)
    sql = make_project(export_directory).sql("sessions", "duckdb", start="2026-03-01", end="2026-03-03")
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        assert connection.sql(f"SELECT to_json(s) FROM ({sql}) s ORDER BY 1").fetchall() == expected["sessions"]
