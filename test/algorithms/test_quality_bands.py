"""Quality bands among INPUT are never features, and cloud masks mask."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer

from thematica.core.model.serialization import load_model

from ..support import products, public
from ..support.features import read_band_names
from ..support.files import make_box_wkt, read_map, read_raster, write_raster, write_vector
from ..support.products import write_band_files
from ..support.running import classify_scene, get_error_message, run_processing, run_qgis_process
from ..support.scene import compute_expected_map, make_scene_image

ROWS, COLUMNS = np.indices((48, 60))
CLOUD = (abs(ROWS - 20) < 4) & (abs(COLUMNS - 28) < 8)
BANDS = ("B02", "B03", "B04", "B08")


def write_cloudy_scene(scene):
    return write_raster(scene.raster, scene.values + 6000 * CLOUD.astype("u2"), names=BANDS)


def write_quality(scene, name, clear_code, cloud_code):
    codes = np.where(CLOUD, cloud_code, clear_code).astype("u2")
    return write_raster(scene.get_path(f"{name}.tif"), codes)


@pytest.mark.parametrize(
    ("name", "clear_code", "cloud_code"),
    [
        ("may_SCL_20m", 4, 9),
        (products.LANDSAT8_LEVEL2 + "_QA_PIXEL", 21824, 22280),
        ("LC08_L1TP_016035_20170101_20170218_01_T1_pixel_qa", 322, 480),
        ("HLS.S30.T33UVP.2020153T100031.v2.0.Fmask", 64, 66),
        ("scene_fmask", 0, 4),
        ("QA60", 0, 1024),
        ("MSK_CLDPRB_20m", 5, 90),
        ("cloud_mask", 0, 1),
    ],
)
def test_cloud_mask_file_masks_and_is_no_feature(scene, name, clear_code, cloud_code):
    rasters = [write_cloudy_scene(scene), write_quality(scene, name, clear_code, cloud_code)]
    actual = classify_scene(scene, INPUT=rasters).map
    assert np.array_equal(actual, compute_expected_map(scene.values, valid_mask=~CLOUD))


@pytest.mark.parametrize("name", ["AOT", "WVP, Scene-average Water Vapour map", "ST_QA", "SZA"])
def test_auxiliary_band_is_no_feature(scene, name):
    values = np.concatenate([scene.values, make_scene_image(1)[:1]])
    write_raster(scene.raster, values, names=(*BANDS, name))
    assert np.array_equal(classify_scene(scene).map, scene.expected)


@pytest.mark.parametrize(
    "name", ["SCL_dem", "qa_site_height", "B11_scl_masked", "cloud_forest", "msk_dem"]
)
def test_measurement_with_a_similar_name_stays_a_feature(scene, name):
    extra = write_raster(scene.get_path(f"{name}.tif"), make_scene_image(1)[3])
    expected = compute_expected_map(np.concatenate([scene.values, make_scene_image(1)[3:]]))
    layer = QgsRasterLayer(extra, "AOT")
    assert np.array_equal(classify_scene(scene, INPUT=[scene.raster, layer]).map, expected)


def test_model_applies_with_or_without_a_quality_band(scene):
    quality = write_quality(scene, "SCL", 4, 9)
    clear = write_raster(scene.get_path("clear.tif"), scene.values, names=BANDS)
    cloudy = [quality, write_cloudy_scene(scene)]
    for training, target in ((cloudy, [clear]), ([clear], cloudy)):
        trained = classify_scene(scene, INPUT=training, OUTPUT_MODEL=scene.get_path("model.thm"))
        parameters = {"MODEL": trained["OUTPUT_MODEL"], "OUTPUT": scene.get_path("applied.tif")}
        actual = run_processing("applymodel", {"INPUT": target} | parameters).map
        assert np.array_equal(actual[~CLOUD], trained.map[~CLOUD])
        assert np.array_equal(actual == -999, CLOUD & (target == cloudy))


def test_every_algorithm_masks_cloud(scene):
    rasters = [write_cloudy_scene(scene), write_quality(scene, "SCL", 4, 9)]
    runs = {
        "kmeans": {"CLUSTERS": 3},
        "rules": {"RULES": "if B08 > 2400 then land\nelse water"},
        "prepareimagery": {},
        "texture": {"MEASURES": "local_mean"},
        "reduce": {},
        "indices": {"SENSOR": "sentinel2"},
        "segment": {},
    }
    for name, settings in runs.items():
        path = run_processing(name, {"INPUT": rasters, "OUTPUT": scene.output} | settings)["OUTPUT"]
        assert (read_raster(path).mask == CLOUD).all(), name
        assert len(read_band_names(path)) <= 4, name


def test_rules_read_quality_band_codes(scene):
    rasters = [write_cloudy_scene(scene), write_quality(scene, "SCL", 4, 9)]
    rules = "if SCL = 9 then 3\nif B08 > 0 then 1"
    actual = run_processing("rules", {"INPUT": rasters, "RULES": rules, "OUTPUT": scene.output}).map
    assert np.array_equal(actual, np.where(CLOUD, 3, 1))


def test_quality_bands_alone_are_rejected(scene):
    parameters = scene.build_parameters(INPUT=[write_quality(scene, "SCL", 4, 9)])
    assert "only quality bands" in get_error_message("maximumlikelihood", parameters)


@pytest.mark.parametrize(
    ("name", "codes", "preset", "masked_codes"),
    [
        ("fmask", [1, 1, 2, 3, 4, 5], "auto", [2, 3]),
        ("fmask", [0, 0, 1, 2, 3, 4], "auto", [2, 4]),
        ("Fmask", [64, 96, 66, 72], "auto", [66, 72]),
        ("ga_s2am_oa_3-2-1_55HFA_2021-01-01_final_fmask", [0, 1, 2, 3, 4], "auto", [0, 2, 3]),
        ("fmask", [1, 1, 2, 3, 4], "pyfmask", [2, 3]),
        ("fmask", [1, 1, 2, 3, 4], "auto", None),
        ("fmask", [0, 1, 1, 2, 3, 4], "auto", None),
        ("fmask", [1, 1, 2, 3, 4, 255], "auto", None),
    ],
)
def test_fmask_codings_are_distinguished_or_rejected(scene, name, codes, preset, masked_codes):
    code_array = np.resize(np.array(codes, "u1"), (48, 60))
    quality = write_raster(scene.get_path(f"{name}.tif"), code_array)
    parameters = {"INPUT": [scene.raster], "QUALITY": [quality], "OUTPUT": scene.output}
    parameters["QUALITY_PRESET"] = preset
    if masked_codes is None:
        assert "pyfmask" in get_error_message("prepareimagery", parameters)
        assert "pyfmask" in get_error_message(
            "knn", scene.build_parameters(INPUT=[scene.raster, quality])
        )
    else:
        nodata_mask = read_raster(run_processing("prepareimagery", parameters)["OUTPUT"]).mask
        assert (nodata_mask == np.isin(code_array, masked_codes)).all()


def test_sentinel2_band_files_mask_swath_edge_and_cloud(scene):
    is_fill = ROWS + COLUMNS < 10
    pattern = products.SENTINEL2_TILE + "_{}.tif"
    counts = (scene.values + 6000 * CLOUD.astype("u2")) * ~is_fill
    classes = np.where(CLOUD, 9, 4).astype("u1")[1::2, 1::2]
    rasters = [
        *write_band_files(scene, pattern, ["AOT_10m"], make_scene_image(1)[:1]),
        *write_band_files(scene, pattern, [f"{band}_10m" for band in BANDS], counts),
        *write_band_files(
            scene, pattern, ["SCL_20m"], [classes], transform=(5e5, 20, 0, 5e6, 0, -20)
        ),
    ]
    results = run_qgis_process("maximumlikelihood", scene.build_parameters(INPUT=rasters))
    is_valid = ~is_fill & (classes == 4).repeat(2, 0).repeat(2, 1)
    assert np.array_equal(
        read_map(results["OUTPUT"]), compute_expected_map(scene.values, valid_mask=is_valid)
    )


def test_real_landsat_product_uses_quality_files_only_as_masks(scene):
    directory = public.get_scene_directory("products/LC08_L2SP_008059_20191201_20200825_02_T1")
    paths = sorted(map(str, directory.glob("*.TIF")))
    arrays = {path.rpartition("_T1_")[2][:-4]: gdal.Open(path).ReadAsArray() for path in paths}
    features = np.array([values for name, values in arrays.items() if "QA" not in name])
    is_valid = (arrays["QA_PIXEL"] & 0b11111 == 0) & (features > 0).all(axis=0)
    is_green = arrays["SR_B5"] > np.median(arrays["SR_B5"][is_valid])
    transform = gdal.Open(paths[0]).GetGeoTransform()
    rows = [
        (make_box_wkt(column, row, 1, 1, transform), {"class": 1 + int(is_green[row, column])})
        for row, column in np.argwhere(is_valid)[::100].tolist()
    ]
    write_vector(scene.training, rows, epsg=32618)
    model = scene.get_path("model.thm")
    parameters = scene.build_parameters(INPUT=paths, FOLDS=None, EFFORT="quick", OUTPUT_MODEL=model)
    actual = read_map(run_qgis_process("classify", parameters)["OUTPUT"])
    assert np.array_equal(actual > 0, is_valid)
    assert np.mean((actual == 2)[is_valid] == is_green[is_valid]) > 0.85

    labels = [label.rpartition("_T1_")[2] for label in load_model(model).band_labels]
    assert labels == [name for name in arrays if "QA" not in name]


def test_quality_bands_of_a_median_composite_are_not_features(scene):
    codes = np.where(CLOUD, 8.5, np.where(COLUMNS > 50, 4.5, 4))
    values = np.concatenate([scene.values, [codes], make_scene_image(1)[:2]]).astype("f4")
    names = (*BANDS, "SCL_median", "AOT_median", "MSK_CLASSI_OPAQUE")
    write_raster(scene.raster, values, names=names)
    assert np.array_equal(
        classify_scene(scene).map, compute_expected_map(scene.values, valid_mask=~CLOUD)
    )


def test_fmask_preset_is_rejected_for_codes_that_are_zero_only_outside_the_imagery(scene):
    write_raster(scene.raster, scene.values * (ROWS > 5), nodata=0)
    codes = (np.where(CLOUD, 3, 1) * (ROWS > 5)).astype("u1")
    quality = write_raster(scene.get_path("mask.tif"), codes)
    parameters = {"INPUT": [scene.raster], "QUALITY": [quality], "OUTPUT": scene.output}
    assert "pyfmask" in get_error_message(
        "prepareimagery", parameters | {"QUALITY_PRESET": "fmask"}
    )
