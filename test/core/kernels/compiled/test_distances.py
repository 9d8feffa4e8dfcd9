"""The compiled kernels against reference formulas, at each vector width."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from thematica.core.kernels import hopfield, select_backend
from thematica.core.kernels.kmeans import compute_distance_factors
from thematica.core.kernels.rbf import KernelSums, LogKernelSums, extend_centers, extend_pixels
from thematica.core.kernels.scores import to_augmented_pixels

pytest.importorskip("numba")

GROUPS = [slice(0, 1), slice(1, 131), slice(131, 201)]
parametrize_sizes = pytest.mark.parametrize(
    ("band_count", "pixel_count"), [(1, 1), (3, 63), (6, 64), (200, 333)]
)


@pytest.fixture(params=["numpy", "numba"])
def each_backend(request, force_backend):
    force_backend(request.param)


def make_distance_case(band_count, pixel_count):
    """Return centers, samples, and the squared distances between them."""
    rng = np.random.default_rng(0)
    centers, X = (
        rng.normal(0, band_count**-0.5, (n, band_count)).astype("f4") for n in (201, pixel_count)
    )
    return centers, X, cdist(centers, X, "sqeuclidean")


@parametrize_sizes
def test_kernel_sums_match_the_gaussian_formula(each_backend, band_count, pixel_count):
    (centers, X, distances), weights = (
        make_distance_case(band_count, pixel_count),
        np.arange(603).reshape(3, -1) % 4 - 1.0,
    )
    sums = KernelSums(extend_centers(centers, 0.7), weights, GROUPS, None)
    expected = [weights[:, group] @ np.exp(-0.7 * distances[group]) for group in GROUPS]
    np.testing.assert_allclose(sums(extend_pixels(to_augmented_pixels(X))), expected, atol=1e-4)


@parametrize_sizes
@pytest.mark.parametrize("gamma", [0.7, 5000])
def test_log_kernel_sums_do_not_underflow(each_backend, band_count, pixel_count, gamma):
    (centers, X, distances), weights = (
        make_distance_case(band_count, pixel_count),
        np.arange(1.0, 202),
    )
    sums = LogKernelSums(extend_centers(centers.astype(float), gamma), weights, GROUPS, None)
    expected = [logsumexp(-gamma * distances[group], 0, weights[group, None]) for group in GROUPS]
    np.testing.assert_allclose(
        sums(extend_pixels(to_augmented_pixels(X))), expected, atol=1e-5 * gamma
    )


@parametrize_sizes
@pytest.mark.parametrize("neighbor_count", [1, 5, 200])
@pytest.mark.parametrize("exact", [False, True])
def test_nearest_centers_are_sorted_by_distance(band_count, pixel_count, neighbor_count, exact):
    centers, X, distances = make_distance_case(band_count, pixel_count)
    factors = centers if exact else compute_distance_factors(centers)
    actual = select_backend("distances").find_nearest_centers(
        factors, to_augmented_pixels(X), neighbor_count, exact
    )
    expected = np.sort(distances, axis=0)[:neighbor_count]
    np.testing.assert_allclose(np.take_along_axis(distances, actual, 0), expected, atol=1e-5)


def test_compiled_recall_matches_numpy(force_backend):
    rng = np.random.default_rng(0)
    patterns, states = (rng.choice([-1.0, 1.0], shape) for shape in ((7, 40), (40, 333)))
    strengths = hopfield.train_iterative(patterns)
    force_backend("numpy")
    expected = hopfield.recall_patterns(patterns, strengths, states)
    force_backend("numba")
    assert np.array_equal(hopfield.recall_patterns(patterns, strengths, states), expected)


def test_kernels_are_correct_without_wide_registers(tmp_path):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "not wide_registers"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
