"""Traffic sources, as keyword arguments of `event`."""


def _build_collected_source(source=None, medium=None, campaign=None, **other_fields):
    tags = {"manual_source": source, "manual_medium": medium, "manual_campaign_name": campaign}
    return {"collected_traffic_source": tags | other_fields}


CLICK_WITHOUT_CAMPAIGN = {"page": "/?gclid=Ab1"}
CLICK_WITH_CAMPAIGN = CLICK_WITHOUT_CAMPAIGN | _build_collected_source(campaign="spring", gclid="Ab1")

TAGGED_SOURCES = (
    _build_collected_source("newsletter", "email", "weekly", manual_content="header"),
    _build_collected_source("Facebook", "CPC", "Sale", manual_term="boots"),
    _build_collected_source("google", "organic", "(organic)"),
    _build_collected_source("chatgpt.com", "referral", "(referral)"),
    _build_collected_source("google", "organic", "(organic)", gclid="Cd2"),
    _build_collected_source("safeframe.googlesyndication.com", "referral", "(referral)", gclid="Ef3"),
    _build_collected_source("google", "cpc", "brand", gclid="Gh4"),
    _build_collected_source(dclid="Ij5"),
    _build_collected_source("(direct)", "(none)", "(direct)") | {"params": {"source": "crm", "medium": "email"}},
    _build_collected_source("paypal.com", "referral") | {"page": "/?utm_source=crm&utm_medium=email"},
    {"params": {"source": "newsletter"}},
    {"params": {"source": "foo", "medium": "cpc", "campaign": "launch", "term": "tents"}},
    {"params": {"gclid": "Kl6"}},
    {"page": "/sale?utm_source=Newsletter&utm_medium=email&utm_campaign=spring%20sale"},
    {"page": "/?gclid=Mn7&utm_source=partner&utm_medium=display"},
    {"page": "/sale?msclkid=Op8#top"},
    CLICK_WITHOUT_CAMPAIGN,
    CLICK_WITH_CAMPAIGN,
)

REFERRER_SOURCES = (
    {"referrer": "https://www.google.com/"},
    {"referrer": "https://www.google.co.uk/"},
    {"referrer": "https://www.bing.com/search?q=tents"},
    {"referrer": "https://mail.google.com/"},
    {"referrer": "https://www.facebook.com/", "page": "/?fbclid=Qr9"},
    {"referrer": "https://trails.example.net/best"},
    {"referrer": "https://other.co.uk/", "page": "https://www.example.co.uk/"},
)

DIRECT_SOURCES = (
    *[{}] * 5,
    _build_collected_source("(direct)", "(none)", "(direct)"),
    _build_collected_source("paypal.com", "referral", "(referral)") | {"referrer": "https://www.paypal.com/"},
    _build_collected_source("checkout.example.com", "referral"),
    {"referrer": "https://checkout.example.com/done"},
    {"referrer": "https://www.google.com/", "params": {"ignore_referrer": "true"}},
    {"page": "/?srsltid=St0"},
)
