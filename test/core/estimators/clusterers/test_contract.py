"""What every clustering method must do."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from thematica.core.accuracy.matrix import ErrorMatrix
from thematica.core.errors import ThematicaError
from thematica.core.estimators.clusterers import CLUSTERERS
from thematica.core.feedback import Feedback
from thematica.core.jobs.run import run_job
from thematica.core.model.serialization import load_model
from thematica.core.report.page import render_classification_report

from ....support.engine import predict_image
from ....support.files import read_map, read_raster, write_raster
from ....support.scene import make_scene_image
from ...model.test_serialization import (
    mutate_array,
    mutate_bytes,
    mutate_document,
    read_zip_entries,
    write_zip,
)

pytestmark = pytest.mark.parametrize("method", CLUSTERERS)
VALUES = make_scene_image(height=20)


def build_job(directory, method, values=VALUES, nodata=None, outputs=(), **settings):
    files = {"OUTPUT": "map.tif", "OUTPUT_MODEL": "model.thm"} | dict(outputs)
    return {
        "kind": "cluster",
        "inputs": {"INPUT": [{"uri": write_raster(directory / "in.tif", values, nodata=nodata)}]},
        "settings": {"METHOD": method, "CLUSTERS": 6, "STARTS": 2, "VIGILANCE": 0.6} | settings,
        "outputs": {name: str(directory / file) for name, file in files.items()},
    }


def run_clustering(directory, *arguments, **settings):
    feedback = Feedback()
    run_job(build_job(directory, *arguments, **settings), feedback)
    return read_map(directory / "map.tif"), " ".join(text for _, text in feedback.messages)


def test_a_saved_model_gives_the_map_and_its_probabilities(tmp_path, method):
    plain_map, _ = run_clustering(tmp_path, method)
    mapped, _ = run_clustering(tmp_path, method, outputs={"OUTPUT_PROBABILITIES": "p.tif"})
    model, probabilities = load_model(str(tmp_path / "model.thm")), read_raster(tmp_path / "p.tif")
    codes, prediction = (
        np.array([map_class.code for map_class in model.predictor.classes]),
        predict_image(model, VALUES),
    )
    assert (plain_map == mapped).all() and (codes[prediction.labels] == mapped.ravel()).all()
    assert np.array_equal(np.unique(mapped), codes)
    assert np.array_equal(prediction.probabilities, probabilities.reshape(len(codes), -1))
    assert np.allclose(probabilities.sum(axis=0), 1, atol=1e-5)
    assert (codes[probabilities.argmax(axis=0)] == mapped).all()


def test_model_file_depends_on_the_seed_and_not_the_thread_count(tmp_path, method):
    files = []
    for thread_count, seed in ((1, 3), (3, 3), (1, 4)):
        run_clustering(tmp_path, method, THREADS=thread_count, SEED=seed, SAMPLE_SIZE=1000)
        files.append(read_zip_entries(tmp_path / "model.thm"))
    assert files[0] == files[1] and files[0]["means.npy"] != files[2]["means.npy"]


def test_constant_and_empty_bands_and_a_large_offset_change_nothing(tmp_path, method):
    expected, _ = run_clustering(tmp_path, method)
    extra = np.full((2, 20, 60), [[[7]], [[np.nan]]])
    mapped, log = run_clustering(tmp_path, method, np.vstack([extra, VALUES + 1e9]))
    assert (mapped == expected).all() and "constant" in log and "nodata everywhere" in log


def test_nodata_is_excluded_from_the_fit_and_the_map(tmp_path, method):
    expected, _ = run_clustering(tmp_path, method)
    values = np.hstack([VALUES, VALUES[:, :5]])
    values[2, 20:] = 65535
    mapped, _ = run_clustering(tmp_path, method, values, 65535)
    assert (mapped[:20] == expected).all() and (mapped[20:] == -999).all()


@pytest.mark.parametrize("bands", [1, 3])
def test_fewer_distinct_pixels_than_clusters_are_a_cluster_each(tmp_path, method, bands):
    spectrum_indices = np.arange(1200).reshape(20, 60) % 3
    mapped, _ = run_clustering(
        tmp_path, method, np.array([spectrum_indices * 50.0] * bands), CLUSTERS=16
    )
    assert len(np.unique(mapped)) == len(np.unique(mapped * 3 + spectrum_indices)) == 3


def test_constant_or_empty_imagery_raises(tmp_path, method):
    for nodata, message in ((None, "all alike"), (5, "No pixel of INPUT has a value")):
        with pytest.raises(ThematicaError, match=message):
            run_clustering(tmp_path, method, np.full((2, 9, 9), 5.0), nodata)


def test_cancelling_stops_the_fit(tmp_path, method):
    def cancel_on_progress(kind, value):
        if kind == "progress" and value > 0.2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run_job(build_job(tmp_path, method), Feedback(cancel_on_progress))
    assert [path.name for path in tmp_path.iterdir()] == ["in.tif"]


def test_clustering_needs_only_numpy_and_scipy(tmp_path, method):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'numba', 'torch']));"
        f"sys.path[:0] = {sys.path!r}; from thematica.core.jobs.run import run_job;"
        f"run_job({build_job(tmp_path, method)!r})"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(np.unique(read_map(tmp_path / "map.tif"))) > 1


@pytest.mark.filterwarnings("ignore")
def test_mutated_model_file_raises_a_one_line_error_or_is_usable(tmp_path, method):
    run_clustering(tmp_path, method)
    original, path = Path(tmp_path / "model.thm"), tmp_path / "mutant.thm"
    entries, rng, error_count = read_zip_entries(original), np.random.default_rng(0), 0
    for iteration in range(160):
        if iteration % 4 == 0:
            path.write_bytes(mutate_bytes(original.read_bytes(), rng))
        else:
            write_zip(path, (mutate_document if iteration % 4 == 1 else mutate_array)(entries, rng))
        try:
            model = load_model(str(path))
        except ThematicaError as error:
            assert "'mutant.thm'" in str(error) and "\n" not in str(error)
            error_count += 1
            continue
        classes = model.predictor.classes
        assert predict_image(model, VALUES[model.band_indices % 4]).labels.max() <= len(classes)
        render_classification_report(
            model, ErrorMatrix.create_unmeasured(classes, "none"), None, []
        ).encode()
    assert error_count > 80
