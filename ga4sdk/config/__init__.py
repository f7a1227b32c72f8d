"""Reads a `Project` from `ga4sdk.toml` or from a Python file."""

from ga4sdk.config.loader import load_project

__all__ = ["load_project"]
