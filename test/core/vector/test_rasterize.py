import numpy as np
import pytest
from osgeo import gdal, ogr

from thematica.core.raster.grid import Grid
from thematica.core.vector.rasterize import rasterize_geometries

from ...support.engine import burn_geometry
from ...support.files import DEFAULT_GEOTRANSFORM, format_map_coordinates, make_box_wkt

GRID = Grid(50, 40, DEFAULT_GEOTRANSFORM, "")


def rasterize_wkts(*wkts):
    return rasterize_geometries(
        [bytes(ogr.CreateGeometryFromWkt(wkt).ExportToWkb()).hex() for wkt in wkts], GRID
    )


def to_index_image(runs):
    return runs.get_feature_indices(GRID.window).reshape(40, 50)


def rasterize_with_gdal(wkt, *options):
    target = gdal.GetDriverByName("MEM").Create("", 50, 40)
    target.SetGeoTransform(DEFAULT_GEOTRANSFORM)
    burn_geometry(target, ogr.CreateGeometryFromWkt(wkt), 1, options)
    return target.ReadAsArray() > 0


def make_random_path(rng, count):
    return [format_map_coordinates(*rng.uniform(-15, 65, 2)) for _ in range(count)]


def make_random_polygon(rng):
    corners = make_random_path(rng, rng.integers(3, 9))
    return f"POLYGON (({', '.join(corners + corners[:1])}))"


@pytest.mark.parametrize("seed", range(40))
def test_self_crossing_polygons_and_lines_cover_what_gdal_burns(seed):
    rng = np.random.default_rng(seed)
    shape, line = make_random_polygon(rng), f"LINESTRING ({', '.join(make_random_path(rng, 4))})"
    assert np.array_equal(
        to_index_image(rasterize_wkts(shape).merge_overlaps()) >= 0, rasterize_with_gdal(shape)
    )
    assert np.array_equal(
        to_index_image(rasterize_wkts(line).merge_overlaps()) >= 0,
        rasterize_with_gdal(line, "ALL_TOUCHED=TRUE"),
    )


@pytest.mark.parametrize("seed", range(20))
def test_overlaps_windows_and_clipping_match_plain_masks(seed):
    rng = np.random.default_rng(seed)
    shapes, labels = [make_random_polygon(rng) for _ in range(6)], rng.integers(0, 3, 6)
    masks = np.array([rasterize_with_gdal(shape) for shape in shapes])
    class_counts = sum(masks[labels == label].any(axis=0).astype(int) for label in range(3))
    runs, conflict_count = rasterize_wkts(*shapes).resolve_overlaps(labels)
    index_image = to_index_image(runs)
    assert conflict_count == (class_counts > 1).sum() and np.array_equal(
        index_image >= 0, class_counts == 1
    )
    rows, cols = np.nonzero(index_image >= 0)
    assert masks[index_image[rows, cols], rows, cols].all()

    mosaic = np.full((40, 50), -1)
    for window in runs.list_windows(16, 8):
        mosaic[window.to_slices(GRID.window)] = runs.get_feature_indices(window).reshape(
            window.height, -1
        )
        assert (runs.get_feature_indices(window) >= 0).any()
    assert np.array_equal(mosaic, index_image)
    other = make_random_polygon(rng)
    for keep_inside in (True, False):
        clipped = to_index_image(
            runs.clip_to_runs(rasterize_wkts(other).merge_overlaps(), keep_inside)
        )
        assert np.array_equal(
            clipped, np.where(rasterize_with_gdal(other) == keep_inside, index_image, -1)
        )


def test_polygons_adjacent_at_pixel_centers_do_not_overlap():
    runs = rasterize_wkts(
        make_box_wkt(2, 2, 3.5, 3.5), make_box_wkt(5.5, 2, 3.5, 3.5), make_box_wkt(2, 5.5, 7, 3.5)
    )
    resolved_runs, conflict_count = runs.resolve_overlaps(np.arange(3))
    assert (resolved_runs.pixel_count, conflict_count) == (49, 0)


def test_a_polygon_without_a_pixel_centre_takes_the_pixel_under_it():
    index_image = to_index_image(
        rasterize_wkts(
            make_box_wkt(7.1, 3.6, 0.2, 0.2), make_box_wkt(-3, 5, 0.2, 0.2)
        ).merge_overlaps()
    )
    assert np.argwhere(index_image >= 0).tolist() == [[3, 7]]
