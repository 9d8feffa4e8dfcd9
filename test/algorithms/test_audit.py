"""The audit detects injected faults and reports no problem on clean data."""

from pathlib import Path

import numpy as np
import pytest
from osgeo import ogr

from ..support import public
from ..support.engine import read_labeled_geometries
from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    make_box_wkt,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import get_error_message, run_processing

NAMES = ("crop", "forest", "sand", "<b>water</b>")
# Each class is a stripe of five fields, with a box in each.
BOXES = [
    make_box_wkt(20 * label + 3, 12 * field + 2, 12, 8) for label in range(4) for field in range(5)
]
LABELS = [name for name in NAMES for _ in range(5)]


def make_image(band_count):
    """Return an image whose between-field and within-field variances are equal."""
    rng = np.random.default_rng(band_count)
    fields = rng.normal(0, 8, (6, 1, 4)) + rng.normal(0, 0.7, (6, 5, 4))
    factors = np.kron(fields, np.ones((12, 20))) + rng.normal(0, 0.7, (6, 60, 80))
    mixing = np.eye(6) if band_count == 6 else rng.normal(0, 1, (band_count, 6))
    return 1000 + 10 * np.tensordot(mixing, factors, 1) + rng.normal(0, 3, (band_count, 60, 80))


def write_inputs(directory, labels=LABELS, values=None, shapes=BOXES):
    features = [
        (shape, {"class": name}) for shape, name in zip(shapes, labels, strict=True) if name
    ]
    return {
        "INPUT": [
            write_raster(directory / "image.tif", make_image(6) if values is None else values)
        ],
        "TRAINING": write_vector(directory / "areas.gpkg", features),
        "CLASS_FIELD": "class",
    }


def run_audit(directory, inputs, **overrides):
    names = "FINDINGS", "SUSPECTS", "PLACES", "SEPARABILITY"
    outputs = {f"OUTPUT_{name}": str(directory / f"{name}.gpkg") for name in names}
    return run_processing("audittraining", inputs | outputs | overrides)


def list_problems(result):
    rows = read_table(result["OUTPUT_FINDINGS"])
    return [(row["check"], row["class"]) for row in rows if row["severity"] == "problem"]


def read_geometries(path):
    dataset = ogr.Open(path)
    return [feature.GetGeometryRef().Clone() for feature in dataset.GetLayer()]


@pytest.mark.parametrize("band_count", [6, 120])
def test_clean_data_has_no_problem(tmp_path, band_count):
    result = run_audit(tmp_path, write_inputs(tmp_path, values=make_image(band_count)))
    assert list_problems(result) == [] and result["PROBLEM_COUNT"] == result["SUSPECT_COUNT"] == 0
    assert read_table(result["OUTPUT_SUSPECTS"]) == []


@pytest.mark.parametrize("band_count", [6, 120])
def test_swapped_label_is_the_only_problem_and_its_polygon_is_output(tmp_path, band_count):
    inputs = write_inputs(tmp_path, [*LABELS[:-1], "crop"], make_image(band_count))
    result = run_audit(tmp_path, inputs, OUTPUT_REPORT=str(tmp_path / "report.html"))
    assert list_problems(result) == [("mislabelled", "crop")]
    [row], [shape] = (
        read_table(result["OUTPUT_SUSPECTS"]),
        read_geometries(result["OUTPUT_SUSPECTS"]),
    )
    assert (row["feature"], row["likelier"]) == ("20", NAMES[3])
    assert shape.Equals(ogr.CreateGeometryFromWkt(BOXES[-1]))
    first_finding, page = (
        result["FINDINGS"].split("\n")[0],
        Path(result["OUTPUT_REPORT"]).read_text("utf-8"),
    )
    assert first_finding.startswith("Feature 20 is labelled 'crop'") and first_finding in result.log
    assert "Feature 20 is labelled" in page and "<b>water" not in page


def test_merged_classes_are_multimodal_unless_subclasses_are_given(tmp_path):
    merged_labels = [name.replace("sand", "crop") for name in LABELS]
    inputs = write_inputs(tmp_path, merged_labels)
    assert list_problems(run_audit(tmp_path, inputs)) == [("multimodal", "crop")]
    rows = [
        {"class": class_name, "sub": subclass}
        for class_name, subclass in zip(merged_labels, LABELS, strict=True)
    ]
    inputs["TRAINING"] = write_vector(tmp_path / "sub.gpkg", list(zip(BOXES, rows, strict=True)))
    assert list_problems(run_audit(tmp_path, inputs, SUBCLASS_FIELD="sub")) == []


def test_close_modes_within_a_class_are_advice_only(tmp_path):
    values = np.random.default_rng(0).normal(0, 1, (4, 60, 80))
    values += 40 * np.repeat(np.eye(4), 20, axis=1)[:, None]
    values[1, :24, :20] += 8
    result = run_audit(tmp_path, write_inputs(tmp_path, values=values))
    assert list_problems(result) == [] and "'crop' holds two kinds" in result["FINDINGS"]


def test_omitted_class_is_in_the_novelty_map_and_points(tmp_path):
    values = make_image(6)
    values[2, 0, :5] = np.nan
    inputs = write_inputs(tmp_path, [name * (name != "sand") for name in LABELS], values)
    result = run_audit(tmp_path, inputs, OUTPUT_UNFAMILIARITY=str(tmp_path / "far.tif"))
    assert {check for check, _ in list_problems(result)} == {"missed"}
    novelty = read_raster(result["OUTPUT_UNFAMILIARITY"])
    assert np.array_equal(novelty.mask, np.isnan(values[2]))
    assert (novelty[:, 43:57] > 1).mean() > 0.95 and (novelty[:, :40] > 1).mean() < 0.1
    assert result["UNFAMILIAR_SHARE"] == pytest.approx((novelty > 1).mean())
    points = [row for row in read_table(result["OUTPUT_PLACES"]) if row["missed"]]
    assert len(points) >= 5
    for row in points:
        col, row_index = (
            int((row["x"] - DEFAULT_GEOTRANSFORM[0]) // 10),
            int((DEFAULT_GEOTRANSFORM[3] - row["y"]) // 10),
        )
        assert 40 < col < 59 and row["unfamiliar"] == pytest.approx(novelty[row_index, col])


def test_separability_matches_the_formula_and_flags_similar_classes(tmp_path):
    values = make_image(6)[:2]
    values[:, :, 20:40] = values[:, :, :20] + 4
    result = run_audit(tmp_path, write_inputs(tmp_path, values=values))
    training_row_mask = (np.arange(60) - 2) % 12 < 8
    a, b = (values[:, training_row_mask, left : left + 12].reshape(2, -1) for left in (3, 23))
    mean_difference = a.mean(axis=1) - b.mean(axis=1)
    expected = 2 * (1 - np.exp(-mean_difference @ np.linalg.solve(np.cov(a), mean_difference) / 8))
    row = read_table(result["OUTPUT_SEPARABILITY"])[0]
    assert (row["class_a"], row["class_b"], row["rating"]) == ("crop", "forest", "very poor")
    assert row["jeffries_matusita"] == pytest.approx(expected)
    assert ("separability", "crop") in list_problems(result)


def test_one_pixel_classes_are_reported_with_duplicate_and_constant_bands(tmp_path):
    values = make_image(6)[[0, 0, 1]]
    values[2] = 7
    inputs = write_inputs(
        tmp_path, ["a", "b"], values, [make_box_wkt(3, 3, 1, 1), make_box_wkt(63, 3, 1, 1)]
    )
    result = run_audit(tmp_path, inputs, OUTPUT_REPORT=str(tmp_path / "report.html"))
    assert ("few_pixels", "a") in list_problems(result)


@pytest.mark.parametrize("imagery", [False, True])
def test_sample_layer_gives_the_same_suspect_as_a_multipoint(tmp_path, imagery):
    inputs = write_inputs(tmp_path, [*LABELS[:-1], "crop"])
    samples = run_processing("extractsamples", inputs | {"OUTPUT": str(tmp_path / "samples.gpkg")})[
        "OUTPUT"
    ]
    result = run_audit(tmp_path, {"SAMPLES": [samples]} | {"INPUT": inputs["INPUT"] * imagery})
    assert [row["feature"] for row in read_table(result["OUTPUT_SUSPECTS"])] == ["20"]
    [points] = read_geometries(result["OUTPUT_SUSPECTS"])
    assert points.GetGeometryCount() == 96 and points.Within(ogr.CreateGeometryFromWkt(BOXES[-1]))
    assert points.GetSpatialReference().GetAuthorityCode(None) == "32633"
    assert (result["UNFAMILIAR_SHARE"] is not None) == imagery


def test_scatter_plot_needs_two_bands(tmp_path):
    assert "two different" in get_error_message(
        "audittraining", write_inputs(tmp_path) | {"SCATTER_BANDS": "1-3"}
    )


@pytest.mark.parametrize("scene", ["amazon_landsat5", "amazon_sentinel2"])
@pytest.mark.parametrize("fault", ["mislabelled", "multimodal", "missed", None])
def test_faults_injected_into_public_scenes_are_detected(tmp_path, scene, fault):
    inputs = public.get_scene_inputs(scene)
    areas = read_labeled_geometries(inputs["TRAINING"], "class")
    labels = areas["labels"]["classes"]
    if fault == "mislabelled":
        labels[labels.index("forest")] = "water"
    elif fault:
        labels = [
            {"water": "forest" * (fault == "multimodal")}.get(value, value) for value in labels
        ]
    wkts = [
        ogr.CreateGeometryFromWkb(bytes.fromhex(value)).ExportToWkt() for value in areas["shapes"]
    ]
    features = [(wkt, {"class": name}) for wkt, name in zip(wkts, labels, strict=True) if name]
    inputs["TRAINING"] = write_vector(tmp_path / "planted.gpkg", features, epsg=None)
    # This class's polygons are two kinds of surface as published.
    actual = set(list_problems(run_audit(tmp_path, inputs))) - {("multimodal", "dryout")}
    expected_class = {"mislabelled": "water", "multimodal": "forest"}.get(fault)
    assert actual == ({(fault, expected_class)} if fault else set())
