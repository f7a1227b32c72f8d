import sys

import pytest

from ga4sdk.config import load_project
from ga4sdk.testing import Sandbox


class ConfigSandbox(Sandbox):
    """A directory with a config file. The working directory is another one, so paths must resolve from the file."""

    def load_config(self, text, export='[export]\npath = "export"\n'):
        (self.folder / "ga4sdk.toml").write_text(export + text)
        return load_project(self.folder / "ga4sdk.toml")

    def publish_table(self, text, table, *rows):
        self.put(*rows)
        project = self.load_config(text)
        project.publish()
        return self.rows(next(model for model in project.members() if model.name == table))


@pytest.fixture
def config(tmp_path):
    yield ConfigSandbox(tmp_path)
    sys.modules.pop("shop", None)
