"""applymodel on a real Dask cluster, on this machine's loopback address."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from qgis.core import QgsProcessingFeedback

import thematica

from ..support.files import read_raster, write_raster
from ..support.running import classify_scene, get_error_message, run_processing

LOOPBACK_ARGUMENTS = ["--host", "127.0.0.1", "--no-dashboard"]
DASK_CLI_SCRIPT = "import sys; sys.modules['qgis'] = None; from dask.cli import run_cli; run_cli()"


@contextmanager
def start_dask_process(*arguments, **options):
    output_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-c", DASK_CLI_SCRIPT, *arguments], **output_options, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def start_worker(client, directory, **variables):
    worker_count = len(client.nthreads())
    arguments = (
        "worker",
        client.scheduler.address,
        "--no-nanny",
        "--nthreads",
        "1",
        *LOOPBACK_ARGUMENTS,
    )
    # As the manual says: threaded BLAS sums in another order.
    variables |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with start_dask_process(*arguments, cwd=directory, env=os.environ | variables) as process:
        client.wait_for_workers(worker_count + 1, 60)
        yield process
    while len(client.nthreads()) > worker_count:
        pass


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    address, directory = find_free_address(), tmp_path_factory.mktemp("cluster")
    port_arguments = "--port", address.rpartition(":")[2], "--dashboard-address", "127.0.0.1:0"
    with (
        start_dask_process("scheduler", *port_arguments, *LOOPBACK_ARGUMENTS, cwd=directory),
        Client(address, timeout=60, set_as_default=False) as client,
        start_worker(client, directory),
    ):
        yield client


def build_apply_parameters(scene, method="maximumlikelihood"):
    """Return parameters to apply a model to a scene of many blocks."""
    model = classify_scene(scene, method, OUTPUT_MODEL=scene.get_path("m.thm"))["OUTPUT_MODEL"]
    values = np.tile(scene.values, (1, 50, 40))
    values[:, 700:900, 300:500] = 0
    large_raster = write_raster(
        scene.get_path("large.tif"), values, nodata=0, options=["TILED=YES"]
    )
    return {"INPUT": [large_raster], "MODEL": model, "OUTPUT": scene.output}


@pytest.mark.parametrize(("method", "context"), [("randomforest", "none"), ("mlp", "mrf")])
def test_map_is_identical_even_if_a_worker_is_killed(scene, client, method, context):
    parameters = build_apply_parameters(scene, method) | {
        "CONTEXT": context,
        "EDGE_AWARE": True,
        "SWEEPS": 2,
    }
    parameters["OUTPUT_CONFIDENCE"] = scene.get_path("c.tif")
    local = run_processing("applymodel", parameters)
    expected, feedback = (local.map, read_raster(scene.get_path("c.tif"))), QgsProcessingFeedback()
    with start_worker(client, scene.directory) as worker_process:
        feedback.progressChanged.connect(
            lambda percent: worker_process.kill() if percent > 25 else None
        )
        remote = run_processing(
            "applymodel", parameters | {"SCHEDULER": client.scheduler.address}, feedback
        )
        assert worker_process.poll() == -9
    assert (
        "2 Dask workers" in remote.log and remote["UNFAMILIAR_SHARE"] == local["UNFAMILIAR_SHARE"]
    )
    assert np.array_equal(remote.map, expected[0])
    assert np.array_equal(read_raster(scene.get_path("c.tif")).data, expected[1].data)


def test_worker_with_different_or_missing_package_is_reported(scene, client):
    parameters = build_apply_parameters(scene) | {"SCHEDULER": client.scheduler.address}
    package, modified_package = (
        Path(thematica.__file__).parent,
        scene.directory / "other" / "thematica",
    )
    shutil.copytree(
        package / "core", modified_package / "core", ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copy(package / "__init__.py", modified_package)
    with (modified_package / "core" / "limits.py").open("a") as file:
        file.write("MAX_CLASSES = 3\n")
    for path, expected_message in (
        (modified_package.parent, "has another version"),
        (scene.directory, "cannot import it"),
    ):
        with start_worker(client, scene.directory, PYTHONPATH=str(path)):
            assert expected_message in get_error_message("applymodel", parameters)


def test_unreadable_path_and_invalid_scheduler_address_are_reported(scene, client, monkeypatch):
    parameters = build_apply_parameters(scene) | {"SCHEDULER": client.scheduler.address}
    # Each process has its own /proc/self/cwd, as each machine has its own disk.
    monkeypatch.chdir(scene.directory)
    local_path_parameters = parameters | {"INPUT": ["/proc/self/cwd/large.tif"]}
    assert "cannot read it; put it on storage that they share" in get_error_message(
        "applymodel", local_path_parameters
    )
    assert "no Dask scheduler answers" in get_error_message(
        "applymodel", parameters | {"SCHEDULER": "x://y"}
    )
