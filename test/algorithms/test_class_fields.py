"""Class names from labels, value maps, domains and styles; fields that hold no classes."""

import numpy as np
import pytest
from osgeo import ogr
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsEditorWidgetSetup,
    QgsFillSymbol,
    QgsRendererCategory,
    QgsVectorLayer,
)

from ..support.files import make_point_wkt, read_legend, write_raster, write_vector
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_processing,
)
from ..support.scene import CLASS_NAMES, make_training_features

LEGEND = dict(zip((30, 10, 20), CLASS_NAMES, strict=True))


def write_coded_labels(path):
    return write_vector(path, make_training_features(("30 - crop", "10: forest", "20 - water")))


def create_value_map_layer(path, names=LEGEND):
    layer = QgsVectorLayer(write_vector(path, make_training_features(list(names))))
    setup = QgsEditorWidgetSetup("ValueMap", {"map": [{names[code]: str(code)} for code in names]})
    layer.setEditorWidgetSetup(layer.fields().indexOf("class"), setup)
    return layer


def write_coded_domain(path):
    dataset = ogr.Open(write_vector(path, make_training_features(list(LEGEND))), 1)
    domain = ogr.CreateCodedFieldDomain("cover", "", ogr.OFTInteger64, ogr.OFSTNone, LEGEND)
    dataset.AddFieldDomain(domain)
    field = ogr.FieldDefn("class", ogr.OFTInteger64)
    field.SetDomainName("cover")
    dataset.GetLayer().AlterFieldDefn(0, field, ogr.ALTER_DOMAIN_FLAG)
    return path


def write_categorized_style(path):
    layer = QgsVectorLayer(write_vector(path, make_training_features(list(LEGEND))))
    categories = [
        QgsRendererCategory(code, QgsFillSymbol.createSimple({}), f"{code} - {name}")
        for code, name in LEGEND.items()
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    layer.saveNamedStyle(path.replace(".gpkg", ".qml"))
    return path


def compute_overall_accuracy(path, reference):
    return run_processing("assessaccuracy", {"INPUT": path, "REFERENCE": reference})[
        "OVERALL_ACCURACY"
    ]


@pytest.mark.parametrize(
    "create_layer",
    [write_coded_labels, create_value_map_layer, write_coded_domain, write_categorized_style],
)
def test_codes_keep_their_names(scene, create_layer):
    layer = create_layer(scene.get_path("named.gpkg"))
    result = classify_scene(scene, TRAINING=layer)
    assert read_legend(scene.output) == LEGEND
    np.testing.assert_array_equal(result.map, np.array(list(LEGEND))[scene.expected - 1])

    text_layer = write_vector(scene.get_path("text.gpkg"), make_training_features(CLASS_NAMES))
    classify_scene(scene, TRAINING=text_layer)
    assert (
        compute_overall_accuracy(scene.output, layer)
        == compute_overall_accuracy(scene.output, text_layer)
        > 0.8
    )


def test_value_map_names_text_codes(scene):
    layer = create_value_map_layer(
        scene.get_path("a.gpkg"), dict(zip("CFW", CLASS_NAMES, strict=True))
    )
    stored = write_vector(scene.get_path("stored.gpkg"), [(make_point_wkt(30, 45), {"class": "F"})])
    expected = float(scene.expected[45, 30] == 2)
    assert classify_scene(scene, TRAINING=layer, VALIDATION=stored)["OVERALL_ACCURACY"] == expected
    assert read_legend(scene.output) == dict(enumerate(CLASS_NAMES, 1))
    classify_scene(
        scene, TRAINING=write_vector(scene.get_path("b.gpkg"), make_training_features("CFW"))
    )
    assert compute_overall_accuracy(scene.output, layer) > 0.8


@pytest.mark.parametrize(
    "values", [("1_dry", "1_wet", "2_dry"), ("1", "2a", "2b"), ("1", "2", "x")]
)
def test_text_that_resembles_codes_stays_text(scene, values):
    classify_scene(
        scene, TRAINING=write_vector(scene.get_path("a.gpkg"), make_training_features(values))
    )
    assert read_legend(scene.output) == dict(enumerate(values, 1))


def assert_layer_is_rejected(scene, path, expected):
    class_map = write_raster(scene.get_path("classes.tif"), scene.expected.astype("uint8"))
    outputs = {
        name: scene.get_path(f"{name}.gpkg") for name in ("OUTPUT_TRAINING", "OUTPUT_VALIDATION")
    }
    assert expected in get_scene_error_message(scene, TRAINING=path)
    assert expected in get_error_message("assessaccuracy", {"INPUT": class_map, "REFERENCE": path})
    assert expected in get_error_message(
        "splitsamples", {"INPUT": path, "CLASS_FIELD": "class"} | outputs
    )


def test_continuous_field_is_rejected(scene):
    values = np.random.default_rng(1).gamma(4, 20, 240).astype(int).tolist()
    features = [
        (make_point_wkt(index % 60, index // 60), {"class": value})
        for index, value in enumerate(values)
    ]
    path = write_vector(scene.get_path("plots.gpkg"), features)
    assert_layer_is_rejected(scene, path, f"'class' of 'plots' has {len(set(values))} different")


def test_mistyped_code_is_rejected(scene):
    features = make_training_features(("1", "2", "3"))
    features[4][1]["class"] = "2o"
    assert_layer_is_rejected(scene, write_vector(scene.get_path("a.gpkg"), features), "for '2o'")
