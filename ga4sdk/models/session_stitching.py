"""User stitching: fills a session's missing values, such as `user_id`, from the same client's other sessions."""

from collections.abc import Sequence

import sqlalchemy as sa

from ga4sdk.base_tables.session_days import VERSION, SessionTables
from ga4sdk.builder.context import Context
from ga4sdk.builder.model import Model
from ga4sdk.errors import UnknownNameError, suggest_name
from ga4sdk.models import asof_join
from ga4sdk.sql.functions import coalesce
from ga4sdk.sql.relations import Query, Rows
from ga4sdk.state.table_spec import ByWindow

STITCHED_PREFIX = "stitched_"


def add_stitched_columns(
    sessions: Rows, tables: SessionTables, names: Sequence[str], back_days: int, ahead_days: int, context: Context
) -> Rows:
    """Add `stitched_<name>` for each of `names`.

    Its value is the session's own, else the last one within `back_days`, else the next one within `ahead_days`.

    Raises:
        UnknownNameError: One of `names` is not an aggregate of the session's events.
    """
    finalizers = {
        aggregate.name: aggregate.finalize
        for aggregate in tables.event_aggregates
        if aggregate.name not in asof_join.INPUT_COLUMNS
    }
    for name in names:
        if name not in finalizers:
            raise UnknownNameError(
                f"Model {context.model_name!r} cannot stitch {name!r}, which is not one of its fields."
                f" Add it first, for example with add_user_properties. {suggest_name(name, finalizers)}"
            )

    def select_known_values(context: Context) -> Query:
        rows = tables.read_sessions(context, [*asof_join.INPUT_COLUMNS, *names])
        values = {STITCHED_PREFIX + name: finalizers[name](rows.c[name]) for name in names}
        return asof_join.select_candidates(rows, values)

    known_values = context.private(
        "stitching", Model(query=select_known_values, incremental=ByWindow(skip_unchanged=True), version=VERSION)
    )
    stitched_names = [STITCHED_PREFIX + name for name in names]
    targets = tables.read_sessions(context, asof_join.INPUT_COLUMNS)
    earlier_candidates = context.read(known_values, back=asof_join.get_window_date_count(back_days))
    later_candidates = context.read(known_values, ahead=asof_join.get_window_date_count(ahead_days))
    earlier = asof_join.join_nearest(targets, earlier_candidates, stitched_names, back_days)
    later = asof_join.join_nearest(targets, later_candidates, stitched_names, ahead_days, forward=True)
    stitched_columns = [
        coalesce(sessions.c[name], earlier.c[stitched_name], later.c[stitched_name]).label(stitched_name)
        for name, stitched_name in zip(names, stitched_names, strict=True)
    ]
    joined = sessions.outerjoin(earlier, sessions.c.session_id == earlier.c.session_id)
    joined = joined.outerjoin(later, sessions.c.session_id == later.c.session_id)
    return sa.select(sessions, *stitched_columns).select_from(joined).subquery()
