"""Records a warehouse of each script on each engine, which later versions must continue.

    python -m tests.state.released.record RELEASE

Run it with the released `ga4sdk` package first on the path, once for each release that changes the ledger or a private
table. Never record a release again, and keep the archives of earlier ones.
"""

import sys
import tempfile
from pathlib import Path

from tests.state.released.deployments import BigQueryDeployment, DuckDBDeployment
from tests.state.released.events import STORED_EVENTS
from tests.state.released.scripts import SCRIPTS
from tests.support.fake_bigquery import FakeBigQuery

ARCHIVES = Path(__file__).parent / "archives"


def get_archive_path(release, script, engine):
    return ARCHIVES / release / f"{script}.{engine}.tar.xz"


def record_warehouse(release, script, deployment):
    deployment.write_inputs(STORED_EVENTS)
    deployment.create_project(script).publish(deployment.warehouse)
    deployment.save_archive(get_archive_path(release, script, deployment.engine))


def record_release(release):
    (ARCHIVES / release).mkdir()
    for script in SCRIPTS:
        with tempfile.TemporaryDirectory() as directory:
            record_warehouse(release, script, DuckDBDeployment(Path(directory)))
        with tempfile.TemporaryDirectory() as directory, FakeBigQuery(split_subqueries=True) as server:
            record_warehouse(release, script, BigQueryDeployment(Path(directory), server))


if __name__ == "__main__":
    record_release(sys.argv[1])
