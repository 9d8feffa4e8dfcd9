"""A saved model on other imagery."""

import numpy as np
import pytest

from ..support.files import DEFAULT_GEOTRANSFORM, write_raster
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import Scene, compute_expected_map, make_scene_image

NAMES = np.array(["Blue", "Green", "Red", "NIR"])
TOKENS = np.array(["B02", "B03", "B04", "B08"])
BAND_PERMUTATION = [2, 0, 3, 1]
TARGET_IMAGE = make_scene_image(seed=5)
EXPECTED = compute_expected_map(make_scene_image(), target_values=TARGET_IMAGE)


def write_named_band_files(scene, values, names):
    pairs = zip(names, values, strict=True)
    return [write_raster(scene.get_path(f"{name}.tif"), band_array) for name, band_array in pairs]


@pytest.fixture(scope="module")
def models(qgis, tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("models"))
    inputs = {
        "plain": [scene.raster],
        "named": [write_raster(scene.get_path("named.tif"), scene.values, names=list(NAMES))],
        "files": write_named_band_files(
            scene, scene.values, [f"T33_20200601_{token}_10m" for token in TOKENS]
        ),
    }
    return {
        kind: classify_scene(scene, INPUT=rasters, OUTPUT_MODEL=scene.get_path(f"{kind}.thm"))[
            "OUTPUT_MODEL"
        ]
        for kind, rasters in inputs.items()
    }


def build_parameters(scene, model, rasters, **settings):
    return {"INPUT": rasters, "MODEL": model, "OUTPUT": scene.output} | settings


def write_stack(scene, values, names=(), **raster_options):
    return [write_raster(scene.get_path("other.tif"), values, names=list(names), **raster_options)]


def test_neighboring_scene_bands_are_matched_by_position(scene, models):
    rasters = write_stack(
        scene, TARGET_IMAGE, transform=(700_000, *DEFAULT_GEOTRANSFORM[1:]), epsg=32632
    )
    result = run_processing("applymodel", build_parameters(scene, models["named"], rasters))
    assert np.array_equal(result.map, EXPECTED) and result["UNFAMILIAR_SHARE"] < 0.002


def test_bands_are_matched_by_name(scene, models):
    rasters = write_stack(
        scene,
        TARGET_IMAGE[BAND_PERMUTATION],
        [f"{name.upper()} " for name in NAMES[BAND_PERMUTATION]],
    )
    result = run_processing("applymodel", build_parameters(scene, models["named"], rasters))
    assert np.array_equal(result.map, EXPECTED) and "matched to the model's by name" in result.log


def test_model_band_names_match_file_names(scene, models):
    rasters = write_named_band_files(scene, TARGET_IMAGE[BAND_PERMUTATION], NAMES[BAND_PERMUTATION])
    assert np.array_equal(
        run_processing("applymodel", build_parameters(scene, models["named"], rasters)).map,
        EXPECTED,
    )


def test_bands_are_matched_by_token_in_file_names_and_band_names(scene, models):
    for rasters in (
        write_named_band_files(
            scene,
            TARGET_IMAGE[BAND_PERMUTATION],
            [f"T34_20210715_{token}" for token in TOKENS[BAND_PERMUTATION]],
        ),
        write_stack(scene, TARGET_IMAGE[BAND_PERMUTATION], ["B4", "B2", "B8", "B3"]),
    ):
        assert np.array_equal(
            run_processing("applymodel", build_parameters(scene, models["files"], rasters)).map,
            EXPECTED,
        )


def test_prepared_imagery_preserves_band_tokens_and_adds_none(scene, models):
    for rasters in (
        write_named_band_files(scene, TARGET_IMAGE[BAND_PERMUTATION], TOKENS[BAND_PERMUTATION]),
        write_stack(scene, TARGET_IMAGE),
    ):
        prepared = run_processing(
            "prepareimagery", {"INPUT": rasters, "OUTPUT": scene.get_path("ready.tif")}
        )
        result = run_processing(
            "applymodel", build_parameters(scene, models["files"], [prepared["OUTPUT"]])
        )
        assert np.array_equal(result.map, EXPECTED)


def test_band_count_mismatch_error_lists_both_band_sets(scene, models):
    rasters = write_stack(scene, TARGET_IMAGE[:3], ["x", "y", "z"])
    message = get_error_message("applymodel", build_parameters(scene, models["named"], rasters))
    assert all(
        substring in message for substring in ("4 bands, not 3", "Blue, Green, Red, NIR", "x, y, z")
    )


def test_contradicting_names_are_rejected_unless_matched_by_position(scene, models):
    rasters = write_named_band_files(scene, TARGET_IMAGE, ["B02", "B03", "B04", "B11"])
    message = get_error_message("applymodel", build_parameters(scene, models["files"], rasters))
    assert "'B11' is not the model's 'T33_20200601_B08_10m'" in message
    rasters = write_stack(scene, TARGET_IMAGE, ["Blue", "Green", "Red", "SWIR"])
    message = get_error_message("applymodel", build_parameters(scene, models["named"], rasters))
    assert "Blue, Green, Red, NIR" in message and "Blue, Green, Red, SWIR" in message
    result = run_processing(
        "applymodel", build_parameters(scene, models["named"], rasters, MATCH_BANDS="position")
    )
    assert np.array_equal(result.map, EXPECTED)


@pytest.mark.parametrize(
    ("values", "expected_names"),
    [
        (TARGET_IMAGE / 10_000, NAMES),
        (TARGET_IMAGE + 1000, NAMES),
        (TARGET_IMAGE * np.array([1, 1, 10, 1])[:, None, None], ["Red"]),
    ],
    ids=["units", "offset", "one band"],
)
def test_unit_mismatch_error_names_the_bands(scene, models, values, expected_names):
    message = get_error_message(
        "applymodel",
        build_parameters(scene, models["named"], write_stack(scene, values.astype("f4"), NAMES)),
    )
    assert [name for name in NAMES if f"'{name}'" in message] == list(expected_names)
    assert "ALLOW_MISMATCH" in message and "map.tif" not in scene.read_directory_contents()


def test_mismatch_can_be_allowed(scene, models):
    rasters = write_stack(scene, TARGET_IMAGE + 1000)
    result = run_processing(
        "applymodel", build_parameters(scene, models["plain"], rasters, ALLOW_MISMATCH=True)
    )
    assert np.array_equal(
        result.map, compute_expected_map(make_scene_image(), target_values=TARGET_IMAGE + 1000)
    )
    assert result["UNFAMILIAR_SHARE"] > 0.5 and "another offset" in result.log


def test_declared_offset_is_not_a_mismatch(scene, models):
    rasters = write_stack(scene, (TARGET_IMAGE + 1000) * 2, scale=0.5, offset=-1000)
    assert np.array_equal(
        run_processing("applymodel", build_parameters(scene, models["plain"], rasters)).map,
        EXPECTED,
    )


def test_unfamiliar_share_counts_classified_pixels_outside_the_training_ranges(scene, models):
    values = make_scene_image()
    values[:, :6, :30], values[:, 40:] = 9000, 0
    result = run_processing(
        "applymodel", build_parameters(scene, models["plain"], write_stack(scene, values, nodata=0))
    )
    assert result["UNFAMILIAR_SHARE"] == pytest.approx(180 / 2400)
    assert "7.5% of the pixels lie outside" in result.log
