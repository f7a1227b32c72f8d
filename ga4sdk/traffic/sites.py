"""Classifies sources as search engines, social networks, video sites, shops and AI assistants.

The built-in lists are model-labelled: a language model compiled them from its knowledge of the web.

In those lists, `example.com` matches its subdomains too. `example.*` matches every country's domain and the bare name,
so it is used only for unambiguous names. An entry with no dot matches a whole source, as written in `utm_source`, and
`+` represents a space. The source of an Android app is its package name.
"""

import functools
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Self

import attrs

from ga4sdk.errors import DefinitionError, suggest_name
from ga4sdk.external.csv_reader import read_rows
from ga4sdk.traffic.domains import (
    COUNTRY_SUFFIX_PATTERN,
    COUNTRY_WILDCARD,
    build_host_alternation,
    build_literal_alternation,
    normalize_host,
    normalize_hosts,
)


def _parse_entries(text: str) -> tuple[str, ...]:
    return tuple(entry.replace("+", " ") for entry in text.split())


AI = _parse_entries("""
    chatgpt.com chat.openai.com claude.ai gemini.google.com bard.google.com notebooklm.google.com aistudio.google.com
    copilot.microsoft.com copilot.com copilot.cloud.microsoft m365.cloud.microsoft edgeservices.bing.com deepseek.com
    grok.com x.ai perplexity.ai meta.ai chat.mistral.ai poe.com you.com phind.com pi.ai character.ai duck.ai
    chat.qwen.ai kimi.com kimi.moonshot.cn doubao.com yuanbao.tencent.com yiyan.baidu.com chat.z.ai felo.ai iask.ai
    genspark.ai manus.im
    chatgpt openai claude gemini copilot deepseek grok perplexity
    com.openai.chatgpt com.anthropic.claude ai.perplexity.app.android com.google.android.apps.bard
""")

# Subdomains of the sites below that do not belong to the site's category.
UNCATEGORIZED = _parse_entries("""
    aws.amazon.com pay.amazon.* payments.amazon.* sellercentral.amazon.* developer.amazon.com advertising.amazon.com
    admin.shopify.com accounts.shopify.com pay.shopify.com accounts.youtube.com
""")

SHOPPING = _parse_entries("""
    amazon.* ebay.* etsy.* walmart.* aliexpress.* alibaba.* temu.* shein.* zalando.* mercadolibre.* mercadolivre.*
    shopee.* lazada.* flipkart.* taobao.* tmall.* tokopedia.* coupang.* trendyol.* hepsiburada.* wildberries.*
    wayfair.* bestbuy.* mercari.* poshmark.* vinted.* depop.* idealo.* kelkoo.* pricerunner.* pricespy.* prisjakt.*
    geizhals.* ceneo.* heureka.* skroutz.* shopzilla.* pricegrabber.* bizrate.* shopstyle.* jumia.* olx.* cdiscount.*
    shopify.com shop.app target.com wish.com jd.com 1688.com bol.com otto.de allegro.pl ozon.ru avito.ru noon.com
    newegg.com lyst.com kakaku.com gmarket.co.kr leboncoin.fr kleinanzeigen.de marktplaats.nl
    shopping.google.* shopping.yahoo.* shopping.naver.com smartstore.naver.com market.yandex.*
    item.rakuten.co.jp search.rakuten.co.jp
    shopify google+shopping google_shopping igshopping com.amazon.mshop.android.shopping
""")

VIDEO = _parse_entries("""
    youtube.* vimeo.* dailymotion.* twitch.* netflix.* hulu.* disneyplus.* primevideo.* hbomax.* peacocktv.*
    paramountplus.* crunchyroll.* bilibili.* youku.* iqiyi.* nicovideo.* rutube.* odysee.* bitchute.* wistia.*
    vidyard.* tubitv.* hotstar.* curiositystream.*
    youtu.be youtube-nocookie.com dai.ly rumble.com kick.com ted.com pluto.tv roku.com nebula.tv v.qq.com tv.naver.com
    tv.apple.com vkvideo.ru
    yt com.google.android.youtube
""")

SOCIAL = _parse_entries("""
    facebook.* instagram.* twitter.* linkedin.* pinterest.* reddit.* tiktok.* snapchat.* whatsapp.* tumblr.* quora.*
    nextdoor.* weibo.* wechat.* douyin.* xiaohongshu.* zhihu.* douban.* kuaishou.* vkontakte.* odnoklassniki.* xing.*
    flickr.* imgur.* deviantart.* behance.* dribbble.* goodreads.* letterboxd.* ravelry.* strava.* wattpad.* myspace.*
    yelp.* tripadvisor.* foursquare.* glassdoor.* meetup.* skype.* viber.* yammer.* disqus.* digg.* 9gag.* plurk.*
    blogspot.* livejournal.* typepad.* stackoverflow.* stackexchange.* researchgate.* slideshare.* scribd.* houzz.*
    producthunt.* slashdot.* stocktwits.* instapaper.* wykop.* pikabu.* tistory.* pixiv.* mixi.* ameblo.* hatenablog.*
    soundcloud.* couchsurfing.* badoo.* mewe.* stumbleupon.* diigo.* netvibes.* 4chan.* dcinside.* kaskus.*
    x.com t.co fb.com fb.me fb.watch m.me messenger.com ig.me threads.net threads.com bsky.app lnkd.in pin.it redd.it
    wa.me t.me telegram.org telegram.me discord.com discord.gg discordapp.com line.me kakao.com zalo.me vk.com vk.ru
    ok.ru mastodon.social mastodon.online mstdn.social lemmy.world truthsocial.com gab.com weixin.qq.com qzone.qq.com
    medium.com substack.com wordpress.com blogger.com weebly.com note.com ameba.jp hatena.ne.jp dev.to habr.com
    news.ycombinator.com lobste.rs superuser.com serverfault.com askubuntu.com academia.edu fandom.com last.fm
    getpocket.com flipboard.com linktr.ee steamcommunity.com ptt.cc dcard.tw band.us meneame.net dzen.ru
    groups.google.com plus.google.com blog.naver.com cafe.naver.com kin.naver.com cafe.daum.net tieba.baidu.com
    answers.yahoo.com chiebukuro.yahoo.co.jp
    fb ig insta meta x threads bluesky bsky mastodon telegram discord vk hackernews hacker+news
    com.facebook.katana com.facebook.orca com.instagram.android com.twitter.android com.linkedin.android com.pinterest
    com.reddit.frontpage com.zhiliaoapp.musically com.snapchat.android com.whatsapp org.telegram.messenger
    jp.naver.line.android
""")

SEARCH = _parse_entries("""
    google.* bing.* yahoo.* duckduckgo.* baidu.* yandex.* ecosia.* naver.* daum.* seznam.* sogou.* qwant.* startpage.*
    aol.* msn.* lycos.* dogpile.* webcrawler.* metacrawler.* mojeek.* kagi.* swisscows.* metager.* presearch.* coccoc.*
    rambler.* biglobe.* kvasir.* eniro.* najdi.* zapmeta.* oceanhero.today searx.* gibiru.* petalsearch.*
    ask.com ya.ru so.com sm.cn yep.com info.com excite.com excite.co.jp go.mail.ru search.brave.com search.goo.ne.jp
    search.smt.docomo.ne.jp websearch.rakuten.co.jp search.nifty.com search.auone.jp search.nate.com search.zum.com
    search.virgilio.it search.libero.it search.ukr.net search.lilo.org search.avg.com search.xfinity.com szukaj.onet.pl
    suche.web.de suche.gmx.net suche.t-online.de so.toutiao.com syndicatedsearch.goog
    brave com.google.android.googlequicksearchbox com.microsoft.bing com.duckduckgo.mobile.android
""")

# Search companies run hundreds of other services, so only these subdomains, and two-letter countries, are search.
SEARCH_SUBDOMAINS = _parse_entries("""
    www www2 www4 m r wap mobile search images image img lens news scholar cse encrypted html lite start noai
    ntp global malaysia espanol
""")

# A search engine that a user adds matches all of its subdomains except these.
NON_SEARCH_SUBDOMAINS = _parse_entries("mail webmail email docs drive calendar account accounts login")


CATEGORIES = ("search", "social", "video", "shopping", "ai")
MAX_ENTRIES = 5_000  # With more, the patterns approach the engines' size limits.

type CategoryPattern = tuple[str | None, str]
_ANY_SUBDOMAIN_PATTERN = r"(?:^|\.)"


@attrs.frozen
class SiteCategories:
    """An immutable mapping from sources to the categories `search`, `social`, `video`, `shopping` and `ai`.

    Create one with `default` or `from_csv`, and extend it with `add`. An entry is a host (`example.com`, including its
    subdomains), a site in every country (`example.*`, including the bare name) or a whole source (`fb`). If several of
    the user's entries match a source, the most specific one applies.

    Examples:
        >>> sites = ga4.SiteCategories.default().add(shopping=["bazaar.*"])
        >>> sites.category("www.bazaar.co.uk"), sites.category("google.com"), sites.category("example.com")
        ('shopping', 'search', None)
    """

    _entries: tuple[tuple[str, str], ...] = attrs.field(default=(), repr=lambda entries: f"<{len(entries)} sites>")
    _replaces_built_in: bool = False
    _keeps_built_in_ai: bool = False

    def __attrs_post_init__(self) -> None:
        if len(self._entries) > MAX_ENTRIES:
            raise DefinitionError(
                f"SiteCategories must have at most {MAX_ENTRIES:,} entries, got {len(self._entries):,}. "
                "Remove subdomains and country domains: 'example.*' matches them all."
            )

    @classmethod
    def default(cls) -> Self:
        """Return the built-in categories."""
        return cls()

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str]) -> Self:
        """Load categories from a CSV file, replacing the built-in ones.

        Args:
            path: A file with the columns `source` and `source_category`. A category is written as `search` or as
                `SOURCE_CATEGORY_SEARCH`.

        Returns:
            The file's categories. If it has no `ai` entry, the built-in AI assistants are kept.

        Raises:
            DefinitionError: If the file cannot be read, has no rows or over 5,000 entries, or has an invalid source,
                an unknown category or a source in two categories.
        """
        header, rows = read_rows(path, ["source", "source_category"])
        source_index, category_index = header.index("source"), header.index("source_category")
        if not rows:
            raise DefinitionError(f"{path} has no rows. Add rows such as 'example.com,search' below its header.")
        try:
            entries = _collect_entries(_parse_csv_entry(row[source_index], row[category_index]) for row in rows)
            has_ai_entries = "ai" in entries.values()
            return cls(tuple(sorted(entries.items())), replaces_built_in=True, keeps_built_in_ai=not has_ai_entries)
        except DefinitionError as error:
            raise DefinitionError(f"{path}: {error}") from None

    def add(
        self,
        *,
        search: Iterable[str] = (),
        social: Iterable[str] = (),
        video: Iterable[str] = (),
        shopping: Iterable[str] = (),
        ai: Iterable[str] = (),
    ) -> Self:
        """Return a copy with more entries, which take precedence over the built-in ones.

        Args:
            search: Entries for search engines.
            social: Entries for social networks.
            video: Entries for video sites.
            shopping: Entries for shops.
            ai: Entries for AI assistants.

        Returns:
            A new `SiteCategories`. This one is unchanged.

        Raises:
            DefinitionError: If an entry is invalid or is in two categories, or the total exceeds 5,000 entries.
        """
        sites_by_category = zip(CATEGORIES, (search, social, video, shopping, ai), strict=True)
        new_entries = _collect_entries(
            (site, category) for category, sites in sites_by_category for site in normalize_hosts(sites)
        )
        return attrs.evolve(self, entries=tuple(sorted((dict(self._entries) | new_entries).items())))

    def patterns(self) -> tuple[CategoryPattern, ...]:
        """Return the regular expressions that classify a source.

        Returns:
            Pairs of a category (None for uncategorized) and an RE2 pattern over a lower-case source. The first pair
            that matches applies.
        """
        return self._patterns

    def category(self, source: str | None) -> str | None:
        """Look up the category of a source.

        Args:
            source: A host or a source name, in any letter case.

        Returns:
            The category, or None if no entry matches.
        """
        lower_source = (source or "").lower()
        return next((category for category, pattern in self._patterns if re.search(pattern, lower_source)), None)

    # Internal: the user's entries, serialized for stored fingerprints. It is empty for the built-in categories.
    @property
    def fingerprint_text(self) -> str:
        return json.dumps([self._replaces_built_in, self._keeps_built_in_ai, self._entries]) if self._entries else ""

    @functools.cached_property
    def _patterns(self) -> tuple[CategoryPattern, ...]:
        entries = dict(self._entries)
        if self._keeps_built_in_ai:
            # Rank these among the user's entries, so that a file's google.com does not shadow gemini.google.com.
            entries = dict.fromkeys(AI, "ai") | entries
        patterns = list(_build_user_patterns(entries))
        if not self._replaces_built_in:
            patterns += _build_default_patterns()
        return tuple(patterns)


def _parse_csv_entry(source: str | None, category: str | None) -> tuple[str, str]:
    if source is None:
        raise DefinitionError(f"A row with the category {category!r} has no source. Set its source or remove the row.")
    name = re.sub(r"^source[ _]category[ _]", "", (category or "").lower())
    if name not in CATEGORIES:
        raise DefinitionError(
            f"{source!r} has the unknown category {category or ''!r}. {suggest_name(name, CATEGORIES)}"
        )
    return normalize_host(source), name


def _collect_entries(entries: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the category of each site in `entries`, or raise DefinitionError if a site has two."""
    categories: dict[str, str] = {}
    for site, category in entries:
        if categories.setdefault(site, category) != category:
            raise DefinitionError(f"{site!r} is listed as both {categories[site]} and {category}. Remove one entry.")
    return categories


def _build_default_patterns() -> Iterator[CategoryPattern]:
    yield "ai", _build_sites_pattern(AI)
    yield None, _build_sites_pattern(UNCATEGORIZED)
    yield "shopping", _build_sites_pattern(SHOPPING)
    yield "video", _build_sites_pattern(VIDEO)
    yield "social", _build_sites_pattern(SOCIAL)
    search_subdomain_pattern = rf"^(?:(?:[a-z]{{2}}|{build_literal_alternation(SEARCH_SUBDOMAINS)})\.)*"
    yield "search", _build_sites_pattern(SEARCH, search_subdomain_pattern)


def _build_user_patterns(entries: Mapping[str, str]) -> Iterator[CategoryPattern]:
    """Yield one pattern for each precedence and category in `entries`, the highest precedence first."""
    groups: dict[tuple[int, str], list[str]] = {}
    for site, category in entries.items():
        groups.setdefault((-_compute_precedence(site, entries), category), []).append(site)
    for (_, category), sites in sorted(groups.items()):
        if category == "search" and (hosts := [site for site in sites if "." in site]):
            subdomains = build_literal_alternation(NON_SEARCH_SUBDOMAINS)
            yield None, rf"{_ANY_SUBDOMAIN_PATTERN}{subdomains}\.(?:.*\.)?{build_host_alternation(hosts)}$"
        yield category, _build_sites_pattern(sites)


def _compute_precedence(site: str, entries: Mapping[str, str]) -> int:
    """Return a precedence above that of every more general entry that `site` overrides, or 0 if it overrides none."""
    parent_categories = [entries[parent] for parent in _list_parent_entries(site) if parent in entries]
    has_non_search_label = not set(site.split(".")).isdisjoint(NON_SEARCH_SUBDOMAINS)
    has_conflicting_parent = any(category != entries[site] for category in parent_categories)
    return len(parent_categories) if has_non_search_label or has_conflicting_parent else 0


def _list_parent_entries(site: str) -> set[str]:
    """List the entries that would also match `site`. For a.example.com: example.com, a.example.* and example.*."""
    labels = site.split(".")
    hosts = [".".join(labels[start:]) for start in range(len(labels) - 1)]
    wildcard_hosts = [re.sub(f"{COUNTRY_SUFFIX_PATTERN}$", COUNTRY_WILDCARD, host) for host in hosts]
    return {*hosts, *wildcard_hosts, site + COUNTRY_WILDCARD} - {site}


def _build_sites_pattern(sites: Collection[str], subdomain_pattern: str = _ANY_SUBDOMAIN_PATTERN) -> str:
    """Build a pattern for the bare names in `sites`, and for its hosts when they follow `subdomain_pattern`."""
    hosts = [site for site in sites if "." in site]
    bare_names = [name for site in sites if "." not in (name := site.removesuffix(COUNTRY_WILDCARD))]
    alternatives = []
    if bare_names:
        alternatives.append(f"^{build_literal_alternation(bare_names)}")
    if hosts:
        alternatives.append(subdomain_pattern + build_host_alternation(hosts))
    return f"(?:{'|'.join(alternatives)})$"
