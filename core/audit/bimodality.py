"""Detection of classes whose spectra have two modes.

Thousands of pixels are near-duplicates, so a test on pixels alone splits every class. A split must
therefore separate its modes clearly, and exceed the normal variation between features.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..estimators.covariance import estimate_pooled_covariance
from ..estimators.mixture import select_mixture_by_bic
from .class_models import AuditSamples

# Ashman's D. A normal distribution cut in two gives 2.7, and a uniform one 3.5.
_MIN_ASHMAN_D = 4.5
_MIN_FRACTION = 0.05
_MIN_PIXELS = 10
_SIGNIFICANCE_LEVEL = 0.01
# Modes closer than this fraction of the median distance between classes seldom reduce accuracy.
_SEVERE_RELATIVE_DISTANCE = 0.7
_SIMULATION_COUNT = 2000
_MAX_PIXELS = 1500


class BimodalSplit(NamedTuple):
    """A hyperplane through a subclass; the minority mode is where `X @ axis > threshold`.

    Attributes:
        ashman_d: Distance between the modes' means, in their standard deviations.
        relative_distance: That distance divided by the median distance between classes.
    """

    subclass_index: int
    axis: np.ndarray
    threshold: float
    ashman_d: float
    relative_distance: float = 0

    @property
    def is_severe(self) -> bool:
        return self.relative_distance >= _SEVERE_RELATIVE_DISTANCE

    def compute_minority_mask(self, X: np.ndarray) -> np.ndarray:
        """Return which rows of the (samples, dimensions) `X` belong to the smaller mode."""
        return X @ self.axis > self.threshold


def find_bimodal_splits(samples: AuditSamples, seed: int) -> list[BimodalSplit]:
    """Return at most one split per subclass, by descending Ashman's D."""
    subclass_indices, splits = np.unique(samples.subclass_labels), []
    pooled_covariance = estimate_pooled_covariance(samples.X, samples.subclass_labels)
    means = np.array(
        [
            samples.X[samples.subclass_labels == subclass_index].mean(axis=0)
            for subclass_index in subclass_indices
        ]
    )
    for subclass_index in subclass_indices.tolist():
        rng = np.random.default_rng([seed, subclass_index])
        rows = np.flatnonzero(samples.subclass_labels == subclass_index)
        class_samples = samples.select_rows(rng.permutation(rows)[:_MAX_PIXELS])
        if len(class_samples.X) < 2 * _MIN_PIXELS:
            continue
        for split in _find_candidate_splits(
            class_samples, subclass_index, pooled_covariance.whitening, rng
        ):
            relative_distance = _compute_relative_distance(samples, split, means)
            if _is_bimodal_across_features(class_samples, split, rng) or relative_distance >= 1:
                splits.append(split._replace(relative_distance=relative_distance))
                break
    return sorted(splits, key=lambda split: -split.ashman_d)


def _find_candidate_splits(
    class_samples: AuditSamples,
    subclass_index: int,
    whitening: np.ndarray,
    rng: np.random.Generator,
) -> list[BimodalSplit]:
    """Return well-separated splits, initialized from a mixture and from the principal axes."""
    X = class_samples.X - class_samples.X.mean(axis=0)
    whitened = X @ whitening.T
    components = whitened @ np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1][:, :3]
    components /= components.std(axis=0).clip(1e-9)
    initial_masks = [
        select_mixture_by_bic(components, 2, rng).compute_log_densities(components).argmax(axis=0)
        > 0
    ]
    initial_masks += [column > _find_best_threshold(column) for column in components.T[:2]]
    initial_masks.append(X @ np.linalg.eigh(X.T @ X)[1][:, -1] > 0)

    splits, min_pixels = [], max(_MIN_PIXELS, _MIN_FRACTION * len(X))
    for side_mask in initial_masks:
        for _ in range(3):
            if min(side_mask.sum(), (~side_mask).sum()) < min_pixels:
                break
            within_whitening = estimate_pooled_covariance(X, side_mask).whitening
            axis = (
                within_whitening.T
                @ within_whitening
                @ (X[side_mask].mean(axis=0) - X[~side_mask].mean(axis=0))
            )
            threshold = _find_best_threshold(class_samples.X @ axis)
            side_mask = class_samples.X @ axis > threshold
        if min(side_mask.sum(), (~side_mask).sum()) >= min_pixels:
            sign = 1 if side_mask.mean() < 0.5 else -1
            splits.append(
                BimodalSplit(
                    subclass_index,
                    sign * axis,
                    sign * threshold,
                    _compute_ashman_d(class_samples.X @ axis, side_mask),
                )
            )
    return sorted(
        (split for split in splits if split.ashman_d >= _MIN_ASHMAN_D),
        key=lambda split: -split.ashman_d,
    )


def _compute_ashman_d(projections: np.ndarray, side_mask: np.ndarray) -> float:
    pooled_std = np.sqrt((projections[side_mask].var() + projections[~side_mask].var()) / 2)
    return float(
        abs(projections[side_mask].mean() - projections[~side_mask].mean())
        / max(pooled_std, projections.std() / 500)
    )


def _compute_explained_variance(sorted_values: np.ndarray) -> np.ndarray:
    """Return the fraction of variance explained by a split after each of (..., n) values."""
    value_count = sorted_values.shape[-1]
    centered, left_counts = (
        sorted_values - sorted_values.mean(axis=-1, keepdims=True),
        np.arange(1, value_count),
    )
    between_variance = (
        centered.cumsum(axis=-1)[..., :-1] ** 2
        * value_count
        / (left_counts * (value_count - left_counts))
    )
    return between_variance / (centered**2).sum(axis=-1, keepdims=True).clip(1e-300)


def _find_best_threshold(projections: np.ndarray) -> float:
    sorted_values = np.sort(projections)
    index = int(_compute_explained_variance(sorted_values).argmax())
    return float(sorted_values[index : index + 2].mean())


def _is_bimodal_across_features(
    class_samples: AuditSamples, split: BimodalSplit, rng: np.random.Generator
) -> bool:
    """Return whether the feature means cluster more clearly than normal variates would.

    This is the test of Liu et al. (2008), along the line that joins the modes' means.
    """
    X, side_mask = class_samples.X, split.compute_minority_mask(class_samples.X)
    projections = X @ (X[side_mask].mean(axis=0) - X[~side_mask].mean(axis=0))
    means = class_samples.compute_feature_means(projections)[
        np.unique(class_samples.feature_indices)
    ][:200]
    if len(means) < 4:
        return False
    null_statistics = _compute_explained_variance(
        np.sort(rng.normal(size=(_SIMULATION_COUNT, len(means))))
    ).max(axis=1)
    return bool(
        np.mean(null_statistics >= _compute_explained_variance(np.sort(means)).max())
        <= _SIGNIFICANCE_LEVEL
    )


def _compute_relative_distance(
    samples: AuditSamples, split: BimodalSplit, means: np.ndarray
) -> float:
    class_mask = samples.subclass_labels == split.subclass_index
    side_mask = class_mask & split.compute_minority_mask(samples.X)
    whitening = estimate_pooled_covariance(
        samples.X, np.where(side_mask, -1, samples.subclass_labels)
    ).whitening
    mean_difference = whitening @ (
        samples.X[side_mask].mean(axis=0) - samples.X[class_mask & ~side_mask].mean(axis=0)
    )
    whitened = means @ whitening.T
    class_distances = np.linalg.norm(whitened[:, None] - whitened, axis=2)[
        np.triu_indices(len(whitened), 1)
    ]
    return (
        float(np.linalg.norm(mean_difference) / max(np.median(class_distances), 1e-9))
        if len(class_distances)
        else 0
    )
