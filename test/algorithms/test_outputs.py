"""Output destinations, formats and overwrite rules."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsVectorLayer,
)
from scipy.special import softmax

from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    read_legend,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import (
    assert_directory_unchanged,
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_in_background,
    run_processing,
)
from ..support.scene import compute_expected_map, compute_log_likelihoods, make_training_features


def list_file_names(directory):
    return {path.name for path in Path(directory).iterdir()}


@pytest.mark.parametrize(
    ("suffix", "driver"), [(".tif", "GTiff"), (".TIF", "GTiff"), (".gpkg", "GPKG"), (".img", "HFA")]
)
def test_output_format_follows_the_suffix_and_can_be_overwritten(scene, suffix, driver):
    directory = scene.directory / "forêt d'été 森林"
    directory.mkdir()
    outputs = {
        "OUTPUT": str(directory / f"карта 1.5{suffix}"),
        "OUTPUT_ACCURACY": str(directory / "précision 1.5.gpkg"),
        "OUTPUT_MODEL": str(directory / "模型.thm"),
        "OUTPUT_REPORT": str(directory / "Übersicht.html"),
    }
    for _ in range(2):
        result = classify_scene(scene, **outputs)
    assert {name: result[name] for name in outputs} == outputs
    written = {name.removesuffix(".aux.xml") for name in list_file_names(directory)}
    assert written == {Path(path).name for path in outputs.values()}
    dataset = gdal.Open(result["OUTPUT"])
    assert dataset.GetDriver().ShortName == driver
    assert dataset.GetGeoTransform() == DEFAULT_GEOTRANSFORM
    assert dataset.GetSpatialRef().GetAuthorityCode(None) == "32633"
    assert (result.map == scene.expected).all()


@pytest.mark.parametrize(
    ("suffix", "stack_suffix"), [("tif", "tif"), ("gpkg", "img"), ("img", "img")]
)
def test_probabilities_are_the_posterior_and_confidence_its_maximum(scene, suffix, stack_suffix):
    valid_mask = np.ones((48, 60), bool)
    valid_mask[44:, 50:] = False
    write_raster(scene.raster, scene.values * valid_mask, nodata=0)
    write_vector(scene.training, make_training_features(("crop", "forest", "water")))
    result = classify_scene(
        scene,
        OUTPUT=scene.get_path(f"map.{suffix}"),
        OUTPUT_CONFIDENCE=scene.get_path(f"confidence.{suffix}"),
        OUTPUT_PROBABILITIES=scene.get_path(f"probabilities.{stack_suffix}"),
    )
    assert (result.map == compute_expected_map(scene.values, valid_mask=valid_mask)).all()
    posterior = softmax(compute_log_likelihoods(scene.values), axis=0)
    for name, expected in (("PROBABILITIES", posterior), ("CONFIDENCE", posterior.max(axis=0))):
        values = read_raster(result[f"OUTPUT_{name}"])
        assert (values.mask == ~valid_mask).all()
        assert np.abs(values - expected).max() < 1e-3
    dataset = gdal.Open(result["OUTPUT_PROBABILITIES"])
    titles = [dataset.GetRasterBand(band).GetDescription() for band in (1, 2, 3)]
    assert titles == ["crop", "forest", "water"]


def test_temporary_rasters_are_tiled_compressed_geotiffs(scene):
    write_raster(scene.raster, np.tile(scene.values, (1, 6, 6)))
    outputs = ("OUTPUT", "OUTPUT_CONFIDENCE", "OUTPUT_PROBABILITIES")
    result = classify_scene(scene, **dict.fromkeys(outputs, "TEMPORARY_OUTPUT"))
    assert (result.map == np.tile(scene.expected, (6, 6))).all()
    for name in outputs:
        dataset = gdal.Open(result[name])
        assert dataset.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") == "DEFLATE"
        # A small raster's tiles are as short as the blocks distributed to its threads.
        width, height = dataset.GetRasterBand(1).GetBlockSize()
        assert width == 256 and 16 <= height <= 256


@pytest.mark.parametrize(
    ("name", "path", "expected_message"),
    [
        ("OUTPUT", "map.xyz", "must end in .tif"),
        ("OUTPUT", "map.jpg", "must end in .tif"),
        ("OUTPUT", "absent/map.tif", "does not exist"),
        ("OUTPUT", "scene.tif/map.tif", "cannot be written"),
        ("OUTPUT", "folder.tif", "not a file"),
        ("OUTPUT", "x" * 300 + ".tif", "too long"),
        ("OUTPUT_REPORT", "pipe.html", "not a file"),
        ("OUTPUT_PROBABILITIES", "stack.gpkg", "several bands"),
        ("OUTPUT_MATRIX", "matrix.doc", "must end in .gpkg"),
        ("OUTPUT_CONFIDENCE", "map.tif", "each needs its own"),
        ("OUTPUT", "scene.tif", "overwrite the input"),
        ("OUTPUT", "folder.tif/../scene.tif", "overwrite the input"),
        ("OUTPUT", "link.tif", "overwrite the input"),
        ("OUTPUT", "areas.gpkg", "overwrite the input"),
        ("OUTPUT_MODEL", "scene.tif", "overwrite the input"),
        ("OUTPUT_ACCURACY", "areas.gpkg", "overwrite the input"),
        ("OUTPUT_ACCURACY", "fields.dbf", "must end in .gpkg"),
        ("OUTPUT", "survey.gpkg", "lose its layers roads"),
        ("OUTPUT_ACCURACY", "survey.gpkg", "lose its layers roads"),
        ("OUTPUT_ACCURACY", "book.xlsx", "lose its layers book, notes"),
    ],
)
def test_invalid_destination_is_rejected_before_the_worker_starts(
    scene, launcher, name, path, expected_message
):
    launcher.set_preamble("exit 1")
    (scene.directory / "folder.tif").mkdir()
    (scene.directory / "link.tif").symlink_to(scene.raster)
    os.mkfifo(scene.get_path("pipe.html"))
    write_vector(scene.get_path("survey.gpkg"), make_training_features(), layer="roads")
    for sheet_name, mode in (("book", None), ("notes", "update")):
        gdal.VectorTranslate(
            scene.get_path("book.xlsx"), scene.training, layerName=sheet_name, accessMode=mode
        )
    assert expected_message in get_scene_error_message(scene, **{name: scene.get_path(path)})


def test_dialog_loads_each_output_under_its_name(scene, project):
    paths = {
        "OUTPUT": scene.get_path("map.gpkg"),
        "OUTPUT_CONFIDENCE": "TEMPORARY_OUTPUT",
        "OUTPUT_MATRIX": "TEMPORARY_OUTPUT",
        "OUTPUT_ACCURACY": scene.get_path("accuracy.csv"),
    }
    definitions = {
        key: QgsProcessingOutputLayerDefinition(entry, project) for key, entry in paths.items()
    }
    succeeded, result = run_in_background(
        "maximumlikelihood", scene.build_parameters(FOLDS=3, **definitions)
    )
    assert succeeded, result.log
    layers_to_load = result.context.layersToLoadOnCompletion()
    assert {entry.outputName: key for key, entry in layers_to_load.items()} == {
        name: result[name] for name in paths
    }
    for key, details in layers_to_load.items():
        layer = QgsProcessingUtils.mapLayerFromString(
            key, result.context, True, details.layerTypeHint
        )
        assert (
            (layer.featureCount() == 3)
            if isinstance(layer, QgsVectorLayer)
            else (layer.width() == 60)
        )


def test_virtual_raster_source_cannot_be_overwritten(scene):
    gdal.BuildVRT(scene.get_path("mosaic.vrt"), [scene.raster])
    message = get_scene_error_message(
        scene, INPUT=[scene.get_path("mosaic.vrt")], OUTPUT=scene.raster
    )
    assert "overwrite the input" in message


def test_table_can_be_added_to_the_training_geopackage_but_not_replace_its_layer(scene):
    format_table_uri = "ogr:dbname='{}' table=\"{}\" (geom)".format
    assert "overwrite" in get_scene_error_message(
        scene, OUTPUT_ACCURACY=format_table_uri(scene.training, "Areas")
    )
    result = classify_scene(
        scene, FOLDS=3, OUTPUT_ACCURACY=format_table_uri(scene.training, "accuracy")
    )
    table = QgsVectorLayer(result["OUTPUT_ACCURACY"])
    assert [row["code"] for row in table.getFeatures()] == [1, 2, 3]
    assert QgsVectorLayer(f"{scene.training}|layername=areas").featureCount() == 9


@pytest.mark.parametrize("suffix", ["tif", "img"])
def test_overwriting_removes_stale_overviews_masks_and_statistics(scene, suffix):
    path = scene.get_path(f"map.{suffix}")
    classify_scene(scene, OUTPUT=path)
    initial_names = list_file_names(scene.directory)
    earlier = gdal.Open(path)
    earlier.BuildOverviews("NEAREST", [2])
    earlier.GetRasterBand(1).ComputeStatistics(False)
    earlier.CreateMaskBand(gdal.GMF_PER_DATASET)
    del earlier
    assert list_file_names(scene.directory) > initial_names

    write_vector(scene.training, make_training_features((7, 8, 9)))
    assert (classify_scene(scene, OUTPUT=path).map == scene.expected + 6).all()
    assert list_file_names(scene.directory) == initial_names
    dataset = gdal.Open(path)
    assert dataset.GetRasterBand(1).GetOverviewCount() == 0
    assert dataset.GetRasterBand(1).GetMaximum() in (None, 9)


def test_open_layers_of_previous_outputs_do_not_corrupt_new_outputs(scene, project):
    outputs = {"OUTPUT_ACCURACY": scene.get_path("accuracy.gpkg"), "FOLDS": 3}
    classify_scene(scene, **outputs)
    earlier = project.addMapLayer(QgsRasterLayer(scene.output))
    project.addMapLayer(QgsVectorLayer(outputs["OUTPUT_ACCURACY"]))
    # GDAL saves these, with the class names that it read, when the layer is closed.
    earlier.dataProvider().bandStatistics(1)

    write_vector(scene.training, make_training_features(("a", "b", "c")))
    classify_scene(scene, **outputs)
    table = QgsVectorLayer(outputs["OUTPUT_ACCURACY"])
    assert [row["name"] for row in table.getFeatures()] == ["a", "b", "c"]
    project.clear()
    assert read_legend(scene.output) == {1: "a", 2: "b", 3: "c"}
    dataset = gdal.Open(scene.output)
    dataset.GetGeoTransform()
    assert dataset.GetRasterBand(1).GetCategoryNames() == ["", "a", "b", "c"]
    assert [row["name"] for row in read_table(outputs["OUTPUT_ACCURACY"])] == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["components.tif", "points.fgb", "points.shp"])
def test_write_failure_in_the_last_bytes_preserves_the_previous_file(scene, name):
    path = Path(scene.get_path(name))
    if path.suffix == ".tif":
        method, parameters = "reduce", {"INPUT": [scene.raster], "OUTPUT": str(path)}
    else:
        classes = write_raster(scene.get_path("classes.tif"), scene.expected.astype("uint8"))
        method = "designsample"
        parameters = {"INPUT": classes, "SAMPLE_SIZE": 500, "OUTPUT": str(path)}
    run_processing(method, parameters)
    size = max(file.stat().st_size for file in scene.directory.glob(f"{path.stem}.*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with assert_directory_unchanged(scene):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - 10, limits[1]))
        try:
            message = get_error_message(method, parameters)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"'{name}' could not be written" in message
