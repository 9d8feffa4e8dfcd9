"""Cross-validation that cannot test every class, and how reports name cross-validation."""

from pathlib import Path

import numpy as np
import pytest

from thematica.core.feedback import Feedback
from thematica.core.legend import MapClass
from thematica.core.model_selection.cross_validation import summarize_folds

from ..support.files import read_table, write_raster, write_vector
from ..support.running import classify_scene, run_processing
from ..support.scene import CLASS_NAMES, make_training_features

REASON = "could not test 'water'"


@pytest.mark.parametrize("name", ["minimumdistance", "classify", "labelclusters"])
def test_overall_accuracy_is_null_if_a_class_is_untested(scene, name):
    write_vector(scene.training, make_training_features(CLASS_NAMES)[:7])
    overrides = {
        "classify": {"EFFORT": "quick"},
        "labelclusters": {
            "INPUT": write_raster(scene.get_path("ids.tif"), scene.expected.astype("u1"))
        },
    }.get(name, {})
    result = classify_scene(
        scene, name, FOLDS=3, OUTPUT_REPORT=scene.get_path("report.html"), **overrides
    )
    assert result["OVERALL_ACCURACY"] is None and result["KAPPA"] is None
    assert REASON in result["ACCURACY_SOURCE"] and "Overall accuracy is" not in result.log
    page = Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    assert "<strong>–</strong>Overall accuracy, by cross-validation" in page
    assert "The disagreement" not in page


def test_ranking_keeps_differences_but_no_accuracy_if_a_class_is_untested(scene):
    write_vector(scene.training, make_training_features(CLASS_NAMES)[:7])
    parameters = scene.build_parameters(
        FOLDS=3,
        METHODS="minimumdistance, maximumlikelihood",
        OUTPUT=scene.get_path("ranking.gpkg"),
        OUTPUT_REPORT=scene.get_path("report.html"),
    )
    result = run_processing("compareclassifiers", parameters)
    best, second = read_table(result["OUTPUT"])
    assert (best["accuracy"], best["kappa"], best["difference"]) == (None, None, 0)
    assert second["difference"] <= 0 and REASON in result["ACCURACY_SOURCE"]
    page = Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    assert "in cross-validation, on the classes that could be tested" in page
    assert ">nan" not in page and "nan%" not in result.log


@pytest.mark.parametrize(
    ("class_sizes", "expected"),
    [([2, *[100] * 6], 1), ([50, *[100] * 6], np.nan), ([2, *[100] * 4], np.nan)],
)
def test_only_a_negligible_class_may_be_untested(class_sizes, expected):
    classes = [MapClass(code, f"class {code}") for code in range(len(class_sizes))]
    counts = np.diag([0, *class_sizes[1:], 0])[:, :-1]
    matrix = summarize_folds(
        classes, counts, np.array(class_sizes), "folds", lambda label: "one feature", Feedback()
    )
    assert matrix.overall_accuracy == pytest.approx(expected, nan_ok=True)
    assert "'class 0' (one feature)" in matrix.source


def test_headline_names_cross_validation_only_where_it_is_used(scene):
    report = Path(scene.get_path("report.html"))
    classify_scene(scene, FOLDS=3, OUTPUT_REPORT=str(report))
    assert "%</strong>Overall accuracy, by cross-validation" in report.read_text(encoding="utf-8")
    parameters = {"INPUT": scene.output, "REFERENCE": scene.training}
    run_processing("assessaccuracy", parameters | {"OUTPUT_REPORT": str(report)})
    assert "cross-validation" not in report.read_text(encoding="utf-8")
