"""The grid of a series, and the part of it that each scene covers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import ThematicaError
from ..raster.grid import Grid, PixelTransformer, Window
from ..raster.source import Raster

# The rasters of one scene have their edges within this fraction of its size of each other.
_FOOTPRINT_TOLERANCE = 0.1
# Scenes that cover less of their bounding box than this are of different places.
_MIN_COVERED_FRACTION = 0.02


def has_same_footprint(first: Grid, second: Grid) -> bool:
    """Return whether two grids cover about the same ground, whatever their pixel size or CRS."""
    if first == second:
        return True
    bounds = _compute_bounds(first, second) / [second.width, second.height]
    return bool(np.allclose(bounds, [[0], [1]], rtol=0, atol=_FOOTPRINT_TOLERANCE))


def compute_union_grid(anchor: Grid, scenes: Sequence[Sequence[Raster]]) -> Grid:
    """Return the grid with `anchor`'s pixels that spans the scenes, each its rasters' overlap."""
    windows = [window for scene in scenes if (window := find_covered_window(anchor, scene))]
    if not windows:
        raise ThematicaError("The rasters of each date have no area in common.")
    cols = np.array([(window.col, window.col + window.width - 1) for window in windows])
    rows = np.array([(window.row, window.row + window.height - 1) for window in windows])
    union = Window.from_pixels(cols, rows)
    if sum(window.size for window in set(windows)) < _MIN_COVERED_FRACTION * union.size:
        raise ThematicaError(
            f"The scenes lie far apart, and would span {union.width:,} × {union.height:,} pixels; "
            "check their coordinate systems, or give those of one place."
        )
    return anchor.crop_to_window(union)


def find_covered_window(
    grid: Grid, rasters: Sequence[Raster], limit: Window | None = None
) -> Window | None:
    """Return the window of `grid`, within any `limit`, whose pixel centers all `rasters` cover."""
    for raster_grid in {raster.grid for raster in rasters}:
        bounds = _compute_bounds(raster_grid, grid)
        if not np.isfinite(bounds).all():
            continue
        (left, top), (right, bottom) = np.ceil(bounds - 0.5).astype(np.int64).tolist()
        window = Window(left, top, right - left, bottom - top)
        limit = limit.intersect(window) if limit else window
    return limit if limit and min(limit.width, limit.height) > 0 else None


def _compute_bounds(source: Grid, target: Grid) -> np.ndarray:
    """Return [[left, top], [right, bottom]] of `source` in the pixel coordinates of `target`.

    They are NaN if some of `source` lies outside the domain of the target's CRS.
    """
    steps = np.linspace(0, 1, 9)
    cols, rows = np.meshgrid(steps * source.width, steps * source.height)
    points = np.reshape(PixelTransformer(source, target)(cols, rows), (2, -1))
    return np.array([points.min(axis=1), points.max(axis=1)])
