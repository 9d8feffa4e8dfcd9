"""Jobs past a limit are refused before the work, with the limit named."""

import re
import time
from pathlib import Path

import numpy as np
import pytest

from thematica.core import limits

from ..support.files import make_box_wkt, make_point_wkt, write_raster, write_vector
from ..support.running import get_scene_error_message
from ..support.scene import make_training_features
from ..support.worker import write_huge_raster


@pytest.fixture(autouse=True)
def time_limit():
    start = time.monotonic()
    yield
    assert time.monotonic() - start < 30


def test_identifier_field_exceeds_the_class_limit(scene):
    rows = [
        (make_point_wkt(index % 60, index // 60), {"class": index, "two": index % 2})
        for index in range(2880)
    ]
    write_vector(scene.training, rows)
    assert "2,880 different values, and the limit is 500" in get_scene_error_message(scene)
    message = get_scene_error_message(scene, CLASS_FIELD="two", SUBCLASS_FIELD="class")
    assert "2,880" in message and "limit is 500" in message


def test_band_count_above_the_limit_is_rejected(scene):
    write_raster(scene.raster, np.zeros((2001, 2, 2), np.uint8))
    assert "2,001 bands; the limit is 2,000" in get_scene_error_message(scene)


def test_feature_count_above_the_limit_is_rejected(scene, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 8)
    assert "9 features; the limit is 8" in get_scene_error_message(scene)


def test_feature_row_count_above_the_limit_is_rejected(scene):
    columns = [(make_box_wkt(100 + 2 * index, 0, 1, 100_000), {"class": 1}) for index in range(600)]
    write_vector(scene.training, make_training_features() + columns)
    assert "more than 50,000,000 rows" in get_scene_error_message(
        scene, INPUT=[write_huge_raster(scene)]
    )


@pytest.mark.parametrize(
    ("method", "name", "value", "expected_range"),
    [
        ("randomforest", "TREES", 10**12, "from 1 to 5000"),
        ("randomforest", "TREES", 2.5, "whole number"),
        ("svm", "C", -1, "from 1e-06"),
        ("svm", "GAMMA", "nan", "not a number"),
        ("maximumlikelihood", "THREADS", 100_000, "from 0 to 256"),
        ("maximumlikelihood", "FOLDS", 10**6, "from 0 to 100"),
        ("maximumlikelihood", "REJECT", 50, "from 0 to 1"),
        ("minimumdistance", "METRIC", "manhattan", "euclidean, mahalanobis, angle"),
    ],
)
def test_invalid_settings_are_rejected_before_the_worker_starts(
    scene, launcher, method, name, value, expected_range
):
    launcher.set_preamble("exit 1")
    message = get_scene_error_message(scene, method, **{name: value})
    assert name in message and expected_range in message


def test_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text(encoding="utf-8")
    documented_values = set(re.findall(r"\d(?:[\d,]*\d)?", page))
    values = {name: value for name, value in vars(limits).items() if name.isupper()}
    values["MAX_MODEL_BYTES"] >>= 20
    values["MAX_TEXT_BYTES"] >>= 20
    values["MAX_METADATA_BYTES"] >>= 20
    assert [name for name, value in values.items() if f"{value:,}" not in documented_values] == []
