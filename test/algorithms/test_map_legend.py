"""The legend that QGIS shows for a map."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFillSymbol,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsVectorLayer,
)

from ..support.files import write_raster, write_vector
from ..support.running import classify_scene, get_scene_error_message
from ..support.scene import make_training_features

NAMES = ["<b>a</b>", "=1+1", "forêt 森林"]
COLORS = ["#102030", "#aa5500", "#00ffee"]


def create_categorized_layer(path, values):
    layer = QgsVectorLayer(path, "areas")
    categories = [
        QgsRendererCategory(value, QgsFillSymbol.createSimple({"color": color}), str(value))
        for value, color in zip(values, COLORS, strict=True)
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    return layer


def get_legend_entries(layer):
    return [(entry.value, entry.label, entry.color.name()) for entry in layer.renderer().classes()]


def render_layer(layer):
    block = layer.renderer().block(1, layer.extent(), layer.width(), layer.height())
    return np.frombuffer(block.data().data(), np.uint32).reshape(layer.height(), -1).copy()


@pytest.mark.parametrize("suffix", ["tif", "gpkg", "img"])
@pytest.mark.parametrize("codes", [(0, 2, 254), (1, 255, 300), (-1, 0, 70000)])
def test_map_opens_with_the_training_layers_names_and_colors(scene, project, codes, suffix):
    scene.values[:, 47, 59] = 0
    write_raster(scene.raster, scene.values, nodata=0)
    write_vector(scene.training, make_training_features(codes, name=np.repeat(NAMES, 3).tolist()))
    training = project.addMapLayer(create_categorized_layer(scene.training, codes))
    result = classify_scene(
        scene, TRAINING=training, NAME_FIELD="name", OUTPUT=scene.get_path(f"map.{suffix}")
    )
    expected_image = np.array([int(f"ff{color[1:]}", 16) for color in COLORS])[scene.expected - 1]
    expected_image[47, 59] = 0
    # Processing loads a result without its default style; the Add Layer dialog loads it with.
    loaded = QgsProcessingUtils.mapLayerFromString(result["OUTPUT"], result.context)
    for layer in (loaded, QgsRasterLayer(result["OUTPUT"])):
        assert get_legend_entries(layer) == list(zip(codes, NAMES, COLORS, strict=True))
        assert (render_layer(layer) == expected_image).all()
        layer.dataProvider().bandStatistics(1)
        layer.reload()
    # Saving the statistics has rewritten the sidecar.
    assert get_legend_entries(QgsRasterLayer(result["OUTPUT"])) == get_legend_entries(loaded)


def test_rejected_pixels_have_a_separate_legend_entry_and_code(scene):
    write_vector(scene.training, make_training_features((0, 1, 2)))
    result = classify_scene(scene, REJECT=0.9)
    entries = get_legend_entries(QgsRasterLayer(scene.output))
    assert [entry[:2] for entry in entries] == [(0, "0"), (1, "1"), (2, "2"), (254, "Unclassified")]
    assert len({entry[2] for entry in entries}) == 4
    assert set(np.unique(result.map)) == {0, 1, 2, 254}


def test_geopackage_rejects_codes_that_would_be_rounded(scene):
    write_vector(scene.training, make_training_features((1, 2, 20_000_001)))
    assert "use .tif" in get_scene_error_message(scene, OUTPUT=scene.get_path("map.gpkg"))


def test_previous_map_style_is_backed_up(scene):
    styles = []
    classify_scene(scene)
    for number, classes in enumerate((["a", "b", "c"], ["x", "y", "z"]), start=1):
        QgsRasterLayer(scene.output).saveNamedStyle(scene.get_path("map.qml"))
        styles.append(Path(scene.get_path("map.qml")).read_bytes())
        get_scene_error_message(scene, PRIORS="nonsense")
        write_vector(scene.training, make_training_features(classes))
        assert f"map.earlier-{number}.qml" in classify_scene(scene).log
        assert [entry[1] for entry in get_legend_entries(QgsRasterLayer(scene.output))] == classes
    assert [
        scene.read_directory_contents()[f"map.earlier-{number}.qml"] for number in (1, 2)
    ] == styles


def test_style_of_a_vector_layer_with_the_same_stem_is_preserved(scene):
    training = create_categorized_layer(scene.training, (1, 2, 3))
    training.saveNamedStyle(scene.get_path("areas.qml"))
    result = classify_scene(scene, TRAINING=training, OUTPUT=scene.get_path("areas.tif"))
    assert "areas.qml" in scene.read_directory_contents()
    assert [entry[2] for entry in get_legend_entries(QgsRasterLayer(result["OUTPUT"]))] == COLORS


def test_output_name_sharing_another_rasters_style_is_rejected(scene):
    QgsRasterLayer(scene.raster).saveNamedStyle(scene.get_path("scene.qml"))
    message = get_scene_error_message(scene, OUTPUT=scene.get_path("scene.img"))
    assert "scene.qml" in message and "scene.tif" in message
