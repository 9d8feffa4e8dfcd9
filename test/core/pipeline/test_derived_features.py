"""FEATURES=spatial and the ensemble, from training areas to a map and its accuracy."""

from pathlib import Path

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.feedback import Feedback
from thematica.core.jobs.run import run_job
from thematica.core.raster.blocks import BlockLoop
from thematica.core.runtime import dependencies

from ...support.engine import FAST_SETTINGS, read_labeled_geometries, run_training_job
from ...support.files import make_box_wkt, read_map, read_raster, write_raster, write_vector
from ...support.scene import CLASS_MEANS, make_training_features

STRIPES = np.tile(np.arange(60) // 20, (48, 1))


def write_textured_scene(scene):
    """Write stripes whose pixels have one distribution, in patches of 1, 2 and 5 pixels."""
    rng, (rows, cols) = np.random.default_rng(0), np.indices((48, 60))
    sizes = np.array([1, 2, 5])[STRIPES]
    values = (rows // sizes + cols // sizes) % 2 * 100 + rng.normal(500, 8, (2, 48, 60))
    return write_raster(scene.raster, values.astype(np.uint16))


def train_and_map(scene, method, feedback=None, **settings):
    outputs = {
        "OUTPUT": scene.output,
        "OUTPUT_MODEL": scene.get_path("model.thm"),
        "OUTPUT_PROBABILITIES": scene.get_path("trained.tif"),
        "OUTPUT_REPORT": scene.get_path("report.html"),
    }
    return run_training_job(
        method, [scene.raster], scene.training, "class", outputs, feedback, **settings
    ).values


def apply_saved_model(scene, **settings):
    inputs = {"INPUT": [{"uri": scene.raster}], "MODEL": scene.get_path("model.thm")}
    outputs = {"OUTPUT_PROBABILITIES": scene.get_path("applied.tif")}
    run_job({"kind": "apply", "inputs": inputs, "settings": settings, "outputs": outputs})
    return read_raster(outputs["OUTPUT_PROBABILITIES"])


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_spatial_features_separate_textures_and_are_saved_with_the_model(scene, method):
    write_textured_scene(scene)
    train_and_map(scene, method, FEATURES="spatial", **FAST_SETTINGS.get(method, {}))
    # A parallelepiped leaves most pixels outside its boxes in so many dimensions.
    is_mapped = read_map(scene.output) > 0
    assert (read_map(scene.output) == STRIPES + 1)[is_mapped].mean() > 0.7
    assert np.array_equal(apply_saved_model(scene), read_raster(scene.get_path("trained.tif")))


@pytest.mark.parametrize("has_sklearn", [True, False])
def test_ensemble_is_independent_of_blocks_and_threads(scene, monkeypatch, has_sklearn):
    if not has_sklearn:
        monkeypatch.setattr(dependencies, "find_spec", lambda module: None)
    values = scene.values.copy()
    values[1, 20:30, 15:45] = 0
    write_raster(scene.raster, values, nodata=0)
    train_and_map(scene, "ensemble", TREES=10, THREADS=1)
    assert (read_map(scene.output) == np.where(values[1], STRIPES + 1, -999)).mean() > 0.97
    report = Path(scene.get_path("report.html")).read_text()
    assert "Kernel model of the surroundings" in report and ("Trees of" in report) == has_sklearn
    monkeypatch.setattr(BlockLoop, "block_shape", (23, 17))
    expected = read_raster(scene.get_path("trained.tif")).data
    np.testing.assert_allclose(apply_saved_model(scene, THREADS=3).data, expected, atol=1e-5)


def test_ensemble_keeps_straight_diagonal_and_curved_lines(scene):
    is_road, cols = np.zeros((48, 60), bool), np.arange(40)
    is_road[:, 15] = is_road[cols[:26] + 20, cols[:26] + 14] = True
    is_road[np.round(12 + 2.4 * np.sin(cols / 4)).astype(int), cols] = True
    truth = np.where(is_road, 2, STRIPES)
    noise = np.random.default_rng(0).normal(0, 160, (4, 48, 60))
    write_raster(scene.raster, CLASS_MEANS[truth].transpose(2, 0, 1) + noise)
    train_and_map(scene, "ensemble", TREES=20)
    is_correct = read_map(scene.output) == truth + 1
    assert is_correct[is_road].mean() > 0.9 and is_correct[~is_road].mean() > 0.95
    probabilities = read_raster(scene.get_path("trained.tif"))
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-5)
    assert np.array_equal(probabilities.argmax(axis=0) + 1, read_map(scene.output))


@pytest.mark.parametrize(
    ("cluster_count", "expected_text"), [(12, "pixels from training"), (2, "without spatial")]
)
def test_overlapping_windows_do_not_inflate_accuracy_on_noise(scene, cluster_count, expected_text):
    write_raster(scene.raster, np.random.default_rng(0).normal(size=(2, 300, 400)))
    boxes = [
        (make_box_wkt(40 + index % 4 * 100 + 5 * step, 50 + index // 4 * 100, 4, 4), fields)
        for index in range(cluster_count)
        for fields in [{"class": (index + index // 4) % 2 + 1}]
        for step in range(3)
    ]
    training = write_vector(scene.get_path("clusters.gpkg"), boxes)
    settings = {"FOLDS": 3, "TREES": 10, "TEMPERATURE": 1}
    values = run_training_job("ensemble", [scene.raster], training, "class", {}, **settings).values
    assert values["OVERALL_ACCURACY"] < 0.7 and expected_text in values["ACCURACY_SOURCE"]


def test_updated_model_derives_the_features_of_new_areas(scene):
    write_textured_scene(scene)
    all_areas = read_labeled_geometries(scene.training, "class")
    scene.training = write_vector(scene.get_path("two.gpkg"), make_training_features()[:6])
    train_and_map(scene, "minimumdistance", FEATURES="spatial")
    inputs = {"INPUT": [{"uri": scene.raster}], "MODEL": scene.get_path("model.thm")}
    job = {"kind": "update", "settings": {}, "outputs": {"OUTPUT": scene.output}}
    run_job(job | {"inputs": inputs | {"TRAINING": all_areas}})
    assert (read_map(scene.output) == STRIPES + 1).mean() > 0.8


def test_rules_are_refused_with_spatial_features(scene):
    outputs = {"OUTPUT_RULES": scene.get_path("tree.txt")}
    with pytest.raises(ThematicaError, match="OUTPUT_RULES needs FEATURES=spectral"):
        run_training_job(
            "decisiontree", [scene.raster], scene.training, "class", outputs, FEATURES="spatial"
        )


def test_warning_names_a_class_that_is_mapped_nowhere(scene):
    feedback = Feedback()
    train_and_map(scene, "polynomial", feedback, PRIORS="1; 1e-9; 1")
    assert 2 not in read_map(scene.output)
    assert any("No pixel was mapped as '2'" in text for _, text in feedback.messages)
