"""Shape patterns of polygons that are stored as GeoPackage geometry blobs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from osgeo import ogr, osr

from ..kernels.shape_descriptors import CIRCLE_COUNT
from ..raster.ellipsoid import EllipsoidMetric
from ..raster.grid import Grid
from ..raster.ground_metric import is_georeferenced_crs
from ..vector.geopackage import extract_wkb
from .outlines import Outlines
from .silhouettes import compute_shape_patterns

# A projection's distortion is measured once in each cell of about this size.
_CELL_SIZE_METERS = 500


class PolygonEncoder:
    """Computes the patterns of polygons in `crs` (WKT, possibly empty). It is thread-safe."""

    def __init__(self, crs: str, backend: Any) -> None:
        self._backend, self._grid = backend, None
        reference = osr.SpatialReference(crs)
        # A coordinate transformation cannot be shared between threads, so each builds one, once.
        self._thread_state = threading.local()
        if is_georeferenced_crs(reference):
            # The grid's pixels are about one meter wide.
            step = 1e-5 if reference.IsGeographic() else 1 / reference.GetLinearUnits()
            self._grid = Grid(1, 1, (0, step, 0, 0, 0, step), crs)

    def compute_patterns(self, blobs: Sequence[bytes | None]) -> np.ndarray:
        """Return (blobs, `CIRCLE_COUNT`) uint64 patterns; all zero for a geometry without area."""
        geometries = [*map(extract_wkb, blobs)]
        patterns = np.zeros((len(blobs), CIRCLE_COUNT), np.uint64)
        points, ring_offsets, blob_indices, hole_mask, unsupported_mask = self._read_polygons(
            geometries
        )
        if unsupported_mask.any():
            geometries = [
                _convert_to_multipolygon(wkb) if is_unsupported else wkb
                for wkb, is_unsupported in zip(geometries, unsupported_mask, strict=True)
            ]
            points, ring_offsets, blob_indices, hole_mask, _ = self._read_polygons(geometries)
        if not len(blob_indices):
            return patterns
        object_offsets = np.flatnonzero(np.diff(blob_indices, prepend=-1, append=-1))
        outlines = Outlines(points[:, 0].copy(), points[:, 1].copy(), ring_offsets, object_offsets)
        patterns[blob_indices[object_offsets[:-1]]] = compute_shape_patterns(
            outlines, hole_mask, self._compute_ground_metric, self._backend
        )
        return patterns

    def _read_polygons(self, geometries: list[bytes]) -> Any:
        data = np.frombuffer(b"".join([*geometries, bytes(4)]), np.uint8)
        integers = np.ndarray(len(data) - 3, "<u4", data, strides=[1])
        return self._backend.read_polygons(data, integers, np.cumsum([0, *map(len, geometries)]))

    def _compute_ground_metric(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self._grid is None:
            return np.array([[1.0], [0.0], [1.0]])
        if not hasattr(self._thread_state, "metric"):
            self._thread_state.metric = EllipsoidMetric(self._grid)
        cell_size = self._grid.transform[1] * _CELL_SIZE_METERS
        cells, cell_indices = np.unique(x // cell_size + 1j * (y // cell_size), return_inverse=True)
        centers = (cells + 0.5 + 0.5j) * _CELL_SIZE_METERS
        metric = self._thread_state.metric.measure_metric_tensor(centers.real, centers.imag)
        return metric[:, cell_indices]


def _convert_to_multipolygon(data: bytes) -> bytes:
    """Return the WKB of the linear, 2D polygons in `data`. As in QGIS, damaged WKB is empty."""
    try:
        geometry = ogr.ForceToMultiPolygon(ogr.CreateGeometryFromWkb(data).GetLinearGeometry())
    except (RuntimeError, AttributeError):
        return b""
    geometry.FlattenTo2D()
    polygons = ogr.Geometry(ogr.wkbMultiPolygon)
    for member in geometry:
        if member.GetGeometryType() == ogr.wkbPolygon:
            polygons.AddGeometry(member)
    return bytes(polygons.ExportToWkb(ogr.wkbNDR))
