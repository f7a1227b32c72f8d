import pytest

from ga4sdk.testing import Sandbox
from tests.report.pages import create_full_project, create_shop_events, publish_report


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The shop's sandbox, with every table published."""
    sandbox = Sandbox(tmp_path_factory.mktemp("shop"))
    sandbox.project = create_full_project(sandbox.source)
    sandbox.page = publish_report(sandbox, sandbox.project, create_shop_events())
    return sandbox
