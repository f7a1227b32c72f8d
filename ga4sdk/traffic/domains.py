"""Builds regular expressions over lower-case hosts, in the syntax that RE2 (both engines) and Python share."""

import re
from collections.abc import Iterable

from ga4sdk.errors import DefinitionError
from ga4sdk.sql.identifiers import escape_regex

# Two-label public suffixes: first those that many countries use, then those of specific countries.
_COUNTRY_SUFFIXES = (
    r"(?:com?|net|org|edu|gov|ac|mil|gob|gouv)\.[a-z]{2}",
    r"(?:me|ltd|plc|sch|nhs|police)\.uk",
    r"(?:ne|or|go|gr|ad|ed|lg)\.jp",
    r"(?:ne|or|go|re|pe)\.kr",
    r"(?:or|go)\.(?:id|th|ke|tz|ug|cr)",
    r"(?:or|gv)\.at",
    r"(?:asn|id|(?:nsw|vic|qld|wa|sa|tas|act|nt)\.(?:gov|edu))\.au",
    r"(?:govt|school|geek|gen|kiwi)\.nz",
    r"(?:firm|gen|ind|nic|res)\.in",
    r"(?:adv|app|art|blog|dev|eco|eng|ind|inf|jus|leg|med|tur|tv)\.br",
    r"(?:biz|info|waw)\.pl",
    r"(?:biz|my|sch|web)\.id",
    r"(?:av|bel|biz|gen|k12|web)\.tr",
    r"(?:in|kiev|kyiv)\.ua",
    r"(?:gc|ab|bc|on|qc)\.ca",
    r"(?:in\.th|in\.rs|idv\.tw|nom\.es|asso\.fr|web\.za|tur\.ar|(?:uk|us|eu)\.com)",
)

# Hosting platforms, on which each subdomain has a different owner.
_HOSTING_SUFFIXES = (
    r"(?:myshopify|blogspot|wordpress|wixsite|squarespace|weebly|tumblr|substack|herokuapp|appspot|firebaseapp"
    r"|onrender|amplifyapp|mybigcommerce|bigcartel|wpengine|hs-sites|godaddysites|jimdosite)\.com",
    r"(?:github|gitlab|webflow|readthedocs|ghost|itch|pantheonsite|bubbleapps)\.io",
    r"(?:vercel|netlify|web|run|framer|lovable|replit|streamlit|railway|ngrok-free)\.app",
    r"(?:pages|workers|fly)\.dev",
    r"(?:azurewebsites|azurestaticapps|cloudfront)\.net",
    r"(?:notion|square|business)\.site",
)

REGISTRABLE_DOMAIN_PATTERN = (
    r"(?:^|\.)(\d+\.\d+\.\d+\.\d+|\[.*\]|[^.]+(?:\.(?:"
    + "|".join(_COUNTRY_SUFFIXES + _HOSTING_SUFFIXES)
    + r"|[^.]+))?)\.?$"
)
"""Captures a host's registrable domain. Matching is leftmost-first, so the longest known suffix applies."""

_PAYMENT_HOSTS = """
    paypal.* stripe.com adyen.com adyenpayments.com braintreegateway.com checkout.com mollie.com worldpay.com
    authorize.net cybersource.com 2checkout.com sagepay.com opayo.co.uk opayo.eu.elavon.com gocardless.com skrill.com
    paysafe.com trustly.com sofort.com giropay.de paydirekt.de ideal.nl bancontact.com twint.ch datatrans.com
    saferpay.com ogone.com payone.com computop-paygate.com multisafepay.com buckaroo.nl redsys.es nexi.it satispay.com
    payplug.com systempay.fr paybox.com monetico-services.com przelewy24.pl tpay.com payu.* gopay.com comgate.cz
    paytrail.com quickpay.net dibspayment.eu vipps.no mobilepay.dk vivapayments.com iyzipay.com paytr.com yookassa.ru
    razorpay.com ccavenue.com billdesk.com cashfree.com securegw.paytm.in alipay.com midtrans.com xendit.co 2c2p.com
    mercadopago.* pagseguro.uol.com.br transbank.cl paystack.com flutterwave.com payfast.co.za windcave.com moneris.com
    pay.google.com payments.google.com pay.amazon.* payments.amazon.* pay.shopify.com checkout.shopify.com
    checkout.square.site portal.afterpay.com portal.clearpay.co.uk checkout.affirm.com checkout.sezzle.com
    checkout.paddle.com checkout.revolut.com pay.klarna.com payments.klarna.com klarnapayments.com
    cardinalcommerce.com arcot.com 3dsecure.io 3dsecure.no securesuite.co.uk securesuite.net rsa3dsauth.*
    mycardsecure.com securecode.com verifiedbyvisa.com wlp-acs.com modirum.com 3dsecure-vrp.de
"""
PAYMENT_PROVIDERS = tuple(_PAYMENT_HOSTS.split())
"""The default `referral_exclusions`: payment hosts that redirect a buyer back to the site during checkout.

For a company that also refers visitors, only its checkout hosts are listed.
"""

COUNTRY_WILDCARD = ".*"
COUNTRY_SUFFIX_PATTERN = r"\.(?:com|net|org|(?:(?:com?|ne|net|org)\.)?[a-z]{2})"
_NEVER_MATCHING_PATTERN = r"[^\s\S]"
_HOST_ENTRY_PATTERN = re.compile(
    r"(?:[a-z][a-z0-9+.-]*://)?(?:\*?\.|www\.(?=[^/]*\.))?(?P<host>[^/?#]*?)\.?(?::\d+)?(?:[/?#]*)"
)


def build_hosts_pattern(entries: Iterable[str]) -> str:
    """Build a pattern for the hosts in `entries` and their subdomains. `paypal.*` matches every country's domain."""
    hosts = normalize_hosts(entries)
    return rf"(?:^|\.){build_host_alternation(hosts)}$" if hosts else _NEVER_MATCHING_PATTERN


def normalize_hosts(entries: Iterable[str]) -> list[str]:
    """Apply `normalize_host` to each of `entries`, which must not be a single string."""
    if isinstance(entries, str):
        raise DefinitionError(f"Expected a list of hosts, got the string {entries!r}. Write [{entries!r}].")
    return [normalize_host(entry) for entry in entries]


def normalize_host(entry: object) -> str:
    """Return `entry` in lower case, without scheme, `www.`, port or trailing slash.

    Raises:
        DefinitionError: If `entry` is not a string with exactly one host.
    """
    match = _HOST_ENTRY_PATTERN.fullmatch(entry.strip().lower()) if isinstance(entry, str) else None
    if match is None or not re.fullmatch(r"[^*,;\x00-\x1f]+", match["host"].removesuffix(COUNTRY_WILDCARD)):
        raise DefinitionError(
            f"{entry!r} is not a host. Each entry must be one host with no path: 'example.com' (which includes its "
            "subdomains), or 'example.*' for every country's domain."
        )
    return match["host"]


def build_host_alternation(hosts: Iterable[str]) -> str:
    """Build an unanchored group that matches any of the normalized `hosts`, grouped by suffix to keep the SQL short."""
    prefixes_by_suffix: dict[str, list[str]] = {}
    for host in sorted(set(hosts)):
        prefix, dot, last_label = host.rpartition(".")
        suffix = COUNTRY_SUFFIX_PATTERN if last_label == "*" else escape_regex(dot + last_label)
        prefixes_by_suffix.setdefault(suffix, []).append(prefix)
    alternatives = (build_literal_alternation(prefixes) + suffix for suffix, prefixes in prefixes_by_suffix.items())
    return f"(?:{'|'.join(alternatives)})"


def build_literal_alternation(literals: Iterable[str]) -> str:
    """Build an unanchored pattern that matches any of the strings in `literals`."""
    alternatives = [escape_regex(literal) for literal in sorted(set(literals))]
    return alternatives[0] if len(alternatives) == 1 else f"(?:{'|'.join(alternatives)})"
