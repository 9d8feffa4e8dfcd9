"""A metric projection, for distances on the ground in any coordinate system."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from osgeo import osr

# A projection with no more scale error than this is used unchanged.
_MAX_DISTORTION = 0.01


@dataclass(frozen=True)
class LocalProjection:
    """`metric_crs` is in meters. If it is None, coordinates are used unchanged."""

    metric_crs: osr.SpatialReference | None

    @classmethod
    def from_points(cls, crs: str, points: np.ndarray) -> LocalProjection:
        """Choose a projection for (n, 2) points in a CRS given as WKT."""
        source_crs = _create_spatial_reference(crs)
        if not (source_crs.IsProjected() or source_crs.IsGeographic()):
            return cls(None)
        median_point = points[np.argsort(points[:, 0])[len(points) // 2]]
        to_degrees = osr.CoordinateTransformation(
            source_crs, _create_spatial_reference(osr.SRS_WKT_WGS84_LAT_LONG)
        )
        longitude, latitude, _ = to_degrees.TransformPoint(*median_point.tolist())
        # Whole degrees keep the blocks where they are when a feature is added.
        local_crs = _create_spatial_reference(
            f"+proj=aeqd +lon_0={longitude:.0f} +lat_0={latitude:.0f} +datum=WGS84"
        )
        if source_crs.IsProjected():
            step = 100 / source_crs.GetLinearUnits()
            test_points = cls(local_crs).to_meters(
                crs, median_point + np.array([[0, 0], [step, 0], [0, step]])
            )
            if np.allclose(np.hypot(*(test_points[1:] - test_points[0]).T), 100, _MAX_DISTORTION):
                source_crs.SetLinearUnitsAndUpdateParameters("metre", 1)
                return cls(source_crs)
        return cls(local_crs)

    def create_transformation(
        self, crs: str, inverse: bool = False
    ) -> osr.CoordinateTransformation | None:
        """Return the transformation from `crs` to meters, or its inverse; None if there is none."""
        if self.metric_crs is None or not crs:
            return None
        crs_pair = [_create_spatial_reference(crs), self.metric_crs]
        return osr.CoordinateTransformation(*(crs_pair[::-1] if inverse else crs_pair))

    def to_meters(self, crs: str, points: np.ndarray) -> np.ndarray:
        """Project (n, 2) points from `crs`."""
        transformation = self.create_transformation(crs)
        return (
            np.array(transformation.TransformPoints(points.tolist()))[:, :2]
            if transformation
            else points
        )


def _create_spatial_reference(text: str) -> osr.SpatialReference:
    reference = osr.SpatialReference()
    if text:
        reference.SetFromUserInput(text)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference
