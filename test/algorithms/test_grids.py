"""Imagery on unusual grids, and on several."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsPointXY, QgsRasterLayer

from ..support.files import DEFAULT_GEOTRANSFORM, UTM_EPSG, write_raster, write_vector
from ..support.running import classify_scene, get_scene_error_message, run_processing
from ..support.scene import compute_expected_map, make_label_image, make_training_features

PIXEL_GEOTRANSFORM = (0, 1, 0, 0, 0, -1)


def sample_with_qgis(path, transform):
    """Return band 1 as QGIS samples it at the centers of the scene's pixels."""
    layer = QgsRasterLayer(path)
    return np.array(
        [
            layer.dataProvider().sample(
                QgsPointXY(*gdal.ApplyGeoTransform(transform, col + 0.5, row + 0.5)), 1
            )[0]
            for row, col in np.ndindex(48, 60)
        ]
    ).reshape(48, 60)


@pytest.mark.parametrize(
    ("transform", "epsg"),
    [
        (DEFAULT_GEOTRANSFORM, None),
        (None, None),
        ((500_000, 8, 6, 5_000_000, 6, -8), UTM_EPSG),
        ((500_000, 10, 0, 5_000_000, 0, 10), UTM_EPSG),
        ((15, 1e-6, 0, 45, 0, -2e-6), 4326),
        ((2_000_000, 93.5, 0, 700_000, 0, -93.5), 2264),
    ],
    ids=["no CRS", "no geotransform", "rotated", "south-up", "degrees", "feet"],
)
def test_map_overlays_the_imagery(scene, transform, epsg):
    write_raster(scene.raster, scene.values, transform, epsg)
    transform = transform or PIXEL_GEOTRANSFORM
    write_vector(scene.training, make_training_features(transform=transform), epsg, epsg and 3857)
    assert np.array_equal(classify_scene(scene).map, scene.expected)
    # QGIS resamples a rotated raster to draw it.
    min_agreement = 0.75 if transform[2] else 1
    assert (sample_with_qgis(scene.raster, transform) == scene.values[0]).mean() >= min_agreement
    assert (sample_with_qgis(scene.output, transform) == scene.expected).mean() >= min_agreement
    imagery, result = QgsRasterLayer(scene.raster), QgsRasterLayer(scene.output)
    assert result.extent() == imagery.extent() and result.crs() == imagery.crs()


@pytest.mark.parametrize("driver", ["ENVI", "HFA", "netCDF", "VRT"])
def test_ungeoreferenced_formats_match_qgis_rendering(scene, driver):
    path = scene.get_path(
        "bare." + {"ENVI": "dat", "HFA": "img", "netCDF": "nc", "VRT": "vrt"}[driver]
    )
    values = scene.values[:1].astype("f4")
    gdal.Translate(path, write_raster(scene.raster, values, None, None), format=driver)
    if driver == "VRT":
        gdal.Open(path, gdal.GA_Update).SetGeoTransform((0, 1, 0, 0, 0, 1))
    transform = (0, 1, 0, QgsRasterLayer(path).extent().yMaximum(), 0, -1)
    write_vector(scene.training, make_training_features(transform=transform), None)
    classify_scene(scene, INPUT=[path])
    assert np.array_equal(
        sample_with_qgis(scene.output, transform),
        compute_expected_map(sample_with_qgis(path, transform)[None]),
    )


def test_control_points_georeference_a_raster(scene):
    ungeoreferenced = write_raster(scene.get_path("bare.tif"), scene.values, None, None)
    corners = [(0, 0), (60, 0), (0, 48), (60, 48)]
    points = [
        gdal.GCP(*gdal.ApplyGeoTransform(DEFAULT_GEOTRANSFORM, *corner), 0, *corner)
        for corner in corners
    ]
    gdal.Translate(scene.raster, ungeoreferenced, GCPs=points, outputSRS=f"EPSG:{UTM_EPSG}")
    assert np.array_equal(classify_scene(scene).map, scene.expected)


def test_corners_outside_a_gcp_warped_raster_are_nodata(scene):
    ungeoreferenced = write_raster(scene.get_path("bare.tif"), scene.values, None, None)
    rotated_transform = (500_000, 8, 6, 5_000_000, 6, -8)
    corners = [(0, 0), (60, 0), (0, 48), (60, 48)]
    points = [
        gdal.GCP(*gdal.ApplyGeoTransform(rotated_transform, *corner), 0, *corner)
        for corner in corners
    ]
    gdal.Translate(scene.raster, ungeoreferenced, GCPs=points, outputSRS=f"EPSG:{UTM_EPSG}")
    write_vector(scene.training, make_training_features(transform=rotated_transform))
    assert (classify_scene(scene).map > 0).sum() == pytest.approx(48 * 60, rel=0.02)
    assert (sample_with_qgis(scene.output, rotated_transform) == scene.expected).mean() > 0.9


def test_layer_crs_overrides_the_file_crs(scene):
    layer = QgsRasterLayer(write_raster(scene.raster, scene.values, epsg=32610), "scene")
    layer.setCrs(QgsCoordinateReferenceSystem(f"EPSG:{UTM_EPSG}"))
    write_vector(scene.training, make_training_features(), to_epsg=4326)
    assert np.array_equal(classify_scene(scene, INPUT=[layer]).map, scene.expected)
    assert QgsRasterLayer(scene.output).crs().authid() == f"EPSG:{UTM_EPSG}"


def test_band_files_are_aligned_to_the_first_over_their_common_area(scene):
    fine = scene.values[:2].copy()
    fine[0, 40:42, :30] = 0
    # It starts two pixels to the right of the first and ends four pixels above its bottom edge.
    coarse = scene.values[2, :44:2, 2::2].astype("i2")
    coarse[2, 2:6] = -1
    heights = np.random.default_rng(2).normal(300, 20, (40, 50)).astype("f4")
    files = [
        write_raster(scene.get_path("fine.tif"), fine, nodata=0),
        write_raster(
            scene.get_path("coarse.tif"), coarse, (500_020, 20, 0, 5e6, 0, -20), nodata=-1
        ),
        write_raster(scene.get_path("dem.tif"), heights, (14.997, 3e-4, 0, 45.157, 0, -3e-4), 4326),
    ]
    dem = gdal.Warp(
        "", files[2], format="MEM", dstSRS=f"EPSG:{UTM_EPSG}", xRes=10, yRes=10, errorThreshold=0,
        outputBounds=(500_020, 4_999_560, 500_600, 5_000_000),
    ).ReadAsArray()  # fmt: skip
    values = np.array([*fine[:, :44, 2:], coarse.repeat(2, 0).repeat(2, 1), dem])
    valid_mask = (values > 0).all(axis=0)

    result = classify_scene(scene, INPUT=files)
    assert np.array_equal(
        result.map, compute_expected_map(values, make_label_image()[:44, 2:], valid_mask=valid_mask)
    )
    assert gdal.Open(scene.output).GetGeoTransform() == (500_020, *DEFAULT_GEOTRANSFORM[1:])
    assert "1 fine band 1, 2 fine band 2, 3 coarse, 4 dem" in result.log
    assert "58 × 44 pixels of 10 × 10, WGS 84 / UTM zone 33N" in result.log
    assert (
        f"{56 / valid_mask.size:.2%} in 'fine', {16 / valid_mask.size:.2%} in 'coarse'"
        in result.log
    )


def test_global_raster_is_aligned_to_a_small_scene(scene):
    world = np.arange(180 * 360, dtype="i4").reshape(180, 360)
    # Longitude 15.004 runs through the scene.
    path = write_raster(scene.get_path("world.tif"), world, (-179.996, 1, 0, 90, 0, -1), 4326)
    expected = gdal.Warp(
        "", path, format="MEM", dstSRS=f"EPSG:{UTM_EPSG}", xRes=10, yRes=10, errorThreshold=0,
        outputBounds=(500_000, 4_999_520, 500_600, 5_000_000),
    ).ReadAsArray()  # fmt: skip
    parameters = {"INPUT": [scene.raster, path], "BANDS": "5", "OUTPUT": scene.output}
    assert np.ptp(expected) == 1 and np.array_equal(
        run_processing("prepareimagery", parameters).map, expected
    )


@pytest.mark.parametrize(
    ("easting", "epsg"), [(500_400, UTM_EPSG), (500_600, UTM_EPSG), (500_000, 32610)]
)
def test_neighboring_scenes_are_rejected(scene, easting, epsg):
    neighbor = write_raster(
        scene.get_path("beside.tif"), scene.values, (easting, *DEFAULT_GEOTRANSFORM[1:]), epsg
    )
    message = get_scene_error_message(scene, INPUT=[scene.raster, neighbor])
    assert all(word in message for word in ("'beside'", "extractsamples", "mosaic"))
