"""The private tables of the touches among which `Attribution` distributes credit. A session can have several."""

import sqlalchemy as sa

from ga4sdk.builder.context import Context
from ga4sdk.functions import Columns, Expression, Query, Rows, select, when
from ga4sdk.models.session_model import SessionModel
from ga4sdk.sql.hashing import hash_id
from ga4sdk.state.table_spec import ByKey, Table
from ga4sdk.traffic.channels import DIRECT, NO_MEDIUM

SOURCE_COLUMNS = ("source", "medium", "campaign")
DIRECT_TOUCH = {"source": DIRECT, "medium": NO_MEDIUM}

# Table and column names that are stored or hashed into fingerprints.
CLIENT_KEY_COLUMN = "browser"
SESSION_ORDER_COLUMN = "place"
SUPERSEDED_AT_COLUMN = "until"
_CLICK_HASH_COLUMN = "click"
_OCCURRENCE_COLUMN = "sighting"
_EVENT_TOUCHES_TABLE = "tagged"


def build_client_key(rows: Columns) -> Expression:
    """Return a hash of the property and `user_pseudo_id`, or NULL if there is no `user_pseudo_id`.

    It has 8 bytes, because each run reads the touches of a whole lookback window.
    """
    return when(rows.user_pseudo_id.is_not(None), hash_id(rows.property_id, rows.user_pseudo_id))


def build_touches_table(model: SessionModel, context: Context) -> Table:
    """Define the table of each session's touches.

    They are the touches of its events or, if those have none, the session's own: a referral or a direct visit. If the
    first touch is later than the session's start, a provisional direct touch covers a conversion in between.
    """
    event_touches = _build_event_touches_table(model, context)

    def select_touches(context: Context) -> Query:
        sessions = model.read_sessions(context, *SOURCE_COLUMNS)
        touches = _deduplicate_touches(context.read(event_touches))
        session, touch = sessions.c, touches.c
        joined = sessions.outerjoin(touches, session.session_id == touch.session_id)
        key_columns = {"session_id": session.session_id, CLIENT_KEY_COLUMN: build_client_key(session)}
        start_columns = {"date": session.date, "touch_time": session.session_start, SESSION_ORDER_COLUMN: 0}
        session_touch = start_columns | {name: session[name] for name in SOURCE_COLUMNS}
        actual_touch = {
            **{name: when(touch.session_id.is_(None), value, touch[name]) for name, value in session_touch.items()},
            SUPERSEDED_AT_COLUMN: sa.cast(None, touch.touch_time.type),
        }
        provisional_touch = {
            **start_columns,
            **DIRECT_TOUCH,
            "campaign": sa.cast(None, sa.String),
            SUPERSEDED_AT_COLUMN: touch.touch_time,
        }
        return sa.union_all(
            select(key_columns | actual_touch).select_from(joined),
            select(key_columns | provisional_touch)
            .select_from(joined)
            .where(touch[SESSION_ORDER_COLUMN] == 1, touch.touch_time > session.session_start),
        )

    return model.stage(context, "touches", select_touches, ByKey("session_id", near="ga_session_id", reach=1))


def _build_event_touches_table(model: SessionModel, context: Context) -> Table:
    """Define the table of each distinct touch's first timestamp, by session and date."""
    events = model.events(context, _EVENT_TOUCHES_TABLE)
    touch = events.touch
    columns = {
        **{name: touch[name] for name in SOURCE_COLUMNS},
        "ga_session_id": events.event.ga_session_id,
        _CLICK_HASH_COLUMN: when(touch["click_id"].is_not(None), hash_id(touch["click_id"])),
        "touch_time": events.event.timestamp,
    }

    def select_first_timestamps(rows: Rows) -> Query:
        group_key = [column for column in rows.c if column.name != "touch_time"]
        query = sa.select(*group_key, sa.func.min(rows.c.touch_time).label("touch_time"))
        return query.where(rows.c.session_id.is_not(None)).group_by(*group_key)

    return events.store(columns, where=touch["rule"].is_not(None), summary=select_first_timestamps)


def _deduplicate_touches(event_touches: Rows) -> Rows:
    """Keep a session's first occurrence of each click id and, without a click id, of each source, medium and campaign.

    Later events of a landing page repeat its campaign parameters, and are not new touches.
    """
    touch = event_touches.c
    click_hash, source_columns = touch[_CLICK_HASH_COLUMN], [touch[name] for name in SOURCE_COLUMNS]
    is_click_id_only = click_hash.is_not(None) & touch.campaign.is_(None)
    order_by = [touch.touch_time, is_click_id_only, click_hash.is_(None), *source_columns, click_hash, touch.date]

    def number_within_session(*partition_by: Expression) -> Expression:
        return sa.func.row_number().over(partition_by=[touch.session_id, *partition_by], order_by=order_by)

    occurrence = when(click_hash.is_(None), number_within_session(*source_columns), number_within_session(click_hash))
    numbered = sa.select(
        event_touches, occurrence.label(_OCCURRENCE_COLUMN), number_within_session().label(SESSION_ORDER_COLUMN)
    ).subquery()
    return sa.select(numbered).where(numbered.c[_OCCURRENCE_COLUMN] == 1).subquery()
