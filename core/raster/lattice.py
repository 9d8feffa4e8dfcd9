"""Small windows spread evenly over a raster."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from .grid import Window

_WINDOW_SIZE = 48


def get_lattice_windows(extent: Window, count: int) -> list[Window]:
    """Return at most `count` × `count` windows. A short axis of `extent` is covered whole."""

    def get_spans(length: int) -> list[tuple[int, int]]:
        if length <= count * _WINDOW_SIZE:
            return [(0, length)]
        centers = (int((step + 0.5) * length / count) for step in range(count))
        return [(center - _WINDOW_SIZE // 2, _WINDOW_SIZE) for center in centers]

    return [
        Window(col, row, width, height)
        for row, height in get_spans(extent.height)
        for col, width in get_spans(extent.width)
    ]


def read_lattice(dataset: gdal.Dataset, band_numbers: list[int], count: int) -> np.ndarray:
    """Return the stored values of the lattice windows, as (bands, windows, height, width)."""
    windows = get_lattice_windows(Window(0, 0, dataset.RasterXSize, dataset.RasterYSize), count)
    shape = len(band_numbers), windows[0].height, windows[0].width
    return np.stack(
        [dataset.ReadAsArray(*window, band_list=band_numbers).reshape(shape) for window in windows],
        axis=1,
    )
