"""The area of pixels on the ground."""

from __future__ import annotations

import numpy as np
from osgeo import osr

from ..errors import ThematicaError
from .ellipsoid import EllipsoidMetric
from .grid import Grid, Window

# Areas are measured at this many pixels along each side of the grid, and interpolated between.
_NODE_COUNT = 65
# Within this distortion, as in UTM and national grids, the nominal area is used, so that a
# hectare is 100 pixels of 10 m all over the map.
_MAX_DISTORTION = 0.005


class PixelAreas:
    """The areas of a grid's pixels, in square meters on the ellipsoid.

    `uniform_area` is every pixel's area if all have the same, and otherwise None.
    """

    def __init__(self, grid: Grid, name: str) -> None:
        crs = osr.SpatialReference(grid.crs)
        if not grid.crs or not (crs.IsProjected() or crs.IsGeographic() or crs.IsLocal()):
            raise ThematicaError(
                f"'{name}' has no coordinate system, so its area in hectares is unknown."
            )
        _, a, b, _, c, d = grid.transform
        nominal_area = abs(a * d - b * c) * crs.GetLinearUnits() ** 2
        self._cols, self._rows = (
            np.linspace(0, max(1, size - 1), _NODE_COUNT) for size in (grid.width, grid.height)
        )
        areas = np.full((_NODE_COUNT, _NODE_COUNT), nominal_area)
        if not crs.IsLocal():
            areas = EllipsoidMetric(grid).measure_areas(self._cols[None], self._rows[:, None])
        if np.isnan(areas).all():
            raise ThematicaError(f"'{name}' lies off the globe; check its coordinate system.")
        self.median_area = float(np.nanmedian(areas))
        # The corners of a world map may be off the globe.
        self._areas = np.nan_to_num(areas, nan=self.median_area)
        self.uniform_area = None
        if not crs.IsGeographic() and np.allclose(
            self._areas, nominal_area, rtol=_MAX_DISTORTION, atol=0
        ):
            self.uniform_area = self.median_area = nominal_area

    def compute_window_areas(self, window: Window) -> np.ndarray:
        """Return the (height, width) areas. A pixel's area does not depend on the window."""
        if self.uniform_area:
            return np.full((window.height, window.width), self.uniform_area)
        cols = np.arange(window.col, window.col + window.width)
        rows = np.arange(window.row, window.row + window.height)
        row_areas = np.array([np.interp(cols, self._cols, row) for row in self._areas])
        positions = np.interp(rows, self._rows, np.arange(_NODE_COUNT))
        upper_nodes = np.minimum(positions.astype(int), _NODE_COUNT - 2)
        return (
            row_areas[upper_nodes]
            + np.diff(row_areas, axis=0)[upper_nodes] * (positions - upper_nodes)[:, None]
        )

    def compute_pixel_areas(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Return the (n,) areas of the pixels at (n,) `rows` and `cols`."""
        if self.uniform_area:
            return np.full(len(rows), self.uniform_area)
        row_positions, col_positions = rows / self._rows[1], cols / self._cols[1]
        top, left = (
            np.minimum(position.astype(int), _NODE_COUNT - 2)
            for position in (row_positions, col_positions)
        )
        upper, lower = (
            self._areas[row, left] + np.diff(self._areas)[row, left] * (col_positions - left)
            for row in (top, top + 1)
        )
        return upper + (lower - upper) * (row_positions - top)
