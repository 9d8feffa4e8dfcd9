"""Maps and shapes for the object algorithms."""

import numpy as np
from osgeo import ogr

from thematica.core.operations import describe_objects as operation
from thematica.core.options.common import RunOptions
from thematica.core.raster.source import RasterSource, configure_gdal

SHAPES = {
    "square": "0 0, 1 0, 1 1, 0 1",
    "bar": "0 0, 4 0, 4 1, 0 1",
    "triangle": "0 0, 2 0, 1 1.73",
    "ell": "0 0, 3 0, 3 1, 1 1, 1 3, 0 3",
    "tee": "0 0, 3 0, 3 1, 2 1, 2 3, 1 3, 1 1, 0 1",
    "cross": "1 0, 2 0, 2 1, 3 1, 3 2, 2 2, 2 3, 1 3, 1 2, 0 2, 0 1, 1 1",
    "u": "0 0, 3 0, 3 3, 2 3, 2 1, 1 1, 1 3, 0 3",
    "ess": "0 0, 2 0, 2 1, 3 1, 3 2, 1 2, 1 1, 0 1",
}


def make_outline(name, rng=None, noise=0.0):
    """Return (points, 2) of unit area around the origin; with `rng`, rotated and perturbed."""
    corners = np.array([pair.split() for pair in SHAPES[name].split(",")], float)
    corners = (corners - corners.mean(axis=0)) / ogr.CreateGeometryFromWkt(
        format_polygon_wkt(corners)
    ).Area() ** 0.5
    points = np.linspace(corners, np.roll(corners, -1, 0), 5, False, axis=1).reshape(-1, 2)
    if rng is None:
        return points
    rotated = (points + rng.normal(0, noise, points.shape)) @ [1, 1j]
    rotated *= np.exp(1j * rng.uniform(0, 2 * np.pi))
    return np.stack([rotated.real, rotated.imag], axis=1)


def format_polygon_wkt(points):
    return "POLYGON ((" + ", ".join(f"{x:.12f} {y:.12f}" for x, y in [*points, points[0]]) + "))"


def describe_objects(path, strip_rows=0, imagery=(), thread_count=1):
    """Return the operation's rows as dictionaries, each with its OGR geometry as `shape`."""
    configure_gdal()
    table = operation.describe_objects(
        RasterSource(path),
        imagery_sources=[RasterSource(uri) for uri in imagery],
        options=RunOptions(thread_count=thread_count),
        strip_height=strip_rows,
    ).table
    return [
        dict(zip(table.columns, row, strict=False))
        | {"shape": ogr.CreateGeometryFromWkb(bytes.fromhex(row[-1]))}
        for row in table.rows
    ]
