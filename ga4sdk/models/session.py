"""`Session`: one row per property, `user_pseudo_id` and `ga_session_id`, including sessions that span several dates.

The aggregates are in base_tables/session_columns.py, and the traffic source is decided in models/session_traffic.py.
"""

from collections.abc import Collection, Sequence
from typing import Any, Self

from ga4sdk.assertions import standard
from ga4sdk.assertions.standard import Assertion
from ga4sdk.base_tables import dimensions, session_columns
from ga4sdk.base_tables.ecommerce import PURCHASE_EVENTS
from ga4sdk.base_tables.session_days import SessionTables
from ga4sdk.base_tables.totals import Count, Total
from ga4sdk.builder import converters
from ga4sdk.builder.builder import Builder
from ga4sdk.builder.context import Context
from ga4sdk.builder.event_projection import ProjectionBuilder, SessionIdProvider
from ga4sdk.builder.fields import Field, create_reserved_fields, merge_fields
from ga4sdk.builder.hooks import require_condition
from ga4sdk.builder.model import Model
from ga4sdk.builder.settings import setting
from ga4sdk.errors import DefinitionError
from ga4sdk.export import urls
from ga4sdk.export.event_row import EventRow
from ga4sdk.export.ids import build_default_session_id, includes_default_session_id
from ga4sdk.models.asof_join import build_client_key
from ga4sdk.models.health_assertions import create_freshness_assertions
from ga4sdk.models.session_stitching import STITCHED_PREFIX, add_stitched_columns
from ga4sdk.models.session_traffic import (
    LAST_NON_DIRECT_PREFIX,
    add_channel,
    add_first_touch,
    add_last_non_direct_touch,
)
from ga4sdk.sql.amounts import currencies_differ
from ga4sdk.sql.functions import is_true, matches, seconds_between, when
from ga4sdk.sql.relations import Columns, Query, Rows, create_unbound_columns, extend, select
from ga4sdk.sql.types import Expression
from ga4sdk.state.table_spec import ByWindow
from ga4sdk.traffic.channels import Touch, build_default_channel
from ga4sdk.traffic.sites import SiteCategories

_SESSION_DAYS_TABLE = "days"  # The stored suffix of the private table's name.
_PRESET_FIELDS = {
    "minimal": [],
    "standard": dimensions.STANDARD_FIELDS,
    "extended": [*dimensions.STANDARD_FIELDS, *dimensions.EXTENDED_FIELDS, *dimensions.LAST_CLICK_FIELDS],
}


def _to_site_categories(value: Any) -> SiteCategories:
    return value if isinstance(value, SiteCategories) else SiteCategories.from_csv(value)


def _to_stitched_names(value: Any) -> tuple[str, ...]:
    """Convert the `stitch` setting to column names. If stitching is enabled, the first is always `user_id`."""
    if not value:
        return ()
    if value is True:
        return ("user_id",)
    return tuple(dict.fromkeys(("user_id", *converters.to_name_tuple(value))))


class Session(Builder, Model, SessionIdProvider, hooks=["channel", "is_engaged"]):
    """The table `sessions`: one row per session, with its traffic source, engagement and revenue.

    Attributes:
        preset: The set of built-in columns: `minimal`, `standard` or `extended`.
        lookback_days: The lookback window for a direct session's last non-direct touch, in days of 24 hours.
        site_categories: A `SiteCategories`, or the path of a CSV file that replaces the built-in list.
        key_events: The names of the events that the column `key_events` counts.
        stitch: True adds `stitched_user_id`, filled from other sessions with the same `user_pseudo_id`. A list of
            column names stitches those columns too. Stitching links signed-out sessions to an identified person.
        stitch_back_days: The number of days that stitching searches backward.
        stitch_ahead_days: The number of days that stitching searches forward, if no earlier session has a value.

    Examples:
        >>> sessions = ga4.Session(ga4.FileExport("exports"), preset="minimal")
        >>> _ = sessions.add_totals(ga4.Count("add_to_cart"))
        >>> warehouse = ga4.DuckDB("sessions.duckdb")
        >>> _ = sessions.publish(warehouse)
        >>> sessions.read(warehouse).column_names[-2:]
        ['channel', 'add_to_cart_count']
    """

    name = "sessions"
    description = "One row per session, including sessions that span several dates."
    incremental = ByWindow(key=build_client_key, same_days=True)
    version = 1

    preset: str = setting("standard", converters.one_of("minimal", "standard", "extended"))
    lookback_days: int = setting(30, converters.validate_day_count)
    site_categories: SiteCategories = setting(SiteCategories.default(), _to_site_categories)
    key_events: Sequence[str] = setting(PURCHASE_EVENTS, converters.to_name_tuple)
    stitch: bool | Sequence[str] = setting((), _to_stitched_names)
    stitch_back_days: int = setting(90, converters.validate_day_count)
    stitch_ahead_days: int = setting(10, converters.validate_day_count)

    def add_totals(self, *totals: Total) -> Self:
        """Add aggregate columns, such as `Count("add_to_cart")` or `HasEvent("login")`.

        Args:
            *totals: `Count`, `HasEvent`, `Distinct` or `Sum` objects.

        Returns:
            This Session, for chaining.

        Raises:
            DefinitionError: An argument is not a `Total`.
        """
        for total in totals:
            if not isinstance(total, Total):
                raise DefinitionError(f"add_totals accepts ga4.Count, HasEvent, Distinct or Sum, got {total!r}.")
        return self._append_additions("totals", totals)

    def get_unique_id(self, event: EventRow) -> Expression:
        """Return the key that groups events into sessions. It becomes `session_id` in every table of the project.

        Args:
            event: The event's columns and parameters.

        Returns:
            An integer or string expression. By default, a hash of the property, `user_pseudo_id` and `ga_session_id`.
        """
        return build_default_session_id()

    def channel(self, touch: Touch) -> Expression:
        """Return the channel of a touch.

        Args:
            touch: The source, medium, campaign and site category.

        Returns:
            A string expression. By default, Google's default channel group.
        """
        return build_default_channel(touch)

    def is_engaged(self, session: Columns) -> Expression:
        """Return whether a session is engaged.

        Args:
            session: The session's columns, such as `page_views`.

        Returns:
            A condition. By default, whether GA4 flagged any of the session's events as engaged.
        """
        return session.has_engaged_event  # type: ignore[no-any-return]

    def default_assertions(self) -> list[Assertion]:
        return [
            standard.unique("session_id"),
            standard.required("date", "session_id", "user_pseudo_id", "is_engaged"),
            standard.never(
                "valid_duration",
                lambda session: session.duration_seconds < 0,
                "No session ends before it starts.",
                show=("session_id", "duration_seconds"),
                blocking=True,
            ),
            *create_freshness_assertions(self),
        ]

    def query(self, context: Context) -> Query:
        built_in_columns, fields, totals = self._describe_built_in_columns(), self._get_fields(), self._get_totals()
        added_fields = [*fields, *(total._to_field() for total in totals)]
        self._validate_field_names(added_fields, built_in_columns)
        descriptions = built_in_columns | {field.name: field.description for field in added_fields}
        has_touches = "source" in built_in_columns

        projection = ProjectionBuilder(self, context._create_private_context(_SESSION_DAYS_TABLE))
        projection.context.depends_on("picks", [(field.name, field.pick) for field in fields if field.pick != "first"])
        columns = session_columns.build_session_columns(projection, fields, totals, has_touches=has_touches)
        tables = SessionTables.build(projection, columns, context, has_purchases="purchases" in built_in_columns)

        sessions = _finalize_sessions(tables, context)
        if has_touches:
            sessions = self._add_traffic_columns(sessions, tables, built_in_columns, context)
        if stitched_names := list(self.stitch):  # type: ignore[arg-type]
            context.depends_on("stitching", self.stitch_back_days, self.stitch_ahead_days)
            sessions = add_stitched_columns(
                sessions, tables, stitched_names, self.stitch_back_days, self.stitch_ahead_days, context
            )
            descriptions |= {
                STITCHED_PREFIX + name: f"The session's {name}, else that of another session of its user_pseudo_id."
                for name in stitched_names
            }
        context.describe(descriptions)
        is_engaged = self._build_is_engaged(sessions, context)
        if not includes_default_session_id(projection.session_key):
            # A custom id can group the events of several clients, so rows cannot be replaced by client.
            context._disable_window_key()
        return select({name: is_engaged if name == "is_engaged" else sessions.c[name] for name in descriptions})

    def _describe_built_in_columns(self) -> dict[str, str]:
        """Return the descriptions of the built-in columns that `preset` and `skip` select, in table order."""
        is_minimal = self.preset == "minimal"
        columns = dict(session_columns.CORE_COLUMNS)
        if not is_minimal:
            columns |= session_columns.PAGE_COLUMNS
        if "source_medium" not in self.skip:
            columns |= session_columns.TOUCH_COLUMNS
            if self.preset == "extended":
                columns |= session_columns.CLICK_COLUMNS
            if not is_minimal and "last_non_direct" not in self.skip:
                columns |= session_columns.LAST_NON_DIRECT_COLUMNS
        if not is_minimal:
            columns |= session_columns.PURCHASE_COLUMNS
        if "channel" in self.skip:
            return {name: description for name, description in columns.items() if not name.endswith("channel")}
        return columns

    def _get_fields(self) -> list[Field]:
        return merge_fields(self.name, _PRESET_FIELDS[self.preset], self._get_additions("fields"))

    def _get_totals(self) -> list[Total]:
        totals = self._get_additions("totals")
        if self.key_events and self.preset != "minimal":
            totals = [Count(self.key_events, name="key_events"), *totals]
        return list(dict.fromkeys(totals))

    def _validate_field_names(self, fields: list[Field], built_in_names: Collection[str]) -> None:
        """Raise `DefinitionError` if a field has the name of another field or of a built-in or intermediate column."""
        reserved_names = [
            *built_in_names,
            *session_columns.INTERMEDIATE_COLUMNS,
            *session_columns.CORE_COLUMNS,
            *session_columns.PAGE_COLUMNS,
        ]
        if "source" in built_in_names:
            reserved_names += session_columns.CLICK_COLUMNS
        merge_fields(self.name, create_reserved_fields(reserved_names, "session"), fields)

    def _add_traffic_columns(
        self, sessions: Rows, tables: SessionTables, column_names: Collection[str], context: Context
    ) -> Rows:
        """Add the first touch's columns, and the last non-direct and channel columns that are in `column_names`."""
        sessions = add_first_touch(sessions, self.site_categories, context)
        if f"{LAST_NON_DIRECT_PREFIX}source" in column_names:
            context.depends_on("lookback_days", self.lookback_days)
            sessions = add_last_non_direct_touch(sessions, tables, self.site_categories, self.lookback_days, context)
        for prefix in ("", LAST_NON_DIRECT_PREFIX):
            if f"{prefix}channel" in column_names:
                sessions = add_channel(sessions, prefix, self.site_categories, self.channel, context)
        return sessions

    def _build_is_engaged(self, sessions: Rows, context: Context) -> Expression:
        # The hook is fingerprinted over unbound columns, so that its fingerprint excludes the query of `sessions`.
        unbound_columns = create_unbound_columns({name: column.type for name, column in sessions.c.items()})
        context.depends_on("is_engaged", require_condition("is_engaged", self.is_engaged(unbound_columns)))
        is_engaged = is_true(self.is_engaged(sessions.c))
        context.register_hook_result(is_engaged)
        return is_engaged


def _finalize_sessions(tables: SessionTables, context: Context) -> Rows:
    """Return one row per session, with its finalized aggregates and the columns that are derived from them."""
    merged = tables.read_sessions(context)
    finalized = {aggregate.name: aggregate.finalize(merged.c[aggregate.name]) for aggregate in tables.all_aggregates}
    sessions = extend(merged, finalized)
    session = sessions.c
    derived_columns = {
        "duration_seconds": seconds_between(session.session_start, session.session_end),
        "landing_page_host": urls.extract_host(session.landing_page),
        "landing_page_path": when(matches(session.landing_page, "^/|://"), urls.extract_path(session.landing_page)),
    }
    if tables.purchases:
        has_one_currency = ~currencies_differ(session.first_currency, session.last_currency)
        derived_columns["revenue"] = when(has_one_currency, session.revenue)
        derived_columns["currency"] = when(has_one_currency, session.first_currency)
    return extend(sessions, derived_columns)
