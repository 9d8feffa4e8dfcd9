"""Dated scenes for the tests of time series, and their references in plain numpy."""

from datetime import date, timedelta

import numpy as np
from osgeo import gdal

from thematica.core.jobs.inputs.rasters import derive_raster_names
from thematica.core.jobs.run import run_job

from .engine import read_labeled_geometries
from .files import read_map, read_raster, write_raster

START_DATE = date(2023, 1, 1)
TRUE_CLASSES = np.tile(np.arange(60) // 20 + 1, (48, 1))


def format_day(day, start=START_DATE):
    return (start + timedelta(int(day))).isoformat()


def write_scenes(directory, values, days, names=(), start=START_DATE, prefix="scene", **keywords):
    """Write a file for each date of (dates, bands, height, width) `values`."""
    return [
        write_raster(
            directory / f"{prefix}_{format_day(day, start)}.tif", scene, names=names, **keywords
        )
        for day, scene in zip(days, values, strict=True)
    ]


def build_raster_entries(paths):
    return [{"uri": str(path), **derive_raster_names("", str(path), "")} for path in paths]


def run_series_job(kind, directory, paths, quality=(), grid=(), **settings):
    """Run a job in this process. Return its bands with NaN as nodata, their names and counts."""
    outputs = {name: str(directory / f"{name}.tif") for name in ("OUTPUT", "OUTPUT_COUNT")}
    inputs = {"INPUT": paths, "QUALITY": quality, "GRID": grid}
    inputs = {name: build_raster_entries(paths) for name, paths in inputs.items()}
    run_job({"kind": kind, "inputs": inputs, "settings": settings, "outputs": outputs})
    counts = None if kind == "indices" else read_bands(outputs["OUTPUT_COUNT"])
    return read_bands(outputs["OUTPUT"]), read_band_names(outputs["OUTPUT"]), counts


def run_model_job(scene, kind, paths, masks=(), **settings):
    """Train, or apply the model last trained, and return the map."""
    inputs = {"INPUT": build_raster_entries(paths), "QUALITY": build_raster_entries(masks)}
    outputs = {"OUTPUT": scene.output, "OUTPUT_COUNT": scene.get_path("count.tif")}
    if kind == "train":
        inputs["TRAINING"] = read_labeled_geometries(scene.training, "class")
        outputs |= {
            "OUTPUT_MODEL": scene.get_path("model.thm"),
            "OUTPUT_REPORT": scene.get_path("report.html"),
        }
        settings = {"METHOD": "maximumlikelihood", "FOLDS": 0} | settings
    else:
        inputs["MODEL"] = scene.get_path("model.thm")
    run_job({"kind": kind, "inputs": inputs, "settings": settings, "outputs": outputs})
    return read_map(scene.output)


def read_bands(path):
    values = read_raster(path).astype(float).filled(np.nan)
    return values.reshape(-1, *values.shape[-2:])


def read_band_names(path):
    dataset = gdal.Open(str(path))
    return [dataset.GetRasterBand(n + 1).GetDescription() for n in range(dataset.RasterCount)]


def interpolate_with_numpy(values, days, target_days, min_count=3):
    """Return `values`, whose first axis is `days`, at `target_days`."""

    def interpolate_pixel(series):
        is_valid = ~np.isnan(series)
        if is_valid.sum() < min_count:
            return np.full(len(target_days), np.nan)
        return np.interp(target_days, np.asarray(days)[is_valid], series[is_valid])

    return np.apply_along_axis(interpolate_pixel, 0, values)


def make_seasonal_values(days, seed=0):
    """Return (dates, 2, height, width) NDVI and EVI for the classes of the test scene.

    The classes differ only in the day of their peak, so a shifted season gives a wrong map.
    """
    peak_days = 110 + 45 * TRUE_CLASSES
    ndvi = 0.2 + 0.6 * np.exp(-(((np.asarray(days)[:, None, None] - peak_days) / 50) ** 2))
    values = np.stack([ndvi, 0.6 * ndvi], axis=1)
    return (values + np.random.default_rng(seed).normal(0, 0.02, values.shape)).astype(np.float32)


def write_cloudy_series(directory, days, year=2023, seed=0, scale=1):
    """Write scenes in which cloud reads as 0.05. Return them, their masks and the masks' values."""
    values, start = make_seasonal_values(days, seed), date(year, 1, 1)
    clouds = np.random.default_rng(seed).random(values[:, 0].shape) < 0.15
    clouds[2:, :2, :2] = True
    values = np.where(clouds[:, None], np.float32(0.05), values) * scale
    paths = write_scenes(directory, values, days, ("NDVI", "EVI"), start)
    return paths, write_scenes(directory, clouds.astype(np.uint8), days, (), start, "cloud"), clouds
