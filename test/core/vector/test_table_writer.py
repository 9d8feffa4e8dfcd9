"""Writing tables with OGR, compared with what OGR reads back."""

import json

import pytest
from osgeo import gdal, ogr, osr

from thematica.core.tables import Table
from thematica.core.vector.feature_table import FeatureTable
from thematica.core.vector.table_writer import LAYER_SUFFIXES, write_table
from thematica.core.vector.wkt import format_wkt

COLUMNS = {"x": "float", "y": "float", "count": "int", "name": "str"}


def read_rows(path):
    dataset = ogr.Open(str(path))
    return [feature.items() for feature in dataset.GetLayer(0)]


@pytest.mark.parametrize("suffix", LAYER_SUFFIXES)
def test_write_table_keeps_values_and_escapes_formulas_for_spreadsheets(tmp_path, suffix):
    # The last row's numbers have the other numeric type than their columns.
    rows = [[0.25, 1.5, 1 << 40, "=forêt"], [2.5, 3.5, None, "b"], [4, 5, 6.0, "c"]]
    write_table(Table(COLUMNS, rows, ""), tmp_path / f"points{suffix}")
    actual = sorted(read_rows(tmp_path / f"points{suffix}"), key=lambda row: float(row["x"]))
    assert [float(row["x"]) for row in actual] == [0.25, 2.5, 4]
    assert [int(row["count"]) if row["count"] else None for row in actual] == [1 << 40, None, 6]
    assert actual[0]["name"] == "'" * (suffix in (".csv", ".ods")) + "=forêt"


def test_shapefile_is_utf8_whatever_the_configured_encoding(tmp_path):
    gdal.SetConfigOption("SHAPE_ENCODING", "CP1252")
    try:
        write_table(Table(COLUMNS, [[0.0, 0.0, 1, "forêt"]], ""), tmp_path / "points.shp")
        assert gdal.GetConfigOption("SHAPE_ENCODING") == "CP1252"
    finally:
        gdal.SetConfigOption("SHAPE_ENCODING", None)
    assert "forêt".encode() in (tmp_path / "points.dbf").read_bytes()


def test_geojson_names_a_crs_whose_wkt_has_no_authority_code(tmp_path):
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(32633)
    wkt = crs.ExportToWkt(["FORMAT=WKT1_ESRI"])
    write_table(Table(COLUMNS, [[0.0, 0.0, 1, "a"]], wkt), tmp_path / "points.geojson")
    content = json.loads((tmp_path / "points.geojson").read_text())
    assert content["crs"]["properties"]["name"].endswith("EPSG::32633")


def test_copied_features_keep_dates_booleans_and_lists(tmp_path):
    properties = {
        "date": "2020-01-02",
        "timestamp": "2020-01-02T03:04:05.250-03:30",
        "flag": True,
        "numbers": [1, 2],
        "tags": {"a": ["é"]},
    }
    feature = {"type": "Feature", "geometry": None, "properties": properties}
    (tmp_path / "in.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": [feature]})
    )
    dataset = ogr.Open(str(tmp_path / "in.geojson"))
    layer = dataset.GetLayer(0)
    table = FeatureTable.from_ogr(layer.GetLayerDefn(), ogr.wkbUnknown, None, "", features=layer)
    write_table(table.select_rows([(0, "")]), tmp_path / "out.geojson")
    (expected,), (actual,) = (read_rows(tmp_path / f"{name}.geojson") for name in ("in", "out"))
    assert json.loads(actual.pop("tags")) == json.loads(expected.pop("tags"))
    assert actual == expected


@pytest.mark.parametrize(
    "wkt",
    [
        "Point ZM (1 2 3 4)",
        "LineString EMPTY",
        "MultiPoint ((1 2),(500000.09999999997671694 0))",
        "MultiPolygon (((0 0, 9 0, 9 9, 0 0),(5 1, 6 1, 6 2, 5 1)))",
        "CompoundCurve ((0 0, 1 1),CircularString (1 1, 2 2, 3 1))",
    ],
)
def test_format_wkt_round_trips_every_digit(wkt):
    assert format_wkt(bytes(ogr.CreateGeometryFromWkt(wkt).ExportToIsoWkb())) == wkt
