"""A fixture decorator that shares the result of one publish among tests."""

import pytest


def once_per_engine(publish):
    """Return a fixture that caches `publish(sandbox)` for each engine. The result must outlive the sandbox."""
    results = {}

    def get_result(sandbox):
        engine = type(sandbox.warehouse)
        if engine not in results:
            results[engine] = publish(sandbox)
        return results[engine]

    return pytest.fixture(get_result, name=publish.__name__)
