"""A file gives a job the same input through OGR as through QGIS."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsEditorWidgetSetup,
    QgsProcessingFeedback,
    QgsRendererCategory,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from thematica.algorithms.adapters.context import ParameterValues
from thematica.algorithms.adapters.inputs.reader import QgisInputReader
from thematica.algorithms.adapters.staging import Staging
from thematica.core.errors import ThematicaError
from thematica.core.feedback import Feedback
from thematica.core.jobs.inputs.file_reader import FileInputReader

from ..support.files import make_box_wkt, write_raster, write_vector
from ..support.running import create_algorithm, create_context
from ..support.scene import make_training_features
from ..support.styles import save_paletted_style


def load_inputs(algorithm_id, parameters, *, use_qgis):
    """Return the job's inputs as the worker gets them, with copied layers as their rows."""
    algorithm, context = create_algorithm(algorithm_id), create_context()
    reader = FileInputReader(parameters, Feedback())
    if use_qgis:
        values = ParameterValues(algorithm, parameters, context)
        reader = QgisInputReader(values, QgsProcessingFeedback())
    with Staging() as staging:
        try:
            inputs = algorithm.declaration.prepare_job(reader).build_job(staging, {})["inputs"]
        except ThematicaError as error:
            return str(error)
        if inputs.pop("SPOOL", None):
            with closing(sqlite3.connect(inputs["INPUT"].pop("path"))) as database:
                rows = database.execute(f"SELECT * FROM '{inputs['INPUT']['table']}'").fetchall()
            inputs["INPUT"] |= {"rows": repr(rows), "crs": inputs["INPUT"]["crs"][:30]}
    return json.loads(json.dumps(inputs), object_hook=remove_empty_lists)


def remove_empty_lists(entry):
    return {key: value for key, value in entry.items() if value != []}


def assert_same_inputs(algorithm_id, **parameters):
    actual = load_inputs(algorithm_id, parameters, use_qgis=False)
    assert actual == load_inputs(algorithm_id, parameters, use_qgis=True)
    return actual


def assert_same_training(scene, uri, class_field="class"):
    inputs = assert_same_inputs(
        "extractsamples", INPUT=[scene.raster], TRAINING=uri, CLASS_FIELD=class_field
    )
    return inputs if isinstance(inputs, str) else inputs["TRAINING"]


@pytest.mark.parametrize(
    "name", ["areas.v2.shp", "a.geojson", "a.fgb", "a.kml", "a.sqlite", "a.gml", "a.shp.zip"]
)
@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326"])
def test_formats_and_reprojection(scene, name, crs):
    gdal.VectorTranslate(scene.get_path(name), scene.training, dstSRS=crs, reproject=True)
    assert len(assert_same_training(scene, scene.get_path(name))["shapes"]) == 9


@pytest.mark.parametrize(
    ("suffix", "feature_count"),
    [("", 9), ("|layername=areas", 9), ("|layerid=0", 9), ('|layername=areas|subset="class">1', 6)],
)
def test_layer_selectors(scene, suffix, feature_count):
    write_vector(scene.training, [(make_box_wkt(0, 0, 2, 2), {"note": "x"})], layer="other")
    assert len(assert_same_training(scene, scene.training + suffix)["shapes"]) == feature_count


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n500055,4999955,crop\n500255,4999955,\n,,water\n",
        "Field survey\nlon;lat;Class\n15,001;45,152;Forêt\n",
        "x,y,class\n15.001,45.152,1\n",
        'geometry,class\n"POINT (500055 4999955)",1\n',
    ],
)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_tables_of_locations(scene, text, is_zipped):
    path = scene.directory / ("points.zip" if is_zipped else "points.csv")
    if is_zipped:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("survey/points.csv", text)
    else:
        path.write_text(text, encoding="utf-8")
    assert assert_same_training(scene, str(path))["shapes"][0]


@pytest.mark.parametrize(
    "content",
    [
        b"a,class\n1,2\n",
        b"x,y,cover\n1,2,3\n",
        b'x,y,class\n1,2,"a\n3,4,b\n5,6,c\n',
        b"x,y,class\n1,2,\xe9\n",
    ],
)
def test_invalid_tables(scene, content):
    (scene.directory / "points.csv").write_bytes(content)
    assert_same_training(scene, scene.get_path("points.csv"))


def test_missing_file_and_raster_as_reference(scene):
    assert "does not exist" in assert_same_training(scene, scene.get_path("missing.gpkg"))
    message = assert_same_inputs("assessaccuracy", INPUT=scene.raster, REFERENCE=scene.raster)
    assert "REFERENCE_RASTER" in message


@pytest.mark.parametrize("is_in_database", [False, True])
def test_saved_style(scene, is_in_database):
    layer, categories = QgsVectorLayer(scene.training), []
    for value, label, color in ((1, "Crop", "#aabb00"), ([2, 3], "Other", "#0011cc")):
        symbol = QgsSymbol.defaultSymbol(layer.geometryType())
        symbol.setColor(QColor(color))
        categories.append(QgsRendererCategory(value, symbol, label))
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    layer.setEditorWidgetSetup(1, QgsEditorWidgetSetup("ValueMap", {"map": [{"Water": "3"}]}))
    if is_in_database:
        layer.saveStyleToDatabase("default", "", True, "")
    else:
        layer.saveNamedStyle(str(Path(scene.training).with_suffix(".qml")))
    parameters = {"INPUT": [scene.raster], "TRAINING": scene.training, "CLASS_FIELD": "class"}
    for use_qgis in (False, True):
        labels = load_inputs("extractsamples", parameters, use_qgis=use_qgis)["TRAINING"]["labels"]
        assert labels["colours"] == ["#aabb00"] * 3 + ["#0011cc"] * 6
        assert [(str(code), name) for code, name in labels["category_labels"]] == [("1", "Crop")]
        assert labels["value_names"] == [["3", "Water"]]


def test_coded_domain(scene):
    dataset = gdal.OpenEx(scene.training, gdal.OF_VECTOR | gdal.OF_UPDATE)
    codes = {"1": "Crop", "2": "Forest"}
    dataset.AddFieldDomain(ogr.CreateCodedFieldDomain("cover", "", ogr.OFTInteger64, 0, codes))
    field = ogr.FieldDefn("class", ogr.OFTInteger64)
    field.SetDomainName("cover")
    dataset.GetLayer().AlterFieldDefn(0, field, ogr.ALTER_DOMAIN_FLAG)
    del dataset
    assert dict(assert_same_training(scene, scene.training)["labels"]["value_names"]) == codes


@pytest.mark.parametrize(
    "name", ["objects.geojson", "objects.gpkg|subset=class>1", "objects.gpkg", "objects.shp"]
)
def test_object_attributes(scene, name):
    path = Path(write_vector(scene.get_path("typed.geojson"), make_training_features()))
    collection = json.loads(path.read_text())
    collection["features"][-1]["properties"] |= {
        "day": "2020-02-03",
        "instant": "2020-02-03T04:05:06.500Z",
        "is_wet": True,
        "note": "'=1+1",
        "size": 1.5,
    }
    path.write_text(json.dumps(collection))
    gdal.VectorTranslate(scene.get_path(name.partition("|")[0]), str(path))
    inputs = assert_same_inputs(
        "interpretobjects", INPUT=scene.get_path(name), NETWORK="a: class > 1"
    )
    assert inputs["INPUT"]["count"] == (6 if "subset" in name else 9)


def test_raster_names_and_saved_legend(scene):
    path = write_raster(scene.get_path("map.2020.tif"), scene.expected.astype(np.uint8))
    assert "legend" not in assert_same_inputs("majority", INPUT=path)["INPUT"]
    save_paletted_style(path, {1: "Crop", 2: "Forest"})
    assert len(assert_same_inputs("majority", INPUT=path)["INPUT"]["legend"]) == 2
    assert_same_inputs("rules", INPUT=[scene.raster], LAYERS=[path], RULES="else a")


def test_raster_subdatasets(scene):
    path = scene.get_path("maps.gpkg")
    for table in ("first", "second"):
        options = [f"RASTER_TABLE={table}", "APPEND_SUBDATASET=YES"]
        write_raster(path, scene.expected.astype(np.uint8), driver="GPKG", options=options)
    inputs = assert_same_inputs("segment", INPUT=[f"GPKG:{path}:second"])
    assert inputs["INPUT"][0]["name"] == "second"
    assert "several sublayers" in assert_same_inputs("segment", INPUT=[path])
