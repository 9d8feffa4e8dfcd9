"""Running a job in a worker process, without QGIS."""

import pytest

from thematica.core.errors import ThematicaError
from thematica.core.jobs.client import run_worker_job
from thematica.core.outputs.staging import Staging

JOB = {"kind": "packages", "inputs": {}, "settings": {}, "outputs": {}}


def test_worker_error_is_raised_in_the_parent():
    job = JOB | {"kind": "apply", "inputs": {"INPUT": [{"uri": "a.tif"}], "MODEL": "absent.thm"}}
    job["outputs"] = {"OUTPUT": "map.tif"}
    with (
        pytest.raises(ThematicaError, match=r"absent\.thm|a\.tif"),
        Staging() as staging,
        run_worker_job(job, staging),
    ):
        pytest.fail("the block ran")
    assert not staging.scratch_directory.exists()


def test_check_canceled_stops_the_job():
    def raise_interrupt():
        raise InterruptedError

    with (
        pytest.raises(InterruptedError),
        Staging() as staging,
        run_worker_job(JOB, staging, check_canceled=raise_interrupt),
    ):
        pytest.fail("the block ran")
