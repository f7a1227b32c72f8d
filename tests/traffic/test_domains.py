"""Tests of the regular expressions for hosts and registrable domains."""

import re

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ga4sdk.errors import Ga4Error
from ga4sdk.traffic.domains import PAYMENT_PROVIDERS, REGISTRABLE_DOMAIN_PATTERN, build_hosts_pattern


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        yield connection


def matches_host(connection, entries, host):
    return connection.execute("select regexp_matches(?, ?)", [host, build_hosts_pattern(entries)]).fetchone()[0]


@pytest.mark.parametrize(
    ("host", "expected_domain"),
    [
        ("example.com", "example.com"),
        ("checkout.example.com", "example.com"),
        ("a.b.c.example.de", "example.de"),
        ("www.example.com.", "example.com"),
        ("a.example.co.uk", "example.co.uk"),
        ("www.example.com.au", "example.com.au"),
        ("shop.example.ne.jp", "example.ne.jp"),
        ("www.health.nsw.gov.au", "health.nsw.gov.au"),
        ("www.web.de", "web.de"),
        ("go.example.io", "example.io"),
        ("co.example.com", "example.com"),
        ("docs.ann.github.io", "ann.github.io"),
        ("github.io", "github.io"),
        ("a.notgithub.io", "notgithub.io"),
        ("acme.myshopify.com", "acme.myshopify.com"),
        ("acme.vercel.app", "acme.vercel.app"),
        ("www.пример.рф", "пример.рф"),
        ("192.168.0.1", "192.168.0.1"),
        ("[::ffff:10.0.0.1]", "[::ffff:10.0.0.1]"),
        ("localhost", "localhost"),
        ("", ""),
    ],
)
def test_extract_registrable_domain(connection, host, expected_domain):
    assert connection.execute("select regexp_extract(?, ?, 1)", [host, REGISTRABLE_DOMAIN_PATTERN]).fetchone() == (
        expected_domain,
    )


def test_domain_pattern_has_one_group_as_bigquery_requires():
    assert re.compile(REGISTRABLE_DOMAIN_PATTERN).groups == 1


@pytest.mark.parametrize(
    "entry", ["example.com", " Example.COM ", "https://www.example.com/", "*.example.com", "example.com:8443"]
)
def test_entry_matches_only_host_and_subdomains(connection, entry):
    hosts = ["example.com", "a.b.example.com", "notexample.com", "example.com.evil.org", "exampleXcom", "example.co"]
    assert [host for host in hosts if matches_host(connection, [entry], host)] == hosts[:2]


def test_wildcard_matches_country_domains(connection):
    hosts = ["paypal.com", "www.paypal.de", "paypal.co.uk", "paypal.com.au", "paypal.example.com", "mypaypal.com"]
    assert [host for host in hosts if matches_host(connection, ["paypal.*"], host)] == hosts[:4]


def test_single_label_entry_combines_with_hosts(connection):
    hosts = ["localhost", "a.com", "a.localhost.com", "a"]
    assert [host for host in hosts if matches_host(connection, ["localhost", "a.com"], host)] == hosts[:2]


@pytest.mark.parametrize("host", ["", "example.com", "."])
def test_empty_entry_list_never_matches(connection, host):
    assert not matches_host(connection, [], host)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("ab\\^$+()[]{}|'\"%-é中", min_size=1, max_size=8))
def test_regex_metacharacters_are_escaped(connection, name):
    assert matches_host(connection, [f"{name}.com"], f"{name}.com")
    assert not matches_host(connection, [f"{name}.com"], f"{name}a.com")


@pytest.mark.parametrize("entry", ["", "https://", "a.com/checkout", "a.com, b.com", ".*", "pay*.com", None, 7])
def test_invalid_host_raises_error_with_entry(entry):
    with pytest.raises(Ga4Error, match=re.escape(f"{entry!r} is not a host")):
        build_hosts_pattern([entry])


def test_string_instead_of_list_raises_error():
    with pytest.raises(Ga4Error, match=r"Write \['a\.com'\]"):
        build_hosts_pattern("a.com")


def test_payment_providers_match_only_checkout_hosts(connection):
    checkout_hosts = ["checkout.stripe.com", "www.paypal.de", "pay.google.com", "geo.cardinalcommerce.com"]
    other_hosts = ["google.com", "amazon.com", "shop.app", "klarna.com", "acme.square.expected_domain"]
    assert [
        host for host in checkout_hosts + other_hosts if matches_host(connection, PAYMENT_PROVIDERS, host)
    ] == checkout_hosts
