"""A layer that is open on an output is reloaded when the file is replaced."""

import os
from pathlib import Path

import pytest
from qgis.core import (
    QgsGradientColorRamp,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsSingleBandPseudoColorRenderer,
    QgsVectorLayer,
    QgsVectorLayerCache,
)

from ..support.files import write_vector
from ..support.running import (
    classify_scene,
    create_algorithm,
    create_context,
    get_error_message,
    run_in_background,
    run_processing,
)
from ..support.scene import make_training_features

NEW_LEGEND = {7: "x", 8: "y", 9: "z"}


def get_legend(layer):
    return {entry.value: entry.label for entry in layer.renderer().classes()}


def change_classes(scene):
    write_vector(scene.training, make_training_features((7, 8, 9), name=list("xxxyyyzzz")))
    return {"NAME_FIELD": "name"}


def build_model(parameters):
    """Return a one-step model, and its parameters."""
    model = QgsProcessingModelAlgorithm("model")
    step = QgsProcessingModelChildAlgorithm("thematica:maximumlikelihood")
    step.setChildId("step")
    for name, value in parameters.items():
        source = QgsProcessingModelChildParameterSource.fromStaticValue(value)
        step.addParameterSources(name, [source])
    output = QgsProcessingModelOutput("map", "map")
    output.setChildId("step")
    output.setChildOutputName("OUTPUT")
    step.setModelOutputs({"map": output})
    model.addChildAlgorithm(step)
    model.updateDestinationParameters()
    return model, {model.destinationParameterDefinitions()[0].name(): parameters["OUTPUT"]}


@pytest.mark.parametrize(
    ("route", "suffix"),
    [("main", "tif"), ("main", "gpkg"), ("main", "img"), ("task", "tif"), ("model", "tif")],
)
def test_map_shows_the_new_pixels_and_legend(scene, project, route, suffix):
    path = classify_scene(scene, OUTPUT=scene.get_path(f"map.{suffix}"))["OUTPUT"]
    layer = project.addMapLayer(QgsRasterLayer(path, "mine"))
    layer.setOpacity(0.5)
    layer.dataProvider().bandStatistics(1)
    parameters = scene.build_parameters(OUTPUT=path, **change_classes(scene))
    if route == "main":
        run_processing("maximumlikelihood", parameters)
    else:
        call = build_model(parameters) if route == "model" else ("maximumlikelihood", parameters)
        assert run_in_background(*call)[0]
    assert (layer.name(), layer.source(), layer.opacity()) == ("mine", path, 0.5)
    assert get_legend(layer) == NEW_LEGEND
    block = layer.dataProvider().block(1, layer.extent(), 60, 48)
    assert [block.value(0, column) for column in range(60)] == list(scene.expected[0] + 6)
    assert layer.dataProvider().bandStatistics(1).maximumValue == 9
    table = layer.attributeTable(1)
    assert [row[1] for row in table.data()] == ["x", "y", "z"]


def test_layer_opened_by_a_script_context_is_reloaded(scene):
    classify_scene(scene)
    context = create_context()
    layer = QgsProcessingUtils.mapLayerFromString(scene.output, context)
    parameters = scene.build_parameters(**change_classes(scene))
    assert create_algorithm("maximumlikelihood").run(parameters, context, QgsProcessingFeedback())[
        1
    ]
    assert get_legend(layer) == NEW_LEGEND


def test_users_ramp_on_continuous_values_is_kept(scene, project):
    outputs = {"OUTPUT_CONFIDENCE": scene.get_path("confidence.tif")}
    layer = project.addMapLayer(
        QgsRasterLayer(classify_scene(scene, **outputs)["OUTPUT_CONFIDENCE"])
    )
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(0.75)
    renderer.createShader(QgsGradientColorRamp())
    layer.setRenderer(renderer)
    classify_scene(scene, **outputs)
    assert layer.renderer().classificationMax() == 0.75


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "csv", "xlsx"])
def test_vector_layer_shows_the_new_rows_and_fields(scene, project, suffix):
    path = scene.get_path(f"training.{suffix}")
    parameters = {"INPUT": scene.training, "CLASS_FIELD": "class", "OUTPUT_TRAINING": path}
    parameters["OUTPUT_VALIDATION"] = "TEMPORARY_OUTPUT"
    run_processing("splitsamples", parameters)
    layer = project.addMapLayer(QgsVectorLayer(path))
    layer.setOpacity(0.5)
    symbol = layer.renderer() and layer.renderer().dump()
    # The attribute table reads through such a cache.
    cache = QgsVectorLayerCache(layer, 100)
    cache.setFullCache(True)
    earlier_file = Path(path).stat()
    change_classes(scene)
    run_processing("splitsamples", parameters)
    assert {feature["name"] for feature in cache.getFeatures()} == {"x", "y", "z"}
    descriptors = filter(Path.exists, Path("/proc/self/fd").glob("*"))
    assert not any(os.path.samestat(earlier_file, link.stat()) for link in descriptors)
    assert symbol == (layer.renderer() and layer.renderer().dump())


def test_unsaved_edits_are_not_lost(scene, project):
    path = write_vector(scene.get_path("accuracy.gpkg"), make_training_features())
    layer = project.addMapLayer(QgsVectorLayer(path, "mine"))
    layer.startEditing()
    layer.deleteFeature(1)
    message = get_error_message("maximumlikelihood", scene.build_parameters(OUTPUT_ACCURACY=path))
    assert "'mine' has unsaved edits" in message
    assert layer.commitChanges() and layer.featureCount() == 8


def test_file_is_closed_while_it_moves_and_a_failed_move_keeps_its_style(
    scene, project, monkeypatch
):
    outputs = {"OUTPUT_REPORT": scene.get_path("report.html")}
    classify_scene(scene, **outputs)
    layer = project.addMapLayer(QgsRasterLayer(scene.output))
    layer.renderer().setLabel(1, "mine")
    replace, open_files = Path.replace, []

    def fail_for_report(source, target):
        open_files.extend(map(os.path.realpath, Path("/proc/self/fd").glob("*")))
        if target.name == "report.html":
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_for_report)
    parameters = scene.build_parameters(**outputs, **change_classes(scene))
    assert "report.html" in get_error_message("maximumlikelihood", parameters)
    assert scene.output not in open_files
    assert get_legend(layer) == {1: "mine", 2: "2", 3: "3"}
    assert layer.dataProvider().bandStatistics(1).maximumValue == 3
