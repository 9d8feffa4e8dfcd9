"""The base of clusterers that assign a pixel to the nearest center, and the k-means steps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...kernels.kmeans import (
    assign_to_centers,
    compute_distance_factors,
    init_kmeans_plusplus,
    run_weighted_lloyd,
)
from ..base import FitContext, FittedArray
from ..capabilities import SupportsHyperplanes
from .base import Clusterer

# Centers have converged when they move less than this fraction of the bands' standard deviation.
CONVERGENCE_TOLERANCE = 2e-3
_INIT_SAMPLE_COUNT, _INIT_ITERATIONS = 4_000, 30
_CHUNK_VALUES = 1 << 16


@dataclass
class CentroidClusterer(SupportsHyperplanes, Clusterer):
    """A nearest-center clusterer. A subclass implements `_fit_centers`.

    Probabilities are those of isotropic Gaussian clusters with a common `variance_`.
    """

    centers_ = FittedArray("centres_", "float64 classes bands")
    variance_ = FittedArray("variance_", "float64")

    def _fit_centers(self, X: np.ndarray, fit_context: FitContext) -> np.ndarray:
        """Return the (clusters, bands) centers."""
        raise NotImplementedError

    def _fit_clusters(self, X: np.ndarray, fit_context: FitContext) -> int:
        self.centers_ = self._fit_centers(X, fit_context)
        within_variance = compute_min_squared_distances(X, self.centers_).mean() / X.shape[1]
        self.variance_ = np.array(max(within_variance, 1e-6 * X.var(axis=0).mean()))
        return len(self.centers_)

    def build_inference_state(self) -> None:
        if self.variance_ <= 0:
            raise ValueError(f"variance_ must be positive, not {self.variance_}")
        self._factors = compute_distance_factors(self.centers_ / np.sqrt(self.variance_))
        self._factors[:, :-1] /= np.float32(np.sqrt(self.variance_))

    def get_hyperplanes(self) -> np.ndarray:
        return self._factors

    def _compute_scores(self, pixels: np.ndarray) -> np.ndarray:
        return self._factors @ pixels


def compute_min_squared_distances(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each sample's squared distance to its nearest center. Their sum is the inertia."""
    chunks = np.array_split(X, 1 + X.size // _CHUNK_VALUES)
    offsets = (chunk - centers[assign_to_centers(centers, chunk)] for chunk in chunks)
    return np.concatenate([np.einsum("nb,nb->n", offset, offset) for offset in offsets])


def run_lloyd(X: np.ndarray, centers: np.ndarray, max_iterations: int) -> np.ndarray:
    """Return the (clusters, bands) centers after Lloyd's iterations from `centers`."""
    return run_weighted_lloyd(
        X,
        np.ones(len(X)),
        centers,
        max_iterations,
        CONVERGENCE_TOLERANCE * np.sqrt(X.var(axis=0).mean()),
    )[0]


def select_initial_centers(
    X: np.ndarray, center_count: int, init_count: int, fit_context: FitContext
) -> np.ndarray:
    """Return the best centers of `init_count` short k-means runs on a subsample.

    There are `center_count` centers, or one per distinct sample if those are fewer.
    """
    rng, trials = np.random.default_rng(fit_context.seed), []
    subsample = X[rng.permutation(len(X))[: max(_INIT_SAMPLE_COUNT, 10 * center_count)]]
    for init_index in range(init_count):
        initial_centers = init_kmeans_plusplus(
            subsample, center_count, rng, 2 + int(np.log(center_count))
        )
        trials.append(run_lloyd(subsample, initial_centers, _INIT_ITERATIONS))
        fit_context.feedback.set_progress((init_index + 1) / init_count)
    centers = min(trials, key=lambda centers: compute_min_squared_distances(X, centers).sum())
    # Rare values may have been missed, and a cluster may have become empty.
    min_squared_distance = 1e-9 * X.var(axis=0).sum()
    while (
        len(centers) < center_count
        and (squared_distances := compute_min_squared_distances(X, centers)).max()
        > min_squared_distance
    ):
        centers = np.vstack([centers, X[squared_distances.argmax()]])
    return centers
