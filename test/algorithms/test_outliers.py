"""Untagged outliers change under 1% of each algorithm's result."""

import numpy as np
import pytest

from thematica.core.estimators.classifiers import CLASSIFIERS

from ..support.engine import FAST_SETTINGS, run_training_job
from ..support.files import make_box_wkt, read_raster, write_raster, write_vector
from ..support.running import classify_scene, run_processing
from ..support.scene import make_training_features

ALL_BANDS = slice(None)
# Three are inside training areas, one is beside one, and one is far from all.
OUTLIERS = [
    ((2, 4, 5), -9999),
    ((ALL_BANDS, 4, 25), 1e20),
    ((ALL_BANDS, 20, 45), 65535),
    ((ALL_BANDS, 9, 12), -9999),
    ((1, 44, 36), 65535),
]


def write_corrupted_raster(scene, values=None):
    values = (scene.values if values is None else values).astype("float32")
    for index, value in OUTLIERS:
        values[index] = value
    return write_raster(scene.get_path("corrupted.tif"), values)


def run_with_and_without_outliers(scene, name, values=None, **parameters):
    """Return OUTPUT for the clean image and for the one with outliers."""
    clean = scene.raster if values is None else write_raster(scene.get_path("clean.tif"), values)
    outputs = []
    for index, path in enumerate([clean, write_corrupted_raster(scene, values)]):
        result = run_processing(
            name, parameters | {"INPUT": [path], "OUTPUT": scene.get_path(f"{index}.tif")}
        )
        assert ("untagged nodata" in result.log) == bool(index) or name == "texture"
        outputs.append(read_raster(result["OUTPUT"]))
    return outputs


def make_fields(band_count=4):
    """Return an image of 6 × 6 pixel squares with a little noise."""
    rng = np.random.default_rng(0)
    values = np.kron(rng.uniform(400, 1200, (band_count, 16, 16)), np.ones((6, 6)))
    return (values + rng.normal(0, 5, values.shape)).astype("float32")


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_outliers_do_not_change_a_classifier(scene, method):
    for module in CLASSIFIERS[method].info.required_packages:
        pytest.importorskip(module)
    outputs = {"OUTPUT": scene.output, "OUTPUT_PROBABILITIES": scene.get_path("probabilities.tif")}
    maps = []
    for path in (scene.raster, write_corrupted_raster(scene)):
        run_training_job(
            method, [path], scene.training, "class", outputs, **FAST_SETTINGS.get(method, {})
        )
        maps.append(read_raster(scene.output))
    expected, actual = maps
    # Any change to a sample moves this method's prototypes.
    assert np.mean(actual != expected) < (0.02 if method == "locallinearmap" else 0.01)
    assert np.isfinite(read_raster(outputs["OUTPUT_PROBABILITIES"])).all()


def test_outliers_do_not_change_edge_aware_smoothing(scene):
    # Smoothing erases this line unless the edges are measured on the right scale.
    values = scene.values.astype("float32")
    values[:, :, 14] = values[:, :, 54]
    parameters = scene.build_parameters(CONTEXT="mrf", EDGE_AWARE=True)
    expected, actual = run_with_and_without_outliers(scene, "minimumdistance", values, **parameters)
    assert np.mean(actual != expected) < 0.005


def test_outliers_in_samples_do_not_change_the_map(scene):
    parameters = {"TRAINING": scene.training, "CLASS_FIELD": "class"}
    parameters |= {
        "INPUT": [write_corrupted_raster(scene)],
        "OUTPUT": scene.get_path("samples.gpkg"),
    }
    samples = run_processing("extractsamples", parameters)["OUTPUT"]
    result = classify_scene(scene, TRAINING=None, CLASS_FIELD=None, SAMPLES=[samples])
    assert np.mean(result.map != scene.expected) < 0.01


@pytest.mark.parametrize("boxes", [(23, 2, 8, 6), (25, 4, 1, 1)], ids=["polygon", "one pixel"])
def test_outlier_does_not_change_an_updated_model(scene, boxes):
    training = write_vector(
        scene.get_path("first.gpkg"), make_training_features()[:3] + make_training_features()[4:]
    )
    model = scene.get_path("first.thm")
    classify_scene(scene, TRAINING=training, OUTPUT_MODEL=model)
    added = write_vector(scene.get_path("added.gpkg"), [(make_box_wkt(*boxes), {"class": 2})])
    parameters = scene.build_parameters(FOLDS=None, MODEL=model, TRAINING=added)
    expected, actual = run_with_and_without_outliers(scene, "updatemodel", **parameters)
    assert np.mean(actual != expected) < 0.01


def test_saved_network_ignores_outliers_among_the_neighbors(scene):
    pytest.importorskip("torch")
    model = scene.get_path("model.thm")
    expected = classify_scene(scene, "cnn", OUTPUT_MODEL=model, **FAST_SETTINGS["cnn"]).map
    parameters = {
        "INPUT": [write_corrupted_raster(scene)],
        "MODEL": model,
        "OUTPUT": scene.get_path("2.tif"),
    }
    assert np.mean(run_processing("applymodel", parameters).map != expected) < 0.005


@pytest.mark.parametrize("method", ["maximumlikelihood", "minimumdistance"])
def test_saturated_class_of_one_pixel_is_learned(scene, method):
    scene.values[:, 44, 36] = 65535
    write_raster(scene.raster, scene.values)
    training = write_vector(
        scene.get_path("roof.gpkg"),
        [*make_training_features(), (make_box_wkt(36, 44, 1, 1), {"class": 4})],
    )
    result = classify_scene(scene, method, TRAINING=training)
    assert np.argwhere(result.map == 4).tolist() == [[44, 36]]


@pytest.mark.parametrize(
    ("method", "settings"),
    [*((name, {"CLUSTERS": 3}) for name in ("kmeans", "fuzzycmeans", "som")), ("isodata", {})],
)
def test_outliers_do_not_change_clusters(scene, method, settings):
    expected, actual = run_with_and_without_outliers(scene, method, **settings)
    assert np.mean(actual != expected) < 0.01


@pytest.mark.parametrize("band_count", [4, 16])
def test_outliers_do_not_change_segments(scene, band_count):
    expected, actual = run_with_and_without_outliers(scene, "segment", make_fields(band_count))
    assert np.mean((np.diff(actual) != 0) != (np.diff(expected) != 0)) < 0.002


@pytest.mark.parametrize("method", ["pca", "mnf"])
@pytest.mark.parametrize("repeat_count", [1, 12], ids=["surveyed", "outside the survey"])
def test_outliers_do_not_change_components(scene, method, repeat_count):
    values = np.tile(scene.values, (repeat_count, repeat_count))
    expected, actual = run_with_and_without_outliers(
        scene, "reduce", values, METHOD=method, COMPONENTS=2
    )
    assert np.mean(np.abs(actual - expected) > 0.05 * expected.std()) < 0.01


def test_outliers_do_not_change_texture_beyond_their_windows(scene):
    values = np.tile(scene.values // 200, (3, 3))
    expected, actual = run_with_and_without_outliers(
        scene, "texture", values, WINDOW=3, MEASURES="contrast,mean"
    )
    assert np.mean(actual != expected) < 0.005


def test_outliers_do_not_change_the_audit(scene):
    parameters = {"TRAINING": scene.training, "CLASS_FIELD": "class"}
    expected, actual = (
        run_processing("audittraining", parameters | {"INPUT": [path]})
        for path in (scene.raster, write_corrupted_raster(scene))
    )
    assert actual["PROBLEM_COUNT"] == expected["PROBLEM_COUNT"]
    assert actual["UNFAMILIAR_SHARE"] == pytest.approx(expected["UNFAMILIAR_SHARE"], abs=0.005)
