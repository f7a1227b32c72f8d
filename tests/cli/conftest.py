import json

import pytest
from click.testing import CliRunner

from ga4sdk.cli import main
from ga4sdk.testing import Sandbox, event, purchase, session

CONFIG = """
[export]
path = "export"
[tables.sessions]
tags = ["core"]
[tables.transactions]
[factory]
create = ["purchase"]
"""


class CliInvoker:
    def __call__(self, *arguments, code=0):
        result = CliRunner().invoke(main, [str(element) for element in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def get_json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GA4SDK_PROJECT", raising=False)
    return CliInvoker()


@pytest.fixture
def shop_rows():
    """Three days, each with one session of three events; the second day's has a purchase too."""
    rows = [purchase("T1", 30.0, at="2026-03-02 10:05:00", session=2)]
    for day in (1, 2, 3):
        rows += session("/", at=f"2026-03-0{day} 10:00:00", session=day)
        rows += [event("quiz", at=f"2026-03-0{day} 10:01:00", session=day, params={"score": day})]
    return rows


@pytest.fixture
def shop(tmp_path, shop_rows):
    directory = Sandbox(tmp_path)
    directory.put(shop_rows)
    (tmp_path / "ga4sdk.toml").write_text(CONFIG)
    return directory
