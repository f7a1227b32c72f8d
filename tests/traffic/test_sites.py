"""Tests of `SiteCategories`."""

import csv
import random
from pathlib import Path

import duckdb
import pytest

from ga4sdk.errors import Ga4Error
from ga4sdk.traffic import sites as sites_module
from ga4sdk.traffic.sites import CATEGORIES, MAX_ENTRIES, SiteCategories

DEFAULT_SITES = SiteCategories.default()
GOOGLE_CATEGORIES_PATH = Path(__file__).parents[3] / "shared/data/google-source-categories.csv"
DIFFERENCES_FROM_GOOGLE = {
    "crunchyroll": "A streaming service: video, not social.",
    "crunchyroll.com": "A streaming service: video, not social.",
    "nicovideo.jp": "A video site like YouTube: video, not social.",
}
SOURCES_BY_CATEGORY = {
    "search": "google google.co.uk www.google.com.br uk.search.yahoo.com cn.bing.com m.baidu.com search.brave.com "
    "com.google.android.googlequicksearchbox",
    "social": "facebook m.facebook.com l.instagram.com ig fb t.co x.com threads.net pinterest.co.uk blog.naver.com",
    "video": "youtube m.youtube.com youtu.be twitch.tv tv.naver.com",
    "shopping": "amazon amazon.co.jp www.ebay.de shopping.google.com target.com",
    "ai": "chatgpt.com gemini.google.com claude.ai copilot.microsoft.com chat.deepseek.com grok.com perplexity",
    None: "google.evil.example.com notgoogle.com google.com.evil.org t.com at.co netflix.example.com mail.google.com "
    "docs.google.com accounts.google.co.uk us.mail.yahoo.co.jp com.google.android.gm aws.amazon.com blog.google "
    "target medium shop line big fb.example.com (direct) microsoft.com",
}
EXPECTED_CATEGORIES = {
    source: category for category, sources in SOURCES_BY_CATEGORY.items() for source in sources.split()
}


def classify_on_duckdb(sites, sources):
    cases = " ".join("when regexp_matches(source, ?) then ?" for _ in sites.patterns())
    values = [value for category, pattern in sites.patterns() for value in (pattern, category)]
    with duckdb.connect() as connection:
        query = f"select source, case {cases} end from (select unnest(?) as source)"
        return dict(connection.execute(query, [*values, list(sources)]).fetchall())


def load_csv(tmp_path, rows):
    (tmp_path / "sites.csv").write_text(f"source,source_category\n{rows}")
    return SiteCategories.from_csv(tmp_path / "sites.csv")


@pytest.fixture
def google_categories():
    if not GOOGLE_CATEGORIES_PATH.exists():
        pytest.skip("Google's source category file is not available")
    rows = csv.DictReader(GOOGLE_CATEGORIES_PATH.read_text().splitlines())
    return {row["source"].lower(): row["source_category"].split("_")[-1].lower() for row in rows}


def test_default_categories_in_python():
    assert {source: DEFAULT_SITES.category(source.upper()) for source in EXPECTED_CATEGORIES} == EXPECTED_CATEGORIES


def test_default_categories_on_duckdb():
    assert classify_on_duckdb(DEFAULT_SITES, EXPECTED_CATEGORIES) == EXPECTED_CATEGORIES


@pytest.mark.parametrize("category", CATEGORIES)
def test_no_built_in_entry_is_shadowed(category):
    sources = [entry.replace(".*", ".com") for entry in getattr(sites_module, category.upper())]
    assert [source for source in sources if DEFAULT_SITES.category(source) != category] == []


def test_null_source_has_no_category():
    assert DEFAULT_SITES.category(None) is None


def test_add_overrides_built_in_entry_without_mutation():
    sites = DEFAULT_SITES.add(social=["https://www.YouTube.com/"])
    assert (sites.category("m.youtube.com"), DEFAULT_SITES.category("m.youtube.com")) == ("social", "video")


def test_add_replaces_previous_entry():
    assert DEFAULT_SITES.add(ai=["a.com"]).add(video=["a.com"]).category("a.com") == "video"


def test_added_search_engine_excludes_unlisted_service_subdomains():
    sites = DEFAULT_SITES.add(search=["findit.*", "docs.findit.com"])
    expected = {"findit": "search", "eu2.findit.de": "search", "mail.findit.com": None, "docs.findit.com": "search"}
    assert classify_on_duckdb(sites, expected) == expected


def test_most_specific_entry_takes_precedence():
    generator = random.Random(1)
    hosts = ["c.b.a.site.com", "b.a.site.com", "a.site.com", "site.com", "site.*"]
    for _ in range(100):
        expected = {host: generator.choice(CATEGORIES) for host in hosts if generator.random() < 0.7}
        sites = DEFAULT_SITES.add(
            **{name: [host for host in expected if expected[host] == name] for name in CATEGORIES}
        )
        assert {host: sites.category("x." + host.replace("*", "de")) for host in expected} == expected


def test_added_name_matches_whole_source_literally():
    expected = {"c++ (forum)": "social", "c (forum)": None, "a.c++ (forum)": None}
    assert classify_on_duckdb(DEFAULT_SITES.add(social=["C++ (Forum)"]), expected) == expected


def test_csv_replaces_built_in_entries_except_ai(tmp_path):
    sites = load_csv(tmp_path, "Google.com,Search\nforum.example,source_category_social\n").add(ai=["bot.example"])
    expected = {"google.com": "search", "forum.example": "social", "facebook.com": None, "gemini.google.com": "ai"}
    assert classify_on_duckdb(sites, expected) == expected


def test_csv_with_ai_entry_replaces_built_in_ai(tmp_path):
    sites = load_csv(tmp_path, "bot.example,AI\n")
    assert (sites.category("bot.example"), sites.category("chatgpt.com")) == ("ai", None)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.com,serch", "sites.csv: 'a.com' has the unknown category 'serch'. Did you mean 'search'"),
        ("a.com,", "'a.com' has the unknown category ''"),
        (",video", "'video' has no source"),
        ("a.com,video\nwww.a.com,social", "'a.com' is listed as both video and social"),
        ("", "has no rows"),
    ],
)
def test_invalid_csv_raises_error_with_cause(tmp_path, rows, message):
    with pytest.raises(Ga4Error, match=message):
        load_csv(tmp_path, rows)


def test_max_entries_boundary():
    sites = DEFAULT_SITES.add(video=[f"site{number}.example" for number in range(MAX_ENTRIES)])
    assert classify_on_duckdb(sites, ["site4999.example"]) == {"site4999.example": "video"}
    with pytest.raises(Ga4Error, match="at most 5,000 entries, got 5,001"):
        sites.add(video=["one-more.example"])


def test_fingerprint_ignores_entry_order_and_formatting():
    assert (
        DEFAULT_SITES.add(ai=["B.com", "a.com"]).fingerprint_text
        == DEFAULT_SITES.add(ai=["www.a.com"]).add(ai=["b.com"]).fingerprint_text
    )


def test_fingerprint_distinguishes_user_entries(tmp_path):
    variants = [
        DEFAULT_SITES.add(video=["a.com"]),
        DEFAULT_SITES.add(social=["a.com"]),
        load_csv(tmp_path, "a.com,video"),
    ]
    assert DEFAULT_SITES.fingerprint_text == DEFAULT_SITES.add().fingerprint_text == ""
    assert len({sites.fingerprint_text for sites in [DEFAULT_SITES, *variants]}) == 4


def test_differences_from_google_list_are_documented(google_categories):
    built_in_categories = {
        source: category
        for source, category in classify_on_duckdb(DEFAULT_SITES, google_categories).items()
        if category
    }
    assert {
        source for source in built_in_categories if built_in_categories[source] != google_categories[source]
    } == set(DIFFERENCES_FROM_GOOGLE)
    assert (len(built_in_categories), len(google_categories)) == (354, 819)


def test_google_list_round_trips_through_from_csv(google_categories):
    assert classify_on_duckdb(SiteCategories.from_csv(GOOGLE_CATEGORIES_PATH), google_categories) == google_categories
