"""Builders of export rows. A row is a dict in the export's schema, without its NULL fields."""

import datetime as dt
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.export.dates import DateLike, to_date
from ga4sdk.export.schema import EXPORT_SCHEMA
from ga4sdk.sql.types import BOOLEAN, FLOAT, INTEGER, TEXT, Array, SqlType, Struct

type Row = dict[str, Any]
type DatetimeLike = dt.datetime | str
type Params = Mapping[str, Any] | Iterable[tuple[str, Any]]

SITE_URL = "https://www.example.com/"
_DEFAULT_TIMESTAMP = "2026-03-01 10:00:00"
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_SLOT_BY_TYPE = {str: "string_value", int: "int_value", float: "double_value"}
_PYTHON_TYPES: dict[SqlType, tuple[str, tuple[type, ...]]] = {
    TEXT: ("a str", (str,)),
    INTEGER: ("an int", (int,)),
    FLOAT: ("a float or an int", (float, int)),
    BOOLEAN: ("a bool", (bool,)),
}


def event(
    name: str = "page_view",
    *,
    at: DatetimeLike = _DEFAULT_TIMESTAMP,
    user: str | None = "u1",
    session: int | str | None = 1,
    page: str | None = None,
    referrer: str | None = None,
    params: Params | None = None,
    items: Iterable[Mapping[str, Any]] = (),
    user_properties: Params | None = None,
    day: DateLike | None = None,
    **export_columns: Any,
) -> Row:
    """Build the export row of one event.

    Args:
        name: The `event_name`.
        at: The event's time, as a datetime or an ISO string. It is in UTC unless it has an offset.
        user: The `user_pseudo_id`, or None for no user.
        session: The `ga_session_id`, or None for no session.
        page: The `page_location`. A path such as `/cart` is relative to `https://www.example.com`.
        referrer: The `page_referrer`, in the same format as `page`.
        params: The event parameters, as a dict, or as pairs if a key repeats. A value's type selects its slot, and a
            bool becomes the string `true` or `false`, as in web streams. To select the slot yourself, pass a dict
            such as `{"float_value": 1.5}`.
        items: Dicts of item fields. Their `item_params` have the same format as `params`.
        user_properties: The user properties, in the same format as `params`.
        day: The `event_date`. The default is the date of `at` in its own time zone.
        **export_columns: Any other column of the export, with dicts for structs: `device={"category": "mobile"}`.

    Returns:
        A dict in the export's schema, without its NULL fields.

    Raises:
        DefinitionError: If a keyword or field is unknown, or a value has the wrong type.

    Examples:
        >>> from ga4sdk.testing import event
        >>> row = event("search", at="2026-03-02 09:30", session=None, params={"search_term": "tent"})
        >>> row["event_date"], row["event_params"]
        ('20260302', [{'key': 'search_term', 'value': {'string_value': 'tent'}}])
    """
    if unknown_names := sorted(export_columns.keys() - EXPORT_SCHEMA.fields.keys()):
        suggestion = suggest_name(unknown_names[0], [*inspect.signature(event).parameters, *EXPORT_SCHEMA.fields])
        raise DefinitionError(f"An event has no argument or column {unknown_names[0]!r}. {suggestion}")
    timestamp = _to_datetime(at)
    default_params = {"ga_session_id": session, "page_location": _to_url(page), "page_referrer": _to_url(referrer)}
    row = {
        "event_date": f"{to_date(day or timestamp):%Y%m%d}",
        "event_timestamp": (timestamp - _EPOCH) // dt.timedelta(microseconds=1),
        "event_name": name,
        "event_params": _build_entries(_merge_params(params, default_params)),
        "user_pseudo_id": user,
        "user_properties": _build_entries(user_properties),
        "stream_id": "1",
        "platform": "WEB",
        "items": [_build_item(item) for item in items],
    }
    return validate_row(_drop_nulls(row | export_columns))


def session(
    *pages: str,
    at: DatetimeLike = _DEFAULT_TIMESTAMP,
    referrer: str | None = None,
    source: str | None = None,
    medium: str | None = None,
    campaign: str | None = None,
    **event_arguments: Any,
) -> list[Row]:
    """Build a `session_start` event and one `page_view` per page, at intervals of one minute.

    Args:
        *pages: The URLs or paths of the pages. The default is `/`.
        at: The time of the `session_start` and of the first `page_view`.
        referrer: The landing page's `page_referrer`. The referrer of each later page is the previous page.
        source: The landing page's `collected_traffic_source.manual_source`.
        medium: The landing page's `collected_traffic_source.manual_medium`.
        campaign: The landing page's `collected_traffic_source.manual_campaign_name`.
        **event_arguments: Passed to `event` for every row.

    Returns:
        The rows, in chronological order.

    Raises:
        DefinitionError: If `event` rejects an argument.

    Examples:
        >>> from ga4sdk.testing import session
        >>> [row["event_name"] for row in session("/", "/cart", source="newsletter", medium="email")]
        ['session_start', 'page_view', 'page_view']
    """
    pages, start = pages or ("/",), _to_datetime(at)
    tags = _drop_nulls({"manual_source": source, "manual_medium": medium, "manual_campaign_name": campaign})
    landing_view: Row = {"at": start, "page": pages[0], "referrer": referrer, "collected_traffic_source": tags or None}
    later_views: list[Row] = [
        {"at": start + dt.timedelta(minutes=index), "page": pages[index], "referrer": pages[index - 1]}
        for index in range(1, len(pages))
    ]
    return [event("session_start", **landing_view | event_arguments)] + [
        event("page_view", **view | event_arguments) for view in (landing_view, *later_views)
    ]


def purchase(
    transaction_id: str | None = "T1",
    revenue: float | None = 100.0,
    *,
    currency: str | None = "USD",
    usd: float | None = None,
    **event_arguments: Any,
) -> Row:
    """Build a `purchase` event, with both its `ecommerce` fields and its parameters.

    Args:
        transaction_id: The transaction's id.
        revenue: The revenue in `currency`.
        currency: The currency code.
        usd: The revenue in US dollars. The default is `revenue` if `currency` is `USD`, and NULL otherwise.
        **event_arguments: Passed to `event`.

    Returns:
        The export row.

    Raises:
        DefinitionError: If `event` rejects an argument.

    Examples:
        >>> from ga4sdk.testing import purchase
        >>> purchase("T7", 80.0, currency="EUR", usd=88.0)["ecommerce"]
        {'transaction_id': 'T7', 'purchase_revenue': 80.0, 'purchase_revenue_in_usd': 88.0}
    """
    return _build_payment("purchase", "purchase_revenue", transaction_id, revenue, currency, usd, event_arguments)


def refund(
    transaction_id: str | None = "T1",
    amount: float | None = None,
    *,
    currency: str | None = "USD",
    usd: float | None = None,
    **event_arguments: Any,
) -> Row:
    """Build a `refund` event. With no `amount` and no `items`, it is a full refund.

    Args:
        transaction_id: The id of the refunded transaction.
        amount: The refunded amount in `currency`.
        currency: The currency code.
        usd: The amount in US dollars. The default is `amount` if `currency` is `USD`, and NULL otherwise.
        **event_arguments: Passed to `event`.

    Returns:
        The export row.

    Raises:
        DefinitionError: If `event` rejects an argument.
    """
    return _build_payment("refund", "refund_value", transaction_id, amount, currency, usd, event_arguments)


def validate_row(row: Row) -> Row:
    """Return `row`, or raise DefinitionError if a field is not in the export's schema or has the wrong type."""
    _validate_value(row, EXPORT_SCHEMA, "")
    return row


def _build_payment(
    event_name: str,
    amount_field: str,
    transaction_id: str | None,
    amount: float | None,
    currency: str | None,
    usd: float | None,
    event_arguments: dict[str, Any],
) -> Row:
    if usd is None and currency == "USD":
        usd = amount
    ecommerce = _drop_nulls({"transaction_id": transaction_id, amount_field: amount, f"{amount_field}_in_usd": usd})
    default_params = {"transaction_id": transaction_id, "value": amount, "currency": currency}
    arguments: dict[str, Any] = {
        "event_value_in_usd": usd,
        **event_arguments,
        "params": _merge_params(event_arguments.get("params"), default_params),
        "ecommerce": ecommerce | (event_arguments.get("ecommerce") or {}),
    }
    return event(event_name, **arguments)


def _to_datetime(value: DatetimeLike) -> dt.datetime:
    try:
        timestamp = dt.datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise DefinitionError(f"`at` must be a timestamp such as {_DEFAULT_TIMESTAMP!r}, got {value!r}.") from None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=dt.UTC)


def _to_url(page: str | None) -> str | None:
    return SITE_URL.rstrip("/") + page if page and page.startswith("/") else page


def _drop_nulls(fields: Row) -> Row:
    return {name: value for name, value in fields.items() if value is not None}


def _to_pairs(params: Params | None) -> list[tuple[str, Any]]:
    return list(params.items() if isinstance(params, Mapping) else params or ())


def _merge_params(params: Params | None, defaults: Row) -> list[tuple[str, Any]]:
    """Return the non-NULL `defaults` that `params` does not override, followed by `params`."""
    pairs = _to_pairs(params)
    return [(key, value) for key, value in _drop_nulls(defaults).items() if key not in dict(pairs)] + pairs


def _build_entries(params: Params | None) -> list[Row]:
    return [{"key": key, "value": _build_slots(key, value)} for key, value in _to_pairs(params)]


def _build_slots(key: str, value: Any) -> Row:
    if value is None or isinstance(value, Mapping):
        return dict(value or {})
    if isinstance(value, bool):
        return {"string_value": str(value).lower()}
    for python_type, slot_name in _SLOT_BY_TYPE.items():
        if isinstance(value, python_type):
            return {slot_name: value}
    raise DefinitionError(f"The parameter {key!r} must be a str, int, float or bool, got {value!r}.")


def _build_item(item: Mapping[str, Any]) -> Row:
    if not isinstance(item, Mapping):
        raise DefinitionError(f"items must be a list of dicts such as [{{'item_id': 'A'}}], got the element {item!r}.")
    return {**item, "item_params": _build_entries(item.get("item_params"))}


def _validate_value(value: Any, type_: SqlType, path: str) -> None:
    if value is None:
        return
    if isinstance(type_, Struct):
        _validate_struct(value, type_, path)
    elif isinstance(type_, Array):
        if not isinstance(value, list | tuple):
            raise DefinitionError(f"{path} must be a list, got {value!r}.")
        for element in value:
            _validate_value(element, type_.item, path)
    else:
        description, python_types = _PYTHON_TYPES[type_]
        if not isinstance(value, python_types) or (isinstance(value, bool) and type_ is not BOOLEAN):
            raise DefinitionError(f"{path} must be {description}, got {value!r}.")


def _validate_struct(value: Any, struct_type: Struct, path: str) -> None:
    if not isinstance(value, dict):
        raise DefinitionError(f"{path or 'A row'} must be a dict, got {value!r}.")
    for name, field_value in value.items():
        field_path = f"{path}.{name}".lstrip(".")
        if name not in struct_type.fields:
            suggestion = suggest_name(str(name), struct_type.fields)
            raise DefinitionError(f"The export has no field {field_path!r}. {suggestion}")
        _validate_value(field_value, struct_type.fields[name], field_path)
