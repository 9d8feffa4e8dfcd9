"""Indices and models convert a product's counts to the correct units, from every input form."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer

from ..support import products
from ..support.features import derive_features, get_feature_error_message
from ..support.files import write_raster
from ..support.products import encode_landsat_level2, set_metadata, write_band_files
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import make_scene_image

RED, NIR = np.random.default_rng(0).uniform([0.03, 0.3], [0.06, 0.4], (48, 60, 2)).T.swapaxes(1, 2)
REFLECTANCE = np.array([RED, NIR])
EXPECTED = [(NIR - RED) / (NIR + RED), 1.5 * (NIR - RED) / (NIR + RED + 0.5)]
SENTINEL2_COUNTS = np.rint(REFLECTANCE * 10_000 + 1000).astype("u2")
OFFSET_ITEMS = ({"BOA_QUANTIFICATION_VALUE": "10000"}, {"BOA_ADD_OFFSET": "-1000"})
GEOTRANSFORM_30M = (500_000, 30, 0, 5_000_000, 0, -30)


def assert_indices(scene, rasters, **settings):
    actual = derive_features("indices", scene, INPUT=rasters, INDICES="ndvi savi", **settings)
    np.testing.assert_allclose(actual, EXPECTED, atol=5e-4)


def prepare_imagery(scene, rasters, **settings):
    parameters = {"INPUT": rasters, "OUTPUT": scene.get_path("ready.tif")} | settings
    return [run_processing("prepareimagery", parameters)["OUTPUT"]]


def write_landsat_bands(scene, product=products.LANDSAT8_LEVEL2):
    counts = encode_landsat_level2(REFLECTANCE)
    return write_band_files(scene, product + "_SR_B{}.TIF", (4, 5), counts, nodata=0)


def apply_model(scene, model, rasters):
    return run_processing(
        "applymodel", {"INPUT": rasters, "MODEL": model, "OUTPUT": scene.output}
    ).map


def train_model(scene, rasters, **settings):
    return classify_scene(
        scene, INPUT=rasters, OUTPUT_MODEL=scene.get_path("model.thm"), **settings
    )


def test_landsat_level2_is_converted_from_every_input_form(scene):
    rasters = write_landsat_bands(scene)
    assert_indices(scene, rasters)
    assert_indices(scene, rasters, SCALE=2.75e-5)
    assert_indices(scene, prepare_imagery(scene, rasters))
    assert_indices(scene, prepare_imagery(scene, rasters, NAMES="first, second"))
    assert_indices(scene, write_landsat_bands(scene, "LC09_CU_003008_20230503_20230504_02"))
    counts = encode_landsat_level2(REFLECTANCE).astype("f4")
    export = write_raster(scene.get_path("export.tif"), counts, names=["SR_B4", "SR_B5"])
    assert_indices(scene, [export], SENSOR="oli")


def test_layer_names_do_not_affect_units(scene):
    names = ("LE07_L1TP_B4", "SCL")
    layers = list(map(QgsRasterLayer, write_landsat_bands(scene), names))
    assert_indices(scene, layers)


def test_explicit_scale_and_offset_are_applied_once(scene):
    rasters = write_landsat_bands(scene)
    assert_indices(scene, rasters, SCALE=2.75e-5, OFFSET=-0.2)
    assert_indices(scene, prepare_imagery(scene, rasters), SCALE=2.75e-5, OFFSET=-0.2)


def test_converted_values_under_a_product_name_are_not_converted_again(scene):
    pattern = products.LANDSAT8_LEVEL2 + "_SR_B{}.TIF"
    assert_indices(scene, write_band_files(scene, pattern, (4, 5), REFLECTANCE))
    counts = encode_landsat_level2(REFLECTANCE)
    assert_indices(
        scene, write_band_files(scene, pattern, (4, 5), counts, scale=2.75e-5, offset=-0.2)
    )
    rasters = write_band_files(scene, pattern, (4, 5), SENTINEL2_COUNTS - 1000)
    np.testing.assert_allclose(
        derive_features("indices", scene, INPUT=rasters)[0], EXPECTED[0], atol=5e-4
    )
    write_raster(scene.raster, SENTINEL2_COUNTS - 1000, names=["B4", "B8"])
    set_metadata(scene.raster, *OFFSET_ITEMS)
    np.testing.assert_allclose(derive_features("indices", scene)[0], EXPECTED[0], atol=5e-4)


def test_landsat_level1_needs_its_metadata_file(scene):
    counts = np.rint((REFLECTANCE * 0.5 + 0.1) / 2e-5).astype("u2")
    rasters = write_band_files(scene, products.LANDSAT8_LEVEL1 + "_B{}.TIF", (4, 5), counts)
    assert "MTL" in get_feature_error_message("indices", scene, INPUT=rasters)
    assert "MTL" in get_feature_error_message(
        "indices", scene, INPUT=prepare_imagery(scene, rasters)
    )
    entries = "".join(
        f"REFLECTANCE_MULT_BAND_{band} = 2.0000E-05\nREFLECTANCE_ADD_BAND_{band} = -0.100000\n"
        for band in (4, 5)
    )
    (scene.directory / f"{products.LANDSAT8_LEVEL1}_MTL.txt").write_text(
        "GROUP = LANDSAT_METADATA_FILE\nGROUP = IMAGE_ATTRIBUTES\nSUN_ELEVATION = 30.0\n"
        f"END_GROUP = IMAGE_ATTRIBUTES\nGROUP = LEVEL1_RADIOMETRIC_RESCALING\n{entries}"
        "END_GROUP = LEVEL1_RADIOMETRIC_RESCALING\nEND_GROUP = LANDSAT_METADATA_FILE\nEND\n"
    )
    assert_indices(scene, rasters)


@pytest.mark.parametrize(
    ("counts", "raster_options"),
    [
        (encode_landsat_level2(REFLECTANCE), {"transform": GEOTRANSFORM_30M}),
        (SENTINEL2_COUNTS, {}),
        (SENTINEL2_COUNTS, {"transform": GEOTRANSFORM_30M}),
        (SENTINEL2_COUNTS, {"transform": (15, 9e-5, 0, 55, 0, -9e-5), "epsg": 4326}),
        (SENTINEL2_COUNTS * (np.arange(60) > 5), {}),
    ],
    ids=["landsat", "sentinel2", "sentinel2_30m", "sentinel2_degrees", "swath_edge"],
)
def test_renamed_counts_with_an_offset_are_rejected(scene, counts, raster_options):
    rasters = write_band_files(scene, "{}.tif", ("red", "nir"), counts, **raster_options)
    assert "OFFSET" in get_feature_error_message("indices", scene, INPUT=rasters)


def test_sentinel2_reflectance_that_may_hold_the_offset_is_rejected(scene):
    write_raster(scene.raster, SENTINEL2_COUNTS / 10_000, names=["B04", "B8A"])
    assert "OFFSET=-0.1" in get_feature_error_message("indices", scene)
    assert_indices(scene, [scene.raster], OFFSET=-0.1)


def test_declared_sentinel2_offset_is_applied_from_every_input_form(scene):
    set_metadata(write_raster(scene.raster, SENTINEL2_COUNTS, names=["B4", "B8"]), *OFFSET_ITEMS)
    assert_indices(scene, [scene.raster])
    assert_indices(scene, [scene.raster], SCALE=1e-4)
    assert_indices(scene, [scene.raster], SCALE=1e-4, OFFSET=-0.1)
    assert_indices(scene, prepare_imagery(scene, [scene.raster]))
    for baseline, counts in (("05.09", SENTINEL2_COUNTS), ("02.14", SENTINEL2_COUNTS - 1000)):
        bands = products.write_safe_bands(scene, ("B04", "B08"), counts, baseline=baseline)
        assert_indices(scene, bands)


@pytest.mark.parametrize(
    ("rule", "settings"), [("ndvi > 0.74", {}), ("red < 4.5%", {"SCALE": 1e-4})]
)
def test_rules_use_the_declared_offset(scene, rule, settings):
    set_metadata(write_raster(scene.raster, SENTINEL2_COUNTS, names=["B4", "B8"]), *OFFSET_ITEMS)
    parameters = {
        "INPUT": [scene.raster],
        "RULES": f"if {rule} then 2\nelse 1",
        "OUTPUT": scene.output,
    }
    expected = RED < 0.045 if settings else EXPECTED[0] > 0.74
    assert np.mean((run_processing("rules", parameters | settings).map == 2) == expected) > 0.99


def test_wavelengths_in_metadata_give_the_roles(scene):
    dataset = gdal.Open(write_raster(scene.raster, REFLECTANCE[::-1]), gdal.GA_Update)
    for number, wavelength in ((1, "0.85"), (2, "0.66")):
        items = {"wavelength": wavelength, "wavelength_units": "Micrometers"}
        dataset.GetRasterBand(number).SetMetadata(items)
    dataset = None
    assert_indices(scene, [scene.raster])


def test_model_converts_between_declared_offsets(scene):
    names = ("B02", "B03", "B04", "B08")
    before = products.write_safe_bands(scene, names, scene.values, baseline="02.14")
    after = products.write_safe_bands(scene, names, scene.values + 1000, baseline="04.00")
    for training, target in ((before, after), (after, before)):
        model = train_model(scene, training)["OUTPUT_MODEL"]
        assert np.array_equal(apply_model(scene, model, target), scene.expected)


def test_samples_keep_their_units_when_pooled_and_applied(scene):
    names, tables = ("B02", "B03", "B04", "B08"), []
    for baseline, offset in (("02.14", 0), ("04.00", 1000)):
        rasters = products.write_safe_bands(scene, names, scene.values + offset, baseline=baseline)
        parameters = scene.build_parameters(
            INPUT=rasters, OUTPUT=scene.get_path(f"{offset}.gpkg"), FOLDS=None
        )
        tables.append(run_processing("extractsamples", parameters)["OUTPUT"])
    result = classify_scene(scene, INPUT=rasters, SAMPLES=tables, TRAINING=None, CLASS_FIELD=None)
    assert np.mean(result.map == scene.expected) > 0.995


@pytest.mark.parametrize("from_samples", [False, True])
def test_landsat8_model_matches_landsat7_by_role(scene, from_samples):
    counts = encode_landsat_level2(np.concatenate([scene.values, make_scene_image(1)[:1]]) / 10_000)
    landsat8 = write_band_files(scene, products.LANDSAT8_LEVEL2 + "_SR_B{}.TIF", "2345", counts[:4])
    landsat7 = write_band_files(scene, products.LANDSAT7_LEVEL2 + "_SR_B{}.TIF", "12345", counts)
    settings = {}
    if from_samples:
        parameters = scene.build_parameters(
            INPUT=landsat8, OUTPUT=scene.get_path("s.gpkg"), FOLDS=None
        )
        table = run_processing("extractsamples", parameters)["OUTPUT"]
        settings = {"SAMPLES": [table], "TRAINING": None, "CLASS_FIELD": None}
    result = train_model(scene, landsat8, **settings)
    expected, model = result.map, result["OUTPUT_MODEL"]
    assert np.array_equal(apply_model(scene, model, landsat7[3::-1]), expected)
    parameters = {"INPUT": landsat7[1:], "MODEL": model, "OUTPUT": scene.output}
    assert "at 1650 nm is not the model's" in get_error_message("applymodel", parameters)


def test_bare_band_numbers_of_another_landsat_are_rejected(scene):
    values = np.concatenate([scene.values, scene.values[2:3] + 600])
    rasters = write_band_files(scene, "B{}.tif", (2, 3, 4, 5), values[:4])
    model = train_model(scene, rasters)["OUTPUT_MODEL"]
    write_band_files(scene, "B{}.tif", (2, 3, 4, 5), values[1:])
    parameters = {"INPUT": rasters, "MODEL": model, "OUTPUT": scene.output}
    assert "B3 has the values of the model's B4" in get_error_message("applymodel", parameters)


def test_landsat_model_maps_sentinel2_reflectance(scene):
    counts = encode_landsat_level2(scene.values / 10_000)
    landsat = write_band_files(scene, products.LANDSAT8_LEVEL2 + "_SR_B{}.TIF", "2345", counts)
    model = train_model(scene, landsat)["OUTPUT_MODEL"]
    names = ("B8A", "B04", "B03", "B02")
    sentinel2 = products.write_safe_bands(scene, names, scene.values[::-1] + 1000, baseline="05.00")
    assert np.mean(apply_model(scene, model, sentinel2) == scene.expected) > 0.995


@pytest.mark.parametrize(
    "names", [("SR_B4", "SR_B5", "SR_B6"), [f"LE07_016035_20020101_SR_B{n}" for n in (3, 4, 5)]]
)
def test_band_descriptions_identify_the_landsat_sensor(scene, names):
    counts = encode_landsat_level2(REFLECTANCE[[0, 1, 0]])
    assert_indices(scene, [write_raster(scene.get_path("export.tif"), counts, names=names)])


@pytest.mark.parametrize(
    ("pattern", "numbers"), [("landsat8_B{}.tif", (4, 5)), ("L7_B{}.tif", (3, 4))]
)
def test_informal_file_names_identify_the_sensor(scene, pattern, numbers):
    assert_indices(scene, write_band_files(scene, pattern, numbers, REFLECTANCE.astype("f4")))


def test_bright_sentinel2_bands_named_sr_do_not_get_the_landsat_offset(scene):
    counts = np.rint(REFLECTANCE * 5000 + 4000).astype("u2")
    rasters = write_band_files(scene, "S2_SR_B{}.tif", (4, 8), counts)
    settings = {"SENSOR": "sentinel2", "SCALE": 1e-4, "INDICES": "ndvi"}
    parameters = {"INPUT": rasters, "OUTPUT": scene.output} | settings
    assert "Sentinel-2's offset" in get_error_message("indices", parameters)


@pytest.mark.skipif(not hasattr(gdal, "GCI_NIRBand"), reason="needs GDAL 3.10")
def test_band_numbers_override_the_sentinel2_drivers_color_interpretation(scene):
    names = ["B4", "B8", "B8A", "B9"]
    write_raster(scene.raster, SENTINEL2_COUNTS[[0, 1, 0, 0]], names=names)
    dataset = gdal.Open(set_metadata(scene.raster, *OFFSET_ITEMS), gdal.GA_Update)
    for number in (2, 3, 4):
        dataset.GetRasterBand(number).SetColorInterpretation(gdal.GCI_NIRBand)
    dataset.Close()
    assert_indices(scene, [scene.raster])
