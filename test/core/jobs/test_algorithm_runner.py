"""The arguments that `run_algorithm` takes and refuses."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.feedback import Feedback
from thematica.core.jobs.algorithm_runner import run_algorithm

from ...support.files import read_map


def test_prefixed_id_paths_and_feedback(scene):
    messages = []
    results = run_algorithm(
        "thematica:maximumlikelihood",
        feedback=Feedback(lambda kind, value: messages.append(kind)),
        **scene.build_parameters(INPUT=Path(scene.raster), OUTPUT=Path(scene.output)),
        MASK=None,
    )
    assert results["OUTPUT"] == scene.output
    np.testing.assert_array_equal(read_map(scene.output), scene.expected)
    assert "progress" in messages


def test_temporary_output_is_a_file(scene, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scene.directory))
    results = run_algorithm("knn", **scene.build_parameters(OUTPUT="TEMPORARY_OUTPUT"))
    assert read_map(results["OUTPUT"]).shape == scene.expected.shape


def test_qgis_is_not_imported(scene):
    script = (
        "import sys; sys.modules['qgis'] = None\n"
        "from thematica.core.jobs.algorithm_runner import run_algorithm\n"
        f"run_algorithm('maximumlikelihood', **{scene.build_parameters()!r})"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize(
    ("algorithm_id", "overrides", "expected"),
    [
        ("randomforrest", {}, "no algorithm 'randomforrest'; did you mean randomforest"),
        ("xyz", {}, "the algorithms are applymodel, "),
        ("knn", {"NEIGHBORS": 3}, "knn has no parameter NEIGHBORS; did you mean NEIGHBOURS"),
        ("knn", {"seed": 3}, "did you mean SEED"),
        ("knn", {"XYZ": 3}, "its parameters are "),
        ("knn", {"SCALING": "unit"}, "SCALING must be one of"),
        ("knn", {"INPUT": np.zeros(3)}, "INPUT must be a string or a path, not ndarray"),
        ("knn", {"INPUT": "missing.tif"}, "INPUT: 'missing.tif' does not exist"),
        ("knn", {"TRAINING": ["a.gpkg", "b.gpkg"]}, "TRAINING takes one value, not 2"),
        ("knn", {"CLASS_FIELD": "cover"}, "CLASS_FIELD: 'areas' has no field 'cover'"),
        (
            "extractsamples",
            {"FOLDS": None, "CLASS_FIELD": "", "OUTPUT": None},
            "needs CLASS_FIELD, OUTPUT",
        ),
    ],
)
def test_invalid_argument_is_named_and_nothing_is_written(scene, algorithm_id, overrides, expected):
    contents = scene.read_directory_contents()
    with pytest.raises(ThematicaError, match=expected):
        run_algorithm(algorithm_id, **scene.build_parameters(**overrides))
    assert scene.read_directory_contents() == contents


def test_input_is_not_overwritten(scene):
    for overrides in ({"OUTPUT": scene.raster}, {"OUTPUT_MATRIX": scene.training}):
        with pytest.raises(ThematicaError, match="would overwrite the input"):
            run_algorithm("knn", **scene.build_parameters(**overrides))


def test_raising_from_feedback_cancels(scene):
    def send_message(kind, value):
        if kind == "progress" and value > 0:
            raise KeyboardInterrupt

    contents = scene.read_directory_contents()
    with pytest.raises(KeyboardInterrupt):
        run_algorithm("knn", feedback=Feedback(send_message), **scene.build_parameters())
    assert scene.read_directory_contents() == contents
