"""What an output may not replace: inputs under any URI, and containers with other content."""

import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from osgeo import gdal
from qgis.core import QgsProcessingFeedback, QgsProject, QgsVectorLayer

from ..support.files import read_table, write_raster, write_vector
from ..support.running import classify_scene, get_scene_error_message, run_processing
from ..support.scene import make_training_features

format_table = "ogr:dbname='{}' table=\"{}\"".format


def execute_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.fixture
def no_worker(launcher):
    """Make the worker fail, so that the destination must be rejected before it starts."""
    launcher.set_preamble("exit 1")


@pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE"])
@pytest.mark.parametrize("table", ["", "accuracy"])
def test_locked_database_is_rejected(scene, no_worker, lock, table):
    path = write_vector(scene.get_path("accuracy.gpkg"), make_training_features())
    code = f"import sqlite3; c = sqlite3.connect({path!r}); c.execute('BEGIN {lock}'); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as process:
        process.stdout.readline()
        message = get_scene_error_message(
            scene, OUTPUT_ACCURACY=format_table(path, table) if table else path
        )
        process.communicate(b"\n")
    assert "accuracy.gpkg" in message and "locked" in message


@pytest.mark.parametrize("suffix", ["gpkg", "xlsx", "ods"])
def test_damaged_container_is_rejected(scene, no_worker, suffix):
    path = Path(scene.get_path(f"accuracy.{suffix}"))
    gdal.VectorTranslate(str(path), scene.training, layerName="accuracy")
    path.write_bytes(path.read_bytes()[:1000])
    assert path.name in get_scene_error_message(scene, OUTPUT_ACCURACY=str(path))


@pytest.mark.parametrize("content", ["qgis_projects", "notes", "summary", "elevation"])
@pytest.mark.parametrize("output", ["OUTPUT", "OUTPUT_ACCURACY", "OUTPUT_REPORT"])
def test_other_content_of_a_geopackage_is_kept(scene, no_worker, content, output):
    path = write_vector(scene.get_path("study.gpkg"), make_training_features())
    if content == "qgis_projects":
        assert QgsProject().write(f"geopackage:{path}?projectName=thesis")
    elif content == "elevation":
        options = ["APPEND_SUBDATASET=YES", "RASTER_TABLE=elevation"]
        write_raster(path, scene.values[0], driver="GPKG", options=options)
    else:
        kind = "VIEW" if content == "summary" else "TABLE"
        execute_sql(path, f"CREATE {kind} {content} AS SELECT 1")
    assert content in get_scene_error_message(scene, **{output: path})
    if content in ("qgis_projects", "elevation"):
        assert content in get_scene_error_message(
            scene, OUTPUT_ACCURACY=format_table(path, content)
        )


def test_layer_added_during_the_run_is_kept(scene):
    path, feedback = (
        write_vector(scene.get_path("accuracy.gpkg"), make_training_features()),
        QgsProcessingFeedback(),
    )
    feedback.progressChanged.connect(
        lambda _: execute_sql(path, "CREATE TABLE IF NOT EXISTS notes (text)")
    )
    with pytest.raises(Exception, match="notes"):
        run_processing("maximumlikelihood", scene.build_parameters(OUTPUT_ACCURACY=path), feedback)
    assert len(read_table(path)) == 9 and not Path(scene.output).exists()


@pytest.mark.filterwarnings("ignore:.*saveStyleToDatabase")
def test_styles_saved_in_an_earlier_output_are_inherited(scene):
    path = write_vector(scene.get_path("training.gpkg"), make_training_features())
    QgsVectorLayer(path).saveStyleToDatabase("mine", "", True, "")
    outputs = {"OUTPUT_TRAINING": path, "OUTPUT_VALIDATION": scene.get_path("validation.gpkg")}
    result = run_processing(
        "splitsamples", {"INPUT": scene.training, "CLASS_FIELD": "class"} | outputs
    )
    layer = QgsVectorLayer(path)
    assert layer.featureCount() == result["TRAINING_COUNT"] < 9
    assert layer.listStylesInDatabase()[2] == ["mine"]


@pytest.mark.parametrize(
    ("uri", "table"),
    [
        ("survey.gpkg|layerid=0", "plots"),
        ("survey.gpkg|layerid=1", "ROADS"),
        ("link.gpkg|layername=plots", "plots"),
        ("survey.gpkg|layername=plots|subset=class > 0", "plots"),
        ("survey.gpkg|layername=recent", "plots"),
    ],
)
def test_input_table_is_recognized_under_any_uri(scene, no_worker, uri, table):
    path = write_vector(scene.get_path("survey.gpkg"), make_training_features(), layer="plots")
    write_vector(path, make_training_features(), layer="roads")
    execute_sql(
        path,
        "CREATE VIEW recent AS SELECT * FROM plots;"
        "INSERT INTO gpkg_contents (table_name, data_type, srs_id)"
        " VALUES ('recent', 'features', 32633);"
        "INSERT INTO gpkg_geometry_columns VALUES ('recent', 'geom', 'POLYGON', 32633, 0, 0)",
    )
    Path(scene.get_path("link.gpkg")).hardlink_to(path)
    overrides = {"TRAINING": scene.get_path(uri), "OUTPUT_ACCURACY": format_table(path, table)}
    assert "overwrite the input" in get_scene_error_message(scene, **overrides)


@pytest.mark.parametrize(
    "destination", ["ogr:{}", "ogr:dbname='{}'", "ogr:dbname='{}' table=\"areas\""]
)
def test_bare_path_is_recognized_in_any_destination(scene, no_worker, destination):
    message = get_scene_error_message(scene, OUTPUT_ACCURACY=destination.format(scene.training))
    assert "overwrite the input" in message


@pytest.mark.parametrize("name", ["plots.dbf", "plots.prj", "plots.shx", "envi.hdr", "deep.tif"])
def test_every_file_of_an_input_is_protected(scene, no_worker, name):
    training = write_vector(scene.get_path("plots.shp"), make_training_features())
    envi = write_raster(scene.get_path("envi.bsq"), scene.values, driver="ENVI")
    members = [write_raster(scene.get_path("deep.tif"), scene.values), envi]
    gdal.BuildVRT(scene.get_path("inner.vrt"), members, separate=True)
    gdal.BuildVRT(scene.get_path("outer.vrt"), [scene.get_path("inner.vrt")])
    overrides = {"INPUT": [scene.get_path("outer.vrt")], "TRAINING": training}
    assert "overwrite the input" in get_scene_error_message(
        scene, OUTPUT_REPORT=scene.get_path(name), **overrides
    )


def test_archive_containing_an_input_is_protected(scene, no_worker):
    path = scene.get_path("delivery.zip")
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(scene.raster, "bands/scene.tif")
    gdal.BuildVRT(scene.get_path("mosaic.vrt"), [f"/vsizip/{path}/bands/scene.tif"])
    for image in (f"/vsizip/{path}/bands/scene.tif", scene.get_path("mosaic.vrt")):
        assert "overwrite the input" in get_scene_error_message(
            scene, INPUT=[image], OUTPUT_MODEL=path
        )


def test_member_of_a_virtual_layer_is_protected(scene, no_worker):
    layer = QgsVectorLayer(f"?layer=ogr:{scene.training}:areas", "areas", "virtual")
    assert "overwrite the input" in get_scene_error_message(
        scene, TRAINING=layer, OUTPUT_ACCURACY=scene.training
    )


def test_table_name_that_gdal_normalizes_to_an_input_name_is_rejected(scene, no_worker):
    path = scene.get_path("survey.sqlite")
    gdal.VectorTranslate(path, scene.training, layerName="my_plots")
    message = get_scene_error_message(
        scene, TRAINING=path, OUTPUT_ACCURACY=format_table(path, "My-Plots")
    )
    assert "overwrite the input" in message


def test_south_up_grid_is_written_only_to_formats_that_support_it(scene):
    transform = (500_000, 10, 0, 5_000_000, 0, 10)
    image = [write_raster(scene.get_path("south.tif"), scene.values, transform)]
    assert "south-up" in get_scene_error_message(
        scene, "kmeans", INPUT=image, OUTPUT=scene.get_path("map.gpkg")
    )
    run_processing("kmeans", {"INPUT": image, "OUTPUT": scene.get_path("map.img")})
    assert gdal.Open(scene.get_path("map.img")).GetGeoTransform() == transform


def test_output_cannot_be_another_outputs_sidecar(scene, no_worker):
    outputs = {
        "OUTPUT": scene.get_path("points.shp"),
        "OUTPUT_REPORT": scene.get_path("points.dbf"),
    }
    image = write_raster(scene.get_path("classes.tif"), scene.expected.astype("uint8"))
    assert "each needs its own" in get_scene_error_message(
        scene, "designsample", INPUT=image, **outputs
    )


def test_prj_file_that_another_dataset_reads_is_not_changed(scene):
    outputs = {
        "OUTPUT_TRAINING": scene.get_path("plots.csv"),
        "OUTPUT_VALIDATION": "TEMPORARY_OUTPUT",
    }
    write_vector(scene.get_path("plots.shp"), make_training_features(), to_epsg=4326)
    assert "plots.prj" in get_scene_error_message(
        scene, "splitsamples", INPUT=scene.training, **outputs
    )
    run_processing(
        "splitsamples", {"INPUT": scene.get_path("plots.shp"), "CLASS_FIELD": "class"} | outputs
    )
    classify_scene(scene, OUTPUT_ACCURACY=scene.get_path("plots.csv"))
    assert QgsVectorLayer(scene.get_path("plots.shp")).crs().authid() == "EPSG:4326"
