"""A small copy of a map, assembled from its blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..legend import MapClass
from .grid import Grid, Window
from .png import encode_png_uri

_MAX_SIDE_PIXELS = 800


class Preview:
    """A subsampled image of a map, for reports."""

    def __init__(self, grid: Grid, classes: Sequence[MapClass]) -> None:
        self.grid = grid
        self._step = math.ceil(max(grid.width, grid.height) / _MAX_SIDE_PIXELS)
        shape = math.ceil(grid.height / self._step), math.ceil(grid.width / self._step)
        self._labels = np.full(shape, len(classes) + 1, np.uint16)
        colors = [*((*map_class.rgb, 255) for map_class in classes), (0, 0, 0, 255), (0, 0, 0, 0)]
        self._colors = np.array(colors, np.uint8)

    def add_block(self, window: Window, labels: np.ndarray) -> None:
        """Add (height, width) class indices; the next two indices are "unclassified" and nodata."""
        step = self._step
        subsample = labels[-window.row % step :: step, -window.col % step :: step]
        top, left = math.ceil(window.row / step), math.ceil(window.col / step)
        self._labels[top : top + subsample.shape[0], left : left + subsample.shape[1]] = subsample

    @property
    def has_unclassified(self) -> bool:
        return bool((self._labels == len(self._colors) - 2).any())

    def to_data_uri(self) -> str:
        """Return the image, north up, as a PNG data URI."""
        is_south_up = self.grid.transform[5] > 0
        return encode_png_uri(self._colors[self._labels[::-1] if is_south_up else self._labels])
