import math

import pytest

from thematica.core.kernels import WORK_THRESHOLDS
from thematica.core.raster.source import configure_gdal

from .support.scene import Scene

configure_gdal()


@pytest.fixture(scope="session")
def qgis():
    """A real QGIS application with the plugin loaded, as `qgis_process` loads it."""
    from qgis.analysis import QgsNativeAlgorithms
    from qgis.core import QgsApplication, QgsCoordinateTransform

    import thematica

    application = QgsApplication([], False)
    application.initQgis()
    native = QgsNativeAlgorithms()
    application.processingRegistry().addProvider(native)
    plugin = thematica.classFactory(None)
    plugin.initProcessing()
    yield application
    plugin.unload()
    # Cached transforms would be freed at exit, after PROJ has gone, and crash the process.
    QgsCoordinateTransform.invalidateCache()


@pytest.fixture
def force_backend(monkeypatch):
    """Return a function that makes every kernel use "numpy" or "numba" until the test ends."""

    def set_backend(backend_name):
        threshold = {"numpy": math.inf, "numba": -math.inf}[backend_name]
        if backend_name == "numba":
            pytest.importorskip("numba")
        for kernel_name in WORK_THRESHOLDS:
            monkeypatch.setitem(WORK_THRESHOLDS, kernel_name, threshold)

    return set_backend


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)
