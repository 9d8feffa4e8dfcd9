"""Times every algorithm as a command, a background task and a step of a model."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qgis.analysis import QgsNativeAlgorithms
from qgis.core import QgsApplication, QgsCoordinateTransform, QgsProcessingModelAlgorithm

import thematica
from thematica.core.estimators.classifiers import CLASSIFIERS
from thematica.core.estimators.clusterers import CLUSTERERS
from thematica.test.support.models import ProcessingModelBuilder
from thematica.test.support.running import build_command, run_in_background

from . import report, training
from .command import measure_command, measure_idle, warm_cache
from .majority import get_speckled_map
from .objects import get_objects, get_segments, get_shape_examples
from .paths import create_scratch_directory
from .scenes import MIN_SIDE, compute_side, get_landsat_scene

COLUMNS = ("Algorithm", "Mpx", "`qgis_process`", "Less an idle one", "Task", "Model")
NOTES = """
Seconds, from single runs; one that compiles a kernel is repeated. The task and the model, which has
that one step, run in the background of a QGIS that has already started. `FOLDS` is 0, but for
`classify` and `compareclassifiers`, which have two methods to try, and the workflows, which have
`EFFORT=quick`. `cnn` trains for one epoch."""

UNTIMED = {"installdependencies"}
LARGE_MEGAPIXELS = {"maximumlikelihood": 40, "majority": 40, "describeobjects": 4}
Parameters = dict[str, Any]
"""Outputs are file names, in a folder that each run is given."""


def _make_imagery_parameters(side: int, **others: Any) -> Parameters:
    return {"INPUT": [get_landsat_scene(side).path], "OUTPUT": "map.tif"} | others


def _make_layer_parameters(layer: str = "TRAINING", field: str = "CLASS_FIELD") -> Parameters:
    return {layer: training.get_polygons(), field: "id"}


def _make_training_parameters(side: int, **others: Any) -> Parameters:
    return {"INPUT": [get_landsat_scene(side).path]} | _make_layer_parameters() | others


def _make_classifier_parameters(side: int) -> Parameters:
    return _make_training_parameters(side, FOLDS=0, OUTPUT="map.tif")


def _make_map_parameters(side: int, **others: Any) -> Parameters:
    return {"INPUT": get_speckled_map(side).path} | others


def _make_two_scene_parameters(side: int, **others: Any) -> Parameters:
    rasters = [get_landsat_scene(side).path]
    return {"FIRST": rasters, "SECOND": rasters, "EFFORT": "quick"} | others


def _make_selection_parameters(side: int, output: str) -> Parameters:
    return _make_training_parameters(
        side, METHODS="minimumdistance,maximumlikelihood", OUTPUT=output
    )


def _build_cases(directory: Path) -> dict[str, Callable[[int], Parameters]]:
    """Each algorithm's parameters, from the side of its scene."""

    def train_output(side: int, output: str, name: str) -> Path:
        parameters = _make_training_parameters(side, FOLDS=0) | {output: directory / name}
        time_task("maximumlikelihood", _convert_paths(parameters))
        return directory / name

    def train_model(side: int) -> Path:
        return train_output(side, "OUTPUT_MODEL", "model.thm")

    reference, layer = _make_layer_parameters("REFERENCE"), {"OUTPUT": "layer.gpkg"}
    return {
        "prepareimagery": _make_imagery_parameters,
        "extractsamples": lambda side: _make_training_parameters(side, **layer),
        "classify": lambda side: _make_selection_parameters(side, "map.tif"),
        "applymodel": lambda side: _make_imagery_parameters(side, MODEL=train_model(side)),
        "updatemodel": lambda side: _make_imagery_parameters(
            side, MODEL=train_model(side), TRAINING=training.get_noisy_points(), CLASS_FIELD="id"
        ),
        **dict.fromkeys(CLASSIFIERS, _make_classifier_parameters),
        "cnn": lambda side: _make_classifier_parameters(side) | {"EPOCHS": 1},
        **dict.fromkeys(CLUSTERERS, _make_imagery_parameters),
        "labelclusters": lambda side: _make_map_parameters(
            side, FOLDS=0, OUTPUT="map.tif", **_make_layer_parameters()
        ),
        "rules": lambda side: _make_imagery_parameters(
            side, RULES="@4 < 1400: 1; @4 > @3: 2; else 3"
        ),
        "segment": _make_imagery_parameters,
        "describeobjects": lambda side: {"INPUT": get_segments(side).path} | layer,
        "interpretobjects": lambda side: (
            layer
            | {
                "INPUT": get_objects(side).path,
                "NETWORK": "long: elongation > 4; verge: adjacent to long",
            }
        ),
        "classifyshapes": lambda side: (
            layer
            | {
                "INPUT": get_objects(side).path,
                "TRAINING": get_shape_examples(),
                "CLASS_FIELD": "id",
            }
        ),
        "mrf": lambda side: _make_imagery_parameters(
            side, INPUT=train_output(side, "OUTPUT_PROBABILITIES", "soft.tif")
        ),
        "majority": lambda side: _make_map_parameters(side, OUTPUT="map.tif"),
        "texture": lambda side: _make_imagery_parameters(side, BANDS="4"),
        "indices": lambda side: _make_imagery_parameters(side, RED="3", NIR="4"),
        "reduce": _make_imagery_parameters,
        "assessaccuracy": lambda side: _make_map_parameters(
            side, OUTPUT_MATRIX="matrix.csv", **reference
        ),
        "designsample": lambda side: _make_map_parameters(side, **layer),
        "splitsamples": lambda side: (
            _make_layer_parameters("INPUT")
            | {"OUTPUT_TRAINING": "training.gpkg", "OUTPUT_VALIDATION": "validation.gpkg"}
        ),
        "audittraining": lambda side: _make_training_parameters(
            side, OUTPUT_FINDINGS="findings.csv"
        ),
        "compareclassifiers": lambda side: _make_selection_parameters(side, "ranking.csv"),
        "comparemaps": lambda side: _make_map_parameters(
            side, SECOND=get_speckled_map(side).path, OUTPUT="map.tif"
        ),
        "clusterworkflow": lambda side: _make_training_parameters(side, map="map.tif"),
        "textureworkflow": lambda side: _make_training_parameters(
            side,
            BANDS="4",
            EFFORT="quick",
            map="map.tif",
            accuracy="accuracy.csv",
            **_make_layer_parameters("REFERENCE", "REFERENCE_FIELD"),
        ),
        "changeworkflow": lambda side: _make_two_scene_parameters(
            side,
            first_map="first.tif",
            second_map="second.tif",
            change_map="map.tif",
            **_make_layer_parameters(),
        ),
        "scenesworkflow": lambda side: _make_two_scene_parameters(
            side,
            INPUT=[get_landsat_scene(side).path],
            model="model.thm",
            map="map.tif",
            **_make_layer_parameters("FIRST_TRAINING", "FIRST_FIELD"),
            **_make_layer_parameters("SECOND_TRAINING", "SECOND_FIELD"),
        ),
    }


def _convert_paths(parameters: Mapping[str, Any]) -> Parameters:
    def convert_value(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(convert_value, value))
        return str(value) if isinstance(value, Path) else value

    return {name: convert_value(value) for name, value in parameters.items()}


def time_task(algorithm: Any, parameters: Parameters) -> float:
    start = time.perf_counter()
    succeeded, outcome = run_in_background(algorithm, parameters)
    if not succeeded:
        sys.exit(f"{algorithm} failed:\n{outcome.log}")
    return time.perf_counter() - start


def time_model(name: str, inputs: Parameters, outputs: Parameters, directory: Path) -> float:
    saved, model = ProcessingModelBuilder(), QgsProcessingModelAlgorithm()
    saved.add_step("step", f"thematica:{name}", inputs, outputs)
    model.fromFile(saved.save_model(directory / "step.model3"))
    return time_task(model, {f"step_{output.lower()}": path for output, path in outputs.items()})


def run_row(name: str, side: int, parameters: Parameters) -> None:
    algorithm = QgsApplication.processingRegistry().algorithmById(f"thematica:{name}")
    written = {item.name() for item in algorithm.destinationParameterDefinitions()} & set(
        parameters
    )
    inputs = _convert_paths({key: value for key, value in parameters.items() if key not in written})
    for path in (get_landsat_scene(side).path, *parameters.values()):
        if isinstance(path, Path):
            warm_cache(path)
    with create_scratch_directory() as directory:

        def build_outputs(interface: str) -> Parameters:
            return {key: f"{directory}/{interface}-{parameters[key]}" for key in written}

        shell = measure_command(build_command(name, inputs | build_outputs("command"))).seconds
        task = time_task(name, inputs | build_outputs("task"))
        model = time_model(name, inputs, build_outputs("model"), Path(directory))
    seconds = (f"{item:.2f}" for item in (shell, shell - measure_idle().seconds, task, model))
    report.print_row(f"`{name}`", f"{side**2 / 1e6:.1f}", *seconds)


@contextmanager
def start_qgis() -> Iterator[set[str]]:
    """Gives the names of the plugin's algorithms."""
    application, native = QgsApplication([], False), QgsNativeAlgorithms()
    application.initQgis()
    application.processingRegistry().addProvider(native)
    plugin = thematica.classFactory(None)
    plugin.initProcessing()
    try:
        provider = application.processingRegistry().providerById("thematica")
        yield {algorithm.name() for algorithm in provider.algorithms()}
    finally:
        plugin.unload()
        # Cached transforms would be freed at exit, after PROJ has gone, and crash the process.
        QgsCoordinateTransform.invalidateCache()


def main() -> None:
    with start_qgis() as algorithm_ids, create_scratch_directory() as directory:
        cases = _build_cases(Path(directory))
        if missing := algorithm_ids - UNTIMED - set(cases):
            sys.exit(f"No parameters are listed for {', '.join(sorted(missing))}.")
        options = report.create_parser(__doc__, cases).parse_args()
        print(report.describe_machine(), f"Scale: {options.scale:g}.")
        report.print_heading(*COLUMNS)
        for name in options.names:
            run_row(name, MIN_SIDE, cases[name](MIN_SIDE))
        for name in filter(LARGE_MEGAPIXELS.__contains__, options.names):
            side = compute_side(LARGE_MEGAPIXELS[name] * options.scale)
            run_row(name, side, cases[name](side))
    print(NOTES)


if __name__ == "__main__":
    main()
