"""Quality layers in prepareimagery."""

import shutil

import numpy as np
import pytest
from osgeo import gdal

from ..support import public
from ..support.engine import rasterize_with_gdal
from ..support.files import DEFAULT_GEOTRANSFORM, UTM_EPSG, read_raster, write_raster
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import compute_expected_map, make_scene_image

COARSE_GEOTRANSFORM = (500_000, 20, 0, 5_000_000, 0, -20)
# Codes from the products' guides: those of clear pixels, and those to mask.
SCL = ([2, 4, 5, 6, 7, 11], [0, 1, 3, 8, 9, 10])
QA_PIXEL = ([21824, 21952, 30048], [1, 21762, 22280, 23888, 54596])
FMASK = ([0, 1, 3], [2, 4, 255])
HLS = ([0, 64, 96, 144], [66, 68, 72, 255])


def build_parameters(scene, quality, **settings):
    return {
        "INPUT": [scene.raster],
        "QUALITY": quality,
        "OUTPUT": scene.get_path("a.tif"),
    } | settings


def assert_pixels_masked(scene, quality, expected_mask, **settings):
    result = run_processing("prepareimagery", build_parameters(scene, quality, **settings))
    values = read_raster(result["OUTPUT"])
    assert (values.mask == expected_mask).all() and (values == scene.values).all()
    assert result["MASKED_SHARE"] == pytest.approx(expected_mask.mean())


def upsample_by_two(values):
    return values.repeat(2, -2).repeat(2, -1)


@pytest.mark.parametrize(
    ("name", "codes", "nodata", "settings"),
    [
        ("T33UVP_20200601T100031_SCL_20m", SCL, 0, {}),
        ("LC08_L2SP_190027_20200601_QA_PIXEL", QA_PIXEL, 1, {}),
        ("LE70220492002106_cfmask", FMASK, None, {}),
        ("HLS.S30.T33UVP.2020153T100031.v2.0.Fmask", HLS, 255, {}),
        ("HLS_S30_Fmask", HLS, 0, {}),
        ("mask", FMASK, 0, {"QUALITY_PRESET": "fmask"}),
        ("mask", ([4, 5], [3, 11, 99]), 99, {"QUALITY_PRESET": "scl", "QUALITY_VALUES": "11"}),
        ("mask", ([0, 7, 11], [3, 8, 9, 10]), 0, {"QUALITY_VALUES": "3; 8 - 10"}),
        ("QA60", ([0, 512, 4096], [1024, 2048, 3073]), None, {"QUALITY_BITS": "10,11"}),
    ],
)
def test_presets_values_and_bits_mask_their_codes(scene, name, codes, nodata, settings):
    clear, masked = codes
    code_array = np.resize(clear + masked, (48, 60)).astype(np.min_scalar_type(max(clear + masked)))
    quality = write_raster(scene.get_path(f"{name}.tif"), code_array, nodata=nodata)
    assert_pixels_masked(scene, [quality], np.isin(code_array, masked), **settings)


def test_buffer_widens_the_mask_across_blocks(scene):
    scene.values = np.resize(scene.values[0], (1, 600, 1100))
    write_raster(scene.raster, scene.values, options=["TILED=YES"])
    cloud, expected_mask = np.zeros((600, 1100), "u1"), np.zeros((600, 1100), bool)
    for row, col in [(0, 0), (255, 700), (513, 1099)]:
        cloud[row, col] = 1
        expected_mask[max(0, row - 3) : row + 4, max(0, col - 3) : col + 4] = True
    quality = write_raster(scene.get_path("cloud.tif"), cloud)
    assert_pixels_masked(scene, [quality], expected_mask, QUALITY_VALUES="1", BUFFER=3)


def test_pixels_beyond_a_quality_layer_are_masked(scene):
    quality = write_raster(
        scene.get_path("SCL.tif"), np.full((24, 20), 4, "u1"), COARSE_GEOTRANSFORM
    )
    assert_pixels_masked(scene, [quality], np.broadcast_to(np.arange(60) >= 40, (48, 60)))


@pytest.mark.parametrize(
    ("resampling", "pixel_size"),
    [("bilinear", 10), ("cubic", 10), ("bilinear", 60), ("average", 60)],
)
def test_resampling_blends_no_cloud_into_clear_pixels(scene, resampling, pixel_size):
    classes = np.full((24, 30), 4, "u1")
    classes[10:12, 10:13] = 9
    write_raster(scene.raster, np.where(classes == 9, 9000, 500).astype("u2"), COARSE_GEOTRANSFORM)
    quality = write_raster(scene.get_path("SCL.tif"), classes, COARSE_GEOTRANSFORM)
    cells = np.zeros((480 // pixel_size, 600 // pixel_size), "u1")
    grid = write_raster(
        scene.get_path("grid.tif"), cells, (500_000, pixel_size, 0, 5e6, 0, -pixel_size)
    )
    result = run_processing(
        "prepareimagery", build_parameters(scene, [quality], GRID=grid, RESAMPLING=resampling)
    )
    np.testing.assert_allclose(read_raster(result["OUTPUT"]).compressed(), 500)
    assert result["MASKED_SHARE"] < 0.15


@pytest.mark.parametrize(
    ("name", "values", "easting", "expected_message"),
    [
        ("mask", [4], 500_000, "does not tell what kind"),
        ("SCL", [21824], 500_000, "holds the value 21824"),
        ("SCL", [9], 500_000, "flag them all"),
        ("SCL", [4], 600_000, "off the imagery"),
        ("SCL", [4, 4], 500_000, "set QUALITY_BAND"),
    ],
)
def test_invalid_quality_layer_is_rejected(scene, name, values, easting, expected_message):
    band_arrays = np.array([np.full((48, 60), value, "u2") for value in values])
    quality = write_raster(
        scene.get_path(f"{name}.tif"), band_arrays, (easting, *DEFAULT_GEOTRANSFORM[1:])
    )
    assert expected_message in get_error_message(
        "prepareimagery", build_parameters(scene, [quality])
    )
    assert "a.tif" not in scene.read_directory_contents()


def test_two_dates_their_masks_and_a_dem_become_one_input(scene):
    rasters, masks, expected, clear = [], [], [], np.ones((48, 60), bool)
    for date in (1, 2):
        values, classes = make_scene_image(date), np.full((24, 30), 4, "u1")
        classes[2, 4 * date : 9 * date] = 9
        clear &= upsample_by_two(classes) == 4
        rasters += [
            write_raster(scene.get_path(f"day{date}_B04_10m.tif"), values[2], nodata=0),
            write_raster(
                scene.get_path(f"day{date}_B11_20m.tif"), values[3, ::2, ::2], COARSE_GEOTRANSFORM
            ),
        ]
        masks.append(
            write_raster(scene.get_path(f"day{date}_SCL_20m.tif"), classes, COARSE_GEOTRANSFORM)
        )
        expected += [values[2], upsample_by_two(values[3, ::2, ::2])]
    heights = np.random.default_rng(2).normal(300, 20, (40, 50)).astype("f4")
    dem = write_raster(
        scene.get_path("dem.tif"), heights, (14.997, 3e-4, 0, 45.157, 0, -3e-4), 4326
    )
    warped = gdal.Warp(
        "", dem, format="MEM", dstSRS=f"EPSG:{UTM_EPSG}", xRes=10, yRes=10, errorThreshold=0,
        outputBounds=(500_000, 4_999_520, 500_600, 5_000_000),
    )  # fmt: skip
    expected = np.array([*expected, warped.ReadAsArray()])

    path = run_processing("prepareimagery", build_parameters(scene, masks, INPUT=[*rasters, dem]))[
        "OUTPUT"
    ]
    assert np.array_equal(read_raster(path).filled(-1), np.where(clear, expected, -1))
    assert np.array_equal(
        classify_scene(scene, INPUT=[path]).map, compute_expected_map(expected, valid_mask=clear)
    )


def test_cloudy_chiapas_is_mapped_with_its_clouds_as_nodata(scene):
    # QGIS saves statistics beside a raster that it loads, so it gets a copy.
    original = next(public.get_scene_directory("chiapas_landsat7").glob("LE70220492002*.gtif"))
    cloudy = shutil.copyfile(original, scene.get_path("cloudy.gtif"))
    settings = {"INPUT": [cloudy], "QUALITY_BAND": 8, "QUALITY_PRESET": "fmask"}
    prepared = run_processing("prepareimagery", build_parameters(scene, [cloudy], **settings))
    *bands, fmask = gdal.Open(cloudy).ReadAsArray()
    bands, clear = np.array(bands), fmask == 0
    assert np.array_equal(read_raster(prepared["OUTPUT"]).filled(-1), np.where(clear, bands, -1))

    inputs = public.get_scene_inputs("chiapas_landsat7") | {"INPUT": [prepared["OUTPUT"]]}
    result = classify_scene(scene, "minimumdistance", SCALING="none", METRIC="euclidean", **inputs)
    training = rasterize_with_gdal(cloudy, inputs["TRAINING"], "class") * clear
    codes = np.unique(training)[1:]
    means = np.array([bands[:, training == code].mean(axis=1) for code in codes])
    nearest = codes[((bands - means[..., None, None]) ** 2).sum(axis=1).argmin(axis=0)]
    assert np.array_equal(result.map == -999, ~clear)
    assert (result.map == nearest)[clear].mean() > 0.9999
