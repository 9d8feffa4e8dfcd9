"""Tables whose rows carry any geometry."""

from functools import partial

import pytest
from osgeo import ogr
from qgis.core import QgsProcessingContext, QgsProcessingUtils, QgsWkbTypes

from thematica.algorithms.adapters.outputs.sinks import write_to_sink
from thematica.core.feedback import Feedback
from thematica.core.tables import Table
from thematica.core.vector.feature_table import FeatureTable
from thematica.core.vector.table_writer import write_table

from ..support.files import UTM_EPSG, create_spatial_reference

SQUARE = "POLYGON ((0 0,0 4,4 4,4 0,0 0),(1 1,2 1,2 2,1 1))"
PAIR = "MULTIPOLYGON (((5 5,5 6,6 6,5 5)),((8 8,8 9,9 9,8 8)))"
LINE, POINT = "LINESTRING (0 0,3 4)", "POINT (1 2)"


@pytest.mark.parametrize(
    ("destination", "geometry_type", "wkts", "expected"),
    [
        ("out.gpkg", "auto", [SQUARE, PAIR, None], "MultiPolygon"),
        ("out.shp", "auto", [SQUARE, PAIR], "MultiPolygon"),
        ("out.gpkg", "auto", [LINE], "LineString"),
        ("out.gpkg", "MultiPolygon", [], "MultiPolygon"),
        ("memory:", "MultiPolygon", [SQUARE], "MultiPolygon"),
        ("memory:", "auto", ["POINT Z (1 2 3)", POINT], "MultiPoint"),
        ("out.gpkg", "auto", [SQUARE, LINE, POINT], None),
        ("memory:", "auto", [], "MultiPolygon"),
    ],
)
def test_rows_keep_their_geometries(tmp_path, destination, geometry_type, wkts, expected):
    geometries = [ogr.CreateGeometryFromWkt(wkt) if wkt else None for wkt in wkts]
    rows = [
        [index, geometry.ExportToIsoWkb().hex() if geometry else ""]
        for index, geometry in enumerate(geometries)
    ]
    crs, context = create_spatial_reference(UTM_EPSG).ExportToWkt(), QgsProcessingContext()
    table = FeatureTable.from_table(Table({"number": "int"}, rows, crs, geometry_type))
    if destination == "memory:":
        create_sink = partial(QgsProcessingUtils.createFeatureSink, destination, context)
        layer_id = write_to_sink(table, create_sink, Feedback(), lambda: None)
    else:
        write_table(table, tmp_path / destination)
        layer_id = str(tmp_path / destination)
    layer = QgsProcessingUtils.mapLayerFromString(layer_id, context)
    assert not expected or QgsWkbTypes.displayString(layer.wkbType()) == expected
    assert layer.crs().authid() == f"EPSG:{UTM_EPSG}"
    features = list(layer.getFeatures())
    assert [feature["number"] for feature in features] == list(range(len(wkts)))
    for feature, geometry in zip(features, geometries, strict=True):
        if geometry is None:
            assert feature.geometry().isEmpty()
        else:
            assert (
                ogr.CreateGeometryFromWkt(feature.geometry().asWkt())
                .SymDifference(geometry)
                .IsEmpty()
            )
