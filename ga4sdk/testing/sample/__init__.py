"""Generates the export of a fictional online store, of any size, for demos, tests and benchmarks."""

from ga4sdk.testing.sample.writer import write_sample_export

__all__ = ["write_sample_export"]
