"""The QGIS desktop integration: the toolbox, loaded results, the sample and translations."""

import runpy
from pathlib import Path
from xml.etree import ElementTree

from qgis.core import (
    QgsApplication,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
)

from thematica import plugin
from thematica.algorithms.adapters.translation import tr
from thematica.gui.menu import MENU_LABELS
from thematica.gui.sample_scene import open_sample

from ..support.files import read_raster
from ..support.running import create_algorithm, run_processing

ROOT = Path(__file__).parents[2]


def create_output_definition(project, name=""):
    definition = QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)
    definition.destinationName = name
    return definition


def test_map_is_named_after_the_method_and_sorted_above_scores_styled_from_0_to_1(scene, project):
    outputs = {
        "OUTPUT": create_output_definition(project),
        "OUTPUT_CONFIDENCE": create_output_definition(project, "Mine"),
        "OUTPUT_PROBABILITIES": create_output_definition(project),
    }
    result = run_processing("maximumlikelihood", scene.build_parameters(**outputs))
    loaded = [result.context.layerToLoadOnCompletionDetails(result[name]) for name in outputs]
    assert [layer_details.name for layer_details in loaded[:2]] == [
        "Thematic map – Maximum likelihood",
        "Mine",
    ]
    assert loaded[0].layerSortKey > loaded[1].layerSortKey > loaded[2].layerSortKey
    for name, details in list(zip(outputs, loaded, strict=True))[1:]:
        layer = QgsProcessingUtils.mapLayerFromString(result[name], result.context)
        details.postProcessor().postProcessLayer(layer, result.context, None)
        stops = layer.renderer().shader().rasterShaderFunction().colorRampItemList()
        assert (stops[0].value, stops[-1].value) == (0, 1)


def test_help_panel_describes_only_basic_parameters():
    help_text = create_algorithm("classify").shortHelpString()
    assert "<b>Class field</b>" in help_text and "<b>Confidence</b>" in help_text
    assert "Random seed" not in help_text


def test_sample_data_is_loaded_once_from_a_copy_that_keeps_edits(project, tmp_path):
    imagery = open_sample(project, tmp_path)
    bands = [read_raster(ROOT / f"resources/sample/band{number}.tif") for number in range(1, 6)]
    assert (read_raster(imagery.source()) == bands).all()
    areas = project.mapLayersByName("Sample training areas")[0]
    assert areas.dataProvider().deleteFeatures([1])
    open_sample(project, tmp_path)
    assert project.count() == 3 and all(layer.isValid() for layer in project.mapLayers().values())
    project.clear()
    open_sample(project, tmp_path)
    assert project.mapLayersByName("Sample training areas")[0].featureCount() == 33


def test_every_text_of_the_toolbox_can_be_extracted_and_translated(tmp_path, monkeypatch):
    update_translation = runpy.run_path(str(ROOT / "scripts" / "translations.py"))[
        "update_translation"
    ]
    path = tmp_path / "thematica_de.ts"
    update_translation(path, "de")
    tree = ElementTree.parse(path)
    for message in tree.iterfind(".//message"):
        message.find("translation").clear()
        message.find("translation").text = "ü" + message.findtext("source")
    tree.write(path, encoding="utf-8")
    update_translation(path, "de")

    monkeypatch.setattr(plugin, "TRANSLATION_DIRECTORY", tmp_path)
    monkeypatch.setattr(QgsApplication, "locale", lambda: "de_AT")
    german_plugin = plugin.ThematicaPlugin(None)
    try:
        texts = [tr(text) for text in MENU_LABELS]
        for registered in (
            QgsApplication.processingRegistry().providerById("thematica").algorithms()
        ):
            algorithm = registered.create()
            texts += [algorithm.displayName(), algorithm.group(), algorithm.shortHelpString()]
            for parameter in algorithm.parameterDefinitions():
                texts += [parameter.description(), parameter.help()]
    finally:
        german_plugin.unload()
    assert [text for text in texts if not text.startswith("ü") or text.startswith("üü")] == []
    assert create_algorithm("classify").displayName() == "Classify"
