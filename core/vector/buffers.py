"""Erase everything within a distance of some geometries, in time proportional to their size.

GEOS buffers an outline in about the square of its vertex count where the distance is large
against its detail. So a long outline is buffered in short sections, and only where needed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from osgeo import ogr

from .parts import iterate_parts

# Straight segments in a quarter of a buffer's circle.
_QUADRANT_SEGMENTS = 16
# Segments that are buffered in one call, and segments whose buffers are merged into one zone.
_SECTION_SEGMENTS = 8
_ZONE_SEGMENTS = 1024
# The convex hull of a path within this many radii has a buffer under 0.3% wider than the path's.
_MAX_HULL_SIZE = 0.15
# A geometry with less WKB than this, about 128 vertices, is buffered whole.
_MAX_SIMPLE_BYTES = 2048

GeometryTransform = Callable[[ogr.Geometry], ogr.Geometry]


class BufferZones:
    """The area within `distance` metres of `geometries`.

    `to_meters` and `from_meters` copy a geometry to and from a plane in metres.
    """

    def __init__(
        self,
        geometries: Sequence[ogr.Geometry],
        distance: float,
        to_meters: GeometryTransform,
        from_meters: GeometryTransform,
    ) -> None:
        # Chords cut inside a circle, so it is widened until they touch it.
        self._radius = distance / math.cos(math.pi / 4 / _QUADRANT_SEGMENTS)
        self._from_meters = from_meters
        # Each is a finished zone, or the (n, 2) vertices of a path that is buffered on first use.
        self._sources: list[ogr.Geometry | np.ndarray] = []
        self._interior_indices: set[int] = set()
        envelopes = []
        for geometry in map(to_meters, geometries):
            for source, bounds, is_interior in self._divide_geometry(geometry):
                if is_interior:
                    self._interior_indices.add(len(self._sources))
                self._sources.append(source)
                envelopes.append(bounds.GetEnvelope())
        self._order = np.argsort(np.array(envelopes)[:, 0])
        self._envelopes = np.array(envelopes)[self._order].T.copy()
        self._max_width = (self._envelopes[1] - self._envelopes[0]).max()
        self._get_zone = cache(self._build_zone)

    def subtract_from(self, geometry: ogr.Geometry) -> ogr.Geometry:
        """Return the part of `geometry` outside the zones: itself if it touches none."""
        west, east, south, north = self._envelopes
        min_x, max_x, min_y, max_y = geometry.GetEnvelope()
        span = slice(west.searchsorted(min_x - self._max_width), west.searchsorted(max_x, "right"))
        is_near = (east[span] >= min_x) & (south[span] <= max_y) & (north[span] >= min_y)
        indices = self._order[span][is_near].tolist()
        zone_indices = [index for index in indices if index not in self._interior_indices]
        geometry = self._subtract_zones(geometry, zone_indices) if zone_indices else geometry
        # What is left is clear of every outline, so each part is wholly inside or outside.
        for index in self._interior_indices.intersection(indices):
            _, interior, _ = self._get_zone(index)
            parts = list(iterate_parts(geometry))
            outside_parts = [member for member in parts if not interior.Intersects(member)]
            if len(outside_parts) < len(parts):
                remainder = ogr.Geometry(geometry.GetGeometryType())
                for member in outside_parts:
                    remainder.AddGeometry(member)
                geometry = remainder
        return geometry

    def _subtract_zones(self, geometry: ogr.Geometry, indices: list[int]) -> ogr.Geometry:
        # Preparing the larger geometry of a pair avoids converting it for every test.
        prepared, size = geometry.CreatePreparedGeometry(), geometry.WkbSize()
        zones = [
            zone
            for zone, prepared_zone, zone_size in map(self._get_zone, indices)
            if (
                prepared.Intersects(zone)
                if zone_size < size
                else prepared_zone.Intersects(geometry)
            )
        ]
        return geometry.Difference(_merge_polygons(zones)) if zones else geometry

    def _divide_geometry(
        self, geometry: ogr.Geometry
    ) -> Iterator[tuple[ogr.Geometry | np.ndarray, ogr.Geometry, bool]]:
        """Yield (source, bounds of its zone, is a polygon's interior) for a geometry in metres."""
        is_simple = geometry.WkbSize() < _MAX_SIMPLE_BYTES
        for member in [geometry] if is_simple else iterate_parts(geometry):
            if member.WkbSize() < _MAX_SIMPLE_BYTES:
                zone = self._from_meters(member.Buffer(self._radius, _QUADRANT_SEGMENTS))
                yield zone, zone, False
                continue
            rings = [member.GetGeometryRef(index) for index in range(member.GetGeometryCount())]
            if rings:
                interior = self._from_meters(member)
                yield interior, interior, True
            for path in rings or [member]:
                for vertices in _divide_path(np.array(path.GetPoints(2)), _ZONE_SEGMENTS):
                    hull = _create_line(vertices).ConvexHull()
                    yield vertices, self._from_meters(hull.Buffer(1.1 * self._radius, 4)), False

    def _build_zone(self, index: int) -> tuple[ogr.Geometry, ogr.PreparedGeometry, int]:
        zone = self._sources[index]
        if isinstance(zone, np.ndarray):
            zone = self._from_meters(self._build_path_buffer(zone))
        return zone, zone.CreatePreparedGeometry(), zone.WkbSize()

    def _build_path_buffer(self, vertices: np.ndarray) -> ogr.Geometry:
        """Buffer (n, 2) vertices, halving the path until it is short or small."""
        if np.hypot(*np.ptp(vertices, axis=0)) <= _MAX_HULL_SIZE * self._radius:
            return _create_line(vertices).ConvexHull().Buffer(self._radius, _QUADRANT_SEGMENTS)
        if len(vertices) <= _SECTION_SEGMENTS + 1:
            return _create_line(vertices).Buffer(self._radius, _QUADRANT_SEGMENTS)
        first, second = map(self._build_path_buffer, _divide_path(vertices, len(vertices) // 2))
        return first.Union(second)


def _divide_path(vertices: np.ndarray, segment_count: int) -> list[np.ndarray]:
    starts = range(0, len(vertices) - 1, segment_count)
    return [vertices[start : start + segment_count + 1] for start in starts]


def _create_line(vertices: np.ndarray) -> ogr.Geometry:
    header = b"\x01" + np.array([ogr.wkbLineString, len(vertices)], "<u4").tobytes()
    return ogr.CreateGeometryFromWkb(header + vertices.astype("<f8").tobytes())


def _merge_polygons(geometries: Sequence[ogr.Geometry]) -> ogr.Geometry:
    if len(geometries) == 1:
        return geometries[0]
    collection = ogr.Geometry(ogr.wkbMultiPolygon)
    for geometry in geometries:
        for polygon in iterate_parts(geometry):
            collection.AddGeometry(polygon)
    return collection.UnionCascaded()
