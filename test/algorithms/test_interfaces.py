"""The same maps from the command line, a background task and a saved model."""

import subprocess

import numpy as np
import pytest
from qgis.core import QgsApplication, QgsProcessingModelAlgorithm
from scipy.spatial.distance import cdist

from ..support import public
from ..support.engine import rasterize_with_gdal
from ..support.files import read_map, read_raster
from ..support.models import ProcessingModelBuilder, get_step_output
from ..support.running import build_command, run_in_background, run_qgis_process
from ..support.scene import make_label_image

METHODS = {
    "minimumdistance": {"METRIC": "mahalanobis"},
    "maximumlikelihood": {},
    "randomforest": {"TREES": 20},
    "svm": {"C": 100, "GAMMA": 0.05},
}


def add_chain_steps(model, method, parameters):
    """Train, apply, and have QGIS rescale the map from the accuracy up to 100."""
    train, apply = f"{method}_train", f"{method}_apply"
    model.add_step(train, f"thematica:{method}", parameters)
    apply_parameters = {
        "INPUT": parameters["INPUT"],
        "MODEL": get_step_output(train, "OUTPUT_MODEL"),
    }
    model.add_step(apply, "thematica:applymodel", apply_parameters, ["OUTPUT"])
    scaled = {
        "INPUT": get_step_output(apply, "OUTPUT"),
        "BAND": 1,
        "FUZZYLOWBOUND": get_step_output(train, "OVERALL_ACCURACY"),
        "FUZZYHIGHBOUND": 100,
    }
    model.add_step(f"{method}_scale", "native:fuzzifyrasterlinearmembership", scaled, ["OUTPUT"])


def build_chain_outputs(directory, methods):
    return {
        f"{method}_{step}_output": str(directory / f"{method}_{step}.tif")
        for method in methods
        for step in ("apply", "scale")
    }


def assert_chain_outputs(directory, method, expected, accuracy):
    assert (read_map(directory / f"{method}_apply.tif") == expected).all()
    scaled = read_raster(directory / f"{method}_scale.tif")
    assert (scaled.mask == (expected == -999)).all()
    assert np.abs(scaled - (expected - accuracy) / (100 - accuracy)).max() < 1e-6


@pytest.mark.parametrize("name", public.SCENES)
def test_every_interface_gives_the_same_accurate_map_of_a_public_scene(name, tmp_path):
    inputs, model, results = (
        public.get_scene_inputs(name) | {"FOLDS": 2},
        ProcessingModelBuilder(),
        {},
    )
    truth = rasterize_with_gdal(inputs["INPUT"][0], inputs["TRAINING"], inputs["CLASS_FIELD"])
    model_path, output = str(tmp_path / "model.thm"), str(tmp_path / "map.tif")

    for method, settings in METHODS.items():
        parameters = inputs | settings | {"OUTPUT": output, "OUTPUT_MODEL": model_path}
        succeeded, result = run_in_background(method, parameters)
        assert succeeded, result.log
        expected, accuracy = results[method] = result.map, result["OVERALL_ACCURACY"]
        is_labeled = (truth > 0) & (expected != -999)
        assert (expected == truth)[is_labeled].mean() > 0.65
        assert run_qgis_process(method, parameters)["OVERALL_ACCURACY"] == pytest.approx(accuracy)
        assert (read_map(output) == expected).all()
        add_chain_steps(model, method, inputs | settings)

    apply_parameters = {"INPUT": inputs["INPUT"], "MODEL": model_path}
    succeeded, result = run_in_background(
        "applymodel", apply_parameters | {"OUTPUT": "TEMPORARY_OUTPUT"}
    )
    assert succeeded and (result.map == expected).all()
    shell_result = run_qgis_process(
        "applymodel", apply_parameters | {"OUTPUT": tmp_path / "applied.tif"}
    )
    assert (read_map(shell_result["OUTPUT"]) == expected).all()

    run_qgis_process(
        model.save_model(tmp_path / "chain.model3"), build_chain_outputs(tmp_path, METHODS)
    )
    for method, (expected, accuracy) in results.items():
        assert_chain_outputs(tmp_path, method, expected, accuracy)


def test_model_in_the_background_passes_an_option_by_its_index(scene):
    pixels = scene.values.reshape(4, -1).T.astype(float)
    means = [pixels[make_label_image().ravel() == label].mean(axis=0) for label in (1, 2, 3)]
    expected = cdist(pixels, means, "cosine").argmin(axis=1).reshape(48, 60) + 1
    assert (expected.ravel() != cdist(pixels, means).argmin(axis=1) + 1).any()
    model, loaded_model = ProcessingModelBuilder(), QgsProcessingModelAlgorithm()
    settings = {"OUTPUT": None, "FOLDS": 3}
    add_chain_steps(model, "minimumdistance", scene.build_parameters(**settings, METRIC=2))
    assert loaded_model.fromFile(model.save_model(scene.get_path("chain.model3")))

    succeeded, result = run_in_background(
        loaded_model, build_chain_outputs(scene.directory, ["minimumdistance"])
    )
    assert succeeded, result.log
    direct_result = run_in_background(
        "minimumdistance", scene.build_parameters(**settings, METRIC="angle")
    )[1]
    assert_chain_outputs(
        scene.directory, "minimumdistance", expected, direct_result["OVERALL_ACCURACY"]
    )


def test_failed_step_stops_the_model_with_its_error_message(scene):
    model = ProcessingModelBuilder()
    add_chain_steps(model, "svm", scene.build_parameters(OUTPUT=None, KERNEL=7))
    command = build_command(
        model.save_model(scene.get_path("chain.model3")),
        build_chain_outputs(scene.directory, ["svm"]),
    )
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1 and "KERNEL must be one of" in process.stderr
    assert "Traceback" not in process.stderr and not list(scene.directory.glob("svm_*"))


def test_every_parameter_has_help_and_a_builtin_type():
    registry = QgsApplication.processingRegistry()
    algorithms = registry.providerById("thematica").algorithms()
    assert {registered.name() for registered in algorithms} >= {*METHODS, "applymodel"}
    for algorithm in algorithms:
        assert algorithm.shortHelpString()
        for parameter in algorithm.parameterDefinitions():
            assert parameter.help() and registry.parameterType(parameter.type())
