"""Monitoring a real worker process and injecting faults into it."""

import sys
import time
from pathlib import Path

from .files import DEFAULT_GEOTRANSFORM, create_spatial_reference


class Launcher:
    """An interpreter for `THEMATICA_PYTHON` that records its PID and runs a shell preamble."""

    def __init__(self, directory, monkeypatch):
        self._script, self._pid_file = directory / "python", directory / "pid"
        self.set_preamble("")
        self._script.chmod(0o755)
        monkeypatch.setenv("THEMATICA_PYTHON", str(self._script))

    def set_preamble(self, shell_lines):
        self._script.write_text(
            f'#!/bin/bash\necho $$ > "{self._pid_file}"\n{shell_lines}\n'
            f'exec "{sys.executable}" "$@"\n'
        )

    @property
    def pid(self):
        return int(self._pid_file.read_text())

    def is_alive(self):
        try:
            state = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[0]
        except OSError:
            return False
        return state != "Z"


def wait_until(condition, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def write_huge_raster(scene):
    """Write a VRT that takes minutes to classify: the scene over an upscaled copy of itself."""
    size = 100_000
    source = (
        "<SimpleSource><SourceFilename>{}</SourceFilename><SourceBand>{}</SourceBand>"
        '<SrcRect xOff="0" yOff="0" xSize="60" ySize="48"/>'
        '<DstRect xOff="0" yOff="0" xSize="{}" ySize="{}"/></SimpleSource>'
    )
    bands = "".join(
        '<VRTRasterBand dataType="UInt16">'
        + source.format(scene.raster, band, size, size)
        + source.format(scene.raster, band, 60, 48)
        + "</VRTRasterBand>"
        for band in range(1, 5)
    )
    path = scene.directory / "endless.vrt"
    path.write_text(
        f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}">'
        f"<SRS>{create_spatial_reference(32633).ExportToWkt()}</SRS>"
        f"<GeoTransform>{str(DEFAULT_GEOTRANSFORM)[1:-1]}</GeoTransform>{bands}</VRTDataset>"
    )
    return str(path)
