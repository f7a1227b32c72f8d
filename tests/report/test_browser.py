import shutil

import pytest
import sqlalchemy as sa
from playwright.sync_api import sync_playwright

import ga4sdk as ga4
from ga4sdk.testing import event, purchase, session
from tests.report.pages import publish_report

CHROMIUM = shutil.which("chromium")
MARKUP = """</title></style><img src=x onerror="alert(1)"><script>alert(2)</script>{{ 7 * 7 }} &amp; 'é'"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def tab(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def test_page_makes_no_request_and_logs_no_error(tab, shop):
    requests, messages = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: messages.append(message.text))
    tab.goto(shop.page.path.as_uri())
    assert (requests, messages) == ([shop.page.path.as_uri()], [])


def test_bar_height_is_proportional_to_revenue(tab, shop):
    tab.goto(shop.page.path.as_uri())
    hundred, forty = (bar.bounding_box()["height"] for bar in tab.locator("#trend-2 .bar rect").all())
    assert hundred > 100
    assert forty / hundred == pytest.approx(0.4, abs=0.01)


def test_tab_switches_attribution_from_conversions_to_revenue(tab, shop):
    tab.goto(shop.page.path.as_uri())
    first_total = tab.locator("#attribution table:visible tfoot td").first
    assert first_total.inner_text() == "2.0"
    tab.get_by_text("purchase: revenue").click()
    assert first_total.inner_text() == "$140"


def test_page_fits_mobile_viewport(tab, shop):
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.goto(shop.page.path.as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_markup_in_data_and_title_is_escaped(tab, sandbox):
    class ByCampaign(ga4.Session):
        def channel(self, touch):
            return touch.campaign

    sessions = ByCampaign(sandbox.source).add_assertions(ga4.Assertion("mine", lambda rows: sa.select(rows), MARKUP))
    rows = session(f"/{MARKUP}", source="a", medium="b", campaign=MARKUP)
    rows += [purchase(currency=MARKUP, at="2026-03-01 15:00"), event(MARKUP, at="2026-03-01 15:01")]
    project = ga4.Attribution(sessions, conversions=[MARKUP])
    tab.goto(publish_report(sandbox, project, rows, title=MARKUP).path.as_uri())
    assert tab.locator("script, img").count() == 0
    assert tab.title() == MARKUP
    for selector in ("h1", "#channels", "#landing-pages", "#attribution label", "#failures", "#trend-2 svg"):
        assert MARKUP.lower() in tab.locator(selector).text_content().lower(), selector
