"""Decides a session's source, medium, campaign and channel, and its last non-direct attribution.

A touch is the source, medium, campaign, term, content and click id of one event. A session's source is decided in
these steps:

1. Each event gets a touch from the first `source_medium_rules` rule that matches it, or no touch.
   See `build_event_touch` and `build_default_rules` in traffic/touches.py.
2. The session's first and last touches are aggregated by date and merged.
   See `_add_touch_columns` in base_tables/session_columns.py.
3. `add_first_touch` takes the first touch. If no event has a touch, it derives one from the landing page's external
   referrer (`build_referrer_touch` in traffic/touches.py). Otherwise the session is `(direct)` / `(none)`.
4. `add_last_non_direct_touch` fills the `last_non_direct_*` columns: the session's own touch or, for a direct session,
   the last touch of the same client's nearest earlier session within `lookback_days`. See models/asof_join.py.
5. `add_channel` applies the Session's `channel` hook, whose default is in traffic/channels.py.

`Session._add_traffic_columns` in models/session.py calls steps 3 to 5.
"""

from collections.abc import Callable

import attrs
import sqlalchemy as sa

from ga4sdk.base_tables.session_days import VERSION, SessionTables
from ga4sdk.builder.context import Context
from ga4sdk.builder.hooks import require_expression
from ga4sdk.builder.model import Model
from ga4sdk.models import asof_join
from ga4sdk.sql.constructs import CheckedColumn
from ga4sdk.sql.functions import coalesce, field, when
from ga4sdk.sql.relations import Query, Rows, extend
from ga4sdk.sql.types import TEXT, Expression
from ga4sdk.state.table_spec import ByWindow
from ga4sdk.traffic.channels import DIRECT, NO_MEDIUM, Touch, build_site_category
from ga4sdk.traffic.sites import SiteCategories
from ga4sdk.traffic.touches import build_inherited_touch, build_referrer_touch

LAST_NON_DIRECT_PREFIX = "last_non_direct_"
_LAST_NON_DIRECT_TOUCH_COLUMN = "counted_touch"  # Hashed into the fingerprints of Session subclasses.


def add_first_touch(sessions: Rows, site_categories: SiteCategories, context: Context) -> Rows:
    """Add `source`, `medium`, `campaign`, `term`, `content` and the click id columns, from the first touch."""
    sessions = _add_referrer_touch(sessions, "first_touch", site_categories, context)
    sessions = extend(sessions, {"first_touch": coalesce(sessions.c.first_touch, sessions.c.referrer_touch)})
    touch = sessions.c.first_touch
    columns = _build_source_columns(touch, prefix="")
    columns |= {name: field(touch, name) for name in ("term", "content", "click_id", "click_id_type")}
    columns["gclid"] = when(field(touch, "click_id_type") == "gclid", field(touch, "click_id"))
    return extend(sessions, columns)


def add_last_non_direct_touch(
    sessions: Rows, tables: SessionTables, site_categories: SiteCategories, lookback_days: int, context: Context
) -> Rows:
    """Add the `last_non_direct_` source, medium and campaign to the result of `add_first_touch`."""

    def select_last_touches(context: Context) -> Query:
        rows = tables.read_sessions(context, [*asof_join.INPUT_COLUMNS, "referring_host", "last_touch"])
        rows = _add_referrer_touch(rows, "last_touch", site_categories, context)
        last_touch = coalesce(rows.c.last_touch, build_inherited_touch(rows.c.referrer_touch))
        return asof_join.select_candidates(rows, {"touch": last_touch})

    last_touches = context.private(
        "touches", Model(query=select_last_touches, incremental=ByWindow(skip_unchanged=True), version=VERSION)
    )
    candidates = context.read(last_touches, back=asof_join.get_window_date_count(lookback_days))
    session_keys = tables.read_sessions(context, [*asof_join.INPUT_COLUMNS, "last_touch"])
    targets = sa.select(session_keys).where(session_keys.c.last_touch.is_(None)).subquery()
    previous = asof_join.join_nearest(targets, candidates, ["touch"], lookback_days)
    touch = coalesce(build_inherited_touch(sessions.c.first_touch), previous.c.touch)
    joined = (
        sa.select(sessions, touch.label(_LAST_NON_DIRECT_TOUCH_COLUMN))
        .outerjoin(previous, sessions.c.session_id == previous.c.session_id)
        .subquery()
    )
    return extend(joined, _build_source_columns(joined.c[_LAST_NON_DIRECT_TOUCH_COLUMN], LAST_NON_DIRECT_PREFIX))


def add_channel(
    rows: Rows,
    prefix: str,
    site_categories: SiteCategories,
    channel_hook: Callable[[Touch], Expression],
    context: Context,
) -> Rows:
    """Add `<prefix>channel`: `channel_hook` applied to `<prefix>source`, `<prefix>medium` and `<prefix>campaign`."""
    placeholder_touch = Touch(*(CheckedColumn(name, TEXT) for name in attrs.fields_dict(Touch)))
    hook_result = require_expression("channel", channel_hook(placeholder_touch))
    context.depends_on("channel", hook_result, site_categories.fingerprint_text)
    context.register_hook_result(hook_result)

    # For a session with its own touch, the last non-direct channel equals `channel`, so it is not computed again.
    reuses_channel = prefix == LAST_NON_DIRECT_PREFIX
    source = rows.c[f"{prefix}source"]
    site_category = when(source != DIRECT, build_site_category(source, site_categories))
    if reuses_channel:
        site_category = when(rows.c.first_touch.is_(None), site_category)
    rows = extend(rows, {"site_category": site_category})

    touch = Touch(
        rows.c[f"{prefix}source"], rows.c[f"{prefix}medium"], rows.c[f"{prefix}campaign"], rows.c.site_category
    )
    channel: Expression = sa.type_coerce(require_expression("channel", channel_hook(touch)), TEXT)
    if reuses_channel:
        channel = when(rows.c.first_touch.is_(None), channel, rows.c.channel)
    return extend(rows, {f"{prefix}channel": channel})


def _add_referrer_touch(sessions: Rows, touch_column: str, site_categories: SiteCategories, context: Context) -> Rows:
    """Add `referrer_touch`, which is NULL unless `touch_column` is NULL and the session has an external referrer."""
    context.depends_on("site_categories", site_categories.fingerprint_text)
    host = sessions.c.referring_host
    uses_referrer = sa.and_(sessions.c[touch_column].is_(None), host != "")
    return extend(sessions, {"referrer_touch": when(uses_referrer, build_referrer_touch(host, site_categories))})


def _build_source_columns(touch: Expression, prefix: str) -> dict[str, Expression]:
    """Return the source, medium and campaign of `touch`. A NULL touch gives `(direct)` / `(none)`."""
    return {
        f"{prefix}source": when(touch.is_(None), DIRECT, field(touch, "source")),
        f"{prefix}medium": when(touch.is_(None), NO_MEDIUM, field(touch, "medium")),
        f"{prefix}campaign": field(touch, "campaign"),
    }
