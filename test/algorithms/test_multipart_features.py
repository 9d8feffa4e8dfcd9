"""One multipart feature per class is held out by its disjoint parts."""

import numpy as np
import pytest
from osgeo import ogr

from ..support.files import make_ring_wkt, read_table, write_vector
from ..support.running import classify_scene, run_processing
from ..support.scene import TRAINING_BOXES


def write_dissolved(scene, boxes=TRAINING_BOXES):
    features = []
    for label in range(3):
        polygons = ", ".join(f"({make_ring_wkt(*box)})" for box in boxes if box[0] // 20 == label)
        features.append((f"MULTIPOLYGON ({polygons})", {"class": label + 1, "site": label}))
    return write_vector(scene.get_path("dissolved.gpkg"), features)


def split_layer(scene, path):
    outputs = {
        name: scene.get_path(f"{name}.gpkg") for name in ("OUTPUT_TRAINING", "OUTPUT_VALIDATION")
    }
    run_processing("splitsamples", {"INPUT": path, "CLASS_FIELD": "class"} | outputs)
    return list(outputs.values())


def test_parts_validate_like_separate_features(scene):
    expected = classify_scene(scene, FOLDS=3)["OVERALL_ACCURACY"]
    path = write_dissolved(scene)
    result = classify_scene(scene, TRAINING=path, FOLDS=3)
    assert result["OVERALL_ACCURACY"] == expected
    assert "each feature part kept whole" in result["ACCURACY_SOURCE"]
    np.testing.assert_array_equal(result.map, scene.expected)
    assert (
        classify_scene(scene, TRAINING=path, FOLDS=3, GROUP_FIELD="site")["OVERALL_ACCURACY"]
        is None
    )

    samples = run_processing(
        "extractsamples", scene.build_parameters(TRAINING=path, OUTPUT=scene.get_path("s.csv"))
    )
    result = classify_scene(scene, TRAINING=None, SAMPLES=[samples["OUTPUT"]], FOLDS=3)
    assert result["OVERALL_ACCURACY"] == pytest.approx(expected)
    training, validation = (
        {(row["feature"], row["part"]) for row in read_table(output)}
        for output in split_layer(scene, samples["OUTPUT"])
    )
    assert (len(training), len(validation), len(training | validation)) == (6, 3, 9)


def test_splitsamples_keeps_touching_parts_together(scene):
    corner_neighbors = [
        (column + width, row + height, 2, 2) for column, row, width, height in TRAINING_BOXES
    ]
    outputs = split_layer(scene, write_dissolved(scene, TRAINING_BOXES + corner_neighbors))
    datasets = list(map(ogr.Open, outputs))
    training, validation = (
        sorted((row["class"], row["site"], row.geometry().Area()) for row in dataset.GetLayer())
        for dataset in datasets
    )
    assert validation == [(label + 1, label, (8 * 6 + 2 * 2) * 100) for label in range(3)]
    assert training == sorted(validation * 2)
