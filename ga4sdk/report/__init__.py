"""Generates files about published tables: an HTML report, and declarations for dbt and Dataform."""

from ga4sdk.report.page import write_report

__all__ = ["write_report"]
