"""The size of a grid's pixels on the ground, on which any measure of a neighbourhood depends."""

from __future__ import annotations

import math

import numpy as np
from osgeo import osr

from .ellipsoid import EllipsoidMetric
from .grid import Grid

# Landsat's 28.5 and 30 m count as one size, as do degrees at nearby latitudes.
_MAX_SIZE_RATIO = 1.15
# Without a CRS, a smaller side is probably in degrees.
_MIN_NOMINAL_SIZE = 0.01


def measure_pixel_size(grid: Grid) -> float | None:
    """Return the square root of the central pixel's true area, in metres; None if unknown."""
    crs = osr.SpatialReference(grid.crs)
    if crs.IsProjected() or crs.IsGeographic():
        col, row = np.array([[grid.width // 2], [grid.height // 2]], float)
        size = math.sqrt(EllipsoidMetric(grid).measure_areas(col, row)[0])
    else:
        _, a, b, _, c, d = grid.transform
        size = math.sqrt(abs(a * d - b * c)) * crs.GetLinearUnits()
        # An image without a geotransform has a side of 1.
        if not grid.crs and (size == 1 or size < _MIN_NOMINAL_SIZE):
            return None
    return float(f"{size:.3g}") if size > 0 else None


def has_size_mismatch(first: float | None, second: float | None) -> bool:
    """Return whether two pixel sizes are both known, and too different to share a model."""
    if not first or not second:
        return False
    return max(first, second) > _MAX_SIZE_RATIO * min(first, second)
