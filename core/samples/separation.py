"""The locations of features in meters, and buffering some features out of others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import gdal, ogr, osr

from ..raster.local_projection import LocalProjection
from ..vector.buffers import BufferZones
from .splitting import compute_nearest_distances


class Footprints:
    """The geometries of hexadecimal WKB `shapes` in `crs`.

    Attributes:
        nonempty_mask: (n,) whether each shape is not empty.
        centroids: (n, 2) in meters, and 0 for an empty shape.
    """

    def __init__(self, shapes: Sequence[str], crs: str) -> None:
        self._shapes, self._crs = list(map(_parse_valid_geometry, shapes)), crs
        self._is_geographic = bool(crs and osr.SpatialReference(crs).IsGeographic())
        self.nonempty_mask = np.array([not geometry.IsEmpty() for geometry in self._shapes], bool)
        self.centroids = np.zeros((len(shapes), 2))
        if self.nonempty_mask.any():
            geometries = (geometry for geometry in self._shapes if not geometry.IsEmpty())
            points = np.array([geometry.Centroid().GetPoint_2D() for geometry in geometries])
            self._projection = LocalProjection.from_points(crs, points)
            self.centroids[self.nonempty_mask] = self._projection.to_meters(crs, points)

    def subtract_buffers(
        self, indices: np.ndarray, buffered_indices: np.ndarray, distance: float
    ) -> Iterator[tuple[int, str | None]]:
        """Yield each of `indices` that extends beyond `distance` meters from `buffered_indices`.

        With it comes the remainder of its shape as hexadecimal WKB, or None if it is unchanged.
        """
        if all(
            self._shapes[index].GetGeometryName() == "POINT"
            for index in (*indices, *buffered_indices)
        ):
            is_distant = (
                compute_nearest_distances(self.centroids[indices], self.centroids[buffered_indices])
                > distance
            )
            yield from ((index, None) for index in indices[is_distant].tolist())
            return
        # Geometries on either side of the antimeridian are compared on the same side.
        x_values = np.array([self._shapes[index].GetEnvelope()[0] for index in buffered_indices])
        central_x = float(np.copysign(180, x_values[0])) if np.abs(x_values).min() > 90 else 0.0
        forward, inverse = (
            self._projection.create_transformation(self._crs),
            self._create_inverse(central_x),
        )
        zones = BufferZones(
            [self._shapes[index] for index in buffered_indices],
            distance,
            lambda shape: _transform_geometry(shape, forward),
            lambda shape: _transform_geometry(shape, inverse),
        )
        for index in indices.tolist():
            shape = self._shapes[index]
            west, east, _, _ = shape.GetEnvelope()
            is_wrapped = self._is_geographic and max(central_x - west, east - central_x) > 180
            if is_wrapped:
                shape = _transform_geometry(_transform_geometry(shape, forward), inverse)
            remainder = zones.subtract_from(shape)
            if remainder is shape:
                yield index, None
            elif not remainder.IsEmpty():
                if is_wrapped:
                    remainder = _transform_geometry(
                        _transform_geometry(remainder, forward), self._create_inverse(west)
                    )
                yield index, bytes(remainder.ExportToIsoWkb()).hex()

    def _create_inverse(self, central_x: float) -> osr.CoordinateTransformation | None:
        """Return the transformation from meters, with longitudes within 180° of `central_x`."""
        if not self._is_geographic:
            return self._projection.create_transformation(self._crs, True)
        gdal.SetThreadLocalConfigOption("CENTER_LONG", str(central_x))
        try:
            return self._projection.create_transformation(self._crs, True)
        finally:
            gdal.SetThreadLocalConfigOption("CENTER_LONG", None)


def _parse_valid_geometry(shape: str) -> ogr.Geometry:
    if not shape:
        return ogr.Geometry(ogr.wkbPoint)
    geometry = ogr.CreateGeometryFromWkb(bytes.fromhex(shape)).GetLinearGeometry()
    return geometry.MakeValid() if geometry.GetDimension() == 2 else geometry


def _transform_geometry(
    shape: ogr.Geometry, transformation: osr.CoordinateTransformation | None
) -> ogr.Geometry:
    shape = shape.Clone()
    if transformation:
        shape.Transform(transformation)
    return shape
