"""Runs each page's code blocks in order, in one namespace and a directory with `exports/` and a minimal config.

A block whose title is a file name is written to that file. A block titled Output is the expected standard output of
the preceding Python block.
"""

import contextlib
import inspect
import io
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import duckdb
import pytest

import ga4sdk as ga4
from ga4sdk.config import load_project
from ga4sdk.testing import Sandbox, session, to_arrow, write_sample_export
from tests.support.fake_bigquery import FakeBigQuery

ROOT = Path(__file__).parents[2]
CODE_FENCE = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
TESTED_ELSEWHERE = {("config.md", "toml"), ("dbt-and-dataform.md", "sql")}  # In tests/config and tests/report.


class CodeBlock(NamedTuple):
    language: str
    title: str
    code: str
    line_offset: int


def parse_code_blocks(page):
    text = page.read_text()
    blocks = (
        CodeBlock(match[1], match[2] or "", match[3], text.count("\n", 0, match.start(3)))
        for match in CODE_FENCE.finditer(text)
    )
    return [block for block in blocks if (page.name, block.language) not in TESTED_ELSEWHERE]


def has_samples(page):
    return any(block.language in ("python", "toml") for block in parse_code_blocks(page))


def create_test_case(page):
    return pytest.param(page, id=page.name, marks=[pytest.mark.bigquery] if page.name == "bigquery.md" else [])


class PageRunner:
    """Runs the code blocks of one page from top to bottom."""

    def __init__(self, page):
        self.page = page
        self.namespace = {"__name__": "sample"}
        self.stdout = ""

    def run_blocks(self):
        handlers = {"python": self.run_python, "toml": self.load_toml, "sql": self.run_sql, "Output": self.check_output}
        for block in parse_code_blocks(self.page):
            if "." in block.title:
                Path(block.title).write_text(block.code)
            if handler := handlers.get(block.title) or handlers.get(block.language):
                handler(block)

    def run_python(self, block):
        existing_names = set(self.namespace)
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            exec(compile("\n" * block.line_offset + block.code, self.page, "exec"), self.namespace)
        self.stdout = stdout.getvalue()
        for name in self.namespace.keys() - existing_names:
            self.check_definition(name, self.namespace[name])

    def check_definition(self, name, value):
        """Compile `value` if it is a model, or call it if it is a test function."""
        if isinstance(value, ga4.Publishable):
            assert value.tables()
        elif isinstance(value, type) and issubclass(value, ga4.SessionModel):
            assert value(ga4.FileExport("exports")).tables()
        elif name.startswith("test_"):
            value(*(Sandbox(Path(name).resolve()) for _ in inspect.signature(value).parameters))

    def load_toml(self, block):
        Path("ga4sdk.toml").write_text(block.code)
        assert load_project("ga4sdk.toml").tables()

    def run_sql(self, block):
        with duckdb.connect("ga4.duckdb") as connection:
            assert connection.sql(block.code).fetchall()

    def check_output(self, block):
        assert re.sub(r"[\d.]+ s\b", "… s", self.stdout).split() == block.code.split()


@pytest.fixture(scope="session")
def sample_export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample")
    write_sample_export(directory, days=7, events_per_day=1000)
    return directory


@pytest.fixture(autouse=True)
def working_directory(sample_export, tmp_path, monkeypatch):
    shutil.copytree(sample_export, tmp_path / "exports")
    (tmp_path / "ga4sdk.toml").write_text('[export]\npath = "exports"\n[tables.sessions]\n')
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def fake_default_client(monkeypatch):
    """Connect default BigQuery clients to a fake server, which starts on first use."""
    with contextlib.ExitStack() as stack:
        servers = []

        def create_client(dataset):
            if not servers:
                servers.append(stack.enter_context(FakeBigQuery()))
                servers[0].put_table("acme.analytics_123.events_20260301", to_arrow(session("/")))
            client = servers[0].client("acme")
            client.close = lambda: None  # The fake server closes its own HTTP sessions.
            return client

        monkeypatch.setattr("ga4sdk.engines.bigquery.catalog.create_default_client", create_client)
        monkeypatch.setattr("google.auth.default", lambda *_, **__: pytest.fail("A sample requested credentials."))
        yield


PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
MIGRATION_GUIDE = ROOT / "docs/migration.md"


@pytest.mark.parametrize(
    "page", [create_test_case(page) for page in PAGES if has_samples(page) and page != MIGRATION_GUIDE]
)
def test_samples_run_with_expected_output(page):
    PageRunner(page).run_blocks()


@pytest.mark.farmhash
def test_migration_guide_reproduces_legacy_session_ids():
    farmhash = pytest.importorskip("farmhash")
    PageRunner(MIGRATION_GUIDE).run_blocks()
    with duckdb.connect("ga4.duckdb") as connection:
        rows = connection.sql("SELECT session_id, ga_session_id, user_pseudo_id FROM sessions").fetchall()
    assert rows
    for session_id, ga_session_id, user_pseudo_id in rows:
        assert session_id % 2**64 == farmhash.Fingerprint64(f"{ga_session_id}{user_pseudo_id}")
