"""More band files and threads than the process has file descriptors."""

import os
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from qgis.core import QgsProcessingException

from ..support.files import read_raster, write_raster
from ..support.running import build_command, run_processing

resource = pytest.importorskip("resource")


@contextmanager
def limit_descriptors():
    limits, lowest_free = resource.getrlimit(resource.RLIMIT_NOFILE), os.dup(1)
    os.close(lowest_free)
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_band_file_count_may_exceed_the_descriptor_limit(scene):
    values = np.arange(1, 151, dtype="u1")[:, None, None] * np.ones((1, 300, 300), "u1")
    paths = [
        write_raster(scene.get_path(f"day{index}.tif"), band, nodata=0, options=["COMPRESS=LZW"])
        for index, band in enumerate(values)
    ]
    process = subprocess.run(
        build_command("prepareimagery", {"INPUT": paths, "THREADS": 16, "OUTPUT": scene.output}),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)),
    )
    assert process.returncode == 0, process.stderr
    assert np.array_equal(read_raster(scene.output), values)


def test_descriptor_exhaustion_is_not_reported_as_a_missing_file(scene):
    with pytest.raises(QgsProcessingException, match="too many files"), limit_descriptors():
        run_processing("prepareimagery", {"INPUT": [scene.raster], "OUTPUT": scene.output})
