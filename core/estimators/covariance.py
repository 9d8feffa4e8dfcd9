"""Covariance estimates that are invertible even with few samples or collinear bands.

Shrinking a class's covariance C towards the pooled covariance P, as (1 - λ) C + λ P, is Friedman's
(1989) regularized discriminant analysis. The results are independent of the bands' units.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# With this many samples per band, the sample covariance is not shrunk.
_FULL_WEIGHT_SAMPLES_PER_BAND = 5
# Directions with less than this fraction of the variance are rounding error of duplicate bands.
_RANK_TOLERANCE = 1e-10
# The minimum variance in any direction, relative to that of the reference covariance.
_MIN_RELATIVE_VARIANCE = 1e-5


class ClassMoments(NamedTuple):
    """The (classes,) sample `counts` and (classes, bands) `means`."""

    counts: np.ndarray
    means: np.ndarray

    @classmethod
    def create_empty(cls, band_count: int) -> ClassMoments:
        """Return the moments of no classes."""
        return cls(np.zeros(0), np.zeros((0, band_count)))

    def add_samples(self, X: np.ndarray, y: np.ndarray) -> tuple[ClassMoments, list[np.ndarray]]:
        """Return the moments updated with (samples, bands) `X`, and a residual matrix per class.

        For residuals R, R'R is the increase in the class's scatter matrix (Chan, Golub and LeVeque
        1979).
        """
        class_count = max(len(self.counts), int(y.max()) + 1)
        counts, means = (
            pad_with_zeros(self.counts, class_count),
            pad_with_zeros(self.means, class_count),
        )
        residuals = [X[:0]] * class_count
        for label in np.unique(y).tolist():
            class_samples, previous_count = X[y == label], counts[label]
            class_mean, new_fraction = (
                class_samples.mean(axis=0),
                len(class_samples) / (previous_count + len(class_samples)),
            )
            mean_difference = class_mean - means[label]
            residuals[label] = np.vstack(
                [
                    class_samples - class_mean,
                    mean_difference * np.sqrt(previous_count * new_fraction),
                ]
            )
            counts[label] += len(class_samples)
            means[label] += mean_difference * new_fraction
        return ClassMoments(counts, means), residuals


class RegularizedCovariance(NamedTuple):
    """A (bands, bands) `covariance`, and the (rank, bands) `whitening` that maps it to identity."""

    covariance: np.ndarray
    whitening: np.ndarray
    is_regularized: bool


def pad_with_zeros(array: np.ndarray, length: int) -> np.ndarray:
    """Return a copy of `array` whose first axis is extended to `length` with zeros."""
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])


def estimate_pooled_covariance(X: np.ndarray, y: np.ndarray) -> RegularizedCovariance:
    """Return the pooled covariance of (samples, bands) `X`; `y` need not be consecutive."""
    class_moments, residuals = ClassMoments.create_empty(X.shape[1]).add_samples(
        X, np.unique(y, return_inverse=True)[1]
    )
    return compute_pooled_covariance(class_moments, sum(rows.T @ rows for rows in residuals))


def compute_shrinkage(degrees_of_freedom: float, band_count: int) -> float:
    """Return λ, the target's weight: 1 with no degrees of freedom, falling to 0 with enough."""
    return max(0.0, 1 - degrees_of_freedom / (_FULL_WEIGHT_SAMPLES_PER_BAND * band_count)) ** 2


def compute_pooled_covariance(class_moments: ClassMoments, scatter: Any) -> RegularizedCovariance:
    """Return the within-class covariance, shrunk towards its diagonal if samples are few."""
    band_count, degrees_of_freedom = (
        len(scatter),
        class_moments.counts.sum() - len(class_moments.counts),
    )
    within = scatter / max(degrees_of_freedom, 1)
    between = np.atleast_2d(np.cov(class_moments.means.T, bias=True))
    band_stds = np.sqrt(within.diagonal() + between.diagonal())
    band_stds[band_stds == 0] = 1
    within, between = (matrix / np.outer(band_stds, band_stds) for matrix in (within, between))
    weight = compute_shrinkage(degrees_of_freedom, band_count)
    within = (1 - weight) * within + weight * np.diag(within.diagonal())

    variances, axes = np.linalg.eigh(within + between)
    axes = axes[:, variances >= _RANK_TOLERANCE * variances[-1]]
    total_variances = np.maximum(variances[-axes.shape[1] :], _RANK_TOLERANCE)
    total_covariance = RegularizedCovariance(
        (axes * total_variances) @ axes.T * np.outer(band_stds, band_stds),
        (axes / np.sqrt(total_variances)).T / band_stds,
        False,
    )
    pooled = _clamp_eigenvalues(
        total_covariance.whitening
        @ (within * np.outer(band_stds, band_stds))
        @ total_covariance.whitening.T,
        total_covariance,
    )
    return pooled._replace(
        is_regularized=pooled.is_regularized or weight > 0 or len(total_variances) < band_count
    )


def shrink_covariance(
    scatter: np.ndarray,
    sample_count: float,
    target: RegularizedCovariance,
    weight: float | None = None,
) -> RegularizedCovariance:
    """Return a class's covariance shrunk towards `target`; `weight` is λ, or None for automatic."""
    degrees_of_freedom, rank = sample_count - 1, len(target.whitening)
    weight = (
        compute_shrinkage(degrees_of_freedom, rank)
        if weight is None or not degrees_of_freedom
        else weight
    )
    whitened_covariance = (
        target.whitening @ scatter @ target.whitening.T / max(degrees_of_freedom, 1)
    )
    shrunk = _clamp_eigenvalues((1 - weight) * whitened_covariance + weight * np.eye(rank), target)
    return shrunk._replace(is_regularized=shrunk.is_regularized or weight > 0)


def _clamp_eigenvalues(
    covariance: np.ndarray, reference: RegularizedCovariance
) -> RegularizedCovariance:
    """Clamp the eigenvalues of `covariance`, given in the whitened coordinates of `reference`."""
    variances, axes = np.linalg.eigh(covariance)
    clamped_variances = np.maximum(variances, _MIN_RELATIVE_VARIANCE)
    coloring = reference.covariance @ reference.whitening.T @ (axes * np.sqrt(clamped_variances))
    whitening = (axes / np.sqrt(clamped_variances)).T @ reference.whitening
    return RegularizedCovariance(
        coloring @ coloring.T, whitening, bool(variances[0] < _MIN_RELATIVE_VARIANCE)
    )
