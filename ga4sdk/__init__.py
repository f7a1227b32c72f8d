"""Build incrementally updated tables from Google Analytics 4's raw export, on BigQuery or DuckDB."""

# The imports are lazy so that the command line starts without SQLAlchemy.
lazy from ga4sdk.assertions.standard import Assertion, never, required, unique
lazy from ga4sdk.base_tables.dimensions import VIEW_EVENTS, page_or_screen
lazy from ga4sdk.base_tables.ecommerce import PURCHASE_EVENTS, stated, transaction_id, worth
lazy from ga4sdk.base_tables.totals import Count, Distinct, HasEvent, Sum, Total
lazy from ga4sdk.builder.builder import Builder
lazy from ga4sdk.builder.context import Context
lazy from ga4sdk.builder.fields import Column, Param
lazy from ga4sdk.builder.fold import fold
lazy from ga4sdk.builder.model import Model
lazy from ga4sdk.builder.project import Project
lazy from ga4sdk.builder.publishing import Publishable
lazy from ga4sdk.builder.settings import setting
lazy from ga4sdk.builder.table_settings import (
    TableSettings,
    choice_setting,
    days_setting,
    names_setting,
    params_setting,
)
lazy from ga4sdk.engines.bigquery.warehouse import BigQuery
lazy from ga4sdk.engines.duckdb.warehouse import DuckDB
lazy from ga4sdk.errors import (
    AssertionFailedError,
    BudgetError,
    ConcurrentRunError,
    DefinitionError,
    ExportError,
    Ga4Error,
    RefusedError,
    WarehouseError,
)
lazy from ga4sdk.execution.published_tables import Outcome
lazy from ga4sdk.execution.results import Checks, Plan, PlannedTable, PublishedTable, Result
lazy from ga4sdk.export.event_row import EventRow, ItemRow
lazy from ga4sdk.export.sources import BigQueryExport, Export, FileExport
lazy from ga4sdk.external.table import Outside
lazy from ga4sdk.models.days import Days, Finality
lazy from ga4sdk.models.event import Event, EventSettings
lazy from ga4sdk.models.event_factory import EventFactory
lazy from ga4sdk.models.item_lists import attribution_window
lazy from ga4sdk.models.marts.attribution import Attribution
lazy from ga4sdk.models.marts.daily_channels import DailyChannels
lazy from ga4sdk.models.marts.items import Items
lazy from ga4sdk.models.marts.page_views import PageViews
lazy from ga4sdk.models.marts.users import Users
lazy from ga4sdk.models.session import Session
lazy from ga4sdk.models.session_events import SessionEvents
lazy from ga4sdk.models.session_model import EventReader, SessionModel
lazy from ga4sdk.models.transaction import Transaction
lazy from ga4sdk.sql.aggregates import sum_amounts
lazy from ga4sdk.sql.functions import raw_sql
lazy from ga4sdk.sql.hashing import farm_fingerprint, hash_id
lazy from ga4sdk.state.table_spec import ByKey, ByWindow, Full, Table, View
lazy from ga4sdk.traffic.channels import DIRECT, NO_MEDIUM, Touch
lazy from ga4sdk.traffic.domains import PAYMENT_PROVIDERS
lazy from ga4sdk.traffic.sites import SiteCategories
lazy from ga4sdk.traffic.touches import Rule

__all__ = [
    "DIRECT",
    "NO_MEDIUM",
    "PAYMENT_PROVIDERS",
    "PURCHASE_EVENTS",
    "VIEW_EVENTS",
    "Assertion",
    "AssertionFailedError",
    "Attribution",
    "BigQuery",
    "BigQueryExport",
    "BudgetError",
    "Builder",
    "ByKey",
    "ByWindow",
    "Checks",
    "Column",
    "ConcurrentRunError",
    "Context",
    "Count",
    "DailyChannels",
    "Days",
    "DefinitionError",
    "Distinct",
    "DuckDB",
    "Event",
    "EventFactory",
    "EventReader",
    "EventRow",
    "EventSettings",
    "Export",
    "ExportError",
    "FileExport",
    "Finality",
    "Full",
    "Ga4Error",
    "HasEvent",
    "ItemRow",
    "Items",
    "Model",
    "Outcome",
    "Outside",
    "PageViews",
    "Param",
    "Plan",
    "PlannedTable",
    "Project",
    "Publishable",
    "PublishedTable",
    "RefusedError",
    "Result",
    "Rule",
    "Session",
    "SessionEvents",
    "SessionModel",
    "SiteCategories",
    "Sum",
    "Table",
    "TableSettings",
    "Total",
    "Touch",
    "Transaction",
    "Users",
    "View",
    "WarehouseError",
    "attribution_window",
    "choice_setting",
    "days_setting",
    "farm_fingerprint",
    "fold",
    "hash_id",
    "names_setting",
    "never",
    "page_or_screen",
    "params_setting",
    "raw_sql",
    "required",
    "setting",
    "stated",
    "sum_amounts",
    "transaction_id",
    "unique",
    "worth",
]
