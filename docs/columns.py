"""Zensical macros that generate the tables of columns.md from the models."""

import html
import textwrap

import ga4sdk as ga4
from ga4sdk.sql.types import Array, Struct, render_bigquery_type

SOURCE = ga4.FileExport("exports")


def define_env(env):
    env.macro(render_main_tables)
    env.macro(render_event_tables)


def render_main_tables():
    sessions, events = ga4.Session(SOURCE), ga4.Event(SOURCE)
    marts = [mart(sessions) for mart in (ga4.PageViews, ga4.Users, ga4.Items, ga4.DailyChannels, ga4.Attribution)]
    project = ga4.Project([sessions, events, ga4.Transaction(SOURCE), *marts])
    sessions_table, events_table, *other_tables = project.tables()
    (extended_table,) = ga4.Session(SOURCE, preset="extended").tables()
    days_view, session_events_view = ga4.Project([ga4.Days(events), ga4.SessionEvents(events, sessions)]).tables()
    return "\n\n".join(
        [
            render_section(sessions_table),
            f'`preset="extended"` adds:\n\n{render_columns(extended_table, sessions_table.schema.columns)}',
            *map(render_section, [events_table, *other_tables, days_view]),
            render_section(session_events_view, events_table.schema.columns, "It has the columns of `events`, and:"),
        ]
    )


def render_event_tables():
    (base_table,) = ga4.Event(SOURCE, "any", preset="minimal").tables()
    tables = sorted(ga4.Project(ga4.EventFactory(SOURCE).create_all()).tables(), key=lambda table: table.name)
    sections = [render_collapsed_section(table, base_table.schema.columns) for table in tables]
    return "\n\n".join([render_columns(base_table), *sections])


def render_section(table, omitted_columns=(), note=""):
    description = escape_markdown(table.schema.description)
    return f"## `{table.name}`\n\n{description} {note}\n\n{render_columns(table, omitted_columns)}"


def render_collapsed_section(table, omitted_columns):
    body = f"{escape_markdown(table.schema.description)}\n\n{render_columns(table, omitted_columns)}"
    return f'??? abstract "`{table.name}`"\n\n{textwrap.indent(body, "    ")}'


def render_columns(table, omitted_columns=()):
    rows = [
        render_row(name, type_, table.schema.column_descriptions.get(name, ""))
        for name, type_ in table.schema.columns.items()
        if name not in omitted_columns
    ]
    return "\n".join(["| Column | Type | Description |", "|---|---|---|", *rows]) if rows else ""


def render_row(name, type_, description):
    if isinstance(type_, Array) and isinstance(type_.item, Struct):
        fields = ", ".join(f"`{field}`" for field in type_.item.fields)
        return f"| `{name}` | ARRAY | {escape_markdown(description)} Fields: {fields}. |"
    return f"| `{name}` | {escape_markdown(render_bigquery_type(type_))} | {escape_markdown(description)} |"


def escape_markdown(text):
    return html.escape(text, quote=False).replace("|", "&#124;")
