from pathlib import Path

import numpy as np
import pytest

from ..support.files import make_box_wkt, read_legend, read_raster, write_raster, write_vector
from ..support.running import classify_scene, get_error_message, run_processing, run_qgis_process
from ..support.scene import CLASS_NAMES, make_training_features

# The initial model has two boxes of each of two classes; the update adds boxes and a class.
INITIAL_INDICES, UPDATE_INDICES = [0, 1, 6, 7], [2, 3, 4, 5, 8]


def write_training_subset(scene, file, indices, classes=(1, 2, 3), **columns):
    features = make_training_features(classes, **columns)
    return write_vector(scene.get_path(file), [features[index] for index in indices])


def train_initial_model(scene, method, classes=(1, 2, 3), columns=None, **settings):
    training = write_training_subset(
        scene, "earlier.gpkg", INITIAL_INDICES, classes, **columns or {}
    )
    outputs = {"OUTPUT": None, "OUTPUT_MODEL": scene.get_path("first.thm")}
    return classify_scene(scene, method, TRAINING=training, **outputs, **settings)["OUTPUT_MODEL"]


def build_update_parameters(scene, model, training, **overrides):
    outputs = {
        "OUTPUT": scene.get_path("updated.tif"),
        "OUTPUT_MODEL": scene.get_path("updated.thm"),
    }
    return scene.build_parameters(FOLDS=None, MODEL=model, TRAINING=training, **outputs | overrides)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("minimumdistance", {}),
        ("minimumdistance", {"METRIC": "mahalanobis"}),
        ("minimumdistance", {"METRIC": "angle"}),
        ("maximumlikelihood", {"PRIORS": "samples", "REJECT_CHI2": 0.01}),
        ("polynomial", {"DEGREE": 3}),
        ("pnn", {"SIGMA": 80, "SCALING": "none", "PRIORS": "equal"}),
    ],
    ids=str,
)
def test_updated_model_equals_a_model_trained_on_all_samples(scene, method, settings):
    full_result = classify_scene(
        scene, method, OUTPUT_PROBABILITIES=scene.get_path("whole.tif"), **settings
    )
    model, update_layer = (
        train_initial_model(scene, method, **settings),
        write_training_subset(scene, "later.gpkg", UPDATE_INDICES),
    )
    Path(scene.get_path("earlier.gpkg")).unlink()
    updated = run_processing("updatemodel", build_update_parameters(scene, model, update_layer))
    assert (
        np.array_equal(updated.map, full_result.map) and "New classes: '2' (code 2)" in updated.log
    )
    outputs = {"OUTPUT_PROBABILITIES": scene.get_path("p.tif")}
    run_processing(
        "applymodel", {"INPUT": [scene.raster], "MODEL": updated["OUTPUT_MODEL"], **outputs}
    )
    expected = read_raster(scene.get_path("whole.tif"))
    np.testing.assert_allclose(read_raster(scene.get_path("p.tif")), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("method", "settings"), [("artmap", {}), ("pnn", {}), ("maximumlikelihood", {"SUBCLASSES": 3})]
)
def test_text_classes_keep_their_codes_and_a_new_class_gets_the_next_code(scene, method, settings):
    model = train_initial_model(scene, method, CLASS_NAMES, **settings)
    update_layer = write_training_subset(
        scene, "later.gpkg", UPDATE_INDICES, ("CROP ", "forest", "Water")
    )
    updated = run_processing("updatemodel", build_update_parameters(scene, model, update_layer))
    assert read_legend(updated["OUTPUT"]) == {1: "crop", 2: "water", 3: "forest"}
    assert (updated.map == np.array([1, 3, 2]).repeat(20)).mean() > 0.85
    assert ("chose SIGMA" in updated.log) == (method == "pnn")


def test_subclasses_are_matched_by_name(scene):
    columns, field = {"kind": list("abbaaaabb")}, {"SUBCLASS_FIELD": "kind"}
    full_result = classify_scene(
        scene, TRAINING=write_training_subset(scene, "all.gpkg", range(9), **columns), **field
    )
    model = train_initial_model(scene, "maximumlikelihood", columns=columns, **field)
    update_layer = write_training_subset(scene, "later.gpkg", UPDATE_INDICES, **columns)
    assert np.array_equal(
        run_processing(
            "updatemodel", build_update_parameters(scene, model, update_layer, **field)
        ).map,
        full_result.map,
    )


def test_update_from_the_shell_skips_previously_learned_features(scene):
    model = train_initial_model(scene, "maximumlikelihood")
    validation = write_vector(
        scene.get_path("check.gpkg"), [(make_box_wkt(0, 0, 20, 48), {"class": 1})]
    )
    results = run_qgis_process(
        "updatemodel", build_update_parameters(scene, model, scene.training, VALIDATION=validation)
    )
    assert np.array_equal(read_raster(results["OUTPUT"]), scene.expected)
    held_out_mask = np.ones((48, 20), bool)
    held_out_mask[(np.arange(48) - 2) % 16 < 6, 3:11] = False
    assert results["OVERALL_ACCURACY"] == pytest.approx(
        (scene.expected[:, :20] == 1)[held_out_mask].mean()
    )
    repeat_parameters = build_update_parameters(
        scene, results["OUTPUT_MODEL"], scene.training, OUTPUT_MODEL=None
    )
    assert "already learnt every one" in get_error_message("updatemodel", repeat_parameters)


def test_samples_update_a_model_unless_they_are_in_other_units(scene):
    model, update_layer = (
        train_initial_model(scene, "maximumlikelihood"),
        write_training_subset(scene, "later.gpkg", UPDATE_INDICES),
    )
    parameters = {"TRAINING": update_layer, "CLASS_FIELD": "class"}
    for name, values in (("same", scene.values), ("other", scene.values / 1e4)):
        raster = write_raster(scene.get_path(f"{name}.tif"), values)
        run_processing(
            "extractsamples",
            parameters | {"INPUT": [raster], "OUTPUT": scene.get_path(f"{name}.csv")},
        )
    same, other = (
        build_update_parameters(scene, model, None, SAMPLES=[scene.get_path(name)])
        for name in ("same.csv", "other.csv")
    )
    assert np.array_equal(run_processing("updatemodel", same).map, scene.expected)
    assert "other units" in get_error_message("updatemodel", other)


def test_incompatible_update_is_rejected_and_the_model_is_unchanged(scene):
    numbers, names = (
        write_training_subset(scene, "numbers.gpkg", UPDATE_INDICES),
        write_training_subset(scene, "names.gpkg", UPDATE_INDICES, CLASS_NAMES),
    )
    renamed = write_training_subset(scene, "renamed.gpkg", UPDATE_INDICES, name=["urban"] * 9)
    named = {"columns": {"name": np.repeat(CLASS_NAMES, 3).tolist()}, "NAME_FIELD": "name"}
    for method, initial_settings, update_layer, overrides, expected_message in (
        ("svm", {}, numbers, {}, "cannot learn without its old training data"),
        ("pnn", {"classes": CLASS_NAMES}, numbers, {}, "choose the field of names"),
        ("pnn", {}, names, {}, "choose the field of codes"),
        ("pnn", named, renamed, {"NAME_FIELD": "name"}, "'crop' in the model, but 'urban'"),
        ("pnn", {"PRIORS": "1=2; 3=1"}, numbers, {}, "PRIORS gives no weight for '2'"),
        ("pnn", {}, numbers, {"OUTPUT_MODEL": scene.get_path("first.thm")}, "would overwrite"),
    ):
        model = Path(train_initial_model(scene, method, **initial_settings))
        before = model.read_bytes()
        assert expected_message in get_error_message(
            "updatemodel", build_update_parameters(scene, str(model), update_layer, **overrides)
        )
        assert model.read_bytes() == before and not Path(scene.get_path("updated.thm")).exists()
