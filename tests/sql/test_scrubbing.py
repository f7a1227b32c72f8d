"""Tests that `scrub_query_parameters` removes a parameter in every encoding, and changes nothing else."""

import pytest
import sqlalchemy as sa

from ga4sdk.export.urls import scrub_parameters
from ga4sdk.sql.relations import select

CASES = {
    ("token",): {
        "/a?token=x&b=1": "/a?b=1",
        "/a?b=1&Token=x&token=y#top": "/a?b=1#top",
        "/a?token=x&token=y": "/a",
        "/a?mytoken=x&tokens=y": "/a?mytoken=x&tokens=y",
        "/token/a?b=token": "/token/a?b=token",
        "/a?token%3Dx": "/a",
        # Fragments
        "/a#token=x": "/a",
        "/a#TOKEN=x&b=1": "/a#b=1",
        "/a?token=x#/route?token=y&b=1": "/a#/route?b=1",
        # HTML-escaped separators
        "/a?x=1&amp;token=x": "/a?x=1",
        "/a?x=1&AMP;amp;token=x&amp;y=2": "/a?x=1&amp;y=2",
        "/a?token=x&amp;y=2": "/a?y=2",
        "/a?x=1&amp%3Btoken=x": "/a?x=1",
        "/a?x=1&#38;token=x": "/a?x=1",
        # Semicolons
        "/a?x=1;token=x": "/a?x=1",
        "/a?x=1;token=x;token=y;y=2": "/a?x=1;y=2",
        "/a;token=x?y=2": "/a?y=2",
        "/a?token=x;still-the-value&y=2": "/a?y=2",
        # Nested URLs, encoded once, twice and three times
        "/a?next=%2Fb%3Fc%3D1%26token%3Dx%2By&d=2": "/a?next=%2Fb%3Fc%3D1&d=2",
        "/a?u=%2Fb%3fc%3d1%26token%3dx%2526y%26token%3Dz%26e%3D2": "/a?u=%2Fb%3fc%3d1%26e%3D2",
        "/a?u=%2Fb%3Fc%3D1%26amp%3Btoken%3Dx": "/a?u=%2Fb%3Fc%3D1",
        "/a?u=https%253A%252F%252Fx%253Ftoken%253Dx": "/a?u=https%253A%252F%252Fx",
        "/a?u=b%253Fc%253D1%2526token%253Dx%252540y%2526d%253D2&e=3": "/a?u=b%253Fc%253D1%2526d%253D2&e=3",
        "/a?u=b%25253Ftoken%25253Dx#top": "/a?u=b#top",
    },
    ("user[e mail]", "clé"): {
        "/a?user[e mail]=x&user%5be+mail%5D=y&b=1": "/a?b=1",
        "/a?u=b%3Fuser%255Be%2520mail%255D%3Dx": "/a?u=b",
        "/a?CL%C3%89=x&cl%c3%a9=y&Clé=z": "/a",
    },
    ("utm_*", "*_id"): {
        "/a?utm_source=x&b=1&UTM_term=y&user_id=7": "/a?b=1",
        "/a?b=1&my_utm_source=x&idea=y": "/a?b=1&my_utm_source=x&idea=y",
        "/a?u=b%3Fc%3D1%26order_id%3D7": "/a?u=b%3Fc%3D1",
        "example.com?utm_term=x": "example.com",
    },
    ("*",): {
        "https://example.com/reset?code=12345&b=1#top": "https://example.com/reset#top",
        "/reset?12345": "/reset",
        "/a#access_token=x&b=1": "/a",
        "/a;jsessionid=x?b=1": "/a",
        "https%3A%2F%2Fx%3Fa%3D1%26b%3D2": "https%3A%2F%2Fx",
        "Why? Q&A=fun": "Why? Q&A=fun",
        "YWJj==": "YWJj==",
    },
}


@pytest.mark.parametrize("names", CASES, ids=",".join)
def test_scrubbing_removes_only_the_named_parameters(fetch_rows, names):
    urls = sa.union_all(*(select({"url": url}) for url in CASES[names])).subquery()
    assert (
        dict(fetch_rows(sa.select(urls.c.url, scrub_parameters(urls.c.url, names).label("scrubbed")))) == CASES[names]
    )
