"""Tables in every kind of destination, and class names that look like code."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingFeedback, QgsProcessingUtils
from sklearn.metrics import confusion_matrix, precision_score, recall_score

from ..support.files import make_box_wkt, read_table, write_vector
from ..support.running import classify_scene, run_processing
from ..support.scene import make_training_features

TRUTH = np.tile(np.arange(60) // 20 + 1, 7)


def run_validation(scene, classes, feedback=None, **outputs):
    """Validate on the rows below the training boxes."""
    write_vector(scene.training, make_training_features(classes))
    stripes = [
        (make_box_wkt(20 * index, 41, 20, 7), {"class": name}) for index, name in enumerate(classes)
    ]
    validation = write_vector(scene.get_path("truth.gpkg"), stripes)
    return run_processing(
        "maximumlikelihood", scene.build_parameters(VALIDATION=validation, **outputs), feedback
    )


def read_output_features(result, name):
    layer = QgsProcessingUtils.mapLayerFromString(result[name], result.context)
    return list(layer.getFeatures())


def build_table_outputs(scene, suffix):
    return {
        f"OUTPUT_{name.upper()}": scene.get_path(name + suffix) if suffix[0] == "." else suffix
        for name in ("matrix", "accuracy")
    }


def read_matrix_counts(result):
    return [
        [int(cell) for cell in row.attributes()[-3:]]
        for row in read_output_features(result, "OUTPUT_MATRIX")
    ]


DESTINATIONS = ["TEMPORARY_OUTPUT", "memory:", ".csv", ".CSV", ".gpkg", ".xlsx", ".ods", ".geojson"]


@pytest.mark.parametrize("suffix", DESTINATIONS)
def test_every_destination_holds_the_same_numbers_and_names(scene, suffix):
    classes = ["code", "fid", "forêt, 森林"]
    result = run_validation(scene, classes, **build_table_outputs(scene, suffix))
    mapped = scene.expected[41:].ravel()
    assert read_matrix_counts(result) == confusion_matrix(mapped, TRUTH).tolist()
    accuracy = read_output_features(result, "OUTPUT_ACCURACY")
    assert [row["name"] for row in accuracy] == classes
    for column, score in (
        ("users_accuracy", precision_score),
        ("producers_accuracy", recall_score),
    ):
        values = [float(row[column]) for row in accuracy]
        assert values == pytest.approx(score(TRUTH, mapped, average=None))
    assert result["OVERALL_ACCURACY"] == pytest.approx((mapped == TRUTH).mean())


def test_markup_and_formulas_stay_text(scene):
    classes, feedback = ["<b>a</b>", "=1+1", "@x"], QgsProcessingFeedback()
    result = run_validation(
        scene,
        classes,
        feedback,
        OUTPUT_REPORT=scene.get_path("report.html"),
        **build_table_outputs(scene, ".csv"),
    )
    page = Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    assert "&lt;b&gt;a&lt;/b&gt;" in page and "<b>a" not in page
    assert [row["name"] for row in read_table(result["OUTPUT_ACCURACY"])] == [
        "<b>a</b>", "'=1+1", "'@x",
    ]  # fmt: skip
    matrix = read_table(result["OUTPUT_MATRIX"])
    assert not [cell for row in matrix for cell in (*row, *row.values()) if cell[:1] in ("=", "@")]

    result = run_validation(scene, classes, **build_table_outputs(scene, ".xlsx"))
    assert [row["name"] for row in read_output_features(result, "OUTPUT_ACCURACY")] == classes
    for name in ("OUTPUT_MATRIX", "OUTPUT_ACCURACY"):
        with zipfile.ZipFile(result[name]) as workbook:
            assert not re.search(rb"<f[ >]", workbook.read("xl/worksheets/sheet1.xml"))


def test_markup_stays_text_in_the_log(scene):
    off_image_feature = (make_box_wkt(100, 100, 5, 5), {"class": "<b>a</b>"})
    write_vector(scene.training, [*make_training_features(("x", "y", "z")), off_image_feature])
    feedback = QgsProcessingFeedback()
    assert "<b>a</b>" in run_processing("maximumlikelihood", scene.build_parameters(), feedback).log
    assert "&lt;b&gt;a" in feedback.htmlLog() and "<b>a" not in feedback.htmlLog()


@pytest.mark.parametrize("suffix", [".csv", ".gpkg", ".xlsx"])
def test_tables_are_written_even_when_nothing_was_measured(scene, suffix):
    result = classify_scene(scene, **build_table_outputs(scene, suffix))
    assert result["OVERALL_ACCURACY"] is None
    assert Path(result["OUTPUT_MATRIX"]).is_file()
    assert not any(row["users_accuracy"] for row in read_output_features(result, "OUTPUT_ACCURACY"))
