import pytest

import ga4sdk as ga4

IN_SESSIONS = [
    ("lookback_day = 3", "tables.sessions.lookback_day = 3", "Did you mean 'lookback_days'?"),
    ('lookback_days = "30"', 'tables.sessions.lookback_days = "30"', "must be an integer"),
    ("lookback_days = -1", "tables.sessions.lookback_days = -1", "from 0"),
    ('preset = "standart"', 'tables.sessions.preset = "standart"', "Did you mean 'standard'?"),
    ('exclude_debug = "no"', 'tables.sessions.exclude_debug = "no"', "true or false"),
    ('event_params = ["a"]', "tables.sessions.event_params", "Did you mean 'add_event_params'?"),
    ('add_event_params = ["a", { name = "b", typ = "int" }]', "add_event_params[2].typ", "Did you mean 'type'?"),
    ('add_event_params = [{ name = "b", type = "intt" }]', "add_event_params[1]", "Did you mean 'int'?"),
    ('add_event_params = [{ type = "int" }]', "add_event_params[1]", "The key 'name' is required"),
    ("add_event_params = [3]", "add_event_params[1] = 3", "a string in quotes"),
    ('add_columns = "geo.citty"', 'add_columns = "geo.citty"', "Did you mean 'geo.city'?"),
    ('add_totals = [{ cuont = "a" }]', "add_totals[1].cuont", "Did you mean 'count'?"),
    ('add_totals = [{ name = "a" }]', "add_totals[1]", "has_event"),
    ("add_filter = \"event_name != 'a'\"", "add_filter", "{ key = value }"),
    ('add_filter = { column = "event_name" }', "add_filter", "Add a comparison"),
    ('add_filter = { column = "event_nam", equals = "a" }', "add_filter", "Did you mean 'event_name'?"),
    ('add_filter = { column = "event_name", equal = "a" }', "add_filter.equal", "Did you mean 'equals'?"),
    ('add_filter = { column = "stream_id", equals = 12 }', "add_filter.equals = 12", "Quote strings"),
    ('add_filter = { column = "date", at_least = "2026-03-03" }', "add_filter.at_least", "with no quotes"),
    ('add_filter = { column = "event_name", equals = [] }', "add_filter.equals", "empty"),
    ('add_assertions = { name = "a", required = "sorce" }', "add_assertions.required", "Did you mean 'source'?"),
    ('is_engaged = { column = "pageviews", above = 1 }', "is_engaged", "Did you mean 'page_views'?"),
    ('before = "DROP TABLE x"', "tables.sessions.before", "duckdb ="),
    ('class = "nowhere:Thing"', "tables.sessions.class", "nowhere.py"),
    ('class = "Sesion"', "tables.sessions.class", "Did you mean 'Session'?"),
    ('class = "json:JSONDecoder"', "tables.sessions.class", "not a subclass of ga4.Model"),
    ("source = 5", "tables.sessions.source = 5", "property_id"),
]
ELSEWHERE = [
    ("[table.sessions]", "table = ", "Did you mean 'tables'?"),
    ("[tables.session]", "tables.session", "Did you mean 'sessions'?"),
    ("[tables.users]", "tables.users", "[tables.sessions]"),
    ('[tables.users]\nsessions = "users"', "tables.users", "reads itself"),
    ('timezone = "Paris"\n[tables.sessions]', "export", "'Europe/Paris'"),
    ('dataset = "p.analytics_1"\n[tables.sessions]', "export", "either path"),
    ('[warehouse]\nthreads = "two"\n[tables.sessions]', 'warehouse.threads = "two"', "must be an integer"),
    ('[warehouse]\npth = "a.duckdb"\n[tables.sessions]', "warehouse.pth", "Did you mean 'path'?"),
    ("[defaults]\nlookback_days = 3\n[tables.sessions]", "defaults.lookback_days", "Unknown key"),
    ("[factory]\nprefix = 'a'", "factory", "creates no table"),
    ("", "ga4sdk.toml", "no tables"),
    ("[tables.sessions\n", "line 3", "not valid TOML"),
    ("[tables.sessions]\npreset =\u00a0'minimal'", "line 4", "<NO-BREAK SPACE>"),
    ("[tables.sessions]\npreset = minimal", "preset = minimal", "in quotes"),
    ('[warehouse]\npath = "C:\\Users\\me.duckdb"', "line 4", "'single quotes'"),
]


@pytest.mark.parametrize(
    ("text", "where", "advice"), [(f"[tables.sessions]\n{line}", *rest) for line, *rest in IN_SESSIONS] + ELSEWHERE
)
def test_error_includes_key_path_and_fix(config, text, where, advice):
    with pytest.raises(ga4.DefinitionError) as raised:
        config.load_config(text).tables()
    assert where in str(raised.value)
    assert advice in str(raised.value)
