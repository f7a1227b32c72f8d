"""`DailyChannels`: sessions, key events and revenue, aggregated by date and traffic source."""

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion, required, unique
from ga4sdk.builder.context import Context
from ga4sdk.builder.table_settings import choice_setting
from ga4sdk.functions import Query, count_where, one_currency, select, sum_amounts, sum_in_one_currency
from ga4sdk.models.session_model import SessionModel

_DIMENSIONS = ("channel", "source", "medium", "campaign")
_DESCRIPTIONS = {
    "date": "The date on which the sessions started.",
    **{name: f"The sessions' {name}." for name in _DIMENSIONS},
    "sessions": "The number of sessions.",
    "engaged_sessions": "The number of engaged sessions.",
    "key_events": "The number of key events in the sessions.",
    "purchases": "The number of transactions in the sessions.",
    "revenue": "The sessions' revenue, in its currency. NULL if the currencies differ.",
    "revenue_usd": "The sessions' revenue, in US dollars.",
    "currency": "The currency of revenue. NULL if the currencies differ.",
}


class DailyChannels(SessionModel):
    """The table `daily_channels`: one row per date and traffic source. Its totals equal those of `sessions`.

    Attributes:
        touch: `session` groups by each session's own touch, and `last_non_direct` by its last non-direct touch.
    """

    name = "daily_channels"
    description = "Sessions, key events and revenue by date, channel, source, medium and campaign."
    version = 1

    touch: str = choice_setting("session", "last_non_direct")

    def default_assertions(self) -> list[Assertion]:
        return [unique("date", "property_id", *_DIMENSIONS, name="unique_group"), required("date", "sessions")]

    def query(self, context: Context) -> Query:
        prefix = "" if self.touch == "session" else "last_non_direct_"
        session = self.read_sessions(context, *(prefix + name for name in _DIMENSIONS), "revenue").c
        context.depends_on("touch", self.touch)
        context.describe(_DESCRIPTIONS)
        group_key = {
            "date": session.date,
            "property_id": session.property_id,
            **{name: session[prefix + name] for name in _DIMENSIONS},
        }
        totals = {
            "sessions": sa.func.count(),
            "engaged_sessions": count_where(session.is_engaged),
            "key_events": sa.func.sum(session.key_events) if "key_events" in session else 0,
            "purchases": sa.func.sum(session.purchases),
            "revenue": sum_in_one_currency(session.revenue, session.currency),
            "revenue_usd": sum_amounts(session.revenue_usd),
            "currency": one_currency(session.revenue, session.currency),
        }
        return select(group_key | totals).group_by(*group_key.values())
