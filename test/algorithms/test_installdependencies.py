"""The installer, with real pip, small stub wheels, and a Python with only QGIS's packages."""

import http.server
import os
import socket
import sys
import threading
import zipfile
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingFeedback
from qgis.PyQt.QtCore import QLockFile

from thematica.algorithms import installdependencies
from thematica.algorithms.adapters.worker import client

from ..support.running import (
    get_error_message,
    get_scene_error_message,
    run_in_background,
    run_processing,
)

ALGORITHM_NAME = "installdependencies"


def write_wheel(directory, name, version="1.0", requires=(), code=""):
    module, stem = name.replace("scikit-learn", "sklearn"), f"{name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        f"{module}/__init__.py": f"__version__ = '{version}'\n{code}",
        f"{stem}.dist-info/METADATA": "\n".join(
            lines + [f"Requires-Dist: {requirement}" for requirement in requires]
        ),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        f"{stem}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def site_directory(tmp_path, launcher, monkeypatch):
    """The only packages that the worker's Python has."""
    directory = tmp_path / "site"
    directory.mkdir()
    for pattern in ("numpy*", "scipy*", "osgeo", "pip", "pip-*"):
        for path in Path(np.__file__).parents[1].glob(pattern):
            (directory / path.name).symlink_to(path)
    launcher.set_preamble(f'PYTHONPATH="{directory}" exec "{sys.executable}" -S "$@"')
    for variable in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    return directory


@pytest.fixture
def package_directory(tmp_path, site_directory, monkeypatch):
    directory = tmp_path / "Zoë's profile" / "thematica"
    for module in (client, installdependencies):
        monkeypatch.setattr(module, "get_private_package_directory", lambda: directory)
    return directory


@pytest.fixture
def wheel_directory(tmp_path):
    directory = tmp_path / "my wheels"
    directory.mkdir()
    write_wheel(
        directory, "scikit-learn", requires=["numpy", "scipy", "helper"], code="import helper"
    )
    write_wheel(directory, "helper")
    write_wheel(directory, "numpy", "99")
    write_wheel(directory, "numba", "2.0", ["numpy>=99"])
    return directory


def test_install_pins_qgis_numpy_and_a_failure_preserves_installed_packages(
    package_directory, wheel_directory, monkeypatch
):
    write_wheel(wheel_directory, "numba", "1.0", ["numpy"])
    feedback, progress = QgsProcessingFeedback(), []
    feedback.progressChanged.connect(progress.append)
    search_path, handler = list(sys.path), http.server.SimpleHTTPRequestHandler
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(handler, directory=wheel_directory)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("PIP_FIND_LINKS", f"http://127.0.0.1:{server.server_port}/")
        result = run_processing(ALGORITHM_NAME, {}, feedback)
        server.shutdown()
    monkeypatch.delenv("PIP_FIND_LINKS")

    assert (result["INSTALLED"], result["MISSING"]) == ("scikit-learn 1.0, numba 1.0", "torch")
    assert list(package_directory.iterdir()) == [Path(result["FOLDER"])]
    installed = {
        distribution.name for distribution in metadata.distributions(path=[result["FOLDER"]])
    }
    assert installed == {"scikit-learn", "numba", "helper"} and sys.path == search_path
    assert progress == sorted(progress) and len(progress) > 5 and progress[-1] == 100

    before = read_files(package_directory)
    assert run_processing(ALGORITHM_NAME, {}) == result  # With nothing to do, it needs no index.
    write_wheel(wheel_directory, "torch", code="raise OSError('no such library')")
    message = get_error_message(ALGORITHM_NAME, {"TORCH": True, "WHEELS": str(wheel_directory)})
    assert "nothing was changed: torch cannot be loaded (no such library)" in message
    assert read_files(package_directory) == before

    write_wheel(wheel_directory, "torch")
    result = run_processing(ALGORITHM_NAME, {"TORCH": "yes", "WHEELS": f'"{wheel_directory}" '})
    assert result["INSTALLED"] == "scikit-learn 1.0, numba 1.0, torch 1.0"


def test_pretrained_adds_torch_and_transformers_and_validates_the_encoder(
    package_directory, wheel_directory
):
    for name in ("numba", "torch", "transformers"):
        write_wheel(wheel_directory, name)
    parameters = {"PRETRAINED": True, "ENCODER": str(wheel_directory)}
    message = get_error_message(ALGORITHM_NAME, parameters | {"WHEELS": str(wheel_directory)})
    assert "has no config.json and no model.safetensors" in message
    result = run_processing(ALGORITHM_NAME, parameters | {"REPORT_ONLY": True})
    assert result["INSTALLED"].endswith("torch 1.0, transformers 1.0")
    assert not result["ENCODER_FOLDER"] and "has no config.json" in result.log


def test_numba_requiring_another_numpy_is_skipped(package_directory, wheel_directory):
    succeeded, result = run_in_background(ALGORITHM_NAME, {"WHEELS": str(wheel_directory)})
    assert succeeded and result["INSTALLED"] == "scikit-learn 1.0"
    assert "numba was left out" in result.log
    assert f"no release suits QGIS's numpy {np.__version__}" in result.log


def test_missing_package_error_names_the_installer_and_installs_nothing(package_directory, scene):
    assert "scikit-learn to train; run" in (
        message := get_scene_error_message(scene, "randomforest")
    )
    assert "thematica:installdependencies" in message and "TORCH" not in message
    assert "thematica:installdependencies) with TORCH on" in get_scene_error_message(scene, "mlp")
    result = run_processing(ALGORITHM_NAME, {"REPORT_ONLY": True})
    assert (result["INSTALLED"], result["MISSING"]) == ("", "scikit-learn, numba, torch")
    assert not package_directory.exists()


def test_canceling_a_stalled_download_stops_pip_and_leaves_no_files(
    package_directory, launcher, monkeypatch
):
    feedback, connection = QgsProcessingFeedback(), []
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("PIP_FIND_LINKS", f"http://127.0.0.1:{server.getsockname()[1]}/")
        threading.Thread(
            target=lambda: (connection.extend(server.accept()), feedback.cancel()), daemon=True
        ).start()
        succeeded, _ = run_in_background(ALGORITHM_NAME, {}, feedback)
    assert (
        connection
        and not succeeded
        and not launcher.is_alive()
        and not list(package_directory.iterdir())
    )
    connection[0].close()


def test_unreachable_package_index_is_reported(package_directory, monkeypatch):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "PIP_FIND_LINKS", f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}/"
        )
        monkeypatch.setenv("PIP_RETRIES", "1")
        assert "the package index cannot be reached" in get_error_message(ALGORITHM_NAME, {})
    assert not list(package_directory.iterdir())


def test_invalid_wheel_directory_lock_and_missing_pip_are_reported(
    package_directory, site_directory, wheel_directory
):
    assert "WHEELS must be a folder of .whl files" in get_error_message(
        ALGORITHM_NAME, {"WHEELS": str(site_directory)}
    )
    package_directory.mkdir(parents=True)
    lock = QLockFile(str(package_directory / "lock"))
    assert lock.tryLock(0) and "Another run is installing" in get_error_message(ALGORITHM_NAME, {})
    lock.unlock()
    for path in site_directory.glob("pip*"):
        path.unlink()
    assert "needs pip 22.2 or newer" in get_error_message(
        ALGORITHM_NAME, {"WHEELS": str(wheel_directory)}
    )
