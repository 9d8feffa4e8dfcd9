"""Algorithms that copy features keep every value and geometry, in every format."""

import json
from pathlib import Path

import pytest
from osgeo import ogr
from qgis.core import QgsGeometry, QgsProcessingUtils, QgsVectorLayer

from ..support.files import read_table, write_vector
from ..support.running import classify_scene, get_scene_error_message, run_processing
from ..support.scene import make_training_features

SUFFIXES = [
    ".gpkg",
    ".shp",
    ".SHP",
    ".fgb",
    ".geojson",
    ".csv",
    ".xlsx",
    ".ods",
    "memory:",
    "table",
]


def format_destination(scene, name, suffix):
    if suffix == "table":
        return f"ogr:dbname='{scene.get_path('all.gpkg')}' table=\"{name}\" (geom)"
    return suffix if suffix == "memory:" else scene.get_path(name + suffix)


def read_features(result, *names):
    layers = [QgsProcessingUtils.mapLayerFromString(result[name], result.context) for name in names]
    return [feature for layer in layers for feature in layer.getFeatures()]


def get_area(feature):
    has_geometry = feature.hasGeometry()
    return (feature.geometry() if has_geometry else QgsGeometry.fromWkt(feature["WKT"])).area()


def write_geojson(path, properties):
    """Unlike a GeoPackage, GeoJSON takes any field names."""
    features = [
        {
            "type": "Feature",
            "geometry": json.loads(ogr.CreateGeometryFromWkt(wkt).ExportToJson()),
            "properties": properties | row,
        }
        for wkt, row in make_training_features("abc")
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:32633"}}
    Path(path).write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
    )
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_splitsamples_keeps_clashing_fields_and_geometry(scene, suffix):
    properties = {"Class": "old", "fid": "plot 1", "geom": "square", "wkt": "none", "size": 3}
    parameters = {
        "INPUT": write_geojson(scene.get_path("in.geojson"), properties),
        "CLASS_FIELD": "class",
    }
    names = ("OUTPUT_TRAINING", "OUTPUT_VALIDATION")
    outputs = {name: format_destination(scene, name.lower(), suffix) for name in names}
    features = read_features(run_processing("splitsamples", parameters | outputs), *names)
    assert sorted(feature["class"] for feature in features) == list("aaabbbccc")
    for feature in features:
        assert set(properties.values()) <= set(feature.attributes())
        assert get_area(feature) == 4800


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_interpretobjects_preserves_fields_that_collide_with_output_fields(scene, suffix):
    properties = {
        "Score": 7.5,
        "score_2": 8.5,
        "reason": "surveyed",
        "fid": "plot 1",
        "Class": "old",
    }
    parameters = {
        "INPUT": write_geojson(scene.get_path("in.geojson"), properties),
        "NETWORK": "x: 2 > 1",
    }
    result = run_processing(
        "interpretobjects", parameters | {"OUTPUT": format_destination(scene, "out", suffix)}
    )
    features = read_features(result, "OUTPUT")
    assert len(features) == 9 and "'Score' to 'Score_3'" in result.log
    for feature in features:
        assert (feature["concept"], feature["score"], feature["Score_3"]) == ("x", 1, 7.5)
        assert set(properties.values()) <= set(feature.attributes())
        assert get_area(feature) == 4800


def test_classifyshapes_preserves_fields_that_collide_with_output_fields(scene):
    shapes = ["POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0))", "POLYGON ((0 0, 90 0, 0 9, 0 0))"]
    rows = [
        (wkt, {"shape_class": name, "Likeness": "high"})
        for wkt, name in zip(shapes, "ab", strict=True)
    ]
    path, output = write_vector(scene.get_path("in.gpkg"), rows), scene.get_path("out.gpkg")
    run_processing(
        "classifyshapes",
        {"INPUT": path, "TRAINING": path, "CLASS_FIELD": "shape_class", "OUTPUT": output},
    )
    assert [
        (row["shape_class"], row["shape_class_2"], row["Likeness_2"]) for row in read_table(output)
    ] == [("a", "a", "high"), ("b", "b", "high")]


def test_split_csv_file_can_train_and_be_split_again(scene):
    source = write_vector(scene.get_path("degrees.gpkg"), make_training_features(), to_epsg=4326)
    for name in ("first.csv", "second.csv"):
        outputs = {"OUTPUT_TRAINING": scene.get_path(name), "OUTPUT_VALIDATION": "memory:"}
        source = run_processing(
            "splitsamples", {"INPUT": source, "CLASS_FIELD": "class"} | outputs
        )["OUTPUT_TRAINING"]
        assert QgsVectorLayer(source).crs().authid() == "EPSG:4326"
        assert (classify_scene(scene, TRAINING=source).map == scene.expected).mean() > 0.8


def test_json_is_kept_as_text_and_long_text_is_never_truncated(scene):
    source = write_geojson(scene.get_path("in.geojson"), {"tags": {"a": [1]}, "note": "é" * 128})
    parameters = {"INPUT": source, "CLASS_FIELD": "class", "OUTPUT_VALIDATION": "memory:"}
    run_processing("splitsamples", parameters | {"OUTPUT_TRAINING": scene.get_path("out.csv")})
    row = read_table(scene.get_path("out.csv"))[0]
    assert (json.loads(row["tags"]), row["note"]) == ({"a": [1]}, "é" * 128)
    message = get_scene_error_message(
        scene, "splitsamples", OUTPUT_TRAINING=scene.get_path("out.shp"), **parameters
    )
    assert "'note' has a value of 256 bytes" in message
