"""Class codes, names, subclasses, and the settings that weight or scale them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neighbors import NearestCentroid

from ..support.files import (
    make_box_wkt,
    make_point_wkt,
    read_legend,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import classify_scene, get_scene_error_message
from ..support.scene import compute_log_likelihoods, make_label_image, make_training_features


def write_training_layer(scene, features):
    return write_vector(scene.get_path("other.gpkg"), features)


@pytest.mark.parametrize(
    ("classes", "codes"),
    [
        ((0, 255, 254), (0, 255, 254)),
        ((300.0, 0.0, 65535.0), (300, 0, 65535)),
        (("70000", "\N{MINUS SIGN}1", " 0.0"), (70000, -1, 0)),
    ],
)
def test_class_codes_are_distinct_from_nodata_and_unclassified(scene, classes, codes):
    result = classify_scene(
        scene, TRAINING=write_training_layer(scene, make_training_features(classes)), REJECT=0.8,
        MASK=write_vector(scene.get_path("mask.gpkg"), [(make_box_wkt(0, 0, 60, 44), {"id": 1})]),
    )  # fmt: skip
    names = {name: code for code, name in read_legend(scene.output).items()}
    is_confident = softmax(compute_log_likelihoods(scene.values), axis=0).max(axis=0) >= 0.8
    expected = np.where(is_confident, np.array(codes)[scene.expected - 1], names["Unclassified"])
    assert names["Unclassified"] not in codes and not is_confident.all()
    assert np.array_equal(result.map[:44], expected[:44]) and (result.map[44:] == -999).all()


def test_spelling_variants_merge_and_names_are_in_every_output(scene):
    spellings = ["Forest", "forest ", "FOREST", "Prés", "Pre\u0301s", "ｐrés.", *["水域"] * 3]
    outputs = {
        "OUTPUT_ACCURACY": scene.get_path("a.csv"),
        "OUTPUT_MATRIX": scene.get_path("m.gpkg"),
    }
    result = classify_scene(
        scene, TRAINING=write_training_layer(scene, make_training_features(cover=spellings)),
        CLASS_FIELD="Cover", FOLDS=3, OUTPUT_REPORT=scene.get_path("r.html"), **outputs,
    )  # fmt: skip
    names = ["Forest", "Prés", "水域"]
    assert np.array_equal(result.map, scene.expected)
    assert read_legend(scene.output) == dict(enumerate(names, 1))
    assert "'FOREST', 'Forest', 'forest ' are one class" in result.log
    for path in outputs.values():
        assert [row["name"] for row in read_table(path)] == names
    assert all(name in Path(scene.get_path("r.html")).read_text(encoding="utf-8") for name in names)


def test_name_field_gives_one_name_per_code(scene):
    names = ["crop", "crop", None, "wood", "Wood ", "wood", None, None, None]
    classify_scene(
        scene,
        TRAINING=write_training_layer(scene, make_training_features((10, 20, 30), label=names)),
        NAME_FIELD="label",
    )
    assert read_legend(scene.output) == {10: "crop", 20: "wood", 30: "30"}
    names[2] = "grass"
    message = get_scene_error_message(
        scene,
        TRAINING=write_training_layer(scene, make_training_features(label=names)),
        NAME_FIELD="label",
    )
    assert "Class 1 has more than one name" in message and "'crop', 'grass'" in message


@pytest.mark.parametrize(
    ("features", "expected_message"),
    [
        (
            make_training_features((1.0, 2.5, 3.0)),
            "fractions such as 2.5, but classes are whole numbers or text",
        ),
        (make_training_features((None,) * 3), "is blank in every feature"),
        (make_training_features((1, 2, 2**40)), "past the limit"),
        (
            [(make_point_wkt(1, 1), {"class": code}) for code in range(3000)],
            "the limit is 500 classes",
        ),
        ([(make_point_wkt(1, 1), {"cover": 1})], "has no field 'class'; it has fid, cover"),
    ],
)
def test_invalid_class_field_is_rejected(scene, features, expected_message):
    assert expected_message in get_scene_error_message(
        scene, TRAINING=write_training_layer(scene, features)
    )


def test_tiny_classes_and_duplicate_bands_are_regularized(scene):
    values = np.random.default_rng(0).normal(0, 1, (20, 48, 60)) + 9 * (np.arange(60) // 20)
    values[19] = values[0]
    shapes = {
        "large": make_box_wkt(0, 0, 20, 20),
        "five": make_box_wkt(25, 0, 5, 1),
        "one": make_point_wkt(50, 5),
    }
    features = [(wkt, {"class": name}) for name, wkt in shapes.items()]
    result = classify_scene(
        scene, INPUT=[write_raster(scene.get_path("cube.tif"), values)], FOLDS=5,
        TRAINING=write_training_layer(scene, features),
    )  # fmt: skip
    assert (result.map == np.array([2, 1, 3])[np.arange(60) // 20]).all()
    log_lines = [line for line in result.log.splitlines() if "regularised" in line]
    assert all(any(f"'{name}'" in line for line in log_lines) for name in ("five", "one"))
    assert result["OVERALL_ACCURACY"] is None


def test_subclasses_are_fitted_separately_and_mapped_as_their_class(scene):
    features = make_training_features((1, 2, 1), kind=["dry"] * 6 + ["wet"] * 3)
    result = classify_scene(
        scene, TRAINING=write_training_layer(scene, features), SUBCLASS_FIELD="kind"
    )
    dry, other, wet = np.exp(compute_log_likelihoods(scene.values))
    assert np.array_equal(result.map, np.where((dry + wet) / 2 > other, 1, 2))


@pytest.mark.parametrize("text", ["Water = 0,9; crop: 0,02; FOREST=0,08", "2%, 8%, 90%"])
def test_explicit_priors_weight_the_likelihoods(scene, text):
    layer = write_training_layer(scene, make_training_features(("crop", "forest", "water")))
    scores = compute_log_likelihoods(scene.values) + np.log([0.02, 0.08, 0.9])[:, None, None]
    assert np.array_equal(
        classify_scene(scene, TRAINING=layer, PRIORS=text).map, scores.argmax(0) + 1
    )


def test_sample_priors_are_applied_and_unknown_classes_are_rejected(scene):
    label_image = make_label_image()
    label_image[18:, 20:40] = 0
    scores = compute_log_likelihoods(scene.values, label_image) + np.log([3, 1, 3])[:, None, None]
    layer = write_training_layer(scene, make_training_features()[:4] + make_training_features()[6:])
    assert np.array_equal(
        classify_scene(scene, TRAINING=layer, PRIORS="Samples").map, scores.argmax(0) + 1
    )
    assert "'4' is not one of the classes" in get_scene_error_message(scene, PRIORS="1=1; 2=1; 4=1")


@pytest.mark.parametrize(("scaling", "is_standardized"), [("none", False), ("standard", True)])
def test_scaling_sets_the_distance(scene, scaling, is_standardized):
    pixels, label_image = scene.values.reshape(4, -1).T.astype(float), make_label_image().ravel()
    pixels /= pixels[label_image > 0].std(axis=0) if is_standardized else 1
    expected = (
        NearestCentroid().fit(pixels[label_image > 0], label_image[label_image > 0]).predict(pixels)
    )
    result = classify_scene(scene, "minimumdistance", METRIC="euclidean", SCALING=scaling)
    assert np.array_equal(result.map.ravel(), expected)
