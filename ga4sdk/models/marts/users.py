"""`Users`: one row per `user_pseudo_id` or per person, aggregated over all dates.

Each session becomes a row of partial totals. `fold` merges those rows, and checkpoints the totals of older dates.
"""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from ga4sdk.assertions.standard import Assertion, required, unique
from ga4sdk.builder.context import Context
from ga4sdk.builder.fields import Param
from ga4sdk.builder.fold import fold
from ga4sdk.builder.table_settings import choice_setting, params_setting
from ga4sdk.errors import DefinitionError
from ga4sdk.functions import (
    Columns,
    Expression,
    Query,
    Rows,
    as_decimal,
    coalesce,
    field,
    first,
    is_true,
    last,
    select,
    struct,
    sum_integers,
    when,
)
from ga4sdk.models.session_model import SessionModel
from ga4sdk.state.table_spec import ByKey, Table
from ga4sdk.traffic.channels import DIRECT

_VERSION = 1
_KEY_COLUMNS = ("property_id", "user_key")
_TOUCH_COLUMNS = ("source", "medium", "campaign", "channel")
_COUNT_COLUMNS = ("sessions", "engaged_sessions", "page_views", "purchases")
_AMOUNT_COLUMNS = ("revenue", "revenue_usd")
_MIN_MAX_SUFFIXES = ("date", "seen", "currency")

# Stored table, column and struct field names.
_SESSION_CHECKPOINT_TABLE = "settled_sessions"
_PROPERTY_CHECKPOINT_TABLE = "settled_properties"
_LAST_NON_DIRECT_COLUMN = "last_touched"
_MIXED_CURRENCY_COUNT_COLUMN = "mixed_sessions"
_TIMESTAMP_SUFFIX = "__at"
_IS_NON_DIRECT_FIELD = "is_touched"
_USER_PSEUDO_ID_FIELD = "browser"

_DESCRIPTIONS = {
    "property_id": "The GA4 property id.",
    "user_key": "The user_pseudo_id or, with by='person', the user_id if there is one.",
    "user_pseudo_id": "The user_pseudo_id of the user's latest session.",
    "user_id": "The user's latest non-NULL user_id.",
    "first_date": "The date of the first session.",
    "last_date": "The date of the latest session.",
    "first_seen": "The start of the first session, in UTC.",
    "last_seen": "The timestamp of the user's last event, in UTC.",
    "first_session_id": "The id of the first session.",
    "last_session_id": "The id of the latest session.",
    **{f"first_{name}": f"The {name} of the first session." for name in _TOUCH_COLUMNS},
    **{f"last_{name}": f"The {name} of the latest non-direct session, if there is one." for name in _TOUCH_COLUMNS},
    "sessions": "The number of sessions.",
    "engaged_sessions": "The number of engaged sessions.",
    "page_views": "The number of page and screen views.",
    "purchases": "The number of transactions.",
    "revenue": "The transactions' revenue, in their currency. NULL if their currencies differ.",
    "revenue_usd": "The transactions' revenue, in US dollars.",
    "currency": "The currency of revenue. NULL if the transactions' currencies differ.",
}


class Users(SessionModel):
    """The table `users`. A run recomputes only the users whose sessions changed, starting from stored totals.

    Attributes:
        by: `browser` groups sessions by `user_pseudo_id`. `person` groups them by `user_id` where there is one, or by
            `stitched_user_id` if the Session sets `stitch`.
        user_properties: Names or `Param`s of user properties. Each becomes a column with the user's latest value.
    """

    name = "users"
    description = "One row per user, with first and last touch and lifetime totals."
    incremental = ByKey(_KEY_COLUMNS)
    version = _VERSION

    by: str = choice_setting("browser", "person")
    user_properties: Sequence[Param] = params_setting()

    def default_assertions(self) -> list[Assertion]:
        return [unique(*_KEY_COLUMNS), required("user_key", "first_date")]

    def query(self, context: Context) -> Query:
        def select_session_totals(context: Context) -> Query:
            sessions = self.read_sessions(context, *_TOUCH_COLUMNS, "revenue", key=self._build_user_key)
            _validate_no_window_function(sessions, context.model_name)
            user_key = self._build_user_key(sessions.c)
            context.depends_on("by", *user_key)
            return select(dict(zip(_KEY_COLUMNS, user_key, strict=True)) | _build_session_totals(sessions.c))

        context.describe(_DESCRIPTIONS)
        totals = fold(
            context, _SESSION_CHECKPOINT_TABLE, start=select_session_totals, merge=_merge_totals, version=_VERSION
        )
        columns = _finalize_totals(totals.c)
        users = select({name: columns[name] for name in _DESCRIPTIONS})
        return self._join_user_properties(users.subquery(), context) if self.user_properties else users

    def _build_user_key(self, sessions: Columns) -> tuple[Expression, Expression]:
        """Return the values of `property_id` and `user_key` for a session."""
        id_names = ("user_pseudo_id",) if self.by == "browser" else ("stitched_user_id", "user_id", "user_pseudo_id")
        return sessions.property_id, coalesce(*(sessions[name] for name in id_names if name in sessions))

    def _join_user_properties(self, users: Rows, context: Context) -> Query:
        """Add the latest value of each of `user_properties` to `users`."""
        property_days, names = self._build_property_days_table(context)
        timestamp_names = [name + _TIMESTAMP_SUFFIX for name in names]

        def add_user_key(context: Context) -> Query:
            values, sessions = context.read(property_days), self.read_sessions(context)
            _, user_key = self._build_user_key(sessions.c)
            context.depends_on("by", user_key)
            joined = values.join(sessions, values.c.session_id == sessions.c.session_id)
            return sa.select(values, user_key.label("user_key")).select_from(joined)

        keyed_values = self.stage(
            context, "properties", add_user_key, ByKey("session_id", near="ga_session_id", reach=1)
        )

        def select_values(context: Context) -> Query:
            row = context.read(keyed_values).c
            return select({name: row[name] for name in (*_KEY_COLUMNS, *names, *timestamp_names)})

        def merge_values(values: Rows) -> Query:
            row = values.c
            latest_values = {name: last(row[name], [row[name + _TIMESTAMP_SUFFIX], row[name]]) for name in names}
            return _group_by_user(row, latest_values | {name: sa.func.max(row[name]) for name in timestamp_names})

        latest = fold(context, _PROPERTY_CHECKPOINT_TABLE, start=select_values, merge=merge_values, version=_VERSION)
        is_same_user = sa.and_(*(users.c[name].is_not_distinct_from(latest.c[name]) for name in _KEY_COLUMNS))
        # BigQuery requires an equality condition in an outer join.
        join_condition = (users.c.user_key == latest.c.user_key) & is_same_user
        return sa.select(users, *(latest.c[name] for name in names)).outerjoin(latest, join_condition)

    def _build_property_days_table(self, context: Context) -> tuple[Table, list[str]]:
        """Return a private table of each property's last value and timestamp by session and date, and their names."""
        events = self.events(context, "property_days")
        columns = {"ga_session_id": events.event.ga_session_id, **events.position}
        values = events.fields("user_properties", self.user_properties, beside=[*_DESCRIPTIONS, *columns, "session_id"])

        def aggregate_by_session_day(rows: Rows) -> Query:
            row = rows.c
            group_key = {name: row[name] for name in ("date", "property_id", "session_id", "ga_session_id")}
            event_order = [row[name] for name in events.position]
            latest_values = {name: last(row[name], [*event_order, row[name]]) for name in values}
            timestamps = {
                name + _TIMESTAMP_SUFFIX: sa.func.max(when(row[name].is_not(None), row.event_timestamp))
                for name in values
            }
            query = select(group_key | latest_values | timestamps)
            return query.where(row.session_id.is_not(None)).group_by(*group_key.values())

        has_value = sa.or_(*(value.is_not(None) for value in values.values()))
        return events.store(columns | values, where=has_value, summary=aggregate_by_session_day), list(values)


def _validate_no_window_function(sessions: Rows, model_name: str) -> None:
    if any(isinstance(element, sa.Over) for element in visitors.iterate(sessions)):
        raise DefinitionError(
            f"Model {model_name!r}: read_sessions uses a window function, but stored totals cover only some of a"
            " user's sessions. Use a row-level filter, or write a model with incremental = ga4.ByKey(...) that reads"
            " sessions."
        )


def _build_session_totals(session: Columns) -> dict[str, Any]:
    """Return the partial totals of one session.

    A touch is stored as one struct, so that a NULL campaign is not filled from another session.
    """
    sort_key = {"start": session.session_start, "id": session.session_id}
    touch = {name: session[name] for name in _TOUCH_COLUMNS}
    is_non_direct = ~is_true(session.source == DIRECT)
    return {
        "first": struct(**sort_key, **touch),
        "last": struct(**sort_key, **{_USER_PSEUDO_ID_FIELD: session.user_pseudo_id}),
        _LAST_NON_DIRECT_COLUMN: struct(**{_IS_NON_DIRECT_FIELD: is_non_direct}, **sort_key, **touch),
        "last_signed_in": when(session.user_id.is_not(None), struct(**sort_key, user_id=session.user_id)),
        "first_date": session.date,
        "first_seen": session.session_start,
        "first_currency": session.currency,
        "last_date": session.date,
        "last_seen": session.session_end,
        "last_currency": session.currency,
        "sessions": 1,
        "engaged_sessions": when(session.is_engaged, 1, 0),
        "page_views": session.page_views,
        "purchases": session.purchases,
        _MIXED_CURRENCY_COUNT_COLUMN: when(session.revenue.is_(None), 1, 0),
        **{name: as_decimal(session[name]) for name in _AMOUNT_COLUMNS},
    }


def _merge_totals(totals: Rows) -> Query:
    """Merge any number of rows of partial totals into one row per user."""
    row = totals.c

    def select_struct(aggregate: Callable[..., Expression], name: str, *priority_fields: str) -> Expression:
        return aggregate(row[name], [field(row[name], key) for key in (*priority_fields, "start", "id")])

    aggregates = {
        "first": select_struct(first, "first"),
        "last": select_struct(last, "last"),
        "last_signed_in": select_struct(last, "last_signed_in"),
        _LAST_NON_DIRECT_COLUMN: select_struct(last, _LAST_NON_DIRECT_COLUMN, _IS_NON_DIRECT_FIELD),
        **{f"first_{suffix}": sa.func.min(row[f"first_{suffix}"]) for suffix in _MIN_MAX_SUFFIXES},
        **{f"last_{suffix}": sa.func.max(row[f"last_{suffix}"]) for suffix in _MIN_MAX_SUFFIXES},
        **{name: sum_integers(row[name]) for name in (*_COUNT_COLUMNS, _MIXED_CURRENCY_COUNT_COLUMN)},
        **{name: sa.func.sum(row[name]) for name in _AMOUNT_COLUMNS},
    }
    return _group_by_user(row, aggregates)


def _group_by_user(rows: Columns, aggregates: dict[str, Any]) -> Query:
    group_key = {name: rows[name] for name in _KEY_COLUMNS}
    return select(group_key | aggregates).group_by(*group_key.values())


def _finalize_totals(totals: Columns) -> dict[str, Expression]:
    """Return the merged `totals` with the published columns that are derived from them."""
    has_no_mixed_session = totals[_MIXED_CURRENCY_COUNT_COLUMN] == 0
    has_one_currency = has_no_mixed_session & ~is_true(totals.first_currency != totals.last_currency)
    return {
        **dict(totals.items()),
        "user_pseudo_id": field(totals["last"], _USER_PSEUDO_ID_FIELD),
        "user_id": field(totals.last_signed_in, "user_id"),
        "first_session_id": field(totals["first"], "id"),
        "last_session_id": field(totals["last"], "id"),
        **{f"first_{name}": field(totals["first"], name) for name in _TOUCH_COLUMNS},
        **{f"last_{name}": field(totals[_LAST_NON_DIRECT_COLUMN], name) for name in _TOUCH_COLUMNS},
        "revenue": when(has_one_currency, totals.revenue),
        "currency": when(has_one_currency, totals.first_currency),
    }
