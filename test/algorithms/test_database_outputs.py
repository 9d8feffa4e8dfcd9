"""Tables that are written into a database beside other tables."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from osgeo import gdal
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from thematica.algorithms.adapters.outputs.database_tables import ServerTable
from thematica.core.outputs.database_tables import DatabaseTable

from ..support.files import write_vector
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import make_training_features

format_table = "{}:dbname='{}' table=\"{}\" (geom)".format


def load_result(result, name):
    return QgsProcessingUtils.mapLayerFromString(result[name], result.context)


def get_names(layer, field="name"):
    return sorted({feature[field] for feature in layer.getFeatures()})


def split_samples(scene, classes, destinations, feedback=None):
    source = write_vector(scene.get_path("source.gpkg"), make_training_features(classes))
    outputs = dict(zip(("OUTPUT_TRAINING", "OUTPUT_VALIDATION"), destinations, strict=True))
    return run_processing(
        "splitsamples", {"INPUT": source, "CLASS_FIELD": "class"} | outputs, feedback
    )


@pytest.mark.parametrize(
    ("provider", "name", "options"),
    [
        ("ogr", "l'étude.gpkg", []),
        ("ogr", "study.sqlite", []),
        ("ogr", "study.sqlite", ["SPATIALITE=YES"]),
        ("spatialite", "study.sqlite", ["SPATIALITE=YES"]),
    ],
    ids=str,
)
def test_several_tables_join_one_database_and_can_be_written_again(scene, provider, name, options):
    path = scene.get_path(name)
    gdal.VectorTranslate(path, scene.training, datasetCreationOptions=options)
    tables = [format_table(provider, path.replace("'", "\\'"), name) for name in ("a", "forêt_b")]
    for classes in (["a", "b", "c"], ["x", "y", "z"]):
        result = split_samples(scene, classes, tables)
        for output in ("OUTPUT_TRAINING", "OUTPUT_VALIDATION"):
            assert get_names(load_result(result, output), "class") == classes
        del result
    assert QgsVectorLayer(f"{path}|layername=areas").featureCount() == 9


def test_a_database_that_qgis_is_editing_keeps_its_log_and_its_layers(scene, project):
    roads = project.addMapLayer(
        QgsVectorLayer(write_vector(scene.get_path("study.gpkg"), make_training_features()))
    )
    roads.startEditing()
    roads.deleteFeature(1)
    assert roads.commitChanges(False) and Path(scene.get_path("study.gpkg-wal")).stat().st_size
    roads.deleteFeature(2)
    table = format_table("ogr", scene.get_path("study.gpkg"), "accuracy")
    result = classify_scene(
        scene, FOLDS=2, OUTPUT_ACCURACY=QgsProcessingOutputLayerDefinition(table, project)
    )
    assert list(result.context.layersToLoadOnCompletion()) == [result["OUTPUT_ACCURACY"]]
    accuracy = project.addMapLayer(QgsVectorLayer(result["OUTPUT_ACCURACY"]))

    write_vector(scene.training, make_training_features(("x", "y", "z")))
    classify_scene(scene, FOLDS=2, OUTPUT_ACCURACY=table)
    assert get_names(accuracy) == ["x", "y", "z"]
    assert roads.commitChanges()
    with closing(sqlite3.connect(scene.get_path("study.gpkg"))) as database:
        assert database.execute("SELECT count(*) FROM study").fetchall() == [(7,)]
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("event", ["cancel", "concurrent write"])
def test_an_event_while_writing_keeps_every_earlier_row(scene, monkeypatch, event):
    path, feedback = scene.get_path("study.gpkg"), QgsProcessingFeedback()
    tables = [format_table("ogr", path, name) for name in "ab"]
    split_samples(scene, "abc", tables)
    write_table = DatabaseTable.write_table

    def interrupt_delivery(table, *arguments):
        if table.name == "b" and event == "cancel":
            feedback.cancel()
        elif table.name == "b":
            with closing(sqlite3.connect(path)) as database:
                database.execute("CREATE TABLE notes (text)")
        write_table(table, *arguments)

    monkeypatch.setattr(DatabaseTable, "write_table", interrupt_delivery)
    with pytest.raises(QgsProcessingException, match=r"Cancelled|changed by another program"):
        split_samples(scene, "xyz", tables, feedback)
    for name in "ab":
        assert get_names(QgsVectorLayer(f"{path}|layername={name}"), "class") == ["a", "b", "c"]


@pytest.fixture
def postgres_uri():
    """A server of the test's own, which listens only on a socket in a temporary directory."""
    if not shutil.which("initdb"):
        pytest.skip("PostgreSQL is not installed")
    # The server refuses to run as root.
    prefix = ["unshare", "--user", "--map-user=1000"] * (os.geteuid() == 0)
    with tempfile.TemporaryDirectory() as directory:
        init_command = [*prefix, "initdb", "-N", "-U", "tester", directory]
        if subprocess.run(init_command, capture_output=True).returncode:
            pytest.skip("a PostgreSQL server cannot be created here")
        control_command = [*prefix, "pg_ctl", "-D", directory, "-l", f"{directory}/log"]
        subprocess.run([*control_command, "-o", f"-F -h '' -k {directory}", "start"], check=True)
        try:
            yield f"dbname='postgres' host={directory} user='tester'"
        finally:
            subprocess.run([*control_command, "-m", "immediate", "stop"], check=True)


def test_tables_on_a_server_are_replaced_together(scene, postgres_uri, monkeypatch):
    metadata = QgsProviderRegistry.instance().providerMetadata("postgres")
    connection = metadata.createConnection(postgres_uri, {})
    outputs = {
        f"OUTPUT_{name.upper()}": f'postgres://{postgres_uri} table="public"."{name}"'
        for name in ("matrix", "accuracy")
    }

    def assert_tables_hold(classes):
        tables = connection.executeSql(
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        )
        assert sorted(tables) == [["accuracy"], ["matrix"]]
        for (table,) in tables:
            assert connection.executeSql(f"SELECT name FROM {table}") == [
                [name] for name in classes
            ]

    for classes in ("abc", "def"):
        write_vector(scene.training, make_training_features(classes))
        result = classify_scene(scene, FOLDS=2, **outputs)
        assert_tables_hold(classes)
    assert get_names(load_result(result, "OUTPUT_ACCURACY")) == ["d", "e", "f"]
    parameters = {"INPUT": result["OUTPUT_ACCURACY"], "CLASS_FIELD": "name"}
    parameters |= {"OUTPUT_TRAINING": outputs["OUTPUT_ACCURACY"], "OUTPUT_VALIDATION": "memory:"}
    assert "overwrite the input" in get_error_message("splitsamples", parameters)

    write_vector(scene.training, make_training_features("xyz"))
    commit = ServerTable.commit_staged_table

    def drop_second_table(table, transaction):
        if table.uri.table == "accuracy":
            table.drop_staged_table()
        commit(table, transaction)

    monkeypatch.setattr(ServerTable, "commit_staged_table", drop_second_table)
    assert "accuracy" in get_error_message(
        "maximumlikelihood", scene.build_parameters(FOLDS=2, **outputs)
    )
    assert_tables_hold("def")


def test_table_that_an_input_vrt_reads_is_not_replaced(scene):
    virtual_path = Path(scene.get_path("virtual.vrt"))
    virtual_path.write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="plots">'
        f"<SrcDataSource>{scene.training}</SrcDataSource><SrcLayer>areas</SrcLayer>"
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    parameters = scene.build_parameters(TRAINING=str(virtual_path))
    parameters["OUTPUT"] = format_table("ogr", scene.training, "areas")
    assert "would overwrite the input" in get_error_message("extractsamples", parameters)
    parameters["OUTPUT"] = format_table("ogr", scene.training, "samples")
    for _ in range(2):
        run_processing("extractsamples", parameters)
