"""A new user's QGIS, with only SciPy and matplotlib. The installer downloads real packages."""

import subprocess
from importlib.util import find_spec

import numpy as np
import pytest

from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.runtime.dependencies import OPTIONAL_PACKAGES

from ..support.engine import FAST_SETTINGS
from ..support.files import read_map
from ..support.running import build_command, run_qgis_process

TRUTH = np.arange(60) // 20 + 1
DEPENDENCY_FREE_METHODS = [
    method
    for method, classifier_type in CLASSIFIERS.items()
    if not classifier_type.info.required_packages
]


@pytest.fixture(autouse=True)
def new_profile(tmp_path_factory, monkeypatch):
    assert not any(map(find_spec, OPTIONAL_PACKAGES)), "run this by scripts/compatibility.py bare"
    monkeypatch.setenv("QGIS_CUSTOM_CONFIG_PATH", str(tmp_path_factory.mktemp("profile")))
    subprocess.run(["qgis_process", "plugins", "enable", "thematica"], check=True)


def compute_accuracy(path):
    return (read_map(path) == TRUTH).mean()


def test_dependency_free_classifiers_train_validate_and_report(scene):
    assert {"minimumdistance", "maximumlikelihood", "perceptron", "polynomial", "pnn"} <= {
        *DEPENDENCY_FREE_METHODS
    }
    for method in DEPENDENCY_FREE_METHODS:
        parameters = scene.build_parameters(FOLDS=3, OUTPUT_REPORT=scene.get_path("report.html"))
        assert compute_accuracy(run_qgis_process(method, parameters)["OUTPUT"]) > 0.7, method


def test_smoothing_needs_no_package(scene):
    probabilities = scene.get_path("soft.tif")
    run_qgis_process(
        "maximumlikelihood", scene.build_parameters(OUTPUT_PROBABILITIES=probabilities)
    )
    for name, source in (("mrf", probabilities), ("majority", scene.output)):
        result = run_qgis_process(name, {"INPUT": source, "OUTPUT": scene.get_path(f"{name}.tif")})
        assert compute_accuracy(result["OUTPUT"]) > compute_accuracy(scene.output)


def test_isodata_needs_no_package(scene):
    run_qgis_process("isodata", {"INPUT": scene.raster, "CLUSTERS": 3, "OUTPUT": scene.output})
    clusters, truth = read_map(scene.output), np.tile(TRUTH, (48, 1))
    majority_counts = [
        np.bincount(truth[clusters == cluster]).max() for cluster in np.unique(clusters)
    ]
    assert sum(majority_counts) / truth.size > 0.8


def test_rules_need_no_package(scene):
    rules = "@4 > 2500: bright; else dark"
    run_qgis_process("rules", {"INPUT": scene.raster, "RULES": rules, "OUTPUT": scene.output})
    classes, bright = read_map(scene.output), scene.values[3] > 2500
    assert ((classes == classes[bright][0]) == bright).all()


def test_assessing_accuracy_needs_no_package(scene):
    map_path = run_qgis_process("maximumlikelihood", scene.build_parameters())["OUTPUT"]
    parameters = {"INPUT": map_path, "REFERENCE": scene.training, "CLASS_FIELD": "class"}
    result = run_qgis_process(
        "assessaccuracy", parameters | {"OUTPUT_REPORT": scene.get_path("a.html")}
    )
    assert result["OVERALL_ACCURACY"] == pytest.approx(compute_accuracy(map_path), abs=0.05)


@pytest.mark.parametrize("module", ["sklearn", "torch"])
def test_installer_enables_other_classifiers_and_their_models_apply_without_packages(
    scene, module, tmp_path_factory, monkeypatch
):
    dependent_methods = [
        method
        for method, classifier_type in CLASSIFIERS.items()
        if module in classifier_type.info.required_packages
    ]
    for method in dependent_methods:
        process = subprocess.run(
            build_command(method, scene.build_parameters()), capture_output=True, text=True
        )
        assert process.returncode == 1 and "thematica:installdependencies" in process.stderr

    result = run_qgis_process("installdependencies", {"TORCH": module == "torch"})
    assert result["MISSING"] == ("" if module == "torch" else "torch")
    for method in dependent_methods:
        outputs = {
            "OUTPUT": scene.get_path(f"{method}.tif"),
            "OUTPUT_MODEL": scene.get_path(f"{method}.thm"),
        }
        result = run_qgis_process(
            method, scene.build_parameters(**outputs, **FAST_SETTINGS.get(method, {}))
        )
        assert compute_accuracy(result["OUTPUT"]) > 0.8, method

    monkeypatch.setenv("QGIS_CUSTOM_CONFIG_PATH", str(tmp_path_factory.mktemp("profile")))
    subprocess.run(["qgis_process", "plugins", "enable", "thematica"], check=True)
    assert run_qgis_process("installdependencies", {"REPORT_ONLY": True})["INSTALLED"] == ""
    for method in (
        name for name in dependent_methods if not CLASSIFIERS[name].info.prediction_packages
    ):
        model = scene.get_path(f"{method}.thm")
        run_qgis_process(
            "applymodel", {"INPUT": scene.raster, "MODEL": model, "OUTPUT": scene.output}
        )
        assert (read_map(scene.output) == read_map(scene.get_path(f"{method}.tif"))).all(), method
