"""Imagery located by control points, RPCs or geolocation arrays."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsRasterLayer

from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    UTM_EPSG,
    create_spatial_reference,
    read_raster,
    write_raster,
    write_vector,
)
from ..support.running import classify_scene, run_processing
from ..support.scene import make_training_features

NAMES = ("HH", "HV", "VV", "VH")
ROTATED = (15, 0.0008, 0.0006, 45, 0.0006, -0.0008)


def set_control_points(dataset):
    corners = [(0, 0), (60, 0), (0, 48), (60, 48)]
    points = [gdal.GCP(*gdal.ApplyGeoTransform(ROTATED, *corner), 0, *corner) for corner in corners]
    dataset.SetGCPs(points, create_spatial_reference(4326))


def set_rpcs(dataset):
    """An oblique view: the column depends on the height."""
    terms = {
        "LINE_NUM": {1: 0.2, 2: -1},
        "LINE_DEN": {0: 1},
        "SAMP_NUM": {1: 1, 3: 0.4},
        "SAMP_DEN": {0: 1},
    }
    rpc = {
        f"{name}_COEFF": " ".join(str(values.get(index, 0)) for index in range(20))
        for name, values in terms.items()
    }
    ranges = {"LINE": (24, 24), "SAMP": (30, 30), "LAT": (45, 0.024), "LONG": (15, 0.03)}
    for name, (offset, scale) in (ranges | {"HEIGHT": (1500, 400)}).items():
        rpc |= {f"{name}_OFF": str(offset), f"{name}_SCALE": str(scale)}
    dataset.SetMetadata(rpc, "RPC")


def set_geolocation(dataset, transform=ROTATED, epsg=4326):
    rows, cols = np.indices((48, 60))
    coordinates = [transform[i] + cols * transform[i + 1] + rows * transform[i + 2] for i in (0, 3)]
    path = write_raster(f"{dataset.GetDescription()}.xy.tif", np.array(coordinates), None, None)
    metadata = {"X_DATASET": path, "X_BAND": "1", "Y_DATASET": path, "Y_BAND": "2"}
    metadata |= {"PIXEL_OFFSET": "0", "LINE_OFFSET": "0", "PIXEL_STEP": "1", "LINE_STEP": "1"}
    dataset.SetMetadata(
        metadata | {"SRS": create_spatial_reference(epsg).ExportToWkt()}, "GEOLOCATION"
    )


def write_located_raster(scene, set_georeferencing, values, **options):
    path = write_raster(scene.raster, values, None, None, **options)
    set_georeferencing(gdal.Open(path, gdal.GA_Update))
    return path


def prepare_imagery(scene, raster):
    return run_processing("prepareimagery", {"INPUT": [raster], "OUTPUT": scene.output})["OUTPUT"]


@pytest.mark.parametrize("set_georeferencing", [set_control_points, set_rpcs])
def test_warped_pixels_match_qgis_rendering(scene, set_georeferencing):
    path = write_located_raster(scene, set_georeferencing, scene.values)
    layer, output_path = QgsRasterLayer(path), prepare_imagery(scene, path)
    extent = QgsRasterLayer(output_path).extent()
    assert extent.toString(6) == layer.extent().toString(6)
    block = layer.dataProvider().block(1, layer.extent(), layer.width(), layer.height())
    drawn_values = np.frombuffer(bytes(block.data()), "u2").reshape(layer.height(), -1)
    assert np.mean(read_raster(output_path)[0].filled(0) == drawn_values) > 0.99


@pytest.mark.parametrize("set_georeferencing", [set_control_points, set_rpcs, set_geolocation])
def test_warp_keeps_names_scale_and_nodata(scene, set_georeferencing):
    values = np.broadcast_to(np.array([0, 20, 30, 40], "u2")[:, None, None], (4, 48, 60)).copy()
    values[1, :, :30] = 7
    path = write_located_raster(
        scene, set_georeferencing, values, nodata=7, names=NAMES, scale=0.5, offset=1
    )
    dataset = gdal.Open(prepare_imagery(scene, path))
    assert tuple(dataset.GetRasterBand(number).GetDescription() for number in (1, 2, 3, 4)) == NAMES
    warped = read_raster(scene.output)
    assert [np.unique(band.compressed()).tolist() for band in warped] == [[1], [11], [16], [21]]
    assert warped[0].count() == pytest.approx(48 * 60, rel=0.25)
    assert warped[0].mask.any()
    assert warped[1].count() == pytest.approx(warped[0].count() / 2, rel=0.05)


@pytest.mark.parametrize("set_georeferencing", [set_control_points, set_geolocation])
@pytest.mark.parametrize("is_alpha", [False, True])
def test_warp_preserves_the_fourth_band_as_data_or_alpha(scene, set_georeferencing, is_alpha):
    values = (scene.values // 16).astype("u1")
    if is_alpha:
        values[3] = np.where(np.arange(60) < 30, 0, 255)
    path = write_located_raster(
        scene, set_georeferencing, values, options=["PHOTOMETRIC=RGB", "ALPHA=YES"]
    )
    warped = read_raster(prepare_imagery(scene, path))
    assert len(warped) == (3 if is_alpha else 4)
    assert warped[0].count() == pytest.approx(48 * (30 if is_alpha else 60), rel=0.1)
    expected_values = values[2, :, 30:] if is_alpha else values[3]
    assert warped[-1].mean() == pytest.approx(expected_values.mean(), rel=0.05)


@pytest.mark.parametrize("layer_crs", [None, "EPSG:3857"])
def test_training_areas_are_reprojected_to_a_swath(scene, layer_crs):
    path = write_located_raster(
        scene,
        lambda dataset: set_geolocation(dataset, DEFAULT_GEOTRANSFORM, UTM_EPSG),
        scene.values,
    )
    layer = QgsRasterLayer(path, "swath")
    if layer_crs:
        layer.setCrs(QgsCoordinateReferenceSystem(layer_crs))
    write_vector(scene.training, make_training_features(), to_epsg=4326)
    assert np.array_equal(classify_scene(scene, INPUT=[layer]).map, scene.expected)
    assert QgsRasterLayer(scene.output).crs().authid() == f"EPSG:{UTM_EPSG}"


@pytest.mark.parametrize("set_georeferencing", [set_control_points, set_rpcs])
def test_warp_keeps_each_bands_mask(scene, set_georeferencing):
    path = write_located_raster(scene, set_georeferencing, scene.values[:2])
    dataset = gdal.Open(path)
    gdal.SetThreadLocalConfigOption("GDAL_TIFF_INTERNAL_MASK", "NO")
    for number in (1, 2):
        band = dataset.GetRasterBand(number)
        band.CreateMaskBand(0)
        band.GetMaskBand().WriteArray(np.tile(np.arange(60) < 30 * number, (48, 1)) * 255)
    dataset = band = None
    gdal.SetThreadLocalConfigOption("GDAL_TIFF_INTERNAL_MASK", None)
    warped = read_raster(prepare_imagery(scene, path))
    assert warped[1].count() == pytest.approx(48 * 60, rel=0.25)
    assert warped[0].count() == pytest.approx(warped[1].count() / 2, rel=0.05)
