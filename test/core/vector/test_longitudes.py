"""Features cover the same pixels whichever way their longitudes are written."""

import math

import numpy as np
import pytest
from osgeo import ogr

from thematica.core.raster.grid import Grid
from thematica.core.vector.rasterize import rasterize_geometries

from ...support.files import create_spatial_reference

MERCATOR_DEGREE = 6378137 * math.pi / 180


def list_columns(wkt, west, pixel_size=0.1, width=4, epsg=4326):
    """Return the columns that a geometry covers on a grid of one row, just north of the equator."""
    transform = (west, pixel_size, 0, pixel_size, 0, -pixel_size)
    grid = Grid(width, 1, transform, create_spatial_reference(epsg).ExportToWkt())
    runs = rasterize_geometries(
        [ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb().hex()], grid
    ).merge_overlaps()
    return np.flatnonzero(runs.get_feature_indices(grid.window) >= 0).tolist()


def format_box(west, east, south=0, north=0.1):
    return f"POLYGON (({west} {south},{east} {south},{east} {north},{west} {north},{west} {south}))"


@pytest.mark.parametrize("west", [179.8, -180.2])
@pytest.mark.parametrize(
    ("wkt", "expected"),
    [
        ("POINT (-179.85 0.05)", [3]),
        ("MULTIPOINT ((179.85 0.05), (-179.95 0.05))", [0, 2]),
        ("LINESTRING (179.95 0.05, -179.95 0.05)", [1, 2]),
        (format_box(179.9, -179.9), [1, 2]),
        (format_box(179.9, 180.1), [1, 2]),
        (format_box(-180, -179.9), [2]),
        (format_box(-180, 180), [0, 1, 2, 3]),
    ],
)
def test_grid_across_antimeridian(wkt, expected, west):
    assert list_columns(wkt, west) == expected


def test_global_grid_from_0_to_360():
    assert list_columns(format_box(-2, 1, north=1), 0, 1, 360) == [0, 358, 359]


def test_ordinary_grid_is_unaffected():
    assert list_columns(format_box(-179.9, 179.9, -60, 80), 15) == [0, 1, 2, 3]
    assert list_columns(format_box(179.9, -179.9), 15) == []


def test_mercator_grid_across_antimeridian():
    wkt = f"POINT ({-179.85 * MERCATOR_DEGREE} 100)"
    assert list_columns(wkt, 179.8 * MERCATOR_DEGREE, 0.1 * MERCATOR_DEGREE, epsg=3857) == [3]
