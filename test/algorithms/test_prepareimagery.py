"""Stacking, naming and aligning with prepareimagery."""

import numpy as np
import pytest
from osgeo import gdal

from ..support.files import DEFAULT_GEOTRANSFORM, read_raster, write_raster
from ..support.running import get_error_message, run_processing

COARSE_GEOTRANSFORM = (500_000, 20, 0, 5_000_000, 0, -20)


def build_parameters(scene, **settings):
    return {"INPUT": [scene.raster], "OUTPUT": scene.get_path("ready.tif")} | settings


def prepare_imagery(scene, **settings):
    """Run prepareimagery and return the values, with NaN for nodata."""
    path = run_processing("prepareimagery", build_parameters(scene, **settings))["OUTPUT"]
    return read_raster(path).astype(float).filled(np.nan)


def read_output_band_names(scene):
    dataset = gdal.Open(scene.get_path("ready.tif"))
    return [
        dataset.GetRasterBand(index + 1).GetDescription() for index in range(dataset.RasterCount)
    ]


def test_stacking_preserves_values_and_per_band_nodata(scene):
    counts, large = scene.values[0].copy(), scene.values[1].astype("i4") + 2**30
    counts[:3], large[5, 5] = 0, 0
    rasters = [
        write_raster(scene.get_path("counts.tif"), counts, nodata=0, scale=1e-4, offset=-0.1),
        write_raster(scene.get_path("large.tif"), large),
        write_raster(scene.get_path("pair.tif"), scene.values[2:], names=["Red", "NIR"]),
    ]
    expected = [np.where(counts, counts * 1e-4 - 0.1, np.nan), large, *scene.values[2:]]
    np.testing.assert_allclose(prepare_imagery(scene, INPUT=rasters), expected, rtol=1e-12)
    assert read_output_band_names(scene) == ["counts", "large", "Red", "NIR"]


@pytest.mark.parametrize(("settings", "compression"), [({}, None), ({"COMPRESS": True}, "DEFLATE")])
def test_compression_is_optional_and_lossless(scene, settings, compression):
    assert np.array_equal(prepare_imagery(scene, **settings), scene.values)
    dataset = gdal.Open(scene.get_path("ready.tif"))
    assert dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") == compression


def test_integers_with_one_nodata_value_keep_their_dtype(scene):
    write_raster(scene.raster, scene.values, nodata=0)
    assert np.array_equal(prepare_imagery(scene), scene.values)
    assert read_raster(scene.get_path("ready.tif")).dtype == np.uint16


@pytest.mark.parametrize("bands", ["4, 1-2", "b8; B02; b3"])
def test_bands_are_selected_and_named(scene, bands):
    write_raster(scene.raster, scene.values, names=["B02", "B03", "B04", "B08"])
    values = prepare_imagery(scene, BANDS=bands, NAMES="near infrared, blå ,green")
    assert np.array_equal(values, scene.values[[3, 0, 1]])
    assert read_output_band_names(scene) == ["near infrared", "blå", "green"]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"BANDS": "0, 1"}, "from 1 to 4"),
        ({"BANDS": "1, 1"}, "twice"),
        ({"BANDS": "red"}, "no band is named 'red'"),
        ({"NAMES": "a, b"}, "2 names for 4 bands"),
        ({"NAMES": "a, b, c, A"}, "twice"),
        ({"QUALITY_PRESET": "scl"}, "QUALITY has no layer"),
    ],
)
def test_invalid_settings_are_rejected(scene, settings, expected_message):
    assert expected_message in get_error_message(
        "prepareimagery", build_parameters(scene, **settings)
    )


def test_output_covers_the_requested_grid(scene):
    transform = (499_950, 10, 0, 4_999_900, 0, -10)
    grid = write_raster(scene.get_path("grid.tif"), np.zeros((45, 30), "u1"), transform)
    expected = np.full((4, 45, 30), np.nan)
    expected[:, :38, 5:] = scene.values[:, 10:, :25]
    for resampling in ("nearest", "cubic"):
        np.testing.assert_allclose(
            prepare_imagery(scene, GRID=grid, RESAMPLING=resampling), expected
        )
    assert gdal.Open(scene.get_path("ready.tif")).GetGeoTransform() == transform


def test_grid_off_the_imagery_is_rejected(scene):
    grid = write_raster(scene.get_path("grid.tif"), scene.values, (0, *DEFAULT_GEOTRANSFORM[1:]))
    assert "'grid' is off the imagery" in get_error_message(
        "prepareimagery", build_parameters(scene, GRID=grid)
    )


@pytest.mark.parametrize(("resampling", "power"), [("bilinear", 1), ("cubic", 2)])
def test_interpolation_recovers_a_polynomial(scene, resampling, power):
    def evaluate_surface(step):
        rows, cols = np.mgrid[step / 2 : 48 : step, step / 2 : 60 : step]
        return (cols + 3 * rows) ** power

    coarse = write_raster(
        scene.get_path("coarse.tif"), evaluate_surface(2).astype("u2"), COARSE_GEOTRANSFORM
    )
    values = prepare_imagery(scene, INPUT=[scene.raster, coarse], RESAMPLING=resampling)
    assert np.array_equal(values[:4], scene.values) and not np.isnan(values).any()
    np.testing.assert_allclose(values[4, 4:-4, 4:-4], evaluate_surface(1)[4:-4, 4:-4], rtol=1e-6)


@pytest.mark.parametrize("resampling", ["bilinear", "cubic"])
def test_interpolation_preserves_the_nodata_mask(scene, resampling):
    flat = np.full((2, 24, 30), 500, "i2")
    flat[0, 5:8, 5:9] = flat[1, 15, 15] = -9999
    coarse = write_raster(scene.get_path("coarse.tif"), flat, COARSE_GEOTRANSFORM, nodata=-9999)
    values = prepare_imagery(scene, INPUT=[coarse], GRID=scene.raster, RESAMPLING=resampling)
    np.testing.assert_allclose(values, np.where(flat > 0, 500, np.nan).repeat(2, 1).repeat(2, 2))


def test_coarser_grid_takes_the_center_the_average_or_the_mode(scene):
    cells = np.random.default_rng(0).choice([1, 2], (16, 20, 9))
    cells[3, 3, :2] = 0
    band_array = cells.reshape(16, 20, 3, 3).transpose(0, 2, 1, 3).reshape(48, 60)
    write_raster(scene.raster, band_array.astype("u1"), nodata=0)
    grid = write_raster(
        scene.get_path("grid.tif"), band_array[::3, ::3], (500_000, 30, 0, 5e6, 0, -30)
    )
    average = cells.sum(axis=2) / (cells > 0).sum(axis=2)
    expected = {"nearest": cells[..., 4], "average": average, "mode": average.round()}
    for resampling, values in expected.items():
        np.testing.assert_allclose(
            prepare_imagery(scene, GRID=grid, RESAMPLING=resampling), values, 1e-6
        )
