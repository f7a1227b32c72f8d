"""The `sandbox` fixture. pytest loads this plugin wherever ga4sdk is installed, so it defers its imports."""

from pathlib import Path

import pytest

lazy import ga4sdk.testing


@pytest.fixture
def sandbox(tmp_path: Path) -> "ga4sdk.testing.Sandbox":  # noqa: UP037 (pytest would evaluate it at startup)
    """Create an empty GA4 export and a DuckDB warehouse. Build models on `sandbox.source`; call `sandbox.publish`."""
    return ga4sdk.testing.Sandbox(tmp_path / "sandbox")
