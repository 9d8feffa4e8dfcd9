import numpy as np
import pytest
from scipy import ndimage

from thematica.core.kernels.atrous import compute_pair_distances, iterate_levels

IMAGES = np.random.default_rng(0).normal(size=(3, 40, 37)).astype(np.float32)
VALID_MASK = np.random.default_rng(1).random((40, 37)) < 0.8


def test_unweighted_levels_are_triangular_windows():
    for level, actual in enumerate(iterate_levels(IMAGES, None, 4), start=1):
        radius = 2**level - 1
        weights = radius + 1 - np.abs(np.arange(-radius, radius + 1))
        window = np.outer(weights, weights)[None] / weights.sum() ** 2
        expected = ndimage.convolve(IMAGES, window)[:, radius:-radius, radius:-radius]
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_edge_weights_remove_noise_and_keep_a_step():
    step = 20.0 * (np.arange(37) > 18)
    *_, actual = iterate_levels(IMAGES[:1] * 0.3 + step, None, 3, compute_pair_distances)
    assert np.abs(actual - step[7:-7]).max() < 0.25


@pytest.mark.parametrize("distances", [None, compute_pair_distances])
def test_result_is_bitwise_independent_of_backend_and_of_an_all_valid_mask(
    force_backend, distances
):
    results = []
    for backend in ("numpy", "numba"):
        force_backend(backend)
        masks = None, np.ones_like(VALID_MASK), VALID_MASK
        results.append([list(iterate_levels(IMAGES, mask, 3, distances))[-1] for mask in masks])
    assert np.array_equal(*results) and np.array_equal(*results[0][:2])
