"""What every registered classifier must do."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from thematica.core.estimators.base import FitContext
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.feedback import Feedback
from thematica.core.model.block_predictor import ModelPredictor
from thematica.core.model.serialization import load_model, save_model
from thematica.core.parameters import get_parameter_specs, parse_parameters
from thematica.core.pipeline.arguments import MapPaths
from thematica.core.pipeline.prediction import write_maps

from ....support import engine
from ....support.engine import (
    FAST_SETTINGS,
    make_gaussian_blobs,
    open_band_stack,
    predict_image,
    predict_probabilities,
)
from ....support.files import read_map, read_raster, write_raster
from ....support.scene import make_label_image

# Each method at its defaults, and with each other option of each of its choices.
VARIANTS = [
    pytest.param(method, settings, id="-".join([method, *settings.values()]))
    for method, classifier_class in CLASSIFIERS.items()
    for settings in [{}]
    + [
        {name: option}
        for name, setting in get_parameter_specs(classifier_class).items()
        for option in setting.options
        if option != setting.default
    ]
]
parametrize_variants = pytest.mark.parametrize(("method", "settings"), VARIANTS)
# Bare samples have no neighbors.
parametrize_pixel_variants = pytest.mark.parametrize(
    ("method", "settings"),
    [variant for variant in VARIANTS if variant.id not in ("cnn-spatial", "cnn-mnf")],
)
parametrize_methods = pytest.mark.parametrize("method", CLASSIFIERS)


def fit_classifier(method, settings, X, y, **context_fields):
    classifier = parse_parameters(CLASSIFIERS[method], FAST_SETTINGS.get(method, {}) | settings)
    return classifier.fit_features(X, y, FitContext(**context_fields))


def run_training(method, *arguments, **settings):
    return engine.run_training_job(method, *arguments, **FAST_SETTINGS.get(method, {}) | settings)


def train_model(scene, method, **settings):
    return engine.train_scene_model(scene, method, **FAST_SETTINGS.get(method, {}) | settings)


@parametrize_variants
def test_saved_model_reproduces_the_map_and_its_file(scene, method, settings):
    outputs = {
        "OUTPUT": scene.output,
        "OUTPUT_PROBABILITIES": scene.get_path("p.tif"),
        "OUTPUT_MODEL": scene.get_path("a.thm"),
    }
    run_training(method, [scene.raster], scene.training, "class", outputs, **settings)
    model = load_model(scene.get_path("a.thm"))
    prediction = predict_image(model, scene.values)
    codes = np.array([1, 2, 3, 0])[prediction.labels]
    assert np.array_equal(codes, read_map(scene.output).ravel())
    assert np.array_equal(
        prediction.probabilities.ravel(), read_raster(scene.get_path("p.tif")).ravel()
    )
    assert (codes == np.tile(np.arange(60) // 20 + 1, 48)).mean() > 0.7
    save_model(model, scene.get_path("b.thm"))
    assert Path(scene.get_path("b.thm")).read_bytes() == Path(scene.get_path("a.thm")).read_bytes()


@parametrize_pixel_variants
def test_probabilities_sum_to_one_and_do_not_change_the_labels(method, settings):
    classifier = fit_classifier(method, settings, *make_gaussian_blobs())
    X = np.vstack([make_gaussian_blobs(seed=1)[0], 1e4 * make_gaussian_blobs(seed=2)[0]])
    labels, probabilities, _ = classifier.classify_pixels(X.T, return_probabilities=True)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-5)
    assert np.array_equal(labels, classifier.predict_indices(X))


@parametrize_methods
def test_model_file_is_independent_of_thread_count(scene, method):
    files = []
    for thread_count in (1, 3):
        train_model(scene, method, THREADS=thread_count, SEED=7)
        files.append(Path(scene.get_path(f"{method}.thm")).read_bytes())
    assert files[0] == files[1]


@parametrize_methods
def test_threads_and_block_size_do_not_change_the_map(scene, method):
    model, results = train_model(scene, method), []
    for thread_count, shape in ((1, None), (3, (7, 13)), (2, (60, 1))):
        paths = MapPaths(classes=scene.output, probabilities=scene.get_path("p.tif"))
        block_predictor, stack = ModelPredictor(model.predictor), open_band_stack(scene.raster)
        write_maps(
            block_predictor,
            stack,
            paths,
            thread_count=thread_count,
            feedback=Feedback(),
            block_shape=shape,
        )
        results.append(np.vstack([read_map(scene.output), *read_raster(scene.get_path("p.tif"))]))
    # BLAS may round a product's first and last columns differently from the others.
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=0, atol=1e-5)


@parametrize_pixel_variants
@pytest.mark.parametrize("sizes", [(1, 5, 80), (1, 1), (2, 2)])
def test_classifier_fits_very_small_classes_in_many_bands(method, settings, sizes):
    X, y = make_gaussian_blobs(sizes, band_count=20, separation=30)
    classifier = fit_classifier(method, settings, X, y)
    assert np.isfinite(predict_probabilities(classifier, X)).all()
    assert (classifier.predict_indices(X) == y).mean() >= (0.9 if len(y) > 4 else 0.5)


@pytest.mark.parametrize("method", ["gradientboosting", "pnn"])
def test_single_sample_class_keeps_its_decision_region(method):
    unseen, truth = make_gaussian_blobs((1000,) * 3, separation=12, seed=9)
    fits = [
        fit_classifier(method, {}, *make_gaussian_blobs((300, 300, 1), separation=12, seed=seed))
        for seed in range(3)
    ]
    is_correct = np.array([classifier.predict_indices(unseen) == truth for classifier in fits])
    assert is_correct[:, truth == 2].mean() > 0.85 and is_correct[:, truth < 2].mean() > 0.99


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [("cnn", "LEARNING_RATE", 1), ("mlp", "LEARNING_RATE", 10), ("rbfnetwork", "SIGMA", 1e-6)],
)
def test_warning_names_a_parameter_that_causes_chance_accuracy(method, name, value):
    X, y = make_gaussian_blobs((200,) * 3, band_count=20)
    for settings in ({}, {name: value}):
        feedback = Feedback()
        classifier = fit_classifier(method, settings, X, y, feedback=feedback)
        assert any(name in text for kind, text in feedback.messages if kind == "warning") == bool(
            settings
        )
        np.testing.assert_allclose(predict_probabilities(classifier, X).sum(axis=1), 1, atol=1e-5)


@parametrize_pixel_variants
def test_classifier_tolerates_constant_and_duplicate_bands(method, settings):
    def append_redundant_bands(X):
        return np.column_stack([X, np.zeros(len(X)), X[:, 0]])

    (X, y), (unseen, truth) = (
        make_gaussian_blobs(separation=12),
        make_gaussian_blobs(separation=12, seed=1),
    )
    assert (
        fit_classifier(method, settings, append_redundant_bands(X), y).predict_indices(
            append_redundant_bands(unseen)
        )
        == truth
    ).mean() > 0.9


@parametrize_methods
def test_a_constant_band_changes_nothing(scene, method):
    run_training(method, [scene.raster], scene.training, "class", {"OUTPUT": scene.output})
    constant_raster = write_raster(scene.get_path("flat.tif"), np.full((48, 60), 7, np.uint8))
    run_training(
        method,
        [constant_raster, scene.raster],
        scene.training,
        "class",
        {"OUTPUT": scene.get_path("b.tif")},
    )
    assert np.array_equal(read_map(scene.output), read_map(scene.get_path("b.tif")))


@parametrize_methods
def test_classifier_fits_classes_with_zero_variance(scene, method):
    constant_raster = write_raster(
        scene.get_path("flat.tif"), np.tile(np.arange(60, dtype="u1") // 20, (48, 1))
    )
    run_training(
        method, [constant_raster], scene.training, "class", {"OUTPUT": scene.output}, FOLDS=3
    )
    assert np.array_equal(
        read_map(scene.output)[make_label_image() > 0], make_label_image()[make_label_image() > 0]
    )


@parametrize_methods
def test_priors_move_pixels_to_the_favored_class(scene, method):
    fractions = []
    for priors in ("equal", "1=1; 2=50; 3=1"):
        run_training(
            method, [scene.raster], scene.training, "class", {"OUTPUT": scene.output}, PRIORS=priors
        )
        fractions.append((read_map(scene.output) == 2).mean())
    assert fractions[1] > fractions[0]


@parametrize_methods
@pytest.mark.parametrize("progress", [0.085, 0.3, 0.5])
def test_cancelling_stops_training_validation_and_mapping(scene, method, progress):
    class Cancelled(Exception):
        pass

    def send_message(kind, value):
        if kind == "progress" and value > progress:
            raise Cancelled

    with pytest.raises(Cancelled):
        outputs = {"OUTPUT": scene.output}
        run_training(
            method,
            [scene.raster],
            scene.training,
            "class",
            outputs,
            Feedback(send_message),
            FOLDS=3,
        )


def test_saved_models_need_only_numpy_and_scipy(scene):
    expected = {}
    for method in (
        name
        for name, classifier_class in CLASSIFIERS.items()
        if not classifier_class.info.prediction_packages
    ):
        prediction = train_model(scene, method).predictor.classify_pixels(
            scene.values.reshape(4, -1)
        )
        expected[method] = prediction.labels
    np.savez(scene.get_path("expected.npz"), values=scene.values.reshape(4, -1), **expected)
    script = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "numba", "torch", "osgeo", "qgis"]))
import numpy as np
from thematica.core.model.serialization import load_model
expected = dict(np.load("expected.npz"))
values = expected.pop("values")
for method, labels in expected.items():
    predictor = load_model(method + ".thm").predictor
    print(np.array_equal(predictor.classify_pixels(values).labels, labels))
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=scene.directory, capture_output=True
    )
    assert process.stdout.split() == [b"True"] * len(expected), process.stderr
