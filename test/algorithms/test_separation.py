"""splitsamples, and blocks and buffers in cross-validation."""

from collections import Counter

import numpy as np
import pytest
from osgeo import ogr, osr
from scipy.ndimage import distance_transform_edt

from ..support.files import (
    DEFAULT_GEOTRANSFORM,
    UTM_EPSG,
    create_spatial_reference,
    make_box_wkt,
    make_point_wkt,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import classify_scene, get_error_message, run_processing
from ..support.scene import TRAINING_BOXES, compute_expected_map, make_label_image

PIXEL_SIZE = DEFAULT_GEOTRANSFORM[1]


def make_lattice_features(make_wkt=lambda col, row: make_box_wkt(col, row, 3, 3)):
    return [
        (
            make_wkt(index % 10 * 4, index // 10 * 4),
            {"class": "abc"[index % 3], "n": index, "site": index // 6},
        )
        for index in range(60)
    ]


def build_split_parameters(directory, features, to_epsg=None):
    return {
        "INPUT": write_vector(directory / "all.gpkg", features, to_epsg=to_epsg),
        "CLASS_FIELD": "class",
        "OUTPUT_TRAINING": str(directory / "training.gpkg"),
        "OUTPUT_VALIDATION": str(directory / "validation.gpkg"),
    }


def read_split_geometries(result):
    """Yield each output layer's geometries in UTM, keyed by field `n`."""
    for name in ("OUTPUT_TRAINING", "OUTPUT_VALIDATION"):
        dataset = ogr.Open(result[name])
        layer = dataset.GetLayer()
        to_utm = osr.CoordinateTransformation(
            layer.GetSpatialRef(), create_spatial_reference(UTM_EPSG)
        )
        shapes = {feature["n"]: feature.GetGeometryRef().Clone() for feature in layer}
        for shape in shapes.values():
            shape.Transform(to_utm)
        yield shapes


def test_split_is_stratified_by_class_and_keeps_attributes(tmp_path):
    features = make_lattice_features()
    result = run_processing("splitsamples", build_split_parameters(tmp_path, features))
    training, validation = (read_table(result[f"OUTPUT_{n}"]) for n in ("TRAINING", "VALIDATION"))
    assert Counter(row["class"] for row in validation) == dict.fromkeys("abc", 6)
    assert sorted(training + validation, key=lambda row: row["n"]) == [row for _, row in features]
    assert (result["TRAINING_COUNT"], result["VALIDATION_COUNT"]) == (42, 18)


def test_no_block_or_group_is_divided(tmp_path):
    split_parameters, size = (
        build_split_parameters(tmp_path, make_lattice_features()),
        11 * PIXEL_SIZE,
    )
    first, second = (
        {tuple(np.array(shape.Centroid().GetPoint_2D()) // size) for shape in subset.values()}
        for subset in read_split_geometries(
            run_processing("splitsamples", split_parameters | {"BLOCK_SIZE": size})
        )
    )
    assert first and second and not first & second
    first, second = read_split_geometries(
        run_processing("splitsamples", split_parameters | {"GROUP_FIELD": "site"})
    )
    assert len(second) == 18 and not {n // 6 for n in first} & {n // 6 for n in second}
    assert "lower BLOCK_SIZE" in get_error_message(
        "splitsamples", split_parameters | {"BLOCK_SIZE": 9e6}
    )
    assert "nothing to train on" in get_error_message(
        "splitsamples", split_parameters | {"BUFFER": 1e4}
    )


@pytest.mark.parametrize(("epsg", "uses_points"), [(None, False), (4326, False), (3857, True)])
def test_buffer_is_in_ground_meters(tmp_path, epsg, uses_points):
    features = make_lattice_features(make_point_wkt) if uses_points else make_lattice_features()
    buffer = (5.5 if uses_points else 2) * PIXEL_SIZE
    result = run_processing(
        "splitsamples", build_split_parameters(tmp_path, features, epsg) | {"BUFFER": buffer}
    )
    training, validation = read_split_geometries(result)
    nearest = min(a.Distance(b) for a in training.values() for b in validation.values())
    assert nearest == pytest.approx(32**0.5 * PIXEL_SIZE if uses_points else buffer, rel=0.005)
    assert result["EXCLUDED_COUNT"] == 60 - len(training) - len(validation)


def compute_expected_accuracy(scene, folds, buffer=0):
    is_correct = []
    for fold in folds:
        held_out_mask = np.zeros((48, 60), bool)
        for col, row, width, height in (TRAINING_BOXES[index] for index in fold):
            held_out_mask[row : row + height, col : col + width] = True
        is_outside_buffer = distance_transform_edt(~held_out_mask) > buffer
        is_correct += (
            compute_expected_map(scene.values, make_label_image() * is_outside_buffer)
            == make_label_image()
        )[held_out_mask].tolist()
    return np.mean(is_correct)


def test_cross_validation_does_not_train_within_the_buffer(scene):
    # Enough noise for the excluded pixels to change the accuracy.
    noise = np.random.default_rng(1).integers(0, 900, scene.values.shape, np.uint16)
    scene.values = scene.values + noise
    write_raster(scene.raster, scene.values)
    result = classify_scene(scene, FOLDS=9, BUFFER=14.5 * PIXEL_SIZE)
    single_feature_folds = [[index] for index in range(9)]
    assert result["OVERALL_ACCURACY"] == pytest.approx(
        compute_expected_accuracy(scene, single_feature_folds, 14.5)
    )
    assert compute_expected_accuracy(
        scene, single_feature_folds, 14.5
    ) != compute_expected_accuracy(scene, single_feature_folds)
    assert (result.map == compute_expected_map(scene.values)).all()


def test_cross_validation_holds_out_whole_blocks(scene):
    size, cells = 30 * PIXEL_SIZE, {}
    for index, extent in enumerate(TRAINING_BOXES):
        center = np.array(ogr.CreateGeometryFromWkt(make_box_wkt(*extent)).Centroid().GetPoint_2D())
        cells.setdefault(tuple(center // size), []).append(index)
    result = classify_scene(scene, FOLDS=9, BLOCK_SIZE=size)
    assert len(cells) < 9 and "m block kept whole" in result["ACCURACY_SOURCE"]
    assert result["OVERALL_ACCURACY"] == pytest.approx(
        compute_expected_accuracy(scene, cells.values())
    )
