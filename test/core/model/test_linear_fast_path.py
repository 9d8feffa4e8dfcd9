import numpy as np
import pytest

from ...support.engine import train_scene_model
from ...support.files import write_raster
from ...support.scene import make_label_image


@pytest.mark.parametrize(
    ("method", "settings"),
    [("minimumdistance", {"METRIC": "mahalanobis"}), ("perceptron", {"SCALING": "standard"})],
)
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_fast_path_labels_match_the_general_path(scene, force_backend, method, settings, dtype):
    force_backend("numpy")
    write_raster(scene.raster, np.vstack([np.ones((1, 48, 60), np.uint16), scene.values]))
    predictor = train_scene_model(scene, method, **settings).predictor
    values = np.random.default_rng(0).normal(1500, 900, (5, 300_001)).clip(0).astype(dtype)
    values[:, :1000] *= 9
    if dtype is np.float32:
        values[:, 1000:1100] *= np.float32(-1e25)
    expected, fallback_counts = predictor.classify_pixels(values).labels, []
    force_backend("numba")

    def predict_fallback(pixels):
        fallback_counts.append(pixels.shape[1])
        return predictor.classify_pixels(pixels, True).labels

    assert np.array_equal(
        predictor._linear_fast_path.predict_labels(values, predict_fallback), expected
    )
    assert (
        np.array_equal(predictor.classify_pixels(values).labels, expected)
        and 0 < sum(fallback_counts) < 1000
    )


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_fast_path_labels_match_the_general_path_on_a_boundary(scene, force_backend, scale):
    force_backend("numpy")
    write_raster(scene.raster, (scene.values * scale).astype(np.float32))
    predictor = train_scene_model(scene, "minimumdistance").predictor
    first, second = (scene.values[:, make_label_image() == code].mean(axis=1) for code in (1, 2))
    middle = (first + second)[:, None] / 2
    offsets = (second - first)[:, None] * np.linspace(-0.05, 0.05, 1_000_001)
    values = ((middle + offsets) * scale).astype(np.float32)
    expected = predictor.classify_pixels(values).labels
    force_backend("numba")
    assert len(np.unique(expected)) == 2
    assert np.array_equal(predictor.classify_pixels(values).labels, expected)
