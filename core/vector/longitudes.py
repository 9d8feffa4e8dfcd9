"""Longitudes that differ by a full turn are the same meridian, whichever one a grid uses."""

from __future__ import annotations

import math
import re

import numpy as np
from osgeo import osr

_CYLINDRICAL_PROJECTIONS = ("Mercator_1SP", "Mercator_2SP", "Equirectangular")
# The largest ring or line, in turns, that is taken to cross the antimeridian rather than to span
# the rest of the globe.
_MAX_CROSSING_SIZE = 10 / 360


def get_x_period(crs: str) -> float | None:
    """Return the change in x over a full turn of longitude, if the CRS (as WKT) has one."""
    # Parsing costs more than rasterizing a small layer, so most projections are excluded by name.
    is_projected = "PROJCS[" in crs or "PROJCRS[" in crs
    if not crs or (is_projected and not re.search("(?<!Transverse.)Mercator|Equi", crs)):
        return None
    reference = osr.SpatialReference(crs)
    if reference.IsGeographic():
        return round(2 * math.pi / float(reference.GetAngularUnits()), 6)
    if reference.GetAttrValue("PROJECTION") not in _CYLINDRICAL_PROJECTIONS:
        return None
    geographic = reference.CloneGeogCS()
    for member in (reference, geographic):
        member.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    meridian = reference.GetProjParm("central_meridian")
    transformation = osr.CoordinateTransformation(geographic, reference)
    start, end = transformation.TransformPoints([(meridian, 0), (meridian + 90, 0)])
    return 4 * abs(float(end[0] - start[0]))


def unwrap_parts(x: np.ndarray, y: np.ndarray, starts: np.ndarray, period: float) -> np.ndarray:
    """Return `x` with each small part that jumps across the antimeridian made continuous.

    `starts` has the index of each part's first vertex.
    """

    def measure_ranges(values: np.ndarray) -> np.ndarray:
        return (np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)) / period

    unwrapped = x % period
    widths = measure_ranges(unwrapped)
    is_small = (widths > 0) & (np.maximum(widths, measure_ranges(y)) < _MAX_CROSSING_SIZE)
    is_crossing = is_small & (measure_ranges(x) > 0.5)
    return np.where(np.repeat(is_crossing, np.diff(starts, append=len(x))), unwrapped, x)


def list_shifted_vertices(
    x: np.ndarray, starts: np.ndarray, period: float, west: float, east: float
) -> list[tuple[float, np.ndarray]]:
    """Return (shift, vertex mask) for each shift of x that moves any part onto a grid.

    The grid extends from `west` to `east`. A part that is wholly on it already is not shifted.
    """
    min_x, max_x = np.minimum.reduceat(x, starts), np.maximum.reduceat(x, starts)
    is_outside = (min_x < west) | (max_x >= east)
    shifts = []
    for shift in (-period, period):
        part_mask = is_outside & (max_x + shift >= west) & (min_x + shift < east)
        if part_mask.any():
            shifts.append((shift, np.repeat(part_mask, np.diff(starts, append=len(x)))))
    return shifts
