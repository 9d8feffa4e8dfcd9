"""A test of whether samples form one Gaussian cluster, and the threshold that splits them."""

from __future__ import annotations

import numpy as np

_MAX_COMPONENTS, _MAX_SPLIT_COMPONENTS = 6, 3
# Splitting a Gaussian of any shape in two gains -log(1 - 2/π) / 2 - log 2 = -0.187 nats per sample.
# Splitting a uniform distribution gains 0, and splitting between two modes gains more.
_GAUSSIAN_GAIN = -0.14


def compute_principal_scores(X: np.ndarray) -> np.ndarray:
    """Return (samples, axes) scores on the first principal axes, by decreasing variance."""
    X = X - X.mean(axis=0)
    return X @ np.linalg.eigh(X.T @ X)[1][:, : -_MAX_COMPONENTS - 1 : -1]


def find_otsu_split(values: np.ndarray, min_size: int) -> np.ndarray | None:
    """Return the mask of centered `values` above Otsu's (1979) minimum-variance threshold.

    Each side has at least `min_size` values. The result is None if no threshold allows that.
    """
    sorted_values, lower_counts = np.sort(values), np.arange(1, len(values))
    between_variance = sorted_values.cumsum()[:-1] ** 2 / (lower_counts * lower_counts[::-1])
    between_variance *= (np.minimum(lower_counts, lower_counts[::-1]) >= min_size) & (
        np.diff(sorted_values) > 0
    )
    return values > sorted_values[between_variance.argmax()] if between_variance.any() else None


def is_gaussian(scores: np.ndarray) -> bool:
    """Return whether splitting principal `scores` gains no more than it would for one Gaussian.

    The gain is in the joint log-likelihood of each sample and its side of the split.
    """
    sample_count, axis_count = scores.shape
    ridge = 1e-4 * scores[:, 0].var() * np.eye(axis_count)

    def compute_cost(subset: np.ndarray) -> float:
        subset, fraction = subset - subset.mean(axis=0), len(subset) / sample_count
        log_determinant = np.linalg.slogdet(subset.T @ subset / len(subset) + ridge)[1] / 2
        return float(fraction * (log_determinant - np.log(fraction)))

    # A second Gaussian's parameters gain this much by chance, and the gain has sampling error.
    chance_gain = axis_count * (axis_count + 3) / 2 / sample_count + 1 / np.sqrt(sample_count)
    split_masks = (
        find_otsu_split(values, 2 * axis_count) for values in scores.T[:_MAX_SPLIT_COMPONENTS]
    )
    cost_threshold = compute_cost(scores) - _GAUSSIAN_GAIN - chance_gain
    return all(
        mask is None or compute_cost(scores[mask]) + compute_cost(scores[~mask]) > cost_threshold
        for mask in split_masks
    )
