"""Running the feature algorithms."""

import numpy as np
from osgeo import gdal

from .files import read_raster
from .running import get_error_message, run_processing


def _build_parameters(scene, settings):
    return {"INPUT": [scene.raster], "OUTPUT": scene.get_path("derived.tif")} | settings


def derive_features(name, scene, **settings):
    """The output's (bands, height, width), with NaN for nodata."""
    values = read_raster(run_processing(name, _build_parameters(scene, settings))["OUTPUT"]).filled(
        np.nan
    )
    return values.reshape(-1, *values.shape[-2:])


def get_feature_error_message(name, scene, **settings):
    return get_error_message(name, _build_parameters(scene, settings))


def read_band_names(path):
    dataset = gdal.Open(str(path))
    return [
        dataset.GetRasterBand(index + 1).GetDescription() for index in range(dataset.RasterCount)
    ]
