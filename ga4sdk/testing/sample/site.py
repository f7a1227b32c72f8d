"""Reference data of the sample store: products, pages, devices, locations and traffic sources."""

from typing import NamedTuple

HOST = "www.example.com"
CURRENCY = "USD"

_CATALOG = {
    "Jackets": {"Rain Shell": 129.0, "Down Parka": 249.0, "Fleece": 69.5, "Windbreaker": 79.0, "Gilet": 59.9},
    "Footwear": {"Trail Runner": 119.0, "Hiking Boot": 169.0, "Sandal": 49.5, "Wool Socks": 14.0, "Gaiters": 32.0},
    "Packs": {"Daypack": 64.0, "Trek Pack": 189.0, "Hip Bag": 27.5, "Duffel": 89.0, "Dry Bag": 18.9},
    "Camping": {"Dome Tent": 219.0, "Quilt": 139.0, "Stove": 54.0, "Lantern": 24.5, "Mug": 12.0},
    "Gadgets": {"Head Torch": 34.0, "Compass": 21.0, "Flask": 26.5, "Poles": 74.0, "Filter": 39.9},
}
CATEGORIES = tuple(_CATALOG)
PRODUCTS = tuple(name for products in _CATALOG.values() for name in products)
PRICES = tuple(price for products in _CATALOG.values() for price in products.values())
PRODUCTS_PER_CATEGORY = len(PRODUCTS) // len(CATEGORIES)


class Page(NamedTuple):
    path: str
    title: str
    page_type: str


def _build_page(parent_path: str, title: str, page_type: str) -> Page:
    return Page(f"/{parent_path}/{title.lower().replace(' ', '-')}", title, page_type)


PAGES = (
    Page("/", "Home", "home"),
    Page("/search", "Search", "search"),
    Page("/guides/layering", "How to layer", "guide"),
    Page("/login", "Sign in", "login"),
    Page("/cart", "Your cart", "cart"),
    Page("/checkout", "Checkout", "checkout"),
    Page("/thank-you", "Thank you", "receipt"),
    *(_build_page("collections/outdoor", name, "category") for name in CATEGORIES),
    *(_build_page("collections/outdoor/products", name, "product") for name in PRODUCTS),
)
PAGE_TYPES = tuple(page.page_type for page in PAGES)


class Device(NamedTuple):
    weight: float
    category: str
    brand: str
    model: str
    operating_system: str
    operating_system_version: str
    browser: str
    browser_version: str


MOBILE_DEVICES = (
    Device(30, "mobile", "Apple", "iPhone", "iOS", "iOS 18.6", "Safari", "18.6"),
    Device(16, "mobile", "Samsung", "SM-S928B", "Android", "Android 15", "Chrome", "141.0.7390.122"),
    Device(7, "mobile", "Google", "Pixel 9", "Android", "Android 16", "Chrome", "142.0.7444.102"),
    Device(4, "tablet", "Apple", "iPad", "iOS", "iOS 18.5", "Safari", "18.5"),
)
DEVICES = (
    *MOBILE_DEVICES,
    Device(24, "desktop", "Google", "Chrome", "Windows", "Windows 11", "Chrome", "142.0.7444.135"),
    Device(11, "desktop", "Apple", "Safari", "Macintosh", "Macintosh Intel 10.15", "Safari", "26.0"),
    Device(5, "desktop", "Microsoft", "Edge", "Windows", "Windows 10", "Edge", "142.0.3595.65"),
    Device(3, "desktop", "Mozilla", "Firefox", "Linux", "Linux", "Firefox", "144.0"),
)


class Location(NamedTuple):
    weight: float
    language: str
    city: str
    region: str
    country: str
    sub_continent: str
    continent: str


LOCATIONS = (
    Location(20, "en-us", "New York", "New York", "United States", "Northern America", "Americas"),
    Location(15, "en-us", "Denver", "Colorado", "United States", "Northern America", "Americas"),
    Location(13, "en-us", "Seattle", "Washington", "United States", "Northern America", "Americas"),
    Location(9, "en-ca", "Toronto", "Ontario", "Canada", "Northern America", "Americas"),
    Location(14, "en-gb", "London", "England", "United Kingdom", "Northern Europe", "Europe"),
    Location(9, "de-de", "Munich", "Bavaria", "Germany", "Western Europe", "Europe"),
    Location(6, "fr-fr", "Lyon", "Auvergne-Rhone-Alpes", "France", "Western Europe", "Europe"),
    Location(5, "pt-br", "São Paulo", "State of Sao Paulo", "Brazil", "South America", "Americas"),
    Location(5, "ja-jp", "Osaka", "Osaka", "Japan", "Eastern Asia", "Asia"),
    Location(4, "en-us", "(not set)", "(not set)", "United States", "Northern America", "Americas"),
)


class TrafficSource(NamedTuple):
    """The source of a visit. `tagging` is the link's tagging scheme: `utm`, the name of a click id, or None."""

    new_user_weight: float
    returning_user_weight: float
    channel: str
    source: str
    medium: str
    campaign: str
    referrer: str | None = None
    tagging: str | None = None
    term: str | None = None
    content: str | None = None

    @property
    def is_direct(self) -> bool:
        return self.source == "(direct)"

    @property
    def landing_query(self) -> str:
        """The landing page's query string, without the value of a click id."""
        if self.tagging == "utm":
            return f"?utm_source={self.source}&utm_medium={self.medium}&utm_campaign={self.campaign}"
        return f"?{self.tagging}=" if self.tagging else ""

    @property
    def collected_tags(self) -> tuple[str | None, str | None, str | None]:
        """The source, medium and campaign on the events. An ad click has `organic`, as in real exports."""
        if self.tagging in CLICK_ID_NAMES:
            return self.source, "organic", "(organic)"
        return (None, None, None) if self.is_direct else (self.source, self.medium, self.campaign)


def _build_referral(new_user_weight: float, returning_user_weight: float, channel: str, host: str) -> TrafficSource:
    referrer = f"https://{host}/"
    return TrafficSource(new_user_weight, returning_user_weight, channel, host, "referral", "(referral)", referrer)


CLICK_ID_NAMES = ("gclid", "msclkid")
_GOOGLE_URL, _BING_URL = "https://www.google.com/", "https://www.bing.com/"

TRAFFIC_SOURCES = (
    TrafficSource(20, 45, "Direct", "(direct)", "(none)", "(direct)"),
    TrafficSource(28, 14, "Organic Search", "google", "organic", "(organic)", _GOOGLE_URL),
    TrafficSource(3, 1, "Organic Search", "bing", "organic", "(organic)", _BING_URL),
    TrafficSource(1, 1, "Organic Search", "duckduckgo", "organic", "(organic)", "https://duckduckgo.com/"),
    TrafficSource(6, 5, "Paid Search", "google", "cpc", "brand", _GOOGLE_URL, "gclid"),
    TrafficSource(9, 2, "Paid Search", "google", "cpc", "outdoor_gear", _GOOGLE_URL, "gclid"),
    TrafficSource(2, 1, "Paid Search", "bing", "cpc", "brand", _BING_URL, "msclkid"),
    TrafficSource(3, 1, "Paid Search", "google", "cpc", "tents", _GOOGLE_URL, "utm", term="dome tent"),
    TrafficSource(
        7, 3, "Paid Social", "facebook", "cpc", "spring_sale", "https://m.facebook.com/", "utm", content="video"
    ),
    TrafficSource(2, 2, "Display", "adnetwork", "display", "reminder", None, "utm", content="300x250"),
    TrafficSource(2, 14, "Email", "newsletter", "email", "weekly", None, "utm", content="header"),
    TrafficSource(0, 4, "Email", "crm", "email", "cart_reminder", None, "utm"),
    TrafficSource(2, 1, "Affiliates", "gearguide", "affiliate", "reviews", "https://gear.example.org/", "utm"),
    _build_referral(4, 2, "Organic Social", "l.instagram.com"),
    _build_referral(2, 1, "Organic Social", "reddit.com"),
    _build_referral(2, 1, "Organic Video", "youtube.com"),
    _build_referral(3, 1, "AI Assistant", "chatgpt.com"),
    _build_referral(1, 0, "AI Assistant", "claude.ai"),
    _build_referral(3, 1, "Referral", "trails.example.net"),
    _build_referral(0, 1, "Referral", "paypal.com"),
)
DIRECT_INDEX, PAYPAL_INDEX = 0, len(TRAFFIC_SOURCES) - 1
