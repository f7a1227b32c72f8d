"""Tests of a session's traffic source and channel. Each case is one user, whose id is the case's name."""

import pytest

import ga4sdk as ga4
from ga4sdk.testing import event, session
from tests.support.once import once_per_engine
from tests.support.tables import filter_by_user, get_values, to_date, to_timestamp

DIRECT = ("(direct)", "(none)", None, "Direct")
GOOGLE_ADS = ("google", "cpc", None, "Paid Search")
NEWSLETTER = {"source": "newsletter", "medium": "email"}


def create_tagged_event(source=None, medium=None, campaign=None, **arguments):
    return event(params={"source": source, "medium": medium, "campaign": campaign}, **arguments)


TOUCH_CASES = {
    "no touch": (session(), DIRECT),
    "fields of different events are not mixed": (
        [
            create_tagged_event("newsletter"),
            create_tagged_event("facebook", "cpc", "sale", at=to_timestamp(1, "10:05")),
        ],
        ("newsletter", None, None, "Unassigned"),
    ),
    "lower-cased": ([create_tagged_event("CRM", "EMail", "Sale")], ("crm", "email", "Sale", "Email")),
    "gclid": (session("/?gclid=x"), GOOGLE_ADS),
    "gclid as organic": (session("/?gclid=x", source="google", medium="organic", campaign="(organic)"), GOOGLE_ADS),
    "gclid as referral": (
        session("/?gclid=x", source="safeframe.googlesyndication.com", medium="referral"),
        GOOGLE_ADS,
    ),
    "gclid with utm": (
        session("/?gclid=x&utm_source=partner&utm_medium=display"),
        ("partner", "display", None, "Display"),
    ),
    "gclid with a campaign parameter": (
        [event("session_start", params={"gclid": "x"}), event(params={"gclid": "x", "campaign": "spring"})],
        ("google", "cpc", "spring", "Paid Search"),
    ),
    "collected gclid": ([event(collected_traffic_source={"gclid": "x"})], GOOGLE_ADS),
    "gbraid": (session("/?gbraid=x"), GOOGLE_ADS),
    "wbraid": (session("/?wbraid=x"), GOOGLE_ADS),
    "msclkid": (session("/?msclkid=x"), ("bing", "cpc", None, "Paid Search")),
    "ttclid": (session("/?ttclid=x"), ("tiktok", "cpc", None, "Paid Social")),
    "li_fat_id": (session("/?li_fat_id=x"), ("linkedin", "cpc", None, "Paid Social")),
    "dclid": (session("/?dclid=x"), ("google", "display", None, "Display")),
    "unpaid click ids": (session("/?fbclid=x&srsltid=y"), DIRECT),
    "gclid in the fragment": (session("/#?gclid=x"), DIRECT),
    "collected columns precede parameters": (
        session("/?utm_source=c", source="a", params={"source": "b"}),
        ("a", None, None, "Unassigned"),
    ),
    "parameters precede utm": ([create_tagged_event("b", page="/?utm_source=c")], ("b", None, None, "Unassigned")),
    "direct falls through": (
        session("/?utm_source=c&utm_campaign=big+sale", source="(direct)", medium="(none)"),
        ("c", None, "big sale", "Unassigned"),
    ),
    "search referrer": (session(referrer="https://www.google.co.uk/"), ("google", "organic", None, "Organic Search")),
    "mail referrer": (session(referrer="https://mail.google.com/"), ("mail.google.com", "referral", None, "Referral")),
    "ignored referrer": (session(referrer="https://blog.org/", params={"ignore_referrer": True}), DIRECT),
    "later touch overrides the referrer": (
        [
            event(page="/", referrer="https://blog.org/"),
            create_tagged_event("crm", "email", at=to_timestamp(1, "10:05")),
        ],
        ("crm", "email", None, "Email"),
    ),
    "internal referral": (session(source="checkout.example.com", medium="referral"), DIRECT),
    "internal referrer": (session(referrer="https://checkout.example.com/"), DIRECT),
    "different sites under co.uk": (
        session("https://shop.co.uk/", referrer="https://blog.co.uk/"),
        ("blog.co.uk", "referral", None, "Referral"),
    ),
    "user rule": (session("/?ref=partner&gclid=x"), ("partner", "affiliate", None, "Affiliates")),
}
CHANNEL_CASES = {
    "foo/cpc": "Paid Other",
    "foo/tcp": "Paid Other",
    "foo/unpaid": "Unassigned",
    "foo/ppc-brand": "Unassigned",
    "foo/cpc/x-cross-network": "Cross-network",
    "amazon/cpc": "Paid Shopping",
    "google/cpm": "Paid Search",
    "facebook/paid_social": "Paid Social",
    "youtube/cpv": "Paid Video",
    "foo/banner": "Display",
    "foo/bar/eshop": "Organic Shopping",
    "foo/bar/workshop": "Unassigned",
    "facebook/email": "Organic Social",
    "foo/video": "Organic Video",
    "foo/organic": "Organic Search",
    "chatgpt.com/referral": "AI Assistant",
    "foo/ai-assistant": "AI Assistant",
    "foo/link": "Referral",
    "e-mail/bar": "Email",
    "foo/affiliate": "Affiliates",
    "foo/audio": "Audio",
    "sms": "SMS",
    "foo/web-push": "Mobile Push Notifications",
}
LAST_NON_DIRECT_CASES = {
    "direct twice": (
        [session(**NEWSLETTER), session(at=to_timestamp(2), session=2), session(at=to_timestamp(6), session=3)],
        ["newsletter"] * 3,
    ),
    "payment provider referral": (
        [session(**NEWSLETTER), session(at=to_timestamp(2), session=2, source="paypal.com", medium="referral")],
        ["newsletter"] * 2,
    ),
    "lookback boundary": (
        [
            session(**NEWSLETTER),
            session(at=to_timestamp(31), session=2),
            session(at=to_timestamp(31, "10:01"), session=3),
        ],
        ["newsletter", "newsletter", "(direct)"],
    ),
    "last touch of the previous session": (
        [
            session(**NEWSLETTER),
            [create_tagged_event("bing", "cpc", at=to_timestamp(1, "10:05"))],
            session(at=to_timestamp(2), session=2),
        ],
        ["newsletter", "bing"],
    ),
    "later session is ignored": (
        [session(), session(at=to_timestamp(2), session=2, **NEWSLETTER)],
        ["(direct)", "newsletter"],
    ),
}


@once_per_engine
def session_rows(sandbox):
    events_by_user = {case: events for case, (events, _) in TOUCH_CASES.items()}
    events_by_user |= {case: [create_tagged_event(*case.split("/"))] for case in CHANNEL_CASES}
    events_by_user |= {
        case: [row for events in session_events for row in events]
        for case, (session_events, _) in LAST_NON_DIRECT_CASES.items()
    }
    sandbox.put(row | {"user_pseudo_id": user} for user, events in events_by_user.items() for row in events)
    partner_rule = ga4.Rule(lambda event: event.url_param("ref") == "partner", source="Partner", medium="affiliate")
    sessions = ga4.Session(sandbox.source).add_source_medium_rules(partner_rule)
    for day_number in (1, 2):
        sessions.publish(sandbox.warehouse, start=to_date(day_number), end=to_date(day_number))
    return sandbox.publish(sessions)


@pytest.mark.parametrize("case", TOUCH_CASES)
def test_session_first_touch(session_rows, case):
    _, expected = TOUCH_CASES[case]
    assert get_values(filter_by_user(session_rows, case), "source", "medium", "campaign", "channel") == [expected]


def test_gclid_is_kept_with_manual_tags(session_rows):
    assert get_values(filter_by_user(session_rows, "gclid with utm"), "gclid") == ["x"]


@pytest.mark.parametrize(("touch", "channel"), CHANNEL_CASES.items())
def test_default_channel_group(session_rows, touch, channel):
    assert get_values(filter_by_user(session_rows, touch), "channel") == [channel]


@pytest.mark.parametrize("case", LAST_NON_DIRECT_CASES)
def test_last_non_direct_source_within_lookback(session_rows, case):
    assert get_values(filter_by_user(session_rows, case), "last_non_direct_source") == LAST_NON_DIRECT_CASES[case][1]


@pytest.mark.parametrize("case", ["direct twice", "payment provider referral"])
def test_last_non_direct_does_not_change_session_channel(session_rows, case):
    assert set(get_values(filter_by_user(session_rows, case)[1:], "channel", "last_non_direct_channel")) == {
        ("Direct", "Email")
    }


def test_custom_referral_exclusions_and_site_categories(sandbox):
    sites = ga4.SiteCategories.default().add(search=["findit.*"])
    sessions = ga4.Session(sandbox.source, preset="minimal", referral_exclusions="bank.com", site_categories=sites)
    hosts = ["login.bank.com", "paypal.com", "www.findit.de"]
    session_events = (
        session(referrer=f"https://{host}/", at=to_timestamp(number), session=number)
        for number, host in enumerate(hosts, 1)
    )
    assert get_values(sandbox.publish(sessions, *session_events), "channel") == ["Direct", "Referral", "Organic Search"]
