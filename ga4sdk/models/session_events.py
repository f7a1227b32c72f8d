"""`SessionEvents`: a view that joins each event to its session's columns."""

from collections.abc import Sequence

import sqlalchemy as sa

from ga4sdk.builder import converters
from ga4sdk.builder.context import Context
from ga4sdk.builder.settings import setting
from ga4sdk.errors import DefinitionError
from ga4sdk.export.columns import EVENT_ORDER_COLUMNS
from ga4sdk.models.days import Finality, require_all_events_model
from ga4sdk.models.event import Event
from ga4sdk.models.session import Session
from ga4sdk.sql.functions import coalesce, when
from ga4sdk.sql.relations import Query, Rows, select
from ga4sdk.sql.types import Expression

_DEFAULT_SESSION_COLUMNS = ("user_id", "landing_page", "source", "medium", "campaign", "channel")
_DESCRIPTIONS = {
    "merged_user_id": "The session's user_id, else the event's user_id, else the user_pseudo_id.",
    "event_number": "The event's sequence number within its session, starting at 1.",
    "data_is_final": "Whether Google is no longer expected to rewrite the shard of the event's date.",
}


class SessionEvents(Finality):
    """The view `session_events`. Because it is a view, a change to a session rewrites no partition of events.

    Args:
        events: The model of all events.
        sessions: The Session to join.
        **settings: Values of the model's settings.

    Attributes:
        session_columns: Additional columns of `sessions` to include, each named `session_<name>`.

    Raises:
        DefinitionError: `events` is not an `Event`, or it has an `event_name`.
    """

    name = "session_events"
    description = "One row per event, joined to its session's columns."

    session_columns: Sequence[str] = setting((), converters.to_name_tuple)

    def __init__(self, events: Event, sessions: Session, **settings: object) -> None:
        super().__init__(**settings)
        self._events, self._sessions = require_all_events_model(events), sessions

    def query(self, context: Context) -> Query:
        events, sessions = context.read(self._events), context.read(self._sessions)
        names = [*(name for name in _DEFAULT_SESSION_COLUMNS if name in sessions.c), *self.session_columns]
        aliases = {f"session_{name.removeprefix('session_')}": name for name in names}
        added_columns: dict[str, Expression] = {alias: sessions.c[name] for alias, name in aliases.items()}
        added_columns |= self._build_derived_columns(events, sessions)
        if duplicate_names := [name for name in added_columns if name in events.c]:
            raise DefinitionError(
                f"Model {self.name!r} would have two columns named {duplicate_names[0]!r}."
                f" Rename or drop that column in {self._events.name!r}."
            )
        context.describe({alias: f"The session's {name}." for alias, name in aliases.items()} | _DESCRIPTIONS)
        joined = events.outerjoin(sessions, events.c.session_id == sessions.c.session_id)
        return select(dict(events.c.items()) | added_columns).select_from(joined)

    def _build_derived_columns(self, events: Rows, sessions: Rows) -> dict[str, Expression]:
        event, session = events.c, sessions.c
        # Each event with no session gets its own window partition. Otherwise one worker would process all of them.
        event_number = sa.func.row_number().over(
            partition_by=[event.session_id, when(event.session_id.is_(None), event.event_id)],
            order_by=[event[name] for name in (*EVENT_ORDER_COLUMNS, "event_id", "date") if name in event],
        )
        session_user_ids = [session[name] for name in ("user_id", "stitched_user_id") if name in session]
        return {
            "merged_user_id": coalesce(*session_user_ids, event.user_id, event.user_pseudo_id),
            "event_number": when(event.session_id.is_not(None), event_number),
            "data_is_final": self._build_is_final(events, self._events),
        }
