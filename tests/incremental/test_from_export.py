"""Tables that read the export: the shared scan, event counts, scrubbing, and `before` and `after` SQL."""

import pytest

import ga4sdk as ga4
from ga4sdk.engines.duckdb.engine import DuckDBEngine
from ga4sdk.models.event_catalogue import CATALOGUE
from ga4sdk.testing import event, purchase, session
from tests.support.duckdb_file import execute_sql, list_table_names
from tests.support.tables import get_values, to_date, to_timestamp

# Deduplication first scans only these columns.
EVENT_ORDER_COLUMNS = {"event_timestamp", "batch_page_id", "batch_ordering_id", "batch_event_index"}


@pytest.fixture
def engine_calls(monkeypatch):
    """Record the arguments of the engine's calls that read shards, stage a query or commit."""
    recorded_calls = {name: [] for name in ("build_shard_query", "stage_query", "commit")}

    def create_spy(name, original):
        def record_call(self, *args, **options):
            recorded_calls[name].append(args)
            return original(self, *args, **options)

        return record_call

    for name in recorded_calls:
        monkeypatch.setattr(DuckDBEngine, name, create_spy(name, getattr(DuckDBEngine, name)))
    return recorded_calls


def create_project(source):
    return ga4.Project([ga4.Session(source), ga4.Transaction(source), ga4.Event(source, "purchase")])


def test_new_shard_is_scanned_once_for_all_tables(duckdb_sandbox, engine_calls):
    duckdb_sandbox.put(session(), purchase())
    create_project(duckdb_sandbox.source).publish(duckdb_sandbox.warehouse)
    duckdb_sandbox.put(purchase("T2", at=to_timestamp(2)))
    create_project(duckdb_sandbox.source).publish(duckdb_sandbox.warehouse)
    scans = [([shard.date for shard in shards], set(columns)) for shards, columns in engine_calls["build_shard_query"]]
    assert [dates for dates, columns in scans if columns != EVENT_ORDER_COLUMNS] == [[to_date(1)], [to_date(2)]]
    assert [dates for dates, columns in scans if columns == EVENT_ORDER_COLUMNS] == [[to_date(1)], [to_date(2)]]

    call_counts = {name: len(arguments) for name, arguments in engine_calls.items()}
    assert "Nothing new" in str(create_project(duckdb_sandbox.source).publish(duckdb_sandbox.warehouse))
    assert {name: len(arguments) for name, arguments in engine_calls.items()} == call_counts


def test_scan_reads_only_required_fields(duckdb_sandbox, engine_calls):
    duckdb_sandbox.publish(ga4.Event(duckdb_sandbox.source, "login").add_columns("geo.city"), event("login"))
    [(_, columns)] = engine_calls["build_shard_query"]
    assert [path for path in columns if path.startswith(("geo", "device", "user_properties"))] == ["geo.city"]


def test_scan_reads_only_required_item_fields(duckdb_sandbox, engine_calls):
    duckdb_sandbox.publish(ga4.Session(duckdb_sandbox.source, preset="minimal").add_item_columns("price"), event())
    (_, columns), *_ = engine_calls["build_shard_query"]
    # The event id includes the first three fields.
    assert set(columns["items"].item.fields) == {"item_id", "item_name", "quantity", "price"}


def test_result_reports_event_counts(duckdb_sandbox):
    duckdb_sandbox.put(event(), event(), event("scroll"), event(user=None))
    table = ga4.Event(duckdb_sandbox.source, preset="minimal", exclude_events="scroll").publish(
        duckdb_sandbox.warehouse
    )["events"]
    counts = table.rows_read, table.rows_filtered, table.rows_deduplicated, table.rows_without_session
    assert (*counts, table.rows_written) == (4, 1, 1, 1, 2)


def test_tables_in_shared_scan_have_separate_event_counts(duckdb_sandbox):
    duckdb_sandbox.put(
        event("login"), event("login"), event("share"), event("share", user=None), event("search", at=to_timestamp(2))
    )
    factory = ga4.EventFactory(duckdb_sandbox.source)
    models = [
        *map(factory.create, ["login", "share", "search", "sign_up"]),
        ga4.Event(duckdb_sandbox.source, "login", name="again"),
    ]
    counts = {
        table.name: (table.rows_read, table.rows_deduplicated, table.rows_without_session)
        for table in ga4.Project(models).publish(duckdb_sandbox.warehouse).tables
    }
    assert counts == {
        "login": (2, 1, 0),
        "again": (2, 1, 0),
        "share": (2, 0, 1),
        "search": (1, 0, 0),
        "sign_up": (0, 0, 0),
    }


def test_factory_publishes_all_events_from_one_scan(duckdb_sandbox, engine_calls):
    duckdb_sandbox.put(event(name, params={"value": 1}, items=[{"item_id": "A"}]) for name in CATALOGUE)
    factory = ga4.EventFactory(duckdb_sandbox.source).add_user_properties("plan").add_item_params("colour")
    factory.create_all()
    result = factory.publish(duckdb_sandbox.warehouse)
    assert {table.name: table.rows_written for table in result.tables} == dict.fromkeys(CATALOGUE, 1)
    assert len(engine_calls["build_shard_query"]) == 1


def test_model_reads_columns_published_by_its_project(duckdb_sandbox):
    sessions = ga4.Session(
        duckdb_sandbox.source, preset="minimal", get_unique_id=lambda event: event.column("user_pseudo_id")
    )
    transactions = ga4.Transaction(
        duckdb_sandbox.source, totals_by=None, get_unique_id=lambda row: row.param("transaction_id")
    )
    duckdb_sandbox.put(purchase(), purchase("T2", session=None, at=to_timestamp(2)))
    ga4.Project([sessions.drop_columns("ga_session_id"), transactions]).publish(duckdb_sandbox.warehouse)
    assert get_values(duckdb_sandbox.rows(transactions), "event_id", "session_id") == [("T1", "u1"), ("T2", None)]


def create_rows_with_secret():
    url = "https://www.example.com/a?token=SECRET&b=1"
    fields = {
        "page": f"{url}&next=https%3A%2F%2Fx.org%2F%3Ftoken%3DSECRET&utm_source=crm&utm_content=x%3Ftoken%3DSECRET",
        "referrer": "/a?token=SECRET&b=1",
        "params": {"link_url": "https://x.org/?TOKEN=SECRET", "other": "/?b=1&token=SECRET#top"},
        "user_properties": {"first_page": url},
        "items": [{"item_id": "A", "item_list_name": url, "item_params": {"link": url}}],
    }
    return [event(name, **fields) for name in ("page_view", "click", "select_item")] + [
        purchase(at=to_timestamp(2), **fields),
        event(user="other", page="/", referrer="https://blog.org/?token=SECRET"),
    ]


def test_scrubbed_parameter_is_absent_from_all_tables(duckdb_sandbox):
    duckdb_sandbox.put(create_rows_with_secret())
    settings = {"source": duckdb_sandbox.source, "scrub_query_parameters": "token"}
    sessions = ga4.Session(stitch=["link_url"], **settings).add_event_params("link_url").add_query_parameters("next")
    sessions.add_totals(ga4.Distinct("page_location"), ga4.Distinct("items.item_params.link"))
    events, factory = ga4.Event(item_list_attribution=1, **settings), ga4.EventFactory(**settings)
    factory.create_click()
    ga4.Project([sessions, events, factory, ga4.Transaction(**settings), ga4.Days(events)]).publish(
        duckdb_sandbox.warehouse
    )

    assert [
        name
        for name in list_table_names(duckdb_sandbox)
        if "SECRET" in str(execute_sql(duckdb_sandbox, f"FROM {name}"))
    ] == []
    assert sorted(get_values(duckdb_sandbox.rows(sessions), "referrer")) == [
        "https://blog.org/",
        "https://www.example.com/a?b=1",
    ]


def test_transactions_scrub_values_from_unscrubbed_sessions(duckdb_sandbox):
    duckdb_sandbox.put(create_rows_with_secret())
    transactions = ga4.Transaction(duckdb_sandbox.source, scrub_query_parameters="token")
    ga4.Project([ga4.Session(duckdb_sandbox.source), transactions]).publish(duckdb_sandbox.warehouse)
    assert "SECRET" not in str(duckdb_sandbox.rows(transactions))


def build_log_statement(word):
    return ga4.raw_sql(
        duckdb=f"INSERT INTO log SELECT '{word}', count(*) FROM duckdb_tables() WHERE table_name = 'login'"
    )


def test_factory_sql_runs_once_and_only_if_tables_change(duckdb_sandbox):
    execute_sql(duckdb_sandbox, "CREATE TABLE log (word TEXT, logins BIGINT)")
    duckdb_sandbox.put(event("login"))
    factory = ga4.EventFactory(
        duckdb_sandbox.source, before=build_log_statement("before"), after=build_log_statement("after")
    )
    factory.create_login()
    factory.create_share()
    for _ in range(2):
        factory.publish(duckdb_sandbox.warehouse)
    assert get_values(execute_sql(duckdb_sandbox, "FROM log"), "word", "logins") == [("before", 0), ("after", 1)]


def test_failed_after_sql_is_retried_by_next_run(duckdb_sandbox):
    logins = ga4.Event(duckdb_sandbox.source, "login", after=build_log_statement("after"))
    with pytest.raises(ga4.WarehouseError, match="log"):
        duckdb_sandbox.publish(logins, event("login"))
    execute_sql(duckdb_sandbox, "CREATE TABLE log (word TEXT, logins BIGINT)")
    logins.publish(duckdb_sandbox.warehouse)
    assert get_values(execute_sql(duckdb_sandbox, "FROM log"), "word") == ["after"]
