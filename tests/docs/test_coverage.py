"""Tests that the reference pages are complete and match the repository."""

import re
from pathlib import Path

import pytest

import ga4sdk as ga4

ROOT = Path(__file__).parents[2]
PEER_SETTINGS = ROOT.parent / "shared/peer-settings.md"


def test_api_reference_lists_every_public_name():
    listed_names = re.findall(r"^::: ga4sdk\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert set(listed_names) - {"functions", "testing"} == set(ga4.__all__)


@pytest.mark.skipif(not PEER_SETTINGS.exists(), reason="The list of the other tools' settings is not available.")
def test_migration_guide_maps_every_peer_setting():
    expected_names = set(re.findall(r"`([^`]+)`", PEER_SETTINGS.read_text()))
    mapped_names = set(re.findall(r"`([^`\n]+)`", (ROOT / "docs/migration.md").read_text()))
    assert expected_names - mapped_names == set()


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_referenced_paths_exist(page):
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / page).read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "ga4sdk" / path).exists()] == []
