"""Buffers made in sections, against GEOS's buffer of the whole geometry."""

import time

import numpy as np
import pytest
from osgeo import ogr

from thematica.core.samples.separation import Footprints

from ...support.files import UTM_EPSG, create_spatial_reference


def create_jagged_disc(center_x, vertex_count, radius=1000):
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    radii = radius + np.random.default_rng(0).uniform(-2, 2, vertex_count)
    x, y = 500_000 + center_x + radii * np.cos(angles), 5e6 + radii * np.sin(angles)
    vertices = [f"{x[index]} {y[index]}" for index in range(-1, vertex_count)]
    return ogr.CreateGeometryFromWkt(f"POLYGON (({','.join(vertices)}))")


def trim_geometries(geometries, distance, epsg=UTM_EPSG):
    """Return what remains, by index, of each geometry after the first."""
    shapes = [geometry.ExportToIsoWkb().hex() for geometry in geometries]
    footprints = Footprints(shapes, create_spatial_reference(epsg).ExportToWkt())
    remainders = footprints.subtract_buffers(np.arange(1, len(shapes)), np.array([0]), distance)
    return {
        index: ogr.CreateGeometryFromWkb(bytes.fromhex(shape or shapes[index]))
        for index, shape in remainders
    }


def test_sections_equal_the_whole_buffer():
    validation, neighbor = create_jagged_disc(0, 1500), create_jagged_disc(2050, 1500)
    contained, distant = create_jagged_disc(0, 8, 50), create_jagged_disc(-1300, 8, 50)
    remainders = trim_geometries([validation, neighbor, contained, distant], 200)
    expected = neighbor.Difference(validation.Buffer(200, 64))
    assert set(remainders) == {1, 3} and remainders[3].Equals(distant)
    assert remainders[1].SymDifference(expected).Area() < 0.01 * (neighbor.Area() - expected.Area())
    assert remainders[1].Distance(validation) == pytest.approx(200, rel=0.002)


def test_time_is_proportional_to_vertex_count():
    durations = []
    for vertex_count in (5_000, 40_000):
        geometries = [create_jagged_disc(center_x, vertex_count) for center_x in (0, 2050)]
        start = time.process_time()
        trim_geometries(geometries, 200)
        durations.append(time.process_time() - start)
    assert durations[1] < 24 * durations[0]


@pytest.mark.parametrize("west", [180, -180])
def test_buffer_crosses_the_antimeridian(west):
    geometries = [
        ogr.CreateGeometryFromWkt(f"POLYGON (({x} 0,{x + 0.01} 0,{x + 0.01} 0.01,{x} 0.01,{x} 0))")
        for x in (179.99, west)
    ]
    # At the equator, 0.005 degrees are 556.6 m.
    envelope = trim_geometries(geometries, 556.6, 4326)[1].GetEnvelope()
    assert envelope == pytest.approx((west + 0.005, west + 0.01, 0, 0.01), abs=2e-5)
