"""Accuracy tables and values, against scikit-learn's metrics on SciPy's map."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from ..support.files import make_box_wkt, make_point_wkt, read_table, write_vector
from ..support.running import classify_scene, get_scene_error_message, run_processing
from ..support.scene import (
    CLASS_NAMES,
    TRAINING_BOXES,
    compute_expected_map,
    compute_log_likelihoods,
    make_label_image,
    make_training_features,
)

TRUTH = np.broadcast_to(np.arange(60) // 20 + 1, (48, 60))
VALIDATION_ROWS = np.s_[9:16]


def make_stripe_features(classes, row=9, height=7, field="class"):
    return [
        (make_box_wkt(20 * index, row, 20, height), {field: class_value})
        for index, class_value in enumerate(classes)
    ]


def build_table_outputs(scene):
    return {"OUTPUT_MATRIX": scene.get_path("m.gpkg"), "OUTPUT_ACCURACY": scene.get_path("a.gpkg")}


def assert_accuracy_measures(result, truth, mapped, classes=(1, 2, 3)):
    """Compare `result` with scikit-learn's metrics; in `mapped`, 0 is unclassified."""
    truth, mapped = truth.ravel(), mapped.ravel()
    assert result["OVERALL_ACCURACY"] == pytest.approx(metrics.accuracy_score(truth, mapped))
    assert result["KAPPA"] == pytest.approx(metrics.cohen_kappa_score(truth, mapped))
    rows = [*classes] + [0] * (0 in mapped)
    counts = [
        [value for name, value in row.items() if name.startswith("ref_")]
        for row in read_table(result["OUTPUT_MATRIX"])
    ]
    assert (
        counts == metrics.confusion_matrix(truth, mapped, labels=rows).T[:, : len(classes)].tolist()
    )
    table = read_table(result["OUTPUT_ACCURACY"])
    columns = ("users_accuracy", "producers_accuracy", "f1", "reference_pixels")
    np.testing.assert_allclose(
        np.array([[row[name] for row in table] for name in columns], float),
        metrics.precision_recall_fscore_support(
            truth, mapped, labels=list(classes), zero_division=np.nan
        ),
    )


def predict_held_out_folds(scene, folds):
    """Return the true and predicted classes of each fold, trained on the other boxes."""
    truth, mapped = [], []
    for fold in folds:
        held_out_mask = np.zeros((48, 60), bool)
        for col, row, width, height in (TRAINING_BOXES[index] for index in fold):
            held_out_mask[row : row + height, col : col + width] = True
        truth.append(make_label_image()[held_out_mask])
        mapped.append(
            compute_expected_map(scene.values, make_label_image() * ~held_out_mask)[held_out_mask]
        )
    return np.concatenate(truth), np.concatenate(mapped)


def test_validation_counts_rejected_pixels_as_errors(scene):
    layer = write_vector(
        scene.get_path("check.geojson"), make_stripe_features((1, 2, 3)), to_epsg=4326
    )
    result = classify_scene(scene, VALIDATION=layer, REJECT=0.7, **build_table_outputs(scene))
    is_confident = softmax(compute_log_likelihoods(scene.values), axis=0).max(axis=0) >= 0.7
    assert_accuracy_measures(
        result, TRUTH[VALIDATION_ROWS], (scene.expected * is_confident)[VALIDATION_ROWS]
    )
    assert result["ACCURACY_SOURCE"] == "validation on the layer 'check'"
    assert read_table(result["OUTPUT_MATRIX"])[-1]["name"] == "Unclassified"


def test_text_reference_is_matched_by_name_over_the_union_of_classes(scene):
    named_features = make_training_features((30, 20, 10), label=np.repeat(CLASS_NAMES, 3).tolist())
    reference = make_stripe_features(("asphalt", "FOREST", "Water "), field="truth")
    result = classify_scene(
        scene, TRAINING=write_vector(scene.get_path("named.gpkg"), named_features),
        NAME_FIELD="label",
        VALIDATION=write_vector(scene.get_path("check.gpkg"), reference), VALIDATION_FIELD="truth",
        **build_table_outputs(scene),
    )  # fmt: skip
    truth = np.where(TRUTH == 1, 4, TRUTH)
    assert_accuracy_measures(
        result, truth[VALIDATION_ROWS], scene.expected[VALIDATION_ROWS], (3, 2, 1, 4)
    )
    rows = [(row["code"], row["name"]) for row in read_table(result["OUTPUT_ACCURACY"])]
    assert rows == [(10, "water"), (20, "forest"), (30, "crop"), (None, "asphalt")]


def test_numeric_reference_is_matched_by_code_and_never_by_order(scene):
    reference = [*make_stripe_features((2, 3, 7)), (make_point_wkt(90, 90), {"class": 9})]
    layer = write_vector(scene.get_path("check.gpkg"), reference)
    result = classify_scene(scene, VALIDATION=layer, **build_table_outputs(scene))
    truth = np.array([0, 2, 3, 7])[TRUTH]
    assert_accuracy_measures(
        result, truth[VALIDATION_ROWS], scene.expected[VALIDATION_ROWS], (1, 2, 3, 7, 9)
    )
    assert "count as errors: '7'." in result.log
    assert "Class '9' of 'check' has no pixel to assess, because its features" in result.log


def test_training_pixels_and_pixels_outside_the_mask_are_not_assessed(scene):
    common_parameters = build_table_outputs(scene) | {
        "VALIDATION": write_vector(
            scene.get_path("all.gpkg"), make_stripe_features((1, 2, 3), 0, 48)
        ),
        "MASK": write_vector(
            scene.get_path("k.shp"), [(make_box_wkt(0, 0, 60, 30), {"id": 1})], to_epsg=3857
        ),
    }
    model, is_in_mask = scene.get_path("m.thm"), np.arange(48)[:, None] < 30
    is_assessed = is_in_mask & (make_label_image() == 0)
    apply_parameters = {"INPUT": [scene.raster], "MODEL": model, "OUTPUT": scene.output}
    for name, parameters in (
        ("maximumlikelihood", scene.build_parameters(OUTPUT_MODEL=model)),
        ("applymodel", apply_parameters),
    ):
        result = run_processing(name, parameters | common_parameters)
        assert np.array_equal(result.map, np.where(is_in_mask, scene.expected, -999))
        assert_accuracy_measures(result, TRUTH[is_assessed], scene.expected[is_assessed])
        assert "overlap training areas: 288." in result.log and "MASK: 1080." in result.log


@pytest.mark.parametrize(
    ("parameter", "features", "expected_message"),
    [
        ("VALIDATION", make_training_features(), "all overlap the training areas"),
        (
            "VALIDATION",
            make_stripe_features(CLASS_NAMES),
            "(crop, forest, water) is one of the map's (1, 2, 3)",
        ),
        ("VALIDATION", make_stripe_features((1, 2, 3), 100), "off the map"),
        ("MASK", make_stripe_features((1,), 100), "MASK covers none of the imagery"),
    ],
)
def test_validation_or_mask_layer_without_usable_pixels_is_rejected(
    scene, parameter, features, expected_message
):
    assert expected_message in get_scene_error_message(
        scene, **{parameter: write_vector(scene.get_path("v.gpkg"), features)}
    )


def test_cross_validation_holds_out_whole_polygons(scene):
    result = classify_scene(scene, FOLDS=3, **build_table_outputs(scene))
    assert_accuracy_measures(
        result, *predict_held_out_folds(scene, [(0, 3, 6), (1, 4, 7), (2, 5, 8)])
    )
    assert "3-fold" in result["ACCURACY_SOURCE"] and "optimistic" in result["ACCURACY_SOURCE"]
    # With a fold for each polygon, the result cannot depend on the fold assignment.
    result = classify_scene(scene, FOLDS=20, **build_table_outputs(scene))
    assert_accuracy_measures(
        result, *predict_held_out_folds(scene, [[index] for index in range(9)])
    )


def test_features_of_a_group_are_in_the_same_fold(scene):
    sites = ["a", "A ", "b", "b", "a", "b", "a", "b", "b"]
    layer = write_vector(scene.get_path("sites.gpkg"), make_training_features(site=sites))
    result = classify_scene(
        scene, TRAINING=layer, GROUP_FIELD="site", FOLDS=5, **build_table_outputs(scene)
    )
    assert_accuracy_measures(
        result, *predict_held_out_folds(scene, [(0, 1, 4, 6), (2, 3, 5, 7, 8)])
    )
    assert result["ACCURACY_SOURCE"].startswith("2-fold cross-validation, each group")


def test_class_with_one_polygon_is_marked_as_not_validated(scene):
    layer = write_vector(scene.get_path("few.gpkg"), make_training_features()[:7])
    result = classify_scene(scene, TRAINING=layer, FOLDS=5, **build_table_outputs(scene))
    *other_rows, single_feature_row = read_table(result["OUTPUT_ACCURACY"])
    assert single_feature_row["note"] == "could not be validated: it has only one feature"
    assert (
        single_feature_row["users_accuracy"],
        single_feature_row["producers_accuracy"],
        single_feature_row["f1"],
    ) == (None,) * 3
    assert [row["reference_pixels"] for row in other_rows] == [144, 144]


def test_accuracy_is_null_without_held_out_pixels(scene):
    result = classify_scene(scene, FOLDS=0, **build_table_outputs(scene))
    assert result["OVERALL_ACCURACY"] is None and result["KAPPA"] is None
    assert result["ACCURACY_SOURCE"].startswith("not measured")
    assert read_table(result["OUTPUT_MATRIX"]) == []
    assert "FOLDS must be at least 2" in get_scene_error_message(scene, FOLDS=1)
