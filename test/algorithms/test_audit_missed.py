"""The audit's search of an image for classes that the training data lacks."""

import re

import numpy as np
import pytest
from qgis.core import QgsVectorLayer

from thematica.benchmarks.accuracy import read_geometries
from thematica.core.jobs.run import run_job
from thematica.core.pipeline import novelty_scan
from thematica.core.raster.blocks import BlockLoop

from ..support import public
from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    make_box_wkt,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import run_processing


def write_stripe_inputs(directory, third_spectrum, class_distance=20):
    """Write stripes of two trained classes and one of `third_spectrum`, with unit noise."""
    means = np.repeat(
        np.transpose([[0, 0, 0, 0], [class_distance, 0, 0, 0], third_spectrum]), 30, axis=1
    )
    values = np.random.default_rng(0).normal(means[:, None], 1, (4, 80, 90))
    areas = [
        (make_box_wkt(left, top, 12, 8), {"class": name})
        for name, left in (("a", 8), ("b", 38))
        for top in range(2, 80, 16)
    ]
    return {
        "INPUT": [write_raster(directory / "image.tif", values)],
        "TRAINING": write_vector(directory / "areas.gpkg", areas),
        "CLASS_FIELD": "class",
    }


def find_missed_class_columns(directory, inputs):
    result = run_processing(
        "audittraining", inputs | {"OUTPUT_PLACES": str(directory / "places.gpkg")}
    )
    rows = read_table(result["OUTPUT_PLACES"])
    return [(row["x"] - DEFAULT_GEOTRANSFORM[0]) / 10 for row in rows if row["missed"]]


@pytest.mark.parametrize(
    "third_spectrum", [[20, 2.5, 0, 0], [10, 0, 0, 0]], ids=["overlapping", "between"]
)
def test_overlapping_or_mixture_like_class_is_detected(tmp_path, third_spectrum):
    columns = find_missed_class_columns(tmp_path, write_stripe_inputs(tmp_path, third_spectrum))
    assert columns and min(columns) > 60


@pytest.mark.parametrize("class_distance", [4, 20, 200])
def test_borders_between_training_classes_are_not_reported(tmp_path, class_distance):
    assert (
        find_missed_class_columns(
            tmp_path, write_stripe_inputs(tmp_path, [0, 0, 0, 0], class_distance)
        )
        == []
    )


@pytest.mark.parametrize("third_distance", [0, 12])
def test_sample_layers_are_compared_with_single_pixels(tmp_path, third_distance):
    inputs = write_stripe_inputs(tmp_path, [0, third_distance, 0, 0])
    samples = run_processing("extractsamples", inputs | {"OUTPUT": str(tmp_path / "samples.gpkg")})[
        "OUTPUT"
    ]
    columns = find_missed_class_columns(tmp_path, {"SAMPLES": [samples], "INPUT": inputs["INPUT"]})
    assert bool(columns) == bool(third_distance) and all(column > 60 for column in columns)


@pytest.mark.parametrize("lattice_pixel_count", [7200, 800, 60])
def test_novelty_is_independent_of_block_shape_and_lattice(
    tmp_path, monkeypatch, lattice_pixel_count
):
    files, path = write_stripe_inputs(tmp_path, [0, 12, 0, 0]), tmp_path / "far.tif"
    inputs = {
        "INPUT": [{"uri": files["INPUT"][0]}],
        "TRAINING": read_geometries(files["TRAINING"], "class"),
    }
    outputs = {"OUTPUT_UNFAMILIARITY": str(path), "OUTPUT_PLACES": ""}
    job = {"kind": "audit", "inputs": inputs, "settings": {}, "outputs": outputs}
    run_job(job)
    expected = read_raster(path)
    monkeypatch.setattr(BlockLoop, "block_shape", (32, 16))
    monkeypatch.setattr(novelty_scan, "_LATTICE_PIXELS", lattice_pixel_count)
    point_rows = run_job(job).tables["OUTPUT_PLACES"].rows
    assert np.array_equal(read_raster(path), expected) and point_rows
    for *_, score, x, y in point_rows:
        assert (
            score
            == expected[
                int((DEFAULT_GEOTRANSFORM[3] - y) // 10), int((x - DEFAULT_GEOTRANSFORM[0]) // 10)
            ]
        )


@pytest.mark.parametrize(
    ("scene", "field", "name"),
    [
        ("chiapas_landsat7", "class", "'barren'"),
        ("nc_landsat7", "label", "'water'"),
        ("indian_pines", "name", "'Woods'"),
    ],
)
def test_class_omitted_from_a_public_scene_is_reported(scene, field, name):
    inputs = public.get_scene_inputs(scene)

    def get_reported_percentage(training):
        findings = run_processing("audittraining", inputs | {"TRAINING": training})["FINDINGS"]
        return sum(map(float, re.findall(r"Patches that cover ([\d.]+)%", findings)))

    filtered_layer = QgsVectorLayer(inputs["TRAINING"])
    assert filtered_layer.setSubsetString(f'"{field}" <> {name}')
    # Half of Indian Pines has no label, and some of that resembles no class.
    baseline_percentage = get_reported_percentage(inputs["TRAINING"])
    assert (baseline_percentage > 0) == (scene == "indian_pines") and get_reported_percentage(
        filtered_layer
    ) > 2 * baseline_percentage


@pytest.mark.parametrize("has_omitted_class", [False, True])
def test_omitted_class_is_detected_inside_a_broad_class(tmp_path, has_omitted_class):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, (60, 60))
    values = 10 * np.array([np.cos(angles), np.sin(angles)])
    values[:, :, 20:40] = 50
    if has_omitted_class:
        values[:, :, 40:] = 0
    values += rng.normal(0, 0.5, values.shape)
    areas = [
        (make_box_wkt(left, top, 10, 3), {"class": name})
        for name, left in (("ring", 4), ("far", 24))
        for top in range(0, 60, 4)
    ]
    parameters = {
        "INPUT": [write_raster(tmp_path / "image.tif", values)],
        "TRAINING": write_vector(tmp_path / "areas.gpkg", areas),
        "CLASS_FIELD": "class",
        "OUTPUT_PLACES": str(tmp_path / "places.gpkg"),
    }
    result = run_processing("audittraining", parameters)
    fractions = {row["share"] for row in read_table(result["OUTPUT_PLACES"]) if row["missed"]}
    assert list(fractions) == pytest.approx([1 / 3] * has_omitted_class, abs=0.01)
    assert ("may be missing" in result["FINDINGS"]) == has_omitted_class


@pytest.mark.parametrize("band_count", [4, 40])
def test_random_points_on_clean_imagery_give_few_false_positives(tmp_path, band_count):
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(20):
        values = rng.normal(0, 1, (band_count, 60, 60))
        values[0, :, 30:] += 20
        points = [
            (make_box_wkt(left, top, 1, 1), {"class": "ab"[left // 30]})
            for left, top in rng.integers(60, size=(50, 2)).tolist()
        ]
        inputs = {
            "INPUT": [{"uri": write_raster(tmp_path / "image.tif", values)}],
            "TRAINING": read_geometries(write_vector(tmp_path / "points.gpkg", points), "class"),
        }
        job = {"kind": "audit", "inputs": inputs, "settings": {}, "outputs": {}}
        false_positive_count += "may be missing" in run_job(job).values["FINDINGS"]
    assert false_positive_count <= 5
