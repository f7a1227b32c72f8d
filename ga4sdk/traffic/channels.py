"""Maps a touch to Google's default channel group. AI assistants are also recognized by their hosts."""

from typing import NoReturn

import attrs
import sqlalchemy as sa

from ga4sdk.errors import UnknownNameError, suggest_name
from ga4sdk.sql.constructs import NamedExpression
from ga4sdk.sql.functions import contains, lower, matches, typed_null
from ga4sdk.sql.types import TEXT, Expression
from ga4sdk.traffic.sites import SiteCategories

DIRECT = "(direct)"
"""The source of a session with no touch."""
NO_MEDIUM = "(none)"
"""The medium of a session with no touch."""
NOT_SET = "(not set)"
_PAID_MEDIUM_PATTERN = r"^(?:.*cp.*|ppc|retargeting|paid.*)$"
_SHOPPING_CAMPAIGN_PATTERN = r"(?:[^a-df-z]|^)shop|shopping"
_EMAIL_NAMES = ("email", "e-mail", "e_mail", "e mail")
_DISPLAY_MEDIUMS = ("display", "banner", "expandable", "interstitial", "cpm")
_SOCIAL_MEDIUMS = ("social", "social-network", "social-media", "sm", "social network", "social media")


@attrs.frozen(eq=False)
class Touch:
    """The argument of the `channel` hook. Each attribute is an expression, which may be NULL.

    Attributes:
        source: The source in lower case, or `(direct)` for a direct session.
        medium: The medium in lower case, or `(none)` for a direct session.
        campaign: The campaign, in its original letter case.
        category: The source's site category: `search`, `social`, `video`, `shopping` or `ai`.
    """

    source: Expression
    medium: Expression
    campaign: Expression
    category: Expression

    def __getattr__(self, name: str) -> NoReturn:
        raise UnknownNameError(f"Touch has no attribute {name!r}. {suggest_name(name, attrs.fields_dict(Touch))}")


def build_site_category(source: Expression, sites: SiteCategories) -> Expression:
    """Return the category in `sites` of the lower-case `source`, or NULL if it has none."""
    cases = [(matches(source, pattern), category or typed_null(TEXT)) for category, pattern in sites.patterns()]
    return NamedExpression(
        "site category", sa.type_coerce(sa.case(*cases), TEXT), source, sites.fingerprint_text, inline=True
    )


def build_default_channel(touch: Touch) -> Expression:
    """Return the channel of `touch`. The first matching condition decides it."""
    source, medium, campaign, category = touch.source, touch.medium, lower(touch.campaign), touch.category
    is_shopping = sa.or_(category == "shopping", matches(campaign, _SHOPPING_CAMPAIGN_PATTERN))
    is_display = medium.in_(_DISPLAY_MEDIUMS)
    paid_channel = sa.case(
        (is_shopping, "Paid Shopping"),
        (category == "search", "Paid Search"),
        (category == "social", "Paid Social"),
        (category == "video", "Paid Video"),
        (is_display, "Display"),
        else_="Paid Other",
    )
    channel = sa.case(
        (sa.and_(source == DIRECT, medium.in_([NO_MEDIUM, NOT_SET])), "Direct"),
        (contains(campaign, "cross-network"), "Cross-network"),
        (matches(medium, _PAID_MEDIUM_PATTERN), paid_channel),
        (is_display, "Display"),
        (is_shopping, "Organic Shopping"),
        (sa.or_(category == "social", medium.in_(_SOCIAL_MEDIUMS)), "Organic Social"),
        (sa.or_(category == "video", contains(medium, "video")), "Organic Video"),
        (sa.or_(category == "search", medium == "organic"), "Organic Search"),
        (sa.or_(category == "ai", medium == "ai-assistant"), "AI Assistant"),
        (medium.in_(["referral", "app", "link"]), "Referral"),
        (sa.or_(source.in_(_EMAIL_NAMES), medium.in_(_EMAIL_NAMES)), "Email"),
        (medium == "affiliate", "Affiliates"),
        (medium == "audio", "Audio"),
        (sa.or_(source == "sms", medium == "sms"), "SMS"),
        (sa.or_(matches(medium, "push$|mobile|notification"), source == "firebase"), "Mobile Push Notifications"),
        else_="Unassigned",
    )
    return NamedExpression("default channel", channel, inline=True)
