"""CONTEXT=mrf, and the mrf algorithm."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from thematica.core.feedback import Feedback
from thematica.core.model.block_predictor import ModelPredictor
from thematica.core.options.mrf import PottsOptions
from thematica.core.pipeline.arguments import MapPaths
from thematica.core.pipeline.prediction import write_maps
from thematica.core.smoothing.edge_weights import EdgeWeights
from thematica.core.smoothing.mrf_predictor import MrfPredictor
from thematica.core.smoothing.potts import PottsSolver

from ..support.engine import open_band_stack, train_scene_model
from ..support.files import (
    make_box_wkt,
    make_point_wkt,
    read_legend,
    read_map,
    read_raster,
    write_raster,
    write_vector,
)
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_processing,
    run_qgis_process,
)
from ..support.scene import (
    CLASS_NAMES,
    compute_log_likelihoods,
    make_label_image,
    make_training_features,
)

TRUTH = np.broadcast_to(np.arange(60) // 20 + 1, (48, 60))


@pytest.fixture
def scene(scene):
    """The scene with enough noise for smoothing to change the map."""
    noise = np.random.default_rng(1).normal(0, 130, scene.values.shape)
    scene.values = (scene.values + noise).clip(1).astype(np.uint16)
    write_raster(scene.raster, scene.values)
    return scene


def build_mrf_parameters(scene, probabilities, **overrides):
    """Write `probabilities` as a raster, and return the mrf parameters that read it."""
    raster = write_raster(
        scene.get_path("shares.tif"), probabilities, names=CLASS_NAMES[: len(probabilities)]
    )
    return {"INPUT": raster, "OUTPUT": scene.get_path("smooth.tif")} | overrides


@pytest.mark.parametrize("solver", ["meanfield", "icm", "annealing"])
def test_context_applymodel_and_mrf_give_the_same_improved_map(scene, solver):
    scene.values[:, 5:9, 15:25] = 0
    write_raster(scene.raster, scene.values, nodata=0)
    write_vector(
        scene.training,
        make_training_features((70_000, 0, -1), name=np.repeat(CLASS_NAMES, 3).tolist()),
    )
    outputs = {
        "OUTPUT_PROBABILITIES": scene.get_path("p.tif"),
        "OUTPUT_MODEL": scene.get_path("m.thm"),
    }
    unsmoothed = classify_scene(scene, NAME_FIELD="name", **outputs).map
    smoothed = classify_scene(scene, CONTEXT="mrf", SOLVER=solver).map
    truth = np.where(scene.values[0] > 0, np.array([0, 70_000, 0, -1])[TRUTH], -999)
    assert (smoothed == truth).mean() > 0.99 > 0.96 > (unsmoothed == truth).mean()

    overrides = {"SOLVER": solver, "OUTPUT": scene.get_path("again.tif")}
    apply_parameters = {"INPUT": [scene.raster], "MODEL": outputs["OUTPUT_MODEL"], "CONTEXT": "mrf"}
    assert np.array_equal(run_processing("applymodel", apply_parameters | overrides).map, smoothed)
    assert np.array_equal(
        run_processing("mrf", {"INPUT": scene.get_path("p.tif")} | overrides).map, smoothed
    )
    assert read_legend(overrides["OUTPUT"]) == {-1: "water", 0: "forest", 70_000: "crop"}


@pytest.mark.parametrize("solver", ["meanfield", "icm", "annealing"])
def test_result_is_independent_of_block_shape_and_thread_count(scene, solver):
    values = np.tile(scene.values, (1, 2, 2))
    values[:, 40:60, 30:35] = 0
    stack = open_band_stack(write_raster(scene.get_path("large.tif"), values, nodata=0))
    model_predictor, results = (
        ModelPredictor(train_scene_model(scene, "minimumdistance").predictor),
        [],
    )
    potts = PottsSolver(PottsOptions(0.5, solver, sweep_count=5))
    paths = MapPaths(classes=scene.output, confidence=scene.get_path("c.tif"))
    for thread_count, shape in ((1, None), (3, (23, 17)), (2, (120, 5))):
        predictor = MrfPredictor(
            model_predictor, potts, stack.grid, EdgeWeights.from_stack(stack, thread_count)
        )
        write_maps(
            predictor,
            stack,
            paths,
            thread_count=thread_count,
            feedback=Feedback(),
            block_shape=shape,
        )
        results.append([read_map(scene.output), read_raster(scene.get_path("c.tif")).filled(-1)])
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=0, atol=1e-5)


def test_reported_accuracy_is_measured_on_the_smoothed_map(scene):
    coordinates = np.argwhere(make_label_image() == 0)[::7]
    points = [
        (make_point_wkt(col, row), {"class": int(TRUTH[row, col])})
        for row, col in coordinates.tolist()
    ]
    validation = write_vector(scene.get_path("check.gpkg"), points)
    outputs = {"OUTPUT_PROBABILITIES": scene.get_path("p.tif")}
    unsmoothed = classify_scene(scene, VALIDATION=validation, **outputs)["OVERALL_ACCURACY"]
    smoothed = classify_scene(scene, VALIDATION=validation, CONTEXT="mrf", BETA=0.3)
    expected = (smoothed.map == TRUTH)[tuple(coordinates.T)].mean()
    assert smoothed["OVERALL_ACCURACY"] == pytest.approx(expected) and unsmoothed < expected < 1
    standalone_result = run_qgis_process(
        "mrf", {"INPUT": scene.get_path("p.tif"), "BETA": 0.3, "VALIDATION": validation}
    )
    assert standalone_result["OVERALL_ACCURACY"] == pytest.approx(expected)
    accuracies = [
        classify_scene(scene, FOLDS=3, CONTEXT=context)["OVERALL_ACCURACY"]
        for context in ("none", "mrf")
    ]
    assert accuracies[0] < 0.96 and accuracies[1] > 0.995


def test_mask_only_clips_the_map_and_rejection_uses_smoothed_confidence(scene):
    outputs = {"OUTPUT_CONFIDENCE": scene.get_path("c.tif"), "CONTEXT": "mrf", "BETA": 0.3}
    full_map, confidence = (
        classify_scene(scene, **outputs).map,
        read_raster(scene.get_path("c.tif")),
    )
    mask = write_vector(scene.get_path("mask.gpkg"), [(make_box_wkt(15, 10, 30, 20), {"id": 1})])
    masked_map = classify_scene(scene, MASK=mask, REJECT=0.9, **outputs).map
    expected = np.full((48, 60), -999)
    expected[10:30, 15:45] = np.where(confidence < 0.9, 0, full_map)[10:30, 15:45]
    assert np.array_equal(masked_map, expected) and (masked_map == 0).any()


def test_edge_aware_smoothing_preserves_a_thin_line(scene):
    probabilities = np.full((2, 48, 60), 0.15, np.float32)
    road = np.eye(48, 60, 5, dtype=bool) | (np.arange(60) == 2)
    probabilities[0, ~road] = probabilities[1, road] = 0.85
    probabilities[:, 40, 20] = 0.15, 0.85
    image = np.random.default_rng(0).normal(500, 20, (3, 48, 60)) + 300 * road
    imagery = write_raster(scene.get_path("imagery.tif"), image.astype(np.uint16))
    assert (run_processing("mrf", build_mrf_parameters(scene, probabilities)).map == 2)[
        road
    ].mean() < 0.1
    assert np.array_equal(
        run_processing("mrf", build_mrf_parameters(scene, probabilities, IMAGERY=[imagery])).map
        == 2,
        road,
    )


def test_probability_scale_does_not_change_the_map_and_other_rasters_are_rejected(scene):
    per_mille = (
        (softmax(compute_log_likelihoods(scene.values), axis=0) * 1000).round().astype(np.uint16)
    )
    per_mille[:, :3] = 0
    expected = run_processing("mrf", build_mrf_parameters(scene, per_mille / 1000, BETA=0.3)).map
    tagged = write_raster(
        scene.get_path("tagged.tif"), per_mille, nodata=0, names=["10", "20", "0"]
    )
    smoothed = run_processing("mrf", {"INPUT": tagged, "BETA": 0.3, "OUTPUT": scene.output}).map
    assert (smoothed[:3] == -999).all() and (expected[:3] == -999).all()
    assert np.array_equal(smoothed[3:], np.array([0, 10, 20, 0])[expected[3:]])
    assert "does not hold probabilities" in get_error_message(
        "mrf", build_mrf_parameters(scene, scene.values[:3])
    )
    assert "has one band" in get_error_message("mrf", build_mrf_parameters(scene, per_mille[:1]))


TABLES = {
    "long": "from,to,p\ncrop,crop,0.2\ncrop,forest,0.8\nwater,crop,0.3\nwater,water,0.7\n",
    "remarks": "from,to,p,Note,\ncrop,crop,2,old,\ncrop,forest,8,,\n"
    "water,crop,3,,\nwater,water,7,,\n",
    "matrix": "earlier,Water,CROP,forest\nwater,70,30,0\ncrop,,20,80\n",
    "spreadsheet": "\ufeffTo;From ;Share\r\nCrop;crop;20%\r\nforest ;crop;80%\r\n"
    "crop;water;0,3\r\nwater;water;0,7\r\n;;\r\n",
}


@pytest.mark.parametrize("table", TABLES)
def test_previous_date_is_weighted_by_the_transition_table(scene, table):
    rng = np.random.default_rng(0)
    current, earlier = (softmax(rng.normal(size=(count, 48, 60)), axis=0) for count in (3, 2))
    earlier[:, :5] = np.nan
    previous = write_raster(
        scene.get_path("earlier.tif"), earlier[:, :, :50], names=["Water", "crop"]
    )
    Path(scene.get_path("t.csv")).write_text(TABLES[table], encoding="utf-8", newline="")
    parameters = {"PREVIOUS": previous, "TRANSITIONS": scene.get_path("t.csv"), "BETA": 0}
    expected = np.einsum("ehw,ec->chw", earlier, [[0.3, 0, 0.7], [0.2, 0.8, 0]])
    expected[:, :5] = expected[:, :, 50:] = 1
    mapped = run_processing("mrf", build_mrf_parameters(scene, current, **parameters)).map
    assert np.array_equal(mapped, (current * expected).argmax(axis=0) + 1)


@pytest.mark.parametrize(
    ("input_names", "previous_names", "is_rejected"),
    [
        (CLASS_NAMES, None, True),
        (None, CLASS_NAMES, True),
        (CLASS_NAMES, ["1", "2", "3"], True),
        (["1", "2", "4"], None, True),
        (["1", "2", "3"], None, False),
        (None, None, False),
    ],
)
def test_dates_match_only_by_codes_that_identify_classes(
    scene, input_names, previous_names, is_rejected
):
    uniform, one_hot = np.full((3, 48, 60), 1 / 3), np.eye(3)[:, TRUTH - 1]
    parameters = {
        "INPUT": write_raster(scene.get_path("current.tif"), uniform, names=input_names or ()),
        "PREVIOUS": write_raster(
            scene.get_path("earlier.tif"), one_hot, names=previous_names or ()
        ),
        "BETA": 0,
        "OUTPUT": scene.output,
    }
    if is_rejected:
        assert "cannot be matched" in get_error_message("mrf", parameters)
    else:
        assert np.array_equal(run_processing("mrf", parameters).map, TRUTH)


def test_classes_persist_by_default_and_invalid_transition_tables_are_rejected(scene):
    earlier = np.eye(3)[:, TRUTH - 1]
    previous = write_raster(scene.get_path("earlier.tif"), earlier[::-1], names=CLASS_NAMES[::-1])
    parameters = build_mrf_parameters(scene, np.full((3, 48, 60), 1 / 3), PREVIOUS=previous, BETA=0)
    assert np.array_equal(run_processing("mrf", parameters).map, TRUTH)
    for text, expected_message in (
        ("from,to,p\ncrop,urban,1\n", "'urban' is not one of the classes"),
        ("from,to,p\ncrop,crop,1\n", "what becomes of 'water', 'forest'"),
        ("from,to,p\ncrop,crop,1\nCrop,crop,2\n", "given twice"),
        ("from,to,p\ncrop,crop,lots\n", "'lots' is not a number"),
        ("was;crop;forest;water\ncrop;1.700;30;0\nforest;0;5;0\nwater;0;0;9\n", "write 1700 or"),
    ):
        table = scene.directory / f"{len(expected_message)}.csv"
        table.write_text(text)
        assert expected_message in get_error_message(
            "mrf", parameters | {"TRANSITIONS": str(table)}
        )


def test_report_lists_the_context_and_input_settings(scene):
    report = Path(scene.get_path("report.html"))
    classify_scene(
        scene, "mlp", CONTEXT="mrf", BETA=0.7, EPOCHS=3, FOLDS=0, OUTPUT_REPORT=str(report)
    )
    report_text = " ".join(re.sub("<[^>]*>", " ", report.read_text(encoding="utf-8")).split())
    assert (
        "CONTEXT mrf" in report_text
        and "BETA 0.7" in report_text
        and "EARLY_STOPPING True" in report_text
    )


def test_invalid_mrf_settings_are_rejected(scene):
    assert "NEIGHBOURHOOD must be 4, 8" in get_scene_error_message(
        scene, CONTEXT="mrf", NEIGHBOURHOOD=6
    )
    wide = write_raster(scene.get_path("wide.tif"), np.tile(scene.values, 6))
    assert "the limit is 256" in get_scene_error_message(
        scene, INPUT=[wide], CONTEXT="mrf", SWEEPS=300
    )
