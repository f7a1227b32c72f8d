"""Runs the examples in docstrings in a temporary directory that has a sample export in `exports/`."""

import shutil
from pathlib import Path

import pytest
import sqlalchemy as sa

import ga4sdk as ga4
from ga4sdk.testing import write_sample_export

_ROOT = Path(__file__).parent


def pytest_ignore_collect(collection_path):
    """Search only the package for examples. Its `__main__` would run the command line."""
    is_support_file = "tests" in collection_path.relative_to(_ROOT).parts and not collection_path.match("test_*.py")
    return (collection_path.suffix == ".py" and is_support_file) or collection_path.name == "__main__.py" or None


@pytest.fixture(scope="session")
def docstring_export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docstring_export")
    write_sample_export(directory, days=3, events_per_day=200)
    return directory


@pytest.fixture(autouse=True)
def prepare_docstring_example(request):
    if isinstance(request.node, pytest.DoctestItem):
        directory = request.getfixturevalue("tmp_path")
        shutil.copytree(request.getfixturevalue("docstring_export"), directory / "exports")
        request.getfixturevalue("monkeypatch").chdir(directory)
        request.getfixturevalue("doctest_namespace").update(ga4=ga4, sa=sa)
