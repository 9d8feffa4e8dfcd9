"""Nodata and unusable bands in imagery."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer, QgsRasterRange

from ..support.files import read_raster, write_raster
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_processing,
)
from ..support.scene import compute_expected_map

# The mask crosses a training box of two classes.
NODATA_MASK = np.zeros((48, 60), bool)
NODATA_MASK[4:7, 6:28] = True


def insert_nodata(values, fill_value, dtype, band=1):
    values = values.astype(dtype)
    values[band][NODATA_MASK] = fill_value
    return values


def assert_nodata_excluded(scene, raster, values=None):
    result = classify_scene(scene, INPUT=[raster])
    values = scene.values if values is None else values
    assert np.array_equal(result.map, compute_expected_map(values, valid_mask=~NODATA_MASK))
    return result


def to_uint8(values):
    return (values // 16).astype(np.uint8)


@pytest.mark.parametrize(
    ("dtype", "fill_value", "nodata"),
    [
        ("u2", 0, 0),
        ("u4", 2**32 - 1, 2**32 - 1),
        ("i2", -9999, -9999),
        ("f4", -9999.9, -9999.9),
        ("f4", np.finfo("f4").min, -3.40282e38),
        ("f8", np.finfo("f8").min, np.finfo("f8").min),
        ("f4", np.nan, None),
        ("f4", np.nan, -9999),
        ("f8", -np.inf, None),
    ],
)
def test_nodata_of_any_value_and_type_is_excluded(scene, dtype, fill_value, nodata):
    values = insert_nodata(scene.values, fill_value, dtype)
    assert_nodata_excluded(scene, write_raster(scene.raster, values, nodata=nodata))


def test_input_nodata_is_nodata_in_every_output(scene):
    write_raster(scene.raster, insert_nodata(scene.values, np.inf, "f4"))
    names = ("OUTPUT", "OUTPUT_CONFIDENCE", "OUTPUT_PROBABILITIES")
    result = classify_scene(scene, **{name: scene.get_path(f"{name}.tif") for name in names})
    for name in names:
        assert (read_raster(result[name]).mask == NODATA_MASK).all()
    assert f"{NODATA_MASK.mean():.2%} in 'scene'" in result.log


def test_zero_is_a_value_unless_it_is_tagged(scene):
    values = insert_nodata(scene.values, 0, "u2")
    write_raster(scene.raster, values, nodata=-9999)
    assert np.array_equal(classify_scene(scene).map, compute_expected_map(values))


@pytest.mark.parametrize(
    ("internal", "flags"), [("YES", gdal.GMF_PER_DATASET), ("NO", gdal.GMF_PER_DATASET), ("NO", 0)]
)
def test_mask_bands_hide_pixels(scene, internal, flags):
    gdal.SetThreadLocalConfigOption("GDAL_TIFF_INTERNAL_MASK", internal)
    dataset = gdal.Open(scene.raster, gdal.GA_Update)
    for number in [1] if flags else [1, 2, 3, 4]:
        band = dataset.GetRasterBand(number)
        band.CreateMaskBand(flags)
        is_masked = NODATA_MASK & bool(flags or number == 3)
        band.GetMaskBand().WriteArray(np.where(is_masked, 0, 255))
    dataset = band = None
    gdal.SetThreadLocalConfigOption("GDAL_TIFF_INTERNAL_MASK", None)
    assert_nodata_excluded(scene, scene.raster)


@pytest.mark.parametrize(("band_count", "dtype", "opaque"), [(3, "u1", 255), (4, "u2", 65535)])
def test_alpha_band_is_a_mask_and_no_feature(scene, band_count, dtype, opaque):
    values = to_uint8(scene.values[:band_count])
    alpha = np.where(NODATA_MASK, 0, opaque)
    alpha[2:4] = opaque // 2
    write_raster(scene.raster, np.vstack([values, [alpha]]).astype(dtype))
    dataset = gdal.Open(scene.raster, gdal.GA_Update)
    dataset.GetRasterBand(band_count + 1).SetColorInterpretation(gdal.GCI_AlphaBand)
    dataset = None
    assert (
        f"Band {band_count + 1} of 'scene' is alpha"
        in assert_nodata_excluded(scene, scene.raster, values).log
    )


def test_near_infrared_tagged_as_alpha_is_a_feature(scene):
    values = to_uint8(scene.values)
    write_raster(scene.raster, values, options=["PHOTOMETRIC=RGB", "ALPHA=YES"])
    assert np.array_equal(classify_scene(scene).map, compute_expected_map(values))


@pytest.mark.parametrize(
    ("fill_value", "dtype", "scale", "value_range"),
    [
        (7, "u2", 1, (7, 7)),
        (0.1, "f4", 1, (0.1, 0.1)),
        (3, "u2", 0.1, (0.3, 0.3)),
        (9000, "u2", 1, (8000, np.nan)),
    ],
)
def test_layer_nodata_ranges_are_applied(scene, fill_value, dtype, scale, value_range):
    write_raster(scene.raster, insert_nodata(scene.values, fill_value, dtype), scale=scale)
    layer = QgsRasterLayer(scene.raster, "scene")
    layer.dataProvider().setUserNoDataValue(2, [QgsRasterRange(*value_range)])
    assert_nodata_excluded(scene, layer)


def test_nodata_switched_off_in_the_layer_is_a_value(scene):
    values = insert_nodata(scene.values, 1000, "u2")
    layer = QgsRasterLayer(write_raster(scene.raster, values, nodata=1000), "scene")
    for band in range(1, 5):
        layer.dataProvider().setUseSourceNoDataValue(band, False)
    assert np.array_equal(classify_scene(scene, INPUT=[layer]).map, compute_expected_map(values))


def test_unusable_bands_are_dropped_and_recorded_in_the_model(scene):
    noise = np.random.default_rng(1).integers(1, 9000, NODATA_MASK.shape)
    extra = [np.zeros_like(noise), np.where(NODATA_MASK, 0, noise), np.full_like(noise, 5)]
    values = np.vstack([extra[:1], scene.values[:2], extra[1:], scene.values[2:]]).astype("u2")
    names = ["empty", "blue", "green", "vapour", "flat", "red", "nir"]
    cube = write_raster(scene.get_path("cube.dat"), values, nodata=0, names=names, driver="ENVI")
    (scene.directory / "cube.dat.aux.xml").unlink(missing_ok=True)
    with (scene.directory / "cube.hdr").open("a") as header:
        header.write("bbl = {\n 1, 1, 1, 0.000000e+00,\n 1, 1, 1}\n")

    trained = classify_scene(scene, INPUT=[cube], OUTPUT_MODEL=scene.get_path("model.thm"))
    assert np.array_equal(trained.map, scene.expected)
    for reason in ("everywhere: 'empty'", "bad: 'vapour'", "training pixels: 'flat'"):
        assert reason in trained.log
    apply_parameters = {
        "INPUT": [cube],
        "MODEL": trained["OUTPUT_MODEL"],
        "OUTPUT": scene.get_path("again.tif"),
    }
    assert np.array_equal(run_processing("applymodel", apply_parameters).map, scene.expected)

    values[1] = 0
    apply_parameters["INPUT"] = [
        write_raster(scene.get_path("later.tif"), values, nodata=0, names=names)
    ]
    assert "nodata everywhere here: 'blue'" in get_error_message("applymodel", apply_parameters)


def test_imagery_that_is_all_nodata_is_rejected(scene):
    write_raster(scene.raster, scene.values * 0, nodata=0)
    assert "nodata" in get_scene_error_message(scene)
