"""How a scene and its training areas are saved does not change the map."""

import random

import numpy as np
import pytest

from ..support.files import write_raster, write_vector
from ..support.running import classify_scene
from ..support.scene import (
    CLASS_NAMES,
    compute_expected_map,
    make_label_image,
    make_training_features,
)

METHODS = ("minimumdistance", "maximumlikelihood", "randomforest", "svm")
NODATA_MASK = np.zeros((48, 60), bool)
NODATA_MASK[4:7, 6:28] = True
# Each dtype and its candidate nodata values.
NODATA_VALUES_BY_DTYPE = {
    "u2": [0, 65535],
    "i2": [-9999],
    "i4": [-1],
    "f4": [np.nan, -3.4e38],
    "f8": [np.inf, 0],
}
LAYOUTS = [
    ("tif", "GTiff", ["BLOCKYSIZE=7", "INTERLEAVE=BAND"]),
    ("tif", "GTiff", ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=32", "COMPRESS=LZW"]),
    ("tif", "COG", []),
    ("bil", "ENVI", ["INTERLEAVE=BIL"]),
]


def write_random_imagery(scene, rng):
    split_indices = sorted(rng.sample([1, 2, 3], rng.randint(0, 3)))
    for index, values in enumerate(np.split(scene.values.astype(float), split_indices)):
        dtype = rng.choice(list(NODATA_VALUES_BY_DTYPE))
        nodata = rng.choice(NODATA_VALUES_BY_DTYPE[dtype])
        scale, offset = rng.choice([(1, 0), (0.25, 0), (1, -1000), (0.2, -30.4)])
        stored = np.where(NODATA_MASK, nodata, ((values - offset) / scale).round()).astype(dtype)
        extension, driver, options = rng.choice(LAYOUTS)
        yield write_raster(
            scene.get_path(f"{rng.getrandbits(32)}_{index}.{extension}"), stored,
            nodata=nodata if np.isfinite(nodata) else None, scale=scale, offset=offset,
            driver=driver, options=options,
        )  # fmt: skip


def write_random_training_layer(scene, rng):
    features = make_training_features(
        rng.choice([CLASS_NAMES, (1, 2, 3), (1.0, 2.0, 3.0), ("1", "2", "3")])
    )
    for _, row in features:
        if row["class"] in CLASS_NAMES:
            row["class"] = rng.choice([str, str.upper, str.title, "{} ".format])(row["class"])
    rng.shuffle(features)
    path = scene.get_path(f"{rng.getrandbits(32)}.{rng.choice(['gpkg', 'shp', 'geojson'])}")
    return write_vector(path, features, to_epsg=rng.choice([None, 4326, 3857, 3035]))


@pytest.mark.parametrize("method", METHODS)
def test_equivalent_files_give_the_same_map(scene, method):
    write_raster(scene.raster, np.where(NODATA_MASK, 0, scene.values), nodata=0)
    baseline_map = classify_scene(scene, method).map
    assert np.array_equal(baseline_map == -999, NODATA_MASK)
    assert (
        baseline_map == compute_expected_map(scene.values, valid_mask=~NODATA_MASK)
    ).mean() > 0.85
    for seed in range(4):
        rng = random.Random(f"{method} {seed}")
        inputs = {
            "INPUT": list(write_random_imagery(scene, rng)),
            "TRAINING": write_random_training_layer(scene, rng),
        }
        assert np.array_equal(classify_scene(scene, method, **inputs).map, baseline_map), seed


@pytest.mark.parametrize("method", METHODS)
def test_small_differences_between_large_values_are_kept(scene, method):
    # Multiples of 1/1024, which float32 cannot hold beside a million.
    small = scene.values / 1024 - 1.5
    baseline_map = classify_scene(
        scene, method, INPUT=[write_raster(scene.get_path("small.tif"), small)]
    ).map
    large = classify_scene(
        scene, method, INPUT=[write_raster(scene.get_path("large.tif"), small + 1e6)]
    ).map
    assert np.array_equal(large, baseline_map) and (baseline_map == scene.expected).mean() > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_index_is_not_dominated_by_large_valued_bands(scene, method):
    generator = np.random.default_rng(3)
    truth = np.broadcast_to(np.arange(60) // 20 + 1, make_label_image().shape)
    counts = generator.normal(3000, 500, (3, *truth.shape)).astype("u2")
    ndvi = generator.normal(0.3 * truth - 0.2, 0.02).astype("f4")
    rasters = [write_raster(scene.raster, counts), write_raster(scene.get_path("ndvi.tif"), ndvi)]
    assert (classify_scene(scene, method, INPUT=rasters).map == truth).mean() > 0.95
