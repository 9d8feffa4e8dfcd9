"""Maps and reference samples for the accuracy tools."""

import numpy as np
from osgeo import gdal, ogr

from .files import DEFAULT_GEOTRANSFORM, read_table, write_raster

GEOTRANSFORM_30M = (500_000, 30, 0, 5_000_000, 0, -30)
# Olofsson et al. (2014): pixels of each map class, and the sample's error matrix.
OLOFSSON_PIXEL_COUNTS = [200_000, 150_000, 3_200_000, 6_450_000]
OLOFSSON_ERROR_MATRIX = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]


def write_olofsson_map(directory):
    codes = np.repeat(np.arange(1, 5, dtype=np.uint8), OLOFSSON_PIXEL_COUNTS).reshape(-1, 2000)
    return write_raster(directory / "olofsson.tif", codes, GEOTRANSFORM_30M), codes


def write_named_map(path, codes, names, **raster_options):
    """Write a map whose category `names` are indexed by code, from 0."""
    dataset = gdal.Open(
        write_raster(path, codes.astype(np.uint8), **raster_options), gdal.GA_Update
    )
    dataset.GetRasterBand(1).SetCategoryNames(list(names))
    return str(path)


def add_label_noise(codes, fraction, seed):
    """Return `codes` with about `fraction` of the pixels replaced by random codes."""
    rng = np.random.default_rng(seed)
    random_codes = rng.choice(np.unique(codes), codes.shape)
    return np.where(rng.random(codes.shape) < fraction, random_codes, codes)


def get_pixel_indices(rows, transform=DEFAULT_GEOTRANSFORM):
    """Return the row and column indices of a table's points."""
    inverse = gdal.InvGeoTransform(transform)
    coordinates = [
        gdal.ApplyGeoTransform(inverse, float(row["x"]), float(row["y"])) for row in rows
    ]
    return tuple(np.array(coordinates).astype(int).T[::-1])


def label_sample_points(path, reference_map, transform=DEFAULT_GEOTRANSFORM):
    """Fill the sample's class field from `reference_map`, and return its rows."""
    classes = reference_map[get_pixel_indices(read_table(path), transform)].tolist()
    dataset = ogr.Open(path, 1)
    layer = dataset.GetLayer()
    layer.StartTransaction()
    for feature, class_value in zip(list(layer), classes, strict=True):
        feature.SetField("class", str(class_value))
        layer.SetFeature(feature)
    layer.CommitTransaction()
    del layer, dataset
    return read_table(path)


def execute_sql(path, statement):
    ogr.Open(path, 1).ExecuteSQL(statement)


def read_column(path, name):
    return np.array([row[name] for row in read_table(path)], float)
