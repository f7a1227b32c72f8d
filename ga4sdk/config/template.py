"""Renders a commented config file from the inspection of an export, for `ga4sdk init`."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from ga4sdk.builder.inspection import Inspection, KeyProfile, format_percentage
from ga4sdk.config.nodes import format_toml_key, format_toml_value
from ga4sdk.config.project import BUILT_IN_TABLES
from ga4sdk.errors import DefinitionError
from ga4sdk.export.dates import format_date_ranges
from ga4sdk.export.sources import FileExport
from ga4sdk.models.event import Event
from ga4sdk.models.event_catalogue import PARAMETERS
from ga4sdk.sql.identifiers import normalize_identifier
from ga4sdk.sql.types import Struct
from ga4sdk.traffic.touches import PAID_CLICK_SOURCES, TOUCH_FIELDS

_METHODS = {
    "event_params": "add_event_params",
    "user_properties": "add_user_properties",
    "item_params": "add_item_params",
}
_INTERNAL_PREFIXES = ("ga_", "firebase_", "batch_", "google_", "_")
_INTERNAL_KEYS = ["session_engaged", "engaged_session_event", "entrances", "ignore_referrer", "debug_mode"]
_INTERNAL_KEYS += [
    "engagement_time_msec",
    "content_group",
    "page_location",
    "page_title",
    "page_referrer",
    *TOUCH_FIELDS,
]
_INTERNAL_KEYS += [*PAID_CLICK_SOURCES, "campaign_id", "srsltid", "gclsrc", "gad_source", "gad_campaignid"]
_SESSION_EVENTS = ("session_start", "first_visit", "first_open", "user_engagement", "page_view")
"""These get no table of their own, because `sessions` and `page_views` summarize them."""

_TEMPLATE = """\
# Written by `ga4sdk init` from the events of {days}.
# Next: `ga4sdk plan`, then `ga4sdk publish`. Paths are relative to this file's directory.

[export]
{export}
# timezone = "Europe/Paris"    # The property's time zone. The default is UTC.
# first_day = {first_day}       # Earlier dates are not read.

[warehouse]
{warehouse}

# For every table that reads the export.
[defaults]
# exclude_debug = true
# exclude_hostnames = ["localhost", "*.test"]
# scrub_query_parameters = ["email", "token"]

# One row per session.
[tables.sessions]
preset = "standard"            # Or "minimal", or "extended".
lookback_days = 30             # How far a direct session looks back for its last non-direct touch.
# add_totals = [{{ count = {most_frequent} }}]

# All events. Parameters that have no column stay in its list `event_params`.
# The types are those seen so far: make one "float" if it may ever have a fraction.
[tables.events]
{events}
# Each of these sections publishes a table. Delete those that you do not need.
{others}
"""
_FACTORY = """
# A table for each event, with Google's own parameters as typed columns.
[factory]
create = [
{events}]
"""


def render_initial_config(inspection: Inspection, export: Mapping[str, str], warehouse: Mapping[str, str]) -> str:
    """Return the TOML text. `export` and `warehouse` have the keys of those sections."""
    keys = [key for key in inspection.keys if not _is_internal_key(key)]
    purchase_events = {"purchase", "in_app_purchase"} & inspection.events.keys()
    skipped = {"sessions", "events", *(() if purchase_events else ("transactions", "items", "attribution"))}
    return _TEMPLATE.format(
        days=format_date_ranges(inspection.days_read),
        export=_render_keys(export),
        first_day=min(day for days in inspection.days.values() for day in days),
        warehouse=_render_keys(warehouse),
        most_frequent=format_toml_value(next(iter(_list_table_events(inspection)), "scroll")),
        events=_render_additions(inspection, [key for key in keys if not _is_catalogued(key)], None),
        others="\n".join(f"[tables.{name}]" for name in BUILT_IN_TABLES if name not in skipped),
    ) + _render_factory(inspection, keys)


def _render_keys(section: Mapping[str, str]) -> str:
    return "\n".join(f"{key} = {format_toml_value(value)}" for key, value in section.items())


def _is_internal_key(key: KeyProfile) -> bool:
    return key.name.startswith(_INTERNAL_PREFIXES) or (key.entries == "event_params" and key.name in _INTERNAL_KEYS)


def _is_catalogued(key: KeyProfile) -> bool:
    return key.entries == "event_params" and key.name in PARAMETERS


def _list_table_events(inspection: Inspection) -> list[str]:
    """Return the events that get a table. Of two whose table names would collide, the more frequent one does."""
    names = _assign_unique_names((name for name in inspection.events if name not in _SESSION_EVENTS), BUILT_IN_TABLES)
    return [name for name, table in names if table == _try_normalize_name(name)]


def _render_factory(inspection: Inspection, keys: list[KeyProfile]) -> str:
    names = _list_table_events(inspection)
    event_lines = "".join(
        _render_list_line(format_toml_value(name), f"{inspection.events[name]:,} seen") for name in names
    )
    # Parameters that most events have are in `events`. An event's own table gets only its specific ones.
    event_specific_keys = [
        k for k in keys if k.entries != "user_properties" and not k.events.keys() & {*_SESSION_EVENTS}
    ]
    sections = {
        name: _render_additions(inspection, [key for key in event_specific_keys if name in key.events], name)
        for name in names
    }
    added = "".join(f"\n[factory.events.{format_toml_key(name)}]\n{text}" for name, text in sections.items() if text)
    return _FACTORY.format(events=event_lines) + added if names else ""


def _render_additions(inspection: Inspection, keys: list[KeyProfile], event_name: str | None) -> str:
    if not keys:
        return ""
    columns = Event(FileExport("."), event_name).tables()[0].schema.columns
    item = getattr(columns.get("items"), "item", Struct({}))
    reserved_names = {False: [*columns, "items"], True: list(item.fields)}
    lines: dict[str, str] = dict.fromkeys(_METHODS.values(), "")
    for on_items in (False, True):
        group = [key for key in keys if (key.entries == "item_params") == on_items]
        group = [key for key in group if not (_is_catalogued(key) and key.name in columns)]
        for key, (_, column) in zip(
            group, _assign_unique_names((k.name for k in group), reserved_names[on_items]), strict=True
        ):
            lines[_METHODS[key.entries]] += _render_param(inspection, key, column, event_name)
    return "".join(f"{method} = [\n{text}]\n" for method, text in lines.items() if text)


def _render_param(inspection: Inspection, key: KeyProfile, column: str, event_name: str | None) -> str:
    entry = {"name": key.name}
    # An amount that has only had integer values may have a fraction later.
    is_amount = key.type == "integer" and _is_catalogued(key) and PARAMETERS[key.name].type is float
    entry |= {} if key.type == "text" else {"type": "float" if is_amount else key.type}
    entry |= {} if column == _try_normalize_name(key.name) else {"rename": column}
    fill_rate = f"{format_percentage(key.events[event_name] if event_name else key.fill_rate)} filled"
    event_names = "" if event_name else f", on {format_toml_value(inspection.describe_key_events(key))[1:-1]}"
    return _render_list_line(format_toml_value(entry if len(entry) > 1 else key.name), fill_rate + event_names)


def _render_list_line(element: str, comment: str) -> str:
    return f"    {element + ',':<26} # {comment}\n"


def _assign_unique_names(names: Iterable[str], reserved_names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each of `names` with a valid identifier that is unique and not in `reserved_names`."""
    used = set(reserved_names)
    for name in names:
        base = _try_normalize_name(name) or "unnamed"
        unique_name = next(
            candidate for n in range(1, len(used) + 2) if (candidate := base if n == 1 else f"{base}_{n}") not in used
        )
        used.add(unique_name)
        yield name, unique_name


def _try_normalize_name(name: str) -> str | None:
    with contextlib.suppress(DefinitionError):
        return normalize_identifier(name)
    return None
