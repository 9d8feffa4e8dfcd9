"""Selection of a Parzen estimate's bandwidth σ by leaving out one group at a time."""

from __future__ import annotations

import numpy as np

from ...kernels.kmeans import compute_squared_distances
from ...kernels.subsampling import subsample_by_class
from ...runtime.parallel import map_ordered
from ..base import FitContext
from ..least_squares import encode_one_hot
from ..search import compute_brier_score

QUANTILE_LEVELS = np.linspace(0, 1, 101)
_MAX_TEST_SAMPLES = 1_500


class LeaveOneGroupOutDensity:
    """Density estimates at a subsample of `X`, each from the samples of other groups.

    `class_totals` is the (classes,) number of pixels that each class's samples represent.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, class_totals: np.ndarray, seed: int
    ) -> None:
        self._one_hot_labels = encode_one_hot(y, len(class_totals)).astype(np.float32)
        # A class with one group cannot be tested. If none has two, samples are left out instead.
        for unit_indices in (groups, np.arange(len(y))):
            unit_counts = np.bincount(np.unique(np.column_stack([y, unit_indices]), axis=0)[:, 0])
            testable_indices = np.flatnonzero(unit_counts[y] > 1)
            if len(testable_indices):
                break
        else:
            testable_indices = np.arange(len(y))
        test_indices = testable_indices[
            subsample_by_class(
                y[testable_indices], unit_indices[testable_indices], _MAX_TEST_SAMPLES, seed
            )
        ]
        X = X - X.mean(axis=0)
        distances = compute_squared_distances(X[test_indices], X)
        distances[unit_indices[test_indices, None] == unit_indices] = np.inf
        self._class_totals, self._class_counts = class_totals, np.bincount(y)
        self._remaining_counts = np.maximum(np.isfinite(distances) @ self._one_hot_labels, 1)
        self._y, self._min_distances = y[test_indices], distances.min(axis=1)
        self._excess_distances = (distances - self._min_distances[:, None]).astype(np.float32)
        self._radius = float(np.sqrt((X**2).sum(axis=1).mean())) or 1.0
        untested_classes = np.flatnonzero((unit_counts == 1) & (class_totals < class_totals.max()))
        self._max_sigma = min(
            (
                _compute_max_sigma(X[y == k], X[y != k], class_totals.max() / class_totals[k])
                for k in untested_classes
            ),
            default=np.inf,
        )

    def select_sigma(self, fit_context: FitContext) -> float:
        """Return the σ with the best Brier score, searched around the neighbor distance."""

        def compute_loss(sigma: float) -> float:
            sums = self._compute_kernel_sums(sigma) * (self._class_totals / self._class_counts)
            return compute_brier_score((sums / sums.sum(axis=1, keepdims=True)).T, self._y)

        spacing = max(float(np.sqrt(np.median(self._min_distances))), 0.01 * self._radius)
        candidates = (spacing * np.geomspace(4, 1 / 16, 19)).tolist()
        losses = list(
            map_ordered(compute_loss, candidates, fit_context.thread_count, fit_context.feedback)
        )
        # For well-separated classes, all small values tie. The largest is the most stable, unless
        # it would suppress a class that could not be tested.
        near_best = np.array(candidates)[np.array(losses) <= min(losses) + 1e-4 * len(self._y)]
        return float(near_best[near_best <= self._max_sigma].max(initial=near_best.min()))

    def compute_density_quantiles(self, sigma: float) -> np.ndarray:
        """Return the quantiles, at `QUANTILE_LEVELS`, of the held-out samples' log-density."""
        # Rescale the remaining samples to represent their entire class.
        evidence = np.log(
            self._compute_kernel_sums(sigma) / self._remaining_counts @ self._class_totals
        ) - self._min_distances / (2 * sigma**2)
        return np.quantile(evidence, QUANTILE_LEVELS)

    def _compute_kernel_sums(self, sigma: float) -> np.ndarray:
        """Return (test samples, classes) sums of Gaussians, relative to the nearest sample's."""
        exponent = np.minimum(self._excess_distances * np.float32(0.5 / sigma**2), np.float32(60))
        np.exp(np.negative(exponent, out=exponent), out=exponent)
        return exponent @ self._one_hot_labels


def _compute_max_sigma(class_samples: np.ndarray, other_samples: np.ndarray, odds: float) -> float:
    """Return the largest σ that preserves the region of a class outnumbered by `odds` to 1.

    Between classes a distance d apart, the boundary shifts by σ² ln(odds) / d. This allows d / 10.
    """
    return float(
        np.sqrt(
            np.median(compute_squared_distances(class_samples, other_samples).min(axis=1))
            / 10
            / np.log(odds)
        )
    )
