from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
from osgeo import ogr, osr

from thematica.core.kernels import shape_descriptors
from thematica.core.objects.polygon_encoder import PolygonEncoder
from thematica.core.objects.silhouettes import ShapeMemory
from thematica.core.vector.geopackage import build_geometry_header

from ...support.objects import SHAPES, format_polygon_wkt, make_outline

BACKENDS = shape_descriptors, import_module("thematica.core.kernels.compiled.shape_descriptors")


def encode_blob(text, order=ogr.wkbNDR):
    return build_geometry_header(0) + bytes(ogr.CreateGeometryFromWkt(text).ExportToIsoWkb(order))


def test_compiled_backend_recalls_the_same_examples():
    random = np.random.default_rng(0)
    examples = [encode_blob(format_polygon_wkt(make_outline(name, random))) for name in SHAPES]
    shapes = [
        encode_blob(format_polygon_wkt(make_outline(name, random, 0.15)))
        for name in SHAPES
        for _ in range(25)
    ]
    expected, compiled = (
        ShapeMemory(
            PolygonEncoder("", backend).compute_patterns(examples), True, backend
        ).match_shapes(PolygonEncoder("", backend).compute_patterns(shapes))
        for backend in BACKENDS
    )
    assert np.array_equal(expected, compiled)


def test_annulus_pattern_matches_its_radii_in_any_wkb_encoding():
    disc = ogr.CreateGeometryFromWkt("POINT (7 9)")
    ring = disc.Buffer(2).Difference(disc.Buffer(1))
    polygon_wkt, multipolygon_wkt = ring.ExportToWkt(), ogr.ForceToMultiPolygon(ring).ExportToWkt()
    ring.Set3D(True)
    shapes = [
        encode_blob(polygon_wkt),
        encode_blob(polygon_wkt, ogr.wkbXDR),
        encode_blob(multipolygon_wkt),
        encode_blob(ring.ExportToIsoWkt()),
    ]
    # The radius of gyration is that of (2² + 1²) / 2.
    inside = abs(shape_descriptors.RADII * 2.5**0.5 - 1.5) < 0.5
    for backend in BACKENDS:
        samples = shape_descriptors.unpack_bits(
            PolygonEncoder("", backend).compute_patterns([*shapes, None, shapes[0][:-9]])
        )
        assert (samples[:4] == inside[:, None]).all() and not samples[4:].any()


def test_patterns_in_degrees_match_those_in_meters_on_any_thread():
    outline = make_outline("ell", np.random.default_rng(0))
    expected = PolygonEncoder("", shape_descriptors).compute_patterns(
        [encode_blob(format_polygon_wkt(outline))]
    )
    # At 60° north, a degree of longitude is half as long as a degree of latitude.
    blobs = [encode_blob(format_polygon_wkt(outline * [0.002, 0.001] + [10, 60]))]
    encoder = PolygonEncoder(osr.SRS_WKT_WGS84_LAT_LONG, shape_descriptors)
    with ThreadPoolExecutor(3) as executor:
        for patterns in executor.map(encoder.compute_patterns, [blobs] * 6):
            assert shape_descriptors.unpack_bits(patterns ^ expected).mean() < 0.005
