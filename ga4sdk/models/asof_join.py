"""An as-of join between the sessions of one client, which is a property and a `user_pseudo_id`.

Each target session takes a value from the nearest earlier (or later) candidate session that has one. Last non-direct
attribution and user stitching both use it.
"""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from ga4sdk.sql.aggregates import last_before
from ga4sdk.sql.functions import days_between, field, micros, struct, typed_null, when
from ga4sdk.sql.hashing import hash_id
from ga4sdk.sql.relations import Columns, Query, Rows, extend, select
from ga4sdk.sql.types import INTEGER, Expression

INPUT_COLUMNS = ("user_pseudo_id", "session_start")
"""The aggregates that target and candidate sessions must have."""

# Stored column names.
_CLIENT_KEY_COLUMN = "browser"
_START_TIME_COLUMN = "started"
_HASH_SUFFIX = "__id"

_JOIN_COLUMNS = ("date", _CLIENT_KEY_COLUMN, _START_TIME_COLUMN)
_MICROSECONDS_PER_DAY = 86_400_000_000


def get_window_date_count(window_days: int) -> int:
    """Return how many other dates `window_days` times 24 hours can span: one more, for daylight saving time."""
    return window_days + 1


def build_client_key(rows: Columns) -> Expression:
    """Return the 8-byte hash of the row's client. A candidates table stores it in place of `user_pseudo_id`."""
    if "user_pseudo_id" in rows:
        return hash_id(rows.property_id, rows.user_pseudo_id)
    return rows[_CLIENT_KEY_COLUMN]  # type: ignore[no-any-return]


def select_candidates(sessions: Rows, values: Mapping[str, Expression]) -> Query:
    """Return the query of a candidates table: the `sessions` for which any of `values` is not NULL.

    Every run reads many dates of this table, so it is dictionary-encoded: each row stores a value's hash, and only one
    row per date stores the value itself.
    """
    rows: Rows = select(_build_join_columns(sessions) | dict(values)).subquery()
    rows = extend(
        rows, {name + _HASH_SUFFIX: when(rows.c[name].is_not(None), hash_id(rows.c[name])) for name in values}
    )
    hashes = {name + _HASH_SUFFIX: rows.c[name + _HASH_SUFFIX] for name in values}

    def build_dictionary_entry(name: str) -> Expression:
        rank = sa.func.row_number().over(
            partition_by=[rows.c.date, rows.c[name + _HASH_SUFFIX]],
            order_by=[rows.c[_CLIENT_KEY_COLUMN], rows.c[_START_TIME_COLUMN], *hashes.values()],
        )
        return when(rank == 1, rows.c[name])

    join_columns = {name: rows.c[name] for name in _JOIN_COLUMNS}
    entries = {name: build_dictionary_entry(name) for name in values}
    has_value = sa.or_(*(value_hash.is_not(None) for value_hash in hashes.values()))
    return select(join_columns | hashes | entries).where(has_value)


def join_nearest(
    targets: Rows, candidates: Rows, value_names: Sequence[str], window_days: int, *, forward: bool = False
) -> Rows:
    """Return each target's `session_id`, with each of `value_names` from the nearest candidate that has that value.

    Args:
        targets: The sessions that need values.
        candidates: The rows of a table defined by `select_candidates`.
        value_names: The columns to take from `candidates`.
        window_days: The maximum time between the two sessions' starts, in days of 24 hours.
        forward: Searches later sessions instead of earlier ones.
    """
    matches = _find_nearest_candidates(targets, candidates, value_names, forward=forward)
    columns: dict[str, Expression] = {"session_id": matches.c.session_id}
    joined: Rows = matches
    for name in value_names:
        match, value, value_hash = matches.c[name], candidates.c[name], candidates.c[name + _HASH_SUFFIX]
        dictionary = sa.select(candidates.c.date, value_hash, value).where(value.is_not(None)).subquery()
        joined = joined.outerjoin(
            dictionary,
            sa.and_(dictionary.c.date == field(match, "date"), dictionary.c[name + _HASH_SUFFIX] == field(match, "id")),
        )
        time_distance = (matches.c[_START_TIME_COLUMN] - field(match, _START_TIME_COLUMN)) * (-1 if forward else 1)
        date_distance = sa.func.abs(days_between(field(match, "date"), matches.c.date))
        is_in_window = sa.and_(
            time_distance.between(0, window_days * _MICROSECONDS_PER_DAY),
            date_distance <= get_window_date_count(window_days),
        )
        columns[name] = when(is_in_window, dictionary.c[name])
    return select(columns).select_from(joined).where(matches.c.session_id.is_not(None)).subquery()


def _build_join_columns(sessions: Rows) -> dict[str, Expression]:
    return {
        "date": sessions.c.date,
        _CLIENT_KEY_COLUMN: build_client_key(sessions.c),
        _START_TIME_COLUMN: micros(sessions.c.session_start),
    }


def _find_nearest_candidates(targets: Rows, candidates: Rows, value_names: Sequence[str], *, forward: bool) -> Rows:
    """Sort targets and candidates together, and give each row the hash, date and start of the preceding candidate.

    The result also contains the candidates' rows, whose `session_id` is NULL.
    """
    hash_names = [name + _HASH_SUFFIX for name in value_names]
    targets = select(_build_join_columns(targets) | {"session_id": targets.c.session_id}).cte()
    clients = sa.select(targets.c[_CLIENT_KEY_COLUMN]).distinct().subquery()
    target_columns: dict[str, Expression] = {name: targets.c[name] for name in (*_JOIN_COLUMNS, "session_id")}
    target_columns |= dict.fromkeys(hash_names, typed_null(INTEGER))
    candidate_columns = {
        name: candidates.c[name] if name in candidates.c else typed_null(column.type)
        for name, column in target_columns.items()
    }
    is_same_client = candidates.c[_CLIENT_KEY_COLUMN] == clients.c[_CLIENT_KEY_COLUMN]
    candidate_rows = select(candidate_columns).join_from(candidates, clients, is_same_client)
    row = sa.union_all(select(target_columns), candidate_rows).subquery().c
    # Date is the first sort key, so that a date outside a run's window can never hold the nearest candidate. A target
    # precedes its own candidate row, and those of sessions with the same start time.
    order_by = [
        *(key.desc() if forward else key for key in (row.date, row[_START_TIME_COLUMN])),
        row.session_id.is_(None),
        *(row[name] for name in hash_names),
    ]

    def find_preceding_candidate(value_hash: Expression) -> Expression:
        candidate = struct(id=value_hash, date=row.date, **{_START_TIME_COLUMN: row[_START_TIME_COLUMN]})
        return last_before(when(value_hash.is_not(None), candidate), [row[_CLIENT_KEY_COLUMN]], order_by)

    matches = {name: find_preceding_candidate(row[name + _HASH_SUFFIX]) for name in value_names}
    return select({name: row[name] for name in ("session_id", "date", _START_TIME_COLUMN)} | matches).subquery()
