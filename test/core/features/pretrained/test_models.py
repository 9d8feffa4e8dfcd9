"""FEATURES=pretrained, from training to a saved model on other imagery."""

import shutil

import numpy as np
import pytest

from thematica.core.errors import ThematicaError
from thematica.core.features.pretrained import files
from thematica.core.jobs.run import run_job
from thematica.core.raster.blocks import BlockLoop

from ....support.encoder import save_tiny_encoder
from ....support.engine import read_labeled_geometries, run_training_job
from ....support.files import DEFAULT_GEOTRANSFORM, read_raster, write_raster

STRIPE_CODES = np.arange(60) // 20 + 1


def train_model(scene, method, encoder, **settings):
    """Write model.thm and the map, and return the probabilities."""
    outputs = {
        "OUTPUT": scene.output,
        "OUTPUT_MODEL": scene.get_path("model.thm"),
        "OUTPUT_PROBABILITIES": scene.get_path("trained.tif"),
    }
    settings |= {"FEATURES": "pretrained", "ENCODER": encoder, "THREADS": 1}
    run_training_job(method, [scene.raster], scene.training, "class", outputs, **settings)
    return read_raster(outputs["OUTPUT_PROBABILITIES"])


def apply_model(scene, raster=None, **settings):
    inputs = {"INPUT": [{"uri": raster or scene.raster}], "MODEL": scene.get_path("model.thm")}
    outputs = {"OUTPUT_PROBABILITIES": scene.get_path("applied.tif")}
    run_job({"kind": "apply", "inputs": inputs, "settings": settings, "outputs": outputs})
    return read_raster(outputs["OUTPUT_PROBABILITIES"])


@pytest.mark.parametrize("method", ["ensemble", "maximumlikelihood"])
def test_saved_model_reproduces_the_map_in_other_blocks_and_threads(
    scene, encoder, method, monkeypatch
):
    expected = train_model(scene, method, encoder)
    assert (read_raster(scene.output) == STRIPE_CODES).mean() > 0.8
    monkeypatch.setattr(BlockLoop, "block_shape", (32, 16))
    np.testing.assert_allclose(apply_model(scene, THREADS=3), expected, atol=1e-4)


def test_saved_model_requires_its_weights_and_pixel_size(scene, encoder):
    directory = shutil.copytree(encoder, scene.directory / "encoder")
    expected = train_model(scene, "minimumdistance", str(directory))
    other_encoder = save_tiny_encoder(directory, seed=1)
    with pytest.raises(ThematicaError, match="set ENCODER to a directory that holds them"):
        apply_model(scene)
    with pytest.raises(ThematicaError, match="has other weights"):
        apply_model(scene, ENCODER=other_encoder)
    assert np.array_equal(apply_model(scene, ENCODER=encoder), expected)
    transform = np.multiply(DEFAULT_GEOTRANSFORM, (1, 3, 1, 1, 1, 3)).tolist()
    coarse_raster = write_raster(scene.get_path("coarse.tif"), scene.values, transform)
    with pytest.raises(ThematicaError, match="was trained on pixels of"):
        apply_model(scene, coarse_raster, ENCODER=encoder)


@pytest.mark.parametrize(
    ("effort", "is_installed", "expected"),
    [("normal", True, "spatial"), ("thorough", False, "spatial"), ("thorough", True, "pretrained")],
)
def test_classify_uses_an_installed_encoder_only_at_thorough_effort(
    scene, encoder, monkeypatch, effort, is_installed, expected
):
    monkeypatch.setattr(files, "DEFAULT_ENCODER", encoder if is_installed else "test/missing")
    inputs = {
        "INPUT": [{"uri": scene.raster}],
        "TRAINING": read_labeled_geometries(scene.training, "class"),
    }
    settings = {"EFFORT": effort, "METHODS": "ensemble", "FOLDS": 2}
    outputs = {"OUTPUT": scene.output}
    result = run_job(
        {"kind": "classify", "inputs": inputs, "settings": settings, "outputs": outputs}
    )
    assert result.values["CHOSEN_FEATURES"] == expected
