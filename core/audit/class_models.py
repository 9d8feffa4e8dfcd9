"""A Gaussian model per subclass, and the held-out distances of samples to it.

Pixels of one polygon are near-duplicates, so only distances to models fitted without that polygon
predict the distances of new pixels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..estimators.covariance import RegularizedCovariance, compute_shrinkage, shrink_covariance

# Student's t with these degrees of freedom: land cover has far heavier tails than a normal.
TAIL_DEGREES_OF_FREEDOM = 4
_MAX_FOLDS = 20
_MIN_SHRINKAGE = 0.02


class AuditSamples(NamedTuple):
    """Training samples in the audit's projection.

    Attributes:
        X: (samples, dimensions) projected values.
        subclass_labels: (samples,) subclass (spectral class) indices.
        feature_indices: (samples,) zero-based indices of the source features.
        groups: (samples,) groups that are held out together.
        subclass_to_class: (subclasses,) class index of each subclass.
    """

    X: np.ndarray
    subclass_labels: np.ndarray
    feature_indices: np.ndarray
    groups: np.ndarray
    subclass_to_class: np.ndarray

    def select_rows(self, sample_indices: np.ndarray) -> AuditSamples:
        """Return the samples that an index array or a boolean mask selects."""
        return AuditSamples._make(
            [*(array[sample_indices] for array in self[:4]), self.subclass_to_class]
        )

    def compute_feature_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the (samples,) `values` over each feature."""
        return np.bincount(self.feature_indices, values) / np.bincount(self.feature_indices).clip(1)


class Gaussian(NamedTuple):
    """A normal distribution, as its mean and the whitening matrix of its covariance."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def from_samples(
        cls, class_samples: AuditSamples, pooled_covariance: RegularizedCovariance
    ) -> Gaussian:
        """Fit one subclass, shrinking its covariance toward `pooled_covariance`.

        The pooled covariance has the weight of one more feature, because a few features show only
        part of a class's variation.
        """
        mean, sample_count = class_samples.X.mean(axis=0), len(class_samples.X)
        residuals = class_samples.X - mean
        scatter, rank = residuals.T @ residuals, len(pooled_covariance.whitening)
        shrinkage = compute_shrinkage(sample_count - 1, rank)
        weight = max(
            shrinkage, 1 / (1 + len(np.unique(class_samples.feature_indices))), _MIN_SHRINKAGE
        )
        # Rescale the target halfway to the class's variance; otherwise a uniform class such as
        # open water would get the variance of an urban one.
        variance = (
            np.trace(pooled_covariance.whitening @ scatter @ pooled_covariance.whitening.T)
            / rank
            / sample_count
        )
        scale = max(variance, 1e-4) ** ((1 - shrinkage) / 2)
        target = RegularizedCovariance(
            pooled_covariance.covariance * scale,
            pooled_covariance.whitening / np.sqrt(scale),
            False,
        )
        return cls(mean, shrink_covariance(scatter, sample_count, target, weight).whitening)

    def compute_squared_distances(self, X: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance of each row of `X`."""
        whitened = (X - self.mean) @ self.whitening.T
        return np.einsum("nd,nd->n", whitened, whitened)

    @property
    def log_normalizer(self) -> float:
        return float(np.linalg.slogdet(self.whitening @ self.whitening.T)[1] / 2)


def iter_held_out_distances(
    samples: AuditSamples, trusted_mask: np.ndarray, pooled_covariance: RegularizedCovariance
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each subclass index, with every sample's squared distance and log-normalizer.

    Models are fitted on `trusted_mask` only, and never on the group of the sample that they score.
    A subclass with a single group is infinitely far from that group.
    """
    for subclass_index in np.unique(samples.subclass_labels[trusted_mask]).tolist():
        class_samples = samples.select_rows(
            np.flatnonzero(trusted_mask & (samples.subclass_labels == subclass_index))
        )
        full_model, groups = (
            Gaussian.from_samples(class_samples, pooled_covariance),
            np.unique(class_samples.groups),
        )
        distances = full_model.compute_squared_distances(samples.X)
        log_normalizers = np.full(len(distances), full_model.log_normalizer)
        group_to_fold = np.full(samples.groups.max() + 1, -1)
        group_to_fold[groups] = np.arange(len(groups)) % _MAX_FOLDS
        folds = group_to_fold[samples.groups]
        if len(groups) == 1:
            distances[folds == 0] = np.inf
        for fold in range(min(len(groups), _MAX_FOLDS) * (len(groups) > 1)):
            fold_model = Gaussian.from_samples(
                class_samples.select_rows(group_to_fold[class_samples.groups] != fold),
                pooled_covariance,
            )
            held_out = np.flatnonzero(folds == fold)
            distances[held_out], log_normalizers[held_out] = (
                fold_model.compute_squared_distances(samples.X[held_out]),
                fold_model.log_normalizer,
            )
        yield subclass_index, distances, log_normalizers
