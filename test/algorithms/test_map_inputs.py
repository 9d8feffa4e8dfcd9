"""Legends and untagged fill of the thematic maps that algorithms read."""

import shutil

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer

from thematica.core.feedback import Feedback
from thematica.core.legend import MapClass
from thematica.core.raster.source import RasterSource
from thematica.core.raster.thematic import ThematicMap

from ..support.files import read_legend, read_map, read_table, write_raster, write_vector
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.samples import write_named_map
from ..support.scene import CLASS_NAMES, make_training_features
from ..support.styles import save_paletted_style

STRIPES = np.tile(np.arange(60) // 20 + 1, (48, 1))
LABELS = dict(enumerate(CLASS_NAMES, start=1))
# Sorted, these names give each stripe another code than CLASS_NAMES does.
OTHER_NAMES = ("wheat", "forest", "water")


def read_classes(path, labels=None):
    """Return {code: name} as the engine reads the map with a style of `labels`."""
    style = [MapClass(code, label) for code, label in (labels or {}).items()]
    classes = ThematicMap(RasterSource(str(path)), style, 1, Feedback()).classes
    return {map_class.code: map_class.name for map_class in classes}


def add_border(value, codes=STRIPES):
    return np.pad(codes, ((0, 9), (0, 15)), constant_values=value)


def add_hole(value):
    codes = STRIPES.copy()
    codes[20:25, 20:25] = value
    return codes


def train_map(scene, names, file_name, **overrides):
    training = write_vector(
        scene.get_path(f"{file_name}.areas.gpkg"), make_training_features(names)
    )
    return classify_scene(scene, TRAINING=training, OUTPUT=scene.get_path(file_name), **overrides)[
        "OUTPUT"
    ]


@pytest.mark.parametrize(
    ("codes", "labels", "expected_codes"),
    [
        (add_border(0), LABELS, [1, 2, 3]),
        (add_border(-999), {1: "1", 2: "2", 3: "3"}, [1, 2, 3]),
        (add_border(0), dict.fromkeys(LABELS, ""), [1, 2, 3]),
        (add_hole(255), LABELS, [1, 2, 3]),
        (np.pad(STRIPES, 3, constant_values=250), LABELS, [1, 2, 3]),
        (add_border(0), {0: "No Data"} | LABELS, [1, 2, 3]),
        (add_border(-9999), {}, [1, 2, 3]),
        (np.pad(STRIPES, 3, constant_values=255), {}, [1, 2, 3]),
        (add_border(0), {}, [0, 1, 2, 3]),
        (add_border(-1), {}, [-1, 1, 2, 3]),
        (add_border(0), {0: "0"} | LABELS, [0, 1, 2, 3]),
        (add_hole(0), LABELS, [0, 1, 2, 3]),
        (STRIPES, {1: "crop", 2: "forest"}, [1, 2, 3]),
        (add_border(0, STRIPES // 3), {1: "water"}, [0, 1]),
        (add_border(255, STRIPES // 3 * 255), {}, [0, 255]),
    ],
)
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_fill_is_distinguished_from_classes(tmp_path, codes, labels, expected_codes, dtype):
    path = write_raster(tmp_path / "map.tif", codes.astype(dtype))
    assert list(read_classes(path, labels)) == expected_codes


@pytest.mark.parametrize("category_names", [["", *CLASS_NAMES], None])
def test_color_table_padding_is_no_class(tmp_path, project, category_names):
    path = write_raster(tmp_path / "map.tif", np.pad(STRIPES, 6).astype(np.uint8))
    dataset, palette = gdal.Open(path, gdal.GA_Update), gdal.ColorTable()
    palette.CreateColorRamp(1, (200, 0, 0), 3, (0, 0, 200))
    dataset.GetRasterBand(1).SetColorTable(palette)
    if category_names:
        dataset.GetRasterBand(1).SetCategoryNames(category_names)
    del dataset
    layer = project.addMapLayer(QgsRasterLayer(path))
    result = run_processing(
        "designsample", {"INPUT": layer, "OUTPUT": str(tmp_path / "sample.gpkg")}
    )
    assert {row["stratum"] for row in read_table(result["OUTPUT"])} == {1, 2, 3}


@pytest.mark.parametrize(("value", "dtype"), [(0, np.uint8), (-999, np.int16)])
def test_every_algorithm_reads_fill_as_nodata(scene, value, dtype):
    codes = add_border(value)
    path = save_paletted_style(
        write_raster(scene.get_path("cover.tif"), codes.astype(dtype)), LABELS
    )
    expected = add_border(-999)
    result = run_processing("majority", {"INPUT": path, "WINDOW": 7, "OUTPUT": scene.output})
    assert (result.map == expected).all() and f"no class for {value}: 1,395" in result.log
    assert (
        run_processing("labelclusters", scene.build_parameters(INPUT=path)).map == expected
    ).all()

    complete = write_named_map(scene.get_path("complete.tif"), add_border(1), ["", *CLASS_NAMES])
    for first, second in ((path, complete), (complete, path)):
        result = run_processing(
            "comparemaps", {"INPUT": first, "SECOND": second, "OUTPUT": scene.output}
        )
        assert result["CHANGED_HA"] == 0 and (result.map == expected.clip(None, 0)).all()
    result = run_processing("assessaccuracy", {"INPUT": path, "REFERENCE_RASTER": complete})
    assert result["OVERALL_ACCURACY"] == 1

    result = run_processing(
        "describeobjects", {"INPUT": path, "OUTPUT": scene.get_path("objects.gpkg")}
    )
    objects = sorted((row["class"], row["pixels"]) for row in read_table(result["OUTPUT"]))
    assert objects == [(name, 960) for name in CLASS_NAMES]


@pytest.mark.parametrize("pattern", ["{0} - {1}", "{0}: {1}", "{0} {1}", "{1} ({0})"])
def test_code_is_removed_from_labels(tmp_path, pattern):
    labels = {code: pattern.format(code, name) for code, name in LABELS.items()}
    unnamed = write_raster(tmp_path / "styled.tif", STRIPES.astype(np.uint8))
    assert read_classes(unnamed, labels) == LABELS
    assert (
        read_classes(write_named_map(tmp_path / "named.tif", STRIPES, ["", *labels.values()]))
        == LABELS
    )


@pytest.mark.parametrize(
    "labels",
    [
        {1: "1 - 5 m", 2: "2 lane road", 3: "111 - urban"},
        {1: "1 - forest", 2: "2 - forest", 3: "water"},
    ],
)
def test_numbers_that_belong_to_names_are_kept(tmp_path, labels):
    path = write_raster(tmp_path / "map.tif", STRIPES.astype(np.uint8))
    assert read_classes(path, labels) == labels


def test_rules_name_a_class_with_or_without_its_code(scene):
    labels = {code: f"{code} - {name}" for code, name in LABELS.items()}
    path = write_raster(scene.get_path("cover.tif"), STRIPES.astype(np.uint8))
    rules = 'if cover = "1 - crop" then a\nif cover = forest then b\nelse c'
    parameters = {"INPUT": [save_paletted_style(path, labels)], "RULES": rules}
    assert (run_processing("rules", parameters | {"OUTPUT": scene.output}).map == STRIPES).all()


def test_netcdf_flag_meanings_name_the_classes(scene):
    codes = np.array([0, 10, 50, 210], np.uint8)[add_border(0)]
    source = gdal.Open(write_raster(scene.get_path("source.tif"), codes), gdal.GA_Update)
    source.GetRasterBand(1).SetMetadata(
        {"flag_values": "{0,10,50,-46}", "flag_meanings": "no_data crop tree_cover water"}
    )
    path = scene.get_path("cover.nc")
    gdal.Translate(path, source, format="netCDF")
    assert read_classes(path) == {10: "crop", 50: "tree_cover", 210: "water"}
    reference = write_vector(
        scene.get_path("plots.gpkg"), make_training_features(("crop", "Tree cover", "water"))
    )
    assert (
        run_processing("assessaccuracy", {"INPUT": path, "REFERENCE": reference})[
            "OVERALL_ACCURACY"
        ]
        == 1
    )


@pytest.mark.parametrize("suffix", ["tif", "gpkg", "img"])
def test_map_keeps_its_legend_without_sidecars(scene, suffix):
    names = ('<b>"wheat"</b> & co', "forêt 森林", "water")
    path = train_map(scene, names, f"map.{suffix}", REJECT=0.9)
    copy = shutil.copy(path, scene.get_path(f"copy.{suffix}"))
    result = run_processing("majority", {"INPUT": copy, "OUTPUT": scene.get_path("smooth.tif")})
    assert read_legend(result["OUTPUT"]) == dict(enumerate(["Unclassified", *names]))


@pytest.mark.parametrize("description", ["Land cover", "Thematica legend: [[1, 2]] edited"])
def test_other_descriptions_are_no_legend(tmp_path, description):
    path = write_raster(tmp_path / "map.tif", STRIPES.astype(np.uint8))
    gdal.Open(path, gdal.GA_Update).SetMetadataItem("DESCRIPTION", description)
    assert read_classes(path) == {1: "1", 2: "2", 3: "3"}


def test_generated_codes_are_marked_in_every_derived_map(scene):
    model, probabilities = scene.get_path("model.thm"), scene.get_path("probabilities.tif")
    path = train_map(
        scene, OTHER_NAMES, "trained.tif", OUTPUT_MODEL=model, OUTPUT_PROBABILITIES=probabilities
    )
    unnamed = write_raster(scene.get_path("unnamed.tif"), STRIPES.astype(np.uint8))
    message = get_error_message("assessaccuracy", {"INPUT": unnamed, "REFERENCE_RASTER": path})
    assert "1 forest, 2 water, 3 wheat" in message and "MATCH_CLASSES=code" in message
    for name, parameters in {
        "applymodel": {"INPUT": [scene.raster], "MODEL": model},
        "mrf": {"INPUT": probabilities},
        "majority": {"INPUT": path},
        "rules": {"INPUT": [unnamed], "RULES": "if unnamed = 1 then wheat\nelse forest"},
    }.items():
        run_processing(name, parameters | {"OUTPUT": scene.output})
        pair = {"INPUT": scene.output, "SECOND": unnamed}
        assert "numbered from its class names" in get_error_message("comparemaps", pair), name
    result = run_processing("comparemaps", pair | {"MATCH_CLASSES": "code"})
    assert result["CHANGED_SHARE"] == pytest.approx(np.mean(read_map(scene.output) != STRIPES))


def test_user_defined_codes_match_a_map_without_names(scene):
    write_vector(scene.training, make_training_features(name=np.repeat(CLASS_NAMES, 3).tolist()))
    classify_scene(scene, NAME_FIELD="name")
    unnamed = write_raster(scene.get_path("unnamed.tif"), scene.expected.astype(np.uint8))
    assert (
        run_processing("comparemaps", {"INPUT": scene.output, "SECOND": unnamed})["CHANGED_SHARE"]
        == 0
    )


def test_style_of_an_overwritten_map_is_ignored_but_renaming_is_not(scene):
    path = train_map(scene, OTHER_NAMES, "map.tif")
    assert read_classes(path, LABELS) == {1: "forest", 2: "water", 3: "wheat"}
    for labels in ({1: "wood", 2: "lake", 3: "wheat"}, {1: "forest", 2: "water", 3: "forest"}):
        assert read_classes(path, labels) == labels
