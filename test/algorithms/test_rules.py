"""Expert rules through Processing, and the decision tree's export."""

from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from ..support.files import make_box_wkt, read_legend, read_raster, write_raster, write_vector
from ..support.running import (
    assert_directory_unchanged,
    classify_scene,
    get_error_message,
    run_processing,
    run_qgis_process,
)
from ..support.scene import make_training_features

BANDS = ["Blue", "Green", "Red", "NIR"]
COUNTS = np.random.default_rng(0).integers(1, 2000, (4, 48, 60)).astype("u2")
RULE_TEXT = "near-infrared under 5%: water; else red under 10%: vegetation; else bare"
EXPECTED_MAP = np.select([COUNTS[3] < 500, COUNTS[2] < 1000], [3, 2], 1)


def build_parameters(scene, rules, **overrides):
    return {
        "INPUT": [scene.raster],
        "RULES": rules,
        "OUTPUT": scene.get_path("ruled.tif"),
    } | overrides


def read_attribute_table(path):
    dataset = gdal.Open(path)
    table = dataset.GetRasterBand(1).GetDefaultRAT()
    columns, rows = range(table.GetColumnCount()), range(table.GetRowCount())
    return [[table.GetValueAsString(row, column) for column in columns] for row in rows]


def test_single_line_rules_run_from_the_shell(scene):
    write_raster(scene.raster, COUNTS + 1000, names=BANDS, scale=1e-4, offset=-0.1)
    output = run_qgis_process("rules", build_parameters(scene, RULE_TEXT))["OUTPUT"]
    np.testing.assert_array_equal(read_raster(output), EXPECTED_MAP)
    assert read_legend(output) == {1: "bare", 2: "vegetation", 3: "water"}


def test_thresholds_in_other_units_are_rejected_until_the_counts_are_scaled(scene):
    write_raster(scene.raster, COUNTS, names=BANDS)
    with assert_directory_unchanged(scene):
        assert "line 1: 5% seems to be in other units" in get_error_message(
            "rules", build_parameters(scene, RULE_TEXT)
        )
        assert "line 2: 0.05 seems" in get_error_message(
            "rules", build_parameters(scene, "\nnir < 0.05: water")
        )
        assert "write % after it" in get_error_message(
            "rules", build_parameters(scene, "nir < 5: water", SCALE=1e-4)
        )
        assert "needed for EVI" in get_error_message(
            "rules", build_parameters(scene, "evi > 0.2: green")
        )
    np.testing.assert_array_equal(
        run_processing("rules", build_parameters(scene, RULE_TEXT, SCALE=1e-4)).map, EXPECTED_MAP
    )
    assert (
        run_processing("rules", build_parameters(scene, RULE_TEXT, ALLOW_MISMATCH=True)).map == 1
    ).all()


def test_nodata_propagates_from_used_bands_and_undefined_conditions(scene):
    counts = COUNTS.copy()
    counts[0, 0, 0] = counts[2, 1, 1] = 9999
    counts[2:, 2, 2:4], counts[1, 2, 2:4] = 0, (5, 500)
    write_raster(scene.raster, counts, nodata=9999)
    rules = "red = @3; nir = band 4\n@2 < 9: 5\nndvi > 20%: 7"
    result = run_processing("rules", build_parameters(scene, rules))
    green, red, nir = counts[1:].astype(int)
    expected = np.select([green < 9, 5 * (nir - red) > nir + red], [5, 7], 0)
    expected[1, 1] = expected[2, 3] = -999
    np.testing.assert_array_equal(result.map, expected)


def test_rules_use_other_maps_by_class_name_with_a_mask_and_validation(scene):
    write_vector(scene.training, make_training_features(("crop", "forest", "water")))
    first = classify_scene(scene, OUTPUT_PROBABILITIES=scene.get_path("chances.tif"))
    recode_rules = "class water = 1; map is crop: crop; map in (forest): forest; else water"
    other = run_processing(
        "rules",
        build_parameters(
            scene, recode_rules, LAYERS=[scene.output], OUTPUT=scene.get_path("other.tif")
        ),
    )
    dem = write_raster(scene.get_path("dem.tif"), np.arange(48 * 60, dtype="i2").reshape(48, 60))
    rules = """
        map is not other: nodata
        map is Forest:
            dem > 600 and chances.forest > 90%: highland
            else: forest
        water > 50%: water
        else: crop
    """
    parameters = build_parameters(
        scene, rules, SCALE=1e-4, VALIDATION=scene.training,
        LAYERS=[scene.output, other["OUTPUT"], scene.get_path("chances.tif"), dem],
        MASK=write_vector(scene.get_path("mask.gpkg"), [(make_box_wkt(0, 0, 60, 40), {"id": 1})]),
    )  # fmt: skip
    result, probabilities = (
        run_processing("rules", parameters),
        read_raster(scene.get_path("chances.tif")),
    )
    is_forest, is_high = first.map == 2, (read_raster(dem) > 600) & (probabilities[1] > 0.9)
    expected = np.select([is_forest & is_high, is_forest, probabilities[2] > 0.5], [3, 2, 4], 1)
    expected[40:] = -999
    np.testing.assert_array_equal(result.map, expected)
    assert 0.6 < result["OVERALL_ACCURACY"] < 0.9
    assert "'crop', 'forest'" in get_error_message(
        "rules", parameters | {"RULES": "map is sea: sea"}
    )


def test_rule_file_must_exist_and_is_never_overwritten(scene):
    assert "there is no file" in get_error_message(
        "rules", build_parameters(scene, scene.get_path("rules.txt"))
    )
    Path(path := scene.get_path("rules.csv")).write_text("@1 > 800: a")
    assert "would overwrite" in get_error_message(
        "rules", build_parameters(scene, path, OUTPUT_MATRIX=path)
    )


@pytest.mark.parametrize(
    ("dtype", "raster_options", "settings"),
    [
        ("u2", {}, {}),
        ("u2", {"scale": 2.75e-5, "offset": -0.2, "names": BANDS}, {"SCALING": "standard"}),
        ("f4", {"names": ['a "b"', "B04", "same", "same"]}, {"PRIORS": "equal", "MIN_LEAF": 3}),
        ("f8", {}, {"REJECT": 0.7, "MAX_DEPTH": 4, "NAME_FIELD": "name"}),
        ("f8", {}, {"SCALING": "standard"}),
        ("u2", {}, {"PRUNING": 1}),
    ],
)
def test_exported_tree_reproduces_the_model_map_codes_and_colors(
    scene, dtype, raster_options, settings
):
    rng = np.random.default_rng(1)
    values = rng.uniform(1, 3000, (4, 160, 200)) * (1e-4 if dtype == "f4" else 1)
    values = (values + 1e6 * (dtype == "f8")).astype(dtype)
    values[3, 5:9], values[0, 90] = 0, 0
    write_raster(scene.raster, values, nodata=0, **raster_options)
    names = {0: 'a "#1": b', 300: "Unclassified", -4: "forêt; else"}
    boxes = [
        (make_box_wkt(60 * index, 0, 40 + 5 * index, 70), {"class": code, "name": name})
        for index, (code, name) in enumerate(names.items())
    ]
    write_vector(scene.training, boxes)
    path, tree_settings = scene.get_path("tree.txt"), {"PRUNING": 0, "MAX_DEPTH": 100} | settings
    tree = classify_scene(scene, "decisiontree", OUTPUT_RULES=path, **tree_settings)
    rules_result = run_processing("rules", build_parameters(scene, path))
    np.testing.assert_array_equal(rules_result.map, tree.map)
    assert read_attribute_table(rules_result["OUTPUT"]) == read_attribute_table(tree["OUTPUT"])
    assert settings or Path(path).read_text(encoding="utf-8").count("if @") > 2000
