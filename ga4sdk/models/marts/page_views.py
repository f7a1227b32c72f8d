"""`PageViews`: one row per page or screen view, with its engagement time and scroll depth."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion, required, unique
from ga4sdk.base_tables.dimensions import VIEW_EVENTS, page_or_screen
from ga4sdk.builder.context import Context
from ga4sdk.builder.fields import Param
from ga4sdk.builder.table_settings import params_setting
from ga4sdk.functions import (
    Columns,
    Expression,
    Query,
    Rows,
    coalesce,
    extend,
    last_before,
    seconds_between,
    select,
    sum_integers,
    url_host,
    url_path,
    when,
)
from ga4sdk.models.session_model import SessionModel
from ga4sdk.sql.hashing import hash_id
from ga4sdk.state.table_spec import ByKey, Table

# Column names that are stored or hashed into fingerprints.
_ENGAGEMENT_TIME_COLUMN = "msec"
_SCROLL_DEPTH_COLUMN = "scrolled"
_VIEW_COUNT_COLUMN = "views"

_EVENT_ORDER_COLUMNS = ("event_timestamp", "batch_page_id", "batch_ordering_id", "batch_event_index")
_DEFAULT_SCROLL_DEPTH = 90  # The percentage at which enhanced measurement sends `scroll`.
_DESCRIPTIONS = {
    "date": "The view's date, in the property's time zone.",
    "property_id": "The GA4 property id.",
    "event_id": "The id of the view event, the same as in the event tables.",
    "event_timestamp": "The view's timestamp, in UTC.",
    "session_id": "The session's id. If it is NULL, so are view_number, is_entrance and is_exit.",
    "user_pseudo_id": "The id of the browser or app instance.",
    "page": "The page URL or, in an app, the screen.",
    "page_host": "The host of the page URL.",
    "page_path": "The path of the page URL.",
    "page_title": "The page title.",
    "content_group": "The content group.",
    "view_number": "The view's sequence number within its session, starting at 1.",
    "is_entrance": "Whether this is the session's first view.",
    "is_exit": "Whether this is the session's last view.",
    "seconds_to_next_view": "The number of seconds until the session's next view. NULL on the last view.",
    "engagement_time_msec": "The engagement time on this view, in milliseconds. A session's views sum to its total.",
    "percent_scrolled": "The maximum scroll depth on this view, in percent. NULL if it has no scroll event.",
}


def _build_session_key(views: Columns) -> tuple[Expression, ...]:
    """Return the key that a session's views share. A view with no session has its own key."""
    return views.session_id, when(views.session_id.is_(None), views.event_id)


class PageViews(SessionModel):
    """The table `page_views`: one row per `page_view` or `screen_view` event.

    Attributes:
        event_params: Names or `Param`s of the view's event parameters to add as columns.
        columns: Export fields, such as `device.category`, and computed `Column`s to add as columns.
    """

    name = "page_views"
    description = "One row per page or screen view, with its sequence number, engagement time and scroll depth."
    incremental = ByKey(_build_session_key, near="ga_session_id", reach=1)
    cluster_by = ("session_id",)
    version = 1

    event_params: Sequence[Param] = params_setting()
    columns: Sequence[Param] = params_setting()

    def default_assertions(self) -> list[Assertion]:
        return [unique("date", "event_id"), required("date", "event_id")]

    def query(self, context: Context) -> Query:
        views_table, added_names = self._build_views_table(context)
        views = _number_views(context.read(views_table))
        activity = context.read(
            self._build_activity_table(context), key=lambda event: (event.session_id, sa.cast(None, sa.BigInteger))
        )
        totals = _aggregate_activity_by_view(_number_views(context.read(views_table)), activity)
        view, total = views.c, totals.c
        derived_columns = {
            "page_host": url_host(view.page),
            "page_path": when(view.is_web, url_path(view.page)),
            "is_entrance": view.view_number == 1,
            "is_exit": view.view_number == view[_VIEW_COUNT_COLUMN],
            "engagement_time_msec": coalesce(
                total[_ENGAGEMENT_TIME_COLUMN], when(view.session_id.is_(None), view[_ENGAGEMENT_TIME_COLUMN]), 0
            ),
            "percent_scrolled": total[_SCROLL_DEPTH_COLUMN],
        }
        context.describe(_DESCRIPTIONS)
        available_columns = dict(view.items()) | derived_columns
        columns = {name: available_columns[name] for name in (*_DESCRIPTIONS, *added_names)}
        is_same_view = sa.and_(view.session_id == total.session_id, view.view_number == total.view_number)
        return select(columns).select_from(views.outerjoin(totals, is_same_view))

    def _build_views_table(self, context: Context) -> tuple[Table, list[str]]:
        """Return the private table of view events, and the names of the added columns."""
        events = self.events(context, "views")
        event = events.event
        columns = {
            "event_id": events.event_id,
            "ga_session_id": events.session_clock,
            **events.position,
            "user_pseudo_id": event.column("user_pseudo_id"),
            "page": page_or_screen(event),
            "is_web": event.page_location.is_not(None),
            "page_title": event.param("page_title"),
            "content_group": events.content_group,
            _ENGAGEMENT_TIME_COLUMN: event.param("engagement_time_msec", int),
        }
        reserved_names = [*columns, *_DESCRIPTIONS, _VIEW_COUNT_COLUMN]
        added_columns = events.fields("event_params", self.event_params, beside=reserved_names)
        added_columns |= events.fields("columns", self.columns, beside=[*reserved_names, *added_columns])
        return events.store(columns | added_columns, names=VIEW_EVENTS), list(added_columns)

    def _build_activity_table(self, context: Context) -> Table:
        """Return the private table of the non-view events that report engagement time or scroll depth."""
        events = self.events(context, "activity")
        event = events.event
        engagement_time = event.param("engagement_time_msec", int)
        scroll_depth = when(
            event.name == "scroll", coalesce(event.param("percent_scrolled", int), _DEFAULT_SCROLL_DEPTH)
        )
        has_measurement = (engagement_time != 0) | scroll_depth.is_not(None)
        is_activity = event.name.not_in(VIEW_EVENTS) & events.session_id.is_not(None) & has_measurement
        columns = {
            "ga_session_id": event.ga_session_id,
            **events.position,
            _ENGAGEMENT_TIME_COLUMN: engagement_time,
            _SCROLL_DEPTH_COLUMN: scroll_depth,
            "page": when(is_activity, hash_id(page_or_screen(event))),
        }
        return events.store(columns, where=is_activity)


def _number_views(views: Rows) -> Rows:
    """Add `view_number`, the session's view count and `seconds_to_next_view`. All are NULL without a session."""
    view = views.c
    window: dict[str, Any] = {
        "partition_by": list(_build_session_key(view)),
        "order_by": [*(view[name] for name in _EVENT_ORDER_COLUMNS), view.event_id, view.date],
    }
    next_timestamp = sa.func.lead(view.event_timestamp).over(**window)
    columns = {
        "view_number": sa.func.row_number().over(**window),
        _VIEW_COUNT_COLUMN: sa.func.count().over(**window, rows=(None, None)),
        "seconds_to_next_view": seconds_between(view.event_timestamp, next_timestamp),
    }
    return extend(views, {name: when(view.session_id.is_not(None), value) for name, value in columns.items()})


def _aggregate_activity_by_view(views: Rows, activity: Rows) -> Rows:
    """Return each view's total engagement time and maximum scroll depth.

    An activity event is assigned to the last view of the same page, else to the session's last view, else to view 1.
    """
    view, null_integer = views.c, sa.cast(None, sa.BigInteger)
    common_names = ("session_id", *_EVENT_ORDER_COLUMNS, _ENGAGEMENT_TIME_COLUMN)
    view_rows = sa.select(
        *(view[name] for name in common_names),
        hash_id(view.page).label("page"),
        view.view_number,
        null_integer.label(_SCROLL_DEPTH_COLUMN),
    ).where(view.session_id.is_not(None))
    activity_rows = sa.select(
        *(activity.c[name] for name in (*common_names, "page")), null_integer, activity.c[_SCROLL_DEPTH_COLUMN]
    )
    event = sa.union_all(view_rows, activity_rows).subquery().c

    order_by = [*(event[name] for name in _EVENT_ORDER_COLUMNS), event.view_number.is_(None), event.view_number]
    last_view_of_page = last_before(event.view_number, [event.session_id, event.page], order_by)
    last_view_of_session = last_before(event.view_number, [event.session_id], order_by)
    # The engagement time that a view event reports was spent on the previous view.
    view_number = coalesce(when(event.view_number.is_(None), last_view_of_page), last_view_of_session, 1)
    measurements = {name: event[name] for name in (_ENGAGEMENT_TIME_COLUMN, _SCROLL_DEPTH_COLUMN)}
    assigned = select({"session_id": event.session_id, "view_number": view_number, **measurements}).subquery().c
    totals = sa.select(
        assigned.session_id,
        assigned.view_number,
        sum_integers(assigned[_ENGAGEMENT_TIME_COLUMN]).label(_ENGAGEMENT_TIME_COLUMN),
        sa.func.max(assigned[_SCROLL_DEPTH_COLUMN]).label(_SCROLL_DEPTH_COLUMN),
    )
    return totals.group_by(assigned.session_id, assigned.view_number).subquery()
