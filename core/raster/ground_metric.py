"""Lengths on the ground."""

from __future__ import annotations

import numpy as np
from osgeo import osr

from .areas import PixelAreas
from .ellipsoid import EllipsoidMetric
from .grid import Grid

_NODE_COUNT = 65
# As for areas, the nominal metric is used within this distortion.
_MAX_DISTORTION = 0.005


def is_georeferenced_crs(crs: osr.SpatialReference) -> bool:
    """Return whether `crs` is projected or geographic."""
    return bool(crs.IsProjected() or crs.IsGeographic())


class GroundMetric:
    """A grid's metric. Without a CRS, `areas` is None and lengths are in map units."""

    def __init__(self, grid: Grid, name: str) -> None:
        crs = osr.SpatialReference(grid.crs)
        self.areas = PixelAreas(grid, name) if is_georeferenced_crs(crs) or crs.IsLocal() else None
        _, a, b, _, c, d = grid.transform
        self._nominal_metric = np.array([a * a + c * c, a * b + c * d, b * b + d * d])
        self._nominal_metric = self._nominal_metric * (
            crs.GetLinearUnits() ** 2 if self.areas else 1
        )
        self._nodes, self._grid_size = None, (grid.width, grid.height)
        if is_georeferenced_crs(crs):
            cols, rows = (np.linspace(-0.5, size - 0.5, _NODE_COUNT) for size in self._grid_size)
            nodes = EllipsoidMetric(grid).measure_metric_tensor(cols[None], rows[:, None])
            # The corners of a world map may be off the globe.
            nodes = np.where(np.isnan(nodes), np.nanmedian(nodes, (1, 2), keepdims=True), nodes)
            distortion = (
                np.abs(nodes - self._nominal_metric[:, None, None]).max()
                / self._nominal_metric.max()
            )
            if crs.IsGeographic() or distortion > _MAX_DISTORTION:
                self._nodes = nodes

    def compute_metric_tensor(self, cols: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Interpolate the (3, n) tensor of `EllipsoidMetric`; (3, 1) if `is_uniform`."""
        if self._nodes is None:
            return self._nominal_metric[:, None]
        return np.array(
            [self._interpolate_nodes(component, cols, rows) for component in self._nodes]
        )

    @property
    def is_uniform(self) -> bool:
        return self._nodes is None

    def compute_pixel_length(
        self, cols: np.ndarray, rows: np.ndarray, is_vertical: bool
    ) -> np.ndarray:
        """Return a pixel's width, or height, at these points. The shape is (1,) if `is_uniform`."""
        if self._nodes is None:
            return np.sqrt(self._nominal_metric[2 * is_vertical, None])
        return np.sqrt(self._interpolate_nodes(self._nodes[2 * is_vertical], cols, rows))

    def _interpolate_nodes(
        self, nodes: np.ndarray, cols: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        coordinates = [
            rows * ((_NODE_COUNT - 1) / self._grid_size[1]),
            cols * ((_NODE_COUNT - 1) / self._grid_size[0]),
        ]
        return np.asarray(map_coordinates(nodes, coordinates, None, 1, "nearest"))
