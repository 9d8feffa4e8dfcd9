"""Texture through Processing, and as a classifier's input."""

import numpy as np
import pytest
from scipy.ndimage import generic_filter

from ..support.features import derive_features, get_feature_error_message, read_band_names
from ..support.files import write_raster
from ..support.haralick import compute_reference_texture
from ..support.running import classify_scene, get_error_message, run_processing

TILES = ["TILED=YES", "BLOCKXSIZE=256", "BLOCKYSIZE=256"]


def test_band_nodata_and_edges_are_excluded_from_windows(scene):
    values = scene.values[:2, :10, :12].copy()
    values[0, 3:6, 4:6] = 0
    write_raster(scene.raster, values, nodata=0, names=["Red", "B08"])
    actual = derive_features(
        "texture", scene, MEASURES="Entropy; contrast", RANGE="600 to 1400", LEVELS=8
    )
    gray_levels = np.where(values, ((values - 600.0) // 100).clip(0, 7), -1).astype(int)
    for band_texture, band in zip((actual[:2], actual[2:]), gray_levels, strict=True):
        expected = np.where(
            band < 0, np.nan, compute_reference_texture(band, 8, 5, ["entropy", "contrast"])
        )
        np.testing.assert_allclose(band_texture, expected, rtol=1e-6)
    assert read_band_names(scene.get_path("derived.tif"))[1:3] == [
        "Red contrast 5x5",
        "B8 entropy 5x5",
    ]


def test_local_statistics_match_scipy_even_far_from_zero(scene):
    values = np.random.default_rng(0).normal(1e6, 1, (9, 11))
    values[4, 5] = np.nan
    write_raster(scene.raster, values)
    names = "local mean, local-std, local_variance, local_min, local_max, local_range"
    actual = derive_features("texture", scene, MEASURES=names, WINDOW=7)
    mean, std, variance, minimum, maximum = (
        generic_filter(values, statistic, 7, mode="constant", cval=np.nan) + 0 * values
        for statistic in (np.nanmean, np.nanstd, np.nanvar, np.nanmin, np.nanmax)
    )
    expected = [mean, std, variance, minimum, maximum, maximum - minimum]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8)


def test_texture_is_independent_of_tiling_and_thread_count(scene):
    values = np.random.default_rng(0).gamma(2, 1, (300, 2700)).astype("f4")
    values[250:260, 2000:2100] = np.nan
    tiled = write_raster(scene.get_path("tiled.tif"), values, options=TILES)
    write_raster(scene.raster, values)
    actual = derive_features("texture", scene, THREADS=1)
    np.testing.assert_array_equal(
        derive_features("texture", scene, INPUT=[tiled], THREADS=3), actual
    )
    assert np.array_equal(np.isnan(actual).any(axis=0), np.isnan(values))


def test_nodata_padding_does_not_change_texture(scene):
    patch, padded_patch = scene.values[0, :6, :7], np.zeros((1200, 1200), "u2")
    padded_patch[13:19, 13:20] = patch
    rasters = [
        write_raster(scene.get_path(f"{len(source)}.tif"), source, nodata=0)
        for source in (patch, padded_patch)
    ]
    expected, actual = (
        derive_features("texture", scene, INPUT=[source], MEASURES="contrast", DIRECTION="vertical")
        for source in rasters
    )
    np.testing.assert_array_equal(actual[:, 13:19, 13:20], expected)


def test_model_of_imagery_and_texture_maps_a_second_scene(scene):
    truth = np.broadcast_to(np.arange(60) // 20, (48, 60))

    def write_textured_scene(name, seed, cloud=0, **settings):
        """Write classes with equal means and different variances, and their texture."""
        noise = np.random.default_rng(seed).normal(0, 1, (2, 48, 60))
        values = 2000 + noise * np.array([30, 120, 400])[truth]
        values[:, :cloud] = 9000
        image = write_raster(scene.get_path(f"{name}.tif"), values.astype("u2"))
        texture = scene.get_path(f"{name}_texture.tif")
        derive_features(
            "texture", scene, INPUT=[image], MEASURES="contrast entropy", OUTPUT=texture, **settings
        )
        return [image, texture]

    def compute_agreement(rasters):
        mapped = run_processing(
            "applymodel", {"INPUT": rasters, "MODEL": model, "OUTPUT": scene.output}
        ).map
        return np.mean((mapped == truth + 1)[6:])

    first, model = write_textured_scene("june", 0), scene.get_path("model.thm")
    classify_scene(scene, INPUT=first, OUTPUT_MODEL=model)
    assert compute_agreement(write_textured_scene("july", 1, LIKE=first[1])) > 0.85
    cloudy = {
        "INPUT": write_textured_scene("august", 2, cloud=3),
        "MODEL": model,
        "OUTPUT": scene.output,
    }
    assert "LIKE" in get_error_message("applymodel", cloudy)
    assert (
        compute_agreement(write_textured_scene("september", 2, cloud=3, LIKE=first[1])[::-1]) > 0.85
    )


def test_texture_does_not_hide_an_offset_in_the_imagery(scene):
    rasters, model = [scene.raster, scene.get_path("derived.tif")], scene.get_path("model.thm")
    derive_features("texture", scene, MEASURES="local_std")
    classify_scene(scene, INPUT=rasters, OUTPUT_MODEL=model)
    write_raster(scene.raster, scene.values + 500)
    apply_parameters = {"INPUT": rasters, "MODEL": model, "OUTPUT": scene.output}
    assert "another offset" in get_error_message("applymodel", apply_parameters)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"WINDOW": 4}, "must be odd"),
        ({"DISTANCE": 5}, "less than WINDOW"),
        ({"MEASURES": "contrast, roughness"}, "'roughness' is not one of"),
        ({"RANGE": "0 to 1"}, "own units"),
        ({"RANGE": "0 to 1; 0 to 2"}, "2 ranges for 4 bands"),
    ],
)
def test_unusable_settings_are_rejected(scene, settings, expected_message):
    assert expected_message in get_feature_error_message("texture", scene, **settings)
