"""Nearest-center search and k-means.

Since |x - c|² = |x|² - 2 (c·x - |c|²/2), the nearest center c has the largest score c·x - |c|²/2,
which is one matrix product with pixels whose last row is 1.
"""

from __future__ import annotations

import numpy as np

from .scores import to_augmented_pixels
from .subsampling import allocate_quotas

_CHUNK_VALUES = 1 << 18
_MAX_INIT_SAMPLES = 4_000


def compute_distance_factors(centers: np.ndarray) -> np.ndarray:
    """Return the (centers, bands + 1) float32 matrix that maps pixels to scores."""
    return np.column_stack([centers, -(centers**2).sum(axis=1) / 2]).astype(np.float32)


def find_nearest_centers(
    factors: np.ndarray, pixels: np.ndarray, neighbor_count: int = 1
) -> np.ndarray:
    """Return the (neighbor_count, n) indices of each pixel's nearest centers, nearest first."""
    nearest_indices = np.empty((neighbor_count, pixels.shape[1]), np.intp)
    # With many bands the matrix product dominates, and it is efficient only on large chunks.
    chunk_size = max(_CHUNK_VALUES // len(factors), 2 * len(pixels))
    for start in range(0, pixels.shape[1], chunk_size):
        scores = pixels[:, start : start + chunk_size].T @ factors.T
        for rank, best_indices in enumerate(
            nearest_indices[:, start : start + chunk_size], start=1
        ):
            scores.argmax(axis=1, out=best_indices)
            if rank < neighbor_count:
                scores[np.arange(len(best_indices)), best_indices] = -np.inf
    return nearest_indices


def assign_to_centers(centers: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the index of the nearest center to each row of the (samples, bands) `X`."""
    return find_nearest_centers(compute_distance_factors(centers), to_augmented_pixels(X))[0]


def compute_squared_distances(X: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return (samples, centers) squared distances, in the precision of the inputs."""
    squared_norms = np.einsum("nb,nb->n", X, X)[:, None] + np.einsum("cb,cb->c", centers, centers)
    return np.maximum(squared_norms - 2 * X @ centers.T, 0)


def init_kmeans_plusplus(
    X: np.ndarray, center_count: int, rng: np.random.Generator, trial_count: int = 1
) -> np.ndarray:
    """Select up to `center_count` distinct samples by k-means++ (Arthur and Vassilvitskii 2007).

    Each is the best of `trial_count` random candidates.
    """
    max_samples = max(_MAX_INIT_SAMPLES, 2 * center_count)
    X = X[rng.choice(len(X), max_samples, replace=False)] if len(X) > max_samples else X
    selected_indices, min_distances = [rng.integers(len(X))], np.full(len(X), np.inf)
    while len(selected_indices) < center_count:
        offsets = X - X[selected_indices[-1]]
        cumulative_distances = np.minimum(
            min_distances, np.einsum("nb,nb->n", offsets, offsets), out=min_distances
        ).cumsum()
        if not cumulative_distances[-1]:
            break
        candidates = np.searchsorted(
            cumulative_distances, cumulative_distances[-1] * (1 - rng.random(trial_count))
        )
        best_trial = (
            np.minimum(compute_squared_distances(X[candidates], X), min_distances).sum(1).argmin()
            if trial_count > 1
            else 0
        )
        selected_indices.append(candidates[best_trial])
    return X[selected_indices]


def sum_by_group(group_indices: np.ndarray, X: np.ndarray, group_count: int) -> np.ndarray:
    """Return the (group_count, columns) sums of the rows of `X` in each group."""
    if 4 * group_count < X.shape[1]:
        return np.asarray((group_indices == np.arange(group_count)[:, None]).astype(np.float64) @ X)
    return np.array([np.bincount(group_indices, column, group_count) for column in X.T]).T


def fit_kmeans(
    X: np.ndarray,
    weights: np.ndarray,
    center_count: int,
    rng: np.random.Generator,
    max_iterations: int = 10,
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `center_count` centers, and the total sample weight of each."""
    if len(X) <= center_count:
        return X, weights
    return run_weighted_lloyd(
        X, weights, init_kmeans_plusplus(X, center_count, rng), max_iterations
    )


def run_weighted_lloyd(
    X: np.ndarray,
    weights: np.ndarray,
    centers: np.ndarray,
    max_iterations: int,
    tolerance: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Run Lloyd's (1982) iteration; return the centers and the total sample weight of each.

    It stops when no center moves by more than `tolerance` in any band. Empty clusters are dropped.
    """
    pixels, weighted = to_augmented_pixels(X), np.asfortranarray(X * weights[:, None])
    for _ in range(max_iterations):
        assignments = find_nearest_centers(compute_distance_factors(centers), pixels)[0]
        sizes, previous_centers = np.bincount(assignments, weights, len(centers)), centers
        centers = (
            sum_by_group(assignments, weighted, len(centers))[sizes > 0] / sizes[sizes > 0, None]
        )
        if (
            len(centers) == len(previous_centers)
            and np.abs(centers - previous_centers).max() <= tolerance
        ):
            break
    return centers, sizes[sizes > 0]


def fit_class_prototypes(
    X: np.ndarray, y: np.ndarray, max_prototypes: int, seed: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run k-means within each class; return the centers, their ascending labels and weights."""
    weights = np.ones(len(y)) if weights is None else weights
    class_results = []
    for label, quota in enumerate(allocate_quotas(np.bincount(y), max_prototypes).tolist()):
        rng = np.random.default_rng([seed, label])
        centers, sizes = fit_kmeans(X[y == label], weights[y == label], quota, rng)
        class_results.append((centers, np.full(len(centers), label), sizes))
    centers, labels, sizes = map(np.concatenate, zip(*class_results, strict=True))
    return centers, labels, sizes
