"""The layers that the object algorithms read and write, as GDAL, QGIS and SQLite see them."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelOutput,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)

from ..support.files import read_table, write_raster, write_vector
from ..support.running import build_command, run_processing

NETWORK = {"NETWORK": "large: pixels > 3; near: adjacent to large"}
TRIANGLE = "POLYGON ((0 0, 9 0, 9 9, 0 0))"


def run_describe_objects(directory, output):
    codes = np.random.default_rng(0).integers(1, 4, (50, 60), np.uint8)
    return run_processing(
        "describeobjects", {"INPUT": write_raster(directory / "map.tif", codes), "OUTPUT": output}
    )


def write_objects(directory, name="objects.gpkg"):
    return run_describe_objects(directory, str(directory / name))["OUTPUT"]


def open_output_layer(result):
    layer = result.context.getMapLayer(result["OUTPUT"])
    return layer or QgsVectorLayer(result["OUTPUT"])


def assert_valid_geopackage(path):
    """Assert that spatial queries match a full scan and SQLite's integrity checks pass."""
    layer = QgsVectorLayer(path)
    shapes = {feature.id(): feature.geometry() for feature in layer.getFeatures()}
    assert layer.isValid() and layer.featureCount() == len(shapes) and layer.crs().isValid()
    extent = QgsRectangle()
    for shape in shapes.values():
        extent.combineExtentWith(shape.boundingBox())
    assert layer.extent().buffered(1e-6).contains(extent)
    assert extent.buffered(2).contains(layer.extent())
    box = extent.scaled(0.413)
    expected = {key for key, shape in shapes.items() if shape.intersects(box)}
    request = QgsFeatureRequest(box).setFlags(QgsFeatureRequest.Flag.ExactIntersect)
    assert expected and {feature.id() for feature in layer.getFeatures(request)} == expected
    source = ogr.Open(path)
    ogr_layer = source.GetLayer()
    assert ogr_layer.TestCapability(ogr.OLCFastSpatialFilter)
    ogr_layer.SetSpatialFilterRect(box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
    assert {feature.GetFID() for feature in ogr_layer} == expected
    with closing(sqlite3.connect(path)) as database:
        tree = f"rtree_{ogr_layer.GetName()}_{ogr_layer.GetGeometryColumn()}"
        assert database.execute("SELECT rtreecheck(?)", [tree]).fetchall() == [("ok",)]
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    validator = pytest.importorskip("osgeo_utils.samples.validate_gpkg")
    violations = validator.check(path, abort_at_first_error=False, extra_checks=True)
    # The validator flags even the empty geometries that GDAL writes.
    assert [violation for violation in violations if "empty_flag" not in violation[1]] == []


@pytest.mark.parametrize("name", ["objects.gpkg", "un été.2.GPKG"])
def test_written_geopackages_are_valid_and_can_be_edited(tmp_path, name):
    path = write_objects(tmp_path, name)
    assert_valid_geopackage(path)
    assert ogr.Open(path).GetLayerByName(name.partition(".")[0]) is not None
    result = run_processing(
        "interpretobjects", NETWORK | {"INPUT": path, "OUTPUT": str(tmp_path / "i.gpkg")}
    )
    assert_valid_geopackage(result["OUTPUT"])
    layer = QgsVectorLayer(path)
    moved = layer.getFeature(1).geometry()
    moved.translate(-5000, 0)
    assert layer.dataProvider().changeGeometryValues({1: moved})
    assert [
        feature.id() for feature in layer.getFeatures(QgsFeatureRequest(moved.boundingBox()))
    ] == [1]


@pytest.mark.parametrize("sink", ["TEMPORARY_OUTPUT", "o.shp", "o.fgb", "o.geojson", "database"])
def test_every_sink_matches_geopackage_output(tmp_path, sink):
    def read_rows(layer):
        rows = layer.getFeatures()
        return sorted(
            (
                feature["id"],
                feature["class"],
                feature["pixels"],
                feature["inside"] or 0,
                feature.geometry().area(),
            )
            for feature in rows
        )

    path = write_objects(tmp_path)
    if sink == "database":
        sink = f"ogr:dbname='{tmp_path / 'all.gpkg'}' table=\"patches\" (geom)"
    elif "." in sink:
        sink = str(tmp_path / sink)
    expected = read_rows(QgsVectorLayer(path))
    result = run_describe_objects(tmp_path, sink)
    assert read_rows(open_output_layer(result)) == expected
    if "dbname" not in sink:
        result = run_processing("interpretobjects", NETWORK | {"INPUT": path, "OUTPUT": sink})
        assert read_rows(open_output_layer(result)) == expected


@pytest.mark.parametrize("name", ["objects.gpkg", "objects.fgb"])
def test_full_disk_is_reported_and_leaves_no_files(tmp_path, name):
    path = write_raster(tmp_path / "map.tif", np.indices((99, 99), np.uint8).sum(0) % 2 + 1)
    command = build_command("describeobjects", {"INPUT": path, "OUTPUT": tmp_path / name})
    limited_command = ["bash", "-c", "trap '' XFSZ; ulimit -f 2000; exec \"$@\"", "-", *command]
    process = subprocess.run(limited_command, capture_output=True, text=True)
    assert (
        process.returncode and f"'{name}' could not be written" in process.stdout + process.stderr
    )
    assert {file.name for file in tmp_path.iterdir()} <= {"map.tif", "map.tif.aux.xml"}


def test_temporary_layer_and_geopackage_give_the_same_interpretation(tmp_path):
    result, results = run_describe_objects(tmp_path, "TEMPORARY_OUTPUT"), []
    for index, source in enumerate((open_output_layer(result), write_objects(tmp_path))):
        output = str(tmp_path / f"{index}.gpkg")
        run_processing("interpretobjects", NETWORK | {"INPUT": source, "OUTPUT": output})
        assert_valid_geopackage(output)
        results.append(read_table(output))
    assert results[0] == results[1]


@pytest.mark.parametrize("name", ["model.gpkg", "model.csv"])
def test_processing_model_passes_objects_between_steps(tmp_path, name):
    direct, output = str(tmp_path / "direct.gpkg"), str(tmp_path / name)
    run_processing(
        "interpretobjects", NETWORK | {"INPUT": write_objects(tmp_path), "OUTPUT": direct}
    )
    model, from_static_value = (
        QgsProcessingModelAlgorithm("objects"),
        QgsProcessingModelChildParameterSource.fromStaticValue,
    )
    steps = {
        "describeobjects": {"INPUT": from_static_value(str(tmp_path / "map.tif"))},
        "interpretobjects": {
            "INPUT": QgsProcessingModelChildParameterSource.fromChildOutput(
                "describeobjects", "OUTPUT"
            ),
            "NETWORK": from_static_value(NETWORK["NETWORK"]),
        },
    }
    for key, sources in steps.items():
        step = QgsProcessingModelChildAlgorithm(f"thematica:{key}")
        step.setChildId(key)
        for parameter, source in sources.items():
            step.addParameterSources(parameter, [source])
        if key == "interpretobjects":
            result = QgsProcessingModelOutput("named", "named")
            result.setChildId(key)
            result.setChildOutputName("OUTPUT")
            step.setModelOutputs({"named": result})
        model.addChildAlgorithm(step)
    model.updateDestinationParameters()
    run_processing(model, {model.destinationParameterDefinitions()[0].name(): output})
    assert [feature["reason"] for feature in read_table(output)] == [
        feature["reason"] for feature in read_table(direct)
    ]


@pytest.mark.parametrize("change", ["filter", "selection", "edit", "saved edit", "crs"])
def test_geopackage_input_reflects_layer_filter_selection_edits_and_crs(tmp_path, change):
    source = layer = QgsVectorLayer(write_objects(tmp_path))
    QgsProject.instance().addMapLayer(layer)
    if change == "filter":
        layer.setSubsetString("id > 100")
    elif change == "selection":
        layer.selectByIds(list(range(5, 50)))
        source = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    elif change == "crs":
        layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32619"))
    else:
        layer.startEditing()
        layer.deleteFeature(2)
        layer.changeAttributeValue(7, layer.fields().indexOf("pixels"), 999)
        assert change == "edit" or layer.commitChanges()
    output = str(tmp_path / "out.gpkg")
    run_processing(
        "interpretobjects", {"INPUT": source, "NETWORK": "x: pixels > 3", "OUTPUT": output}
    )
    expected_features = layer.selectedFeatures() or list(layer.getFeatures())
    assert sorted((row["id"], row["pixels"], row["concept"]) for row in read_table(output)) == [
        (feature["id"], feature["pixels"], "x" if feature["pixels"] > 3 else None)
        for feature in sorted(expected_features, key=lambda feature: feature["id"])
    ]
    assert QgsVectorLayer(output).crs() == layer.crs()
    assert_valid_geopackage(output)
    layer.rollBack()
    QgsProject.instance().removeMapLayer(layer)


def write_altered_geopackage(path, *statements):
    """Write a GeoPackage of one triangle in table `plots`, and execute `statements` on it."""
    write_vector(path, [(TRIANGLE, {"size": 1, "owner": "a"})], layer="plots")
    dataset = gdal.OpenEx(str(path), gdal.OF_UPDATE)
    for statement in statements:
        dataset.ExecuteSQL(statement)
    return str(path)


def interpret_single_feature(source, network="x: size = 1"):
    parameters = {"INPUT": source, "NETWORK": network, "OUTPUT": "TEMPORARY_OUTPUT"}
    result = run_processing("interpretobjects", parameters)
    (feature,) = open_output_layer(result).getFeatures()
    return feature


@pytest.mark.parametrize("is_copied", [False, True])
def test_datetime_and_json_fields_are_preserved(tmp_path, is_copied):
    timestamp, tags = "2020-01-02T10:11:12.345Z", {"crops": [1, None, True, "blé"]}
    properties = {"size": 1, "day": "2020-01-02", "seen": timestamp, "tags": tags}
    shape = json.loads(ogr.CreateGeometryFromWkt(TRIANGLE).ExportToJson())
    text = json.dumps({"type": "Feature", "properties": properties, "geometry": shape})
    path = str(tmp_path / "in.gpkg")
    gdal.VectorTranslate(path, gdal.OpenEx(text))
    feature = interpret_single_feature(path + "|subset=size = 1" * is_copied)
    assert (feature["day"], feature["seen"]) == ("2020-01-02", timestamp)
    assert json.loads(feature["tags"]) == tags


def test_non_utf8_text_is_decoded_as_in_qgis(tmp_path):
    latin = "Hélène".encode("latin-1").hex()
    path = write_altered_geopackage(
        tmp_path / "in.gpkg", f"UPDATE plots SET owner = CAST(x'{latin}' AS TEXT)"
    )
    feature = interpret_single_feature(path, 'x: owner != "a"')
    assert feature["concept"] == "x"
    assert feature["owner"] == QgsVectorLayer(path).getFeature(1)["owner"]


def test_recorded_count_of_zero_hides_no_features(tmp_path):
    path = write_altered_geopackage(tmp_path / "in.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = 0")
    assert interpret_single_feature(path)["concept"] == "x"


def test_layer_is_read_after_a_field_is_dropped_from_its_file(tmp_path):
    layer = QgsVectorLayer(write_altered_geopackage(tmp_path / "in.gpkg"))
    newer = write_altered_geopackage(tmp_path / "newer.gpkg", "ALTER TABLE plots DROP COLUMN owner")
    Path(newer).replace(layer.source())
    assert interpret_single_feature(layer)["concept"] == "x"


def test_quotes_in_field_and_file_names_are_escaped(tmp_path):
    fields = {'a" FROM b; --': 1, "c'?": "d"}
    path = write_vector(tmp_path / "l'in.gpkg", [(TRIANGLE, fields)])
    output = str(tmp_path / "l'out.gpkg")
    run_processing("interpretobjects", {"INPUT": path, "NETWORK": "x: 2 > 1", "OUTPUT": output})
    (row,) = read_table(output)
    assert row.items() > fields.items()


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("kind", ["MULTIPOLYGONZ", "POLYGONM", "MULTISURFACE", "GEOMETRY"])
def test_every_polygon_type_keeps_its_geometry(tmp_path, kind, is_copied):
    shapes = ["POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0))", "POLYGON EMPTY", None]
    plain = write_vector(tmp_path / "plain.gpkg", [(item, {"geom_": 1}) for item in shapes])
    path, output = str(tmp_path / "in.gpkg"), str(tmp_path / "out.gpkg")
    gdal.VectorTranslate(path, plain, geometryType=kind)
    source = path + "|subset=geom_ = 1" * is_copied
    run_processing(
        "interpretobjects", {"INPUT": source, "NETWORK": "x: geom_ = 1", "OUTPUT": output}
    )
    before, after = (
        [item.geometry().asWkt() for item in QgsVectorLayer(file).getFeatures()]
        for file in (path, output)
    )
    # QGIS, which writes layers of mixed types, gives a missing shape as an empty one.
    assert after[:2] == before[:2] and (kind == "GEOMETRY" or after[2] == "")
    assert_valid_geopackage(output)
