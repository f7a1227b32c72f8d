"""Special characters in names, values and paths are escaped, and never interpreted as SQL or a pattern."""

import csv
import random
import re
from urllib.parse import quote

import duckdb
import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import Sandbox, event, purchase, to_arrow, write_shards
from tests.support.googlesql import run_query

SPECIAL_FRAGMENTS = [
    *"'\"`\\%:?;$@#&=+*[](){}|^.,\n\t\r/ ",
    *["''", "'''", '"""', "\\'", "\\n", "\\1", "\\u00e9", "%s", "%%", "%(a)s", "%2", ":name", "::", "$1", "$$", "@p"],
    *["{0}", "${x}", "--", "/*", "*/", "'); DROP TABLE sessions; --", "é", "ß", "日本語", "עברית", "😀", "\u2028"],
]


def generate_special_strings(seed, count=4):
    """Return `count` strings that together contain every fragment, in an order that depends on `seed`."""
    fragments = random.Random(seed).sample(SPECIAL_FRAGMENTS, len(SPECIAL_FRAGMENTS))
    return [f"t{number}{''.join(fragments[number::count])}z{fragments[number].strip()}" for number in range(count)]


def make_events(strings):
    def build_fields(text):
        page, items = f"/?{quote(text, safe='')}={quote(text, safe='')}", [{"item_params": {text: text}}]
        return {"user": text, "page": page, "params": {text: text}, "user_properties": {text: text}, "items": items}

    included_events = [
        event(text, at=f"2026-03-01 10:0{number}", **build_fields(text)) for number, text in enumerate(strings)
    ]
    return [*included_events, *(event(f"{text} excluded") for text in strings)]


def build_sessions(source, strings):
    sessions = ga4.Session(source, preset="minimal", description=strings[0], tags=strings)
    sessions.exclude_events = [f"{text} excluded" for text in strings]
    sessions.add_columns(stream=lambda event: sa.literal(strings[0]) + event.column("stream_id"))
    for index, text in enumerate(strings):
        sessions.add_event_params(ga4.Param(text, rename=f"param{index}", description=text))
        sessions.add_user_properties(ga4.Param(text, rename=f"property{index}"))
        sessions.add_query_parameters(ga4.Param(text, rename=f"query{index}"))
        sessions.add_item_params(ga4.Param(text, rename=f"item{index}"))
        sessions.add_totals(ga4.Count(text, name=f"count{index}", description=text))
        sessions.add_source_medium_rules(
            ga4.Rule(lambda event, name=text: event.name == name, source=text, medium="m", campaign=text)
        )

    def select_unknown_campaigns(rows):
        return sa.select(rows).where(rows.c.campaign.not_in(strings))

    return sessions.add_assertions(ga4.Assertion(strings[1], select_unknown_campaigns, strings[2], blocking=True))


def assert_strings_preserved(rows, strings):
    assert sorted(row["user_pseudo_id"] for row in rows) == strings
    for row in rows:
        text = row["user_pseudo_id"]
        assert (row["property_id"], row["stream"]) == (strings[0], strings[0] + "1")
        assert (row["source"], row["campaign"]) == (text.lower(), text)
        for index, other_text in enumerate(strings):
            values = [row[f"{kind}{index}"] for kind in ("param", "property", "query", "item", "count")]
            assert values == ([text] * 4 + [1] if other_text == text else [None] * 4 + [0])


def test_names_values_and_rules_are_escaped(sandbox):
    strings = generate_special_strings(1)
    sessions = build_sessions(sandbox.export(property_id=strings[0]), strings)
    assert_strings_preserved(sandbox.publish(sessions, make_events(strings)), strings)
    assert sessions.plan(sandbox.warehouse).is_empty


def test_event_name_and_scrubbed_parameter_are_escaped(sandbox):
    strings = generate_special_strings(2, count=2)
    table = ga4.Event(sandbox.source, strings[0], name="special", scrub_query_parameters=strings[:1], preset="minimal")
    rows = sandbox.publish(table, make_events(strings))
    assert [(row["event_name"], row["page_location"]) for row in rows] == [(strings[0], "https://www.example.com/")]


@pytest.mark.parametrize("seed", [3, 4])
def test_googlesql_escapes_special_characters(seed):
    strings = generate_special_strings(seed)
    sql = build_sessions(ga4.BigQueryExport("p.d", property_id=strings[0]), strings).sql("bigquery")
    assert_strings_preserved(run_query(sql, {"p.d.events_20260301": to_arrow(make_events(strings))}), strings)


def test_descriptions_are_stored_unchanged(tmp_path):
    sandbox, strings = Sandbox(tmp_path), generate_special_strings(5)
    sandbox.publish(build_sessions(sandbox.source, strings), make_events(strings))
    with duckdb.connect(sandbox.warehouse.path) as connection:
        comments = dict(
            connection.sql("SELECT column_name, comment FROM duckdb_columns() WHERE table_name = 'sessions'").fetchall()
        )
    assert [comments[f"{kind}{index}"] for kind in ("param", "count") for index in range(len(strings))] == strings * 2


@pytest.mark.parametrize("seed", [6, 7, 8])
def test_paths_and_lookup_values_are_escaped(tmp_path, seed):
    export, database, lookup, value = (re.sub("[/\r]", "", text) for text in generate_special_strings(seed))
    database = database.replace("\\", "")
    write_shards(tmp_path / export, [purchase(user=value)])
    with (tmp_path / f"{lookup}.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([[lookup, "note"], [value, export]])
    events = ga4.Event(ga4.FileExport(tmp_path / export), preset="minimal")
    events.add_enrichment(tmp_path / f"{lookup}.csv", on={"user_pseudo_id": lookup}, columns="note")
    warehouse = ga4.DuckDB(tmp_path / f"{database}.duckdb")
    events.publish(warehouse)
    assert events.read(warehouse)["note"].to_pylist() == [export]
    assert sorted(path.name for path in tmp_path.iterdir()) == [export, f"{database}.duckdb", f"{lookup}.csv"]
    assert duckdb.sql(events.sql("duckdb")).select("note").fetchall() == [(export,)]


def test_database_path_with_backslash_raises_error(tmp_path):
    write_shards(tmp_path / "export", [event()])
    with pytest.raises(ga4.WarehouseError, match="has a backslash"):
        ga4.Event(ga4.FileExport(tmp_path / "export")).publish(ga4.DuckDB(tmp_path / "export\\ga4.duckdb"))
