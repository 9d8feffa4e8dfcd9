"""Helpers that run the core package in the test's process."""

import numpy as np
from osgeo import gdal, ogr

from thematica.core.feedback import Feedback
from thematica.core.jobs.run import run_job
from thematica.core.model.block_predictor import ModelPredictor
from thematica.core.model.serialization import load_model
from thematica.core.raster.blocks import Block
from thematica.core.raster.grid import Window
from thematica.core.raster.source import Pixels, RasterSource
from thematica.core.raster.stack import BandStack


def read_labeled_geometries(path, class_field):
    file, _, layer = str(path).partition("|layername=")
    dataset = ogr.Open(file)
    features = list(dataset.GetLayerByName(layer) if layer else dataset.GetLayer())
    return {
        "labels": {
            "layer": "areas",
            "class_field": class_field,
            "classes": [feature[class_field] for feature in features],
        },
        "shapes": [bytes(feature.GetGeometryRef().ExportToIsoWkb()).hex() for feature in features],
        "ids": [feature.GetFID() for feature in features],
    }


# Small networks satisfy the same contract and train much faster.
FAST_SETTINGS = {
    "cnn": {"EPOCHS": 60, "FILTERS": 8},
    "mlp": {"EPOCHS": 30},
    "ensemble": {"TREES": 5, "CONTEXT": "none"},
}


def run_training_job(
    method, rasters, training_path, class_field, outputs, feedback=None, **settings
):
    inputs = {
        "INPUT": [{"uri": str(raster)} for raster in rasters],
        "TRAINING": read_labeled_geometries(training_path, class_field),
    }
    job = {
        "kind": "train",
        "inputs": inputs,
        "settings": {"METHOD": method, "FOLDS": 0} | settings,
        "outputs": {name: str(path) for name, path in outputs.items()},
    }
    return run_job(job, feedback or Feedback())


def train_scene_model(scene, method, **settings):
    path = scene.get_path(f"{method}.thm")
    run_training_job(
        method, [scene.raster], scene.training, "class", {"OUTPUT_MODEL": path}, **settings
    )
    return load_model(path)


def predict_image(model, values):
    """Return a model's prediction, with probabilities, for a (bands, height, width) image."""
    block_predictor, window = ModelPredictor(model.predictor), Window(0, 0, *values.shape[:0:-1])
    padding = [(0, 0), *[(block_predictor.halo,) * 2] * 2]
    nodata_mask = np.pad(np.zeros(values.shape, bool), padding, constant_values=True)
    return block_predictor.predict_block(
        Block(window, Pixels(np.pad(values, padding), nodata_mask)), None, True
    )


def predict_probabilities(estimator, features):
    """Return the (samples, classes) probabilities of an estimator fitted by `fit_features`."""
    return estimator.classify_pixels(features.T, return_probabilities=True).probabilities.T


def open_band_stack(*rasters):
    return BandStack([RasterSource(str(raster)) for raster in rasters])


def rasterize_with_gdal(raster, training_path, class_field):
    """Rasterize a layer with GDAL: class numbers from 1 in sorted order, and 0 elsewhere."""
    areas, template = read_labeled_geometries(training_path, class_field), gdal.Open(raster)
    target = gdal.GetDriverByName("MEM").Create("", template.RasterXSize, template.RasterYSize)
    target.SetGeoTransform(template.GetGeoTransform(can_return_null=True) or (0, 1, 0, 0, 0, -1))
    numbers = np.unique(areas["labels"]["classes"], return_inverse=True)[1] + 1
    for shape, number in zip(areas["shapes"], numbers, strict=True):
        burn_geometry(target, ogr.CreateGeometryFromWkb(bytes.fromhex(shape)), int(number))
    return target.ReadAsArray()


def burn_geometry(target, geometry, value, options=()):
    driver = "MEM" if int(gdal.VersionInfo()) >= 3_110_000 else "Memory"
    dataset = gdal.GetDriverByName(driver).Create("", 0, 0, 0, gdal.GDT_Unknown)
    layer = dataset.CreateLayer("one")
    feature = ogr.Feature(layer.GetLayerDefn())
    feature.SetGeometry(geometry)
    layer.CreateFeature(feature)
    gdal.RasterizeLayer(target, [1], layer, burn_values=[value], options=list(options))


def make_gaussian_blobs(class_sizes=(60, 60, 60), band_count=4, separation=4.0, seed=0):
    """Return (X, y) for Gaussian classes of unit variance, with means about `separation` apart."""
    means = np.random.default_rng(99).normal(
        0, separation / np.sqrt(2 * band_count), (len(class_sizes), band_count)
    )
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = means[y] + np.random.default_rng(seed).normal(0, 1, (len(y), band_count))
    return X.astype(np.float32), y
