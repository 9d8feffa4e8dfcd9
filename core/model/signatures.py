"""Class signatures: statistics of each class's training pixels, in the units of the bands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..estimators.covariance import ClassMoments, pad_with_zeros


@dataclass(frozen=True)
class Signatures:
    """(classes,) `counts`, and (classes, bands) `means` and summed `squared_deviations`."""

    counts: np.ndarray
    means: np.ndarray
    squared_deviations: np.ndarray

    @classmethod
    def from_samples(cls, values: np.ndarray, labels: np.ndarray) -> Signatures:
        """Compute the signatures of (samples, bands) `values` with class indices `labels`."""
        empty = ClassMoments.create_empty(values.shape[1])
        return cls(*empty, empty.means).add_samples(values, labels)

    def add_samples(self, values: np.ndarray, labels: np.ndarray) -> Signatures:
        """Return signatures updated with (samples, bands); `labels` may add the next classes."""
        moments, residuals = ClassMoments(self.counts, self.means).add_samples(
            values.astype(float), labels
        )
        added_squares = np.array([(rows**2).sum(axis=0) for rows in residuals])
        return Signatures(
            *moments, pad_with_zeros(self.squared_deviations, len(added_squares)) + added_squares
        )

    def reorder_classes(self, order: np.ndarray) -> Signatures:
        """Return the signatures of the class indices `order`."""
        return Signatures(self.counts[order], self.means[order], self.squared_deviations[order])

    @property
    def stds(self) -> np.ndarray:
        """The (classes, bands) sample standard deviations."""
        return np.sqrt(self.squared_deviations / np.maximum(self.counts - 1, 1)[:, None])
