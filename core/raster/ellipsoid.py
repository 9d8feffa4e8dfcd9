"""The true size and shape of pixels on the ellipsoid."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from osgeo import osr

from .grid import Grid, PixelTransformer

# A `PixelTransformer` rounds to a fraction of a pixel, so its target's pixels are this small.
_STEP_RADIANS = 1e-9


class EllipsoidMetric:
    """Measures the pixels of a grid whose CRS is projected or geographic. It is not thread-safe.

    The methods take the pixels' `cols` and `rows` as arrays that broadcast together. A pixel that
    is off the globe gives NaN.
    """

    def __init__(self, grid: Grid) -> None:
        crs = osr.SpatialReference(grid.crs)
        geographic_crs = crs.CloneGeogCS()
        step = _STEP_RADIANS / geographic_crs.GetAngularUnits()
        target = replace(grid, transform=(0, step, 0, 0, 0, step), crs=geographic_crs.ExportToWkt())
        self._transformer = PixelTransformer(grid, target)
        self._semi_major = crs.GetSemiMajor()
        self._squared_axis_ratio = (crs.GetSemiMinor() / crs.GetSemiMajor()) ** 2

    def measure_areas(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the pixels' areas in square meters."""
        return np.linalg.norm(np.cross(*self._compute_edge_vectors(cols, rows)), axis=-1)

    def measure_metric_tensor(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the (3, ...) products u · u, u · v and v · v, in square meters.

        u is a step of one column, and v a step of one row.
        """
        u, v = self._compute_edge_vectors(cols, rows)
        return np.array([u * u, u * v, v * v]).sum(axis=-1)

    def _compute_edge_vectors(
        self, cols: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (..., 3) vectors of one column step and one row step, in meters."""
        diagonal = self._to_geocentric(cols + 1, rows + 1) - self._to_geocentric(cols, rows)
        antidiagonal = self._to_geocentric(cols + 1, rows) - self._to_geocentric(cols, rows + 1)
        return (diagonal + antidiagonal) / 2, (diagonal - antidiagonal) / 2

    def _to_geocentric(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """In these (..., 3) coordinates, the poles and the antimeridian need no special case."""
        longitude, latitude = np.array(self._transformer(cols, rows)) * _STEP_RADIANS
        sine = np.sin(latitude)
        radius = self._semi_major / np.sqrt(1 - (1 - self._squared_axis_ratio) * sine**2)
        axis_distance, z = radius * np.cos(latitude), radius * self._squared_axis_ratio * sine
        x, y = axis_distance * np.cos(longitude), axis_distance * np.sin(longitude)
        return np.stack([x, y, z], axis=-1)
