"""The example models, each against the expected result of its steps."""

import numpy as np
from qgis.core import QgsApplication

from thematica.algorithms.workflows import WORKFLOW_DIRECTORY

from ..support.files import make_point_wkt, read_map, read_table, write_raster, write_vector
from ..support.running import run_in_background, run_processing, run_qgis_process
from ..support.scene import make_scene_image, make_training_features

STRIPES = np.broadcast_to(np.arange(60) // 20 + 1, (48, 60))


def test_toolbox_offers_every_workflow_with_its_outputs():
    provider = QgsApplication.processingRegistry().providerById("thematica")
    workflows = [
        algorithm for algorithm in provider.algorithms() if algorithm.groupId() == "workflows"
    ]
    assert {algorithm.name() for algorithm in workflows} == {
        path.stem for path in WORKFLOW_DIRECTORY.iterdir()
    }
    assert len(workflows) == 4
    assert all(
        algorithm.validate()[0] and algorithm.destinationParameterDefinitions()
        for algorithm in workflows
    )


def test_texture_separates_classes_that_differ_only_in_roughness(scene):
    values = np.random.default_rng(0).normal(0, 1, (2, 48, 60)) * 4.0**STRIPES + 1000
    bands = [
        write_raster(scene.get_path(f"b{index}.tif"), values[index : index + 1])
        for index in range(2)
    ]
    coordinates = [(col, row) for col in range(1, 60, 4) for row in (11, 28, 45)]
    points = [(make_point_wkt(col, row), {"truth": col // 20 + 1}) for col, row in coordinates]
    parameters = scene.build_parameters(INPUT=bands, OUTPUT=None, FOLDS=None) | {
        "REFERENCE": write_vector(scene.get_path("points.gpkg"), points),
        "REFERENCE_FIELD": "truth",
        "BANDS": "1",
        "EFFORT": "quick",
        "map": scene.output,
        "accuracy": scene.get_path("accuracy.csv"),
    }
    succeeded, result = run_in_background("textureworkflow", parameters)
    assert succeeded, result.log
    assert (read_map(scene.output) == STRIPES).mean() > 0.85
    assert "contrast" in result.log and len(read_table(result["accuracy"])) >= 3


def test_cluster_workflow_runs_as_a_file_and_equals_its_steps(scene):
    common_parameters = scene.build_parameters(OUTPUT=None, FOLDS=None)
    run_qgis_process(
        str(WORKFLOW_DIRECTORY / "clusterworkflow.model3"),
        common_parameters | {"CLUSTERS": 9, "map": scene.output},
    )
    clusters = run_processing(
        "kmeans", {"INPUT": scene.raster, "CLUSTERS": 9, "OUTPUT": scene.get_path("k.tif")}
    )
    labeling_parameters = common_parameters | {
        "INPUT": clusters["OUTPUT"],
        "OUTPUT": scene.get_path("labelled.tif"),
    }
    assert (
        read_map(scene.output) == run_processing("labelclusters", labeling_parameters).map
    ).all()


def test_change_workflow_finds_a_flood_and_ignores_a_cloud(scene):
    later, quality = make_scene_image(1), np.full((1, 48, 60), 4, np.uint8)
    later[:, 41:, :16] = later[:, 41:, 44:]
    later[:, :10, 20:32], quality[:, :10, 20:32] = 9000, 9
    result = run_processing(
        "changeworkflow",
        scene.build_parameters(INPUT=None, OUTPUT=None, FOLDS=None, EFFORT="quick")
        | {
            "FIRST": [scene.raster],
            "SECOND": [write_raster(scene.get_path("later.tif"), later)],
            "SECOND_QUALITY": [write_raster(scene.get_path("later_SCL.tif"), quality)],
            **{name: scene.get_path(f"{name}.tif") for name in ("first_map", "second_map")},
            "change_map": scene.output,
        },
    )
    change = read_map(result["change_map"])
    assert ((change == -999) == (quality[0] == 9)).all()
    assert (change[41:, :16] > 0).mean() > 0.85 and (change[10:41] > 0).mean() < 0.1


def test_third_scene_is_mapped_with_the_classes_of_both_training_scenes(scene):
    result = run_processing(
        "scenesworkflow",
        {
            "FIRST": [scene.raster],
            "FIRST_TRAINING": write_vector(
                scene.get_path("first.gpkg"), make_training_features()[:6]
            ),
            "SECOND": [write_raster(scene.get_path("second.tif"), make_scene_image(1))],
            "SECOND_TRAINING": write_vector(
                scene.get_path("second.gpkg"), make_training_features()[3:]
            ),
            **dict.fromkeys(("FIRST_FIELD", "SECOND_FIELD"), "class"),
            "INPUT": [write_raster(scene.get_path("third.tif"), make_scene_image(2))],
            "EFFORT": "quick",
            "model": scene.get_path("both.thm"),
            "map": scene.output,
        },
    )
    assert (read_map(result["map"]) == STRIPES).mean() > 0.85


def test_change_workflow_maps_both_dates_with_one_method_and_context(scene):
    # On the later date each training pixel lies among other classes, where smoothing harms.
    earlier = make_scene_image()
    later = earlier.copy()
    later[:, 24:] = np.roll(earlier[:, 24:], 20, axis=2)
    later[:, 25::4, 1::4] = earlier[:, 25::4, 1::4]
    points = [
        (make_point_wkt(column, row), {"class": column // 20 + 1})
        for row in range(25, 48, 4)
        for column in range(1, 60, 4)
    ]
    training = write_vector(scene.get_path("points.gpkg"), points)
    parameters = scene.build_parameters(TRAINING=training, FOLDS=None, EFFORT="quick")
    dates = {"FIRST": [scene.raster], "SECOND": [write_raster(scene.get_path("later.tif"), later)]}
    per_pixel = parameters | {"FEATURES": "spectral"}
    choices = [run_processing("classify", per_pixel | {"INPUT": date}) for date in dates.values()]
    assert [choice["CHOSEN_CONTEXT"] for choice in choices] == ["mrf", "none"]
    outputs = {
        name: scene.get_path(f"{name}.tif") for name in ("first_map", "second_map", "change_map")
    }
    result = run_processing("changeworkflow", parameters | dates | outputs)
    assert (read_map(result["change_map"])[:16] == 0).all()
