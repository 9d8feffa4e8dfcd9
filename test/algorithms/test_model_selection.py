"""classify and compareclassifiers."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from thematica.core.jobs.run import run_job
from thematica.core.model_selection import cnn_candidate
from thematica.core.model_selection.ranking import Candidate, Ranking
from thematica.core.options.model_selection import select_methods
from thematica.core.runtime import dependencies

from ..support.engine import read_labeled_geometries
from ..support.files import make_point_wkt, read_table, write_raster, write_vector
from ..support.running import classify_scene, get_scene_error_message, run_processing
from ..support.scene import (
    TRAINING_BOXES,
    compute_expected_map,
    make_label_image,
    make_training_features,
)

METHOD_PAIR = "minimumdistance, maximumlikelihood"


def run_classify_job(raster, training, **settings):
    inputs = {"INPUT": [{"uri": raster}], "TRAINING": read_labeled_geometries(training, "class")}
    outputs = {"OUTPUT_RANKING": ""}
    return run_job({"kind": "classify", "inputs": inputs, "settings": settings, "outputs": outputs})


def test_selected_method_and_saved_model_reproduce_the_map(scene):
    files = {"OUTPUT_MODEL": scene.get_path("m.thm"), "OUTPUT_REPORT": scene.get_path("r.html")}
    result = classify_scene(scene, "classify", EFFORT="quick", FOLDS=3, BETA=0.7, **files)
    mapped = result.map
    assert (result["METHOD"], result["CHOSEN_FEATURES"]) == ("ensemble", "spatial")
    assert result["CHOSEN_CONTEXT"] == "mrf" and "anew" in result["ACCURACY_SOURCE"]
    assert result["REASON"][:50] in Path(files["OUTPUT_REPORT"]).read_text()
    assert (classify_scene(scene, result["METHOD"], CONTEXT="mrf", BETA=0.7).map == mapped).all()
    apply_parameters = {
        "INPUT": [scene.raster],
        "MODEL": files["OUTPUT_MODEL"],
        "OUTPUT": scene.output,
    }
    assert (run_processing("applymodel", apply_parameters).map == mapped).all()
    unsmoothed_map = run_processing("applymodel", apply_parameters | {"CONTEXT": "none"}).map
    parameters = {"CONTEXT": "none", "FEATURES": result["CHOSEN_FEATURES"]}
    assert (unsmoothed_map == classify_scene(scene, result["METHOD"], **parameters).map).all()


def test_selection_does_not_inflate_accuracy_on_noise(tmp_path):
    reported_accuracies, best_accuracies = [], []
    points = [
        (make_point_wkt(index % 10, index // 10), {"class": index % 2 + 1}) for index in range(60)
    ]
    layer = write_vector(tmp_path / "spots.gpkg", points)
    for seed in range(16):
        noise = np.random.default_rng(seed).normal(size=(3, 6, 10)).astype(np.float32)
        raster = write_raster(tmp_path / f"{seed}.tif", noise)
        result = run_classify_job(raster, layer, EFFORT="quick", CONTEXT="none", FOLDS=3, THREADS=1)
        reported_accuracies.append(result.values["OVERALL_ACCURACY"])
        best_accuracies.append(result.tables["OUTPUT_RANKING"].rows[0][3])
    assert (
        np.mean(reported_accuracies) < 0.52
        and np.mean(best_accuracies) > np.mean(reported_accuracies) + 0.02
    )


def test_classify_needs_no_optional_package_and_is_independent_of_thread_count(scene, monkeypatch):
    monkeypatch.setattr(dependencies, "find_spec", lambda module: None)
    single_thread_result, multi_thread_result = (
        run_classify_job(scene.raster, scene.training, FOLDS=3, THREADS=n) for n in (1, 3)
    )
    assert single_thread_result == multi_thread_result
    evaluated_methods = {row[1] for row in single_thread_result.tables["OUTPUT_RANKING"].rows}
    assert evaluated_methods == {
        "minimumdistance",
        "maximumlikelihood",
        "polynomial",
        "knn",
        "ensemble",
    }


def test_one_polygon_per_class_gives_a_map_and_no_accuracy(scene):
    layer = write_vector(scene.get_path("few.gpkg"), make_training_features()[::3])
    result = classify_scene(scene, "classify", TRAINING=layer, FOLDS=5)
    assert (result["METHOD"], result["OVERALL_ACCURACY"]) == ("ensemble", None)
    assert (result.map == np.arange(60) // 20 + 1).mean() > 0.95


@pytest.mark.parametrize(
    ("error_counts", "expected_method"),
    [([1] * 20, "ensemble"), ([50] * 2 + [0] * 18, "ensemble"), ([5, 4] * 10, "svm")],
    ids=["small_lead", "uncertain_lead", "clear_lead"],
)
def test_rival_replaces_ensemble_only_with_a_clear_lead(error_counts, expected_method):
    truth = np.zeros(2000, np.uint16)
    errors = (np.arange(100) < np.array(error_counts)[:, None]).ravel().astype(np.uint16)
    mapped = {Candidate("svm", "mrf"): truth, Candidate("ensemble", "mrf"): errors}
    ranking = Ranking.from_predictions(mapped, truth, np.arange(2000) // 100)
    assert ranking.selected.candidate.method == expected_method


def test_sample_layers_are_classified_with_two_folds(scene):
    samples = run_processing(
        "extractsamples", scene.build_parameters(FOLDS=None, OUTPUT=scene.get_path("s.gpkg"))
    )
    result = classify_scene(
        scene, "classify", TRAINING=None, CLASS_FIELD=None, SAMPLES=[samples["OUTPUT"]],
        METHODS="maximumlikelihood polynomial", FOLDS=2, BUFFER=1,
    )  # fmt: skip
    assert result["CHOSEN_CONTEXT"] == "none" and result["OVERALL_ACCURACY"] > 0.8


def test_intervals_match_paired_t_test_over_equal_size_polygons(scene):
    files = {"OUTPUT": scene.get_path("rank.gpkg"), "OUTPUT_REPORT": scene.get_path("r.html")}
    result = classify_scene(scene, "compareclassifiers", METHODS=METHOD_PAIR, FOLDS=9, **files)
    accuracies = {"minimumdistance": [], "maximumlikelihood": []}
    for index, (col, row, width, height) in enumerate(TRAINING_BOXES):
        box_slices, training = np.s_[row : row + height, col : col + width], make_label_image()
        training[box_slices] = 0
        means = np.array([scene.values[:, training == label].mean(axis=1) for label in (1, 2, 3)])
        nearest = ((scene.values - means[..., None, None]) ** 2).sum(axis=1).argmin(axis=0) + 1
        for method_accuracies, mapped in zip(
            accuracies.values(),
            (nearest, compute_expected_map(scene.values, training)),
            strict=True,
        ):
            method_accuracies.append((mapped[box_slices] == index // 3 + 1).mean())
    first, second = read_table(result["OUTPUT"])
    best, other = accuracies[first["method"]], accuracies[second["method"]]
    assert result["METHOD"] == first["method"]
    assert first["accuracy"] == pytest.approx(np.mean(best))
    interval = [second["difference"] + sign * second["difference_ci95"] for sign in (-1, 1)]
    assert interval == pytest.approx(stats.ttest_rel(other, best).confidence_interval())
    assert "<svg" in Path(files["OUTPUT_REPORT"]).read_text()


@pytest.mark.parametrize(
    ("error_count", "expected_method"), [(0, "polynomial"), (1, "polynomial"), (9, "svm")]
)
def test_simpler_method_is_selected_only_in_a_tie(error_count, expected_method):
    truth, simple, better = np.zeros((3, 1000), np.uint16)
    simple[:20], simple[20 : 20 + 4 * error_count], better[:18], better[-2:] = 1, 1, 1, 1
    mapped = {Candidate("polynomial", "none"): simple, Candidate("svm", "none"): better}
    assert (
        Ranking.from_predictions(mapped, truth, np.arange(1000) // 50).selected.candidate.method
        == expected_method
    )


@pytest.mark.parametrize(
    "text",
    [
        "svm,randomforest",
        " Random Forest; SVM ",
        "['svm', 'thematica:randomforest']",
        "svm random_forest",
    ],
)
def test_method_list_accepts_formatting_variants(text):
    assert select_methods(text, ()) == ["randomforest", "svm"]


def test_invalid_comparisons_are_rejected(scene):
    def get_comparison_error(**overrides):
        return get_scene_error_message(
            scene, "compareclassifiers", OUTPUT=scene.get_path("r.csv"), **overrides
        )

    assert "'forrest' is not a method" in get_comparison_error(METHODS="svm, forrest", FOLDS=3)
    assert "FOLDS must be at least 2" in get_comparison_error()
    assert "BUFFER leaves too little" in get_comparison_error(
        METHODS=METHOD_PAIR, FOLDS=3, BUFFER=1e5
    )


def test_dense_coverage_requires_most_pixels_to_be_near_training_pixels():
    scattered = np.mgrid[0:100:10, 0:100:10].reshape(2, -1).T
    assert cnn_candidate.has_dense_coverage(scattered, (100, 100), 7)
    assert not cnn_candidate.has_dense_coverage(scattered, (100, 300), 7)
    assert not cnn_candidate.has_dense_coverage(scattered, (100, 100), 2)
