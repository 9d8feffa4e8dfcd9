"""Untagged fill is nodata, and zeros that are measurements are not."""

import numpy as np
import pytest

from ..support.features import derive_features
from ..support.files import make_box_wkt, read_raster, write_raster, write_vector
from ..support.products import LANDSAT8_LEVEL2, SENTINEL2_TILE, set_metadata, write_band_files
from ..support.running import classify_scene, run_processing
from ..support.scene import compute_expected_map, make_scene_image, make_training_features

ROWS, COLUMNS = np.indices((48, 60))
# The fill covers part of a training area.
SWATH_EDGE = ROWS + COLUMNS < 12
HOLE = (abs(ROWS - 28) < 3) & (abs(COLUMNS - 35) < 4)


def map_clusters(scene, rasters):
    return run_processing("kmeans", {"INPUT": rasters, "CLUSTERS": 3, "OUTPUT": scene.output}).map


@pytest.mark.parametrize(
    ("value", "dtype", "fill_mask"),
    [
        (0, "u2", SWATH_EDGE),
        (0, "f4", HOLE),
        (0, "u2", ROWS < 1),
        (-9999, "i2", SWATH_EDGE),
        (-32768, "f4", HOLE),
        (65535, "u2", SWATH_EDGE),
    ],
)
def test_fill_in_every_band_is_nodata_and_is_logged(scene, value, dtype, fill_mask):
    write_raster(scene.raster, np.where(fill_mask, value, scene.values.astype("i4")).astype(dtype))
    result = classify_scene(scene)
    assert np.array_equal(result.map, compute_expected_map(scene.values, valid_mask=~fill_mask))
    assert f"fill value {value} is nodata" in result.log


@pytest.mark.parametrize("value", [0, 255])
def test_fill_border_of_a_byte_image_is_nodata(scene, value):
    values = (scene.values[:3] // 10).astype("u1")
    write_raster(scene.raster, np.where(SWATH_EDGE, np.uint8(value), values))
    assert np.array_equal(
        classify_scene(scene).map, compute_expected_map(values, valid_mask=~SWATH_EDGE)
    )


@pytest.mark.parametrize("layout", ["band_files", "one_file", "scaled"])
def test_fill_is_detected_beside_a_band_without_fill(scene, layout):
    values = np.concatenate([scene.values, make_scene_image(1)[:1]])
    stored = values.copy()
    stored[:4, SWATH_EDGE] = 0
    if layout == "band_files":
        rasters = write_band_files(scene, "{}.tif", "abcde", stored)
    else:
        scaling = {"scale": 1e-4, "offset": -0.1} if layout == "scaled" else {}
        rasters = [write_raster(scene.raster, stored, **scaling)]
    expected = compute_expected_map(values, valid_mask=~SWATH_EDGE)
    assert np.array_equal(classify_scene(scene, INPUT=rasters).map, expected)


def test_declared_fill_is_nodata_in_each_band(scene):
    values = scene.values.copy()
    values[2, HOLE] = 0
    set_metadata(write_raster(scene.raster, values), {"SPECIAL_VALUE_NODATA": "0"})
    assert np.array_equal(
        classify_scene(scene).map, compute_expected_map(scene.values, valid_mask=~HOLE)
    )


def test_fill_is_nodata_for_every_algorithm(scene):
    model = classify_scene(scene, OUTPUT_MODEL=scene.get_path("model.thm"))["OUTPUT_MODEL"]
    write_raster(scene.raster, scene.values * ~SWATH_EDGE)
    runs = {
        "applymodel": {"MODEL": model},
        "kmeans": {"CLUSTERS": 3},
        "rules": {"RULES": "if @4 > 2400 then land\nelse water"},
        "prepareimagery": {},
        "texture": {"BANDS": "2", "MEASURES": "local_mean"},
        "reduce": {"COMPONENTS": 1},
        "indices": {"RED": 3, "NIR": 4, "INDICES": "ndvi"},
        "segment": {},
    }
    for name, settings in runs.items():
        path = run_processing(name, {"INPUT": [scene.raster], "OUTPUT": scene.output} | settings)[
            "OUTPUT"
        ]
        assert (read_raster(path).mask == SWATH_EDGE).all(), name


def test_interpolation_does_not_blend_fill_into_its_neighbors(scene):
    values = np.where(SWATH_EDGE, 0, np.full((3, 48, 60), 500)).astype("u2")
    write_raster(scene.raster, values)
    grid = write_raster(
        scene.get_path("grid.tif"), make_scene_image()[0], (500_003, 7, 0, 4_999_997, 0, -7)
    )
    output = derive_features("prepareimagery", scene, GRID=grid, RESAMPLING="bilinear")
    assert np.isnan(output[:, 0, 0]).all()
    np.testing.assert_allclose(output[~np.isnan(output)], 500)


@pytest.mark.parametrize("value", [0, 255])
def test_class_trained_on_black_or_white_is_mapped_by_its_model_too(scene, value):
    values = (scene.values[:3] // 10).astype("u1")
    is_class = (ROWS > 41) & (COLUMNS > 51)
    write_raster(scene.raster, np.where(is_class, np.uint8(value), values))
    write_vector(
        scene.training, [*make_training_features(), (make_box_wkt(54, 43, 4, 4), {"class": 4})]
    )
    result = classify_scene(scene, "minimumdistance", OUTPUT_MODEL=scene.get_path("model.thm"))
    assert np.array_equal(result.map == 4, is_class) and result.map.min() == 1
    settings = {"MODEL": result["OUTPUT_MODEL"], "OUTPUT": scene.get_path("applied.tif")}
    assert np.array_equal(
        run_processing("applymodel", {"INPUT": [scene.raster]} | settings).map, result.map
    )


def test_zeros_that_are_measurements_are_mapped(scene):
    elevation = np.maximum(0, (COLUMNS - 12) * 9.5 + ROWS % 3).astype("f4")
    slope = np.where(elevation > 0, 3 + ROWS % 5, 0).astype("f4")
    binary = np.array([COLUMNS > 12, COLUMNS > 30, ROWS * COLUMNS > 900], "u1")
    # Atmospheric correction clips water at 0 in the infrared.
    clipped = np.concatenate([scene.values[:2], make_scene_image(1)[:3]]).astype("i2")
    clipped[2:, :, :20] = np.random.default_rng(0).normal(-10, 20, (3, 48, 20)).clip(0)
    for rasters in (
        [write_raster(scene.get_path("surface.tif"), elevation)],
        [write_raster(scene.get_path("terrain.tif"), np.array([elevation, slope]))],
        write_band_files(scene, "{}.tif", ("dem", "slope", "height"), [elevation, slope, slope]),
        [write_raster(scene.get_path("masks.tif"), binary)],
        [scene.raster, scene.get_path("surface.tif"), scene.get_path("masks.tif")],
        [write_raster(scene.get_path("clipped.tif"), clipped)],
    ):
        assert map_clusters(scene, rasters).min() >= 1, rasters


def test_ordinary_depth_of_minus_999_is_mapped(scene):
    depths = (-700 - 10 * COLUMNS - ROWS % 10).astype("i2")
    assert (depths == -999).any()
    assert map_clusters(scene, [write_raster(scene.raster, depths)]).min() >= 1


@pytest.mark.parametrize(
    "stem", [f"{LANDSAT8_LEVEL2}_water", f"{SENTINEL2_TILE}_water", f"{SENTINEL2_TILE}_B08_low"]
)
def test_zero_is_a_value_in_a_mask_named_after_a_product(scene, stem):
    mask = write_raster(scene.get_path(f"{stem}.tif"), (COLUMNS > 30).astype("u1"))
    assert map_clusters(scene, [scene.raster, mask]).min() >= 1


def test_unnamed_product_stack_has_fill_in_its_spectral_bands_only(scene):
    values = np.concatenate([scene.values + 8000, [COLUMNS > 30]]).astype("u2")
    values[1, HOLE] = 0
    stack = write_raster(scene.get_path(f"{LANDSAT8_LEVEL2}_stack.tif"), values)
    assert np.array_equal(map_clusters(scene, [stack]) < 1, HOLE)


def test_zeros_in_unnamed_terrain_and_fractions_are_mapped(scene):
    rng = np.random.default_rng(0)
    upper_bounds = np.array([900, 40, 360])[:, None, None]
    terrain = (rng.uniform(0, upper_bounds, (3, 48, 60)) * (COLUMNS > 12)).astype("f4")
    is_present = np.array([*(index == COLUMNS // 20 for index in range(3)), ROWS > 40])
    percentages = (is_present * rng.integers(30, 100, is_present.shape)).astype("u1")
    for rasters in (
        [write_raster(scene.get_path("a.tif"), terrain)],
        [write_raster(scene.get_path("b.tif"), np.concatenate([scene.values, terrain]))],
        [scene.raster, *write_band_files(scene, "{}.tif", "cd", terrain[:2].round(-1))],
        [write_raster(scene.get_path("e.tif"), percentages)],
    ):
        assert map_clusters(scene, rasters).min() >= 1, rasters


def test_border_of_dual_polarization_radar_with_dark_water_is_nodata(scene):
    speckle = np.random.default_rng(0).gamma(4, 0.25, (2, 48, 60))
    power = np.where(COLUMNS < 20, 0.002, 0.2) * speckle * ~SWATH_EDGE
    write_raster(scene.raster, power.astype("f4"), names=("VV", "VH"))
    assert np.array_equal(map_clusters(scene, [scene.raster]) < 1, SWATH_EDGE)


def test_fill_in_one_of_two_dates_with_two_bands_is_nodata(scene):
    write_raster(
        scene.raster, np.concatenate([scene.values[2:], make_scene_image(1)[2:] * ~SWATH_EDGE])
    )
    assert np.array_equal(map_clusters(scene, [scene.raster]) < 1, SWATH_EDGE)
