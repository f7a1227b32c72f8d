"""A small shop to report on, and a parser of the page that is independent of its templates."""

from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

import ga4sdk as ga4
from ga4sdk.report import write_report
from ga4sdk.testing import event, purchase, session

_NEVER_CLOSED = {"meta", "link", "input"}


def create_shop_events():
    """Ann comes by an ad and buys after an email. Bob buys directly. Cy only looks. There is no 3 March."""
    ann, ann_again = {"user": "ann", "session": 1}, {"user": "ann", "session": 2}
    bob, cy = {"user": "bob", "session": 3}, {"user": "cy", "session": 4}
    bobs_purchase = purchase("T2", 40.0, at="2026-03-04 09:10", **bob)
    return [
        *session("/shoes?ad=1", at="2026-03-01 10:00", source="google", medium="cpc", **ann),
        event("view_item", at="2026-03-01 10:05", params={"session_engaged": "1"}, **ann),
        event("view_item", at="2026-03-01 10:06", **ann),
        *session("/shoes?mail=1", at="2026-03-02 10:00", source="news", medium="email", **ann_again),
        event("add_to_cart", at="2026-03-02 10:05", **ann_again),
        purchase("T1", 100.0, at="2026-03-02 10:10", **ann_again),
        *session("/", at="2026-03-04 09:00", **bob),
        event("view_item", at="2026-03-04 09:05", **bob),
        bobs_purchase,
        bobs_purchase,
        *session("/shoes", at="2026-03-04 11:00", **cy),
        event("view_item", at="2026-03-04 11:05", **cy),
    ]


def create_full_project(source, **settings):
    sessions, events = ga4.Session(source, **settings), ga4.Event(source, **settings)
    transactions = ga4.Transaction(source, **settings)
    return ga4.Project([sessions, events, transactions, ga4.Attribution(sessions), ga4.Days(events, sessions)])


def publish_report(sandbox, project, *rows, **options):
    sandbox.put(*rows)
    project.publish(sandbox.warehouse)
    return Page(write_report(project, sandbox.warehouse, sandbox.folder / "report.html", **options))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path, self.root = path, Element("root")
        self._open = [self.root]
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        element = SubElement(self._open[-1], tag, {name: value or "" for name, value in attributes})
        self._open += [] if tag in _NEVER_CLOSED else [element]

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        SubElement(self._open[-1], "_text").text = data

    @property
    def sections(self):
        return self.get_texts(".//h2")

    @property
    def headlines(self):
        return {_text(card[1]): _text(card.find("dd")) for card in self.root.findall(".//dl/div")}

    @property
    def notices(self):
        return self.get_texts(".//p[@class='notice']")

    def get_texts(self, path):
        return [_text(element) for element in self.root.findall(path)]

    def get_table(self, section, number=0):
        """The cells of each row that are not empty, by the row's first."""
        table = self.root.findall(f".//*[@id='{section}']//table")[number]
        rows = [[_text(cell) for cell in row if _text(cell)] for row in table.findall("tbody/tr")]
        return {first: rest for first, *rest in rows}

    def get_points(self, section):
        return self.get_texts(f".//*[@id='{section}']//svg//title")


def _text(element):
    return " ".join("".join(element.itertext()).split())
