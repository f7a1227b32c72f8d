"""The benchmarked projects, as config files, so that Python and the command line run the same project."""

_SESSIONS = "[tables.sessions]\n"
_EVENTS = "[tables.events]\n"
_PURCHASES = '[factory]\ncreate = ["purchase"]\n'
_CUSTOM = f"add_event_params = {[f'custom_{index}' for index in range(1, 61)]}\n"

JOBS = {
    "A": _SESSIONS,
    "B": _SESSIONS + '[factory]\ncreate = ["page_view"]\ncreate_ecommerce_events = true\n',
    "C": _SESSIONS + _EVENTS + "[tables.transactions]\n",
}

MARTS = {
    name: _SESSIONS + f"[tables.{name}]\n" for name in ("page_views", "users", "items", "daily_channels", "attribution")
}

FEATURES = {
    "minimal preset": _SESSIONS + 'preset = "minimal"\n',
    "extended preset": _SESSIONS + 'preset = "extended"\n',
    "stitching": _SESSIONS + "stitch = true\n",
    "six totals": _SESSIONS
    + """add_totals = [{ count = "add_to_cart" }, { has_event = "login" }, { distinct = "page_location" },
    { distinct = "items.item_id" }, { sum = "value" }, { sum = "items.quantity" }]\n""",
    "filters and scrubbing": _SESSIONS
    + 'exclude_debug = true\nexclude_hostnames = ["localhost"]\nscrub_query_parameters = ["token", "gclid"]\n',
    "custom timestamp": _SESSIONS + 'timestamp_param = "sent_at"\n',
    "row enrichment": _SESSIONS + 'add_enrichment = { source = "lookup.csv", on = "country", columns = ["label"] }\n',
    "item enrichment": _SESSIONS
    + _PURCHASES
    + 'add_enrichment = { source = "lookup.csv", on = { item_id = "country" }, columns = ["label"], level = "item" }\n',
    "item lists, by session": _SESSIONS + _PURCHASES + 'item_list_attribution = "session"\n',
    "item lists, 7 days": _SESSIONS + _PURCHASES + "item_list_attribution = 7\n",
    "transactions": _SESSIONS + "[tables.transactions]\n",
    "events": _SESSIONS + _EVENTS,
    "events, days and session_events": _SESSIONS + _EVENTS + "[tables.days]\n[tables.session_events]\n",
}

ALL_EVENT_TABLES = "[factory]\ncreate_all = true\n"
CUSTOM_SESSIONS = _SESSIONS + _CUSTOM
CUSTOM_EVENTS = _EVENTS + _CUSTOM
REPORT_TABLES = JOBS["C"] + "[tables.days]\n[tables.attribution]\n[tables.daily_channels]\n"

LOOKUP = "country,label\nUnited States,Americas\nGermany,Europe\n" + "".join(f"k{n},v{n}\n" for n in range(10_000))
