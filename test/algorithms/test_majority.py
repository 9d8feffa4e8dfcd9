"""The majority filter on maps from any source."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsDistanceArea,
    QgsGeometry,
    QgsPalettedRasterRenderer,
    QgsRasterLayer,
    QgsRasterRange,
)
from qgis.PyQt.QtGui import QColor

from thematica.core.legend import MapClass
from thematica.core.raster.areas import PixelAreas
from thematica.core.raster.attribute_table import set_legend
from thematica.core.raster.grid import Grid, Window

from ..support.files import (
    create_spatial_reference,
    make_box_wkt,
    read_legend,
    read_map,
    write_raster,
)
from ..support.public import ROOT
from ..support.running import classify_scene, get_error_message, run_in_background, run_processing

CLEAN = np.repeat(np.arange(3), 6)[None].repeat(12, axis=0)
NOISY = CLEAN.copy()
NOISY[3, 2], NOISY[8, 9], NOISY[0, 17] = 1, 2, 0


def build_parameters(directory, source, suffix=".tif", **settings):
    return {"INPUT": source, "OUTPUT": str(directory / f"out{suffix}")} | settings


def read_rendered_legend(path):
    layer = QgsRasterLayer(path)
    return {
        int(entry.value): (entry.label, entry.color.name()) for entry in layer.renderer().classes()
    }


@pytest.mark.parametrize(
    ("dtype", "codes", "nodata"),
    [("u1", [0, 255, 7], None), ("i2", [-1, 0, 300], -9999), ("i4", [70000, -2**31 + 1024, 0], 5),
     ("f4", [-1, 70000, 0], np.nan), ("f8", [1, 2, 3], -1.7e308), ("i8", [1, 0, 3], -1)],
)  # fmt: skip
def test_codes_and_nodata_are_kept(tmp_path, dtype, codes, nodata):
    values, expected = np.array(codes, dtype)[NOISY], np.array(codes)[CLEAN]
    if nodata is not None:
        values[5:8, :3], values[10, 15] = nodata, nodata
        expected[5:8, :3], expected[10, 15] = -999, -999
    source = write_raster(tmp_path / "in.tif", values, nodata=nodata)
    result = run_processing("majority", build_parameters(tmp_path, source, MIN_SIZE=4))
    with np.errstate(invalid="ignore"):
        assert np.array_equal(result.map, expected)
    assert result["CHANGED_SHARE"] == 3 / (expected != -999).sum()
    dataset = gdal.Open(result["OUTPUT"])
    np.testing.assert_equal(dataset.GetRasterBand(1).GetNoDataValue(), nodata)
    assert dataset.ReadAsArray().dtype == dtype.replace("i8", "i4")


@pytest.mark.parametrize("suffix", [".tif", ".gpkg", ".img"])
def test_thematica_map_keeps_its_legend_in_every_format(scene, tmp_path, suffix):
    source = classify_scene(scene, OUTPUT=str(tmp_path / f"map{suffix}"))["OUTPUT"]
    output = run_processing("majority", build_parameters(tmp_path, source, suffix))["OUTPUT"]
    assert (
        read_rendered_legend(output) == read_rendered_legend(source)
        and len(read_rendered_legend(output)) == 3
    )


@pytest.mark.parametrize("kind", ["categories", "palette", "table"])
def test_third_party_legend_is_preserved(tmp_path, kind):
    source = write_raster(tmp_path / "in.tif", NOISY.astype("u1"))
    names, colors = ["Forêt", "<b>a</b>", "水"], [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    dataset = gdal.Open(source, gdal.GA_Update)
    band, palette, table = dataset.GetRasterBand(1), gdal.ColorTable(), gdal.RasterAttributeTable()
    table.CreateColumn("VALUE", gdal.GFT_Integer, gdal.GFU_Generic)
    table.CreateColumn("Class_Name", gdal.GFT_String, gdal.GFU_Generic)
    for title in ("RED", "GREEN", "BLUE"):
        table.CreateColumn(title, gdal.GFT_Real, gdal.GFU_Generic)
    for row, code in enumerate([2, 0, 1]):
        palette.SetColorEntry(code, colors[code])
        for column, value in enumerate([code, names[code], *np.divide(colors[code], 255)]):
            table.SetValueAsString(row, column, str(value))
    if kind == "categories":
        band.SetCategoryNames(names)
    elif kind == "palette":
        band.SetColorTable(palette)
    else:
        band.SetDefaultRAT(table)
    del band, dataset
    labels, rendered_colors = zip(
        *read_rendered_legend(
            run_processing("majority", build_parameters(tmp_path, source))["OUTPUT"]
        ).values(),
        strict=True,
    )
    assert list(labels) == (["0", "1", "2"] if kind == "palette" else names)
    assert kind == "categories" or rendered_colors == ("#ff0000", "#00ff00", "#0000ff")


def test_layers_style_and_nodata_override_the_file(tmp_path):
    layer = QgsRasterLayer(write_raster(tmp_path / "in.tif", NOISY.astype("u1")))
    style = {0: ("Lake", "#112233"), 1: ("Field", "#445566"), 9: ("Absent", "#778899")}
    entry = QgsPalettedRasterRenderer.Class
    entries = [entry(code, QColor(color), name) for code, (name, color) in style.items()]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, entries))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(2, 2)])
    succeeded, result = run_in_background("majority", build_parameters(tmp_path, layer))
    assert succeeded and read_rendered_legend(result["OUTPUT"]) == style
    assert np.array_equal(result.map == -999, NOISY == 2)
    layer.saveNamedStyle(str(tmp_path / "in.qml"))
    assert (
        read_rendered_legend(
            run_processing("majority", build_parameters(tmp_path, layer.source()))["OUTPUT"]
        ).items()
        >= style.items()
    )


@pytest.mark.parametrize("step", [{}, {"WINDOW": 1, "MIN_SIZE": 2}])
@pytest.mark.parametrize(
    ("rule", "expected_hole_code", "expected_speck_code"),
    [(None, 0, 1), ("fill", 1, 1), ("class", 1, 0)],
)
def test_unclassified_pixels_change_only_if_requested(
    tmp_path, step, rule, expected_hole_code, expected_speck_code
):
    source = write_raster(tmp_path / "in.tif", np.where(NOISY == 2, 0, NOISY).astype("u1"))
    dataset = gdal.Open(source, gdal.GA_Update)
    classes = [MapClass(0, "Unclassified", "#000000"), MapClass(1, "Forest", "#008800")]
    set_legend(dataset.GetRasterBand(1), classes)
    del dataset
    result = run_processing(
        "majority", build_parameters(tmp_path, source, UNCLASSIFIED=rule, **step)
    )
    assert (result.map[8, 9], result.map[3, 2]) == (expected_hole_code, expected_speck_code)
    assert read_legend(result["OUTPUT"]) == {0: "Unclassified", 1: "Forest"}


GRIDS = {
    32633: (500_000, 10, 0, 5_000_000, 0, -10),
    4326: (179.999, 1e-4, 0, 60, 0, -1e-4),
    2264: (2_000_000, 30, 5, 700_000, 5, -30),
    3857: (1_000_000, 20, 0, 8_400_000, 0, -20),
}


def measure_area(project, wkt, epsg):
    distance_area = QgsDistanceArea()
    distance_area.setSourceCrs(
        QgsCoordinateReferenceSystem(f"EPSG:{epsg}"), project.transformContext()
    )
    distance_area.setEllipsoid("EPSG:7030")
    return distance_area.measureArea(QgsGeometry.fromWkt(wkt))


@pytest.mark.parametrize("epsg", GRIDS)
def test_min_size_in_hectares_uses_ellipsoidal_area(tmp_path, project, epsg):
    values = np.zeros((14, 24), "u1")
    values[1:11, 1:11], values[1:11, 13:23], values[1, 13] = 1, 2, 0
    source = write_raster(tmp_path / "in.tif", values, GRIDS[epsg], epsg)
    min_hectares = (
        0.995 * measure_area(project, make_box_wkt(0, 0, 10, 10, GRIDS[epsg]), epsg) / 1e4
    )
    settings = {"WINDOW": 1, "MIN_SIZE": 1 if epsg == 32633 else min_hectares, "UNITS": "hectares"}
    assert np.array_equal(
        run_processing("majority", build_parameters(tmp_path, source, **settings)).map, values % 2
    )


def test_global_pixel_areas_sum_to_the_ellipsoid_area():
    grid = Grid(720, 360, (-180, 0.5, 0, 90, 0, -0.5), create_spatial_reference(4326).ExportToWkt())
    areas = PixelAreas(grid, "world").compute_window_areas(Window(0, 0, 720, 360))
    assert areas.sum() == pytest.approx(510_065_622e6, rel=5e-4)


@pytest.mark.parametrize(
    ("values", "settings", "expected_message"),
    [
        (NOISY + 0.25, {}, "fractions, such as 0.25"),
        (np.arange(900, dtype="i2").reshape(30, 30), {}, "limit is 500"),
        (np.stack([NOISY] * 3).astype("u1"), {}, "3 bands"),
        (NOISY * np.nan, {}, "nodata everywhere"),
        (NOISY * 1e12, {}, "32 bits"),
        (NOISY, {"WINDOW": 4}, "3 or 5"),
        (NOISY, {"WINDOW": 1}, "change nothing"),
        (NOISY, {"MIN_SIZE": 1e6}, "limit is 10,000"),
        (NOISY, {"MIN_SIZE": 1, "UNITS": "hectares"}, "no coordinate system"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(tmp_path, values, settings, expected_message):
    source = write_raster(tmp_path / "in.tif", values, epsg=None)
    assert expected_message in get_error_message(
        "majority", build_parameters(tmp_path, source, **settings)
    )
    assert not (tmp_path / "out.tif").exists()


def test_byte_image_is_rejected_but_a_noisy_map_of_many_classes_is_not(tmp_path):
    band = read_map(ROOT / "resources/sample/band4.tif").clip(0, 255).astype("u1")
    source = write_raster(tmp_path / "in.tif", band, nodata=0)
    assert "like a measurement" in get_error_message("majority", build_parameters(tmp_path, source))
    write_raster(source, np.random.default_rng(0).integers(0, 256, (60, 60), "u1"))
    assert (
        len(read_legend(run_processing("majority", build_parameters(tmp_path, source))["OUTPUT"]))
        == 256
    )
