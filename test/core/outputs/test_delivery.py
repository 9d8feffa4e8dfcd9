"""Staging and committing outputs without QGIS."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from osgeo import gdal, ogr

from thematica.core.errors import ThematicaError
from thematica.core.outputs.database_tables import DatabaseTable
from thematica.core.outputs.delivery import Destination, stage_outputs
from thematica.core.tables import Table


def build_table(*names):
    return Table({"name": "str"}, [[name] for name in names])


def read_names(location):
    path, _, layer_name = location.partition("|layername=")
    dataset = ogr.Open(path)
    layer = dataset.GetLayerByName(layer_name) if layer_name else dataset.GetLayer(0)
    return [feature["name"] for feature in layer]


def format_table_uri(path, table):
    return f"ogr:dbname='{path}' table=\"{table}\" (geom)"


def test_deliver_commits_files_and_tables_and_removes_staging(tmp_path):
    destinations = [
        Destination("REPORT", "file", tmp_path / "report.html"),
        Destination("CSV", "table", tmp_path / "names.csv"),
        Destination("TABLE", "table", format_table_uri(tmp_path / "all.gpkg", "names")),
    ]
    for name in ("first", "second"):
        with stage_outputs(destinations) as outputs:
            Path(outputs.paths["REPORT"]).write_text(name)
            results = outputs.deliver(dict.fromkeys(["CSV", "TABLE", "UNUSED"], build_table(name)))
        assert Path(results["REPORT"]).read_text() == name
        assert read_names(results["CSV"]) == read_names(results["TABLE"]) == [name]
        assert {path.name for path in tmp_path.iterdir()} == {
            "report.html",
            "names.csv",
            "all.gpkg",
        }


def test_failure_while_writing_a_table_changes_no_destination(tmp_path):
    report = tmp_path / "report.html"
    report.write_text("previous")
    destinations = [
        Destination("REPORT", "file", report),
        Destination("LAYER", "layer", tmp_path / "points.shp"),
    ]
    with pytest.raises(ThematicaError, match="300 bytes"), stage_outputs(destinations) as outputs:
        Path(outputs.paths["REPORT"]).write_text("new")
        columns = {"x": "float", "y": "float", "name": "str"}
        outputs.deliver({"LAYER": Table(columns, [[0.0, 0.0, "a" * 300]], "")})
    assert list(tmp_path.iterdir()) == [report] and report.read_text() == "previous"


@pytest.mark.parametrize(
    ("kind", "target", "message"),
    [
        ("raster", "map.png", "must end in .tif"),
        ("table", "table.shp", "must end in .gpkg"),
        ("file", "absent/report.html", "does not exist"),
        ("table", "input.csv", "overwrite the input"),
        ("table", "memory:", "needs QGIS"),
        ("raster", "TEMPORARY_OUTPUT", "needs QGIS"),
        ("layer", "postgres://dbname='a' table=\"b\"", "needs QGIS"),
    ],
)
def test_invalid_destination_is_refused_on_entry(tmp_path, monkeypatch, kind, target, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "input.csv").write_text("name\na\n")
    with (
        pytest.raises(ThematicaError, match=message),
        stage_outputs([Destination("OUTPUT", kind, target)], [tmp_path / "input.csv"]),
    ):
        pytest.fail("the block ran")


@pytest.mark.parametrize("suffix", [".gpkg", ".sqlite"])
def test_table_with_non_ascii_name_is_replaced_with_gdal_exceptions_enabled(tmp_path, suffix):
    if not hasattr(gdal, "ExceptionMgr"):
        pytest.skip("GDAL before 3.7 cannot disable exceptions for one thread")
    uri = format_table_uri(tmp_path / f"all{suffix}", "forêt")
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        for name in ("first", "second"):
            with stage_outputs([Destination("OUTPUT", "table", uri)]) as outputs:
                outputs.deliver({"OUTPUT": build_table(name)})
        assert gdal.GetUseExceptions() and ogr.GetUseExceptions()
    # OGR itself cannot look up a SQLite table that has such a name and no geometry.
    with closing(sqlite3.connect(tmp_path / f"all{suffix}")) as database:
        assert database.execute('SELECT name FROM "forêt"').fetchall() == [("second",)]


@pytest.mark.parametrize(
    ("uri", "database", "name"),
    [
        ("dbname='a b.gpkg' table=\"My table\" (geom) sql=", "a b.gpkg", "My table"),
        (r"""dbname='C:\data\l\'an.gpkg' table="main"."b" """, r"C:\data\l'an.gpkg", "b"),
        ("dbname='table=x.sqlite' table=\"My-É\"", "table=x.sqlite", "my_É"),
        ("/data/a.gpkg", "", ""),
    ],
)
def test_ogr_uri_is_parsed_as_qgis_parses_it(uri, database, name):
    assert DatabaseTable.from_ogr_uri(uri) == DatabaseTable(database, name)
