"""Training layers for the generated scenes, each with its classes in the field `id`."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from .blocks import read_raster
from .paths import find_public_file, get_cached_file
from .scenes import COLUMNS, CRS, MIN_SIDE, NORTH, PIXEL, ROWS, WEST, get_landsat_scene

Features = Iterable[tuple[ogr.Geometry, int]]


def get_polygons() -> Path:
    """The North Carolina polygons, cut to the real image so that none labels its reflection."""

    def iter_features() -> Features:
        image = _make_box(0, 0, COLUMNS.stop - COLUMNS.start, ROWS.stop - ROWS.start)
        with ogr.Open(find_public_file("nc_landsat7/landsat96_polygons.shp")) as source:
            for feature in source.GetLayer():
                if feature.GetGeometryRef().Intersects(image):
                    yield feature.GetGeometryRef().Intersection(image), feature["id"]

    return _get_layer("polygons", ogr.wkbMultiPolygon, iter_features)


def get_noisy_points() -> Path:
    """5,000 random pixels labelled from an older map, whose errors grow large models."""

    def iter_features() -> Features:
        strata = read_raster(find_public_file("nc_landsat7/strata.tif"))[ROWS, COLUMNS]
        pixel_indices = np.random.default_rng(0).choice(
            np.flatnonzero(strata > 0), 5000, replace=False
        )
        return _iter_points(strata, np.sort(pixel_indices))

    return _get_layer("noisy", ogr.wkbPoint, iter_features)


def get_reclassified_points(count: int) -> Path:
    """The polygons' pixels, ordered by class and then near infrared, and cut into equal classes."""

    def iter_features() -> Features:
        labels, infrared = (
            rasterize_layer(get_polygons()),
            read_raster(get_landsat_scene(MIN_SIDE).path)[3],
        )
        pixels = np.flatnonzero(labels)
        order = np.lexsort((infrared.flat[pixels], labels.flat[pixels]))
        labels.flat[pixels[order]] = np.arange(len(pixels)) * count // len(pixels) + 1
        return _iter_points(labels, pixels)

    return _get_layer(f"reclassed-{count}", ogr.wkbPoint, iter_features)


def get_cube_points() -> Path:
    """The 695 training pixels that papers on Indian Pines commonly use."""

    def iter_features() -> Features:
        labels = read_raster(find_public_file("indian_pines/fixed695_train.tif"))
        return _iter_points(labels, np.flatnonzero(labels))

    return _get_layer("cube", ogr.wkbPoint, iter_features)


def get_squares(count: int, width: int, side: int) -> Path:
    """Polygons of `width` pixels square, spread evenly over a scene, in six arbitrary classes."""

    def iter_features() -> Features:
        return ((_make_box(x, y, width, width), code) for x, y, code in _iter_lattice(count, side))

    return _get_layer(f"squares-{count}-{width}-{side}", ogr.wkbPolygon, iter_features)


def get_lattice_points(count: int, side: int) -> Path:
    """Points spread evenly over a scene, in six arbitrary classes."""

    def iter_features() -> Features:
        return ((_make_point(x, y), code) for x, y, code in _iter_lattice(count, side))

    return _get_layer(f"points-{count}-{side}", ogr.wkbPoint, iter_features)


def get_corner_polygons(side: int) -> Path:
    """Two polygons, at opposite corners of a scene."""

    def iter_features() -> Features:
        return [(_make_box(0, 0, 50, 50), 1), (_make_box(side - 50, side - 50, 50, 50), 2)]

    return _get_layer(f"corners-{side}", ogr.wkbPolygon, iter_features)


def rasterize_layer(layer: Path) -> np.ndarray:
    """The class of each pixel in a scene's upper left corner, 0 where it has none."""
    raster = gdal.GetDriverByName("MEM").Create("", MIN_SIDE, MIN_SIDE)
    raster.SetGeoTransform((WEST, PIXEL, 0, NORTH, 0, -PIXEL))
    raster.SetSpatialRef(CRS)
    gdal.Rasterize(raster, layer, attribute="id")
    return raster.ReadAsArray()


def read_samples(scene: Path, layer: Path) -> tuple[np.ndarray, np.ndarray]:
    """Features (pixels, bands) and classes, of a layer that lies on the real image."""
    labels = rasterize_layer(layer)
    return read_raster(scene, MIN_SIDE)[:, labels > 0].T, labels[labels > 0]


def _get_layer(name: str, shape: int, iter_features: Callable[[], Features]) -> Path:
    def write_file(path: Path) -> None:
        with ogr.GetDriverByName("GPKG").CreateDataSource(path) as target:
            layer = target.CreateLayer("training", CRS, shape)
            layer.CreateField(ogr.FieldDefn("id", ogr.OFTInteger))
            layer.StartTransaction()
            for geometry, code in iter_features():
                feature = ogr.Feature(layer.GetLayerDefn())
                feature.SetGeometry(ogr.ForceTo(geometry, shape))
                feature["id"] = code
                layer.CreateFeature(feature)
            layer.CommitTransaction()

    return get_cached_file(f"{name}.gpkg", write_file)


def _iter_lattice(count: int, side: int) -> Iterable[tuple[int, int, int]]:
    across = math.ceil(math.sqrt(count))
    for index in range(count):
        row, column = divmod(index, across)
        yield column * side // across, row * side // across, index % 6 + 1


def _iter_points(labels: np.ndarray, indices: np.ndarray) -> Features:
    for row, column in zip(*np.unravel_index(indices, labels.shape), strict=True):
        yield _make_point(column, row), int(labels[row, column])


def _make_point(column: int, row: int) -> ogr.Geometry:
    x, y = WEST + (column + 0.5) * PIXEL, NORTH - (row + 0.5) * PIXEL
    return ogr.CreateGeometryFromWkt(f"POINT ({x} {y})")


def _make_box(column: int, row: int, width: int, height: int) -> ogr.Geometry:
    west, north = WEST + column * PIXEL, NORTH - row * PIXEL
    return ogr.CreateGeometryFromEnvelope(west, north - height * PIXEL, west + width * PIXEL, north)
