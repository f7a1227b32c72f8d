"""The pytest plugin."""

import subprocess
import sys
import textwrap


def test_sandbox_fixture_needs_no_configuration(tmp_path):
    test_source = """
        import sys

        assert "ga4sdk.testing" not in sys.modules, "pytest resolved the plugin's lazy import at startup"

        import ga4sdk as ga4
        from ga4sdk.testing import session

        def test_page_views(sandbox):
            (row,) = sandbox.publish(ga4.Session(sandbox.source), session("/", "/shop"))
            assert row["page_views"] == 2
    """
    (tmp_path / "test_user_model.py").write_text(textwrap.dedent(test_source))
    result = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout


def test_plugin_import_is_lazy():
    code = "import sys, ga4sdk.pytest_plugin; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlalchemy", "duckdb", "pyarrow", "numpy", "ga4sdk.testing"} & set(modules)
