"""Unlabelled values, spellings of changes and numbering in references."""

import numpy as np
import pytest

from thematica.core.accuracy.matching import match_classes
from thematica.core.errors import ThematicaError
from thematica.core.legend import MapClass
from thematica.core.vector.labels import FeatureClasses

from ..support.files import make_box_wkt, make_point_wkt, read_table, write_raster, write_vector
from ..support.running import (
    classify_scene,
    get_error_message,
    get_scene_error_message,
    run_processing,
)
from ..support.samples import label_sample_points, write_named_map
from ..support.scene import CLASS_NAMES, make_training_features

STRIPES = np.tile(np.arange(60) // 20 + 1, (48, 1)).astype(np.uint8)
CHANGES = ["No change", "forest → water", "closed to open forest → built-up"]


def write_points(path, labels):
    """Write a point in each column of rows 10 and 44, with its value in the `labels` array."""
    rows = [
        (make_point_wkt(column, row), {"class": labels[row, column].item()})
        for row in (10, 44)
        for column in range(60)
    ]
    return write_vector(path, rows)


def label_top_half(value):
    return np.where(np.arange(48)[:, None] < 24, STRIPES.astype(np.int16), value)


def match_names(map_names, reference_names):
    """Return the name of the class that each of `reference_names` is matched to."""
    mapped = [MapClass(code, name) for code, name in enumerate(map_names)]
    reference = FeatureClasses(
        [MapClass(None, name) for name in reference_names], np.empty(0), False
    )
    classes, indices = match_classes(mapped, reference, "reference")
    return [classes[index].name for index in indices]


@pytest.mark.parametrize("value", [0, -1, 255])
def test_unlabeled_value_is_excluded_and_counted(scene, value):
    path, labels = write_raster(scene.output, STRIPES), label_top_half(value)
    for reference, count in (
        ({"REFERENCE": write_points(scene.get_path("points.gpkg"), labels)}, "60"),
        ({"REFERENCE_RASTER": write_raster(scene.get_path("labels.tif"), labels)}, "1,440"),
    ):
        outputs = {"OUTPUT_ACCURACY": scene.get_path("accuracy.csv")}
        result = run_processing("assessaccuracy", {"INPUT": path} | reference | outputs)
        assert result["OVERALL_ACCURACY"] == 1 and f"no class {value}: {count}." in result.log
        assert len(read_table(result["OUTPUT_ACCURACY"])) == 3


def test_unlabeled_value_is_excluded_from_validation_and_comparison(scene):
    points = write_points(scene.get_path("points.gpkg"), label_top_half(0))
    expected = pytest.approx(np.mean(scene.expected[10] == STRIPES[10]))
    assert classify_scene(scene, VALIDATION=points)["OVERALL_ACCURACY"] == expected
    pair = {"INPUT": scene.output, "SECOND": write_raster(scene.get_path("truth.tif"), STRIPES)}
    result = run_processing("comparemaps", pair | {"REFERENCE": points})
    assert (result["FIRST_ACCURACY"], result["SECOND_ACCURACY"]) == (expected, 1)


def test_unlabeled_polygon_among_names_hides_no_labeled_pixel(scene):
    rows = [(make_box_wkt(0, 0, 60, 48), {"class": "0"}), *make_training_features(CLASS_NAMES)]
    reference = write_vector(scene.get_path("reference.gpkg"), rows)
    path = write_named_map(scene.output, STRIPES, ["", *CLASS_NAMES])
    assert (
        run_processing("assessaccuracy", {"INPUT": path, "REFERENCE": reference})[
            "OVERALL_ACCURACY"
        ]
        == 1
    )


def test_unlabeled_points_of_a_probability_sample_leave_areas_unbiased(scene):
    path, sample = write_raster(scene.output, STRIPES), scene.get_path("sample.gpkg")
    run_processing("designsample", {"INPUT": path, "SAMPLE_SIZE": 150, "OUTPUT": sample})
    label_sample_points(sample, label_top_half(-1))
    outputs = {"OUTPUT_ACCURACY": scene.get_path("accuracy.gpkg")}
    result = run_processing("assessaccuracy", {"INPUT": path, "REFERENCE": sample} | outputs)
    hectares = [row["area_ha"] for row in read_table(result["OUTPUT_ACCURACY"])]
    assert hectares == pytest.approx([9.6] * 3)


def test_zero_is_a_class_if_it_is_named_or_mapped(scene):
    labels = label_top_half(0)
    for codes, names in ((STRIPES, ["urban", *CLASS_NAMES]), (STRIPES % 3, ["", *CLASS_NAMES])):
        parameters = {
            "INPUT": write_raster(scene.output, codes),
            "REFERENCE_RASTER": write_named_map(scene.get_path("labels.tif"), labels, names),
        }
        result = run_processing("assessaccuracy", parameters)
        assert result["OVERALL_ACCURACY"] == pytest.approx(np.mean(codes == labels))


def test_presence_absence_reference_is_rejected_if_the_map_lacks_zero(scene):
    reference = write_raster(scene.get_path("presence.tif"), (STRIPES == 1).astype(np.uint8))
    path = write_raster(scene.output, np.ones_like(STRIPES))
    message = get_error_message("assessaccuracy", {"INPUT": path, "REFERENCE_RASTER": reference})
    assert "only 0 and 1" in message


@pytest.mark.parametrize(
    "separator", [" -> ", "->", "→", " => ", " --> ", " > ", " to ", "_to_", "-"]
)
def test_spellings_of_a_change_match(separator):
    pairs = [("crop", "Crop"), ("Forest", "water"), ("closed to open forest", "built-up")]
    assert match_names(CHANGES, [separator.join(pair) for pair in pairs]) == CHANGES


def test_change_that_the_map_lacks_is_one_class():
    names = match_names(CHANGES, ["unchanged", "water -> forest", "water → forest", "cloud"])
    assert names == ["No change", "water → forest", "water → forest", "cloud"]


def test_separators_in_other_maps_names_are_not_changes():
    assert match_names(["stable", "dune"], ["dune", "dune-dune"]) == ["dune", "dune-dune"]


def test_change_given_as_codes_is_rejected():
    with pytest.raises(ThematicaError, match="type the names"):
        match_names(CHANGES, ["No change", "2 -> 3"])


def test_change_map_is_assessed_with_ascii_arrows(scene):
    pair = {
        "INPUT": write_named_map(scene.get_path("first.tif"), STRIPES, ["", *CLASS_NAMES]),
        "SECOND": write_named_map(scene.get_path("second.tif"), STRIPES | 1, ["", *CLASS_NAMES]),
    }
    run_processing("comparemaps", pair | {"OUTPUT": scene.output})
    reference = write_vector(
        scene.training, make_training_features(("crop -> crop", "forest->water", "no change"))
    )
    result = run_processing("assessaccuracy", {"INPUT": scene.output, "REFERENCE": reference})
    assert result["OVERALL_ACCURACY"] == 1


def test_labels_with_a_code_match_plain_names_both_ways():
    assert match_names(["crop", "forest"], ["1 - forest"]) == ["forest"]
    assert match_names(["111 - urban", "211 - crop"], ["Crop"]) == ["211 - crop"]


def test_numeric_reference_with_contradicting_names_is_matched_by_name():
    mapped = [MapClass(1, "crop"), MapClass(2, "forest")]
    for names, expected in ((["forest", "crop"], [1, 0]), (["culture", "forêt"], [0, 1])):
        classes = [MapClass(code, name) for code, name in enumerate(names, start=1)]
        assert (
            match_classes(mapped, FeatureClasses(classes, np.empty(0), True), "")[1].tolist()
            == expected
        )


def test_numbers_must_follow_the_generated_codes(scene):
    write_vector(scene.training, make_training_features(("wheat", "forest", "water")))
    points = write_points(scene.get_path("points.gpkg"), STRIPES)
    assert "another numbering" in get_scene_error_message(scene, VALIDATION=points)
    classify_scene(scene)
    parameters = {"INPUT": scene.output, "REFERENCE": points}
    assert "another numbering" in get_error_message("assessaccuracy", parameters)
    assert "another numbering" in get_error_message(
        "comparemaps", parameters | {"SECOND": scene.output}
    )

    parameters["REFERENCE"] = write_points(scene.get_path("codes.gpkg"), (STRIPES + 1) % 3 + 1)
    expected = np.mean((scene.expected == STRIPES)[[10, 44]])
    assert run_processing("assessaccuracy", parameters)["OVERALL_ACCURACY"] == pytest.approx(
        expected
    )
