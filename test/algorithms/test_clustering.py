"""Clustering and labelling, as users run them."""

from pathlib import Path

import numpy as np
import pytest

from thematica.core.estimators.clusterers import CLUSTERERS

from ..support.files import (
    make_box_wkt,
    read_legend,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)
from ..support.running import get_error_message, run_in_background, run_processing
from ..support.scene import CLASS_NAMES, make_label_image, make_training_features

# Clusters 1 and 2 are crop, 3 is forest, 4 is water and some forest, and 5 has no training pixel.
CLUSTERS = np.repeat([1, 2, 3, 4], [7, 13, 9, 31])[None].repeat(48, axis=0).astype(np.uint8)
CLUSTERS[:, 55:], CLUSTERS[47] = 5, 255


@pytest.fixture
def labeling_parameters(scene):
    clusters = write_raster(scene.get_path("clusters.tif"), CLUSTERS, nodata=255)
    return {"INPUT": clusters, "OUTPUT": scene.output}


def write_table(scene, text):
    Path(scene.get_path("table.csv")).write_text(text, encoding="utf-8")
    return scene.get_path("table.csv")


def recode_clusters(*codes):
    return np.where(CLUSTERS == 255, -999, np.array([0, *codes]).take(CLUSTERS, mode="clip"))


@pytest.mark.parametrize("method", CLUSTERERS)
def test_clusterer_outputs_a_map_signatures_and_an_applicable_model(scene, method):
    files = {"MODEL": "m.thm", "SIGNATURES": "s.csv", "REPORT": "r.html"}
    outputs = {f"OUTPUT_{name}": scene.get_path(file) for name, file in files.items()}
    result = run_processing(method, {"INPUT": [scene.raster], "OUTPUT": scene.output} | outputs)
    mapped, rows, within_variance = result.map, read_table(outputs["OUTPUT_SIGNATURES"]), 0
    assert read_legend(scene.output) == {int(row["cluster"]): row["name"] for row in rows}
    assert result["CLUSTER_COUNT"] == len(rows) == len(np.unique(mapped))
    for row in rows:
        cluster_pixels = scene.values[:, mapped == int(row["cluster"])]
        assert float(row["share"]) == pytest.approx(cluster_pixels.shape[1] / mapped.size)
        assert float(row["mean_3"]) == pytest.approx(cluster_pixels[2].mean())
        within_variance += cluster_pixels.var(axis=1).sum() * float(row["share"])
    total = scene.values.var(axis=(1, 2)).sum()
    assert result["EXPLAINED_VARIANCE"] == pytest.approx(1 - within_variance / total)
    report = Path(outputs["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    assert "<h2>Clusters" in report and ("U-matrix" in report) == (method == "som")
    apply_parameters = {"INPUT": [scene.raster], "MODEL": outputs["OUTPUT_MODEL"]}
    assert (
        run_processing("applymodel", apply_parameters | {"OUTPUT": scene.get_path("again.tif")}).map
        == mapped
    ).all()


def test_clusters_are_fitted_inside_the_mask_and_smoothed_by_context(scene):
    mask = write_vector(scene.get_path("mask.gpkg"), [(make_box_wkt(0, 0, 40, 48), {"id": 1})])
    parameters = {"INPUT": [scene.raster], "OUTPUT": scene.output, "MASK": mask, "CLUSTERS": 2}
    truth = np.repeat([2, 1, -999], 20)
    unsmoothed_accuracy = (run_processing("kmeans", parameters).map == truth).mean()
    succeeded, smoothed_result = run_in_background("kmeans", parameters | {"CONTEXT": "mrf"})
    assert succeeded and 0.95 < unsmoothed_accuracy < (smoothed_result.map == truth).mean()


def test_training_areas_label_clusters_and_the_output_table_is_valid_input(
    scene, labeling_parameters
):
    training = write_vector(
        scene.get_path("named.gpkg"), make_training_features(("crop", "<b>forest", "water"))
    )
    files = {"CLUSTERS": "c.csv", "CONFIDENCE": "c.tif", "REPORT": "r.html"}
    outputs = {f"OUTPUT_{name}": scene.get_path(file) for name, file in files.items()}
    parameters = {"TRAINING": training, "CLASS_FIELD": "class", "MIN_PURITY": 0.9}
    result = run_processing("labelclusters", labeling_parameters | parameters | outputs)
    assert (result.map == recode_clusters(2, 2, 1, 3, 0)).all()
    assert read_legend(scene.output) == {0: "Unclassified", 1: "<b>forest", 2: "crop", 3: "water"}
    assert (result["MIXED_CLUSTERS"], result["UNLABELLED_CLUSTERS"]) == (1, 1)
    # Two of the eight columns of each forest box lie in the water's cluster.
    assert result["OVERALL_ACCURACY"] == pytest.approx(22 / 24)
    rows, confidence = read_table(scene.get_path("c.csv")), read_raster(scene.get_path("c.tif"))
    assert [row["status"] for row in rows] == ["labelled"] * 3 + ["mixed", "unlabelled"]
    assert (float(rows[3]["purity"]), rows[3]["runner_up"]) == (0.8, "<b>forest")
    assert confidence[0, 50] == pytest.approx(0.8) and confidence.mask[0, 56]
    assert "<b>" not in Path(scene.get_path("r.html")).read_text(encoding="utf-8")
    table_result = run_processing(
        "labelclusters", labeling_parameters | {"TABLE": scene.get_path("c.csv")}
    )
    assert (table_result.map == recode_clusters(2, 2, 1, 3, 0)).all()


def test_validation_excludes_training_pixels_and_counts_unclassified_pixels(
    scene, labeling_parameters
):
    stripes = [(make_box_wkt(20 * index, 0, 20, 48), {"class": index + 1}) for index in range(3)]
    parameters = {
        "VALIDATION": write_vector(scene.get_path("v.gpkg"), stripes),
        "MIXED": "unclassified",
    }
    result = run_processing(
        "labelclusters", scene.build_parameters(**labeling_parameters, **parameters, MIN_PURITY=0.9)
    )
    is_assessed, truth = (make_label_image() == 0) & (CLUSTERS != 255), np.arange(60) // 20 + 1
    assert (result.map == recode_clusters(1, 1, 2, 0, 0)).all()
    assert result["OVERALL_ACCURACY"] == pytest.approx((result.map == truth)[is_assessed].mean())


def test_cross_validation_excludes_votes_of_the_held_out_feature(scene, labeling_parameters):
    cluster_per_feature = np.arange(48)[:, None] // 16 * 3 + np.arange(60) // 20 + 1
    write_raster(labeling_parameters["INPUT"], cluster_per_feature.astype(np.uint8))
    assert (
        run_processing("labelclusters", scene.build_parameters(**labeling_parameters, FOLDS=3))[
            "OVERALL_ACCURACY"
        ]
        == 0
    )


def test_class_balanced_votes_assign_a_cluster_to_a_small_class(scene, labeling_parameters):
    boxes = [
        (make_box_wkt(20, 0, 11, 20), {"class": 300}),
        (make_box_wkt(40, 0, 2, 2), {"class": -1}),
    ]
    parameters = scene.build_parameters(
        **labeling_parameters, TRAINING=write_vector(scene.get_path("few.gpkg"), boxes)
    )
    assert "won no cluster: '-1'" in run_processing("labelclusters", parameters).log
    assert (
        run_processing("labelclusters", parameters | {"VOTES": "classes"}).map
        == recode_clusters(0, 0, 300, -1, 0)
    ).all()


@pytest.mark.parametrize(
    "text",
    [
        " Class ;CLUSTER\r\ncrop;1\r\nCrop ;2.0\r\n;\r\nforest; 3\r\nwater;4\r\nUnclassified;5\r\n",
        "Title,,\n,,\ncluster,class,class name\n1,1,crop\n2,1,\n3,2,forest\n4,3,water\n9,3,\n",
    ],
)
def test_label_table_accepts_formatting_variants(scene, labeling_parameters, text):
    result = run_processing(
        "labelclusters", labeling_parameters | {"TABLE": write_table(scene, text)}
    )
    assert (result.map == recode_clusters(1, 1, 2, 3, 0)).all()
    assert read_legend(scene.output) == dict(enumerate(("Unclassified", *CLASS_NAMES)))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("cluster,class\n1,crop\n1,water\n", "cluster 1 two classes"),
        ("a,b\n1,crop\n", "needs fields named cluster and class"),
        ("cluster,class\n1,crop\none,water\n", "'one' is not one of"),
        (None, "either TRAINING areas or a TABLE"),
    ],
)
def test_invalid_label_table_is_rejected(scene, labeling_parameters, text, expected_message):
    assert expected_message in get_error_message(
        "labelclusters", labeling_parameters | {"TABLE": text and write_table(scene, text)}
    )
