"""`Attribution`: multi-touch attribution of each conversion's credit and revenue."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ga4sdk.assertions.standard import Assertion, required, unique
from ga4sdk.base_tables.ecommerce import PURCHASE_EVENTS
from ga4sdk.builder.context import Context
from ga4sdk.builder.settings import setting
from ga4sdk.builder.table_settings import days_setting, names_setting
from ga4sdk.errors import DefinitionError
from ga4sdk.functions import Columns, Query, Rows, select, split, sum_amounts, when
from ga4sdk.models.marts.attribution_paths import CONVERSION_KEY, build_paths, get_lookback_date_count
from ga4sdk.models.marts.attribution_touches import (
    CLIENT_KEY_COLUMN,
    SOURCE_COLUMNS,
    build_client_key,
    build_touches_table,
)
from ga4sdk.models.session_model import SessionModel
from ga4sdk.state.table_spec import ByWindow

_DEFAULT_MAX_TOUCHES = 100
_MAX_TOUCHES_REVISION = "paths have at most max_touches touches"  # Stored in the ledger.
_AMOUNTS = {"credit": 1, "revenue": "revenue", "revenue_usd": "revenue_usd"}
_PURCHASE_COLUMN_TYPES = {
    "transaction_id": sa.String,
    "currency": sa.String,
    "revenue": sa.Double,
    "revenue_usd": sa.Double,
}
_DESCRIPTIONS = {
    "date": "The conversion's date, in the property's time zone.",
    "property_id": "The GA4 property id.",
    "conversion_id": "The event_id of the conversion.",
    "conversion_name": "The event_name of the conversion.",
    "conversion_time": "The conversion's timestamp, in UTC.",
    "transaction_id": "The transaction id, if the conversion is a purchase.",
    "user_pseudo_id": "The id of the browser or app instance that converted.",
    "revenue": "The conversion's total revenue, repeated on each touch. Sum a revenue_<model> column instead.",
    "revenue_usd": "The conversion's total revenue in US dollars, repeated on each touch.",
    "currency": "The currency of revenue.",
    "touch_number": "The touch's sequence number within the path, starting at 1.",
    "touches": "The number of touches in the path, at most max_touches.",
    "touch_time": "The touch's timestamp, in UTC. NULL in the single row of a conversion with no touch.",
    "days_before": "The time from the touch to the conversion, in days of 24 hours.",
    "session_id": "The id of the touch's session.",
    **{name: f"The touch's {name}." for name in (*SOURCE_COLUMNS, "channel")},
}


def _validate_max_touches(value: Any) -> int:
    if not isinstance(value, int) or not 3 <= value <= 1_000_000:
        raise ValueError("It must be an int from 3 to 1000000: a path keeps its first, last and last non-direct touch.")
    return value


class Attribution(SessionModel, hooks=["weights"]):
    """The table `attribution`: one row per conversion and touch, with its credit under each attribution model.

    Attributes:
        conversions: The names of the conversion events. Defaults to purchases and the Session's `key_events`.
        lookback_days: The maximum time from a touch to a conversion, in days of 24 hours.
        half_life_days: The half-life of a touch's weight in the `time_decay` model.
        max_touches: The maximum length of a path. A longer path keeps its first touch, its last non-direct touch and
            its latest touches, which receive all of the credit.
    """

    name = "attribution"
    description = "One row per conversion and touch, with its credit and revenue under each attribution model."
    incremental = ByWindow(key=build_client_key, same_days=True)
    version = 1

    conversions: Sequence[str] | None = names_setting(None)
    lookback_days: int = days_setting(30)
    half_life_days: int = days_setting(7)
    max_touches: int = setting(_DEFAULT_MAX_TOUCHES, _validate_max_touches)

    def weights(self, touch: Columns) -> dict[str, Any]:
        """Return a touch's weight under each attribution model. Each conversion's weights are normalized to sum to 1.

        Args:
            touch: The table's columns up to `channel`, plus `is_direct` and `is_last_non_direct`.

        Returns:
            A number or an expression, by attribution model name.

        Raises:
            DefinitionError: `half_life_days` is 0.
        """
        if not self.half_life_days:
            raise DefinitionError(f"{type(self).__name__}.half_life_days must be at least 1, got 0.")
        is_first, is_last = touch.touch_number == 1, touch.touch_number == touch.touches
        return {
            "first_click": when(is_first, 1),
            "last_click": when(is_last, 1),
            "last_non_direct": when(touch.is_last_non_direct, 1),
            "linear": 1,
            # The first and last touch get 40% each, and the others share 20%. A path of two touches is split equally.
            "position_based": when(is_first | is_last, 2 * (touch.touches - 2), 1),
            "time_decay": sa.func.power(0.5, touch.days_before / self.half_life_days),
        }

    def default_assertions(self) -> list[Assertion]:
        return [
            unique(*CONVERSION_KEY, "touch_number"),
            required(*CONVERSION_KEY),
            Assertion(
                "credits_add_up", _select_invalid_credits, "Each conversion's credits sum to 1.", needs=CONVERSION_KEY
            ),
        ]

    def query(self, context: Context) -> Query:
        context.depends_on("lookback_days", self.lookback_days)
        context.add_revision(_MAX_TOUCHES_REVISION)
        if self.max_touches != _DEFAULT_MAX_TOUCHES:  # Fingerprints that predate the setting stay valid.
            context.depends_on("max_touches", self.max_touches)
        paths = self.with_channel(context, self._build_paths(context))
        self._register_weights(paths, context)
        weights = self.weights(paths.c)
        credited = split(paths, weights, _AMOUNTS, within=CONVERSION_KEY, order_by="touch_number")
        descriptions = _DESCRIPTIONS | {
            f"{amount}_{model}": f"The touch's {amount} under the {model} model."
            for model in weights
            for amount in _AMOUNTS
        }
        context.describe(descriptions)
        return select({name: credited.c[name] for name in descriptions})

    def _register_weights(self, paths: Rows, context: Context) -> None:
        """Validate the result of `weights`, and add it to the fingerprint independently of the query of `paths`."""
        unbound_columns = [sa.column(name, column.type) for name, column in paths.c.items()]
        weights = self.weights(sa.select(*unbound_columns).selected_columns)
        if not isinstance(weights, dict) or not weights:
            raise DefinitionError(
                f"Model {context.model_name!r}: weights must return a non-empty dict by model name, got {weights!r}."
            )
        for name, weight in weights.items():
            if isinstance(weight, str) or name.startswith("usd"):
                raise DefinitionError(
                    f"Model {context.model_name!r}: each weight must be a number or an expression, with a name that"
                    f" does not start with 'usd', got {name!r}: {weight!r}."
                )
            context.depends_on(f"weights {name}", weight)
            context.register_hook_result(weight)

    def _build_paths(self, context: Context) -> Rows:
        conversions = self._read_conversions(context)
        date_count = get_lookback_date_count(self.lookback_days)
        touches = context.read(build_touches_table(self, context), back=date_count, key=CLIENT_KEY_COLUMN)
        return build_paths(conversions, touches, lookback_days=self.lookback_days, max_touches=self.max_touches)

    def _read_conversions(self, context: Context) -> Rows:
        """Return the deduplicated purchases and the other events that `conversions` names."""
        default_names = (*PURCHASE_EVENTS, *self.sessions(context).key_events)
        event_names = set(default_names if self.conversions is None else self.conversions)
        context.depends_on("conversions", sorted(event_names))
        purchases = context.read(self.purchases(context))
        queries = [_select_conversions(purchases).where(purchases.c.event_name.in_(sorted(event_names)))]
        if key_event_names := event_names.difference(PURCHASE_EVENTS):
            events = self.events(context, "key_events")
            columns = {
                "event_id": events.event_id,
                "event_name": events.event.name,
                "event_timestamp": events.event.timestamp,
                "user_pseudo_id": events.event.column("user_pseudo_id"),
            }
            queries.append(_select_conversions(context.read(events.store(columns, names=key_event_names))))
        return sa.union_all(*queries).subquery()


def _select_conversions(events: Rows) -> sa.Select[Any]:
    """Select the conversion columns from `events`. The purchase columns that it lacks are NULL."""
    event = events.c
    columns = {
        **{name: event[name] for name in ("date", "property_id", "user_pseudo_id")},
        CLIENT_KEY_COLUMN: build_client_key(event),
        "conversion_id": event.event_id,
        "conversion_name": event.event_name,
        "conversion_time": event.event_timestamp,
    }
    for name, type_ in _PURCHASE_COLUMN_TYPES.items():
        columns[name] = event[name] if name in event else sa.cast(None, type_)
    return select(columns)


def _select_invalid_credits(rows: Rows) -> Query:
    """Select the conversions whose credits do not sum to 1 under every attribution model."""
    conversion_key = [rows.c[name] for name in CONVERSION_KEY]
    mismatches = [sum_amounts(column) != 1 for column in rows.c if column.name.startswith("credit_")]
    return sa.select(*conversion_key).group_by(*conversion_key).having(sa.or_(sa.false(), *mismatches))
