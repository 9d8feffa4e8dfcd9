"""A model, transform or sample layer on imagery with another band order, offset or pixel size."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal

from thematica.core.features.band_ranges import QUANTILE_LEVELS, BandRanges
from thematica.core.model.serialization import load_model, save_model

from ..support.engine import FAST_SETTINGS
from ..support.files import DEFAULT_GEOTRANSFORM, write_raster
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import compute_expected_map, make_scene_image

SWAPPED = [2, 1, 0, 3]
FINE_GRID = (DEFAULT_GEOTRANSFORM[0], 5, 0, DEFAULT_GEOTRANSFORM[3], 0, -5)


def make_image(seed):
    """Return bands with distinct levels and little noise, as real imagery has."""
    smooth = np.median([make_scene_image(seed * 9 + index) for index in range(9)], axis=0)
    return (smooth - np.array([500, 400, 0, 0])[:, None, None]).astype("f4")


def train_model(scene, rasters, method="maximumlikelihood", **settings):
    settings |= {"INPUT": rasters, "OUTPUT_MODEL": scene.get_path("model.thm"), "FOLDS": 0}
    classify_scene(scene, method, **settings)


def make_parameters(scene, rasters, **settings):
    return {
        "INPUT": rasters,
        "MODEL": scene.get_path("model.thm"),
        "OUTPUT": scene.output,
    } | settings


def write_image(scene, name, values, **raster_options):
    return [write_raster(scene.get_path(f"{name}.tif"), values, **raster_options)]


def extract_samples(scene, name, rasters):
    parameters = {"INPUT": rasters, "TRAINING": scene.training, "CLASS_FIELD": "class"}
    return run_processing(
        "extractsamples", parameters | {"OUTPUT": scene.get_path(f"{name}.gpkg")}
    )["OUTPUT"]


def measure_texture(scene, name, rasters, **settings):
    settings |= {"INPUT": rasters, "MEASURES": "contrast", "OUTPUT": scene.get_path(f"{name}.tif")}
    return [run_processing("texture", settings)["OUTPUT"]]


def convert_to_version_1(path, pixels):
    """Give the model the plain quantiles of (bands, n) `pixels`, and no spectra."""
    ranges = BandRanges(np.quantile(pixels.astype(float), QUANTILE_LEVELS, axis=1))
    save_model(replace(load_model(path), ranges=ranges), path)
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist() if name != "spectra.npy"}
    entries["model.json"] = json.dumps(json.loads(entries["model.json"]) | {"version": 1})
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def test_unnamed_bands_in_another_order_are_rejected_unless_overridden(scene):
    train_model(scene, write_image(scene, "first", make_image(0)))
    swapped = make_image(1)[SWAPPED]
    parameters = make_parameters(scene, write_image(scene, "second", swapped))
    assert "'second band 3', 'second band 2', 'second band 1'" in get_error_message(
        "applymodel", parameters
    )
    result = run_processing(
        "applymodel", parameters | {"MATCH_BANDS": "position", "ALLOW_MISMATCH": True}
    )
    assert "another order" in result.log
    assert np.array_equal(result.map, compute_expected_map(make_image(0), target_values=swapped))


def test_match_by_position_overrides_the_order_check(scene):
    train_model(scene, [scene.raster])
    parameters = make_parameters(
        scene, write_image(scene, "second", make_scene_image(1)[[1, 0, 2, 3]])
    )
    assert "another order" in get_error_message("applymodel", parameters)
    assert (
        "another order"
        in run_processing("applymodel", parameters | {"MATCH_BANDS": "position"}).log
    )


@pytest.mark.parametrize("fill_value", [0, -9999])
def test_version_1_model_trained_beside_fill_keeps_its_checks(scene, fill_value):
    values = make_image(0)
    train_model(scene, write_image(scene, "first", values))
    pixels = np.hstack([values.reshape(4, -1), np.full((4, 200), fill_value)])
    convert_to_version_1(scene.get_path("model.thm"), pixels)

    def write_parameters(values):
        return make_parameters(scene, write_image(scene, "second", values))

    assert "another order" in get_error_message("applymodel", write_parameters(values[SWAPPED]))
    assert "another offset" in get_error_message("applymodel", write_parameters(values + 1000))
    values[3, :6] = 1200
    result = run_processing("applymodel", write_parameters(values))
    assert result["UNFAMILIAR_SHARE"] == pytest.approx(6 / 48, abs=0.002)


def test_transform_checks_order_and_offset(scene):
    values = make_image(0)
    values[:, :8] = np.random.default_rng(0).uniform(4000, 9000, (8, 60))
    transform = scene.get_path("first.tht")
    run_processing(
        "reduce", {"INPUT": write_image(scene, "first", values), "OUTPUT_TRANSFORM": transform}
    )
    for values, mismatch in ((make_image(1)[SWAPPED], "order"), (make_image(1) + 1000, "offset")):
        parameters = {"INPUT": write_image(scene, "second", values), "OUTPUT": scene.output}
        assert f"another {mismatch}" in get_error_message(
            "reduce", parameters | {"TRANSFORM": transform}
        )


@pytest.mark.parametrize("mismatch", ["order", "offset"])
def test_sample_layers_are_checked_when_pooled_or_added(scene, mismatch):
    values = make_image(0)
    values[:, 42:] = np.random.default_rng(0).uniform(4000, 9000, (6, 60))
    rasters = write_image(scene, "first", values)
    train_model(scene, rasters)
    changed = make_image(1)[SWAPPED] if mismatch == "order" else make_image(1) + 1000
    first = extract_samples(scene, "first", rasters)
    second = extract_samples(scene, "second", write_image(scene, "second", changed))
    output = {"OUTPUT_MODEL": scene.get_path("new.thm")}
    update = {"SAMPLES": [second], "MODEL": scene.get_path("model.thm")}
    assert mismatch in get_error_message("updatemodel", update | output)
    assert mismatch in get_error_message("maximumlikelihood", {"SAMPLES": [first, second]} | output)


def test_texture_at_another_pixel_size_is_rejected(scene):
    texture = measure_texture(scene, "texture", [scene.raster])
    fine_image = write_image(scene, "fine", scene.values, transform=FINE_GRID)
    parameters = make_parameters(
        scene, measure_texture(scene, "other", fine_image, LIKE=texture[0])
    )
    train_model(scene, texture)
    assert "pixels of 5 m, where the model's had 10 m" in get_error_message(
        "applymodel", parameters
    )
    samples = extract_samples(scene, "samples", texture)
    run_processing(
        "maximumlikelihood", {"SAMPLES": [samples], "OUTPUT_MODEL": scene.get_path("model.thm")}
    )
    assert "pixels of 5 m, where the model's had 10 m" in get_error_message(
        "applymodel", parameters
    )


def test_texture_without_a_recorded_pixel_size_uses_the_grid_pixel_size(scene):
    texture = measure_texture(scene, "texture", [scene.raster], BANDS="1")
    fine_image = write_image(scene, "fine", scene.values, transform=FINE_GRID)
    fine_texture = measure_texture(scene, "other", fine_image, BANDS="1", LIKE=texture[0])
    dataset = gdal.Open(texture[0], gdal.GA_Update)
    band = dataset.GetRasterBand(1)
    band.SetMetadata(
        {"THEMATICA_RECIPE": json.loads(band.GetMetadataItem("THEMATICA_BAND"))["recipe"]}
    )
    del band, dataset
    parameters = {"INPUT": fine_image, "BANDS": "1", "LIKE": texture[0], "OUTPUT": scene.output}
    assert "LIKE has pixels of 10 m" in get_error_message("texture", parameters)
    train_model(scene, texture)
    assert "pixels of 5 m" in get_error_message("applymodel", make_parameters(scene, fine_texture))


def test_network_compares_pixel_sizes_in_true_meters(scene):
    pytest.importorskip("torch")
    train_model(scene, [scene.raster], "cnn", **FAST_SETTINGS["cnn"])

    def write_parameters(epsg, x, y, width, height):
        transform = (x, width, 0, y, 0, -height)
        rasters = write_image(scene, "second", scene.values, epsg=epsg, transform=transform)
        return make_parameters(scene, rasters)

    # At 60° N, Web Mercator's unit is half a metre.
    assert "INPUT has 5.01 m" in get_error_message(
        "applymodel", write_parameters(3857, 0, 8.4e6, 10, 10)
    )
    run_processing("applymodel", write_parameters(3857, 0, 8.4e6, 20, 20))
    run_processing("applymodel", write_parameters(4326, 15, 60, 0.00018, 0.00009))
    run_processing("applymodel", write_parameters(2264, 2e6, 7e5, 32.8, 32.8))


def test_pixelwise_model_takes_any_pixel_size(scene):
    train_model(scene, [scene.raster])
    fine_image = write_image(scene, "fine", scene.values, transform=FINE_GRID)
    assert np.array_equal(
        run_processing("applymodel", make_parameters(scene, fine_image)).map, scene.expected
    )


@pytest.mark.parametrize("value_range", ["400 to 2050", "420 to 2020"])
def test_texture_with_slightly_different_gray_levels_is_rejected(scene, value_range):
    settings = {"BANDS": "1", "RANGE": "400 to 2000"}
    train_model(scene, measure_texture(scene, "texture", [scene.raster], **settings))
    other = measure_texture(scene, "other", [scene.raster], BANDS="1", RANGE=value_range)
    assert "LIKE" in get_error_message("applymodel", make_parameters(scene, other))
