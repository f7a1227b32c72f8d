"""Installs the package as a user would, with no compiler, and runs it outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]

pytestmark = pytest.mark.packaging


def run(*command, cwd):
    environment = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def build_wheel(directory):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory, REPOSITORY, cwd=directory)
    return next(directory.glob("ga4sdk-*-py3-none-any.whl"))


def get_git_url(directory):
    return f"git+{REPOSITORY.as_uri()}"


@pytest.mark.parametrize("requirement", [build_wheel, get_git_url])
def test_clean_install_is_complete_and_runs_demo(requirement, tmp_path):
    home, scripts = tmp_path / "home", tmp_path / "venv" / "bin"
    home.mkdir()
    run(sys.executable, "-m", "venv", scripts.parent, cwd=home)
    run(scripts / "pip", "install", "--no-compile", "--only-binary", ":all:", requirement(tmp_path), cwd=home)

    site_packages = next(scripts.parent.glob("lib/*/site-packages"))
    tracked = run("git", "ls-files", "ga4sdk", cwd=REPOSITORY).splitlines()
    assert "ga4sdk/py.typed" in tracked
    assert [name for name in tracked if not (site_packages / name).exists()] == []

    run(scripts / "ga4sdk", "demo", cwd=home)
    assert "Ecommerce funnel" in (home / "ga4sdk-demo" / "report.html").read_text(encoding="utf-8")
