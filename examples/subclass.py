"""Override a Session's hooks. The custom rules also apply to every downstream table.

Usage: python subclass.py EXPORT_DIRECTORY
"""

import sys
from typing import Any

import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.functions import Columns, Expression


class ShopSession(ga4.Session):
    lookback_days = 90
    key_events = ["purchase", "sign_up"]

    def source_medium_rules(self, event: ga4.EventRow) -> list[ga4.Rule]:
        partner_rule = ga4.Rule(event.url_param("ref") == "partner", source="partner", medium="affiliate")
        return [partner_rule, *super().source_medium_rules(event)]

    def channel(self, touch: ga4.Touch) -> Expression:
        return sa.case((touch.source == "partner", "Partners"), else_=super().channel(touch))


class ShopAttribution(ga4.Attribution):
    def weights(self, touch: Columns) -> dict[str, Any]:
        """Add an attribution model that splits credit equally among non-direct touches."""
        return super().weights(touch) | {"marketing": sa.case((touch.is_direct, 0), else_=1)}


def create_project(source: ga4.FileExport) -> ga4.Project:
    sessions = ShopSession(source)
    return ga4.Project([sessions, ShopAttribution(sessions)])


if __name__ == "__main__":
    print(create_project(ga4.FileExport(sys.argv[1])).publish(ga4.DuckDB("ga4.duckdb")))
