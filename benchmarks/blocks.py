"""A plain threaded GDAL block loop, independent of the plugin's, for the peers to run in."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from osgeo import gdal

TILE = 256

Window = tuple[int, int, int, int]
"""Column, row, width and height, in pixels."""


def list_windows(side: int, width: int = TILE, height: int = TILE) -> list[Window]:
    return [
        (column, row, min(width, side - column), min(height, side - row))
        for row in range(0, side, height)
        for column in range(0, side, width)
    ]


def read_raster(path: Path, side: int | None = None) -> np.ndarray:
    """A whole raster, or its upper left square."""
    with gdal.Open(path) as raster:
        return raster.ReadAsArray(0, 0, side, side)


def write_map(
    scene: Path, side: int, label: Callable[[np.ndarray], np.ndarray], output: Path, threads: int
) -> None:
    """Map the scene's upper left square. `label` turns (bands, y, x) into (y, x)."""
    options = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", f"NUM_THREADS={threads}"]
    target = gdal.GetDriverByName("GTiff").Create(output, side, side, 1, gdal.GDT_Byte, options)
    local, write_lock = threading.local(), threading.Lock()

    def open_scene() -> None:
        local.scene = gdal.Open(scene)

    def process_window(window: Window) -> None:
        labels = label(local.scene.ReadAsArray(*window)).astype(np.uint8, copy=False)
        with write_lock:
            target.WriteRaster(*window, labels)

    with target, ThreadPoolExecutor(threads, initializer=open_scene) as pool:
        list(pool.map(process_window, list_windows(side)))
